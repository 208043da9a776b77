"""An event's candidate rows are never on both sides of a split, however deep it lies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import sigsift
from sigsift import CVBaggingClassifier, InputError, NetworkClassifier, TreesClassifier
from sigsift.learning.blending import Ingredient, fit_blend
from sigsift.stats.signs import unsigned
from sigsift.stats.splits import held_out_share, stratified_folds

SPLITS = ["stratified", "event-id"]
ROWS = 4  # of each event


@pytest.fixture
def noise(rng):
    """Near copies of each event, shuffled, whose label can only be learned by heart."""
    events = rng.permutation(np.arange(500).repeat(ROWS))
    X = rng.normal(size=(500, 6))[events] + rng.normal(0, 1e-4, (len(events), 6))
    return X.astype(np.float32), rng.integers(2, size=500)[events], 7 * events + 10**12


class Witness(ClassifierMixin, BaseEstimator):
    """Knows each row's event from column 0, and fails on being given or asked about a part of one."""

    def __init__(self, strangers_only=True):
        self.strangers_only = strangers_only

    def fit(self, X, y, sample_weight=None, groups=None):
        self.classes_, self.events_ = np.unique(y), np.unique(X[:, 0])
        pairs = np.unique(np.column_stack([X[:, 0], groups]), axis=0)
        assert len(pairs) == len(self.events_) == len(np.unique(groups))
        return self

    def predict_proba(self, X):
        assert not (self.strangers_only and np.isin(X[:, 0], self.events_).any())
        return np.full((len(X), 2), 0.5)


def witnessed(noise):
    X, y, ids = noise
    return np.column_stack([ids % 10**12, X]).astype(np.float32), y, ids


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-9, 9)), max_size=60), st.integers(0, 9))
def test_splits_keep_groups_whole_and_ignore_distinct_ones(rows, seed):
    strata, groups = np.array(rows, np.int64).reshape(-1, 2).T
    distinct = np.random.default_rng(seed).permutation(len(rows))
    for split in (
        lambda groups: stratified_folds(strata, 3, 1, seed, groups),
        lambda groups: held_out_share(strata, 0.4, seed, groups),
    ):
        assert len(set(zip(groups, split(groups), strict=True))) == len(set(groups))
        assert_array_equal(split(distinct), split(None))


def test_events_with_a_signal_candidate_are_dealt_out_evenly():
    groups = np.arange(100).repeat(3)
    signal = (np.arange(300) % 3 == 2) & (groups < 10)
    folds = stratified_folds(signal.astype(int), 5, 0, 0, groups)
    assert np.bincount(folds[signal]).tolist() == [2] * 5
    assert np.bincount(folds).tolist() == [60] * 5


@pytest.mark.parametrize("split", SPLITS)
def test_a_bag_learns_nothing_from_noise_with_candidates(noise, split):
    X, y, ids = noise
    bag = CVBaggingClassifier(DecisionTreeClassifier(), split=split, random_state=0)
    assert roc_auc_score(y, bag.fit(X, y).oof_proba_[:, 1]) > 0.9
    for event_id in (ids, np.column_stack([ids % 5, ids // 5])):
        scores = bag.fit(X, y, event_id=event_id).oof_proba_[:, 1]
        assert roc_auc_score(y, scores) == pytest.approx(0.5, abs=0.07)
    with pytest.raises(InputError, match="Leave out groups"):
        bag.fit(X, y, event_id=ids, groups=ids)


@pytest.mark.parametrize("split", SPLITS)
def test_a_bag_within_a_bag_keeps_events_whole(noise, split):
    X, y, ids = witnessed(noise)
    inner = CVBaggingClassifier(make_pipeline(FunctionTransformer(), Witness()), split=split)
    CVBaggingClassifier(inner, folds=2).fit(X, y, event_id=ids)


@pytest.mark.parametrize(
    "model",
    [
        TreesClassifier(n_estimators=30, learning_rate=0.3, patience=30),
        NetworkClassifier(hidden=(64, 64), epochs=30, learning_rate=0.01, patience=30),
    ],
    ids=["trees", "network"],
)
def test_early_stopping_sees_no_gain_on_noise(noise, model):
    X, y, ids = noise
    bag = CVBaggingClassifier(model, folds=2, random_state=0)

    def best_loss(**ids):
        curves = bag.fit(X, y, **ids).estimators_[0].learning_curve_
        return min(curve.min() for name, curve in curves.items() if "validation" in name)

    assert best_loss() < 0.6
    assert best_loss(event_id=ids) > 0.65


@pytest.mark.parametrize("rare", [False, True])
def test_a_blend_is_weighed_on_events_that_its_parts_never_saw(noise, rare):
    X, y, ids = witnessed(noise)
    y = (np.arange(len(y)) < 39).astype(int) if rare else y
    ingredients = [Ingredient("witness", FunctionTransformer(), Witness(), 3, 1.0)]
    fit_blend(ingredients, X, y, np.ones(len(y)), 0, ids)


def test_auto_hands_the_groups_to_its_blend(noise):
    class Auto(sigsift.AutoClassifier):
        def recipe(self, events):
            return [Ingredient("witness", FunctionTransformer(), Witness(), 2, 1.0)]

    X, y, ids = witnessed(noise)
    Auto().fit(X, y, groups=ids)


def test_a_federation_searches_on_other_events_and_tells_its_experts(noise):
    X, y, ids = witnessed(noise)
    router = sigsift.UMAPRouter(steps=5, trials=1, max_events=200)
    federation = sigsift.FederationClassifier(Witness(), router, search_neighbors=(5, 10))
    assert len(federation.fit(X, y, groups=ids).search_) == 2


def test_resampled_rows_stay_in_their_events(noise):
    X, _, ids = witnessed(noise)
    resamplers = [sigsift.CNNTomekSampler(), sigsift.RWOSampler(), sigsift.Reweighter()]
    sigsift.ResampledClassifier(Witness(), resamplers).fit(X, ids % 5 == 0, groups=ids)


@pytest.mark.slow
def test_a_rows_mean_sign_does_not_echo_its_events(rng):
    events = np.arange(400).repeat(60)
    X, weights = rng.normal(size=(400, 4))[events], rng.choice([-1.0, 1, 1, 1], 400)[events]

    def echo(groups):
        sizes = unsigned(X, np.zeros(len(X)), weights, 0, groups)
        return sizes[weights > 0].mean() - sizes[weights < 0].mean()

    assert echo(None) > 0.4
    assert abs(echo(events)) < 0.1
