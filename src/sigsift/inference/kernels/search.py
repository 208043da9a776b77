"""The search for the lowest of several minima, on one set of data or on many.

A systematic whose up and down variations lie on the same side gives the likelihood two minima.
Restarting from both sides of every nuisance would be slow, so a bound picks the ones to try.
The Poisson terms are convex in the yields ν. With their slopes r at a minimum θ̂, therefore,

    cost(θ) - cost(θ̂) ≥ r·(ν(θ) - ν(θ̂)) + prior(θ) - prior(θ̂).

Where the nuisances' effects add up, the right side is a sum over them. So a lower minimum can
only lie where it is negative for a single nuisance, and the descent restarts from those places.
"""

import math

import numpy as np

from sigsift.inference.kernels.descent import CONVERGED, Problem, local_minimum
from sigsift.inference.kernels.likelihood import residuals_of
from sigsift.inference.kernels.yields import (
    Arrays,
    evaluate_template,
    expected_yields,
    factor_of,
    rounded_modulus,
)
from sigsift.tasks.compiling import compiled, entry_point

_TRIED_VALUES = (-3.0, -2.0, -1.0, -0.6, -0.25, 0.25, 0.6, 1.0, 2.0, 3.0)
_LEAST_GAIN = 1e-5
_MOST_ROUNDS = 20


@entry_point
def lowest_minimum(model: Arrays, problem: Problem, values: np.ndarray) -> tuple[float, int]:
    """Move `values` to the lowest minimum. Return its cost and a status."""
    cost, status, counts = local_minimum(model, problem, values)
    for _ in range(_MOST_ROUNDS if cost < math.inf else 0):
        bounds = _lower_bounds(model, problem, values, counts)
        has_improved = False
        for parameter in range(len(values)):
            for direction in (-1, 1):
                start = _promising_value(bounds[parameter], values[parameter], direction)
                if math.isnan(start):
                    continue
                trial = values.copy()
                trial[parameter] = start
                local_minimum(model, holding(problem, parameter, start), trial)
                trial_cost, trial_status, trial_counts = local_minimum(model, problem, trial)
                if trial_cost < cost - _LEAST_GAIN:
                    cost, status, counts = trial_cost, trial_status, trial_counts
                    has_improved = True
                    for place in range(len(values)):
                        values[place] = trial[place]
        if not has_improved:
            break
    return cost, status


@compiled
def holding(problem: Problem, parameter: int, value: float) -> Problem:
    """Return the same problem with one more parameter fixed."""
    lower, upper = problem.lower.copy(), problem.upper.copy()
    lower[parameter] = upper[parameter] = value
    return Problem(problem.counts, problem.auxiliary, lower, upper)


@compiled
def _promising_value(bounds: np.ndarray, value: float, direction: int) -> float:
    """Return the tried value on one side of `value` whose bound is the most negative, or NaN."""
    best, lowest = math.nan, -_LEAST_GAIN
    for place in range(len(_TRIED_VALUES)):
        if direction * (_TRIED_VALUES[place] - value) > 0 and bounds[place] < lowest:
            best, lowest = _TRIED_VALUES[place], bounds[place]
    return best


@compiled
def _lower_bounds(
    model: Arrays, problem: Problem, values: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Return the bound of the module's docstring, for each parameter alone at each tried value."""
    residuals = residuals_of(expected_yields(model, values)[0], counts)
    bounds = np.zeros((len(values), len(_TRIED_VALUES)))
    shape, scale = np.zeros(model.bins), np.zeros(model.bins)
    for template in range(len(model.first_bins)):
        bins = evaluate_template(model, template, values, shape, scale)
        weighted_yield = 0.0
        for place in range(bins):
            scale[place] *= residuals[model.first_bins[template] + place]
            weighted_yield += scale[place] * shape[place]
        for modifier in range(model.modifier_starts[template], model.modifier_starts[template + 1]):
            parameter, start = model.parameters[modifier], model.shift_starts[modifier]
            odd = even = 0.0
            for place in range(bins if start >= 0 else 0):
                odd += scale[place] * model.odd_shifts[start + place]
                even += scale[place] * model.even_shifts[start + place]
            alpha = values[parameter]
            is_linear, coefficients = model.is_linear[modifier], model.coefficients[modifier]
            factor, modulus = (
                factor_of(is_linear, coefficients, alpha)[0],
                rounded_modulus(alpha)[0],
            )
            for place in range(len(_TRIED_VALUES)):
                tried = _TRIED_VALUES[place]
                shift = odd * (tried - alpha) + even * (rounded_modulus(tried)[0] - modulus)
                ratio = factor_of(is_linear, coefficients, tried)[0] / factor
                bounds[parameter, place] += ratio * (weighted_yield + shift) - weighted_yield

    for parameter in range(len(values)):
        centre, precision = problem.auxiliary[parameter], model.precisions[parameter]
        for place in range(len(_TRIED_VALUES)):
            tried = _TRIED_VALUES[place]
            prior = precision * ((tried - centre) ** 2 - (values[parameter] - centre) ** 2) / 2
            is_allowed = problem.lower[parameter] <= tried <= problem.upper[parameter]
            is_tried = is_allowed and model.is_interpolated[parameter]
            bounds[parameter, place] += prior if is_tried else math.inf
    return bounds


@entry_point
def likelihood_ratios(
    model: Arrays,
    problems: Problem,
    start: np.ndarray,
    strength: int,
    tested: np.ndarray,
    is_one_sided: bool,
) -> tuple[np.ndarray, int]:
    """Return -2 ln λ(μ) of each data set at each `tested` μ, and how many sets had a failed fit.

    `problems` has a row of counts and of auxiliary data for each set, and `tested` rises. If the
    test `is_one_sided`, the result is 0 for a strength below the fitted one.
    """
    ratios, failures = np.zeros((len(problems.counts), len(tested))), 0
    for row in range(len(ratios)):
        problem = Problem(
            problems.counts[row], problems.auxiliary[row], problems.lower, problems.upper
        )
        best = start.copy()
        least_cost, status = lowest_minimum(model, problem, best)
        has_failed = status != CONVERGED

        # The fits walk outward from the best one, each starting where the last has ended.
        costs, first_above = np.zeros(len(tested)), 0
        for place in range(len(tested)):
            costs[place] = -math.inf
            first_above += tested[place] < best[strength]
        for direction in (1, -1):
            values = best.copy()
            place = first_above if direction > 0 else first_above - 1
            while 0 <= place < len(tested) and (direction > 0 or not is_one_sided):
                fixed = holding(problem, strength, tested[place])
                costs[place], status = lowest_minimum(model, fixed, values)
                has_failed |= status != CONVERGED and costs[place] < math.inf
                least_cost = min(least_cost, costs[place])
                place += direction

        for place in range(len(tested)):
            ratios[row, place] = max(2 * (costs[place] - least_cost), 0.0)
        failures += has_failed
    return ratios, failures
