"""Records and lists, taken apart into columns of numbers. Arrow's types stand for every format's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class Member:
    """A stored column, or a part of one that `fields` lead to."""

    column: str
    type: str
    depth: int | None  # the levels of lists around its numbers; None if it holds none
    fields: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """With dots, as in `jetp4.fP.fX`."""
        return (
            ".".join([self.column.removesuffix("."), *self.fields]) if self.fields else self.column
        )


def members_of(column: str, kind: pa.DataType, lists: int = 0) -> Iterator[Member]:
    """Yield the column itself, and then all that its records hold."""
    inner, lists = _unwrapped(kind, lists)
    numeric = _is_number(inner) or (lists and pa.types.is_null(inner))
    yield Member(column, str(kind), lists if numeric else None)
    for field in inner if pa.types.is_struct(inner) else ():
        for member in members_of(column, field.type, lists):
            yield replace(member, fields=(field.name, *member.fields))


def by_name(members: Sequence[Member]) -> dict[str, Member]:
    """A column that is stored under a name with a dot goes before a member of that name."""
    stored = {member.name: member for member in members if not member.fields}
    return {member.name: stored.get(member.name, member) for member in members}


def to_arrow(values: Any) -> pa.Array:
    """Return an Awkward array, or NumPy's of several dimensions."""
    import awkward as ak

    return ak.to_arrow(values, extensionarray=False)


def plain(values: Any, exact: bool = False, fields: Sequence[str] = ()) -> Any:
    """Return a NumPy array or, of lists, an Awkward array. None for records and other objects.

    A missing number becomes NaN, and a missing list empty. With `exact`, whole numbers never
    pass through float64.
    """
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return values
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        import awkward as ak

        values = ak.Array(values)
        if re.fullmatch(r"(var \* )*(bool|u?int\d+|float\d+)", str(values.type.content)):
            return values if values.ndim > 1 else ak.to_numpy(values)
        values = to_arrow(values)
    return _from_arrow(values, exact, fields)


def _from_arrow(values: Any, exact: bool, fields: Sequence[str]) -> Any:
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if isinstance(values.type, pa.BaseExtensionType):
        values = values.storage
    if _is_list(values.type):
        import awkward as ak

        inner = values.flatten()
        inner = (
            np.full(len(inner), np.nan) if inner.type == pa.null() else plain(inner, False, fields)
        )
        if inner is None or (isinstance(inner, np.ndarray) and inner.dtype.kind not in "biuf"):
            return None
        return ak.unflatten(inner, pc.list_value_length(values).fill_null(0).to_numpy())
    if fields:
        inner = pc.struct_field(values, [values.type.get_field_index(fields[0])])
        return _from_arrow(inner, exact, fields[1:])
    if pa.types.is_nested(values.type):
        return None
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if exact and (pa.types.is_decimal(values.type) or _has_gaps(values)):
        return np.array(values.to_pylist(), object)
    if pa.types.is_decimal(values.type) or (pa.types.is_boolean(values.type) and values.null_count):
        values = values.cast(pa.float64())
    return values.to_numpy(zero_copy_only=False)


def _unwrapped(kind: pa.DataType, lists: int) -> tuple[pa.DataType, int]:
    if isinstance(kind, pa.BaseExtensionType):
        return _unwrapped(kind.storage_type, lists)
    return _unwrapped(kind.value_type, lists + 1) if _is_list(kind) else (kind, lists)


def _is_list(kind: pa.DataType) -> bool:
    tests = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(test(kind) for test in tests)


def _is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _has_gaps(values: Any) -> bool:
    return pa.types.is_integer(values.type) and values.null_count > 0
