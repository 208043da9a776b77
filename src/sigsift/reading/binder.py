"""An analysis's expressions, bound to one table as formulas that a chunk computes only once."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np

from sigsift.analysis.columns import Kind
from sigsift.analysis.physics import Cut
from sigsift.analysis.schema import Analysis
from sigsift.expressions.expression import Expression, Language
from sigsift.expressions.formula import SIZE, Formula, Scope, apply
from sigsift.expressions.operations import truth
from sigsift.stats.fingerprints import fingerprints
from sigsift.tables.base import Table

_KINDS_BY_PRECEDENCE = ("text", "number", "integer")  # each can stand for those before it


@dataclass(frozen=True)
class Number:
    """One number for each row, and the expression that a message calls it by."""

    text: str
    formula: Formula


class Binder:
    """Binds each expression once, so that all samples which draw on a table share its values.

    `wanted` collects the columns that the table's one pass must read.
    """

    def __init__(
        self, table: Table, analysis: Analysis, wanted: dict[str, Kind] | None = None
    ) -> None:
        self.table, self.analysis = table, analysis
        self.language = Language(table, analysis)
        self.wanted: dict[str, Kind] = {} if wanted is None else wanted
        self._relatives: dict[Hashable, Binder] = {(table.era, None): self}
        self._formulas: dict[Hashable, Formula] = {}
        self.features = [self.like_feature(text) for text in analysis.features]
        self.matrix = apply(as_matrix, SIZE, *(feature.formula for feature in self.features)).once()
        self.marks = apply(fingerprints, self.matrix).once()

    def serving(self, table: Table, inverted: str | None) -> "Binder":
        """Return the binder for this table's rows as another era has them, or with a definition negated.

        It shares the one pass, but not the values.
        """
        if (table.era, inverted) not in self._relatives:
            analysis = self.analysis.inverting(inverted)
            self._relatives[table.era, inverted] = Binder(table, analysis, self.wanted)
        return self._relatives[table.era, inverted]

    def want(self, column: str, kind: Kind) -> str:
        """Read this column of the table too, and return its name."""
        kinds = (kind, self.wanted.get(column, kind))
        self.wanted[column] = max(kinds, key=_KINDS_BY_PRECEDENCE.index)
        return column

    def reading(self, expression: Expression) -> Expression:
        """Read the columns of this expression too, and return it."""
        for column, kind in expression.columns.items():
            self.want(column, kind)
        return expression

    def like_feature(self, text: str, as_stored: bool = False, finite: bool = False) -> Number:
        """Bind a float32 value. `missing` is NaN, and so is infinity if `finite`.

        A value `as_stored` sees `missing` as a selection does.
        """
        missing = None if as_stored else self.analysis.missing
        language = self.language
        bind_text = language.bind_selection if as_stored else partial(language.bind, undefined=True)

        def bind() -> Formula:
            expression = self.reading(bind_text(text))
            column = expression.column

            def compute(scope: Scope) -> np.ndarray:
                values = _in_float32(expression, column, scope, missing)
                return np.where(np.isinf(values), np.nan, values) if finite else values

            return _once(compute, expression)

        return Number(text, self._remembered(("feature", text, as_stored, finite), bind))

    def like_weight(self, text: str) -> Number:
        """Bind a float64 value, which sees the stored `missing`."""

        def bind() -> Formula:
            expression = self.reading(self.language.bind(text))
            return _once(lambda scope: expression(scope).astype(float), expression)

        return Number(text, self._remembered(("weight", text), bind))

    def selection(self, text: str | None) -> Formula:
        """Bind a mask of the rows that pass. Without a text, all do."""
        return self._remembered(("selection", text), lambda: self._mask(self.language, text))

    def passing(self, *cuts: Cut) -> Formula:
        """Bind a mask of the rows that pass all cuts. Each keeps the meaning of its own vocabulary."""
        masks = [
            self.selection(text)
            if vocabulary == self.analysis.behind(text)
            else self._mask(Language(self.table, vocabulary), text)
            for text, vocabulary in cuts
        ]
        return apply(all_of, SIZE, *masks).once()

    def _mask(self, language: Language, text: str | None) -> Formula:
        if not text:
            return apply(all_of, SIZE).once()
        expression = self.reading(language.bind_selection(text))
        return _once(lambda scope: truth(expression(scope)), expression)

    def _remembered(self, key: Hashable, bind: Callable[[], Formula]) -> Formula:
        if key not in self._formulas:
            self._formulas[key] = bind()
        return self._formulas[key]


def _once(compute: Callable[[Scope], np.ndarray], expression: Expression) -> Formula:
    return Formula(compute, expression.formula.uses).once()


def _in_float32(
    expression: Expression, column: str | None, scope: Scope, missing: float | None
) -> np.ndarray:
    """An expression that is just a `column` of floats needs no copy in float64."""
    stored = scope.columns.get(column or "")
    with np.errstate(over="ignore"):
        if not (isinstance(stored, np.ndarray) and stored.ndim == 1 and stored.dtype.kind == "f"):
            return expression(scope).astype(np.float32)
        values = stored.astype(np.float32)
    if missing is not None:
        np.putmask(values, values == np.float32(missing), np.nan)
    return values


def as_matrix(rows: int, *columns: np.ndarray) -> np.ndarray:
    """Return these columns as a new float32 matrix of shape (rows, columns)."""
    return np.array(columns, np.float32).reshape(len(columns), rows).T


def all_of(rows: int, *masks: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that all masks hold."""
    return np.logical_and.reduce([np.ones(rows, bool), *masks])


def any_of(rows: int, *masks: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that any mask holds."""
    return np.logical_or.reduce([np.zeros(rows, bool), *masks])
