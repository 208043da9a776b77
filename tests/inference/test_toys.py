"""Toys and exact sums, against results that are known in closed form and against pyhf's toys."""

import numpy as np
import pyhf
import pytest
from scipy import optimize, stats
from workspaces import Oracle, counting, modifier, normsys, quietly

import sigsift
from sigsift.inference import toys
from sigsift.inference.ensembles import Toys
from sigsift.inference.model import Model
from sigsift.inference.profile import Profile

UNCERTAIN = counting(
    [2.0, 2.5], [3.0, 0.6], [4, 1], normsys("a", 1.3, 0.75), modifier("s", "shapesys", [0.5, 0.3])
)


def fitted(document, **options):
    return sigsift.fit(document, **{"jobs": 1, "progress": False} | options).metrics.fit["signal"]


def poisson_limit(count, background):
    def cls(signal):
        return stats.poisson.cdf(count, signal + background) / stats.poisson.cdf(count, background)

    return optimize.brentq(lambda signal: cls(signal) - 0.05, 1, 200)


@pytest.mark.parametrize("background", [0.01, 0.7, 3, 10])
@pytest.mark.parametrize("count", [0, 1, 2, 5, 12, 30])
def test_a_known_background_gives_the_poisson_results_by_default(background, count):
    found = fitted(counting([2.0], [background], [count]))
    seen = found["observed"]
    assert found["method"] == seen["method"] == "toys" and seen["toy_errors"]["limit"] == 0
    assert 2 * seen["limit"] == pytest.approx(poisson_limit(count, background), rel=1e-3)
    counts = stats.poisson.ppf(stats.norm.cdf([-2, -1, 0, 1, 2]), background)
    band = [poisson_limit(quantile, background) / 2 for quantile in counts]
    assert found["limit_band"] == pytest.approx(band, rel=1e-3)
    tail = stats.poisson.sf(count - 1, background)
    assert seen["significance"] == pytest.approx(max(stats.norm.isf(tail), 0), abs=1e-3)
    assert seen["mu"] == pytest.approx((count - background) / 2, abs=1e-4)


@pytest.mark.parametrize(
    ("count", "ends"), [(0, [0, 1.29]), (1, [0.37, 2.75]), (3, [1.10, 5.30]), (10, [6.78, 13.81])]
)
def test_the_interval_is_feldman_and_cousins(count, ends):
    """Their Table II, for no background (arXiv:physics/9711021)."""
    seen = fitted(counting([1.0], [1e-4], [count]))["observed"]
    assert seen["mu_interval"] == pytest.approx(ends, abs=0.04)


@pytest.mark.parametrize("count", [0, 2, 9, 60])
def test_reweighted_toys_reach_far_into_both_tails(count):
    """A nuisance that changes nothing forces toys, whose results must be the exact ones."""
    seen = fitted(counting([1.0], [9.0], [count], normsys("idle", 1, 1)))["observed"]
    errors = seen["toy_errors"]
    assert errors["limit"] < 0.02 * seen["limit"]
    assert seen["limit"] == pytest.approx(poisson_limit(count, 9), abs=4 * errors["limit"] + 0.01)
    significance = max(stats.norm.isf(stats.poisson.sf(count - 1, 9)), 0)
    assert seen["significance"] == pytest.approx(
        significance, abs=4 * errors["significance"] + 1e-3
    )


@pytest.mark.slow
def test_the_stated_errors_are_the_scatter_between_seeds():
    model = Model(UNCERTAIN)
    profile = Profile.of_data(model, model.observed)
    background = Profile.of_asimov(model, profile.background())
    for estimate in (
        lambda t: toys.limits(profile, background, t),
        lambda t: toys.significance(profile, t),
    ):
        found = [estimate(Toys(1000, seed)) for seed in range(16)]
        scatter = np.std([item.values[0] for item in found], ddof=1)
        assert 0.55 < scatter / np.mean([item.errors[0] for item in found]) < 1.7


def test_toys_follow_their_seed_and_not_the_number_of_cores():
    one, two, other = (
        fitted(UNCERTAIN, toys=1200, **own) for own in ({}, {"jobs": 2}, {"seed": 1})
    )
    assert one == two and one["limit"] != other["limit"]


