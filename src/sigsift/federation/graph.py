"""UMAP's supervised fuzzy graph (McInnes, Healy and Melville, section 3.1).

It is written out here because importing `umap-learn` and compiling its graph takes longer
than fitting a whole router. The tests hold the two against each other.
"""

import numpy as np
import sklearn  # which imports `neighbors` when it is first used
from scipy import sparse
from scipy.optimize import curve_fit

BETWEEN_CLASSES = np.exp(-5)


def fuzzy_graph(
    points: np.ndarray, neighbours: int, classes: np.ndarray | None = None
) -> sparse.coo_array:
    """Symmetric edge strengths in (0, 1]. `neighbours` counts the point itself, as UMAP does."""
    count = min(neighbours, len(points))
    distances, others = (
        sklearn.neighbors.NearestNeighbors(n_neighbors=count - 1).fit(points).kneighbors()
    )
    nearest = np.where(distances > 0, distances, np.inf).min(1, keepdims=True)
    beyond = np.maximum(distances - nearest, 0)
    strengths = np.exp(-beyond / _bandwidths(beyond, np.log2(count), distances.mean() * 1e-3))
    rows = np.repeat(np.arange(len(points)), count - 1)
    graph = _union(
        sparse.coo_array((strengths.ravel(), (rows, others.ravel())), shape=(len(points),) * 2)
    )
    if classes is None:
        return graph
    graph.data *= np.where(classes[graph.row] == classes[graph.col], 1, BETWEEN_CLASSES)
    graph.data /= graph.max(axis=1).toarray().ravel()[graph.row]  # each point keeps one full edge
    return _union(graph)


def _bandwidths(beyond: np.ndarray, target: float, least: float) -> np.ndarray:
    """For each point, the scale at which its edges add up to `target`, by bisection of its log."""
    low, high = np.full((2, len(beyond), 1), np.log(least or 1e-12)) + [[[0]], [[30]]]
    for _ in range(24):
        middle = (low + high) / 2
        too_wide = np.exp(-beyond / np.exp(middle)).sum(1, keepdims=True) > target
        low, high = np.where(too_wide, low, middle), np.where(too_wide, middle, high)
    return np.exp(high)


def _union(graph: sparse.coo_array) -> sparse.coo_array:
    return sparse.coo_array(graph + graph.T - graph.multiply(graph.T))


def attraction_curve(min_dist: float) -> tuple[float, float]:
    """a and b such that 1 / (1 + a d²ᵇ) is near 1 up to `min_dist`, and falls off after it."""
    d = np.linspace(0, 3, 300)[1:]
    (a, b), _ = curve_fit(
        lambda d, a, b: 1 / (1 + a * d ** (2 * b)), d, np.exp(-np.maximum(d - min_dist, 0))
    )
    return float(a), float(b)
