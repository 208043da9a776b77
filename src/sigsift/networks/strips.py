"""The sparse kernel's innermost loops: one strip of a layer's weights, forward and backward.

A strip is a few groups of columns, stored row after row. Each loop is compiled for each
width of strip, so that a whole row of it lives in registers.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from sigsift.networks import simd
from sigsift.networks.layout import STRIP, WIDE_STRIP, ByRow
from sigsift.networks.simd import GROUP, LANES
from sigsift.tasks.compiling import compiled

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]
Step = tuple[
    np.float32, np.float32, np.float32, np.float32, int
]  # rate, momentum, l1, l2, penalised rows

# Every gradient starts from this, so an idle weight's momentum never turns subnormal and slow.
_FLOOR = 2.0**-60
_FETCHERS = 96  # events, each of which prefetches its share of the next chunk


@cache
def _forward(groups: int) -> Callable[..., None]:
    vectors, width = 3 * groups, GROUP * groups
    fetched = -(-GROUP * vectors // _FETCHERS)

    @compiled
    def run(weights: np.ndarray, height: int, pairs: Arrays, size: int, sums: np.ndarray) -> None:
        rows, values, ends = pairs
        bias, start = simd.load(weights, (height - 1) * width, vectors), np.uint64(0)
        for event in range(size):
            simd.store(sums, event * width, bias)
        for chunk in range(-(-(height - 1) // GROUP)):
            for event in range(size):
                if event < _FETCHERS:
                    ahead = (chunk + 1) * GROUP * width + event * fetched * LANES
                    simd.prefetch(weights, ahead, fetched)
                total, end = simd.load(sums, event * width, vectors), ends[chunk * size + event]
                for pair in range(start, end):
                    row = simd.load_row(weights, rows[pair] * width, vectors)
                    total = simd.add_scaled(total, values[pair], row)
                simd.store(sums, event * width, total)
                start = end

    return run


@cache
def _backward(groups: int) -> Callable[..., None]:
    vectors, width = 3 * groups, GROUP * groups

    @compiled
    def run(
        arrays: Arrays, height: int, by_row: ByRow, deltas: np.ndarray, dots: np.ndarray, step: Step
    ) -> None:
        weights, velocity, connected = arrays
        starts, owners, values, gradients = by_row
        rate, momentum, l1, l2, penalised_rows = step
        ring, summed = len(dots) - 1, 0
        for row in range(height):
            at, end = row * width, starts[row + 1]
            gradient, old = simd.full(vectors, _FLOOR), simd.load(weights, at, vectors)
            if len(dots):
                ahead = at + 2 * width
                for pair in range(starts[row], end):
                    simd.prefetch(weights, ahead, 1)
                    simd.prefetch(velocity, ahead, 1)
                    ahead += LANES
                    gradient, dot = simd.visit(gradient, old, values[pair], deltas, owners[pair])
                    simd.store(dots, np.int64(pair) * LANES & ring, dot)
            else:  # the compiler drops the dot product
                for pair in range(starts[row], end):
                    gradient, _ = simd.visit(gradient, old, values[pair], deltas, owners[pair])
            gradient = simd.settle(gradient)
            if row < penalised_rows:
                gradient = simd.add_scaled(simd.add_scaled(gradient, l2, old), l1, simd.sign(old))
            if len(connected):
                gradient = simd.multiply(gradient, simd.load(connected, at, vectors))
            kept = simd.multiply(simd.load(velocity, at, vectors), simd.full(vectors, momentum))
            change = simd.add_scaled(kept, rate, gradient)
            simd.store(velocity, at, change)
            simd.store(weights, at, simd.add_scaled(old, -1.0, change))

            ready = np.int64(end) - (LANES - 1 if row < height - 1 else 0)
            while len(dots) and summed < ready:
                sums = simd.totals(simd.load(dots, summed * LANES & ring, LANES))
                simd.store(
                    gradients, summed, simd.add_scaled(simd.load(gradients, summed, 1), 1.0, sums)
                )
                summed += LANES

    return run


_WIDTHS = (STRIP, WIDE_STRIP, 1)
_forward_full, _forward_wide, _forward_single = map(_forward, _WIDTHS)
_backward_full, _backward_wide, _backward_single = map(_backward, _WIDTHS)


@compiled
def forward(
    groups: int, weights: np.ndarray, height: int, pairs: Arrays, size: int, sums: np.ndarray
) -> None:
    """Compute each event's `sums`.

    The rows go in chunks of 48, which stay cached while all events use them.
    """
    if groups == STRIP:
        _forward_full(weights, height, pairs, size, sums)
    elif groups == WIDE_STRIP:
        _forward_wide(weights, height, pairs, size, sums)
    else:
        _forward_single(weights, height, pairs, size, sums)


@compiled
def backward(
    groups: int,
    arrays: Arrays,
    height: int,
    by_row: ByRow,
    deltas: np.ndarray,
    dots: np.ndarray,
    step: Step,
) -> None:
    """Visit each row once: gather its gradient, add to its inputs' gradients, and update it.

    `arrays` is (weights, velocity, connected), and `step` (rate, momentum, l1, l2, the number of
    rows that they penalise). With no `dots`, the inputs get no gradients.
    """
    if groups == STRIP:
        _backward_full(arrays, height, by_row, deltas, dots, step)
    elif groups == WIDE_STRIP:
        _backward_wide(arrays, height, by_row, deltas, dots, step)
    else:
        _backward_single(arrays, height, by_row, deltas, dots, step)
