"""Positive training weights from signed ones."""

import numpy as np

from sigsift.stats.splits import groups_of, stratified_folds
from sigsift.stats.weight_routing import default_config

_LEAST_SIGN = 0.01  # where the weights cancel, a class is rare but not impossible
_LEAST_EVENTS = 400  # with fewer, one mean sign serves the whole class


def unsigned(
    X: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    seed: int,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """|w| times the local mean sign, which keeps each class's density at every point.

    |w| alone would overstate a class wherever its negative weights gather. Each row's mean
    sign comes from trees that saw no row of its event, so it doesn't just echo its own.
    """
    result = np.abs(weights)
    for label in np.unique(classes[weights < 0]):
        rows = np.flatnonzero((classes == label) & (weights != 0))
        signs = _mean_sign(X[rows], weights[rows], seed, groups_of(groups, rows))
        result[rows] *= np.clip(signs, _LEAST_SIGN, 1)
    return result


@default_config
def _mean_sign(
    X: np.ndarray, weights: np.ndarray, seed: int, groups: np.ndarray | None
) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingRegressor

    signs, sizes = np.sign(weights), (np.abs(weights) / np.abs(weights).mean()).astype(np.float32)
    result = np.full(len(X), np.average(signs, weights=sizes))
    if len(X if groups is None else np.unique(groups)) < _LEAST_EVENTS:
        return result
    X = np.nan_to_num(X, nan=-1e38)
    half = stratified_folds(np.zeros(len(X)), 2, 0, seed, groups) == 0
    for is_learned in (half, ~half):
        trees = HistGradientBoostingRegressor(
            max_iter=200, max_leaf_nodes=8, min_samples_leaf=50, early_stopping=True,
            validation_fraction=0.25, random_state=seed,
        )  # fmt: skip
        result[is_learned] = trees.fit(
            X[~is_learned], signs[~is_learned], sample_weight=sizes[~is_learned]
        ).predict(X[is_learned])
    return result
