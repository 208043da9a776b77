"""Signs that a file has several rows for an event."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from sigsift.checks.faults import Fault, Finding
from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.reading.source import Source
from sigsift.stats.fingerprints import chance_of_agreeing, mixed
from sigsift.tables.base import Table

EXAMINED_ROWS = 50_000
MOST_CANDIDATES = 20  # on average
_EXAMINED_COLUMNS = 200
_FAR = 50  # rows: past any event's candidates
_COUNTER = re.compile(
    r"_*(n|i|idx|index)?_?cand(idate)?_?(i|id|idx|index|no|nr|num|number)?_*", re.I
)
_TOTAL = re.compile(r"_*(n|num|tot|total)_?cand(idate)?s?_*", re.I)
_NUMBER = "_?(id|idx|index|n|no|nr|num|number)"
_EVENT = re.compile(
    rf"(.*[\W_])?[in]?(event|evt)_*|i?ev|.*(event|evt){_NUMBER}_*|(ev|collision){_NUMBER}", re.I
)
_RUN = re.compile(
    rf"(.*[\W_])?(experiment|run|lumi(nosity)?_?(block|section)?)({_NUMBER})?_*", re.I
)


def looks_like_candidates(table: Table) -> bool:
    """Tell whether a file seems to have several rows for an event."""
    names = filter(table.is_numeric, table.columns)
    if any(map(_COUNTER.fullmatch, names)):
        return True
    values = _first_rows(table)
    rows = np.arange(len(values))
    return any(neighbours_share(column, rows) for column in values.T) or any(
        grouping.shows_in(values) for grouping in _groupings(table)
    )


def candidates_id(table: Table) -> list[str]:
    """Return the run and event numbers that a file's candidates share, or none."""
    return next((g.id for g in _groupings(table) if g.id and g.shows_in(_first_rows(table))), [])


def names_event(column: str) -> bool:
    """Tell whether a column's name is that of an event number."""
    return bool(_EVENT.fullmatch(column))


@dataclass(frozen=True)
class _Grouping:
    """The event of each of a file's first rows, as `column` tells it."""

    column: str
    owners: np.ndarray
    id: list[str]  # empty where the column only counts candidates

    def shows_in(self, values: np.ndarray) -> bool:
        """Tell whether it ties candidates among a file's first rows, of shape (rows, columns)."""
        return _ties_candidates(self.owners[: len(values)], values[: len(self.owners)])


def parted_candidates(source: Source, events: Events) -> Iterator[Finding]:
    """Yield a warning for each sample whose largest file has candidates that the id doesn't tie."""
    analysis = source.analysis
    if analysis.has_candidates and (
        any(map(names_event, analysis.id)) or events.groups is not None
    ):
        return
    largest = (
        np.bincount(events.inputs[events.samples == s]).argmax() for s in np.unique(events.samples)
    )
    for number in dict.fromkeys(largest):
        table = source.inputs[number].table
        for grouping in _groupings(table):
            rows = np.flatnonzero(
                (events.inputs == number) & (events.entries < len(grouping.owners))
            )
            owners = grouping.owners[events.entries[rows]]
            if _ties_candidates(owners, events.features[rows]):
                yield Fault(
                    "candidates",
                    f"The column {grouping.column!r} of {table.name} shows candidates: "
                    f"{len(rows):,} rows are of {len(np.unique(owners)):,} events, but no id ties "
                    "them together. They fall into different folds, and the scores are too good. "
                    f"Name {listed(grouping.id) or 'the run and event numbers'} as the id.",
                )


def _groupings(table: Table) -> Iterator[_Grouping]:
    """Names must decide, since by its values a skim's lumi block is just like an event number."""
    numeric = list(filter(table.is_numeric, table.columns))
    for name, values in _whole_numbers(table, list(filter(names_event, numeric))).items():
        runs = _whole_numbers(table, list(filter(_RUN.fullmatch, numeric)))
        if len(values) < _FAR * len(np.unique(owners := mixed(*runs.values(), values))):
            yield _Grouping(name, owners, [*runs, name])
    counters = [name for name in numeric if _COUNTER.fullmatch(name) or _TOTAL.fullmatch(name)]
    for name, values in _whole_numbers(table, counters).items():
        if (starts := _event_starts(values)) is not None:
            yield _Grouping(name, np.cumsum(starts), [])


def _whole_numbers(table: Table, names: list[str]) -> dict[str, np.ndarray]:
    """The first rows of those columns that hold exact whole numbers."""
    found = {}
    for name in names:
        try:
            chunk = next(table.chunks({name: "integer"}), None)
        except InputError:  # a column that the analysis doesn't use needn't be readable
            continue
        if chunk and chunk.size and not chunk.start:
            found[name] = chunk.columns[name][:EXAMINED_ROWS]
    return found


