"""A scan excludes only where one of its fits would have seen the signal."""

import numpy as np
import pytest
from searches import TREES, write
from toy_analysis import train

from sigsift.assessment.exclusion import ScanPoint, excluded_ranges


def ranges(limits, efficiency, values=(600, 800, 1000), signals=(100, 100, 100)):
    seen = dict.fromkeys(map(str, values), efficiency)
    columns = zip(values, limits, signals, strict=True)
    return excluded_ranges(
        [ScanPoint(str(v), v, limit, signal, seen) for v, limit, signal in columns]
    )


def test_narrow_signals_stand_alone():
    assert ranges([0.1, 0.2, 3], efficiency=0.01) == [[600, 600], [800, 800]]


def test_signals_that_look_the_same_follow_the_interpolated_limit():
    assert ranges([0.1, 0.5, 2], efficiency=1, signals=(400, 80, 20)) == [[600, pytest.approx(900)]]


def test_a_wide_scan_is_interpolated_by_the_logarithm():
    found = ranges([0.5, 2], efficiency=1, values=(10, 1000), signals=(400, 100))
    assert found == [[10, pytest.approx(100)]] and ranges([2, 2, 2], efficiency=1) == []


def test_a_strong_limit_reaches_a_neighbour_that_it_barely_sees():
    assert ranges([0.05, 0.5, 0.5], efficiency=0.1) == [[600, 800], [1000, 1000]]


def test_between_signals_that_look_alike_each_fit_covers_its_side():
    reach = 200 * np.log(0.9) / np.log(0.6)
    expected = [[600, 600 + reach], [800 - reach, 800]]
    assert np.allclose(ranges([0.9, 0.9, None], efficiency=0.6), expected)
    assert ranges([0.7, 0.7, None], efficiency=0.6) == [[600, 800]]


def test_a_failed_fit_breaks_a_range():
    assert ranges([0.1, None, 0.1], efficiency=1) == [[600, 600], [1000, 1000]]
    assert ranges([None] * 3, efficiency=1) is None


@pytest.mark.parametrize(("masses", "are_joined"), [([300, 320], True), ([300, 450], False)])
def test_a_run_joins_its_points_only_if_they_lie_within_the_resolution(
    masses, are_joined, tmp_path
):
    analysis = write(tmp_path, masses, 'features = ["m", "x"]', "[fit]\nbins = 4")
    scan = train(analysis, tmp_path / "run", **TREES).metrics.scan
    assert scan["excluded"][0]["expected"] == ([masses] if are_joined else [[m, m] for m in masses])
