"""A traced graph for one event, as the body of a C++ function.

Every shape is known, so each value is a local array and each operation a loop of fixed length.
An elementwise result that is read once is computed where it is read.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from math import prod
from typing import Any

import numpy as np

from sigsift.errors import InputError
from sigsift.export.forests import Forest, Tree
from sigsift.export.stacking import stacked
from sigsift.export.tracing import Value, identity, needed_for

Element = Callable[[Sequence[str]], str]  # from the expressions of its indices to its own

TYPES = {"float32": "float", "float64": "double", "int64": "std::int64_t", "bool": "bool"}
_FORMULAS = {
    "Add": "({} + {})", "Sub": "({} - {})", "Mul": "({} * {})", "Div": "({} / {})", "Neg": "(-{})",
    "Less": "({} < {})", "Greater": "({} > {})", "LessOrEqual": "({} <= {})",
    "GreaterOrEqual": "({} >= {})", "Equal": "({} == {})", "Mod": "modulo({}, {})",
    "Min": "lesser({}, {})", "Max": "greater({}, {})", "Where": "either({}, {}, {})",
    "Abs": "std::abs({})", "Sqrt": "std::sqrt({})", "Exp": "exponential({})", "Log": "std::log({})",
    "Sin": "std::sin({})", "Tanh": "hyperbolic_tangent({})", "Floor": "std::floor({})",
    "IsNaN": "std::isnan({})",
}  # fmt: skip
_REDUCTIONS = {
    "ReduceSum": "{0} + {1}",
    "ReduceMin": "lesser({0}, {1})",
    "ReduceMax": "greater({0}, {1})",
}
_APART = ("Exp", "Tanh", "Log", "Sin", "Sqrt")  # so that the loops around them are vectorised
_MOST_ON_STACK = 256 * 1024  # bytes
_TREES_ABREAST, _FEATURE_BITS, _STEP_BITS = 8, 15, 16


class Constants:
    """The constants of one function, in an array for each type."""

    def __init__(self) -> None:
        self.arrays: dict[str, list[np.ndarray]] = {name: [] for name in TYPES}
        self._starts: dict[Hashable, int] = {}

    def pointer(self, array: np.ndarray, key: Hashable) -> str:
        """Return an expression for its first element."""
        of_type = self.arrays[array.dtype.name]
        if key not in self._starts:
            self._starts[key] = sum(part.size for part in of_type)
            of_type.append(array.ravel())
        return f"(c.{array.dtype.name}s + {self._starts[key]})"


class Function:
    """`body` reads the graph's inputs by their names and the `Constants` as `c`, and fills `result`."""

    def __init__(self, result: Any) -> None:
        [result] = stacked([result])
        values = needed_for([result])
        self.constants, self.size = Constants(), prod(result.shape)
        self._reads = Counter(
            item.number for value in values for item in value.inputs if isinstance(item, Value)
        )
        self._pointers: dict[int, str] = {}
        self._elements: dict[int, Element] = {}
        self._lines: list[str] = []
        self.forests: list[np.ndarray] = []  # apart, since their sizes differ between like members
        self._bytes = 0
        for value in values:
            self._add(value)
        self._loops(
            result.shape,
            lambda at: f"result[{_offset(at, result.shape)}] = {self._element(result)(at)};",
        )
        self.body = "\n".join(f"  {line}" for line in self._lines)

    def _add(self, value: Value) -> None:
        kind, inputs = value.kind, value.inputs
        if kind == "Input":
            self._pointers[value.number] = value.attributes["name"]
        elif kind in ("Reshape", "Unsqueeze"):
            self._pointers[value.number] = self._pointer(inputs[0])
        elif kind in ("MatMul", "Gemm"):
            self._product(value)
        elif kind == "Concat":
            self._concatenate(value)
        elif kind == "Forest":
            self._forest(value)
        elif kind in (*_REDUCTIONS, "ArgMin", "ArgMax"):
            self._reduce(value)
        else:
            self._elements[value.number] = self._elementwise(value)
            if self._reads[value.number] > 1 or kind in _APART:
                self._pointer(value)

    def _elementwise(self, value: Value) -> Element:
        kind, inputs = value.kind, value.inputs
        if kind == "Transpose":
            source, order = self._element(inputs[0]), np.argsort(value.attributes["perm"])
            return lambda at: source([at[axis] for axis in order])
        if kind == "Gather":
            axis, picks = value.attributes["axis"], inputs[1]
            is_reread = prod(value.shape) != prod(inputs[0].shape)
            source, end = self._element(inputs[0], is_reread), axis + len(picks.shape)
            is_fixed = not isinstance(picks, Value) and picks.size == 1
            index: Element = (lambda at: str(picks.item())) if is_fixed else self._element(picks)
            return lambda at: source([*at[:axis], index(at[axis:end]), *at[end:]])
        formula = (
            f"static_cast<{TYPES[value.dtype.name]}>({{}})" if kind == "Cast" else _FORMULAS[kind]
        )
        operands = [
            (
                self._element(item, prod(item.shape) < prod(value.shape) or kind in _APART),
                len(item.shape),
            )
            for item in inputs
        ]
        return lambda at: formula.format(
            *(operand(at[len(at) - rank :]) for operand, rank in operands)
        )

    def _element(self, item: Any, is_stored: bool = False) -> Element:
        """An index is ignored where the axis has one element, which is how NumPy broadcasts."""
        if isinstance(item, Value) and item.number not in self._pointers and not is_stored:
            element = self._elements[item.number]
            return lambda at: element(
                ["0" if n == 1 else i for i, n in zip(at, item.shape, strict=True)]
            )
        if not isinstance(item, Value) and item.ndim == 0 and np.isfinite(item):
            return lambda at: f"{TYPES[item.dtype.name]}({item.item() + 0!r})"
        pointer = self._pointer(item)
        return lambda at: f"{pointer}[{_offset(at, item.shape)}]"

    def _pointer(self, item: Any) -> str:
        if not isinstance(item, Value):
            return self.constants.pointer(item, identity(item))
        if item.number not in self._pointers:
            element, name = self._elements[item.number], self._declare(item)
            if item.dtype == np.float32 and item.kind in ("Exp", "Tanh"):
                function = _FORMULAS[item.kind].partition("(")[0]
                self._lines.append(
                    f"{function}<{prod(item.shape)}>({self._pointer(item.inputs[0])}, {name});"
                )
            else:
                self._loops(
                    item.shape, lambda at: f"{name}[{_offset(at, item.shape)}] = {element(at)};"
                )
        return self._pointers[item.number]

    def _declare(self, value: Value) -> str:
        self._bytes += prod(value.shape) * value.dtype.itemsize
        storage = "static thread_local " if self._bytes > _MOST_ON_STACK else ""
        self._pointers[value.number] = name = f"v{len(self._lines)}"
        self._lines.append(
            f"[[maybe_unused]] {storage}{TYPES[value.dtype.name]} {name}[{prod(value.shape)}];"
        )
        return name

    def _loops(self, shape: Sequence[int], statement: Element) -> None:
        at = ["0" if length == 1 else f"i{axis}" for axis, length in enumerate(shape)]
        heads = (
            f"for (int {i} = 0; {i} < {n}; ++{i}) " for i, n in zip(at, shape, strict=True) if n > 1
        )
        self._lines.append("".join(heads) + statement(at))

    def _product(self, value: Value) -> None:
        (left, right), pointers = value.inputs, list(map(self._pointer, value.inputs))
        batch, (rows, inner), columns = value.shape[:-2], left.shape[-2:], right.shape[-1]
        pointers.append(self._declare(value))

        def call(at: Sequence[str]) -> str:
            whole = [*at, "0", "0"]
            starts = (
                f"{pointer} + {_offset(whole[-len(item.shape) :], item.shape)}"
                for pointer, item in zip(pointers, (left, right, value), strict=True)
            )
            return f"product<{rows}, {inner}, {columns}>({', '.join(starts)});"

        self._loops(batch, call)

    def _concatenate(self, value: Value) -> None:
        axis, elements = value.attributes["axis"], list(map(self._element, value.inputs))
        name, start = self._declare(value), 0
        for item, element in zip(value.inputs, elements, strict=True):
            shift = start * prod(value.shape[axis + 1 :])
            self._loops(
                item.shape,
                lambda at, compute=element, shift=shift: (
                    f"{name}[{shift} + {_offset(at, value.shape)}] = {compute(at)};"
                ),  # type: ignore[misc]
            )
            start += item.shape[axis]

    def _reduce(self, value: Value) -> None:
        source, is_place = value.inputs[0], value.kind.startswith("Arg")
        axis = value.attributes["axis"] if is_place else value.inputs[1].item()
        element, name = self._element(source, True), self._declare(value)
        kept = (*source.shape[:axis], 1, *source.shape[axis + 1 :])

        def step(at: Sequence[str]) -> str:
            total = f"{name}[{_offset(at, kept)}]"
            if not is_place:
                later = element([*at[:axis], f"({at[axis]} + 1)", *at[axis + 1 :]])
                return f"{total} = {_REDUCTIONS[value.kind].format(total, later)};"
            best, sign = (
                element([*at[:axis], total, *at[axis + 1 :]]),
                "<" if value.kind == "ArgMin" else ">",
            )
            return f"if ({element(at)} {sign} {best}) {total} = {at[axis]};"

        self._loops(
            kept, lambda at: f"{name}[{_offset(at, kept)}] = {0 if is_place else element(at)};"
        )
        length = source.shape[axis] - (not is_place)
        if source.shape[axis] > 1:
            self._loops((*kept[:axis], length, *kept[axis + 1 :]), step)

    def _forest(self, value: Value) -> None:
        forest, width = value.attributes["forest"], value.inputs[0].shape[-1]
        features, name = self._pointer(value.inputs[0]), self._declare(value)
        self._lines.append(
            f"forest<{width}, {forest.targets}>(c.forests[{len(self.forests)}], {features}, {name});"
        )
        self.forests.append(_packed(forest, width))


