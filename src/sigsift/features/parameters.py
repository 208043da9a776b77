"""A signal's parameters as inputs, with the features that move with them set against them.

Given only the mass, a model learns each trained mass apart, and trees then fail between them.
An energy over its usual value at that mass looks the same at every mass.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigsift.kinematics import Array
from sigsift.storage.objects import storable

_MOST_ALIGNED = 12
_LEAST_SHIFT = 0.3  # of a feature's width, from one end of the scan to the other
_LEAST_EVENTS = 20
_TINY = 1e-30


@storable("ParameterFeatures")
@dataclass(frozen=True)
class ParameterFeatures:
    """Appends the parameters, and then each of `columns` less the signal's median there.

    What is always positive goes by its logarithm. `slopes` has the shape (parameters, columns).
    """

    logged_parameters: np.ndarray
    columns: np.ndarray
    logged_columns: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, values: np.ndarray) -> Self:
        """From the signal's features, and its parameters of shape (events, parameters)."""
        logged = values.min(0) > 0
        points, places = np.unique(_logged(values, logged), axis=0, return_inverse=True)
        is_positive = np.array([(x[~np.isnan(x)] > 0).all() for x in X.T])
        trends = [
            _trend(_logged(x, positive), points, places.ravel())
            for x, positive in zip(X.T, is_positive, strict=True)
        ]
        slopes, shifts = map(np.array, zip(*trends, strict=True))
        columns = np.argsort(-shifts, kind="stable")[:_MOST_ALIGNED]
        columns = np.sort(columns[shifts[columns] > _LEAST_SHIFT])
        return cls(logged, columns, is_positive[columns], slopes[columns].T.copy())

    def __call__(self, X: Array, values: Array) -> Array:
        """float32, by operations that an export can trace."""
        parts = [_logged(values.astype(np.float32), self.logged_parameters)]
        if len(self.columns):
            parts.append(_logged(X[:, self.columns], self.logged_columns) - parts[0] @ self.slopes)
        return np.concatenate([X, *(part.astype(np.float32) for part in parts)], axis=1)


def _logged(values: Array, which: np.ndarray) -> Array:
    values = values.astype(np.float64)
    return np.where(which, np.log(np.where(values < _TINY, _TINY, values)), values)


def _trend(x: np.ndarray, points: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, float]:
    """The slopes of a plane through the medians, and how many widths it rises over the points."""
    parts = [x[(places == number) & ~np.isnan(x)] for number in range(len(points))]
    known = [number for number, part in enumerate(parts) if len(part) >= _LEAST_EVENTS]
    if len(known) < 2:
        return np.zeros(points.shape[1]), 0.0
    low, middle, high = np.array([np.quantile(parts[n], [0.16, 0.5, 0.84]) for n in known]).T
    offsets = points[known] - points[known].mean(0)
    slopes = np.linalg.lstsq(offsets, middle - middle.mean())[0]
    width = np.mean(high - low) / 2
    return slopes, float(np.ptp(offsets @ slopes) / width) if width else 0.0
