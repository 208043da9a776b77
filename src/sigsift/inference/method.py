"""Decide whether the asymptotic formulae hold, from how many events measure the signal."""

import numpy as np

from sigsift.inference.minimiser import covariance
from sigsift.inference.model import Model
from sigsift.inference.profile import Profile

# Below these counts of effective events the formulae are off by more than about 3%, as
# docs/statistics.md measures. An observed limit needs more than an expected one. Without
# nuisances, nothing smooths the steps between whole numbers of events.
_ENOUGH_EXPECTED, _ENOUGH_OBSERVED, _ENOUGH_WITHOUT_NUISANCES = 10, 15, 60


def influences(model: Model, values: np.ndarray) -> tuple[np.ndarray, float]:
    """Return how far one more event in each bin moves the fitted strength, and that strength's error.

    Both hold for the Asimov data of `values`, to first order.
    """
    data = model.asimov(values)
    with_strength = covariance(model, data, values)[model.strength]
    shifts = model.jacobian(values) @ with_strength
    by_bin = np.divide(shifts, data.counts, out=np.zeros(len(shifts)), where=data.counts > 0)
    return by_bin, float(np.sqrt(with_strength[model.strength]))


def effective_events(model: Model, values: np.ndarray) -> float:
    """Return the count of a single bin whose fluctuations are as far from Gaussian as this fit's.

    The fitted strength is a weighted sum of the counts. This is 1 / ρ², where ρ is that sum's
    third absolute moment in units of its error, which bounds its distance from a Gaussian
    (Berry and Esseen). Bins that don't measure the signal hardly count, and Gaussian
    uncertainties raise the result.
    """
    by_bin, error = influences(model, values)
    third_moment = np.abs(by_bin) ** 3 @ model.yields(values)
    return float(error**6 / third_moment**2) if third_moment else np.inf


def needs_toys(profile: Profile, is_expected: bool = False) -> bool:
    """Tell whether these data, or the background that fits them, have too few events."""
    if not profile.model.has_random_nuisances:
        return fewest_events(profile) < _ENOUGH_WITHOUT_NUISANCES
    return fewest_events(profile) < (_ENOUGH_EXPECTED if is_expected else _ENOUGH_OBSERVED)


def fewest_events(profile: Profile) -> float:
    """Return the `effective_events` of the background, or of the best fit to a deficit."""
    fits = [profile.background(), *([profile.best.values] if profile.strength < 0 else [])]
    # One signal event is added, or a bin with next to no background and signal would decide.
    model, one_event = profile.model, 1 / (profile.signal_events or np.inf)
    raised = (model.with_strength(values[model.strength] + one_event, values) for values in fits)
    return min(effective_events(model, values) for values in raised)
