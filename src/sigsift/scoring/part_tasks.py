"""The tasks of the score stage, each of which takes one part of the store."""

from collections.abc import Sequence

import numpy as np

from sigsift.analysis.plan import Side, SideKey
from sigsift.events import Events
from sigsift.learning.folds_of_copies import FoldFinder
from sigsift.reading.blocks import DECORRELATED, FIT_CONDITION, FIT_VARIABLE, SCULPTED, in_any
from sigsift.reading.parts import FACTORS, LABELS, MARKS, REGIONS, ROWS, WEIGHTS, Part
from sigsift.scoring.scored_rows import (
    FOLDS,
    GROUPS,
    IDS,
    OUTPUTS,
    SAMPLES,
    SHIFTS,
    SIGNATURES,
    Arrays,
)
from sigsift.scoring.scorer import Scorer
from sigsift.stats.fingerprints import fingerprints, mixed

# The columns that a run keeps as the store has them.
_KEPT = (REGIONS, FACTORS, DECORRELATED, FIT_VARIABLE, FIT_CONDITION)


def columns_of(
    events: Events, folds: np.ndarray, signatures: np.ndarray, outputs: np.ndarray
) -> Arrays:
    """Return what a run keeps of scored events. A row's number stays out, as it may count blind ones."""
    arrays = {
        IDS: events.ids,
        SAMPLES: events.samples,
        LABELS: events.labels,
        WEIGHTS: events.weights,
        FOLDS: folds.T,
        SIGNATURES: signatures,
        OUTPUTS: outputs,
    }
    return arrays | {GROUPS: events.event_keys} if events.identified else arrays


def joined(parts: Sequence[Arrays]) -> Arrays:
    """Return the parts' rows one after another. The parts are emptied, so that none is held twice."""
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def score_part(shared: tuple[Scorer, FoldFinder, SideKey | None], part: Part) -> Arrays:
    """Return all columns of a part: of a nominal input, or of one that serves only a variation."""
    scorer, find_folds, key = shared
    events = part.events(key)
    kept = _KEPT if key else (*_KEPT, SCULPTED)
    stored = {name: part.column(name, key) for name in part.nominal if name.startswith(kept)}
    folds = find_folds(events)
    signatures = mixed(fingerprints(events.features) if key else events.marks, *folds)
    outputs = scorer(events.features, folds, signatures, in_any(stored[REGIONS]))
    return columns_of(events, folds, signatures, outputs) | stored


def stored_changes(part: Part, side: Side) -> Arrays:
    """Return a variation's rows in a part, and those of its changes that need no scoring."""
    key = side.key
    if key not in part.varied:
        return {ROWS: np.zeros(len(part), bool)}
    changed = sorted(part.changes(key))
    arrays = {name: part.column(name, key) for name in changed if name.startswith(_KEPT)}
    if WEIGHTS in changed:
        arrays[WEIGHTS] = part.weights(key)
    return arrays | {ROWS: part.rows(key)}


def score_changes(
    shared: tuple[Scorer, Side], task: tuple[Part, np.ndarray, np.ndarray, np.ndarray]
) -> Arrays:
    """Return all that a variation changes in a part, given its nominal folds, signatures and outputs."""
    (scorer, side), (part, folds, signatures, outputs) = shared, task
    arrays = stored_changes(part, side)
    rows, key = arrays[ROWS], side.key
    if not rows.any() or part.changes(key).isdisjoint([REGIONS, *part.feature_names]):
        return arrays
    features = part.features(key)
    shifts = ((fingerprints(features) ^ part.column(MARKS, key)) >> np.uint64(32)).astype(np.uint32)
    is_known = (shifts == 0) & in_any(part.column(REGIONS))[rows]
    varied = scorer(features, folds[rows].T, signatures[rows] ^ shifts, ~is_known)
    varied[is_known] = outputs[rows][is_known]
    return arrays | {OUTPUTS: varied, SHIFTS: shifts}
