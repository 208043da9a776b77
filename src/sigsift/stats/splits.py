"""Stratified splits of events.

`groups` holds one integer for each row, equal for the rows of one event, such as its
candidates. Those rows always fall on the same side. With None, each row is an event.
"""

import numpy as np

from sigsift.errors import InputError
from sigsift.stats.candidates import first_row_of_event


def checked_groups(groups: object, count: int) -> np.ndarray | None:
    """Return an estimator's `groups` as int64 of shape (count,), or None if no two rows share one."""
    if groups is None:
        return None
    given = np.asarray(groups)
    if given.shape != (count,):
        raise InputError(f"groups must have the shape ({count},), not {given.shape}.")
    distinct, numbers = np.unique(given, return_inverse=True)
    return None if len(distinct) == count else numbers.astype(np.int64)


def groups_of(groups: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    """Return the groups of some of the rows."""
    return None if groups is None else groups[rows]


def _events(strata: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each event's stratum, which is the highest of its rows', and each row's event.

    Events are numbered as they first appear, so the values of `groups` change no split.
    """
    if groups is None:
        return strata, np.arange(len(strata))
    first, events = np.unique(first_row_of_event(groups), return_inverse=True)
    highest = strata[first]
    np.maximum.at(highest, events, strata)
    return highest, events


def _shuffled_by_stratum(strata: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    order = generator.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]


def stratified_folds(
    strata: np.ndarray, folds: int, repeat: int, seed: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """Return each row's fold.

    The events of every stratum, and every run of strata, are dealt out evenly.
    """
    strata, events = _events(strata, groups)
    order = _shuffled_by_stratum(strata, np.random.default_rng([seed, 2, repeat]))
    result = np.empty(len(strata), np.int16)
    result[order] = np.arange(len(strata)) % folds
    return result[events]


def held_out_share(
    strata: np.ndarray, share: float, seed: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """Return a mask of `share` of each stratum's events, rounded down so that none is held out whole."""
    strata, events = _events(strata, groups)
    order = _shuffled_by_stratum(strata, np.random.default_rng([seed, 3]))
    _, starts, counts = np.unique(strata[order], return_index=True, return_counts=True)
    held = np.zeros(len(strata), bool)
    for start, count in zip(starts, counts, strict=True):
        held[order[start : start + int(count * share)]] = True
    return held[events]
