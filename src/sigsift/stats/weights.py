"""Physical weights give yields; training weights are positive, balanced and of mean 1."""

import numpy as np

from sigsift.errors import InputError


def renormalise(weights: np.ndarray, groups: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Scale the weights of each group, numbered from 0, to add up to its total."""
    return weights * scale_factors(weights, groups, totals)[groups.astype(np.intp, copy=False)]


def scale_factors(weights: np.ndarray, groups: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return what `renormalise` multiplies each group by; 1 for a group without weight."""
    sums = np.bincount(groups, weights, len(totals))
    return np.divide(totals, sums, out=np.ones(len(totals)), where=sums != 0)


def unit_mean(weights: np.ndarray) -> np.ndarray:
    """Mean 1, in float32: the rounding keeps the weights' scale out of the last bits."""
    return (weights / weights.mean(dtype=float)).astype(np.float32)


def balanced(weights: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Non-negative weights with the same total in each class, and mean 1."""
    present, codes = np.unique(classes, return_inverse=True)
    return unit_mean(renormalise(weights.astype(float), codes, np.ones(len(present))))


def checked_weights(sample_weight: object, count: int, signed: bool = False) -> np.ndarray:
    """Return an estimator's `sample_weight` as float64 of shape (count,)."""
    if sample_weight is None:
        return np.ones(count)
    weights = np.asarray(sample_weight, float)
    if weights.shape != (count,):
        raise InputError(f"sample_weight must have the shape ({count},), not {weights.shape}.")
    if not np.isfinite(weights).all():
        raise InputError(
            f"sample_weight must be finite; row {np.isfinite(weights).argmin()} isn't."
        )
    if not weights.any():
        raise InputError("All sample weights are zero, so there is nothing to learn from.")
    if not signed and weights.min() < 0:
        raise InputError(
            f"sample_weight can't be negative here, but has {weights.min():g}. "
            "Wrap the estimator in CVBaggingClassifier, which takes signed weights."
        )
    return weights


def weight_bands(weights: np.ndarray, groups: np.ndarray, count: int = 8) -> np.ndarray:
    """Strata by group and by band of weight, which stands for the simulated process.

    The bands are quantiles within each group, so the weights' scale doesn't move them.
    """
    strata = np.zeros(len(weights), np.int64)
    for number, group in enumerate(np.unique(groups)):
        of_group = weights[groups == group]
        edges = np.quantile(of_group, np.arange(1, count) / count, method="lower")
        strata[groups == group] = number * count + np.searchsorted(edges, of_group)
    return strata
