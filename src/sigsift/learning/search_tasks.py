"""What a scan and `robust_to` add to a training."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, clone

from sigsift.analysis.hypotheses import is_within
from sigsift.analysis.plan import Side, sample_factors
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError
from sigsift.events import Events
from sigsift.learning.auto import AutoClassifier
from sigsift.learning.classes import Classes
from sigsift.learning.folds_of_copies import FoldFinder
from sigsift.learning.members import Problem
from sigsift.learning.parametrised import Parametrised
from sigsift.learning.trained_folds import TrainedFolds
from sigsift.reading.classes import untrained
from sigsift.reading.dataset import Dataset


def scanned(problem: Problem, events: Events, analysis: Analysis, classes: Classes) -> Problem:
    """Return the problem with a class for each hypothesis, so that all weigh the same in training."""
    scan, points, backgrounds = analysis.hypotheses, analysis.points, len(classes.names) - 1
    y = problem.y.astype(np.int16)
    for number, hypothesis in enumerate(scan.values()):
        y[np.isin(events.sample_names, hypothesis.samples)[events.samples]] = backgrounds + number
    yields = np.bincount(y, problem.weights, backgrounds + len(points))[backgrounds:]
    for name, total in zip(scan, yields, strict=True):
        if total < 0:
            raise InputError(
                f"The signal {name!r} has a yield of {total:g}, but needs a positive one."
            )
    probed = _probed(points, np.flatnonzero(yields)) if problem.split.folds > 1 else None
    return replace(
        problem,
        estimator=Parametrised(problem.estimator, points, backgrounds=backgrounds),
        y=y,
        classes=backgrounds + len(points),
        probed=None if probed is None else backgrounds + probed,
    )


def _probed(points: list[tuple[float, ...]], trained: np.ndarray) -> int | None:
    """Return the lowest trained point that lies between others, where a signal is hardest to tell."""
    for number in sorted(trained, key=points.__getitem__) if len(trained) > 2 else ():
        if is_within(points[number], [points[other] for other in trained if other != number]):
            return int(number)
    return None


def with_slopes(
    problem: Problem, dataset: Dataset, names: list[str]
) -> tuple[Problem, tuple[bool, ...]]:
    """Add a task for each systematic and role whose shape it changes, and say which are the signal's."""
    tasks = [task for name in dict.fromkeys(names) for task in _slope_tasks(problem, dataset, name)]
    of_signal = tuple(is_signal for _, is_signal in tasks)
    return replace(problem, slopes=tuple(task for task, _ in tasks)), of_signal


def _slope_tasks(problem: Problem, dataset: Dataset, name: str) -> Iterator[tuple[Problem, bool]]:
    """Yield up against down. The nominal events stand for a missing side.

    An event's varied copies share its fold.
    """
    analysis = dataset.source.analysis
    nominal = dataset.events.without_samples(untrained(analysis))
    has_id = bool(analysis.id)
    trained = TrainedFolds(problem.split, nominal.ids, nominal.marks, problem.folds, has_id)
    events = dict.fromkeys(("down", "up"), nominal)
    folds = dict.fromkeys(("down", "up"), problem.folds)
    for side in (side for side in dataset.store.plan.sides if side.systematic == name):
        find_folds = FoldFinder(trained)
        if side.variation.has_inputs:
            find_folds = FoldFinder.of_copies(trained, nominal, problem.folds)
        events[side.direction] = _varied(side, dataset, nominal)
        folds[side.direction] = find_folds(events[side.direction])
    factors = _equalising_hypotheses(nominal, analysis)
    for is_signal in (False, True):
        rows = {direction: events[direction].labels == is_signal for direction in ("down", "up")}
        down, up = (events[direction][chosen] for direction, chosen in rows.items())
        if min(down.weights.sum(), up.weights.sum()) <= 0 or _have_one_shape(down, up):
            continue
        both = Events.joined([down, up])
        task = Problem(
            estimator=_quicker(problem.estimator),
            X=both.features,
            y=np.repeat([0, 1], [len(down), len(up)]),
            weights=both.weights * factors[both.samples],
            split=problem.split,
            folds=np.hstack([folds[direction][:, chosen] for direction, chosen in rows.items()]),
            classes=2,
            groups=both.ids,
        )
        task.check()
        yield task, is_signal


def _equalising_hypotheses(nominal: Events, analysis: Analysis) -> np.ndarray:
    """Return a factor for each sample, with which all signals of a scan weigh the same."""
    yields = np.array(list(nominal.yields.values()))
    factors = np.ones(len(yields))
    for hypothesis in analysis.hypotheses.values():
        samples = np.isin(nominal.sample_names, hypothesis.samples)
        factors[samples] = 1 / (yields[samples].sum() or 1)
    return factors


def _varied(side: Side, dataset: Dataset, nominal: Events) -> Events:
    """Return the samples that are trained on, of which those that it doesn't move stay nominal."""
    varied = dataset.store.signal_region(side.key)
    varied = varied.without_samples(untrained(dataset.source.analysis))
    yields = (np.array(list(events.yields.values())) for events in (nominal, varied))
    factors = sample_factors(nominal.sample_names, side.samples, side.shape_only, *yields)
    varied = replace(varied, weights=varied.weights * factors[varied.samples])
    stays = np.isnan(factors)
    both = Events.joined([varied[~stays[varied.samples]], nominal[stays[nominal.samples]]])
    return both[np.argsort(both.samples, kind="stable")]


def _have_one_shape(one: Events, other: Events) -> bool:
    one, other = (side[np.argsort(side.samples, kind="stable")] for side in (one, other))
    if not np.array_equal(one.features, other.features, equal_nan=True):
        return False
    return np.allclose(
        one.weights / one.weights.sum(), other.weights / other.weights.sum(), 1e-5, 0
    )


def _quicker(estimator: BaseEstimator) -> BaseEstimator:
    """A slope needs less precision than the signal's probability."""
    return (
        clone(estimator).set_params(effort="quick")
        if isinstance(estimator, AutoClassifier)
        else estimator
    )
