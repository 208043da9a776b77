"""The bins that measure the signal strength best, by dynamic programming over fine ones.

In the Gaussian limit the information on the strength is the least, over the nuisances θ, of
Σ (s - θ·Δ)² / (s/3 + b + σ²) + θ², where Δ are a bin's shifts and σ² is the variance of its
simulated background. At a given θ that is a sum over bins, so the best edges can be found
exactly. Edges and θ are then improved in turns.

The background that is fitted is the very one that chooses the bins. Edges that followed its
fluctuations would fence in the places where it happens to be low, and overstate the sensitivity.
So the choice sees only a smoothed background.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sigsift.histograms.histogram_set import ChannelHistograms, HistogramSet
from sigsift.histograms.modelling import Modelling
from sigsift.stats.cuts import MIN_EFFECTIVE_EVENTS

_SIGNAL_STEPS, _BACKGROUND_STEPS = 200, 20
_TURNS = 4
_BANDWIDTH = 0.03  # in arcsin √quantile, which stretches both tails
_LEAST_GAIN = 0.0005  # of the information, for one more bin
_REFERENCE_SIGNIFICANCE = 2.5  # the signal is scaled to this, between a limit and an evidence

Starts = list[int]  # each bin's first fine bin


def fine_edges(values: np.ndarray, is_signal: np.ndarray) -> np.ndarray:
    """Return inner edges at quantiles of each class's events. The lowest value is no edge."""
    classes = (values[is_signal], _SIGNAL_STEPS), (values[~is_signal], _BACKGROUND_STEPS)
    quantiles = [
        np.quantile(of_class, np.arange(1, steps) / steps, method="lower")
        for of_class, steps in classes
        if len(of_class)
    ]
    edges = np.unique(np.concatenate([[], *quantiles]))
    return edges[edges > values.min(initial=np.inf)]


