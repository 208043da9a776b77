"""How one estimator fits another: seeds, weights, and scikit-learn's configuration."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import sigsift
from sigsift import CVBaggingClassifier, NetworkClassifier, TreesClassifier
from sigsift.estimator import fit_weighted, fresh, probabilities
from sigsift.learning.blending import Ingredient, fit_blend
from sigsift.storage import objects

NETWORK = {"hidden": (6,), "epochs": 2, "activation": "lwta", "optimizer": "sgd"}


@pytest.fixture
def events(rng):
    y = rng.integers(2, size=300)
    X = rng.normal(y[:, None], 1, (300, 3))
    weights = np.exp(X[:, 0] * (1 - y))
    return X, y, weights / weights.mean()


def test_a_new_part_moves_no_other_parts_seed():
    trees = ("trees", TreesClassifier())
    alone, later = (Pipeline([*more, trees]) for more in ([], [("a", sigsift.UMAPRouter())]))
    assert fresh(alone, 1)[-1].random_state == fresh(later, 1)[-1].random_state
    assert len({fresh(later, seed)[n].random_state for seed in (1, 2) for n in (0, 1)}) == 4
    experts = (TreesClassifier(), NetworkClassifier(), None)
    assert len({fresh(sigsift.FederationClassifier(e), 1).random_state for e in experts}) == 1


def test_the_order_of_a_blends_ingredients_moves_no_seed(events):
    trees = TreesClassifier(n_estimators=1)
    ingredients = [Ingredient(name, FunctionTransformer(), trees, 2, 0.5) for name in "ab"]
    forward, backward = (
        {p.name: [e.random_state for e in p.estimators] for p in fit_blend(order, *events, 0)}
        for order in (ingredients, ingredients[::-1])
    )
    assert forward == backward
    assert len({*forward["a"], *forward["b"]}) == 4


def test_an_idle_resampler_moves_no_seed(events):
    X, y = events[0], np.arange(300) % 5 == 0
    alone, later = (
        sigsift.ResampledClassifier(LogisticRegression(), [*more, sigsift.RWOSampler()], 0).fit(
            X, y
        )
        for more in ([], [sigsift.Reweighter(balance=False)])
    )
    assert_array_equal(alone.predict_proba(X), later.predict_proba(X))


class Wrapper(ClassifierMixin, BaseEstimator):
    """A user's own, which knows nothing of routing."""

    def fit(self, X, y, **params):
        self.inner_, self.classes_ = LogisticRegression().fit(X, y, **params), np.unique(y)
        return self

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)


def searched(estimator, **options):
    return GridSearchCV(estimator, {}, **{"cv": 2} | options)


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


