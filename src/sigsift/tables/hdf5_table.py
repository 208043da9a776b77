"""HDF5 files as tables, through h5py. Nothing in a file is unpickled."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigsift.analysis.columns import Kind
from sigsift.errors import InputError, listed, require, suggest
from sigsift.storage.remote import Location
from sigsift.tables.base import CHUNK_EVENTS, Chunk, Table
from sigsift.tables.failures import reading


@dataclass(frozen=True)
class _Stored:
    """Where a column stands: in a dataset, perhaps as one `field` of it or at one `place` of its rows."""

    dataset: str
    rows: int
    dtype: np.dtype[Any]
    depth: int | None
    field: str | None = None
    place: int | None = None
    names: dict[int, str] | None = None  # of an enumeration's values


class Hdf5Table(Table):
    """The datasets of a group, which all have a row for each event, or one dataset alone.

    Each field of a compound dataset is a column. So is each column of a pandas frame in its default
    layout, and of a lone matrix. Any other second axis is a list for each event.
    """

    def __init__(self, path: Location, group: str | None) -> None:
        name = f"{path}:{group}" if group else str(path)
        self._path = path
        with _opened(path) as file:
            if group and isinstance(
                file.get(group, getlink=True), require("h5py", "hdf5").ExternalLink
            ):
                raise _is_elsewhere(group)
            if group and group not in file:
                raise InputError(
                    f"{path} has no group or dataset {group!r}. {suggest(group, file)}"
                )
            self._stored = dict(_columns(file[group or "/"], name))
        lengths = {stored.dataset: stored.rows for stored in self._stored.values()}
        if len(set(lengths.values())) != 1:
            found = listed(f"{dataset} ({rows:,} rows)" for dataset, rows in lengths.items())
            raise InputError(
                f"{name} isn't one table: it holds {found or 'no dataset'}. Name the group or the "
                f"dataset with the events, as in {path}:NAME."
            )
        self.rows, self._group = next(iter(lengths.values())), group
        super().__init__(name, path, list(self._stored))

    @property
    def address(self) -> tuple[str, str]:
        return super().address[0], (self._group or "").strip("/")

    def type_of(self, column: str) -> str:
        return str(self._stored[column].dtype)

    def depth(self, column: str) -> int | None:
        return self._stored[column].depth

    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        rows = self.rows or 0
        with _opened(self._path) as file:
            for start in range(0, max(rows, 1), CHUNK_EVENTS):
                names = {self._stored[column].dataset for column in wanted}
                blocks = {name: file[name][start : start + CHUNK_EVENTS] for name in names}
                columns = {
                    column: self.convert(_values(self._stored[column], blocks), column, kind, start)
                    for column, kind in wanted.items()
                }
                yield Chunk(start, min(CHUNK_EVENTS, rows - start), columns)


@contextmanager
def _opened(path: Location) -> Iterator[Any]:
    h5py = require("h5py", "hdf5")
    with reading(path, "an HDF5 file"), path.open("rb") as raw, h5py.File(raw, "r") as file:
        yield file


def _columns(node: Any, table: str) -> Iterator[tuple[str, _Stored]]:
    """Yield the columns of a dataset or a group. A group that holds just one item stands for it."""
    items = _items(node)
    if items is None:
        yield from _of_lone_dataset(node)
    elif kind := _text(node.attrs.get("pandas_type", "")):
        yield from _of_pandas_frame(node, kind, table)
    elif len(items) == 1 and getattr(lone := next(iter(items.values())), "ndim", 2) > 1:
        yield from _columns(lone, table)
    elif len(items) == 1 and lone.dtype.names:
        yield from _of_lone_dataset(lone)
    else:
        for name, item in items.items():
            yield from _named(name, item)


def _items(node: Any) -> dict[str, Any] | None:
    """Return what a group holds in this very file, without links or scalars. None for a dataset."""
    h5py = require("h5py", "hdf5")
    if not isinstance(node, h5py.Group):
        return None
    links = {name: node.get(name, getlink=True) for name in node}
    for name, link in links.items():
        if isinstance(link, h5py.ExternalLink):
            raise _is_elsewhere(name)
    names = (name for name, link in links.items() if isinstance(link, h5py.HardLink))
    return {name: node[name] for name in names if getattr(node[name], "ndim", 1)}


def _is_elsewhere(name: str) -> InputError:
    return InputError(
        f"The HDF5 item {name!r} only points to other files, which sigsift doesn't follow. Name "
        "those files as the input, or copy their values into this one."
    )


def _named(name: str, node: Any) -> Iterator[tuple[str, _Stored]]:
    if (items := _items(node)) is not None:
        for inner, item in items.items():
            yield from _named(f"{name}.{inner}", item)
    elif node.dtype.names:
        yield from ((f"{name}.{field}", _stored(node, field)) for field in node.dtype.names)
    else:
        yield name, _stored(node)


def _of_lone_dataset(dataset: Any) -> Iterator[tuple[str, _Stored]]:
    if dataset.dtype.names:
        yield from ((field, _stored(dataset, field)) for field in dataset.dtype.names)
    elif dataset.ndim == 2:
        yield from ((f"c{n}", _stored(dataset, place=n)) for n in range(dataset.shape[1]))
    else:
        yield dataset.name.rpartition("/")[2], _stored(dataset)


def _of_pandas_frame(group: Any, kind: str, table: str) -> Iterator[tuple[str, _Stored]]:
    """pandas keeps the columns of each type in one matrix, and pickles all that isn't numbers."""
    if kind != "frame":
        raise InputError(
            f"{table} holds a pandas {kind}, whose columns' names are pickled. Save the frame with "
            'format="fixed", or as Parquet.'
        )
    for block in range(int(group.attrs["nblocks"])):
        matrix = group[f"block{block}_values"]
        for place, name in enumerate(group[f"block{block}_items"][:] if matrix.ndim == 2 else ()):
            yield _text(name), _stored(matrix, place=place)


def _stored(dataset: Any, field: str | None = None, place: int | None = None) -> _Stored:
    if dataset.is_virtual or dataset.external:
        raise _is_elsewhere(dataset.name)
    dtype = dataset.dtype[field] if field else dataset.dtype
    if (numbers := require("h5py", "hdf5").check_enum_dtype(dtype)) and dataset.ndim == 1:
        names = {number: name for name, number in numbers.items()}
        return _Stored(dataset.name, len(dataset), dtype, None, field, place, names)
    depth = dataset.ndim - 1 + dtype.ndim - (place is not None)
    if isinstance(items := require("h5py", "hdf5").check_vlen_dtype(dtype), np.dtype):
        dtype, depth = items, depth + 1
    is_number = dtype.base.kind in "biuf"
    return _Stored(dataset.name, len(dataset), dtype, depth if is_number else None, field, place)


def _values(stored: _Stored, blocks: Mapping[str, np.ndarray]) -> Any:
    values = blocks[stored.dataset]
    values = values[stored.field] if stored.field else values
    values = values if stored.place is None else values[:, stored.place]
    if stored.depth is None:
        names = stored.names or {}
        return np.array(
            [_text(names.get(value, value) if names else value) for value in values], object
        )
    native = stored.dtype.base.newbyteorder("=")
    if not stored.depth:
        return values.astype(native)
    import awkward as ak

    if values.dtype == object:  # lists of their own lengths
        items = np.concatenate([np.zeros(0, native), *values]).astype(native)
        return ak.unflatten(items, [len(row) for row in values])
    return ak.from_regular(ak.from_numpy(np.ascontiguousarray(values, native)), axis=None)


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
