"""The files that a run reads, which must stay as they are until it is finished."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from sigsift.analysis.paths import location
from sigsift.errors import InputError
from sigsift.reading.source import Input
from sigsift.storage.remote import Location, Url
from sigsift.tables.identity import identify, is_sampled


@dataclass(frozen=True)
class InputFiles:
    """Each file's checksum, and the size and times that spare taking it again."""

    checksums: dict[str, str]
    stamps: dict[str, tuple[object, ...]]

    @classmethod
    def of(cls, inputs: Iterable[Input]) -> Self:
        """Take these before the events are read."""
        files = dict.fromkeys(file for item in inputs for file in item.table.files)
        stamps = {str(file): _stamp(file) for file in files}
        return cls({str(file): identify(file) for file in files}, stamps)

    def check_unchanged(self) -> None:
        """Refuse files that have been written to since."""
        for name in self.stamps:
            if self._has_changed(name):
                raise InputError(
                    f"An input changed during the training or assessment ({name}), so the results "
                    "would disagree with each other. Restore it and use --resume, or start again "
                    "in a new folder."
                )

    def _has_changed(self, name: str) -> bool:
        """Pieces of a file can't prove that it was only touched, nor its size that it is the same."""
        file, checksum = location(name), self.checksums[name]
        if not (isinstance(file, Url) or file.exists()):
            return True
        if (stamp := _stamp(file)) != self.stamps[name]:
            return is_sampled(checksum) or identify(file) != checksum
        return not any(stamp[1:]) and identify(file) != checksum


def _stamp(file: Location) -> tuple[object, ...]:
    """The size, and then the times."""
    if isinstance(file, Url):
        return file.stamp()
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
