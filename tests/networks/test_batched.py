"""The code that trains a bag on a GPU, run on the CPU against members trained one at a time."""

import numpy as np
import pytest

from sigsift import NetworkClassifier
from sigsift.cli.main import main
from sigsift.errors import DivergenceError
from sigsift.learning.presets import melis_network
from sigsift.networks.devices import jax
from sigsift.tasks import lockstep
from sigsift.tasks.lockstep import LockstepRunner
from sigsift.tasks.runners import gather

SIZES = (500, 330, 410, 200)  # the last needs less padding, and so a group of its own


@pytest.fixture
def events(rng):
    X = rng.normal(size=(max(SIZES), 6)).astype(np.float32)
    y = (np.hypot(X[:, 0], X[:, 1]) + X[:, 3] + rng.normal(size=len(X)) > 1).astype(int)
    return X, y, rng.uniform(0.5, 2, len(X))


def fit(events, task):
    size, settings = task
    return NetworkClassifier(**settings).fit(*(array[:size] for array in events))


def assert_agree(events, network):
    tasks = [(size, network.get_params() | {"random_state": size}) for size in SIZES]
    together = gather(LockstepRunner(2), fit, events, tasks)
    for task, ours in zip(tasks, together, strict=True):
        alone = fit(events, task)
        np.testing.assert_allclose(
            ours.predict_proba(events[0]), alone.predict_proba(events[0]), atol=1e-4
        )
        for name, curve in alone.learning_curve_.items():
            np.testing.assert_allclose(ours.learning_curve_[name], curve, rtol=1e-4)
    return together


def test_melis_networks_in_step_match_the_sparse_kernel(events):
    network = melis_network(hidden=(24, 24), epochs=4, batch_size=32, learning_rate=0.2)
    network.set_params(initial_deviation=0.2)
    tasks = [(n, network.get_params() | {"random_state": n, "trainer": "jax"}) for n in SIZES[:3]]
    for (size, _), ours in zip(tasks, gather(LockstepRunner(), fit, events, tasks), strict=True):
        kernel = fit(events, (size, network.get_params() | {"random_state": size}))
        for found, expected in zip(ours.layers_, kernel.layers_, strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-4)


def test_members_of_unequal_size_stop_early_each_in_its_own_epoch(events):
    network = NetworkClassifier(
        hidden=(16,), symmetry=(1, 1), dropout=0.1, batch_size=32, learning_rate=0.03, patience=2
    )
    lengths = {len(m.learning_curve_["training loss"]) for m in assert_agree(events, network)}
    assert len(lengths) > 1


def test_a_member_that_fails_ends_the_others(events):
    sound = {"hidden": (8,), "optimizer": "sgd", "epochs": 50, "random_state": 0}
    tasks = [(500, sound), (500, sound | {"learning_rate": 1e30})]
    with pytest.raises(DivergenceError):
        gather(LockstepRunner(), fit, events, tasks)


def test_tasks_are_served_in_groups_of_one_key_and_at_most_the_width():
    def serve(key, requests):
        return [(request, sorted(requests)) for request in requests]

    def work(_, number):
        return lockstep.together(serve, number % 2, number)

    groups = [[0, 2], [1, 3], [0, 2], [1, 3], [4]]
    assert gather(LockstepRunner(1, width=4), work, None, range(5)) == list(enumerate(groups))


def test_an_error_in_serving_reaches_the_caller():
    def work(_, number):
        return lockstep.together(serve, None, number)

    def serve(key, requests):
        raise MemoryError

    with pytest.raises(MemoryError):
        gather(LockstepRunner(), work, None, range(3))


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
@pytest.mark.parametrize("model", ["auto", "melis", "pairs", "xgboost"])
def test_asking_for_an_absent_gpu_exits_2_before_writing(model, toy_frame, tmp_path, capsys):
    toy_frame.to_parquet(data := tmp_path / "toys.parquet")
    run = tmp_path / "run"
    with pytest.raises(SystemExit) as stop:
        main(["train", str(data), "-o", str(run), "--model", model, "--device", "gpu"])
    assert stop.value.code == 2
    assert "--device cpu" in capsys.readouterr().err
    assert not run.exists()