def _first_rows(table: Table) -> np.ndarray:
    """Numeric columns in the shape (rows, columns)."""
    names = list(filter(table.is_numeric, table.columns))[:_EXAMINED_COLUMNS]
    chunk = next(table.chunks(dict.fromkeys(names, "number")), None) if names else None
    if chunk is None:
        return np.zeros((0, 0))
    return np.array([values[:EXAMINED_ROWS] for values in chunk.columns.values()], float).T


def _event_starts(values: np.ndarray) -> np.ndarray | None:
    """A mask of each event's first row, if a column numbers its candidates or gives their total.

    A mere count beside an event's best candidate fits either pattern no better than when shuffled.
    """
    shuffled = np.random.default_rng(0).permutation(values)
    for pattern in (_as_counter, _as_total):
        starts, misfits = pattern(values)
        if 4 * misfits + 5 < pattern(shuffled)[1]:
            return starts
    return None


def _as_counter(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Where events start if the values run 0 1 2 0 0 1, and how many rows don't fit that."""
    steps = np.diff(values, prepend=values[0])
    return steps <= 0, int(np.sum((values > values.min()) & (steps <= 0)))


def _as_total(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Where events start if the values run 3 3 3 1 2 2, and how many stretches don't fit that."""
    firsts = np.flatnonzero(np.diff(values, prepend=values[0] - 1))
    lengths, sizes = np.diff(firsts, append=len(values)), np.maximum(values, 1)
    starts = (np.arange(len(values)) - firsts.repeat(lengths)) % sizes == 0
    return starts, int(np.count_nonzero(lengths % sizes[firsts]))


def _ties_candidates(owners: np.ndarray, values: np.ndarray) -> bool:
    """Whether rows of one owner are neighbours, or alike in a column of `values` (rows, columns).

    They are neither where an event number merely restarts, as in a file of merged jobs.
    """
    order = np.argsort(owners, kind="stable")
    tied = np.flatnonzero(owners[order][1:] == owners[order][:-1])
    first, second = order[tied], order[tied + 1]
    if len(tied) <= 0.002 * len(owners) + 2:
        return False
    if np.mean(second - first == 1) > 0.5:
        return True
    ranks = (rankdata(np.nan_to_num(c)) / len(c) for c in values.T if is_continuous(c))
    # Half of all pairs of unrelated rows are over 0.29 apart in rank.
    return len(tied) >= 20 and any(np.median(np.abs(r[first] - r[second])) < 0.05 for r in ranks)


def is_continuous(values: np.ndarray) -> bool:
    """Tell whether two rows hardly ever agree in a column by chance."""
    values = values[np.isfinite(values)]
    return chance_of_agreeing(values[values % 1 != 0]) < 0.01


def neighbours_share(values: np.ndarray, owners: np.ndarray) -> bool:
    """Tell whether rows of different owners repeat their neighbour far more often than a distant row.

    A constant of a run or a file repeats in distant rows too, and a sorted column only rises.
    """
    if len(values) < 2 * _FAR or not np.any(np.abs(values - np.round(values)) > 0):
        return False
    steps = np.diff(values)
    if min(np.sum(steps > 0), np.sum(steps < 0)) < len(values) / (2 * _FAR):
        return False
    near = np.sum((steps == 0) & (owners[1:] != owners[:-1]))
    far = np.sum(values[_FAR:] == values[:-_FAR])
    return bool(near > 5 * far + 10 + 0.01 * len(values))


def counter_in_id(source: Source) -> str | None:
    """Find a candidate counter in the id, by its name or because it counts up anew within many small events."""
    names = source.analysis.id_columns
    if named := next(filter(_COUNTER.fullmatch, names), None):
        return named
    table = next(i.table for i in source.inputs if not source.is_collisions(i))
    chunk = (
        next(table.chunks({table.need(n): "integer" for n in names}), None) if names[1:] else None
    )
    if chunk is None:
        return None
    for name, values in chunk.columns.items():
        rest = mixed(*(other for key, other in chunk.columns.items() if key != name))
        _, firsts = np.unique(rest, return_index=True)
        small = len(firsts) < chunk.size <= MOST_CANDIDATES * len(firsts)
        if small and values.max() < 1000 and np.mean(np.isin(values[firsts], (0, 1))) > 0.9:
            counts_up = (np.diff(values) == 1) & (np.diff(rest) == 0)
            if counts_up.sum() > (chunk.size - len(firsts)) / 2:
                return name
    return None
