"""All that a report is drawn from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.colors import to_rgba

from sigsift.analysis.schema import Analysis
from sigsift.analysis.settings import Settings
from sigsift.assessment.fit_result import FitResult
from sigsift.assessment.inspection import Inspection
from sigsift.assessment.metrics import Metrics
from sigsift.assessment.single_cut import Assessment
from sigsift.report.fit_findings import FitFindings
from sigsift.report.stacks import Series
from sigsift.report.style import COLOURS, SIGNAL_COLOURS, plain, titled
from sigsift.stats.significance import Significance

SHOWN_INPUTS = 60


@dataclass(frozen=True)
class Findings:
    """The contents of a run folder."""

    name: str
    metrics: Metrics
    assessment: Assessment
    fits: dict[str, FitResult]
    inspection: Inspection
    significance: Significance
    settings: Settings
    analysis: Analysis
    inputs: dict[str, str]
    versions: dict[str, str]
    members_of: str | None  # the run that trained them, if it isn't this one
    caveats: list[str]  # about results that an earlier release stored

    @property
    def is_ranked(self) -> bool:
        """Whether the score is a decorrelated or robust one, and so no probability."""
        return bool(self.analysis.decorrelate or self.metrics.robustness.get("used"))

    def named(self, name: str) -> str:
        """Return what stands in figures for a region, an object or a group."""
        return titled(name, self.analysis.plots.titles.get(name))

    def title(self, text: str) -> str:
        """Return a title for an axis or a legend: an expression or a group, with its label and unit."""
        return titled(*self.fit.title(text))

    @cached_property
    def fit(self) -> FitFindings:
        """What is known of the fit, which has no hypothesis if the run has none."""
        return FitFindings.of_run(self.metrics, self.fits, self.analysis)

    def series(
        self, sums: np.ndarray, squares: np.ndarray | None = None
    ) -> tuple[list[Series], list[Series]]:
        """Backgrounds and signals by group, from arrays of shape (samples, bins)."""
        groups = np.array([self.analysis.groups.get(n, n) for n in self.assessment.sample_names])
        rows = {group: groups == group for group in groups.tolist()}
        errors = {} if squares is None else {g: np.sqrt(squares[r].sum(0)) for g, r in rows.items()}
        return self.group_series(
            {group: sums[positions].sum(0) for group, positions in rows.items()}, errors
        )

    def group_series(
        self, values: Mapping[str, np.ndarray], errors: Mapping[str, np.ndarray] | None = None
    ) -> tuple[list[Series], list[Series]]:
        """Return the backgrounds, the smallest first, and the signals.

        A group's colour never varies.
        """
        analysis, backgrounds, signals = self.analysis, [], []
        roles = {
            group: analysis.samples[name].role if analysis.samples else name
            for name, group in analysis.groups.items()
        }
        for group, yields in values.items():
            label, error = plain(self.title(group), 28), (errors or {}).get(group)
            place = [g for g, role in roles.items() if role == roles[group]].index(group)
            if roles[group] == "signal" and not yields.any():  # as that of another hypothesis
                continue
            if roles[group] == "signal":
                colour = SIGNAL_COLOURS[
                    place // 4 % len(SIGNAL_COLOURS)
                ]  # each in four kinds of line
                signals.append(Series(label, yields, colour, error))
            else:
                shade = to_rgba(COLOURS[place % len(COLOURS)], 0.5 ** (place // len(COLOURS)))
                backgrounds.append(Series(label, yields, shade, error))
        return sorted(backgrounds, key=lambda series: series.values.sum()), signals

    @property
    def shown_inputs(self) -> list[int]:
        """The positions of the features that are drawn: of too many, the most important."""
        features = self.analysis.features
        ranked = [text for row in self.inspection.ranking().values() for text in row["features"]]
        return sorted(map(features.index, list(dict.fromkeys(ranked + features))[:SHOWN_INPUTS]))

    @property
    def which_inputs(self) -> str:
        """For a caption."""
        is_all = len(self.analysis.features) <= SHOWN_INPUTS
        return "the features" if is_all else f"the {SHOWN_INPUTS} most important features"
