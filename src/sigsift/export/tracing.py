"""Record NumPy code as a graph, so that an export runs the formulas that training ran.

A `Value` stands in for an array. It carries a small example, on which NumPy itself decides
each result's type and shape. Operations have the names and the meaning of ONNX's.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from sigsift.kinematics import Array


class Graph:
    """What is asked for twice is built once, so members share their features."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Value] = {}

    def node(
        self, kind: str, inputs: Sequence[Array], example: ArrayLike, **attributes: Any
    ) -> "Value":
        """An input that is no `Value` is a constant."""
        operands = [item if isinstance(item, Value) else np.asarray(item) for item in inputs]
        key = kind, tuple(map(identity, operands)), tuple(attributes.items())
        if key not in self._known:
            self._known[key] = Value(
                self, len(self._known), kind, operands, attributes, np.asarray(example)
            )
        return self._known[key]

    def input(self, name: str, example: np.ndarray) -> "Value":
        """Return a value that the caller of the export gives."""
        return self.node("Input", [], example, name=name)


def identity(item: "Value | np.ndarray") -> Hashable:
    """Equal for the same value, and for equal constants."""
    if isinstance(item, Value):
        return item.number
    return item.dtype.str, item.shape, hashlib.sha256(item.tobytes()).digest()


def needed_for(results: Iterable["Value"]) -> list["Value"]:
    """Return each value after its inputs."""
    found, waiting = dict[int, Value](), list(results)
    while waiting:
        if (value := waiting.pop()).number not in found:
            found[value.number] = value
            waiting += [item for item in value.inputs if isinstance(item, Value)]
    return [found[number] for number in sorted(found)]


def summed(values: Sequence[Array]) -> Array:
    """Add the values in one operation, however many they are."""
    return np.sum(np.stack(values, axis=0), axis=0)


def _example(item: Array) -> Array:
    if isinstance(item, list | tuple):
        return type(item)(map(_example, item))
    return item.example if isinstance(item, Value) else item


def _cast(item: Array, kind: DTypeLike) -> Array:
    return item.astype(kind) if isinstance(item, Value) else np.asarray(item, kind)


_DIRECT = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "remainder": "Mod",
    "negative": "Neg", "absolute": "Abs", "sqrt": "Sqrt", "exp": "Exp", "log": "Log", "sin": "Sin",
    "tanh": "Tanh", "floor": "Floor", "isnan": "IsNaN", "minimum": "Min", "maximum": "Max",
    "less": "Less", "greater": "Greater", "less_equal": "LessOrEqual",
    "greater_equal": "GreaterOrEqual", "equal": "Equal", "matmul": "MatMul",
}  # fmt: skip
# ONNX Runtime lacks these in float64.
_COMPOSED: dict[str, Callable[..., Array]] = {
    "square": lambda x: x * x,
    "cos": lambda x: np.sin(x + np.pi / 2),
    "log1p": lambda x: np.log(1 + x),
    "sinh": lambda x: (np.exp(x) - np.exp(-x)) / 2,
    "cosh": lambda x: (np.exp(x) + np.exp(-x)) / 2,
    "arcsinh": lambda x: np.where(x < 0, -1.0, 1.0) * np.log(np.abs(x) + np.sqrt(x * x + 1)),
    "isinf": lambda x: np.abs(x) == np.inf,
}
_REDUCTIONS = {"sum": "ReduceSum", "min": "ReduceMin", "max": "ReduceMax"}


class Value(NDArrayOperatorsMixin):
    """An array in a graph. The length of its events axis is that of the example only."""

    def __init__(
        self,
        graph: Graph,
        number: int,
        kind: str,
        inputs: list[Any],
        attributes: dict[str, Any],
        example: np.ndarray,
    ) -> None:
        self.graph, self.number, self.kind, self.inputs = graph, number, kind, inputs
        self.attributes, self.example = attributes, example
        self.shape, self.dtype = example.shape, example.dtype

    def astype(self, kind: DTypeLike) -> "Value":
        if self.dtype == kind:
            return self
        return self.graph.node("Cast", [self], np.zeros(self.shape, kind), to=np.dtype(kind))

    @property
    def T(self) -> "Value":
        return self.graph.node("Transpose", [self], self.example.T, perm=(1, 0))

    def __getitem__(self, index: Any) -> "Value":
        """Only `[:, None]`, `[:, columns]` and `[..., columns]`."""
        if index[1] is None:
            return self.graph.node("Unsqueeze", [self, np.array([1])], self.example[index])
        axis = len(self.shape) - 1 if index[0] is ... else 1
        columns = np.arange(self.shape[axis])[index[1]]
        return self.graph.node("Gather", [self, columns], self.example[index], axis=axis)

    def __array_ufunc__(
        self, function: np.ufunc, method: str, *inputs: Array, **options: object
    ) -> Array:
        name = function.__name__
        if name in _COMPOSED:
            return _COMPOSED[name](*inputs)
        with np.errstate(all="ignore"):
            example = function(*_example(inputs))
        kind = np.result_type(*_example(inputs)) if example.dtype == bool else example.dtype
        operands = [_cast(item, kind) for item in inputs]
        if name == "matmul" and kind == np.float64:
            return self._product(*operands)
        if name == "matmul" and len(operands[0].shape) == 3:  # one product in place of many
            product = np.reshape(operands[0], (-1, operands[0].shape[2])) @ operands[1]
            return np.reshape(product, (len(example), -1, example.shape[2]))
        return self.graph.node(_DIRECT[name], operands, example)

    def _product(self, left: Array, right: Array) -> Array:
        """A float64 product of matrices or vectors, as a Gemm.

        Older ONNX Runtimes fuse a MatMul with a Transpose or a scaling beside it, into an
        operator that they have only in float32.
        """
        if len(right.shape) == 1:
            return np.reshape(self._product(left, right[:, None]), (-1,))
        if len(left.shape) == 1:
            return np.reshape(self._product(left[:, None].T, right), (-1,))
        return self.graph.node("Gemm", [left, right], _example(left) @ _example(right))

    def __array_function__(
        self,
        function: Callable[..., np.ndarray],
        types: object,
        arguments: tuple[Array, ...],
        options: dict[str, int],
    ) -> "Value":
        with np.errstate(all="ignore"):
            example = function(*_example(arguments), **options)
        name, node = function.__name__, self.graph.node
        keepdims = int(options.get("keepdims", False))
        if name == "where":
            return node(
                "Where", [arguments[0], *(_cast(a, example.dtype) for a in arguments[1:])], example
            )
        if name in ("concatenate", "stack"):  # ONNX has no Stack, but `stacking` replaces it
            return node(
                "Concat" if name == "concatenate" else "Stack",
                [_cast(a, example.dtype) for a in arguments[0]],
                example,
                axis=options["axis"],
            )
        if name == "searchsorted":  # from the right, in constant knots
            knots, values = arguments
            return np.sum((values[:, None] >= np.append(knots, np.nan)).astype(np.int64), axis=1)
        if name == "take_along_axis":  # of a constant vector
            return node("Gather", arguments, example, axis=0)
        if name == "transpose":
            return node("Transpose", [self], example, perm=tuple(arguments[1]))
        if name == "reshape":
            return node("Reshape", [self, np.array(arguments[1])], example)
        if name in ("argmin", "argmax"):
            return node(
                f"Arg{name[3:].title()}", [self], example, axis=options["axis"], keepdims=keepdims
            )
        return node(
            _REDUCTIONS[name], [self, np.array([options["axis"]])], example, keepdims=keepdims
        )