@pytest.mark.slow
def test_toys_run_on_a_cluster():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert fitted(UNCERTAIN, toys=1200, scheduler=client) == fitted(UNCERTAIN, toys=1200)


def test_many_events_take_the_formulae_and_toys_then_agree():
    document = counting([20, 30], [400, 150], [410, 175], normsys("a", 1.05, 0.95))
    default, forced = fitted(document), fitted(document, method="toys")
    assert (default["method"], default["toy_errors"], forced["method"]) == (
        "asymptotic",
        {},
        "toys",
    )
    for one, other in ((default, forced), (default["observed"], forced["observed"])):
        for key in ("significance", "limit"):
            assert one[key] == pytest.approx(other[key], rel=0.03)
    assert default["observed"]["mu_interval"] == pytest.approx(
        forced["observed"]["mu_interval"], abs=0.03
    )


def test_a_deep_deficit_takes_toys_where_the_expectation_does_not():
    found = fitted(counting([1.0], [80.0], [20]))
    assert (found["method"], found["observed"]["method"]) == ("asymptotic", "toys")
    assert found["observed"]["limit"] == pytest.approx(poisson_limit(20, 80), rel=1e-3)


@pytest.mark.parametrize(
    ("background", "uncertainty"),
    [
        (4, modifier("s", "shapesys", [3.0])),
        (4, modifier("s", "staterror", [3.0])),
        (2, normsys("a", 3, 1 / 3)),
    ],
)
def test_a_large_uncertainty_does_not_make_few_events_many(background, uncertainty):
    found = fitted(counting([1.0], [background], [0], uncertainty), toys=1000)
    assert found["method"] == found["observed"]["method"] == "toys"
    assert 2.995 < found["observed"]["limit"] < 3.3 and found["limit_band"][0] > 2.995


def test_a_signal_that_takes_events_away_has_its_exact_limit():
    def cls(strength):
        return stats.poisson.sf(11, 12 - 2 * strength) / stats.poisson.sf(11, 12)

    expected = optimize.brentq(lambda strength: cls(strength) - 0.05, 0.1, 5.9)
    assert fitted(counting([-2.0], [12], [12]))["observed"]["limit"] == pytest.approx(
        expected, rel=0.01
    )
    found = fitted(counting([0.2, -2.0], [3, 12], [3, 12], normsys("a", 1.05, 0.95)), toys=1000)
    assert found["observed"]["limit"] == pytest.approx(expected, rel=0.06)


def test_events_without_any_background_have_a_limit_and_no_finite_significance():
    result = sigsift.fit(counting([1.0], [0], [2]), progress=False)
    seen = result.metrics.fit["signal"]["observed"]
    assert (
        seen["limit"] == pytest.approx(poisson_limit(2, 0), rel=1e-3)
        and seen["significance"] is None
    )
    assert any("significance: it is infinite" in text for text in result.metrics.warnings)


def test_an_excess_leaves_the_band_of_a_well_known_background_alone():
    found = fitted(counting([1.0], [0.5], [30], normsys("a", 1.1, 0.9)))
    assert found["observed"]["limit_band"] == pytest.approx(found["limit_band"], rel=0.07)


def test_no_limit_lies_below_three_events():
    document = counting([1.0], [0.2], [0])
    document["channels"][0]["samples"][0]["modifiers"].append(normsys("efficiency", 1.2, 0.8))
    found = fitted(document, toys=1000)
    assert min(found["observed"]["limit"], *found["limit_band"]) >= 2.995


@pytest.mark.slow
def test_pyhfs_toys_exclude_our_limit_at_95_percent():
    seen, count = fitted(UNCERTAIN)["observed"], 1000
    np.random.seed(0)  # noqa: NPY002, since pyhf draws from NumPy's global state
    with quietly():
        oracle = Oracle(UNCERTAIN, Model(UNCERTAIN).names)
        calculator = pyhf.infer.calculators.ToyCalculator(
            oracle.data, oracle.model, ntoys=count, track_progress=False
        )
        statistic = calculator.teststatistic(seen["limit"])
        with_signal, without, _ = calculator.pvalues(
            statistic, *calculator.distributions(seen["limit"])
        )
    assert with_signal == pytest.approx(0.05 * without, abs=3 * np.sqrt(0.05 * without / count))
