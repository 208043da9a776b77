"""One input as a stream of blocks: its features, selection, ids, labels and weights."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigsift.analysis.columns import Kind
from sigsift.analysis.samples import Variation
from sigsift.analysis.schema import ENTRY, Analysis
from sigsift.errors import InputError
from sigsift.expressions.operations import (
    nominal_where_undefined,
    truth,
    undefined_as_nan,
)
from sigsift.expressions.parsing import Expression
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


class BlockReader:
    """Checks every column and expression at once, and reads only when iterated.

    Without `labelled`, no labels are needed, and weights only if `weighted`, which doesn't
    check them. Without `keyed`, the id is read only if it is there.
    A `variation` shifts columns after the keys have been taken, so that a varied event keeps its
    fold. A control `region` takes the place of `select`, whose events it leaves out, as it does
    those of each of the `vetoes`. Unless `checked`, a bad value in a selected event passes.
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
        vetoes: Sequence[str | None] = (),
        checked: bool = True,
        cut_flow: bool = False,
        weighted: bool = False,
    ) -> None:
        self.item, self._table, self._missing = item, item.table, analysis.missing
        self._labelled, self._keyed, self._checked = labelled, keyed, checked
        sample = analysis.samples[item.sample] if item.sample else None
        self._wanted: dict[str, Kind] = {}
        self._features = [self._bind(text) for text in analysis.features]
        self._select = self._bind_all(region or analysis.select)
        self._own_select = self._bind_all(sample.select if sample else None)
        self._vetoes = [self._bind_all(text) for text in (analysis.select, *vetoes) if region]
        self.conditions = [c for cut in self._select if cut_flow for c in cut.conditions()]
        self._blind = [self._bind_all(*cuts) for cuts in item.blind if labelled]
        shifts = variation.columns if variation else {}
        self._shifts = {
            self._want(c, "number"): self._bind(text, self._missing) for c, text in shifts.items()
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

    def _bind(self, text: str, missing: float | None = None) -> Expression:
        expression = Expression(text, self._table, missing)
        self._wanted |= dict.fromkeys(sorted(expression.columns), "number")
        return expression

    def _want(self, name: str, kind: Kind) -> str:
        self._wanted[column := self._table.need(name)] = kind
        return column

    def __iter__(self) -> Iterator[Block]:
        return self.blocks()

    def blocks(self, into: np.ndarray | None = None) -> Iterator[Block]:
        """With `into`, of shape (the table's rows, features), their features are views of it."""
        self._check_reads()
        # A prediction keeps every row, so that it lines up with its input.
        read = self._table.filled_chunks if self._labelled else self._table.chunks
        counted = 0
        for chunk in read(self._wanted):
            out = None if into is None else into[counted : counted + chunk.size]
            blind = _passing_any(self._blind, chunk.columns, chunk.size)
            yield self._block(chunk, blind, counted + np.cumsum(~blind) - 1, out)
            counted += int(np.sum(~blind))
        if not counted and (self._labelled or self._table.tree):
            yield self._empty_block()

    def beside(self, others: Sequence["BlockReader"]) -> Iterator[Iterator[Block]]:
        """For each chunk, this reader's block and then the others', from one pass over the table.

        All must be unlabelled readers of the same rows. A block is made when it is asked for.
        """
        self._check_reads()
        readers = [self, *others]
        wanted = {name: kind for reader in readers for name, kind in reader._wanted.items()}

        def blocks_of(chunk: Chunk) -> Iterator[Block]:
            blind, numbers = np.zeros(chunk.size, bool), chunk.start + np.arange(chunk.size)
            return (reader._block(chunk, blind, numbers, None) for reader in readers)

        yield from map(blocks_of, self._table.chunks(wanted))
        if self._table.tree and not self._table.rows:
            yield (reader._empty_block() for reader in readers)

    def _check_reads(self) -> None:
        if not self._wanted:
            raise InputError(f"No feature reads a column of {self._table.name}. List some that do.")

    def _empty_block(self) -> Block:
        """A skim can leave a tree empty, and it still needs its friend and its table."""
        none, features = np.zeros(0, np.int64), np.zeros((0, len(self._features)), np.float32)
        return Block(
            none, features, none > 0, dict.fromkeys(self._ids, none), none, none.astype(str),
            none * 1.0, none.astype(np.uint64), none, none,
        )  # fmt: skip

    def _block(
        self, chunk: Chunk, blind: np.ndarray, numbers: np.ndarray, out: np.ndarray | None
    ) -> Block:
        columns, size = chunk.columns, chunk.size
        entries = np.arange(chunk.start, chunk.start + size)
        id_columns = {name: columns[c] if c else entries for name, c in self._ids.items()}
        features = self._evaluate(columns, size, out)
        keys = self._keys(id_columns, features)
        marks = fingerprints(features) if self._labelled else np.zeros(size, np.uint64)
        if self._shifts:
            columns = columns | {c: self._shifted(c, columns) for c in self._shifts}
            features = self._evaluate(columns, size, out)

        kept = np.ones(size, bool)
        if self._set:
            kept = higgsml.in_set(
                columns[self._set], self.item.kaggle_set or "", self._table, chunk.start
            )
        in_sample = kept & _passing(self._own_select, columns, size)
        passed = in_sample & _passing(self._select, columns, size)
        passed &= ~_passing_any(self._vetoes, columns, size)
        if not self._shifts and (passed & blind).any():
            raise InputError(
                f"{self._table.name} holds collision data, and the sample {self.item.sample!r} would "
                "take events of the blind signal region from it. Narrow that sample's `files`, or "
                "give it and the data each a `select`, so that no event passes both."
            )
        passed &= ~blind
        flow = [in_sample & ~blind, *(truth(cut(columns, size)) for cut in self.conditions)]
        cuts_passed = np.logical_and.accumulate(flow).sum(0) - 1
        weights = (
            np.ones(size) if self._weight is None else self._weight(columns, size).astype(float)
        )
        if self._factor:
            weights = weights * self._factor(columns, size)
        if self._checked:
            self._check(chunk.start, features, weights, passed)

        labels = None
        if self._label:
            labels = columns[self._label]
            if self._wanted[self._label] != "text":
                labels = self._table.convert(labels, self._label, "text", chunk.start)
        rows = slice(None) if kept.all() else kept
        return Block(
            entries[rows], features[rows], passed[rows],
            {name: values[rows] for name, values in id_columns.items()}, keys[rows],
            None if labels is None else labels[rows], weights[rows],
            marks[rows], numbers[rows], cuts_passed[rows],
        )  # fmt: skip

    def _evaluate(
        self, columns: Mapping[str, Any], size: int, out: np.ndarray | None
    ) -> np.ndarray:
        features = np.empty((len(self._features), size), np.float32) if out is None else out.T
        defined = _Defined(columns, self._missing)
        with np.errstate(over="ignore"):
            for row, expression in zip(features, self._features, strict=True):
                values = columns.get(expression.text)
                if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind == "f":
                    row[:] = values  # a plain column needs no copy in float64
                    if self._missing is not None:
                        np.putmask(row, row == np.float32(self._missing), np.nan)
                else:
                    row[:] = expression(defined, size)
        return features.T

    def _shifted(self, column: str, columns: Mapping[str, Any]) -> Any:
        """Where the shift's result is undefined, the value stays as the file stores it."""
        values = self._shifts[column].whole(_Defined(columns, self._missing))
        return nominal_where_undefined(values, columns[column], self._missing)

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
        if self._labelled and (unusable := ~np.isfinite(weights) & passed).any():
            row = int(unusable.argmax())
            text = " * ".join(part.text for part in (self._weight, self._factor) if part)
            raise self._table.bad_cell(start + row, text, weights[row], "a finite weight")


def _passing_any(
    selections: list[list[Expression]], columns: Mapping[str, Any], size: int
) -> np.ndarray:
    masks = (_passing(cuts, columns, size) for cuts in selections)
    return np.logical_or.reduce([np.zeros(size, bool), *masks])


def _passing(cuts: list[Expression], columns: Mapping[str, Any], size: int) -> np.ndarray:
    return np.logical_and.reduce([np.ones(size, bool), *(truth(c(columns, size)) for c in cuts)])


class _Defined(dict[str, Any]):
    """Columns with NaN in place of the value that stands for undefined, made when first read."""

    def __init__(self, columns: Mapping[str, Any], missing: float | None) -> None:
        self._columns, self._missing = columns, missing

    def __missing__(self, name: str) -> Any:
        values = self._columns[name]
        if self._missing is not None:
            values = undefined_as_nan(values, self._missing)
        self[name] = values
        return values
