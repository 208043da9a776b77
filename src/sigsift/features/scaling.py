"""Melis's scaling: weighted mean 0 and deviation 1, and then 0 for what is undefined."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from sigsift import kinematics as kin
from sigsift.features.base import Transformer, in_chunks
from sigsift.stats.weights import checked_weights
from sigsift.storage.objects import storable


@storable
class WeightedScaler(OneToOneFeatureMixin, Transformer):
    """Standardises each column over its defined values, under the training weights.

    Attributes: `mean_` and `scale_`, of shape (features,). A constant column keeps scale 1.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the means and deviations."""
        X = self._fit_inputs(X)
        weights = checked_weights(sample_weight, len(X))
        self.mean_, self.scale_ = np.array([_moments(column, weights) for column in X.T]).T.copy()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """float32 of the same shape, without NaN."""
        return in_chunks(lambda rows: self.scaled(rows).astype(np.float32), self._inputs(X))

    def scaled(self, X: Any) -> Any:
        """The arithmetic of `transform` in float64, by operations that an export can trace."""
        return kin.or_zero((X - self.mean_) / self.scale_)


def _moments(column: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    defined = ~np.isnan(column) & (weights > 0)
    values, weights = column[defined].astype(float), weights[defined]
    if not len(values) or values.min() == values.max():
        return (values[0] if len(values) else 0.0), 1.0
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average(np.square(values - mean), weights=weights))
