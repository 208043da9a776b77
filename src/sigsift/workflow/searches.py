"""What a scan, `decorrelate` and `robust_to` add to a training, and what they can't be joined with."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, clone

from sigsift.analysis.fit import Fit
from sigsift.analysis.schema import SIGNAL_REGION, Analysis
from sigsift.analysis.settings import Settings
from sigsift.assessment.scan import is_within
from sigsift.ensembles.auto import AutoClassifier
from sigsift.ensembles.members import Problem
from sigsift.ensembles.parametrised import Parametrised
from sigsift.ensembles.trained_folds import TrainedFolds
from sigsift.errors import InputError, check_choice
from sigsift.events import Events
from sigsift.reading.reader import untrained
from sigsift.scoring.decorrelation import check_varies
from sigsift.scoring.tables import Reading
from sigsift.workflow.dataset import Dataset
from sigsift.workflow.scoring import folds_in
from sigsift.workflow.survey import parts_of

_SAME_ORDER = 0.9999  # a rank correlation
_COMPARED_ROWS = 5000


def checked(analysis: Analysis, settings: Settings) -> Analysis:
    """Refuse what doesn't go together. `robust_to` is judged by a fit, so it brings one."""
    own = {
        "the signals' `parameters`": analysis.parameters,
        "`decorrelate`": analysis.decorrelate,
        "`robust_to`": settings.robust_to,
    }
    pairs = list(combinations([name for name, value in own.items() if value], 2))
    others = {
        'classes = "groups"': settings.classes == "groups",
        "--stream": settings.stream,
        'signals = "separate"': settings.robust_to
        and analysis.fit
        and analysis.fit.signals == "separate",
    }
    pairs += [
        (name, other)
        for name, value in own.items()
        for other, is_set in others.items()
        if value and is_set and name != "`decorrelate`"
    ]
    if pairs:
        one, other = pairs[0]
        raise InputError(f"sigsift can't combine {one} with {other}. Drop one of them.")
    if analysis.decorrelate and settings.folds == 1:
        raise InputError("`decorrelate` learns from out-of-fold scores. Use at least 2 folds.")
    for name in settings.robust_to:
        if not analysis.systematics:
            raise InputError(f"robust_to names {name!r}, but the analysis has no [systematics].")
        check_choice("A systematic in robust_to", name, analysis.systematics)
    return (
        analysis.changed(fit=analysis.fit or Fit.checked({}, "The fit"))
        if settings.robust_to
        else analysis
    )


def check_variable(events: Events, analysis: Analysis) -> None:
    """Refuse a variable that can't be decorrelated from, or that is a feature in disguise."""
    if events.variable is None:
        return
    check_varies(events.variable[~events.labels])
    some = events[np.arange(0, len(events), len(events) // _COMPARED_ROWS + 1)]
    assert some.variable is not None
    for text, column in zip(analysis.features, some.features.T, strict=True):
        both = np.array([column, some.variable])
        both = both[:, ~np.isnan(both).any(0)]
        can_tell = both.shape[1] > len(some) / 2 and np.ptp(both, axis=1).all()
        if can_tell and abs(np.corrcoef(rankdata(both, axis=1))[0, 1]) > _SAME_ORDER:
            raise InputError(
                f"The feature {text!r} only restates decorrelate = {analysis.decorrelate!r}, "
                "which can't be an input. Remove that feature."
            )


def scanned(problem: Problem, events: Events, analysis: Analysis) -> Problem:
    """With a class for each hypothesis, so that all weigh the same in training."""
    scan, numbers = analysis.hypotheses, np.zeros(len(events.sample_names), np.int16)
    for number, hypothesis in enumerate(scan.values(), 1):
        numbers[np.isin(events.sample_names, hypothesis.samples)] = number
    y, points = numbers[events.samples], analysis.points
    yields = np.bincount(y, problem.weights, len(points) + 1)[1:]
    for name, total in zip(scan, yields, strict=True):
        if total < 0:
            raise InputError(
                f"The signal {name!r} has a yield of {total:g}, but needs a positive one."
            )
    return replace(
        problem, estimator=Parametrised(problem.estimator, points), y=y, classes=len(points) + 1,
        probed=_probed(points, np.flatnonzero(yields)) if problem.split.folds > 1 else None,
    )  # fmt: skip


def _probed(points: list[tuple[float, ...]], trained: np.ndarray) -> int | None:
    """The class of the lowest trained point between others, where a signal is hardest to tell."""
    for number in sorted(trained, key=points.__getitem__) if len(trained) > 2 else ():
        if is_within(points[number], [points[other] for other in trained if other != number]):
            return int(number) + 1
    return None


def with_slopes(
    problem: Problem, dataset: Dataset, names: list[str]
) -> tuple[Problem, tuple[bool, ...]]:
    """Add a task for each systematic and role whose shape it changes, and say which are the signal's."""
    tasks = [task for name in dict.fromkeys(names) for task in _slope_tasks(problem, dataset, name)]
    return replace(problem, slopes=tuple(task for task, _ in tasks)), tuple(r for _, r in tasks)


def _slope_tasks(problem: Problem, dataset: Dataset, name: str) -> Iterator[tuple[Problem, bool]]:
    """Up against down, or against nominal. An event's varied copies share its fold."""
    analysis, nominal = (
        dataset.source.analysis,
        dataset.events.without_samples(untrained(dataset.source.analysis)),
    )
    trained = TrainedFolds(
        problem.split, nominal.ids, nominal.marks, problem.folds, bool(analysis.id)
    )
    sides = {"down": (nominal, problem.folds)}
    for reading in dataset.readers:
        if reading.region == SIGNAL_REGION and reading.variation and reading.variation[0] == name:
            events = _varied(reading, dataset, nominal)
            folds = folds_in(reading, analysis, nominal, problem.folds, trained)(events)
            sides[reading.variation[1]] = events, folds
    for is_signal in (False, True):
        masks = {side: own.labels == is_signal for side, (own, _) in sides.items()}
        down, up = (sides[side][0][masks[side]] for side in ("down", "up"))
        if min(down.weights.sum(), up.weights.sum()) <= 0 or _have_one_shape(down, up):
            continue
        both = Events.joined([down, up])
        task = Problem(
            _quicker(problem.estimator), both.features, np.repeat([0, 1], [len(down), len(up)]),
            both.weights, problem.split, np.hstack([sides[s][1][:, masks[s]] for s in ("down", "up")]), 2,
            groups=both.ids,
        )  # fmt: skip
        task.check()
        yield task, is_signal


def _varied(reading: Reading, dataset: Dataset, nominal: Events) -> Events:
    """The samples that are trained on, of which those that it doesn't move stay nominal."""
    varied = Events.joined(list(parts_of(reading, dataset.readers[reading], dataset.factors)))
    varied = varied.without_samples(untrained(dataset.source.analysis))
    yields = (np.array(list(own.yields.values())) for own in (nominal, varied))
    factors = reading.factors(nominal.sample_names, *yields)
    varied = replace(varied, weights=varied.weights * factors[varied.samples])
    stays = np.isnan(factors)
    both = Events.joined([varied[~stays[varied.samples]], nominal[stays[nominal.samples]]])
    return both[np.argsort(both.samples, kind="stable")]


def _have_one_shape(one: Events, other: Events) -> bool:
    one, other = (own[np.argsort(own.samples, kind="stable")] for own in (one, other))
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
