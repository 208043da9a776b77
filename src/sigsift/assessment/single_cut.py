"""The assess stage: from tables to a cut, templates and metrics. It opens no input and no model."""

from dataclasses import dataclass, field, replace

import numpy as np

from sigsift.analysis.hypotheses import ONE_SIGNAL, Hypothesis
from sigsift.analysis.samples import SIGNAL_REGION, Sample
from sigsift.assessment.agreement import Agreement
from sigsift.assessment.fit_result import FitResult
from sigsift.assessment.inspection import Inspection
from sigsift.assessment.metrics import FigureOfMerit, Metrics, measure
from sigsift.assessment.templates import Template, TemplateFiller, fine_edges, systematics_table
from sigsift.histograms.modelling import Modelling
from sigsift.reading.dataset import VALIDATION
from sigsift.scoring.discriminants import Chain, Discriminant
from sigsift.scoring.tables import (
    COLLISIONS,
    NOMINAL,
    SIDEBAND,
    SIMULATION,
    Reading,
    ScoreTable,
    Scoring,
    Tables,
)
from sigsift.stats import cuts
from sigsift.stats.growth import growth
from sigsift.stats.histograms import Shapes
from sigsift.stats.overtraining import efficiency
from sigsift.stats.scored import Scored
from sigsift.stats.sculpting import sculpting as measure_sculpting
from sigsift.stats.splits import stratified_folds
from sigsift.stats.weights import weight_bands
from sigsift.storage.objects import State, storable
from sigsift.tasks.runners import Runner

_VALIDATION_FOLDS = 5
_USELESS_AUC = 0.6
_NO_CUT = (
    "No cut keeps enough simulated background to be trusted, so everything is selected. "
    "Simulate more background events."
)
_THIN_CUT = (
    "This cut keeps too little simulated background to be trusted, so its significance may be "
    "far off. Loosen it, or simulate more background events."
)
_USELESS = "The model hardly separates the classes. Check the features, or train longer."


@dataclass(frozen=True)
class Criteria:
    """How to judge. Events without yields have no `cut`."""

    merit: FigureOfMerit
    cut: cuts.CutRule | float | None
    seed: int
    fit: Modelling | None = None
    scan: dict[str, Hypothesis] = field(default_factory=dict)
    decorrelated: str | None = None
    sculpted: tuple[str, ...] = ()  # the variables whose sculpting is measured
    robust_to: tuple[str, ...] = ()
    scores_apart: bool = False  # as `Classes` has it
    samples: dict[str, Sample] = field(default_factory=dict)
    injected: dict[str, float] = field(default_factory=dict)  # values of the fit's parameters

    @property
    def signals(self) -> dict[str, list[str]]:
        """The samples of each hypothesis; none are listed for a single one without a fit."""
        if self.fit:
            return {name: self.fit.signal_samples(name) for name in self.fit.hypotheses}
        return {name: hypothesis.samples for name, hypothesis in self.scan.items()} or {
            ONE_SIGNAL: []
        }

    def left_out(self, hypothesis: str) -> list[str]:
        """Return the signal samples of the other hypotheses."""
        return [
            sample
            for name, samples in self.signals.items()
            if name != hypothesis
            for sample in samples
        ]


@storable("Sculpting")
@dataclass(frozen=True)
class Sculpting:
    """A variable in each class, before and after the cut."""

    name: str
    before: Shapes
    after: Shapes


def _without_channels(state: State) -> State:
    """Version 1 also kept histograms for the export of a run without a fit."""
    return {key: value for key, value in state.items() if key not in ("channels", "approved")}


@storable("Assessment", upgrades=[_without_channels])
@dataclass(frozen=True)
class Assessment:
    """The events that the metrics are of, and what was made of them."""

    events: Scored
    ids: np.ndarray
    sample_names: tuple[str, ...]
    cut: float | None  # on the scores of `events`
    selected: np.ndarray | None  # what the quoted significance counts
    regions: dict[str, Template]
    efficiencies: list[list[tuple[float, float]] | None]  # by class: in training and held out
    sculpting: Sculpting | None
    agreements: dict[str, Agreement]  # by region


@dataclass(frozen=True)
class Result:
    """All that the stage decides."""

    discriminants: dict[str, Chain]  # by hypothesis
    assessment: Assessment
    metrics: Metrics
    fits: dict[str, FitResult] = field(default_factory=dict)  # by hypothesis

    def discriminant_of(self, hypothesis: str) -> Chain:
        """Return a hypothesis's. Signals that a later fit tells apart share the only one."""
        return self.discriminants.get(hypothesis) or next(iter(self.discriminants.values()))


@dataclass(frozen=True)
class _Choice:
    """A cut on the judged events' own scores, and the cross-selection quoted in its place."""

    cut: float | None = None
    crossed: np.ndarray | None = None
    warning: str | None = None


def assess(
    scoring: Scoring,
    tables: Tables,
    inspection: Inspection,
    hypothesis: str,
    discriminant: Chain,
    runner: Runner,
    criteria: Criteria,
    approved: Result | None = None,
) -> Result:
    """Judge one hypothesis on the validation events, or else on the nominal ones.

    The `runner` fills the variations. An `approved` result keeps its cut. The result lacks the
    confusion and the agreements, which are of all hypotheses' samples.
    """
    nominal = tables[NOMINAL]
    table = tables.get(Reading(VALIDATION), nominal)
    events, folds = table.scored(table.scores(discriminant)), nominal.folds[0]
    if table is not nominal:
        strata = weight_bands(table.weights, table.samples)
        folds = stratified_folds(strata, _VALIDATION_FOLDS, 0, criteria.seed, table.groups)

    choice = _kept(events, approved) if approved else _choose(events, folds, criteria)
    metrics = _metrics(scoring, table, events, discriminant, criteria, choice)
    if approved:
        metrics.cut = approved.metrics.cut
    metrics.importance = inspection.ranking()
    metrics.router_stability = inspection.federation.stability if inspection.federation else {}
    metrics.sets = _kaggle_sets(scoring, tables, discriminant, criteria.merit, metrics.cut)

    filler = _filled(scoring, tables, discriminant, events, fine_edges(events, choice.cut))
    filler.fill_variations(scoring, tables, discriminant, runner)
    regions = filler.templates()
    metrics.shape_factors = filler.shape_factors()
    metrics.warnings += filler.warnings()
    selected, sculpting = choice.crossed, None
    if choice.cut is not None:
        significance = criteria.merit.significance
        metrics.systematics = systematics_table(
            regions[SIGNAL_REGION], choice.cut, significance, scoring.sets
        )
        selected = cuts.select(events, choice.cut) if selected is None else selected
        sculpting = _sculpting(nominal, discriminant, choice.cut)
    scored = nominal.scored(nominal.scores(discriminant))
    metrics.sculpting = {
        text: measure_sculpting(scored, nominal.variables[text], choice.cut)
        for text in criteria.sculpted
    }
    # The training events' scores are known on the plain scale only.
    plain_cut = choice.cut if discriminant.is_plain else None
    assessment = Assessment(
        events=events,
        ids=table.ids,
        sample_names=scoring.sample_names,
        cut=choice.cut,
        selected=selected,
        regions=regions,
        efficiencies=[_efficiencies(inspection, label, plain_cut) for label in (False, True)],
        sculpting=sculpting,
        agreements={},
    )
    return Result({hypothesis: discriminant}, assessment, metrics)


def _choose(events: Scored, folds: np.ndarray, criteria: Criteria) -> _Choice:
    if (rule := criteria.cut) is None:
        return _Choice()
    significance = criteria.merit.significance
    curve = cuts.curve_of(events, significance)
    if isinstance(rule, float):
        steps = len(np.unique(events.scores[cuts.select(events, rule)]))
        is_trusted = steps and np.isfinite(curve.smoothed[steps - 1])
        return _Choice(rule, warning=None if is_trusted else _THIN_CUT)
    if (best := curve.best(rule)) is None:
        return _Choice(float(curve.cut[-1]), warning=_NO_CUT)
    crossed = None if rule == "peak" else cuts.cross_select(events, folds, significance)
    return _Choice(float(curve.cut[best]), crossed)


