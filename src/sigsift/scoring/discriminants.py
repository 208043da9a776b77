"""A bag gives class probabilities, and a discriminant makes one score of them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sigsift.kinematics import Array
from sigsift.storage.objects import storable


class Discriminant(Protocol):
    """An export traces the call, so it may use only what `export.tracing` knows of NumPy."""

    def __call__(self, outputs: np.ndarray, variable: Array = None) -> np.ndarray:
        """float32 scores from 0 to 1, given float32 `outputs` of shape (rows, outputs).

        `variable` is the one to decorrelate from, if the analysis has any.
        """


@storable("SignalProbability")
@dataclass(frozen=True)
class SignalProbability:
    """The probability of signal, with balanced classes."""

    def __call__(self, outputs: np.ndarray, variable: Array = None) -> np.ndarray:
        return outputs[:, 1]


@storable("SignalShare")
@dataclass(frozen=True)
class SignalShare:
    """What `SignalProbability` means, from the outputs of several balanced classes.

    Each output is proportional to its class's density, so their sum under a role's physical
    shares is proportional to that role's. Each array has the shape (classes,) and adds up to 1.
    """

    signal: np.ndarray
    background: np.ndarray

    def __call__(self, outputs: np.ndarray, variable: Array = None) -> np.ndarray:
        wide = outputs.astype(np.float64)
        signal, background = (np.sum(wide * own, axis=1) for own in (self.signal, self.background))
        return (signal / (signal + background)).astype(np.float32)


@storable("AtPoint")
@dataclass(frozen=True)
class AtPoint:
    """The probability of one hypothesis's signal, from the outputs of a `Parametrised`."""

    number: int

    def __call__(self, outputs: np.ndarray, variable: Array = None) -> np.ndarray:
        return outputs[:, 2 * self.number + 1]


@storable("Decorrelated")
@dataclass(frozen=True)
class Decorrelated:
    """The share of the background that scores lower, among that at the same value of a variable.

    `shares` has a column for each of `scores`. It has a row for each of `values`, and a last one
    for an undefined value. Between them it is interpolated.
    """

    plain: Discriminant
    values: np.ndarray
    scores: np.ndarray
    shares: np.ndarray

    def __call__(self, outputs: np.ndarray, variable: Array = None) -> np.ndarray:
        variable = variable.astype(np.float64)
        row, across = _place(np.where(np.isnan(variable), 0.0, variable), self.values)
        rows = [np.where(np.isnan(variable), len(self.values), row + n) for n in (0, 1)]
        column, along = _place(self.plain(outputs).astype(np.float64), self.scores)
        low, high = (
            _between(self.shares.ravel(), own * len(self.scores) + column, along) for own in rows
        )
        return (low + across * (high - low)).astype(np.float32)


@storable("Efficient")
@dataclass(frozen=True)
class Efficient:
    """A sum of `terms`, as its rank from 0 to 1. `assessment.robustness` has the method.

    `odds` is the signal's yield over the background's, and `of_signal` tells for each further
    output whether it is a slope of the signal or of the background.
    """

    odds: float
    of_signal: np.ndarray
    coefficients: np.ndarray
    knots: np.ndarray

    def terms(self, outputs: Array) -> Array:
        """The signal's share of the rate, the background's, and each one's times its slopes."""
        wide = np.minimum(np.maximum(outputs.astype(np.float64), 1e-7), 1 - 1e-7)
        signal, ups = self.odds * wide[:, [1]], wide[:, 2:]
        share = signal / (signal + wide[:, [0]])
        slopes = np.where(self.of_signal, share, 1 - share) * np.log(ups / (1 - ups))
        return np.concatenate([share, 1 - share, slopes], axis=1)

    def __call__(self, outputs: np.ndarray, variable: Array = None) -> np.ndarray:
        place, along = _place(np.sum(self.terms(outputs) * self.coefficients, axis=1), self.knots)
        return ((place + along) / (len(self.knots) - 1)).astype(np.float32)


def _place(x: Array, knots: np.ndarray) -> tuple[Array, Array]:
    """The interval of rising `knots` that each value is in, and how far along it; held at the ends."""
    index: Array = np.searchsorted(knots[1:-1], x, side="right")
    start, stop = (np.take_along_axis(own, index, axis=0) for own in (knots[:-1], knots[1:]))
    return index, np.minimum(np.maximum((x - start) / (stop - start), 0.0), 1.0)


def _between(table: np.ndarray, index: Array, along: Array) -> Array:
    start, stop = (np.take_along_axis(table, index + step, axis=0) for step in (0, 1))
    return start + along * (stop - start)
