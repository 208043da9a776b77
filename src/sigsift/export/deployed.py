"""A bag as the exports see it, and the parts of its graph that all of them share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sigsift.export.estimators import columns_of, traced
from sigsift.export.tracing import Graph
from sigsift.folds import Split, feature_key, hashed_folds, reduce_ids
from sigsift.kinematics import Array


class Inputs(NamedTuple):
    """The parts of a row, with NaN for what is undefined."""

    features: Array  # which decide the fold where there is no id
    variable: Array  # to decorrelate from, or None
    taken: Array  # by the members: the features, and then any parameters


@dataclass(frozen=True)
class Deployed:
    """A row has `features` columns, then any variable to decorrelate from, and then any parameters."""

    estimators: Sequence[Any]
    split: Split
    discriminant: Callable[..., np.ndarray]
    features: int
    has_variable: bool
    parameters: int
    id_columns: int  # that the export takes
    missing: float | None
    classes: int  # whose outputs stand beside the score
    point: tuple[float, ...] = ()  # the values of a scan's parameters, if they are no inputs

    @property
    def width(self) -> int:
        return self.features + self.has_variable + self.parameters

    @property
    def averaged(self) -> int:
        """How many members score an event."""
        return self.split.repeats if self.split.routes else len(self.estimators)

    def inputs(self, graph: Graph, rows: int) -> Inputs:
        """Return the columns of the graph's input `events`."""
        events: Array = graph.input("events", np.ones((rows, self.width), np.float32))
        x = events[:, : -self.parameters] if self.parameters else events
        if self.missing is not None:
            x = np.where(x == np.float32(self.missing), np.nan, x)
        finite: Array = np.where(np.isinf(x), np.nan, x)  # as in `predict`
        variable = None
        if self.has_variable:
            x, variable, finite = x[:, :-1], finite[:, -1], finite[:, :-1]
        if self.parameters:
            finite = np.concatenate([finite, events[:, -self.parameters :]], axis=1)
        if self.point:  # a graph gives a constant its rows by choosing it in every case
            point = np.array(self.point, np.float32)
            in_each_row = np.where(np.isnan(finite[:, [0] * len(point)]), point, point)
            finite = np.concatenate([finite, in_each_row], axis=1)
        return Inputs(x, variable, finite)

    def outputs(self, member: int, inputs: Inputs) -> Array:
        """Return one member's outputs, rounded as a run stores them."""
        return traced(self.estimators[member], inputs.taken).astype(np.float32).astype(np.float64)

    def folds(self, inputs: Inputs) -> list[Array]:
        """Return the fold in each repeat, by the graph's input `event_id` or else by the features."""
        graph, rows = inputs.features.graph, inputs.features.shape[0]
        if self.id_columns:
            shape = (rows, self.id_columns) if self.id_columns > 1 else (rows,)
            given = graph.input("event_id", np.ones(shape, np.int64))
            keys = reduce_ids([given[:, n] for n in range(self.id_columns)]) if shape[1:] else given
        else:
            keys = feature_key(columns_of(inputs.features))
        split = self.split
        return [
            hashed_folds(keys, split.folds, repeat, split.seed) for repeat in range(split.repeats)
        ]
