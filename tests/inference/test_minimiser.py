"""The minimiser finds the lowest minimum, within the bounds and with no negative yield."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from workspaces import Oracle, counting, histosys, modifier, normsys, quietly, random_workspace

from sigsift.errors import FitError
from sigsift.inference import minimiser
from sigsift.inference.kernels.descent import NOT_CONVERGED
from sigsift.inference.minimiser import covariance, minimise
from sigsift.inference.model import Model
from sigsift.inference.profile import Profile

SEEDS = st.integers(0, 10**6)
SIZES = st.sampled_from([0.7, 30.0, 3000.0])


def random_starts(model, seed, count):
    shifts = np.random.default_rng(seed).uniform(-2, 2, (count, len(model.names)))
    return model.nominal + shifts * (model.arrays.is_interpolated & ~model.is_fixed)


@pytest.mark.slow
@settings(max_examples=15)
@given(SEEDS, SIZES)
def test_no_minimum_is_worse_than_pyhfs_best(seed, events):
    model = Model(document := random_workspace(seed, events))
    starts = [model.nominal, *random_starts(model, seed, 1)]
    with quietly():
        oracle = Oracle(document, model.names)
        for strength in (None, 0.0):
            fixed = {} if strength is None else {model.strength: strength}
            best = minimise(model, model.observed, fixed=fixed)
            assert (
                model.nll(best.values, model.observed) <= oracle.lowest_nll(starts, strength) + 1e-4
            )


@given(SEEDS, SIZES)
def test_no_restart_finds_a_lower_minimum(seed, events):
    model = Model(random_workspace(seed, events))
    best = Profile.of_data(model, model.observed).best
    assert ((model.lower <= best.values) & (best.values <= model.upper)).all()
    assert (best.values[model.is_fixed] == model.nominal[model.is_fixed]).all()
    assert (model.yields(best.values) >= 0).all()
    others = [minimise(model, model.observed, start) for start in random_starts(model, seed, 10)]
    assert best.cost <= min(other.cost for other in others) + 1e-4


@pytest.mark.parametrize("up", [[100, 130], [110, 140]])
def test_variations_on_the_same_side_are_followed_to_the_lower_minimum(up):
    """One deviation down is exactly the signal, so the data are no more than that from the background."""
    model = Model(counting([0, 30], [100, 100], [100, 130], histosys("a", up, [100, 130])))
    profile = Profile.of_asimov(model, model.nominal)
    scan = [
        model.costs(np.array([alpha, 0]), profile.data)[0] for alpha in np.linspace(-2, 2, 4001)
    ]
    assert profile.at(0.0).cost == pytest.approx(min(scan), abs=1e-5)
    assert profile.q_0() < 1


def test_an_empty_bins_yield_stops_at_zero():
    tail = histosys("tail", [100, 6.5], [100, -1.5])
    model = Model(counting([1, 4], [100, 2.5], [97, 0], tail))
    best = minimise(model, model.observed, fixed={model.strength: 0.0})
    assert best.values[model.names.index("tail")] == pytest.approx(-2.5 / 4, abs=1e-5)
    assert 0 <= model.yields(best.values)[1] < 1e-5


def test_a_curved_wall_is_followed_to_the_constrained_minimum():
    model = Model(counting([5, 2], [50, 1], [35, 0], normsys("a", 1.6, 1 / 1.6)))

    def on_the_wall(alpha):
        values = np.array([alpha, 0.0])
        values[1] = -model.yields(values)[1] / 2 + 1e-12
        return model.costs(values, model.observed)[0]

    expected = optimize.minimize_scalar(on_the_wall, bounds=(-3, 3), options={"xatol": 1e-9})
    assert minimise(model, model.observed).cost == pytest.approx(expected.fun, abs=1e-5)


def test_a_start_with_a_negative_yield_is_left_for_a_possible_one():
    model = Model(counting([1], [-1], [3], histosys("a", [2], [-4])))
    best = minimise(model, model.observed, fixed={model.strength: 0.0})
    assert model.yields(best.values)[0] == pytest.approx(
        np.sqrt(52) - 5
    )  # where 3 / ν - 1 = (ν + 1) / 9


@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
def test_the_strength_has_no_scale_and_may_be_negative(size):
    model = Model(counting([size * 10], [100], [80], normsys("a", 1.1, 0.9)))
    assert Profile.of_data(model, model.observed).strength * size == pytest.approx(-2, rel=1e-5)


def test_errors_come_from_the_true_hessian():
    """The variation's curvature counts where the data are pulled, which the expected one ignores."""
    shape = histosys("a", [130, 100, 100], [105, 100, 90])
    model = Model(counting([0, 10, 0], [100, 100, 100], [90, 110, 95], shape))
    best, place = minimise(model, model.observed), model.names.index("a")
    held = (
        minimise(model, model.observed, best.values, {place: best.values[place] + h})
        for h in (-0.01, 0.01)
    )
    curvature = sum(fit.cost - best.cost for fit in held) / 0.01**2
    variance = covariance(model, model.observed, best.values)[place, place]
    assert variance == pytest.approx(1 / curvature, rel=1e-3)
    expected = np.linalg.inv(model.derivatives(best.values, model.observed, is_exact=False)[1])
    assert abs(expected[place, place] / variance - 1) > 0.2


def test_only_an_undetermined_strength_is_an_error():
    free = modifier("free", "normfactor")
    model = Model(counting([5], [50], [55], free))
    with pytest.raises(FitError, match="can't determine free, mu"):
        covariance(model, model.observed, minimise(model, model.observed).values)
    model = Model(counting([5, 1], [50, 9], [55, 10], free, modifier("twin", "normfactor")))
    errors = np.sqrt(np.diag(Profile.of_data(model, model.observed).covariance))
    assert dict(zip(model.names, errors > 0, strict=True)) == {
        "free": False,
        "mu": True,
        "twin": False,
    }


def test_a_descent_that_stops_early_says_so(monkeypatch):
    monkeypatch.setattr(minimiser, "lowest_minimum", lambda *_: (1.0, NOT_CONVERGED))
    model = Model(counting([5], [50], [90]))
    with pytest.raises(FitError, match="found no minimum.*along mu"):
        minimise(model, model.observed)
