"""From a dataset to the problem that all members share."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from sigsift.analysis.limits import most_loaded
from sigsift.analysis.settings import Settings
from sigsift.checks.decorrelation import check_variable
from sigsift.errors import InputError
from sigsift.events import Events
from sigsift.folds import Split
from sigsift.learning.classes import Classes, check_all_are_learned, classes_of
from sigsift.learning.members import Problem, set_up
from sigsift.learning.search_tasks import scanned, with_slopes
from sigsift.reading.dataset import VALIDATION, Dataset


def pose_problem(
    dataset: Dataset,
    settings: Settings,
    split: Split,
    estimator: BaseEstimator,
    folds_by_event: bool,
) -> tuple[Problem, Classes]:
    """Return the problem and its classes. Unless `folds_by_event`, rows are dealt out one by one."""
    analysis, events = dataset.source.analysis, dataset.trained
    classes, numbers = classes_of(settings, analysis, events)
    _check_folds(events, split)
    problem = set_up(
        estimator,
        events.features,
        numbers,
        events.weights,
        split,
        strata=events.samples,
        keys=events.keys,
        classes=len(classes.names),
        groups=events.ids if analysis.id and folds_by_event else None,
        score_own=not split.routes and VALIDATION not in dataset.others,
        most_loaded=most_loaded(*events.features.shape) if settings.stream else None,
    )
    check_all_are_learned(problem, classes)
    check_variable(events, analysis)
    if settings.robust_to:
        problem, of_signal = with_slopes(problem, dataset, settings.robust_to)
        classes = replace(classes, slopes_of_signal=of_signal)
    if analysis.parameters:
        problem = scanned(problem, events, analysis, classes)
    return problem, classes


def _check_folds(events: Events, split: Split) -> None:
    numbers = events.ids if events.identified else events.rows
    for label, name in enumerate(("background", "signal")):
        if (count := len(np.unique(numbers[events.labels == label]))) < split.folds:
            raise InputError(
                f"There are {count} {name} events, too few for {split.folds} folds. Use more "
                "events or fewer folds."
            )
