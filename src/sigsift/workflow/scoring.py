"""The score stage: from members, folds and inputs to a table for each reading."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sigsift.analysis.schema import Analysis
from sigsift.ensembles.members import Member, bag_outputs, out_of_fold, whole_bag
from sigsift.ensembles.seen import LeakCheck
from sigsift.ensembles.trained_folds import TrainedFolds
from sigsift.events import Events
from sigsift.folds import Split
from sigsift.reading.reader import EventReader
from sigsift.runs.contents import Learned
from sigsift.scoring.tables import (
    COLLISIONS,
    NOMINAL,
    SIDEBAND,
    VALIDATION,
    Reading,
    ScoreTable,
    Scoring,
    Sideband,
)
from sigsift.stats.fingerprints import Index, fingerprints, mixed
from sigsift.storage.disk_rows import chunks_of
from sigsift.workflow.dataset import Dataset
from sigsift.workflow.first_regions import FirstRegions
from sigsift.workflow.spectra import InputFiller, sideband_of
from sigsift.workflow.survey import fit_values, parts_of


@dataclass(frozen=True)
class _Scorer:
    """Runs the members only on rows whose outputs aren't `known`.

    Features and folds decide the outputs. So a row that a variation leaves alone gets the very
    outputs that it has without it, and a new weight or a tighter selection costs no scoring.
    """

    members: Sequence[Member]
    split: Split
    jobs: int | None
    known: tuple[tuple[Index, np.ndarray], ...] = ()

    @classmethod
    def of(cls, members: Sequence[Member], trained: TrainedFolds, jobs: int | None) -> Self:
        """Of the first whole repeats, with the outputs that their training stored."""
        split = replace(trained.split, repeats=len(members) // trained.split.folds)
        scorer = cls(members, split, jobs)
        if not members[0].held_out.size:
            return scorer
        outputs = out_of_fold(members, split, trained.folds)
        return scorer.knowing(mixed(trained.marks, *trained.folds), outputs)

    def knowing(self, signatures: np.ndarray, outputs: np.ndarray) -> Self:
        return replace(self, known=(*self.known, (Index(signatures), outputs.astype(np.float32))))

    def __call__(
        self, features: np.ndarray, folds: np.ndarray, signatures: np.ndarray
    ) -> np.ndarray:
        classes = self.members[0].held_out.shape[1]
        outputs, new = (
            np.zeros((len(signatures), classes), np.float32),
            np.ones(len(signatures), bool),
        )
        for index, known in self.known:
            waiting = np.flatnonzero(new)
            found, rows = index.find(signatures[waiting])
            outputs[waiting[found]], new[waiting[found]] = known[rows], False
        estimators, start = [member.estimator for member in self.members], 0
        for chunk in chunks_of(features) if new.any() else ():
            rows = np.flatnonzero(new[start : start + len(chunk)])
            own = folds[:, start + rows] if folds.min() >= 0 else None
            outputs[start + rows] = bag_outputs(
                estimators, self.split, chunk[rows], classes, own, self.jobs
            )
            start += len(chunk)
        return outputs


def describe_tables(learned: Learned, dataset: Dataset) -> Scoring:
    """Which tables `score` gives, and what holds for them all."""
    events, samples = dataset.events, dataset.source.analysis.samples
    roles = [samples[name].role if samples else name for name in events.sample_names]
    readings = [*dataset.readers, *map(Reading, dataset.others)]
    if _has_sideband(dataset):
        readings.append(Reading(SIDEBAND))
    return Scoring(
        readings,
        events.sample_names,
        np.array(roles) == "signal",
        dataset.simulated,
        dataset.warnings + _leak_warnings(learned, dataset),
        classes=learned.classes.names,
        discriminant=learned.classes.discriminant,
        true_classes=dataset.source.analysis.groups if learned.classes.are_groups else {},
        slopes_of_signal=learned.classes.slopes_of_signal,
        trained_points=sorted(
            {p for m in learned.members for p in getattr(m.estimator, "trained_", ())}
        ),
    )


def _has_sideband(dataset: Dataset) -> bool:
    """An unblinded run shows all of the signal region instead."""
    return bool(dataset.source.analysis.sideband) and Reading(COLLISIONS) not in dataset.readers


def _leak_warnings(learned: Learned, dataset: Dataset) -> list[str]:
    """Of judged events that a member which scores them has trained on."""
    trained, routes = learned.folds, learned.folds.split.routes
    check = LeakCheck(learned.seen, routes)
    if validation := dataset.others.get(VALIDATION):
        return check.add(validation.features, validation.keys).warnings()
    own = Index(mixed(trained.ids, trained.marks))
    for part in dataset.events.chunks():
        new = ~(trained.of(part)[1] | own.find(mixed(part.ids, part.marks))[0])
        check.add(part.features[new], part.keys[new])
    return check.warnings()


def score(
    learned: Learned,
    dataset: Dataset,
    earlier: Mapping[Reading, ScoreTable],
    jobs: int | None = -1,
) -> Iterator[ScoreTable]:
    """One table at a time. The `earlier` ones, of the same members, spare scoring a row again."""
    dataset.files.check_unchanged()
    learned = _at_hypotheses(learned, dataset.source.analysis)
    trained = learned.folds
    scorer = _Scorer.of(learned.members, trained, jobs)

    def recalling(reading: Reading) -> _Scorer:
        table = earlier.get(reading)
        return scorer.knowing(table.signatures, table.outputs) if table else scorer

    def for_the_fit(table: ScoreTable) -> ScoreTable:
        values, cuts = fit_values(dataset.readers[table.reading], dataset.source.analysis.fit)
        return replace(table, fit_variables=values, fit_categories=cuts)

    nominal = for_the_fit(_nominal(learned, dataset, recalling(NOMINAL)))
    sideband = None
    if _has_sideband(dataset):
        names, analysis = dataset.events.sample_names, dataset.source.analysis
        sideband = sideband_of(nominal, learned.classes.discriminant, names, analysis)

    def filler(reading: Reading) -> InputFiller:
        edges = dataset.survey.edges.get(reading.region, [])
        return InputFiller(edges, sideband if reading.region == NOMINAL.region else None)

    yield replace(nominal, inputs=filler(NOMINAL).of(dataset.events, nominal.outputs))
    if sideband:
        yield _sideband(sideband, dataset, trained, scorer, filler(NOMINAL))
    unvaried = {NOMINAL.region: (nominal.signatures, nominal.outputs)}
    first_regions = FirstRegions()
    first_regions.take(NOMINAL, dataset.events)
    for reading, reader in dataset.readers.items():
        if reading == NOMINAL:
            continue
        own = recalling(reading)
        if reading.variation:
            own = own.knowing(*unvaried[reading.region])
        parts = parts_of(reading, reader, dataset.factors)
        folds_of = folds_in(
            reading, dataset.source.analysis, dataset.events, nominal.folds, trained
        )
        table, events = _table(reading, parts, folds_of, own, filler(reading))
        unvaried.setdefault(reading.region, (table.signatures, table.outputs))
        if reading.events == COLLISIONS and reading == _first_blind_control(dataset):
            first_regions.take(Reading(COLLISIONS), _blind_events(dataset))
        groups, is_first = first_regions.take(reading, events)
        yield for_the_fit(replace(table, groups=groups, is_first=is_first))

    for name, events in dataset.others.items():
        folds = trained.split.deployed(events.keys)
        signatures = mixed(events.marks, *folds)
        outputs = recalling(Reading(name))(events.features, folds, signatures)
        yield _filled(Reading(name), events, folds, signatures, outputs)
    dataset.files.check_unchanged()


def _first_blind_control(dataset: Dataset) -> Reading | None:
    """The first reading of collision data, if they have ids and the signal region is blind."""
    if Reading(COLLISIONS) in dataset.readers or not dataset.source.analysis.has_candidates:
        return None
    return next(reading for reading in dataset.readers if reading.events == COLLISIONS)


def _blind_events(dataset: Dataset) -> Events:
    """They are read only so that a control region's fit can leave out their other candidates."""
    reader = EventReader(dataset.source, keyed=False, collisions=True, checked=False)
    return Events.joined([part.without_features() for part in reader.parts()])


