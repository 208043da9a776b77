"""Why a file couldn't be read. It is called damaged only when nothing else is at fault."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb

from sigsift.errors import InputError, SigsiftError
from sigsift.storage.remote import Location, TransferError, Url

# How C++, zlib, Zstandard, Rust, the loader and thread pools say it, under any type of exception.
_NO_MEMORY = re.compile(
    r"bad_alloc|out of memory|(not enough|insufficient|can(no|')t allocate) memory|Error -4 "
    r"|allocation (error|failed)|failed to map segment|start new thread|launch worker thread",
    re.IGNORECASE,
)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Tell whether the error, or one that it was raised from, comes of a lack of memory."""
    return error is not None and (
        isinstance(error, MemoryError)
        or bool(_NO_MEMORY.search(str(error)))
        or is_out_of_memory(error.__cause__)
    )


def reason(error: BaseException) -> str:
    """Return the first line of a library's message."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _is_of_the_network(error: BaseException) -> bool:
    """By where it was raised, since each protocol has its own exceptions, or plain `OSError`."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    return any(module.startswith("fsspec") for module in modules) or (
        error.__cause__ is not None and _is_of_the_network(error.__cause__)
    )


@contextmanager
def reading(path: Location, expected: str) -> Iterator[None]:
    """Explain the block's failure. Libraries fail on a broken file in many ways, which mean the same."""
    try:
        yield
    except (SigsiftError, TransferError):
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise MemoryError(f"Not enough memory to read {path} ({reason(error)}).") from error
        if isinstance(error, ImportError):
            raise
        if isinstance(path, Url) and _is_of_the_network(error):
            raise path.failure(error) from error
        # A damaged offset makes for an invalid seek. Any other number is the system's own fault.
        if isinstance(error, OSError) and error.errno and error.errno != errno.EINVAL:
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        if isinstance(error, NotImplementedError):
            raise InputError(
                f"{path} uses a feature that sigsift can't read ({reason(error)}). "
                "Write it again with plain columns and the usual compression."
            ) from error
        raise InputError(
            f"{path} is truncated, corrupt or not {expected} ({reason(error)}). "
            "Copy or write it again."
        ) from error
