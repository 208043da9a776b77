"""The files that a run reads, which must stay as they are until it is finished."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sigsift.errors import InputError
from sigsift.reading.source import Input
from sigsift.storage.atomic import checksum


@dataclass(frozen=True)
class InputFiles:
    """Each file's checksum, and the size and times that spare taking it again."""

    checksums: dict[str, str]
    stamps: dict[str, tuple[int, ...]]

    @classmethod
    def of(cls, inputs: Iterable[Input]) -> Self:
        """Take these before the events are read."""
        paths = dict.fromkeys(item.table.path for item in inputs if item.table.path)
        stamps = {str(path): _stamp(path) for path in paths}
        return cls({str(path): checksum(path) for path in paths}, stamps)

    def check_unchanged(self) -> None:
        """Refuse files that have been written to since."""
        for name, stamp in self.stamps.items():
            path = Path(name)
            if not path.exists() or (
                _stamp(path) != stamp and checksum(path) != self.checksums[name]
            ):
                raise InputError(
                    f"An input changed during the training or assessment ({name}), so the results "
                    "would disagree with each other. Restore it and use --resume, or start again "
                    "in a new folder."
                )


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