@dataclass(frozen=True)
class FineBins:
    """One channel in fine bins. `shifts` has the shape (nuisances, bins).

    `squares` is the background's Σw², `expected_squares` what that would be on average, and
    `unseen` the variance that any bin has beyond them.
    """

    signal: np.ndarray
    background: np.ndarray
    squares: np.ndarray
    expected_squares: np.ndarray
    unseen: float
    shifts: np.ndarray

    @cached_property
    def _smoother(self) -> np.ndarray:
        """A kernel average of a yield's density. Values that many events share stay apart."""
        parts = (self.signal.clip(0), _SIGNAL_STEPS), (self.background.clip(0), _BACKGROUND_STEPS)
        widths = 1e-9 + sum(steps * yields / (yields.sum() or 1) for yields, steps in parts)
        places = np.arcsin(np.sqrt((np.cumsum(widths) - widths / 2) / np.sum(widths)))
        kernel = np.exp(-0.5 * ((places[:, None] - places) / _BANDWIDTH) ** 2)
        return kernel * (widths / (kernel @ widths))

    @cached_property
    def _smooth_shifts(self) -> np.ndarray:
        return self.shifts @ self._smoother

    @cached_property
    def _effective_events(self) -> np.ndarray:
        """Those of the background from fine bin i up to j, at [i, j]; 0 unless it is positive."""
        background = _spans(self.background).clip(0)
        noise = np.maximum(_spans(self.squares), _spans(self.expected_squares)) + self.unseen
        return background**2 / noise.clip(1e-100)

    @cached_property
    def _variances(self) -> np.ndarray:
        """Those of the bin from fine bin i up to j, at [i, j]; infinite where it isn't usable."""
        is_usable = np.triu(self._effective_events >= MIN_EFFECTIVE_EVENTS, 1)
        is_usable[0, -1] = True
        smooth_background = _spans(self.background @ self._smoother).clip(0)
        smooth_noise = np.maximum(
            _spans(self.squares @ self._smoother), _spans(self.expected_squares @ self._smoother)
        )
        variances = _spans(self.signal).clip(0) / 3 + smooth_background + smooth_noise + self.unseen
        return np.where(is_usable & (variances > 0), variances, np.inf)

    def binned(self, starts: Starts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the signal, the shifts and the variance in the bins that begin at `starts`."""
        variances = self._variances[starts, [*starts[1:], len(self.signal)]]
        shifts = np.add.reduceat(self._smooth_shifts, starts, axis=-1)
        return np.add.reduceat(self.signal, starts), shifts, variances

    def equal_shares(
        self, yields: np.ndarray, most: int, least_events: float = MIN_EFFECTIVE_EVENTS
    ) -> Starts:
        """Return usable bins with about equal shares of `yields`, closing each from the top down.

        An edge depends on no fluctuation below it. A bin that waits for its `least_events` closes
        just before the next simulated event: closing just after one would bias a fit low.
        """
        starts, stop = list[int](), len(self.signal)
        for start in range(stop - 1, 0, -1):
            is_full = yields[start:stop].sum() >= yields[:stop].sum() / (most - len(starts))
            is_known = self._effective_events[start, stop] >= least_events
            is_usable = np.isfinite(self._variances[[start, 0], [stop, start]]).all()
            is_before_event = self.background[start - 1] != 0
            if is_full and is_known and is_usable and is_before_event and len(starts) < most - 1:
                starts.append(stop := start)
        return [0, *reversed(starts)]

    def partitions(self, nuisances: np.ndarray, most: int) -> "Partitions":
        """Return the most informative division into each number of bins, up to `most`."""
        gains = _spans(self.signal - nuisances @ self._smooth_shifts) ** 2 / self._variances
        gains[np.isinf(self._variances)] = -np.inf
        by_end, ends = gains.T.copy(), np.arange(len(gains))
        totals, last_starts = [gains[0]], [np.zeros(len(gains), int)]
        for _ in range(1, most):
            ways = by_end + totals[-1]
            last_starts.append(ways.argmax(axis=1))
            totals.append(ways[ends, last_starts[-1]])
        return Partitions(np.array(totals)[:, -1], last_starts)


@dataclass(frozen=True)
class Partitions:
    """With n + 1 bins, `information[n]` is the most that a channel can give.

    If those bins end at the fine bin j, the last of them starts at `last_starts[n][j]`.
    """

    information: np.ndarray
    last_starts: list[np.ndarray]

    def best(self, price: float) -> Starts:
        """Return the division in which each bin gains more information than its `price`."""
        count = int(np.argmax(self.information - price * np.arange(len(self.information)))) + 1
        starts = [len(self.last_starts[0]) - 1]
        for start_before in reversed(self.last_starts[:count]):
            starts.append(int(start_before[starts[-1]]))
        return starts[:0:-1]


def _spans(values: np.ndarray) -> np.ndarray:
    """Return the sum from i up to j, at [i, j]. Adding from the top keeps the light tail's digits."""
    above = np.append(np.cumsum(values[::-1])[::-1], 0)
    return above[:, None] - above


def information(
    channels: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], precisions: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return 1 / σ² of the strength in `binned` channels, and the nuisances that imitate it best."""
    signal, shifts, variances = (
        np.concatenate(parts, axis=-1) for parts in zip(*channels, strict=True)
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
    """Return each channel's bins. `precisions` are 1 for a nuisance with a prior, and 0 for a free one.

    Where the counts `are_exact`, a bin needn't earn its place.
    """

    def partitions_at(nuisances: np.ndarray) -> dict[str, Partitions]:
        return {name: fine.partitions(nuisances, most[name]) for name, fine in channels.items()}

    def best_of(
        partitions: dict[str, Partitions], price: float
    ) -> tuple[dict[str, Starts], float, np.ndarray]:
        starts = {name: partitions[name].best(price) for name in partitions}
        binned = [channels[name].binned(starts[name]) for name in starts]
        return starts, *information(binned, precisions)

    def with_signal_times(factor: float) -> dict[str, FineBins]:
        return {name: replace(fine, signal=factor * fine.signal) for name, fine in channels.items()}

    # The bins mustn't depend on the signal's nominal size, which is often arbitrary.
    nuisances = np.zeros(len(precisions))
    channels = with_signal_times(
        1 / (sum(np.abs(fine.signal).sum() for fine in channels.values()) or 1)
    )
    for _ in range(2):
        if (found := best_of(partitions_at(nuisances), 0)[1]) > 1e-20:
            channels = with_signal_times(_REFERENCE_SIGNIFICANCE / np.sqrt(found))

    most_information, chosen = -1.0, dict[str, Starts]()
    for turn in range(_TURNS if len(precisions) else 1):
        partitions = partitions_at(nuisances)
        _, finest, closest = best_of(partitions, 0)
        starts, found, _ = best_of(partitions, 0 if are_exact else _LEAST_GAIN * finest)
        if found > most_information:
            most_information, chosen = found, starts
        nuisances += (closest - nuisances) / (turn + 1)
    return chosen


def fine_bins(
    fine: HistogramSet, totals: HistogramSet, modelling: Modelling, scale: float = 1.0
) -> tuple[dict[str, FineBins], np.ndarray]:
    """Return each channel's `FineBins` with `scale` times the events, and the nuisances' precisions.

    A systematic enters by the shape that it has in `fine`, if it is there. Otherwise only its
    normalisation in `totals` enters, since in fine bins its noise would be chosen too.
    """
    processes, found = fine.processes, {}
    factors = scale * modelling.expected_factors(processes.groups)
    backgrounds, signals = factors * ~processes.is_signal, factors * processes.is_signal
    floating = [
        np.array([owner in modelling.free_factors(group) for group in processes.groups])
        for owner in modelling.floating
    ]
    for name, channel in fine.channels.items():
        changes = _changes(channel) or {
            systematic: channel.sums * _relative(change, totals.channels[name].sums)
            for systematic, change in _changes(totals.channels[name]).items()
        }
        shifts = [
            backgrounds * modelling.shares(nuisance, processes.samples, name) @ change
            for systematic, change in changes.items()
            for nuisance in modelling.nuisances(systematic, list(fine.channels))
        ]
        shifts.append(modelling.background_uncertainty * backgrounds @ channel.sums)
        shifts += [backgrounds * is_scaled @ channel.sums for is_scaled in floating]
        found[name] = FineBins(
            signal=signals @ channel.sums,
            background=backgrounds @ channel.sums,
            squares=backgrounds**2 @ channel.squares / scale,
            expected_squares=backgrounds**2 @ channel.expected_squares / scale,
            unseen=float(backgrounds**2 @ channel.unseen) / scale**2,
            shifts=np.array(shifts),
        )
    precisions = np.ones(len(next(iter(found.values())).shifts))
    precisions[len(precisions) - len(modelling.floating) :] = 0
    return found, precisions


def _changes(channel: ChannelHistograms) -> dict[str, np.ndarray]:
    """Return each systematic's change per standard deviation, as the mean of its sides."""
    sides: dict[str, list[np.ndarray]] = {}
    for (name, side), varied in channel.variations.items():
        sides.setdefault(name, []).append(varied.change if side == "up" else -varied.change)
    return {name: np.mean(changes, axis=0) for name, changes in sides.items()}


def _relative(change: np.ndarray, nominal: np.ndarray) -> np.ndarray:
    return np.divide(change, nominal, out=np.zeros_like(change), where=nominal != 0)
