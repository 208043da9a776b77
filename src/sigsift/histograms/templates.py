"""From a channel's histograms of samples to its templates, which are those of groups."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sigsift.histograms.histogram_set import ChannelHistograms, Processes
from sigsift.histograms.modelling import Modelling
from sigsift.histograms.smoothing import noise_of, normal_quantiles, smoothed

Variations = dict[str, dict[str, np.ndarray]]  # yields by systematic and side

MOST_FACTOR = 10  # up to which a normalisation is log-normal, and a shape is mirrored as a ratio
_NOISIEST_PULL = 1.5  # any one systematic may be this many deviations off, but not all at once
_NEGLIGIBLE_NOISE = 0.01  # of a bin's variance


@dataclass(frozen=True)
class ChannelTemplates:
    """The arrays have the shape (templates, bins), unless stated otherwise.

    `variations` has both sides of each systematic as they are fitted, and `raw` the declared
    sides as they were simulated. `noise` has the errors of the fitted ones, for the backgrounds
    (False) and for the signals (True): each row is one independent relative change of the bins.
    """

    sums: np.ndarray
    variances: np.ndarray
    data: np.ndarray | None
    variations: Variations
    raw: Variations
    noise: dict[bool, np.ndarray]


def templates_of(
    channel: ChannelHistograms, processes: Processes, modelling: Modelling
) -> ChannelTemplates:
    """Smooth each variation, mirror those without a down, and add the samples up by group."""
    by_group, factors = processes.membership, modelling.expected_factors(processes.groups)
    classes = {
        is_signal: factors * (processes.is_signal == is_signal) for is_signal in (False, True)
    }
    by_class = {key: normal_quantiles(weights @ channel.sums) for key, weights in classes.items()}
    quantiles = np.array([by_class[is_signal] for is_signal in processes.is_signal.tolist()])
    sums = by_group @ channel.sums

    raw: Variations = {}
    fitted: Variations = {}
    covariances: dict[bool, dict[str, list[np.ndarray]]] = {False: {}, True: {}}
    for (name, side), varied in channel.variations.items():
        change, noise = varied.change, noise_of(channel, varied)
        raw.setdefault(name, {})[side] = sums + by_group @ change
        if modelling.fit.smooth:
            estimate = smoothed(channel.sums, change, noise, quantiles)
            change, noise = estimate.change, np.diagonal(estimate.covariances, axis1=1, axis2=2)
            for is_signal, weights in classes.items():
                pooled = np.tensordot(weights**2, estimate.covariances, axes=1)
                covariances[is_signal].setdefault(name, []).append(pooled)
        fitted.setdefault(name, {})[side] = sums + by_group @ change
        if (name, "down") not in channel.variations:
            fitted[name]["down"] = mirrored(
                sums, fitted[name]["up"], by_group @ noise, modelling.fit.smooth
            )

    directions = {}
    for is_signal, weights in classes.items():
        sizes = np.abs(by_group @ (weights[:, None] * channel.sums)).sum(axis=0)
        # The data's own fluctuations hide noise too, but for a signal that depends on its strength.
        known = weights**2 @ channel.variances + (0 if is_signal else sizes)
        directions[is_signal] = _noise_directions(covariances[is_signal], sizes, known)
    return ChannelTemplates(
        sums, by_group @ channel.variances, channel.data, fitted, raw, directions
    )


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


def _noise_directions(
    by_systematic: Mapping[str, list[np.ndarray]], sizes: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Return the independent relative changes of the bins that all variations' noise adds up to.

    A variation's error enters a bin times its parameter, which is about 1 in size. `sizes` are the
    bins' yields, and `known` the variances that the bins have anyway. The eigenvectors are taken
    in units of those, so that an eigenvalue says whether its direction matters.
    """
    is_filled = (sizes > 0) & (known > 0)
    if not (by_systematic and is_filled.any()):
        return np.zeros((0, len(sizes)))
    scales = np.divide(1, np.sqrt(known), out=np.zeros(len(known)), where=is_filled)
    scaled = [np.mean(sides, axis=0) * np.outer(scales, scales) for sides in by_systematic.values()]
    total = sum(scaled) + (_NOISIEST_PULL**2 - 1) * max(scaled, key=np.trace)
    variances, vectors = np.linalg.eigh(total)
    kept = np.flatnonzero(variances > _NEGLIGIBLE_NOISE)[::-1]
    directions = (vectors[:, kept] * np.sqrt(variances[kept])).T
    directions *= np.sign(
        directions.sum(axis=1, keepdims=True) + 1e-300
    )  # eigh's sign is arbitrary
    return np.divide(
        directions * np.sqrt(known), sizes, out=np.zeros_like(directions), where=is_filled
    )
