"""The assess stage for each hypothesis: its cut, and its fit."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sigsift.assessment.agreement import agreements
from sigsift.assessment.chains import ChainBuilder, Gain, robustness_of
from sigsift.assessment.inspection import Inspection
from sigsift.assessment.metrics import Metrics, sample_table, without_nan
from sigsift.assessment.scan import Figures, scan_of, scan_warnings, with_classifier
from sigsift.assessment.single_cut import Criteria, Result, assess
from sigsift.histograms.channels import Channels
from sigsift.reading.dataset import VALIDATION
from sigsift.scoring.classes import confusion
from sigsift.scoring.decorrelation import sculpting_warnings
from sigsift.scoring.discriminants import Chain
from sigsift.scoring.tables import (
    COLLISIONS,
    NOMINAL,
    SIDEBAND,
    Reading,
    ScoreTable,
    Scoring,
    Tables,
)
from sigsift.stats.scored import Scored
from sigsift.tasks import progress
from sigsift.tasks.runners import Runner

if TYPE_CHECKING:
    from sigsift.assessment.fit import Fitted


class Runners(NamedTuple):
    """Who takes the stage's tasks. Only those of `filling` must be able to open the run's folder."""

    filling: Runner
    fitting: Runner


@dataclass(frozen=True)
class _Without(Mapping[Reading, ScoreTable]):
    """Tables without the rows of some samples."""

    tables: Tables
    is_left_out: np.ndarray
    _nominal: dict[str, tuple[np.ndarray, ScoreTable]] = field(default_factory=dict)  # by region

    def __getitem__(self, reading: Reading) -> ScoreTable:
        table = self.tables[reading]
        if reading.events in (COLLISIONS, SIDEBAND) or not self.is_left_out.any():
            return table
        if reading.kind == NOMINAL:
            return self._kept_of_nominal(reading.region)[1]
        is_kept = ~self.is_left_out[table.samples]
        if table.nominal_rows is None:
            return table[is_kept]
        rows, nominal = self._kept_of_nominal(reading.region)
        weights = table.weights[is_kept]
        return nominal.reweighted(reading, table.nominal_rows[rows], weights, table.input_sums)

    def __iter__(self) -> Iterator[Reading]:
        return iter(self.tables)

    def __len__(self) -> int:
        return len(self.tables)

    def _kept_of_nominal(self, region: str) -> tuple[np.ndarray, ScoreTable]:
        if region not in self._nominal:
            table = self.tables[Reading(region=region)]
            is_kept = ~self.is_left_out[table.samples]
            self._nominal[region] = is_kept, table[is_kept]
        return self._nominal[region]


def assess_hypotheses(
    scoring: Scoring,
    tables: Tables,
    inspection: Inspection,
    criteria: Criteria,
    runners: Runners,
    approved: Result | None = None,
) -> Result:
    """Return the first hypothesis's result, with every one's discriminant, metrics and fit.

    An `approved` result keeps its discriminants, cuts and bins.
    """
    judged = tables.get(Reading(VALIDATION)) or tables[NOMINAL]
    present = {scoring.sample_names[number] for number in np.unique(judged.samples)}
    names = [
        name for name, signal in criteria.signals.items() if present & set(signal) or not signal
    ]
    builder = ChainBuilder(scoring, tables, criteria, runners.filling)
    discriminants, gains, results = dict[str, Chain](), dict[str, Gain](), dict[str, Result]()

    def judge(name: str, own_tables: Tables) -> Result:
        """An approved result keeps all of its first hypothesis, and the cuts of the others."""
        arguments = scoring, own_tables, inspection, name, discriminants[name], runners.filling
        result = assess(*arguments, criteria, None if results else approved)
        if approved and (cut := approved.metrics.cuts.get(name)) not in (None, result.metrics.cut):
            result = assess(*arguments, replace(criteria, cut=cut))
        result.metrics.drop_samples(criteria.left_out(name))
        return result

    with progress.bar("Assessing"):
        for number, name in enumerate(criteria.signals):
            its_tables = _Without(tables, np.isin(scoring.sample_names, criteria.left_out(name)))
            with progress.step(number, len(criteria.signals)):
                if approved:
                    discriminants[name] = approved.discriminant_of(name)
                else:
                    discriminants[name], gains[name] = builder.build(
                        name, its_tables, name in names
                    )
                if name in names:
                    results[name] = judge(name, its_tables)

    first = results[names[0]]
    metrics = first.metrics
    metrics.robustness = approved.metrics.robustness if approved else robustness_of(gains, names)
    common = set.intersection(*(set(result.metrics.warnings) for result in results.values()))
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
    discriminant = discriminants[names[0]]
    events = judged.scored(judged.scores(discriminant))
    if len(criteria.signals) > 1:
        _list_every_sample(first, [result.metrics for result in results.values()], events)
    if groups := scoring.true_classes:
        outputs = judged.outputs[:, scoring.layout.class_columns(names[0])]
        rows = ~np.isin(scoring.sample_names, criteria.left_out(names[0]) if scoring.scan else [])
        rows = rows[judged.samples]  # a scan's other signals have outputs of their own
        metrics.confusion = confusion(
            events[rows], outputs[rows], scoring.sample_names, groups, scoring.classes
        )
    shown = agreements(scoring, tables, discriminant, runners.filling)
    first = replace(first, assessment=replace(first.assessment, agreements=shown))
    fitted, metrics.scan = _fits(
        scoring, tables, criteria, {n: discriminants[n] for n in names}, runners, approved
    )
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
        if not fitted:
            hypotheses = {name: criteria.scan[name] for name in results}
            yields = {
                name: sum(figures[name].samples[sample]["yield"] for sample in hypothesis.samples)
                for name, hypothesis in hypotheses.items()
            }
            metrics.scan = scan_of(hypotheses, yields, {}, {})
        metrics.scan = with_classifier(
            metrics.scan, figures, scoring.trained_points, inspection.interpolation
        )
        metrics.warnings += scan_warnings(metrics.scan)
    metrics.use_stated_names(criteria.samples)
    fits = {name: fit.result for name, fit in fitted.items()}
    return replace(first, discriminants=discriminants, fits=fits)


def _fits(
    scoring: Scoring,
    tables: Tables,
    criteria: Criteria,
    discriminants: Mapping[str, Chain],
    runners: Runners,
    approved: Result | None,
) -> tuple[dict[str, "Fitted"], Figures]:
    """Return the fit of each of these hypotheses, and what a scan makes of them. Both may be empty."""
    if criteria.fit is None:
        return {}, {}
    # Only a run with a fit pays for importing Numba.
    from sigsift.assessment.event_fit import binned_like, fit_events
    from sigsift.assessment.fit_input import of_events
    from sigsift.assessment.scan_fit import scan_of_fits
    from sigsift.inference.ensembles import Toys
    from sigsift.inference.fitter import Fitter

    toys, binned, fitted = Toys(criteria.fit.fit.toys, criteria.seed, runners.fitting), {}, {}
    with progress.bar("Fitting"):
        for number, (name, chain) in enumerate(discriminants.items()):
            channels = Channels(criteria.fit, name, scoring, tables, chain, runners.filling)
            fitter = Fitter(criteria.fit.fit.method, toys)
            with progress.step(number, len(discriminants)):
                its_bins = binned[name] = binned_like(
                    channels, approved.fits.get(name) if approved else None
                )
                fitted[name] = fit_events(its_bins, of_events(its_bins), fitter, criteria.injected)
        return fitted, scan_of_fits(criteria.scan, binned, fitted, toys)


def _list_every_sample(result: Result, others: list[Metrics], events: Scored) -> None:
    """The other hypotheses' signals have yields at this cut too, but it isn't meant for them."""
    metrics, assessment = result.metrics, result.assessment
    for name, sides in metrics.shape_factors.items():
        for side in sides:
            sides[side] = dict(
                ChainMap(*(other.shape_factors[name][side] for other in others[::-1]))
            )
    metrics.samples = sample_table(events, assessment.sample_names, assessment.cut)
