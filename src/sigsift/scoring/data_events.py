"""Tell which rows of the collision data are one event, and which region each event belongs to."""

import numpy as np

from sigsift.events import Events
from sigsift.reading.store import EventStore
from sigsift.scoring.scored_rows import FIRST_REGIONS, GROUPS, Arrays, first_regions
from sigsift.stats.candidates import as_groups, occurrences
from sigsift.stats.fingerprints import Index, mixed


def candidate_columns(store: EventStore, data: Events, flags: np.ndarray) -> Arrays:
    """Return the groups and first regions of the visible `data`, whose region `flags` are given.

    An event with a candidate in the blind signal region belongs to no control region's fit.
    """
    if not data.identified:
        return {}
    simulated = Events.joined([part.events(with_features=False) for part in store.simulation])
    keys = _event_keys(data, simulated)
    firsts = first_regions(flags, keys)
    if store.blind:
        blind = Events.joined([part.in_region(0, with_features=False) for part in store.blind])
        firsts[np.isin(keys, _event_keys(blind, simulated))] = 0
    return {FIRST_REGIONS: firsts} | ({} if as_groups(keys) is None else {GROUPS: keys})


def _event_keys(data: Events, simulated: Events) -> np.ndarray:
    """Pseudo-data keep the ids of the simulated events that they are drawn from.

    Each draw is an event of its own, and so are the draws from different samples.
    """
    keys, copies = data.event_keys, mixed(data.ids, data.marks)
    is_drawn, rows = Index(mixed(simulated.ids, simulated.marks)).find(copies)
    draws = occurrences(mixed(copies, data.inputs)[is_drawn])
    keys[is_drawn] = mixed(keys[is_drawn], simulated.event_keys[rows], draws)
    return keys
