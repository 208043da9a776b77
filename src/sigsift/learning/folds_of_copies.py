"""The folds of a variation's events, which must be those of their originals."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigsift.events import Events
from sigsift.learning.trained_folds import TrainedFolds
from sigsift.stats.fingerprints import Index, mixed


@dataclass(frozen=True)
class FoldFinder:
    """Finds an event's folds by what training recorded, or else among the `originals` by its id."""

    trained: TrainedFolds
    originals: Index | None = None
    folds_of_originals: np.ndarray | None = None

    @classmethod
    def of_copies(cls, trained: TrainedFolds, nominal: Events, folds: np.ndarray) -> Self:
        """Return the finder for other trees or files, where a copy has other features.

        `folds` are those of the `nominal` events.
        """
        if not nominal.identified:
            return cls(trained)
        return cls(trained, Index(mixed(nominal.ids, nominal.samples)), folds)

    def __call__(self, events: Events) -> np.ndarray:
        """Return folds of shape (repeats, rows)."""
        folds = self.trained.of(events)[0]
        if self.originals is not None and self.folds_of_originals is not None:
            is_found, rows = self.originals.find(mixed(events.ids, events.samples))
            folds[:, is_found] = self.folds_of_originals[:, rows]
        return folds
