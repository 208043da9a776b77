"""A friend's columns: each row's score, selection and weight, nominal and varied."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sigsift.analysis.plan import Plan, Side, sides_of
from sigsift.analysis.samples import CLASS_NAMES
from sigsift.analysis.schema import ENTRY, Analysis
from sigsift.errors import InputError, listed
from sigsift.reading.blocks import Block, blocks_of, readers_of
from sigsift.reading.input_files import Stamp
from sigsift.reading.labels import NO_CLASS, classes_of
from sigsift.reading.source import Input, Source
from sigsift.scoring.bag import Bag
from sigsift.scoring.classes import output_columns
from sigsift.stats.cuts import passes
from sigsift.storage.remote import Location
from sigsift.tables.base import Table
from sigsift.tables.branch_names import branch_labels, with_endings

logger = logging.getLogger(__name__)

Columns = dict[str, np.ndarray]
Factors = tuple[float, float]  # on the background's weights, and on the signal's

_RESERVED = ("score", "selected", "preselected")


@dataclass(frozen=True)
class Parent:
    """A table that gets one friend, with an input for each sample that draws on it."""

    inputs: tuple[Input, ...]
    itemised: tuple[str, ...] = ()  # the samples that get columns of their own

    @property
    def table(self) -> Table:
        return self.inputs[0].table

    @property
    def samples(self) -> list[str]:
        return [item.sample for item in self.inputs if item.sample is not None]


def parents_of(source: Source, joined: bool) -> list[Parent]:
    """Return each distinct table, in order.

    Friends that are `joined` into one need the same columns.
    """
    groups: dict[object, list[Input]] = {}
    for item in source.inputs:
        path = item.table.address if item.table.path else None
        groups.setdefault((path, item.table.tree, item.kaggle_set), []).append(item)
    parents = [Parent(tuple(group)) for group in groups.values()]
    shared = {name for parent in parents if len(parent.inputs) > 1 for name in parent.samples}
    sharing = [name for name in source.analysis.samples if name in shared]
    return [
        replace(parent, itemised=tuple(n for n in sharing if joined or n in parent.samples))
        for parent in parents
    ]


@dataclass(frozen=True)
class WrittenSide:
    """One side of a systematic, as a friend has it."""

    side: Side
    ending: str  # of its columns' names
    shape_factors: Mapping[str, float]  # by sample, if it is shape_only


@dataclass(frozen=True)
class FriendLayout:
    """What decides a friend's columns. Without `factors`, it has no weights."""

    bag: Bag
    analysis: Analysis
    cut: float | None
    jobs: int | None = -1
    factors: Factors | None = None
    variations: bool = False
    shape_factors: Mapping[str, Mapping[str, Mapping[str, float]]] = field(default_factory=dict)
    stamps: dict[Location, Stamp] = field(
        default_factory=dict
    )  # of the inputs, when they were opened

    @cached_property
    def sides(self) -> list[WrittenSide]:
        """The variations to write."""
        shape_factors = self.shape_factors if self.factors else {}
        return [
            WrittenSide(
                side,
                f"_{self.systematic_labels[side.systematic]}_{side.direction}",
                shape_factors.get(side.systematic, {}).get(side.direction, {}),
            )
            for side in sides_of(self.analysis)
            if self.variations and not side.variation.has_inputs
        ]

    @cached_property
    def plan(self) -> Plan:
        """What to read. Without weights, a variation that changes only those needs no reading."""
        sides = (side.side for side in self.sides if self.factors or side.side.variation.columns)
        return Plan(self.analysis, self.bag.split.routes, sides=tuple(sides))

    def warnings(self) -> Iterator[str]:
        """Warn where the columns can't be what the run's variations are."""
        samples = self.analysis.samples
        simulated = [n for n in samples if samples[n].role != "data"] if samples else CLASS_NAMES
        dropping = [name for name in samples if samples[name].duplicates == "drop"]
        if dropping and self.factors:
            yield (
                f"The run drops duplicate events of {listed(dropping)}, but a friend has every row. "
                "Drop them too when you add up these weights."
            )
        for name, systematic in self.analysis.systematics.items() if self.variations else ():
            for side, variation in systematic.sides.items():
                known = self.shape_factors.get(name, {}).get(side, {})
                varied = [n for n in simulated if n in (systematic.samples or simulated)]
                unknown = [repr(n) for n in varied if n not in known]
                if variation.has_inputs:
                    yield (
                        f"The variation {side} of {name!r} gets no columns: it reads other trees or "
                        "files, whose rows don't line up with these. Give those to predict for their scores."
                    )
                elif self.factors and systematic.shape_only and unknown:
                    yield (
                        f"The variation {side} of {name!r} is shape_only, but the run has no factor "
                        f"for {listed(unknown)}, whose varied weights therefore don't keep the nominal yield."
                    )

    @cached_property
    def systematic_labels(self) -> dict[str, str]:
        """What stands for each systematic in the names of its columns."""
        return branch_labels(self.analysis.systematics if self.variations else ())

    @cached_property
    def sample_labels(self) -> dict[str, str]:
        """What stands for each sample in the names of its own columns."""
        return branch_labels(self.analysis.samples, [side.ending for side in self.sides])

    @cached_property
    def output_names(self) -> dict[str, list[str]]:
        """Under each ending, the column of each class's output."""
        endings = [side.ending for side in self.sides]
        labels = self.sample_labels.values() if self.factors or self.sides else ()
        endings += [f"_{label}{ending}" for label in labels for ending in ("", *endings)]
        return with_endings(output_columns(self.bag.made.shown), endings)

    @property
    def has_selection(self) -> bool:
        """Whether a row can go unscored."""
        return any([self.analysis.select, *(s.select for s in self.analysis.samples.values())])


