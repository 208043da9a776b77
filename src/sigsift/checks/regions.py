"""Regions that overlap or hold an event twice, and variations that change nothing."""

from collections.abc import Iterator, Sequence

import numpy as np

from sigsift.analysis.plan import Side
from sigsift.checks.duplicates import check_duplicates
from sigsift.errors import listed
from sigsift.reading.blocks import DECORRELATED, FIT_CONDITION, FIT_VARIABLE
from sigsift.reading.parts import REGIONS, Part
from sigsift.reading.source import Source
from sigsift.reading.store import EventStore
from sigsift.stats.fingerprints import fingerprints, mixed

_FITTED = (DECORRELATED, FIT_VARIABLE, FIT_CONDITION)


def region_warnings(store: EventStore) -> list[str]:
    """Refuse duplicates in a control region or in the data that are shown, and return the warnings."""
    plan = store.plan
    for number, region in enumerate(plan.regions):
        if number:
            check_duplicates(store.source, store.region(number))
        if region in plan.regions_with_data:
            check_duplicates(store.source, store.region(number, collisions=True))
    idle = [
        f"{side} changes no feature, weight or selection of any event. Columns that the file "
        "derives from a shifted one don't follow it."
        for side in plan.sides
        if side.direction in ("up", "down") and not _has_effect(store, side)
    ]
    return [*idle, *_sizes_like_factors(store.source), *_overlaps(store), *_vetoed(store.source)]


def _has_effect(store: EventStore, side: Side) -> bool:
    if not side.variation.has_inputs:
        return store.has_effect(side.key)
    varied = store.parts_under(side.key)
    samples = {part.origin.sample for part in varied}
    nominal = [part for part in store.simulation if part.origin.sample in samples]
    return _digest(varied, side) != _digest(nominal, None)


def _digest(parts: Sequence[Part], side: Side | None) -> int:
    """Return a sum over the selected rows, which tells other rows, features, weights or regions."""
    key, total = side.key if side else None, 0
    for part in parts:
        events = part.events(key)
        regions = part.column(REGIONS, key)
        values = [part.column(name, key) for name in part.nominal if name.startswith(_FITTED)]
        numbers = np.column_stack([events.features, *values])
        marks = mixed(
            events.rows, fingerprints(numbers), events.weights.view(np.uint64), *regions.T
        )
        total += int(marks[regions.any(axis=1)].sum())
    return total % 2**64


def _sizes_like_factors(source: Source) -> list[str]:
    """Combine writes a normalisation of 5% as 1.05."""
    warnings = []
    for name, systematic in source.analysis.systematics.items():
        stated = systematic.size
        for size in stated.values() if isinstance(stated, dict) else [stated or 0]:
            if 1 < size < 1.5:
                warnings.append(
                    f"The size {size:g} of {name!r} means {size:.0%}. For {size - 1:.1%}, write {size - 1:.4g}."
                )
    return warnings


def _overlaps(store: EventStore) -> Iterator[str]:
    names = store.plan.regions
    if len(names) < 3:  # no control region holds an event of the signal region
        return
    flags = (part.column(REGIONS).astype(np.float32) for part in store.simulation)
    shared = np.sum([matrix.T @ matrix for matrix in flags], axis=0)
    for number, name in enumerate(names):
        if earlier := [repr(names[other]) for other in np.flatnonzero(shared[number, :number])]:
            yield (
                f"The region {name!r} overlaps {listed(earlier)}. A workspace counts an event only "
                "in the first region that it passes, with any validation regions last."
            )


def _vetoed(source: Source) -> Iterator[str]:
    analysis = source.analysis
    earlier = [cut.text for cut in source.vetoes if cut != analysis.cut(analysis.select)]
    for select in dict.fromkeys(earlier):
        if analysis.regions:
            which = f"the events with {select}" if select else "every event"
            which += ", as it was defined then," if select == analysis.select else ""
            yield (
                f"The control regions leave out {which} too, since an earlier run kept those "
                "collision data blind."
            )
