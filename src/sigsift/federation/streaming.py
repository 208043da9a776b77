"""What a Federation loads of events that stay on disk.

The router and any global model learn from a sample. One pass then finds each cluster's rows,
and its expert loads only those. No part loads more than `most_loaded` rows.
"""

import logging

import numpy as np
from sklearn.base import BaseEstimator

from sigsift.analysis.limits import MEMORY_VARIABLE
from sigsift.errors import InputError
from sigsift.federation.experts import TrainingSet
from sigsift.stats.candidates import event_numbers
from sigsift.stats.signs import unsigned
from sigsift.stats.splits import groups_of
from sigsift.stats.weights import unit_mean

logger = logging.getLogger(__name__)

_SAMPLE_EVENTS = 500_000


def check_streamable(estimator: BaseEstimator) -> None:
    """Only a Federation divides its events."""
    from sigsift.federation.estimators import FederationClassifier  # which imports this module

    if not isinstance(estimator, FederationClassifier) or estimator.searches:
        raise InputError(
            "--stream needs --model federation or per-category, without a search. Choose one of them."
        )


def load_sample(events: TrainingSet, most: int, classifies: bool, seed: int) -> TrainingSet:
    """Return the events that the router and the global model learn from."""
    rows = thinned(len(events.y), events.groups, min(_SAMPLE_EVENTS, most), seed)
    return _load(events, rows, events.weights[rows], classifies, seed)


def load_cluster(
    events: TrainingSet,
    cluster: int,
    rows: np.ndarray,
    weights: np.ndarray,
    most: int,
    classifies: bool,
    seed: int,
) -> TrainingSet:
    """Return the events of one expert: its `rows` with these `weights`, or as many of them as fit."""
    kept = thinned(len(rows), groups_of(events.groups, rows), most, seed)
    if len(kept) < len(rows):
        logger.warning(
            "Expert %d has %s events, and learns from the %s that %s allows.",
            cluster, f"{len(rows):,}", f"{len(kept):,}", MEMORY_VARIABLE,
        )  # fmt: skip
    return _load(events, rows[kept], weights[kept], classifies, seed)


def thinned(count: int, groups: np.ndarray | None, most: int, seed: int) -> np.ndarray:
    """Return the sorted positions of at most `most` of `count` rows, drawn as whole events."""
    generator = np.random.default_rng([seed, 6])
    if groups is None:
        return np.sort(generator.choice(count, min(most, count), replace=False))
    events = event_numbers(count, groups)
    sizes = np.bincount(events)
    order = generator.permutation(len(sizes))
    return np.flatnonzero(np.isin(events, order[np.cumsum(sizes[order]) <= most]))


def _load(
    events: TrainingSet, rows: np.ndarray, weights: np.ndarray, classifies: bool, seed: int
) -> TrainingSet:
    """Signed weights become positive only here, since that takes the features."""
    part = events.part(rows)
    y = part.y.astype(int) if classifies else part.y  # classes wait in the smallest type
    classes = y if classifies else np.zeros(len(rows))
    positive = unsigned(np.asarray(part.X), classes, weights.astype(np.float32), seed, part.groups)
    return TrainingSet(part.X, y, unit_mean(positive), part.groups)
