"""Checkpoints for long trainings, wherever they sit inside a member."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from sigsift.errors import InputError
from sigsift.storage import objects

INTERVAL_VARIABLE = "SIGSIFT_CHECKPOINT_SECONDS"

# Changes only how much work a resumed training repeats, since it goes on exactly where it was.
_folder: ContextVar[Path | None] = ContextVar("checkpoints", default=None)


@contextmanager
def kept_in(folder: Path | None) -> Iterator[None]:
    """Let trainings inside the block use `folder`, if this machine can see its parent."""
    token = _folder.set(folder if folder and folder.parent.is_dir() else None)
    try:
        yield
    finally:
        _folder.reset(token)


def interval() -> float:
    """Return the seconds between two checkpoints of one training."""
    setting = os.environ.get(INTERVAL_VARIABLE, "60")
    try:
        return float(setting)
    except ValueError:
        raise InputError(f"{INTERVAL_VARIABLE} must be a number, but is {setting!r}.") from None


class Checkpoint:
    """One training's file, named after its settings and data, so that no other can take it up."""

    def __init__(self, settings: object, *arrays: np.ndarray) -> None:
        self._path, self._last = None, time.monotonic()
        self._interval = interval()
        if folder := _folder.get():
            digest = hashlib.sha256(repr(settings).encode())
            for array in arrays:
                digest.update(np.ascontiguousarray(array).data)
            self._path = folder / f"{digest.hexdigest()[:16]}.safetensors"

    def load(self) -> Any:
        """Return what was last saved, or None. A damaged checkpoint only costs time."""
        try:
            return objects.load(self._path) if self._path and self._path.exists() else None
        except InputError:
            return None

    @property
    def is_due(self) -> bool:
        return self._path is not None and time.monotonic() - self._last >= self._interval

    def save(self, value: object) -> None:
        """Replace the checkpoint atomically."""
        if self._path:
            self._path.parent.mkdir(exist_ok=True)
            objects.save(self._path, value)
            self._last = time.monotonic()
