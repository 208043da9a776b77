"""Tell which rows are one event, and which region each event belongs to."""

from dataclasses import replace

import numpy as np

from sigsift.analysis.schema import SIGNAL_REGION
from sigsift.events import Events
from sigsift.scoring.tables import COLLISIONS, Reading
from sigsift.stats.candidates import as_groups, occurrences
from sigsift.stats.fingerprints import Index, mixed


class FirstRegions:
    """An event belongs to the first region that any of its candidates passes.

    Give `take` the regions of each variation in order, and the unvaried simulation first.
    """

    def __init__(self) -> None:
        self._kind: Reading | None = None
        self._taken = np.zeros(0, np.uint64)
        self._simulated: list[tuple[np.ndarray, np.ndarray]] = []  # fingerprints, and their events

    def take(self, reading: Reading, events: Events) -> tuple[np.ndarray | None, np.ndarray]:
        """Return the rows' groups of candidates, and a mask of those that no earlier region has."""
        if reading == Reading(region=reading.region) and events.identified:
            self._simulated.append((mixed(events.ids, events.marks), events.event_keys))
        keys = self._keys_of_data(events) if reading.events == COLLISIONS else events.event_keys
        if (kind := replace(reading, region=SIGNAL_REGION)) != self._kind:
            self._kind, self._taken = kind, keys[:0]
        is_first = ~np.isin(keys, self._taken)
        self._taken = np.union1d(self._taken, keys)
        return as_groups(keys) if events.identified else None, is_first

    def _keys_of_data(self, events: Events) -> np.ndarray:
        """Pseudo-data keep the ids of the simulated events that they are drawn from.

        Each draw is an event of its own, and so are the draws from different samples.
        """
        keys = events.event_keys
        if events.identified:
            fingerprints, originals = map(np.concatenate, zip(*self._simulated, strict=True))
            copies = mixed(events.ids, events.marks)
            is_drawn, rows = Index(fingerprints).find(copies)
            draws = occurrences(mixed(copies, events.inputs)[is_drawn])
            keys[is_drawn] = mixed(keys[is_drawn], originals[rows], draws)
        return keys
