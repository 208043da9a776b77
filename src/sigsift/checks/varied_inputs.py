"""What can go wrong with a variation from other trees or files: folds, blinding, normalisation."""

from collections.abc import Iterator, Sequence

import numpy as np

from sigsift.analysis.schema import Analysis
from sigsift.checks.collisions import blind_copies
from sigsift.checks.duplicates import check_duplicates
from sigsift.checks.faults import Fault, Finding
from sigsift.checks.seen import LeakCheck, Seen
from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.expressions.scores import uses_score
from sigsift.reading.classes import untrained
from sigsift.reading.source import Source
from sigsift.reading.store import EventStore
from sigsift.reading.varied import Varied, trees_of
from sigsift.tables.base import Table

_FAR_OFF = 1.5  # as a factor on a yield
_LEAST_EVENTS = 20
_LEAST_MATCHED = 0.1  # of a varied tree's events, the share that the nominal selection has too
_TOO_GOOD = "members that trained on the originals score them, and the variation comes out wrong"


def varied_warnings(
    store: EventStore, variations: Sequence[Varied], nominal: Events, trained: Events
) -> Iterator[Finding]:
    """Examine each one's signal region, and refuse duplicates and blind events there.

    `nominal` is the store's signal region, and `trained` the part of it that members learn from.
    """
    if not variations:
        return
    source = store.source
    seen = Seen.of_features(trained.features, trained.marks, _ties(trained, source.analysis))
    for varied in variations:
        yield from _nominal_friends(varied, source)
        try:
            events = store.signal_region(varied.key)
            check_duplicates(varied.source, events)
            copies = blind_copies(store, events)
        except InputError as error:
            raise InputError(f"{varied} can't be used: {error}") from error
        yield from (f"{varied}: {text}" for text in copies)
        if store.plan.has_classifier:
            yield from _leaks(varied, source, events, trained, seen)
        yield from _misplaced(varied, source)
        if not varied.side.shape_only:
            yield from _far_off(varied, events, nominal)


def _leaks(
    varied: Varied, source: Source, events: Events, trained: Events, seen: Seen
) -> Iterator[Finding]:
    """Find copies of training events that nothing ties to their originals, and so to their folds."""
    analysis = source.analysis
    if set(varied.samples) <= set(left_out := untrained(analysis)):
        return
    events, check = events.without_samples(left_out), LeakCheck(seen, routes=True)
    for part in events.chunks():
        check.add(part.features, _ties(part, analysis))
    is_tree = varied.is_of_own_files(source) and len(events) >= _LEAST_EVENTS
    is_renumbered = events.identified and np.isin(events.ids, trained.ids).mean() < _LEAST_MATCHED
    if (is_tree and is_renumbered) or check.faults():
        way_out = "Keep each event's id in its varied copies"
        tie = "under other ids"
        if not analysis.has_candidates:
            way_out = "Name the event number as the id, or state the variation by `columns`"
            tie = "in other rows, and the id is Entry$" if analysis.id else "and there is no id"
        text = f"{varied} seems to hold copies of training events {tie}. So {_TOO_GOOD}. {way_out}."
        # A fit of another variable is right whichever member scores an event.
        yield Fault("copies", text) if analysis.fit is None or uses_score(analysis.fit) else text
    elif not analysis.has_candidates:
        tie = "no id ties a varied event to its original. If they are copies of training events,"
        if analysis.id:
            tie = "Entry$ ties a varied event to its original only if their rows line up. Where they don't,"
        yield (
            f"{varied} reads other trees or files, but {tie} {_TOO_GOOD}. Name the event number "
            "as the id."
        )


def _ties(events: Events, analysis: Analysis) -> np.ndarray:
    """Return what gives a copy its original's fold: the id, or else only the very same features."""
    return events.ids if analysis.id else events.marks.view(np.int64)


def _misplaced(varied: Varied, source: Source) -> Iterator[Finding]:
    inputs = varied.inputs_in(varied.source)
    if trees_of(inputs) == trees_of(varied.inputs_in(source)):
        return
    if trees_of(inputs) <= trees_of(i for i in source.inputs if not source.is_collisions(i)):
        yield Fault(
            "varied_is_nominal",
            f"{varied} reads {listed((item.table.name for item in inputs), 3)}, whose events are "
            "also counted as nominal. If a sample's glob took them in, narrow it.",
        )


def _nominal_friends(varied: Varied, source: Source) -> Iterator[Finding]:
    """A friend of nominal rows can serve only the same events in the same order."""
    owners = {f.address: item.table for item in source.inputs for f in item.table.friends}
    way_out = "friends of its own, with {tree} or {folder} in their names"
    borrowed = []
    for table in (item.table for item in varied.inputs_in(varied.source)):
        for friend in table.friends:
            if (owner := owners.get(friend.address, table)).address == table.address:
                continue
            if not all(
                np.array_equal(_ids(table, n), _ids(owner, n)) for n in source.analysis.id_columns
            ):
                raise InputError(
                    f"{varied} reads {table.name} beside {friend.name}, the friend of {owner.name}, "
                    f"whose rows have other ids. Give it {way_out}."
                )
            borrowed.append(friend.name)
    if borrowed:
        yield (
            f"{varied} reads the nominal `friends` ({listed(borrowed, 3)}). Their columns aren't "
            f"varied, and are right only if the rows line up. Otherwise give it {way_out}."
        )


def _ids(table: Table, name: str) -> np.ndarray:
    column = table.need(name)
    chunks = table.filled_chunks({column: "integer"})
    return np.concatenate(
        [np.zeros(0, np.int64), *(chunk.columns[column].astype(np.int64) for chunk in chunks)]
    )


def _far_off(varied: Varied, events: Events, nominal: Events) -> Iterator[Finding]:
    """Files that are normalised wrongly, or that lack events, look like a huge uncertainty."""
    yields, counts = (
        events.yields,
        np.bincount(nominal.samples, minlength=len(nominal.sample_names)),
    )
    for (name, total), count in zip(nominal.yields.items(), counts, strict=True):
        if not varied.side.varies(name) or count < _LEAST_EVENTS or not total:
            continue
        if not 1 / _FAR_OFF < yields[name] / total < _FAR_OFF:
            yield (
                f"{varied} takes the yield of {name!r} from {total:.6g} to {yields[name]:.6g}. "
                "Check that its events are whole and normalised alike, or make it shape_only."
            )
