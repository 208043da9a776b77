"""The yields that a model predicts before and after a fit, with the background's error."""

from collections.abc import Sequence

import numpy as np

from sigsift.inference.model import Model
from sigsift.inference.results import Estimate


def values_from(estimate: Estimate | None, model: Model) -> np.ndarray:
    """Return the model's nominal values, with the estimate's for each nuisance that it has."""
    if estimate is None:
        return model.nominal
    fitted = dict(zip(estimate.names, estimate.values.tolist(), strict=True))
    values = [
        fitted.get(name, value) for name, value in zip(model.names, model.nominal, strict=True)
    ]
    return model.with_strength(1, np.array(values))


def predictions(
    model: Model, estimate: Estimate | None, templates: Sequence[str]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return each channel's yields of shape (templates, bins), and its background's error.

    The estimate may come from a fit of other channels. A parameter that it doesn't determine,
    and every parameter without an estimate, has the width of its prior.
    """
    values = values_from(estimate, model).copy()
    covariance = np.diag(np.where(model.has_prior & ~model.is_fixed, model.widths, 0) ** 2)
    if estimate:
        positions = {name: place for place, name in enumerate(model.names)}
        fitted = np.flatnonzero(np.diag(estimate.covariance))
        places = [positions[estimate.names[place]] for place in fitted]
        values[places] = estimate.values[fitted]
        covariance[np.ix_(places, places)] = estimate.covariance[np.ix_(fitted, fitted)]

    slopes = model.jacobian(model.with_strength(0, values))
    slopes[:, model.strength] = 0
    errors = np.sqrt(np.sum(slopes @ covariance * slopes, axis=1).clip(0))
    yields, found = model.sample_yields(values), {}
    for channel, bins in model.channels.items():
        absent = np.zeros(bins.stop - bins.start)
        sums = np.array([yields.get((channel, name), absent) for name in templates])
        found[channel] = sums, errors[bins].copy()
    return found
