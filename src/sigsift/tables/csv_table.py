"""CSV files, plain or gzipped, as people save them. pyarrow splits them into cells."""

import csv
import gzip
import io
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from itertools import islice, tee
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sigsift.analysis.columns import Kind
from sigsift.errors import InputError
from sigsift.storage.remote import Location, on_disk
from sigsift.tables.aligned_text import SingleSpaced
from sigsift.tables.base import Chunk, Table
from sigsift.tables.csv_dialect import UNDEFINED, looks_numeric, plain_number, sniff
from sigsift.tables.failures import reading

logger = logging.getLogger(__name__)

_SNIFFED_LINES = 300
_SNIFFED_CHARACTERS = 4_000_000
_BLOCK_BYTES = 1 << 21  # pyarrow reads up to 32 blocks ahead
_BOOLEANS = {"true": "1", "false": "0"}


class CsvTable(Table):
    """Whatever stands above the header is passed over, and so are blank lines.

    An *empty row* has as many cells as the header, and nothing in them. pandas writes one for an
    event without any defined value, and a spreadsheet for no event at all. Either way it has
    its number among the rows.
    """

    _told_of_skipped = _quotes_checked = False

    def __init__(self, path: Location) -> None:
        self._path = path
        self._compression = "gzip" if path.name.lower().endswith(".gz") else None
        self._format = "gzipped CSV" if self._compression else "CSV"
        with reading(path, self._format), self._as_written() as text:
            lines = text.readlines(_SNIFFED_CHARACTERS)[:_SNIFFED_LINES]
        self._dialect = sniff(lines, str(path))
        self._longest_line = max(map(len, lines))
        super().__init__(str(path), path, self._dialect.header)
        self._samples: dict[str, list[str]] = {column: [] for column in self.columns}
        for row in self._dialect.sample:
            for column, cell in zip(self.columns, row, strict=False):
                if cell not in UNDEFINED:
                    self._samples[column].append(cell)
        if not self._compression and not _ends_a_line(on_disk(path)):
            logger.warning("%s has no final line end. Check that it wasn't cut short.", path)
        if not self._dialect.has_header:
            self.remark = f"It has no header, so its columns are c0 to {self.columns[-1]}. "
            logger.info("%s: %s", path, self.remark.strip())

    def find(self, name: str) -> str | None:
        """The first column also goes by the `# ` that numpy.savetxt puts before the header."""
        if name.casefold() == f"# {self.columns[0]}".casefold() and name not in self.columns:
            return self.columns[0]
        return super().find(name)

    def type_of(self, column: str) -> str:
        return "text"

    def depth(self, column: str) -> int | None:
        # One number is enough, so that text among numbers is an error and not a lost feature.
        cells = self._samples[column]
        numeric = not cells or any(map(looks_numeric, cells)) or self._is_boolean(column)
        return 0 if numeric else None

    def is_index(self, column: str) -> bool:
        if column == self.columns[0] and column.casefold() in ("index", "x", "row"):
            cells = self._samples[column]
            return any(cells == [str(i + first) for i in range(len(cells))] for first in (0, 1))
        return super().is_index(column)

    def _is_boolean(self, column: str) -> bool:
        cells = self._samples[column]
        return bool(cells) and all(cell.casefold() in _BOOLEANS for cell in cells)

    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        if set(wanted.values()) - {"number"}:  # an event can't be without its id or label
            yield from self.filled_chunks(wanted)
            return
        empty: list[int] = []
        for start, batch in self._batches():
            empty += (start + np.flatnonzero(~_filled(batch))).tolist()
            yield self._chunk(batch, wanted, start)
        if empty:
            logger.warning(
                "%s is empty%s. An empty row counts as an event whose values are all undefined, so "
                "that rows stay aligned. If a spreadsheet left it, remove it.",
                self.place(empty[0]),
                f", like {len(empty) - 1:,} more" if len(empty) > 1 else "",
            )

    def filled_chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        skipped = 0
        for start, batch in self._batches():
            filled = _filled(batch)
            skipped += int(np.count_nonzero(~filled))
            edges = np.flatnonzero(np.diff(filled, prepend=False, append=False))
            for first, end in edges.reshape(-1, 2).tolist():
                # A slice would share the whole block's characters, to be searched again.
                part = batch if end - first == len(batch) else batch.take(np.arange(first, end))
                yield self._chunk(part, wanted, start + first)
        if skipped and not self._told_of_skipped:
            self._told_of_skipped = True
            rows = "row" if skipped == 1 else "rows"
            logger.info("%s: skipped %d empty %s.", self.name, skipped, rows)

    def _text(self) -> IO[str]:
        if self._dialect.is_aligned:
            return io.TextIOWrapper(self._single_spaced(), "utf-8", newline="")
        return self._as_written()

    def _single_spaced(self) -> io.BufferedReader:
        return io.BufferedReader(SingleSpaced(self._as_written()), _BLOCK_BYTES)

    def _as_written(self) -> IO[str]:
        opener = gzip.open if self._compression else open
        return opener(on_disk(self._path), "rt", encoding="utf-8-sig", errors="replace", newline="")

    def _batches(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each block's first row, and its cells as text. An empty cell is null."""
        dialect, names = self._dialect, [str(at) for at in range(len(self.columns))]
        blank = f' \t"{dialect.separator}'
        read = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=max(_BLOCK_BYTES, 2 * self._longest_line),
            skip_rows=dialect.header_lines,
            column_names=names,
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=dialect.separator,
            newlines_in_values=True,
            ignore_empty_lines=not dialect.blank_lines_are_rows,
            invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
        )
        convert = pyarrow.csv.ConvertOptions(
            check_utf8=False,  # a column that isn't used may hold anything
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        )
        start = 0
        with reading(self._path, self._format), ExitStack() as stack:
            if dialect.is_aligned:
                stream = stack.enter_context(self._single_spaced())
            else:
                stream = pa.input_stream(on_disk(self._path), self._compression)
            try:
                for batch in pyarrow.csv.open_csv(stream, read, parse, convert):
                    text = b"".join(map(_characters, batch.columns))
                    if not self._quotes_checked and (b"\n" in text or b"\r" in text):
                        self._count_rows()  # pyarrow lets an open quote swallow the rows below
                        self._quotes_checked = True
                    if batch.num_rows:
                        yield start, batch
                    start += batch.num_rows
            except pa.ArrowInvalid:
                if self._count_rows():  # pyarrow also fails on a header without rows
                    raise

    def _chunk(self, batch: pa.RecordBatch, wanted: Mapping[str, Kind], start: int) -> Chunk:
        columns = {}
        for column, kind in wanted.items():
            parse = self._numbers if kind == "number" else self._texts
            cells = parse(batch.column(self.columns.index(column)), column, start)
            if kind == "integer":
                with suppress(pa.ArrowInvalid):  # `convert` takes 1.0, and names a bad cell
                    cells = cells.cast(pa.int64())
            columns[column] = self.convert(cells, column, kind, start)
        return Chunk(start, batch.num_rows, columns)

    def _texts(self, cells: pa.Array, column: str, start: int) -> pa.Array:
        if not _characters(cells).isascii():
            for row, cell in enumerate(_decoded(cells), start):
                if "\ufffd" in cell:
                    raise self.bad_cell(row, column, cell, "text saved as 'CSV UTF-8'")
        return cells.fill_null("")

    def _numbers(self, cells: pa.Array, column: str, start: int) -> pa.Array:
        mark, characters = self._dialect.decimal, _characters(cells)
        words, kind = (_BOOLEANS, pa.bool_()) if self._is_boolean(column) else ({}, pa.float64())
        if characters.translate(None, b"0123456789+-.,eE"):
            cells = pc.ascii_trim_whitespace(cells)
            cells = pc.if_else(pc.is_in(cells, pa.array(UNDEFINED)), None, cells)
        with suppress(pa.ArrowInvalid):
            if mark == ".":
                return cells.cast(kind)
            if b"." not in characters:
                return pc.replace_substring(cells, ",", ".").cast(kind)
        numbers = []  # some cell is formatted, as 1,234.5 is, or is no number
        for row, cell in enumerate(_decoded(cells), start):
            if (number := plain_number(words.get(cell.lower(), cell), mark)) is None:
                raise self.bad_cell(row, column, cell, f"a number such as 1234{mark}5")
            numbers.append(number)
        return pa.array(numbers, pa.float64())

    def place(self, row: int) -> str:
        return f"{self.name}, row {row + 1} (line {next(islice(self._row_lines(), row, None))})"

    def _count_rows(self) -> int:
        return sum(1 for _ in self._row_lines())

    def _row_lines(self) -> Iterator[int]:
        """The line that each row ends on, which pyarrow doesn't tell. Refuses a broken row."""
        dialect, width = self._dialect, len(self.columns)
        row, line = 0, dialect.header_lines
        with reading(self._path, self._format), self._text() as text:
            lines, copies = tee(islice(text, dialect.header_lines, None))
            reader = csv.reader(lines, delimiter=dialect.separator)
            try:
                for cells in reader:
                    end = dialect.header_lines + reader.line_num
                    if _has_open_quote("".join(islice(copies, end - line)), dialect.separator):
                        raise csv.Error
                    line = end
                    if len(cells) == width or (not cells and dialect.blank_lines_are_rows):
                        row += 1
                        yield line
                    elif any(map(str.strip, cells)):
                        raise InputError(
                            f"{self.name}, row {row + 1} (line {line}) has {len(cells)} cells, but the "
                            f"header has {width}. Correct or remove it, or replace a truncated file."
                        )
            except csv.Error:  # the reader's own is for a cell that goes on and on
                raise InputError(
                    f"{self.name}, line {line + 1}: a cell opens a quote and doesn't close it. "
                    "Close or remove the quote."
                ) from None


