"""The Poisson bootstrap of a selection's yields, in time and memory independent of the events.

Events of one sample, on one side of the cut and within 5% in weight form a cell. The sum
of a cell's Poisson counts is one Poisson count, so a resample costs a draw for each cell,
scaled to keep the cell's mean and variance.
"""

import numpy as np

from sigsift.stats.cuts import typical_weights
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance

RESAMPLES = 10_000
# Folds that choose each other's cuts fluctuate together, which resampling a fixed selection
# can't see: toys with a flat peak were covered 87 to 90% of the time. This was set on toys.
_WIDENING = 1.2
_BAND = np.log(1.05)
_DRAWS_AT_ONCE = 2_000_000


def resampled_yields(
    events: Scored, selections: np.ndarray, resamples: int, fixed_totals: bool, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Signal and background of shape (resamples, selections), all from the same resamples.

    `selections` has the shape (selections, events). With `fixed_totals`, each resample of
    a sample is scaled back to the sample's yield, as the events themselves were.
    """
    used = events.weights != 0
    weights, samples, chosen = events.weights[used], events.samples[used], selections[:, used]
    key = np.floor(np.log(np.abs(weights).max() / np.abs(weights)) / _BAND).astype(np.int64)
    key = key * (samples.max() + 1) + samples
    for bit in (weights > 0, *chosen):
        key = 2 * key + bit
    _, first, cell = np.unique(key, return_index=True, return_inverse=True)
    sums, squares = np.bincount(cell, weights), np.bincount(cell, weights**2)
    member = np.equal.outer(samples[first], np.unique(samples)).astype(float)
    sides = [(chosen[:, first] & (events.labels[used][first] == side)).T for side in (True, False)]

    generator, step = np.random.default_rng(seed), max(1, _DRAWS_AT_ONCE // len(sums))
    signal, background = [], []
    for start in range(0, resamples, step):
        shape = (min(step, resamples - start), len(sums))
        drawn = generator.poisson(sums**2 / squares, shape) * (squares / sums)
        if fixed_totals:
            totals = drawn @ member
            factors = np.divide(sums @ member, totals, np.ones_like(totals), where=totals > 0)
            drawn *= factors @ member.T
        signal.append(drawn @ sides[0])
        background.append(drawn @ sides[1])
    return np.concatenate(signal), np.concatenate(background)


def ams_interval(
    events: Scored,
    selected: np.ndarray,
    significance: Significance,
    resamples: int = RESAMPLES,
    fixed_totals: bool = True,
    cross_selected: bool = False,
) -> tuple[float, float] | None:
    """The central 95% of the selection's resampled AMS; None if it has no upper end."""
    signal, background = (
        y[:, 0] for y in resampled_yields(events, selected[None], resamples, fixed_totals)
    )
    if cross_selected:
        s, b = events.yields(selected)
        signal, background = s + _WIDENING * (signal - s), b + _WIDENING * (background - b)
    unseen = _unseen_background(events, selected, resamples)
    low, high = (
        np.quantile(np.nan_to_num(significance(signal, b), nan=np.inf), level, method="nearest")
        for b, level in ((background + unseen, 0.025), (background, 0.975))
    )
    return (float(low), float(high)) if np.isfinite(high) else None


def _unseen_background(events: Scored, selected: np.ndarray, resamples: int) -> np.ndarray:
    """Half an event of each background sample, as Jeffreys' prior for a Poisson mean adds.

    A bootstrap can't draw what it hasn't seen. Without this, a sample with no event above
    the cut would count as known to be absent.
    """
    generator, cut_into = np.random.default_rng(1), np.unique(events.samples[~selected])
    typical = typical_weights(events)[cut_into]
    return sum((w * generator.gamma(0.5, size=resamples) for w in typical), np.zeros(resamples))
