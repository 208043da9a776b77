"""Positive training weights from signed ones."""

import numpy as np

_LEAST_SIGN = 0.01  # where the weights cancel, a class is rare but not impossible


def unsigned(X: np.ndarray, groups: np.ndarray, weights: np.ndarray, seed: int) -> np.ndarray:
    """|w| times the local mean sign, which keeps each group's density at every point.

    |w| alone would overstate a class wherever its negative weights gather. Each event's
    mean sign comes from trees that didn't see it, so it doesn't just echo its own.
    """
    result = np.abs(weights)
    for group in np.unique(groups[weights < 0]):
        rows = np.flatnonzero((groups == group) & (weights != 0))
        result[rows] *= np.clip(_mean_sign(X[rows], weights[rows], seed), _LEAST_SIGN, 1)
    return result


def _mean_sign(X: np.ndarray, weights: np.ndarray, seed: int) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingRegressor

    signs, sizes = np.sign(weights), (np.abs(weights) / np.abs(weights).mean()).astype(np.float32)
    result = np.full(len(X), np.average(signs, weights=sizes))
    if len(X) < 400:
        return result
    X = np.nan_to_num(X, nan=-1e38)
    half = np.random.default_rng(seed).permutation(len(X)) % 2 == 0
    for own in (half, ~half):
        trees = HistGradientBoostingRegressor(
            max_iter=200, max_leaf_nodes=8, min_samples_leaf=50, early_stopping=True,
            validation_fraction=0.25, random_state=seed,
        )  # fmt: skip
        result[own] = trees.fit(X[~own], signs[~own], sample_weight=sizes[~own]).predict(X[own])
    return result
