"""From a chunk of one input to its features, regions and weights, nominal and varied.

Every value is computed once in a chunk. A variation inherits all values that don't depend on a
column that it replaces, so it costs only what it changes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sigsift.analysis.physics import Cut
from sigsift.analysis.plan import Plan, Side, SideKey
from sigsift.analysis.schema import ENTRY
from sigsift.errors import InputError
from sigsift.expressions.expression import Expression
from sigsift.expressions.formula import SIZE, Formula, Scope, apply
from sigsift.expressions.operations import nominal_where_undefined
from sigsift.folds import keys_of, reduce_ids
from sigsift.higgsml import layout as higgsml
from sigsift.reading.binder import Binder, Number, any_of, as_matrix
from sigsift.reading.source import Input

# The names of a block's further values.
DECORRELATED = "decorrelated"
FIT_VARIABLE, FIT_CONDITION, SCULPTED = "fit variable: ", "fit condition: ", "sculpted: "


@dataclass(frozen=True)
class Block:
    """Consecutive rows of one input, whether or not they pass a selection.

    A varied block shares with the nominal one every array that the variation leaves alone.
    """

    scope: Scope
    ids: dict[str, np.ndarray]  # by column
    keys: np.ndarray  # what decides the fold
    marks: np.ndarray  # fingerprints of the unvaried features
    labels: np.ndarray | None  # as text, where a column holds them
    is_in_set: np.ndarray  # False outside the Kaggle set that was asked for
    is_blind: np.ndarray  # True where a simulated sample draws on blind collision data
    feature_columns: Sequence[np.ndarray]
    values: Mapping[str, np.ndarray]
    is_in_sample: np.ndarray
    regions: np.ndarray  # flags of shape (rows, regions)
    weights: np.ndarray  # before the sample's scale
    factors: np.ndarray | None = None  # that a variation puts on `weights`

    def __len__(self) -> int:
        return self.scope.size

    @property
    def entries(self) -> np.ndarray:
        """Each row's position in its table."""
        return np.arange(self.scope.start, self.scope.start + len(self))

    @cached_property
    def passed(self) -> np.ndarray:
        """Whether each row is in any region."""
        return in_any(self.regions)

    @cached_property
    def features(self) -> np.ndarray:
        """A float32 matrix of shape (rows, features), in which an infinite value is undefined."""
        matrix = as_matrix(len(self), *self.feature_columns)
        matrix[np.isinf(matrix)] = np.nan
        return matrix

    @property
    def variable(self) -> np.ndarray | None:
        """The values to decorrelate from."""
        return self.values.get(DECORRELATED)

    @property
    def varied_weights(self) -> np.ndarray:
        """The weights times any factors."""
        with np.errstate(invalid="ignore", over="ignore"):
            return self.weights if self.factors is None else self.weights * self.factors


@dataclass(frozen=True)
class _BoundSide:
    shifts: dict[str, Expression]  # by the column that each replaces
    weight: Number | None
    factor: Number | None
    scale: float = 1.0


