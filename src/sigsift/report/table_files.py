"""A table as the page shows it, and as CSV and LaTeX. A user's text stays text in each."""

import csv
import io
import math
import re
from collections.abc import Sequence

from sigsift.assessment.result_tables import Cell, Measured, ResultTable

_LATEX = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "–": "--",
}


def shown(cell: Cell) -> str:
    """Return a cell for a reader. An error has two digits, and its value as many decimals."""
    if isinstance(cell, Measured):
        if not cell.error:
            return shown(cell.value)
        decimals = min(max(1 - math.floor(math.log10(cell.error)), 0), 8)
        return f"{cell.value:,.{decimals}f} ± {cell.error:,.{decimals}f}"
    if cell is None or isinstance(cell, str):
        return "–" if cell is None else cell
    return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.4g}"


def flat(table: ResultTable) -> tuple[list[str], list[list[str | float | None]]]:
    """Return a table's header and rows, with each error in a column of its own."""
    header, columns = [], []
    for number, title in enumerate(table.header):
        cells = [row[number] for row in table.rows]
        header.append(title)
        columns.append([cell.value if isinstance(cell, Measured) else cell for cell in cells])
        if any(isinstance(cell, Measured) for cell in cells):
            header.append(f"{title} error")
            columns.append([cell.error if isinstance(cell, Measured) else None for cell in cells])
    return header, [list(row) for row in zip(*columns, strict=True)]


def as_csv(table: ResultTable) -> str:
    """Return the table with every digit. A text that a spreadsheet would run gets a ' in front."""
    header, rows = flat(table)
    lines: list[Sequence[object]] = [header, *rows]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [
            f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell) else cell
            for cell in row
        ]
        for row in lines
    )
    return text.getvalue()


def as_latex(table: ResultTable) -> str:
    """Return a `tabular` that needs no package, below its caption as a comment."""

    def line(cells: list[str]) -> str:
        escaped = ("".join(_LATEX.get(c, c) for c in " ".join(cell.split())) for cell in cells)
        return " & ".join(escaped) + r" \\"

    return "\n".join(
        [
            f"% {' '.join(table.caption.split())}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            r"\hline",
            line(table.header),
            r"\hline",
            *(line(list(map(shown, row))) for row in table.rows),
            r"\hline",
            "\\end{tabular}\n",
        ]
    )
