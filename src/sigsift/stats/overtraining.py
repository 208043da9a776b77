"""Do a model's training events score differently from its held-out ones?"""

import numpy as np

from sigsift.stats.candidates import event_numbers, first_rows, variance

_PERMUTATIONS = 499


def weighted_ks(
    scores: np.ndarray, weights: np.ndarray, first: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float]:
    """Return the Kolmogorov-Smirnov distance between the events `first` and the rest, and its p-value.

    The textbook distribution doesn't hold for weighted events, so the p-value is the share
    of random divisions of the same events that are at least as far apart.
    """
    order = np.argsort(scores, kind="stable")
    weights, first = weights[order], first[order]
    groups = None if groups is None else groups[order]
    sides, numbers = first[first_rows(len(first), groups)], event_numbers(len(first), groups)
    ends, whole = np.append(np.diff(scores[order]) != 0, True), np.cumsum(weights)

    def distance(chosen: np.ndarray) -> float:
        part = np.cumsum(weights * chosen)
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(
                np.abs(part / part[-1] - (whole - part) / (whole[-1] - part[-1]))[ends].max()
            )

    observed, generator = distance(first), np.random.default_rng(0)
    closer = sum(
        distance(generator.permutation(sides)[numbers]) < observed for _ in range(_PERMUTATIONS)
    )
    return observed, 1 - closer / (_PERMUTATIONS + 1)


def efficiency(
    passed: np.ndarray, weights: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float]:
    """Return the weighted share that passes, and its standard deviation."""
    share = weights[passed].sum() / weights.sum()
    deviation = np.sqrt(variance(weights * (passed - share), groups)) / abs(weights.sum())
    return float(share), float(deviation)