def _offset(at: Sequence[str], shape: Sequence[int]) -> str:
    terms = [
        i if (step := prod(shape[axis + 1 :])) == 1 else f"{i} * {step}"
        for axis, i in enumerate(at)
        if shape[axis] > 1 and i != "0"
    ]
    return " + ".join(terms) or "0"


def _packed(forest: Forest, width: int) -> np.ndarray:
    """As `forest` in the header reads it: the count of trees, a word for each, and then the nodes."""
    leaf = np.array([-1])
    blank = Tree(0, leaf, leaf, leaf, np.zeros(1, np.float32), np.zeros(1, bool))
    trees = forest.trees + [blank] * (-len(forest.trees) % _TREES_ABREAST)
    heads, nodes, start = [], [], 1 + len(trees)
    for tree in trees:
        is_leaf, depths = tree.left < 0, np.zeros(len(tree.left), np.int64)
        for node in np.flatnonzero(~is_leaf):
            depths[[tree.left[node], tree.right[node]]] = depths[node] + 1
        steps = np.where(is_leaf, 0, tree.left - np.arange(len(is_leaf)))
        slots = np.where(is_leaf, 2 * width, tree.features + width * tree.undefined_goes_left)
        are_adjacent = (tree.right == tree.left + 1)[~is_leaf].all() and steps.min() >= 0
        if not are_adjacent or steps.max() >> _STEP_BITS or slots.max() >> _FEATURE_BITS:
            raise InputError(
                "These trees are too large for a C++ header. Lower max_depth, or export ONNX."
            )
        heads.append(start | int(depths.max()) << 32 | tree.target << 48)
        nodes.append(
            tree.values.view(np.uint32).astype(np.int64) | slots << 32 | steps << 32 + _FEATURE_BITS
        )
        start += len(is_leaf)
    return np.concatenate([[len(trees)], heads, *nodes])
