"""All that an expression can do. Operands are scalars, flat NumPy or jagged Awkward arrays."""

import ast
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from sigsift.kinematics import wrap

Function = Callable[..., Any]


def _awkward() -> Any:
    import awkward

    return awkward


def _is_flat(values: Any) -> bool:
    return isinstance(values, np.ndarray | np.generic)


def is_jagged(values: Any) -> bool:
    """Whether there is a list for each event. `np.ndim` fails on lists of unequal length."""
    return values.ndim > 1


def _kind(values: Any) -> str:
    return (
        values if _is_flat(values) else _awkward().to_numpy(_awkward().ravel(values[:0]))
    ).dtype.kind


def _cast(values: Any, kind: type) -> Any:
    return (
        values.astype(kind, copy=False)
        if _is_flat(values)
        else _awkward().values_astype(values, kind)
    )


def widen(values: Any) -> Any:
    """float64 or int64, so that small types neither wrap nor round."""
    return _cast(values, {"b": np.bool_, "f": np.float64}.get(_kind(values), np.int64))


def flat(values: Any) -> Any:
    """A NumPy array, with NaN for what is missing."""
    if _is_flat(values):
        return values
    return _awkward().to_numpy(_awkward().fill_none(_cast(values, np.float64), np.nan))


def truth(values: Any) -> Any:
    """True where a value is defined and not zero."""
    return (values != 0) & (values == values)


def _real(function: Function) -> Function:
    return lambda *values: function(*(_cast(value, np.float64) for value in values))


def _counting(function: Function) -> Function:
    """Arithmetic in which True is 1."""
    return lambda *values: function(*(_cast(v, np.int64) if _kind(v) == "b" else v for v in values))


def _bits(function: Function) -> Function:
    def whole(values: Any) -> Any:  # an integer from a CSV file, or picked from a list, is a float
        return (
            _cast(_where(values == values, values, np.int64(0)), np.int64)
            if _kind(values) == "f"
            else values
        )

    return lambda a, b: function(whole(a), whole(b))


def chained(functions: Sequence[Function]) -> Function:
    """`a f b g c ...`, from the left."""

    def run(first: Any, *others: Any) -> Any:
        for function, other in zip(functions, others, strict=True):
            first = function(first, other)
        return first

    return run


def compared(functions: Sequence[Function], missing: float | None) -> Function:
    """`a < b < c` as in Python. With `missing` -999, `x == -999` and `x < -900` hold for NaN."""

    def run(*values: Any) -> Any:
        pairs = zip(functions, pairwise(values), strict=True)
        return reduce(
            np.logical_and,
            (f(_facing(a, b, missing), _facing(b, a, missing)) for f, (a, b) in pairs),
        )

    return run


def _facing(values: Any, other: Any, missing: float | None) -> Any:
    """One side of a comparison. A guard's other side is a constant from `missing` to its half."""
    if (
        missing is None
        or other.ndim
        or not min(missing, missing / 2) <= other <= max(missing, missing / 2)
    ):
        return values
    return _where(values == values, values, np.float64(missing))


def _where(condition: Any, yes: Any, no: Any) -> Any:
    module = np if all(map(_is_flat, (condition, yes, no))) else _awkward()
    return module.where(condition if _kind(condition) == "b" else truth(condition), yes, no)


def undefined_as_nan(values: Any, missing: float) -> Any:
    """NaN in place of `missing`, which a float32 column holds rounded."""
    return _where(_cast(values, np.float32) == np.float32(missing), np.float32("nan"), values)


def nominal_where_undefined(values: Any, stored: Any, missing: float | None) -> Any:
    """`values` to replace the column `stored`, which stays exactly as it is where they are NaN."""
    if not is_jagged(values):
        return _filled(values, stored, missing)
    if not is_jagged(stored):
        return values
    aligned = _reduce("num", values) == _reduce("num", stored)
    if aligned.all():
        return _filled(values, stored, missing)
    # A list of another length has no nominal items, so it is kept or replaced as a whole.
    spoiled = _reduce("any", values != values) & ~_reduce("any", _undefined(stored, missing))
    written = values if missing is None else _where(values == values, values, np.float64(missing))
    masks = aligned, ~aligned & spoiled, ~aligned & ~spoiled
    parts = _filled(values[aligned], stored[aligned], missing), stored[masks[1]], written[masks[2]]
    rows = np.concatenate([np.flatnonzero(mask) for mask in masks])
    return _awkward().concatenate(parts)[np.argsort(rows)]


def _filled(values: Any, stored: Any, missing: float | None) -> Any:
    unchanged = (values != values) | (_undefined(values, missing) & _undefined(stored, missing))
    return _where(unchanged, stored, values)


def _undefined(values: Any, missing: float | None) -> Any:
    return np.isnan(values if missing is None else undefined_as_nan(values, missing))


def _jagged(values: Any) -> Any:
    if not is_jagged(values):
        raise TypeError("only a column with a list for each event can be indexed or reduced")
    return values


