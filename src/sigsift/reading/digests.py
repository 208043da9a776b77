"""Tell an input by the columns that are read from it. Runs hold these digests, so the rule is fixed."""

import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sigsift.expressions import operations as ops

Checksums = dict[str, int]  # of each column of one piece


def add_chunk(checksums: Checksums, columns: Mapping[str, Any]) -> None:
    """Carry each column's checksum on over a chunk. How rows are cut into chunks doesn't matter."""
    for name, values in columns.items():
        for level, flat in enumerate(_levels(values)):
            key = f"{name}/{level}"
            if flat.dtype.kind == "U":  # whose width depends on the chunk
                flat = np.frombuffer("".join(text + "\n" for text in flat.tolist()).encode(), "u1")
            content = np.ascontiguousarray(flat).view(np.uint8).data
            checksums[key] = zlib.crc32(content, checksums.get(key, 0))


def _levels(values: Any) -> list[np.ndarray]:
    """Return the lengths of any lists, and then the items."""
    if isinstance(values, np.ndarray):
        return [values]
    ak = ops.awkward()
    if not ops.is_jagged(values):
        return [ak.to_numpy(values)]
    return [ak.to_numpy(ak.num(values)), *_levels(ak.flatten(values))]


def digest_of(pieces: Sequence[Checksums]) -> str:
    """Return "NAMES:VALUES": a digest of which columns were read, and one of what they held."""
    names = sorted({name.rpartition("/")[0] for piece in pieces for name in piece})
    texts = json.dumps(names), json.dumps(pieces, sort_keys=True)
    return ":".join(hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts)


def have_changed(before: str, now: str) -> bool:
    """Tell whether two digests are of the same columns, with other values."""
    return before != now and before.partition(":")[0] == now.partition(":")[0]
