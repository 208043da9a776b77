"""Significances, limits and intervals from pseudo-experiments, for models with few events.

The construction is the LHC's (ATL-PHYS-PUB-2011-11), as in pyhf and RooStats. A strength is
tested with the nuisances that fit the data best at that strength, and the auxiliary data
fluctuate with the counts. The asymptotic results only say where to look.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from sigsift.errors import FitError
from sigsift.inference import asymptotics
from sigsift.inference.asymptotics import BAND, LEVEL, MEDIAN, NOTHING_EXCLUDED
from sigsift.inference.ensembles import Ensemble, Toys, outcome_counts, simulate
from sigsift.inference.profile import Profile

OUTSIDE_INTERVAL = 2 * special.ndtr(-1)
_MOST_WIDENINGS = 4
_LIMIT_STEP, _EXACT_LIMIT_STEP = 1.3, 1.05  # the ratio of one tested strength to the last
_INTERVAL_STEP, _EXACT_INTERVAL_STEP = 1.15, 1.01  # the same, of distances from the best fit


@dataclass(frozen=True)
class Estimates:
    """Some results, and the standard error that the finite number of toys leaves on each."""

    values: list[float | None]
    errors: list[float | None]

    @classmethod
    def of(cls, values: np.ndarray, errors: np.ndarray) -> "Estimates":
        """Take what isn't finite as a result that doesn't exist."""
        known = np.isfinite(values)
        return cls(
            np.where(known, values, None).tolist(),  # type: ignore[call-overload]
            np.where(known, errors, None).tolist(),  # type: ignore[call-overload]
        )


def significance(profile: Profile, toys: Toys, is_expected: bool = False) -> Estimates:
    """Return the significance of the data, or the median one of the signal that they hold.

    Toys with the fitted signal fill the background's tail, so any significance is within reach.
    """
    if profile.q_0() == 0:
        return Estimates([0.0], [0.0])
    hypotheses = [
        profile.background(),
        profile.best.values,
        profile.at(profile.strength / 2).values,
    ]
    ensemble = simulate(profile, "q_0", np.zeros(1), hypotheses, toys, shares=[1, 2, 1])

    def estimate(ensemble: Ensemble) -> np.ndarray:
        threshold = ensemble.exceeded(0, 1, np.array([0.5])) if is_expected else ensemble.observed
        return np.maximum(-special.ndtri_exp(ensemble.log_p_values(0, 0, threshold)), 0.0)

    return Estimates.of(estimate(ensemble), ensemble.errors(estimate))


def limits(profile: Profile, background: Profile, toys: Toys) -> Estimates:
    """Return the CLs limit of the data, followed by the expected limits from -2σ to +2σ.

    `background` is the profile on the Asimov data of the background as it fits the data.
    No limit lies below 3.0 signal events, since fewer give no event at all over 5% of the time.
    """
    guesses = [asymptotics.observed_limit(profile, background)]
    guesses += filter(None, asymptotics.expected_limits(background))
    least = -np.log(LEVEL) / background.signal_events
    low = max(0.8 * min(guesses), 0.95 * least)
    high = 1.25 * max(*guesses, 1.5 * least)
    for _ in range(_MOST_WIDENINGS):
        is_exact = outcome_counts(profile.model, [profile.at(high).values])
        tested = _rising(low, high, _EXACT_LIMIT_STEP if is_exact else _LIMIT_STEP)
        ensemble = limit_ensemble(profile, tested, toys)
        estimate = partial(_limits, tested=tested, least=least)
        found = estimate(ensemble)
        is_too_high = (found == -np.inf).any()
        is_too_low = (found[: len(guesses)] == np.inf).any()
        if not (is_too_high or is_too_low):
            break
        low, high = max(low / 2**is_too_high, 0.95 * least), high * 2**is_too_low
    if not np.isfinite(found[[0, 1 + MEDIAN]]).all():
        raise FitError(NOTHING_EXCLUDED)
    return Estimates.of(found, ensemble.errors(estimate))


def limit_ensemble(profile: Profile, tested: np.ndarray, toys: Toys) -> Ensemble:
    """Return toys of q̃_μ. The first hypothesis is the background, and then come the `tested`."""
    hypotheses = [profile.background(), *(profile.at(strength).values for strength in tested)]
    # The background's toys also fill the signals' tails, so they get the largest share.
    shares = [1.0] + [0.7 / len(tested)] * len(tested)
    if profile.strength < 0:  # and a deficit lies in the background's own tail
        hypotheses += [profile.best.values, profile.at(profile.strength / 2).values]
        shares += [0.1 * np.sqrt(profile.t(0.0)).clip(0.1, 4)] * 2
    return simulate(profile, "q_tilde", tested, hypotheses, toys, shares)


def log_cls(ensemble: Ensemble) -> np.ndarray:
    """Return ln CLs at each tested strength: of the data, and then at each edge of the band."""
    rows = []
    for test, observed in enumerate(ensemble.observed):
        thresholds = np.append(observed, ensemble.exceeded(test, 0, special.ndtr(BAND)))
        with_signal = ensemble.log_p_values(test, 1 + test, thresholds)
        without = ensemble.log_p_values(test, 0, thresholds)
        if without[0] == -np.inf:
            raise FitError("no pseudo-experiment is as far below the background as the data are")
        rows.append(np.maximum(with_signal - without, -100))
    return np.array(rows)


def _limits(ensemble: Ensemble, tested: np.ndarray, least: float) -> np.ndarray:
    """A limit beyond the tested strengths is -∞ or +∞."""
    found = []
    for curve in log_cls(ensemble).T - np.log(LEVEL):
        if curve[-1] > 0:
            found.append(np.inf)
        elif (curve < 0).all():
            found.append(least if tested[0] <= least else -np.inf)
        else:
            crossings = PchipInterpolator(tested, curve).roots(extrapolate=False)
            found.append(max(crossings[-1], least))
    return np.array(found)


def interval(profile: Profile, toys: Toys) -> Estimates:
    """Return the 68% interval: the strengths whose t_μ on the data is not among the top 32%."""
    ends = [
        _interval_end(profile, guess, toys) if guess is not None else (np.nan, np.nan)
        for guess in asymptotics.interval(profile)
    ]
    return Estimates.of(*np.array(ends).T)


def _interval_end(profile: Profile, guess: float, toys: Toys) -> tuple[float, float]:
    """Return one end of the interval, near its asymptotic `guess`, and its error."""
    direction = np.sign(guess - profile.strength)
    near, far = abs(guess - profile.strength) * np.array([0.65, 1.6])
    if near < 1e-3 * profile.scale:  # the yields allow nothing beyond the best fit
        return guess, 0.0
    is_exact = outcome_counts(profile.model, [profile.at(profile.strength + far).values])
    step = _EXACT_INTERVAL_STEP if is_exact else _INTERVAL_STEP
    for _ in range(_MOST_WIDENINGS):
        scanned = profile.strength + direction * _rising(near, far, step)
        is_possible = np.array([profile.at(strength).cost < np.inf for strength in scanned])
        tested = np.sort(scanned[is_possible])
        hypotheses = [profile.at(strength).values for strength in tested]
        half = Toys(toys.count // 2, toys.seed, toys.runner)
        ensemble = simulate(profile, "t", tested, hypotheses, half)

        estimate = partial(_outermost, scanned=scanned, tested=tested, best=profile.strength)
        end = estimate(ensemble)[0]
        if np.isinf(end):
            near, far = far / step**2, 2.5 * far
        elif abs(end - profile.strength) < near:
            near, far = near / 2.5, near * step**2
        else:
            break
    return end, ensemble.errors(estimate)[0]


def _outermost(
    ensemble: Ensemble, scanned: np.ndarray, tested: np.ndarray, best: float
) -> np.ndarray:
    """Return where the p-value last falls below 32%, on the way out along the `scanned` strengths.

    The result is infinite if it doesn't. A strength that wasn't tested can't give the data.
    """
    by_strength = {
        strength: np.exp(ensemble.log_p_values(test, test, ensemble.observed[[test]])[0])
        for test, strength in enumerate(tested)
    }
    strengths = np.append(best, scanned)
    p_values = np.array([1.0, *(by_strength.get(strength, 0.0) for strength in scanned)])
    last = np.flatnonzero(p_values >= OUTSIDE_INTERVAL)[-1]
    if last == len(scanned):
        return np.array([np.inf])
    pair = [last + 1, last]
    return np.interp([OUTSIDE_INTERVAL], p_values[pair], strengths[pair])


def _rising(low: float, high: float, step: float) -> np.ndarray:
    return np.geomspace(low, high, 1 + int(np.ceil(np.log(high / low) / np.log(step))))
