"""A float32 matrix that stays on disk."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sigsift.storage.atomic import needing_room

_CHUNK_BYTES = 1 << 24


class DiskRows:
    """Rows are appended, and read back by plain reads: a memory map would count against a job's limit."""

    def __init__(self, path: Path, width: int) -> None:
        self.path, self.shape = path, (0, width)
        path.write_bytes(b"")

    def __len__(self) -> int:
        return self.shape[0]

    def append(self, rows: np.ndarray) -> None:
        """Add rows of shape (events, width)."""
        with needing_room(self.path), self.path.open("ab") as file:
            file.write(np.ascontiguousarray(rows, np.float32).data)
        self.shape = len(self) + len(rows), self.shape[1]

    def chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """All rows in order, a few megabytes at a time, with their positions."""
        width = self.shape[1]
        step = _rows_at_once(width)
        with self.path.open("rb") as file:
            for start in range(0, len(self), step):
                count = min(step, len(self) - start)
                yield (
                    slice(start, start + count),
                    np.fromfile(file, np.float32, count * width).reshape(count, width),
                )

    def __getitem__(self, index: Any) -> np.ndarray:
        """Rows by their positions, or `[:, column]`, in one pass over the file."""
        if isinstance(index, tuple):
            return np.concatenate([chunk[index].copy() for _, chunk in self.chunks()])
        order = np.argsort(index)
        wanted, result = index[order], np.empty((len(index), self.shape[1]), np.float32)
        for place, chunk in self.chunks():
            own = slice(*np.searchsorted(wanted, [place.start, place.stop]))
            result[order[own]] = chunk[wanted[own] - place.start]
        return result


def chunks_of(matrix: "np.ndarray | DiskRows") -> Iterator[np.ndarray]:
    """A matrix in memory or on disk, a few megabytes at a time."""
    if isinstance(matrix, DiskRows):
        return (chunk for _, chunk in matrix.chunks())
    step = _rows_at_once(matrix.shape[1])
    return (matrix[start : start + step] for start in range(0, len(matrix), step))


def _rows_at_once(width: int) -> int:
    return max(1, _CHUNK_BYTES // (4 * width))
