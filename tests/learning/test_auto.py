"""The default model and its parts: object features, symmetries, conditioning and the blend."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import sigsift
from sigsift import WeightedScaler
from sigsift.errors import InputError
from sigsift.features.conditioning import Conditioner
from sigsift.features.objects import ObjectFeatures
from sigsift.kinematics import HIGGSML_FEATURES, HIGGSML_OBJECTS
from sigsift.learning.auto import AutoClassifier
from sigsift.learning.blending import Ingredient, blend_weights, fit_blend
from sigsift.networks import symmetry
from sigsift.storage import objects

ETAS, PHIS = ([c[i] for c in HIGGSML_OBJECTS.values() if c[i]] for i in (1, 2))


@pytest.fixture
def events(toy_frame):
    return toy_frame[list(HIGGSML_FEATURES)].replace(-999, np.nan)


def moved(events, angle, flip_y, flip_z):
    result = events.copy()
    result[PHIS], result[ETAS] = flip_y * (events[PHIS] + angle), flip_z * events[ETAS]
    return result


def test_pairs_of_a_case_solved_by_hand():
    declared = {"a": (0, 1, 2), "b": (3, 4, 5), "met": (6, None, 7)}
    row = [[30, 0, 0, 120, 0, np.pi, 30, np.pi / 3, 7]]
    features = ObjectFeatures(declared).fit(row)
    found = dict(zip(features.get_feature_names_out(), features.transform(row)[0], strict=True))
    expected = {"mass(a,b)": 120, "delta_r(a,b)": np.pi, "transverse_mass(a,met)": 30, "x8": 7}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("move", [(1.234, 1, 1), (0, -1, 1), (0, 1, -1)])
def test_the_trees_features_are_invariant(events, move):
    features = ObjectFeatures(HIGGSML_OBJECTS).fit(events)
    np.testing.assert_allclose(
        features.transform(moved(events, *move)), features.transform(events), 1e-4, 1e-3
    )


def test_copies_of_scaled_momenta_are_the_features_of_moved_events(events):
    features = ObjectFeatures(HIGGSML_OBJECTS, cartesian=True).fit(events)
    scaler = WeightedScaler().fit(features.transform(events))
    symmetry.respect(scaler, features.symmetry)
    images = symmetry.copies(
        scaler.transform(features.transform(events)), features.symmetry, symmetry.even_images(4)
    )
    for k, image in enumerate(images):
        other = moved(events, k * np.pi / 2, (-1) ** k, (-1) ** (k // 2))
        np.testing.assert_allclose(image, scaler.transform(features.transform(other)), atol=1e-4)


def test_random_moves_keep_products_and_cover_the_group(rng):
    inputs = np.tile(np.float32([1, 0, 0, 2, 3, 4, 5]), (4000, 1))
    keys = rng.integers(2**32, size=len(inputs), dtype=np.uint32)
    x1, y1, x2, y2, z1, z2, fixed = symmetry.randomly_moved(inputs, (2, 2), keys, np).T
    kept = [np.hypot(x1, y1), np.hypot(x2, y2), x1 * x2 + y1 * y2, z1 * z2, fixed]
    np.testing.assert_allclose(np.transpose(kept) - [1, 2, 0, 12, 5], 0, atol=1e-5)
    sectors = (np.arctan2(y1, x1) // (np.pi / 2) % 4) * 4 + 2 * (x1 * y2 > x2 * y1) + (z1 > 0)
    np.testing.assert_allclose(np.bincount(sectors.astype(int)), [250] * 16, rtol=0.25)


@pytest.mark.parametrize(
    ("declared", "message"),
    [({"a": (0, 1)}, "needs"), ({"a": (None, 1, 2)}, "needs"), ({"a": (0, 1, 99)}, "no column")],
)
def test_a_bad_object_is_refused(events, declared, message):
    with pytest.raises(InputError, match=message):
        ObjectFeatures(declared).fit(events)


def test_conditioning_keeps_order_tames_tails_and_flags_each_pattern_once(rng):
    X = np.sort(np.c_[rng.normal(size=(500, 2)), rng.lognormal(0, 3, (500, 2))], axis=0)
    X[:50, 2:], X[-1, 1] = np.nan, 1e12
    result = Conditioner(skip=1).fit_transform(X)
    np.testing.assert_array_equal(result[:, 0], X[:, 0].astype(np.float32))
    np.testing.assert_array_equal(result[:, 4:], np.isnan(X[:, 2:3]))
    assert (np.diff(result[50:], axis=0) >= 0).all()
    assert np.nanmax(result) < 30


def test_blend_weights_calibrate_and_drop_noise_but_keep_to_the_prior_on_few_events(rng):
    truth, noise = rng.normal(0, 2, (2, 50_000))
    y, ones = (rng.random(len(truth)) < expit(truth)).astype(int), np.ones(len(truth))
    margins, prior = np.array([truth / 0.8, noise])[..., None] * [0, 1], np.array([0.5, 0.5])
    assert blend_weights(margins, y, ones, prior) == pytest.approx([0.8, 0], abs=0.03)
    assert blend_weights(margins[:, :2], y[:2], ones[:2], prior) == pytest.approx(prior, abs=0.1)


def test_a_clearly_better_ingredient_wins_on_few_events(rng):
    truth, noise = rng.normal(0, 2, (2, 800))
    y = (rng.random(len(truth)) < expit(truth)).astype(int)
    margins = np.array([truth, 0.7 * truth + 0.5 * noise, 0.7 * truth + 0.5 * noise])[..., None] * [
        0,
        1,
    ]
    best, *others = blend_weights(margins, y, np.ones(len(y)), np.full(3, 1 / 3))
    assert best > 0.85 and sum(others) < 0.2


def test_an_ingredient_that_memorises_earns_no_weight(rng):
    X = rng.normal(size=(6000, 2))
    y = (rng.random(len(X)) < expit(2 * X[:, 0])).astype(int)
    ingredients = [
        Ingredient(str(model), FunctionTransformer(), model, 3, 0.5)
        for model in (LogisticRegression(), KNeighborsClassifier(1))
    ]
    honest, memorising = fit_blend(ingredients, X, y, np.ones(len(y)), 0)
    assert memorising.weight < 0.05 < 0.7 < honest.weight


def test_auto_learns_three_classes_and_survives_saving(rng, tmp_path):
    X = pd.DataFrame(rng.normal(size=(900, 3)), columns=["a", "b", "c"])
    y = np.array(["low", "middle", "high"])[np.digitize(X["a"], [-0.5, 0.5])]
    weights = rng.uniform(1, 3, 600)
    model = AutoClassifier(effort="quick", random_state=0).fit(X[:600], y[:600], weights)
    assert model.score(X[600:], y[600:]) > 0.9
    objects.save(tmp_path / "model", model)
    for same in (
        objects.load(tmp_path / "model"),
        clone(model).fit(X[:600], y[:600], weights * 64),
    ):
        np.testing.assert_array_equal(same.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("events", [10, 1000, 10**5, 10**8])
@pytest.mark.parametrize("effort", ["quick", "standard", "best"])
def test_the_recipe_is_valid_at_any_size(events, effort):
    for ingredient in AutoClassifier(HIGGSML_OBJECTS, effort=effort).recipe(events):
        ingredient.estimator.check()


@pytest.mark.parametrize("settings", [{"effort": "huge"}, {"epochs": 0}, {"device": "tpu"}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        AutoClassifier(**settings).check()


@pytest.mark.slow
def test_auto_is_accurate_and_calibrated_on_the_real_events(real_events, tmp_path):
    run = sigsift.train(real_events, tmp_path / "run", progress=False)
    assert 0.9345 <= run.metrics.auc < 0.945
    assert run.metrics.log_loss <= 0.325
    table = run.scores
    weights = table["weight"] / table.groupby("label")["weight"].transform("sum")
    bins = (table["score"] * 5).astype(int)
    excess = (weights * (table["label"] - table["score"])).groupby(bins).sum()
    assert (excess / weights.groupby(bins).sum()).abs().max() < 0.04


@parametrize_with_checks([ObjectFeatures(), Conditioner()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks(
    [AutoClassifier(effort="quick", random_state=0)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeating events changes the batches"
    },
)
def test_scikit_learn_conventions_of_auto(estimator, check):
    check(estimator)
