"""`compare`: runs on the same events, against the first of them."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sigsift.assessment.metrics import SIMULATED, without_nan
from sigsift.errors import InputError
from sigsift.runs import contents
from sigsift.stats.comparison import (
    PAIRED_RESAMPLES,
    Difference,
    ams_difference,
    paired_differences,
)
from sigsift.stats.cuts import select
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance
from sigsift.storage.atomic import check_target
from sigsift.tasks import progress
from sigsift.workflow.run import Run

logger = logging.getLogger(__name__)

MEASURES = {"auc": ("AUC", 4), "log_loss": ("log loss", 4), "ams": ("AMS", 2)}
NOISE = (
    "Brackets hold 95% intervals from resampling the same events for all runs. A difference "
    "marked noise has zero in its interval: these events can't tell the runs apart. "
    "The intervals hold each run's cut fixed, and leave out what another seed would change."
)


@dataclass(frozen=True)
class Entry:
    """One run's scores, and the selection whose AMS it quotes."""

    name: str
    events: Scored
    ids: np.ndarray
    selected: np.ndarray | None


@dataclass(frozen=True, repr=False)
class Comparison:
    """`differences` has an entry for each run after the first."""

    entries: list[Entry]
    values: list[dict[str, float]]
    differences: list[dict[str, Difference]]
    significance: Significance
    simulated: bool

    def as_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        named = [
            {"run": entry.name, **values}
            for entry, values in zip(self.entries, self.values, strict=True)
        ]
        gaps = [
            {"run": entry.name, **{key: asdict(gap) for key, gap in row.items()}}
            for entry, row in zip(self.entries[1:], self.differences, strict=True)
        ]
        return without_nan(
            {
                "reference": named[0]["run"],
                "simulated": self.simulated,
                "runs": named,
                "differences": gaps,
            }
        )

    def __repr__(self) -> str:
        lines = [SIMULATED] if self.simulated else []
        for entry, values, gaps in zip(
            self.entries, self.values, [{}, *self.differences], strict=True
        ):
            lines.append(
                entry.name + (f", against {self.entries[0].name}" if gaps else " (the reference)")
            )
            for key, value in values.items():
                title, digits = MEASURES[key]
                lines.append(
                    f"  {title:9}{value:7.{digits}f}  {gaps[key].shown(digits) if gaps else ''}".rstrip()
                )
        return "\n".join([*lines, NOISE])


def compare(
    paths: Sequence[Path | str],
    data: Any = None,
    resamples: int | None = None,
    page: Path | None = None,
) -> Comparison:
    """Compare the runs' own held-out scores or, given `data`, their scores of those events."""
    if len(paths) < 2:
        raise InputError("compare needs at least two runs.")
    if page is not None:
        check_target(page)
        if page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"The page is HTML, so end {page} in .html.")
    runs = [Run(path) for path in paths]
    if len({point for run in runs for point in run.analysis.points[:1]}) > 1:
        raise InputError(
            "A scan is compared by its first hypothesis, and these runs' differ. List the same "
            "signal first in each analysis.toml, and assess them anew."
        )
    if page is not None:
        for run in runs:
            run.check_output(page)
    entries = [_stored(run) if data is None else _evaluated(run, data) for run in runs]
    for entry in entries[1:]:
        _check_same_events(entries[0], entry, data is None)
    significance, resamples = runs[0].folder.manifest().significance, resamples or PAIRED_RESAMPLES
    if len({run.folder.manifest().significance for run in runs}) > 1:
        logger.warning(
            "The runs' background uncertainties differ; each AMS here uses that of %s.",
            runs[0].path,
        )
    with progress.bar("Resampling"):
        differences = paired_differences([entry.events for entry in entries], resamples)
    values = [{"auc": entry.events.auc(), "log_loss": entry.events.log_loss()} for entry in entries]
    selections = [entry.selected for entry in entries if entry.selected is not None]
    if len(selections) == len(entries):
        events = entries[0].events
        for row, selected in zip(values, selections, strict=True):
            row["ams"] = float(significance(*events.yields(selected)))
        for gaps, selected in zip(differences, selections[1:], strict=True):
            gaps["ams"] = ams_difference(events, selections[0], selected, significance, resamples)
    comparison = Comparison(
        entries, values, differences, significance, any(run.metrics.simulated for run in runs)
    )
    if page is not None:
        from sigsift.report.page import write_comparison

        curves = {
            f"{number + 1}. {Path(entry.name).name}": entry.events
            for number, entry in enumerate(entries)
        }
        formula = significance if "ams" in values[0] else None
        write_comparison(
            page,
            curves,
            formula,
            comparison=comparison,
            measures=MEASURES,
            note=NOISE,
            simulated=SIMULATED if comparison.simulated else "",
        )
    return comparison


def _stored(run: Run) -> Entry:
    if run.metrics.biased:
        logger.warning(
            "%s cut at the raw peak of these events, so its AMS is biased upward. Use --data.",
            run.path,
        )
    assessment = contents.assessment(run.folder)
    return Entry(str(run.path), assessment.events, assessment.ids, assessment.selected)


def _evaluated(run: Run, data: Any) -> Entry:
    events, outputs, warnings = run.outputs_on(data)
    for warning in warnings:
        logger.warning("%s: %s", run.path, warning)
    scored = events.scored(run.bag.discriminant(outputs, events.variable))
    return Entry(
        str(run.path),
        scored,
        events.ids,
        None if run.cut is None else select(scored, run.cut),
    )


def _check_same_events(first: Entry, other: Entry, are_own: bool) -> None:
    a, b = first.events, other.events
    if len(a.labels) != len(b.labels):
        reason = f"{len(a.labels):,} against {len(b.labels):,}"
    elif not (np.array_equal(first.ids, other.ids) and np.array_equal(a.labels, b.labels)):
        reason = "their ids, labels or order differ"
    elif not np.allclose(a.weights, b.weights, rtol=1e-6, atol=0):
        reason = "their weights differ"
    else:
        return
    advice = (
        "Train both on the same events, or compare them on others with --data."
        if are_own
        else "Each reads them with its own selection, id and yields, so give both the same."
    )
    raise InputError(
        f"{first.name} and {other.name} were measured on different events ({reason}). {advice}"
    )
