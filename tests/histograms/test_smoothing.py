"""Smoothing keeps what a variation really does, and knows how well the rest is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sigsift.histograms.smoothing import normal_quantiles, smoothed
from sigsift.histograms.templates import mirrored

NOMINAL = np.geomspace(5000, 20, 10)
QUANTILES = normal_quantiles(NOMINAL)


def of_samples(nominal, change, noise):
    nominal, change, noise = np.broadcast_arrays(*map(np.atleast_2d, (nominal, change, noise)))
    return smoothed(
        nominal, change, noise, np.tile(QUANTILES, (len(nominal), 1)), np.zeros(10, int)
    )


@given(st.integers(0, 10**6))
def test_a_total_is_never_smoothed_away_even_in_a_sparse_or_signed_sample(seed):
    rng = np.random.default_rng(seed)
    nominal, varied = rng.poisson(NOMINAL / 300, (2, 6, 10)) * rng.choice([-1.0, 8.0], (6, 1))
    found = of_samples(nominal, varied - nominal, 8 * (np.abs(nominal) + np.abs(varied)) + 1)
    assert_allclose(found.change.sum(axis=1), (varied - nominal).sum(axis=1), atol=1e-9)
    assert (np.linalg.eigvalsh(found.covariances) > -1e-6).all()


@pytest.mark.parametrize("noise", [0, 1e-6])
def test_a_well_known_variation_keeps_a_shape_that_is_no_parabola(noise):
    change = NOMINAL * 0.1 * np.sin(3 * np.arange(10))
    assert_allclose(of_samples(NOMINAL, change, noise * NOMINAL).change[0], change, atol=1e-3)


def test_events_that_only_the_variation_has_stay_in_their_bin():
    nominal, change = np.append(NOMINAL[:-1], 0), np.append(np.zeros(9), 100)
    assert of_samples(nominal, change, 0.1 * nominal + change).change[0, -1] > 90


def test_noise_is_averaged_out_and_what_is_left_of_it_is_stated(rng):
    truth, noise = NOMINAL * 0.04 * (QUANTILES**2 - 1), 6 * NOMINAL
    found = of_samples(NOMINAL, truth + rng.normal(0, np.sqrt(noise), (3000, 10)), noise)
    squared_errors = np.mean((found.change - truth) ** 2, axis=0)
    stated = np.diagonal(found.covariances, axis1=1, axis2=2).mean(axis=0)
    assert (squared_errors[-4:] < 0.5 * noise[-4:]).all()
    assert (squared_errors < 1.3 * stated).all()


@pytest.mark.parametrize("as_ratio", [False, True])
@pytest.mark.parametrize("factor", [0.2, 1.016, 2.5])
def test_a_factor_is_mirrored_as_its_inverse(factor, as_ratio):
    nominal = np.array([NOMINAL, -NOMINAL])
    assert_allclose(mirrored(nominal, factor * nominal, 0 * nominal, as_ratio), nominal / factor)


def test_a_mirrored_shape_stays_positive_and_an_emptied_sample_stays_finite():
    nominal = np.array([[100.0, 1.0], [8.0, 0.0]])
    down = mirrored(
        nominal, np.array([[97.0, 4.0], [0.0, 0.0]]), np.array([[0, 0], [64.0, 0]]), True
    )
    assert down[0, 1] == pytest.approx(0.25, rel=0.03) and down[1].tolist() == [16, 0]
