"""How the sparse kernel's parameters and scratch arrays lie in memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigsift.networks.simd import GROUP, LANES, MASKS, has_avx512

# Groups in a full strip: a row and its gradient have to fit the registers together.
STRIP, WIDE_STRIP = (4, 5) if has_avx512() else (1, 1)


class Layout(NamedTuple):
    """Where each layer is in the flat array of parameters; the output layer is last."""

    starts: np.ndarray  # (layers + 1,)
    rows: np.ndarray  # (layers,) inputs and the bias
    blocks: np.ndarray  # (layers,) for the output layer, its outputs
    connected: np.ndarray  # the first layer's mask, laid out as its weights; may be empty


class Rules(NamedTuple):
    """What one epoch's updates depend on; arrays have one entry for each layer."""

    rate: np.float32
    momentum: np.float32
    l1: np.ndarray
    l2: np.ndarray
    keys: np.ndarray
    thresholds: np.ndarray
    scales: np.ndarray  # 1 / (1 - dropout) of the layer's input
    softmax: bool


class ByRow(NamedTuple):
    """One layer's live inputs sorted by row, with the loss's gradient for each."""

    starts: np.ndarray
    events: np.ndarray
    values: np.ndarray
    gradients: np.ndarray


class Workspace(NamedTuple):
    """Scratch arrays for one batch. A pair is a live input: a row and its value."""

    rows: np.ndarray  # (layers, events, pairs), rising
    values: np.ndarray  # (layers, events, pairs)
    counts: np.ndarray  # (layers, events)
    masks: np.ndarray  # (layers, strips x events x units): the winners
    sums: np.ndarray  # strips x events x units
    deltas: np.ndarray  # strips x events x blocks
    outputs: np.ndarray  # (events, outputs)
    back: np.ndarray  # (events, pairs): gradients of one layer's inputs
    by_row: ByRow
    places: np.ndarray  # (events, pairs): positions in `by_row`
    free: np.ndarray  # (rows,): the next position of each row
    cursors: np.ndarray  # (events,): the next pair
    dense: np.ndarray  # (blocks,): one event's deltas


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


def pack_hidden(matrix: np.ndarray) -> np.ndarray:
    """A hidden layer of shape (rows, units) in the kernel's order, padded with zeros."""
    rows, units = matrix.shape
    padded = np.pad(matrix, ((0, 0), (0, -units % GROUP)))
    groups = padded.reshape(rows, -1, LANES, 3).swapaxes(2, 3)
    return np.concatenate([groups[:, strip].ravel() for strip in _strips(units)])


def pack(layers: Sequence[np.ndarray]) -> np.ndarray:
    """Layers of shape (inputs + 1, units), the bias last, as one flat array."""
    parts = [*map(pack_hidden, layers[:-1]), layers[-1].T.ravel()]
    return np.concatenate(parts, out=aligned_zeros(sum(map(len, parts))))


def unpack(flat: np.ndarray, layout: Layout) -> list[np.ndarray]:
    """The inverse of `pack`."""
    *hidden, last = np.split(flat, layout.starts[1:-1])
    layers = []
    for part, rows, units in zip(hidden, layout.rows, 3 * layout.blocks, strict=False):
        size = rows * GROUP
        strips = [
            part[strip.start * size : strip.stop * size].reshape(rows, -1, 3, LANES)
            for strip in _strips(units)
        ]
        layers.append(np.hstack(strips).swapaxes(2, 3).reshape(rows, -1)[:, :units].copy())
    return [*layers, last.reshape(-1, layout.rows[-1]).T.copy()]


def layout_of(layers: Sequence[np.ndarray], connected: np.ndarray | None = None) -> Layout:
    """The layout that `pack` gives these layers."""
    rows, units = np.array([layer.shape for layer in layers], np.int64).T
    sizes = rows * [*(_groups(count) * GROUP for count in units[:-1]), units[-1]]
    mask = np.zeros(0) if connected is None else pack_hidden(connected)
    blocks = np.append(units[:-1] // 3, units[-1])
    return Layout(np.append(0, sizes.cumsum()), rows.copy(), blocks, mask.astype(np.float32))


def workspace(layout: Layout, events: int) -> Workspace:
    """Scratch arrays for batches of up to `events` events."""
    layers, height = len(layout.rows), layout.rows.max()
    blocks = _groups(3 * layout.blocks[:-1].max()) * LANES
    pairs = max(layout.rows[0], blocks + 1) + 1
    total = max(events * pairs, height)
    index, real = np.uint32, np.float32
    return Workspace(
        rows=np.zeros((layers, events, pairs), index),
        values=np.zeros((layers, events, pairs), real),
        counts=np.zeros((layers, events), np.uint64),
        masks=np.zeros((layers, events * blocks * MASKS // LANES), np.uint16),
        sums=aligned_zeros(events * blocks * 3),
        deltas=aligned_zeros(events * blocks),
        outputs=np.zeros((events, layout.blocks[-1]), real),
        back=np.zeros((events, pairs), real),
        by_row=ByRow(
            np.zeros(height + 1, np.uint64),
            np.zeros(total, index),
            np.zeros(total, real),
            np.zeros(total, real),
        ),
        places=np.zeros((events, pairs), index),
        free=np.zeros(height, index),
        cursors=np.zeros(events, np.uint64),
        dense=aligned_zeros(blocks),
    )
