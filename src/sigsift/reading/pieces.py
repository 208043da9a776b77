"""The task of the one pass: from a piece of one table to its parts on disk.

This is the one place that decides which collision data are blind.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sigsift.analysis.plan import Plan, Side, SideKey
from sigsift.analysis.samples import CLASS_NAMES
from sigsift.expressions.operations import truth
from sigsift.reading import parts as names
from sigsift.reading.blocks import SCULPTED, Block, BlockReader, blocks_of, readers_of
from sigsift.reading.digests import Checksums, add_chunk
from sigsift.reading.event_sums import event_sums
from sigsift.reading.labels import NO_CLASS, classes_of
from sigsift.reading.normalisation import Counts
from sigsift.reading.parts import Columns, Origin, Part
from sigsift.reading.source import Input
from sigsift.storage.columns import ColumnWriter, writing_columns
from sigsift.tables.base import CHUNK_EVENTS, Table
from sigsift.tasks import progress

Tally = Callable[[Sequence[Block]], Counts]
"""Counts something in a chunk, given the nominal block of each reader of its table."""
Watcher = Callable[[Sequence[BlockReader]], Tally | None]
"""Binds a `Tally` to the readers of one nominal table, so that a guard needs no pass of its own."""


@dataclass(frozen=True)
class Piece:
    """Some rows of one table, and the inputs that draw on it, by their positions in their source.

    With a `side`, these inputs stand for the nominal ones under that variation.
    """

    inputs: dict[int, Input]
    path: Path  # of the scratch file to write
    side: Side | None = None

    @property
    def table(self) -> Table:
        """The one that all its inputs draw on."""
        return next(iter(self.inputs.values())).table


@dataclass
class Harvest:
    """What one piece gave for one input."""

    parts: list[Part] = field(default_factory=list)
    blind_parts: list[Part] = field(default_factory=list)  # collision data in the signal region
    counted: int = 0  # rows that are neither blind nor empty
    reach: int = 0  # of those, how many lie up to the last one of the Kaggle set
    signal_region_rows: int = 0
    effective: set[SideKey] = field(default_factory=set)  # the variations that change any value
    # Rows and weights, of shape (steps, classes). The first step is before any selection, the
    # next is after the sample's own, and one follows for each condition of a cut flow.
    flow_rows: np.ndarray | float = 0.0
    flow_weights: np.ndarray | float = 0.0


class PieceResult(NamedTuple):
    """All that one piece gave."""

    harvests: dict[int, Harvest]  # by the input's position in its source
    sums: Counter[Hashable]  # each `EventSum`
    counts: list[Counter[Hashable]]  # of each watcher
    checksums: Checksums  # of the columns that were read


def read_piece(shared: tuple[Plan, Sequence[Watcher]], piece: Piece) -> PieceResult:
    """Read a piece once, and write its parts."""
    plan, watchers = shared
    readers = readers_for(piece, plan)
    tallies = [
        event_sums(readers),
        *(None if piece.side else watcher(readers) for watcher in watchers),
    ]
    counts = [Counter[Hashable]() for _ in tallies]
    checksums: Checksums = {}
    with writing_columns(piece.path) as file:
        writers = [
            _PartWriter(reader, _origin(number, reader), file, is_nominal=piece.side is None)
            for number, reader in zip(piece.inputs, readers, strict=True)
        ]
        for blocks in blocks_of(readers):
            add_chunk(checksums, blocks[0].scope.columns)
            for tally, total in zip(tallies, counts, strict=True):
                total.update(tally(blocks) if tally and len(blocks[0]) else {})
            for writer, block in zip(writers, blocks, strict=True):
                writer.add(block)
            progress.report(_share_read(blocks[0], readers[0]))
    harvests = {writer.origin.number: writer.finished() for writer in writers}
    return PieceResult(harvests, counts[0], counts[1:], checksums)


def readers_for(piece: Piece, plan: Plan) -> list[BlockReader]:
    """Bind the plan to each input of a piece, with the variations that these inputs serve."""
    sides = [piece.side] if piece.side else [s for s in plan.sides if not s.variation.has_inputs]
    return readers_of(list(piece.inputs.values()), replace(plan, sides=tuple(sides)))


def _share_read(block: Block, reader: BlockReader) -> float:
    """A text file doesn't tell its length, so its share only creeps towards the end."""
    table, end = reader.item.table, block.scope.start + len(block)
    if table.rows is None:
        return end / (end + 10 * CHUNK_EVENTS)
    span = table.span
    return (end - span.start) / max(len(span), 1)


