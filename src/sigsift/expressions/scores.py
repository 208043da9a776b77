"""Expressions that use the score. What they need of the files is computed before it is known."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sigsift.analysis.fit import SCORE, Fit
from sigsift.errors import InputError
from sigsift.expressions import syntax
from sigsift.expressions.compiler import refusal
from sigsift.expressions.expression import Expression, Language
from sigsift.expressions.formula import Scope
from sigsift.expressions.syntax import Name, Node, Run


class StoredParts(NamedTuple):
    """The largest parts of a fit's expressions that don't depend on the score."""

    variable: list[str]  # taken like features
    categories: list[str]  # taken like `select`, which sees the stored `missing`


def stored_parts(fit: Fit | None) -> StoredParts:
    """Without a fit there are none."""
    if fit is None:
        return StoredParts([], [])
    return StoredParts(_parts_of(fit.variables), _parts_of(fit.conditions))


def uses_score(fit: Fit) -> bool:
    """Tell whether a fit needs a classifier."""
    parts = stored_parts(fit)
    return fit.categories == "class" or not {*fit.texts} <= {*parts.variable, *parts.categories}


def _parts_of(texts: list[str]) -> list[str]:
    parts: list[str] = []
    for text in texts:
        try:
            run = syntax.parse(text)
            parts += _parts(run) if Name(SCORE) in syntax.walk(run) else [text]
        except (SyntaxError, syntax.ExpressionError):  # a column's name, or for reading to refuse
            parts.append(text)
    return list(dict.fromkeys(parts))


def _parts(node: Node) -> Iterator[str]:
    names = [part for part in syntax.walk(node) if isinstance(part, Name)]
    if Name(SCORE) in names:
        for child in syntax.children(syntax.bare(node)):
            yield from _parts(child)
    elif names and isinstance(node, Run):
        yield node.unbracketed().text


def evaluate(text: str, scores: np.ndarray, stored: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return one number for each event, given the `stored_parts`."""
    if text in stored:
        return stored[text]
    columns = {**stored, SCORE: scores}
    compiler = replace(Language(_Scored(list(columns))).compiler, stored=stored.keys())  # type: ignore[arg-type]
    try:
        expression = Expression.of(text, compiler.parse(text), compiler)
    except _NotStored:
        raise refusal(text, "may combine the score only with one number for each event") from None
    return expression(Scope(columns, len(scores)))


class _NotStored(InputError):
    """The score meets a list or a text."""


class _Scored:
    """As much of a table as such an expression needs."""

    name, rows, era = "the scored events", None, None

    def __init__(self, columns: list[str]) -> None:
        self.columns = columns

    def find(self, name: str) -> str | None:
        return name if name in self.columns else None

    def need(self, name: str) -> str:
        raise _NotStored(name)
