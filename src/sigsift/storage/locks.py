"""Locks that the operating system frees when a job ends, however it ends."""

import errno
import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sigsift.errors import InputError


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = False) -> Iterator[None]:
    """Hold the lock, or raise `BlockingIOError`. The file stays, and means nothing by itself."""
    mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
    with path.open("ab+") as file:  # NFS wants it readable for one kind, and writable for the other
        try:
            fcntl.flock(file, mode)
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            raise InputError(
                f"The file system of {path} has no locks ({error.strerror}), so two jobs could "
                "damage the run. Put the run on another one, or have it mounted with flock."
            ) from error
        yield
