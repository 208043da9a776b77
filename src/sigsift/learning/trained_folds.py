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
        """Return the folds of any events, and a mask of those that were looked up among the trained.

        Any other event gets hashed folds, so that its score is spread like an out-of-fold one.
        """
        known = np.zeros(len(events), bool)
        if self.split.folds == 1:
            return self.split.deployed(events.keys), known
        if self.split.routes:
            return self.split.by_key(events.keys), known
        folds = self.split.by_key(events.ids)
        for kind, keys in enumerate(self._keys(events.ids, events.marks)):
            if not len(waiting := np.flatnonzero(~known)):
                break
            found, rows = self._index(kind).find(keys[waiting])
            folds[:, waiting[found]], known[waiting[found]] = self.folds[:, rows], True
        return folds, known

    def deployed(
        self, keys: np.ndarray, marks: np.ndarray, by_features: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the folds by which `predict` scores, and a mask of the training events among these.

        A training event gets its own folds, so that no member which learned it scores it. It is
        known by its id and features or, if `by_features`, by those alone.
        """
        folds, is_known = self.split.deployed(keys), np.zeros(len(keys), bool)
        if self.split.folds == 1:
            return folds, is_known
        lookups = {0: mixed(keys, marks)} if self.has_id else {}
        for kind, lookup in (lookups | ({1: marks} if by_features else {})).items():
            waiting = np.flatnonzero(~is_known)
            is_found, rows = self._index(kind).find(lookup[waiting])
            folds[:, waiting[is_found]] = self.folds[:, rows]
            is_known[waiting[is_found]] = True
        return folds, is_known

    def _keys(self, ids: np.ndarray, marks: np.ndarray) -> list[np.ndarray]:
        """From the strongest evidence to the weakest. Files get skimmed, and features redone."""
        keys = [mixed(ids, marks), marks]
        return [*keys, ids] if self.has_id else keys

    def _index(self, kind: int) -> Index:
        """Each takes 16 bytes a row, and most readings need only the first."""
        if kind not in self._indices:
            self._indices[kind] = Index(self._keys(self.ids, self.marks)[kind])
        return self._indices[kind]

    @cached_property
    def _indices(self) -> dict[int, Index]:
        return {}
