"""From a syntax tree to a formula over one table's columns.

Only the operators and functions that this package lists are ever applied. Nothing is handed to `eval`.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from sigsift.analysis.columns import Kind, NamedColumns
from sigsift.analysis.eras import ERA, EraOfTable
from sigsift.analysis.limits import MAX_EXPRESSION_LENGTH
from sigsift.analysis.physics import Vocabulary
from sigsift.errors import InputError, suggest
from sigsift.expressions import functions, particles, syntax, tree_formula
from sigsift.expressions import operations as ops
from sigsift.expressions.formula import ENTRIES, SIZE, Formula, Scope, Use, apply, constant
from sigsift.expressions.names import Local, Names, Value
from sigsift.expressions.particles import Particles
from sigsift.expressions.syntax import Call, Chain, ExpressionError, Name, Node, Prefix, Run

_NEW_FORMS = ("minif", "maxif")  # which the first language lacks
_MORE_FUNCTIONS = (*particles.FUNCTIONS, "nearest_pair", "InvariantMass")

_TESTS = (*syntax.COMPARISONS, "&&", "||", "and", "or", "!", "not", "~")
_KEEPING_INTEGERS = ("int", "abs", "sum", "min", "max", "argmin", "argmax", "sign")


class Indexing(NamedTuple):
    """`base[inside]`, where what is inside could be a list of positions."""

    base: str
    inside: str
    formulas: tuple[Formula, Formula]

    @property
    def columns(self) -> frozenset[str]:
        """Those that it reads."""
        return self.formulas[0].columns | self.formulas[1].columns


class Table(NamedColumns, Protocol):
    """`tables.base.Table` says what each of these does."""

    rows: int | None
    remark: str
    era: EraOfTable | None

    def depth(self, column: str) -> int | None: ...
    def convert(self, values: Any, column: str, kind: Kind, start: int) -> Any: ...


class AbsentColumnError(InputError):
    """A name that is neither a column of the table nor defined."""

    name: str


def refusal(text: str, problem: str) -> InputError:
    """Return the error for an expression, with the rest of the sentence."""
    shown = text if len(text) < 80 else text[:77] + "..."
    return InputError(f"The expression {shown!r} {problem}{'' if problem[-1] in '.?' else '.'}")


@dataclass(frozen=True)
class Compiler:
    """How the names and operators of an expression are taken.

    A saved run keeps an earlier `language`. Before 3, a selection computed with `missing`, a product
    of conditions was a number, an unsigned column wrapped round, `Prob` could be undefined, and a
    particle without transverse momentum counted. In 1, `Max$` and its like were `max` and its like.
    """

    table: Table
    vocabulary: Vocabulary
    names: Names
    undefined: bool = False  # `missing` reads as NaN
    guarded: bool = False  # and a test for that value still holds
    selecting: bool = False  # `missing` reads as NaN in arithmetic, and as stored in a test
    keeps_integers: bool = False  # as C++ does where sigsift gives a float
    indexings: list[Indexing] = field(default_factory=list)  # which it adds to as it binds
    local: Local | None = None
    loop_names: bool = True  # Iteration$ is 0 and Length$ is 1, as outside any list
    stored: Collection[str] = ()  # parts that the table holds as columns, by their text
    levels: Sequence[syntax.Level] = syntax.LEVELS
    operators: Mapping[str, ops.Function] = field(default_factory=ops.BINARY.copy)

    def parse(self, text: str) -> Node:
        """A column's whole name needs no backticks."""
        if len(text) > MAX_EXPRESSION_LENGTH:
            limit = f"past the limit of {MAX_EXPRESSION_LENGTH:,}"
            raise refusal(text, f"has {len(text):,} characters, {limit}")
        try:
            return Name(text) if self.table.find(text) else syntax.parse(text)
        except ExpressionError as error:
            raise refusal(text, str(error)) from None
        except SyntaxError as error:
            hint = suggest(text, self.table.columns)
            problem = f"is neither a column of {self.table.name} nor a valid expression. {hint}"
            raise refusal(text, problem) from error

    def value(self, node: Node) -> Value:
        """Numbers or particles."""
        match node:
            case Run() if self.stored and node.unbracketed().text in self.stored:
                return self._column(node.unbracketed().text)
            case Run():
                return self._operation(node.unbracketed())
            case syntax.Number(number):
                return constant(number)
            case Name(text):
                return self._named(text)
            case syntax.Member(base, name):
                return self._particles(base)[name]
            case syntax.Choice():
                return apply(ops.where, *map(self.numbers, syntax.children(node)))
            case syntax.Index(base, index) | Call(".at", (base, index)):
                inner = replace(self, loop_names=False)
                return inner._indexed(base, index)
            case syntax.Slice(base, start, stop):
                return _each(ops.cut, self.value(base), self.numbers(start), self.numbers(stop))
            case Call():
                return self._computing(True)._call(node)
        raise ExpressionError("may use a text only to compare a column with, by == or !=")

    def numbers(self, node: Node) -> Formula:
        """`value`, which must not be particles."""
        return _numbers(self.value(node))

    def is_column(self, node: Node) -> bool:
        """Tell whether the node is a column's name."""
        name = node.text if isinstance(node, Name) else None
        return bool(name and self.table.find(name) and not (self._defined(name) or self._era(name)))

    def absence_of(self, node: Node) -> Formula | None:
        """Return if the node needs a column that the table lacks, a formula that says so."""
        try:
            replace(self, loop_names=True).value(node)
        except AbsentColumnError as error:
            return constant(np.nan).using(Use("absent", error.name))
        except ExpressionError:  # which binding it for good will raise, unless ROOT knows better
            pass
        return None

    def _computing(self, is_arithmetic: bool) -> "Compiler":
        """Return the compiler for the operands of some arithmetic, or else of a test."""
        return replace(self, undefined=is_arithmetic) if self.selecting else self

    def _indexed(self, base: Node, index: Node) -> Value:
        value, positions = self.value(base), self.numbers(index)
        owner = value if isinstance(value, Particles) else value.owner
        if owner is not None and positions.owner is owner:
            # A list's own field, as in `jets[jets.btag]`, is a condition even if stored as 0 and 1.
            positions = apply(_flags, positions)
        elif (
            self.vocabulary.language > 2 and positions.columns and not self._gives_positions(index)
        ):
            items = value[value.stated[0]] if isinstance(value, Particles) else value
            self.indexings.append(Indexing(_text(base), _text(index), (items, positions)))
        if self.keeps_integers and isinstance(value, Formula):
            return apply(ops.keeping_integers(ops.pick), value, positions)
        return _each(ops.pick, value, positions)

    def _gives_positions(self, node: Node) -> bool:
        """Tell whether an index says that it holds positions, as `int(x)` and `argsort(x)` do."""
        match syntax.bare(node):
            case Call(name):
                return functions.plain_name(name) in ("int", "argsort")
            case Prefix(operator):
                return operator == "int"
            case syntax.Slice(base) | syntax.Index(base):
                return self._gives_positions(base)
            case Name(text) if text in self.vocabulary.define:
                return self._gives_positions(self.parse(self.vocabulary.define[text].value))
        return False

    def _defined(self, name: str) -> Value | None:
        """An object's name gives way to a column's, as it always has."""
        words, (head, _, member) = self.vocabulary, name.partition(".")
        is_column = self.table.find(name) is not None
        if self.local and (found := self.local(name, is_column or name in words.names)):
            return found
        if head not in words.names or (head in words.objects and is_column):
            return None
        value = self.names[head]
        if not member:
            return value
        return value[member] if isinstance(value, Particles) else None

    def _named(self, name: str) -> Value:
        if defined := self._defined(name):
            return defined
        if era := self._era(name):
            if not all(map(str.isdecimal, era.names)):
                raise ExpressionError(
                    f'must compare the era with a text, as in era == "{era.name}"'
                )
            return constant(int(era.name))
        if column := self.table.find(name):
            return self._column(column)
        if name in ("Entry$", "LocalEntry$"):
            return ENTRIES
        if name in ("Entries$", "LocalEntries$") and self.table.rows is not None:
            return constant(self.table.rows)
        if name in tree_formula.LOOP_NAMES:
            if not self.loop_names:
                raise ExpressionError(f"uses {name} outside ROOT's own forms, such as Sum$(...)")
            return constant(tree_formula.LOOP_NAMES.index(name))
        if (plain := functions.plain_name(name)) in functions.CONSTANTS:
            return constant(functions.CONSTANTS[plain])
        with suppress(InputError):  # a job without events has any column
            return self._column(self.table.need(name))
        hint = suggest(name, [*self.table.columns, *self.vocabulary.names])
        error = AbsentColumnError(
            f"{self.table.name} has no column {name!r}. {self.table.remark}{hint}"
        )
        error.name = name
        raise error

    def _era(self, name: str) -> EraOfTable | None:
        """Return the table's era if that is what a name stands for. It hides a column of its name."""
        return self.table.era if name == ERA else None

    def _column(self, column: str) -> Formula:
        missing, language = self.vocabulary.missing, self.vocabulary.language

        def run(scope: Scope) -> Any:
            values = scope.columns[column]
            if self.undefined and missing is not None and _may_hold(values, missing, language):
                values = ops.undefined_as_nan(values, missing)
            return ops.widen(values, keep_unsigned=language > 2)

        return Formula(run, frozenset([Use("number", column)]))

    def _particles(self, node: Node) -> Particles:
        if not isinstance(value := self._argument(node), Particles):
            raise ExpressionError(
                "needs particles where it has numbers. Declare them in [objects] or [collections]"
            )
        return value

    def _argument(self, node: Node) -> Value:
        """Where only particles will do, an object goes before a column of its name."""
        if isinstance(name := syntax.bare(node), Name) and name.text in self.vocabulary.objects:
            return self.names[name.text]
        return self.value(node)

    def _operation(self, run: Run) -> Value:
        node = run.split(self.levels)
        if not isinstance(node, Prefix | Chain):
            return self.value(node)
        operator = node.operator if isinstance(node, Prefix) else node.operators[0]
        return self._computing(operator not in _TESTS)._applied(node, run)

    def _applied(self, node: Prefix | Chain, run: Run) -> Value:
        match node:
            case Prefix("int", operand) if self.keeps_integers:
                return apply(ops.as_integers, self.numbers(operand))
            case Prefix(operator, operand):
                return apply(ops.UNARY[operator], self.numbers(operand))
            case Chain(_, operators) as chain if operators[0] not in self.operators:
                if {"&", "|"} & set(run.operators):
                    raise ExpressionError(  # C reads a & (b > 1), and NumPy (a & b) > 1
                        "needs brackets where & or | meets a comparison, as in (a > 1) & (b < 2) "
                        "or (flags & 2) != 0. Or use && and ||"
                    )
                return self._comparison(chain)
            case Chain(operands, ("&", *_)):
                return self._conjunction(operands)
            case Chain(operands, operators):
                values = list(map(self.value, operands))
                if set(operators) == {"+"} and any(isinstance(v, Particles) for v in values):
                    return particles.added(list(map(self._particles, operands)))
                steps = [self.operators[operator] for operator in operators]
                if self.vocabulary.language > 2 and set(operators) == {"*"}:
                    steps = [ops.product] * len(operators)
                return apply(ops.chained(steps), *map(_numbers, values))
        raise AssertionError(node)

    def _comparison(self, chain: Chain) -> Formula:
        match [syntax.bare(operand) for operand in chain.operands], chain.operators:
            case [Name(name), syntax.Text(text)] | [syntax.Text(text), Name(name)], ["==" | "!="]:
                return self._text_test(name, text, chain.operators[0] == "==")
            case [Name(name), syntax.Number(int(year))], ["==" | "!="] if self._era(name):
                return self._text_test(name, str(year), chain.operators[0] == "==")
        missing = self.vocabulary.missing if self.guarded else None
        tests = [ops.COMPARISONS[operator] for operator in chain.operators]
        return apply(ops.compared(tests, missing), *map(self.numbers, chain.operands))

    def _text_test(self, name: str, text: str, equal: bool) -> Formula:
        """As a label is read: in any letter case, and a number in any spelling."""
        if era := self._era(name):
            if text.casefold() not in map(str.casefold, era.names):
                raise ExpressionError(f"names the unknown era {text!r}. {suggest(text, era.names)}")
            return constant((text.casefold() == era.name.casefold()) == equal)
        table, column = self.table, self.table.need(name)
        wanted = table.convert(np.array([text], object), column, "text", 0)[0]

        def run(scope: Scope) -> Any:
            if (values := scope.columns[column]).dtype.kind != "U":
                values = table.convert(values, column, "text", scope.start)
            return (values == wanted) == equal

        return Formula(run, frozenset([Use("text", column, str(wanted))]))

    def _conjunction(self, operands: Sequence[Run]) -> Formula:
        """`a & b & ~c`, in which `c` may be a mask of bits."""
        plain, masks = [], []
        for operand in operands:
            node = syntax.bare(operand)
            is_inverted = isinstance(node, Prefix) and node.operator == "~"
            mask = self.numbers(node.operand) if is_inverted else None  # type: ignore[union-attr]
            if mask and not (self.vocabulary.language == 1 and mask.uses):
                masks.append(mask)
            else:
                plain.append(self.numbers(operand))
        if not plain:
            plain, masks = [apply(ops.negated, mask) for mask in masks], []
        steps = [ops.BINARY["&"]] * (len(plain) - 1) + [ops.without_bits] * len(masks)
        return apply(ops.chained(steps), *plain, *masks)

    def _call(self, call: Call) -> Value:
        name, arguments = functions.plain_name(call.name), call.arguments
        if tree_formula.is_form(call) and (self.vocabulary.language > 1 or name in _NEW_FORMS):
            return self._root_form(call)
        keywords = {key: value.text.lower() for key, value in call.keywords}
        if keywords.pop("axis", "1") not in ("1", "-1") or (keywords and name != "argsort"):
            raise ExpressionError(f"gives {call.name} a keyword that it doesn't take")
        if keywords:
            if (
                keywords not in ({"ascending": "true"}, {"ascending": "false"})
                or len(arguments) != 1
            ):
                raise ExpressionError("may give argsort one list, and ascending=True or False")
            ordered = partial(ops.argsort, ascending=keywords["ascending"] == "true")
            return apply(ordered, self.numbers(arguments[0]))
        if name == "alt" and len(arguments) == 2 and (absence := self.absence_of(arguments[0])):
            return self.numbers(arguments[1]).using(*absence.uses)
        is_itemwise = len(arguments) in functions.SHARED.get(name, ())
        return replace(self, loop_names=self.loop_names and is_itemwise)._function(name, call)

    def _function(self, name: str, call: Call) -> Value:
        arguments = call.arguments
        if name == "nearest_pair":
            if len(arguments) not in (2, 3):
                raise ExpressionError("must give nearest_pair a list, a mass and perhaps a charge")
            first = self._particles(arguments[0])
            return particles.nearest_pair(first, *map(self.numbers, arguments[1:]))
        if name == "invariantmass":
            return particles.invariant_mass(list(map(self.numbers, arguments)))
        takes_numbers = name in functions.FUNCTIONS or name == "concatenate"
        if takes_numbers or name not in particles.FUNCTIONS:
            values = list(map(self.value, arguments)) if takes_numbers else []
            if name in functions.COUNTS:
                values = [v["pt"] if isinstance(v, Particles) else v for v in values]
            if name not in particles.FUNCTIONS or not any(isinstance(v, Particles) for v in values):
                if name == "concatenate" and values:
                    return apply(ops.concatenate, SIZE, *map(_numbers, values))
                function = functions.function_of(call.name, len(arguments), _MORE_FUNCTIONS)
                if name == "prob" and self.vocabulary.language < 3:
                    function = functions.upper_tail
                if self.keeps_integers and name in _KEEPING_INTEGERS:
                    function = ops.as_integers if name == "int" else ops.keeping_integers(function)
                return apply(function, *map(_numbers, values))
        if not arguments:
            raise ExpressionError(f"gives {call.name} no particles")
        # Equal arguments are one list, whose pairs are then of different items.
        texts = [node.text if isinstance(node, Run) else "" for node in arguments]
        parts = dict(zip(texts, map(self._particles, arguments), strict=True))
        return particles.FUNCTIONS[name]([parts[text] for text in texts])

    def _root_form(self, call: Call) -> Formula:
        """ROOT knows nothing of `missing`, so that applies only to the result."""
        stored = replace(self, undefined=False, guarded=False, selecting=False, loop_names=False)
        formula, missing = tree_formula.TreeFormula(stored).bind(call), self.vocabulary.missing
        if self.undefined and missing is not None:
            return apply(partial(ops.undefined_as_nan, missing=missing), formula)
        return formula


