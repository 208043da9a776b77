import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from sigsift import CNNTomekSampler, ResampledClassifier, Reweighter, RWOSampler
from sigsift.federation.resampling import _condensed, _nearest
from sigsift.trees import TreesClassifier

TREES = TreesClassifier(n_estimators=12, learning_rate=0.3)
SAMPLERS = [RWOSampler, CNNTomekSampler, Reweighter]


@pytest.fixture
def events(rng):
    """Columns: continuous, a category, partly undefined, and continuous but often exactly 0."""
    y = (rng.random(1000) < 0.2).astype(int)
    X = (rng.normal(size=(len(y), 4)) + y[:, None]).astype(np.float32)
    X[:, 1] = rng.integers(3, size=len(y))
    X[X[:, 1] == 0, 2:] = np.nan, 0
    return X, y, rng.uniform(0.5, 2, len(y))


@parametrize_with_checks(
    [ResampledClassifier(TREES, [CNNTomekSampler(), RWOSampler(balance=True)])],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Resamplers go by the counts of events."
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", SAMPLERS)
@pytest.mark.parametrize("balance", [False, True])
def test_totals_categories_and_undefined_values_are_kept(kind, balance, events):
    X, y, weights = kind(balance=balance, random_state=0).fit_resample(*events)
    totals = np.bincount(events[1], events[2])
    np.testing.assert_allclose(np.bincount(y, weights), totals.mean() if balance else totals)
    assert weights.min() > 0
    assert set(X[:, 1]) == {0, 1, 2}
    np.testing.assert_array_equal(np.isnan(X[:, 2]), X[:, 1] == 0)
    np.testing.assert_array_equal(X[:, 3] == 0, X[:, 1] == 0)


def test_a_copy_walks_by_the_error_of_the_mean_and_shares_its_parents_weight(rng):
    y = np.repeat([1, 0], [100, 3000])
    X = np.column_stack([rng.normal(size=len(y)), np.arange(len(y))]).astype(np.float32)
    weights = rng.uniform(1, 2, len(y))
    new, labels, shares = RWOSampler(random_state=0).fit_resample(X, y, weights)
    parents = new[:, 1].astype(int)
    assert np.bincount(labels).tolist() == [3000, 3000]
    np.testing.assert_array_equal(new[: len(X)], X)
    np.testing.assert_allclose(np.bincount(parents, shares), weights)
    steps = (new[:, 0] - X[parents, 0])[len(X) :]
    assert steps.std() == pytest.approx(X[:100, 0].std() / 10, rel=0.05)


def test_condensing_leaves_no_event_misclassified(rng):
    points, others = rng.normal(size=(600, 2)), rng.normal(2, size=(100, 2))
    kept = _condensed(points, np.arange(600), others)
    assert len(kept) < 200
    assert (_nearest(points[kept], points)[0] <= _nearest(others, points)[0]).all()


def test_a_tomek_link_loses_its_majority_event_and_the_weight_goes_next_door():
    X, y = np.array([[0.0], [7], [7.1], [-1], [1]]), np.array([0, 0, 1, 0, 0])
    new, labels, weights = CNNTomekSampler(random_state=0).fit_resample(X, y)
    assert new[labels == 0].max() <= 1
    assert np.bincount(labels, weights).tolist() == [4, 1]


@pytest.mark.parametrize("kind", SAMPLERS)
@pytest.mark.parametrize("y", [[0] * 9, [0] * 8 + [1], [0] * 5 + [1, 1, 2, 2]])
def test_identical_events_and_lone_ones_are_no_obstacle(kind, y):
    X = np.tile([0.5, np.nan], (9, 1))
    new, labels, weights = kind(balance=False, random_state=0).fit_resample(X, y)
    np.testing.assert_allclose(np.bincount(labels, weights), np.bincount(y))
    assert (new[:, 0] == 0.5).all()


@pytest.mark.parametrize("kind", SAMPLERS)
def test_balancing_is_undone_in_the_probabilities(kind, rng):
    y = (rng.random(4000) < 0.1).astype(int)
    X = rng.normal(size=(len(y), 1)) + y[:, None]
    model = ResampledClassifier(LogisticRegression(), [kind(balance=True)], random_state=0)
    assert model.fit(X, y).predict_proba([[0.5]])[0, 1] == pytest.approx(0.1, abs=0.02)
    assert model.estimator_.predict_proba([[0.5]])[0, 1] == pytest.approx(0.5, abs=0.05)
