"""A table: named columns that are read in chunks, whatever the file's format."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from sigsift.analysis.columns import Kind
from sigsift.analysis.eras import ERA, EraOfTable
from sigsift.analysis.limits import MAX_COLUMNS
from sigsift.errors import InputError, listed, suggest
from sigsift.storage.remote import Location
from sigsift.tables.members import plain

CHUNK_EVENTS = 100_000
PIECE_EVENTS = 4 * CHUNK_EVENTS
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
    remark = ""  # on why a column may be missing
    friends: Sequence["Table"] = ()
    era: EraOfTable | None = None  # which expressions see as a column

    def __init__(self, name: str, path: Location | None, columns: list[str]) -> None:
        self.name, self.path, self.columns = name, path, columns
        if len(columns) > MAX_COLUMNS:
            raise InputError(
                f"{name} has {len(columns):,} columns, past the limit of {MAX_COLUMNS:,}. "
                "Save only the columns that you need."
            )

    @property
    def files(self) -> list[Location]:
        """All that the table is read from."""
        return [table.path for table in (self, *self.friends) if table.path]

    @property
    def address(self) -> tuple[str, str]:
        """Its file and tree, however they were spelled."""
        file = str(self.path.resolve()) if self.path else self.name
        return file, (self.tree or "").partition(";")[0]

    @property
    def addresses(self) -> tuple[tuple[str, str], ...]:
        """Its own address, those of its friends and its era, which together decide its values."""
        addresses = tuple(table.address for table in (self, *self.friends))
        return (*addresses, (ERA, self.era.name)) if self.era else addresses

    def origin(self, column: str) -> tuple["Table", str]:
        """Return the table that stores a column, which may be a friend, and its name there."""
        return self, column

    @abstractmethod
    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        """Yield all rows of the wanted columns, in order."""

    def filled_chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        """`chunks` without a spreadsheet's empty rows, for a reader that needn't keep every row."""
        return self.chunks(wanted)

    @property
    def span(self) -> range:
        """The rows that `chunks` gives, if their number is known."""
        return range(self.rows or 0)

    def pieces(self) -> list["Table"]:
        """Return tables that each give some of this one's chunks, to be read side by side.

        A format that can only be read from its start is one piece.
        """
        return [self]

    @abstractmethod
    def type_of(self, column: str) -> str:
        """Return the column's type, as its format names it."""

    @abstractmethod
    def depth(self, column: str) -> int | None:
        """Return the levels of lists around an event's numbers. None for text, records and the like."""

    def is_numeric(self, column: str) -> bool:
        """Tell whether the column has one number for each event."""
        return self.depth(column) == 0

    def is_jagged(self, column: str) -> bool:
        """Tell whether the column has a list of numbers for each event."""
        return self.depth(column) == 1

    def members(self, column: str) -> list[str]:
        """Return the columns of numbers inside a record, such as `MET.pt` of `MET`."""
        start = column.removesuffix(".") + "."
        inside = [name for name in self.columns if name.startswith(start) and name != column]
        return [name for name in inside if self.depth(name) is not None]

    def any_column(self) -> dict[str, Kind]:
        """Return a column to read where only the rows count."""
        numbers = (name for name in self.columns if self.is_numeric(name) or self.is_jagged(name))
        name = next(numbers, None)
        return {name: "number"} if name else dict.fromkeys(self.columns[:1], "text")

    def is_index(self, column: str) -> bool:
        """Tell whether the column only says where a row is stored, as pandas's row numbers do."""
        return bool(_INDEX_NAME.fullmatch(column))

    def place(self, row: int) -> str:
        """Return where a user finds a row, counted here from 0."""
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
        """Return the column of that name, in any letter case where that is unambiguous."""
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
            hint = suggest(name, self.columns)
            raise InputError(f"{self.name} has no column {name!r}. {self.remark}{hint}")
        return column

    def read(self, wanted: Mapping[str, Kind]) -> dict[str, np.ndarray]:
        """Return whole flat columns."""
        chunks = list(self.chunks(wanted))
        if not sum(chunk.size for chunk in chunks):
            raise InputError(f"{self.name} has no events. Check that it was written in full.")
        return {name: np.concatenate([chunk.columns[name] for chunk in chunks]) for name in wanted}

    def convert(self, values: Any, column: str, kind: Kind, start: int) -> Any:
        """Return an Arrow, Awkward or NumPy column as the kind asked for."""
        if values is None or (values := plain(values, exact=kind == "integer")) is None:
            raise self.unreadable(column)
        if not isinstance(values, np.ndarray):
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
        """Return int64, or uint64 for numbers that need it."""
        if values.dtype.kind in "biu":
            return values if values.dtype == np.uint64 else values.astype(np.int64, copy=False)
        if values.dtype.kind != "f":
            numbers = self._parse(values, column, start, _integer, object)
            bits = (numbers % 2**64).astype(np.uint64)
            return (
                bits
                if numbers.min(initial=0) >= 0 and bits.max(initial=0) >= 2**63
                else bits.view(np.int64)
            )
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
        """Return the error for a column of objects."""
        kind, members = self.type_of(column) or "record", self.members(column)
        way_out = (
            f" whole. Name one of its members: {listed(members, 30)}."
            if members
            else ". Name a column that holds numbers or lists of them, or save its members as such."
        )
        return InputError(
            f"{self.name}: {column!r} has the type {kind[:100]}, which sigsift can't read{way_out}"
        )

    def bad_cell(self, row: int, column: str, value: object, expected: str) -> InputError:
        """Return the error for one cell."""
        shown = "empty" if value in (None, "") else repr(str(value)[:60])
        return InputError(
            f"{self.place(row)}: {column!r} is {shown}, but must be {expected}. "
            "Correct it, or remove the row."
        )


def _texts(values: np.ndarray) -> np.ndarray:
    """Lower case, with numbers in one spelling, so that `S` is `s` and `1.0` is `1`."""
    import pandas as pd

    codes, distinct = pd.factorize(values)
    return np.array([*map(normal_text, distinct), ""])[codes]


def normal_text(value: object) -> str:
    """Return one spelling of a label."""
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
        if not -(2**63) <= (number := int(match[1])) < 2**64:
            raise ValueError(text)
        return number
    # R writes 100000 as 1e+05, and NumPy with all its digits. A spreadsheet's 1.23457E+11 has lost some.
    match = re.fullmatch(r"(?:\d{1,3}|-?\d\.(\d+))[eE]\+?(\d\d?)", text)
    if not match or (match[1] and len(match[1]) < int(match[2])):
        raise ValueError(text)
    if abs(float(text)) > 2**53 or Decimal(text) % 1:
        raise ValueError(text)
    return int(float(text))
