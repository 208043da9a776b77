"""Events in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sigsift.stats.fingerprints import mixed
from sigsift.stats.scored import Scored


@dataclass(frozen=True)
class Events:
    """`features` has the shape (rows, features) in float32; the other arrays (rows,)."""

    features: np.ndarray
    labels: np.ndarray  # True for signal
    weights: np.ndarray  # physical and signed, float64
    samples: np.ndarray  # positions in `sample_names`
    ids: np.ndarray  # int64; the row number where there is no id
    keys: np.ndarray  # what decides the fold: the id, or a hash of the features
    rows: np.ndarray  # positions among all the input's rows
    sample_names: tuple[str, ...]
    identified: bool = False  # by columns, so that rows which share an id are one event

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> Self:
        arrays: dict[str, Any] = {name: getattr(self, name)[rows] for name in _ARRAYS}
        return replace(self, **arrays)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The parts, one after another."""
        arrays: dict[str, Any] = {
            n: np.concatenate([getattr(p, n) for p in parts]) for n in _ARRAYS
        }
        return replace(parts[0], **arrays)

    @property
    def yields(self) -> dict[str, float]:
        """The sum of each sample's weights."""
        sums = np.bincount(self.samples, self.weights, len(self.sample_names))
        return dict(zip(self.sample_names, sums.tolist(), strict=True))

    @property
    def groups(self) -> np.ndarray | None:
        """A number for each row's event within its sample; None if no event has two rows."""
        if not self.identified:
            return None
        numbers = mixed(self.ids, self.samples)
        return numbers if (np.diff(np.sort(numbers)) == 0).any() else None

    def without_features(self) -> Self:
        """The same rows, in little memory."""
        return replace(self, features=np.zeros((len(self), 0), np.float32))

    def scaled(self, factors: np.ndarray) -> Self:
        """The same events, with a factor on the background's weights and one on the signal's."""
        return replace(self, weights=self.weights * factors[self.labels.astype(np.intp)])

    def scored(self, scores: np.ndarray) -> Scored:
        """The events with a score each."""
        return Scored(self.labels, scores, self.weights, self.samples, self.groups)

    def digest(self) -> str:
        """A checksum of everything that training sees."""
        digest = hashlib.sha256()
        for name in _ARRAYS:
            digest.update(np.ascontiguousarray(getattr(self, name)).data)
        return digest.hexdigest()


# Unfinished runs hold the digest, so this list is part of the format.
_ARRAYS = ("features", "labels", "weights", "samples", "ids", "keys", "rows")
