"""Files at a URL, through fsspec."""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, Self, TypeAlias
from urllib.parse import unquote, urlsplit

from sigsift.errors import InputError, SigsiftError
from sigsift.secrets_in_urls import HIDDEN, without_secrets
from sigsift.storage.protocols import options_for

_VERSION_KEYS = ("size", "mtime", "ETag", "Last-Modified", "LastModified", "updated")


def is_url(name: str) -> bool:
    """Tell whether a name starts with a protocol, as `https://` and `root://` are."""
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+:-]+://", name))


@dataclass(frozen=True)
class Url:
    """A remote file, with the little of `Path` that an input needs. Only `text` has its secrets."""

    text: str

    def __str__(self) -> str:
        return without_secrets(self.text)

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Url, (self.text,)  # a worker has its own connection and its own copy

    @property
    def name(self) -> str:
        """Without the query."""
        return self._path.name

    @property
    def parent(self) -> PurePosixPath:
        """The folder on the server."""
        return self._path.parent

    @property
    def _path(self) -> PurePosixPath:
        return PurePosixPath(unquote(urlsplit(self.text.rpartition("::")[2]).path))

    def resolve(self) -> Self:
        """It is the same from every working folder."""
        return self

    @property
    def options(self) -> dict[str, Any]:
        """Those of fsspec for its protocol."""
        return options_for(self.text.partition("://")[0])

    @cached_property
    def _place(self) -> tuple[Any, str]:
        """The file system, and the path on it."""
        import fsspec

        if f"={HIDDEN}" in self.text or f"{HIDDEN}@" in self.text:
            raise InputError(
                f"A run keeps no token, so it can't open {self} again. Name the analysis.toml or "
                "the URL as DATA."
            )
        try:
            return fsspec.url_to_fs(self.text, **self.options)
        except (ImportError, ValueError) as error:
            raise InputError(f"Can't open {self}: {str(error).rstrip('.')}.") from error

    def matches(self) -> list["Url"]:
        """Return the files that a `*` in the path stands for, sorted, or else this one."""
        if "*" not in str(self._path):
            return [self]
        system, path = self._place
        with self.transferring():
            return [Url(system.unstrip_protocol(name)) for name in sorted(system.glob(path))]

    def exists(self) -> bool:
        """A server that can't be reached is an error, and not a no."""
        try:
            self.stamp()
        except _NoFileError:
            return False
        return True

    def stamp(self) -> tuple[Any, ...]:
        """Return the size, and whatever else the server tells of the file's version, as of now."""
        system, path = self._place
        with self.transferring():
            system.invalidate_cache()
            info = system.info(path)
        if info["type"] == "directory":
            raise InputError(f"{self} is a folder. Use a glob such as '{self}/*.root'.")
        return tuple(map(info.get, _VERSION_KEYS))

    @cached_property
    def size(self) -> int:
        """In bytes."""
        size = self.stamp()[0]
        return self.copy.stat().st_size if size is None else size

    @cached_property
    def is_read_in_parts(self) -> bool:
        """False where the server sends only whole files."""
        system, path = self._place
        with self.transferring(), system.open(path, size=self.size, cache_type="none") as file:
            try:
                file.seek(1)
                file.read(1)
            except ValueError:
                return False
        return True

    @cached_property
    def copy(self) -> Path:
        """The whole file, in a temporary folder that lasts as long as this object."""
        system, path = self._place
        folder = Path(tempfile.mkdtemp(prefix="sigsift-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        with self.transferring():
            system.get_file(path, str(folder / "copy"))
        return folder / "copy"

    @contextmanager
    def open(self, mode: str = "rb") -> Iterator[IO[bytes]]:
        """Return a file that fetches only the bytes that are asked of it."""
        system, path = self._place
        if "copy" in vars(self) or not self.is_read_in_parts:
            with self.copy.open(mode) as file:
                yield file
        else:
            with system.open(path, mode, size=self.size, cache_type="none") as file:
                yield file

    @contextmanager
    def transferring(self) -> Iterator[None]:
        """Explain the failure of a block that does nothing but talk to the server."""
        try:
            yield
        except (SigsiftError, TransferError, MemoryError):
            raise
        except Exception as error:
            raise self.failure(error) from error

    def failure(self, error: BaseException) -> Exception:
        """fsspec calls a file missing whatever kept it away, so this goes by the cause."""
        while isinstance(error, FileNotFoundError) and error.__cause__ is not None:
            error = error.__cause__
        status, text = getattr(error, "status", None), str(error).strip().partition("\n")[0]
        text = (
            f"{status} {getattr(error, 'message', '')}".strip() if status else without_secrets(text)
        )
        if isinstance(error, FileNotFoundError) or status == 404 or "[3011]" in text:
            return _NoFileError(f"There is no file {self}. Check the URL.")
        if isinstance(error, PermissionError) or status in (401, 403) or "[3010]" in text:
            return InputError(f"The server denies access to {self}. Check your token or proxy.")
        return TransferError(
            f"Couldn't fetch {self} ({text or type(error).__name__}). Check the connection and "
            "the server, and try again."
        )


class _NoFileError(InputError):
    pass


class TransferError(ConnectionError):
    """The fault is the network's or the server's, and not the file's."""


Location: TypeAlias = Path | Url


def address_of(file: Location) -> str:
    """Return the name that opens a file again, with any token. It is never to be shown or saved."""
    return file.text if isinstance(file, Url) else str(file)


def size_of(file: Location) -> int:
    """Return the file's size in bytes."""
    return file.size if isinstance(file, Url) else file.stat().st_size


def folder_of(file: Location) -> PurePath:
    """Return the folder that holds it, in full."""
    return file.parent if isinstance(file, Url) else Path(os.path.normpath(file.absolute())).parent


def on_disk(file: Location) -> Path:
    """Return the file itself, or its copy."""
    return file.copy if isinstance(file, Url) else file
