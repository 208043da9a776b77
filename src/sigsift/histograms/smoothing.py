"""Estimate what a variation really does to each bin, and how well the simulation tells that.

A sample's relative change is taken to be a parabola in the normal quantile of a channel's bins,
plus a departure that is each bin's own. The parabola averages the noise out. A bin keeps its
departure as far as its noise is small beside it, so a variation without noise stays as it is.

The categories of a region share their parabola, as far as they don't clearly differ. With one
each, their noise would be a pattern that the data don't show, or that mimics the nominal sample's
own fluctuations, and the fit would measure the nuisance by it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sigsift.histograms.histogram_set import ChannelHistograms, Varied

_DEPARTURE = 0.5  # how far a bin may leave the parabola, as a share of the shape's change there
_OUTLIER = 2.0  # a bin this many errors from the parabola is taken to really depart from it
_PRIOR_PRECISION = 1e-2  # of the parabola's coefficients, for samples that fill too few bins
_TURNS = 3


@dataclass(frozen=True)
class Smoothed:
    """A variation's `change` of shape (samples, bins), and its covariance (samples, bins, bins)."""

    change: np.ndarray
    covariances: np.ndarray


def normal_quantiles(yields: np.ndarray) -> np.ndarray:
    """Return where the middle of each bin would lie, if these yields followed a standard normal."""
    shares = np.abs(yields) / (np.abs(yields).sum() or 1)
    return special.ndtri(np.clip(np.cumsum(shares) - shares / 2, 1e-6, 1 - 1e-6))


def noise_of(channel: ChannelHistograms, varied: Varied) -> np.ndarray:
    """Return the variance of a variation's change, by sample and bin.

    A bin in which few events happened to migrate is no better known than the sample's others.
    """
    squares = channel.squares.sum(axis=1, keepdims=True)
    migrating = varied.migrating.sum(axis=1, keepdims=True)
    rate = np.divide(migrating, squares, out=np.zeros_like(squares), where=squares > 0)
    return np.maximum(varied.migrating, rate * channel.variances) + varied.reweighting


def smoothed(
    nominal: np.ndarray,
    change: np.ndarray,
    noise: np.ndarray,
    quantiles: np.ndarray,
    channels: np.ndarray,
) -> Smoothed:
    """Smooth each sample's `change`, whose variance is `noise`. Its sum over all bins stays.

    The first four arrays have the shape (samples, bins), with the bins of a region's channels one
    after another. `quantiles` place the bins along the parabola, and `channels` has the number of
    each bin's channel.
    """
    result, covariances = change.copy(), noise[:, :, None] * np.eye(noise.shape[1])
    rows = noise.any(axis=1) & nominal.any(axis=1)
    if rows.any():
        parts = nominal[rows], change[rows], noise[rows], quantiles[rows]
        estimate, covariances[rows] = _fitted(*parts, channels)
        result[rows] = _with_same_total(nominal[rows], change[rows], estimate)
    return Smoothed(result, covariances)


