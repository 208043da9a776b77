"""The values of a scan's parameter that its limits exclude.

A limit speaks only of the signal that was fitted. A signal between two hypotheses is excluded
only if one of their fits would have seen it. What is measured is each fit's efficiency for its
neighbour's signal. If the two signals look much alike, that efficiency is interpolated between
them. Otherwise it may fall at once, and the neighbour's is taken for the whole way.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

Range = tuple[float, float]

_LINEAR_SPAN = 50
# The product of two fits' efficiencies for each other is their overlap squared.
_ALIKE = 0.25


@dataclass(frozen=True)
class ScanPoint:
    """One hypothesis: its parameter's value, its limit on the strength, and its signal's yield.

    `efficiencies` say how well its fit sees an event of each neighbour, where 1 is one of its own.
    """

    name: str
    value: float
    limit: float | None
    signal: float
    efficiencies: Mapping[str, float]


def is_logarithmic(values: Collection[float]) -> bool:
    """Tell whether a parameter spans so much that it is drawn, and interpolated, by its logarithm."""
    return max(values) > _LINEAR_SPAN * min(values) > 0


def excluded_ranges(points: Sequence[ScanPoint]) -> list[list[float]] | None:
    """Return the excluded ranges, given the points by rising value; None if no point has a limit.

    No range reaches past the scan, or across a point whose fit has failed. An excluded point whose
    surroundings aren't excluded is a range from its value to its value.
    """
    if not any(point.limit for point in points):
        return None
    is_log = is_logarithmic([point.value for point in points])
    pieces = [(point.value, point.value) for point in points if point.limit and point.limit < 1]
    for left, right in pairwise(points):
        for start, stop in _excluded_shares(left, right):
            pieces.append(
                (_between(left, right, start, is_log), _between(left, right, stop, is_log))
            )

    ranges: list[list[float]] = []
    for start, stop in sorted(pieces):
        if ranges and start <= ranges[-1][1]:
            ranges[-1][1] = max(ranges[-1][1], stop)
        else:
            ranges.append([start, stop])
    return ranges


def _excluded_shares(left: ScanPoint, right: ScanPoint) -> list[Range]:
    """Return the excluded parts of the way from `left` to `right`, which runs from 0 to 1.

    The signal's yield is interpolated by its logarithm, and so is the limit. That limit must be
    below 1, and so must the one that either fit sets on the signal there.
    """
    if not (left.limit and right.limit and left.signal > 0 and right.signal > 0):
        return []
    interpolated = _below_one(left.limit, right.limit)
    rightward = left.efficiencies.get(right.name, 0.0)
    leftward = right.efficiencies.get(left.name, 0.0)
    are_alike = min(rightward, leftward) > 0 and rightward * leftward >= _ALIKE
    # A fit sees its own signal fully. Unless the two are alike, it may stop doing so right beside it.
    beside_left, beside_right = (1.0, 1.0) if are_alike else (rightward, leftward)
    efficiencies_at_ends = [(beside_left, rightward), (leftward, beside_right)]
    found = []
    for fitted, (at_left, at_right) in zip((left, right), efficiencies_at_ends, strict=True):
        if min(at_left, at_right) > 0:
            excluded_events = (fitted.limit or 0.0) * fitted.signal
            seen_left, seen_right = min(at_left, 1) * left.signal, min(at_right, 1) * right.signal
            start, stop = _below_one(excluded_events / seen_left, excluded_events / seen_right)
            found.append((max(start, interpolated[0]), min(stop, interpolated[1])))
    return [(start, stop) for start, stop in found if start < stop]


def _below_one(first: float, last: float) -> Range:
    """Return the part of the way on which an exponential from `first` to `last` is below 1."""
    if (first < 1) == (last < 1):
        return (0.0, 1.0) if first < 1 else (0.0, 0.0)
    crossing = float(np.log(first) / np.log(first / last))
    return (0.0, crossing) if first < 1 else (crossing, 1.0)


def _between(left: ScanPoint, right: ScanPoint, share: float, is_log: bool) -> float:
    if share == 1:
        return right.value
    if is_log:
        return left.value * (right.value / left.value) ** share
    return left.value + (right.value - left.value) * share
