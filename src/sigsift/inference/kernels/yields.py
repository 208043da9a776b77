"""The expected yields of a HistFactory model, and their exact derivatives.

A template is one sample in one channel, and a cell is one bin of a template. A cell's yield is

    (nominal + Σ shape shifts) × Π normalisation factors × Π factors of its bin.

The shifts and the factors follow pyhf's default interpolation codes, 4p and 4.
"""

import math
from typing import NamedTuple

import numpy as np

from sigsift.tasks.compiling import compiled, entry_point

# Derivatives divide a yield by each of its factors, so a factor of 0 is taken as this.
ALMOST_ZERO = 1e-60


class Arrays(NamedTuple):
    """A model as flat arrays. Template t owns the items from `starts[t]` up to `starts[t + 1]`.

    A modifier is all that one parameter does to a whole template: a factor, a shift, or both.
    Those of a template are sorted by parameter. The parameters of single bins come before all
    others, which keeps the Hessian sparse while it is factorised.
    """

    bins: int
    first_bins: np.ndarray  # by template
    cell_starts: np.ndarray
    nominal: np.ndarray  # by cell
    modifier_starts: np.ndarray
    parameters: np.ndarray  # by modifier
    is_linear: np.ndarray  # by modifier: whether the factor is the parameter itself
    coefficients: np.ndarray  # by modifier: ln(up), ln(down), and those of α¹ to α⁶
    shift_starts: np.ndarray  # by modifier: where its bins begin in the next two, or -1
    odd_shifts: np.ndarray  # (up - down) / 2
    even_shifts: np.ndarray  # (up + down) / 2 - nominal
    bin_factor_starts: np.ndarray
    bin_factors: np.ndarray  # the parameter of the template's first bin
    precisions: np.ndarray  # by parameter: 1 / σ² of a Gaussian constraint, or 0
    auxiliary_rates: np.ndarray  # by parameter: the τ of a Poisson constraint, or 0
    is_interpolated: np.ndarray  # by parameter: whether it is a normsys or a histosys


@compiled
def nonzero(factor: float) -> float:
    """Return a factor that a yield can be divided by."""
    return factor if factor != 0 else ALMOST_ZERO


@compiled
def factor_of(
    is_linear: bool, coefficients: np.ndarray, alpha: float
) -> tuple[float, float, float]:
    """Return a modifier's factor at `alpha`, with its first and second derivatives.

    A normsys is exponential beyond ±1, and a polynomial of degree 6 within.
    """
    if is_linear:
        return nonzero(alpha), 1.0, 0.0
    if abs(alpha) >= 1:
        rate = coefficients[0] if alpha > 0 else -coefficients[1]
        factor = math.exp(rate * alpha)
        return factor, rate * factor, rate * rate * factor
    factor, slope, curvature = coefficients[7], 0.0, 0.0
    for power in range(5, -1, -1):  # Horner's scheme
        curvature = curvature * alpha + 2 * slope
        slope = slope * alpha + factor
        factor = factor * alpha + (coefficients[power + 1] if power else 1.0)
    return nonzero(factor), slope, curvature


@compiled
def rounded_modulus(alpha: float) -> tuple[float, float, float]:
    """Return |α| with its kink smoothed within ±1, and its first and second derivatives."""
    if abs(alpha) >= 1:
        return abs(alpha), 1.0 if alpha > 0 else -1.0, 0.0
    square = alpha * alpha
    return (
        square * (15 + square * (3 * square - 10)) / 8,
        alpha * (30 + square * (18 * square - 40)) / 8,
        (30 + square * (90 * square - 120)) / 8,
    )


@compiled
def evaluate_template(
    model: Arrays, template: int, values: np.ndarray, shape: np.ndarray, scale: np.ndarray
) -> int:
    """Fill in each bin's shifted `shape` and the product of its factors, and return their count."""
    first_cell = model.cell_starts[template]
    bins = model.cell_starts[template + 1] - first_cell
    for place in range(bins):
        shape[place] = model.nominal[first_cell + place]

    normalisation = 1.0
    for modifier in range(model.modifier_starts[template], model.modifier_starts[template + 1]):
        alpha = values[model.parameters[modifier]]
        normalisation *= factor_of(model.is_linear[modifier], model.coefficients[modifier], alpha)[
            0
        ]
        start = model.shift_starts[modifier]
        if start >= 0:
            modulus = rounded_modulus(alpha)[0]
            for place in range(bins):
                odd, even = model.odd_shifts[start + place], model.even_shifts[start + place]
                shape[place] += alpha * odd + modulus * even

    for place in range(bins):
        scale[place] = normalisation
    for item in range(model.bin_factor_starts[template], model.bin_factor_starts[template + 1]):
        for place in range(bins):
            scale[place] *= nonzero(values[model.bin_factors[item] + place])
    return bins


