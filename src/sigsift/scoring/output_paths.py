"""From an output's path, with placeholders, to one file for each input."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import combinations, takewhile
from pathlib import Path

from sigsift.errors import InputError, suggest
from sigsift.reading.placeholders import PLACEHOLDER, PLACEHOLDERS, values_of
from sigsift.reading.source import Source
from sigsift.scoring.friends import Parent, parents_of
from sigsift.storage.atomic import check_target
from sigsift.tables.writers import check_format

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Output:
    """A file to write, and the tables whose rows it holds."""

    path: Path
    parents: list[Parent]


def placeholders(pattern: Path | str) -> list[str]:
    """Return the placeholders that stand in a path."""
    return PLACEHOLDER.findall(str(pattern))


def as_glob(pattern: Path) -> str:
    """Return the path with a star for each placeholder."""
    return PLACEHOLDER.sub("*", str(pattern))


def check_pattern(pattern: Path) -> None:
    """Refuse, before any input is opened, a path that couldn't be written.

    The folders above the first placeholder must exist. Those from there on are made.
    """
    check_format(pattern)
    for name in re.findall(r"\{(\w+)\}", str(pattern)):
        if name not in PLACEHOLDERS:
            hint = suggest(name, PLACEHOLDERS)
            logger.warning("{%s} is no placeholder, so it stays in the name. %s", name, hint)
    fixed = len(list(takewhile(lambda part: not placeholders(part), pattern.parts)))
    if ".." in pattern.parts[fixed:]:
        raise InputError(f"{pattern} has '..' after a placeholder. Name the folder without it.")
    check_target(Path(*pattern.parts[: fixed + 1]))


def plan_outputs(pattern: Path, source: Source) -> list[Output]:
    """Return one file for all inputs or, if the path has placeholders, one for each."""
    if not placeholders(pattern):
        return [Output(pattern, parents_of(source, joined=True))]
    parents = parents_of(source, joined=False)
    outputs = [Output(_filled(pattern, parent), [parent]) for parent in parents]
    by_place: dict[Path, Output] = {}
    for output in outputs:
        first = by_place.setdefault(output.path.resolve(), output)
        if first is not output:
            raise InputError(
                f"The outputs of {first.parents[0].table.name} and {output.parents[0].table.name} "
                f"would collide in {output.path}. {_way_out(pattern, parents)}"
            )
        _check_place(output.path)
    return outputs


@contextmanager
def making_folders(path: Path) -> Iterator[None]:
    """Make the folders that a file needs, and take them back if it isn't written."""
    missing = _missing_folders(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for folder in missing:
            with suppress(OSError):  # it isn't empty
                folder.rmdir()


def _missing_folders(path: Path) -> list[Path]:
    """The innermost first."""
    return list(takewhile(lambda folder: not os.path.lexists(folder), path.parents))


def _check_place(path: Path) -> None:
    outermost = [path, *_missing_folders(path)][-1]
    if not outermost.parent.is_dir():
        raise InputError(
            f"Can't write {path}: {outermost.parent} isn't a folder. Choose another name."
        )
    check_target(outermost)


def _filled(pattern: Path, parent: Parent) -> Path:
    values = _values(parent)

    def value(match: re.Match[str]) -> str:
        if match[1] not in values:
            raise InputError(
                f"{parent.table.name} has no {match[1]}, so {match[0]} can't name its output. "
                f"Use {' or '.join(map(_braced, values))}."
            )
        return values[match[1]]

    return Path(PLACEHOLDER.sub(value, str(pattern)))


def _values(parent: Parent) -> dict[str, str]:
    table = parent.table
    return values_of(table.path, table.tree or parent.inputs[0].kaggle_set, parent.samples)


def _way_out(pattern: Path, parents: Sequence[Parent]) -> str:
    """The fewest further placeholders that tell all the inputs apart."""
    used, values = placeholders(pattern), [_values(parent) for parent in parents]
    free = [name for name in PLACEHOLDERS if name not in used and all(name in v for v in values)]
    for count in range(1, len(free) + 1):
        enough = [
            "_".join(map(_braced, added))
            for added in combinations(free, count)
            if len({tuple(v[name] for name in (*used, *added)) for v in values}) == len(values)
        ]
        if enough:
            return f"Add {' or '.join(enough)} to the output's name."
    return "No placeholder tells all the inputs apart, so score them apart."


def _braced(name: str) -> str:
    return "{" + name + "}"
