"""Find a CSV file's separator, header and decimal mark from its first lines."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import dropwhile

from sigsift.errors import InputError
from sigsift.tables.aligned_text import single_spaced

UNDEFINED = ("", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None")
_SEPARATORS = ("\t", ";", ",", "|", " ")
_GAP = "[ '\u00a0\u202f\u2019]"  # between thousands
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    """`header` has a name for each cell of a row; `sample` holds the first rows."""

    separator: str
    decimal: str
    header: list[str]
    header_lines: int  # the lines up to and including the header
    sample: list[list[str]]
    sample_lines: list[int]
    blank_lines_are_rows: bool = False
    has_header: bool = True
    is_aligned: bool = False  # by runs of blanks, so that each line must be `single_spaced`


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def looks_numeric(cell: str) -> bool:
    """Tell whether a cell is a number in any notation, even one that will be refused, such as `1 234,5`."""
    return is_number(cell) or bool(re.fullmatch(r"[-−+(]?[$€£]?\d[\d.,'\s]*[%)$€£]?", cell))


def plain_number(cell: str, mark: str) -> float | None:
    """Return the value of a number that a spreadsheet formatted.

    None if it isn't one or is ambiguous.
    """
    if cell in UNDEFINED:
        return math.nan
    other, cell = {".": ",", ",": "."}[mark], cell.replace("\u2212", "-")
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}([{other}]\d{{3}})+[{mark}]\d+", cell):
        cell = cell.replace(other, "")
    elif re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}({_GAP}\d{{3}})+([{mark}]\d+)?", cell):
        cell = re.sub(_GAP, "", cell)
    if cell.isascii() and is_number(cell) and other not in cell:
        return float(cell.replace(",", "."))
    return None


def sniff(lines: list[str], name: str) -> Dialect:
    """Return the dialect of a file that starts with `lines`."""
    if any("\0" in line for line in lines):
        raise InputError(
            f"{name} isn't UTF-8 text. Save it as 'CSV UTF-8', or give it its format's suffix."
        )
    if not "".join(lines).strip(" \t\r\n,;"):
        raise InputError(f"{name} is empty. Check that it was written in full.")
    try:
        found = [d for separator in _SEPARATORS if (d := _split(lines, separator))]
        found += [d for separator in _SEPARATORS if (d := _headerless(lines, separator))]
        found += _aligned(lines)
    except csv.Error as error:
        raise InputError(
            f"{name} isn't a CSV file ({error}). Check its quotes and suffix."
        ) from error
    if not found:
        raise InputError(
            f"{name} has no header that names each of its columns. Add one as its first line, "
            "and part the cells by a single comma, tab or space."
        )
    dialect = max(found, key=_plausibility)
    if any("\ufffd" in column for column in dialect.header):
        raise InputError(
            f"{name}, line {dialect.header_lines}: the header isn't UTF-8. Save it as 'CSV UTF-8'."
        )
    # Python's csv module can end lines in CR CR LF on Windows, which reads as a blank line each.
    blanks = len(dialect.header) == 1 and "\r\r\n" not in "".join(lines)
    return replace(dialect, decimal=_decimal_mark(dialect, name), blank_lines_are_rows=blanks)


def _aligned(lines: list[str]) -> list[Dialect]:
    """Return the reading in which any run of blanks parts the cells, if every row is then whole.

    An empty cell can't be told from the blanks around it, so a file with one has no such reading.
    """
    spaced = list(map(single_spaced, lines))
    if [line.rstrip() for line in spaced] == [line.rstrip() for line in lines]:
        return []
    if not (dialect := _split(spaced, " ") or _headerless(spaced, " ")):
        return []
    is_whole = all(len(row) == len(dialect.header) > 1 for row in dialect.sample)
    has_separators = any(
        cell.endswith(_SEPARATORS) or cell in _SEPARATORS for r in dialect.sample for cell in r
    )
    return [replace(dialect, is_aligned=True)] if is_whole and not has_separators else []


def _plausibility(dialect: Dialect) -> tuple[float, int]:
    """The share of numbers among the cells of rows that fit the header."""
    width = len(dialect.header)
    cells = [is_number(c) and len(row) == width for row in dialect.sample[:20] for c in row if c]
    return sum(cells) / max(len(cells), 1), width


def _rows(lines: list[str], separator: str) -> list[tuple[list[str], int]]:
    """The cells of each row that has any, and the line that it ends on."""
    reader = csv.reader(lines, delimiter=separator)
    rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    return [(row, end) for row, end in rows if any(row)]


def _is_comment(row: list[str]) -> bool:
    return row[0] == "#" or row[0].startswith("# ")


def _headerless(lines: list[str], separator: str) -> Dialect | None:
    """The reading in which nothing but comments stands above the events."""
    rows = list(dropwhile(lambda row: _is_comment(row[0]), _rows(lines, separator)))
    sample, ends = [row for row, _ in rows], [end for _, end in rows]
    if not sample or not _is_event(sample[0]):
        return None
    if separator == " " and not all(map(all, sample)):
        return None  # blanks that align the columns would shift the cells
    if Counter(map(len, sample)).most_common(1)[0][0] != len(sample[0]):
        return None  # that is a title
    if len(sample[0]) == 1 and any(re.search(r"[\t;,| ]", row[0]) for row in sample):
        return None  # another separator divides the cells
    if any(_is_name_above(*column) for column in zip(*sample, strict=False)):
        return None
    names, mark = [f"c{at}" for at in range(len(sample[0]))], "," if separator == ";" else "."
    return Dialect(separator, mark, names, ends[0] - 1, sample, ends, has_header=False)


def _is_name_above(first: str, *below: str) -> bool:
    return not (looks_numeric(first) or first in UNDEFINED) and any(map(is_number, below))


def _split(lines: list[str], separator: str) -> Dialect | None:
    """The reading with this separator and its usual decimal mark, if that finds a header."""
    if not (rows := _rows(lines, separator)):
        return None
    size = Counter(len(row) for row, _ in reversed(rows)).most_common(1)[0][0]
    width = max(_filled(row) for row, _ in rows if len(row) == size)
    for index, (row, end) in enumerate(rows):
        sample = [cells for cells, _ in rows[index + 1 :]]
        if _is_comment(row):  # numpy.savetxt writes its header as the last of them
            if (sample and _is_comment(sample[0])) or (separator == " " and len(row) > size + 1):
                continue
            row = row[1:] if row[0] == "#" and len(row) > size else row
            row = [row[0].removeprefix("# ").strip(), *row[1:]]
        # R's write.table quotes its row names, and gives them no place in the header.
        if len(row) == size - 1 > 1 and all(
            line.startswith('"') for line in lines[end:] if line.strip()
        ):
            row = ["", *row]
        if _filled(row) < width and _heads_ragged_rows(row, sample, width):
            size = width = len(row)  # so that reading names the first row with too many cells
        if _filled(row) < width or _is_preamble(row, sample):
            continue
        if size == 1 and re.search(r"[\t;,|]", row[0]):
            return None  # another separator divides the cells
        if size == 1 and len(words := row[0].split()) > 1 and all(map(is_number, words)):
            return None  # blanks align the cells of an event
        if _is_event(row) or (index and _has_only_numbers(row)):
            return None  # the events began, and no header came
        if all(row[1:width]):
            header, ends = row + [""] * (size - len(row)), [end for _, end in rows[index + 1 :]]
            return Dialect(separator, "," if separator == ";" else ".", header, end, sample, ends)
    return None


def _is_event(row: list[str]) -> bool:
    """Distinct whole numbers can be names, as pandas gives them."""
    numbers = [cell for cell in row if is_number(cell)]
    can_be_names = all(map(str.isdigit, numbers)) and len(set(numbers)) == len(numbers)
    return not can_be_names


def _has_only_numbers(row: list[str]) -> bool:
    """Below another line, such a row is a header only if it counts from 0, as pandas's does."""
    cells = [cell for cell in row if cell]
    return all(map(is_number, cells)) and cells != [str(number) for number in range(len(cells))]


