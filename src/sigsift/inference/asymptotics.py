"""Significances, limits and intervals by the formulae of Cowan and others, arXiv:1007.1727."""

from functools import partial

import numpy as np
from scipy import special

from sigsift.errors import FitError
from sigsift.inference.profile import Profile, crossing

LEVEL = 0.05  # the CLs of a limit at 95% CL
BAND = (-2, -1, 0, 1, 2)  # in standard deviations
MEDIAN = BAND.index(0)
NOTHING_EXCLUDED = "no signal strength is excluded. An uncertainty may take the signal to zero"


def significance(profile: Profile) -> float:
    """Return √q₀ (eq. 52). On Asimov data with a signal, that is the median significance."""
    return float(np.sqrt(profile.q_0()))


def root_at_limit(deviations: int) -> float:
    """Return √q of the Asimov data at the limit that lies so many deviations from the median."""
    return float(deviations - special.ndtri(LEVEL * special.ndtr(deviations)))


def expected_limits(background: Profile) -> list[float | None]:
    """Return the limits from -2σ to +2σ, given the profile on the background's Asimov data.

    At N standard deviations, CLs is Φ(N - √q) / Φ(N), where q is q̃_μ of the Asimov data. A limit
    above the median is None if no strength reaches it.
    """

    def shortfall(wanted: float, strength: float) -> float:
        return float(np.sqrt(background.q_tilde(strength))) - wanted

    limits: list[float | None] = []
    sigma = background.scale
    for deviations in BAND:
        wanted = root_at_limit(deviations)
        limit = crossing(partial(shortfall, wanted), sigma * wanted)
        if limit is None:
            break
        limits.append(limit)
        sigma = limit / wanted
    if len(limits) <= MEDIAN:
        raise FitError(NOTHING_EXCLUDED)
    return limits + [None] * (len(BAND) - len(limits))


def log_cls(profile: Profile, background: Profile, strength: float) -> float:
    """Return ln CLs of a strength, from the distributions of q̃_μ (eq. 65).

    `background` is the profile on the Asimov data of the background as it fits the data.
    """
    root = np.sqrt(profile.q_tilde(strength))
    median = np.sqrt(background.q_tilde(strength))
    if root == np.inf or median == np.inf:
        return -np.inf
    distance = root - median if root <= median else (root**2 - median**2) / (2 * median + 1e-12)
    return float(special.log_ndtr(-distance - median) - special.log_ndtr(-distance))


def observed_limit(profile: Profile, background: Profile) -> float:
    """Return the strength whose CLs is 5%."""
    limit = crossing(
        lambda strength: np.log(LEVEL) - log_cls(profile, background, strength),
        max(profile.strength, 0) + 2 * background.scale,
    )
    if limit is None:
        raise FitError(NOTHING_EXCLUDED)
    return limit


def interval(profile: Profile) -> list[float | None]:
    """Return the 68% interval, in which t_μ is below 1. An end that doesn't exist is None."""

    def end(direction: int) -> float | None:
        distance = crossing(
            lambda step: float(np.sqrt(profile.t(profile.strength + direction * step))) - 1,
            profile.scale,
        )
        return None if distance is None else profile.strength + direction * distance

    return [end(-1), end(+1)]
