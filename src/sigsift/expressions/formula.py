"""A bound expression: a function of a chunk's columns, which knows what it depends on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np


@dataclass(frozen=True)
class Scope:
    """The columns of `size` rows from the entry `start` on, and what has been computed of them."""

    columns: Mapping[str, Any]
    size: int
    start: int = 0
    known: dict["Formula", Any] = field(default_factory=dict)

    def replacing(self, columns: Mapping[str, Any]) -> Self:
        """Return a scope with other values in these columns, which knows what is independent of them."""
        known = {
            formula: value
            for formula, value in self.known.items()
            if formula.columns.isdisjoint(columns)
        }
        return replace(self, columns={**self.columns, **columns}, known=known)


class Use(NamedTuple):
    """Something that a formula depends on.

    It is a column of numbers, a column compared with a `text`, a column that the table lacks, or a
    key of the analysis with its value as `text`.
    """

    kind: Literal["number", "text", "absent", "key"]
    name: str
    text: str = ""


@dataclass(frozen=True, eq=False)
class Formula:
    """Gives a scalar, a flat NumPy array or a jagged Awkward one."""

    run: Callable[[Scope], Any]
    uses: frozenset[Use] = frozenset()
    owner: object = None  # the particles that it is a field of

    @cached_property
    def columns(self) -> frozenset[str]:
        """The names of all columns that its value depends on."""
        return frozenset(use.name for use in self.uses if use.kind in ("number", "text"))

    def using(self, *uses: Use) -> Self:
        """Return a copy with further dependencies."""
        return replace(self, uses=self.uses.union(uses))

    def once(self) -> Self:
        """Computed at most once in a scope."""

        def run(scope: Scope) -> Any:
            if self not in scope.known:
                scope.known[self] = self.run(scope)
            return scope.known[self]

        return replace(self, run=run)


def constant(value: Any) -> Formula:
    """Return the formula of a Python number, which gives a NumPy scalar."""
    scalar = np.asarray(value)[()]
    return Formula(lambda _: scalar)


def apply(function: Callable[..., Any], *formulas: Formula) -> Formula:
    """Return the formula that applies a function to the values of other formulas."""
    uses = frozenset[Use]().union(*(formula.uses for formula in formulas))
    return Formula(lambda scope: function(*(formula.run(scope) for formula in formulas)), uses)


SIZE = Formula(lambda scope: scope.size)
ENTRIES = Formula(lambda scope: np.arange(scope.start, scope.start + scope.size))
