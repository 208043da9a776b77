"""One training step in JAX: the loss, its gradient and the update."""

from typing import NamedTuple

import numpy as np

from sigsift.kinematics import Array
from sigsift.networks.devices import jax
from sigsift.networks.randomness import draws, drop_threshold, mix
from sigsift.networks.spec import forward
from sigsift.networks.steps import Method
from sigsift.networks.symmetry import randomly_moved

jnp = jax.numpy
_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8

Layers = list[tuple[jax.Array, jax.Array]]  # weights and biases, or their gradients
DeviceState = list[Layers]  # as `steps.State`


class EpochData(NamedTuple):
    """All that one member's epoch reads. Arrays are padded, and padding has no weight."""

    inputs: jax.Array
    targets: jax.Array
    connected: jax.Array | None
    order: Array
    weights: Array  # in the order of `order`
    rates: Array
    keys: Array
    momentum: Array
    steps_before: Array
    steps: Array


def take_step(
    method: Method, state: DeviceState, data: EpochData, step: jax.Array
) -> tuple[DeviceState, jax.Array]:
    """Return the state after batch number `step`, and that batch's summed loss."""
    batch, weights = (
        jax.lax.dynamic_slice_in_dim(array, step * method.batch_size, method.batch_size)
        for array in (data.order, data.weights)
    )
    loss, gradients = jax.value_and_grad(_loss)(state[0], method, data, batch, weights)
    gradients = [
        (_penalised(dw, w, l1, l2), db)
        for (dw, db), (w, _), l1, l2 in zip(gradients, state[0], method.l1, method.l2, strict=True)
    ]
    if data.connected is not None:
        gradients[0] = (gradients[0][0] * data.connected, gradients[0][1])
    if method.optimizer == "sgd":
        state = _sgd_step(state, gradients, data.rates[step], data.momentum)
    else:
        count = data.steps_before + step + 1
        state = adam_step(state, gradients, data.rates[step], count, method.weight_decay)
    return state, loss * method.batch_size


def _penalised(gradient: jax.Array, weights: jax.Array, l1: float, l2: float) -> jax.Array:
    return gradient + l2 * weights + l1 * jnp.sign(weights) if l1 or l2 else gradient


def _loss(
    layers: Layers, method: Method, data: EpochData, batch: jax.Array, weights: jax.Array
) -> jax.Array:
    network = method.network

    def drop(layer: int, values: jax.Array) -> jax.Array:
        if not (rate := network.drop_rates[layer]):
            return values
        width = network.block_size if layer and network.activation == "lwta" else 1
        keys = mix(data.keys[layer] + batch.astype(np.uint32))
        kept = draws(keys, values.shape[1] // width) >= drop_threshold(rate)
        return jnp.where(jnp.repeat(kept, width, axis=1), values * (1 / (1 - rate)), 0)

    def smear(values: jax.Array, deviation: Array) -> jax.Array:
        slots, _, columns = values.shape
        of_slots = np.arange(slots, dtype=np.uint32)[:, None] * np.uint32(len(data.inputs))
        keys = mix(data.keys[-1] + np.uint32(columns) + batch.astype(np.uint32) + of_slots)
        uniform = draws(keys.ravel(), columns).reshape(values.shape).astype(np.float32) / 2.0**32
        return values + deviation * 12**0.5 * (uniform - 0.5)

    inputs, targets = data.inputs[batch], data.targets[batch]
    if any(network.symmetry):
        inputs = randomly_moved(
            inputs, network.symmetry, mix(data.keys[-1] + batch.astype(np.uint32)), jnp
        )
    sums = forward(network, layers, inputs, jnp, drop, smear)
    losses = -targets * jax.nn.log_softmax(sums) if network.softmax else (sums - targets) ** 2 / 2
    return jnp.sum(losses.sum(1) * weights) / method.batch_size


def _sgd_step(
    state: DeviceState, gradients: Layers, rate: jax.Array, momentum: jax.Array
) -> DeviceState:
    velocities = jax.tree.map(lambda v, g: momentum * v + rate * g, state[1], gradients)
    return [jax.tree.map(jnp.subtract, state[0], velocities), velocities]


def adam_step(
    state: DeviceState, gradients: Layers, rate: jax.Array, count: jax.Array, decay: float = 0.0
) -> DeviceState:
    """Kingma and Ba's algorithm 1, with Loshchilov and Hutter's decoupled weight decay."""
    count = count.astype(np.float32)
    first = jax.tree.map(lambda m, g: _BETA1 * m + (1 - _BETA1) * g, state[1], gradients)
    second = jax.tree.map(lambda v, g: _BETA2 * v + (1 - _BETA2) * g * g, state[2], gradients)
    gain1, gain2 = 1 / (1 - _BETA1**count), 1 / (1 - _BETA2**count)

    def move(x: jax.Array, m: jax.Array, v: jax.Array) -> jax.Array:
        shrink = decay * x if x.ndim == 2 else 0
        return x - rate * (gain1 * m / (jnp.sqrt(gain2 * v) + _EPSILON) + shrink)

    return [jax.tree.map(move, state[0], first, second), first, second]
