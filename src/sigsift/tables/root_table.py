"""ROOT TTrees and RNTuples as tables."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from copy import copy
from functools import reduce
from operator import getitem
from typing import Any, TypeAlias

import awkward as ak
import numpy as np
import uproot

from sigsift.analysis.columns import Kind
from sigsift.errors import InputError, listed
from sigsift.storage.remote import Location
from sigsift.tables.base import CHUNK_EVENTS, PIECE_EVENTS, Chunk, Table
from sigsift.tables.empty import NoTree
from sigsift.tables.failures import is_out_of_memory
from sigsift.tables.root_columns import is_leaf_list, layout_of
from sigsift.tables.root_files import chosen_trees, event_trees, no_trees, opened, trees_in

Tree: TypeAlias = uproot.TTree | uproot.behaviors.RNTuple.RNTuple
Stored: TypeAlias = dict[str, Any]  # branches, fields or their arrays, by column


def root_tables(path: Location, pattern: str | None) -> list[Table]:
    """Return a table for each tree that a name or a glob stands for, or else for the file's events.

    A job that selected nothing may have written only its bookkeeping, which gives an empty table.
    """
    with opened(path) as file:
        trees, contents = trees_in(file), file.keys(cycle=False)
        if contents and not event_trees(trees) and (pattern or "").partition(";")[0] not in trees:
            return [NoTree(path, pattern, None if trees else no_trees(path, contents))]
        names = chosen_trees(file, path, pattern)
        is_named = pattern is not None or len(names) > 1
        return [RootTable(path, name, file[name], is_named) for name in names]


def root_table(path: Location, pattern: str | None) -> "RootTable":
    """Return the named tree, or the only one."""
    with opened(path) as file:
        name, *others = chosen_trees(file, path, pattern)
        if others:
            raise InputError(f"{path} has several trees: {listed([name, *others])}. Name one.")
        return RootTable(path, name, file[name], pattern is not None)


class RootTable(Table):
    """One tree of a file."""

    case_matters = True

    def __init__(self, path: Location, tree: str, content: Tree, is_named: bool = True) -> None:
        self._path, self.tree, self.rows = path, tree, int(content.num_entries)
        self._is_tree, self._layout = isinstance(content, uproot.TTree), layout_of(content)
        self._entries = range(self.rows)  # those that this piece of the tree gives
        super().__init__(f"{path}:{tree}" if is_named else str(path), path, [*self._layout.members])

    def find(self, name: str) -> str | None:
        found = self._layout.names.get(name, [])
        if len(found) > 1:
            way_out = f"Choose from: {listed(found)}" if name not in found else "Rename all but one"
            raise InputError(f"{self.name} has {len(found)} columns named {name!r}. {way_out}.")
        return found[0] if found else None

    def type_of(self, column: str) -> str:
        """Return the column's C++ type."""
        return self._layout.members[column].type

    def depth(self, column: str) -> int | None:
        return self._layout.members[column].depth

    def members(self, column: str) -> list[str]:
        start = column.removesuffix(".") + "."
        inside = {name[0]: n for n, name in self._layout.names.items() if n.startswith(start)}
        return [
            name if name.startswith(start) else inside[name]
            for name in self.columns
            if name in inside and self.depth(name) is not None
        ]

    def place(self, row: int) -> str:
        return f"{self.name}, entry {row}"

    @property
    def span(self) -> range:
        return self._entries

    def pieces(self) -> list[Table]:
        if not self._is_tree or len(self._entries) <= PIECE_EVENTS:
            return [self]
        pieces: list[Table] = []
        for start in range(0, len(self._entries), PIECE_EVENTS):
            pieces.append(piece := copy(self))
            piece._entries = self._entries[start : start + PIECE_EVENTS]
        return pieces

    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        members, start, stop = self._layout.members, self._entries.start, self._entries.stop
        if not wanted:
            steps = self._entries[::CHUNK_EVENTS]
            yield from (Chunk(at, min(CHUNK_EVENTS, stop - at), {}) for at in steps)
            return
        with opened(self._path) as file:
            content = file[self.tree]
            items, places = content.values(), self._layout.places
            stored = {members[c].column: items[places[members[c].column]] for c in wanted}
            for column in wanted:
                self._check_readable(column, stored[members[column].column])
            read = self._branches if self._is_tree else self._fields
            for arrays in read(content, stored):
                columns = {}
                for name, kind in wanted.items():
                    values = reduce(getitem, members[name].fields, arrays[members[name].column])
                    columns[name] = self.convert(values, name, kind, start)
                size = len(next(iter(columns.values())))
                yield Chunk(start, size, columns)
                start += size
            if start != stop:
                raise ValueError(f"{start:,} of {self.rows:,} entries could be read")

    def _check_readable(self, column: str, item: Any) -> None:
        """Try a column that isn't numbers, since uproot fails on objects as on damage."""
        if self.depth(column) is not None or not self.rows:
            return
        if self.members(column):
            raise self.unreadable(column)
        try:
            first = item.array(entry_stop=1)
        except Exception as error:
            if is_out_of_memory(error) or isinstance(error, OSError):
                raise
            raise self.unreadable(column) from error
        if not isinstance(first, ak.Array):
            raise self.unreadable(column)

    def _branches(self, tree: uproot.TTree, branches: Stored) -> Iterator[Stored]:
        """A pass over several branches goes by their names, and so confuses namesakes.

        Nor can uproot give every leaf list to Awkward.
        """
        library = "np" if all(map(self.is_numeric, branches)) else "ak"
        counts = Counter(branch.name for branch in tree.values())
        apart = {c: b for c, b in branches.items() if counts[b.name] > 1 or is_leaf_list(b)}
        passes = [
            _alone(column, branch, "np" if is_leaf_list(branch) else library, self._entries)
            for column, branch in apart.items()
        ]
        if others := {c: b for c, b in branches.items() if c not in apart}:
            passes.append(_iterate(tree, others, library, self._entries))
        for parts in zip(*passes, strict=True):
            yield {column: values for part in parts for column, values in part.items()}

    def _fields(self, ntuple: Tree, fields: Stored) -> Iterator[Stored]:
        """A cluster is decompressed whole, whatever is asked of it."""
        for cluster in ntuple.cluster_summaries:
            first, count = cluster.num_first_entry, cluster.num_entries
            whole = {name: _field(field, first, count) for name, field in fields.items()}
            for start in range(0, count, CHUNK_EVENTS):
                yield {name: values[start : start + CHUNK_EVENTS] for name, values in whole.items()}


def _iterate(
    tree: uproot.TTree, branches: Stored, library: str, entries: range
) -> Iterator[Stored]:
    chosen = set(map(id, branches.values()))
    for arrays in tree.iterate(
        filter_branch=lambda b: id(b) in chosen,
        entry_start=entries.start,
        entry_stop=entries.stop,
        step_size=CHUNK_EVENTS,
        library=library,
        how=dict,
    ):
        yield {column: arrays[branch.name] for column, branch in branches.items()}


def _alone(column: str, branch: uproot.TBranch, library: str, entries: range) -> Iterator[Stored]:
    for start in entries[::CHUNK_EVENTS]:
        stop = min(start + CHUNK_EVENTS, entries.stop)
        yield {column: branch.array(entry_start=start, entry_stop=stop, library=library)}


def _field(field: Any, first: int, count: int) -> ak.Array:
    """uproot reads an RNTuple's `char` as unsigned, but in a TTree and on x86 it has a sign."""
    values = field.array(entry_start=first, entry_stop=first + count)
    return (
        ak.values_astype(values, np.int8) if re.search(r"(^|<)char\b", field.typename) else values
    )
