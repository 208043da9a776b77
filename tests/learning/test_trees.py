import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks
from xgboost import XGBClassifier

from sigsift.errors import InputError
from sigsift.storage import objects
from sigsift.trees import TreesClassifier, TreesRegressor


@pytest.fixture
def events(rng):
    y = (rng.random(800) < 0.3).astype(int)
    X = (rng.normal(size=(len(y), 3)) + y[:, None]).astype(np.float32)
    X[::7, 0] = np.nan
    weights = rng.uniform(0.5, 2, len(y))
    return X, y, weights / weights.mean()


@parametrize_with_checks(
    [kind(n_estimators=12, learning_rate=0.3) for kind in (TreesClassifier, TreesRegressor)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": (
            "Weights are scaled to mean 1, so copies of an event count more against the penalties."
        )
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_scores_are_those_of_xgboost_itself(events):
    X, y, weights = events
    prior = np.average(y, weights=weights)
    peer = XGBClassifier(n_estimators=15, learning_rate=0.1, base_score=prior, n_jobs=1)
    np.testing.assert_allclose(
        TreesClassifier(n_estimators=15).fit(X, y, 1e-3 * weights).predict_proba(X),
        peer.fit(X, y, sample_weight=weights).predict_proba(X),
        atol=1e-5,
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_boosting_from_a_margin_continues_the_first_model(classes, events):
    X, y = events[0], np.digitize(events[0][:, 1] + events[1], [0.5, 1.5][: classes - 1])
    start = np.log(TreesClassifier(n_estimators=3, max_depth=2).fit(X, y).predict_proba(X))
    rest = TreesClassifier(n_estimators=3, max_depth=2).fit(X, y, base_margin=start)
    whole = TreesClassifier(n_estimators=6, max_depth=2).fit(X, y)
    np.testing.assert_allclose(rest.predict_proba(X, start), whole.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("metric", "name", "best"), [("auc-pr", "aucpr", np.argmax), ("loss", "logloss", np.argmin)]
)
def test_early_stopping_keeps_the_best_round(metric, name, best, events, tmp_path):
    model = TreesClassifier(patience=4, stop_metric=metric, random_state=0).fit(*events)
    curve = model.learning_curve_[f"validation {name}"]
    assert model.booster_.num_boosted_rounds() == best(curve) + 1 == len(curve) - 4
    objects.save(tmp_path / "trees", model)
    np.testing.assert_array_equal(
        objects.load(tmp_path / "trees").predict_proba(events[0]), model.predict_proba(events[0])
    )


@pytest.mark.parametrize(
    "settings", [{"n_estimators": 0}, {"subsample": 2}, {"stop_metric": "auc"}, {"gamma": -1}]
)
def test_bad_settings_are_named(settings, events):
    with pytest.raises(InputError, match=next(iter(settings))):
        TreesClassifier(**settings).fit(*events)
