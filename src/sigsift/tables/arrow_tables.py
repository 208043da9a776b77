"""Parquet files, data frames and Awkward arrays as tables."""

import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from copy import copy
from itertools import accumulate, groupby, takewhile
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from sigsift.analysis.columns import Kind
from sigsift.errors import InputError
from sigsift.storage.remote import Location, Url, folder_of
from sigsift.tables.base import CHUNK_EVENTS, PIECE_EVENTS, Chunk, Table
from sigsift.tables.failures import reading
from sigsift.tables.members import by_name, members_of, plain, to_arrow


class _ArrowTable(Table):
    def __init__(self, name: str, path: Location | None, schema: pa.Schema, rows: int) -> None:
        members = [member for field in schema for member in members_of(field.name, field.type)]
        self._members, self.rows = by_name(members), rows
        listed = [m.name for m in members if not m.fields or self._members[m.name] is m]
        super().__init__(name, path, listed)

    def type_of(self, column: str) -> str:
        return self._members[column].type

    def depth(self, column: str) -> int | None:
        return self._members[column].depth

    def _stored(self, wanted: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(self._members[name].column for name in wanted))

    def _convert(
        self, batches: Iterable[pa.RecordBatch], wanted: Mapping[str, Kind], start: int = 0
    ) -> Iterator[Chunk]:
        for batch in batches:
            columns = {}
            for name, kind in wanted.items():
                member = self._members[name]
                values = plain(batch.column(member.column), kind == "integer", member.fields)
                columns[name] = self.convert(values, name, kind, start)
            yield Chunk(start, batch.num_rows, columns)
            start += batch.num_rows


class ParquetTable(_ArrowTable):
    """A Parquet file. Folders such as `label=1` just above it add a column each."""

    def __init__(self, path: Location) -> None:
        with _opened(path) as file:
            schema, rows = file.schema_arrow, file.metadata.num_rows
            leaves = [file.schema.column(at).path for at in range(len(file.schema))]
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            self._group_sizes = [group.num_rows for group in groups]
        self._groups = range(len(self._group_sizes))  # those that this piece of the file gives
        self._path, self._schema = path, schema
        self._leaves = {re.sub(r"\.list\.(item|element)\b", "", leaf): leaf for leaf in leaves}
        stored_names = {name.casefold() for name in schema.names}
        self._keys = {k: v for k, v in _partition(path).items() if k.casefold() not in stored_names}
        keys = [pa.field(name, value.type) for name, value in self._keys.items()]
        super().__init__(str(path), path, pa.schema([*schema, *keys]), rows)

    def is_index(self, column: str) -> bool:
        return column in self._keys or super().is_index(column)

    @property
    def span(self) -> range:
        sizes, groups = self._group_sizes, self._groups
        return range(sum(sizes[: groups.start]), sum(sizes[: groups.stop]))

    def pieces(self) -> list[Table]:
        pieces: list[Table] = []
        starts = [0, *accumulate(self._group_sizes)]
        for _, groups in groupby(self._groups, lambda group: starts[group] // PIECE_EVENTS):
            numbers = list(groups)
            pieces.append(piece := copy(self))
            piece._groups = range(numbers[0], numbers[-1] + 1)
        return pieces if len(pieces) > 1 else [self]

    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        with closing(self._batches(list(wanted))) as batches:
            yield from self._convert(batches, wanted, self.span.start)

    def _batches(self, names: list[str]) -> Generator[pa.RecordBatch, None, None]:
        """A file without rows gives one empty batch, so that an empty skim gets its output."""
        columns = list(dict.fromkeys(self._leaf(n) for n in names if n not in self._keys))
        with _opened(self._path) as file:
            for batch in (
                file.iter_batches(CHUNK_EVENTS, self._groups, columns, use_threads=False)
                if self.rows
                else [pa.RecordBatch.from_pylist([], self._schema)]
            ):
                for key in self._keys.keys() & names:
                    batch = batch.append_column(key, pa.repeat(self._keys[key], batch.num_rows))
                yield batch

    def _leaf(self, name: str) -> str:
        """What to ask of the file, so that a record's other members stay unread."""
        member = self._members[name]
        if not member.fields or "extension<" in self.type_of(member.column):
            return member.column
        return self._leaves.get(name, member.column)


def _partition(path: Location) -> dict[str, pa.Scalar]:
    parts = (re.fullmatch("([^=]+)=(.*)", part) for part in folder_of(path).parts[::-1])
    found = [*takewhile(bool, parts)][::-1]
    return {unquote(match[1]): _value(unquote(match[2])) for match in found if match}


def _value(text: str) -> pa.Scalar:
    if text == "__HIVE_DEFAULT_PARTITION__":
        return pa.scalar(None, pa.float64())
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            return pa.scalar(text).cast(kind)
    return pa.scalar(text)


@contextmanager
def _opened(path: Location) -> Iterator[pq.ParquetFile]:
    options = {"pre_buffer": False, "buffer_size": 1 << 20, "page_checksum_verification": True}
    with (
        reading(path, "Parquet"),
        path.open() if isinstance(path, Url) else pa.OSFile(str(path)) as raw,
        pq.ParquetFile(raw, **options) as file,
    ):
        yield file


class FrameTable(_ArrowTable):
    """A pandas data frame, an Awkward array of records, or a mapping of names to arrays."""

    def __init__(self, frame: Any, name: str = "the data frame") -> None:
        if is_awkward(frame) and (frame.ndim > 1 or not frame.fields):
            raise InputError(
                f"An Awkward array needs one record for each event, but this is {frame.type}. "
                'Name it, as in {"Jet": jets}, or build it with ak.zip(..., depth_limit=1).'
            )
        try:
            names = frame.fields if is_awkward(frame) else frame
            self._table = pa.table({str(key): _column(frame[key]) for key in names})
        except MemoryError:  # Arrow's own is an ArrowException too
            raise
        except (pa.ArrowException, TypeError, IndexError, OverflowError) as error:
            raise InputError(
                f"Give a file's name, or a data frame with named columns ({error})."
            ) from error
        super().__init__(name, None, self._table.schema, self._table.num_rows)

    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        stored = self._table.select(self._stored(wanted))
        return self._convert(stored.to_batches(CHUNK_EVENTS), wanted)


def is_awkward(values: object) -> bool:
    """Tell whether it is an Awkward array. Asking doesn't load that library."""
    return any(kind.__module__ == "awkward.highlevel" for kind in type(values).__mro__)


def _column(values: Any) -> Any:
    is_matrix = getattr(values, "ndim", 1) > 1 and not hasattr(values, "columns")
    return to_arrow(values) if is_awkward(values) or is_matrix else values
