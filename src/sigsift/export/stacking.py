"""Rewrite a traced graph so that like operations are done as one, along a new first axis.

Tracing gives an operation for each column, copy and member, and ONNX Runtime spends about a
microsecond on each, however small it is. Operations of one kind and shape that lie equally deep
can't depend on each other, so they can be stacked.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sigsift.export.tracing import Graph, Value, identity, needed_for

_ALONE = ("Input", "Gemm", "Forest")
_SHIFTED_BY_INPUT = ("Unsqueeze", "ReduceSum", "ReduceMin", "ReduceMax")  # their axes are one
_KEYED_BY_CONSTANTS = (*_SHIFTED_BY_INPUT, "Gather", "Reshape")


class _Place(NamedTuple):
    stack: Value
    position: int


def stacked(results: Sequence[Value]) -> list[Value]:
    """Return the same results, in a new graph."""
    depths, groups = dict[int, int](), dict[Hashable, list[Value]]()
    for value in needed_for(results):
        deepest = max((depths[item.number] for item in _values(value.inputs)), default=0)
        depths[value.number] = depth = deepest + 1
        groups.setdefault((depth, *_likeness(value)), []).append(value)
    stacker = _Stacker()
    for group in sorted(groups.values(), key=lambda group: depths[group[0].number]):
        stacker.add(group)
    return [stacker.alone(value) for value in results]


def _values(inputs: Sequence[Any]) -> list[Value]:
    return [item for item in inputs if isinstance(item, Value)]


def _is_column(value: Value) -> bool:
    return value.kind == "Gather" and len(value.shape) == 1 and value.attributes["axis"] == 1


def _likeness(value: Value) -> tuple[Hashable, ...]:
    if value.kind in _ALONE or _is_column(value):
        return (value.number,)

    def form(item: Any) -> Hashable:
        is_constant = not isinstance(item, Value)
        if is_constant and value.kind in _KEYED_BY_CONSTANTS:
            return identity(item)
        return is_constant, item.dtype, item.shape

    return value.kind, *value.attributes.items(), *map(form, value.inputs)


class _Stacker:
    """Builds the new graph. Every value in it has the further first axis, if only of length 1."""

    def __init__(self) -> None:
        self._graph, self._places = Graph(), dict[int, _Place]()

    def add(self, group: list[Value]) -> None:
        """Stack like operations, whose inputs have been added."""
        if _is_column(first := group[0]):
            stack, position = self._places[first.inputs[0].number]
            count, _, width = stack.shape
            flat: Any = np.reshape(self._transposed(stack, (0, 2, 1)), (count * width, -1))
            self._places[first.number] = _Place(flat, position * width + int(first.inputs[1]))
            return
        group.sort(key=lambda value: [self._order(item) for item in _values(value.inputs)])
        stack = self._stacked(group)
        for position, value in enumerate(group):
            self._places[value.number] = _Place(stack, position)

    def alone(self, value: Value) -> Value:
        """Return one of the old graph's values, in its old shape."""
        stack, position = self._places[value.number]
        return self._node("Gather", [stack, position], value.shape, value.dtype, axis=0)

    def _order(self, value: Value) -> tuple[int, int]:
        return self._places[value.number].stack.number, self._places[value.number].position

    def _stacked(self, group: list[Value]) -> Any:
        first, count = group[0], len(group)
        kind, attributes, shape = first.kind, dict(first.attributes), (count, *first.shape)
        columns = list(zip(*(value.inputs for value in group), strict=True))
        inputs: list[Any]
        if kind in _ALONE:
            inputs = [
                self.alone(item) if isinstance(item, Value) else item for item in first.inputs
            ]
            return self._widened(
                self._node(kind, inputs, first.shape, first.dtype, **attributes), [0]
            )
        if kind == "Stack":
            parts = self._widened(
                self._together([item for value in group for item in value.inputs]), [0]
            )
            split = (count, len(columns), *parts.shape[2:])
            target = [*split[:2], *[0] * len(split[2:])]  # in ONNX, 0 keeps a length
            order = list(range(2, len(split)))
            order.insert(attributes["axis"], 1)
            return self._transposed(
                self._node("Reshape", [parts, target], split, first.dtype), (0, *order)
            )

        if kind in _KEYED_BY_CONSTANTS:
            inputs = [
                self._together(column) if isinstance(column[0], Value) else column[0]
                for column in columns
            ]
        elif kind in ("Concat", "Transpose", "Cast", "ArgMin", "ArgMax"):
            inputs = list(map(self._together, columns))
        else:
            inputs = [self._broadcast(column, len(first.shape)) for column in columns]
            if all(len(item.shape) < len(shape) or item.shape[0] == 1 for item in inputs):
                inputs[0] = self._together(columns[0])
        if kind in _SHIFTED_BY_INPUT:
            inputs[1] = inputs[1] + 1
        elif kind == "Reshape":
            inputs[1] = np.append(count, inputs[1])
        elif kind == "Transpose":
            attributes["perm"] = (0, *(axis + 1 for axis in attributes["perm"]))
        elif "axis" in attributes and isinstance(first.inputs[0], Value) or kind == "Concat":
            attributes["axis"] += 1
        return self._node(kind, inputs, shape, first.dtype, **attributes)

    def _broadcast(self, items: Sequence[Any], rank: int) -> Any:
        """An operand of elementwise operations or of a product. If all share it, it isn't repeated."""
        is_shared = len(set(map(identity, items))) == 1
        if is_shared and not isinstance(items[0], Value):
            return items[0]
        together = self._together(items[:1] if is_shared else items)
        return self._widened(together, list(range(1, 1 + rank - len(items[0].shape))))

    def _together(self, items: Sequence[Any]) -> Any:
        if not isinstance(items[0], Value):
            return np.stack(items)
        places = [self._places[item.number] for item in items]
        stacks = {place.stack.number: place.stack for place in places}
        sizes = [stack.shape[0] for stack in stacks.values()]
        starts = dict(zip(stacks, np.cumsum([0, *sizes]).tolist(), strict=False))
        joined: Any = (
            np.concatenate(list(stacks.values()), axis=0) if len(stacks) > 1 else places[0].stack
        )
        positions = [starts[place.stack.number] + place.position for place in places]
        if positions == list(range(sum(sizes))):
            return joined
        return self._node(
            "Gather", [joined, positions], (len(items), *items[0].shape), joined.dtype, axis=0
        )

    def _widened(self, item: Any, axes: list[int]) -> Any:
        if not (axes and isinstance(item, Value)):
            return np.expand_dims(item, axes) if axes else item
        return self._graph.node("Unsqueeze", [item, axes], np.expand_dims(item.example, axes))

    def _transposed(self, value: Any, order: tuple[int, ...]) -> Any:
        return value if order == tuple(range(len(order))) else np.transpose(value, order)

    def _node(
        self,
        kind: str,
        inputs: Sequence[Any],
        shape: tuple[int, ...],
        dtype: np.dtype,
        **attributes: Any,
    ) -> Value:
        return self._graph.node(
            kind, inputs, np.broadcast_to(np.ones((), dtype), shape), **attributes
        )
