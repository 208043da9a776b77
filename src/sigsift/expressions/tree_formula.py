"""An expression as ROOT's TTreeFormula takes it: the `$` forms, and a second opinion on the rest.

TTreeFormula loops over an event's instances. Lists are walked side by side as far as the shortest
goes, and an event with too few items for a fixed index has no instance at all.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from sigsift.expressions import functions, syntax
from sigsift.expressions import operations as ops
from sigsift.expressions.formula import SIZE, Formula, apply
from sigsift.expressions.operations import Function
from sigsift.expressions.syntax import Call, Chain, Choice, Index, Level, Name, Node, Prefix, Run

LOOP_NAMES = ("Iteration$", "Length$")
_FORMS = {"sum": 1, "min": 1, "max": 1, "length": 1, "minif": 2, "maxif": 2, "alt": 2}
_UNLIMITED = 2**31
_LEVELS = (  # as ROOT::v5::TFormula::Analyze splits
    Level("left", ("||",)), Level("left", ("&&",)), Level("left", ("|",)), Level("left", ("&",)),
    *(Level("right", (operator,)) for operator in ("<", ">", "<=", ">=", "==", "!=")),
    Level("left", ("+", "-")), Level("prefix", ("+", "-")), Level("left", ("%",)),
    Level("right", (">>",)), Level("right", ("<<",)), Level("left", ("*",)),
    Level("prefix", ("!",)), Level("left", ("/",)), Level("left", ("^", "**")),
    Level("prefix", syntax.CASTS),
)  # fmt: skip
_OPERATORS = {operator for level in _LEVELS for operator in level.operators}


def _zero_where(refused: Function, function: Function) -> Function:
    return lambda x: np.where(refused(x), 0.0, function(x))


_BINARY: dict[str, Function] = ops.BINARY | ops.COMPARISONS | {
    "/": lambda a, b: np.where(b == 0, 0.0, a / b),
    "%": lambda a, b: np.fmod(np.trunc(a), np.trunc(b)),
    "!=": np.not_equal,
}  # fmt: skip
_UNARY: dict[str, Function] = dict.fromkeys(("+", *syntax.CASTS), np.positive) | {
    "-": np.negative,
    "!": np.logical_not,
}
# Its own functions, by their exact names. TMath's have no such habits.
OWN_FUNCTIONS: dict[tuple[str, int], Function] = {
    ("sqrt", 1): lambda x: np.sqrt(np.abs(x)),
    ("log", 1): _zero_where(lambda x: ~(x > 0), np.log),
    ("log10", 1): _zero_where(lambda x: ~(x > 0), np.log10),
    ("asin", 1): _zero_where(lambda x: np.abs(x) > 1, np.arcsin),
    ("acos", 1): _zero_where(lambda x: np.abs(x) > 1, np.arccos),
    ("atanh", 1): _zero_where(lambda x: np.abs(x) > 1, np.arctanh),
    ("acosh", 1): _zero_where(lambda x: x < 1, np.arccosh),
    ("exp", 1): _zero_where(lambda x: x < -700, lambda x: np.exp(np.minimum(x, 700))),
    ("sign", 1): lambda x: np.where(x < 0, -1.0, 1.0),
    ("min", 2): lambda a, b: np.where(b < a, b, a),
    ("max", 2): lambda a, b: np.where(a < b, b, a),
}


class Outside(Protocol):
    """Binds what TTreeFormula leaves to the table, and what it doesn't know."""

    def is_column(self, node: Node) -> bool: ...

    def numbers(self, node: Node) -> Formula: ...

    def absence_of(self, node: Node) -> Formula | None: ...


def is_form(node: Node) -> bool:
    """Tell whether it is a call such as `Sum$(x)`."""
    return (
        isinstance(node, Call)
        and node.name.endswith("$")
        and not node.keywords
        and _FORMS.get(functions.plain_name(node.name)) == len(node.arguments)
    )


@dataclass(frozen=True)
class _Loop:
    """Some instances: each one's event, its number there and that event's count."""

    events: np.ndarray
    iterations: np.ndarray
    lengths: np.ndarray
    places: np.ndarray  # in `spoiled`
    spoiled: np.ndarray  # by an item that isn't there, which leaves the whole instance NaN

    def only(self, chosen: np.ndarray) -> Self:
        keys = ("events", "iterations", "lengths", "places")
        return replace(self, **{name: getattr(self, name)[chosen] for name in keys})