def _heads_ragged_rows(row: list[str], later: list[list[str]], width: int) -> bool:
    """Whether a row of names is the last before the events, though narrower than they are."""
    if len(row) < 2 or not later or not all(row) or any(map(is_number, row)):
        return False
    return _filled(later[0]) >= width and _is_event(later[0])


def _filled(row: list[str]) -> int:
    return max(index for index, cell in enumerate(row, 1) if cell)


def _is_preamble(row: list[str], later: list[list[str]]) -> bool:
    """A title can be as wide as the table by chance, but then the header is still to come."""

    def only_names(cells: list[str]) -> bool:
        return all(cells[1 : _filled(cells)]) and not any(
            is_number(c) or c in UNDEFINED[1:] for c in cells
        )

    if len(row) >= 6 or len(later) < 2:
        return False
    names = [cell for cell in later[0] if cell]
    return 1 < len(set(names)) == len(names) and only_names(later[0]) and not only_names(later[-1])


def _decimal_mark(dialect: Dialect, name: str) -> str:
    numbers = [cell for row in dialect.sample for cell in row if is_number(cell)]
    commas, points = ([cell for cell in numbers if mark in cell] for mark in ",.")
    mark, cells = (",", commas) if len(commas) > len(points) else (".", points)
    usual = dialect.decimal
    if (
        mark != usual
        and cells
        and all(re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", c) for c in cells)
    ):
        at, row = next((i, row) for i, row in enumerate(dialect.sample) if cells[0] in row)
        column = dict(zip(row, dialect.header, strict=False)).get(cells[0], "")
        raise InputError(
            f"{name}, line {dialect.sample_lines[at]}: {column!r} is {cells[0]!r}, which could "
            "have a decimal mark or a thousands separator. Save the file with commas between "
            "cells, decimal points and no thousands separators."
        )
    return mark if cells else usual
