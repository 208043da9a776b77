"""Scored events as a run stores them, and the `ScoreTable`s that are views of them.

One `ScoredRows` holds all regions, as flags. A variation of the nominal inputs holds a mask of its
rows among the nominal ones, and only the columns that it changes.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.reading.blocks import DECORRELATED, FIT_CONDITION, FIT_VARIABLE, SCULPTED, in_any
from sigsift.reading.parts import FACTORS, LABELS, REGIONS, ROWS, WEIGHTS
from sigsift.scoring.tables import NOMINAL, Reading, ScoreTable, Scoring, Sideband
from sigsift.stats.candidates import as_groups, event_numbers
from sigsift.stats.histograms import Histogram
from sigsift.storage.objects import storable
from sigsift.storage.packed import Packed

Arrays = dict[str, np.ndarray]  # by name, each with the rows as its first axis

# The names of the columns, beside those that come from the store's parts.
IDS, SAMPLES, FOLDS, OUTPUTS = "ids", "samples", "folds", "outputs"
GROUPS = "groups"  # only where some event has several rows
FIRST_REGIONS = "first regions"  # only where the flags and the groups don't tell them
SIGNATURES = "signatures"  # of the unvaried features and the folds
SHIFTS = "shifts"  # 32 bits that tell a row's varied features; 0 if they are the nominal ones


@storable("ScoredRows")
@dataclass(frozen=True)
class ScoredRows:
    """One kind of events under one variation.

    Attributes
    ----------
    regions
        The name of each column of the flags.
    inputs
        By region, the histogram of each feature, as far as collision data are shown.
    input_sums
        A variation's sums in those bins, of shape (samples, bins of all features).
    members
        The bag's size, if the rows' outputs are out of fold and show how it grows.
    by_members, whole_bag
        Further outputs of the signal region's rows: of fewer members, and of all together.
    """

    columns: dict[str, Packed]
    regions: list[str]
    inputs: dict[str, list[Histogram]] = field(default_factory=dict)
    input_sums: Arrays = field(default_factory=dict)
    members: int = 0
    by_members: dict[int, np.ndarray] = field(default_factory=dict)
    whole_bag: np.ndarray | None = None
    sideband: Sideband | None = None

    @classmethod
    def of(cls, arrays: Arrays, regions: list[str], **further: Any) -> Self:
        """Compress the columns."""
        return cls({name: Packed.of(values) for name, values in arrays.items()}, regions, **further)

    @property
    def only_reweights(self) -> bool:
        """Whether it is a variation that leaves each nominal row where it is."""
        return ROWS in self.columns and self.columns.keys() <= {ROWS, WEIGHTS, FACTORS}


def first_regions(flags: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return for each row the first region that any candidate of its event passes."""
    firsts = np.where(in_any(flags), flags.argmax(axis=1), flags.shape[1]).astype(np.int16)
    if groups is None:
        return firsts
    events = event_numbers(len(firsts), groups)
    by_event = np.full(events.max(initial=0) + 1, flags.shape[1], np.int16)
    np.minimum.at(by_event, events, firsts)
    return by_event[events]


