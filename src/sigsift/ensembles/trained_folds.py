"""The folds of a bag's training events, to be found again in another reading of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sigsift.events import Events
from sigsift.folds import Split
from sigsift.stats.fingerprints import Index, mixed
from sigsift.storage.objects import storable


@storable("TrainedFolds")
@dataclass(frozen=True)
class TrainedFolds:
    """Each training row's id and fingerprint, and its folds of shape (repeats, rows)."""

    split: Split
    ids: np.ndarray
    marks: np.ndarray
    folds: np.ndarray
    has_id: bool

    def of(self, events: Events) -> tuple[np.ndarray, np.ndarray]:
        """The folds of any events, and a mask of those that were looked up among the trained.

        Any other event gets hashed folds, so that its score is spread like an out-of-fold one.
        """
        known = np.zeros(len(events), bool)
        if self.split.folds == 1:
            return self.split.deployed(events.keys), known
        if self.split.routes:
            return self.split.by_key(events.keys), known
        folds = self.split.by_key(events.ids)
        for index, keys in zip(self._indices, self._keys(events.ids, events.marks), strict=True):
            found, rows = index.find(keys)
            folds[:, found] = self.folds[:, rows]
            known |= found
        return folds, known

    def _keys(self, ids: np.ndarray, marks: np.ndarray) -> list[np.ndarray]:
        """From the weakest evidence to the strongest. Files get skimmed, and features redone."""
        keys = [marks, mixed(ids, marks)]
        return [ids, *keys] if self.has_id else keys

    @cached_property
    def _indices(self) -> list[Index]:
        return [Index(keys) for keys in self._keys(self.ids, self.marks)]