class _Series(NamedTuple):
    """An operand: how many instances it allows in each event, and its value in some."""

    at: Callable[[_Loop], np.ndarray]
    limit: Any = _UNLIMITED
    loops: bool = False

    def counts(self, size: int) -> np.ndarray:
        return np.broadcast_to(self.limit if self.loops else np.minimum(self.limit, 1), size)

    def values(self, loop: _Loop) -> np.ndarray:
        """Return the node's values as a formula of its own, which a bad index spoils alone."""
        count = len(loop.events)
        inner_loop = replace(loop, places=np.arange(count), spoiled=np.zeros(count, bool))
        values = self.at(inner_loop)
        return np.where(inner_loop.spoiled, np.nan, values)


def _shorter(counts: Any, others: Any) -> Any:
    """ROOT lets a list of one item give way to a later one, and then reads past its end."""
    return np.where((counts == 1) & (others < _UNLIMITED), others, np.minimum(counts, others))


def _joined(at: Callable[[_Loop], Any], *parts: _Series) -> _Series:
    lists = reduce(_shorter, (part.limit for part in parts if part.loops), _UNLIMITED)
    limit = reduce(np.minimum, (part.limit for part in parts if not part.loops), lists)
    return _Series(
        lambda loop: np.broadcast_to(at(loop), len(loop.events)).astype(float),
        limit,
        any(part.loops for part in parts),
    )


def _loop(counts: np.ndarray) -> _Loop:
    events, places = np.arange(len(counts)).repeat(counts), np.arange(counts.sum())
    iterations = places - (np.cumsum(counts) - counts)[events]
    return _Loop(events, iterations, counts[events], places, np.zeros(len(places), bool))


def _leaf(values: Any, size: int, nan_is_absent: bool = False) -> _Series:
    if not ops.is_jagged(values):
        flat = np.broadcast_to(values, size).astype(float)
        limit = np.where(np.isnan(flat), 0, _UNLIMITED) if nan_is_absent else _UNLIMITED
        return _Series(lambda loop: flat[loop.events], limit)
    ak = ops.awkward()
    while values.ndim > 2:
        values = ak.flatten(values, axis=2)
    counts, items = ops.reduced("num", values), ak.to_numpy(ak.flatten(values)).astype(float)
    starts = np.cumsum(counts) - counts

    def at(loop: _Loop) -> np.ndarray:
        found = loop.iterations < counts[loop.events]
        loop.spoiled[loop.places[~found]] = True
        result = np.full(len(found), np.nan)
        result[found] = items[(starts[loop.events] + loop.iterations)[found]]
        return result

    return _Series(at, counts, True)


def _fixed_item(position: int, values: Any, size: int) -> _Series:
    series = _leaf(ops.pick(values, np.int64(position)), size)
    if series.loops:  # a row of two dimensions
        return series
    return series._replace(limit=np.where(ops.reduced("num", values) > position, _UNLIMITED, 0))


def _item(values: Any, size: int, index: _Series) -> _Series:
    if ops.as_list(values).ndim > 2:
        raise ValueError("an array of two dimensions takes a fixed first index here")
    whole = _leaf(values, size)

    def at(loop: _Loop) -> np.ndarray:
        positions, result = np.trunc(index.at(loop)), np.full(len(loop.events), np.nan)
        found = (positions >= 0) & (positions < whole.limit[loop.events])
        loop.spoiled[loop.places[~found]] = True
        result[found] = whole.at(replace(loop.only(found), iterations=positions[found].astype(int)))
        return result

    return _joined(at, index)


def _either(chosen: np.ndarray, yes: Function, no: Function, loop: _Loop) -> np.ndarray:
    """Each side is evaluated only where it is taken."""
    result = np.empty(len(chosen))
    result[chosen], result[~chosen] = yes(loop.only(chosen)), no(loop.only(~chosen))
    return result


def _choice(condition: _Series, yes: _Series, no: _Series) -> _Series:
    return _joined(lambda loop: _either(condition.at(loop) != 0, yes.at, no.at, loop), condition, yes, no)  # fmt: skip


def _mapped(function: Function, *parts: _Series) -> _Series:
    return _joined(lambda loop: function(*(part.at(loop) for part in parts)), *parts)


def _chain(operators: tuple[str, ...], *parts: _Series) -> _Series:
    if operators[0] not in ("&&", "||"):
        return _mapped(ops.chained([_BINARY[operator] for operator in operators]), *parts)

    def at(loop: _Loop) -> np.ndarray:
        undecided = operators[0] == "&&"
        result = np.full(len(loop.events), undecided)
        for part in parts:
            waiting = result == undecided
            result[waiting] = part.at(loop.only(waiting)) != 0
        return result

    return _joined(at, *parts)


def _alternative(size: int, first: _Series, second: _Series) -> _Series:
    counts = first.counts(size)
    return _joined(
        lambda loop: _either(loop.iterations < counts[loop.events], first.values, second.at, loop),
        second,
    )


