"""Recognise equal rows, and tell how often rows are equal by chance."""

import numpy as np


def mixed(*columns: np.ndarray) -> np.ndarray:
    """64 bits for each row of some integer columns. Runs store these, so the rule is fixed."""
    total = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        bits = column.astype(np.uint64)
        total = (total ^ (total >> np.uint64(29)) ^ bits) * np.uint64(0x9E3779B97F4A7C15)
    return total


def fingerprints(features: np.ndarray) -> np.ndarray:
    """64 bits for each row, to recognise an event whatever its id or file."""
    marks = []
    for part in np.array_split(features, len(features) // 65_536 + 1):
        plain = np.where(np.isnan(part), np.float32("inf"), part + np.float32(0))
        marks.append(mixed(*(column.view(np.uint32) for column in plain.T)))
    return np.concatenate(marks)


class Index:
    """Finds rows by a 64-bit key. Of equal keys, it finds the first."""

    def __init__(self, keys: np.ndarray) -> None:
        self._keys, self._rows = np.unique(keys, return_index=True)

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a mask of the keys that are there, and the row of each of those."""
        if not len(self._keys):
            return np.zeros(len(keys), bool), self._rows
        at = np.searchsorted(self._keys, keys) % len(self._keys)
        found = self._keys[at] == keys
        return found, self._rows[at[found]]


def chance_of_agreeing(values: np.ndarray) -> float:
    """Return the chance that two rows have one value in a column.

    One agreeing pair is added to those found.
    """
    counts = np.unique(values, return_counts=True)[1]
    return float((np.sum(counts * (counts - 1)) + 2) / (len(values) * (len(values) - 1) + 2))