def _kept(events: Scored, approved: Result) -> _Choice:
    """The approved cut and, for the same events, the approved cross-selection."""
    earlier = approved.assessment
    same = np.array_equal(events.scores, earlier.events.scores)
    crossed = earlier.selected if same and approved.metrics.cross_selected else None
    crossed = None if crossed is None else crossed & events.is_counted
    warnings = (text for text in (_NO_CUT, _THIN_CUT) if text in approved.metrics.warnings)
    return _Choice(earlier.cut, crossed, next(warnings, None))


def _metrics(
    scoring: Scoring,
    table: ScoreTable,
    events: Scored,
    discriminant: Discriminant,
    criteria: Criteria,
    choice: _Choice,
) -> Metrics:
    measured_on = "out-of-fold" if table.reading == NOMINAL else VALIDATION
    metrics = measure(
        events, scoring.sample_names, measured_on, scoring.simulated, criteria.merit,
        choice.cut, choice.crossed,
    )  # fmt: skip
    metrics.biased = criteria.cut == "peak"
    metrics.warnings[:0] = filter(None, [*scoring.warnings, choice.warning])
    if metrics.auc < _USELESS_AUC:
        metrics.warnings.append(_USELESS)

    if len(table.by_members) == 1:
        metrics.bag_growth = [
            {"members": min(table.by_members), "auc": metrics.auc, "ams": metrics.ams}
        ]
    elif table.by_members:
        scores = {
            count: discriminant(outputs, table.variable)
            for count, outputs in table.by_members.items()
        }
        significance = None if criteria.cut is None else criteria.merit.significance
        metrics.bag_growth = growth(events, scores, table.folds[0], significance)

    if table.whole_bag is not None and isinstance(criteria.cut, str):
        # All members together spread their scores less than the few that left an event out.
        fraction = metrics.selected_fraction or 0.0
        metrics.cut = cuts.cut_at_fraction(discriminant(table.whole_bag, table.variable), fraction)
    return metrics


def _kaggle_sets(
    scoring: Scoring,
    tables: Tables,
    discriminant: Discriminant,
    merit: FigureOfMerit,
    cut: float | None,
) -> dict[str, dict[str, object]]:
    sets, merit = {}, replace(merit, fixed_totals=True)
    keys = ("ams", "ams_interval", "signal", "background", "auc", "events")
    for reading in scoring.readings:
        if cut is not None and reading.events not in (SIMULATION, COLLISIONS, SIDEBAND, VALIDATION):
            table = tables[reading]
            events = table.scored(table.scores(discriminant))
            values = measure(events, scoring.sample_names, "", False, merit, cut).as_dict()
            sets[reading.events] = {key: values[key] for key in keys}
    return sets


def _filled(
    scoring: Scoring, tables: Tables, discriminant: Discriminant, judged: Scored, edges: np.ndarray
) -> TemplateFiller:
    """Return the score's unvaried histograms in each whole region."""
    filler = TemplateFiller(edges, scoring.sample_names, scoring.is_signal)
    # Variations are of the training files, so they can't stand beside validation events.
    is_varied = any(reading.variation for reading in scoring.readings)
    for reading in scoring.readings:
        if reading == NOMINAL and not is_varied:
            filler.fill(reading, judged)
        elif reading.events in (SIMULATION, COLLISIONS) and not reading.variation:
            table = tables[reading]
            filler.fill(reading, table.scored(table.scores(discriminant)))
    return filler


def _efficiencies(
    inspection: Inspection, label: bool, cut: float | None
) -> list[tuple[float, float]] | None:
    if cut is None or not (inspection.overtraining[label] and inspection.own_and_unseen):
        return None
    parts = (events[events.labels == label] for events in inspection.own_and_unseen)
    return [efficiency(cuts.passes(part.scores, cut), part.weights, part.groups) for part in parts]


def _sculpting(table: ScoreTable, discriminant: Discriminant, cut: float) -> Sculpting | None:
    if not table.variables:
        return None
    name, values = next(iter(table.variables.items()))
    passed = table.weights * cuts.passes(table.scores(discriminant), cut)
    before, after = (
        Shapes.of(values, w, table.labels, table.groups) for w in (table.weights, passed)
    )
    return Sculpting(name, before, after)
