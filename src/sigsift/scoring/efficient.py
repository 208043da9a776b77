"""The step of `robust_to`. `assessment.robustness` finds its coefficients, and has the method."""

from dataclasses import dataclass

import numpy as np

from sigsift.kinematics import Array
from sigsift.scoring.discriminants import SignalShare, place_among
from sigsift.storage.objects import State, storable

TWO_ROLES = SignalShare(np.array([0.0, 1.0]), np.array([1.0, 0.0]))  # of a binary bag
_LEAST_PROBABILITY = 1e-7


def _with_two_classes(state: State) -> State:
    """Version 1 knew only background and signal."""
    return state | {"roles": TWO_ROLES}


@storable("Efficient", upgrades=[_with_two_classes])
@dataclass(frozen=True)
class Efficient:
    """A sum of `terms`, as its rank from 0 to 1.

    `roles` joins the classes into signal and background, and `odds` is the ratio of their yields.
    `of_signal` tells for each further output whether it is a slope of the signal or the background.
    """

    roles: SignalShare
    odds: float
    of_signal: np.ndarray
    coefficients: np.ndarray
    knots: np.ndarray

    def terms(self, outputs: Array) -> Array:
        """Return the signal's share of the rate, the background's, and each one's times its slopes."""
        held = np.maximum(outputs.astype(np.float64), _LEAST_PROBABILITY)
        held = np.minimum(held, 1 - _LEAST_PROBABILITY)
        signal, background = self.roles.densities(held)
        share = np.stack([self.odds * signal / (self.odds * signal + background)], axis=1)
        ups = held[:, len(self.roles.signal) :]
        slopes = np.where(self.of_signal, share, 1 - share) * np.log(ups / (1 - ups))
        return np.concatenate([share, 1 - share, slopes], axis=1)

    def __call__(self, values: np.ndarray, variable: Array = None) -> np.ndarray:
        sums = np.sum(self.terms(values) * self.coefficients, axis=1)
        place, along = place_among(sums, self.knots)
        return ((place + along) / (len(self.knots) - 1)).astype(np.float32)
