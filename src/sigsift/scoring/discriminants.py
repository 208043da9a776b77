"""A discriminant makes one score of a bag's outputs, in a chain of steps."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sigsift.kinematics import Array
from sigsift.storage.objects import storable


class Discriminant(Protocol):
    """A chain, or one of its steps. An export traces the call, so it may use only what
    `export.tracing` knows of NumPy.
    """

    def __call__(self, values: np.ndarray, variable: Array = None) -> np.ndarray:
        """Return this step's float32 values, given those of the step before.

        The first step takes outputs of shape (rows, outputs), and the last gives a score from 0 to
        1 for each row. `variable` is the one to decorrelate from, if the analysis has any.
        """


@storable("Chain")
@dataclass(frozen=True)
class Chain:
    """Applies its steps in order."""

    steps: tuple[Discriminant, ...]

    def __call__(self, values: np.ndarray, variable: Array = None) -> np.ndarray:
        for step in self.steps:
            values = step(values, variable)
        return values

    def then(self, step: Discriminant) -> "Chain":
        """Return the chain with one more step at its end."""
        return Chain((*self.steps, step))

    @property
    def at_one_point(self) -> "Chain":
        """The chain for a bag that scores at this chain's hypothesis alone."""
        return Chain(tuple(step for step in self.steps if not isinstance(step, PickOutputs)))

    @property
    def is_plain(self) -> bool:
        """Whether its score is the probability of signal, to which nothing has been fitted."""
        plain = (PickOutputs, SignalProbability, SignalShare)
        return all(isinstance(step, plain) for step in self.steps)


@storable("PickOutputs")
@dataclass(frozen=True)
class PickOutputs:
    """Keeps the columns that belong to one hypothesis of a scan."""

    columns: np.ndarray

    def __call__(self, values: np.ndarray, variable: Array = None) -> np.ndarray:
        return values[:, self.columns]


@storable("SignalProbability")
@dataclass(frozen=True)
class SignalProbability:
    """The probability of signal, with balanced classes."""

    def __call__(self, values: np.ndarray, variable: Array = None) -> np.ndarray:
        return values[:, 1]


@storable("SignalShare")
@dataclass(frozen=True)
class SignalShare:
    """What `SignalProbability` means, from the outputs of several balanced classes.

    Each output is proportional to its class's density, so their sum under a role's physical
    shares is proportional to that role's. Each array has the shape (classes,) and adds up to 1.
    """

    signal: np.ndarray
    background: np.ndarray

    def densities(self, outputs: Array) -> tuple[Array, Array]:
        """Return the signal's and the background's density of each row, up to one factor."""
        classes = outputs[:, : len(self.signal)].astype(np.float64)
        return np.sum(classes * self.signal, axis=1), np.sum(classes * self.background, axis=1)

    def __call__(self, values: np.ndarray, variable: Array = None) -> np.ndarray:
        signal, background = self.densities(values)
        return (signal / (signal + background)).astype(np.float32)


def place_among(x: Array, knots: np.ndarray) -> tuple[Array, Array]:
    """Return the interval of rising `knots` that each value is in, and how far along it it is.

    A value beyond the knots is held at their end.
    """
    index: Array = np.searchsorted(knots[1:-1], x, side="right")
    start, stop = (np.take_along_axis(ends, index, axis=0) for ends in (knots[:-1], knots[1:]))
    return index, np.minimum(np.maximum((x - start) / (stop - start), 0.0), 1.0)
