"""From a channel's histograms of samples to its templates, which are those of groups."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sigsift.histograms.histogram_set import ChannelHistograms, Processes
from sigsift.histograms.modelling import Modelling
from sigsift.histograms.smoothing import noise_of, normal_quantiles, smoothed

Variations = dict[str, dict[str, np.ndarray]]  # yields by nuisance parameter and side

MOST_FACTOR = 10  # up to which a normalisation is log-normal, and a shape is mirrored as a ratio
_NOISIEST_PULL = 1.5  # any one systematic may be this many deviations off, but not all at once
_NEGLIGIBLE_NOISE = 0.01  # of a bin's variance


@dataclass(frozen=True)
class ChannelTemplates:
    """The arrays have the shape (templates, bins), unless stated otherwise.

    `variations` has both sides of each systematic as they are fitted, and `raw` the declared
    sides as they were simulated. `noise` has the errors of the fitted ones, for the backgrounds
    (False) and for the signals (True): each row is one independent relative change of the bins,
    which the channels of a region share.
    """

    sums: np.ndarray
    variances: np.ndarray
    data: np.ndarray | None
    variations: Variations
    raw: Variations
    noise: dict[bool, np.ndarray]


def templates_of(
    channels: Mapping[str, ChannelHistograms], processes: Processes, modelling: Modelling
) -> dict[str, ChannelTemplates]:
    """Return the templates of one region's channels, whose variations are smoothed together."""
    by_group, region = processes.membership, _Region(list(channels.values()), processes, modelling)
    fitted: dict[str, Variations] = {name: {} for name in channels}
    raw: dict[str, Variations] = {name: {} for name in channels}
    for systematic, sides in region.sides.items():
        estimates = region.estimates(systematic)
        for nuisance in modelling.nuisances(systematic, list(channels)):
            shares = [modelling.shares(nuisance, processes.samples, name) for name in channels]
            region.add_noise(estimates, shares)
            for number, (name, channel) in enumerate(channels.items()):
                if not shares[number].any():
                    continue
                nominal, to_groups = by_group @ channel.sums, by_group * shares[number]
                raw[name][nuisance.name] = {
                    side: nominal + to_groups @ channel.variations[systematic, side].change
                    for side in sides
                }
                varied = fitted[name][nuisance.name] = {
                    side: nominal + to_groups @ estimates[side].changes[number] for side in sides
                }
                if len(sides) == 1:
                    given, other = ("up", "down") if "up" in sides else ("down", "up")
                    noise = to_groups**2 @ estimates[given].variances[number]
                    varied[other] = mirrored(nominal, varied[given], noise, modelling.fit.smooth)

    directions = {is_signal: region.noise_directions(is_signal) for is_signal in (False, True)}
    return {
        name: ChannelTemplates(
            sums=by_group @ channel.sums,
            variances=by_group @ channel.variances,
            data=channel.data,
            variations=fitted[name],
            raw=raw[name],
            noise={is_signal: parts[number] for is_signal, parts in directions.items()},
        )
        for number, (name, channel) in enumerate(channels.items())
    }


class _Estimate(NamedTuple):
    """One side of a systematic in a region. The lists have an array (samples, bins) for each channel."""

    changes: list[np.ndarray]
    variances: list[np.ndarray]
    covariances: np.ndarray | None  # of all the region's bins; None if nothing was smoothed


class _Region:
    """The bins of a region's channels in one row. It adds up the noise of what it estimates."""

    def __init__(
        self, channels: list[ChannelHistograms], processes: Processes, modelling: Modelling
    ) -> None:
        self._channels, self._smooths = channels, modelling.fit.smooth
        self.sides: dict[str, list[str]] = {}
        for systematic, side in channels[0].variations:
            self.sides.setdefault(systematic, []).append(side)
        counts = [channel.sums.shape[1] for channel in channels]
        self._ends, self._numbers = np.cumsum(counts), np.repeat(range(len(counts)), counts)
        self._sums = np.hstack([channel.sums for channel in channels])
        variances = np.hstack([channel.variances for channel in channels])

        factors, self._quantiles = (
            modelling.expected_factors(processes.groups),
            np.zeros_like(self._sums),
        )
        self._noise: dict[bool, _Noise] = {}
        for is_signal in (False, True):
            weights = factors * (processes.is_signal == is_signal)
            quantiles = [normal_quantiles(weights @ channel.sums) for channel in channels]
            self._quantiles[processes.is_signal == is_signal] = np.concatenate(quantiles)
            sizes = np.abs(processes.membership @ (weights[:, None] * self._sums)).sum(axis=0)
            # The data's own fluctuations hide noise too, but for a signal that depends on its strength.
            known = weights**2 @ variances + (0 if is_signal else sizes)
            self._noise[is_signal] = _Noise(weights, sizes, known)

    def estimates(self, systematic: str) -> dict[str, _Estimate]:
        """Return what each side of a systematic is taken to do."""
        found = {}
        for side in self.sides[systematic]:
            varied = [channel.variations[systematic, side] for channel in self._channels]
            change = np.hstack([part.change for part in varied])
            noise = np.hstack(list(map(noise_of, self._channels, varied)))
            covariances = None
            if self._smooths and noise.any():
                estimate = smoothed(self._sums, change, noise, self._quantiles, self._numbers)
                change, covariances = estimate.change, estimate.covariances
                noise = np.einsum("sbb->sb", covariances)
            found[side] = _Estimate(self._by_channel(change), self._by_channel(noise), covariances)
        return found

    def add_noise(self, estimates: dict[str, _Estimate], shares: list[np.ndarray]) -> None:
        """Add the errors of one parameter, which has these shares of each channel's samples."""
        noisy = [side.covariances for side in estimates.values() if side.covariances is not None]
        if noisy:
            by_bin = np.array(shares).T[:, self._numbers]
            covariances = sum(noisy) / len(estimates) * by_bin[:, :, None] * by_bin[:, None, :]
            for total in self._noise.values():
                total.add(covariances)

    def noise_directions(self, is_signal: bool) -> list[np.ndarray]:
        """Return each channel's part of the `_Noise.directions` of one class."""
        return self._by_channel(self._noise[is_signal].directions())

    def _by_channel(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self._ends[:-1], axis=1)


