"""Every reading that the score stage will make, rehearsed so that a fault shows before training.

Unless a run is unblinded, it has no reading of collision data in the signal region. So no such
event is ever counted or stored. A sideband has its own reader, which only the score stage opens.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sigsift.analysis.fit import Fit
from sigsift.analysis.schema import SIGNAL_REGION
from sigsift.ensembles.seen import LeakCheck, Seen
from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.expressions.scores import stored_parts
from sigsift.reading.blocks import BlockReader
from sigsift.reading.duplicates import check_duplicates
from sigsift.reading.reader import EventReader
from sigsift.reading.source import Source
from sigsift.reading.varied import Varied
from sigsift.scoring.tables import COLLISIONS, NOMINAL, SIMULATION, Reading
from sigsift.stats.candidates import shared_weights, variance
from sigsift.stats.fingerprints import fingerprints, mixed
from sigsift.workflow.spectra import EdgeFinder


@dataclass(frozen=True)
class Yield:
    """One sample in one region: its rows, its yield with each event counted once, and its error."""

    events: int
    total: float
    error: float


@dataclass(frozen=True)
class Survey:
    """The unvaried yields by region and sample, and what looks wrong."""

    yields: dict[str, dict[str, Yield]]
    warnings: list[str]
    edges: dict[str, list[np.ndarray]]  # of each feature, in the regions whose data are shown


def readers_of(
    source: Source, keyed: bool, unblind: bool, others: Sequence[Varied]
) -> dict[Reading, EventReader]:
    """This checks every expression. The regions of one variation follow each other, in order."""
    analysis = source.analysis
    regions = {SIGNAL_REGION: None, **analysis.control_regions}
    readers = {
        Reading(SIMULATION, name): EventReader(source, keyed, region=select)
        for name, select in regions.items()
    }
    for name, select in regions.items():
        if analysis.data_samples and (unblind or name != SIGNAL_REGION):
            readers[Reading(COLLISIONS, name)] = EventReader(source, keyed, True, region=select)
    sources = {other.key: other.source for other in others}
    for title, systematic in analysis.systematics.items():
        for side, variation in systematic.sides.items():
            own = sources.get((title, side), source)
            varied = dict.fromkeys([*(systematic.samples or analysis.samples), None], variation)
            for name, select in regions.items():
                reading = Reading(
                    SIMULATION,
                    name,
                    (title, side),
                    tuple(systematic.samples),
                    systematic.shape_only,
                )
                readers[reading] = EventReader(own, keyed, False, varied, select)
    return readers


def parts_of(reading: Reading, reader: EventReader, factors: np.ndarray) -> Iterator[Events]:
    """A variation keeps the nominal factors: rescaling it would hide its effect on the yield."""
    for part in reader.parts():
        if reading.events == SIMULATION:
            yield part.scaled(factors)
        else:  # without an id, a row's number would stand in, and it counts blind events too
            yield part if reader.has_id else replace(part, ids=part.marks.view(np.int64))


def fit_values(
    reader: EventReader, fit: Fit | None
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """What a fit's variable and its categories need of the files."""
    parts = stored_parts(fit)
    return reader.values(parts.variable), reader.values(parts.categories, as_stored=True)


def survey(
    source: Source, readers: Mapping[Reading, EventReader], nominal: Events, factors: np.ndarray
) -> Survey:
    """Read everything once. The `nominal` events have been read already."""
    yields: dict[str, dict[str, Yield]] = {}
    digests, rows = dict.fromkeys(readers, 0), dict[str, np.ndarray]()
    shown = [reading.region for reading in readers if reading.events == COLLISIONS]
    shown += [SIGNAL_REGION] if source.analysis.sideband else []
    finders = {Reading(region=region): EdgeFinder() for region in shown}
    for reading, reader in readers.items():
        parts = []
        for part in nominal.chunks() if reading == NOMINAL else parts_of(reading, reader, factors):
            marks = mixed(part.rows, fingerprints(part.features), part.weights.view(np.uint64))
            if part.variable is not None:
                marks = mixed(marks, fingerprints(part.variable[:, None]))
            digests[reading] = (digests[reading] + int(marks.sum())) % 2**64
            if reading in finders:
                finders[reading].add(part)
            if not reading.variation:
                parts.append(part.without_features())
        # Of every reading, so that a fault in the fit's variables shows before any training.
        fitted = [v for own in fit_values(reader, source.analysis.fit) for v in own.values()]
        digests[reading] = hash((digests[reading], *(own.tobytes() for own in fitted)))
        if reading.variation:
            continue
        events = Events.joined(parts)
        yields.setdefault(reading.region, {}).update(_yields(events))
        if reading != NOMINAL:
            check_duplicates(source, events)
            if reading.events == SIMULATION:
                rows[reading.region] = events.rows
    warnings = [
        *_idle_variations(digests),
        *_overlaps(rows),
        *_vetoed(source),
    ]
    edges = {reading.region: finder.edges() for reading, finder in finders.items()}
    return Survey(yields, warnings + blind_copies(source, nominal), edges)


def _yields(events: Events) -> Iterator[tuple[str, Yield]]:
    groups = events.groups
    shared = shared_weights(events.weights, groups)
    for number, name in enumerate(events.sample_names):
        own = events.samples == number
        weights = shared[own]
        error = np.sqrt(variance(weights, None if groups is None else groups[own]))
        yield name, Yield(len(weights), float(weights.sum()), float(error))


def _idle_variations(digests: Mapping[Reading, int]) -> Iterator[str]:
    moves: dict[tuple[str, str], bool] = {}
    for reading, digest in digests.items():
        if reading.variation:
            differs = digest != digests[Reading(region=reading.region)]
            moves[reading.variation] = moves.get(reading.variation, False) or differs
    for (name, side), does in moves.items():
        if not does:
            yield (
                f"The variation {side} of {name!r} changes no feature, weight or selection "
                "of any event. Columns that the file derives from a shifted one don't follow it."
            )


def _overlaps(rows: Mapping[str, np.ndarray]) -> Iterator[str]:
    for number, (name, own) in enumerate(rows.items()):
        if earlier := [repr(n) for n in list(rows)[:number] if np.isin(own, rows[n]).any()]:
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


def blind_copies(source: Source, events: Events) -> list[str]:
    """Refuse a simulated sample that is a skim or a conversion of the data in the signal region.

    Pseudo-data are drawn from the simulation, and only get a warning. They hold a lesser part of a
    sample, or hold its events repeatedly, or mix several backgrounds and leave none out.
    """
    collisions = list(filter(source.is_collisions, source.inputs))
    if not collisions:
        return []
    checks = {}
    for number, name in enumerate(events.sample_names):
        if len(rows := np.flatnonzero(events.samples == number)):
            probe = events.features[rows[:: len(rows) // 2000 + 1]]
            seen = Seen.of(events.marks[rows], events.ids[rows], probe, np.arange(len(probe)))
            checks[name] = len(rows), LeakCheck(seen, routes=False)
    drawn = [events.marks[:0]]
    for item in collisions:
        for block in BlockReader(item, source.analysis, labelled=False, keyed=False, checked=False):
            marks = fingerprints(block.features[block.passed])
            drawn.append(marks[np.isin(marks, events.marks)])
            for _, check in checks.values():
                check.add(block.features[block.passed], block.keys[block.passed])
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
