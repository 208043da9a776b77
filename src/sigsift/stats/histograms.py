"""Weighted histograms of several kinds of events, such as samples, at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from sigsift.stats.candidates import by_event, first_rows
from sigsift.stats.fingerprints import mixed
from sigsift.storage.objects import storable

PLOT_EDGES = np.linspace(0, 1, 21)
_LEAST_SCORE = 1e-7  # float32 tells no score from 1 that is nearer than this


@storable("Histogram")
@dataclass(frozen=True)
class Histogram:
    """One variable. `sums` and `squares` have the shape (samples, bins)."""

    edges: np.ndarray
    sums: np.ndarray
    squares: np.ndarray


@storable("Shapes")
@dataclass(frozen=True)
class Shapes:
    """One variable in two kinds of events. `sums` and `squares` have the shape (2, bins)."""

    edges: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        weights: np.ndarray,
        kinds: np.ndarray,
        groups: np.ndarray | None,
        edges: np.ndarray | None = None,
    ) -> Self:
        """By default, the edges span the bulk of the values."""
        edges = shape_edges(values) if edges is None else edges
        return cls(edges, *histograms(values, weights, kinds, 2, edges, groups))

    def shares(self, kind: int) -> tuple[np.ndarray, np.ndarray]:
        """Return one kind's histogram and its errors, as shares of its total."""
        total = self.sums[kind].sum()
        scale = 1 / total if total > 0 else 0.0
        return self.sums[kind] * scale, np.sqrt(self.squares[kind]) * scale


def histograms(
    values: np.ndarray,
    weights: np.ndarray,
    kinds: np.ndarray,
    count: int,
    edges: np.ndarray,
    groups: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Σw and Σw², each of shape (count, bins). The end bins take the overflow, and NaN is left out."""
    bins, defined = len(edges) - 1, ~np.isnan(values)
    places = np.searchsorted(edges[1:-1], values[defined], "right")
    weights, cells = weights[defined], kinds[defined].astype(np.intp) * bins + places
    if groups is not None:  # an event's candidates in one bin fluctuate as one
        in_cell = mixed(groups[defined], cells)
        weights, cells = by_event(weights, in_cell), cells[first_rows(len(cells), in_cell)]
    sums, squares = (np.bincount(cells, weights**power, count * bins) for power in (1, 2))
    return sums.reshape(count, bins), squares.reshape(count, bins)


def merged(values: np.ndarray, edges: np.ndarray, wider: np.ndarray) -> np.ndarray:
    """Bins along the last axis, summed into bins whose edges are among theirs."""
    return np.add.reduceat(values, np.searchsorted(edges, wider[:-1]), axis=-1)


def score_edges(
    scores: np.ndarray,
    labels: np.ndarray,
    cut: float | None = None,
    below: float | None = None,
    bins: int = 20,
) -> np.ndarray:
    """Bins that are even in log(score / (1 - score)), and so resolve both tails.

    They span the bulk of each class, or end at `below`. A `cut` is one of the edges.
    """

    def odds(values: np.ndarray | float) -> np.ndarray:
        return logit(np.clip(np.asarray(values, float), _LEAST_SCORE, 1 - _LEAST_SCORE))

    classes = [of_class for of_class in (scores[labels], scores[~labels]) if len(of_class)] or [
        np.array([0.5])
    ]
    ends = odds(np.array([np.quantile(of_class, [0.005, 0.995]) for of_class in classes]))
    low, high = ends.min(), ends.max() if below is None else float(odds(below))
    low = min(low, high - 0.1)
    if cut is None:
        return expit(np.linspace(low, high, bins + 1))
    step, start = (high - low) / bins, float(odds(cut))
    if not low - bins * step < start < high + bins * step:
        return score_edges(scores, labels, bins=bins)
    first, last = np.floor((low - start) / step), np.ceil((high - start) / step)
    places = np.arange(min(first, -1), max(last, 1) + 1)
    return np.where((places == 0) & (0 < cut < 1), cut, expit(start + step * places))


def shape_edges(values: np.ndarray, bins: int = 24) -> np.ndarray:
    """Even bins over the bulk of the defined values, or one for each of a few whole numbers."""
    defined = values[~np.isnan(values)].astype(float)
    low, high = np.quantile(defined, [0.002, 0.99]) if len(defined) else (0.0, 0.0)
    if high - low <= bins and np.all(defined == np.round(defined)):
        return np.arange(np.floor(low) - 0.5, np.ceil(high) + 1)
    return np.linspace(low, high if high > low else low + max(1, abs(low)), bins + 1)
