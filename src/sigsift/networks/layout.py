"""How the sparse kernel's parameters and scratch arrays lie in memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigsift.networks.simd import GROUP, LANES, has_avx512

# Groups in a full strip. With AVX-512, 48 of its rows fit a 32 kB L1 cache. With AVX2, the sums of
# one row take 12 of the 16 registers, which keeps both multipliers busy.
STRIP, WIDE_STRIP = (3, 4) if has_avx512() else (2, 2)


class Layout(NamedTuple):
    """Where each layer is in the flat array of parameters.

    The output layer is last, and transposed: for each group of its inputs a row for each
    output, and then the biases.
    """

    starts: np.ndarray  # (layers + 1,); the last is that of the output's biases
    rows: np.ndarray  # (layers,) inputs and the bias
    blocks: np.ndarray  # (layers,) for the output layer, its outputs
    connected: np.ndarray  # the first layer's mask, laid out as its weights; may be empty


class Rules(NamedTuple):
    """What one epoch's updates depend on; arrays have one entry for each layer."""

    momentum: np.float32
    l1: np.ndarray
    l2: np.ndarray
    keys: np.ndarray
    thresholds: np.ndarray
    scales: np.ndarray  # 1 / (1 - dropout) of the layer's input
    softmax: bool


class ByRow(NamedTuple):
    """One layer's pairs sorted by row, with the loss's gradient for each."""

    starts: np.ndarray
    owners: np.ndarray
    values: np.ndarray
    gradients: np.ndarray


class Workspace(NamedTuple):
    """Scratch arrays for one batch.

    A pair is a live input of a hidden layer: a row and its value. Pairs are listed by chunk of
    48 rows, and within a chunk by event. Their owner is the event's number times `stride`.
    """

    rows: np.ndarray  # (hidden layers, pairs)
    values: np.ndarray  # (hidden layers, pairs)
    owners: np.ndarray  # (hidden layers, pairs)
    ends: np.ndarray  # (hidden layers, chunks x events)
    stride: int  # an odd number of cache lines, so that events spread over the cache's sets
    activations: np.ndarray  # (hidden layers, events x stride), tagged
    deltas: np.ndarray  # events x stride, tagged
    sums: np.ndarray  # events x the units of one strip
    outputs: np.ndarray  # (outputs, events rounded up to whole vectors)
    by_row: ByRow
    free: np.ndarray  # (rows,): the next position of each row in `by_row`
    dots: np.ndarray  # a ring of vectors that wait to be summed; its length is a power of two


def aligned_zeros(size: int) -> np.ndarray:
    """float32 zeros that start on a cache line, so that no vector straddles two."""
    spare = np.zeros(size + LANES, np.float32)
    skip = -(spare.ctypes.data // 4) % LANES
    return spare[skip : skip + size]


def _groups(units: int) -> int:
    return -(-units // GROUP)


def strip_width(group: int, groups: int) -> int:
    """Groups in the strip that starts at `group`. The last full strip takes in a lone remainder."""
    left = groups - group
    return WIDE_STRIP if left == WIDE_STRIP else STRIP if left >= STRIP else 1


def _strips(units: int) -> list[slice]:
    edges = [0]
    while edges[-1] < _groups(units):
        edges.append(edges[-1] + strip_width(edges[-1], _groups(units)))
    return [slice(a, b) for a, b in zip(edges, edges[1:], strict=False)]


def _grouped(matrix: np.ndarray) -> np.ndarray:
    """Shape (rows, units) as (rows, groups, 3, lanes), padded with zeros."""
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % GROUP)))
    return padded.reshape(len(matrix), -1, LANES, 3).swapaxes(2, 3)


def _ungrouped(groups: np.ndarray, units: int) -> np.ndarray:
    return groups.swapaxes(2, 3).reshape(len(groups), -1)[:, :units]


def _pack_hidden(matrix: np.ndarray) -> np.ndarray:
    groups = _grouped(matrix)
    return np.concatenate([groups[:, strip].ravel() for strip in _strips(matrix.shape[1])])


def pack(layers: Sequence[np.ndarray]) -> np.ndarray:
    """Layers of shape (inputs + 1, units), the bias last, as one flat array."""
    *hidden, last = layers
    parts = [*map(_pack_hidden, hidden), _grouped(last[:-1].T).swapaxes(0, 1).ravel(), last[-1]]
    return np.concatenate(parts, out=aligned_zeros(sum(map(len, parts))))


def unpack(flat: np.ndarray, layout: Layout) -> list[np.ndarray]:
    """Undo `pack`."""
    *hidden, last, biases = np.split(flat, layout.starts[1:])
    layers = []
    for part, rows, units in zip(hidden, layout.rows, 3 * layout.blocks, strict=False):
        size = rows * GROUP
        strips = [
            part[strip.start * size : strip.stop * size].reshape(rows, -1, 3, LANES)
            for strip in _strips(units)
        ]
        layers.append(_ungrouped(np.hstack(strips), units).copy())
    weights = _ungrouped(
        last.reshape(-1, len(biases), 3, LANES).swapaxes(0, 1), layout.rows[-1] - 1
    )
    return [*layers, np.vstack([weights.T, biases]).copy()]


def layout_of(layers: Sequence[np.ndarray], connected: np.ndarray | None = None) -> Layout:
    """Return the layout that `pack` gives these layers."""
    rows, units = np.array([layer.shape for layer in layers], np.int64).T
    padded = GROUP * np.array([_groups(count) for count in units[:-1]])
    sizes = np.append(rows[:-1] * padded, units[-1] * padded[-1])
    mask = np.zeros(0) if connected is None else _pack_hidden(connected)
    blocks = np.append(units[:-1] // 3, units[-1])
    return Layout(np.append(0, sizes.cumsum()), rows.copy(), blocks, mask.astype(np.float32))


def workspace(layout: Layout, events: int) -> Workspace:
    """Scratch arrays for batches of up to `events` events."""
    hidden, outputs = len(layout.rows) - 1, layout.blocks[-1]
    height = max(layout.rows.max(), outputs)
    stride = int(_groups(3 * layout.blocks[:-1].max()) | 1) * LANES
    pairs = events * max(layout.rows[0], stride + 1, outputs) + LANES
    index, real = np.uint32, np.float32
    return Workspace(
        rows=np.zeros((hidden, pairs), index),
        values=np.zeros((hidden, pairs), real),
        owners=np.zeros((hidden, pairs), index),
        ends=np.zeros((hidden, _groups(height) * events), np.uint64),
        stride=stride,
        activations=aligned_zeros(hidden * events * stride).reshape(hidden, -1),
        deltas=aligned_zeros(events * stride),
        sums=aligned_zeros(events * WIDE_STRIP * GROUP),
        outputs=np.zeros((outputs, events + -events % LANES), real),
        by_row=ByRow(
            np.zeros(height + 1, np.uint64),
            np.zeros(pairs, index),
            np.zeros(pairs, real),
            aligned_zeros(pairs),
        ),
        free=np.zeros(height, index),
        dots=aligned_zeros(LANES << (events + LANES).bit_length()),
    )
