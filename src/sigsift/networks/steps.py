"""What passes between the training loop and a trainer. All of it is plain arrays."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from sigsift.networks.spec import Network


@dataclass(frozen=True)
class Method:
    """What stays fixed through a training, apart from its events."""

    network: Network
    batch_size: int
    l1: tuple[float, ...]  # for each layer; biases are free
    l2: tuple[float, ...]  # the gradient is l1 * sign(w) + l2 * w
    optimizer: str = "sgd"
    weight_decay: float = 0.0  # decoupled, for Adam


class Examples(NamedTuple):
    """Scaled inputs (events, features) and targets (events, outputs), in float32."""

    inputs: np.ndarray
    targets: np.ndarray


class Epoch(NamedTuple):
    """One pass over the events."""

    order: np.ndarray  # (events,) int32
    keys: np.ndarray  # see `randomness.epoch_plan`
    weights: np.ndarray  # (events,) float32
    rates: np.ndarray  # (steps,) float32; for SGD, already times (1 - momentum)
    momentum: float
    steps_before: int


# The layers, then SGD's velocities or Adam's two moments, each a list of matrices.
State = list[list[np.ndarray]]


class Trainer(Protocol):
    """Holds a state in whatever form suits it. A batch's loss is its sum over `batch_size`."""

    def run(self, epoch: Epoch) -> float:
        """Train for one epoch, and return the mean weighted loss."""

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """Return the output layer's sums, without dropout."""

    def state(self) -> State:
        """Return a copy of the state, from which a new trainer can go on."""
