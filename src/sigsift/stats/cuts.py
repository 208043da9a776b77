"""The AMS as a function of the cut, and the choice of a cut that isn't a fluctuation."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sigsift.stats.candidates import by_event, first_rows
from sigsift.stats.scored import Scored
from sigsift.stats.significance import CHALLENGE_REGULARISER, Significance

CutRule = Literal["smoothed", "peak"]

MIN_EFFECTIVE_EVENTS = 10
_STEP = 0.01  # of the smoothing grid, in the log of the number of background events kept
_HALF_WINDOW = 100  # steps: a parabola is fitted over a factor of e to either side


@dataclass(frozen=True, repr=False)
class AMSCurve:
    """One entry for each distinct score, from the tightest cut to the loosest.

    An event is selected when its score is at least `cut`. `error` is one standard
    deviation of the simulation's statistics. `smoothed` is NaN at cuts that keep too
    little simulated background to be trusted.
    """

    cut: np.ndarray
    selected_fraction: np.ndarray
    signal: np.ndarray
    background: np.ndarray
    ams: np.ndarray
    error: np.ndarray
    smoothed: np.ndarray

    def best(self, rule: CutRule = "smoothed") -> int | None:
        """Return the index of the best cut, or None if no cut qualifies.

        Its error counts against a smoothed value. On a plateau, that prefers the
        well-measured end to the one where a fluctuation is likeliest.
        """
        values = self.smoothed - self.error if rule == "smoothed" else self.ams
        return None if np.isnan(values).all() else int(np.nanargmax(values))

    def __repr__(self) -> str:
        if (best := self.best()) is None:
            return f"AMSCurve({len(self.cut)} cuts, none with enough background)"
        return (
            f"AMSCurve({len(self.cut)} cuts; at the smoothed peak, cut {self.cut[best]:.4g} "
            f"keeps {self.selected_fraction[best]:.1%} with AMS {self.ams[best]:.3f})"
        )

    def to_frame(self) -> Any:
        """Return the curve as a pandas data frame."""
        import pandas as pd

        return pd.DataFrame(vars(self))


def ams_curve(
    labels: ArrayLike,
    scores: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    regulariser: float = CHALLENGE_REGULARISER,
    background_uncertainty: float = 0.0,
    samples: ArrayLike | None = None,
) -> AMSCurve:
    """Return the AMS at every cut on `scores`. All arrays have the shape (events,).

    The weights must already add up to the expected yields. `samples` names each event's
    process, so that one which runs out of events is allowed for.
    """
    scored = Scored.of(labels, scores, sample_weight, samples)
    return curve_of(scored, Significance(regulariser, background_uncertainty))


def curve_of(events: Scored, significance: Significance) -> AMSCurve:
    """`ams_curve` of checked events, each counted once."""
    events = events.counted_once()
    order, ends = events.ranking
    levels = events.scores[order[ends]].astype(float)
    # Halfway to the next score, so that rounding can't move an event across the cut.
    cuts = np.append((levels[:-1] + levels[1:]) / 2, min(levels[-1], 0.0))
    signal, background = events.weights * events.labels, events.weights * ~events.labels
    s, b = events.above(signal), events.above(background)
    s2, b2 = events.above(signal**2), events.above(background**2)
    values = significance(s, b)
    slopes = [(significance(s * u, b * v) - values) / 1e-4 for u, v in ((1.0001, 1), (1, 1.0001))]
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.sqrt(np.nan_to_num(slopes[0] ** 2 * s2 / s**2) + slopes[1] ** 2 * b2 / b**2)
    unseen = np.square(typical_weights(events)).sum()
    trusted = (b > 0) & (b * b >= MIN_EFFECTIVE_EVENTS * (b2 + unseen))
    smoothed = _smooth(events.above(background != 0), values, trusted)
    return AMSCurve(cuts, (ends + 1) / len(order), s, b, values, error, smoothed)


def typical_weights(events: Scored) -> np.ndarray:
    """Σw² / Σ|w| of each background sample: the weight of the events that carry its yield."""
    sizes = np.abs(by_event(events.weights * ~events.labels, events.groups))
    samples = events.samples[first_rows(len(events.samples), events.groups)]
    sums, squares = np.bincount(samples, sizes), np.bincount(samples, sizes**2)
    return np.divide(squares, sums, out=np.zeros(len(sums)), where=sums > 0)


def _smooth(counts: np.ndarray, values: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """Local parabolas through the trusted part of the curve.

    The noise comes from the background's events, so the axis is the log of their count.
    A real corner, where the signal ends before the background begins, stays a corner.
    """
    from scipy.signal import savgol_filter

    smoothed = np.full(len(values), np.nan)
    if not trusted.any():
        return smoothed
    x, y = np.log(counts[trusted]), values[trusted]
    last = np.append(np.diff(x) > 0, True)  # of cuts with equal background, the loosest
    grid = np.linspace(x[0], x[-1], int((x[-1] - x[0]) / _STEP) + 3)
    window = min(2 * _HALF_WINDOW + 1, len(grid) - 1 + len(grid) % 2)
    fitted = savgol_filter(np.interp(grid, x[last], y[last]), window, 2)
    # A cut that drops signal and no background stays as far below as it was.
    smoothed[trusted] = np.interp(x, grid, fitted) + y - np.interp(x, x[last], y[last])
    return smoothed


def choose_cut(events: Scored, significance: Significance, rule: CutRule = "smoothed") -> float:
    """Return the best cut; where none qualifies, one that selects everything."""
    curve = curve_of(events, significance)
    best = curve.best(rule)
    return float(curve.cut[-1 if best is None else best])


def cross_select(events: Scored, folds: np.ndarray, significance: Significance) -> np.ndarray:
    """Select each fold's events by a cut chosen on the other folds, so that none picks itself."""
    selected = np.zeros(len(folds), bool)
    for fold in np.unique(folds):
        is_in_fold = folds == fold
        selected[is_in_fold] = passes(
            events.scores[is_in_fold], choose_cut(events.part(~is_in_fold), significance)
        )
    return selected & events.is_counted


def select(events: Scored, cut: float) -> np.ndarray:
    """Return which rows a cut counts: an event passes it as its best-scored candidate, or not at all."""
    return passes(events.scores, cut) & events.is_counted


def passes(scores: np.ndarray, cut: float) -> np.ndarray:
    """Return which scores are selected. A plain `>=` would round the cut to the scores' float32."""
    return scores >= np.float64(cut)


def cut_at_fraction(scores: np.ndarray, fraction: float) -> float:
    """Return the threshold that selects `fraction` of the scores; ties go together."""
    count = max(1, round(fraction * len(scores)))
    lowest = np.partition(scores, -count)[-count]
    below = scores[scores < lowest]
    return (float(lowest) + float(below.max())) / 2 if len(below) else min(float(lowest), 0.0)
