"""Where ROOT would give an expression another value, and how to spell it so that no doubt is left."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sigsift.expressions import functions, syntax, tree_formula
from sigsift.expressions import operations as ops
from sigsift.expressions.expression import Expression
from sigsift.expressions.formula import Formula, Scope
from sigsift.expressions.syntax import Call, Chain, Level, Node, Prefix, Run

_CPP_LEVELS = (
    Level("left", ("||", "or")), Level("left", ("&&", "and")), Level("left", ("|",)),
    Level("left", ("^",)), Level("left", ("&",)), Level("left", ("==", "!=")),
    Level("left", ("<", "<=", ">", ">=")), Level("left", ("<<", ">>")), Level("left", ("+", "-")),
    Level("left", ("*", "/", "%")), Level("prefix", ("+", "-", "!", "~", "not", *syntax.CASTS)),
)  # fmt: skip
_CPP_REDUCTIONS = ("Sum", "Max", "Min", "Mean", "Any", "All", "ArgMax", "ArgMin", ".size", ".at")
_AS_FUNCTIONS = {"/": "divide", "%": "mod", "^": "pow", "**": "pow"}
_LOGIC = ("&&", "||", "and", "or")
_TOLERANCE = 1e-9


def _are_whole(*values: Any) -> bool:
    return all(ops.kind_of(value) in "biu" for value in values)


def _of_whole_numbers(function: ops.Function) -> ops.Function:
    def checked(a: Any, b: Any) -> Any:
        if not _are_whole(a, b):
            raise TypeError("C++ has this operator for whole numbers only")
        return function(ops.cast(a, np.int64), ops.cast(b, np.int64))

    return checked


def _cpp_quotient(a: Any, b: Any) -> Any:
    return np.trunc(ops.BINARY["/"](a, b)) if _are_whole(a, b) else ops.BINARY["/"](a, b)


_CPP_OPERATORS: dict[str, ops.Function] = ops.BINARY | ops.COMPARISONS | {
    "/": _cpp_quotient,
    "%": _of_whole_numbers(np.fmod),
    "^": _of_whole_numbers(np.bitwise_xor),
}  # fmt: skip


class SecondOpinion:
    """An expression as each of ROOT's two readers takes it, where they take it at all.

    `expression` must be bound to the columns as they are stored.
    """

    def __init__(self, expression: Expression) -> None:
        self.expression, self._rivals = expression, dict[str, Formula]()
        node, compiler = expression.node, expression.compiler
        if not isinstance(node, Run) or not _may_differ(node, compiler.vocabulary.language):
            return
        if _is_known(node, expression, _is_of_tree_formula):
            self._add("TTreeFormula", tree_formula.TreeFormula(compiler).bind)
        if _is_known(node, expression, _is_of_cpp) and "$" not in node.text:
            cpp = replace(
                compiler, levels=_CPP_LEVELS, operators=_CPP_OPERATORS, keeps_integers=True
            )
            self._add("RDataFrame", cpp.numbers)

    def _add(self, reader: str, bind: Callable[[Node], Formula]) -> None:
        try:
            self._rivals[reader] = bind(self.expression.node)
        except syntax.ExpressionError:  # so that reader gives no value either
            return

    def __bool__(self) -> bool:
        return bool(self._rivals)

    def differences(self, scope: Scope, is_cut: bool) -> dict[str, np.ndarray]:
        """Return for each reader, the events in which it differs. One that it skips counts as 0."""
        found, ours = {}, self.expression.whole(scope)
        for reader, formula in self._rivals.items():
            if reader == "TTreeFormula" and self._divides_without_zeros(scope):
                continue
            try:
                with np.errstate(all="ignore"):
                    other = formula.run(scope)
            except (ValueError, TypeError):  # lists, or types, that this reader doesn't take
                continue
            differs = ops.truth(ours) != ops.truth(other) if is_cut else _unequal(ours, other)
            if reader == "RDataFrame":  # which has no value where an item is missing
                differs = differs & (ours == ours)
            differs = ops.reduced("any", differs) if ops.is_jagged(differs) else differs
            found[reader] = np.broadcast_to(differs, scope.size) & ~self._has_missing(scope)
        return found

    def _divides_without_zeros(self, scope: Scope) -> bool:
        """Tell whether it is plain arithmetic without a divisor of 0, which TTreeFormula takes alike.

        That spares the slow imitation for the hundreds of ratios among an analysis's weights.
        """
        if not all(map(_is_arithmetic, syntax.walk(self.expression.node))):
            return False
        try:
            with np.errstate(all="ignore", divide="raise", invalid="raise"):
                values = self.expression.formula.run(scope)
        except FloatingPointError:
            return False
        return not ops.is_jagged(values) and bool(np.isfinite(values).all())

    def _has_missing(self, scope: Scope) -> np.ndarray:
        """ROOT computes with the value that stands for undefined, which nobody means."""
        missing, found = self.expression.compiler.vocabulary.missing, np.zeros(scope.size, bool)
        for use in self.expression.uses("number") if missing is not None else ():
            equal = ops.cast(scope.columns[use.name], np.float32) == np.float32(missing)
            if equal.ndim <= 2:
                found |= ops.reduced("any", equal) if ops.is_jagged(equal) else equal
        return found

    @property
    def spelling(self) -> str:
        """With sigsift's value, and with nothing that ROOT would take otherwise."""
        node = self.expression.node
        assert isinstance(node, Run)
        spelled = _spelled(node)
        again = Expression.of(spelled, syntax.parse(spelled), self.expression.compiler)
        return f"alt({node.text}, nan)" if SecondOpinion(again) else spelled


