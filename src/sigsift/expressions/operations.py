"""The operators, and what can be done to a list. Operands are scalars, flat NumPy or jagged Awkward arrays."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

Function = Callable[..., Any]


def awkward() -> Any:
    """Return the library, which is slow to import and which flat tables don't need."""
    import awkward

    return awkward


def _is_flat(values: Any) -> bool:
    return isinstance(values, np.ndarray | np.generic)


def is_jagged(values: Any) -> bool:
    """Tell whether there is a list for each event. `np.ndim` fails on lists of unequal length."""
    return values.ndim > 1


def kind_of(values: Any) -> str:
    """NumPy's letter for the type of the items."""
    return (
        values if _is_flat(values) else awkward().to_numpy(awkward().ravel(values[:0]))
    ).dtype.kind


def cast(values: Any, kind: type) -> Any:
    """Return the values with items of that type."""
    return (
        values.astype(kind, copy=False)
        if _is_flat(values)
        else awkward().values_astype(values, kind)
    )


def _is_unsigned(values: Any) -> bool:
    """Tell whether the items are 64 bits without a sign, which int64 can't all hold."""
    items = values if _is_flat(values) else awkward().to_numpy(awkward().ravel(values[:0]))
    return bool(items.dtype == np.uint64)


def widen(values: Any, keep_unsigned: bool = False) -> Any:
    """float64 or int64, so that small types neither wrap nor round."""
    if keep_unsigned and _is_unsigned(values):
        return values
    return cast(values, {"b": np.bool_, "f": np.float64}.get(kind_of(values), np.int64))


def as_integers(values: Any) -> Any:
    """Return the values truncated to int64, with 0 for one that is undefined."""
    values = cast(values, np.float64)
    return cast(where(np.isfinite(values), values, np.float64(0)), np.int64)


def keeping_integers(function: Function) -> Function:
    """Return the function with an integer result for integer arguments, as in C++."""

    def kept(*arguments: Any) -> Any:
        result = function(*arguments)
        return as_integers(result) if all(kind_of(a) in "biu" for a in arguments) else result

    return kept


def flat(values: Any) -> Any:
    """Return a NumPy array, with NaN for what is missing."""
    if _is_flat(values):
        return values
    return awkward().to_numpy(awkward().fill_none(cast(values, np.float64), np.nan))


def truth(values: Any) -> Any:
    """Return True where a value is defined and not zero."""
    return values if kind_of(values) == "b" else (values != 0) & (values == values)


def real(function: Function) -> Function:
    """Return the function, taken in float64."""
    return lambda *values: function(*(cast(value, np.float64) for value in values))


def _counting(function: Function, keeps_unsigned: bool = False) -> Function:
    """Return arithmetic in which True is 1. Unless it `keeps_unsigned`, its integers have a sign."""

    def run(*values: Any) -> Any:
        values = tuple(cast(v, np.int64) if kind_of(v) == "b" else v for v in values)
        return function(*_of_one_sign(values, keeps_unsigned))

    return run


def _of_one_sign(values: Sequence[Any], keeps_unsigned: bool) -> Sequence[Any]:
    """NumPy would join a signed and an unsigned integer in a float, and lose their last digits."""
    kinds = {kind_of(value) for value in values}
    if "u" not in kinds or "f" in kinds:
        return values
    if keeps_unsigned and not any(np.any(value < 0) for value in values):
        return [cast(value, np.uint64) for value in values]
    would_wrap = any(kind_of(value) == "u" and np.any(value >= 2**63) for value in values)
    return [cast(value, np.float64 if would_wrap else np.int64) for value in values]


def product(a: Any, b: Any) -> Any:
    """Return `a * b`. A product of conditions is a condition, and so a mask in brackets."""
    return a & b if kind_of(a) == kind_of(b) == "b" else BINARY["*"](a, b)


def _bits(function: Function) -> Function:
    def whole(values: Any) -> Any:  # an integer from a CSV file, or picked from a list, is a float
        return (
            cast(where(values == values, values, np.int64(0)), np.int64)
            if kind_of(values) == "f"
            else values
        )

    def run(a: Any, b: Any) -> Any:
        a, b = whole(a), whole(b)
        if "u" in (kind_of(a), kind_of(b)):  # a negative mask, such as ~2, keeps its bits
            a, b = cast(a, np.uint64), cast(b, np.uint64)
        return function(a, b)

    return run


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
    return where(values == values, values, np.float64(missing))


def where(condition: Any, yes: Any, no: Any) -> Any:
    """`yes` where the condition is true, and `no` elsewhere."""
    module = np if all(map(_is_flat, (condition, yes, no))) else awkward()
    return module.where(condition if kind_of(condition) == "b" else truth(condition), yes, no)


def undefined_as_nan(values: Any, missing: float) -> Any:
    """NaN in place of `missing`, which a float32 column holds rounded."""
    return where(cast(values, np.float32) == np.float32(missing), np.float32("nan"), values)


def nominal_where_undefined(values: Any, stored: Any, missing: float | None) -> Any:
    """`values` to replace the column `stored`, which stays exactly as it is where they are NaN."""
    if not is_jagged(values):
        return _filled(values, stored, missing)
    if not is_jagged(stored):
        return values
    aligned = reduced("num", values) == reduced("num", stored)
    if aligned.all():
        return _filled(values, stored, missing)
    # A list of another length has no nominal items, so it is kept or replaced as a whole.
    spoiled = reduced("any", values != values) & ~reduced("any", _undefined(stored, missing))
    written = values if missing is None else where(values == values, values, np.float64(missing))
    masks = aligned, ~aligned & spoiled, ~aligned & ~spoiled
    parts = _filled(values[aligned], stored[aligned], missing), stored[masks[1]], written[masks[2]]
    rows = np.concatenate([np.flatnonzero(mask) for mask in masks])
    return awkward().concatenate(parts)[np.argsort(rows)]


