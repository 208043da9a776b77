"""Expressions of columns, in ROOT or NumPy style.

The text is parsed into a syntax tree, and only the operators and functions listed in
`operations` are ever applied to it. Nothing is handed to `eval`.
"""

import ast
import copy
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sigsift.analysis.columns import NamedColumns
from sigsift.analysis.limits import MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_LENGTH
from sigsift.errors import InputError, suggest
from sigsift.expressions import operations as ops

Columns = Mapping[str, Any]
Formula = Callable[[Columns], Any]

_ROOT_TOKENS = {"&&": " and ", "||": " or ", "!": " ~", "^": "**"}
_TOKEN = re.compile(
    r"`[^`]*`|&&|\|\||!(?!=)|\^"
    r"|(?<![\w.])(?:(?:TMath|std|ROOT|VecOps|Math)::)*[^\W\d][\w.]*\$?"
    r"|(?<![\w.])(?:\d+\.\d*|\.\d+)(?:e[+-]?\d+)?f\b"
)


class Expression:
    """An expression bound to one table. `columns` are those that it reads.

    Where it gets NaN in place of the value `missing`, a test for that value still holds.
    """

    def __init__(self, text: str, table: NamedColumns, missing: float | None = None) -> None:
        self._missing = missing
        self.text, self.columns, self._table = text, set[str](), table
        self._names: list[str] = []
        if len(text) > MAX_EXPRESSION_LENGTH:
            raise self._error(
                f"has {len(text):,} characters, past the limit of {MAX_EXPRESSION_LENGTH:,}"
            )
        self._formula = self._column(text) if table.find(text) else self._compile(self._parse(), 0)

    def whole(self, columns: Columns) -> Any:
        """The value as it is: a scalar, flat or jagged."""
        try:
            with np.errstate(all="ignore"):
                return self._formula(columns)
        except (ValueError, TypeError, IndexError) as error:
            reason = str(error).strip().splitlines()[0]
            raise self._error(f"fails on {self._table.name}: {reason}") from error

    def __call__(self, columns: Columns, size: int) -> np.ndarray:
        """One number for each event."""
        values = self.whole(columns)
        if ops.is_jagged(values):
            raise self._error(
                "has several values for each event. Pick one, as in x[0], or reduce them, "
                "as in sum(x)"
            )
        return np.broadcast_to(ops.flat(values), size)

    def conditions(self) -> list["Expression"]:
        """The parts that `&&` joins at the top, in order, for a cut flow."""
        if self._table.find(self.text):
            return [self]
        parts = []
        for node in _conjuncts(self._parse()):
            parts.append(part := copy.copy(self))
            part._formula = self._compile(node, 0)
            part.text = re.sub(r"\b_(\d+)\b", lambda m: self._names[int(m[1])], ast.unparse(node))
        return parts if len(parts) > 1 else [self]

    def _error(self, problem: str) -> InputError:
        shown = self.text if len(self.text) < 80 else self.text[:77] + "..."
        return InputError(f"The expression {shown!r} {problem}{'' if problem[-1] in '.?' else '.'}")

    def _parse(self) -> ast.expr:
        source = _TOKEN.sub(self._translate, self.text).replace("\n", " ").strip()
        try:
            if "#" in source:
                raise SyntaxError("# isn't an operator")
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(source, mode="eval").body
        except (RecursionError, MemoryError):
            raise self._too_deep() from None
        except (SyntaxError, ValueError) as error:
            if "too many nested" in str(error):
                raise self._too_deep() from None
            raise self._error(
                f"is neither a column of {self._table.name} nor a valid expression. "
                f"{suggest(self.text, self._table.columns)}"
            ) from error

    def _too_deep(self) -> InputError:
        return self._error(f"is nested past the limit of {MAX_EXPRESSION_DEPTH} levels")

    def _translate(self, match: re.Match[str]) -> str:
        """ROOT's operators become Python's, and every name a placeholder."""
        token = match[0]
        if token in _ROOT_TOKENS or token in ("and", "or", "not"):
            return _ROOT_TOKENS.get(token, token)
        if token[0] in "0123456789.":
            return token[:-1]
        self._names.append(token.strip("`"))
        return f" _{len(self._names) - 1} "

    def _name(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Name) or not re.fullmatch(r"_\d+", node.id):
            raise self._unsupported()
        return self._names[int(node.id[1:])]

    def _unsupported(self) -> InputError:
        return self._error("may hold only columns, numbers, operators, indices and known functions")

    def _column(self, name: str) -> Formula:
        if self._table.find(name) is None and ops.plain_name(name) in ops.CONSTANTS:
            return lambda _: ops.CONSTANTS[ops.plain_name(name)]
        column = self._table.need(name)
        self.columns.add(column)
        return lambda columns: ops.widen(columns[column])

    def _compile(self, node: ast.expr, depth: int) -> Formula:
        if depth > MAX_EXPRESSION_DEPTH:
            raise self._too_deep()

        def apply(function: Callable[..., Any], *nodes: ast.expr) -> Formula:
            formulas = [self._compile(child, depth + 1) for child in nodes]
            return lambda columns: function(*(formula(columns) for formula in formulas))

        match node:
            case ast.Constant(value=int(value) | float(value)) if abs(value) < 1e300:
                number = (
                    np.int64(value)
                    if isinstance(value, int) and value < 2**63
                    else np.float64(value)
                )
                return lambda _: number
            case ast.Name():
                return self._column(self._name(node))
            case ast.UnaryOp(op, operand):
                return apply(ops.UNARY[type(op)], operand)
            case ast.BinOp():
                # A long sum is a chain to the left, which isn't nesting.
                steps = []
                while isinstance(node, ast.BinOp):
                    if type(node.op) not in ops.BINARY:
                        raise self._unsupported()
                    steps.append((ops.BINARY[type(node.op)], _right_operand(node)))
                    node = node.left
                functions, operands = zip(*reversed(steps), strict=True)
                return apply(ops.chained(functions), node, *operands)
            case ast.BoolOp(op, values):
                return apply(ops.chained([ops.LOGIC[type(op)]] * (len(values) - 1)), *values)
            case ast.Compare(left, kinds, others) if all(type(k) in ops.COMPARISONS for k in kinds):
                if _has_bare_bits(node):
                    raise self._error(
                        "needs brackets where & or | meets a comparison, as in (a > 1) & (b < 2) "
                        "or (flags & 2) != 0. Or use && and ||"
                    )
                comparisons = [ops.COMPARISONS[type(kind)] for kind in kinds]
                return apply(ops.compared(comparisons, self._missing), left, *others)
            case ast.Subscript(array, ast.Tuple([ast.Slice(None, None, None), index]) | index):
                if not isinstance(index, ast.Slice):
                    return apply(ops.pick, array, index)
                if index.step is None:
                    ends = index.lower or ast.Constant(0), index.upper or ast.Constant(2**31)
                    return apply(ops.cut, array, *ends)
            case ast.Call(function, arguments, keywords) if all(map(self._is_inner_axis, keywords)):
                return apply(self._function(self._name(function), len(arguments)), *arguments)
        raise self._unsupported()

    def _is_inner_axis(self, keyword: ast.keyword) -> bool:
        named_axis = self._name(ast.Name(keyword.arg or "")) == "axis"
        return named_axis and ast.unparse(keyword.value) in ("1", "-1")

    def _function(self, name: str, count: int) -> Callable[..., Any]:
        forms = ops.FUNCTIONS.get(plain := ops.plain_name(name))
        if forms is None:
            raise self._error(
                f"calls {name!r}, which isn't a known function. {suggest(plain, ops.FUNCTIONS)}"
            )
        if count not in forms:
            raise self._error(
                f"gives {name} {count} arguments, but it takes {' or '.join(map(str, forms))}"
            )
        return forms[count]


