"""Stratified splits of events."""

import numpy as np


def _shuffled_by_stratum(strata: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    order = generator.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]


def stratified_folds(strata: np.ndarray, folds: int, repeat: int, seed: int) -> np.ndarray:
    """Each event's fold. Every stratum, and every run of strata, is dealt out evenly."""
    order = _shuffled_by_stratum(strata, np.random.default_rng([seed, 2, repeat]))
    result = np.empty(len(strata), np.int16)
    result[order] = np.arange(len(strata)) % folds
    return result


def held_out_share(strata: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask of `share` of each stratum, rounded down so that none is held out whole."""
    order = _shuffled_by_stratum(strata, np.random.default_rng([seed, 3]))
    _, starts, counts = np.unique(strata[order], return_index=True, return_counts=True)
    held = np.zeros(len(strata), bool)
    for start, count in zip(starts, counts, strict=True):
        held[order[start : start + int(count * share)]] = True
    return held