LOGISTIC, BOOSTED = LogisticRegression(), AdaBoostClassifier(n_estimators=3, random_state=0)
PASSING = make_pipeline(FunctionTransformer(), BOOSTED)
EQUIVALENTS = {
    "search": (searched(LOGISTIC), LOGISTIC),
    "search of a pipeline": (searched(scaled(LOGISTIC), scoring="roc_auc"), scaled(LOGISTIC)),
    "pipeline of a search": (scaled(searched(LOGISTIC)), scaled(LOGISTIC)),
    "search of a search": (searched(searched(scaled(LOGISTIC))), scaled(LOGISTIC)),
    "search of steps": (
        GridSearchCV(scaled(LOGISTIC), {"logisticregression": [LogisticRegression(C=0.1)]}, cv=2),
        scaled(LogisticRegression(C=0.1)),
    ),
    "several scores": (searched(LOGISTIC, scoring=["roc_auc", "f1"], refit="f1"), LOGISTIC),
    "search of ours": (searched(TreesClassifier(n_estimators=3)), TreesClassifier(n_estimators=3)),
    "no routing": (searched(BOOSTED), BOOSTED),
    "vote": (VotingClassifier([("a", scaled(LOGISTIC))], voting="soft"), scaled(LOGISTIC)),
    "one against the rest": (OneVsRestClassifier(LOGISTIC), LOGISTIC),
    "wrapper": (Wrapper(), LOGISTIC),
}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", EQUIVALENTS)
def test_weights_get_through_params(name, routing, events):
    with config_context(enable_metadata_routing=routing):
        ours, expected = (
            probabilities(fit_weighted(fresh(model, 0), *events), events[0], 2)
            for model in EQUIVALENTS[name]
        )
    assert_allclose(ours, expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
def test_weights_get_through_a_pipeline_that_refuses_routing(events):
    X = events[0]
    ours, expected = (fit_weighted(fresh(m, 0), *events) for m in (searched(PASSING), PASSING))
    assert_allclose(ours.predict_proba(X), expected.predict_proba(X))


def test_a_search_scores_under_the_weights_and_splits_by_event(events):
    X, y, weights = events
    groups = np.arange(300) // 3
    search = searched(make_pipeline(LOGISTIC), scoring="neg_log_loss", cv=GroupKFold(2))
    search = fit_weighted(fresh(search, 0), X, y, weights, groups)
    own, other = next(GroupKFold(2).split(X, y, groups))
    scores = LogisticRegression().fit(X[own], y[own], weights[own]).predict_proba(X[other])
    expected = -log_loss(y[other], scores, sample_weight=weights[other])
    assert search.cv_results_["split0_test_score"] == pytest.approx(expected)
    fit_weighted(fresh(searched(LOGISTIC, cv=KFold(2)), 0), X, y, weights, groups)


def test_a_routed_estimator_can_still_be_stored(events):
    objects.dumps(fit_weighted(fresh(OneVsRestClassifier(LOGISTIC), 0), *events))


@pytest.mark.parametrize("wrap", [lambda model: model, scaled, searched])
def test_what_takes_no_weights_gets_drawn_events_and_one_warning(wrap, events, caplog):
    X, y, _ = events
    CVBaggingClassifier(wrap(LOGISTIC), folds=2).fit(*events)
    assert not caplog.messages
    bag = CVBaggingClassifier(wrap(KNeighborsClassifier()), folds=2, balance=False, random_state=0)
    bag.fit(X, y, np.where(y, 1, 0.05))
    assert bag.oof_proba_[:, 1].mean() > 0.85
    (message,) = caplog.messages
    assert message.startswith("KNeighborsClassifier can't take weights")


TREES = TreesClassifier(n_estimators=3)
ROUTER = sigsift.UMAPRouter(steps=5, trials=1)
OURS = {
    "network": NetworkClassifier(**NETWORK),
    "regressor": sigsift.NetworkRegressor(**NETWORK, learning_rate=0.01),
    "pipeline": make_pipeline(sigsift.WeightedScaler(), NetworkClassifier(**NETWORK)),
    "bag": CVBaggingClassifier(scaled(NetworkClassifier(**NETWORK)), folds=2),
    "resampled": sigsift.ResampledClassifier(
        scaled(TREES), [sigsift.CNNTomekSampler(), sigsift.RWOSampler()]
    ),
    "federation": sigsift.FederationClassifier(scaled(TREES), ROUTER),
}


@pytest.mark.parametrize("frame", [np.asarray, lambda X: pd.DataFrame(X, columns=list("abc"))])
@pytest.mark.parametrize("name", OURS)
def test_pandas_output_changes_no_score(name, frame, events):
    X, y = frame(events[0]), events[1]

    def scores():
        model = fresh(OURS[name], 0).fit(X, y)
        return getattr(model, "predict_proba", model.predict)(X)

    expected = scores()
    with config_context(transform_output="pandas"):
        assert_array_equal(scores(), expected)


def test_a_bags_steps_may_rely_on_pandas_output(events):
    X, y = pd.DataFrame(events[0], columns=list("abc")), events[1]
    by_name = make_column_transformer(("passthrough", ["b"]))
    with config_context(transform_output="pandas"):
        bag = CVBaggingClassifier(make_pipeline(StandardScaler(), by_name, TREES)).fit(X, y)
    assert_array_equal(bag.predict_proba(X), bag.predict_proba(X.assign(a=0.0)))
