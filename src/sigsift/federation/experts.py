"""One expert: its training as a task, and its outputs."""

import time
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from sigsift.estimator import Matrix, fit_weighted, fresh, outputs, take
from sigsift.kinematics import Array
from sigsift.stats.splits import groups_of
from sigsift.storage.disk_rows import DiskRows
from sigsift.storage.objects import storable

LEAST_PROBABILITY = 1e-9


@dataclass(frozen=True)
class TrainingSet:
    """The events that a Federation, or one of its parts, learns from."""

    X: Matrix | DiskRows
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None  # equal for the rows of one event

    def part(self, rows: np.ndarray) -> "TrainingSet":
        """Some of the rows, in memory."""
        groups = groups_of(self.groups, rows)
        return TrainingSet(take(self.X, rows), self.y[rows], self.weights[rows], groups)


@storable("Expert", upgrades=[lambda state: state | {"least_probability": 1e-9}])
@dataclass(frozen=True)
class Expert:
    """A fitted estimator. `purity` is the largest class's share of its events' weight."""

    estimator: BaseEstimator
    events: int
    purity: float | None
    seconds: float
    present: np.ndarray | None  # the classes that it saw; None for a regressor
    least_probability: float

    def margins(
        self, X: Matrix, classes: int | None, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Log probabilities of shape (events, classes), or a regressor's predictions."""
        if self.present is None:
            return (
                outputs(self.estimator, X, None)
                if start is None
                else self.estimator.predict(X, start)[:, None]
            )
        shares = np.zeros((len(X), classes or 0))
        if start is None:
            shares[:, self.present] = outputs(self.estimator, X, len(self.present))
        else:
            shares = np.exp(start)  # a class that it never saw keeps the global model's share
            present_share = shares[:, self.present].sum(1, keepdims=True)
            shares[:, self.present] = present_share * self.estimator.predict_proba(
                X, start[:, self.present]
            )
        return np.log(np.maximum(shares, self.least_probability))


def fit_expert(
    estimator: BaseEstimator,
    events: TrainingSet,
    classifies: bool,
    seed: int,
    start: np.ndarray | None = None,
) -> Expert:
    """Train on the weights as they are, so that all experts' scores share one scale.

    `start` holds the global model's margins, for an expert that corrects them.
    """
    began, y, present, purity = time.perf_counter(), events.y, None, None
    if classifies:
        present, y = np.unique(y, return_inverse=True)  # XGBoost's own classes want no gaps
        purity = float(np.bincount(y, events.weights).max() / events.weights.sum())
        start = None if start is None else start[:, present]
    more = {} if start is None else {"base_margin": start}
    weights = events.weights / events.weights.mean()
    fitted = fit_weighted(fresh(estimator, seed), events.X, y, weights, events.groups, **more)
    return Expert(fitted, len(y), purity, time.perf_counter() - began, present, LEAST_PROBABILITY)


def nearness(distances: Array, softness: float) -> Array:
    """1 for the nearest cluster, falling to 0 for one that is `softness` farther away."""
    if not softness:
        nearest = np.argmin(distances, axis=1, keepdims=True)
        return (nearest == np.arange(distances.shape[1])).astype(np.float64)
    return np.maximum(1 - (distances - np.min(distances, axis=1, keepdims=True)) / softness, 0.0)


def can_train(y: np.ndarray, weights: np.ndarray, classifies: bool, least: int) -> bool:
    """Tell whether a cluster is large enough, and for classes mixed enough, to have an expert."""
    y = y[weights > 0]
    if len(y) < least:
        return False
    return not classifies or len(y) - np.bincount(y).max() >= max(1, least // 5)
