"""Events that were read twice, told from candidates and from rows that are equal by chance.

A duplicate equals another row in every column of its file, and not only in the features.
Without an id that isn't proof, since a few small integers often coincide. Its values must
then be too rare for chance, or its whole file must repeat another. In collision data, an equal
id in another file is enough, since trigger streams may differ in other columns. An id of one column
needs equal features too.
"""

import hashlib
import logging
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from sigsift.checks.faults import Fault
from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.expressions import operations
from sigsift.reading.parts import Part
from sigsift.reading.source import Input, Source
from sigsift.reading.store import EventStore
from sigsift.reading.varied import Varied
from sigsift.stats.fingerprints import chance_of_agreeing, mixed
from sigsift.tables.base import Table

logger = logging.getLogger(__name__)

_SUSPECTS = 20_000  # rows that are read again to find one duplicate, at most
_BYSTANDERS = 2_000  # further rows, which show how rare a value is
_COLUMNS_AT_ONCE = 40
_ODDS = 1e4  # against chance giving even one such pair
_CONTINUOUS = 0.01  # the greatest chance that two rows agree in a column that counts as evidence
_MEASURED = 1e-3  # at most that chance for numbers of 5 digits or more, of which no two agree
_LEAST_PATTERN = 20  # changes from row to row, for equal files to be no coincidence


@dataclass(frozen=True)
class Origins:
    """Each row's input, by its position in `inputs`, and its entry there."""

    inputs: list[Input]
    numbers: np.ndarray
    entries: np.ndarray

    @classmethod
    def of(cls, source: Source, events: Events) -> Self:
        """Return where events that were read from `source` stand."""
        return cls(source.inputs, events.inputs, events.entries)

    def place(self, row: int) -> str:
        """Return where a user finds a row."""
        return self.inputs[self.numbers[row]].table.place(int(self.entries[row]))

    def tables(self, rows: np.ndarray) -> np.ndarray:
        """Return a number for each row's table. Two samples may select rows of the same one."""
        names = [item.table.name for item in self.inputs]
        return np.unique(names, return_inverse=True)[1][self.numbers[rows]]


def check_duplicates(source: Source, events: Events) -> None:
    """Refuse a repeated file or row. The events need no features."""
    origins = Origins.of(source, events)
    if source.is_higgsml and events.identified and len((pairs := _pairs(events.ids))[0]):
        first, second = pairs[0][0], pairs[1][0]
        raise InputError(
            f"Duplicate id: {listed(source.analysis.id)} {events.ids[first]} is in "
            f"{origins.place(first)} and in {origins.place(second)}. Remove one of them."
        )
    marks = _marks(source, events)
    _check_files(marks, origins)
    originals, copies = _duplicates(source, events, marks, _SUSPECTS)
    if len(copies):
        sample = source.inputs[events.inputs[copies[0]]].sample
        drop = f', or give the sample {sample!r} duplicates = "drop"' if sample else ""
        raise InputError(
            f"Duplicate event: {origins.place(originals[0])} and {origins.place(copies[0])} are "
            f"one event, which would count twice. Remove the repeated rows or file{drop}."
        )


def overlapping_samples(source: Source, events: Events) -> Iterator[Fault]:
    """Yield a fault if the selections of two backgrounds take the same row of a file."""
    analysis, origins = source.analysis, Origins.of(source, events)
    rows = np.flatnonzero(events.labels == 0)
    if len({item.table.name for item in source.inputs}) == len(source.inputs):
        return
    places = mixed(_marks(source, events)[rows], origins.tables(rows), events.entries[rows])
    first, second = (rows[positions] for positions in _pairs(places))
    if len(first):
        one, other = (
            source.inputs[events.inputs[pair_rows[0]]].sample or "" for pair_rows in (first, second)
        )
        yield Fault(
            "copies",
            f"The samples {analysis.stated_names[one]!r} and {analysis.stated_names[other]!r} both "
            f"take {origins.place(first[0])}, which would count twice. Make their selections "
            "exclude each other.",
        )


def without_duplicates(store: EventStore, varied: Sequence[Varied] = ()) -> EventStore:
    """Return the store without the repeated events of samples that have `duplicates = "drop"`.

    Only the selected rows are compared. No count of blind ones is told.
    """
    source = store.source
    if all(sample.duplicates != "drop" for sample in source.analysis.samples.values()):
        return store
    return replace(
        store,
        simulation=_dropping(source, store.simulation, "simulation"),
        replaced={
            variation.key: _dropping(variation.source, store.replaced[variation.key])
            for variation in varied
        },
        collisions=_dropping(source, store.collisions, "collision data that may be seen"),
        blind=_dropping(source, store.blind),
    )


