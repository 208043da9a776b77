"""Try expressions on a sample's files, and learn which of them a training would refuse."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from sigsift.analysis.columns import Kind
from sigsift.analysis.physics import Vocabulary
from sigsift.errors import InputError
from sigsift.expressions.expression import Expression, Language
from sigsift.expressions.formula import Scope
from sigsift.tables.base import Table

PROBED_ROWS = 1_000_000  # of each sample


@dataclass(frozen=True)
class Probe:
    """What an expression gave."""

    fault: str = ""  # why it can't be computed
    rows: int = 0
    infinite: int = 0  # in float32
    undefined: int = 0
    total: float = 0.0  # of the finite values
    values: frozenset[float] = frozenset()  # enough of them to tell whether it varies

    @property
    def varies(self) -> bool:
        """Undefined counts as one more value."""
        return len(self.values) > 1

    @classmethod
    def of(cls, values: np.ndarray) -> "Probe":
        """Probe an array with one number for each row."""
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        finite = np.isfinite(narrow)
        plain = np.where(finite, narrow, -np.inf)
        return cls(
            rows=len(values),
            infinite=int(np.isinf(narrow).sum()),
            undefined=int(np.isnan(narrow).sum()),
            total=float(values[finite].sum(dtype=float)),
            values=frozenset([plain.min(), plain.max()] if len(plain) else []),
        )

    def __add__(self, other: "Probe") -> "Probe":
        return Probe(
            self.fault or other.fault,
            self.rows + other.rows,
            self.infinite + other.infinite,
            self.undefined + other.undefined,
            self.total + other.total,
            self.values | other.values,
        )


def probe(
    texts: Iterable[str], tables: Sequence[Table], vocabulary: Vocabulary | None = None
) -> dict[str, Probe]:
    """Each expression is bound to every table, and computed on about the first `PROBED_ROWS`."""
    found = dict.fromkeys(texts, Probe())
    for table in tables:
        language, bound = Language(table, vocabulary), []
        for text in [text for text, outcome in found.items() if not outcome.fault]:
            try:
                bound.append(language.bind(text))
            except InputError as error:
                found[text] = Probe(str(error))
        left = PROBED_ROWS - max((outcome.rows for outcome in found.values()), default=0)
        for text, probed in _computed(bound, table, left) if bound and left > 0 else ():
            found[text] += probed
    return found


def _computed(bound: list[Expression], table: Table, rows: int) -> list[tuple[str, Probe]]:
    """All in one pass. If that fails, each half is tried alone, to find those at fault."""
    try:
        parts = list(_chunks(bound, table, rows))
    except InputError as error:
        if not (half := len(bound) // 2):
            return [(bound[0].text, Probe(str(error)))]
        return _computed(bound[:half], table, rows) + _computed(bound[half:], table, rows)
    return [
        (expression.text, reduce(add, probes, Probe()))
        for expression, *probes in zip(bound, *parts, strict=True)
    ]


def _chunks(bound: list[Expression], table: Table, rows: int) -> Iterator[list[Probe]]:
    wanted = {name: kind for expression in bound for name, kind in expression.columns.items()}
    for chunk in table.filled_chunks(wanted or table.any_column()):
        scope = Scope(chunk.columns, chunk.size, chunk.start)
        yield [Probe.of(expression(scope)) for expression in bound]
        if chunk.start + chunk.size >= rows:
            return


def first_rows(
    tables: Sequence[Table], names: Sequence[str], kind: Kind
) -> Iterator[list[np.ndarray]]:
    """These columns in chunks, for about the first `PROBED_ROWS`."""
    rows = 0
    for table in (table for table in tables if table.rows != 0):
        columns = list(map(table.need, names))
        for chunk in table.filled_chunks(dict.fromkeys(columns, kind)):
            yield [chunk.columns[column] for column in columns]
            if (rows := rows + chunk.size) >= PROBED_ROWS:
                return


def column_in(tables: Sequence[Table], name: str) -> str | None:
    """Return the column of that name in any letter case, if every table has just one."""
    first, folded = tables[0], name.casefold()
    with suppress(InputError):
        alike = (column for column in first.columns if column.casefold() == folded)
        if (column := first.find(name) or next(alike, None)) and all(
            t.find(column) for t in tables
        ):
            return column
    return None


def quoted(column: str) -> str:
    """Return a column's name as it can stand inside an expression."""
    return column if all(map(str.isidentifier, column.split("."))) else f"`{column}`"
