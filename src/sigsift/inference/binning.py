"""The bins that measure the signal strength best, by dynamic programming over fine ones.

In the Gaussian limit the information on the strength is the least, over the nuisances θ, of
Σ (s - θ·Δ)² / (s/3 + b + Σw²) + θ², where Δ are a bin's shifts. At a given θ that is a sum over
bins, so the best edges can be found exactly. Edges and θ are then improved in turns.
The background is smoothed first, or the edges would be spent on fencing in its noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sigsift.stats.cuts import MIN_EFFECTIVE_EVENTS

_SIGNAL_STEPS, _BACKGROUND_STEPS = 200, 20
_TURNS = 4
_BANDWIDTH = 0.03  # in arcsin √quantile, which stretches both tails
_LEAST_GAIN = 0.0005  # of the information, for one more bin

Starts = list[int]  # each bin's first fine bin


def fine_edges(values: np.ndarray, is_signal: np.ndarray) -> np.ndarray:
    """Inner edges at quantiles of each class's rows. The lowest value is no edge."""
    parts = [
        np.quantile(own, np.arange(1, steps) / steps, method="lower")
        for own, steps in (
            (values[is_signal], _SIGNAL_STEPS),
            (values[~is_signal], _BACKGROUND_STEPS),
        )
        if len(own)
    ]
    edges = np.unique(np.concatenate([[], *parts]))
    return edges[edges > values.min(initial=np.inf)]


@dataclass(frozen=True)
class FineBins:
    """One channel. The backgrounds' `sums` are (templates, bins), and `shifts` (nuisances, bins)."""

    signal: np.ndarray
    sums: np.ndarray
    covariances: np.ndarray  # (templates, bins, bins)
    shifts: np.ndarray
    is_sparse: np.ndarray  # templates too thin to have a say in whether a bin is known well enough

    @cached_property
    def _smoother(self) -> np.ndarray:
        """A kernel average of a yield's density. Values that many events share stay apart."""
        parts = (
            (self.signal.clip(0), _SIGNAL_STEPS),
            (self.sums.sum(0).clip(0), _BACKGROUND_STEPS),
        )
        widths = 1e-9 + sum(steps * own / (own.sum() or 1) for own, steps in parts)
        places = np.arcsin(np.sqrt((np.cumsum(widths) - widths / 2) / np.sum(widths)))
        kernel = np.exp(-0.5 * ((places[:, None] - places) / _BANDWIDTH) ** 2)
        return kernel * (widths / (kernel @ widths))

    @cached_property
    def _variances(self) -> np.ndarray:
        """Of the bin from fine bin i up to j, at [i, j]; infinite where that isn't usable."""
        background = _spans(self.sums.sum(0))
        judges = ~self.is_sparse | self.is_sparse.all()
        known, noise = _spans(self.sums[judges].sum(0)), _blocks(self.covariances[judges].sum(0))
        usable = (background > 0) & (known > 0) & (known**2 >= MIN_EFFECTIVE_EVENTS * noise)
        usable = np.triu(usable & (noise > 0), 1)
        usable[0, -1] = background[0, -1] > 0
        parts = (self.sums.sum(0), self.covariances.sum((0, 1)))
        smooth = sum(_spans(own @ self._smoother).clip(0) for own in parts)
        variances = _spans(self.signal).clip(0) / 3 + smooth
        return np.where(usable & (variances > 0), variances, np.inf)

    def binned(self, starts: Starts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The signal, the shifts and the variance."""
        variances = self._variances[starts, [*starts[1:], len(self.signal)]]
        shifts = np.add.reduceat(self.shifts @ self._smoother, starts, axis=-1)
        return np.add.reduceat(self.signal, starts), shifts, variances

    def even(self, most: int) -> Starts:
        """Usable bins with about equal shares of the background, for a channel that is only shown."""
        background, starts, stop = self.sums.sum(0), list[int](), len(self.signal)
        for start in range(stop - 1, 0, -1):
            is_full = background[start:stop].sum() >= background[:stop].sum() / (most - len(starts))
            is_usable = np.isfinite(self._variances[[start, 0], [stop, start]]).all()
            if is_full and is_usable and len(starts) < most - 1:
                starts.append(stop := start)
        return [0, *reversed(starts)]

    def best(self, nuisances: np.ndarray, most: int, price: float) -> Starts:
        """At most so many bins, each of which must gain more than its `price`."""
        gains = (
            _spans(self.signal - nuisances @ self.shifts @ self._smoother) ** 2 / self._variances
        )
        gains[np.isinf(self._variances)] = -np.inf
        totals, earlier = [gains[0]], [np.zeros(len(gains), int)]
        for _ in range(1, most):
            ways = totals[-1][:, None] + gains
            totals.append(ways.max(0))
            earlier.append(ways.argmax(0))
        count = int(np.argmax(np.array(totals)[:, -1] - price * np.arange(most))) + 1
        starts = [len(self.signal)]
        for before in reversed(earlier[:count]):
            starts.append(int(before[starts[-1]]))
        return starts[:0:-1]


def _spans(values: np.ndarray) -> np.ndarray:
    """The sum from i up to j, at [i, j]."""
    running = np.append(0, np.cumsum(values))
    return running - running[:, None]


def _blocks(covariance: np.ndarray) -> np.ndarray:
    """The variance of that sum. Adding from the top keeps the light tail's digits."""
    running = np.pad(covariance[::-1, ::-1].cumsum(0).cumsum(1)[::-1, ::-1], (0, 1))
    return (np.diag(running) + np.diag(running)[:, None] - 2 * running).clip(0)


def information(
    channels: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], precisions: np.ndarray
) -> tuple[float, np.ndarray]:
    """1 / σ² of the strength in `binned` channels, and the nuisances that imitate the signal best."""
    signal, shifts, variances = (
        np.concatenate(own, axis=-1) for own in zip(*channels, strict=True)
    )
    matrix = shifts / variances @ shifts.T + np.diag(precisions)
    nuisances = np.linalg.lstsq(matrix, shifts @ (signal / variances))[0]
    rest = np.sum((signal - nuisances @ shifts) ** 2 / variances)
    return float(rest + precisions @ nuisances**2), nuisances


def choose(
    channels: Mapping[str, FineBins],
    most: Mapping[str, int],
    precisions: np.ndarray,
    are_exact: bool = False,
) -> dict[str, Starts]:
    """Each channel's bins. `precisions` are 1 for a nuisance with a prior, and 0 for a free one.

    Where the counts `are_exact`, a bin needn't earn its place.
    """
    nuisances, best, chosen = np.zeros(len(precisions)), -1.0, dict[str, Starts]()
    for turn in range(_TURNS if len(precisions) else 1):
        finest = {name: own.best(nuisances, most[name], 0) for name, own in channels.items()}
        found, closest = information([channels[n].binned(finest[n]) for n in finest], precisions)
        price = 0 if are_exact else _LEAST_GAIN * found
        starts = {name: own.best(nuisances, most[name], price) for name, own in channels.items()}
        found = information([channels[n].binned(starts[n]) for n in starts], precisions)[0]
        if found > best:
            best, chosen = found, starts
        nuisances += (closest - nuisances) / (turn + 1)
    return chosen
