"""All that a report shows of a fit, whether a run or `sigsift fit` made it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from sigsift.analysis.fit import SCORE
from sigsift.analysis.plots import Plots
from sigsift.analysis.schema import Analysis
from sigsift.assessment.fit_result import Entry, FitResult
from sigsift.assessment.metrics import Metrics
from sigsift.assessment.result_tables import ResultTable, results_table, tables_of
from sigsift.assessment.scan import seen_in

if TYPE_CHECKING:
    from sigsift.assessment.fit_metrics import FitMetrics

MOST_DRAWN = 8  # hypotheses; a scan may have a hundred, whose figures nobody would look at


def file_stem(*names: object) -> str:
    """Return a name for a file, of letters, digits and hyphens, however odd the user's names are."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", "-".join(map(str, names))).strip("-")[:120]


@dataclass(frozen=True)
class FitFindings:
    """`entries` and `results` are by hypothesis. `titles` has labels and units by name."""

    entries: Mapping[str, Entry]
    results: Mapping[str, FitResult]
    scan: dict[str, Any]
    titles: Mapping[str, tuple[str | None, str | None]]
    plots: Plots
    simulated: bool
    systematics: list[str] = field(default_factory=list)  # in the analysis's order

    @classmethod
    def of_fit(
        cls, metrics: "FitMetrics", results: Mapping[str, FitResult], manifest: Mapping[str, Any]
    ) -> Self:
        """Return the findings of `sigsift fit`. The first analysis's `[plots]` label its figures."""
        analyses = manifest["analyses"]
        plots = Plots.model_validate(analyses[0].get("plots", {}) if analyses else {})
        titles = next(iter(results.values())).titles
        return cls(metrics.fit, results, metrics.scan, titles, plots, metrics.simulated)

    @classmethod
    def of_run(cls, metrics: Metrics, results: Mapping[str, FitResult], analysis: Analysis) -> Self:
        """Return the findings of a run, which have no hypothesis if it has no fit."""
        return cls(
            entries=metrics.fit,
            results=results,
            scan=metrics.scan,
            titles=analysis.titles,
            plots=analysis.plots,
            simulated=metrics.simulated,
            systematics=list(analysis.systematics),
        )

    @cached_property
    def drawn(self) -> list[str]:
        """The hypotheses that get figures: of many, the first, the last and the most significant."""
        names = list(self.entries)
        if len(names) <= MOST_DRAWN:
            return names
        best = max(names, key=lambda name: seen_in(self.entries[name]).get("significance") or 0)
        return [name for name in names if name in (names[0], best, names[-1])]

    def title(self, name: str) -> tuple[str, str | None, str | None]:
        """Return a name with its label and its unit, as `style.titled` takes them."""
        label, unit = self.titles.get(
            name.strip(), ("Score", None) if name == SCORE else (None, None)
        )
        return name, label, unit

    def tables(self, hypotheses: list[str] | None = None) -> Iterator[ResultTable]:
        """Yield the results, and then the tables of these hypotheses; by default of all."""
        if self.entries:
            yield results_table(self.entries, self.scan)
        for name in self.entries if hypotheses is None else hypotheses:
            for table in tables_of(self.entries[name], self.results[name]):
                stem, whose = self.of_hypothesis(name)
                yield replace(table, name=table.name + stem, caption=whose + table.caption)

    def of_hypothesis(self, name: str) -> tuple[str, str]:
        """Return how the names of a hypothesis's files end, and how its captions start."""
        if len(self.entries) == 1:
            return "", ""
        stems = [file_stem(other).casefold() for other in self.entries]
        is_unique = file_stem(name) and stems.count(file_stem(name).casefold()) == 1
        number = list(self.entries).index(name) + 1
        return f"-for-{file_stem(name) if is_unique else file_stem(name, number)}", f"For {name}: "
