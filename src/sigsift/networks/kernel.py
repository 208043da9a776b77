"""The sparse kernel: forward and backward passes of an LWTA network with blocks of 3.

With dropout 0.5, five in six hidden activations are zero. A hidden layer's input is therefore
a list of live pairs, and only their rows of weights are read. `layout.py` describes the arrays,
and `strips.py` has the loops over the weights.
"""

import numpy as np

from sigsift.networks import simd, strips
from sigsift.networks.layout import Layout, Rules, Workspace, strip_width
from sigsift.networks.randomness import BLOCK_STRIDE, MIX_ROUNDS
from sigsift.networks.simd import GROUP, LANES
from sigsift.tasks.compiling import compiled, entry_point

_ONE = np.uint64(1)  # unsigned indices spare Numba's check for negative ones
_strip_width = compiled(strip_width)


@entry_point
def predict(
    parameters: np.ndarray, layout: Layout, rules: Rules, work: Workspace,
    inputs: np.ndarray, size: int, result: np.ndarray,
) -> None:  # fmt: skip
    """Fill `result` with the output layer's sums, `size` events at a time."""
    order = np.empty(size, np.int32)
    for start in range(0, len(inputs), size):
        batch = order[: len(inputs) - start]
        for event in range(len(batch)):
            batch[event] = start + event
        _forward(parameters, layout, rules, work, inputs, batch)
        for event in range(len(batch)):
            for output in range(result.shape[1]):
                result[start + event, output] = work.outputs[output, event]


@entry_point
def train(
    parameters: np.ndarray, velocities: np.ndarray, layout: Layout, rules: Rules, work: Workspace,
    events: tuple[np.ndarray, np.ndarray, np.ndarray], batches: tuple[np.ndarray, int, np.ndarray],
) -> float:  # fmt: skip
    """Take steps in place, and return the sum of the weighted losses.

    `events` is (inputs, targets, weights), and `batches` (order, batch size, each step's rate).
    """
    (inputs, targets, weights), (order, size, rates), loss = events, batches, 0.0
    for step in range(len(rates)):
        batch = order[step * size : (step + 1) * size]
        _forward(parameters, layout, rules, work, inputs, batch)
        loss += _loss_gradient(work.outputs, targets, weights, batch, size, rules.softmax)
        _backward(parameters, velocities, layout, rules, work, len(batch), rates[step])
    return loss


@compiled
def _mix(value: np.integer) -> np.uint32:
    bits = np.uint32(value)
    for shift, factor in MIX_ROUNDS:
        bits = np.uint32((bits ^ (bits >> shift)) * factor)
    return bits


