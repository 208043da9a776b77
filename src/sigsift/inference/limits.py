"""Significances, limits and impacts, by the asymptotic formulae of arXiv:1007.1727."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import optimize, stats

from sigsift.errors import FitError
from sigsift.inference.likelihood import Likelihood, Minimum

_LEVEL = 0.05  # 95% CL
_BAND = np.arange(-2, 3)  # in standard deviations
_NEGLIGIBLE = 0.002  # of the strength's error: for such an impact, the covariance is enough


@dataclass(frozen=True)
class Impact:
    """The change of the fitted strength when a nuisance is held one error up or down.

    `constraint` is that error as a share of the prior's width. Without a prior it is the error
    itself, and there are no pre-fit impacts.
    """

    up: float
    down: float
    prefit_up: float | None
    prefit_down: float | None
    constraint: float


@dataclass(frozen=True)
class Pull:
    """In widths of the prior, from the nominal value. Without a prior, the factor itself."""

    value: float
    error: float


class Profile:
    """-2 ln λ(μ) on some data, given their best fit."""

    def __init__(self, likelihood: Likelihood, data: np.ndarray, best: Minimum) -> None:
        self.likelihood, self.data, self.best = likelihood, data, best
        self.strength = float(best.values[likelihood.strength])
        self._found = {self.strength: best}

    @classmethod
    def of_asimov(cls, likelihood: Likelihood, truth: np.ndarray) -> "Profile":
        """The truth fits its own Asimov data best."""
        data = likelihood.asimov(truth)
        return cls(likelihood, data, Minimum(truth, likelihood.cost(truth, data)))

    def at(self, strength: float) -> Minimum:
        """The conditional fit, started from the nearest earlier one."""
        if strength not in self._found:
            start = self._found[min(self._found, key=lambda known: abs(known - strength))]
            fixed = {self.likelihood.strength: strength}
            self._found[strength] = self.likelihood.minimum(self.data, start.values, fixed)
        return self._found[strength]

    def root(self, strength: float) -> float:
        """√(-2 ln λ). At 0 it is the discovery significance."""
        return float(np.sqrt(max(self.at(strength).cost - self.best.cost, 0)))

    def error(self) -> float:
        """Of the strength, from the curvature."""
        place = self.likelihood.strength
        return float(np.sqrt(self.likelihood.covariance(self.best.values)[place, place]))

    def interval(self) -> list[float]:
        """At 68%: where -2 ln λ is below 1. It ends at 0."""
        best, error = self.strength, self.error()
        upper = best + _crossing(lambda gap: self.root(best + gap) - 1, error)
        if self.root(0) <= 1:
            return [0.0, upper]
        return [optimize.brentq(lambda mu: self.root(mu) - 1, 0, best, xtol=1e-4 * error), upper]


def _crossing(rising: Callable[[float], float], guess: float) -> float:
    """The positive zero of a function that is negative near 0."""
    function, low, high = cache(rising), guess, guess
    for factor in 1.1 * 1.5 ** np.arange(12):
        if function(high) < 0:
            low, high = high, high * factor
        elif function(low) > 0:
            low, high = low / factor, low
        else:
            return float(optimize.brentq(function, low, high, xtol=1e-300, rtol=1e-4))
    raise FitError("no signal strength is excluded. An uncertainty may take the signal to zero")


def expected_limits(likelihood: Likelihood, background: np.ndarray | None = None) -> list[Any]:
    """CLs limits with q̃μ on Asimov data, from -2σ to +2σ. By default the `background` is nominal.

    In the band N, CLs is Φ(-N - √q) / Φ(-N). Above the median, a limit that doesn't exist is None.
    """
    truth = likelihood.at_strength(0) if background is None else background
    profile = Profile.of_asimov(likelihood, truth)
    limits, slope = list[Any](), profile.error()

    def beyond(root: float, strength: float) -> float:
        return profile.root(strength) - root

    for wanted in stats.norm.isf(_LEVEL * stats.norm.cdf(_BAND)) + _BAND:
        try:
            limits.append(_crossing(partial(beyond, wanted), slope * wanted))
        except FitError:
            if len(limits) <= len(_BAND) // 2:
                raise
            return limits + [None] * (len(_BAND) - len(limits))
        slope = limits[-1] / wanted
    return limits


def reach(likelihood: Likelihood) -> float:
    """A strength past the +2σ band, and past any excess in the workspace's own data."""
    best = likelihood.minimum(likelihood.observed, likelihood.nominal)
    return float(best.values[likelihood.strength]) + max(filter(None, expected_limits(likelihood)))


def observed_limit(profile: Profile) -> float:
    """CLs with q̃μ, whose distributions come from the background as the data have it (eq. 65)."""
    expected = Profile.of_asimov(profile.likelihood, profile.at(0).values)

    def excess(strength: float) -> float:
        root, median = (
            profile.root(strength) * (strength > profile.strength),
            expected.root(strength),
        )
        gap = root - median if root <= median else (root**2 - median**2) / (2 * median)
        return float(np.log(_LEVEL) - stats.norm.logsf(gap + median) + stats.norm.logsf(gap))

    return _crossing(excess, profile.strength + 2 * profile.error())


def impacts(profile: Profile) -> dict[str, Impact]:
    """Of each nuisance that isn't fixed, the largest first."""
    likelihood, best = profile.likelihood, profile.best.values
    covariance, mu = likelihood.covariance(best), likelihood.strength
    errors = np.sqrt(np.diag(covariance))

    def change(place: int, shift: float) -> float:
        value = float(
            np.clip(best[place] + shift, likelihood.lower[place], likelihood.upper[place])
        )
        linear = best + covariance[place] / covariance[place, place] * (value - best[place])
        if abs(linear[mu] - best[mu]) < _NEGLIGIBLE * min(errors[mu], best[mu]):
            return float(linear[mu] - best[mu])
        return float(likelihood.minimum(profile.data, linear, {place: value}).values[mu] - best[mu])

    found = {}
    for place in map(int, np.flatnonzero(errors > 0)):
        if place != mu:
            error, width = float(errors[place]), float(likelihood.widths[place])
            before = [change(place, s * width) if width < np.inf else None for s in (1, -1)]
            found[likelihood.names[place]] = Impact(
                change(place, error), change(place, -error), before[0], before[1],
                error / width if width < np.inf else error,
            )  # fmt: skip
    return dict(sorted(found.items(), key=lambda pair: -max(abs(pair[1].up), abs(pair[1].down))))


def pulls(likelihood: Likelihood, values: np.ndarray, covariance: np.ndarray) -> dict[str, Pull]:
    """Of each nuisance that was fitted."""
    has_prior = np.isfinite(likelihood.widths)
    widths = np.where(has_prior, likelihood.widths, 1)
    shifts = (values - likelihood.nominal * has_prior) / widths
    errors = np.sqrt(np.diag(covariance)) / widths
    return {
        name: Pull(float(shifts[place]), float(errors[place]))
        for place, name in enumerate(likelihood.names)
        if errors[place] and place != likelihood.strength
    }


def goodness(likelihood: Likelihood, data: np.ndarray, best: Minimum, free: int) -> float | None:
    """The p-value against the saturated model, with `free` parameters that have no prior."""
    if (degrees := likelihood.model.config.nmaindata - free) < 1:
        return None
    return float(stats.chi2.sf(best.cost - likelihood.least_cost(data), degrees))
