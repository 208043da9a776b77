"""What a network is: one specification, plain arrays, and the forward pass that defines it.

A layer is one float32 matrix of shape (inputs + 1, units), whose last row is the bias.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from sigsift.kinematics import Array
from sigsift.storage.objects import storable

ACTIVATIONS = ("lwta", "maxout", "relu", "silu")

Layers = Sequence[tuple[Array, Array]]  # weights and biases
# In training, adds noise with the deviations given to (slots, events, columns).
Smear = Callable[[Array, Array], Array]


@storable("Network")
@dataclass(frozen=True)
class Network:
    """The shape of a network. `hidden` counts units before maxout merges each block."""

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activation: str = "relu"
    block_size: int = 3
    dense: bool = False  # each layer also sees the inputs of the layer before
    dropout: float = 0.0
    input_dropout: float = 0.0
    softmax: bool = True  # cross-entropy; else half the squared error
    symmetry: tuple[int, int] = (0, 0)  # see `symmetry.py`

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Each layer's matrix."""
        shapes, width = [], self.inputs
        for units in self.hidden:
            shapes.append((width + 1, units))
            active = units // self.block_size if self.activation == "maxout" else units
            width = width + active if self.dense else active
        return [*shapes, (width + 1, self.outputs)]

    @property
    def drop_rates(self) -> list[float]:
        """The dropout on what feeds each layer."""
        return [self.input_dropout] + [self.dropout] * len(self.hidden)

    @property
    def fits_kernel(self) -> bool:
        """Whether the sparse kernel can run it."""
        return self.activation == "lwta" and self.block_size == 3 and not self.dense

    def summarise(
        self, layers: Layers, x: Array, xp: ModuleType, smear: Smear
    ) -> tuple[Layers, Array]:
        """Return the plain layers and their inputs, after whatever a subclass puts before them."""
        return layers, x


def initial_layers(
    network: Network, seed: int, deviation: float | None, connections: int | None
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Random layers, and the first layer's mask if each unit has only some `connections`.

    Without a `deviation`, each layer's is 1/√inputs. Connections are drawn with replacement.
    """
    generator = np.random.default_rng([seed, 0])
    layers = []
    for rows, units in network.shapes:
        weights = generator.normal(0, deviation or (rows - 1) ** -0.5, (rows - 1, units))
        layers.append(np.vstack([weights, np.zeros(units)]).astype(np.float32))
    if connections is None:
        return layers, None
    connected, units = np.zeros_like(layers[0]), network.hidden[0]
    connected[generator.integers(network.inputs, size=(connections, units)), np.arange(units)] = 1
    connected[-1] = 1
    layers[0] *= connected
    return layers, connected


def split_bias(layers: Sequence[Array]) -> list[tuple[Array, Array]]:
    """Return each layer as (weights, bias)."""
    return [(layer[:-1], layer[-1]) for layer in layers]


def forward(
    network: Network,
    layers: Layers,
    x: Array,
    xp: ModuleType = np,
    drop: Callable[[int, Array], Array] = lambda layer, values: values,
    smear: Smear = lambda values, deviation: values,
) -> Array:
    """Return the output layer's sums, in NumPy, in JAX or traced for an export."""
    layers, x = network.summarise(layers, x, xp, smear)
    x = drop(0, x)
    for number, (weights, bias) in enumerate(layers[:-1], 1):
        active = drop(number, _activate(network, x @ weights + bias, xp))
        x = xp.concatenate([x, active], axis=1) if network.dense else active
    return x @ layers[-1][0] + layers[-1][1]


def _activate(network: Network, z: Array, xp: ModuleType) -> Array:
    if network.activation == "relu":
        return np.maximum(z, 0.0) if xp is np else xp.where(z > 0, z, 0.0)  # no gradient at 0
    if network.activation == "silu":
        half = z * 0.5
        return half * (xp.tanh(half) + 1.0)  # z times its sigmoid, without an overflow
    units = z.shape[1]
    blocks = xp.reshape(z, (-1, units // network.block_size, network.block_size))
    if network.activation == "maxout":
        return xp.max(blocks, axis=2)
    winners = xp.argmax(blocks, axis=2, keepdims=True) == np.arange(network.block_size)
    return xp.reshape(xp.where(winners, blocks, 0.0), (-1, units))
