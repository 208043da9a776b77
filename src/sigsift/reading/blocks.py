"""One input as a stream of blocks: its features, selection, ids, labels and weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigsift.analysis.columns import Kind
from sigsift.analysis.physics import Cut
from sigsift.analysis.samples import Variation
from sigsift.analysis.schema import ENTRY, Analysis
from sigsift.errors import InputError
from sigsift.expressions.expression import Expression, Language
from sigsift.expressions.formula import Scope
from sigsift.expressions.operations import nominal_where_undefined, truth
from sigsift.folds import keys_of, reduce_ids
from sigsift.higgsml import layout as higgsml
from sigsift.reading.source import Input
from sigsift.stats.fingerprints import fingerprints
from sigsift.tables.base import Chunk


@dataclass(frozen=True)
class Block:
    """Consecutive rows of one input, whether or not they pass the selection."""

    rows: np.ndarray  # positions in the table
    features: np.ndarray
    passed: np.ndarray
    ids: dict[str, np.ndarray]
    keys: np.ndarray
    labels: np.ndarray | None  # as text, where a column holds them
    weights: np.ndarray  # before the sample's scale
    marks: np.ndarray  # of a labelled reading: the fingerprints of the unvaried features
    numbers: np.ndarray  # like `rows`, but counting no row that is blind or empty
    cuts_passed: np.ndarray  # of a cut flow: how many in a row; -1 outside the sample
    infinite: np.ndarray  # for each feature, the selected rows in which that was made undefined
    variable: np.ndarray | None = None  # to decorrelate from


class BlockReader:
    """Checks every column and expression at once, and reads only when iterated.

    Without `labelled`, no labels are needed, and weights only if `weighted`, which doesn't
    check them. Without `keyed`, the id is read only if it is there.
    A `variation` shifts columns after the keys have been taken, so that a varied event keeps its
    fold. A control `region` takes the place of `select`, whose events it leaves out, as it does
    those of each of the `vetoes`. Unless `checked`, a bad value in a selected event passes.
    Without `labelled`, an infinite feature is undefined. Features `as_stored` see `missing` as a
    selection does.
    """

    def __init__(
        self,
        item: Input,
        analysis: Analysis,
        *,
        labelled: bool,
        keyed: bool,
        variation: Variation | None = None,
        region: str | None = None,
        vetoes: Sequence[Cut] = (),
        checked: bool = True,
        cut_flow: bool = False,
        weighted: bool = False,
        as_stored: bool = False,
    ) -> None:
        self.item, self._table, self._missing = item, item.table, analysis.missing
        self._labelled, self._keyed, self._checked = labelled, keyed, checked
        sample = analysis.samples[item.sample] if item.sample else None
        self._wanted: dict[str, Kind] = {}
        self._analysis, self.language = analysis, Language(item.table, analysis)
        self._features = [self._bind(text, undefined=not as_stored) for text in analysis.features]
        self._as_stored = as_stored
        text = analysis.decorrelate
        self._variable = self._bind(text, undefined=True) if text else None
        self._select = self._bind_all(region or analysis.select)
        self._own_select = self._bind_all(sample.select if sample else None)
        left_out = [analysis.cut(analysis.select), *vetoes] if region else []
        self._vetoes = [self._bind_cuts(cut) for cut in left_out]
        self.conditions = [c for cut in self._select if cut_flow for c in cut.conditions()]
        self._blind = [self._bind_cuts(*cuts) for cuts in item.blind if labelled]
        shifts = variation.columns if variation else {}
        self._shifts = {
            self._want_shifted(name): self._bind(text, undefined=True, guarded=True)
            for name, text in shifts.items()
        }
        weight = (variation and variation.weight) or (sample and sample.weight) or analysis.weight
        weighted = (labelled or weighted) and not (sample and sample.role == "data")
        factor = variation.factor if variation else None
        self._factor = self._bind(factor) if factor and weighted else None
        self._weight = self._bind(weight) if weight and weighted else None

        has_ids = keyed or all(map(self._table.find, analysis.id_columns))
        self._ids = {
            name: None if name == ENTRY else self._want(name, "integer")
            for name in analysis.id
            if has_ids
        }
        self._label = self._table.need(analysis.label or "") if labelled and not sample else None
        if self._label in self._wanted and any(self._label in f.columns for f in self._features):
            raise InputError(
                f"The label {self._label!r} can't be part of a feature. Remove that feature."
            )
        if self._label:
            self._wanted.setdefault(self._label, "text")
        self._set = (
            self._want(higgsml.SET_COLUMN, "text") if item.kaggle_set not in (None, "all") else None
        )

    def _bind_all(self, *texts: str | None) -> list[Expression]:
        return [self._bind(text) for text in texts if text]

    def _bind(self, text: str, undefined: bool = False, guarded: bool = False) -> Expression:
        return self.reading(self.language.bind(text, undefined, guarded))

    def _bind_cuts(self, *cuts: Cut) -> list[Expression]:
        bound = []
        for text, words in cuts:
            is_own = words == self._analysis.behind(text)
            language = self.language if is_own else Language(self._table, words)
            bound += [self.reading(language.bind(text))] if text else []
        return bound

    def reading(self, expression: Expression) -> Expression:
        """The expression, whose columns this reader then reads too."""
        for name, kind in sorted(expression.columns.items()):
            if kind == "number" or name not in self._wanted:
                self._wanted[name] = kind
        return expression

    def _want_shifted(self, name: str) -> str:
        if name.partition(".")[0] in self._analysis.names and not self._table.find(name):
            raise InputError(
                f"A variation replaces columns of the files, but {name!r} is defined by the "
                "analysis. Shift the columns that it is made of, and it follows."
            )
        return self._want(name, "number")

    def _want(self, name: str, kind: Kind) -> str:
        self._wanted[column := self._table.need(name)] = kind
        return column

    def __iter__(self) -> Iterator[Block]:
        return self.blocks()

    def blocks(self, into: np.ndarray | None = None) -> Iterator[Block]:
        """With `into`, of shape (the table's rows, features), their features are views of it."""
        counted = 0
        for scope in self._scopes():
            out = None if into is None else into[counted : counted + scope.size]
            blind = _passing_any(self._blind, scope)
            yield self._block(scope, blind, counted + np.cumsum(~blind) - 1, out)
            counted += int(np.sum(~blind))
        if not counted and (self._labelled or self._table.tree):
            yield self._empty_block()

    def _scopes(self) -> Iterator[Scope]:
        # A prediction keeps every row, so that it lines up with its input.
        read = self._table.filled_chunks if self._labelled else self._table.chunks
        return map(_scope, read(self._wanted or self._table.any_column()))

    def selections(self) -> Iterator[tuple[Scope, np.ndarray, np.ndarray, np.ndarray]]:
        """Each chunk, with its rows that may be seen, those of the sample, and the selected ones."""
        for scope in self._scopes():
            seen = self._kept(scope) & ~_passing_any(self._blind, scope)
            own = seen & _passing(self._own_select, scope)
            yield scope, seen, own, own & _passing(self._select, scope)

    def beside(self, others: Sequence["BlockReader"]) -> Iterator[Iterator[Block]]:
        """For each chunk, this reader's block and then the others', from one pass over the table.

        All must be unlabelled readers of the same rows. A block is made when it is asked for.
        """
        readers = [self, *others]
        pairs = [pair for reader in readers for pair in reader._wanted.items()]
        wanted = dict(sorted(pairs, key=lambda pair: pair[1] != "text"))  # a number can be both

        def blocks_of(chunk: Chunk) -> Iterator[Block]:
            blind, numbers = np.zeros(chunk.size, bool), chunk.start + np.arange(chunk.size)
            return (reader._block(_scope(chunk), blind, numbers, None) for reader in readers)

        yield from map(blocks_of, self._table.chunks(wanted or self._table.any_column()))
        if self._table.tree and not self._table.rows:
            yield (reader._empty_block() for reader in readers)

    def _empty_block(self) -> Block:
        """A skim can leave a tree empty, and it still needs its friend and its table."""
        none, features = np.zeros(0, np.int64), np.zeros((0, len(self._features)), np.float32)
        return Block(
            none, features, none > 0, dict.fromkeys(self._ids, none), none, none.astype(str),
            none * 1.0, none.astype(np.uint64), none, none, np.zeros(len(self._features), int),
            none.astype(np.float32) if self._variable else None,
        )  # fmt: skip

    def _kept(self, scope: Scope) -> np.ndarray:
        if not self._set:
            return np.ones(scope.size, bool)
        sets, name = scope.columns[self._set], self.item.kaggle_set or ""
        return higgsml.in_set(sets, name, self._table, scope.start)

    def _block(
        self, scope: Scope, blind: np.ndarray, numbers: np.ndarray, out: np.ndarray | None
    ) -> Block:
        columns, size, start = scope.columns, scope.size, scope.start
        entries = np.arange(start, start + size)
        id_columns = {name: columns[c] if c else entries for name, c in self._ids.items()}
        features = self._evaluate(scope, out)
        keys = self._keys(id_columns, features)
        marks = fingerprints(features) if self._labelled else np.zeros(size, np.uint64)
        if self._shifts:
            shifted = {column: self._shifted(column, scope) for column in self._shifts}
            scope = Scope({**columns, **shifted}, size, start)
            features = self._evaluate(scope, out)

        kept = self._kept(scope)
        in_sample = kept & _passing(self._own_select, scope)
        passed = in_sample & _passing(self._select, scope) & ~_passing_any(self._vetoes, scope)
        if not self._shifts and (passed & blind).any():
            raise InputError(
                f"{self._table.name} holds collision data, and the sample {self.item.sample!r} would "
                "take events of the blind signal region from it. Narrow that sample's `files`, or "
                "give it and the data each a `select`, so that no event passes both."
            )
        passed &= ~blind
        flow = [in_sample & ~blind, *(truth(cut(scope)) for cut in self.conditions)]
        cuts_passed = np.logical_and.accumulate(flow).sum(0) - 1
        weights = np.ones(size) if self._weight is None else self._weight(scope).astype(float)
        if self._factor:
            weights = weights * self._factor(scope)
        infinite = np.zeros(len(self._features), int)
        if self._labelled and self._checked:
            self._check(start, features, weights, passed)
        elif (places := np.isinf(features)).any():
            features[places], infinite = np.nan, places[passed].sum(0)

        labels = None
        if self._label:
            labels = scope.columns[self._label]
            if self._wanted[self._label] != "text":
                labels = self._table.convert(labels, self._label, "text", start)
        rows = slice(None) if kept.all() else kept
        return Block(
            entries[rows], features[rows], passed[rows],
            {name: values[rows] for name, values in id_columns.items()}, keys[rows],
            None if labels is None else labels[rows], weights[rows],
            marks[rows], numbers[rows], cuts_passed[rows], infinite,
            self._finite(self._variable, scope)[rows] if self._variable else None,
        )  # fmt: skip

    def _evaluate(self, scope: Scope, out: np.ndarray | None) -> np.ndarray:
        features = np.empty((len(self._features), scope.size), np.float32) if out is None else out.T
        with np.errstate(over="ignore"):
            for row, expression in zip(features, self._features, strict=True):
                values = scope.columns.get(expression.column or "")
                if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind == "f":
                    row[:] = values  # a plain column needs no copy in float64
                    if self._missing is not None and not self._as_stored:
                        np.putmask(row, row == np.float32(self._missing), np.nan)
                else:
                    row[:] = expression(scope)
        return features.T

    def _finite(self, expression: Expression, scope: Scope) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = expression(scope).astype(np.float32)
        return np.where(np.isinf(values), np.nan, values)

    def _shifted(self, column: str, scope: Scope) -> Any:
        """Where the shift's result is undefined, the value stays as the file stores it."""
        values = self._shifts[column].whole(scope)
        return nominal_where_undefined(values, scope.columns[column], self._missing)

    def _keys(self, id_columns: dict[str, np.ndarray], features: np.ndarray) -> np.ndarray:
        if id_columns:
            return reduce_ids(list(id_columns.values()))
        if not self._keyed:
            return np.zeros(len(features), np.int64)
        return keys_of(features)

    def _check(
        self, start: int, features: np.ndarray, weights: np.ndarray, passed: np.ndarray
    ) -> None:
        infinite = np.isinf(features)
        if infinite.any() and (infinite := infinite & passed[:, None]).any():
            row, column = np.argwhere(infinite)[0]
            text, value = self._features[column].text, features[row, column]
            raise self._table.bad_cell(start + row, text, value, "finite in float32, or undefined")
        if (unusable := ~np.isfinite(weights) & passed).any():
            row = int(unusable.argmax())
            text = " * ".join(part.text for part in (self._weight, self._factor) if part)
            raise self._table.bad_cell(start + row, text, weights[row], "a finite weight")


def _scope(chunk: Chunk) -> Scope:
    return Scope(chunk.columns, chunk.size, chunk.start)


def _passing_any(selections: list[list[Expression]], scope: Scope) -> np.ndarray:
    masks = (_passing(cuts, scope) for cuts in selections)
    return np.logical_or.reduce([np.zeros(scope.size, bool), *masks])


def _passing(cuts: list[Expression], scope: Scope) -> np.ndarray:
    return np.logical_and.reduce([np.ones(scope.size, bool), *(truth(cut(scope)) for cut in cuts)])
