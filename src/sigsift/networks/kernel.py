"""The sparse kernel: forward and backward passes of an LWTA network with blocks of 3.

With dropout 0.5, five in six hidden activations are zero. A layer's input is therefore a
list of live (row, value) pairs for each event, and only those rows of weights are read.
The bias is a last row that is always live.

A hidden layer's weights are stored as strips of columns, each strip row after row. The
forward pass takes a strip in chunks of rows that fit the L1 cache. The backward pass
visits each row of a strip once: it stays in registers while the events that used it give
its gradient and take their own, and is then updated in place.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import njit

from sigsift.networks import simd
from sigsift.networks.layout import STRIP, WIDE_STRIP, Layout, Rules, Workspace, strip_width
from sigsift.networks.randomness import BLOCK_STRIDE, MIX_ROUNDS
from sigsift.networks.simd import GROUP, LANES, MASKS

_CHUNK_VECTORS = 576  # 36 kB of weights: about the L1 cache, and as much is asked for ahead
_FETCHERS = 96  # events, each of which prefetches its share of the next chunk
_FETCHED = _CHUNK_VECTORS // _FETCHERS
_END = 2**30  # ends each event's list of rows
_ONE = np.uint64(1)  # unsigned indices spare Numba's check for negative ones

_inner = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
_entry = njit(error_model="numpy", cache=True, nogil=True, no_cfunc_wrapper=True)


@_inner
def _mix(value: Any) -> np.uint32:
    bits = np.uint32(value)
    for shift, factor in MIX_ROUNDS:
        bits = np.uint32((bits ^ (bits >> shift)) * factor)
    return bits


@cache
def _forward_strip(groups: int) -> Any:
    vectors, width = 3 * groups, GROUP * groups
    chunk = _CHUNK_VECTORS // vectors

    @_inner
    def run(weights: Any, height: int, rows: Any, values: Any, cursors: Any, sums: Any) -> None:
        for event in range(len(cursors)):
            cursors[event] = 0
            simd.store(sums, event * width, simd.zeros(vectors))
        for top in range(0, height, chunk):
            for event in range(len(cursors)):
                if event < _FETCHERS:
                    ahead = (top + chunk) * width + event * _FETCHED * LANES
                    simd.prefetch(weights, ahead, _FETCHED)
                total, pair = simd.load(sums, event * width, vectors), cursors[event]
                while rows[event, pair] < top + chunk:
                    row = simd.load(weights, rows[event, pair] * width, vectors)
                    total = simd.add_scaled(total, values[event, pair], row)
                    pair += _ONE
                cursors[event] = pair
                simd.store(sums, event * width, total)

    return run


@cache
def _backward_strip(groups: int) -> Any:
    vectors, width = 3 * groups, GROUP * groups

    @_inner
    def run(
        weights: Any, velocity: Any, connected: Any, height: int, by_row: Any, deltas: Any,
        masks: Any, rules: Rules, layer: int,
    ) -> None:  # fmt: skip
        starts, events, values, gradients = by_row
        l1, l2 = rules.l1[layer], rules.l2[layer]
        for row in range(height):
            at = row * width
            simd.prefetch(weights, at + 2 * width, vectors)
            simd.prefetch(velocity, at + 2 * width, vectors)
            gradient, old = simd.zeros(vectors), simd.load(weights, at, vectors)
            if layer == 0:  # the inputs need no gradient, and the compiler drops its sum
                for pair in range(starts[row], starts[row + 1]):
                    group = events[pair] * groups
                    gradient, _ = simd.visit(gradient, old, values[pair], deltas, masks, group)
            else:
                for pair in range(starts[row], starts[row + 1]):
                    group = events[pair] * groups
                    gradient, dot = simd.visit(gradient, old, values[pair], deltas, masks, group)
                    gradients[pair] += dot
            gradient = simd.settle(gradient)
            if (l1 > 0 or l2 > 0) and row < height - 1:
                gradient = simd.add_scaled(simd.add_scaled(gradient, l2, old), l1, simd.sign(old))
            if len(connected):
                gradient = simd.multiply(gradient, simd.load(connected, at, vectors))
            step = simd.decay(simd.load(velocity, at, vectors), rules.momentum)
            step = simd.add_scaled(step, rules.rate, gradient)
            simd.store(velocity, at, step)
            simd.store(weights, at, simd.add_scaled(old, -1.0, step))

    return run


_WIDTHS = (STRIP, WIDE_STRIP, 1)
_forward_full, _forward_wide, _forward_single = map(_forward_strip, _WIDTHS)
_backward_full, _backward_wide, _backward_single = map(_backward_strip, _WIDTHS)
_strip_width = _inner(strip_width)


@_inner
def _close_list(rows: Any, values: Any, event: int, count: Any, bias_row: int) -> Any:
    rows[event, count], values[event, count] = bias_row, 1
    rows[event, count + _ONE] = _END
    return count + _ONE


@_inner
def _list_inputs(inputs: Any, batch: Any, rules: Rules, work: Workspace) -> None:
    rows, values, counts = work.rows[0], work.values[0], work.counts[0]
    threshold, scale = rules.thresholds[0], rules.scales[0]
    for event in range(len(batch)):
        key, count = _mix(rules.keys[0] + batch[event]), np.uint64(0)
        for column in range(inputs.shape[1]):
            value = inputs[batch[event], column]
            rows[event, count], values[event, count] = column, value * scale
            kept = threshold == 0 or _mix(key + column * BLOCK_STRIDE) >= threshold
            count += np.uint64(kept & (value != 0))
        counts[event] = _close_list(rows, values, event, count, inputs.shape[1])


@_inner
def _list_winners(blocks: int, batch: Any, rules: Rules, layer: int, work: Workspace) -> None:
    """List the kept winners that feed `layer`, and note every block's winner in the masks."""
    groups, size = -(-blocks // LANES), len(batch)
    rows, values, counts = work.rows[layer], work.values[layer], work.counts[layer]
    sums, masks = work.sums, work.masks[layer - 1]
    for event in range(size):
        dropout = (
            _mix(rules.keys[layer] + batch[event]),
            rules.thresholds[layer],
            rules.scales[layer],
        )
        start = end = event * rows.shape[1]
        group = 0
        while group < groups:
            width = _strip_width(group, groups)
            for inner in range(width):
                at, span = group * size + event * width + inner, ((group + inner) * LANES, blocks)
                z = simd.load(sums, at * GROUP, 3)
                end = simd.compete(z, dropout, span, masks, at, (rows, values, end))
            group += width
        counts[event] = _close_list(rows, values, event, np.uint64(end - start), 3 * blocks)


@_entry
def forward(
    parameters: Any, layout: Layout, rules: Rules, work: Workspace, inputs: Any, batch: Any
) -> None:
    """Leave the output layer's sums for the events `inputs[batch]` in `work.outputs`."""
    size, last = len(batch), len(layout.rows) - 1
    _list_inputs(inputs, batch, rules, work)
    for layer in range(last):
        height, groups, group = layout.rows[layer], -(-layout.blocks[layer] // LANES), 0
        while group < groups:
            arguments = (
                parameters[layout.starts[layer] + group * GROUP * height :], height,
                work.rows[layer], work.values[layer], work.cursors[:size],
                work.sums[group * GROUP * size :],
            )  # fmt: skip
            width = _strip_width(group, groups)
            if width == STRIP:
                _forward_full(*arguments)
            elif width == WIDE_STRIP:
                _forward_wide(*arguments)
            else:
                _forward_single(*arguments)
            group += width
        _list_winners(layout.blocks[layer], batch, rules, layer + 1, work)

    rows, values, counts = work.rows[last], work.values[last], work.counts[last]
    for output in range(layout.blocks[last]):
        weights = parameters[layout.starts[last] + output * layout.rows[last] :]
        for event in range(size):
            total = np.float32(0)
            for pair in range(counts[event]):
                total += values[event, pair] * weights[rows[event, pair]]
            work.outputs[event, output] = total


@_inner
def _loss_gradient(outputs: Any, targets: Any, weights: Any, batch: Any, softmax: bool) -> float:
    """Replace `outputs` by the gradient of the batch's mean loss; return the summed loss."""
    loss = 0.0
    for event in range(len(batch)):
        norm, weight = 0.0, weights[batch[event]]
        if softmax:
            norm = -np.inf
            for output in range(outputs.shape[1]):
                norm = np.logaddexp(norm, outputs[event, output])
        for output in range(outputs.shape[1]):
            value, target = outputs[event, output] - norm, targets[batch[event], output]
            error = (np.exp(value) if softmax else value) - target
            loss += weight * (-target * value if softmax else error * error / 2)
            outputs[event, output] = error * weight / len(outputs)
    return loss


@_inner
def _backward_output(
    parameters: Any, velocities: Any, height: int, size: int, rules: Rules, work: Workspace
) -> None:
    last = len(work.counts) - 1
    rows, values, counts = work.rows[last], work.values[last], work.counts[last]
    back, gradient = work.back, work.by_row.gradients
    for output in range(work.outputs.shape[1]):
        weights, velocity = parameters[output * height :], velocities[output * height :]
        for row in range(height):
            penalty = rules.l2[last] * weights[row] + rules.l1[last] * np.sign(weights[row])
            gradient[row] = penalty if row < height - 1 else 0
        for event in range(size):
            error = work.outputs[event, output]
            for pair in range(counts[event]):
                row, before = rows[event, pair], back[event, pair] if output else np.float32(0)
                gradient[row] += error * values[event, pair]
                back[event, pair] = before + error * weights[row]
        for row in range(height):
            step = rules.momentum * velocity[row] + rules.rate * gradient[row]
            velocity[row] = step if not abs(step) < simd.TINY else 0
            weights[row] -= step


@_inner
def _spread_deltas(size: int, blocks: int, scale: Any, layer: int, work: Workspace) -> None:
    """Turn the gradients of the inputs of `layer` into one number a block, strip by strip."""
    groups, rows, counts = -(-blocks // LANES), work.rows[layer], work.counts[layer]
    back, dense, deltas = work.back, work.dense, work.deltas
    for event in range(size):
        for group in range(groups):
            simd.store(dense, group * LANES, simd.zeros(1))
        for pair in range(counts[event] - _ONE):
            dense[rows[event, pair] // np.uint32(3)] = back[event, pair] * scale
        group = 0
        while group < groups:
            width = _strip_width(group, groups)
            for inner in range(width):
                at = group * size + event * width + inner
                simd.store(deltas, at * LANES, simd.load(dense, (group + inner) * LANES, 1))
            group += width


@_inner
def _sort_by_row(layer: int, size: int, height: int, work: Workspace) -> None:
    rows, values, counts = work.rows[layer], work.values[layer], work.counts[layer]
    starts, events, sorted_values, gradients = work.by_row
    free, places = work.free, work.places
    for row in range(height):
        free[row] = 0
    for event in range(size):
        for pair in range(counts[event]):
            free[rows[event, pair]] += 1
    for row in range(height):
        starts[row + 1] = starts[row] + free[row]
        free[row] = starts[row]
    for event in range(size):
        for pair in range(counts[event]):
            row = rows[event, pair]
            place = free[row]
            free[row], places[event, pair] = place + 1, place
            events[place], sorted_values[place] = event, values[event, pair]
    for place in range(starts[height]):
        gradients[place] = 0


@_entry
def backward(
    parameters: Any, velocities: Any, layout: Layout, rules: Rules, work: Workspace,
    targets: Any, weights: Any, batch: Any,
) -> float:  # fmt: skip
    """After `forward`, take one step in place; return the sum of the weighted losses."""
    size, last = len(batch), len(layout.rows) - 1
    loss = _loss_gradient(work.outputs, targets, weights, batch, rules.softmax)
    at = layout.starts[last]
    _backward_output(parameters[at:], velocities[at:], layout.rows[last], size, rules, work)
    back, gradients, places = work.back, work.by_row.gradients, work.places
    for layer in range(last - 1, -1, -1):
        height, groups, group = layout.rows[layer], -(-layout.blocks[layer] // LANES), 0
        _spread_deltas(size, layout.blocks[layer], rules.scales[layer + 1], layer + 1, work)
        _sort_by_row(layer, size, height, work)
        while group < groups:
            at = layout.starts[layer] + group * GROUP * height
            arguments = (
                parameters[at:], velocities[at:], layout.connected[at:], height, work.by_row,
                work.deltas[group * size * LANES :], work.masks[layer][group * size * MASKS :],
                rules, layer,
            )  # fmt: skip
            width = _strip_width(group, groups)
            if width == STRIP:
                _backward_full(*arguments)
            elif width == WIDE_STRIP:
                _backward_wide(*arguments)
            else:
                _backward_single(*arguments)
            group += width
        for event in range(size if layer else 0):
            for pair in range(work.counts[layer, event]):
                back[event, pair] = gradients[places[event, pair]]
    return loss
