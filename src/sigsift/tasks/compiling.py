"""Compile functions with Numba, and keep the machine code for later processes."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from numba import njit
from numba.core.caching import FunctionCache

T = TypeVar("T")

# For a function that only compiled code calls. Its machine code is cached with its callers'.
compiled = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


class _SelfRepairingCache(FunctionCache):
    """Forgets machine code that a crash or a bad copy has damaged, so that it is compiled anew."""

    def load_overload(self, signature: object, context: object) -> object:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can fail in any way
            with suppress(OSError):
                self.flush()
            return None


def entry_point(function: Callable[..., T]) -> Callable[..., T]:
    """Compile a function that Python calls. It releases the interpreter, so threads can share it.

    Numba's cache watches only the function's own file. The cached name therefore carries a
    checksum of all modules in that file's folder, where the functions that it calls must be.
    """
    function.__qualname__ += f"_{_checksum(Path(inspect.getfile(function)).parent):x}"
    dispatcher = njit(error_model="numpy", nogil=True, no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher._cache = _SelfRepairingCache(function)
    return dispatcher


@cache
def _checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py")))))