def _conjuncts(node: ast.expr) -> list[ast.expr]:
    """`&` counts only between comparisons, since it may also test bits."""
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return [part for value in node.values for part in _conjuncts(value)]
    rest, parts = node, list[ast.expr]()
    while isinstance(rest, ast.BinOp) and isinstance(rest.op, ast.BitAnd):
        parts.insert(0, rest.right)
        rest = rest.left
    parts.insert(0, rest)
    return parts if all(isinstance(part, ast.Compare | ast.BoolOp) for part in parts) else [node]


def _right_operand(node: ast.BinOp) -> ast.expr:
    """`~` means "not", except on the mask in `flags & ~4` or `flags & ~(1 << 2)`."""
    match node.op, node.right:
        case ast.BitAnd(), ast.UnaryOp(
            ast.Invert(), ast.Constant() | ast.BinOp(ast.Constant()) as mask
        ):
            return ast.BinOp(ast.Constant(-1), ast.Sub(), mask)
    return node.right


def _has_bare_bits(node: ast.Compare) -> bool:
    """C reads `a & b > 1` as `a & (b > 1)`, and NumPy as `(a & b) > 1`."""
    *middle, last = node.comparators
    bare = middle + [node.left] * (node.left.col_offset == node.col_offset)
    bare += [last] * (last.end_col_offset == node.end_col_offset)
    return any(isinstance(n, ast.BinOp) and isinstance(n.op, ast.BitAnd | ast.BitOr) for n in bare)
