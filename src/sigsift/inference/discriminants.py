"""A bag gives class probabilities, and a discriminant makes one score of them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sigsift.storage.objects import storable


class Discriminant(Protocol):
    """An export traces the call, so it may use only what `export.tracing` knows of NumPy."""

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        """float32 scores from 0 to 1, given float32 `outputs` of shape (rows, classes)."""


@storable("SignalProbability")
@dataclass(frozen=True)
class SignalProbability:
    """The probability of signal, with balanced classes."""

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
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

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        wide = outputs.astype(np.float64)
        signal, background = (np.sum(wide * own, axis=1) for own in (self.signal, self.background))
        return (signal / (signal + background)).astype(np.float32)
