"""The assess stage for each hypothesis: its cut, and its fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from sigsift.inference.agreement import agreements
from sigsift.inference.assessment import Criteria, Result, Tables, assess
from sigsift.inference.channels import Channels
from sigsift.inference.inspection import Inspection
from sigsift.inference.metrics import sample_table, thin_sample_warnings, without_nan
from sigsift.inference.tables import (
    COLLISIONS,
    NOMINAL,
    SIDEBAND,
    VALIDATION,
    Reading,
    ScoreTable,
    Scoring,
)
from sigsift.stats.cuts import passes


@dataclass(frozen=True)
class _Without(Mapping[Reading, ScoreTable]):
    """Tables without the rows of some samples."""

    tables: Tables
    is_left_out: np.ndarray

    def __getitem__(self, reading: Reading) -> ScoreTable:
        table = self.tables[reading]
        if reading.events in (COLLISIONS, SIDEBAND) or not self.is_left_out.any():
            return table
        return table[~self.is_left_out[table.samples]]

    def __iter__(self) -> Iterator[Reading]:
        return iter(self.tables)

    def __len__(self) -> int:
        return len(self.tables)


def assess_hypotheses(
    scoring: Scoring,
    tables: Tables,
    inspection: Inspection,
    criteria: Criteria,
    approved: Result | None = None,
) -> Result:
    """The first hypothesis's result, with every one's fit."""
    if (model := criteria.fit) is None:
        return assess(scoring, tables, inspection, criteria, approved)
    from sigsift.inference.fit import fit_hypothesis  # pyhf is slow to import

    judged = tables.get(Reading(VALIDATION)) or tables[NOMINAL]
    present = {scoring.sample_names[number] for number in np.unique(judged.samples)}
    names = [name for name in model.hypotheses if present & set(model.signal_samples(name))]
    results: list[Result] = []
    for name in names:
        own = _Without(tables, np.isin(scoring.sample_names, model.left_out(name)))
        results.append(assess(scoring, own, inspection, criteria, None if results else approved))
    first, metrics, fits = results[0], results[0].metrics, {}
    metrics.warnings += [
        f"The signal {name!r} has no events in the signal region, so it has no fit."
        for name in model.hypotheses
        if name not in names
    ]
    if judged.reading != NOMINAL:
        metrics.warnings.append(
            "The fit uses the out-of-fold scores of the training events. The validation events "
            "serve the single cut only."
        )
    if len(model.hypotheses) > 1:
        _list_every_sample(first, scoring, judged)
        every = agreements(scoring, tables, first.discriminant)
        first = replace(first, assessment=replace(first.assessment, agreements=every))
    for name, result in zip(names, results, strict=True):
        channels = Channels(model, name, scoring, tables, first.discriminant)
        fitted = fit_hypothesis(channels, approved.fits.get(name) if approved else None)
        counting = {"cut": result.metrics.cut, "ams": result.metrics.ams}
        fits[name], metrics.fit[name] = fitted.result, without_nan(fitted.figures | counting)
        title = f"For {name}: " if len(results) > 1 else ""
        metrics.warnings += [title + warning for warning in dict.fromkeys(fitted.warnings)]
    return replace(first, fits=fits)


def _list_every_sample(result: Result, scoring: Scoring, table: ScoreTable) -> None:
    """The other hypotheses' signals have yields at this cut too, but it isn't meant for them."""
    metrics = result.metrics
    events, cut = table.scored(result.discriminant(table.outputs)), result.assessment.cut
    absent = {name: row for name, row in metrics.samples.items() if not row["events"]}
    metrics.warnings = [w for w in metrics.warnings if w not in thin_sample_warnings(absent)]
    passed = None if cut is None else passes(events.scores, cut)
    metrics.samples = sample_table(events, scoring.sample_names, passed)