def _is_arithmetic(node: Node) -> bool:
    match syntax.bare(node):
        case Chain(_, operators):
            return set(operators) <= {"+", "-", "*", "/"}
        case Prefix(operator):
            return operator in ("+", "-")
        case inner:
            return isinstance(inner, syntax.Name | syntax.Number)


def _unequal(ours: Any, other: Any) -> Any:
    ours, other = ops.cast(ours, np.float64), ops.cast(other, np.float64)
    if not ops.is_jagged(differs := ours != other) and not differs.any():
        return differs
    with np.errstate(all="ignore"):
        close = (ours == other) | (np.abs(ours - other) <= _TOLERANCE * np.abs(other))
    return ~(close | ((other != other) & ~ops.truth(ours)))


def _may_differ(run: Run, language: int) -> bool:
    """False spares reading the events."""
    nodes = list(_outside_forms(run, language))
    operators = [op for node in nodes if isinstance(node, Chain) for op in node.operators]
    has_condition = any(op in (*syntax.COMPARISONS, *_LOGIC) for op in operators)
    for node in nodes:
        match node:
            case Chain(_, own) if _is_range(node) or {*own} & {*_AS_FUNCTIONS, "!=", "<<", ">>"}:
                return True
            case Call(name, arguments) if (name, len(arguments)) in tree_formula.OWN_FUNCTIONS:
                return True
            case Call() if language == 1 and tree_formula.is_form(node):
                return True
            case syntax.Index() if has_condition:
                return True
            case Prefix("!" | "int" | "bool") | syntax.Choice():
                return True
    return False


def _outside_forms(node: Node, language: int) -> list[Node]:
    if tree_formula.is_form(node := syntax.bare(node)) and language > 1:
        return [node]
    inner = [found for child in syntax.children(node) for found in _outside_forms(child, language)]
    return [*inner, node]


def _is_range(node: Node) -> bool:
    return isinstance(node, Chain) and len(node.operands) > 2 and node.operators[0] in syntax.COMPARISONS  # fmt: skip


def has_range_in_form(expression: Expression) -> bool:
    """Tell whether it has the like of `Sum$(20 < x < 50)`, which is no range in TTreeFormula."""
    forms = filter(tree_formula.is_form, syntax.walk(expression.node))
    return expression.compiler.vocabulary.language > 1 and any(
        _is_range(node) and not {"==", "!="} & {*node.operators}  # type: ignore[union-attr]
        for form in forms
        for node in syntax.walk(form)
    )


def _is_known(run: Run, expression: Expression, knows: Callable[[Node], bool]) -> bool:
    """ROOT has no particles, slices or texts. A definition stands for one of its aliases."""
    words = expression.compiler.vocabulary
    particles = {*words.collections, *words.objects}
    for node in syntax.walk(run):
        match node:
            case syntax.Member() | syntax.Slice() | syntax.Text():
                return False
            case syntax.Index(_, index) if isinstance(syntax.bare(index), Prefix):
                return False
            case syntax.Name(text) if text.partition(".")[0] in particles:
                if not expression.compiler.is_column(node):
                    return False
            case Call(name) if name.startswith(("np.", "numpy.", "ak.", "math.")):
                return False
        if not knows(node):
            return False
    return True


def _is_shared(call: Call) -> bool:
    return len(call.arguments) in functions.SHARED.get(functions.plain_name(call.name), ())


def _is_of_tree_formula(node: Node) -> bool:
    match node:
        case Call():
            return tree_formula.is_form(node) or _is_shared(node)
        case Chain(_, operators):
            return not {"and", "or", "//"} & {*operators}
        case Prefix(operator):
            return operator not in ("not", "~")
    return True


def _is_of_cpp(node: Node) -> bool:
    match node:
        case Call(name):
            return _is_shared(node) or name.rpartition("::")[2] in _CPP_REDUCTIONS
        case Chain(_, operators):
            return not {"**", "//"} & {*operators}
    return True


def _spelled(node: Node, bracketed: bool = False) -> str:
    """With functions in place of the doubtful operators."""
    match inner := syntax.bare(node):
        case Chain(operands, operators) if _is_range(inner):
            parts = [_spelled(operand, True) for operand in operands]
            text = " && ".join(f"{parts[n]} {op} {parts[n + 1]}" for n, op in enumerate(operators))
        case Chain(operands, operators):
            text = _spelled(operands[0], _needs_brackets(operands[0], operators[0]))
            for operator, operand in zip(operators, operands[1:], strict=True):
                right = _spelled(operand, _needs_brackets(operand, operator))
                name = _AS_FUNCTIONS.get(operator)
                text = f"{name}({text}, {right})" if name else f"{text} {operator} {right}"
            bracketed &= operators[-1] not in _AS_FUNCTIONS
        case Prefix(operator, operand) if operator in syntax.CASTS:
            return f"{operator}({_spelled(operand)})"
        case Prefix(operator, operand):
            text = ("not " if operator in ("!", "not") else operator) + _spelled(operand, True)
            bracketed &= operator != "~"
        case syntax.Choice():
            return f"where({', '.join(map(_spelled, syntax.children(inner)))})"
        case Call(name, arguments) if (name, len(arguments)) in tree_formula.OWN_FUNCTIONS:
            return f"np.{name}({', '.join(map(_spelled, arguments))})"
        case syntax.Index():
            return f"alt({node.unbracketed().text}, nan)"  # type: ignore[union-attr]
        case _:
            return node.unbracketed().text  # type: ignore[union-attr]
    return f"({text})" if bracketed else text


def _needs_brackets(operand: Run, operator: str) -> bool:
    inner = syntax.bare(operand)
    is_logic = isinstance(inner, Chain) and inner.operators[0] in _LOGIC
    return is_logic or operator not in _LOGIC
