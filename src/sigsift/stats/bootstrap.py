"""The Poisson bootstrap of a selection's yields, in time and memory independent of the events.

Events of one sample, on one side of the cut and within 5% in weight form a cell. The sum
of a cell's Poisson counts is one Poisson count, so a resample costs a draw for each cell,
scaled to keep the cell's mean and variance. An event with several candidates may lie partly
on each side; its cell then holds events with about the same share above the cut.
"""

import numpy as np

from sigsift.stats.candidates import by_event, first_rows
from sigsift.stats.cuts import typical_weights
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance

RESAMPLES = 10_000
# Folds that choose each other's cuts fluctuate together, which resampling a fixed selection
# can't see: toys with a flat peak were covered 87 to 90% of the time. This was set on toys.
_WIDENING = 1.2
_BAND = np.log(1.05)
_SHARES = 8
_DRAWS_AT_ONCE = 2_000_000


def resampled_yields(
    events: Scored, selections: np.ndarray, resamples: int, fixed_totals: bool, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Signal and background of shape (resamples, selections), all from the same resamples.

    `selections` has the shape (selections, events). With `fixed_totals`, each resample of
    a sample is scaled back to the sample's yield, as the events themselves were.
    """
    used = events.weights != 0
    events, chosen = events[used], selections[:, used]
    sizes = by_event(np.abs(events.weights), events.groups)
    weights = by_event(events.weights, events.groups)
    kept = np.array([by_event(events.weights * rows, events.groups) for rows in chosen])
    heads = first_rows(len(events.weights), events.groups)
    samples, labels = events.samples[heads], events.labels[heads]

    key = np.floor(np.log(sizes.max() / sizes) / _BAND).astype(np.int64)
    key = key * (samples.max() + 1) + samples
    for part in (weights, *(kept * np.where(weights < 0, -1, 1))):
        key = key * (2 * _SHARES + 1) + np.round(part / sizes * _SHARES).astype(np.int64)
    _, first, cell = np.unique(key, return_index=True, return_inverse=True)
    effective = np.bincount(cell, sizes) ** 2 / np.bincount(cell, sizes**2)
    sums = np.bincount(cell, weights)
    member = np.equal.outer(samples[first], np.unique(samples)).astype(float)
    selected = np.array([np.bincount(cell, part) for part in kept])
    sides = [(selected * (labels[first] == side)).T for side in (True, False)]

    generator, step = np.random.default_rng(seed), max(1, _DRAWS_AT_ONCE // len(sums))
    signal, background = [], []
    for start in range(0, resamples, step):
        shape = (min(step, resamples - start), len(sums))
        drawn = generator.poisson(effective, shape) / effective
        if fixed_totals:
            totals = (drawn * sums) @ member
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
    """Return the central 95% of the selection's resampled AMS; None if it has no upper end."""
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
