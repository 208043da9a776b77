"""Scored events, and the measures of a classifier that need no cut."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sigsift.errors import InputError
from sigsift.stats.candidates import is_best_candidate, variance
from sigsift.stats.weights import checked_weights, renormalise
from sigsift.storage.objects import storable

_EPSILON = 1e-7  # a float32 score of 0 or 1 is a rounded one


@storable("Scored")
@dataclass(frozen=True)
class Scored:
    """Arrays of shape (rows,). Weights are physical and signed; samples count from 0.

    Rows that are equal in `groups` are the candidates of one event, in one sample.
    """

    labels: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    samples: np.ndarray
    groups: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        labels: ArrayLike,
        scores: ArrayLike,
        weights: ArrayLike | None = None,
        samples: ArrayLike | None = None,
    ) -> Self:
        """Check and convert a caller's arrays. Without `samples`, each class is one."""
        truth, values = np.asarray(labels), np.asarray(scores, float)
        if truth.dtype.kind in "OU" and np.isin(truth, ["s", "b"]).all():
            truth = truth == "s"
        if not np.isin(truth, [0, 1]).all():
            raise InputError("Labels must be 1, True or 's' for signal, and 0, False or 'b'.")
        if values.shape != truth.shape or values.ndim != 1 or not np.isfinite(values).all():
            raise InputError(
                f"Give one finite score for each label; the shapes are {values.shape} "
                f"and {truth.shape}."
            )
        groups = truth.astype(np.intp)
        if samples is not None:
            groups = np.unique(np.asarray(samples), return_inverse=True)[1] * 2 + groups
        return cls(truth.astype(bool), values, checked_weights(weights, len(truth), True), groups)

    def __getitem__(self, rows: np.ndarray) -> "Scored":
        arrays = (self.labels, self.scores, self.weights, self.samples)
        groups = None if self.groups is None else self.groups[rows]
        labels, scores, weights, samples = (array[rows] for array in arrays)
        return Scored(labels, scores, weights, samples, groups)

    @cached_property
    def ranking(self) -> tuple[np.ndarray, np.ndarray]:
        """The events by falling score, and where in that order each distinct score ends."""
        order = np.argsort(-self.scores, kind="stable")
        return order, np.flatnonzero(np.append(np.diff(self.scores[order]) != 0, True))

    @cached_property
    def is_counted(self) -> np.ndarray:
        """Which rows stand for their event in a yield: each event's best-scored candidate."""
        return is_best_candidate(self.scores, self.groups)

    def counted_once(self) -> "Scored":
        """Return the rows that stand for their events."""
        return self if self.groups is None else replace(self[self.is_counted], groups=None)

    def above(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of `values` over the events at or above each distinct score."""
        order, ends = self.ranking
        return np.cumsum(values[order])[ends]

    def variance(self, rows: np.ndarray) -> float:
        """Return the variance of the yield in the mask `rows`."""
        part = self[rows]
        return variance(part.weights, part.groups)

    def part(self, rows: np.ndarray) -> "Scored":
        """Some of the events, with each sample scaled back up to its yield."""
        part, totals = self[rows], np.bincount(self.samples, self.weights)
        return replace(part, weights=renormalise(part.weights, part.samples, totals))

    def yields(self, selected: np.ndarray) -> tuple[float, float]:
        """Return the selected signal and background."""
        background, signal = np.bincount(self.labels[selected], self.weights[selected], 2)
        return float(signal), float(background)

    def roc(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the efficiencies for background and for signal, from (0, 0) to (1, 1)."""
        weights = self.weights if weights is None else weights
        b, s = (np.append(0, self.above(weights * side)) for side in (~self.labels, self.labels))
        return b / b[-1], s / s[-1]

    def auc(self, weights: np.ndarray | None = None) -> float:
        """Return the area under the ROC curve, with signed weights; ties count half."""
        background, signal = self.roc(weights)
        return float(np.trapezoid(signal, background))

    @cached_property
    def losses(self) -> np.ndarray:
        """Each event's cross-entropy."""
        return -np.log(np.maximum(np.where(self.labels, self.scores, 1.0 - self.scores), _EPSILON))

    def log_loss(self, weights: np.ndarray | None = None) -> float:
        """Return the mean cross-entropy, with absolute weights and balanced classes."""
        sizes = np.abs(self.weights if weights is None else weights)
        sums = np.bincount(self.labels, sizes * self.losses, 2)
        return float(np.mean(sums / np.bincount(self.labels, sizes, 2)))
