"""Ids that would let an event leak across folds, or that tie too many rows together."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.reading.duplicates import beyond_chance
from sigsift.reading.source import Input, Source
from sigsift.stats.fingerprints import chance_of_agreeing, fingerprints, mixed
from sigsift.storage.disk_rows import chunks_of
from sigsift.tables.base import Table

_EXAMINED_ROWS = 50_000
_EXAMINED_COLUMNS = 200
_RANKED_ROWS = 2_000
_FAR = 50  # rows: past any event's candidates
_MOST_CANDIDATES = 20  # on average
_CROWD = 5  # rows with equal features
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
_ROUNDED_BITS = 15  # of float32's 24: what a conversion leaves of a derived feature
_GIVE_ID = 'Name the event number as the id or, if there is none, the entry: id = "Entry$".'


def id_warnings(source: Source, events: Events) -> Iterator[str]:
    """What looks wrong with the id, or with having none."""
    analysis = source.analysis
    head = np.arange(min(len(events), _EXAMINED_ROWS))
    owners = events.ids[head] if analysis.id else head
    features = events.features[head]
    copies = list(_copy_warnings(source, events)) if _has_continuous(features) else []
    yield from copies
    if counter := _counter_in_id(source):
        yield (
            f"The id includes {counter!r}, which looks like a candidate counter. An event's "
            "candidates then fall into different folds, and the scores are too good. Take it out "
            "of the id: rows may share one."
        )
    elif any(_neighbours_share(column, owners) for column in features.T):
        yield (
            "Neighbouring rows share the values of a feature, as an event's candidates do, but "
            "no id ties them together. They fall into different folds, and the scores are too "
            "good. Name the run and event numbers as the id, without a candidate counter."
        )
    elif parted := next(_parted_candidates(source, events), None):
        yield parted
    elif not copies and (count := _renumbered(events, bool(analysis.id))):
        yield (
            f"At least {count:,} rows repeat the features of another row, and share no id with it. "
            "If they are copies, they count twice and can leak across the folds: remove them."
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
    names = filter(table.is_numeric, table.columns)
    if any(map(_COUNTER.fullmatch, names)):
        return True
    values = _first_rows(table)
    rows = np.arange(len(values))
    return any(_neighbours_share(column, rows) for column in values.T) or any(
        grouping.shows_in(values) for grouping in _groupings(table)
    )


def candidates_id(table: Table) -> list[str]:
    """The run and event numbers that a file's candidates share, or none."""
    return next((g.id for g in _groupings(table) if g.id and g.shows_in(_first_rows(table))), [])


def names_event(column: str) -> bool:
    """Whether a column's name is that of an event number."""
    return bool(_EVENT.fullmatch(column))


@dataclass(frozen=True)
class _Grouping:
    """The event of each of a file's first rows, as `column` tells it."""

    column: str
    owners: np.ndarray
    id: list[str]  # empty where the column only counts candidates

    def shows_in(self, values: np.ndarray) -> bool:
        """Whether it ties candidates among a file's first rows, of shape (rows, columns)."""
        return _ties_candidates(self.owners[: len(values)], values[: len(self.owners)])


def _parted_candidates(source: Source, events: Events) -> Iterator[str]:
    """A warning for each sample whose largest file has candidates that the id doesn't tie."""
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
                yield (
                    f"The column {grouping.column!r} of {table.name} shows candidates: "
                    f"{len(rows):,} rows are of {len(np.unique(owners)):,} events, but no id ties "
                    "them together. They fall into different folds, and the scores are too good. "
                    f"Name {listed(grouping.id) or 'the run and event numbers'} as the id."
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
            found[name] = chunk.columns[name][:_EXAMINED_ROWS]
    return found


def _first_rows(table: Table) -> np.ndarray:
    """Numeric columns in the shape (rows, columns)."""
    names = list(filter(table.is_numeric, table.columns))[:_EXAMINED_COLUMNS]
    chunk = next(table.chunks(dict.fromkeys(names, "number")), None) if names else None
    if chunk is None:
        return np.zeros((0, 0))
    return np.array([values[:_EXAMINED_ROWS] for values in chunk.columns.values()], float).T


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
    ranks = (rankdata(np.nan_to_num(c)) / len(c) for c in values.T if _is_continuous(c))
    # Half of all pairs of unrelated rows are over 0.29 apart in rank.
    return len(tied) >= 20 and any(np.median(np.abs(r[first] - r[second])) < 0.05 for r in ranks)


def _is_continuous(values: np.ndarray) -> bool:
    values = values[np.isfinite(values)]
    return chance_of_agreeing(values[values % 1 != 0]) < 0.01


def _has_continuous(features: np.ndarray) -> bool:
    return any(map(_is_continuous, features.T))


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


def _renumbered(events: Events, has_id: bool) -> int:
    """How many of the examined rows repeat another's features, if that can't be chance."""
    rows = np.random.default_rng(0).permutation(len(events))[:_EXAMINED_ROWS]
    features = events.features[rows]
    marks = events.marks[rows]
    _, firsts, which = np.unique(marks, return_index=True, return_inverse=True)
    copies = events.ids[rows] != events.ids[rows][firsts[which]]
    if not has_id:  # equal rows then share a fold, so that two samples may well use them
        copies &= events.inputs[rows] == events.inputs[rows][firsts[which]]
    copies &= np.bincount(which)[which] < _CROWD
    if copies.sum() <= 0.002 * len(rows):
        return 0
    columns = features.T[_unrelated(features[firsts[:_RANKED_ROWS]])]
    return int(np.sum(copies & beyond_chance(columns, firsts, len(rows))))


def _unrelated(features: np.ndarray) -> np.ndarray:
    """A mask of the features that aren't an earlier one on another scale, as log(x) is."""
    ranks = rankdata(np.nan_to_num(features), axis=0) - (len(features) + 1) / 2
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-9)
    return ~np.triu(np.abs(ranks.T @ ranks) > 0.999, 1).any(0)


