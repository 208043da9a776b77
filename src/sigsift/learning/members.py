"""The members of a CV bag: the unit of training, of parallel work and of resuming.

Member number `repeat * folds + fold` leaves that fold of that repeat out.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator

from sigsift.errors import InputError, listed
from sigsift.estimator import Matrix, child_seed, fit_weighted, fresh, outputs, take
from sigsift.folds import Split
from sigsift.learning.parametrised import Parametrised
from sigsift.learning.slopes import WithSlopes
from sigsift.stats.signs import unsigned
from sigsift.stats.splits import groups_of
from sigsift.stats.weight_routing import resampled_kinds
from sigsift.stats.weights import balanced, renormalise, unit_mean, weight_bands
from sigsift.storage import checkpoints
from sigsift.storage.disk_rows import DiskRows
from sigsift.storage.objects import State, storable
from sigsift.tasks import progress
from sigsift.tasks.lockstep import LockstepRunner
from sigsift.tasks.resources import one_thread
from sigsift.tasks.runners import LocalRunner, Runner, SubtaskContext, job_count, passed_to_subtasks
from sigsift.trees import TreesClassifier

logger = logging.getLogger(__name__)

_SCORED_AT_ONCE = 25_000


@dataclass(frozen=True)
class Problem:
    """What all members share. `y` holds class numbers, or with `classes` None real targets."""

    estimator: BaseEstimator
    X: Matrix | DiskRows
    y: np.ndarray
    weights: np.ndarray  # physical and signed
    split: Split
    folds: np.ndarray
    classes: int | None
    balance: bool = True
    score_own: bool = False  # each member scores its training part too
    checkpoints: Path | None = None
    groups: np.ndarray | None = field(default=None, kw_only=True)  # equal for an event's rows
    most_loaded: int | None = field(default=None, kw_only=True)  # at once, of an X on disk
    # Further tasks of each member, whose outputs follow its own: see `WithSlopes`.
    slopes: tuple["Problem", ...] = field(default=(), kw_only=True)
    # A class that the first member is also trained without, to see how well a scan interpolates.
    probed: int | None = field(default=None, kw_only=True)

    def check(self) -> None:
        """Refuse folds that leave a member without one of two classes, and warn of resampling."""
        if kinds := resampled_kinds(self.estimator):
            logger.warning(
                "%s can't take weights, so it learns from events drawn in proportion to theirs. "
                "Heavy events repeat, and light ones may be left out.",
                listed(kinds),
            )
        for member in range(self.split.members):
            seen = self.y[~self.split.held_out(self.folds, member) & (self.weights != 0)]
            if not len(seen) or (self.classes and seen.min() == seen.max()):
                raise InputError(
                    f"With {self.split.folds} folds of n_samples={len(self.y)} events, a member would "
                    "see no event or one class only. Use more events, or another split."
                )


def set_up(
    estimator: BaseEstimator,
    X: Matrix | DiskRows,
    y: np.ndarray,
    weights: np.ndarray,
    split: Split,
    *,
    strata: np.ndarray,
    keys: np.ndarray,
    groups: np.ndarray | None,
    classes: int | None,
    balance: bool = True,
    score_own: bool = False,
    most_loaded: int | None = None,
) -> Problem:
    """Deal the rows into folds, and check that every member can train.

    `strata` holds each row's sample, class or band of the target. The rows of one event have
    equal `keys` and equal `groups`.
    """
    folds = split.assign(weight_bands(weights, strata), keys, groups)
    problem = Problem(
        estimator, X, y, weights, split, folds, classes, balance, score_own,
        groups=groups, most_loaded=most_loaded,
    )  # fmt: skip
    problem.check()
    return problem


def _drop_seconds(state: State) -> State:
    """Version 1 held the time that its training took."""
    return {name: value for name, value in state.items() if name != "seconds"} | {"probed": None}


@storable("Member", upgrades=[_drop_seconds])
@dataclass(frozen=True)
class Member:
    """A fitted estimator with its outputs, of shape (events, classes) in float32."""

    estimator: BaseEstimator
    held_out: np.ndarray
    own: np.ndarray | None
    probed: np.ndarray | None = None  # `held_out` at the probed point, if trained without it


def local_runner(estimator: BaseEstimator, jobs: int | None) -> Runner:
    """Processes or threads for members that train on the CPU; for a GPU, all members in step."""
    devices = [
        value
        for key, value in estimator.get_params().items()
        if key.rpartition("__")[2] == "device"
    ]
    if "gpu" not in devices:
        inner = estimator.estimator if isinstance(estimator, Parametrised) else estimator
        return LocalRunner(jobs, isinstance(inner, TreesClassifier), without_gpu=True)
    from sigsift.networks.devices import find_device

    find_device("gpu")
    return LockstepRunner(jobs)


def fit_member(problem: Problem, number: int) -> Member:
    """Train one member. All that it learns comes from its own training part."""
    seed, tasks = child_seed(problem.split.seed, number), [problem, *problem.slopes]
    held, fitted = problem.split.held_out(problem.folds, number), []
    is_probed = problem.probed is not None and not number
    ends = 0.97 * np.linspace(0, 1, 1 + len(tasks) + is_probed)
    for place, task in enumerate(tasks):
        with progress.portion(*ends[place : place + 2]):
            task = replace(task, checkpoints=problem.checkpoints)
            fitted.append(
                _fitted(task, number, child_seed(seed, place) if place else seed, not place)
            )
    estimator, *slopes = fitted
    if slopes:
        estimator = WithSlopes(estimator, slopes, output_count(estimator, problem.classes) or 1)
    width = output_count(estimator, problem.classes)
    held_out = member_outputs(estimator, _rows(problem.X, held), width)
    of_training = (
        member_outputs(estimator, _rows(problem.X, ~held), width) if problem.score_own else None
    )
    if not (is_probed and problem.probed):
        return Member(estimator, held_out, of_training)
    without = replace(problem, weights=problem.weights * (problem.y != problem.probed))
    with progress.portion(*ends[-2:]):
        other = _fitted(without, number, seed, False)
    other = other.at([other.points[problem.probed - other.backgrounds]])
    probed = member_outputs(other, _rows(problem.X, held), len(other.classes_))
    return Member(estimator, held_out, of_training, probed)


def _fitted(problem: Problem, number: int, seed: int, is_main: bool) -> BaseEstimator:
    is_learned = ~problem.split.held_out(problem.folds, number)
    X, y, groups = (
        _rows(problem.X, is_learned),
        problem.y[is_learned],
        groups_of(problem.groups, is_learned),
    )
    if isinstance(X, DiskRows):
        weights, more = _signed_weights(problem, is_learned), {"most_loaded": problem.most_loaded}
    else:
        weights, more = (
            training_weights(X, y, problem.weights[is_learned], problem, seed, groups),
            {},
        )
    with as_member_of_run(problem, number, X if is_main else None):
        return fit_weighted(fresh(problem.estimator, seed), X, y, weights, groups, **more)


def output_count(estimator: BaseEstimator, classes: int | None) -> int | None:
    """A member has one for each class, unless it says otherwise."""
    return len(estimator.classes_) if isinstance(estimator, Parametrised | WithSlopes) else classes


def as_member_of_run(
    problem: Problem, number: int, X: Matrix | DiskRows | None = None
) -> AbstractContextManager[None]:
    """Give a member and its subtasks a place for checkpoints, and let its events `X` stay at home.

    A bag within a member has no place of its own, and goes on using that member's.
    """
    if problem.checkpoints is None:
        return nullcontext()
    context = partial(checkpoints.kept_in, problem.checkpoints / str(number))
    return passed_to_subtasks(
        SubtaskContext(context, X, None if X is None else partial(_own_events, number))
    )


def _own_events(number: int, problem: Problem) -> Matrix | DiskRows:
    return _rows(problem.X, ~problem.split.held_out(problem.folds, number))


def _rows(X: Matrix | DiskRows, mask: np.ndarray) -> Matrix | DiskRows:
    return X.view(mask) if isinstance(X, DiskRows) else take(X, mask)


def _signed_weights(problem: Problem, is_learned: np.ndarray) -> np.ndarray:
    """`training_weights` for events on disk. They keep their signs until a part loads them."""
    weights = problem.weights * is_learned
    if problem.classes and problem.balance:
        weights = renormalise(weights, problem.y, np.ones(problem.classes))
    return unit_mean(weights)[is_learned]


def training_weights(
    X: Matrix,
    y: np.ndarray,
    weights: np.ndarray,
    problem: Problem,
    seed: int,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Positive, of mean 1, and for a classifier balanced unless that is turned off."""
    if weights.min() < 0:
        classes = y if problem.classes else np.zeros(len(y))
        weights = unsigned(np.asarray(X, np.float32), classes, weights, seed, groups)
    return balanced(weights, y) if problem.classes and problem.balance else unit_mean(weights)


