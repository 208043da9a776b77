"""A seeded part of `benchmarks/fit/false_discoveries.py`, with room for its fewer trials."""

import pytest
from false_discoveries import rates
from threadpoolctl import threadpool_limits

WORLDS = [
    "300 heavy events",
    pytest.param("25 heavy events", marks=pytest.mark.slow),
    pytest.param("1,500 heavy events", marks=pytest.mark.slow),
    pytest.param("heavy events within a sample", marks=pytest.mark.slow),
    pytest.param("a small second generator", marks=pytest.mark.slow),
    pytest.param("a generator with a bump", marks=pytest.mark.slow),
    pytest.param("a smearing", marks=pytest.mark.slow),
    pytest.param("16 categories, a smearing", marks=pytest.mark.slow),
    pytest.param("a bump hunt", marks=pytest.mark.slow),
    pytest.param("from data, a factor of 2", marks=pytest.mark.slow),
]


@pytest.mark.parametrize("world", WORLDS)
def test_the_probabilities_mean_what_they_say(world):
    with threadpool_limits(1):
        found = rates(world, simulations=40, trials=5)
    assert found.over_2_sigma <= 0.055 and found.over_3_sigma <= 0.015
    assert found.interval_covers >= 0.6 and found.limit_covers >= 0.93
    assert 0.9 * found.prototype <= found.expected <= 1.05 * found.fresh