def _filled(values: Any, stored: Any, missing: float | None) -> Any:
    unchanged = (values != values) | (_undefined(values, missing) & _undefined(stored, missing))
    return where(unchanged, stored, values)


def _undefined(values: Any, missing: float | None) -> Any:
    return np.isnan(values if missing is None else undefined_as_nan(values, missing))


def as_list(values: Any) -> Any:
    """Return the values, which must be jagged."""
    if not is_jagged(values):
        raise TypeError("only a column with a list for each event can be indexed or reduced")
    return values


def pick(values: Any, index: Any) -> Any:
    """`x[0]`, `x[-1]`, `x[argmax(y)]` or `x[y > 30]`; undefined where the list is too short.

    Only a constant counts from the end: in a column such as `Muon_jetIdx`, -1 means no match.
    """
    ak, values = awkward(), as_list(values)
    if values.ndim > 2:
        return _row(values, index)
    counts = ak.to_numpy(ak.num(values))
    starts = np.cumsum(counts) - counts
    if not is_jagged(index):
        index = flat(index)
        return _items(values, starts, counts, index + counts * (not index.ndim and index < 0))
    sizes = ak.to_numpy(ak.num(index))
    if kind_of(index) == "b":
        if (sizes != counts).any():
            raise ValueError("the condition in brackets is on a list of another length")
        return values[index]
    positions = flat(ak.flatten(index))
    return ak.unflatten(
        _items(values, starts.repeat(sizes), counts.repeat(sizes), positions), sizes
    )


def _row(values: Any, index: Any) -> Any:
    """Of an array of two dimensions; empty where there is no such row."""
    ak = awkward()
    places = pick(ak.local_index(values, axis=1), index)
    if is_jagged(places):
        raise ValueError("an array of two dimensions takes one index for each event")
    return ak.flatten(values[ak.local_index(values, axis=1) == places], axis=2)


def _items(values: Any, starts: np.ndarray, counts: np.ndarray, positions: Any) -> np.ndarray:
    if positions.dtype.kind == "f" and np.any(np.abs(positions - np.floor(positions)) > 0):
        raise ValueError("an index must be a whole number")
    ak, found = awkward(), (positions >= 0) & (positions < counts)
    result = np.full(len(counts), np.nan)
    result[found] = ak.to_numpy(ak.flatten(values))[(starts + positions)[found].astype(np.intp)]
    return result


def cut(values: Any, start: Any, stop: Any) -> Any:
    """`x[1:3]`, within each event."""
    return as_list(values)[:, int(start) : int(stop)]


def reduced(name: str, values: Any) -> Any:
    """Return one number for each list, by Awkward's function of that name."""
    ak, values = awkward(), as_list(values)
    if name == "num":
        return ak.to_numpy(ak.num(values, axis=1))
    if values.ndim > 2:
        raise ValueError("an array of two dimensions needs an index first, as in sum(x[0])")
    if name in ("any", "all"):
        return ak.to_numpy(getattr(ak, name)(truth(values), axis=1))
    if name in ("min", "max"):  # of nothing but undefined values, Awkward's is infinite
        values = values[values == values]
    return flat(getattr(ak, name)(values, axis=1))


def concatenate(size: int, *parts: Any) -> Any:
    """Return each event's lists, one after the other. A single number counts as a list of one."""
    ak = awkward()
    lists = [
        p if is_jagged(p) else ak.unflatten(np.full(size, p), np.ones(size, int)) for p in parts
    ]
    return ak.concatenate(lists, axis=1)


def argsort(values: Any, ascending: Any = True) -> Any:
    """Return the positions in order. Ties keep theirs, and undefined values come last."""
    keys = cast(as_list(values), np.float64) * (1 if ascending else -1)
    return awkward().argsort(where(keys == keys, keys, np.float64("inf")), axis=1, stable=True)


def negated(values: Any) -> Any:
    """Return True where a value is zero or undefined."""
    return np.logical_not(truth(values))


def without_bits(flags: Any, mask: Any) -> Any:
    """`flags & ~mask`. Between conditions, `~` means "not"."""
    if "b" in (kind_of(flags), kind_of(mask)) and mask.ndim:
        return BINARY["&"](flags, negated(mask))
    return _bits(lambda a, b: a ^ (a & b))(flags, mask)


def _both(a: Any, b: Any) -> Any:
    return truth(a) & truth(b)


def _either(a: Any, b: Any) -> Any:
    return truth(a) | truth(b)


UNARY: dict[str, Function] = {
    "-": _counting(np.negative), "+": _counting(np.positive, True),
    "!": negated, "~": negated, "not": negated,
    "int": real(np.trunc), "float": real(np.positive), "bool": truth,
}  # fmt: skip
BINARY: dict[str, Function] = {
    "+": _counting(np.add, True), "-": _counting(np.subtract), "*": _counting(np.multiply, True),
    "/": real(np.divide), "//": _counting(np.floor_divide, True), "%": _counting(np.mod, True),
    "**": real(np.power), "^": real(np.power), "&": _bits(np.bitwise_and), "|": _bits(np.bitwise_or),
    "<<": _bits(np.left_shift), ">>": _bits(np.right_shift),
    "&&": _both, "and": _both, "||": _either, "or": _either,
}  # fmt: skip
# Every comparison with an undefined value is false, `!=` too.
COMPARISONS: dict[str, Function] = {
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "==": np.equal, "!=": lambda a, b: (a < b) | (a > b),
}  # fmt: skip