def pick(values: Any, index: Any) -> Any:
    """`x[0]`, `x[-1]`, `x[argmax(y)]` or `x[y > 30]`; undefined where the list is too short.

    Only a constant counts from the end: in a column such as `Muon_jetIdx`, -1 means no match.
    """
    ak, values = _awkward(), _jagged(values)
    counts = ak.to_numpy(ak.num(values))
    starts = np.cumsum(counts) - counts
    if not is_jagged(index):
        index = flat(index)
        return _items(values, starts, counts, index + counts * (not index.ndim and index < 0))
    sizes = ak.to_numpy(ak.num(index))
    if _kind(index) == "b":
        if (sizes != counts).any():
            raise ValueError("the condition in brackets is on a list of another length")
        return values[index]
    positions = flat(ak.flatten(index))
    return ak.unflatten(
        _items(values, starts.repeat(sizes), counts.repeat(sizes), positions), sizes
    )


def _items(values: Any, starts: np.ndarray, counts: np.ndarray, positions: Any) -> np.ndarray:
    if positions.dtype.kind == "f" and np.any(np.abs(positions - np.floor(positions)) > 0):
        raise ValueError("an index must be a whole number")
    ak, found = _awkward(), (positions >= 0) & (positions < counts)
    if values.ndim > 2:  # the item is a list, which is empty where there is none
        lists = ak.flatten(values)[(starts + positions)[found].astype(np.intp)]
        return ak.flatten(ak.unflatten(lists, found.astype(np.intp)), axis=2)
    result = np.full(len(counts), np.nan)
    result[found] = ak.to_numpy(ak.flatten(values))[(starts + positions)[found].astype(np.intp)]
    return result


def cut(values: Any, start: Any, stop: Any) -> Any:
    """`x[1:3]`, within each event."""
    return _jagged(values)[:, int(start) : int(stop)]


def _reduce(name: str, values: Any) -> Any:
    ak, values = _awkward(), _jagged(values)
    if name in ("any", "all"):
        return ak.to_numpy(getattr(ak, name)(truth(values), axis=1))
    if name in ("min", "max"):  # of nothing but undefined values, Awkward's is infinite
        values = values[values == values]
    return flat(getattr(ak, name)(values, axis=1))


def plain_name(name: str) -> str:
    """`TMath::Abs`, `np.abs` and `abs` are one function, as are `Sum$` and `ak.sum`."""
    return re.sub(r"^(\w+::)+|^(np|numpy|ak|math)\.|\$$", "", name).lower()


def _not(values: Any) -> Any:
    return np.logical_not(truth(values))


UNARY: dict[type, Function] = {
    ast.USub: _counting(np.negative), ast.UAdd: _counting(np.positive),
    ast.Not: _not, ast.Invert: _not,
}  # fmt: skip
BINARY: dict[type, Function] = {
    ast.Add: _counting(np.add), ast.Sub: _counting(np.subtract), ast.Mult: _counting(np.multiply),
    ast.Div: _real(np.divide), ast.FloorDiv: _counting(np.floor_divide), ast.Mod: _counting(np.mod),
    ast.Pow: _real(np.power), ast.BitAnd: _bits(np.bitwise_and), ast.BitOr: _bits(np.bitwise_or),
    ast.LShift: _bits(np.left_shift), ast.RShift: _bits(np.right_shift),
}  # fmt: skip
LOGIC: dict[type, Function] = {
    ast.And: lambda a, b: truth(a) & truth(b),
    ast.Or: lambda a, b: truth(a) | truth(b),
}
# Every comparison with an undefined value is false, `!=` too.
COMPARISONS: dict[type, Function] = {
    ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal,
    ast.Eq: np.equal, ast.NotEq: lambda a, b: (a < b) | (a > b),
}  # fmt: skip
CONSTANTS = {
    "pi": np.float64(np.pi),
    "true": np.True_,
    "false": np.False_,
    "nan": np.float64("nan"),
}

_ELEMENTWISE = (
    "abs", "fabs", "sqrt", "square", "exp", "log", "log2", "log10", "log1p", "sin", "cos", "tan",
    "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "arcsin", "arccos",
    "arctan", "arcsinh", "arccosh", "arctanh", "floor", "ceil", "sign", "isnan", "atan2", "arctan2",
    "hypot", "pow", "power", "minimum", "maximum",
)  # fmt: skip
# By name, and then by the number of arguments.
FUNCTIONS: dict[str, dict[int, Function]] = {
    **{name: {getattr(np, name).nin: _real(getattr(np, name))} for name in _ELEMENTWISE},
    **{
        n: {1: partial(_reduce, n)}
        for n in ("sum", "prod", "mean", "any", "all", "argmin", "argmax")
    },
    **{name: {1: partial(_reduce, "num")} for name in ("len", "length", "count", "num")},
    "min": {1: partial(_reduce, "min"), 2: np.minimum},
    "max": {1: partial(_reduce, "max"), 2: np.maximum},
    "where": {3: _where},
    "alt": {2: lambda value, default: _where(value == value, value, default)},
    "delta_phi": {2: lambda a, b: wrap(a - b)},
    "pi": {0: lambda: CONSTANTS["pi"]},
}
