"""Decide whether the asymptotic formulae hold, from how many events measure the signal."""

import numpy as np

from sigsift.inference import asymptotics
from sigsift.inference.minimiser import covariance
from sigsift.inference.model import Model
from sigsift.inference.profile import Profile

# Below these counts of effective events the formulae are off by more than about 3%, as
# docs/measured-fit.md measures. An observed limit needs more than an expected one. Without
# nuisances, nothing smooths the steps between whole numbers of events.
_ENOUGH_EXPECTED, _ENOUGH_OBSERVED, _ENOUGH_WITHOUT_NUISANCES = 10, 15, 60
_FEW_SIMULATED_EVENTS = 5  # a Poisson constraint with fewer is as far from Gaussian as a bin is
_FEW_SIGNAL_EVENTS = 4.5  # the formulae don't know that no limit can lie below 3.0 events


def needs_toys(profile: Profile, is_expected: bool = False) -> bool:
    """Tell whether these data, or the background that fits them, have too few events."""
    if not profile.model.has_random_nuisances:
        enough = _ENOUGH_WITHOUT_NUISANCES
    else:
        enough = _ENOUGH_EXPECTED if is_expected else _ENOUGH_OBSERVED
    return fewest_events(profile) < enough or excludes_few_events(profile)


def fewest_events(profile: Profile) -> float:
    """Return the `effective_events` of the background, or of the best fit to a deficit."""
    model, fits = profile.model, [profile.background()]
    if profile.strength < 0:
        fits.append(profile.best.values)
    # One signal event is added, or a bin with next to no background and signal would decide.
    raised = (model.with_strength(fit[model.strength] + profile.one_event, fit) for fit in fits)
    return min(effective_events(model, values) for values in raised)


def excludes_few_events(profile: Profile) -> bool:
    """Tell whether the formulae exclude a few signal events, on the data or at the band's low edge."""
    background = Profile.of_asimov(profile.model, profile.background())
    strength = _FEW_SIGNAL_EVENTS * background.one_event
    if background.q_tilde(strength) > asymptotics.root_at_limit(min(asymptotics.BAND)) ** 2:
        return True
    return asymptotics.log_cls(profile, background, strength) < np.log(asymptotics.LEVEL)


def effective_events(model: Model, values: np.ndarray) -> float:
    """Return the count of a single bin whose fluctuations are as far from Gaussian as this fit's.

    The fitted strength is a weighted sum of the counts. This is 1 / ρ², where ρ is that sum's
    third absolute moment in units of its error, which bounds its distance from a Gaussian
    (Berry and Esseen). Bins that don't measure the signal hardly count. A constraint only adds to
    the error, and so raises the result, unless it is itself a count of few events.
    """
    with_strength = _covariances_of_strength(model, values)
    third_moment = np.abs(_by_bin(model, values, with_strength)) ** 3 @ model.yields(values).clip(0)
    rates = model.arrays.auxiliary_rates
    is_few = (rates > 0) & (rates < _FEW_SIMULATED_EVENTS)
    third_moment += np.abs(with_strength[is_few] / values[is_few]) ** 3 @ (rates * values)[is_few]
    return float(with_strength[model.strength] ** 3 / third_moment**2) if third_moment else np.inf


def influences(model: Model, values: np.ndarray) -> np.ndarray:
    """Return how far one more event in each bin moves the fitted strength.

    That holds to first order, on the Asimov data of `values`.
    """
    return _by_bin(model, values, _covariances_of_strength(model, values))


def _covariances_of_strength(model: Model, values: np.ndarray) -> np.ndarray:
    return covariance(model, model.asimov(values), values)[model.strength]


def _by_bin(model: Model, values: np.ndarray, with_strength: np.ndarray) -> np.ndarray:
    shifts, yields = model.jacobian(values) @ with_strength, model.yields(values)
    return np.divide(shifts, yields, out=np.zeros(len(shifts)), where=yields > 0)
