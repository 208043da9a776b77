"""Estimate what a variation really does to each bin, and how well the simulation tells that.

A sample's relative change is taken to be a parabola in the normal quantile of the bins, plus a
part that is each bin's own. The parabola averages the noise out. A bin keeps its own part as far
as its noise is small beside that, so a variation without noise stays exactly as it is.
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
    nominal: np.ndarray, change: np.ndarray, noise: np.ndarray, quantiles: np.ndarray
) -> Smoothed:
    """Smooth each sample's `change`, whose variance is `noise`. Its sum over the bins stays.

    All four arrays have the shape (samples, bins). `quantiles` place the bins along the parabola.
    """
    result, covariances = change.copy(), noise[:, :, None] * np.eye(noise.shape[1])
    rows = noise.any(axis=1) & nominal.any(axis=1)
    if rows.any():
        estimate, covariances[rows] = _fitted(
            nominal[rows], change[rows], noise[rows], quantiles[rows]
        )
        result[rows] = _with_same_total(nominal[rows], change[rows], estimate)
    return Smoothed(result, covariances)


def _fitted(
    nominal: np.ndarray, change: np.ndarray, noise: np.ndarray, quantiles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best linear estimate of the true change, and its covariance.

    The model is change = nominal × parabola + departure + noise, where each bin's departure and
    noise are independent. Given their variances, the parabola is a weighted least-squares fit,
    and a bin's departure is the share `kept` of its residual. The departures' variances depend on
    the parabola, so the two are improved in turns. The estimate's error has a part that the bins
    share through the parabola, and a part that is each bin's own.
    """
    design = nominal[:, :, None] * quantiles[:, :, None] ** np.arange(3)
    sizes = np.abs(nominal).sum(axis=1, keepdims=True)
    flat_change = nominal * (np.sign(nominal) * change).sum(axis=1, keepdims=True) / sizes
    least_variance = (1e-6 * np.abs(nominal)) ** 2 + (1e-12 * sizes) ** 2
    departures = least_variance  # the variance of each bin's own part
    for turn in range(_TURNS):
        weighted = design / (noise + departures)[:, :, None]
        information = weighted.mT @ design + _PRIOR_PRECISION * np.eye(3)
        spread = design @ np.linalg.pinv(information, 1e-14, hermitian=True)
        parabola = (spread @ (weighted.mT @ change[:, :, None]))[:, :, 0]
        if turn < _TURNS - 1:
            departures = least_variance + np.maximum(
                (_DEPARTURE * (parabola - flat_change)) ** 2,
                (change - parabola) ** 2 - _OUTLIER**2 * noise,
            )

    kept = departures / (noise + departures)  # the share of its own departure that a bin keeps
    shared = (1 - kept)[:, :, None] * (spread @ design.mT) * (1 - kept)[:, None, :]
    separate = (kept * noise)[:, :, None] * np.eye(noise.shape[1])
    return parabola + kept * (change - parabola), shared + separate


def _with_same_total(nominal: np.ndarray, change: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """Return the estimate with the raw change's sum, and without a yield whose sign it flipped."""
    raw, varied = nominal + change, nominal + estimate
    varied[(varied * nominal < 0) & (raw * nominal >= 0)] = 0
    shares = np.abs(np.where(varied.any(axis=1, keepdims=True), varied, nominal))
    missing = (raw - varied).sum(axis=1, keepdims=True)
    return varied + missing * shares / shares.sum(axis=1, keepdims=True) - nominal
