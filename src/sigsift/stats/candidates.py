"""Errors where an event has several rows, its candidates: they fluctuate as one.

`groups` has one integer for each row, equal within an event. None means one row an event.
"""

import numpy as np


def as_groups(keys: np.ndarray) -> np.ndarray | None:
    """Return the keys as `groups`, which are None if no two are equal."""
    return keys if (np.diff(np.sort(keys)) == 0).any() else None


def by_event(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return the sum of `values` over each event's rows."""
    if groups is None:
        return values
    return np.bincount(event_numbers(len(values), groups), values)


def variance(weights: np.ndarray, groups: np.ndarray | None) -> float:
    """Σw² over the events: the variance of their yield."""
    return float(np.square(by_event(weights, groups)).sum())


def first_rows(count: int, groups: np.ndarray | None) -> np.ndarray:
    """Return the position of each event's first row, in the order of `by_event`."""
    return np.arange(count) if groups is None else np.unique(groups, return_index=True)[1]


def first_row_of_event(groups: np.ndarray) -> np.ndarray:
    """Return for each row, the position of its event's first row."""
    return first_rows(len(groups), groups)[event_numbers(len(groups), groups)]


def event_numbers(count: int, groups: np.ndarray | None) -> np.ndarray:
    """Return each row's event, counted from 0 in the order of `by_event`."""
    return np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]


def is_best_candidate(scores: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return for each row, whether it has its event's highest score.

    Of equal rows, the first has it.
    """
    if groups is None:
        return np.ones(len(scores), bool)
    by_falling_score = np.argsort(-scores, kind="stable")
    is_best = np.zeros(len(scores), bool)
    is_best[by_falling_score[first_rows(len(scores), groups[by_falling_score])]] = True
    return is_best


def shared_weights(weights: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return each row's weight over its event's number of rows, so that a sum counts each event once."""
    if groups is None:
        return weights
    numbers = event_numbers(len(weights), groups)
    return weights / np.bincount(numbers)[numbers]


def occurrences(keys: np.ndarray) -> np.ndarray:
    """Return for each row, how many earlier rows have the same key."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks
