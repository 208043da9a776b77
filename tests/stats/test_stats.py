import tracemalloc
from math import log, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from sigsift.errors import InputError
from sigsift.stats import cuts
from sigsift.stats.bootstrap import ams_interval, resampled_yields
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance, ams
from sigsift.stats.splits import held_out_share, stratified_folds
from sigsift.stats.weights import balanced


@pytest.fixture
def events(rng):
    labels = rng.random(2000) < 0.4
    scores = (1 / (1 + np.exp(-rng.normal(2.0 * labels - 1)))).round(3)
    return Scored.of(labels, scores, rng.lognormal(0, 0.6, 2000) * np.where(labels, 0.1, 5))


def test_ams_by_hand():
    assert ams(10, 0) == pytest.approx(sqrt(40 * log(2) - 20))
    assert ams(691.9886077, 410_999.8473) == pytest.approx(1.0790735, abs=1e-7)
    np.testing.assert_equal(ams([-1, 0, 1, 1], [5, 5, 0, -2], 0), [0, 0, np.nan, np.nan])
    assert ams(50, 1000, 0, 1e-9) == pytest.approx(ams(50, 1000, 0))


@given(
    st.floats(1, 1e3), st.floats(1, 1e4), st.floats(0.01, 0.5), st.floats(0, 10), st.floats(0, 99)
)
def test_ams_with_an_uncertain_background(s, raw, share, regulariser, variance):
    b, d2 = raw + regulariser, (share * raw) ** 2 + variance
    first = (s + b) * log((s + b) * (b + d2) / (b**2 + (s + b) * d2))
    second = b**2 / d2 * np.log1p(d2 * s / (b * (b + d2)))
    expected = sqrt(2 * (first - second))
    assert ams(s, raw, regulariser, share, variance) == pytest.approx(expected, rel=1e-4)


@given(st.lists(st.tuples(st.booleans(), st.integers(-2, 5), st.floats(0.1, 9)), min_size=1))
def test_curve_matches_brute_force_with_ties(rows):
    labels, scores, weights = map(np.array, zip(*rows, strict=True))
    curve = cuts.ams_curve(labels, scores, weights)
    assert len(curve.cut) == len(set(scores))
    for index, level in enumerate(np.unique(scores)[::-1]):
        kept = scores >= level
        np.testing.assert_array_equal(cuts.passes(scores, curve.cut[index]), kept)
        assert curve.selected_fraction[index] == kept.mean()
        expected = ams(weights[kept & labels].sum(), weights[kept & ~labels].sum())
        assert curve.ams[index] == pytest.approx(expected)


def test_a_cut_is_trusted_from_ten_effective_events_plus_one_unseen():
    curve = cuts.ams_curve(np.arange(60) < 10, -np.arange(60))
    np.testing.assert_array_equal(~np.isnan(curve.smoothed), curve.background >= 11)


def test_a_sample_that_has_run_out_counts_against_trust():
    samples = np.repeat([0, 1, 2], [10, 200, 5])
    curve = cuts.ams_curve(samples == 0, -np.arange(215), 1 + 19 * (samples == 2), samples=samples)
    assert curve.background[~np.isnan(curve.smoothed)][0] == 69  # b² ≥ 10 (b + 1 + 400)


def test_without_a_trusted_cut_everything_is_selected():
    few = Scored.of(["s", "b", "b"], [0.9, 0.5, 0.1])
    assert cuts.passes(few.scores, cuts.choose_cut(few, Significance())).all()


def test_a_fold_has_no_say_in_its_own_cut(events):
    folds = np.arange(2000) % 4
    order = np.arange(2000)
    order[folds == 0] = order[folds == 0][::-1]
    shuffled = Scored.of(events.labels[order], events.scores, events.weights[order])
    before, after = (cuts.cross_select(e, folds, Significance()) for e in (events, shuffled))
    assert 0 < before.mean() < 0.5
    assert (before == after)[folds == 0].all()


def test_cuts_separate_adjacent_float32_scores():
    scores = np.float32([0.5, np.nextafter(np.float32(0.5), 1)])
    assert cuts.passes(scores, cuts.cut_at_fraction(scores, 0.5)).tolist() == [False, True]


def test_auc_and_log_loss_match_scikit_learn(events):
    y, p, w = events.labels, events.scores, events.weights
    assert events.auc() == pytest.approx(metrics.roc_auc_score(y, p, sample_weight=w))
    assert events.log_loss() == pytest.approx(metrics.log_loss(y, p, sample_weight=balanced(w, y)))


@pytest.mark.parametrize("fixed_totals", [False, True])
def test_cell_bootstrap_matches_a_naive_one(fixed_totals, events, rng):
    selections = np.array([events.scores > 0.5, events.scores > 0.7])
    drawn = rng.poisson(1, (3000, 2000)) * events.weights
    ours = resampled_yields(events, selections, 3000, fixed_totals)
    for cells, side in zip(ours, (events.labels, ~events.labels), strict=True):
        naive = drawn @ (selections & side).T
        if fixed_totals:
            naive *= (events.weights @ side / (drawn @ side))[:, None]
        np.testing.assert_allclose(cells.mean(0), naive.mean(0), rtol=0.015)
        np.testing.assert_allclose(np.cov(cells.T), np.cov(naive.T), rtol=0.15)


def test_many_resamples_take_bounded_memory(events):
    selected = events.scores > 0.6
    tracemalloc.start()
    try:
        low, high = ams_interval(events, selected, Significance(), 100_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 120e6  # a count for each event would take 1.6 GB
    assert 0.7 * high < low < ams(*events.yields(selected)) < high


def test_splits_deal_out_each_stratum_evenly():
    strata = np.repeat([0, 1, 2], [101, 50, 1])
    folds = stratified_folds(strata, 5, 0, 0)
    assert all(np.ptp(np.bincount(folds[strata == k], minlength=5)) <= 1 for k in range(3))
    assert (folds != stratified_folds(strata, 5, 1, 0)).any()
    assert np.bincount(strata, held_out_share(strata, 0.2, 0)).tolist() == [20, 10, 0]


@pytest.mark.parametrize(
    ("labels", "scores", "weights", "message"),
    [
        ([0, 2], [0, 1], None, "Labels must"),
        ([0, 1], [0, np.nan], None, "finite score"),
        ([0, 1], [0, 1], [1], "shape"),
        ([0, 1], [0, 1], [1, np.inf], "must be finite"),
    ],
)
def test_bad_arrays_are_refused(labels, scores, weights, message):
    with pytest.raises(InputError, match=message):
        cuts.ams_curve(labels, scores, weights)
