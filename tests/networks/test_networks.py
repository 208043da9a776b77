import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from sigsift.errors import DivergenceError, InputError
from sigsift.networks import schedules, spec
from sigsift.networks.estimators import NetworkClassifier, NetworkRegressor
from sigsift.storage import checkpoints

KERNEL = {"activation": "lwta", "optimizer": "sgd", "schedule": "constant", "batch_size": 32}


def network(kind=NetworkClassifier, **settings):
    return kind(
        **{"hidden": (24, 24), "epochs": 20, "batch_size": 32, "random_state": 0} | settings
    )


@pytest.fixture
def xor(rng):
    X = rng.normal(size=(1000, 2))
    return X, X[:, 0] * X[:, 1] > 0


@pytest.mark.parametrize(
    "settings", [*({"activation": a} for a in spec.ACTIVATIONS), {"dense": True}, KERNEL], ids=str
)
def test_every_activation_learns_xor(settings, xor):
    assert network(**settings).fit(*xor).score(*xor) > 0.93


@pytest.mark.parametrize(
    ("activation", "expected"), [("lwta", [0, -1, 0, 2, 0, 0]), ("maxout", [-1, 2])]
)
def test_a_block_keeps_its_first_largest_unit_even_if_negative(activation, expected):
    layers = [(np.eye(6), 0), (np.eye(len(expected)), 0)]
    shape = spec.Network(6, (6,), len(expected), activation)
    assert spec.forward(shape, layers, np.array([[-3, -1, -2, 2, 2, 0]])).tolist() == [expected]


@pytest.mark.parametrize("settings", [{}, KERNEL], ids=["jax", "numba"])
def test_weights_set_the_odds_and_their_scale_changes_nothing(settings, rng):
    X, y = rng.normal(size=(1000, 2)), np.arange(1000) % 2
    plain, scaled = (
        network(**settings).fit(X, y, np.where(y, 4, 1) * scale).predict_proba(X)
        for scale in (1, 1e-3)
    )
    assert plain[:, 1].mean() == pytest.approx(0.8, abs=0.07)
    np.testing.assert_array_equal(plain, scaled)


def test_regressor_answers_in_the_targets_units(xor):
    X, y = xor[0], 5000 + 300 * np.abs(xor[0][:, 0])
    assert network(NetworkRegressor, **KERNEL, learning_rate=0.03).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("metric", ["loss", "auc-pr"])
def test_early_stopping_keeps_the_best_epoch(metric, rng):
    X, y = rng.normal(size=(300, 10)), np.arange(300) % 2
    stopped = network(**KERNEL, epochs=200, patience=3, stop_metric=metric).fit(X, y)
    _, held_out = stopped.learning_curve_.values()
    assert len(held_out) == held_out.argmin() + 4
    short = network(**KERNEL, epochs=held_out.argmin() + 1, patience=3, stop_metric=metric)
    np.testing.assert_equal(short.fit(X, y).layers_, stopped.layers_)


def test_melis_schedule_compresses_with_the_epochs():
    for epoch, epochs in ((50, 200), (5, 20)):
        rates, momentum = schedules.rates_and_momentum("melis", 1.0, epoch, epochs, 1)
        assert (rates[0], momentum) == pytest.approx((0.97**50, 0.745))
    due = [[e for e in range(n) if schedules.emphasis_is_due(e, n)] for n in (200, 30)]
    assert due == [list(range(60, 200, 20)), list(range(9, 30, 3))]


def test_emphasis_doubles_weights_near_the_cut_and_keeps_totals():
    labels = np.arange(1000) % 2
    weights = schedules.emphasised(np.ones(1000), labels, np.arange(1000))
    np.testing.assert_allclose(np.bincount(labels, weights), 500, rtol=1e-6)
    ratios = weights[[790, 810, 850, 890, 910]] / weights[0]
    np.testing.assert_allclose(ratios, [1, 1.5, 2, 1.5, 1], atol=0.03)


def test_emphasis_starts_three_tenths_into_training(xor):
    plain, stressed = (network(**KERNEL, emphasis=on).fit(*xor) for on in (False, True))
    same = plain.learning_curve_["training loss"] == stressed.learning_curve_["training loss"]
    assert same.tolist() == [True] * 6 + [False] * 14
    assert log_loss(xor[1], stressed.predict_proba(xor[0])) < 0.2


@pytest.mark.parametrize("trainer", ["numba", "jax"])
def test_divergence_is_an_error(trainer, xor):
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        network(**KERNEL, trainer=trainer, learning_rate=1e3).fit(*xor)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"activation": "rleu"}, "Did you mean 'relu'"),
        ({"activation": "lwta", "hidden": (10,)}, "multiples of the block size"),
        ({"dropout": 1.0}, "dropout must"),
        ({"epochs": 0}, "epochs must"),
        ({"trainer": "numba"}, "Numba trainer takes"),
    ],
)
def test_bad_settings_are_named(settings, message, xor):
    with pytest.raises(InputError, match=message):
        network(**settings).fit(*xor)


@parametrize_with_checks(
    [
        network(kind, **KERNEL, hidden=(12,), learning_rate=0.05)
        for kind in (NetworkClassifier, NetworkRegressor)
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeating a row changes the batches"
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_a_checkpoint_is_not_taken_up_from_other_initial_layers(rng, tmp_path, monkeypatch):
    monkeypatch.setenv(checkpoints.INTERVAL_VARIABLE, "0")
    X, y = rng.normal(size=(64, 3)), np.arange(64) % 2

    def scores(deviation):
        network = NetworkClassifier(
            hidden=(4,), epochs=1, initial_deviation=deviation, random_state=0
        )
        return network.fit(X, y).predict_proba(X)

    with checkpoints.kept_in(tmp_path / "member"):
        scores(0.01)
        after_another = scores(1.0)
    np.testing.assert_array_equal(after_another, scores(1.0))
