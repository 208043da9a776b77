"""Analyses that count the same collision events, and so can't be combined."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from sigsift.analysis.plan import Plan
from sigsift.analysis.schema import ENTRY
from sigsift.checks.duplicates import comparable_columns, read_rows
from sigsift.errors import InputError
from sigsift.reading.blocks import BlockReader
from sigsift.reading.source import Source
from sigsift.stats.fingerprints import fingerprints, mixed
from sigsift.tables.base import Table
from sigsift.tables.identity import have_same_content

_TELLING_COLUMNS = 3  # continuous ones that two events share only if they are one event
_TRIED_COLUMNS = 40


@dataclass(frozen=True)
class Counted:
    """The `entries` of one table of collision data that a fit's regions take, blind ones too."""

    table: Table
    entries: np.ndarray
    id: tuple[str, ...]


def counted_events(source: Source) -> list[Counted]:
    """Read which rows of its collision data an analysis fits."""
    analysis = source.analysis
    validation = analysis.fit.validation if analysis.fit else []
    regions = {name: cut for name, cut in analysis.regions.items() if name not in validation}
    plan = Plan(analysis.for_a_fit_alone([ENTRY]), control_regions=regions)
    found = []
    for item in filter(source.is_collisions, source.inputs):
        entries = [block.entries[block.passed] for block in BlockReader(item, plan)]
        found.append(Counted(item.table, np.concatenate(entries), tuple(analysis.id_columns)))
    return [counted for counted in found if len(counted.entries)]


def check_no_overlap(by_input: Mapping[str, list[Counted]]) -> None:
    """Refuse two inputs that share an event. The message tells no count, which may be blind."""
    for (first, ones), (second, others) in combinations(by_input.items(), 2):
        for one, other in product(ones, others):
            if _share_events(one, other):
                files = " and ".join(dict.fromkeys([one.table.name, other.table.name]))
                raise InputError(
                    f"{first} and {second} count the same collision events, in {files}, so their "
                    "combination would count them twice. Make their regions exclude each other."
                )


def _share_events(one: Counted, other: Counted) -> bool:
    """In one file, the entry tells an event. Across files, its id and its measured values do."""
    a, b = one.table, other.table
    if a.address[1] == b.address[1] and a.path and b.path and have_same_content(a.path, b.path):
        return bool(np.isin(one.entries, other.entries).any())
    ids = list(one.id) if one.id == other.id else []
    names = [name for name in comparable_columns(a) if name in comparable_columns(b)]
    names = list(dict.fromkeys([*ids, *names]))[: len(ids) + _TRIED_COLUMNS]
    ones, others = (read_rows(counted.table, names, counted.entries) for counted in (one, other))
    measured = [
        name for name in names if name in ones.keys() & others.keys() and _is_measured(ones[name])
    ][:_TELLING_COLUMNS]
    if not ids and len(measured) < 2:
        return False

    def marks(columns: dict[str, np.ndarray], count: int) -> np.ndarray:
        values = np.array([columns[name] for name in measured], np.float32).reshape(-1, count).T
        return mixed(fingerprints(values), *(columns[name].astype(np.int64) for name in ids))

    return bool(np.isin(marks(ones, len(one.entries)), marks(others, len(other.entries))).any())


def _is_measured(values: np.ndarray) -> bool:
    return bool(np.mean(values % 1 != 0) > 0.9 and len(np.unique(values)) > 0.9 * len(values))
