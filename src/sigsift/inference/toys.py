"""Significances, limits and intervals from pseudo-experiments, for models with few events.

The construction is the LHC's (ATL-PHYS-PUB-2011-11), as in pyhf and RooStats. A strength is
tested with the nuisances that fit the data best at that strength, and the auxiliary data
fluctuate with the counts. The asymptotic results only say where to look.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from sigsift.errors import FitError
from sigsift.inference import asymptotics
from sigsift.inference.asymptotics import BAND, LEVEL, MEDIAN, NOTHING_EXCLUDED
from sigsift.inference.ensembles import Ensemble, Toys, outcome_counts, simulate
from sigsift.inference.profile import Profile, crossing

OUTSIDE_INTERVAL = 2 * special.ndtr(-1)
_MOST_WIDENINGS = 5
_FEW_OUTCOMES = 1500
_BELOW, _ABOVE = -np.inf, np.inf  # a result beyond the strengths that were tested
_LIMIT_STEP, _FINE_LIMIT_STEP = 1.3, 1.05  # the ratio of one tested strength to the last
_INTERVAL_STEP, _FINE_INTERVAL_STEP = 1.15, 1.01  # the same, of distances from the best fit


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

    `background` is the profile on the Asimov data of the background as it fits the data. The
    tested strengths span the asymptotic limits with a margin, and widen if a limit lies outside.
    """
    guesses = [asymptotics.observed_limit(profile, background)]
    guesses += filter(None, asymptotics.expected_limits(background))
    least = background.least_limit
    low, high = 0.8 * min(guesses), 1.25 * max(*guesses, 1.5 * least)
    for _ in range(_MOST_WIDENINGS):
        low, last = max(low, 0.95 * least), _largest_possible([profile, background], high)
        step = _FINE_LIMIT_STEP if _has_few_outcomes(profile, last) else _LIMIT_STEP
        tested = _rising(min(low, last / step), last, step)
        ensemble = limit_ensemble(profile, background, tested, toys)
        estimate = partial(_limits, tested=tested, least=least, is_whole_range=last < high)
        found = estimate(ensemble)
        if (found == _BELOW).any():
            low /= 2
        elif (found[: len(guesses)] == _ABOVE).any():
            high *= 2
        else:
            break
    if not np.isfinite(found[[0, 1 + MEDIAN]]).all():
        raise FitError(NOTHING_EXCLUDED)
    return Estimates.of(found, ensemble.errors(estimate))


def limit_ensemble(
    profile: Profile, background: Profile, tested: np.ndarray, toys: Toys
) -> Ensemble:
    """Return toys of q̃_μ at the tested strengths.

    The first hypothesis is the background. Each strength follows with the nuisances that fit the
    data, for the observed limit, and then with those that fit the background, for the band.
    """
    signals = [
        source.at(strength).values for source in (profile, background) for strength in tested
    ]
    hypotheses = [background.best.values, *signals]
    # The background's toys also fill the signals' tails, so they get the largest share.
    shares = [1.0] + [0.7 / len(signals)] * len(signals)
    if (
        profile.strength < 0
    ):  # and a deficit lies in the background's own tail, the further the deeper
        hypotheses += [profile.best.values, profile.at(profile.strength / 2).values]
        shares += [0.1 * np.sqrt(profile.t(0.0)).clip(0.1, 4)] * 2
    return simulate(profile, "q_tilde", tested, hypotheses, toys, shares)


def log_cls(ensemble: Ensemble) -> np.ndarray:
    """Return ln CLs at each tested strength: of the data, and then at each edge of the band."""

    def at(test: int, hypothesis: int, thresholds: np.ndarray) -> np.ndarray:
        without = ensemble.log_p_values(test, 0, thresholds)
        if (without == -np.inf).any():
            raise FitError("no pseudo-experiment is as far below the background as the data are")
        return np.maximum(ensemble.log_p_values(test, hypothesis, thresholds) - without, -100)

    count, rows = len(ensemble.observed), []
    for test in range(count):
        observed = at(test, 1 + test, ensemble.observed[[test]])
        band = at(test, 1 + count + test, ensemble.exceeded(test, 0, special.ndtr(BAND)))
        rows.append(np.append(observed, band))
    return np.array(rows)