def member_outputs(
    estimator: BaseEstimator, X: Matrix | DiskRows, classes: int | None
) -> np.ndarray:
    """Return one member's outputs. Probabilities are rounded to float32, as they are stored."""
    if isinstance(X, DiskRows) and len(X):
        return np.vstack([member_outputs(estimator, chunk, classes) for _, chunk in X.chunks()])
    result = outputs(estimator, X, classes) if len(X) else np.zeros((0, classes or 1))
    return result.astype(np.float32 if classes else float)


def out_of_fold(members: Sequence[Member], split: Split, folds: np.ndarray) -> np.ndarray:
    """Return the mean over repeats of each event's held-out outputs; `members` are whole repeats."""
    total = np.zeros((folds.shape[1], members[0].held_out.shape[1]))
    for number, member in enumerate(members):
        total[split.held_out(folds, number)] += member.held_out
    return total / (len(members) // split.folds)


def whole_bag(members: Sequence[Member], split: Split, folds: np.ndarray) -> np.ndarray:
    """Return the mean of all members on the training events, from what `score_own` stored."""
    total = out_of_fold(members, split, folds) * split.repeats
    for number, member in enumerate(members):
        total[~split.held_out(folds, number)] += member.own
    return total / len(members)


def bag_outputs(
    estimators: Sequence[BaseEstimator],
    split: Split,
    X: Matrix,
    classes: int | None,
    folds: np.ndarray | None = None,
    jobs: int | None = None,
) -> np.ndarray:
    """Return the mean of the members that leave each event out, or of all where its folds are -1."""
    folds = np.full((split.repeats, len(X)), -1) if folds is None else folds
    classes = output_count(estimators[0], classes)
    total, takes_all = np.zeros((len(X), classes or 1)), folds[0] < 0

    def add(start: int) -> None:
        rows = np.arange(start, min(start + _SCORED_AT_ONCE, len(X)))
        for number, estimator in enumerate(estimators):
            scored_rows = rows[takes_all[rows] | split.held_out(folds[:, rows], number)]
            total[scored_rows] += member_outputs(estimator, take(X, scored_rows), classes)

    with one_thread(), ThreadPoolExecutor(job_count(jobs)) as pool:
        list(pool.map(add, range(0, len(X), _SCORED_AT_ONCE)))
    return total / np.where(takes_all, len(estimators), split.repeats)[:, None]
