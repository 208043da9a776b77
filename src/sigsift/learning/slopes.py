"""A classifier together with those that tell each systematic's two sides apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from sigsift.estimator import Matrix, probabilities
from sigsift.learning.parametrised import Parametrised
from sigsift.storage.objects import storable


@storable("WithSlopes", upgrades=[lambda state: state | {"width": 2}])
@dataclass(frozen=True)
class WithSlopes:
    """Its outputs are the `width` of `estimator`, and then each further classifier's share of "up"."""

    estimator: BaseEstimator
    slopes: list[BaseEstimator]
    width: int

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.width + len(self.slopes))

    def at(self, points: Sequence[Sequence[float]]) -> Self:
        """Return the same fitted scan, scoring at other points. The slopes hold for all points."""
        estimator = self.estimator.at(points)
        return replace(self, estimator=estimator, width=len(estimator.classes_))

    def predict_proba(self, X: Matrix) -> np.ndarray:
        """Return outputs of shape (events, width + slopes)."""
        shares = [probabilities(slope, X, 2)[:, 1:] for slope in self.slopes]
        return np.hstack([probabilities(self.estimator, X, self.width), *shares])


def parametrised_in(estimator: BaseEstimator) -> Parametrised | None:
    """Return the part of a member that scans over parameters, if it has one."""
    inner = estimator.estimator if isinstance(estimator, WithSlopes) else estimator
    return inner if isinstance(inner, Parametrised) else None