@compiled
def _forward(
    parameters: np.ndarray,
    layout: Layout,
    rules: Rules,
    work: Workspace,
    inputs: np.ndarray,
    batch: np.ndarray,
) -> None:
    size, last, sums = len(batch), len(layout.rows) - 1, work.sums
    _list_inputs(inputs, batch, rules, work)
    for layer in range(last):
        height, blocks, group = layout.rows[layer], layout.blocks[layer], 0
        pairs = work.rows[layer], work.values[layer], work.ends[layer]
        activations, groups = work.activations[layer], -(-blocks // LANES)
        key, threshold, scale = (
            rules.keys[layer + 1],
            rules.thresholds[layer + 1],
            rules.scales[layer + 1],
        )
        while group < groups:
            width = _strip_width(group, groups)
            weights = parameters[layout.starts[layer] + group * GROUP * height :]
            strips.forward(width, weights, height, pairs, size, sums)
            for event in range(size):
                dropout = _mix(key + batch[event]), threshold, scale
                for inner in range(width):
                    z = simd.load(sums, (event * width + inner) * GROUP, 3)
                    at = event * work.stride + (group + inner) * LANES
                    simd.store(activations, at, simd.compete(z, dropout, group + inner, blocks))
            group += width
        if layer + 1 < last:
            _list_activations(layer, groups, size, work)
    _forward_output(parameters, layout, size, work)


@compiled
def _list_inputs(inputs: np.ndarray, batch: np.ndarray, rules: Rules, work: Workspace) -> None:
    rows, values, owners, ends = work.rows[0], work.values[0], work.owners[0], work.ends[0]
    threshold, scale, end = rules.thresholds[0], rules.scales[0], np.uint64(0)
    for chunk in range(-(-inputs.shape[1] // GROUP)):
        columns = np.uint64(chunk * GROUP), np.uint64(min((chunk + 1) * GROUP, inputs.shape[1]))
        for event in range(len(batch)):
            key, event_number = _mix(rules.keys[0] + batch[event]), np.uint64(batch[event])
            for column in range(*columns):
                value = inputs[event_number, column]
                rows[end], values[end], owners[end] = column, value * scale, event * work.stride
                kept = threshold == 0 or _mix(key + np.uint32(column) * BLOCK_STRIDE) >= threshold
                end += np.uint64(kept & (value != 0))
            ends[chunk * len(batch) + event] = end


@compiled
def _list_activations(layer: int, groups: int, size: int, work: Workspace) -> None:
    """List the pairs that feed the next layer. Each group is one chunk of its rows."""
    activations, ends, end = work.activations[layer], work.ends[layer + 1], 0
    pairs = work.rows[layer + 1], work.values[layer + 1], work.owners[layer + 1]
    for group in range(groups):
        for event in range(size):
            owner = event * work.stride
            tagged = simd.load(activations, owner + group * LANES, 1)
            ends[group * size + event] = end = simd.list_live(tagged, group, owner, pairs, end)


@compiled
def _forward_output(parameters: np.ndarray, layout: Layout, size: int, work: Workspace) -> None:
    activations, outputs, dots = work.activations[-1], work.outputs, work.dots
    weights = parameters[layout.starts[-2] :]
    for output in range(len(outputs)):
        bias = simd.full(1, parameters[layout.starts[-1] + output])
        for event in range(size):
            total = simd.full(1, 0.0)
            for group in range(-(-layout.blocks[-2] // LANES)):
                row = simd.load(weights, (group * len(outputs) + output) * GROUP, 3)
                tagged = simd.load(activations, event * work.stride + group * LANES, 1)
                total = simd.add_scaled(total, 1.0, simd.multiply(simd.pick(row, tagged), tagged))
            lane = event % LANES
            simd.store(dots, lane * LANES, total)
            if lane == LANES - 1 or event == size - 1:
                sums = simd.add_scaled(bias, 1.0, simd.totals(simd.load(dots, 0, LANES)))
                simd.store(outputs, output * outputs.shape[1] + event - lane, sums)


@compiled
def _loss_gradient(
    outputs: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    batch: np.ndarray,
    size: int,
    softmax: bool,
) -> float:
    """Replace `outputs` by the gradient of a full batch's mean loss; return the summed loss."""
    loss = 0.0
    for event in range(len(batch)):
        norm, weight = 0.0, weights[batch[event]]
        if softmax:
            norm = outputs[0, event]
            for output in range(1, len(outputs)):
                norm = np.logaddexp(norm, outputs[output, event])
        for output in range(len(outputs)):
            value, target = outputs[output, event] - norm, targets[batch[event], output]
            error = (np.exp(value) if softmax else value) - target
            loss += weight * (-target * value if softmax else error * error / 2)
            outputs[output, event] = error * weight / size
    return loss


@compiled
def _backward(
    parameters: np.ndarray, velocities: np.ndarray, layout: Layout, rules: Rules, work: Workspace,
    size: int, rate: np.float32,
) -> None:  # fmt: skip
    _backward_output(parameters, velocities, layout, rules, work, size, rate)
    for layer in range(len(layout.rows) - 2, -1, -1):
        height, groups, group = layout.rows[layer], -(-layout.blocks[layer] // LANES), 0
        _tag_deltas(layer, groups, size, rules.scales[layer + 1], work)
        _sort_by_row(layer, size, height, work)
        step, dots = _step(rules, layer, rate, height - 1), work.dots if layer else work.dots[:0]
        while group < groups:
            width, at = _strip_width(group, groups), layout.starts[layer] + group * GROUP * height
            arrays = parameters[at:], velocities[at:], layout.connected[at:]
            strips.backward(
                width, arrays, height, work.by_row, work.deltas[group * LANES :], dots, step
            )
            group += width
        if layer:
            _spread_gradients(layout.blocks[layer - 1], work)


@compiled
def _step(rules: Rules, layer: int, rate: np.float32, weight_rows: int) -> strips.Step:
    l1, l2 = rules.l1[layer], rules.l2[layer]
    return rate, rules.momentum, l1, l2, weight_rows if l1 > 0 or l2 > 0 else 0


@compiled
def _backward_output(
    parameters: np.ndarray, velocities: np.ndarray, layout: Layout, rules: Rules, work: Workspace,
    size: int, rate: np.float32,
) -> None:  # fmt: skip
    """Being transposed, it takes a hidden layer's update with errors and activations swapped."""
    errors, activations, deltas = work.outputs, work.activations[-1], work.deltas
    starts, owners, values, _ = work.by_row
    for output in range(len(errors)):
        starts[output + 1], total = (output + 1) * size, np.float32(0)
        for event in range(size):
            pair = output * size + event
            owners[pair], values[pair] = event * work.stride, errors[output, event]
            total += errors[output, event]
        at = layout.starts[-1] + output
        velocities[at] = rules.momentum * velocities[at] + rate * total
        parameters[at] -= velocities[at]

    step = _step(rules, len(layout.rows) - 1, rate, len(errors))
    for group in range(-(-layout.blocks[-2] // LANES)):
        at = layout.starts[-2] + group * GROUP * len(errors)
        for event in range(size):
            back, place = simd.full(3, 0.0), event * work.stride + group * LANES
            for output in range(len(errors)):
                row = simd.load(parameters, at + output * GROUP, 3)
                back = simd.add_scaled(back, errors[output, event], row)
            simd.store(deltas, place, simd.pick(back, simd.load(activations, place, 1)))
        arrays = parameters[at:], velocities[at:], layout.connected[:0]
        of_group = activations[group * LANES :]
        strips.backward(
            np.int64(1), arrays, len(errors), work.by_row, of_group, work.dots[:0], step
        )


@compiled
def _tag_deltas(layer: int, groups: int, size: int, scale: np.float32, work: Workspace) -> None:
    activations, deltas = work.activations[layer], work.deltas
    for event in range(size):
        for group in range(groups):
            at = event * work.stride + group * LANES
            scaled = simd.multiply(simd.load(deltas, at, 1), simd.full(1, scale))
            simd.store(deltas, at, simd.tag_like(scaled, simd.load(activations, at, 1)))


@compiled
def _sort_by_row(layer: int, size: int, height: int, work: Workspace) -> None:
    """A counting sort. The bias is a last row, which is live in every event."""
    rows, values, owners, free = work.rows[layer], work.values[layer], work.owners[layer], work.free
    starts, sorted_owners, sorted_values, gradients = work.by_row
    count = work.ends[layer, -(-(height - 1) // GROUP) * size - 1]
    for row in range(height):
        free[row] = size if row == height - 1 else 0
    for pair in range(count):
        free[rows[pair]] += 1
    for row in range(height):
        starts[row + 1] = starts[row] + free[row]
        free[row] = starts[row]
    for pair in range(count):
        row = rows[pair]
        place = free[row]
        free[row], sorted_owners[place], sorted_values[place] = (
            place + 1,
            owners[pair],
            values[pair],
        )
    for event in range(size):
        sorted_owners[count], sorted_values[count] = event * work.stride, 1
        count += _ONE
    for first in range(0, np.int64(count), LANES):
        simd.store(gradients, first, simd.full(1, 0.0))


@compiled
def _spread_gradients(blocks: int, work: Workspace) -> None:
    """Move each pair's gradient to its event and block in `deltas`."""
    (starts, owners, _, gradients), deltas = work.by_row, work.deltas
    for block in range(blocks):
        for pair in range(starts[3 * block], starts[3 * block + 3]):
            deltas[owners[pair] + np.uint64(block)] = gradients[pair]
