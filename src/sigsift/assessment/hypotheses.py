"""The assess stage for each hypothesis: its cut, and its fit."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sigsift.analysis.hypotheses import ONE_SIGNAL
from sigsift.assessment.agreement import agreements
from sigsift.assessment.inspection import Inspection
from sigsift.assessment.metrics import Metrics, sample_table, without_nan
from sigsift.assessment.robustness import efficient
from sigsift.assessment.scan import neighbours_of, scan_of, scan_warnings
from sigsift.assessment.single_cut import Criteria, Result, Tables, assess
from sigsift.histograms.channels import Channels
from sigsift.scoring.classes import confusion
from sigsift.scoring.decorrelation import decorrelated, sculpting_warnings
from sigsift.scoring.discriminants import Discriminant
from sigsift.scoring.tables import (
    COLLISIONS,
    NOMINAL,
    SIDEBAND,
    VALIDATION,
    Reading,
    ScoreTable,
    Scoring,
)
from sigsift.tasks import progress
from sigsift.tasks.runners import Runner

if TYPE_CHECKING:
    from sigsift.assessment.fit import Fitted

_LEAST_GAIN = 0.01  # of the strength's error, for which the plain score is given up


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
    runner: Runner,
    approved: Result | None = None,
) -> Result:
    """The first hypothesis's result, with every one's figures and fit."""
    judged = tables.get(Reading(VALIDATION)) or tables[NOMINAL]
    present = {scoring.sample_names[number] for number in np.unique(judged.samples)}
    names = [name for name, own in criteria.signals.items() if present & set(own) or not own]
    if approved:
        shared, robustness = approved.discriminant, approved.metrics.robustness
    else:
        shared, robustness = _discriminant(scoring, tables, criteria)
    results: dict[str, Result] = {}
    for name in names:
        own = _Without(tables, np.isin(scoring.sample_names, criteria.left_out(name)))
        scored = replace(scoring, discriminant=criteria.discriminant_of(name, shared))
        result = assess(scored, own, inspection, criteria, None if results else approved)
        if approved and (cut := approved.metrics.cuts.get(name)) not in (None, result.metrics.cut):
            result = assess(scored, own, inspection, replace(criteria, cut=cut))
        result.metrics.drop_samples(criteria.left_out(name))
        results[name] = result

    first = results[names[0]]
    metrics = first.metrics
    metrics.robustness = robustness
    common = set.intersection(*(set(own.metrics.warnings) for own in results.values()))
    metrics.warnings += [
        f"The signal {name!r} has no events in the signal region, so it has no "
        f"{'fit' if criteria.fit else 'figures'}."
        for name in criteria.signals
        if name not in names
    ]
    if criteria.fit and judged.reading != NOMINAL:
        metrics.warnings.append(
            "The fit uses the out-of-fold scores of the training events. The validation events "
            "serve the single cut only."
        )
    if len(criteria.signals) > 1:
        _list_every_sample(first, [own.metrics for own in results.values()], scoring, judged)
        every = agreements(scoring, tables, first.discriminant)
        first = replace(first, assessment=replace(first.assessment, agreements=every))
    fitted = _fits(scoring, tables, criteria, results, runner, approved)
    for name, result in results.items():
        warnings = [w for w in result.metrics.warnings if name != names[0] and w not in common]
        warnings += sculpting_warnings(result.metrics.sculpting, criteria.decorrelated)
        if fitted:
            counting = {"cut": result.metrics.cut, "ams": result.metrics.ams}
            metrics.fit[name] = without_nan(fitted[name].entry | counting)
            warnings += [finding.text for finding in fitted[name].findings]
        title = f"For {name}: " if len(results) > 1 else ""
        metrics.warnings += [title + warning for warning in dict.fromkeys(warnings)]
    if criteria.scan:
        figures = {name: result.metrics for name, result in results.items()}
        efficiencies = {name: fit.efficiencies for name, fit in fitted.items()}
        metrics.scan = scan_of(
            criteria.scan,
            figures,
            metrics.fit,
            efficiencies,
            scoring.trained_points,
            inspection.interpolation,
        )
        metrics.warnings += scan_warnings(metrics.scan)
    return replace(first, fits={name: fit.result for name, fit in fitted.items()})


def _fits(
    scoring: Scoring,
    tables: Tables,
    criteria: Criteria,
    results: Mapping[str, Result],
    runner: Runner,
    approved: Result | None,
) -> dict[str, "Fitted"]:
    """Return the fit of each hypothesis that has a result, or none if the analysis has no fit."""
    if criteria.fit is None:
        return {}
    # Only a run with a fit pays for importing Numba.
    from sigsift.assessment.fit import fit_hypothesis
    from sigsift.inference.ensembles import Toys

    toys, fitted = Toys(criteria.fit.fit.toys, criteria.seed, runner), {}
    neighbours = neighbours_of({name: criteria.scan[name] for name in results if criteria.scan})
    with progress.bar("Fitting"):
        for number, (name, result) in enumerate(results.items()):
            channels = Channels(criteria.fit, name, scoring, tables, result.discriminant)
            earlier = approved.fits.get(name) if approved else None
            with progress.portion(number / len(results), (number + 1) / len(results)):
                fitted[name] = fit_hypothesis(channels, toys, earlier, neighbours.get(name, ()))
    return fitted


def _discriminant(
    scoring: Scoring, tables: Tables, criteria: Criteria
) -> tuple[Discriminant, dict[str, Any]]:
    """The score to use, and what `robust_to` gained."""
    plain, model = scoring.discriminant, criteria.fit
    if criteria.decorrelated:
        return decorrelated(plain, tables[NOMINAL]), {}
    if not (criteria.robust_to and model):
        return plain, {}
    from sigsift.assessment.fit import strength_errors

    robust = efficient(scoring, tables, model)
    (error, held_out), (plain_error, plain_held_out) = (
        strength_errors(Channels(model, ONE_SIGNAL, scoring, tables, own))
        for own in (robust, plain)
    )
    is_used = bool(held_out and held_out < (1 - _LEAST_GAIN) * (plain_held_out or np.inf))
    return robust if is_used else plain, {
        "systematics": list(criteria.robust_to),
        "used": is_used,
        "mu_error": error,
        "mu_error_held_out": held_out,
        "plain_mu_error": plain_error,
        "plain_mu_error_held_out": plain_held_out,
    }


def _list_every_sample(
    result: Result, others: list[Metrics], scoring: Scoring, table: ScoreTable
) -> None:
    """The other hypotheses' signals have yields at this cut too, but it isn't meant for them."""
    metrics = result.metrics
    for name, sides in metrics.shape_factors.items():
        for side in sides:
            sides[side] = dict(ChainMap(*(own.shape_factors[name][side] for own in others[::-1])))
    events, cut = table.scored(table.scores(result.discriminant)), result.assessment.cut
    metrics.samples = sample_table(events, scoring.sample_names, cut)
    if groups := scoring.true_classes:
        names, classes = scoring.sample_names, scoring.classes
        metrics.confusion = confusion(events, table.outputs, names, groups, classes)