def _at_hypotheses(learned: Learned, analysis: Analysis) -> Learned:
    """Members that score at the analysis's points. The outputs stored at others are dropped."""
    points = analysis.points
    if not points or points == learned.members[0].estimator.points:
        return learned
    none = np.zeros((0, 2 * len(points)), np.float32)
    members = [
        Member(m.estimator.at(points), none, None if m.own is None else none)
        for m in learned.members
    ]
    return replace(learned, members=members)


def _nominal(learned: Learned, dataset: Dataset, scorer: _Scorer) -> ScoreTable:
    """Where these events are the judged ones, with what the bag's growth and cut need too."""
    events, members, trained = dataset.events, learned.members, learned.folds
    split, folds = trained.split, trained.of(events)[0]
    signatures = mixed(events.marks, *folds)
    outputs = scorer(events.features, folds, signatures)
    table = replace(
        _filled(NOMINAL, events, folds, signatures, outputs), variables=dataset.variables
    )
    if VALIDATION in dataset.others or split.folds == 1:
        return table
    by_members = {
        count: _Scorer.of(members[:count], trained, scorer.jobs)(events.features, folds, signatures)
        for count in range(split.folds, split.members, split.folds)
    }
    table = replace(table, by_members=by_members | {split.members: outputs})
    if members[0].own is None:
        return table
    together = _Scorer(members, split, scorer.jobs)
    if members[0].own.size:
        together = together.knowing(trained.marks, whole_bag(members, split, trained.folds))
    return replace(
        table, whole_bag=together(events.features, split.deployed(events.keys), events.marks)
    )


