"""From what a user types to paths: globs and suffixes."""

import glob
import re
from pathlib import Path

from sigsift.errors import InputError, suggest


def is_root(path: Path) -> bool:
    """Whether the name is a ROOT file's. A grid job's retry ends in `.root.1`."""
    return bool(re.search(r"\.root(\.\d+)?$", path.name, re.IGNORECASE))


def split_suffix(spec: str) -> tuple[str, str | None]:
    """`file:suffix` as its two parts. The suffix names a tree or a Kaggle set."""
    stem, colon, suffix = spec.rpartition(":")
    if not colon or Path(spec).exists() or not (Path(stem).suffix or stem == "higgsml"):
        return spec, None
    return stem, suffix


def expand(pattern: str) -> list[Path]:
    """The files that a name or a glob stands for, sorted."""
    path = Path(pattern).expanduser()
    if re.search(r"(^|/)(x?root|https?|davs?|s3):/", pattern) and not path.exists():
        raise InputError(f"{pattern} is a URL, but only local files are read. Copy or mount it.")
    matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not matches:
        nearby = [p.name for p in path.parent.glob("*.*")] if path.parent.is_dir() else []
        hint = suggest(path.name, nearby) if nearby else ""
        raise InputError(
            f"There is no file {pattern}. {hint if 'mean' in hint else 'Check the path.'}"
        )
    return matches
