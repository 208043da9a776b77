"""The selected rows of a stretch of one input, as columns in a scratch file.

A part has the nominal values of every row that is in some region, nominally or under a variation.
Each variation adds a mask of its own rows, and only those columns that it changes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sigsift.analysis.plan import SideKey
from sigsift.events import Events
from sigsift.reading.blocks import DECORRELATED
from sigsift.storage.columns import Column

Columns = Mapping[str, Column]

# The names of the columns, beside those of `feature_name` and a block's further values.
ROWS = "rows"  # a mask over all rows that were read; the other columns have only those rows
REGIONS, WEIGHTS, FACTORS, LABELS = "regions", "weights", "factors", "labels"
KEYS, MARKS, ENTRIES, NUMBERS = "keys", "marks", "entries", "numbers"


def feature_name(number: int) -> str:
    """Return the name of a feature's column."""
    return f"feature {number}"


@dataclass(frozen=True)
class Origin:
    """What holds for all rows of one input."""

    number: int  # the input's position in its source
    sample_names: tuple[str, ...]  # of the simulation, or else of the collision data
    sample: int | None  # the position among those; None where the label tells
    is_collisions: bool
    has_ids: bool
    has_candidates: bool
    features: int
    scale: float = 1.0
    class_factors: tuple[float, float] = (1.0, 1.0)  # on background and signal


@dataclass(frozen=True)
class Part:
    """`first_row` counts the rows before this part's piece of its table, through all inputs."""

    origin: Origin
    nominal: Columns
    varied: Mapping[SideKey, Columns]
    first_row: int = 0
    is_dropped: np.ndarray | None = None  # a mask of duplicates, which are in no region

    def __len__(self) -> int:
        return len(self.nominal[KEYS])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return consecutive parts of one piece as one."""

        def joined(groups: Sequence[Columns]) -> Columns:
            return {name: Column.joined([group[name] for group in groups]) for name in groups[0]}

        if len(parts) == 1:
            return parts[0]
        varied = {key: joined([part.varied[key] for part in parts]) for key in parts[0].varied}
        return replace(parts[0], nominal=joined([part.nominal for part in parts]), varied=varied)

    def changes(self, key: SideKey) -> set[str]:
        """Return the names of the columns that a variation replaces or adds."""
        return set(self.varied[key]) - {ROWS}

    def rows(self, key: SideKey) -> np.ndarray:
        """Return a mask of the part's rows that are in some region under a variation."""
        return self.varied[key][ROWS].load()[self.nominal[ROWS].load()]

    def column(self, name: str, key: SideKey | None = None) -> np.ndarray:
        """Return a column of all the part's rows or, given a variation, of its `rows`."""
        if key and name in self.varied[key]:
            values = self.varied[key][name].load()
        else:
            values = self.nominal[name].load()
            values = values[self.rows(key)] if key else values
        if name == REGIONS and self.is_dropped is not None:
            values[self.is_dropped[self.rows(key)] if key else self.is_dropped] = False
        return values

    def weights(self, key: SideKey | None = None) -> np.ndarray:
        """Return the physical weights, without a variation's `FACTORS`."""
        class_factors = np.array(self.origin.class_factors)
        labels = self.column(LABELS, key).astype(np.intp)
        return self.column(WEIGHTS, key) * self.origin.scale * class_factors[labels]

    def features(self, key: SideKey | None = None) -> np.ndarray:
        """Return a float32 matrix of shape (rows, features)."""
        rows = self.rows(key) if key else slice(None)
        changed = self.varied[key] if key else {}
        columns = [
            changed[name].load() if name in changed else self.nominal[name].load()[rows]
            for name in self.feature_names
        ]
        return np.array(columns).T

    @cached_property
    def feature_names(self) -> list[str]:
        """The names of the features' columns, in the model's order."""
        return [feature_name(number) for number in range(self.origin.features)]

    def events(self, key: SideKey | None = None, with_features: bool = True) -> Events:
        """Return all of the part's rows or, given a variation, its `rows` as it leaves them."""
        origin, labels = self.origin, self.column(LABELS, key)
        keys, marks = self.column(KEYS, key), self.column(MARKS, key)
        rows = self.first_row + self.column(NUMBERS, key)
        # In collision data, a row's number would tell how many blind events stand before it.
        stand_ins = marks.view(np.int64) if origin.is_collisions else rows
        ids = keys if origin.has_ids else stand_ins
        weights = self.weights(key)
        if key and FACTORS in self.varied[key]:
            weights = weights * self.column(FACTORS, key)
        samples = labels if origin.sample is None else np.full(len(labels), origin.sample)
        return Events(
            features=self.features(key) if with_features else np.zeros((len(keys), 0), np.float32),
            labels=labels,
            weights=weights,
            samples=samples.astype(np.int16),
            ids=ids,
            keys=keys,
            rows=rows,
            marks=marks,
            inputs=np.full(len(keys), origin.number, np.int32),
            entries=self.column(ENTRIES, key),
            sample_names=origin.sample_names,
            identified=origin.has_ids and origin.has_candidates,
            variable=self.column(DECORRELATED, key) if DECORRELATED in self.nominal else None,
        )

    def in_region(
        self, region: int, key: SideKey | None = None, with_features: bool = True
    ) -> Events:
        """Return the events of one region, which is given by its position in the plan."""
        events, flags = self.events(key, with_features), self.column(REGIONS, key)[:, region]
        return events if flags.all() else events[flags]
