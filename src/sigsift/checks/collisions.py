"""Features that collision data don't have, and simulated samples that are collision data."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sigsift.analysis.plan import Plan
from sigsift.checks.seen import LeakCheck, Seen
from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.reading.blocks import Block, BlockReader
from sigsift.reading.normalisation import Counts
from sigsift.reading.pieces import Tally
from sigsift.reading.source import Source
from sigsift.reading.store import EventStore
from sigsift.stats.fingerprints import fingerprints


class _Extreme(NamedTuple):
    """A feature's lowest or highest value in some rows of a data sample."""

    sample: str | None
    feature: str
    value: float


def check_data_have_features(source: Source, keyed: bool) -> None:
    """Refuse a feature that a data sample lacks. This reads no event."""
    kinds = {item.layout: item for item in source.inputs if source.is_collisions(item)}
    for item in kinds.values():
        try:
            BlockReader(item, Plan(source.analysis, keyed))
        except InputError as error:
            raise InputError(
                f"The data sample {item.sample!r} can't be scored like the simulation: {error}"
            ) from error


def feature_extremes(readers: Sequence[BlockReader]) -> Tally:
    """Watch the range of each feature in the collision data, for `check_data_vary`."""

    def tally(blocks: Sequence[Block]) -> Counts:
        found: dict[Hashable, float] = {}
        for reader, block in zip(readers, blocks, strict=True):
            texts = reader.plan.analysis.features if reader.is_collisions else []
            for text, column in zip(texts, block.feature_columns, strict=False):
                values = np.where(np.isfinite(column), column, -np.inf)
                for value in (values.min(), values.max()):
                    found[_Extreme(reader.item.sample, text, float(value))] = 1
        return found

    return tally


def check_data_vary(store: EventStore) -> None:
    """Refuse a feature that never varies in a data sample.

    This looks at the rows before the selection, so it reveals nothing of the signal region.
    """
    analysis = store.plan.analysis
    # A collection's later particles may be rare, and a field may be what its selection fixes.
    # Only the first feature of a leading particle, its transverse momentum, must always vary.
    leading = {f"{name}[0]" for name in analysis.collections}
    exempt = {
        text
        for name, slot in analysis.slots.items()
        if name not in analysis.objects
        for text in slot.features[1 if name in leading else 0 :]
    }
    extremes = Counter[Any](store.counts[feature_extremes])
    stated = analysis.stated_names  # A feature may be constant in each era, as `era` itself is.
    found = {(stated[extreme.sample], extreme.feature, extreme.value) for extreme in extremes}
    values = Counter((name, feature) for name, feature, _ in found)
    for name in dict.fromkeys(stated[name] for name in analysis.data_samples):
        constant = [t for t in analysis.features if values[name, t] < 2 and t not in exempt]
        if constant:
            raise InputError(
                f"The feature {listed(map(repr, constant))} is constant or undefined throughout the "
                f"data sample {name!r}, as generator truth would be. Remove it from the features."
            )


def blind_copies(store: EventStore, events: Events) -> list[str]:
    """Refuse a simulated sample that is a skim or a conversion of the data in the signal region.

    Pseudo-data are drawn from the simulation, and only get a warning. They hold a lesser part of a
    sample, or hold its events repeatedly, or mix several backgrounds and leave none out.
    """
    if not store.plan.analysis.data_samples:
        return []
    checks = {}
    for number, name in enumerate(events.sample_names):
        if len(rows := np.flatnonzero(events.samples == number)):
            probe = events.features[rows[:: len(rows) // 2000 + 1]]
            seen = Seen.of(events.marks[rows], events.ids[rows], probe, np.arange(len(probe)))
            checks[name] = len(rows), LeakCheck(seen, routes=False)
    drawn = [events.marks[:0]]
    for data in store.signal_region_data():
        marks = fingerprints(data.features)
        drawn.append(marks[np.isin(marks, events.marks)])
        for _, check in checks.values():
            check.add(data.features, data.keys)
    shares = {name: check.copies / count for name, (count, check) in checks.items()}
    backgrounds = [events.sample_names[n] for n in np.unique(events.samples[events.labels == 0])]
    is_mixed = len(backgrounds) > 1 and all(shares[name] for name in backgrounds)
    repeats = len(np.unique(np.concatenate(drawn))) < 0.9 * sum(map(len, drawn))
    copied = [repr(name) for name, share in shares.items() if share > 0.5]
    if copied and not (is_mixed or repeats):
        raise InputError(
            f"The sample {listed(copied)} holds the very events of the collision data in the blind "
            "signal region. Give it and the data each a `select`, so that no event passes both."
        )
    if not (shared := [repr(name) for name, share in shares.items() if share]):
        return []
    return [
        f"Some events of the sample {listed(shared)} are also collision data of the signal region. "
        "Real data are then not blind: give both samples a `select` that keeps them apart. As "
        "pseudo-data they must keep their ids, or members that trained on them score them too well."
    ]