def _numbers(value: Value) -> Formula:
    if isinstance(value, Particles):
        raise ExpressionError(
            "has particles where it needs numbers. Name a field, as in jets[0].pt, or use a "
            "function such as mass or count"
        )
    return value


def _each(function: ops.Function, value: Value, *arguments: Formula) -> Value:
    if isinstance(value, Particles):
        return value.mapped(function, *arguments)
    return apply(function, value, *arguments)


def _text(node: Node) -> str:
    """Return how a message spells the base or the index of a list."""
    match node:
        case Run(text=text) | Name(text):
            return text
        case syntax.Member(base, name):
            return f"{_text(base)}.{name}"
    return "(...)"


def _may_hold(values: Any, missing: float, language: int) -> bool:
    """Tell whether to look for `missing`. Integers without it stay exact, which floats wouldn't be."""
    kind = ops.kind_of(values)
    if language > 2 and kind in "iu":
        return bool(np.any(ops.cast(values, np.float64) == missing))
    return language == 1 or kind != "b"


def _flags(values: Any) -> Any:
    if ops.reduced("any", ops.truth(values) & (values != 1)).any():
        raise ValueError(
            "the field in brackets isn't 0 or 1, so compare it, as in jets[jets.x > 0]"
        )
    return ops.truth(values)
