"""A table: named columns that are read in chunks, whatever the file's format."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sigsift.analysis.columns import Kind
from sigsift.analysis.limits import MAX_COLUMNS
from sigsift.errors import InputError, suggest

CHUNK_EVENTS = 100_000
_INDEX_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.1")


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows. A jagged column is an Awkward array, and the others are NumPy's."""

    start: int
    size: int
    columns: dict[str, Any]


class Table(ABC):
    """Subclasses read only the columns asked for."""

    rows: int | None = None  # where the format tells without reading
    tree: str | None = None
    case_matters = False

    def __init__(self, name: str, path: Path | None, columns: list[str]) -> None:
        self.name, self.path, self.columns = name, path, columns
        if len(columns) > MAX_COLUMNS:
            raise InputError(
                f"{name} has {len(columns):,} columns, past the limit of {MAX_COLUMNS:,}. "
                "Save only the columns that you need."
            )

    @abstractmethod
    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        """All rows of the wanted columns, in order."""

    def filled_chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        """`chunks` without a spreadsheet's empty rows, for a reader that needn't keep every row."""
        return self.chunks(wanted)

    @abstractmethod
    def type_of(self, column: str) -> str:
        """The column's type, as its format names it."""

    @abstractmethod
    def is_numeric(self, column: str) -> bool:
        """Whether the column has one number for each event."""

    def is_jagged(self, column: str) -> bool:
        """Whether the column has a list of numbers for each event."""
        return False

    def is_index(self, column: str) -> bool:
        """Whether the column is a row number that pandas or R added."""
        return bool(_INDEX_NAME.fullmatch(column))

    def place(self, row: int) -> str:
        """Where a user finds a row, counted here from 0."""
        return f"{self.name}, row {row + 1}"

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(self.columns)

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for column in self.columns:
            spellings.setdefault(column if self.case_matters else column.casefold(), []).append(
                column
            )
        return spellings

    def find(self, name: str) -> str | None:
        """The column of that name, in any letter case where that is unambiguous."""
        matches = self._spellings.get(name if self.case_matters else name.casefold(), [])
        if self._counts[name] == 1:
            return name
        if len(matches) > 1:
            raise InputError(
                f"{self.name} has {len(matches)} columns named {name!r}. Rename all but one."
            )
        return matches[0] if matches else None

    def need(self, name: str) -> str:
        """`find`, or an error."""
        if (column := self.find(name)) is None:
            raise InputError(f"{self.name} has no column {name!r}. {suggest(name, self.columns)}")
        return column

    def read(self, wanted: Mapping[str, Kind]) -> dict[str, np.ndarray]:
        """Whole flat columns."""
        chunks = list(self.chunks(wanted))
        if not sum(chunk.size for chunk in chunks):
            raise InputError(f"{self.name} has no events. Check that it was written in full.")
        return {name: np.concatenate([chunk.columns[name] for chunk in chunks]) for name in wanted}

    def convert(self, values: Any, column: str, kind: Kind, start: int) -> Any:
        """An Arrow or NumPy column as the kind asked for."""
        if isinstance(values, pa.Array | pa.ChunkedArray):
            values = _from_arrow(values, exact=kind == "integer")
        if not isinstance(values, np.ndarray):
            if values.fields:
                raise self.unreadable(column)
            if kind != "number":
                raise InputError(f"{self.name}: {column!r} must have one value for each event.")
            return values
        if kind == "text":
            return _texts(values)
        if kind == "integer":
            return self._integers(values, column, start)
        return (
            values
            if values.dtype.kind in "biuf"
            else self._parse(values, column, start, _number, float)
        )

    def _integers(self, values: np.ndarray, column: str, start: int) -> np.ndarray:
        if values.dtype.kind in "biu":
            return values.astype(np.int64, copy=False)  # a uint64 keeps its 64 bits
        if values.dtype.kind != "f":
            return self._parse(values, column, start, _integer, np.int64)
        exact = (values == np.floor(values)) & (
            np.abs(values) <= 2.0 ** (np.finfo(values.dtype).nmant + 1)
        )
        if not exact.all():
            raise self.bad_cell(
                start + int(exact.argmin()), column, values[exact.argmin()], "an exact whole number"
            )
        return values.astype(np.int64)

    def _parse(
        self, values: np.ndarray, column: str, start: int, parse: Any, kind: type
    ) -> np.ndarray:
        result: np.ndarray = np.empty(len(values), kind)
        for row, value in enumerate(values):
            try:
                result[row] = parse(value)
            except (ValueError, TypeError, ArithmeticError):
                expected = "a number" if kind is float else "an exact whole number of 64 bits"
                raise self.bad_cell(start + row, column, value, expected) from None
        return result

    def unreadable(self, column: str) -> InputError:
        """The error for a column of objects."""
        return InputError(
            f"{self.name}: {column!r} has the type {self.type_of(column) or 'record'}, which sigsift can't "
            "read. Name a column that holds numbers or lists of them, or save its members as such."
        )

    def bad_cell(self, row: int, column: str, value: object, expected: str) -> InputError:
        """The error for one cell."""
        shown = "empty" if value in (None, "") else repr(str(value)[:60])
        return InputError(
            f"{self.place(row)}: {column!r} is {shown}, but must be {expected}. "
            "Correct it, or remove the row."
        )


def _from_arrow(values: Any, exact: bool) -> Any:
    """With `exact`, whole numbers never pass through float64."""
    if pa.types.is_nested(values.type):
        import awkward as ak

        if pa.types.is_decimal(getattr(values.type, "value_type", values.type)):
            values = values.cast(pa.large_list(pa.float64()))
        return ak.fill_none(ak.fill_none(ak.from_arrow(values), [], axis=0), np.nan)
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if exact and (pa.types.is_decimal(values.type) or _has_gaps(values)):
        return np.array(values.to_pylist(), object)
    if pa.types.is_decimal(values.type) or (pa.types.is_boolean(values.type) and values.null_count):
        values = values.cast(pa.float64())
    return values.to_numpy(zero_copy_only=False)


def _has_gaps(values: Any) -> bool:
    return pa.types.is_integer(values.type) and values.null_count > 0


def _texts(values: np.ndarray) -> np.ndarray:
    """Lower case, with numbers in one spelling, so that `S` is `s` and `1.0` is `1`."""
    import pandas as pd

    codes, distinct = pd.factorize(values)
    return np.array([*map(normal_text, distinct), ""])[codes]


def normal_text(value: object) -> str:
    """One spelling of a label."""
    text = str(value).strip().casefold()
    try:
        number = float({"true": "1", "false": "0"}.get(text, text.replace(",", ".")))
    except ValueError:
        return text
    return "" if np.isnan(number) else f"{number:.17g}"


def _number(value: Any) -> float:
    return np.nan if value is None else float(value)


def _integer(value: Any) -> int:
    text = f"{value:f}" if isinstance(value, Decimal) else str(value).strip()
    if match := re.fullmatch(r"([+-]?\d+)([.,]0*)?", text):
        number = int(match[1])
        return number - 2**64 if 2**63 <= number < 2**64 else number
    # R writes 100000 as 1e+05. A spreadsheet's 1.23457E+11 has lost digits.
    if not re.fullmatch(r"\d{1,3}[eE]\+?\d\d?", text) or float(text) > 2**53:
        raise ValueError(text)
    return int(float(text))
