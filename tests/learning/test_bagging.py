import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from sigsift import CVBaggingClassifier, CVBaggingRegressor, InputError, ams, ams_curve

SPLITS = ["stratified", "event-id"]


@pytest.fixture
def events(rng):
    y = (rng.random(1200) < 0.3).astype(int)
    X = (rng.normal(size=(len(y), 3)) + y[:, None]).astype(np.float32)
    return X, y, rng.uniform(0.5, 2, len(y)) * np.where(y, 0.1, 5)


def bag(estimator=None, **settings):
    settings = {"folds": 3, "repeats": 2, "random_state": 0} | settings
    return CVBaggingClassifier(LogisticRegression() if estimator is None else estimator, **settings)


@parametrize_with_checks(
    [
        CVBaggingClassifier(LogisticRegression(), folds=2),
        CVBaggingRegressor(DecisionTreeRegressor(), folds=2),
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": (
            "Copies of an event fall into different folds, where one weighted event can't."
        )
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("split", SPLITS)
def test_out_of_fold_scores_match_a_loop_by_hand(events, split):
    X, y, w = events
    fitted, expected = bag(split=split).fit(X, y, w), np.zeros(len(y))
    for folds in fitted.folds_:
        for held in (folds == fold for fold in range(3)):
            balanced = w[~held] / np.bincount(y[~held], w[~held])[y[~held]]
            model = LogisticRegression().fit(X[~held], y[~held], balanced / balanced.mean())
            expected[held] += model.predict_proba(X[held])[:, 1] / 2
    assert_allclose(fitted.oof_proba_[:, 1], expected, atol=1e-4)


def test_a_regressors_out_of_fold_values_match_a_loop_by_hand(events):
    X, _, w = events
    target = X[:, 0] ** 2 + X[:, 1]
    fitted = CVBaggingRegressor(Ridge(), folds=3, random_state=0).fit(X, target, w)
    for held in (fitted.folds_[0] == fold for fold in range(3)):
        model = Ridge().fit(X[~held], target[~held], w[~held] / w[~held].mean())
        assert_allclose(fitted.oof_prediction_[held], model.predict(X[held]), atol=1e-4)


def test_all_members_of_a_stratified_bag_score_new_events(events):
    X, y, w = events
    fitted = bag().fit(X, y, w)
    members = [member.predict_proba(X + 1) for member in fitted.estimators_]
    assert len(members) == 6
    assert_allclose(fitted.predict_proba(X + 1), np.mean(members, 0), atol=1e-6)


@pytest.mark.parametrize("ids", [None, np.arange(1200) * 7])
def test_split_by_id_no_member_scores_its_own_events(events, ids):
    X, y, w = events
    fitted = bag(ExtraTreeClassifier(), split="event-id").fit(X, y, w, event_id=ids)
    assert_array_equal(fitted.predict_proba(X, event_id=ids), fitted.oof_proba_)


def test_ids_given_to_fit_are_needed_to_predict(events):
    fitted = bag(split="event-id").fit(*events, event_id=np.arange(1200))
    with pytest.raises(InputError, match="event_id"):
        fitted.predict(events[0])


def test_folds_are_stratified_and_depend_on_the_seed_but_not_the_model(events):
    folds = bag().fit(*events).folds_
    assert_array_equal(bag(DecisionTreeClassifier(max_depth=1)).fit(*events).folds_, folds)
    assert (bag(random_state=1).fit(*events).folds_ != folds).any()
    assert (folds[0] != folds[1]).any()
    assert all(np.ptp(np.bincount(folds[0, events[1] == label])) <= 1 for label in (0, 1))


def test_scores_are_the_same_for_any_number_of_jobs(events):
    one, two = (bag(ExtraTreeClassifier(max_depth=5), n_jobs=n).fit(*events) for n in (1, 2))
    assert_array_equal(one.oof_proba_, two.oof_proba_)
    assert_array_equal(one.predict_proba(events[0]), two.predict_proba(events[0]))


@pytest.mark.parametrize("factors", [(1e-6, 1e-6), (1234.5, 1234.5), (3.0, 0.07)])
def test_the_scale_of_a_classs_weights_changes_no_score(events, factors):
    X, y, w = events
    scaled = bag().fit(X, y, w * np.array(factors)[y])
    assert_array_equal(scaled.oof_proba_, bag().fit(X, y, w).oof_proba_)


@pytest.mark.parametrize("split", SPLITS)
def test_a_model_that_memorises_learns_nothing_from_shuffled_labels(events, rng, split):
    X, y, w = events
    X = rng.permutation(X)
    fitted = bag(DecisionTreeClassifier(), split=split).fit(X, y, w)
    assert roc_auc_score(y, fitted.oof_proba_[:, 1], sample_weight=w) == pytest.approx(
        0.5, abs=0.06
    )
    assert roc_auc_score(y, fitted.estimators_[0].predict_proba(X)[:, 1]) > 0.75


def test_a_pipeline_is_fitted_within_each_fold_and_sees_column_names(events):
    X, y, w = events
    frame, names = pd.DataFrame(X, columns=["a", "b", "c"]), np.array(["b", "s"])[y]
    fitted = bag(make_pipeline(StandardScaler(), LogisticRegression())).fit(frame, names, w)
    scaler = fitted.estimators_[0][0]
    assert list(scaler.feature_names_in_) == ["a", "b", "c"]
    assert not np.allclose(scaler.mean_, fitted.estimators_[1][0].mean_)
    assert np.mean(fitted.predict(frame) == names) > 0.75
    assert_allclose(fitted.oof_proba_, bag().fit(X, y, w).oof_proba_, atol=0.02)
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(frame[["c", "b", "a"]])


def test_bags_nest(events):
    fitted = bag(bag(repeats=1), repeats=1).fit(*events)
    assert [len(inner.oof_proba_) for inner in fitted.estimators_] == [800] * 3
    assert roc_auc_score(events[1], fitted.oof_proba_[:, 1]) > 0.85


def test_ams_by_repeats_follows_the_growing_bag(events):
    X, y, w = events
    model = ExtraTreeClassifier(max_depth=5)
    steps = bag(model, repeats=3).fit(X, y, w).ams_by_repeats(y, w)
    assert len(steps) == 3
    assert_array_equal(bag(model, repeats=2).fit(X, y, w).ams_by_repeats(y, w), steps[:2])
    fitted = bag().fit(X, y, w)
    peak = np.nanmax(ams_curve(y, fitted.oof_proba_[:, 1], w).ams)
    assert 1.5 * ams(w @ y, w @ (1 - y)) < fitted.ams_by_repeats(y, w)[-1] < peak


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"folds": 1}, "2 folds"), ({"repeats": 0}, "1 repeat"), ({"split": "id"}, "split")],
)
def test_bad_settings_are_named(events, settings, message):
    with pytest.raises(InputError, match=message):
        bag(**settings).fit(*events)
