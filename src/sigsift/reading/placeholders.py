"""What `{stem}` and the like stand for, in the names of an input's friends and outputs."""

import re
from collections.abc import Sequence
from pathlib import Path

from sigsift.storage.remote import Location, folder_of

PLACEHOLDERS = ("stem", "sample", "folder", "tree")
PLACEHOLDER = re.compile(r"\{(" + "|".join(PLACEHOLDERS) + r")\}")


def values_of(path: Location | None, tree: str | None, samples: Sequence[str]) -> dict[str, str]:
    """Return the value of each placeholder, where the input has such a thing."""
    values = {
        "stem": Path(path.name.removesuffix(".gz")).stem if path else "events",
        "sample": "+".join(samples),
        "folder": folder_of(path).name if path else "",
        "tree": (tree or "").partition(";")[0].strip("/"),
    }
    return {name: _one_part(text) for name, text in values.items() if text}


def _one_part(text: str) -> str:
    """Text that can't lead into another folder."""
    return re.sub(r"[/\0]|^\.\.?$", "_", text)