class BlockReader:
    """Binds every expression of a plan to one input at once, and so finds any fault in them.

    Parameters
    ----------
    item
        The input. Only the sides of the plan that vary its sample are bound.
    plan
        What to compute.
    labelled
        False for a prediction, which needs no label and keeps a spreadsheet's empty rows.
    weighted
        Whether to compute weights. Without them, every row weighs 1.
    binder
        That of the other inputs which draw on the same table.
    """

    def __init__(
        self,
        item: Input,
        plan: Plan,
        labelled: bool = True,
        weighted: bool = True,
        binder: Binder | None = None,
    ) -> None:
        self.item, self.plan, self.labelled = item, plan, labelled
        analysis, table = plan.analysis, item.table
        sample = analysis.samples[item.sample] if item.sample else None
        self.is_collisions = bool(sample and sample.role == "data")
        self._inverted = sample.inverted if sample else None
        self.binder = binder = (binder or Binder(table, analysis)).serving(table, self._inverted)

        self._features = binder.features
        self._values = self._bind_values()
        self._check_label_is_no_input()
        self._own_select = binder.selection(sample.select if sample else None)
        self._select = binder.selection(analysis.select)
        self._regions = self._bind_regions()
        self._blind = [binder.passing(*cuts) for cuts in item.blind]
        self.conditions: list[Expression] = []
        if plan.cut_flow and analysis.select:
            self.conditions = binder.language.bind_selection(analysis.select).conditions()

        self._is_weighted = weighted and not self.is_collisions
        self._own_factor = sample.derived.factor if sample and sample.derived else None
        self._weight = self._whole_weight((sample and sample.weight) or analysis.weight)
        self.sides = {
            side.key: self._bind_side(side)
            for side in plan.sides
            if side.varies(item.sample) and not self.is_collisions
        }

        has_ids = plan.keyed or all(map(table.find, analysis.id_columns))
        self._ids = {
            name: None if name == ENTRY else self.binder.want(table.need(name), "integer")
            for name in analysis.id
            if has_ids
        }
        self._label = self._set = None
        if labelled and not sample:
            self._label = self.binder.want(table.need(analysis.label or ""), "text")
        if item.kaggle_set not in (None, "all"):
            self._set = self.binder.want(table.need(higgsml.SET_COLUMN), "text")

    @property
    def has_ids(self) -> bool:
        """Whether the blocks have the analysis's id."""
        return bool(self._ids)

    def __iter__(self) -> Iterator[Block]:
        """Read the input, and yield its nominal blocks."""
        return (block for [block] in blocks_of([self]))

    def block(self, scope: Scope | None) -> Block:
        """Return the nominal block of a chunk. None stands for a table that gave no chunk."""
        if scope is None:
            return self._empty_block()
        entries = np.arange(scope.start, scope.start + scope.size)
        ids = {
            name: scope.columns[column].astype(np.int64, copy=False) if column else entries
            for name, column in self._ids.items()  # an unsigned one keeps its 64 bits
        }
        columns = [feature.formula.run(scope) for feature in self._features]
        is_in_set, is_blind = self._is_in_set(scope), self._is_blind(scope)
        return Block(
            scope=scope,
            ids=ids,
            keys=self._keys(ids, scope),
            marks=self.binder.marks.run(scope),
            labels=self._labels(scope),
            is_in_set=is_in_set,
            is_blind=is_blind,
            feature_columns=columns,
            values={name: value.formula.run(scope) for name, value in self._values.items()},
            is_in_sample=self._own_select.run(scope),
            regions=_only(self._regions.run(scope), is_in_set & ~is_blind),
            weights=self._weight.formula.run(scope) if self._weight else np.ones(scope.size),
        )

    def varied(self, nominal: Block, key: SideKey) -> Block:
        """Return a block under one variation. Its rows keep their keys, and so their folds."""
        side, scope, block = self.sides[key], nominal.scope, nominal
        if not len(nominal):
            return nominal
        if side.shifts:
            scope = scope.replacing(self._shifted(side, scope))
            regions = nominal.regions
            if (flags := self._regions.run(scope)) is not self._regions.run(nominal.scope):
                regions = _only(flags, nominal.is_in_set & ~nominal.is_blind)
            block = replace(
                nominal,
                scope=scope,
                feature_columns=[feature.formula.run(scope) for feature in self._features],
                values={name: value.formula.run(scope) for name, value in self._values.items()},
                is_in_sample=self._own_select.run(scope),
                regions=regions,
            )
        # A copy of the scope takes what only this variation needs, so that it is freed with it.
        scope, weight = scope.replacing({}), side.weight or self._weight
        weights = weight.formula.run(scope) if weight else nominal.weights
        factors = side.factor.formula.run(scope) if side.factor else None
        # A ratio to a factor of the nominal weight is undefined where that is 0. Such a row weighs 0.
        if weights is not nominal.weights:
            weights = np.where((nominal.weights == 0) & ~np.isfinite(weights), 0.0, weights)
        if factors is not None:
            factors = np.where((weights == 0) & ~np.isfinite(factors), 1.0, factors)
            factors = factors * side.scale
        return replace(block, weights=weights, factors=factors)

    def check_blind(self, block: Block) -> None:
        """Refuse a simulated sample that would take blind events from a file of collision data."""
        if self._blind and block.is_blind.any():
            flags = self._regions.run(block.scope)
            if flags[block.is_blind & block.is_in_set].any():
                if self._inverted:
                    raise InputError(
                        f"Some rows of {self.item.table.name} fail {self._inverted!r}, and so make "
                        f"the background {self.item.sample!r}, but also pass the selection of the "
                        f"blind signal region. That selection must require {self._inverted}."
                    )
                raise InputError(
                    f"{self.item.table.name} holds collision data, and the sample "
                    f"{self.item.sample!r} would take events of the blind signal region from it. "
                    "Narrow that sample's `files`, or give it and the data each a `select`, so "
                    "that no event passes both."
                )

    def check_values(self, block: Block, rows: np.ndarray) -> None:
        """Refuse an infinite feature or fit variable in the rows of this mask."""
        numbers = [*self._features, *self._values.values()]
        columns = [*block.feature_columns, *block.values.values()]
        for number, values in zip(numbers, columns, strict=True):
            is_bad = np.isinf(values) & rows
            self._refuse(block, number.text, values, is_bad, "finite in float32, or undefined")

    def check_weights(self, block: Block, rows: np.ndarray, key: SideKey | None = None) -> None:
        """Refuse a weight that isn't finite in the rows of this mask, under a variation if given."""
        side = self.sides[key] if key else _BoundSide({}, None, None)
        text = " * ".join(part.text for part in (side.weight or self._weight, side.factor) if part)
        weights = block.varied_weights
        self._refuse(block, text, weights, ~np.isfinite(weights) & rows, "a finite weight")

    def _refuse(
        self, block: Block, text: str, values: np.ndarray, is_bad: np.ndarray, expected: str
    ) -> None:
        if is_bad.any():
            row = int(is_bad.argmax())
            raise self.item.table.bad_cell(block.scope.start + row, text, values[row], expected)

    def _bind_values(self) -> dict[str, Number]:
        plan, values = self.plan, {}
        if text := plan.analysis.decorrelate:
            values[DECORRELATED] = self.binder.like_feature(text, finite=True)
        if not self.is_collisions:
            values |= {
                SCULPTED + t: self.binder.like_feature(t, finite=True) for t in plan.sculpted
            }
        if not self.is_collisions or plan.regions_with_data:
            values |= {FIT_VARIABLE + t: self.binder.like_feature(t) for t in plan.fit_variables}
            values |= {
                FIT_CONDITION + t: self.binder.like_feature(t, as_stored=True)
                for t in plan.fit_conditions
            }
        return values

    def _check_label_is_no_input(self) -> None:
        if self.item.sample or not self.labelled:
            return
        label = self.item.table.find(self.plan.analysis.label or "")
        inputs = [*self._features, *(n for k, n in self._values.items() if k != DECORRELATED)]
        if any(label in number.formula.columns for number in inputs):
            raise InputError(
                f"The label {label!r} can't be part of a feature. Remove that feature."
            )

    def _like_weight(self, text: str | None) -> Number | None:
        return self.binder.like_weight(text) if text and self._is_weighted else None

    def _whole_weight(self, text: str | None) -> Number | None:
        """Bind a weight, times the factor of a background from data."""
        if self._own_factor:
            text = f"({text or 1}) * ({self._own_factor})"
        return self._like_weight(text)

    def _bind_regions(self) -> Formula:
        plan = self.plan
        controls = [self.binder.selection(t) for t in plan.control_regions.values()]
        vetoes = [
            self.binder.passing(Cut(text, vocabulary.inverting(self._inverted)))
            for text, vocabulary in (plan.vetoes if controls else ())
        ]

        def flags(
            is_in_sample: np.ndarray,
            is_selected: np.ndarray,
            is_vetoed: np.ndarray,
            *others: np.ndarray,
        ) -> np.ndarray:
            is_left = is_in_sample & ~is_selected & ~is_vetoed
            return np.array([is_in_sample & is_selected, *(is_left & mask for mask in others)]).T

        is_vetoed = apply(any_of, SIZE, *vetoes)
        return apply(flags, self._own_select, self._select, is_vetoed, *controls).once()

    def _bind_side(self, side: Side) -> _BoundSide:
        table, variation, shifts = self.item.table, side.variation, {}
        for name, text in variation.columns.items():
            if name.partition(".")[0] in self.plan.analysis.names and not table.find(name):
                raise InputError(
                    f"A variation replaces columns of the files, but {name!r} is defined by the "
                    "analysis. Shift the columns that it is made of, and it follows."
                )
            column = self.binder.want(table.need(name), "number")
            shifts[column] = self.binder.reading(
                self.binder.language.bind(text, undefined=True, guarded=True)
            )
        return _BoundSide(
            shifts=shifts,
            weight=self._whole_weight(variation.weight) if variation.weight else None,
            factor=self._like_weight(variation.factor),
            scale=variation.scales.get(self.item.sample or "", 1.0),
        )

    def _shifted(self, side: _BoundSide, scope: Scope) -> dict[str, object]:
        """Where a shift's result is undefined, the value stays as the file stores it."""
        missing, unshifted = self.plan.analysis.missing, scope.replacing({})
        return {
            column: nominal_where_undefined(shift.whole(unshifted), scope.columns[column], missing)
            for column, shift in side.shifts.items()
        }

    def _is_in_set(self, scope: Scope) -> np.ndarray:
        if not self._set:
            return np.ones(scope.size, bool)
        letters, name = scope.columns[self._set], self.item.kaggle_set or ""
        return higgsml.in_set(letters, name, self.item.table, scope.start)

    def _is_blind(self, scope: Scope) -> np.ndarray:
        return any_of(scope.size, *(selection.run(scope) for selection in self._blind))

    def _keys(self, ids: Mapping[str, np.ndarray], scope: Scope) -> np.ndarray:
        if ids:
            return reduce_ids(list(ids.values()))
        if self.plan.keyed:
            return keys_of(self.binder.matrix.run(scope))
        return np.zeros(scope.size, np.int64)

    def _labels(self, scope: Scope) -> np.ndarray | None:
        if not self._label:
            return None
        labels = scope.columns[self._label]
        if labels.dtype.kind == "U":
            return labels
        return self.item.table.convert(labels, self._label, "text", scope.start)

    def _empty_block(self) -> Block:
        """A skim can leave a tree empty, and it still needs its friend."""
        numbers, flags, floats = np.zeros(0, np.int64), np.zeros(0, bool), np.zeros(0, np.float32)
        return Block(
            scope=Scope({}, 0),
            ids=dict.fromkeys(self._ids, numbers),
            keys=numbers,
            marks=numbers.astype(np.uint64),
            labels=numbers.astype(str),
            is_in_set=flags,
            is_blind=flags,
            feature_columns=[floats] * len(self._features),
            values=dict.fromkeys(self._values, floats),
            is_in_sample=flags,
            regions=np.zeros((0, len(self.plan.regions)), bool),
            weights=np.zeros(0),
        )


