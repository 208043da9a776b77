"""Weighted histograms of several groups at once."""

import numpy as np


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