def _origin(number: int, reader: BlockReader) -> Origin:
    analysis, sample = reader.plan.analysis, reader.item.sample
    sample_names: tuple[str, ...] = CLASS_NAMES
    if sample is not None:
        sample_names = tuple(analysis.data_samples if reader.is_collisions else analysis.groups)
    return Origin(
        number=number,
        sample_names=sample_names,
        sample=None if sample is None else sample_names.index(sample),
        is_collisions=reader.is_collisions,
        has_ids=reader.has_ids,
        has_candidates=analysis.has_candidates,
        features=len(analysis.features),
    )


class _PartWriter:
    """Checks and writes the blocks of one input. Unless `is_nominal`, only its variation counts."""

    def __init__(self, reader: BlockReader, origin: Origin, file: ColumnWriter, is_nominal: bool):
        self.origin, self._reader, self._file, self._is_nominal = origin, reader, file, is_nominal
        self._harvest = Harvest()

    def add(self, block: Block) -> None:
        """Write the rows of a block that are in any region, nominally or under a variation."""
        reader, harvest = self._reader, self._harvest
        classes = self._classes(block)
        numbers = harvest.counted + np.cumsum(~block.is_blind) - 1
        harvest.counted += int(np.sum(~block.is_blind))
        harvest.reach = max(harvest.reach, int(numbers[block.is_in_set].max(initial=-1)) + 1)
        if reader.is_collisions:
            block = self._without_blind_rows(block, numbers)
        else:
            self._count(block, classes == 1)

        if self._is_nominal or not any(side.shifts for side in reader.sides.values()):
            reader.check_blind(block)
        stored = block.passed & self._is_nominal
        reader.check_values(block, stored)
        reader.check_weights(block, stored)
        varied = {}
        for key in reader.sides:
            rows, varied[key] = self._write_variation(block, key)
            stored = stored | rows
        self._check_labels(block, (classes == NO_CLASS) & stored)
        if len(block) or not harvest.parts:
            nominal = self._write_nominal(block, stored, classes == 1, numbers)
            harvest.parts.append(Part(self.origin, nominal, varied))

    def finished(self) -> Harvest:
        """Return all that was written. Small parts are joined, since each costs a task."""
        harvest = self._harvest
        return replace(
            harvest,
            parts=list(_in_full_parts(harvest.parts)),
            blind_parts=list(_in_full_parts(harvest.blind_parts)),
        )

    def _without_blind_rows(self, block: Block, numbers: np.ndarray) -> Block:
        """Set aside the collision data of the signal region. No fault in them is reported."""
        if self._reader.plan.unblind:
            return block
        unchecked = replace(block, feature_columns=list(block.features.T))
        is_signal = np.zeros(len(block), bool)
        columns = self._write_nominal(unchecked, block.regions[:, 0], is_signal, numbers)
        self._harvest.blind_parts.append(Part(self.origin, columns, {}))
        regions = block.regions.copy()
        regions[:, 0] = False
        return replace(block, regions=regions)

    def _count(self, block: Block, is_signal: np.ndarray) -> None:
        harvest = self._harvest
        harvest.signal_region_rows += int(block.regions[:, 0].sum()) * self._is_nominal
        steps = [block.is_in_set, block.is_in_set & block.is_in_sample & ~block.is_blind]
        for condition in self._reader.conditions:
            steps.append(steps[-1] & truth(condition(block.scope)) if len(block) else steps[-1])
        weights = np.where(np.isfinite(block.weights), block.weights, 0)
        harvest.flow_rows += np.array([np.bincount(is_signal, rows, 2) for rows in steps])
        harvest.flow_weights += np.array([np.bincount(is_signal, weights * r, 2) for r in steps])

    def _write_nominal(
        self, block: Block, rows: np.ndarray, is_signal: np.ndarray, numbers: np.ndarray
    ) -> Columns:
        columns = _varying_columns(block) | {
            names.LABELS: is_signal,
            names.KEYS: block.keys,
            names.MARKS: block.marks,
            names.ENTRIES: block.entries,
            names.NUMBERS: numbers,
        }
        return self._write(columns, rows)

    def _write_variation(self, nominal: Block, key: SideKey) -> tuple[np.ndarray, Columns]:
        """Return a mask of the rows that a variation selects, and the columns that it changes."""
        reader = self._reader
        block = reader.varied(nominal, key)
        rows = nominal.passed if block.regions is nominal.regions else block.passed
        if reader.sides[key].shifts or not self._is_nominal:
            reader.check_values(block, rows)
        reader.check_weights(block, rows, key)
        before = _varying_columns(nominal)
        changes = {
            name: values
            for name, values in _varying_columns(block).items()
            if values is not before.get(name)
        }
        if key not in self._harvest.effective and _differ(changes, before, rows | nominal.passed):
            self._harvest.effective.add(key)
        return rows, self._write(changes, rows)

    def _write(self, columns: Mapping[str, np.ndarray], rows: np.ndarray) -> Columns:
        chosen = slice(None) if rows.all() else np.flatnonzero(rows)
        written = {name: self._file.write(values[chosen]) for name, values in columns.items()}
        return written | {names.ROWS: self._file.write(rows)}

    def _classes(self, block: Block) -> np.ndarray:
        """Return for each row 1 for signal, 0 for any other role, or `NO_CLASS`."""
        analysis, sample = self._reader.plan.analysis, self._reader.item.sample
        if sample is not None:
            return np.full(len(block), analysis.samples[sample].role == "signal", np.int8)
        assert block.labels is not None
        return classes_of(block.labels, analysis.signal)

    def _check_labels(self, block: Block, is_bad: np.ndarray) -> None:
        if block.labels is None or not is_bad.any():
            return
        analysis, row = self._reader.plan.analysis, int(is_bad.argmax())
        expected = "s or b, or 1 or 0 (or name the signal's value with --signal)"
        raise self._reader.item.table.bad_cell(
            block.scope.start + row,
            analysis.label or "",
            block.labels[row],
            "a class" if analysis.signal else expected,
        )