def _sideband(
    sideband: Sideband,
    dataset: Dataset,
    trained: TrainedFolds,
    scorer: _Scorer,
    filler: InputFiller,
) -> ScoreTable:
    """Blind rows are scored here only to be dropped, and no fault in one is reported.

    The others are then scored again, since a row's last bit may depend on those beside it.
    """

    def folds_of(events: Events) -> np.ndarray:
        return trained.of(events)[0]

    def shown(part: Events) -> Events:
        folds = folds_of(part)
        return part[sideband.holds(scorer(part.features, folds, mixed(part.marks, *folds)))]

    reading = Reading(SIDEBAND)
    reader = EventReader(dataset.source, trained.split.routes, collisions=True, checked=False)
    parts = map(shown, parts_of(reading, reader, dataset.factors))
    return replace(_table(reading, parts, folds_of, scorer, filler)[0], sideband=sideband)


def folds_in(
    reading: Reading, analysis: Analysis, nominal: Events, known: np.ndarray, trained: TrainedFolds
) -> Callable[[Events], np.ndarray]:
    """In another tree or file an event has other features, so its id alone finds its `known` fold."""
    name, side = reading.variation or ("", "")
    is_other = reading.variation and analysis.systematics[name].sides[side].has_inputs
    if not (is_other and analysis.has_candidates):
        return lambda events: trained.of(events)[0]
    originals = Index(mixed(nominal.ids, nominal.samples))

    def folds_of(events: Events) -> np.ndarray:
        folds = trained.of(events)[0]
        found, rows = originals.find(mixed(events.ids, events.samples))
        folds[:, found] = known[:, rows]
        return folds

    return folds_of


def _table(
    reading: Reading,
    parts: Iterable[Events],
    folds_of: Callable[[Events], np.ndarray],
    scorer: _Scorer,
    filler: InputFiller,
) -> tuple[ScoreTable, Events]:
    """A table and its events, whose row numbers stay out of it since they may count blind ones."""
    bare, folds, signatures, outputs = [], [], [], []
    for part in parts:
        folds.append(folds_of(part))
        signatures.append(mixed(fingerprints(part.features), *folds[-1]))
        outputs.append(scorer(part.features, folds[-1], signatures[-1]))
        filler.add(part, outputs[-1])
        bare.append(part.without_features())
    events = Events.joined(bare)
    joined = np.hstack(folds), np.concatenate(signatures), np.vstack(outputs)
    return replace(_filled(reading, events, *joined), inputs=filler.histograms()), events


def _filled(
    reading: Reading, events: Events, folds: np.ndarray, signatures: np.ndarray, outputs: np.ndarray
) -> ScoreTable:
    return ScoreTable(
        reading, events.ids, events.samples, events.labels, events.weights, events.groups,
        folds, signatures, outputs, is_first=np.ones(len(events), bool), variable=events.variable,
    )  # fmt: skip
