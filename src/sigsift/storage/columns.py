"""Arrays in scratch files, each of which can be read without the others."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from sigsift.storage.atomic import needing_room


@dataclass(frozen=True, slots=True)
class Column:
    """An array on disk. Its rows stand in `runs`, each a byte offset and a number of rows."""

    path: str
    dtype: str
    row_shape: tuple[int, ...]
    runs: tuple[tuple[int, int], ...]

    def __len__(self) -> int:
        return sum(rows for _, rows in self.runs)

    @classmethod
    def joined(cls, columns: Sequence[Self]) -> Self:
        """Return the rows of several columns of one file and type, one after another."""
        first = columns[0]
        runs = tuple(run for column in columns for run in column.runs)
        return cls(first.path, first.dtype, first.row_shape, runs)

    def load(self) -> np.ndarray:
        """Read the array. A memory map would count against a batch job's limit."""
        values, start = np.empty((len(self), *self.row_shape), self.dtype), 0
        with Path(self.path).open("rb") as file:
            for offset, rows in self.runs:
                file.seek(offset)
                target = values[start : start + rows].reshape(-1).view(np.uint8)
                if file.readinto(target.data) != len(target):
                    raise OSError(f"The scratch file {self.path} has been cut short.")
                start += rows
        return values


@dataclass(frozen=True)
class ColumnWriter:
    """Appends arrays to one open file."""

    path: str
    file: BinaryIO

    def write(self, values: np.ndarray) -> Column:
        """Append an array, and return where it stands."""
        run = self.file.tell(), len(values)
        self.file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        return Column(self.path, values.dtype.str, values.shape[1:], (run,))


@contextmanager
def writing_columns(path: Path) -> Iterator[ColumnWriter]:
    """Open a new file of columns, which can be loaded once the block has ended."""
    with needing_room(path), path.open("wb") as file:
        yield ColumnWriter(str(path), file)