def _fitted(
    nominal: np.ndarray,
    change: np.ndarray,
    noise: np.ndarray,
    quantiles: np.ndarray,
    channels: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best linear estimate of the true change, and its covariance.

    The model is change = nominal × parabola + departure + noise, where each bin's departure and
    noise are independent. Given their variances, the parabola is a weighted least-squares fit,
    and a bin's departure is the share `kept` of its residual. The departures' variances depend on
    the parabola, so the two are improved in turns.
    """
    # Hermite's polynomials, whose coefficients are nearly uncorrelated.
    polynomials = np.stack([np.ones_like(quantiles), quantiles, quantiles**2 - 1], axis=-1)
    design, starts = nominal[:, :, None] * polynomials, np.unique(channels, return_index=True)[1]
    sizes = np.abs(nominal).sum(axis=1, keepdims=True)
    flat_change = nominal * (np.sign(nominal) * change).sum(axis=1, keepdims=True) / sizes
    least_variance = (1e-4 * np.abs(nominal)) ** 2 + (1e-12 * sizes) ** 2
    departures = least_variance  # the variance of each bin's departure
    for turn in range(_TURNS):
        weighted = design / (noise + departures)[:, :, None]
        information = np.add.reduceat(weighted[..., None] * design[:, :, None], starts, axis=1)
        scores = np.add.reduceat(weighted * change[:, :, None], starts, axis=1)
        coefficients, own_errors, common_errors = _pooled(information, scores)
        parabola = np.sum(design * coefficients[:, channels], axis=-1)
        if turn < _TURNS - 1:
            # More categories must not give the region's shape more freedom.
            departures = least_variance + np.maximum(
                (_DEPARTURE * (parabola - flat_change)) ** 2 / len(starts),
                (change - parabola) ** 2 - (_OUTLIER**2 + 2 * np.log(len(starts))) * noise,
            )

    kept = departures / (noise + departures)
    smooth_part = ((1 - kept)[:, :, None] * design)[:, :, None]
    in_channel = (smooth_part @ own_errors[:, channels])[:, :, 0]
    in_region = (smooth_part @ common_errors[:, channels])[:, :, 0]
    covariances = (
        (kept * noise)[:, :, None] * np.eye(len(channels))
        + in_channel @ in_channel.mT * (channels[:, None] == channels)
        + in_region @ in_region.mT
    )
    return parabola + kept * (change - parabola), covariances


def _pooled(
    information: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each channel's coefficients, drawn toward those that the channels have in common.

    `information` (samples, channels, 3, 3) and `scores` (samples, channels, 3) are the two sides of
    each channel's normal equations. The other two results are square roots of the covariance: of
    its part that is each channel's own, and of its part that the common coefficients bring.
    """
    alone = np.linalg.inv(information + _PRIOR_PRECISION * np.eye(3))
    estimates, variances = (alone @ scores[..., None])[..., 0], np.einsum("...ii->...i", alone)
    stiffness = (np.eye(3) / _scatter(estimates, variances)[:, None])[:, None]

    given_common = np.linalg.inv(information + stiffness)
    following = given_common @ stiffness  # how a channel's coefficients follow the common ones
    common_information = np.sum(information @ following, axis=1) + _PRIOR_PRECISION * np.eye(3)
    common_covariance = np.linalg.inv(common_information)[:, None]
    common = common_covariance @ np.sum(following.mT @ scores[..., None], axis=1, keepdims=True)
    coefficients = given_common @ scores[..., None] + following @ common
    return coefficients[..., 0], _root(given_common), following @ _root(common_covariance)


def _scatter(estimates: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the variance of each true coefficient between the channels, which are axis 1.

    This is DerSimonian and Laird's estimate (Control. Clin. Trials 7, 177), less one standard
    deviation of what noise alone gives, and at least the variance of the channels' mean.
    """
    weights = 1 / np.abs(variances)
    total = weights.sum(axis=1)
    mean = np.sum(weights * estimates, axis=1) / total
    chi_squared = np.sum(weights * (estimates - mean[:, None]) ** 2, axis=1)
    degrees = np.maximum(np.sum(weights > 10 * _PRIOR_PRECISION, axis=1) - 1, 1)
    excess = np.maximum(chi_squared - degrees - np.sqrt(2 * degrees), 0)
    return (1 + excess / np.maximum(1 - np.sum(weights**2, axis=1) / total**2, 1e-12)) / total


def _root(covariances: np.ndarray) -> np.ndarray:
    """Return matrices R with R Rᵀ equal to these, even where rounding has made one singular."""
    variances, directions = np.linalg.eigh(covariances)
    return directions * np.sqrt(variances.clip(0))[..., None, :]


def _with_same_total(nominal: np.ndarray, change: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """Return the estimate with the raw change's sum, and without a yield whose sign it flipped."""
    raw, varied = nominal + change, nominal + estimate
    varied[(varied * nominal < 0) & (raw * nominal >= 0)] = 0
    shares = np.abs(np.where(varied.any(axis=1, keepdims=True), varied, nominal))
    missing = (raw - varied).sum(axis=1, keepdims=True)
    return varied + missing * shares / shares.sum(axis=1, keepdims=True) - nominal
