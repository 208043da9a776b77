"""The compiled likelihood is pyhf's, and its derivatives are exact."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from workspaces import Oracle, counting, histosys, modifier, normsys, quietly, random_workspace

from sigsift.errors import InputError
from sigsift.inference.model import Model

SEEDS = st.integers(0, 10**6)


def random_values(model, seed):
    """Some nuisances lie within ±1, and some beyond."""
    rng = np.random.default_rng(seed)
    alphas, factors = (
        rng.uniform(-1.6, 1.6, len(model.names)),
        rng.uniform(0.7, 1.3, len(model.names)),
    )
    return np.where(model.arrays.is_interpolated, alphas, factors)


def differences(function, values, step=1e-5):
    steps = step * np.eye(len(values))
    return np.array([(function(values + h) - function(values - h)) / (2 * step) for h in steps])


@settings(max_examples=20)
@given(SEEDS)
def test_the_likelihood_and_its_gradient_are_pyhfs(seed):
    model = Model(document := random_workspace(seed))
    values = random_values(model, seed)
    with quietly():
        oracle = Oracle(document, model.names)
        assert sorted(oracle.order) == list(range(len(model.names)))
        assert model.is_fixed[oracle.order].tolist() == oracle.model.config.suggested_fixed()
        assert model.nll(values, model.observed) == pytest.approx(oracle.nll(values), rel=1e-10)
        gradient = model.derivatives(values, model.observed)[0]
        assert_allclose(gradient, differences(oracle.nll, values), rtol=1e-5, atol=1e-5)


@given(SEEDS, st.booleans())
def test_the_hessian_is_the_gradients_derivative(seed, has_signal):
    model = Model(random_workspace(seed))
    values = model.with_strength(float(has_signal), random_values(model, seed))
    expected = differences(lambda point: model.derivatives(point, model.observed)[0], values)
    assert_allclose(model.derivatives(values, model.observed)[1], expected, rtol=1e-4, atol=1e-4)


@given(SEEDS)
def test_asimov_data_are_fitted_best_by_their_own_values(seed):
    model = Model(random_workspace(seed))
    data = model.asimov(values := random_values(model, seed))
    assert model.costs(values, data)[0] == pytest.approx(0, abs=1e-9)
    assert_allclose(model.derivatives(values, data)[0], 0, atol=1e-8)


def test_pseudo_data_fluctuate_as_the_constraints_say(rng):
    uncertainties = modifier("s", "shapesys", [2.0]), modifier("t", "staterror", [1.0])
    model = Model(counting([3], [10], [9], *uncertainties))
    counts, auxiliary = model.pseudo_data(model.nominal, 40_000, rng)
    assert (counts.mean(), counts.var()) == pytest.approx((13, 13), rel=0.03)
    poisson, normal = (auxiliary[:, model.names.index(name)] for name in ("s[0]", "t[0]"))
    assert (poisson.mean(), poisson.var()) == pytest.approx((25, 25), rel=0.03)
    assert (normal.mean(), normal.std()) == pytest.approx((1, 0.1), rel=0.03)


def test_a_negative_yield_is_impossible_even_in_an_empty_bin():
    model = Model(counting([1], [2], [0]))
    assert model.nll(model.with_strength(-2.0), model.observed) == 0
    assert model.nll(model.with_strength(-2.1), model.observed) == np.inf


@pytest.mark.parametrize("up", [0.1, 1, 10])
@pytest.mark.parametrize("down", [0.1, 1, 10])
def test_the_factors_that_our_workspaces_hold_never_interpolate_below_zero(up, down):
    model = Model(counting([0], [1], [1], normsys("a", up, down)))
    assert min(model.yields(np.array([alpha, 0]))[0] for alpha in np.linspace(-1, 1, 201)) > 0


def with_parameter(document, **settings):
    document["measurements"][0]["config"]["parameters"].append(settings)
    return document


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (counting([1, 2], [3], [4, 5]), "have 1 values, but the channel has 2 bins"),
        (counting([1], [3], [4, 5]), "observations of 'channel' have 2 values"),
        (counting([1], [3], [-4]), "can't be negative"),
        (counting([1], [np.nan], [4]), "must be finite"),
        (counting([1], [3], [4], normsys("a", 1.2, 0)), "must be positive factors"),
        (counting([1], [3], [4], histosys("a", [1, 2], [1])), "histosys 'a' on the sample"),
        (counting([1], [3], [4], normsys("mu", 1.2, 0.9)), "both a normfactor and a normsys"),
        (counting([1], [3], [4], modifier("lumi", "lumi")), "must give `inits` for the lumi"),
        (with_parameter(counting([1], [3], [4]), name="mu", sigmas=[1]), "which has none"),
        (with_parameter(counting([1], [3], [4]), name="mu", inits=[1, 2]), "each of its 1"),
        (counting([1], [3], [4]) | {"observations": []}, "no observation of the channel"),
    ],
)
def test_a_workspace_that_contradicts_itself_is_refused(document, message):
    with pytest.raises(InputError, match=message):
        Model(document)
