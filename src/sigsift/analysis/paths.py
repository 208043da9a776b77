"""From what a user types to files: globs, URLs and suffixes."""

import glob
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sigsift.errors import InputError, suggest
from sigsift.storage.remote import Location, Url, is_url

FRAME = "<data frame>"  # stands for the files of a sample that was given in Python

# A grid job's retry ends in `.root.1`, and pandas's manual writes `.parquet.gzip`.
_ENDINGS = {
    "ROOT": r"\.root(\.\d+)*",
    "Parquet": r"\.(parquet|parq|pq)(\.(gzip|gz|snappy|zstd|zst|brotli|lz4|\d+))?",
    "HDF5": r"\.(h5|hdf5|hdf)",
    "Les Houches": r"\.lhe(\.gz)?",
    "text": r"\.(csv|tsv|txt|dat|data|gz)",
}
_ANY_ENDING = rf"(?:{'|'.join(_ENDINGS.values())})\*?"
_HOST = re.compile(r".*?://[^/]*")


def format_named(file: Location) -> str | None:
    """Return the format that a file's name tells, if it does."""
    named = (key for key, ending in _ENDINGS.items() if re.search(f"(?i){ending}$", file.name))
    return next(named, None)


def location(name: str) -> Location:
    """Return the one file of this name."""
    if name.startswith("file://"):
        return Path(unquote(urlsplit(name).path))
    return Url(name) if is_url(name) else Path(name).expanduser()


def is_relative(spec: str) -> bool:
    """Tell whether a name would mean other files from another folder."""
    fixed = is_url(spec) or spec == FRAME or split_suffix(spec)[0] == "higgsml"
    return not (fixed or Path(spec).expanduser().is_absolute())


def split_suffix(spec: str) -> tuple[str, str | None]:
    """`file:suffix` as its two parts. The suffix names trees or a Kaggle set.

    A colon may as well be part of a name, as in Rucio's `scope:dataset`.
    """
    host = match[0] if is_url(spec) and (match := _HOST.match(spec)) else ""
    stem, colon, suffix = spec.removeprefix(host).rpartition(":")
    if not colon or os.path.exists(spec) or re.search(f"(?i){_ANY_ENDING}($|\\?)", suffix):  # noqa: PTH110
        return spec, None
    if match := re.fullmatch(f"(?i)(?P<stem>.*{_ANY_ENDING}):(?P<suffix>.*)", spec):
        return match["stem"], match["suffix"]
    if host and stem.endswith("=zteos64"):  # the colon in a token of CERN's EOS
        return spec, None
    if host or stem == "higgsml":
        return host + stem, suffix
    is_suffix = not _found(spec) and (Path(stem).suffix or _found(stem))
    return (stem, suffix) if is_suffix else (spec, None)


def locate(pattern: str) -> list[Location]:
    """Return the files that a name, a glob, a folder of Parquet files or a URL stands for, sorted."""
    if not isinstance(place := location(pattern), Url):
        return [file for path in expand(str(place)) for file in _parts(path)]
    if not (urls := place.matches()):
        raise InputError(f"There is no file {pattern}. Check the URL, or list the files.")
    return [*urls]


def expand(pattern: str) -> list[Path]:
    """Return the local paths that a name or a glob stands for, sorted."""
    if is_url(pattern):
        raise InputError(f"{pattern} is a URL, but this file must be local. Copy it here.")
    if not (matches := _found(pattern)):
        path = Path(pattern).expanduser()
        nearby = [p.name for p in path.parent.glob("*.*")] if path.parent.is_dir() else []
        hint = suggest(path.name, nearby) if nearby else ""
        raise InputError(
            f"There is no file {pattern}. {hint if 'mean' in hint else 'Check the path.'}"
        )
    return matches


def _found(pattern: str) -> list[Path]:
    if os.path.exists(path := Path(pattern).expanduser()):  # noqa: PTH110
        return [path]
    found = (sorted(map(Path, glob.glob(text, recursive=True))) for text in _readings(str(path)))  # noqa: PTH207
    first, *others = [paths for paths in found if paths] or [[]]
    if others := [paths for paths in others if paths != first]:
        raise InputError(
            f"The brackets in {pattern} could be a glob's, as for {first[0]}, or part of a name, as "
            f"for {others[0][0]}. Write [[] for a bracket in a name, or list the files."
        )
    return first


def _readings(pattern: str) -> list[str]:
    """With brackets as a glob's, as part of the folders' names, and as part of all names."""

    def literal(text: str) -> str:
        return re.sub(r"\[[\[*?]\]|(\[)", lambda match: "[[]" if match[1] else match[0], text)

    folder, slash, name = pattern.rpartition("/")
    return list(dict.fromkeys([pattern, literal(folder) + slash + name, literal(pattern)]))


def _parts(path: Path) -> list[Path]:
    """The files of a folder that is one Parquet table. Like pyarrow, this skips `_SUCCESS` and such."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"), key=str)
        if file.is_file() and not any(p[0] in "._" for p in file.relative_to(path).parts)
    ]
    return files if {format_named(file) for file in files} == {"Parquet"} else [path]


def stands_for(pattern: str, name: str) -> bool:
    """Tell whether `locate` would have found a file, which need no longer exist."""
    place, file = location(pattern), location(name)
    if isinstance(place, Url) or isinstance(file, Url):
        return place == file or matches(name.split("/"), pattern.split("/"))
    paths = [file, *(file.parents if format_named(file) == "Parquet" else ())]
    globs = [Path(text).parts for text in _readings(str(place))]
    return place in paths or any(matches(path.parts, glob) for path in paths for glob in globs)


def matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Tell whether a path fits a glob, each given as its parts."""
    if not (parts and pattern):
        return not (parts or pattern)
    if pattern[0] == "**":
        rest = pattern[1:] or ("*",)
        return any(matches(parts[start:], rest) for start in range(len(parts)))
    return fnmatchcase(parts[0], pattern[0]) and matches(parts[1:], pattern[1:])


def is_tree_of(pattern: str, tree: str) -> bool:
    """Tell whether a tree's name or glob stands for this tree, in any cycle."""
    wanted, name = (text.partition(";")[0] for text in (pattern, tree))
    return wanted == name or matches(name.split("/"), wanted.split("/"))


def is_own_tree(friend: str) -> bool:
    """Tell whether a friend is a tree of each input's own file: `:Tree`, or `Tree` for short."""
    return friend.startswith(":") or not re.search("[.:{]", friend)
