"""The files that a command reads, which must stay as they are until it is finished."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from sigsift.errors import InputError
from sigsift.reading.source import Input
from sigsift.storage.remote import Location, Url
from sigsift.tables.identity import identify, is_sampled

Stamp = tuple[object, ...]  # the size, and then what else tells of a file's version


@dataclass(frozen=True)
class InputFiles:
    """Each file's checksum by its name, and the size and times that spare taking it again."""

    checksums: dict[str, str]
    stamps: dict[Location, Stamp]

    @classmethod
    def of(cls, inputs: Iterable[Input]) -> Self:
        """Take these before the events are read."""
        stamps = stamps_of(inputs)
        return cls({str(file): identify(file) for file in stamps}, stamps)

    def check_unchanged(self) -> None:
        """Refuse files that have been written to since."""
        for file in self.stamps:
            if self._has_changed(file):
                raise InputError(
                    f"An input changed during the training or assessment ({file}), so the results "
                    "would disagree with each other. Restore it and use --resume, or start again "
                    "in a new folder."
                )

    def _has_changed(self, file: Location) -> bool:
        """Pieces of a file can't prove that it was only touched, nor its size that it is the same."""
        checksum = self.checksums[str(file)]
        if not (stamp := _stamp(file)):
            return True
        is_stamped_alike = stamp == self.stamps[file]
        if isinstance(file, Url):
            file = Url(file.text)  # without the copy that was fetched for reading
        if not is_stamped_alike:
            return is_sampled(checksum) or identify(file) != checksum
        return not any(stamp[1:]) and identify(file) != checksum


def stamps_of(inputs: Iterable[Input]) -> dict[Location, Stamp]:
    """Return the stamp of each file that these inputs are read from."""
    return {file: _stamp(file) for item in inputs for file in item.table.files}


def check_stamps(stamps: dict[Location, Stamp], files: Iterable[Location]) -> None:
    """Refuse any of these files that has been written to or replaced since its stamp was taken."""
    for file in files:
        if _stamp(file) != stamps[file]:
            raise InputError(
                f"{file} changed while it was being scored, so its rows and their weights might "
                "disagree. Run the command again once the file is complete."
            )


def _stamp(file: Location) -> Stamp:
    """A local file that is gone has an empty one."""
    if isinstance(file, Url):
        return file.stamp()
    if not file.exists():
        return ()
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
