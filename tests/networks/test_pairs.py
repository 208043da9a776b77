"""The network over particles and their pairs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from toy_analysis import train

from sigsift import AutoClassifier, InputError, PairNetworkClassifier
from sigsift.networks import spec
from sigsift.networks.pair_spec import PairNetwork
from sigsift.storage import checkpoints, objects
from sigsift.tasks import progress

JETS, FIELDS = 5, 5  # pT, η, φ, mass and a tag
OBJECTS = {"met": (0, None, 1)} | {
    f"jets[{n}]": tuple(range(3 + FIELDS * n, 3 + FIELDS * (n + 1))) for n in range(JETS)
}


def draw(count, seed):
    """In the signal, two tagged jets in any slots have a mass of 125."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    shape = count, JETS
    pt, eta, phi = (
        20 + rng.exponential(50, shape),
        rng.normal(0, 1, shape),
        rng.uniform(-np.pi, np.pi, shape),
    )
    mass = np.sqrt(
        2 * pt[:, 0] * pt[:, 1] * (np.cosh(eta[:, 0] - eta[:, 1]) - np.cos(phi[:, 0] - phi[:, 1]))
    )
    pt[:, :2] *= np.where(y, 125 / mass, 125 / rng.permutation(mass))[:, None]
    jets = np.stack(
        [pt, eta, phi, rng.uniform(0, 5, shape), np.tile(np.arange(JETS) < 2, (count, 1))], 2
    )
    jets[np.arange(JETS) >= rng.integers(2, JETS + 1, (count, 1))] = np.nan
    event = [rng.exponential(30, count), rng.uniform(-np.pi, np.pi, count), rng.normal(size=count)]
    return shuffled(np.column_stack([*event, jets.reshape(count, -1)]), rng), y


def shuffled(X, rng):
    jets, order = X[:, 3:].reshape(len(X), JETS, FIELDS), rng.random((len(X), JETS)).argsort(1)
    return np.hstack([X[:, :3], np.take_along_axis(jets, order[..., None], 1).reshape(len(X), -1)])


@pytest.fixture(scope="module")
def model():
    return PairNetworkClassifier(OBJECTS, epochs=6, random_state=0).fit(*draw(3000, 0))


@pytest.fixture
def new():
    return draw(400, 1)[0]


def test_it_finds_a_resonance_among_the_pairs(model):
    X, y = draw(2000, 1)
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.9


def test_the_order_within_a_collection_changes_nothing(model, new, rng):
    assert_allclose(model.predict_proba(shuffled(new, rng)), model.predict_proba(new), atol=1e-5)


def test_the_other_events_change_only_the_rounding(model, new):
    assert_allclose(model.predict_proba(new[::-7]), model.predict_proba(new)[::-7], atol=1e-5)


def test_a_rotation_about_the_beam_and_reflections_change_nothing(model, new, rng):
    moved, phis = new.copy(), [own[2] for own in OBJECTS.values()]
    moved[:, phis] = rng.uniform(-9, 9, (len(new), 1)) - new[:, phis]
    moved[:, 4::FIELDS] *= -1
    assert_allclose(model.predict_proba(moved), model.predict_proba(new), atol=1e-4)


@pytest.mark.parametrize("pad", [0, -999])
def test_what_an_empty_slot_holds_changes_nothing(model, new, pad):
    assert_array_equal(model.predict_proba(np.nan_to_num(new, nan=pad)), model.predict_proba(new))


def test_more_empty_slots_change_nothing(model, new):
    def padded(X):
        return np.pad(X, ((0, 0), (0, FIELDS)), constant_values=np.nan)

    X, y = draw(3000, 0)
    more = OBJECTS | {"jets[5]": tuple(range(X.shape[1], X.shape[1] + FIELDS))}
    wider = clone(model).set_params(objects=more, epochs=1).fit(padded(X), y)
    wider.layers_ = model.layers_  # the noise of training goes by the slots
    assert_allclose(wider.predict_proba(padded(new)), model.predict_proba(new), atol=1e-5)


def test_absurd_and_partly_undefined_particles_get_finite_scores(model, new):
    for row, (column, value) in enumerate((c, v) for c in range(8) for v in (1e30, -1e30, np.nan)):
        new[row, 3:8] = 50, 1, 1, 1, 1
        new[row, column] = value
    new[-1] = np.nan
    assert np.isfinite(model.predict_proba(new)).all()


def test_a_stopped_training_goes_on_exactly(model, new, tmp_path, monkeypatch):
    def stop(fraction):
        if fraction == 0.5:
            raise KeyboardInterrupt

    monkeypatch.setenv(checkpoints.INTERVAL_VARIABLE, "0")
    with checkpoints.kept_in(tmp_path / "kept"):
        with pytest.raises(KeyboardInterrupt), progress.listening(stop):
            clone(model).fit(*draw(3000, 0))
        with progress.listening((reports := []).append):
            resumed = clone(model).fit(*draw(3000, 0))
    objects.save(tmp_path / "model", resumed)
    assert len(reports) == 3
    assert_array_equal(
        objects.load(tmp_path / "model").predict_proba(new), model.predict_proba(new)
    )


def test_the_architecture_of_stored_networks_stays():
    network = PairNetwork(9, (4,), 2, "silu", slots=3, slot_features=1, width=4)
    layers = [np.sin(np.arange(a * b, dtype=np.float32)).reshape(a, b) for a, b in network.shapes]
    row = 1 + np.cos(np.arange(28, dtype=np.float32))[None] / 2
    assert_allclose(
        spec.forward(network, spec.split_bias(layers), row), [[0.585058, 0.021081]], rtol=1e-4
    )


def test_auto_drops_its_plain_networks_only_for_a_collection():
    def names(declared):
        return [item.name for item in AutoClassifier(declared).recipe(10_000)]

    assert names(OBJECTS) == ["pair networks", "trees"]
    assert names({"a": (0, 1, 2), "b": (3, 4, 5)}) == ["pair networks", "networks", "trees"]
    assert names(None) == ["networks", "trees"]


def test_the_preset_needs_particles(toy_frame, tmp_path):
    frame = toy_frame[["DER_mass_vis", "DER_pt_h"]].assign(y=toy_frame.Label)
    with pytest.raises(InputError, match="at least two particles"):
        train(frame, tmp_path / "run", label="y", model="pairs")


@pytest.mark.slow
@parametrize_with_checks(
    [PairNetworkClassifier(random_state=0)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeating events changes the batches",
        **dict.fromkeys(
            ("check_methods_subset_invariance", "check_methods_sample_order_invariance"),
            "it scores in float32, which a test above allows for",
        ),
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
