"""How much a cut changes the background's shape in a variable, and how much chance would."""

from typing import Any

import numpy as np
from scipy.special import chdtrc, erfc, rel_entr

from sigsift.stats.candidates import variance
from sigsift.stats.cuts import MIN_EFFECTIVE_EVENTS
from sigsift.stats.scored import Scored

_BINS = 10
KEPT_SHARES = (0.3, 0.1)


def weighted_quantiles(values: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the values at which the running share of the weight first reaches each level."""
    order = np.argsort(values, kind="stable")
    reached = np.maximum.accumulate(np.cumsum(weights[order])) / weights.sum()
    return values[order][np.searchsorted(reached, levels).clip(max=len(values) - 1)]


def sculpting(events: Scored, values: np.ndarray, cut: float | None) -> list[dict[str, Any]]:
    """Measure the sculpting at the `cut`, and at those that keep fixed shares, as far as the events can tell."""
    is_defined = ~np.isnan(values)
    signal, background = (is_defined & (events.labels == label) for label in (True, False))
    if min(events.weights[signal].sum(), events.weights[background].sum()) <= 0:
        return []
    window = weighted_quantiles(values[signal], events.weights[signal], np.array([0.16, 0.84]))
    of_background = events[background]
    cuts = [
        cut,
        *weighted_quantiles(of_background.scores, of_background.weights, 1 - np.array(KEPT_SHARES)),
    ]
    found = (
        _at(of_background, values[background], float(at), window) for at in cuts if at is not None
    )
    return list(filter(None, found))


def _at(events: Scored, values: np.ndarray, cut: float, window: np.ndarray) -> dict[str, Any]:
    weights, passed = events.weights, events.scores >= cut
    share = float(weights @ passed / weights.sum())
    sides = (events[rows] for rows in (passed, ~passed))
    effective = min(s.weights.sum() ** 2 / (variance(s.weights, s.groups) or 1) for s in sides)
    count = int(min(_BINS, effective // MIN_EFFECTIVE_EVENTS))
    edges = np.unique(weighted_quantiles(values, weights, np.arange(1, count) / count))
    bins = np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
    if not bins.max():
        return {}
    chi2, before, after = _compared(events, passed, bins)
    inside = ((values >= window[0]) & (values <= window[1])).astype(int)
    excess, *shares = _compared(events, passed, inside)
    # The window counts only where enough events would pass in it, and beside it, by chance.
    is_telling = (
        effective * min(shares[0]) >= MIN_EFFECTIVE_EVENTS / 2
        or effective * (shares[1][1] - shares[0][1]) >= MIN_EFFECTIVE_EVENTS
    )
    dof = int(bins.max())
    divergence = _jensen_shannon(before, after)
    return {
        "cut": cut,
        "background_kept": share,
        "chi2_per_dof": chi2 / dof,
        "dof": dof,
        "p_value": float(chdtrc(dof, chi2)),
        "jensen_shannon": divergence,
        "floor": dof * (1 - share) / (8 * np.log(2) * effective),
        "window": window.tolist(),
        "window_before": float(shares[0][1]),
        "window_after": float(shares[1][1]),
        "window_p_value": float(erfc(np.sqrt(excess / 2))) if is_telling else None,
    }


def _compared(
    events: Scored, passed: np.ndarray, bins: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """χ² for one efficiency in all bins, and the shapes before and after the cut."""
    weights, count = events.weights, max(bins.max() + 1, 2)
    before, after = (np.bincount(bins, summed, count) for summed in (weights, weights * passed))
    residuals = weights * (passed - after.sum() / before.sum())
    # Pooled over the bins, since one that few events pass would understate its own.
    spread = variance(residuals, events.groups) / events.variance(bins >= 0)
    variances = spread * np.array([events.variance(bins == number) for number in range(count)])
    known = variances > 0
    precisions = before[known] ** 2 / variances[known]
    shares = np.divide(after, before, out=np.zeros(count), where=before != 0)[known]
    chi2 = precisions @ (shares - np.average(shares, weights=precisions)) ** 2
    return float(chi2), before / before.sum(), after / after.sum()


def _jensen_shannon(one: np.ndarray, other: np.ndarray) -> float:
    """In bits."""
    one, other = (shape.clip(0) / shape.clip(0).sum() for shape in (one, other))
    return float(
        sum(rel_entr(shape, (one + other) / 2).sum() for shape in (one, other)) / np.log(4)
    )
