"""Tell an input by its content, without reading all of a large one. Runs hold these checksums."""

import filecmp
import hashlib
from collections.abc import Collection
from pathlib import Path

from sigsift.analysis.paths import format_named
from sigsift.storage.remote import Location, size_of
from sigsift.tables.failures import reading

LARGE_BYTES = 1 << 24
_SAMPLED = "sampled:"
_END_BYTES, _PIECE_BYTES, _PIECES = 1 << 18, 1 << 15, 16


def identify(file: Location) -> str:
    """Return the SHA-256 of a small file, and of text, which is read whole anyway.

    Of any other, that of its size, both its ends, and pieces between. The ends hold a ROOT file's
    UUID and times, and a Parquet file's statistics and the place of every column.
    """
    if (size := size_of(file)) <= LARGE_BYTES or format_named(file) in ("text", "Les Houches"):
        return _whole(file)
    pieces = [(size * number // _PIECES, _PIECE_BYTES) for number in range(1, _PIECES)]
    digest = hashlib.sha256(f"{size}\n".encode())
    with reading(file, "a table"), file.open("rb") as content:
        for start, length in [(0, _END_BYTES), *pieces, (max(size - _END_BYTES, 0), _END_BYTES)]:
            content.seek(start)
            digest.update(content.read(length))
    return _SAMPLED + digest.hexdigest()


def is_sampled(checksum: str) -> bool:
    """Tell whether it leaves some of the file's bytes out."""
    return checksum.startswith(_SAMPLED)


def identify_among(file: Location, known: Collection[str], checksum_now: str | None = None) -> str:
    """Return the file's checksum as it stands among a run's `known` ones, or else `checksum_now`.

    Earlier releases hashed every file whole, so a run without a sampled checksum may have done so.
    """
    checksum_now = checksum_now or identify(file)
    if not is_sampled(checksum_now) or not known or any(map(is_sampled, known)):
        return checksum_now
    return whole if (whole := _whole(file)) in known else checksum_now


def have_same_content(one: Location, other: Location) -> bool:
    """Tell whether they are one file, or copies."""
    if isinstance(one, Path) and isinstance(other, Path):
        return one.samefile(other) or filecmp.cmp(one, other, shallow=False)
    return one == other or (size_of(one) == size_of(other) and identify(one) == identify(other))


def _whole(file: Location) -> str:
    digest = hashlib.sha256()
    with reading(file, "a table"), file.open("rb") as content:
        while block := content.read(1 << 23):
            digest.update(block)
    return digest.hexdigest()