def _varying_columns(block: Block) -> dict[str, np.ndarray]:
    """Return the columns of a block that a variation may change, by their names in a part."""
    columns = {names.feature_name(n): values for n, values in enumerate(block.feature_columns)}
    columns |= {**block.values, names.REGIONS: block.regions, names.WEIGHTS: block.weights}
    return columns if block.factors is None else columns | {names.FACTORS: block.factors}


def _differ(
    changes: Mapping[str, np.ndarray], nominal: Mapping[str, np.ndarray], rows: np.ndarray
) -> bool:
    """Tell whether any replaced column has another value in these rows. A factor of 1 is none."""
    for name, values in changes.items():
        before = nominal.get(name, np.float64(1))
        differs = (values != before) & ~(np.isnan(values) & np.isnan(before))
        if not name.startswith(SCULPTED) and (differs.T & rows).any():
            return True
    return False


def _in_full_parts(parts: Sequence[Part]) -> Iterator[Part]:
    """Join consecutive parts until they hold half a chunk's rows."""
    # A part without rows may lack the columns that a variation changes in the others.
    filled = [part for part in parts if len(part)] or parts[:1]
    waiting, rows = [], 0
    for part in filled:
        waiting.append(part)
        if (rows := rows + len(part)) >= CHUNK_EVENTS // 2:
            yield Part.joined(waiting)
            waiting, rows = [], 0
    if waiting:
        yield Part.joined(waiting)
