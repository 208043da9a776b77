"""Weighted histograms of several groups at once."""

import numpy as np

PLOT_EDGES = np.linspace(0, 1, 21)


def histograms(
    values: np.ndarray, weights: np.ndarray, groups: np.ndarray, count: int, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Σw and Σw², each of shape (count, bins). The end bins take the overflow, and NaN is left out."""
    bins, defined = len(edges) - 1, ~np.isnan(values)
    cells = groups[defined].astype(np.intp) * bins + np.searchsorted(
        edges[1:-1], values[defined], "right"
    )
    sums, squares = (
        np.bincount(cells, w, count * bins).reshape(count, bins)
        for w in (weights[defined], weights[defined] ** 2)
    )
    return sums, squares


def merged(values: np.ndarray, edges: np.ndarray, wider: np.ndarray) -> np.ndarray:
    """Bins along the last axis, summed into bins whose edges are among theirs."""
    return np.add.reduceat(values, np.searchsorted(edges, wider[:-1]), axis=-1)


def shape_edges(values: np.ndarray, bins: int = 24) -> np.ndarray:
    """Even bins over the bulk of the defined values, or one for each of a few whole numbers."""
    defined = values[~np.isnan(values)].astype(float)
    low, high = np.quantile(defined, [0.002, 0.99]) if len(defined) else (0.0, 0.0)
    if high - low <= bins and np.all(defined == np.round(defined)):
        return np.arange(np.floor(low) - 0.5, np.ceil(high) + 1)
    return np.linspace(low, high if high > low else low + max(1, abs(low)), bins + 1)
