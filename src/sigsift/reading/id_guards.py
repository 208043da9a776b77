"""Ids that would let an event leak across folds, or that tie too many rows together."""

import re
from collections.abc import Iterator

import numpy as np

from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.reading.duplicates import beyond_chance
from sigsift.reading.source import Source
from sigsift.stats.fingerprints import mixed
from sigsift.tables.base import Table

_EXAMINED_ROWS = 50_000
_EXAMINED_COLUMNS = 200
_FAR = 50  # rows: past any event's candidates
_MOST_CANDIDATES = 20  # on average
_CROWD = 5  # rows with equal features
_COUNTER = re.compile(
    r"_*(n|i|idx|index)?_?cand(idate)?_?(i|id|idx|index|no|nr|num|number)?_*", re.I
)
_GIVE_ID = 'Name the event number as the id or, if there is none, the entry: id = "Entry$".'


def id_warnings(source: Source, events: Events) -> Iterator[str]:
    """What looks wrong with the id, or with having none."""
    analysis = source.analysis
    head = np.arange(min(len(events), _EXAMINED_ROWS))
    owners = events.ids[head] if analysis.id else head
    if counter := _counter_in_id(source):
        yield (
            f"The id includes {counter!r}, which looks like a candidate counter. An event's "
            "candidates then fall into different folds, and the scores are too good. Take it out "
            "of the id: rows may share one."
        )
    elif any(_neighbours_share(column, owners) for column in events.features[head].T):
        yield (
            "Neighbouring rows share the values of a feature, as an event's candidates do, but "
            "no id ties them together. They fall into different folds, and the scores are too "
            "good. Name the run and event numbers as the id, without a candidate counter."
        )
    elif analysis.id and (count := _renumbered(events)):
        yield (
            f"At least {count:,} rows repeat the features of another row under a different id. If "
            "they are copies, they count twice and leak across the folds: remove them."
        )
    if (groups := events.groups) is None:
        return
    count = len(np.unique(groups))
    if len(events) > _MOST_CANDIDATES * count:
        yield (
            f"The id {listed(analysis.id)} makes {count:,} events of {len(events):,} rows. Rows "
            "that share an id count as one event in folds and errors, so check that it is whole."
        )
    elif (spread := len(np.unique(mixed(groups, events.inputs))) - count) > 0:
        yield (
            f"An id recurs in another file of its sample {spread:,} times. Such rows count as one "
            "event in folds and errors. If the numbering restarts in each file, add the run to "
            'the id, or use id = "Entry$".'
        )


def crowding_warnings(events: Events, may_refuse: bool) -> Iterator[str]:
    """Where a hash of the features decides the fold, no member has seen the values that it scores."""
    _, which, counts = np.unique(events.keys, return_inverse=True, return_counts=True)
    share = max(np.mean(counts[which[events.labels == side]] >= _CROWD) for side in (False, True))
    text = (
        f"There is no id, so the features decide the fold, but {share:.0%} of one class's rows "
        f"have the very features of several others. No member would see such values before it "
        f"scores them. {_GIVE_ID}"
    )
    if share > 0.5 and may_refuse:
        raise InputError(text)
    if share > 0.05:
        yield text


def looks_like_candidates(table: Table) -> bool:
    """Whether a file seems to have several rows for an event."""
    names = [name for name in table.columns if table.is_numeric(name)]
    if any(map(_COUNTER.fullmatch, names)):
        return True
    chunk = next(table.chunks(dict.fromkeys(names[:_EXAMINED_COLUMNS], "number")), None)
    if chunk is None:
        return False
    rows = np.arange(chunk.size)
    return any(_neighbours_share(values.astype(float), rows) for values in chunk.columns.values())


def _neighbours_share(values: np.ndarray, owners: np.ndarray) -> bool:
    """Whether rows of different owners repeat their neighbour far more often than a distant row.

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


def _counter_in_id(source: Source) -> str | None:
    """By its name, or as a column that counts up anew within each of many small events."""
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
        small = len(firsts) < chunk.size <= _MOST_CANDIDATES * len(firsts)
        if small and values.max() < 1000 and np.mean(np.isin(values[firsts], (0, 1))) > 0.9:
            counts_up = (np.diff(values) == 1) & (np.diff(rest) == 0)
            if counts_up.sum() > (chunk.size - len(firsts)) / 2:
                return name
    return None


def _renumbered(events: Events) -> int:
    """How many of the examined rows repeat another's features, if that can't be chance."""
    rows = np.random.default_rng(0).permutation(len(events))[:_EXAMINED_ROWS]
    features = events.features[rows]
    marks = events.marks[rows]
    _, firsts, which = np.unique(marks, return_index=True, return_inverse=True)
    copies = events.ids[rows] != events.ids[rows][firsts[which]]
    copies &= np.bincount(which)[which] < _CROWD
    if copies.sum() <= 0.002 * len(rows):
        return 0
    return int(np.sum(copies & beyond_chance(features.T, firsts, len(rows))))
