"""A classifier together with those that tell each systematic's two sides apart."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from sigsift.estimator import Matrix, probabilities
from sigsift.storage.objects import storable


@storable("WithSlopes")
@dataclass(frozen=True)
class WithSlopes:
    """Its outputs are background and signal, and then each further classifier's share of "up"."""

    estimator: BaseEstimator
    slopes: list[BaseEstimator]

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(2 + len(self.slopes))

    def predict_proba(self, X: Matrix) -> np.ndarray:
        """Of shape (events, 2 + slopes)."""
        shares = [probabilities(own, X, 2)[:, 1:] for own in self.slopes]
        return np.hstack([probabilities(self.estimator, X, 2), *shares])
