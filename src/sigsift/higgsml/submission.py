"""The challenge's submission format, and its scorer."""

import logging

import numpy as np

from sigsift.analysis.columns import Kind, NamedColumns
from sigsift.errors import InputError
from sigsift.higgsml import layout as higgsml
from sigsift.stats.significance import ams
from sigsift.stats.weights import renormalise

logger = logging.getLogger(__name__)


def submission(ids: np.ndarray, scores: np.ndarray, fraction: float) -> dict[str, np.ndarray]:
    """Return the columns of a submission that calls the top `fraction` of the events signal."""
    ranks = np.empty(len(ids), np.int64)
    ranks[np.lexsort((ids, scores))] = np.arange(1, len(ids) + 1)
    classes = np.where(ranks > len(ids) - round(fraction * len(ids)), "s", "b")
    return {"EventId": ids, "RankOrder": ranks, "Class": classes}


def check_unique(ids: np.ndarray, table: NamedColumns) -> None:
    """Refuse an EventId that stands twice."""
    order = np.argsort(ids, kind="stable")
    repeated = np.diff(ids[order]) == 0
    if repeated.any():
        at = repeated.argmax()
        raise InputError(
            f"Duplicate id: EventId {ids[order[at]]} is in {table.place(order[at])} and in "
            f"{table.place(order[at + 1])}. Remove one of them."
        )


def _read(table: NamedColumns, kinds: dict[str, Kind]) -> list[np.ndarray]:
    return list(table.read({table.need(name): kind for name, kind in kinds.items()}).values())


def _demand(
    valid: np.ndarray, values: np.ndarray, table: NamedColumns, column: str, rule: str
) -> None:
    if not valid.all():
        row = int(valid.argmin())
        raise table.bad_cell(row, column, values[row], rule)


def read_submission(table: NamedColumns) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids of a valid submission, and which of them it selects."""
    ids, ranks, classes = _read(
        table, {"EventId": "integer", "RankOrder": "integer", "Class": "text"}
    )
    check_unique(ids, table)
    _demand(np.isin(classes, ["s", "b"]), classes, table, "Class", "s or b")
    first_use = np.zeros(len(ranks), bool)
    first_use[np.unique(ranks, return_index=True)[1]] = True
    in_range = (ranks >= 1) & (ranks <= len(ranks))
    _demand(
        first_use & in_range, ranks, table, "RankOrder", f"one of 1 to {len(ranks)}, each used once"
    )
    selected = classes == "s"
    ordered = ~selected | (ranks > np.count_nonzero(~selected))
    _demand(ordered, ranks, table, "RankOrder", "above that of every b, as its Class is s")
    return ids, selected


def _read_solution(
    table: NamedColumns, kaggle_set: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    weight = higgsml.weight_column(table) or "Weight"
    label = "Class" if table.find("Class") and not table.find("Label") else "Label"
    kinds: dict[str, Kind] = {"EventId": "integer", label: "text", weight: "number"}
    if table.find(higgsml.SET_COLUMN):
        kinds[higgsml.SET_COLUMN] = "text"
    ids, labels, weights, *letters = _read(table, kinds)
    check_unique(ids, table)
    _demand(np.isin(labels, ["s", "b", "1", "0"]), labels, table, label, "s or b")
    _demand(np.isfinite(weights), weights, table, weight, "a finite weight")
    sets = {"all": np.ones(len(ids), bool)}
    if letters:
        wanted = higgsml.in_set(letters[0], kaggle_set or "all", table)
        sets = {
            n: wanted & higgsml.in_set(letters[0], n, table)
            for n in ("training", "public", "private")
        }
    return ids, np.isin(labels, ["s", "1"]), weights.astype(float), sets


def scores_by_set(
    table: NamedColumns, solution: NamedColumns, kaggle_set: str | None
) -> dict[str, dict[str, float]]:
    """Return the AMS, signal and background in each Kaggle set that the submission has events of."""
    ids, chosen = read_submission(table)
    known, labels, weights, sets = _read_solution(solution, kaggle_set)
    _demand(np.isin(ids, known), ids, table, "EventId", f"an event of {solution.name}")
    covered, selected = np.isin(known, ids), np.isin(known, ids[chosen])
    if higgsml.are_toys(ids, ["EventId"]):
        logger.info("These are simulated toy events from `sigsift simulate`.")

    results = {}
    for name, members in sets.items():
        rows = members & covered
        if not rows.any():
            continue
        if len(np.unique(labels[rows])) < 2:
            raise InputError(
                f"{table.name} covers one class only of the {name} events. Submit more of them."
            )
        if rows.sum() < members.sum():
            logger.warning(
                "The submission covers %s of the %s events in the set '%s'; "
                "their weights are renormalised.",
                f"{rows.sum():,}", f"{members.sum():,}", name,
            )  # fmt: skip
        totals = np.array([higgsml.BACKGROUND_YIELD, higgsml.SIGNAL_YIELD])
        scaled = renormalise(weights[rows], labels[rows], totals)
        b, s = np.bincount(labels[rows], scaled * selected[rows], 2).tolist()
        results[name] = {"ams": float(ams(s, b)), "signal": s, "background": b}
    if not results:
        raise InputError(
            f"{table.name} has no event in a scored set of {solution.name}. Check the suffix."
        )
    return results