def _has_open_quote(row: str, separator: str) -> bool:
    """A quote that spans lines must close at its cell's end. One inside a cell opens nothing."""
    edge = re.escape(separator) + r"\r\n"
    plain = rf'[^"]++|(?<=[^{edge}])"'
    on_one_line = r'"(?:[^"\r\n]++|"")*+"'
    on_several = rf'"(?:[^"]++|"")*+"(?= *(?:[{edge}]|\Z))'
    return not re.fullmatch(f"(?:{plain}|{on_one_line}|{on_several})*+", row)


def _filled(batch: pa.RecordBatch) -> np.ndarray:
    """Which rows aren't empty."""
    filled = np.zeros(batch.num_rows, bool)
    for cells in batch.columns:
        filled |= np.asarray(pc.not_equal(pc.ascii_trim_whitespace(cells), "").fill_null(False))
        if filled.all():
            break
    return filled


def _characters(cells: pa.Array) -> bytes:
    """All cells end to end, which is many times faster to search than each by itself."""
    return cells.buffers()[2].to_pybytes()


def _decoded(cells: pa.Array) -> list[str]:
    cells = cells.fill_null("").cast(pa.binary())
    return [cell.decode(errors="replace").strip() for cell in cells.to_pylist()]


def _ends_a_line(path: Path) -> bool:
    """The only sign that a file was cut inside its last cell."""
    with path.open("rb") as file:
        file.seek(-1, io.SEEK_END)
        return file.read() in (b"\n", b"\r")
