"""ROOT files: opening them, and finding their trees and histograms."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uproot

from sigsift.analysis.paths import is_tree_of
from sigsift.errors import InputError, listed, suggest
from sigsift.storage.remote import Location, Url, on_disk, size_of
from sigsift.tables.failures import reading

_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
# What frameworks keep beside their events: those of CMS, then of ATLAS, then of LHCb and Belle II.
_BOOKKEEPING = re.compile(
    r"Runs|LuminosityBlocks|MetaData|ParameterSets"
    r"|sumWeights|AnalysisTracking|MetaDataHdr\w*|POOL\w+|##\w+"
    r"|(GetIntegratedLuminosity/)?LumiTuple|persistent"
)
# ALICE cuts one table into these. Other folders may hold variations or channels of the same events.
_DATA_FRAME = re.compile(r"^DF_\d+/")


@contextmanager
def opened(path: Location) -> Iterator[uproot.ReadOnlyDirectory]:
    """Open a whole ROOT file."""
    options: dict[str, Any]
    if isinstance(path, Url) and path.is_read_in_parts:
        name, options = path.text, path.options
    else:
        name, options = str(on_disk(path)), {"handler": uproot.MultithreadedFileSource}
    with (
        reading(path, "a ROOT file"),
        uproot.open({name: None}, array_cache=None, **options) as file,
    ):
        if size_of(path) < file.file.fEND:
            raise ValueError(f"it has {size_of(path):,} of {file.file.fEND:,} bytes")
        yield file


def trees_in(file: uproot.ReadOnlyDirectory) -> list[str]:
    """Return the names of all TTrees and RNTuples."""
    return [name for name, kind in file.classnames(cycle=False).items() if kind in _TREE_CLASSES]


def is_bookkeeping(tree: str) -> bool:
    """Tell whether a framework keeps such a tree beside its events."""
    return bool(_BOOKKEEPING.fullmatch(tree))


def event_trees(trees: list[str]) -> list[str]:
    """Return the trees that aren't a framework's bookkeeping."""
    return [name for name in trees if not is_bookkeeping(name)]


def chosen_trees(file: uproot.ReadOnlyDirectory, path: Location, pattern: str | None) -> list[str]:
    """Return the trees that a name or a glob stands for, or else the only table of events."""
    if not (trees := trees_in(file)):
        raise no_trees(path, file.keys(cycle=False))
    if pattern is not None:
        if pattern.partition(";")[0] in trees:
            return [pattern]
        if not (found := sorted(name for name in trees if is_tree_of(pattern, name))):
            raise InputError(f"{path} has no tree {pattern!r}. {suggest(pattern, trees)}")
        return found
    candidates = event_trees(trees) or trees
    if len(tables := list(dict.fromkeys(_DATA_FRAME.sub("DF_*/", n) for n in candidates))) > 1:
        names = {name.partition("/")[2] for name in tables}
        together = f" If they are parts of one table, write '{path}:*/{min(names)}'."
        raise InputError(
            f"{path} has several trees: {listed(tables)}. Name one, as in {path}:{tables[0]}."
            + (together if len(names) == 1 and min(names) else "")
        )
    return sorted(candidates)


def no_trees(path: Location, contents: list[str]) -> InputError:
    """Return the error for a file of histograms and the like."""
    return InputError(f"{path} has no TTree or RNTuple. It holds {listed(contents) or 'nothing'}.")


def histogram_bin(path: Location, name: str, number: int) -> float:
    """Return one bin's content, numbered from 1 as in ROOT."""
    with opened(path) as file:
        histograms = [
            key for key, kind in file.classnames(cycle=False).items() if kind.startswith("TH1")
        ]
        if name not in histograms:
            raise InputError(f"{path} has no histogram {name!r}. {suggest(name, histograms)}")
        values = file[name].values()
    if not 1 <= number <= len(values):
        raise InputError(
            f"The histogram {name!r} of {path} has bins 1 to {len(values)}, not {number}."
        )
    return float(values[number - 1])
