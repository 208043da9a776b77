import logging

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from toy_analysis import train

import sigsift
from sigsift import (
    CategoryRouter,
    CVBaggingClassifier,
    FederationClassifier,
    FederationRegressor,
    InputError,
    NetworkClassifier,
    ResampledClassifier,
    Reweighter,
    RWOSampler,
    UMAPRouter,
)
from sigsift.federation.experts import nearness
from sigsift.storage import objects
from sigsift.trees import TreesClassifier, TreesRegressor

VARIANTS = ["paper", "soft", "corrected", "averaged"]
TREES = {"n_estimators": 16, "max_depth": 3, "learning_rate": 0.4}
ROUTER = UMAPRouter(n_neighbors=10, steps=60, trials=3)


class SignRouter(CategoryRouter):
    """Two clusters for any events, where scikit-learn's have too many values for categories."""

    def place(self, X):
        return (X[:, [self.column_]] > 0).astype(np.float32)


def federation(expert=None, router=ROUTER, **settings):
    expert = TreesClassifier(**TREES) if expert is None else expert
    return FederationClassifier(expert, router, random_state=0, **settings)


@pytest.fixture
def events(rng):
    """Column 0 names one of three blobs, and the label's rule flips from blob to blob."""
    blob = np.arange(900) % 3
    X = np.column_stack([12 * blob, rng.normal(size=(900, 3))]).astype(np.float32)
    X[:, 2:] += 12 * np.eye(3)[blob, :2]
    return X, (X[:, 1] * (-1) ** blob + rng.normal(0, 0.2, 900) > 0).astype(int)


