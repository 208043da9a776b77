"""Ids that would let an event leak across folds, or that tie too many rows together."""

from collections.abc import Iterator

import numpy as np

from sigsift.checks.candidates import (
    EXAMINED_ROWS,
    MOST_CANDIDATES,
    counter_in_id,
    is_continuous,
    neighbours_share,
    parted_candidates,
)
from sigsift.checks.copies import CROWD, copy_warnings, renumbered
from sigsift.checks.faults import Fault, Finding
from sigsift.errors import listed
from sigsift.events import Events
from sigsift.reading.source import Source
from sigsift.stats.fingerprints import mixed

_GIVE_ID = 'Name the event number as the id or, if there is none, the entry: id = "Entry$".'


def id_warnings(source: Source, events: Events) -> Iterator[Finding]:
    """Yield what looks wrong with the id, or with having none."""
    analysis = source.analysis
    head = np.arange(min(len(events), EXAMINED_ROWS))
    owners = events.ids[head] if analysis.id else head
    features = events.features[head]
    copies = list(copy_warnings(source, events)) if any(map(is_continuous, features.T)) else []
    yield from copies
    if counter := counter_in_id(source):
        yield Fault(
            "candidates",
            f"The id includes {counter!r}, which looks like a candidate counter. An event's "
            "candidates then fall into different folds, and the scores are too good. Take it out "
            "of the id: rows may share one.",
        )
    elif any(neighbours_share(column, owners) for column in features.T):
        yield Fault(
            "candidates",
            "Neighbouring rows share the values of a feature, as an event's candidates do, but "
            "no id ties them together. They fall into different folds, and the scores are too "
            "good. Name the run and event numbers as the id, without a candidate counter.",
        )
    elif parted := next(parted_candidates(source, events), None):
        yield parted
    elif not copies and (count := renumbered(events, bool(analysis.id))):
        yield Fault(
            "copies",
            f"At least {count:,} rows repeat the features of another row, and share no id with it. "
            "If they are copies, they count twice and can leak across the folds: remove them.",
        )
    if not events.identified:
        return
    count = len(np.unique(events.event_keys))
    if len(events) > MOST_CANDIDATES * count:
        yield Fault(
            "candidates",
            f"The id {listed(analysis.id)} makes {count:,} events of {len(events):,} rows. Rows "
            "that share an id count as one event in every result, so check that it is whole.",
        )
    elif (spread := count - len(np.unique(mixed(events.ids, events.samples)))) > 0:
        yield (
            f"An id recurs in another file of its sample {spread:,} times. Such rows share a fold, "
            "and count as different events. If they are one event's candidates, put them in one file."
        )


def crowding_warnings(events: Events) -> Iterator[Finding]:
    """Where a hash of the features decides the fold, no member has seen the values that it scores."""
    _, which, counts = np.unique(events.keys, return_inverse=True, return_counts=True)
    share = max(np.mean(counts[which[events.labels == side]] >= CROWD) for side in (False, True))
    text = (
        f"There is no id, so the features decide the fold, but {share:.0%} of one class's rows "
        f"have the very features of several others. No member would see such values before it "
        f"scores them. {_GIVE_ID}"
    )
    if share > 0.05:
        yield Fault("discrete_features", text) if share > 0.5 else text
