"""Run the members only on rows whose outputs aren't known yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from sigsift.folds import Split
from sigsift.learning.members import Member, bag_outputs, out_of_fold
from sigsift.learning.trained_folds import TrainedFolds
from sigsift.stats.fingerprints import Index, mixed
from sigsift.storage.disk_rows import chunks_of


@dataclass(frozen=True)
class Scorer:
    """Features and folds decide the outputs, and a row's signature stands for both.

    So a row that a variation leaves alone gets the very outputs that it has without it, and a new
    weight or a tighter selection costs no scoring.
    """

    estimators: Sequence[BaseEstimator]
    split: Split
    width: int  # the number of outputs
    jobs: int | None = 1
    known: tuple[tuple[Index, np.ndarray], ...] = ()

    @classmethod
    def of(cls, members: Sequence[Member], trained: TrainedFolds, jobs: int | None = 1) -> Self:
        """Return the scorer of the first whole repeats, which knows what their training stored."""
        split = replace(trained.split, repeats=len(members) // trained.split.folds)
        estimators = [member.estimator for member in members]
        scorer = cls(estimators, split, members[0].held_out.shape[1], jobs)
        if not members[0].held_out.size:
            return scorer
        outputs = out_of_fold(members, split, trained.folds)
        return scorer.knowing(mixed(trained.marks, *trained.folds), outputs)

    def knowing(self, signatures: np.ndarray, outputs: np.ndarray) -> Self:
        """Return a scorer that knows the outputs of these rows too."""
        return replace(self, known=(*self.known, (Index(signatures), outputs.astype(np.float32))))

    def __call__(
        self,
        features: np.ndarray,
        folds: np.ndarray,
        signatures: np.ndarray,
        wanted: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return float32 outputs of shape (rows, width), which are 0 outside the mask `wanted`.

        `folds` has the shape (repeats, rows), and is -1 where all members score a row.
        """
        outputs = np.zeros((len(signatures), self.width), np.float32)
        is_new = np.ones(len(signatures), bool) if wanted is None else wanted.copy()
        for index, known in self.known:
            waiting = np.flatnonzero(is_new)
            is_found, rows = index.find(signatures[waiting])
            outputs[waiting[is_found]] = known[rows]
            is_new[waiting[is_found]] = False
        start = 0
        for chunk in chunks_of(features) if is_new.any() else ():
            rows = np.flatnonzero(is_new[start : start + len(chunk)])
            chunk_folds = folds[:, start + rows]
            outputs[start + rows] = bag_outputs(
                self.estimators, self.split, chunk[rows], self.width, chunk_folds, self.jobs
            )
            start += len(chunk)
        return outputs
