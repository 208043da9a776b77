"""The functions of numbers and of lists of them."""

import re
from functools import partial
from typing import Any

import numpy as np

from sigsift.errors import suggest
from sigsift.expressions import operations as ops
from sigsift.expressions.operations import Function, real, reduced, where
from sigsift.expressions.syntax import ExpressionError
from sigsift.kinematics import wrap

CONSTANTS = {"pi": np.pi, "true": True, "false": False, "nan": np.nan}
REDUCTIONS = ("sum", "prod", "mean", "any", "all", "argmin", "argmax", "min", "max")
COUNTS = ("len", "length", "count", "num", ".size")
_CASE_MATTERS = ("DeltaR", "DeltaPhi")  # CMS's deltaR and deltaPhi take another order


def plain_name(name: str) -> str:
    """`TMath::Abs`, `np.abs` and `abs` are one function."""
    name = re.sub(r"^(\w+::)+|^(np|numpy|ak|math)\.|\$$", "", name)
    return name if name in _CASE_MATTERS else name.lower()


def function_of(name: str, count: int, others: tuple[str, ...] = ()) -> Function:
    """Return the function of that name for `count` arguments. `others` are further names to suggest."""
    if (forms := FUNCTIONS.get(plain := plain_name(name))) is None:
        hint = suggest(plain, [*FUNCTIONS, *others])
        raise ExpressionError(f"calls {name!r}, which isn't a known function. {hint}")
    if count not in forms:
        raise ExpressionError(
            f"gives {name} {count} arguments, but it takes {' or '.join(map(str, forms))}"
        )
    return forms[count]


def _special(name: str, *values: Any) -> Any:
    from scipy import special

    return getattr(special, name)(*values)


def upper_tail(chi2: Any, degrees: Any) -> Any:
    """Return the chance of a larger χ², which is undefined for impossible arguments."""
    return real(partial(_special, "chdtrc"))(degrees, chi2)


def _prob(chi2: Any, degrees: Any) -> Any:
    """ROOT takes whole degrees of freedom, and gives 0 without any, or for a negative χ²."""
    degrees = np.trunc(degrees)
    return where((degrees <= 0) | (chi2 < 0), np.float64(0), upper_tail(chi2, degrees))


def _rounded(x: Any) -> Any:
    """Halves away from zero, as in C."""
    whole = np.trunc(x)
    return whole + np.sign(x) * (np.abs(x - whole) >= 0.5)


def _gaussian(x: Any, mean: Any = 0.0, sigma: Any = 1.0, normalised: Any = np.False_) -> Any:
    height = np.exp(-0.5 * np.square((x - mean) / sigma))
    return where(normalised, height / (np.sqrt(2 * np.pi) * sigma), height)


def delta_r(eta1: Any, eta2: Any, phi1: Any, phi2: Any) -> Any:
    """Return ΔR, with the arguments in RDataFrame's order."""
    return np.sqrt(np.square(eta1 - eta2) + np.square(wrap(phi1 - phi2)))


def _numpy(*names: str) -> dict[str, dict[int, Function]]:
    return {name: {getattr(np, name).nin: real(getattr(np, name))} for name in names}


_NUMBERS = {
    "pi": np.pi, "twopi": 2 * np.pi, "piover2": np.pi / 2, "piover4": np.pi / 4, "e": np.e,
    "degtorad": np.pi / 180, "radtodeg": 180 / np.pi,
}  # fmt: skip
# By name, and then by the number of arguments. ROOT has these too, and they act item by item.
SHARED: dict[str, dict[int, Function]] = {
    **_numpy(
        "abs", "fabs", "sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin",
        "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "floor", "ceil", "trunc",
        "atan2", "hypot", "pow", "power", "fmod",
    ),
    **{name: {0: partial(np.float64, value)} for name, value in _NUMBERS.items()},
    **{name: {1: real(partial(_special, name))} for name in ("erf", "erfc")},
    **{name: {1: ops.UNARY[name]} for name in ("int", "float", "bool")},
    "double": {1: ops.UNARY["float"]},
    "prob": {2: real(_prob)},
    "sq": {1: real(np.square)},
    "round": {1: real(_rounded)},
    "nint": {1: real(np.rint)},
    "sign": {1: real(np.sign), 2: real(np.copysign)},
    "gaus": dict.fromkeys((1, 2, 3, 4), real(_gaussian)),
    "phi_mpi_pi": {1: real(wrap)},
    "phi_0_2pi": {1: real(lambda angle: np.mod(angle, 2 * np.pi))},
    "finite": {1: real(np.isfinite)},
    "min": {2: np.minimum},
    "max": {2: np.maximum},
    "DeltaPhi": {2: real(lambda a, b: wrap(b - a))},
    "DeltaR": {4: real(delta_r)},
}  # fmt: skip
FUNCTIONS: dict[str, dict[int, Function]] = {
    **SHARED,
    **_numpy(
        "square", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh", "arctan2", "isnan",
        "isinf", "isfinite", "minimum", "maximum", "divide", "mod",
    ),
    **{name: {1: partial(reduced, name), **SHARED.get(name, {})} for name in REDUCTIONS},
    **{name: {1: partial(reduced, "num")} for name in COUNTS},
    ".empty": {1: lambda values: reduced("num", values) == 0},
    "argsort": {1: ops.argsort},
    "where": {3: where},
    "alt": {2: lambda value, default: where(value == value, value, default)},
    "delta_phi": {2: lambda a, b: wrap(a - b)},
}  # fmt: skip
