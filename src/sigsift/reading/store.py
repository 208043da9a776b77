"""The `EventStore`: all that one pass over each input gave."""

import secrets
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, cast

import numpy as np

from sigsift.analysis.limits import check_memory
from sigsift.analysis.plan import Plan, Side, SideKey
from sigsift.errors import InputError
from sigsift.events import Events
from sigsift.reading.digests import Checksums
from sigsift.reading.parts import REGIONS, Part
from sigsift.reading.pieces import Harvest, Piece, PieceResult, Watcher, read_piece, readers_for
from sigsift.reading.source import Input, Source
from sigsift.reading.varied import Varied
from sigsift.storage.disk_rows import DiskRows
from sigsift.tables.base import Table
from sigsift.tasks import progress
from sigsift.tasks.runners import LocalRunner, Runner, in_order, job_count
from sigsift.tasks.workers import Workers, with_absolute_paths

_WORTH_PROCESSES = 8_000_000  # bytes of input, which take as long as starting a process does

Harvests = dict[int, list[Harvest]]  # of each piece, by the input's position in its source


@dataclass(frozen=True)
class EventStore:
    """The selected rows of every input, in parts on disk.

    Attributes
    ----------
    simulation
        The nominal simulation, with each variation that needs no other input.
    replaced
        For each variation with inputs of its own, the parts of the samples that it names.
    collisions
        The collision data that may be seen.
    blind
        The collision data of the signal region, unless the plan unblinds them. Nothing that
        depends on these may reach an output, but for a requested sideband.
    sums
        The sums of weights that the samples ask for: of the nominal inputs under the key None,
        and of each variation's own.
    checksums
        Of the columns that were read, by table and then for each of its pieces.
    counts
        What each watcher counted.
    """

    plan: Plan
    source: Source
    folder: Path
    simulation: list[Part]
    replaced: dict[SideKey, list[Part]]
    collisions: list[Part]
    blind: list[Part]
    harvests: Harvests
    sums: dict[SideKey | None, Counter[Hashable]]
    checksums: dict[Table, list[Checksums]]
    counts: dict[Watcher, Counter[Hashable]]

    def normalised(self, source: Source, varied: Sequence[Varied] = ()) -> Self:
        """Return the store with the scales that these sources give their samples."""

        def scaled(parts: list[Part], of_variation: Source) -> list[Part]:
            return [
                _with_origin(part, scale=of_variation.scale_of(part.origin.number))
                for part in parts
            ]

        replaced = {
            variation.key: scaled(self.replaced[variation.key], variation.source)
            for variation in varied
        }
        simulation = scaled(self.simulation, source)
        return replace(self, source=source, simulation=simulation, replaced=replaced)

    def with_class_factors(self, factors: np.ndarray) -> Self:
        """Return the store with a factor on the background's weights and one on the signal's.

        A variation keeps the nominal factors: rescaling it would hide its effect on the yield.
        """

        def scaled(parts: list[Part]) -> list[Part]:
            return [_with_origin(part, class_factors=tuple(factors.tolist())) for part in parts]

        replaced = {key: scaled(parts) for key, parts in self.replaced.items()}
        return replace(self, simulation=scaled(self.simulation), replaced=replaced)

    def parts_under(self, key: SideKey) -> list[Part]:
        """Return the parts of the samples that a variation names."""
        return [part for part in self.replaced.get(key, self.simulation) if key in part.varied]

    def region(self, number: int, collisions: bool = False) -> Events:
        """Return the nominal simulation of one region, or its collision data, without features."""
        parts = self.collisions if collisions else self.simulation
        return Events.joined([part.in_region(number, with_features=False) for part in parts])

    def signal_region(self, key: SideKey | None = None) -> Events:
        """Return the simulation in the signal region, or the samples that a variation names.

        The features are never held twice. If the plan is streamed, they stay in a scratch file.
        """
        parts = self.parts_under(key) if key else self.simulation
        width = len(self.plan.analysis.features)
        events = Events.joined([part.in_region(0, key, with_features=False) for part in parts])
        selected = (part.features(key)[part.column(REGIONS, key)[:, 0]] for part in parts)
        if self.plan.streamed:
            rows = DiskRows(self.folder / f"features-{secrets.token_hex(4)}", width)
            for features in selected:
                rows.append(features)
            return replace(events, features=cast(np.ndarray, rows))
        check_memory(len(events), width, self.source.name)
        matrix, start = np.empty((len(events), width), np.float32, order="F"), 0
        for features in selected:
            matrix[start : start + len(features)] = features
            start += len(features)
        return replace(events, features=matrix)

    def signal_region_data(self) -> Iterator[Events]:
        """Yield the collision data of the signal region, whether or not they are blind."""
        return (part.in_region(0) for part in self.blind or self.collisions)

    def flow(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the simulation's rows and yields at each step, both of shape (steps, samples).

        The first step is before any selection, the next is after each sample's own, and one
        follows for each condition of a cut flow.
        """
        origins = {part.origin.number: part.origin for part in self.simulation}
        sample_count = len(self.simulation[0].origin.sample_names)
        rows, yields = [], []
        for number, origin in origins.items():
            samples = np.eye(sample_count)[[0, 1] if origin.sample is None else [origin.sample] * 2]
            for harvest in self.harvests[number]:
                rows.append(harvest.flow_rows @ samples)
                weights = harvest.flow_weights * origin.scale * np.array(origin.class_factors)
                yields.append(weights @ samples)
        return np.sum(rows, axis=0), np.sum(yields, axis=0)

    def has_effect(self, key: SideKey) -> bool:
        """Tell whether a variation of the nominal inputs changes any value of a selected row."""
        return any(
            key in harvest.effective for harvests in self.harvests.values() for harvest in harvests
        )


def _with_origin(part: Part, **changes: object) -> Part:
    return replace(part, origin=replace(part.origin, **changes))  # type: ignore[arg-type]


def read_store(
    plan: Plan,
    source: Source,
    scratch: Path,
    workers: Workers,
    varied: Sequence[Varied] = (),
    watchers: Sequence[Watcher] = (),
) -> EventStore:
    """Read each input once, in pieces that are tasks for the `workers`.

    The store's files go to a new folder in `scratch`, and its weights lack the samples' scales.
    Unless the plan is streamed, a signal region that wouldn't fit into memory is refused at once.
    """
    (folder := scratch.absolute() / f"events-{secrets.token_hex(4)}").mkdir()
    sides = {side.key: side for side in plan.sides}
    pieces = list(_pieces(dict(enumerate(source.inputs)), None, folder))
    for variation in varied:
        inputs = {
            n: item
            for n, item in enumerate(variation.source.inputs)
            if item.sample in variation.samples
        }
        pieces += _pieces(inputs, sides[variation.key], folder)
    _bind_each_kind(pieces, plan)
    width = len(plan.analysis.features)
    if not plan.streamed:
        check_memory(_rows_if_all_are_kept(source), width, source.name)

    harvests: dict[SideKey | None, Harvests] = {}
    counts = {watcher: Counter[Hashable]() for watcher in watchers}
    sums: dict[SideKey | None, Counter[Hashable]] = {}
    checksums: dict[Table, list[Checksums]] = {}
    selected = 0
    runner, tasks = _runner_for(pieces, folder, workers)
    results = runner(_read_explained, (plan, watchers), tasks)
    with progress.bar("Reading"), closing(results):
        for piece, result in zip(pieces, in_order(results), strict=True):
            key = piece.side.key if piece.side else None
            checksums.setdefault(piece.table, []).append(result.checksums)
            sums.setdefault(key, Counter()).update(result.sums)
            for number, harvest in result.harvests.items():
                harvests.setdefault(key, {}).setdefault(number, []).append(harvest)
                selected += harvest.signal_region_rows
            for total, own_counts in zip(counts.values(), result.counts, strict=True):
                total.update(own_counts)
            if not plan.streamed:
                check_memory(selected, width, source.name)

    nominal = harvests[None]
    return EventStore(
        plan=plan,
        source=source,
        folder=folder,
        simulation=_numbered(source, nominal, collisions=False),
        replaced={
            variation.key: _numbered_in_place(variation, harvests[variation.key], source, nominal)
            for variation in varied
        },
        collisions=_numbered(source, nominal, collisions=True),
        blind=_numbered(source, _blind_only(nominal), collisions=True),
        harvests=nominal,
        sums=sums,
        checksums=checksums,
        counts=counts,
    )


def _read_explained(shared: tuple[Plan, Sequence[Watcher]], piece: Piece) -> PieceResult:
    """Read a piece, and say which variation an unusable input belongs to."""
    try:
        return read_piece(shared, piece)
    except InputError as error:
        if piece.side is None:
            raise
        raise InputError(f"{piece.side} can't be used: {error}") from error


def _pieces(inputs: Mapping[int, Input], side: Side | None, folder: Path) -> Iterator[Piece]:
    """Yield the pieces of each table. Inputs that share a table share its pass."""
    by_table: dict[object, dict[int, Input]] = {}
    for number, item in inputs.items():
        by_table.setdefault(item.table.addresses, {})[number] = item
    for sharing in by_table.values():
        for table in next(iter(sharing.values())).table.pieces():
            by_number = {number: replace(item, table=table) for number, item in sharing.items()}
            yield Piece(by_number, folder / secrets.token_hex(8), side)


def _bind_each_kind(pieces: Sequence[Piece], plan: Plan) -> None:
    """Bind the plan to one table of each sample and layout, so that a typo shows before any reading."""
    kinds: dict[object, Piece] = {}
    for piece in pieces:
        layouts = tuple(item.layout for item in piece.inputs.values())
        kinds.setdefault((piece.side and piece.side.key, layouts), piece)
    for piece in kinds.values():
        readers_for(piece, plan)


def _rows_if_all_are_kept(source: Source) -> int:
    """Return the simulation's rows if the files state them and nothing selects among them, else 0."""
    simulated = [item for item in source.inputs if not source.is_collisions(item)]
    if any(source.analysis.selects) or any(item.kaggle_set or item.blind for item in simulated):
        return 0
    return sum(item.table.rows or 0 for item in simulated)


def _runner_for(pieces: list[Piece], folder: Path, workers: Workers) -> tuple[Runner, list[Piece]]:
    """Return who reads the pieces, and the pieces as those readers can open them."""
    tables = [piece.table for piece in pieces]
    if any(table.path is None for table in tables):  # a data frame is in this process already
        return LocalRunner(1), pieces
    files = {file for table in tables for file in table.files}
    local = sorted(file for file in files if isinstance(file, Path))
    if cluster := workers.seeing([folder, *local], "reading").cluster:
        return cluster, with_absolute_paths(pieces)
    is_large = len(local) < len(files) or sum(f.stat().st_size for f in local) >= _WORTH_PROCESSES
    if is_large and min(len(pieces), job_count(workers.jobs)) > 1:
        return LocalRunner(workers.jobs, without_gpu=True), with_absolute_paths(pieces)
    return LocalRunner(1), pieces


def _blind_only(harvests: Harvests) -> Harvests:
    return {
        number: [replace(harvest, parts=harvest.blind_parts) for harvest in pieces]
        for number, pieces in harvests.items()
    }


def _numbered(source: Source, harvests: Harvests, collisions: bool) -> list[Part]:
    """Return the parts of the simulation or the collision data, with rows counted through them all."""
    parts, first_of_input = [], 0
    for number, item in enumerate(source.inputs):
        if source.is_collisions(item) != collisions:
            continue
        first_of_piece = end = first_of_input
        for harvest in harvests[number]:
            parts += [replace(part, first_row=first_of_piece) for part in harvest.parts]
            end = first_of_piece + harvest.reach if harvest.reach else end
            first_of_piece += harvest.counted
        first_of_input = end
    return parts


def _numbered_in_place(
    varied: Varied, by_input: Harvests, source: Source, nominal: Harvests
) -> list[Part]:
    """Count a variation's rows as if they stood among the other samples' nominal ones.

    Without an id a row's number stands in, which then ties a varied tree's rows to their originals.
    """
    others = (n for n, item in enumerate(source.inputs) if item.sample not in varied.samples)
    harvests = {
        number: by_input.get(number)
        or [replace(harvest, parts=[]) for harvest in nominal[next(others)]]
        for number in range(len(varied.source.inputs))
    }
    return _numbered(varied.source, harvests, collisions=False)
