import logging
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

from sigsift import CategoryRouter, InputError, UMAPRouter
from sigsift.federation.clustering import outline, search_clusters
from sigsift.federation.graph import BETWEEN_CLASSES, attraction_curve, fuzzy_graph
from sigsift.kinematics import HIGGSML_FEATURES, HIGGSML_UNDEFINED


def tiny(**settings):
    return UMAPRouter(**{"n_neighbors": 10, "steps": 60, "trials": 3, "random_state": 0} | settings)


@pytest.fixture
def blobs(rng):
    blob = np.arange(600) % 3
    return (rng.normal(size=(600, 4)) + 12 * np.eye(4)[blob]).astype(np.float32), blob


@pytest.fixture(scope="module")
def umap():
    with warnings.catch_warnings(action="ignore"):  # it misses TensorFlow
        return pytest.importorskip("umap.umap_")


@pytest.fixture(scope="module")
def real(real_events):
    """A default router, 2,000 real events that it was fitted on, and others."""
    frame = pd.read_csv(real_events, nrows=8000)
    X = frame[list(HIGGSML_FEATURES)].replace(HIGGSML_UNDEFINED, np.nan).to_numpy(np.float32)
    y = (frame["Label"] == "s").to_numpy(int)
    return UMAPRouter(random_state=0).fit(X[:2000], y[:2000]), X[:2000], y[:2000], X[2000:]


def test_blobs_become_clusters_for_old_and_new_events(blobs):
    X, blob = blobs
    router = tiny().fit(X)
    assert adjusted_rand_score(blob, router.predict(X)) > 0.9
    assert np.mean(router.predict(X + 0.1) == router.predict(X)) > 0.95
    gaps = np.linalg.norm(router.transform(X)[:, None] - router.anchors_, axis=2)
    np.testing.assert_allclose(router.distances(X).min(1), gaps.min(1), atol=1e-4)
    assert set(router.clustering_) == {"min_cluster_size", "min_samples", "dbcv"}


def test_the_seed_decides_the_map_and_the_dimension_is_a_setting(blobs):
    maps = [tiny(dimensions=3, random_state=seed).fit_transform(*blobs) for seed in (0, 0, 1)]
    assert maps[0].shape == (600, 3)
    assert np.array_equal(maps[0], maps[1]) and not np.array_equal(maps[0], maps[2])


def test_too_few_distinct_events_give_one_cluster_and_a_notice(blobs, caplog):
    with caplog.at_level(logging.INFO, "sigsift"):
        router = tiny().fit(np.ones((60, 4)), np.arange(60) % 2)
    assert "found no clusters" in caplog.text
    assert not router.predict(blobs[0]).any()


def test_noise_is_not_stored_and_so_goes_to_the_nearest_cluster(rng):
    points = np.vstack([rng.normal(size=(200, 2)), rng.normal(20, size=(200, 2)), [[-90, 70]]])
    labels = search_clusters(points, 4, 0)[0]
    chosen = outline(points, labels, 20)
    assert labels[-1] == -1
    assert (len(chosen), set(labels[chosen])) == (20, {0, 1})


def test_the_graph_is_symmetric_and_weak_between_classes(rng):
    points, classes = rng.normal(size=(300, 3)), np.arange(300) % 2
    graph = fuzzy_graph(points, 15, classes)
    across = classes[graph.row] != classes[graph.col]
    np.testing.assert_allclose(graph.toarray(), graph.toarray().T)
    np.testing.assert_allclose(graph.toarray().max(1), 1)
    assert graph.data[across].mean() < 3 * BETWEEN_CLASSES * graph.data[~across].mean()


def test_categories_go_by_name_and_an_unseen_one_goes_to_the_nearest():
    router = CategoryRouter("jets").fit(pd.DataFrame({"x": 0.5, "jets": [2, 0, np.nan, 1]}))
    new = pd.DataFrame({"x": 0.5, "jets": [np.nan, 0, 1, 2, 7, -3]})
    assert router.predict(new).tolist() == [0, 1, 2, 3, 3, 1]


@pytest.mark.parametrize(
    ("router", "message"),
    [
        (CategoryRouter(0), "past the limit of 50"),
        (CategoryRouter("jets"), "no column 'jets'"),
        (UMAPRouter(min_dist=2), "min_dist must"),
        (UMAPRouter(dimensions=0), "dimensions must"),
    ],
)
def test_bad_settings_are_named(router, message, blobs):
    with pytest.raises(InputError, match=message):
        router.fit(*blobs)


def test_labels_of_another_length_are_refused(blobs):
    with pytest.raises(ValueError, match="inconsistent numbers"):
        tiny().fit(blobs[0], np.arange(700) % 2)


@pytest.mark.slow
@parametrize_with_checks(
    [tiny(steps=10, trials=1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Copies of an event are its neighbours."
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_the_graph_is_that_of_umap_learn(umap, rng):
    points, classes = rng.normal(size=(500, 5)).astype(np.float32), rng.integers(2, size=500)
    distances, others = NearestNeighbors(n_neighbors=20).fit(points).kneighbors(points)
    distances[:, 0] = 0
    theirs = umap.fuzzy_simplicial_set(
        points, 20, None, "euclidean", knn_indices=others, knn_dists=distances
    )[0]
    np.testing.assert_allclose(fuzzy_graph(points, 20).toarray(), theirs.toarray(), atol=1e-3)
    theirs = umap.discrete_metric_simplicial_set_intersection(theirs, classes, far_dist=5.0)
    ours = fuzzy_graph(points, 20, classes)
    np.testing.assert_allclose(ours.toarray(), theirs.toarray(), atol=1e-3)
    np.testing.assert_allclose(attraction_curve(0.95), umap.find_ab_params(1, 0.95), rtol=1e-3)


@pytest.mark.slow
def test_the_map_is_about_as_trustworthy_as_that_of_umap_learn(umap, real):
    router, X, y, _ = real
    points = router.scaler_.transform(X)
    with warnings.catch_warnings(action="ignore"):
        peer = umap.UMAP(50, min_dist=0.95, random_state=0, n_jobs=1).fit_transform(points, y)
    ours, theirs = (trustworthiness(points, m, n_neighbors=15) for m in (router.transform(X), peer))
    assert ours > theirs - 0.03


@pytest.mark.slow
def test_routing_agrees_with_approximate_predict(real):
    import hdbscan

    router, X, _, new = real
    settings = {key: router.clustering_[key] for key in ("min_cluster_size", "min_samples")}
    peer = hdbscan.HDBSCAN(prediction_data=True, core_dist_n_jobs=1, **settings)
    peer.fit(router.transform(X).astype(float))
    theirs = hdbscan.approximate_predict(peer, router.transform(new))[0]
    agreement = adjusted_rand_score(theirs[theirs >= 0], router.predict(new)[theirs >= 0])
    assert router.n_clusters_ > 1 and np.count_nonzero(theirs >= 0) > 1000  # others are noise
    assert agreement > 0.99
