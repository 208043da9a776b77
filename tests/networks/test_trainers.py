"""Each trainer is the other's oracle; NumPy is the oracle of prediction and of Adam."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import softmax

from sigsift.networks import numba_trainer, spec
from sigsift.networks.jax_trainer import JaxTrainer
from sigsift.networks.layout import layout_of, pack, unpack
from sigsift.networks.randomness import draws, drop_threshold, epoch_plan, mix
from sigsift.networks.spec import Network
from sigsift.networks.steps import Epoch, Examples, Method

EVENTS, BATCH = 70, 32  # the last batch is ragged
CASES = {
    "full strips": (Network(35, (192, 192), 2, "lwta", dropout=0.5), 10),
    "partial strips": (Network(7, (249, 51, 6), 5, "lwta", dropout=0.3, input_dropout=0.2), None),
    "wide strips": (Network(49, (240, 420), 3, "lwta", dropout=0.5), None),
    "regression": (Network(300, (3,), 1, "lwta", softmax=False), 40),
}


def examples_for(network, rng):
    inputs = rng.normal(size=(EVENTS, network.inputs)).astype(np.float32)
    inputs[rng.random(inputs.shape) < 0.1] = 0
    classes = np.eye(network.outputs)[rng.integers(network.outputs, size=EVENTS)]
    targets = classes if network.softmax else rng.normal(size=(EVENTS, 1))
    return Examples(inputs, targets.astype(np.float32))


def epoch_for(network, number, rng):
    order, keys = epoch_plan(5, number, EVENTS, len(network.hidden) + 2)
    weights = rng.uniform(0.2, 2, EVENTS).astype(np.float32)
    return Epoch(order, keys, weights, np.float32([0.02, 0.01, 0.03]), 0.7, 3 * number)


def start(network, connections=None, moments=1):
    layers, connected = spec.initial_layers(network, 3, None, connections)
    return [layers] + [[np.zeros_like(layer) for layer in layers]] * moments, connected


def sgd(network):
    count = len(network.shapes)
    return Method(network, BATCH, (1e-3, 0.0, 2e-3, 1e-3)[:count], (1e-2, 2e-2, 0.0, 1e-2)[:count])


@pytest.mark.parametrize("case", CASES)
def test_trainers_agree_step_for_step(case, rng):
    network, connections = CASES[case]
    examples, (state, connected) = examples_for(network, rng), start(network, connections)
    sparse, dense = (
        kind(sgd(network), examples, state, connected)
        for kind in (numba_trainer.NumbaTrainer, JaxTrainer)
    )
    for number in range(2):
        epoch = epoch_for(network, number, rng)
        assert sparse.run(epoch) == pytest.approx(dense.run(epoch), rel=1e-4)
        for ours, theirs in zip(sum(sparse.state(), []), sum(dense.state(), []), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)
    first = sparse.state()[0][0]
    assert np.abs(first - state[0][0]).max() > 1e-3
    assert connected is None or not first[connected == 0].any()


def plain_epoch(kind, network, inputs, batch):
    """The state after one pass in order, in which every fifth event has no weight."""
    index = np.arange(len(inputs), dtype=np.int32)
    examples = Examples(np.float32(inputs), np.eye(2, dtype=np.float32)[index % 2])
    trainer = kind(Method(network, batch, (0.0,) * 3, (0.0,) * 3), examples, *start(network))
    rates, keys = np.full(len(inputs) // batch, 0.02, np.float32), epoch_plan(5, 0, 1, 4)[1]
    trainer.run(Epoch(index, keys, np.float32(index % 5 > 0), rates, 0.5, 0))
    return sum(trainer.state(), [])


@pytest.mark.parametrize(("batch", "steps", "blank"), [(150, 1, 0.5), (2, 70, 0.0)])
def test_trainers_agree_on_blank_events_and_over_many_steps(batch, steps, blank, rng):
    network, events = Network(3, (60, 6), 2, "lwta", dropout=0.3), batch * steps
    inputs = rng.normal(size=(events, 3)) * (rng.random((events, 1)) >= blank)
    sparse, dense = (
        plain_epoch(kind, network, inputs, batch)
        for kind in (numba_trainer.NumbaTrainer, JaxTrainer)
    )
    for ours, theirs in zip(sparse, dense, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_an_idle_weights_momentum_never_turns_subnormal(rng):
    inputs = rng.normal(size=(260, 3))
    inputs[2:, 0] = 0  # this input's momenta then halve in each step
    state = plain_epoch(numba_trainer.NumbaTrainer, Network(3, (6, 6), 2, "lwta"), inputs, 2)
    idle = np.abs(state[3][0])
    assert np.finfo(np.float32).smallest_normal < idle.min() <= idle.max() < 1e-15


@pytest.mark.slow
def test_trainers_agree_without_vector_units(tmp_path):
    generic = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    test = f"{__file__}::test_trainers_agree_step_for_step"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    done = subprocess.run(command, env=os.environ | generic, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("kind", [numba_trainer.NumbaTrainer, JaxTrainer])
def test_a_new_trainer_goes_on_exactly_from_a_state(kind, rng):
    network, connections = CASES["full strips"]
    examples, (state, connected) = examples_for(network, rng), start(network, connections)
    original = kind(sgd(network), examples, state, connected)
    original.run(epoch_for(network, 0, rng))
    resumed = kind(sgd(network), examples, original.state(), connected)
    epoch = epoch_for(network, 1, rng)
    assert resumed.run(epoch) == original.run(epoch)
    np.testing.assert_equal(resumed.state(), original.state())


@pytest.mark.parametrize("case", CASES)
def test_kernel_predicts_as_numpy_does(case, rng):
    network = CASES[case][0]
    layers = [rng.normal(0, s[0] ** -0.5, s).astype(np.float32) for s in network.shapes]
    inputs = rng.normal(size=(200, network.inputs)).astype(np.float32)
    expected = spec.forward(network, spec.split_bias(layers), inputs)
    np.testing.assert_allclose(numba_trainer.outputs(layers, inputs), expected, atol=2e-5)
    np.testing.assert_equal(unpack(pack(layers), layout_of(layers)), layers)


def test_adam_matches_a_numpy_reference(rng):
    network = Network(4, (8,), 3, "relu")
    examples, (state, _) = examples_for(network, rng), start(network, moments=2)
    method = Method(network, BATCH, (0.0, 0.0), (0.0, 0.0), "adam", weight_decay=0.1)
    trainer = JaxTrainer(method, examples, state, None)
    layers, first, second = ([layer.astype(float) for layer in part] for part in state)
    for number in range(2):
        trainer.run(epoch := epoch_for(network, number, rng))
        for step, rate in enumerate(epoch.rates):
            rows, count = epoch.order[step * BATCH :][:BATCH], 3 * number + step + 1
            x = np.c_[examples.inputs[rows], np.ones(len(rows))]
            h = np.c_[np.maximum(x @ layers[0], 0), np.ones(len(rows))]
            delta = softmax(h @ layers[1], axis=1) - examples.targets[rows]
            delta *= epoch.weights[rows, None] / BATCH
            gradients = x.T @ (delta @ layers[1].T * (h > 0))[:, :-1], h.T @ delta
            for w, m, v, g in zip(layers, first, second, gradients, strict=True):
                m[:], v[:] = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
                w[:-1] *= 1 - rate * 0.1
                w -= rate * m / (1 - 0.9**count) / (np.sqrt(v / (1 - 0.999**count)) + 1e-8)
    for ours, expected in zip(trainer.state()[0], layers, strict=True):
        np.testing.assert_allclose(ours, expected, atol=2e-5)


def test_dropout_draws_are_fair_and_independent():
    kept = draws(mix(np.arange(20_000, dtype=np.uint32)), 20) >= drop_threshold(0.3)
    np.testing.assert_allclose(kept.mean(0), 0.7, atol=0.015)
    neighbours = np.hstack([kept[1:], kept[:-1]])
    np.testing.assert_allclose(np.corrcoef(neighbours.T), np.eye(40), atol=0.035)
