"""Inspect members of any kind: those of a scan at one point, and robust ones by their plain score."""

from dataclasses import replace
from typing import Any

import numpy as np

from sigsift.analysis.schema import Analysis
from sigsift.assessment.diagnostics import inspect
from sigsift.assessment.inspection import Inspection
from sigsift.events import Events
from sigsift.learning.classes import Classes
from sigsift.learning.members import Member, Problem
from sigsift.reading.classes import untrained
from sigsift.reading.dataset import VALIDATION, Dataset
from sigsift.scoring.classes import plain_discriminant
from sigsift.scoring.outputs import OutputLayout
from sigsift.stats.comparison import paired_differences

_RESAMPLES = 200


def inspect_any(
    members: list[Member], problem: Problem, dataset: Dataset, classes: Classes
) -> Inspection:
    """Return what the report shows of a training. A scan is inspected at its first trained point."""
    analysis, events = dataset.source.analysis, dataset.trained
    held = problem.split.held_out(problem.folds, 0)
    validation = dataset.others.get(VALIDATION)
    if validation is not None:
        validation = validation.without_samples(untrained(analysis))
    if problem.slopes:
        members = [replace(member, estimator=member.estimator.estimator) for member in members]
    if not (scan := analysis.hypotheses):
        return inspect(members, events, held, validation, analysis, classes)

    name = list(scan)[int(problem.y[events.labels].min()) - _backgrounds(classes)]
    others = [sample for other in scan if other != name for sample in scan[other].samples]
    kept = ~np.isin(events.sample_names, others)[events.samples]
    columns, first = OutputLayout(classes.names, tuple(scan)).class_columns(name), members[0]
    pointed = [replace(m, estimator=m.estimator.at([scan[name].point])) for m in members]
    of_training = None if first.own is None else first.own[kept[~held], columns]
    pointed[0] = replace(pointed[0], held_out=first.held_out[kept[held], columns], own=of_training)
    validation = validation and validation.without_samples(others)
    found = inspect(pointed, events[kept], held[kept], validation, analysis, classes)
    check = _interpolation(first, problem, events[held], problem.y[held], analysis, classes)
    return replace(found, interpolation=check)


def _backgrounds(classes: Classes) -> int:
    """Return how many of a scan's classes come before those of its hypotheses."""
    return classes.is_signal.count(False)


def _interpolation(
    first: Member,
    problem: Problem,
    unseen: Events,
    y: np.ndarray,
    analysis: Analysis,
    classes: Classes,
) -> dict[str, Any]:
    """Compare the first member with its twin that was trained without one hypothesis."""
    if first.probed is None or problem.probed is None or problem.probed not in y:
        return {}
    scan, discriminant = analysis.hypotheses, plain_discriminant(classes)
    name = list(scan)[problem.probed - _backgrounds(classes)]
    columns = OutputLayout(classes.names, tuple(scan)).class_columns(name)
    rows = ~unseen.labels | (y == problem.probed)
    trained, without = (
        unseen[rows].scored(discriminant(outputs[rows]))
        for outputs in (first.held_out[:, columns], first.probed)
    )
    gap = paired_differences([trained, without], _RESAMPLES)[0]["auc"]
    return {
        "parameters": scan[name].parameters,
        "auc": trained.auc(),
        "auc_without": without.auc(),
        "error": float(np.nan_to_num(np.ptp(gap.interval))) / 3.92,
    }