class _Noise:
    """The errors of all variations of the backgrounds, or of the signals.

    A variation's error enters a bin times its parameter, which is about 1 in size. `weights` are
    the samples' factors, `sizes` the bins' yields, and `known` the variances that the bins have
    anyway. Covariances are kept in units of those, so that an eigenvalue says whether it matters.
    """

    def __init__(self, weights: np.ndarray, sizes: np.ndarray, known: np.ndarray) -> None:
        self._weights, self._to_relative = weights, _ratio(np.sqrt(known), sizes, 0.0)
        self._to_units = _ratio(np.ones(len(known)), np.sqrt(known), 0.0) * (sizes > 0)
        self._total = self._noisiest = np.zeros((len(known), len(known)))

    def add(self, covariances: np.ndarray) -> None:
        """Add one systematic's covariances, of shape (samples, bins, bins)."""
        pooled = np.tensordot(self._weights**2, covariances, axes=1)
        scaled = pooled * np.outer(self._to_units, self._to_units)
        self._total = self._total + scaled
        self._noisiest = max(self._noisiest, scaled, key=np.trace)

    def directions(self) -> np.ndarray:
        """Return the independent relative changes of the bins, a row for each, the largest first."""
        variances, vectors = np.linalg.eigh(self._total + (_NOISIEST_PULL**2 - 1) * self._noisiest)
        kept = np.flatnonzero(variances > _NEGLIGIBLE_NOISE)[::-1]
        directions = (vectors[:, kept] * np.sqrt(variances[kept])).T
        signs = np.where(directions.sum(axis=1, keepdims=True) < 0, -1, 1)  # eigh's are arbitrary
        return signs * directions * self._to_relative


def normalisation(nominal: np.ndarray, varied: np.ndarray) -> np.ndarray:
    """Return the factor on each template's total, or 1 if that total is lost in cancellations."""
    totals = nominal.sum(axis=-1)
    is_defined = np.abs(totals) > 0.5 * np.abs(nominal).sum(axis=-1)
    return np.divide(varied.sum(axis=-1), totals, out=np.ones_like(totals), where=is_defined)


def mirrored(nominal: np.ndarray, up: np.ndarray, noise: np.ndarray, as_ratio: bool) -> np.ndarray:
    """Return the down that mirrors `up`, whose variance is `noise`.

    A factor f on a template's total becomes 1 / f. The shape is mirrored in the same way if
    `as_ratio`, and otherwise as a difference, as other tools do it. A yield that falls to within
    its noise of zero has no inverse that could be trusted, and is mirrored as a difference too.
    """

    def inverse(ratio: np.ndarray, error: np.ndarray) -> np.ndarray:
        is_safe = (ratio >= 1) | (ratio > 2 * error)
        return np.divide(1, ratio, out=2 - ratio, where=is_safe)

    factor = normalisation(nominal, up)
    factor_error = _ratio(np.sqrt(noise.sum(axis=1)), np.abs(nominal.sum(axis=1)), 0.0)
    scaled = nominal * factor[:, None]
    ratios, errors = _ratio(up, scaled, 1.0), _ratio(np.sqrt(noise), np.abs(scaled), 0.0)
    shape = nominal * (inverse(ratios, errors) if as_ratio else 2 - ratios).clip(0, MOST_FACTOR)
    # The mirrored shape has a total of its own, which must give way to the inverse factor.
    restoring = _ratio(inverse(factor, factor_error), normalisation(nominal, shape), 1.0)
    return shape * restoring[:, None]


def _ratio(values: np.ndarray, reference: np.ndarray, default: float) -> np.ndarray:
    return np.divide(values, reference, out=np.full(values.shape, default), where=reference != 0)
