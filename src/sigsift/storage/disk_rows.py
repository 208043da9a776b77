"""A float32 matrix that stays on disk."""

import copy
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sigsift.errors import InputError
from sigsift.storage.atomic import needing_room

_CHUNK_BYTES = 1 << 24


class DiskRows:
    """Rows are appended, and read back by plain reads: a memory map would count against a job's limit."""

    def __init__(self, path: Path, width: int) -> None:
        self.path, self.shape = path, (0, width)
        self._visible: np.ndarray | None = None  # of a view: a mask over the file's rows
        path.write_bytes(b"")

    def __len__(self) -> int:
        return self.shape[0]

    def append(self, rows: np.ndarray) -> None:
        """Add rows of shape (events, width)."""
        with needing_room(self.path), self.path.open("ab") as file:
            file.write(np.ascontiguousarray(rows, np.float32).data)
        self.shape = len(self) + len(rows), self.shape[1]

    def view(self, mask: np.ndarray) -> "DiskRows":
        """Return the rows where `mask` holds, for reading. They stay on disk too."""
        view = copy.copy(self)
        view.shape = int(mask.sum()), self.shape[1]
        view._visible = np.ones(len(self), bool) if self._visible is None else self._visible.copy()
        view._visible[np.flatnonzero(view._visible)] = mask
        return view

    def chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield all rows in order, a few megabytes at a time, with their positions."""
        if not self.path.exists():
            raise InputError(
                f"This machine can't see {self.path}, where --stream keeps events. "
                "Set TMPDIR to a folder that every worker shares, for the train command."
            )
        stored, width = len(self if self._visible is None else self._visible), self.shape[1]
        step, done = _rows_at_once(width), 0
        with self.path.open("rb") as file:
            for start in range(0, stored, step):
                count = min(step, stored - start)
                chunk = np.fromfile(file, np.float32, count * width).reshape(count, width)
                if self._visible is not None:
                    chunk = chunk[self._visible[start : start + count]]
                if len(chunk):
                    yield slice(done, done + len(chunk)), chunk
                done += len(chunk)

    def __getitem__(self, index: np.ndarray | tuple[slice, int]) -> np.ndarray:
        """Rows by their positions, or `[:, column]`, in one pass over the file."""
        if isinstance(index, tuple):
            return np.concatenate([chunk[index].copy() for _, chunk in self.chunks()])
        order = np.argsort(index)
        wanted, result = index[order], np.empty((len(index), self.shape[1]), np.float32)
        for place, chunk in self.chunks():
            within = slice(*np.searchsorted(wanted, [place.start, place.stop]))
            result[order[within]] = chunk[wanted[within] - place.start]
        return result


def chunks_of(matrix: "np.ndarray | DiskRows") -> Iterator[np.ndarray]:
    """Yield a matrix in memory or on disk, a few megabytes at a time."""
    if isinstance(matrix, DiskRows):
        return (chunk for _, chunk in matrix.chunks())
    step = _rows_at_once(matrix.shape[1])
    return (matrix[start : start + step] for start in range(0, len(matrix), step))


def _rows_at_once(width: int) -> int:
    return max(1, _CHUNK_BYTES // (4 * width))
