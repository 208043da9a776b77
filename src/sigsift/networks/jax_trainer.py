"""Training of any network in JAX: one compiled loop for each epoch."""

from functools import partial

import numpy as np

from sigsift.estimator import in_chunks
from sigsift.networks.batched import run_together
from sigsift.networks.devices import find_device, jax
from sigsift.networks.jax_steps import DeviceState, EpochData, Layers, take_step
from sigsift.networks.spec import Network, forward, split_bias
from sigsift.networks.steps import Epoch, Examples, Method, State
from sigsift.tasks import lockstep

jnp = jax.numpy
_OUTPUT_ROWS = {"cpu": 2048, "gpu": 65_536}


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

    # On recent GPUs a float32 product otherwise keeps only TF32's 10 bits.
    @jax.default_matmul_precision("float32")
    def run(self, epoch: Epoch) -> float:
        rows = self._steps * self._method.batch_size
        data = EpochData(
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
        if lockstep.is_active():
            key = self._method, self._steps, self._device, self._connected is None
            self._state, loss = lockstep.together(run_together, key, (self._state, data))
        else:
            self._state, loss = _run_alone(self._method, self._state, data)
        return float(loss) / len(epoch.order)

    @jax.default_matmul_precision("float32")
    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        size = _OUTPUT_ROWS[self._device.platform]

        def of_rows(rows: np.ndarray) -> np.ndarray:
            result = _outputs(self._method.network, self._state[0], _padded(rows, size))
            return np.asarray(result)[: len(rows)]

        return in_chunks(of_rows, inputs, size)

    def state(self) -> State:
        return [[np.vstack(layer) for layer in part] for part in jax.device_get(self._state)]


def _padded(array: np.ndarray, rows: int) -> np.ndarray:
    return np.pad(array, [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1))


@partial(jax.jit, static_argnums=0)
def _outputs(network: Network, layers: Layers, inputs: np.ndarray) -> jax.Array:
    return forward(network, layers, inputs, jnp)


@partial(jax.jit, static_argnums=0)
def _run_alone(
    method: Method, state: DeviceState, data: EpochData
) -> tuple[DeviceState, jax.Array]:
    def advance(
        step: jax.Array, carried: tuple[DeviceState, jax.Array]
    ) -> tuple[DeviceState, jax.Array]:
        state, loss = take_step(method, carried[0], data, step)
        return state, carried[1] + loss

    return jax.lax.fori_loop(0, data.steps, advance, (state, jnp.float32(0)))
