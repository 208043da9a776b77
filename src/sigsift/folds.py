"""How events fall into folds.

Folds by event id are in int64 arithmetic that never overflows and that ONNX can express.

`%` is the remainder with the divisor's sign. The functions take NumPy arrays, or values
of an export's graph. docs/significance.md states the same arithmetic for other languages.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigsift.stats.splits import stratified_folds
from sigsift.storage.objects import storable

PRIME = 2**31 - 1
_FACTORS = (1_000_003, 998_244_353)
_LIMIT = 2.0**53


def _absorb(columns: Sequence[Any], factor: int) -> Any:
    """Horner's rule modulo PRIME."""
    total: Any = 0
    for column in columns:
        total = (total * factor + column % PRIME) % PRIME
    return total


def reduce_ids(columns: Sequence[Any]) -> Any:
    """Return one int64 for each event: a single column as it is, or a 62-bit hash of several."""
    if len(columns) == 1:
        return columns[0]
    return _absorb(columns, _FACTORS[0]) * PRIME + _absorb(columns, _FACTORS[1])


def feature_key(columns: Sequence[Any]) -> Any:
    """Return a stand-in for the id, from float32 features given as float64 columns.

    Each value gives its whole and fractional part. Both steps are exact, so every
    implementation gets the same integers.
    """
    parts = []
    for column in columns:
        x = np.where(np.isnan(column), _LIMIT, np.minimum(np.maximum(column, -_LIMIT), _LIMIT))
        whole = np.floor(x)
        parts += [whole.astype(np.int64), np.floor((x - whole) * 2.0**60).astype(np.int64)]
    return _absorb(parts, _FACTORS[0])


def keys_of(features: np.ndarray) -> np.ndarray:
    """`feature_key` of each row of a matrix."""
    parts = np.array_split(features, len(features) // 8192 + 1)
    return np.concatenate([feature_key(list(part.T.astype(float))) for part in parts])


def hashed_folds(keys: Any, folds: int, repeat: int, seed: int) -> Any:
    """Return each event's fold in one repeat."""
    x = (keys % PRIME + (seed * _FACTORS[0] + repeat * _FACTORS[1]) % PRIME) % PRIME
    for _ in range(3):
        x = (x * x + x * _FACTORS[1] + _FACTORS[0]) % PRIME
    return x % folds


@storable("Split")
@dataclass(frozen=True)
class Split:
    """How events fall into folds. It never depends on the model."""

    kind: str  # "stratified" or "event-id"
    folds: int
    repeats: int
    seed: int

    @property
    def members(self) -> int:
        return self.folds * self.repeats

    @property
    def routes(self) -> bool:
        """Whether a new event is scored only by the members that leave its fold out."""
        return self.kind == "event-id" and self.folds > 1

    def assign(
        self, strata: np.ndarray, keys: np.ndarray, groups: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the folds of training rows, of shape (repeats, rows); -1 with a single fold.

        The rows of one event have equal `groups` and equal `keys`, and share a fold.
        """
        if self.folds == 1:
            return np.full((self.repeats, len(strata)), -1, np.int16)
        if self.routes:
            return self.by_key(keys)
        return np.array(
            [
                stratified_folds(strata, self.folds, r, self.seed, groups)
                for r in range(self.repeats)
            ]
        )

    def by_key(self, keys: np.ndarray) -> np.ndarray:
        """Return the folds that the events' keys decide, of shape (repeats, events)."""
        return np.array(
            [hashed_folds(keys, self.folds, r, self.seed) for r in range(self.repeats)], np.int16
        )

    def deployed(self, keys: np.ndarray) -> np.ndarray:
        """Return the folds by which `predict` scores; -1 where all members score every event."""
        return (
            self.by_key(keys) if self.routes else np.full((self.repeats, len(keys)), -1, np.int16)
        )

    def held_out(self, folds: np.ndarray, member: int) -> np.ndarray:
        """Return a mask of the events that a member leaves out."""
        return folds[member // self.folds] == member % self.folds
