"""Events in memory."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from sigsift.stats.candidates import as_groups
from sigsift.stats.fingerprints import mixed
from sigsift.stats.scored import Scored
from sigsift.storage.disk_rows import DiskRows, chunks_of


@dataclass(frozen=True)
class Events:
    """`features` has the shape (rows, features) in float32, and may stay on disk.

    The other arrays have the shape (rows,).
    """

    features: np.ndarray
    labels: np.ndarray  # True for signal
    weights: np.ndarray  # physical and signed, float64
    samples: np.ndarray  # positions in `sample_names`
    ids: np.ndarray  # int64; the row number where there is no id
    keys: np.ndarray  # what decides the fold: the id, or a hash of the features
    rows: np.ndarray  # counted through all the inputs, before the selection
    marks: np.ndarray  # fingerprints of the features, before any variation
    inputs: np.ndarray  # positions in the source's inputs
    entries: np.ndarray  # positions in that input
    sample_names: tuple[str, ...]
    identified: bool = False  # by columns, so that rows which share an id are one event
    variable: np.ndarray | None = None  # to decorrelate from

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        arrays: dict[str, Any] = {name: getattr(self, name)[rows] for name in self._arrays}
        return replace(self, **arrays)

    @property
    def _arrays(self) -> tuple[str, ...]:
        return _ARRAYS if self.variable is None else (*_ARRAYS, "variable")

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the parts, one after another."""
        arrays: dict[str, Any] = {
            n: np.concatenate([getattr(p, n) for p in parts]) for n in parts[0]._arrays
        }
        return replace(parts[0], **arrays)

    def chunks(self) -> Iterator[Self]:
        """Yield the events a few megabytes at a time, with their features in memory."""
        bare, start = self.without_features(), 0
        for features in chunks_of(self.features):
            yield replace(bare[start : start + len(features)], features=features)
            start += len(features)

    @property
    def yields(self) -> dict[str, float]:
        """The sum of each sample's weights."""
        sums = np.bincount(self.samples, self.weights, len(self.sample_names))
        return dict(zip(self.sample_names, sums.tolist(), strict=True))

    @property
    def event_keys(self) -> np.ndarray:
        """A number for each row's event. Candidates share an id within one sample and input."""
        if self.identified:
            return mixed(self.ids, self.samples, self.inputs)
        return self.rows.astype(np.uint64)

    @property
    def groups(self) -> np.ndarray | None:
        """The `event_keys`, or None if no event has two rows."""
        return as_groups(self.event_keys) if self.identified else None

    def without_features(self) -> Self:
        """Return the same rows, in little memory."""
        return replace(self, features=np.zeros((len(self), 0), np.float32))

    def without_samples(self, names: Collection[str]) -> Self:
        """Return the other samples' rows. Features on disk stay there."""
        if not names:
            return self
        rows = np.array([name not in names for name in self.sample_names])[self.samples]
        whole: Any = self.features
        features = whole.view(rows) if isinstance(whole, DiskRows) else whole[rows]
        return replace(self.without_features()[rows], features=cast(np.ndarray, features))

    def scaled(self, factors: np.ndarray) -> Self:
        """Return the same events, with a factor on the background's weights and one on the signal's."""
        return replace(self, weights=self.weights * factors[self.labels.astype(np.intp)])

    def scored(self, scores: np.ndarray) -> Scored:
        """Return the events with a score each."""
        return Scored(self.labels, scores, self.weights, self.samples, self.groups)

    def digest(self) -> str:
        """Return a checksum of everything that training sees. Runs hold it, so the rule is fixed."""
        digest = _digest(self.labels, self.weights, self.samples, self.ids, self.keys, self.rows)
        whole = hashlib.sha256(digest.encode())
        for chunk in chunks_of(self.features):
            whole.update(np.ascontiguousarray(chunk).data)
        return whole.hexdigest()


def _digest(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


_ARRAYS = (
    "features", "labels", "weights", "samples", "ids", "keys", "rows", "marks", "inputs", "entries",
)  # fmt: skip
