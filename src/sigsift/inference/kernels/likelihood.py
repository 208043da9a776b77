"""The cost of a set of parameter values, and its derivatives.

The cost is -ln L less that of the saturated model, which expects exactly the data. The data are
each bin's `counts`, and for each constrained parameter its `auxiliary` measurement.
"""

import math

import numpy as np

from sigsift.inference.kernels.yields import Arrays, expected_yields, yield_derivatives
from sigsift.tasks.compiling import compiled, entry_point

_FEW_EVENTS = 0.01  # the Fisher information of a smaller yield would stall the minimiser


@compiled
def _poisson_cost(expected: float, count: float) -> float:
    """A negative yield is impossible, even in a bin without an event."""
    if not expected > 0:
        return 0.0 if expected == 0 and count == 0 else math.inf
    if count == 0:
        return expected
    excess = expected / count - 1
    return count * (excess - (math.log1p(excess) if excess > -0.5 else math.log(expected / count)))


@compiled
def cost_of(
    model: Arrays, values: np.ndarray, yields: np.ndarray, counts: np.ndarray, auxiliary: np.ndarray
) -> float:
    """Return the cost of `values`, whose bins' `yields` are known already."""
    cost = 0.0
    for place in range(model.bins):
        cost += _poisson_cost(yields[place], counts[place])
    for parameter in range(len(values)):
        value, measured = values[parameter], auxiliary[parameter]
        if model.auxiliary_rates[parameter] > 0:
            cost += _poisson_cost(model.auxiliary_rates[parameter] * value, measured)
        else:
            cost += model.precisions[parameter] * (value - measured) ** 2 / 2
    return cost


@entry_point
def costs_of(
    model: Arrays, values: np.ndarray, counts: np.ndarray, auxiliary: np.ndarray
) -> np.ndarray:
    """Return the cost of the same `values` on each row of `counts` and `auxiliary`."""
    yields, costs = expected_yields(model, values)[0], np.zeros(len(counts))
    for row in range(len(counts)):
        costs[row] = cost_of(model, values, yields, counts[row], auxiliary[row])
    return costs


@compiled
def residuals_of(yields: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the derivative of the cost by each bin's yield."""
    residuals = np.zeros(len(yields))
    for place in range(len(yields)):
        residuals[place] = 1 - counts[place] / yields[place] if counts[place] > 0 else 1.0
    return residuals


@compiled
def add_scaled(target: np.ndarray, source: np.ndarray, factor: float, start: int) -> None:
    """Add `factor` times `source` to `target`, from the position `start` on."""
    for place in range(np.uint64(start), np.uint64(len(target))):  # unsigned, so that it vectorises
        target[place] += factor * source[place]


@entry_point
def cost_derivatives(
    model: Arrays,
    values: np.ndarray,
    counts: np.ndarray,
    auxiliary: np.ndarray,
    curvature_counts: np.ndarray,
    is_exact: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cost's gradient, and the upper triangle of its Hessian.

    Unless it `is_exact`, the Hessian is replaced by one that is never negative: it leaves out the
    second derivatives of the yields, and gives an empty bin its expected curvature.
    `curvature_counts` are the counts that set each bin's curvature, and are usually `counts`.
    """
    yields = expected_yields(model, values)[0]
    residuals = residuals_of(yields, counts)
    jacobian, hessian = yield_derivatives(
        model, values, residuals if is_exact else np.zeros(model.bins)
    )
    gradient = np.zeros(len(values))
    for place in range(model.bins):
        slopes = jacobian[place]
        weight = _poisson_curvature(yields[place], curvature_counts[place], is_exact)
        for parameter in range(len(values)):
            if slopes[parameter] != 0:
                gradient[parameter] += residuals[place] * slopes[parameter]
                add_scaled(hessian[parameter], slopes, weight * slopes[parameter], parameter)

    for parameter in range(len(values)):
        value, measured = values[parameter], auxiliary[parameter]
        rate = model.auxiliary_rates[parameter]
        if rate > 0:
            gradient[parameter] += rate - (measured / value if measured > 0 else 0.0)
            weight = _poisson_curvature(rate * value, measured, is_exact)
            hessian[parameter, parameter] += rate * rate * weight
        else:
            gradient[parameter] += model.precisions[parameter] * (value - measured)
            hessian[parameter, parameter] += model.precisions[parameter]
    return gradient, hessian


@compiled
def _poisson_curvature(expected: float, count: float, is_exact: bool) -> float:
    observed = count / (expected * expected) if count > 0 else 0.0
    return observed if is_exact else max(observed, 1 / max(expected, _FEW_EVENTS))
