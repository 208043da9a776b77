"""A Federation on more events than fit in memory.

The features stay on disk. The router and any global model learn from a sample; one pass
then routes the events into a partition for each expert, which loads only its own.
"""

import logging
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from sigsift.analysis.limits import MEMORY_VARIABLE, memory_limit
from sigsift.ensembles.members import Member, Problem, as_member_of_run, member_outputs
from sigsift.ensembles.signs import unsigned
from sigsift.errors import InputError
from sigsift.estimator import child_seed, fresh
from sigsift.events import Events
from sigsift.federation.estimators import FederationClassifier
from sigsift.federation.experts import Expert, Lesson, nearness
from sigsift.reading.reader import EventReader
from sigsift.stats.fingerprints import fingerprints
from sigsift.stats.weights import renormalise, unit_mean
from sigsift.storage.disk_rows import DiskRows
from sigsift.tasks import progress
from sigsift.tasks.runners import gather, inner_runner

logger = logging.getLogger(__name__)

_SAMPLE_EVENTS = 500_000
_Partition = tuple[DiskRows, DiskRows]  # one expert's features, and its events' class and weight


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
    parts, marks = [], []
    for part in reader.parts():
        features.append(part.features)
        parts.append(part.without_features())
        marks.append(fingerprints(part.features))
    if not parts:
        raise InputError("The files hold no events. Check that they were written in full.")
    events = Events.joined(parts)
    reader.check_duplicates(events, np.concatenate(marks))
    return replace(events, features=features)


def most_loaded(events: int, width: int) -> int:
    """How many of the events one expert may load."""
    return int(min(events, max(1000, memory_limit() / (4 * width + 40))))


def fit_streamed_member(problem: Problem, number: int, most: int) -> Member:
    """`fit_member`, for a Federation whose `problem.X` is on disk. No part loads over `most` events."""
    began = time.perf_counter()
    _check_visible(problem.X)
    held = problem.split.held_out(problem.folds, number)
    weights = unit_mean(renormalise(problem.weights * ~held, problem.y, np.ones(2)))
    federation = fresh(problem.estimator, child_seed(problem.split.seed, number))
    seed = federation.random_state  # as in its own `fit`
    with (
        as_member_of_run(problem, number),
        tempfile.TemporaryDirectory(dir=problem.X.path.parent) as folder,
    ):
        with progress.portion(0, 0.3):
            rows = np.flatnonzero(~held)
            rows = rows[_thinned(len(rows), min(_SAMPLE_EVENTS, most), seed)]
            _fit_common(
                federation, _lesson(problem.X[rows], problem.y[rows], weights[rows], seed), seed
            )
        with progress.portion(0.3, 0.8):
            partitions = _route(federation, problem, weights, ~held, Path(folder))
            federation.experts_ = gather(
                inner_runner(None),
                _fit_partition,
                (federation, seed, most),
                list(enumerate(partitions)),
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


def _check_visible(rows: DiskRows) -> None:
    if not rows.path.exists():
        raise InputError(
            f"This machine can't see {rows.path}, where --stream keeps events. "
            "Set TMPDIR to a folder that every worker shares, for the train command."
        )


def _thinned(count: int, most: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng([seed, 6]).choice(count, min(most, count), replace=False))


def _lesson(X: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int) -> Lesson:
    return Lesson(X, y, unit_mean(unsigned(X, y, weights, seed)))


def _route(
    federation: FederationClassifier,
    problem: Problem,
    weights: np.ndarray,
    own: np.ndarray,
    folder: Path,
) -> list[_Partition]:
    partitions = [
        (
            DiskRows(folder / f"{n}-features", problem.X.shape[1]),
            DiskRows(folder / f"{n}-targets", 2),
        )
        for n in range(federation.router_.n_clusters_)
    ]
    for place, chunk in problem.X.chunks():
        if not len(rows := np.flatnonzero(own[place])):
            continue
        near = nearness(federation.router_.distances(chunk[rows]), federation.border)
        for (features, targets), share in zip(partitions, near.T, strict=True):
            chosen = rows[share > 0]
            features.append(chunk[chosen])
            targets.append(
                np.column_stack(
                    [problem.y[place][chosen], weights[place][chosen] * share[share > 0]]
                )
            )
    return partitions


def _fit_partition(shared: Any, task: tuple[int, _Partition]) -> Expert:
    (federation, seed, most), (cluster, (features, targets)) = shared, task
    _check_visible(features)
    kept = _thinned(len(features), most, seed)
    if len(kept) < len(features):
        logger.warning(
            "Expert %d has %s events, and learns from the %s that %s allows.",
            cluster, f"{len(features):,}", f"{len(kept):,}", MEMORY_VARIABLE,
        )  # fmt: skip
    labels, weights = targets[kept].T
    lesson = _lesson(features[kept], labels.astype(np.int8), weights, seed)
    if federation.mode == "corrected":
        lesson = replace(lesson, start=federation.global_.margins(lesson.X, 2))
    return clone(federation).fit_part(lesson, cluster, seed)
