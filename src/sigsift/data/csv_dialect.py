"""Find a CSV file's separator, header and decimal mark from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from sigsift.errors import InputError

UNDEFINED = ("", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None")
_SEPARATORS = ("\t", ";", ",", "|", " ")
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    """`header` has a name for each cell of a row; `sample` holds the first rows."""

    separator: str
    decimal: str
    header: list[str]
    header_lines: int  # the lines up to and including the header
    sample: list[list[str]]


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def sniff(lines: list[str], name: str) -> Dialect:
    """The dialect of a file that starts with `lines`."""
    if any("\0" in line for line in lines):
        raise InputError(
            f"{name} isn't UTF-8 text. Save it as 'CSV UTF-8', or give it its format's suffix."
        )
    if not "".join(lines).strip(" \t\r\n,;"):
        raise InputError(f"{name} is empty. Check that it was written in full.")
    try:
        found = [d for separator in _SEPARATORS if (d := _split(lines, separator))]
    except csv.Error as error:
        raise InputError(
            f"{name} isn't a CSV file ({error}). Check its quotes and suffix."
        ) from error
    if not found:
        raise InputError(
            f"{name} has no header that names each of its columns. Add one as its first line."
        )
    separator, header, header_lines, sample = max(found, key=lambda d: _plausibility(d[1], d[3]))
    return Dialect(separator, _decimal_mark(sample, separator, name), header, header_lines, sample)


def _plausibility(header: list[str], sample: list[list[str]]) -> tuple[float, int]:
    """The share of numbers among the cells of rows that fit the header."""
    cells = [is_number(c) and len(row) == len(header) for row in sample[:20] for c in row if c]
    return sum(cells) / max(len(cells), 1), len(header)


def _split(lines: list[str], separator: str) -> tuple[str, list[str], int, list[list[str]]] | None:
    reader = csv.reader(lines, delimiter=separator)
    rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    rows = [(row, end) for row, end in rows if any(row)]
    if not rows:
        return None
    size = Counter(len(row) for row, _ in reversed(rows)).most_common(1)[0][0]
    width = max(_filled(row) for row, _ in rows if len(row) == size)
    for index, (row, end) in enumerate(rows):
        sample = [cells for cells, _ in rows[index + 1 :]]
        # R's write.table quotes its row names, and gives them no place in the header.
        if len(row) == size - 1 > 1 and all(
            line.startswith('"') for line in lines[end:] if line.strip()
        ):
            row = ["", *row]
        numbers = [cell for cell in row if is_number(cell)]
        if (
            len(numbers) > 1
            and not all(cell.isdigit() for cell in numbers)
            or len(set(numbers)) < len(numbers)
        ):
            return None  # the events began, and no header came
        if _filled(row) >= width and all(row[1:width]) and not _is_preamble(row, sample):
            return separator, row + [""] * (size - len(row)), end, sample
    return None


def _filled(row: list[str]) -> int:
    return max(index for index, cell in enumerate(row, 1) if cell)


def _is_preamble(row: list[str], later: list[list[str]]) -> bool:
    """A title can have as many cells as the table by chance, but then the header is still to come."""

    def only_names(cells: list[str]) -> bool:
        return all(cells[1 : _filled(cells)]) and not any(
            is_number(c) or c in UNDEFINED[1:] for c in cells
        )

    return len(row) < 6 and len(later) > 1 and only_names(later[0]) and not only_names(later[-1])


def _decimal_mark(sample: list[list[str]], separator: str, name: str) -> str:
    numbers = [cell for row in sample for cell in row if is_number(cell)]
    commas, points = ([cell for cell in numbers if mark in cell] for mark in ",.")
    mark, cells = (",", commas) if len(commas) > len(points) else (".", points)
    usual = "," if separator == ";" else "."
    if (
        mark != usual
        and cells
        and all(re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", c) for c in cells)
    ):
        raise InputError(
            f"{name}: {cells[0]!r} could have a decimal mark or a thousands separator. Save the "
            "file with commas between cells, decimal points and no thousands separators."
        )
    return mark if cells else usual