@entry_point
def expected_yields(model: Arrays, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the yield of each bin, and that of each cell."""
    totals, cells = np.zeros(model.bins), np.zeros(len(model.nominal))
    shape, scale = np.zeros(model.bins), np.zeros(model.bins)
    for template in range(len(model.first_bins)):
        for place in range(evaluate_template(model, template, values, shape, scale)):
            cell = shape[place] * scale[place]
            if abs(cell) > 1e20 * ALMOST_ZERO:  # or else one of its factors is 0
                cells[model.cell_starts[template] + place] = cell
                totals[model.first_bins[template] + place] += cell
    return totals, cells


@entry_point
def yield_derivatives(
    model: Arrays, values: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Jacobian of the bins' yields, and a weighted sum of their Hessians.

    The Jacobian has the shape (bins, parameters). Each bin's Hessian is weighted by its entry
    of `residuals`, and only the upper triangle of the sum is filled.
    """
    count = len(values)
    jacobian, hessian = np.zeros((model.bins, count)), np.zeros((count, count))
    shape, scale = np.zeros(model.bins), np.zeros(model.bins)
    # For each modifier of one template: d ln(factor) / dα, and Σ residual × d(shift) / dα.
    relative_slopes, shift_slopes = np.zeros(count), np.zeros(count)

    for template in range(len(model.first_bins)):
        bins = evaluate_template(model, template, values, shape, scale)
        first_bin = model.first_bins[template]
        first, stop = model.modifier_starts[template], model.modifier_starts[template + 1]
        first_item = model.bin_factor_starts[template]
        stop_item = model.bin_factor_starts[template + 1]

        weighted_yield = 0.0
        for place in range(bins):
            cell, residual = shape[place] * scale[place], residuals[first_bin + place]
            weighted_yield += residual * cell
            for item in range(first_item, stop_item):
                gamma = model.bin_factors[item] + place
                slope = cell / nonzero(values[gamma])
                jacobian[first_bin + place, gamma] += slope
                for later_item in range(item + 1, stop_item):
                    other = model.bin_factors[later_item] + place
                    hessian[gamma, other] += residual * slope / nonzero(values[other])

        for modifier in range(first, stop):
            parameter, start = model.parameters[modifier], model.shift_starts[modifier]
            factor, factor_slope, factor_curvature = factor_of(
                model.is_linear[modifier], model.coefficients[modifier], values[parameter]
            )
            _, modulus_slope, modulus_curvature = rounded_modulus(values[parameter])
            relative_slope, shift_slope, shift_curvature = factor_slope / factor, 0.0, 0.0
            for place in range(bins):
                residual = residuals[first_bin + place]
                slope = shape[place] * scale[place] * relative_slope
                if start >= 0:
                    odd = scale[place] * model.odd_shifts[start + place]
                    even = scale[place] * model.even_shifts[start + place]
                    slope += odd + modulus_slope * even
                    shift_slope += residual * (odd + modulus_slope * even)
                    shift_curvature += residual * modulus_curvature * even
                jacobian[first_bin + place, parameter] += slope
                for item in range(first_item, stop_item):
                    gamma = model.bin_factors[item] + place
                    hessian[gamma, parameter] += residual * slope / nonzero(values[gamma])
            hessian[parameter, parameter] += (
                weighted_yield * factor_curvature / factor
                + 2 * relative_slope * shift_slope
                + shift_curvature
            )
            relative_slopes[modifier - first] = relative_slope
            shift_slopes[modifier - first] = shift_slope

        for one in range(stop - first):
            row = model.parameters[first + one]
            whole_slope = weighted_yield * relative_slopes[one] + shift_slopes[one]
            for other in range(one + 1, stop - first):
                hessian[row, model.parameters[first + other]] += (
                    whole_slope * relative_slopes[other]
                    + relative_slopes[one] * shift_slopes[other]
                )
    return jacobian, hessian
