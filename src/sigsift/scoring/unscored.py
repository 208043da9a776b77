"""The tables of a store as they are without a classifier, for a fit of other variables."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from sigsift.analysis.plan import SideKey
from sigsift.events import Events
from sigsift.reading.blocks import FIT_CONDITION, FIT_VARIABLE
from sigsift.reading.dataset import Dataset
from sigsift.reading.parts import REGIONS, Part
from sigsift.reading.store import EventStore
from sigsift.scoring.data_events import candidate_columns
from sigsift.scoring.part_tasks import columns_of, joined
from sigsift.scoring.scored_rows import (
    FIRST_REGIONS,
    GROUPS,
    Arrays,
    ScoredRows,
    first_regions,
    table_of,
)
from sigsift.scoring.tables import COLLISIONS, Reading, ScoreTable, Scoring
from sigsift.stats.fingerprints import mixed

_FOLDS = 5  # for the check with held-out bins


def describe_readings(dataset: Dataset) -> Scoring:
    """Return the tables of each region, variation and kind of events that a store holds."""
    plan, analysis, names = dataset.store.plan, dataset.source.analysis, dataset.events.sample_names
    readings = [Reading(region=region) for region in plan.regions]
    readings += [Reading(COLLISIONS, region) for region in plan.regions_with_data]
    readings += [Reading.of(side, region) for side in plan.sides for region in plan.regions]
    roles = [analysis.samples[name].role if analysis.samples else name for name in names]

    def positions(samples: Any, era: str) -> list[int]:
        return [number for number, name in enumerate(samples) if analysis.samples[name].era == era]

    return Scoring(
        readings=readings,
        sample_names=names,
        is_signal=np.array(roles) == "signal",
        simulated=dataset.simulated,
        warnings=dataset.warnings,
        sets={
            name: kind
            for name, systematic in analysis.systematics.items()
            if (kind := systematic.kind_of_set)
        },
        eras={
            era: (positions(names, era), positions(analysis.data_samples, era))
            for era in analysis.eras
        },
    )


class UnscoredTables(Mapping[Reading, ScoreTable]):
    """Makes each table from the store when it is asked for.

    A hash of each row stands for its score, and so decides which of an event's candidates counts.
    """

    def __init__(self, store: EventStore, scoring: Scoring) -> None:
        self._store, self._scoring = store, scoring
        self._recent = lru_cache(4)(self._arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        """Send another process the store's way to its files, and nothing that was loaded."""
        return UnscoredTables, (self._store, self._scoring)

    def __iter__(self) -> Iterator[Reading]:
        return iter(self._scoring.readings)

    def __len__(self) -> int:
        return len(self._scoring.readings)

    def __getitem__(self, reading: Reading) -> ScoreTable:
        if reading not in self._scoring.kinds.get(reading.kind, ()):
            raise KeyError(reading)
        return table_of(
            reading, ScoredRows({}, self._store.plan.regions), self._recent(reading.kind)
        )

    def _arrays(self, kind: Reading) -> Arrays:
        store, key = self._store, kind.variation
        if kind.events != COLLISIONS:
            parts = store.parts_under(key) if key else store.simulation
            arrays = joined([_columns(part, key) for part in parts])
            return arrays | {FIRST_REGIONS: first_regions(arrays[REGIONS], arrays.get(GROUPS))}
        arrays = joined([_columns(part, None) for part in store.collisions])
        arrays.pop(GROUPS, None)
        data = Events.joined([part.events(with_features=False) for part in store.collisions])
        firsts = {FIRST_REGIONS: first_regions(arrays[REGIONS], None)}
        return arrays | firsts | candidate_columns(store, data, arrays[REGIONS])


def _columns(part: Part, key: SideKey | None) -> Arrays:
    events = part.events(key, with_features=False)
    hashes = mixed(events.ids, events.marks)
    folds = (mixed(events.ids, events.samples) % np.uint64(_FOLDS)).astype(np.int8)[None]
    outputs = np.repeat((hashes / 2.0**64).astype(np.float32)[:, None], 2, axis=1)
    kept = (REGIONS, FIT_VARIABLE, FIT_CONDITION)
    stored = {name: part.column(name, key) for name in part.nominal if name.startswith(kept)}
    return columns_of(events, folds, hashes, outputs) | stored
