"""A Federation on more events than fit in memory.

The features stay on disk. The router and any global model learn from a sample; one pass
then routes the events into a partition for each expert, which loads only its own.
"""

import logging
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from sigsift.data.events import Events
from sigsift.data.limits import MEMORY_VARIABLE, memory_limit
from sigsift.data.reading import EventReader
from sigsift.ensembles.members import Member, Problem, member_outputs
from sigsift.ensembles.signs import unsigned
from sigsift.errors import InputError
from sigsift.features.base import child_seed, fresh
from sigsift.federation.estimators import FederationClassifier
from sigsift.federation.experts import Expert, Lesson, nearness
from sigsift.stats.weights import renormalise, unit_mean
from sigsift.storage.disk_rows import DiskRows
from sigsift.tasks import progress
from sigsift.tasks.runners import gather, inner_runner

logger = logging.getLogger(__name__)

_SAMPLE_EVENTS = 500_000


@dataclass(frozen=True)
class _Partition:
    """One expert's features, with the positions of its events and its share of each."""

    features: DiskRows
    rows: np.ndarray
    shares: np.ndarray


def check_streamable(estimator: Any) -> None:
    """Only a Federation divides its events."""
    if (
        not isinstance(estimator, FederationClassifier)
        or estimator.search_neighbors
        or estimator.search_min_dist
    ):
        raise InputError(
            "--stream needs --model federation or per-category, without a search. Choose one of them."
        )


def spill(reader: EventReader, width: int, folder: Path) -> Events:
    """Read the events, with their features going to a file in `folder`."""
    features: Any = DiskRows(folder / "features", width)
    parts = []
    for part in reader.parts():
        features.append(part.features)
        parts.append(replace(part, features=np.zeros((len(part), 0), np.float32)))
    if not parts:
        raise InputError("The files hold no events. Check that they were written in full.")
    events = Events.joined(parts)
    reader.check_ids(events)
    return replace(events, features=features)


def fit_streamed_member(problem: Problem, number: int) -> Member:
    """`fit_member`, for a Federation whose `problem.X` is on disk."""
    began, seed = time.perf_counter(), child_seed(problem.split.seed, number)
    held = problem.split.held_out(problem.folds, number)
    weights = renormalise(problem.weights * ~held, problem.y, np.ones(2)).astype(np.float32)
    federation = fresh(problem.estimator, seed)
    with progress.portion(0, 0.3):
        own = np.flatnonzero(~held)
        rows = own[_thinned(len(own), min(_SAMPLE_EVENTS, _most_events(problem.X)), seed)]
        _fit_common(
            federation, _lesson(problem.X[rows], problem.y[rows], weights[rows], seed), seed
        )
    with (
        progress.portion(0.3, 0.8),
        tempfile.TemporaryDirectory(dir=problem.X.path.parent) as folder,
    ):
        partitions = _route(federation, problem.X, ~held, Path(folder))
        shared = federation, problem.y, weights, seed
        federation.experts_ = gather(
            inner_runner(None), _fit_partition, shared, list(enumerate(partitions))
        )

    held_out, seen = [], []
    for place, chunk in problem.X.chunks():
        held_out.append(member_outputs(federation, chunk[held[place]], 2))
        if problem.score_own:
            seen.append(member_outputs(federation, chunk[~held[place]], 2))
    return Member(
        federation,
        np.vstack(held_out),
        np.vstack(seen) if seen else None,
        time.perf_counter() - began,
    )


def _fit_common(federation: FederationClassifier, sample: Lesson, seed: int) -> None:
    """All of `fit` but the experts."""
    federation.classes_, federation.n_features_in_, federation.search_ = (
        np.arange(2),
        sample.X.shape[1],
        [],
    )
    federation.fit_router(federation.router, sample, seed)
    has_global = federation.mode in ("averaged", "corrected")
    federation.global_ = federation.fit_part(sample, -1, seed) if has_global else None


def _most_events(features: DiskRows) -> int:
    return max(1000, int(memory_limit() / (4 * features.shape[1] + 40)))


def _thinned(count: int, most: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng([seed, 6]).choice(count, min(most, count), replace=False))


def _lesson(X: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int) -> Lesson:
    return Lesson(X, y, unit_mean(unsigned(X, y, weights, seed)))


def _route(
    federation: FederationClassifier, features: DiskRows, own: np.ndarray, folder: Path
) -> list[_Partition]:
    files = [
        DiskRows(folder / str(n), features.shape[1]) for n in range(federation.router_.n_clusters_)
    ]
    rows: list[list[np.ndarray]] = [[] for _ in files]
    shares: list[list[np.ndarray]] = [[] for _ in files]
    for place, chunk in features.chunks():
        near = nearness(federation.router_.distances(chunk), federation.border) * own[place, None]
        for cluster, share in enumerate(near.T):
            chosen = np.flatnonzero(share)
            files[cluster].append(chunk[chosen])
            rows[cluster].append(chosen + place.start)
            shares[cluster].append(share[chosen].astype(np.float32))
    return [
        _Partition(f, np.concatenate(r), np.concatenate(s))
        for f, r, s in zip(files, rows, shares, strict=True)
    ]


def _fit_partition(shared: Any, task: tuple[int, _Partition]) -> Expert:
    (federation, y, weights, seed), (cluster, partition) = shared, task
    kept = _thinned(len(partition.rows), _most_events(partition.features), seed)
    if len(kept) < len(partition.rows):
        logger.warning(
            "Expert %d has %s events, and learns from the %s that %s allows.",
            cluster, f"{len(partition.rows):,}", f"{len(kept):,}", MEMORY_VARIABLE,
        )  # fmt: skip
    rows = partition.rows[kept]
    lesson = _lesson(
        partition.features[kept], y[rows], weights[rows] * partition.shares[kept], seed
    )
    if federation.mode == "corrected":
        lesson = replace(lesson, start=federation.global_.margins(lesson.X, 2))
    return clone(federation).fit_part(lesson, cluster, seed)
