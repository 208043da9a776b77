"""Toy events are never written over anything but toys."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from sigsift.analysis.columns import NamedColumns
from sigsift.errors import InputError
from sigsift.higgsml import layout as higgsml


def check_replaceable(path: Path, open_table: Callable[[Path], NamedColumns]) -> None:
    """Refuse an existing file unless it is empty or holds toys."""
    if not path.is_file() or not path.stat().st_size:
        return
    with suppress(InputError):
        if _holds_toys(open_table(path)):
            return
    raise InputError(
        f"{path} holds something other than toy events, and would be lost. "
        "Choose another name, or remove it first."
    )


def _holds_toys(table: NamedColumns) -> bool:
    """Every row must be a toy, since real events may have been appended."""
    if not higgsml.is_higgsml(table):
        return False
    column = table.need("EventId")
    ids = table.read({column: "integer"})[column]
    return bool(np.all((ids >= higgsml.TOY_IDS.start) & (ids < higgsml.TOY_IDS.stop)))
