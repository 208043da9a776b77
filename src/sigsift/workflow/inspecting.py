"""Inspect members of any kind: those of a scan at one point, and robust ones by their plain score."""

from dataclasses import replace
from typing import Any

import numpy as np

from sigsift.analysis.schema import Analysis
from sigsift.assessment.inspection import Inspection
from sigsift.ensembles.members import Member, Problem
from sigsift.events import Events
from sigsift.scoring.classes import Classes
from sigsift.stats.comparison import paired_differences
from sigsift.workflow.diagnostics import inspect

_RESAMPLES = 200


def inspect_any(
    members: list[Member],
    problem: Problem,
    events: Events,
    validation: Events | None,
    analysis: Analysis,
    classes: Classes,
) -> Inspection:
    """A scan is inspected at the first point that it was trained on."""
    held = problem.split.held_out(problem.folds, 0)
    if problem.slopes:
        members = [replace(member, estimator=member.estimator.estimator) for member in members]
    if not (scan := list(analysis.hypotheses.values())):
        return inspect(members, events, held, validation, analysis, classes)

    number = int(problem.y[problem.y > 0].min()) - 1
    kept, columns = np.isin(problem.y, [0, number + 1]), slice(2 * number, 2 * number + 2)
    first = members[0]
    pointed = [replace(m, estimator=m.estimator.at([scan[number].point])) for m in members]
    own = None if first.own is None else first.own[kept[~held], columns]
    pointed[0] = replace(pointed[0], held_out=first.held_out[kept[held], columns], own=own)
    others = [name for place, own in enumerate(scan) if place != number for name in own.samples]
    validation = validation and validation.without_samples(others)
    found = inspect(pointed, events[kept], held[kept], validation, analysis, classes)
    return replace(
        found, interpolation=_interpolation(first, problem, events[held], problem.y[held], analysis)
    )


def _interpolation(
    first: Member, problem: Problem, unseen: Events, y: np.ndarray, analysis: Analysis
) -> dict[str, Any]:
    if first.probed is None or problem.probed is None or problem.probed not in y:
        return {}
    rows = np.isin(y, [0, problem.probed])
    trained, without = (
        unseen[rows].scored(scores[rows])
        for scores in (first.held_out[:, 2 * problem.probed - 1], first.probed[:, 1])
    )
    gap = paired_differences([trained, without], _RESAMPLES)[0]["auc"]
    return {
        "parameters": list(analysis.hypotheses.values())[problem.probed - 1].parameters,
        "auc": trained.auc(),
        "auc_without": without.auc(),
        "error": float(np.nan_to_num(np.ptp(gap.interval))) / 3.92,
    }