def _limits(
    ensemble: Ensemble, tested: np.ndarray, least: float, is_whole_range: bool
) -> np.ndarray:
    """Return where each CLs falls below 5% for good, or `_BELOW` or `_ABOVE` the tested strengths.

    `is_whole_range` says that the yields allow no larger strength, so no limit lies above.
    """
    found = []
    for curve in log_cls(ensemble).T - np.log(LEVEL):
        if curve[-1] > 0:
            found.append(tested[-1] if is_whole_range else _ABOVE)
        elif (curve < 0).all():
            found.append(least if tested[0] <= least else _BELOW)
        else:
            crossings = PchipInterpolator(tested, curve).roots(extrapolate=False)
            found.append(max(crossings[-1], least))
    # With whole counts, a lower outcome doesn't always give a lower limit.
    return np.append(found[0], np.sort(found[1:]))


def _largest_possible(profiles: list[Profile], strength: float) -> float:
    """Return this strength, or the largest below it at which no yield has to be negative."""

    def is_impossible(tried: float) -> float:
        return 1.0 if any(profile.at(tried).cost == np.inf for profile in profiles) else -1.0

    if is_impossible(strength) < 0:
        return strength
    return 0.999 * (crossing(is_impossible, strength) or strength)


def _has_few_outcomes(profile: Profile, strength: float) -> bool:
    """Tell whether the results are sums so short that many strengths can be tested."""
    sizes = outcome_counts(profile.model, [profile.best.values, profile.at(strength).values])
    return sizes is not None and math.prod(sizes) <= _FEW_OUTCOMES


def interval(profile: Profile, toys: Toys) -> Estimates:
    """Return the 68% interval: the strengths whose t_μ on the data is not among the top 32%."""
    ends = [
        _interval_end(profile, guess, toys) if guess is not None else (np.nan, np.nan)
        for guess in asymptotics.interval(profile)
    ]
    return Estimates.of(*np.array(ends).T)


def _interval_end(profile: Profile, guess: float, toys: Toys) -> tuple[float, float]:
    """Return one end of the interval, near its asymptotic `guess`, and its error.

    The tested strengths lie from `near` to `far` from the best fit, and move if the end doesn't.
    """
    direction = np.sign(guess - profile.strength)
    near, far = abs(guess - profile.strength) * np.array([0.65, 1.6])
    if near < 1e-3 * profile.scale:  # the yields allow nothing beyond the best fit
        return guess, 0.0
    is_cheap = _has_few_outcomes(profile, profile.strength + far)
    step = _FINE_INTERVAL_STEP if is_cheap else _INTERVAL_STEP
    end, error = guess, 0.0
    for _ in range(_MOST_WIDENINGS):
        scanned = profile.strength + direction * _rising(near, far, step)
        is_possible = np.array([profile.at(strength).cost < np.inf for strength in scanned])
        if not is_possible.any():
            near, far = near / 2.5, near
            continue
        tested = np.sort(scanned[is_possible])
        hypotheses = [profile.at(strength).values for strength in tested]
        half = Toys(toys.count // 2, toys.seed, toys.runner)
        ensemble = simulate(profile, "t", tested, hypotheses, half)

        estimate = partial(_outermost, scanned=scanned, tested=tested, best=profile.strength)
        [end], [error] = estimate(ensemble), ensemble.errors(estimate)
        if end == _ABOVE:
            near, far = far / step**2, 2.5 * far
        elif abs(end - profile.strength) < near:
            near, far = near / 2.5, near * step**2
        else:
            break
    return end, error


def _outermost(
    ensemble: Ensemble, scanned: np.ndarray, tested: np.ndarray, best: float
) -> np.ndarray:
    """Return where the p-value last falls below 32%, on the way out along the `scanned` strengths.

    The result is `_ABOVE` if it doesn't. A strength that wasn't tested can't give the data.
    """
    by_strength = {
        strength: np.exp(ensemble.log_p_values(test, test, ensemble.observed[[test]])[0])
        for test, strength in enumerate(tested)
    }
    strengths = np.append(best, scanned)
    p_values = np.array([1.0, *(by_strength.get(strength, 0.0) for strength in scanned)])
    last = np.flatnonzero(p_values >= OUTSIDE_INTERVAL)[-1]
    if last == len(scanned):
        return np.array([_ABOVE])
    pair = [last + 1, last]
    return np.interp([OUTSIDE_INTERVAL], p_values[pair], strengths[pair])


def _rising(low: float, high: float, step: float) -> np.ndarray:
    return np.geomspace(low, high, 1 + int(np.ceil(np.log(high / low) / np.log(step))))
