"""The score stage: from members and a store to the scored rows of each kind of events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sigsift.analysis.plan import Side, SideKey
from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.events import Events
from sigsift.learning.folds_of_copies import FoldFinder
from sigsift.learning.members import whole_bag
from sigsift.reading.blocks import DECORRELATED
from sigsift.reading.dataset import VALIDATION, Dataset
from sigsift.reading.parts import FACTORS, REGIONS, ROWS, WEIGHTS, Part
from sigsift.scoring import part_tasks
from sigsift.scoring.classes import plain_discriminant
from sigsift.scoring.data_events import candidate_columns
from sigsift.scoring.learned import Learned
from sigsift.scoring.part_tasks import columns_of, joined
from sigsift.scoring.scored_rows import (
    FOLDS,
    GROUPS,
    OUTPUTS,
    SIGNATURES,
    Arrays,
    ScoredRows,
    StoredTables,
)
from sigsift.scoring.scorer import Scorer
from sigsift.scoring.spectra import InputFiller, SumsByRegion, sideband_of
from sigsift.scoring.tables import COLLISIONS, NOMINAL, SIDEBAND, Reading, Scoring, Sideband
from sigsift.scoring.unscored import describe_readings
from sigsift.stats.candidates import as_groups
from sigsift.stats.fingerprints import mixed
from sigsift.stats.histograms import Histogram
from sigsift.tasks import progress
from sigsift.tasks.runners import gather, job_count
from sigsift.tasks.workers import Workers


def describe_tables(learned: Learned, dataset: Dataset) -> Scoring:
    """Return which tables `score` gives, and what holds for them all."""
    analysis = dataset.source.analysis
    plain = describe_readings(dataset)
    further = [*map(Reading, dataset.others), *[Reading(SIDEBAND)] * _has_sideband(dataset)]
    return replace(
        plain,
        readings=plain.readings + further,
        warnings=dataset.warnings + learned.leak_warnings(dataset),
        classes=learned.classes.names,
        discriminant=plain_discriminant(learned.classes),
        true_classes=analysis.classes_of_samples if learned.classes.are_groups else {},
        slopes_of_signal=learned.classes.slopes_of_signal,
        trained_points=learned.trained_points,
        scan=tuple(analysis.hypotheses),
    )


def _has_sideband(dataset: Dataset) -> bool:
    """An unblinded run shows all of the signal region instead."""
    return bool(dataset.source.analysis.sideband) and not dataset.store.plan.unblind


def score(
    learned: Learned, dataset: Dataset, workers: Workers, earlier: StoredTables | None = None
) -> Iterator[tuple[Reading, ScoredRows]]:
    """Yield each kind of events in turn. `earlier` tables of the same members spare scoring again."""
    dataset.files.check_unchanged()
    store, learned = dataset.store, learned.at(dataset.source.analysis.points)
    stage = _Stage(learned, dataset, workers.seeing([store.folder], "scoring"), earlier)
    moving = [side for side in store.plan.sides if not stage.only_reweights(side)]
    ends = np.linspace(0, 1, len(moving) + 2)
    with progress.bar("Scoring"):
        with progress.portion(0, ends[1]):
            yield NOMINAL, stage.nominal()
        if store.plan.regions_with_data:
            yield Reading(COLLISIONS), stage.collisions()
        if stage.sideband:
            yield Reading(SIDEBAND), stage.sideband_data(stage.sideband)
        yield from stage.reweighted([side for side in store.plan.sides if side not in moving])
        for number, side in enumerate(moving, 1):
            with progress.portion(*ends[number : number + 2]):
                yield Reading.of(side), stage.moved(side)
        for name, events in dataset.others.items():
            yield Reading(name), stage.other_events(name, events)


@dataclass(frozen=True)
class _Stage:
    """Scores one kind of events at a time, as a task for each part."""

    learned: Learned
    dataset: Dataset
    workers: Workers
    earlier: StoredTables | None

    def only_reweights(self, side: Side) -> bool:
        """Tell whether a variation leaves each nominal row where it is."""
        parts = self.dataset.store.parts_under(side.key)
        changes = set[str]().union(*(part.changes(side.key) for part in parts))
        return not side.variation.has_inputs and changes <= {WEIGHTS, FACTORS}

    def nominal(self) -> ScoredRows:
        """Return the unvaried simulation, with what the bag's growth and cut need too."""
        parts, outputs = self.dataset.store.simulation, self._by_part(self._nominal[OUTPUTS])
        inputs = self._filler.histograms(
            list(zip(parts, outputs, strict=True)), self.workers.threads
        )
        rows = ScoredRows.of(self._nominal, self._regions, inputs=inputs)
        events, members, trained = self.dataset.events, self.learned.members, self.learned.folds
        split, jobs = trained.split, self.workers.jobs
        if VALIDATION in self.dataset.others or split.folds == 1:
            return rows
        folds, signatures = self._signal_region(FOLDS).T, self._signal_region(SIGNATURES)
        by_members = {
            count: Scorer.of(members[:count], trained, jobs)(events.features, folds, signatures)
            for count in range(split.folds, split.members, split.folds)
        }
        rows = replace(rows, by_members=by_members, members=split.members)
        if members[0].own is None:
            return rows
        together = replace(self._scorer, jobs=jobs, known=())
        if members[0].own.size:
            together = together.knowing(trained.marks, whole_bag(members, split, trained.folds))
        all_members = split.deployed(events.keys)
        return replace(rows, whole_bag=together(events.features, all_members, events.marks))

    def collisions(self) -> ScoredRows:
        """Return the collision data that may be seen."""
        store = self.dataset.store
        scored = self._whole_parts(store.collisions, Reading(COLLISIONS), self._finder)
        pairs = [
            (part, arrays[OUTPUTS]) for part, arrays in zip(store.collisions, scored, strict=True)
        ]
        shown = {region: self._filler.edges[region] for region in store.plan.regions_with_data}
        inputs = replace(self._filler, edges=shown).histograms(pairs, self.workers.threads)
        arrays = joined(scored)
        arrays.pop(GROUPS, None)
        data = Events.joined([part.events(with_features=False) for part in store.collisions])
        arrays |= candidate_columns(store, data, arrays[REGIONS])
        return ScoredRows.of(arrays, self._regions, inputs=inputs)

    @cached_property
    def sideband(self) -> Sideband | None:
        """The part of the blind signal region whose collision data are to be shown."""
        if not _has_sideband(self.dataset):
            return None
        outputs, discriminant = (
            self._signal_region(OUTPUTS),
            plain_discriminant(self.learned.classes),
        )
        return sideband_of(self.dataset.events, outputs, discriminant, self.dataset.source.analysis)

    def sideband_data(self, sideband: Sideband) -> ScoredRows:
        """Return the collision data of the sideband. Blind rows are scored only to be dropped.

        The others are then scored again, since a row's last bit may depend on those beside it.
        """
        scorer, scored, sums = replace(self._scorer, jobs=self.workers.jobs), [], []
        for data in self.dataset.store.signal_region_data():
            outputs = _scored(scorer, data, self._finder(data))[OUTPUTS]
            shown = data[sideband.holds(outputs)]
            scored.append(_scored(scorer, shown, self._finder(shown)))
            sums.append(self._filler.of_events(SIGNAL_REGION, shown))
        inputs = [
            Histogram(edges, *np.sum(by_part, axis=0))
            for edges, *by_part in zip(self._filler.edges[SIGNAL_REGION], *sums, strict=True)
        ]
        arrays = _with_repeated_groups(joined(scored))
        return ScoredRows.of(
            arrays, [SIGNAL_REGION], inputs={SIGNAL_REGION: inputs}, sideband=sideband
        )

    def reweighted(self, sides: Sequence[Side]) -> Iterator[tuple[Reading, ScoredRows]]:
        """Yield the variations that cost a column of weights, and no scoring."""
        parts, keys = self.dataset.store.simulation, [side.key for side in sides]
        outputs = self._by_part(self._nominal[OUTPUTS])
        scored = [
            (part, output[part.rows(key)])  # which are the same under each of these variations
            for part, output in zip(parts, outputs, strict=True)
            if (key := next(filter(part.varied.__contains__, keys), None)) and self._filler.edges
        ]
        sums = self._filler.varied_sums(scored, keys, self.workers.threads)
        for side in sides:
            changes = [part_tasks.stored_changes(part, side) for part in parts]
            yield Reading.of(side), self._varied_rows(changes, sums[side.key])

    def moved(self, side: Side) -> ScoredRows:
        """Return a variation that changes features, regions or a fit's values."""
        if side.variation.has_inputs:
            return self._of_other_inputs(side)
        parts, nominal = self.dataset.store.simulation, self._nominal
        names = (FOLDS, SIGNATURES, OUTPUTS)
        tasks = list(zip(parts, *(self._by_part(nominal[name]) for name in names), strict=True))
        scorer = self._for_tasks(replace(self._scorer, known=()), Reading.of(side), len(parts))
        changes = gather(self.workers.threads, part_tasks.score_changes, (scorer, side), tasks)
        scored = [
            (part, change[OUTPUTS] if OUTPUTS in change else outputs[change[ROWS]])
            for change, (part, *_, outputs) in zip(changes, tasks, strict=True)
        ]
        sums = self._filler.varied_sums(scored, [side.key], self.workers.threads)
        return self._varied_rows(changes, sums[side.key])

    def other_events(self, name: str, events: Events) -> ScoredRows:
        """Return validation events or a Kaggle set, scored as `predict` scores them."""
        scorer = replace(self._recalling(self._scorer, Reading(name)), jobs=self.workers.jobs)
        arrays = _scored(scorer, events, self.learned.deployed_folds(events)[0])
        return ScoredRows.of(_with_repeated_groups(arrays), [SIGNAL_REGION])

    def _of_other_inputs(self, side: Side) -> ScoredRows:
        parts, nominal = self.dataset.store.parts_under(side.key), self.dataset.events
        finder = FoldFinder.of_copies(self.learned.folds, nominal, self._signal_region(FOLDS).T)
        scored = self._whole_parts(parts, Reading.of(side), finder, side.key)
        pairs = [(part, arrays[OUTPUTS]) for part, arrays in zip(parts, scored, strict=True)]
        sums = self._filler.varied_sums(pairs, [side.key], self.workers.threads)[side.key]
        return ScoredRows.of(_with_repeated_groups(joined(scored)), self._regions, input_sums=sums)

    def _whole_parts(
        self, parts: list[Part], kind: Reading, finder: FoldFinder, key: SideKey | None = None
    ) -> list[Arrays]:
        shared = self._for_tasks(self._scorer, kind, len(parts)), finder, key
        return gather(self.workers.threads, part_tasks.score_part, shared, parts)

    def _varied_rows(self, changes: list[Arrays], sums: SumsByRegion) -> ScoredRows:
        """Join the parts' changes. A part that lacks a column of the others has the nominal values."""
        arrays = {ROWS: np.concatenate([arrays[ROWS] for arrays in changes])}
        for name in sorted(set[str]().union(*changes) - {ROWS}):
            nominal = self._by_part(self._nominal[name]) if name in self._nominal else None
            like = next(arrays[name] for arrays in changes if name in arrays)
            columns = []
            for number, change in enumerate(changes):
                if name in change:
                    columns.append(change[name])
                elif nominal:
                    columns.append(nominal[number][change[ROWS]])
                else:  # a factor of 1, or a shift of 0
                    columns.append(np.full(change[ROWS].sum(), name == FACTORS, like.dtype))
            arrays[name] = np.concatenate(columns)
        return ScoredRows.of(arrays, self._regions, input_sums=sums)

    def _for_tasks(self, scorer: Scorer, kind: Reading, tasks: int) -> Scorer:
        """Return the scorer of a kind's parts. With fewer parts than cores, each takes several."""
        jobs = 1 if self.workers.cluster else max(1, job_count(self.workers.jobs) // tasks)
        return replace(self._recalling(scorer, kind), jobs=jobs)

    def _recalling(self, scorer: Scorer, kind: Reading) -> Scorer:
        known = self.earlier.known_outputs(kind) if self.earlier else None
        return scorer.knowing(*known) if known else scorer

    def _by_part(self, column: np.ndarray) -> list[np.ndarray]:
        return np.split(column, self._part_ends[:-1])

    def _signal_region(self, name: str) -> np.ndarray:
        flags = self._nominal[REGIONS][:, 0]
        return self._nominal[name] if flags.all() else self._nominal[name][flags]

    @cached_property
    def _part_ends(self) -> np.ndarray:
        return np.cumsum([len(part) for part in self.dataset.store.simulation])

    @cached_property
    def _nominal(self) -> Arrays:
        scored = self._whole_parts(self.dataset.store.simulation, NOMINAL, self._finder)
        return _with_repeated_groups(joined(scored))

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer.of(self.learned.members, self.learned.folds)

    @cached_property
    def _finder(self) -> FoldFinder:
        return FoldFinder(self.learned.folds)

    @cached_property
    def _filler(self) -> InputFiller:
        return InputFiller.of(self.dataset.store, self.sideband)

    @property
    def _regions(self) -> list[str]:
        return self.dataset.store.plan.regions


def _scored(scorer: Scorer, events: Events, folds: np.ndarray) -> Arrays:
    """Return the columns of events in memory, which are all of one region."""
    signatures = mixed(events.marks, *folds)
    arrays = columns_of(events, folds, signatures, scorer(events.features, folds, signatures))
    arrays[REGIONS] = np.ones((len(events), 1), bool)
    return arrays if events.variable is None else arrays | {DECORRELATED: events.variable}


def _with_repeated_groups(arrays: Arrays) -> Arrays:
    """Drop the column of groups if no event has two rows."""
    if GROUPS in arrays and as_groups(arrays[GROUPS]) is None:
        del arrays[GROUPS]
    return arrays
