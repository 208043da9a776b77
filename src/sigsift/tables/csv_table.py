"""CSV files, plain or gzipped, as people save them."""

import csv
import gzip
import io
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sigsift.analysis.columns import Kind
from sigsift.errors import InputError
from sigsift.tables.base import Chunk, Table
from sigsift.tables.csv_dialect import UNDEFINED, is_number, plain_number, sniff
from sigsift.tables.failures import is_out_of_memory, reading

logger = logging.getLogger(__name__)

_SNIFFED_LINES = 300
_SNIFFED_CHARACTERS = 4_000_000
_BLOCK_BYTES = 1 << 23
_CELL_BYTES = 1 << 17
_BOOLEANS = {"true", "false"}


class CsvTable(Table):
    """Whatever stands above the header is passed over, and so are blank lines.

    An *empty row* has as many cells as the header, and nothing in them. pandas writes one for an
    event without any defined value, and a spreadsheet for no event at all. Either way it has
    its number among the rows.
    """

    _told_of_skipped = False

    def __init__(self, path: Path) -> None:
        with _opened(path) as file, _text(file) as text:
            lines = text.readlines(_SNIFFED_CHARACTERS)[:_SNIFFED_LINES]
        self._dialect, self._path = sniff(lines, str(path)), path
        super().__init__(str(path), path, self._dialect.header)
        if path.suffix.lower() != ".gz" and not _ends_a_line(path):
            logger.warning("%s has no final line end. Check that it wasn't cut short.", path)

    def _cells(self, column: str) -> list[str]:
        at = self.columns.index(column)
        return [
            row[at] for row in self._dialect.sample if at < len(row) and row[at] not in UNDEFINED
        ]

    def type_of(self, column: str) -> str:
        return "text"

    def _is_boolean(self, column: str) -> bool:
        cells = {cell.casefold() for cell in self._cells(column)}
        return bool(cells) and cells <= _BOOLEANS

    def is_numeric(self, column: str) -> bool:
        # One number is enough, so that text among numbers is an error and not a lost feature.
        cells = self._cells(column)
        return not cells or any(map(_has_digits_only, cells)) or self._is_boolean(column)

    def is_index(self, column: str) -> bool:
        if column == self.columns[0] and column.casefold() in ("index", "x", "row"):
            cells = self._cells(column)
            return any(cells == [str(i + first) for i in range(len(cells))] for first in (0, 1))
        return super().is_index(column)

    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        if set(wanted.values()) != {"number"}:  # an event can't be without its id or label
            yield from self.filled_chunks(wanted)
            return
        empty: list[int] = []
        for start, table, filled in self._tables(wanted):
            empty += (start + np.flatnonzero(~filled)).tolist()
            yield self._chunk(table, wanted, start)
        if empty:
            logger.warning(
                "%s is empty%s. An empty row counts as an event whose values are all undefined, so "
                "that rows stay aligned. If a spreadsheet left it, remove it.",
                self.place(empty[0]), f", like {len(empty) - 1:,} more" * (len(empty) > 1),
            )  # fmt: skip

    def filled_chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        skipped = 0
        for start, table, filled in self._tables(wanted):
            skipped += int(np.count_nonzero(~filled))
            edges = np.flatnonzero(np.diff(filled, prepend=False, append=False))
            for first, end in edges.reshape(-1, 2).tolist():
                yield self._chunk(table[first:end], wanted, start + first)
        if skipped and not self._told_of_skipped:
            self._told_of_skipped = True
            logger.info("%s: skipped %d empty row%s.", self.name, skipped, "s" * (skipped > 1))

    def _tables(self, wanted: Mapping[str, Kind]) -> Iterator[tuple[int, pa.Table, np.ndarray]]:
        """Each block's first row, its cells, and which of its rows aren't empty."""
        types = {column: self._arrow_type(column, kind) for column, kind in wanted.items()}
        start = 0
        for block, filled in self._blocks():
            with reading(self._path, "CSV"):
                try:
                    table = self._parse_block(block, types)
                except pa.ArrowInvalid:
                    table = self._parse_slowly(block, start, types)
            yield start, table, np.ones(table.num_rows, bool) if filled is None else filled
            start += table.num_rows

    def _chunk(self, table: pa.Table, wanted: Mapping[str, Kind], start: int) -> Chunk:
        columns = {}
        for values, (column, kind) in zip(table.columns, wanted.items(), strict=True):
            if kind == "integer":
                with suppress(pa.ArrowInvalid):  # the slow path takes 1.0, and names a bad cell
                    values = values.cast(pa.int64())
            columns[column] = self.convert(values, column, kind, start)
        return Chunk(start, table.num_rows, columns)

    def _arrow_type(self, column: str, kind: Kind) -> Any:
        if kind != "number":
            return pa.string()
        return pa.bool_() if self._is_boolean(column) else pa.float64()

    def _blocks(self) -> Iterator[tuple[bytes, np.ndarray | None]]:
        """Whole rows below the header and, if any may be empty, which of them aren't."""
        separator, gaps = self._dialect.separator.encode(), len(self.columns) - 1
        blank = re.compile(rb'\n(?:[ \t%s]|"")++\r?(?=\n|\Z)' % re.escape(separator))
        skip = lines = self._dialect.header_lines
        with _opened(self._path) as file:
            while block := file.read(_BLOCK_BYTES) + file.readline():
                if skip:
                    header = rb"(?:[^\r\n]*(?:\r\n|\r|\n|\Z)){%d}(?:(?<=\r)\r\n)?" % skip
                    header_end = re.match(header, block)
                    block, skip = block[header_end.end() if header_end else 0 :], 0
                block = b"\n" + (block if b"\n" in block else block.replace(b"\r", b"\n"))
                if b'"' in block:
                    block = self._with_quotes_closed(bytearray(block), file, lines)
                lines += block.count(b"\n") - 1
                filled, blanks = None, blank.findall(block)
                if any(line.count(separator) == gaps for line in blanks) or (
                    not gaps and re.search(rb"\n\r?\n", block)
                ):
                    block, filled = self._with_empty_rows(block[1:])
                elif blanks:
                    block = blank.sub(b"", block)
                if not block.isspace() and block:
                    yield block, filled

    def _with_empty_rows(self, block: bytes) -> tuple[bytes, np.ndarray]:
        """The block with NA in the cells of its empty rows, and which rows aren't empty."""
        text = block.replace(b"\r\r\n", b"\r\n").decode(errors="surrogateescape")
        plain, filled = io.StringIO(), []
        writer = csv.writer(plain, delimiter=self._dialect.separator)
        for _, cells in self._rows(io.StringIO(text, newline="")):
            filled.append(_is_filled(cells))
            writer.writerow(cells if filled[-1] else ["NA"] * len(self.columns))
        return plain.getvalue().encode(errors="surrogateescape"), np.array(filled, bool)

    def _with_quotes_closed(self, block: bytearray, file: IO[bytes], lines: int) -> bytes:
        """Read on while a quoted cell holds a line end. An unclosed one would swallow rows."""
        edge = re.escape(self._dialect.separator.encode()) + rb"\r\n"
        plain = rb'[^"]++|(?<![%s])"' % edge
        on_one_line = rb'"(?:[^"\n]++|"")*+"'
        on_several = rb'"(?:[^"]++|"")*+"(?= *(?:[%s]|\Z))' % edge
        closed, end = re.compile(rb"(?:%s|%s|%s)*+" % (plain, on_one_line, on_several)), 0
        while (match := closed.match(block, end)) and (end := match.end()) < len(block):
            if len(block) - end > _CELL_BYTES or not (line := file.readline()):
                lines += block.count(b"\n", 0, end)
                raise InputError(
                    f"{self.name}, line {lines}: a cell opens a quote and doesn't close it. "
                    "Close or remove the quote."
                )
            block += line
        return bytes(block)

    def _parse_block(self, block: bytes, types: dict[str, Any]) -> pa.Table:
        try:
            return self._parse_with(block, types, [f" {text}" for text in UNDEFINED])
        except pa.ArrowInvalid:  # Arrow trims the spaces round a number, but not round an NA
            words = "|".join(map(re.escape, UNDEFINED))
            edge = re.escape(self._dialect.separator) + r'"\r\n'
            padded = re.findall(rf"[{edge}]( *+(?:{words}) *+)(?![^{edge}])".encode(), block)
            return self._parse_with(block, types, [cell.decode() for cell in set(padded)])

    def _parse_with(self, block: bytes, types: dict[str, Any], padded: list[str]) -> pa.Table:
        by_position = {str(self.columns.index(column)): kind for column, kind in types.items()}
        names = [str(position) for position in range(len(self.columns))]
        return pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=self._dialect.separator, newlines_in_values=b'"' in block
            ),
            pyarrow.csv.ConvertOptions(
                column_types=by_position,
                include_columns=list(by_position),
                null_values=[*UNDEFINED, *padded],
                decimal_point=self._dialect.decimal,
            ),
        )

    def _rows(self, text: IO[str]) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(text, delimiter=self._dialect.separator)
        for row in reader:
            if _is_filled(row) or max(len(row), 1) == len(self.columns):
                yield reader.line_num, row or [""]

    def _parse_slowly(self, block: bytes, start: int, types: dict[str, Any]) -> pa.Table:
        """Go through a block that failed, to take the formatting off its numbers or name the line."""
        numbers = {self.columns.index(c): c for c, kind in types.items() if kind == pa.float64()}
        texts = [self.columns.index(c) for c, kind in types.items() if kind == pa.string()]
        mark, plain = self._dialect.decimal, io.StringIO()
        writer = csv.writer(plain, delimiter=self._dialect.separator)
        try:
            for row, (_, cells) in enumerate(self._rows(_text(io.BytesIO(block))), start):
                if len(cells) != len(self.columns):
                    raise InputError(
                        f"{self.place(row)} has {len(cells)} cells, but the header has "
                        f"{len(self.columns)}. Correct or remove it, or replace a truncated file."
                    )
                for at, column in numbers.items():
                    cell = cells[at].strip()
                    if (number := cell if cell in UNDEFINED else plain_number(cell, mark)) is None:
                        raise self.bad_cell(row, column, cell, f"a number such as 1234{mark}5")
                    cells[at] = number
                if any("\ufffd" in cells[at] for at in texts):
                    raise InputError(f"{self.place(row)} isn't UTF-8. Save it as 'CSV UTF-8'.")
                writer.writerow(cells)
            return self._parse_block(plain.getvalue().encode(), types)
        except (csv.Error, pa.ArrowInvalid) as error:
            if is_out_of_memory(error):
                raise
            raise InputError(
                f"{self.name} can't be read as CSV ({error}). Correct that value."
            ) from error

    def place(self, row: int) -> str:
        skipped = self._dialect.header_lines
        with _opened(self._path) as file, _text(file) as text:
            for _ in range(skipped):
                text.readline()
            line = next(islice(self._rows(text), row, None), (0, None))[0]
        return f"{self.name}, row {row + 1} (line {skipped + line})"


def _is_filled(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _ends_a_line(path: Path) -> bool:
    """The only sign that a file was cut inside its last cell."""
    with path.open("rb") as file:
        file.seek(-1, io.SEEK_END)
        return file.read() in (b"\n", b"\r")


def _has_digits_only(cell: str) -> bool:
    """A number in any notation, even one that will be refused, such as `1 234,5` or `5%`."""
    return is_number(cell) or bool(re.fullmatch(r"[-−+(]?[$€£]?\d[\d.,'\s]*[%)$€£]?", cell))


def _text(file: IO[bytes]) -> io.TextIOWrapper:
    return io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace", newline="")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    is_packed = path.suffix.lower() == ".gz"
    with (
        reading(path, "gzipped CSV" if is_packed else "CSV"),
        gzip.open(path) if is_packed else path.open("rb") as file,
    ):
        yield file
