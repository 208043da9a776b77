"""Expressions of a table's columns and an analysis's names, in ROOT or NumPy style."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sigsift.analysis.columns import Kind
from sigsift.analysis.physics import Vocabulary
from sigsift.errors import InputError
from sigsift.expressions import operations as ops
from sigsift.expressions import syntax
from sigsift.expressions.compiler import Compiler, Indexing, Table, refusal
from sigsift.expressions.formula import Formula, Scope, Use
from sigsift.expressions.names import Local, Names, Value
from sigsift.expressions.syntax import Chain, ExpressionError, Node, Run


class Language:
    """Binds expressions to one table. In a scope, they share the value of each definition."""

    def __init__(self, table: Table, vocabulary: Vocabulary | None = None) -> None:
        vocabulary = vocabulary or Vocabulary()
        self.names = Names(vocabulary, self._definition)
        self.compiler = Compiler(table, vocabulary, self.names)

    def bind(self, text: str, undefined: bool = False, guarded: bool = False) -> "Expression":
        """With `undefined`, `missing` reads as NaN. If `guarded` too, a test for it still holds."""
        compiler = replace(self.compiler, undefined=undefined, guarded=guarded)
        return Expression.of(text, compiler.parse(text), compiler)

    def bind_selection(self, text: str) -> "Expression":
        """Bind a cut. A test of a plain column sees `missing`, but arithmetic on it is undefined."""
        compiler = replace(self.compiler, selecting=self.compiler.vocabulary.language > 2)
        return Expression.of(text, compiler.parse(text), compiler)

    @property
    def indexings(self) -> list[Indexing]:
        """Every list that has been bound with other positions than a constant in its brackets."""
        return self.compiler.indexings

    def _definition(self, text: str, local: Local | None) -> Value:
        compiler = replace(
            self.compiler, undefined=True, guarded=True, local=local, loop_names=False
        )
        with _explained(text, compiler.table):
            return compiler.value(compiler.parse(text))


@dataclass(frozen=True)
class Expression:
    """Numbers, bound to one table."""

    text: str
    node: Node
    compiler: Compiler
    formula: Formula

    @classmethod
    def of(cls, text: str, node: Node, compiler: Compiler) -> "Expression":
        """Bind a parsed text."""
        with _explained(text, compiler.table):
            return cls(text, node, compiler, compiler.numbers(node))

    @property
    def columns(self) -> dict[str, Kind]:
        """Those that it reads, through any definitions. A number can stand for a text."""
        uses = sorted(self.formula.uses, reverse=True)
        return {use.name: use.kind for use in uses if use.kind in ("number", "text")}

    @property
    def column(self) -> str | None:
        """The one that it is, unchanged."""
        is_column = self.compiler.is_column(syntax.bare(self.node))
        return next(iter(self.columns)) if is_column else None

    def uses(self, kind: str) -> list[Use]:
        """Return what it depends on, of one kind."""
        return sorted(use for use in self.formula.uses if use.kind == kind)

    def whole(self, scope: Scope) -> Any:
        """Return the value as it is: a scalar, flat or jagged."""
        with _explained(self.text, self.compiler.table), np.errstate(all="ignore"):
            return self.formula.run(scope)

    def __call__(self, scope: Scope) -> np.ndarray:
        """One number for each event."""
        if ops.is_jagged(values := self.whole(scope)):
            raise refusal(
                self.text,
                "has several values for each event. Pick one, as in x[0], or reduce them, "
                "as in sum(x)",
            )
        return np.broadcast_to(ops.flat(values), scope.size)

    def conditions(self) -> list["Expression"]:
        """Return the parts that `&&` joins at the top, in order, for a cut flow."""
        parts = _conjuncts(self.node) if isinstance(self.node, Run) else []
        return [self.of(p.text, p, self.compiler) for p in parts] if len(parts) > 1 else [self]


@contextmanager
def _explained(text: str, table: Table) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except RecursionError:
        raise refusal(text, syntax.TOO_DEEP) from None
    except ExpressionError as error:
        raise refusal(text, str(error)) from None
    except (ValueError, TypeError, IndexError) as error:
        reason = str(error).strip().splitlines()[0]
        raise refusal(text, f"fails on {table.name}: {reason}") from error


def _conjuncts(run: Run) -> list[Run]:
    """`&` counts only between conditions, since it may also test bits."""
    match syntax.bare(run):
        case Chain(operands, ("&&" | "and", *_)):
            return [part for operand in operands for part in _conjuncts(operand)]
        case Chain(operands, ("&", *_)) if all(map(_is_condition, operands)):
            return [operand.unbracketed() for operand in operands]
    return [run.unbracketed()]


def _is_condition(run: Run) -> bool:
    node, logic = syntax.bare(run), (*syntax.COMPARISONS, "&&", "||", "and", "or")
    return isinstance(node, Chain) and node.operators[0] in logic
