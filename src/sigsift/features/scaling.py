"""Melis's scaling: weighted mean 0 and deviation 1, and then 0 for what is undefined."""

import math
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin

from sigsift import kinematics as kin
from sigsift.estimator import Transformer, in_chunks
from sigsift.kinematics import Array
from sigsift.stats.weights import checked_weights
from sigsift.storage.objects import State, if_fitted, storable

_ABSURD = 100  # widths of a column's bulk, beyond that bulk


@if_fitted
def add_limits(state: State) -> State:
    """Version 1 limited no value."""
    unlimited = np.full(state["n_features_in_"], np.inf)
    return state | {"low_": -unlimited, "high_": unlimited}


@storable(
    "WeightedScaler",
    fitted=("n_features_in_", "low_", "high_", "mean_", "scale_"),
    upgrades=[add_limits],
)
class WeightedScaler(OneToOneFeatureMixin, Transformer):
    """Standardises each column over its defined values, under the training weights.

    Values are first held between `low_` and `high_`, which only absurd ones lie beyond, so
    that one of those can't flatten its column.

    Attributes: those, `mean_` and `scale_`, of shape (features,). A constant column keeps scale 1.
    """

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the means and deviations."""
        X = self._fit_inputs(X)
        weights = checked_weights(sample_weight, len(X))
        learned = np.array([_limits_and_moments(column, weights) for column in X.T])
        self.low_, self.high_, self.mean_, self.scale_ = learned.T.copy()
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """float32 of the same shape, without NaN."""
        return in_chunks(lambda rows: self.scaled(rows).astype(np.float32), self._inputs(X))

    def scaled(self, X: Array) -> Array:
        """Do the arithmetic of `transform` in float64, by operations that an export can trace."""
        return kin.or_zero((limited(X, self.low_, self.high_) - self.mean_) / self.scale_)


def limits_of(column: np.ndarray, guard_unseen: bool = True) -> tuple[float, float]:
    """Bounds that leave every ordinary value alone, and bring absurd ones next to the rest.

    The bulk holds the central 98% both of the values and of the distinct values. So neither a
    common sentinel nor the few entries of a mostly empty column are absurd. On a side without
    absurd values the bound is where they would begin, or without `guard_unseen` infinite.
    """
    values = np.sort(column[~np.isnan(column)]).astype(float)
    if not len(values):
        return -np.inf, np.inf
    distinct = values[np.append(True, values[1:] > values[:-1])]
    (a, b), (c, d) = _central(values), _central(distinct)
    start, stop = min(a, c), max(b, d)
    width = stop - start if stop > start else min(np.diff(distinct), default=1.0)
    low, high = start - _ABSURD * width, stop + _ABSURD * width
    ordinary = values[(low <= values) & (values <= high)]
    unseen = (low, high) if guard_unseen else (-np.inf, np.inf)
    return (
        ordinary[0] - width if values[0] < low else unseen[0],
        ordinary[-1] + width if values[-1] > high else unseen[1],
    )


def seen_limits(columns: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper limits of the columns that have absurd values; infinite for the others.

    For a transformer that takes logarithms, which would hide such a value from a later scaler
    and still leave it far out.
    """
    low, high = np.array([limits_of(column, guard_unseen=False) for column in columns]).T.copy()
    return low, high


def limited(values: Array, low: np.ndarray | float, high: np.ndarray | float) -> Array:
    """`np.clip`, by operations that keep NaN in an export too."""
    if np.isinf(low).all() and np.isinf(high).all():
        return values
    return np.where(values < low, low, np.where(values > high, high, values))


def _central(ordered: np.ndarray) -> tuple[float, float]:
    """The ends of what is left without a hundredth, rounded up, on each side."""
    skipped = math.ceil((len(ordered) - 1) / 100)
    return ordered[skipped], ordered[-1 - skipped]


def _limits_and_moments(column: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
    defined = ~np.isnan(column) & (weights > 0)
    values = column[defined]
    limits = limits_of(values)
    return *limits, *_moments(np.clip(values.astype(float), *limits), weights[defined])


def _moments(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    if not len(values) or values.min() == values.max():
        return (values[0] if len(values) else 0.0), 1.0
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average(np.square(values - mean), weights=weights))
