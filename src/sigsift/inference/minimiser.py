"""Find the parameter values that fit some data best, and their covariance."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from sigsift.errors import FitError, listed
from sigsift.inference.kernels.descent import CONVERGED, IMPOSSIBLE, Problem
from sigsift.inference.kernels.search import lowest_minimum
from sigsift.inference.model import Data, Model

_SEARCH_EFFORT, _MOST_STARTS = 1500, 40  # random starts times parameters, and random starts
_DEGENERATE = 1e-10  # an eigenvalue of the Hessian, once its diagonal is scaled to 1


@dataclass(frozen=True)
class Minimum:
    """The fitted values, and -ln L there less that of the saturated model.

    The cost is infinite if no values can give the data.
    """

    values: np.ndarray
    cost: float


def problem_of(model: Model, data: Data, fixed: Mapping[int, float] | None = None) -> Problem:
    """Return what the compiled minimiser takes. `fixed` holds further parameters, by position."""
    lower = np.where(model.is_fixed, model.nominal, model.lower)
    upper = np.where(model.is_fixed, model.nominal, model.upper)
    for place, value in (fixed or {}).items():
        lower[place] = upper[place] = value
    return Problem(data.counts, data.auxiliary, lower, upper)


def minimise(
    model: Model,
    data: Data,
    start: np.ndarray | None = None,
    fixed: Mapping[int, float] | None = None,
) -> Minimum:
    """Return the lowest minimum of -ln L within the bounds, with no negative yield.

    Parameters
    ----------
    start
        Values near the minimum, such as those of a similar fit. Without them, or if the descent
        from them fails, the search is wider and also starts from random values. That finds the
        minima that products of parameters make, which the restarts of the descent may miss.
    fixed
        The values at which to hold some parameters, by their positions.

    Raises
    ------
    FitError
        If the descent doesn't converge.
    """
    problem = problem_of(model, data, fixed)

    def descent_from(values: np.ndarray) -> tuple[Minimum, int]:
        values = values.copy()
        cost, status = lowest_minimum(model.arrays, problem, values)
        return Minimum(values, cost), status

    attempts = [] if start is None else [descent_from(start)]
    if start is None or attempts[0][1] != CONVERGED:
        attempts += map(descent_from, _spread_starts(model))

    # A descent that hasn't converged only counts if it went clearly lower than all that have.
    best, status = min(attempts, key=lambda pair: pair[0].cost + 1e-4 * (pair[1] != CONVERGED))
    if status not in (CONVERGED, IMPOSSIBLE):
        raise FitError(f"it found no minimum, and {_steepest(model, data, problem, best)}")
    return best


def _spread_starts(model: Model) -> Iterator[np.ndarray]:
    """Yield the nominal values with and without the signal, and then seeded random ones."""
    yield model.nominal
    yield model.with_strength(0)
    is_interpolated, rng = model.arrays.is_interpolated, np.random.default_rng(0)
    is_free_factor = ~model.has_prior
    count = np.clip(_SEARCH_EFFORT // len(model.names), 2, _MOST_STARTS)
    for _ in range(count if is_interpolated.any() else 0):
        values = model.nominal + is_interpolated * rng.normal(0, 1.2, len(model.names))
        values[is_free_factor] *= rng.lognormal(0, 1, is_free_factor.sum())
        yield values


def _steepest(model: Model, data: Data, problem: Problem, stop: Minimum) -> str:
    gradient, hessian = model.derivatives(stop.values, data, is_exact=False)
    is_free = (problem.lower < stop.values) & (stop.values < problem.upper)
    place = np.argmax(is_free * gradient**2 / (np.diag(hessian) + 1e-300))
    return (
        f"stopped with the likelihood still rising along {model.names[place]}, at "
        f"{stop.values[place]:.3g}. Check that parameter's modifiers"
    )


def covariance(model: Model, data: Data, values: np.ndarray, has_signal: bool = True) -> np.ndarray:
    """Return the inverse of the Hessian of -ln L at a minimum.

    A minimum on a bound, or at a yield of 0, may have a Hessian that isn't positive. The expected
    curvature then stands in. A parameter has a variance of 0 if it is fixed, or if the data
    don't determine it. Unless the fit `has_signal`, the strengths are among the fixed.

    Raises
    ------
    FitError
        If the data don't determine the signal strength.
    """
    is_free = ~model.is_fixed
    is_free[model.strengths] &= has_signal
    free = np.flatnonzero(is_free)
    hessians = [
        model.derivatives(values, data, is_exact)[1][np.ix_(free, free)]
        for is_exact in (True, False)
    ]
    has_no_effect = np.diag(hessians[1]) < 1e-60
    for hessian in hessians:
        scales = np.sqrt(np.abs(np.diag(hessian))).clip(1e-20)
        curvatures, directions = np.linalg.eigh(hessian / np.outer(scales, scales))
        is_flat = curvatures < _DEGENERATE
        if is_flat.sum() == has_no_effect.sum():
            break

    undetermined = free[np.linalg.norm(directions[:, is_flat], axis=1) > 1e-3]
    if np.isin(model.strengths, undetermined).any():
        names = listed(model.names[place] for place in undetermined)
        raise FitError(f"its bins can't determine {names}. Add bins or a control region")
    curved = directions[:, ~is_flat] / scales[:, None]
    result = np.zeros((len(values), len(values)))
    result[np.ix_(free, free)] = curved / curvatures[~is_flat] @ curved.T
    result[undetermined] = result[:, undetermined] = 0
    return result