def _dropping(source: Source, parts: list[Part], told_as: str | None = None) -> list[Part]:
    """Keep the first of an event's rows, in the order of the inputs."""
    samples = [source.analysis.samples.get(item.sample or "") for item in source.inputs]
    may_drop = np.array([bool(sample and sample.duplicates == "drop") for sample in samples])
    if not any(may_drop[part.origin.number] for part in parts):
        return parts
    events = Events.joined([part.events(with_features=False) for part in parts])
    originals, copies = _duplicates(source, events, _marks(source, events), len(events))
    # Where only the earlier row's sample allows it, that one goes.
    allowed = may_drop[events.inputs]
    is_dropped = np.zeros(len(events), bool)
    is_dropped[copies[allowed[copies]]] = True
    is_dropped[originals[allowed[originals] & ~allowed[copies]]] = True
    if told_as:
        logger.info("Dropped %s duplicate rows of the %s.", f"{is_dropped.sum():,}", told_as)
    by_part = np.split(is_dropped, np.cumsum([len(part) for part in parts[:-1]], dtype=int))
    return [replace(part, is_dropped=mask) for part, mask in zip(parts, by_part, strict=True)]


def _marks(source: Source, events: Events) -> np.ndarray:
    """Return what duplicates share. The same events may serve twice under other weights, or in both classes."""
    analysis = source.analysis
    samples = (analysis.samples.get(item.sample or "") for item in source.inputs)
    weights = (
        ((sample and sample.weight) or analysis.weight, sample and sample.inverted)
        for sample in samples
    )
    uses = [zlib.crc32(str(weight).encode()) for weight in weights]
    ids = events.ids if events.identified else np.zeros_like(events.ids)
    return mixed(events.marks, np.array(uses)[events.inputs], events.labels, ids)


def _check_files(marks: np.ndarray, origins: Origins) -> None:
    seen: dict[bytes, Input] = {}
    parts = np.split(marks, np.searchsorted(origins.numbers, np.arange(1, len(origins.inputs))))
    for item, part in zip(origins.inputs, parts, strict=True):
        if np.count_nonzero(np.diff(part)) < _LEAST_PATTERN:
            continue
        first = seen.setdefault(hashlib.sha256(part.data).digest(), item)
        if first.table.name != item.table.name:
            raise InputError(
                f"{item.table.name} holds the same events as {first.table.name}, so they would "
                "count twice. Remove one of them, or narrow the glob."
            )


