"""The yields that a model predicts before and after a fit, with their correlated errors.

Errors are propagated as TRExFitter and cabinetry do it: each parameter is moved up and down by its
own error, and half of the difference in the yields stands for its effect.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from sigsift.inference.model import Model
from sigsift.inference.results import Estimate

BACKGROUND, EVERYTHING = "total background", "total"  # the sums among a channel's yields


def values_from(estimate: Estimate | None, model: Model) -> np.ndarray:
    """Return the model's nominal values, with the estimate's for each nuisance that it has."""
    if estimate is None:
        return model.nominal
    fitted = dict(zip(estimate.names, estimate.values.tolist(), strict=True))
    values = np.array([fitted.get(*pair) for pair in zip(model.names, model.nominal, strict=True)])
    values[model.strengths] = 1.0
    return values


class Forecast(NamedTuple):
    """A model with values for all of its parameters, and their covariance."""

    model: Model
    values: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, model: Model, estimate: Estimate | None) -> Self:
        """Take what an estimate says, which may come from a fit of other channels.

        A parameter that it doesn't determine, and every parameter without an estimate, has the
        width of its prior.
        """
        values = values_from(estimate, model).copy()
        covariance = np.diag(np.where(model.has_prior & ~model.is_fixed, model.widths, 0) ** 2)
        if estimate:
            positions = {name: place for place, name in enumerate(model.names)}
            fitted = np.flatnonzero(np.diag(estimate.covariance))
            places = [positions[estimate.names[place]] for place in fitted]
            values[places] = estimate.values[fitted]
            covariance[np.ix_(places, places)] = estimate.covariance[np.ix_(fitted, fitted)]
        return cls(model, values, covariance)

    def by_bin(self, templates: Sequence[str]) -> dict[str, np.ndarray]:
        """Return each channel's yields, of shape (templates, bins)."""
        yields, found = self.model.sample_yields(self.values), {}
        for channel, bins in self.model.channels.items():
            absent = np.zeros(bins.stop - bins.start)
            found[channel] = np.array([yields.get((channel, name), absent) for name in templates])
        return found

    def slopes(self, with_signals: bool) -> dict[str, np.ndarray]:
        """Return the slopes of each channel's bins, of shape (bins, parameters)."""
        model = self.model

        def yields(values: np.ndarray) -> np.ndarray:
            return model.yields(values if with_signals else model.without_signals(values))

        slopes = self._slopes_of(yields)
        return {channel: slopes[bins] for channel, bins in model.channels.items()}

    def _slopes_of(self, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        slopes = np.zeros((len(predict(self.values)), len(self.values)))
        for place in np.flatnonzero(np.diag(self.covariance)):
            step = np.zeros(len(self.values))
            step[place] = np.sqrt(self.covariance[place, place])
            rise = predict(self.values + step) - predict(self.values - step)
            slopes[:, place] = rise / (2 * step[place])
        return slopes

    def errors(self, slopes: np.ndarray) -> np.ndarray:
        """Return the errors of some sums, given their slopes of shape (sums, parameters)."""
        return np.sqrt(np.sum(slopes @ self.covariance * slopes, axis=1).clip(0))

    def totals(self, signals: Sequence[str]) -> dict[str, dict[str, tuple[float, float]]]:
        """Return by channel the yield and the error of each template, and of their two sums."""
        model, sums = self.model, self.model.template_totals(self.values)
        slopes = self._slopes_of(model.template_totals)
        channels, names = np.array(model.templates).T
        found = {}
        for channel in model.channels:
            is_inside = channels == channel
            masks = {name: is_inside & (names == name) for name in names[is_inside].tolist()}
            masks |= {BACKGROUND: is_inside & ~np.isin(names, signals), EVERYTHING: is_inside}
            adding = np.array(list(masks.values()), float)
            pairs = zip(
                (adding @ sums).tolist(), self.errors(adding @ slopes).tolist(), strict=True
            )
            found[channel] = dict(zip(masks, pairs, strict=True))
        return found
