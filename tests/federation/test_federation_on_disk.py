"""A Federation, and a bag of them, on events that stay on disk."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sigsift import CategoryRouter, FederationClassifier, InputError, TreesClassifier
from sigsift.federation.streaming import check_streamable, thinned
from sigsift.folds import Split
from sigsift.learning.members import fit_member, set_up
from sigsift.storage import disk_rows, objects

COUNT = 1200
TREES = TreesClassifier(n_estimators=4)


@pytest.fixture
def events(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(disk_rows, "_CHUNK_BYTES", 2000)
    X = rng.normal(size=(COUNT, 3)).astype(np.float32)
    X[:, 0] = rng.integers(2, size=COUNT)
    on_disk = disk_rows.DiskRows(tmp_path / "rows", 3)
    on_disk.append(X)
    return X, on_disk, (X[:, 1] + rng.normal(size=COUNT) > 0).astype(np.int8)


def member(estimator, X, y, groups=None, **options):
    problem = set_up(
        estimator, X, y, np.ones(COUNT), Split("stratified", 2, 1, 0),
        strata=y, keys=np.zeros(COUNT, int), groups=groups, classes=2, **options,
    )  # fmt: skip
    return fit_member(problem, 0)


def test_a_view_reads_like_the_rows_that_it_shows(events):
    X, on_disk, y = events
    mask = (y == 1) & (np.arange(COUNT) > 500)  # which leaves whole chunks empty
    view, shown = on_disk.view(mask), X[mask]
    assert_array_equal(view[np.array([40, 3, 200])], shown[[40, 3, 200]])
    assert_array_equal(view.view(shown[:, 0] == 1)[:, 2], shown[shown[:, 0] == 1, 2])


@pytest.mark.parametrize("variant", ["paper", "corrected"])
def test_a_member_scores_alike_from_disk_and_from_memory(variant, events):
    X, on_disk, y = events
    federation = FederationClassifier(TREES, CategoryRouter(), variant=variant)
    memory, disk = (member(federation, rows, y, score_own=True) for rows in (X, on_disk))
    assert_allclose(disk.held_out, memory.held_out, atol=1e-5)
    assert_allclose(disk.own, memory.own, atol=1e-5)


def test_every_part_loads_whole_events_within_the_bound(events):
    class Noting(TreesClassifier):
        def fit(self, X, y, sample_weight=None, groups=None):
            self.sizes_ = np.unique(groups, return_counts=True)[1]
            return super().fit(X, y, sample_weight)

    _, on_disk, y = events
    router = CategoryRouter()
    federation = FederationClassifier(
        Noting(n_estimators=2), router, variant="averaged", softness=100
    )  # so soft that each expert has all rows
    fitted = member(federation, on_disk, y, np.arange(COUNT) // 3, most_loaded=200).estimator
    for part in (fitted.global_, *fitted.experts_):
        assert_array_equal(part.estimator.sizes_, np.full(66, 3))


def test_rows_within_the_bound_all_stay():
    for groups in (None, np.array([7, 2, 7, 5])):
        assert_array_equal(thinned(4, groups, 4, 0), np.arange(4))


def test_a_search_is_refused_on_disk(events):
    _, on_disk, y = events
    searching = FederationClassifier(search_neighbors=(5, 10))
    with pytest.raises(InputError, match="without a search"):
        check_streamable(searching)
    with pytest.raises(InputError, match="in memory"):
        searching.fit(on_disk, y)


def test_a_machine_that_cannot_see_the_events_says_so(events):
    _, on_disk, y = events
    on_disk.path.unlink()
    with pytest.raises(InputError, match="Set TMPDIR"):
        member(FederationClassifier(TREES, CategoryRouter()), on_disk, y)


def test_equal_trainings_give_equal_bytes(events):
    X, _, y = events
    assert objects.dumps(member(TREES, X, y)) == objects.dumps(member(TREES, X, y))