def _pairs(marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row with each mark that recurs, beside each later row that has it."""
    _, firsts, which = np.unique(marks, return_index=True, return_inverse=True)
    later = np.flatnonzero(firsts[which] != np.arange(len(marks)))
    return firsts[which[later]], later


def _tied(marks: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that share their mark with another."""
    ordered = np.sort(marks)
    return np.isin(marks, ordered[1:][np.diff(ordered) == 0])


def _duplicates(
    source: Source, events: Events, marks: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return originals and their copies, as found among at `most` rows with equal `marks`."""
    origins, tied = Origins.of(source, events), np.flatnonzero(_tied(marks))
    is_collisions = bool(len(events)) and source.is_collisions(source.inputs[events.inputs[0]])
    across = np.zeros((2, 0), np.intp)
    if is_collisions and events.identified:
        # An event's number alone recurs in other runs. With the run's, it needs no features.
        has_whole_id = len(source.analysis.id_columns) > 1
        across = np.array(_pairs(events.ids if has_whole_id else marks))
        across = across[:, origins.tables(across[0]) != origins.tables(across[1])]
        tied = np.setdiff1d(tied, across[1])
        tied = tied[_tied(marks[tied])]
    if not len(tied):
        return across[0], across[1]
    suspects = tied[np.argsort(marks[tied], kind="stable")[:most]]
    equal = _equal_rows(marks, origins, suspects, events.identified, is_collisions)
    originals, copies = np.hstack([across, equal])
    return originals, copies


def _equal_rows(
    marks: np.ndarray, origins: Origins, suspects: np.ndarray, identified: bool, is_collisions: bool
) -> np.ndarray:
    """Return pairs of rows that are equal in all columns and not by chance, of shape (2, pairs)."""
    beside_suspects = np.flatnonzero(np.isin(origins.numbers, origins.numbers[suspects]))
    rows = np.union1d(suspects, np.random.default_rng(0).permutation(beside_suspects)[:_BYSTANDERS])
    whole_rows, tables, evidence = marks[rows], origins.tables(rows), np.zeros(len(rows))
    distinct = np.unique(whole_rows, return_index=True)[1]
    for column in _columns(origins, rows, marks[rows]) if len(suspects) else ():
        values = np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        if is_collisions and _only_names_the_file(values, tables):
            continue
        whole_rows = mixed(whole_rows, values)
        if not _tied(whole_rows).any():
            break
        evidence += _evidence(column, np.unique(whole_rows, return_index=True)[1])
    first, second = _pairs(whole_rows) if len(suspects) else (distinct[:0], distinct[:0])
    is_proven = identified | (evidence[first] >= _needed_evidence(len(marks)))
    entries = origins.entries[rows]
    is_one_row = (tables[first] == tables[second]) & (entries[first] == entries[second])
    return rows[np.array([first, second])[:, is_proven & ~is_one_row]]


def _only_names_the_file(values: np.ndarray, tables: np.ndarray) -> bool:
    """Tell whether a column is constant in each of several files, as a stream's number is."""
    count = len(np.unique(tables))
    return 1 < count < len(tables) and len(np.unique(mixed(values, tables))) == count


def beyond_chance(columns: np.ndarray, distinct: np.ndarray, among: int) -> np.ndarray:
    """Return a mask of the rows that none of `among` others would equal by chance.

    `columns` has the shape (columns, rows), and `distinct` picks each different row once.
    """
    evidence = sum((_evidence(column, distinct) for column in columns), np.zeros(columns.shape[1]))
    return evidence >= _needed_evidence(among)


def _needed_evidence(rows: int) -> float:
    return float(np.log(_ODDS * rows**2 / 2))


def _evidence(column: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """Return for each row −ln of the chance that another has its value in this column.

    A few rows can't show that a column is continuous, but its digits can.
    """
    values = column[distinct][np.isfinite(column[distinct])]
    chance, finite = chance_of_agreeing(values), np.nan_to_num(column, posinf=0, neginf=0)
    if chance > _MEASURED and len(np.unique(values)) == len(values):
        rounded = np.array([float(f"{value:.4g}") for value in finite])
        is_measured = ~np.isclose(finite, rounded, rtol=1e-6, atol=0)
        chances = np.where(is_measured, _MEASURED, chance)
    else:
        chances = np.full(len(column), chance)
    return -np.log(chances) * (chances < _CONTINUOUS) * (finite % 1 != 0)


def _columns(origins: Origins, rows: np.ndarray, marks: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each numeric column's values in the sorted `rows`.

    Rows of one mark can be compared only in the columns that all of their files have.
    In any other column, they hold NaN.
    """
    numbers = np.unique(origins.numbers[rows])
    tables = [origins.inputs[number].table for number in numbers]
    names_by_table = [comparable_columns(table) for table in tables]
    names = list(dict.fromkeys(chain.from_iterable(names_by_table)))
    for start in range(0, len(names), _COLUMNS_AT_ONCE):
        batch = names[start : start + _COLUMNS_AT_ONCE]
        values = np.full((len(batch), len(rows)), np.nan)
        is_read = np.zeros(values.shape, bool)
        for number, table, present in zip(numbers, tables, names_by_table, strict=True):
            positions = np.flatnonzero(origins.numbers[rows] == number)
            wanted = [name for name in batch if name in present]
            for name, column in read_rows(table, wanted, origins.entries[rows[positions]]).items():
                values[batch.index(name), positions] = column
                is_read[batch.index(name), positions] = True
        for column, has_value in zip(values, is_read, strict=True):
            yield np.where(np.isin(marks, marks[~has_value]), np.nan, column)


def comparable_columns(table: Table) -> list[str]:
    """Return the columns of numbers that describe an event, and not its place in the file."""
    return [
        name
        for name in table.columns
        if table.columns.count(name) == 1
        and (table.is_numeric(name) or table.is_jagged(name))
        and not table.is_index(name)
    ]


def read_rows(table: Table, names: list[str], entries: np.ndarray) -> dict[str, np.ndarray]:
    """Return the named columns at the sorted `entries`, with one number for each."""
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in names}
    try:
        for chunk in table.chunks(dict.fromkeys(names, "number")) if names else ():
            is_inside = (entries >= chunk.start) & (entries < chunk.start + chunk.size)
            for name in names:
                pieces[name].append(
                    _one_each(chunk.columns[name][entries[is_inside] - chunk.start])
                )
    except InputError:  # A column that the analysis doesn't use needn't be readable.
        return {}
    return {name: np.concatenate(column) for name, column in pieces.items()}


def _one_each(values: np.ndarray) -> np.ndarray:
    """A list stands as its sum, and a wide integer as its low bits, which a float holds exactly."""
    if operations.is_jagged(values):
        values = operations.reduced("sum", values)
    return np.asarray(
        values % 2**52 if values.dtype.itemsize == 8 and values.dtype.kind in "iu" else values,
        float,
    )
