"""The profile likelihood of the signal strength, on one set of data."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy import optimize

from sigsift.errors import FitError, listed
from sigsift.inference.minimiser import Minimum, covariance, minimise
from sigsift.inference.model import Data, Model


class Profile:
    """The best fit to some data, and the best one at any signal strength μ.

    Attributes
    ----------
    best : Minimum
        The fit with a free strength, which may be negative.
    """

    def __init__(self, model: Model, data: Data, best: Minimum) -> None:
        self.model, self.data, self.best = model, data, best
        self._fits = {self.strength: best}

    @classmethod
    def of_asimov(cls, model: Model, truth: np.ndarray) -> Self:
        """Return the profile on the data that the values `truth` expect."""
        data = model.asimov(truth)
        if (data.counts < 0).any():
            channels = listed(map(repr, _channels_with(model, data.counts < 0)))
            raise FitError(f"the expected yield of a bin of {channels} is negative")
        return cls(model, data, Minimum(truth, 0.0))

    @classmethod
    def of_data(cls, model: Model, data: Data) -> Self:
        """Fit the data. A scan over the strength then checks that no other minimum is lower."""
        best = minimise(model, data)
        if best.cost == np.inf:
            is_impossible = (model.yields(best.values) <= 0) & (data.counts > 0)
            channels = listed(map(repr, _channels_with(model, is_impossible))) or "a channel"
            raise FitError(f"no values give every bin of {channels} a positive yield")
        profile = cls(model, data, best)
        profile._fits[0.0] = minimise(model, data, fixed={model.strength: 0.0})
        for steps in (-3, -1, 1, 3):
            with suppress(FitError):  # a result that needs this strength will report it
                profile.at(profile.strength + steps * profile.scale)
        lowest = min(profile._fits.values(), key=lambda fit: fit.cost)
        if lowest.cost < best.cost - 1e-5:
            return cls(model, data, minimise(model, data, lowest.values))
        return profile

    @property
    def strength(self) -> float:
        """The fitted signal strength, μ̂."""
        return float(self.best.values[self.model.strength])

    @cached_property
    def covariance(self) -> np.ndarray:
        """The covariance of the parameters at the best fit."""
        return covariance(self.model, self.data, self.best.values)

    @property
    def error(self) -> float:
        """The error of the strength, from the Hessian."""
        return float(np.sqrt(self.covariance[self.model.strength, self.model.strength]))

    @cached_property
    def _signal(self) -> np.ndarray:
        return self.model.jacobian(self.best.values)[:, self.model.strength]

    @property
    def one_event(self) -> float:
        """The strength that adds one event, or takes one away where the signal is negative."""
        return 1 / (float(np.abs(self._signal).sum()) or np.inf)

    @property
    def least_limit(self) -> float:
        """The strength of 3.0 signal events. Fewer give no event at all over 5% of the time.

        It is 0 for a signal with negative yields, which the lack of a deficit can exclude too.
        """
        is_positive = self._signal.sum() > 0.98 * np.abs(self._signal).sum()
        return float(np.log(20) / self._signal.sum()) if is_positive else 0.0

    @property
    def scale(self) -> float:
        """A change of the strength that matters: its error, and at least one event's worth."""
        return max(self.error, self.one_event)

    def at(self, strength: float) -> Minimum:
        """Return the best fit with this strength. It starts from the nearest earlier one."""
        if strength not in self._fits:
            possible = (known for known, fit in self._fits.items() if fit.cost < np.inf)
            nearest = self._fits[min(possible, key=lambda known: abs(known - strength))]
            fixed = {self.model.strength: strength}
            self._fits[strength] = minimise(self.model, self.data, nearest.values, fixed)
        return self._fits[strength]

    def t(self, strength: float) -> float:
        """Return t_μ = -2 ln λ(μ), the two-sided statistic (arXiv:1007.1727, eq. 8)."""
        return max(2 * (self.at(strength).cost - self.best.cost), 0.0)

    def q_0(self) -> float:
        """Return the statistic for a discovery, which is 0 for a deficit (eq. 12)."""
        if self.strength > 0 and self.t(0.0) == np.inf:
            raise FitError(
                "it is infinite, since the signal has events in a bin without background"
            )
        return self.t(0.0) if self.strength > 0 else 0.0

    def q_tilde(self, strength: float) -> float:
        """Return q̃_μ, the statistic for an upper limit on a strength that can't be negative (eq. 16)."""
        if strength <= self.strength:
            return 0.0
        return max(self.t(strength) - (self.t(0.0) if self.strength < 0 else 0.0), 0.0)

    def background(self) -> np.ndarray:
        """Return the values that fit the data best without a signal.

        If none can give the data, since a bin with events has no background, the nuisances are
        those of the best fit.
        """
        fit = self.at(0.0)
        return fit.values if fit.cost < np.inf else self.model.with_strength(0, self.best.values)


def crossing(rising: Callable[[float], float], guess: float) -> float | None:
    """Return where a function that is negative near 0 turns positive, or None if it never does."""
    function = cache(lambda x: min(rising(x), 1e6))
    low = high = guess
    for factor in 1.1 * 1.5 ** np.arange(10):
        if function(high) < 0:
            low, high = high, high * factor
        elif function(low) > 0:
            low, high = low / factor, low
        else:
            return float(optimize.brentq(function, low, high, xtol=1e-300, rtol=1e-5))
    return None if function(high) < 0 else low


def _channels_with(model: Model, is_marked: np.ndarray) -> list[str]:
    return [name for name, bins in model.channels.items() if is_marked[bins].any()]
