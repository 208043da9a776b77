"""One epoch of many networks at once, with the members as an axis of every array."""

from functools import partial

import numpy as np

from sigsift.kinematics import Array
from sigsift.networks.devices import jax
from sigsift.networks.jax_steps import DeviceState, EpochData, take_step
from sigsift.networks.steps import Method

jnp = jax.numpy


def run_together(
    key: tuple[Method, int, jax.Device, bool], requests: list[tuple[DeviceState, EpochData]]
) -> list[tuple[DeviceState, np.float32]]:
    """Return each member's state and summed loss after its epoch; all have the same method and padding."""
    count = len(requests)
    # Members that stop early would otherwise cost a compilation for every count.
    requests = requests + requests[:1] * (_rounded_up(count) - count)
    states, data = jax.tree.map(_stacked, *requests)
    states, losses = _run(key[0], states, data)
    columns, structure = jax.tree.flatten(states)
    rows = zip(*map(_unstacked, columns), strict=True)
    return [
        (jax.tree.unflatten(structure, row), loss)
        for row, loss in zip(rows, np.asarray(losses)[:count], strict=False)
    ]


def _rounded_up(count: int) -> int:
    return 1 << (count - 1).bit_length() if count <= 8 else -(-count // 8) * 8


def _stacked(*arrays: Array) -> Array:
    return _stack_on_device(arrays) if isinstance(arrays[0], jax.Array) else np.stack(arrays)


_stack_on_device, _unstacked = jax.jit(jnp.stack), jax.jit(jnp.unstack)


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def _run(method: Method, states: DeviceState, data: EpochData) -> tuple[DeviceState, jax.Array]:
    def one(state: DeviceState, data: EpochData, step: jax.Array) -> tuple[DeviceState, jax.Array]:
        stepped, loss = take_step(method, state, data, step)
        return jax.tree.map(partial(jnp.where, step < data.steps), stepped, state), loss

    def advance(
        step: jax.Array, carried: tuple[DeviceState, jax.Array]
    ) -> tuple[DeviceState, jax.Array]:
        states, losses = jax.vmap(one, (0, 0, None))(carried[0], data, step)
        return states, carried[1] + losses

    return jax.lax.fori_loop(
        0, data.steps.max(), advance, (states, jnp.zeros(len(data.steps), np.float32))
    )