def readers_of(
    inputs: Sequence[Input], plan: Plan, labelled: bool = True, weighted: bool = True
) -> list[BlockReader]:
    """Return a reader for each of the inputs that draw on one table. They share its values."""
    binder = Binder(inputs[0].table, plan.analysis)
    return [BlockReader(item, plan, labelled, weighted, binder) for item in inputs]


def blocks_of(readers: Sequence[BlockReader]) -> Iterator[list[Block]]:
    """Read a table once, and yield for each chunk the nominal block of each of its `readers_of`."""
    first, table = readers[0], readers[0].binder.table
    # A prediction keeps every row, so that it lines up with its input.
    read, has_chunks = table.filled_chunks if first.labelled else table.chunks, False
    for chunk in read(first.binder.wanted or table.any_column()):
        scope, has_chunks = Scope(chunk.columns, chunk.size, chunk.start), True
        yield [reader.block(scope) for reader in readers]
    if not has_chunks and (first.labelled or table.tree):
        yield [reader.block(None) for reader in readers]


def in_any(flags: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that are in some region, given flags of shape (rows, regions)."""
    return any_of(len(flags), *flags.T)


def _only(flags: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return flags of shape (rows, regions) that are False outside the mask `rows`."""
    return flags if rows.all() else flags & rows[:, None]