def _copy_warnings(source: Source, events: Events) -> Iterator[str]:
    """The two inputs with the most events in common, within a class and across the classes."""
    if events.inputs.min() == events.inputs.max():
        return
    within, across = [], []
    for marks in (events.marks, _rounded_marks(events)):
        for count, first, second in _overlaps(marks, events):
            one, other = source.inputs[first // 2], source.inputs[second // 2]
            if one is other or _weight_of(one, source) != _weight_of(other, source):
                continue
            names = one.table.name, other.table.name
            if first % 2 == second % 2:
                within.append((count, *names))
            else:
                across.append((count, *(names if first % 2 else names[::-1])))
    if within:
        count, name, other_name = max(within)
        yield (
            f"At least {count:,} rows repeat the features of another input's: {name} and "
            f"{other_name} seem to hold the same events, which then count twice. Remove the copy, "
            "or narrow the globs or the samples' selections."
        )
    if across:
        count, name, other_name = max(across)
        yield (
            f"At least {count:,} rows are both signal, in {name}, and background, in {other_name}, "
            "by their features. Take the signal out of the background, as with that sample's `select`."
        )


def _weight_of(item: Input, source: Source) -> str | None:
    sample = source.analysis.samples.get(item.sample or "")
    return (sample and sample.weight) or source.analysis.weight


def _rounded_marks(events: Events) -> np.ndarray:
    """Fingerprints that mostly survive a change in the precision of the columns."""
    marks = []
    for chunk in chunks_of(events.features):
        fractions, exponents = np.frexp(chunk)
        with np.errstate(over="ignore"):
            rounded = np.ldexp(np.round(fractions * 2**_ROUNDED_BITS), exponents - _ROUNDED_BITS)
        marks.append(fingerprints(rounded))
    return np.concatenate(marks)


def _overlaps(marks: np.ndarray, events: Events) -> Iterator[tuple[int, int, int]]:
    """How many marks two parts share, if far more than by chance. A part is 2 * input + label.

    By Cauchy and Schwarz, chance ties no more pairs of rows across two parts than the geometric
    mean of the ordered pairs that it ties within each, however discrete the features are.
    """
    ordered = np.sort(marks)
    values, repeats = np.unique(ordered[1:][ordered[1:] == ordered[:-1]], return_counts=True)
    rows = np.flatnonzero(np.isin(marks, values[repeats < _MOST_CANDIDATES]))
    if not len(rows):
        return
    parts = 2 * events.inputs[rows] + events.labels[rows]
    # An event's candidates may be equal, and that is no chance.
    once = np.unique(mixed(marks[rows], parts, events.ids[rows]), return_index=True)[1]
    places = np.searchsorted(values, marks[rows[once]]), parts[once]
    counts = sparse.csr_array((np.ones(len(once)), places))
    inner = (counts * counts).sum(0) - counts.sum(0) + 2  # with one pair more than those found
    shared = sparse.triu(counts.sign().T @ counts.sign(), 1, "coo")
    beyond = shared.data > 5 * np.sqrt(inner[shared.row] * inner[shared.col]) + 10
    for at in np.flatnonzero(beyond):
        yield int(shared.data[at]), int(shared.row[at]), int(shared.col[at])
