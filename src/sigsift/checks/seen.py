"""Recognise training events among those that are scored, also under new ids or shifted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigsift.checks.faults import Fault
from sigsift.stats.fingerprints import chance_of_agreeing, fingerprints, mixed
from sigsift.storage.objects import storable

_KEPT_ROWS = 10_000
_NEAR = (0.02, 0.25)  # of the distance to the second nearest training event
_LEAST_TWINS = 15
_RARE = 1e-3
_PROBE_EVENTS = 5000


@storable("Seen")
@dataclass(frozen=True)
class Seen:
    """What a run remembers of its training events.

    `marks` are the sorted fingerprints that belong to one event alone, with that event's
    key in `keys`. `chance` is how often a new event would match one. `probe` holds the
    features of a few thousand events, and `probe_keys` their keys.
    """

    marks: np.ndarray
    keys: np.ndarray
    chance: float
    probe: np.ndarray
    probe_keys: np.ndarray

    @classmethod
    def of(
        cls, marks: np.ndarray, keys: np.ndarray, probe: np.ndarray, probe_keys: np.ndarray
    ) -> Self:
        """Build it from each training row's fingerprint and key. An event's equal rows count once."""
        once = np.unique(mixed(marks, keys), return_index=True)[1]
        distinct, firsts, counts = np.unique(marks[once], return_index=True, return_counts=True)
        # Good and Turing: take one event of a pair away, and it matches a lone one.
        chance = 2 * np.sum(counts == 2) / max(len(once), 1)
        chance = max(chance, len(once) * np.prod([chance_of_agreeing(c) for c in probe.T]))
        lone = counts == 1
        return cls(distinct[lone], keys[once][firsts][lone], float(chance), probe, probe_keys)

    @property
    def are_distinctive(self) -> bool:
        """Whether equal features alone tell a training event, since chance hardly ever gives them."""
        return self.chance < _RARE

    @classmethod
    def of_features(cls, features: np.ndarray, marks: np.ndarray, keys: np.ndarray) -> Self:
        """`of`, with a probe drawn from the `features`, which may be on disk."""
        probe = np.random.default_rng(0).permutation(len(marks))[:_PROBE_EVENTS]
        return cls.of(marks, keys, features[probe], keys[probe])


class LeakCheck:
    """Collects scored events. With `routes`, an event that has kept its key is scored honestly."""

    def __init__(self, seen: Seen, routes: bool) -> None:
        self._seen, self._routes = seen, routes
        self._rows = self._matches = 0
        self._stride = 1
        self._features, self._keys = seen.probe[:0], seen.probe_keys[:0]

    def add(self, features: np.ndarray, keys: np.ndarray) -> Self:
        """Take note of some events."""
        seen = self._seen
        self._rows += len(features)
        if len(seen.marks):
            marks = fingerprints(features)
            at = np.searchsorted(seen.marks, marks) % len(seen.marks)
            self._matches += np.sum((seen.marks[at] == marks) & self._leaks(keys, seen.keys[at]))
        while self._rows > self._stride * _KEPT_ROWS:
            self._stride *= 2
            self._features, self._keys = self._features[::2], self._keys[::2]
        self._features = np.vstack([self._features, features[:: self._stride]])
        self._keys = np.append(self._keys, keys[:: self._stride])
        return self

    @property
    def copies(self) -> int:
        """How many of the events have a training event's very features; 0 if chance explains it."""
        by_chance = _beyond(self._seen.chance, self._rows)
        beyond = self._matches > by_chance + (_LEAST_TWINS if by_chance > 0.01 else 0)
        return int(self._matches) if beyond else 0

    def faults(self) -> list[Fault]:
        """Return a fault if members scored events that they trained on."""
        if self.copies:
            renumbered = " under other ids" if self._routes else ""
            text = (
                f"{self._matches:,} of these {self._rows:,} events are training events{renumbered}, "
                "so their scores are too good. Their honest scores are in the run's scores.parquet."
            )
        elif self._has_twins():
            text = (
                "These events look like shifted copies of training events. Members that trained on "
                "the originals score them, so the scores are too good. Train with the split "
                'event-id and an id that the copies keep, such as id = "Entry$", or declare the '
                "shift as a systematic."
            )
        else:
            return []
        return [Fault("training_events", text)]

    def _leaks(self, keys: np.ndarray, trained_keys: np.ndarray) -> np.ndarray:
        return keys != trained_keys if self._routes else np.ones(len(keys), bool)

    def _has_twins(self) -> bool:
        """Whether the events lie next to training events much more often than those do themselves.

        A copy is near its original in all features, or equal to it in one that wasn't shifted.
        """
        probe, probe_keys = self._seen.probe, self._seen.probe_keys
        if min(len(probe), len(self._keys)) < _LEAST_TWINS:
            return False
        points, known = _standardised(self._features, probe), _standardised(probe, probe)
        distances, nearest = _nearest(known, points)
        among_known = None
        for share in _NEAR:
            twins = (distances[:, 0] < share * distances[:, 1]) & self._leaks(
                self._keys, probe_keys[nearest]
            )
            if len(np.unique(nearest[twins])) > _LEAST_TWINS:
                among_known = _nearest(known, None)[0] if among_known is None else among_known
                if self._too_many(
                    nearest[twins], np.sum(among_known[:, 0] < share * among_known[:, 1])
                ):
                    return True
        for column, trained in zip(self._features.T, probe.T, strict=True):
            values, firsts, counts = np.unique(trained, return_index=True, return_counts=True)
            at = np.searchsorted(values, column) % len(values)
            twins = (values[at] == column) & (counts[at] == 1)
            twins &= self._leaks(self._keys, probe_keys[firsts[at]])
            if self._too_many(at[twins], 2 * np.sum(counts == 2)):
                return True
        return False

    def _too_many(self, twins: np.ndarray, among_themselves: int) -> bool:
        chance = (among_themselves + 0.5) / len(self._seen.probe)
        return len(np.unique(twins)) > _beyond(chance, len(self._keys)) + _LEAST_TWINS


def _beyond(chance: float, rows: int) -> float:
    """More matches than chance gives, even in a sample that crowds where chance is likeliest."""
    return rows * min(10 * chance, (1 + chance) / 2)


def _standardised(features: np.ndarray, probe: np.ndarray) -> np.ndarray:
    filled = np.nan_to_num(probe.astype(float), nan=0.0)
    low, middle, high = np.quantile(filled, [0.05, 0.5, 0.95], axis=0)
    scaled = (features - middle) / np.where(high > low, high - low, 1)
    return np.nan_to_num(scaled.clip(-100, 100), nan=-2.0)


def _nearest(known: np.ndarray, points: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The distances to the two nearest known points, and which is first. None means each other."""
    from sklearn.neighbors import NearestNeighbors

    distances, positions = NearestNeighbors(n_neighbors=2).fit(known).kneighbors(points)
    return distances, positions[:, 0]