def id_name(column: str, others: Iterable[str] = ()) -> str:
    """An id keeps its name, unless that is one of the output's own or no name for a branch."""
    if column == ENTRY:
        return "entry"
    return f"id_{column}" if column in (*_RESERVED, *others) else column


@dataclass(frozen=True)
class _Outcome:
    """Some rows as one sample sees them. The last axis of each array is the rows."""

    scores: np.ndarray  # the score and then each output; NaN unless `passed`
    passed: np.ndarray
    weights: np.ndarray  # 0 outside the sample
    is_varied: bool = False


_BySample = dict[str | None, _Outcome]


class Friend:
    """Checks every column and expression at once, and reads its parent once when iterated."""

    def __init__(self, parent: Parent, layout: FriendLayout) -> None:
        self._parent, self._layout, self._analysis = parent, layout, layout.analysis
        self._weighted = layout.factors is not None
        self._readers = readers_of(parent.inputs, layout.plan, False, self._weighted)
        self._varied = [
            (written, reader)
            for written in layout.sides
            for reader in self._readers
            if written.side.key in reader.sides
        ]
        self._label = self._label_column()
        self._unweighted = 0

    def _label_column(self) -> str | None:
        """The label, if the classes have different factors or variations."""
        background, signal = self._layout.factors or (1, 1)
        by_class = background != signal or any(
            written.side.samples or written.shape_factors for written, _ in self._varied
        )
        if self._analysis.samples or not by_class:
            return None
        table = self._parent.table
        if (column := table.find(self._analysis.label or "")) is None:
            raise InputError(
                f"{table.name} has no label column {self._analysis.label!r}, but the weights or "
                "variations depend on an event's class. Give its role in an analysis.toml, or drop "
                "--weights and --variations."
            )
        return column

    def __iter__(self) -> Iterator[tuple[Block, np.ndarray, Columns]]:
        """Yield each block, a mask of its scored rows that are no known training events, and the friend's columns."""
        self._unweighted, classes = 0, self._read_classes()
        infinite = Counter[str]()
        for blocks in blocks_of(self._readers):
            block, passed = blocks[0], np.logical_or.reduce([block.passed for block in blocks])
            for text, values in zip(self._analysis.features, block.feature_columns, strict=True):
                infinite[text] += int(np.sum(np.isinf(values) & passed))
            folds, is_known = self._layout.bag.folds(block.keys, block.marks)
            columns = self._evaluate(blocks, passed, folds, classes)
            if not block.is_in_set.all():
                columns = {name: values[block.is_in_set] for name, values in columns.items()}
            yield block, passed & ~is_known, columns
        for name, rows in (+infinite).items():
            logger.warning(
                "%s: the feature %r is infinite in %s of the rows, where it is scored as undefined.",
                self._parent.table.name, name, f"{rows:,}",
            )  # fmt: skip
        if self._unweighted:
            logger.warning(
                "%s: %s of the preselected rows have no finite weight or no class, so they weigh 0.",
                self._parent.table.name, f"{self._unweighted:,}",
            )  # fmt: skip

    def _read_classes(self) -> np.ndarray | None:
        """Each row's class, and one more `NO_CLASS` that stands for all rows past the last event.

        Training skips a CSV file's empty rows, and a friend without ids keeps them. So they have
        no class, and the other rows have 0 if the label isn't needed. None if nothing is to tell.
        """
        table, label = self._parent.table, self._label
        ids = self._analysis.id_columns
        keeps_empty_rows = table.rows is None and not (ids and all(map(table.find, ids)))
        if not (label or (self._weighted and keeps_empty_rows)):
            return None
        parts, end = [], 0
        for chunk in table.filled_chunks({label: "text"} if label else {}):
            parts.append(np.full(chunk.start - end, NO_CLASS, np.int8))
            if label:
                parts.append(classes_of(chunk.columns[label], self._analysis.signal))
            else:
                parts.append(np.zeros(chunk.size, np.int8))
            end = chunk.start + chunk.size
        return np.concatenate([*parts, np.full(1, NO_CLASS, np.int8)])

    def _evaluate(
        self,
        blocks: Sequence[Block],
        passed: np.ndarray,
        folds: np.ndarray,
        known: np.ndarray | None,
    ) -> Columns:
        by_sample = {r.item.sample: block for r, block in zip(self._readers, blocks, strict=True)}
        first, size = blocks[0], len(passed)
        classes = (
            np.zeros(size, np.int8) if known is None else known.take(first.entries, mode="clip")
        )
        scores = self._scores(first, passed, folds)
        undefined = np.zeros(size, bool)

        def weights(sample: str | None, block: Block) -> np.ndarray:
            values = self._normalised(sample, block.varied_weights, classes)
            undefined[block.passed & ~np.isfinite(values)] = True
            return np.where(np.isfinite(values) & block.is_in_sample, values, 0.0)

        nominal = {
            sample: _Outcome(
                np.where(block.passed, scores, np.nan), block.passed, weights(sample, block)
            )
            for sample, block in by_sample.items()
        }
        outcomes = {"": nominal} | {side.ending: dict(nominal) for side in self._layout.sides}
        for written, reader in self._varied:
            sample, side = reader.item.sample, written.side
            block = reader.varied(by_sample[sample], side.key)
            rescaled = weights(sample, block) * _shape_factor(written, sample, classes)
            varied = replace(nominal[sample], weights=rescaled)
            if side.variation.columns:
                shifted = self._shifted_scores(block, first, passed, scores, folds)
                varied = _Outcome(shifted, block.passed, varied.weights, is_varied=True)
            if sample is None and side.samples:
                named = [n for n, name in enumerate(CLASS_NAMES) if name in side.samples]
                varied = _where(np.isin(classes, named), varied, nominal[sample])
            outcomes[written.ending][sample] = varied
        self._unweighted += int(undefined.sum())
        columns = self._columns(outcomes)
        return {id_name(name, columns): values for name, values in first.ids.items()} | columns

    def _scores(self, block: Block, rows: np.ndarray, folds: np.ndarray) -> np.ndarray:
        scores = self._unscored(len(rows))
        if rows.any():
            bag, jobs = self._layout.bag, self._layout.jobs
            variable = None if block.variable is None else block.variable[rows]
            scores[:, rows] = bag.columns(block.features[rows], folds[:, rows], jobs, variable)
        return scores

    def _unscored(self, size: int) -> np.ndarray:
        return np.full((1 + len(self._layout.bag.made.shown), size), np.nan, np.float32)

    def _shifted_scores(
        self,
        block: Block,
        nominal: Block,
        is_scored: np.ndarray,
        scores: np.ndarray,
        folds: np.ndarray,
    ) -> np.ndarray:
        """A row whose features haven't moved keeps its nominal score."""
        same = (block.features.view(np.uint32) == nominal.features.view(np.uint32)).all(axis=1)
        if block.variable is not None:
            same &= block.variable == nominal.variable
        kept = same & is_scored & block.passed
        return np.where(kept, scores, self._scores(block, block.passed & ~kept, folds))

    def _normalised(self, name: str | None, weights: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """The weights with their sample's scale and class factor; NaN for a row of no class."""
        if self._layout.factors is None:
            return weights
        factors = np.array(self._layout.factors)
        if name is None:
            weights = weights * factors[classes]
        elif (sample := self._analysis.samples[name]).role != "data":
            weights = weights * sample.scale * factors[CLASS_NAMES.index(sample.role)]
        return np.where(classes == NO_CLASS, np.nan, weights)

    def _columns(self, outcomes: dict[str, _BySample]) -> Columns:
        """Of all samples together under each ending, and then of each itemised sample."""
        columns: Columns = {}
        for ending, by_sample in outcomes.items():
            columns |= self._named(self._merged(by_sample), ending)
        if not (self._weighted or self._layout.sides):
            return columns
        size = len(columns["score"])
        absent = _Outcome(self._unscored(size), np.zeros(size, bool), np.zeros(size))
        for name in self._parent.itemised:
            label = self._layout.sample_labels[name]
            for ending, by_sample in outcomes.items():
                columns |= self._named(by_sample.get(name, absent), f"_{label}{ending}")
        return columns

    def _merged(self, by_sample: _BySample) -> _Outcome:
        """A varied score goes before a nominal one. Weights add up, but collision data weigh 1.

        The rows that a background from data takes fail the selection, so only its own columns have them.
        """
        samples = self._analysis.samples
        plain = {n: rows for n, rows in by_sample.items() if not (n and samples[n].inverted)}
        by_sample = plain or by_sample
        merged, *others = sorted(by_sample.values(), key=lambda outcome: not outcome.is_varied)
        for other in others:
            scores = np.where(merged.passed, merged.scores, other.scores)
            merged = _Outcome(scores, merged.passed | other.passed, merged.weights + other.weights)
        for name, of_sample in by_sample.items():
            if name is not None and self._analysis.samples[name].role == "data":
                merged = replace(
                    merged, weights=np.where(of_sample.weights > 0, 1.0, merged.weights)
                )
        return merged

    def _named(self, outcome: _Outcome, ending: str) -> Columns:
        cut, (scores, *outputs) = self._layout.cut, outcome.scores
        # Without a cut, `selected` can only say whether the event passed the analysis's selection.
        selected = outcome.passed if cut is None else passes(scores, cut)
        columns = {"score": scores, "selected": selected}
        if self._layout.has_selection:
            columns["preselected"] = outcome.passed
        if self._weighted:
            columns["weight"] = outcome.weights
        named = {name + ending: values for name, values in columns.items()}
        return named | dict(zip(self._layout.output_names[ending], outputs, strict=True))


def _shape_factor(side: WrittenSide, sample: str | None, classes: np.ndarray) -> float | np.ndarray:
    if sample is not None:
        return side.shape_factors.get(sample, 1.0)
    return np.array([side.shape_factors.get(name, 1.0) for name in CLASS_NAMES])[classes]


def _where(rows: np.ndarray, chosen: _Outcome, other: _Outcome) -> _Outcome:
    return _Outcome(
        np.where(rows, chosen.scores, other.scores),
        np.where(rows, chosen.passed, other.passed),
        np.where(rows, chosen.weights, other.weights),
    )
