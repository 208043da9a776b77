"""ROOT TTrees and RNTuples as tables."""

import operator
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import awkward as ak
import numpy as np
import uproot

from sigsift.analysis.columns import Kind
from sigsift.errors import InputError, listed, suggest
from sigsift.tables.base import CHUNK_EVENTS, Chunk, Table
from sigsift.tables.failures import is_out_of_memory, reading

Tree: TypeAlias = uproot.TTree | uproot.behaviors.RNTuple.RNTuple
Column: TypeAlias = np.ndarray | ak.Array

_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
# NanoAOD keeps these beside its events, so they never count as a second candidate.
_BOOKKEEPING = ("Runs", "LuminosityBlocks", "MetaData", "ParameterSets")


@contextmanager
def opened(path: Path) -> Iterator[uproot.ReadOnlyDirectory]:
    """A whole ROOT file."""
    options = {"array_cache": None, "handler": uproot.MultithreadedFileSource}
    with reading(path, "a ROOT file"), uproot.open({str(path): None}, **options) as file:
        if file.file.fEND > path.stat().st_size:
            raise ValueError(f"it has {path.stat().st_size:,} of {file.file.fEND:,} bytes")
        yield file


class RootTable(Table):
    """One tree of a file: the named one, or the only one."""

    case_matters = True

    def __init__(self, path: Path, tree: str | None) -> None:
        self._path = path
        with opened(path) as file:
            self.tree = _choose_tree(file, path, tree)
            content = file[self.tree]
            self._is_tree, self.rows = isinstance(content, uproot.TTree), int(content.num_entries)
            columns = content.keys(full_paths=not self._is_tree)
            typename = operator.attrgetter("typename") if self._is_tree else _field_type
            self._types = dict(zip(columns, map(typename, content.values()), strict=True))
        super().__init__(f"{path}:{tree}" if tree else str(path), path, columns)

    def type_of(self, column: str) -> str:
        """The column's C++ type."""
        return self._types[column].replace("std::", "")

    def is_numeric(self, column: str) -> bool:
        return _is_number(self.type_of(column))

    def is_jagged(self, column: str) -> bool:
        kind = self.type_of(column)
        inner = kind.partition("<")[2].removesuffix(">") if "<" in kind else kind.rpartition("[")[0]
        return _is_number(inner.strip())

    def place(self, row: int) -> str:
        return f"{self.name}, entry {row}"

    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        start = 0
        with opened(self._path) as file:
            for column in wanted:
                self._check_readable(file[self.tree], column)
            for arrays in self._arrays(file[self.tree], list(wanted)):
                columns = {
                    c: self.convert(_plain(arrays[c]), c, kind, start) for c, kind in wanted.items()
                }
                size = len(next(iter(columns.values())))
                yield Chunk(start, size, columns)
                start += size
            if start != self.rows:
                raise ValueError(f"{start:,} of {self.rows:,} entries could be read")

    def _check_readable(self, content: Tree, column: str) -> None:
        """Try a column that isn't plain numbers, since uproot fails on objects as on damage."""
        if self.is_numeric(column) or self.is_jagged(column) or not self.rows:
            return
        try:
            first = content[column].array(entry_stop=1)
        except Exception as error:
            if is_out_of_memory(error) or isinstance(error, OSError):
                raise
            raise self.unreadable(column) from error
        if not isinstance(first, ak.Array) or first.fields:
            raise self.unreadable(column)

    def _field(self, content: Tree, name: str, first: int, count: int) -> ak.Array:
        """uproot reads an RNTuple's `char` as unsigned, but in a TTree and on x86 it has a sign."""
        values = content[name].array(entry_start=first, entry_stop=first + count)
        is_char = re.search(r"(^|<)char\b", self.type_of(name))
        return ak.values_astype(values, np.int8) if is_char else values

    def _arrays(self, content: Tree, names: list[str]) -> Iterator[Mapping[str, Column]]:
        if self._is_tree:
            library = "np" if all(map(self.is_numeric, names)) else "ak"
            chosen = {id(content[name]) for name in names}
            yield from content.iterate(
                filter_branch=lambda b: id(b) in chosen,
                step_size=CHUNK_EVENTS,
                library=library,
                how=dict,
            )
            return
        # A cluster is decompressed whole, whatever is asked of it.
        for cluster in content.cluster_summaries:
            first, count = cluster.num_first_entry, cluster.num_entries
            whole = {name: self._field(content, name, first, count) for name in names}
            for start in range(0, count, CHUNK_EVENTS):
                yield {name: values[start : start + CHUNK_EVENTS] for name, values in whole.items()}


def _field_type(field: "uproot.models.RNTuple.RField") -> str:
    """A member of a collection of records, such as `Jet.pt`, has a list for each event."""
    kind, parent = field.typename, field.parent
    while hasattr(parent, "record"):
        if parent.record.struct_role == uproot.const.RNTupleFieldRole.COLLECTION:
            kind = f"vector<{kind}>"
        parent = parent.parent
    return str(kind)


def _is_number(kind: str) -> bool:
    return bool(re.fullmatch(r"bool|char|float|double|(u?int|float|double)\d+_t", kind, re.I))


def _plain(values: Column) -> Column:
    return values if isinstance(values, np.ndarray) or values.ndim > 1 else ak.to_numpy(values)


def _choose_tree(file: uproot.ReadOnlyDirectory, path: Path, tree: str | None) -> str:
    trees = [name for name, kind in file.classnames(cycle=False).items() if kind in _TREE_CLASSES]
    if not trees:
        raise InputError(
            f"{path} has no TTree or RNTuple. It holds {listed(file.keys(cycle=False)) or 'nothing'}."
        )
    if tree is not None:
        if tree.partition(";")[0] not in trees:
            raise InputError(f"{path} has no tree {tree!r}. {suggest(tree, trees)}")
        return tree
    candidates = [name for name in trees if name not in _BOOKKEEPING] or trees
    if len(candidates) > 1:
        raise InputError(
            f"{path} has several trees: {listed(candidates)}. Name one, as in {path}:{candidates[0]}."
        )
    return candidates[0]


def histogram_bin(path: Path, name: str, number: int) -> float:
    """One bin's content, numbered from 1 as in ROOT."""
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
