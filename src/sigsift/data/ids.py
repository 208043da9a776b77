"""Folds by event id, in int64 arithmetic that never overflows and that ONNX can express.

`%` is the remainder with the divisor's sign. The functions take NumPy arrays, or values
of an export's graph. docs/significance.md states the same arithmetic for other languages.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

ENTRY = "Entry$"  # ROOT's name for a row's position in its file, which can stand as an id
PRIME = 2**31 - 1
_FACTORS = (1_000_003, 998_244_353)
_LIMIT = 2.0**53


def _absorb(columns: Sequence[Any], factor: int) -> Any:
    """Horner's rule modulo PRIME."""
    total: Any = 0
    for column in columns:
        total = (total * factor + column % PRIME) % PRIME
    return total


def reduce_ids(columns: Sequence[Any]) -> Any:
    """One int64 for each event: a single column as it is, or a 62-bit hash of several."""
    if len(columns) == 1:
        return columns[0]
    return _absorb(columns, _FACTORS[0]) * PRIME + _absorb(columns, _FACTORS[1])


def feature_key(columns: Sequence[Any]) -> Any:
    """A stand-in for the id, from float32 features given as float64 columns.

    Each value gives its whole and fractional part. Both steps are exact, so every
    implementation gets the same integers.
    """
    parts = []
    for column in columns:
        x = np.where(np.isnan(column), _LIMIT, np.minimum(np.maximum(column, -_LIMIT), _LIMIT))
        whole = np.floor(x)
        parts += [whole.astype(np.int64), np.floor((x - whole) * 2.0**60).astype(np.int64)]
    return _absorb(parts, _FACTORS[0])


def keys_of(features: np.ndarray) -> np.ndarray:
    """`feature_key` of each row of a matrix."""
    parts = np.array_split(features, len(features) // 8192 + 1)
    return np.concatenate([feature_key(list(part.T.astype(float))) for part in parts])


def hashed_folds(keys: Any, folds: int, repeat: int, seed: int) -> Any:
    """Each event's fold in one repeat."""
    x = (keys % PRIME + (seed * _FACTORS[0] + repeat * _FACTORS[1]) % PRIME) % PRIME
    for _ in range(3):
        x = (x * x + x * _FACTORS[1] + _FACTORS[0]) % PRIME
    return x % folds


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
