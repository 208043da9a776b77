"""A score's quantile among background events of the same mass (Klein and Golling, arXiv:2211.02486).

The share of events below each of many scores is regressed on the variable's rank, with local
linear weights. Their width is the one that predicts each fold best from the others.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigsift.checks.decorrelation import LEAST_ROWS, check_varies
from sigsift.kinematics import Array
from sigsift.scoring.discriminants import Chain, place_among
from sigsift.scoring.tables import ScoreTable
from sigsift.storage.objects import storable

_SLICES, _QUANTILES = 200, 100
_WIDTHS = (0.005, 0.01, 0.02, 0.035, 0.06, 0.1, 0.2, 0.5)  # as shares of the background's rows
_SIGNIFICANT = 1e-3
_TIE_BREAK = 1e-3  # keeps the plain order where no background has such a score


@storable("BackgroundQuantile")
@dataclass(frozen=True)
class BackgroundQuantile:
    """The share of the background that scores lower, among that at the same value of a variable.

    `shares` has a column for each of `scores`. It has a row for each of `values`, and a last one
    for an undefined value. Between them it is interpolated.
    """

    values: np.ndarray
    scores: np.ndarray
    shares: np.ndarray

    def __call__(self, values: np.ndarray, variable: Array = None) -> np.ndarray:
        variable = variable.astype(np.float64)
        row, across = place_among(np.where(np.isnan(variable), 0.0, variable), self.values)
        rows = [np.where(np.isnan(variable), len(self.values), row + step) for step in (0, 1)]
        column, along = place_among(values.astype(np.float64), self.scores)
        low, high = (
            _between(self.shares.ravel(), row * len(self.scores) + column, along) for row in rows
        )
        return (low + across * (high - low)).astype(np.float32)


def _between(table: np.ndarray, index: Array, along: Array) -> Array:
    start, stop = (np.take_along_axis(table, index + step, axis=0) for step in (0, 1))
    return start + along * (stop - start)


def decorrelated(plain: Chain, table: ScoreTable) -> Chain:
    """Return the chain with one more step, learned from the nominal simulation's out-of-fold outputs."""
    assert table.variable is not None
    scores, values = plain(table.outputs).astype(float), table.variable.astype(float)
    knots = _knots(scores, table.labels)
    cells, is_defined = np.searchsorted(knots, scores), ~np.isnan(values)
    defined, undefined = ~table.labels & is_defined, ~table.labels & ~is_defined
    check_varies(values[defined])
    slices, nodes = _sliced(values[defined])
    folds = np.unique(table.folds[0][defined], return_inverse=True)[1]
    sums = np.zeros((folds.max() + 1, len(nodes), len(knots)))
    np.add.at(sums, (folds, slices, cells[defined]), table.weights[defined])
    below, counts = sums.cumsum(2), np.bincount(slices)
    ranks = (counts.cumsum() - counts / 2) / counts.sum()
    width = min(_WIDTHS[::-1], key=lambda width: _held_out_loss(below, ranks, width))

    rest = undefined if undefined.sum() >= LEAST_ROWS else ~table.labels
    apart = np.bincount(cells[rest], table.weights[rest], len(knots)).cumsum()
    shares = np.vstack([_regressed(below.sum(0), ranks, width), apart / apart[-1]])
    shares = np.sort(shares.clip(0, 1), axis=1)  # the monotone rearrangement
    shares += _TIE_BREAK * (np.linspace(0, 1, len(knots)) - shares)
    return plain.then(BackgroundQuantile(nodes, knots, shares))


def _knots(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """At quantiles of each class, which crowd towards the tails."""
    levels = np.sin(np.linspace(0, np.pi / 2, _QUANTILES)) ** 2
    found = [np.quantile(scores[labels == label], levels) for label in np.unique(labels)]
    return np.unique(np.concatenate([[0.0, 1.0], *found]))


def _sliced(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's slice, and each slice's mean. Equal values share one."""
    edges = np.quantile(values, np.arange(_SLICES) / _SLICES, method="lower")
    edges = np.unique(np.append(edges, values[values > values.min()].min()))
    slices = np.searchsorted(edges, values, "right") - 1
    return slices, np.bincount(slices, values) / np.bincount(slices)


def _regressed(below: np.ndarray, ranks: np.ndarray, width: float) -> np.ndarray:
    """Shares of shape (slices, knots), from the weight below each knot in each slice."""
    totals, gaps = below[:, -1], ranks - ranks[:, None]
    kernel = np.exp(-0.5 * (gaps / width) ** 2) + 1e-9
    mass, first, second = ((kernel * gaps**power) @ np.abs(totals) for power in range(3))
    local = kernel * ((second + 0.01 * width**2 * mass)[:, None] - first[:, None] * gaps)
    local = np.where((local @ totals > 0)[:, None], local, 1.0)  # negative weights may prevail
    return local @ below / (local @ totals)[:, None]


def _held_out_loss(below: np.ndarray, ranks: np.ndarray, width: float) -> float:
    """The cross-entropy of lying below each knot, which heeds the tails as a cut does."""
    loss = 0.0
    for part in below if len(below) > 1 else ():
        shares = _regressed(below.sum(0) - part, ranks, width).clip(0.002, 0.998)
        loss -= np.sum(part * np.log(shares) + (part[:, -1:] - part) * np.log1p(-shares))
    return loss


def sculpting_warnings(
    sculpting: Mapping[str, list[dict[str, Any]]], decorrelated: str | None
) -> Iterator[str]:
    """Warn of each variable whose shape a cut changes beyond chance, at the first cut that shows it."""
    for text, rows in sculpting.items():
        if not rows:
            yield f"There are too few background events to tell whether a cut sculpts {text}."
        if row := next(filter(_is_significant, rows), None):
            advice = (
                "Other features may rebuild it too sharply, or many events may have equal scores."
                if text == decorrelated
                else "If you fit that variable, train with `decorrelate`."
            )
            low, high = row["window"]
            yield (
                f"A cut that keeps {100 * row['background_kept']:.2g}% of the background sculpts {text}: χ² "
                f"is {row['chi2_per_dof']:.1f} a degree of freedom, and the background's share from "
                f"{low:.4g} to {high:.4g}, where most of the signal is, goes from "
                f"{row['window_before']:.1%} to {row['window_after']:.1%}. {advice}"
            )


def _is_significant(row: Mapping[str, Any]) -> bool:
    p_values = (row["p_value"], row["window_p_value"])
    return any(p is not None and p < _SIGNIFICANT for p in p_values)