class StoredTables(Mapping[Reading, ScoreTable]):
    """A run's table of each region under each variation, made when it is asked for.

    `load` gives the `ScoredRows` of a reading's `kind`. The nominal simulation stays in memory,
    and so do the few other kinds that were used last.
    """

    def __init__(self, scoring: Scoring, load: Callable[[Reading], ScoredRows]) -> None:
        self.scoring, self.load = scoring, load
        self._readings = set(scoring.readings)
        self._recent = lru_cache(4)(self._unpacked)
        self._nominal_tables: dict[str, ScoreTable] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Send another process the way to the files, and nothing that was loaded."""
        return StoredTables, (self.scoring, self.load)

    def __iter__(self) -> Iterator[Reading]:
        return iter(self.scoring.readings)

    def __len__(self) -> int:
        return len(self.scoring.readings)

    def __contains__(self, reading: object) -> bool:
        return reading in self._readings

    def __getitem__(self, reading: Reading) -> ScoreTable:
        if reading not in self._readings:
            raise KeyError(reading)
        if reading.kind == NOMINAL:
            if reading.region not in self._nominal_tables:
                self._nominal_tables[reading.region] = table_of(reading, *self._nominal)
            return self._nominal_tables[reading.region]
        stored, arrays = self._recent(reading.kind)
        if stored.only_reweights:
            return self._reweighted(reading, stored, arrays)
        return table_of(reading, stored, arrays)

    def known_outputs(self, kind: Reading) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the signature and the outputs of each scored row of a kind, if the run has that."""
        if kind not in self.scoring.kinds:
            return None
        stored, arrays = self._nominal if kind == NOMINAL else self._unpacked(kind)
        if stored.only_reweights:
            return None
        is_scored = in_any(arrays[REGIONS])
        signatures = arrays[SIGNATURES] ^ arrays.get(SHIFTS, np.uint64(0))
        return signatures[is_scored], arrays[OUTPUTS][is_scored]

    @cached_property
    def _nominal(self) -> tuple[ScoredRows, Arrays]:
        return self._unpacked(NOMINAL)

    def _unpacked(self, kind: Reading) -> tuple[ScoredRows, Arrays]:
        """Return a kind's columns, with the nominal ones for those that a variation leaves alone."""
        stored = self.load(kind)
        arrays = {name: column.load() for name, column in stored.columns.items()}
        stored = replace(stored, columns=dict.fromkeys(arrays, _UNPACKED))
        if stored.only_reweights:
            return stored, {ROWS: arrays[ROWS], WEIGHTS: self._all_weights(arrays)}
        if ROWS in arrays:
            nominal, rows = self._nominal[1], _positions(arrays[ROWS])
            arrays[WEIGHTS] = self._all_weights(arrays)[rows]
            inherited = nominal.keys() - arrays.keys() - {FIRST_REGIONS}
            arrays |= {name: nominal[name][rows] for name in inherited}
        if FIRST_REGIONS not in arrays:
            arrays[FIRST_REGIONS] = first_regions(arrays[REGIONS], arrays.get(GROUPS))
        return stored, arrays

    def _all_weights(self, changes: Arrays) -> np.ndarray:
        """Return the weights of all nominal rows under a variation."""
        weights, rows = self._nominal[1][WEIGHTS].copy(), _positions(changes[ROWS])
        if WEIGHTS in changes:
            weights[rows] = changes[WEIGHTS]
        if FACTORS in changes:
            weights[rows] *= changes[FACTORS]
        return weights

    def _reweighted(self, reading: Reading, stored: ScoredRows, arrays: Arrays) -> ScoreTable:
        nominal = self[Reading(region=reading.region)]
        in_region = self._nominal_rows[reading.region]
        is_varied = arrays[ROWS][in_region]
        weights = arrays[WEIGHTS][in_region][_positions(is_varied)]
        return nominal.reweighted(
            reading, is_varied, weights, stored.input_sums.get(reading.region)
        )

    @cached_property
    def _nominal_rows(self) -> dict[str, np.ndarray | slice]:
        stored, arrays = self._nominal
        return dict(zip(stored.regions, map(_positions, arrays[REGIONS].T), strict=True))


_UNPACKED = Packed.of(np.zeros(0))  # stands for a column whose compressed bytes have been freed


def _positions(mask: np.ndarray) -> np.ndarray | slice:
    """Return what picks the rows of a mask, and copies nothing if those are all."""
    return slice(None) if mask.all() else np.flatnonzero(mask)


def table_of(reading: Reading, stored: ScoredRows, arrays: Arrays) -> ScoreTable:
    """Return the rows of one region, given the unpacked `arrays` of its kind."""
    region = stored.regions.index(reading.region)
    rows = _positions(arrays[REGIONS][:, region])

    def named(prefix: str) -> Arrays:
        return {n.removeprefix(prefix): v[rows] for n, v in arrays.items() if n.startswith(prefix)}

    is_signal_region = reading.region == SIGNAL_REGION
    outputs = arrays[OUTPUTS][rows]
    by_members = stored.by_members | ({stored.members: outputs} if stored.members else {})
    return ScoreTable(
        reading=reading,
        ids=arrays[IDS][rows],
        samples=arrays[SAMPLES][rows],
        labels=arrays[LABELS][rows],
        weights=arrays[WEIGHTS][rows],
        groups=as_groups(arrays[GROUPS][rows]) if GROUPS in arrays else None,
        folds=arrays[FOLDS][rows].T,
        outputs=outputs,
        is_first=arrays[FIRST_REGIONS][rows] == region,
        variables=named(SCULPTED) if reading == NOMINAL else {},
        fit_variables=named(FIT_VARIABLE),
        fit_categories=named(FIT_CONDITION),
        by_members=by_members if is_signal_region else {},
        whole_bag=stored.whole_bag if is_signal_region else None,
        inputs=stored.inputs.get(reading.region, []),
        input_sums=stored.input_sums.get(reading.region),
        sideband=stored.sideband,
        variable=arrays[DECORRELATED][rows] if DECORRELATED in arrays else None,
    )
