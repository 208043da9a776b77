"""Parametric UMAP (Sainburg, McInnes and Gentner): a network trained on the graph's edges."""

from functools import partial

import numpy as np
from scipy import sparse

from sigsift.errors import DivergenceError
from sigsift.federation.graph import attraction_curve
from sigsift.networks.devices import find_device, jax
from sigsift.networks.jax_steps import DeviceState, Layers, adam_step
from sigsift.networks.schedules import rates_and_momentum
from sigsift.networks.spec import Network, forward, initial_layers, split_bias

jnp = jax.numpy
_EDGES_A_STEP, _NEGATIVES, _PEAK_RATE = 256, 5, 0.005


def train_encoder(
    network: Network,
    points: np.ndarray,
    graph: sparse.coo_array,
    min_dist: float,
    steps: int,
    seed: int,
) -> list[np.ndarray]:
    """Layers that pull the ends of sampled edges together, and push random pairs apart."""
    drawn = np.random.default_rng([seed, 4]).choice(
        graph.nnz, (steps, _EDGES_A_STEP), p=graph.data / graph.data.sum()
    )
    ends = np.hstack([graph.row[drawn], graph.col[drawn]]).astype(np.int32)
    rates = rates_and_momentum("one-cycle", _PEAK_RATE, 0, 1, steps)[0].astype(np.float32)
    layers = split_bias(initial_layers(network, seed, None, None)[0])
    padded = np.pad(points, ((0, -len(points) % 1024), (0, 0)))  # so that folds share a compilation
    arguments = jax.device_put(
        (layers, padded, ends, rates, np.array(attraction_curve(min_dist), np.float32)),
        find_device("cpu"),
    )
    trained = [np.vstack(layer) for layer in jax.device_get(_train(network, *arguments))]
    if not all(np.isfinite(layer).all() for layer in trained):
        raise DivergenceError(
            "The router's encoder diverged. Set standardise=true, or scale the features."
        )
    return trained


@partial(jax.jit, static_argnums=0)
def _train(
    network: Network,
    layers: Layers,
    points: jax.Array,
    ends: jax.Array,
    rates: jax.Array,
    curve: jax.Array,
) -> Layers:
    def odds_apart(a: jax.Array, b: jax.Array) -> jax.Array:
        return curve[0] * (jnp.square(a - b).sum(-1) + 1e-6) ** curve[1]

    def loss(layers: Layers, batch: jax.Array) -> jax.Array:
        heads, tails = jnp.split(forward(network, layers, points[batch], jnp), 2)
        strangers = jnp.stack([jnp.roll(tails, shift + 1, axis=0) for shift in range(_NEGATIVES)])
        pull = jnp.log1p(odds_apart(heads, tails))
        push = jnp.log1p(1 / (odds_apart(heads, strangers) + 1e-3))
        return (pull.sum() + push.sum()) / len(heads)

    def advance(step: jax.Array, state: DeviceState) -> DeviceState:
        return adam_step(state, jax.grad(loss)(state[0], ends[step]), rates[step], step + 1)

    blank = jax.tree.map(jnp.zeros_like, layers)
    return jax.lax.fori_loop(0, len(rates), advance, [layers, blank, blank])[0]
