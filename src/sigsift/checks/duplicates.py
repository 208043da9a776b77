"""Events that were read twice, told from candidates and from rows that are equal by chance.

A duplicate equals another row in every column of its file, and not only in the features.
Without an id that isn't proof, since a few small integers often coincide. Its values must
then be too rare for chance, or its whole file must repeat another.
"""

import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.expressions import operations
from sigsift.reading.source import Input, Source
from sigsift.stats.fingerprints import chance_of_agreeing, mixed

_SUSPECTS = 20_000  # rows that are read again, at most
_BYSTANDERS = 2_000  # further rows, which show how rare a value is
_COLUMNS_AT_ONCE = 40
_ODDS = 1e4  # against chance giving even one such pair
_CONTINUOUS = 0.01  # the greatest chance that two rows agree in a column that counts as evidence
_LEAST_PATTERN = 20  # changes from row to row, for equal files to be no coincidence


@dataclass(frozen=True)
class Origins:
    """Each row's input, by its position in `inputs`, and its entry there."""

    inputs: list[Input]
    numbers: np.ndarray
    entries: np.ndarray

    @classmethod
    def of(cls, source: Source, events: Events) -> Self:
        """Where events that were read from `source` stand."""
        return cls(source.inputs, events.inputs, events.entries)

    def place(self, row: int) -> str:
        """Where a user finds a row."""
        return self.inputs[self.numbers[row]].table.place(int(self.entries[row]))


def check_duplicates(source: Source, events: Events) -> None:
    """Refuse a repeated file or row. The events need no features."""
    analysis, origins = source.analysis, Origins.of(source, events)
    if source.is_higgsml and events.identified and (pair := next(_pairs(events.ids), None)):
        raise InputError(
            f"Duplicate id: {listed(analysis.id)} {events.ids[pair[0]]} is in "
            f"{origins.place(pair[0])} and in {origins.place(pair[1])}. Remove one of them."
        )
    # The same events may serve twice under other weights, or in both classes.
    uses = [
        zlib.crc32(str(sample and sample.weight or analysis.weight).encode())
        for sample in (analysis.samples.get(item.sample or "") for item in origins.inputs)
    ]
    ids = events.ids if events.identified else np.zeros_like(events.ids)
    marks = mixed(events.marks, np.array(uses)[origins.numbers], events.labels, ids)
    _check_files(marks, origins)
    if pair := next(_equal_rows(marks, origins, events.identified), None):
        raise InputError(
            f"Duplicate event: {origins.place(pair[0])} and {origins.place(pair[1])} are equal in "
            "every column, so it would count twice. Remove the repeated rows or file."
        )


def _check_files(marks: np.ndarray, origins: Origins) -> None:
    seen: dict[bytes, Input] = {}
    parts = np.split(marks, np.searchsorted(origins.numbers, np.arange(1, len(origins.inputs))))
    for item, own in zip(origins.inputs, parts, strict=True):
        if np.count_nonzero(np.diff(own)) < _LEAST_PATTERN:
            continue
        first = seen.setdefault(hashlib.sha256(own.data).digest(), item)
        if first.table.name != item.table.name:
            raise InputError(
                f"{item.table.name} holds the same events as {first.table.name}, so they would "
                "count twice. Remove one of them, or narrow the glob."
            )


def _pairs(marks: np.ndarray) -> Iterator[tuple[int, int]]:
    """Neighbours among the rows that share a mark."""
    order = np.argsort(marks, kind="stable")
    for at in np.flatnonzero(np.diff(marks[order]) == 0):
        yield int(order[at]), int(order[at + 1])


def _tied(marks: np.ndarray) -> np.ndarray:
    """A mask of the rows that share their mark with another."""
    ordered = np.sort(marks)
    return np.isin(marks, ordered[1:][np.diff(ordered) == 0])


def _equal_rows(marks: np.ndarray, origins: Origins, identified: bool) -> Iterator[tuple[int, int]]:
    """Pairs of rows that are equal in all columns, and not by chance."""
    tied = np.flatnonzero(_tied(marks))
    if not len(tied):
        return
    suspects = tied[np.argsort(marks[tied], kind="stable")[:_SUSPECTS]]
    others = np.random.default_rng(0).permutation(len(marks))[:_BYSTANDERS]
    rows = np.union1d(suspects, others)
    own, columns = marks[rows], []
    for column in _columns(origins, rows):
        own = mixed(own, np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64))
        if not _tied(own).any():
            return
        columns.append(column)
    distinct = np.unique(own, return_index=True)[1]
    proven = identified | beyond_chance(np.reshape(columns, (-1, len(rows))), distinct, len(marks))
    for first, second in _pairs(own):
        pair = int(rows[first]), int(rows[second])
        # Two samples may select one and the same row.
        if proven[first] and not _same_row(origins, *pair):
            yield pair


def beyond_chance(columns: np.ndarray, distinct: np.ndarray, among: int) -> np.ndarray:
    """A mask of the rows that none of `among` others would equal by chance.

    `columns` has the shape (columns, rows), and `distinct` picks each different row once.
    """
    evidence = np.zeros(columns.shape[1])
    for column in columns:
        own = column[distinct]
        if (chance := chance_of_agreeing(own[np.isfinite(own)])) < _CONTINUOUS:
            evidence -= np.log(chance) * (np.nan_to_num(column) % 1 != 0)
    return evidence >= np.log(_ODDS * among**2 / 2)


def _same_row(origins: Origins, first: int, second: int) -> bool:
    one, other = (origins.inputs[origins.numbers[row]].table for row in (first, second))
    return one.name == other.name and origins.entries[first] == origins.entries[second]


def _columns(origins: Origins, rows: np.ndarray) -> Iterator[np.ndarray]:
    """The values in sorted `rows` of each numeric column that their files have in common."""
    numbers = np.unique(origins.numbers[rows])
    tables = [origins.inputs[number].table for number in numbers]
    names = [
        name
        for name in tables[0].columns
        if all(
            table.columns.count(name) == 1
            and (table.is_numeric(name) or table.is_jagged(name))
            and not table.is_index(name)
            for table in tables
        )
    ]
    for start in range(0, len(names), _COLUMNS_AT_ONCE):
        batch, parts = names[start : start + _COLUMNS_AT_ONCE], []
        try:
            for number, table in zip(numbers, tables, strict=True):
                entries = origins.entries[rows[origins.numbers[rows] == number]]
                for chunk in table.chunks(dict.fromkeys(batch, "number")):
                    own = entries[(entries >= chunk.start) & (entries < chunk.start + chunk.size)]
                    parts.append([_one_each(chunk.columns[n][own - chunk.start]) for n in batch])
        except InputError:  # a column that the analysis doesn't use needn't be readable
            continue
        yield from np.concatenate(parts, axis=1)


def _one_each(values: np.ndarray) -> np.ndarray:
    """A list stands as its sum, and a wide integer as its low bits, which a float holds exactly."""
    if operations.is_jagged(values):
        values = operations.reduced("sum", values)
    return np.asarray(
        values % 2**52 if values.dtype.itemsize == 8 and values.dtype.kind in "iu" else values,
        float,
    )