@parametrize_with_checks(
    [
        FederationClassifier(TreesClassifier(**TREES), SignRouter()),
        FederationRegressor(TreesRegressor(**TREES), SignRouter()),
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": (
            "Weights are scaled to mean 1, and a correction's trees draw subsamples of the rows."
        )
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_linear_experts_learn_what_one_of_them_cannot(events):
    model = federation(LogisticRegression(), variant="paper").fit(*events)
    assert model.score(*events) > 0.9 > 0.8 > LogisticRegression().fit(*events).score(*events)
    assert sum(expert.events for expert in model.experts_) == 900


@pytest.mark.parametrize("variant", VARIANTS)
def test_several_classes_of_which_each_cluster_lacks_one(variant, events):
    X, y = events[0], np.array(["a", "b", "c"])[(events[1] + np.arange(900)) % 3]
    model = federation(router=CategoryRouter(), variant=variant).fit(X, y)
    assert [len(expert.present) for expert in model.experts_] == [2, 2, 2]
    np.testing.assert_allclose(model.predict_proba(X).sum(1), 1)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("variant", VARIANTS)
def test_regression(variant, events):
    X = events[0]
    y = 50 + X[:, 1] * (1 + X[:, 0] / 12)
    model = FederationRegressor(TreesRegressor(**TREES), ROUTER, variant=variant, random_state=0)
    assert model.fit(X, y).score(X, y) > 0.9


def test_an_expert_is_the_estimator_fitted_on_its_category(events, rng):
    X, y, weights = events[0], rng.normal(size=900), rng.uniform(0.1, 3, 900)
    model = FederationRegressor(LinearRegression(), CategoryRouter(), variant="paper")
    alone = LinearRegression().fit(X[::3], y[::3], weights[::3])
    np.testing.assert_allclose(
        model.fit(X, y, weights).predict(X[::3]), alone.predict(X[::3]), atol=1e-4
    )


def test_nearness_falls_linearly_past_the_nearest_cluster():
    distances = np.array([[1.0, 2, 9], [4, 4, 5]])
    assert nearness(distances, 2).tolist() == [[1, 0.5, 0], [1, 1, 0.5]]
    assert nearness(distances, 0).tolist() == [[1, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize("resampler", [Reweighter(), RWOSampler(balance=True)])
def test_experts_share_one_scale_after_balancing(resampler, events):
    X, y, weights = *events, np.where(events[1], 1 + events[0][:, 0], 6)
    expert = ResampledClassifier(DummyClassifier(), [resampler])
    model = federation(expert, CategoryRouter(), variant="paper").fit(X, y, weights)
    shares = [np.average(y[blob::3], weights=weights[blob::3]) for blob in range(3)]
    np.testing.assert_allclose(model.predict_proba(X[:3])[:, 1], shares, rtol=1e-5)


@pytest.mark.parametrize("flaw", ["one class", "tiny", "no weight"])
def test_a_cluster_that_cannot_train_joins_the_nearest(flaw, events):
    (X, y), weights, last = events, np.ones(900), events[0][:, 0] == 24
    if flaw == "one class":
        y[last] = 1
    elif flaw == "tiny":
        X[np.flatnonzero(last)[3:], 0] = 12
    else:
        weights[last] = 0
    model = federation(router=CategoryRouter(), variant="paper").fit(X, y, weights)
    assert [expert.events for expert in model.experts_] == [300, 600]


def test_with_only_pure_clusters_one_expert_takes_all(events, caplog):
    X, y = events[0], events[0][:, 0] > 0
    with caplog.at_level(logging.INFO, "sigsift"):
        model = federation(router=CategoryRouter()).fit(X, y)
    assert "one expert takes all" in caplog.text
    assert (len(model.experts_), model.score(X, y)) == (1, 1)


def test_one_cluster_is_the_single_classifier(events):
    X, y = events
    X[:, 0] = 1
    model = federation(router=CategoryRouter(), variant="paper").fit(X, y)
    single = TreesClassifier(**TREES).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), single.predict_proba(X), atol=1e-6)


AWKWARD = {
    "no cluster": lambda X, y: (X[:30], y[:30]),
    "two events": lambda X, y: (X[:2], [0, 1]),
    "duplicate rows": lambda X, y: (np.repeat(X[:45], 20, axis=0), np.repeat(y[:45], 20)),
    "identical rows": lambda X, y: (X * 0, y),
    "constant and undefined columns": lambda X, y: (X * [1, 1, 0, np.nan], y),
    "noise points": lambda X, y: (X * np.where(np.arange(900) % 60, 1, -30)[:, None], y),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_events_and_new_ones_far_away_get_probabilities(case, events):
    X, y = AWKWARD[case](*events)
    model = federation().fit(X, y)
    far = np.array([[1e4, -1e4, 0, 0], [3e38, -3e38, 3e38, 1], [np.nan] * 4])
    np.testing.assert_allclose(model.predict_proba(np.vstack([X, far])).sum(1), 1)
    if case in ("no cluster", "two events", "identical rows"):
        assert len(model.experts_) == 1
    else:
        assert model.score(X, y) > 0.85


def test_bagging_and_the_federation_accept_each_other(events):
    X, y = pd.DataFrame(events[0], columns=["jets", "a", "b", "c"]), events[1]
    inner = federation(LogisticRegression(), CategoryRouter("jets"), variant="paper")
    outer = clone(inner).set_params(expert=CVBaggingClassifier(LogisticRegression(), folds=2))
    assert outer.fit(X, y).score(X, y) > 0.9
    bag = CVBaggingClassifier(inner, folds=2, random_state=0).fit(X, y)
    assert roc_auc_score(y, bag.oof_proba_[:, 1]) > 0.95


@pytest.mark.parametrize(
    "expert", [None, ResampledClassifier(TreesClassifier(**TREES), [RWOSampler()])]
)
def test_a_saved_federation_scores_the_same(expert, events, tmp_path):
    model = federation(expert).fit(*events)
    objects.save(tmp_path / "model", model)
    np.testing.assert_array_equal(
        objects.load(tmp_path / "model").predict_proba(events[0]), model.predict_proba(events[0])
    )


def test_the_search_keeps_the_router_that_validates_best(events):
    X, y = events
    model = federation(search_neighbors=(5, 15), search_min_dist=(0.5,))
    for validation in (None, (X[600:], y[600:])):
        best = max(model.fit(X[:600], y[:600], None, validation).search_, key=lambda r: r["merit"])
        assert [row["n_neighbors"] for row in model.search_] == [5, 15]
        assert (model.router_.n_neighbors, model.router_.min_dist) == (best["n_neighbors"], 0.5)
        assert model.global_.events == 600
    with pytest.raises(InputError, match="training events lack"):
        model.fit(X, y, validation=(X, y + 1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variant": "papr"}, "Did you mean 'paper'"),
        ({"variant": "corrected", "expert": LogisticRegression()}, "use variant='averaged'"),
        ({"router": CategoryRouter(), "search_neighbors": (5,)}, "Only a UMAP router"),
        ({"search_min_dist": (0.1, 3)}, "min_dist must"),
        ({"softness": -1}, "softness must"),
    ],
)
def test_bad_settings_are_named(settings, message, events):
    with pytest.raises(InputError, match=message):
        federation(**settings).fit(*events)


def test_shuffled_labels_teach_nothing(rng):
    X, y = rng.normal(size=(2000, 4)), rng.integers(2, size=2000)
    bag = CVBaggingClassifier(federation(), folds=2, random_state=0).fit(X, y)
    assert roc_auc_score(y, bag.oof_proba_[:, 1]) == pytest.approx(0.5, abs=0.04)


def test_the_papers_protocol_cuts_at_the_peak_of_the_validation_events(toy_frame, tmp_path):
    toy_frame.to_csv(path := tmp_path / "events.csv", index=False)
    parameters = TREES | {"variant": "paper", "resample": "rwo+cnn-tomek", "steps": 60, "trials": 2}
    run = sigsift.train(
        f"{path}:training", tmp_path / "run", model="federation", parameters=parameters, folds=1,
        validation=f"{path}:public", cut="peak", jobs=1, progress=False,
    )  # fmt: skip
    again, test = (run.evaluate(f"{path}:{s}", resamples=100_000) for s in ("public", "private"))
    assert run.metrics.biased and not test.biased
    assert again.ams == pytest.approx(run.metrics.ams)
    assert test.cut == run.cut and test.auc > 0.8
    assert test.ams_interval[0] < test.ams < test.ams_interval[1]
    page = (run.path / "report.html").read_text()
    assert "by cluster" in page and "by label" in page and "Purity" in page


@pytest.mark.slow
def test_scores_do_not_depend_on_the_jobs(events):
    one, two = (federation(n_jobs=n).fit(*events).predict_proba(events[0]) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("federation", {"expert": "mlp", "epochs": 30, "steps": 60, "resample": "rwo"}),
        ("per-category", {"expert": "melis", "hidden": "48,48", "epochs": 20}),
        ("per-category", {"patience": 5, "stop_metric": "auc-pr", "resample": "reweight"}),
        ("xgboost", {"resample": "cnn-tomek"}),
    ],
)
def test_the_presets_train_and_predict(model, parameters, toy_frame, tmp_path):
    run = sigsift.train(
        toy_frame.drop(columns=["KaggleSet", "KaggleWeight"]), tmp_path / "run", model=model,
        parameters=parameters, folds=2, jobs=1, progress=False,
    )  # fmt: skip
    assert run.metrics.auc > 0.6
    assert run.predict(toy_frame)["score"].between(0, 1).all()


@pytest.mark.slow
def test_ten_digits(real_data):
    shards = [dict(np.load(real_data / "mnist" / f"mnist_{n}.npz")) for n in (0, 6)]
    (X, y), new = [(s["images"].reshape(-1, 784)[:5000] / 255, s["labels"][:5000]) for s in shards]
    network = NetworkClassifier(hidden=(96,), epochs=15, standardise=False)
    model = federation(network, UMAPRouter(n_neighbors=15, min_dist=0.1, standardise=False))
    assert model.fit(X, y).score(*new) > 0.9
    assert model.router_.transform(new[0]).shape == (5000, 2)


@pytest.mark.slow
def test_the_default_keeps_up_with_xgboost_on_the_real_events(real_events, tmp_path):
    ours, plain = (
        sigsift.train(real_events, tmp_path / model, model=model, jobs=1, progress=False).metrics
        for model in ("federation", "xgboost")
    )
    assert plain.auc - 0.001 <= ours.auc < 0.945
    assert ours.log_loss < plain.log_loss


def test_a_run_says_how_far_its_members_clusters_agree(toy_frame, tmp_path):
    frame = toy_frame.drop(columns=["KaggleSet", "KaggleWeight"])

    def stability(name, **parameters):
        run = train(frame, tmp_path / name, model="per-category", parameters=TREES | parameters)
        return run.metrics.router_stability

    assert stability("by jets") == {"experts": [4, 4], "adjusted_rand": 1, "least_adjusted_rand": 1}
    assert stability("one expert", min_events=5000) == {}
