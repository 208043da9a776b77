"""Training of any network in JAX: one compiled loop for each epoch."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sigsift.features.base import in_chunks
from sigsift.networks.devices import find_device, jax
from sigsift.networks.randomness import draws, drop_threshold, mix
from sigsift.networks.spec import Network, forward, split_bias
from sigsift.networks.steps import Epoch, Examples, Method, State

jnp = jax.numpy
_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8
_OUTPUT_ROWS = 4096


class Job(NamedTuple):
    """All that one member's epoch reads. Arrays are padded, and padding has no weight."""

    inputs: Any
    targets: Any
    connected: Any
    order: Any
    weights: Any  # in the order of `order`
    rates: Any
    keys: Any
    momentum: Any
    steps_before: Any
    steps: Any


class JaxTrainer:
    """SGD with momentum, or Adam, on a CPU or a GPU."""

    def __init__(
        self,
        method: Method,
        examples: Examples,
        state: State,
        connected: np.ndarray | None,
        device: str = "cpu",
    ) -> None:
        self._method, self._device = method, find_device(device)
        # Rounded up to a power of two, so that folds of similar size share one compilation.
        self._steps = 1 << (-(-len(examples.inputs) // method.batch_size) - 1).bit_length()
        padded = [_padded(array, self._steps * method.batch_size) for array in examples]
        mask = None if connected is None else connected[:-1]
        self._inputs, self._targets, self._connected = jax.device_put((*padded, mask), self._device)
        self._state = jax.device_put([split_bias(layers) for layers in state], self._device)

    def run(self, epoch: Epoch) -> float:
        rows = self._steps * self._method.batch_size
        job = Job(
            self._inputs,
            self._targets,
            self._connected,
            order=_padded(epoch.order, rows),
            weights=_padded(epoch.weights[epoch.order], rows),
            rates=_padded(epoch.rates, self._steps),
            keys=epoch.keys,
            momentum=np.float32(epoch.momentum),
            steps_before=np.int32(epoch.steps_before),
            steps=np.int32(len(epoch.rates)),
        )
        self._state, loss = _run_alone(self._method, self._state, job)
        return float(loss) / len(epoch.order)

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        def of_rows(rows: np.ndarray) -> np.ndarray:
            result = _outputs(self._method.network, self._state[0], _padded(rows, _OUTPUT_ROWS))
            return np.asarray(result)[: len(rows)]

        return in_chunks(of_rows, inputs, _OUTPUT_ROWS)

    def state(self) -> State:
        return [[np.vstack(layer) for layer in part] for part in jax.device_get(self._state)]


def _padded(array: np.ndarray, rows: int) -> np.ndarray:
    return np.pad(array, [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1))


@partial(jax.jit, static_argnums=0)
def _outputs(network: Network, layers: Any, inputs: Any) -> Any:
    return forward(network, layers, inputs, jnp)


@partial(jax.jit, static_argnums=0)
def _run_alone(method: Method, state: Any, job: Job) -> tuple[Any, Any]:
    def advance(step: Any, carried: Any) -> Any:
        state, loss = take_step(method, carried[0], job, step)
        return state, carried[1] + loss

    return jax.lax.fori_loop(0, job.steps, advance, (state, jnp.float32(0)))


def take_step(method: Method, state: Any, job: Job, step: Any) -> tuple[Any, Any]:
    """The state after batch number `step`, and that batch's summed loss."""
    batch, weights = (
        jax.lax.dynamic_slice_in_dim(array, step * method.batch_size, method.batch_size)
        for array in (job.order, job.weights)
    )
    loss, gradients = jax.value_and_grad(_loss)(state[0], method, job, batch, weights)
    gradients = [
        (_penalised(dw, w, l1, l2), db)
        for (dw, db), (w, _), l1, l2 in zip(gradients, state[0], method.l1, method.l2, strict=True)
    ]
    if job.connected is not None:
        gradients[0] = (gradients[0][0] * job.connected, gradients[0][1])
    if method.optimizer == "sgd":
        state = _sgd_step(state, gradients, job.rates[step], job.momentum)
    else:
        count = job.steps_before + step + 1
        state = adam_step(state, gradients, job.rates[step], count, method.weight_decay)
    return state, loss * method.batch_size


def _penalised(gradient: Any, weights: Any, l1: float, l2: float) -> Any:
    return gradient + l2 * weights + l1 * jnp.sign(weights) if l1 or l2 else gradient


def _loss(layers: Any, method: Method, job: Job, batch: Any, weights: Any) -> Any:
    network = method.network

    def drop(layer: int, values: Any) -> Any:
        if not (rate := network.drop_rates[layer]):
            return values
        width = network.block_size if layer and network.activation == "lwta" else 1
        keys = mix(job.keys[layer] + batch.astype(np.uint32))
        kept = draws(keys, values.shape[1] // width) >= drop_threshold(rate)
        return jnp.where(jnp.repeat(kept, width, axis=1), values * (1 / (1 - rate)), 0)

    sums, targets = forward(network, layers, job.inputs[batch], jnp, drop), job.targets[batch]
    losses = -targets * jax.nn.log_softmax(sums) if network.softmax else (sums - targets) ** 2 / 2
    return jnp.sum(losses.sum(1) * weights) / method.batch_size


def _sgd_step(state: Any, gradients: Any, rate: Any, momentum: Any) -> Any:
    velocities = jax.tree.map(lambda v, g: momentum * v + rate * g, state[1], gradients)
    return [jax.tree.map(jnp.subtract, state[0], velocities), velocities]


def adam_step(state: Any, gradients: Any, rate: Any, count: Any, decay: float = 0.0) -> Any:
    """Kingma and Ba's algorithm 1, with Loshchilov and Hutter's decoupled weight decay."""
    count = count.astype(np.float32)
    first = jax.tree.map(lambda m, g: _BETA1 * m + (1 - _BETA1) * g, state[1], gradients)
    second = jax.tree.map(lambda v, g: _BETA2 * v + (1 - _BETA2) * g * g, state[2], gradients)
    gain1, gain2 = 1 / (1 - _BETA1**count), 1 / (1 - _BETA2**count)

    def move(x: Any, m: Any, v: Any) -> Any:
        shrink = decay * x if x.ndim == 2 else 0
        return x - rate * (gain1 * m / (jnp.sqrt(gain2 * v) + _EPSILON) + shrink)

    return [jax.tree.map(move, state[0], first, second), first, second]