def _reduction(name: str, size: int, value: _Series, *conditions: _Series) -> _Series:
    """Zero where there is no instance."""
    loop = _loop(counts := _joined(value.at, value, *conditions).counts(size))
    if name == "length":
        return _leaf(counts, size)
    for condition in conditions:
        loop = loop.only(condition.values(loop) != 0)
    values = value.values(loop)
    if name == "sum":
        return _leaf(np.bincount(loop.events, values, size), size)
    result, (events, firsts) = np.zeros(size), np.unique(loop.events, return_index=True)
    extremes = (np.fmin if name.startswith("min") else np.fmax).reduceat(values, firsts)
    result[events] = np.where(np.isnan(values[firsts]), np.nan, extremes)
    return _leaf(result, size)


def _first_instance(size: int, series: _Series) -> np.ndarray:
    if series.loops:
        raise ValueError("it has several values for each event")
    loop, result = _loop(series.counts(size)), np.full(size, np.nan)
    result[loop.events] = series.values(loop)
    return result


@dataclass(frozen=True)
class TreeFormula:
    """Binds expressions. A part that ROOT doesn't know keeps sigsift's meaning."""

    outside: Outside
    within_form: bool = False

    def bind(self, node: Node) -> Formula:
        """Return one value for each event, and NaN where ROOT skips the event."""
        return apply(_first_instance, SIZE, self._series(node))

    def _series(self, node: Node) -> Formula:
        match node:
            case Run() if _has_only_root_operators(node):
                if isinstance(inner := node.unbracketed(), Run) and inner is not node:
                    return self._series(inner)
                return self._series(node.split(_LEVELS))
            case Name("Iteration$"):
                return Formula(lambda _: _Series(lambda loop: loop.iterations * 1.0))
            case Name("Length$"):
                return Formula(lambda _: _Series(lambda loop: loop.lengths * 1.0))
            case Prefix(operator, operand):
                return apply(partial(_mapped, _UNARY[operator]), self._series(operand))
            case Chain(operands, operators):
                return apply(partial(_chain, operators), *map(self._series, operands))
            case Choice():
                return apply(_choice, *map(self._series, syntax.children(node)))
            case Index(base, index) if self.outside.is_column(base) and _is_position(index):
                return self._indexed(self.outside.numbers(base), index)
            case Call(name, arguments) if is_form(node):
                return replace(self, within_form=True)._form(functions.plain_name(name), *arguments)
            case Call(name, arguments, ()) if function := _function(name, len(arguments)):
                return apply(partial(_mapped, function), *map(self._series, arguments))
        foreign = self.within_form and not self.outside.is_column(node)
        return apply(partial(_leaf, nan_is_absent=foreign), self.outside.numbers(node), SIZE)

    def _indexed(self, values: Formula, index: Node) -> Formula:
        if isinstance(fixed := syntax.bare(index), syntax.Number):
            return apply(partial(_fixed_item, int(fixed.value)), values, SIZE)
        position = self._series(index)
        if not self.outside.is_column(fixed):
            return apply(_item, values, SIZE, position)

        def item(values: Any, size: int, position: _Series, stored: Any) -> _Series:
            if ops.is_jagged(stored) and ops.kind_of(stored) == "b":
                return _leaf(ops.pick(values, stored), size)
            return _item(values, size, position)

        return apply(item, values, SIZE, position, self.outside.numbers(fixed))

    def _form(self, name: str, *arguments: Node) -> Formula:
        if name != "alt":
            return apply(partial(_reduction, name), SIZE, *map(self._series, arguments))
        if absence := self.outside.absence_of(arguments[0]):
            return self._series(arguments[1]).using(*absence.uses)
        return apply(_alternative, SIZE, *map(self._series, arguments))


def _has_only_root_operators(run: Run) -> bool:
    prefixes = (prefix for term in run.terms for prefix in term.prefixes)
    return _OPERATORS.issuperset([*run.operators, *prefixes]) and not any(
        isinstance(term.operand, syntax.Text) for term in run.terms
    )


def _is_position(index: Node) -> bool:
    """Whether it is ROOT's kind of index: not counted from the end, and no condition."""
    match syntax.bare(index):
        case Prefix(operator):
            return operator in syntax.CASTS
        case Chain(_, operators):
            return operators[0] in "+-*/%"
        case Call(name) as call:
            return is_form(call) or functions.plain_name(name) in functions.SHARED
    return True


def _function(name: str, count: int) -> Function | None:
    if "." in name:
        return None
    shared = functions.SHARED.get(functions.plain_name(name), {})
    return OWN_FUNCTIONS.get((name, count)) or shared.get(count)
