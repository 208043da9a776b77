"""A table with its friends: further columns for the same rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sigsift.analysis.columns import Kind
from sigsift.errors import InputError, listed
from sigsift.tables.base import Chunk, Table


class JoinedTable(Table):
    """A friend's column goes by `Tree.column`, and by its bare name where no other table has that.

    Those of the `ids` that a friend has too are compared whenever it is read.
    """

    def __init__(self, main: Table, friends: Sequence[Table], ids: Sequence[str]) -> None:
        self._main, self.friends, self._ids = main, friends, ids
        self.rows, self.tree, self.case_matters = main.rows, main.tree, main.case_matters
        for friend in friends:
            if None not in (main.rows, friend.rows) and main.rows != friend.rows:
                counts = f"it has {friend.rows:,} rows, and not {main.rows:,}"
                raise _mismatch(main, friend, counts)
        self._origins = {c: (f, c) for f in friends for c in f.columns if self._is_alone(f, c)}
        super().__init__(main.name, main.path, [*main.columns, *self._origins])

    def _is_alone(self, friend: Table, column: str) -> bool:
        others = (table for table in (self._main, *self.friends) if table is not friend)
        return not any(column in table.columns or table.find(column) for table in others)

    def origin(self, column: str) -> tuple[Table, str]:
        return self._origins.get(column, (self._main, column))

    def find(self, name: str) -> str | None:
        found = [
            (friend, column)
            for friend in self.friends
            if (start := _prefix(friend))
            and name.startswith(start)
            and (column := friend.find(name.removeprefix(start)))
        ]
        if of_main := self._main.find(name):
            found.append((self._main, of_main))
        found = found or [(f, column) for f in self.friends if (column := f.find(name))]
        if len(found) > 1:
            raise InputError(
                f"{name!r} is a column of each of {listed(table.name for table, _ in found)}. Name "
                "it as Tree.column where their trees' names differ, or rename all but one."
            )
        if not found:
            return None
        table, column = found[0]
        if table is self._main or self._origins.get(column) == found[0]:
            return column
        self._origins[_prefix(table) + column] = found[0]
        return _prefix(table) + column

    def type_of(self, column: str) -> str:
        table, stored = self.origin(column)
        return table.type_of(stored)

    def depth(self, column: str) -> int | None:
        table, stored = self.origin(column)
        return table.depth(stored)

    def is_index(self, column: str) -> bool:
        table, stored = self.origin(column)
        return table.is_index(stored)

    def place(self, row: int) -> str:
        return self._main.place(row)

    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        return self._joined(self._main.chunks, wanted)

    def filled_chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        return self._joined(self._main.filled_chunks, wanted)

    def _joined(
        self, read: Callable[[Mapping[str, Kind]], Iterator[Chunk]], wanted: Mapping[str, Kind]
    ) -> Iterator[Chunk]:
        main, origins = self._main, {name: self.origin(name) for name in wanted}
        asked: dict[Table, dict[str, Kind]] = {main: {}}
        for name, (table, column) in origins.items():
            asked.setdefault(table, {})[column] = wanted[name]
        friends = [table for table in asked if table is not main]
        ids = [(f, name) for f in friends for name in self._ids if f.find(name) and main.find(name)]
        for friend, name in ids:
            asked[main][main.need(name)] = asked[friend][friend.need(name)] = "integer"
        cursors = {friend: _Cursor(main, friend, asked[friend]) for friend in friends}
        for chunk in read(asked[main]):
            parts = {main: chunk.columns} | {f: cursor.take(chunk) for f, cursor in cursors.items()}
            for friend, name in ids:
                ours, theirs = (parts[t][t.need(name)].astype(np.int64) for t in (main, friend))
                differs = ours != theirs
                if differs.any():
                    place = friend.place(chunk.start + int(differs.argmax()))
                    raise _mismatch(main, friend, f"{name!r} differs, first in {place}")
            columns = {name: parts[table][stored] for name, (table, stored) in origins.items()}
            yield Chunk(chunk.start, chunk.size, columns)
        for cursor in cursors.values():
            cursor.check_spent()


class _Cursor:
    """A friend's rows, cut into the chunks of its main table."""

    def __init__(self, main: Table, friend: Table, wanted: Mapping[str, Kind]) -> None:
        self._main, self._friend, self._wanted = main, friend, wanted
        self._chunks, self._end = friend.chunks(wanted), 0
        self._held: Chunk | None = None

    def take(self, chunk: Chunk) -> dict[str, Any]:
        at, self._end = chunk.start, chunk.start + chunk.size
        parts: list[dict[str, Any]] = []
        while at < self._end or not parts:
            held = self._held
            if held is None or held.start + held.size <= at < self._end:
                held = self._held = next(self._chunks, None)
            if held is None or held.start > at:
                raise _mismatch(self._main, self._friend, f"it has nothing for row {at + 1:,}")
            if (end := min(self._end, held.start + held.size)) > at or not chunk.size:
                rows = slice(at - held.start, end - held.start)
                parts.append({name: values[rows] for name, values in held.columns.items()})
                at = end
        if len(parts) == 1:
            return parts[0]
        return {name: np.concatenate([part[name] for part in parts]) for name in self._wanted}

    def check_spent(self) -> None:
        chunks = [self._held, next(self._chunks, None)]
        if any(chunk and chunk.start + chunk.size > self._end for chunk in chunks):
            raise _mismatch(self._main, self._friend, f"it has more than {self._end:,} rows")


def _prefix(friend: Table) -> str:
    """`Tree.`, or nothing for a format without trees."""
    return friend.tree.partition(";")[0].rpartition("/")[2] + "." if friend.tree else ""


def _mismatch(main: Table, friend: Table, reason: str) -> InputError:
    return InputError(
        f"{friend.name} can't be a friend of {main.name}: {reason}. A friend needs the same events "
        "in the same order, so make it again from this file."
    )
