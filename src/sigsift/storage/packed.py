"""Arrays that are compressed without loss."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from sigsift.storage.objects import storable

_CODEC = pa.Codec("zstd", 1)
_ROWS_AT_ONCE = 1 << 16  # so that a block's bytes are regrouped within the processor's cache


@storable("Packed")
@dataclass(frozen=True)
class Packed:
    """An array as compressed `content`, in blocks of rows that end at the bytes `ends`.

    A block holds the first byte of every row, then the second, and so on. Numbers of a similar
    size share their leading bytes, and those that came from float32 end in zeros.
    """

    dtype: str
    shape: tuple[int, ...]
    content: np.ndarray
    ends: list[int]

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """Compress an array of numbers or booleans."""
        rows = _as_bytes(np.ascontiguousarray(values))
        blocks = [
            _CODEC.compress(np.ascontiguousarray(rows[start : start + _ROWS_AT_ONCE].T).data, True)
            for start in range(0, len(rows), _ROWS_AT_ONCE)
        ]
        ends = np.cumsum([len(block) for block in blocks], dtype=int).tolist()
        return cls(values.dtype.str, values.shape, np.frombuffer(b"".join(blocks), np.uint8), ends)

    def load(self) -> np.ndarray:
        """Return the array."""
        values = np.empty(self.shape, self.dtype)
        rows = _as_bytes(values)
        for number, (start, end) in enumerate(zip([0, *self.ends], self.ends, strict=False)):
            block = rows[number * _ROWS_AT_ONCE : (number + 1) * _ROWS_AT_ONCE]
            content = _CODEC.decompress(self.content[start:end].data, block.size)
            for place, plane in enumerate(np.frombuffer(content, np.uint8).reshape(-1, len(block))):
                block[:, place] = plane
        return values


def _as_bytes(values: np.ndarray) -> np.ndarray:
    """Return a view of shape (rows, bytes of a row)."""
    width = int(np.prod(values.shape[1:]))
    return values.reshape(len(values), width).view(np.uint8)
