"""Newton's method for the nearest minimum, within the bounds and with no negative yield."""

import math
from typing import NamedTuple

import numpy as np

from sigsift.inference.kernels.likelihood import add_scaled, cost_derivatives, cost_of
from sigsift.inference.kernels.yields import Arrays, expected_yields, yield_derivatives
from sigsift.tasks.compiling import compiled

CONVERGED, NOT_CONVERGED, IMPOSSIBLE, _BLOCKED = range(4)

_MOST_STEPS = 400
_MOST_HALVINGS = 40
_MOST_BLOCKED_STEPS = 2
_TOLERANCE = 1e-5  # of the predicted decrease, before a last step that about squares it
_FLAT = 1e-12  # a pivot this small, relative to its diagonal entry, is 0 but for rounding
_PSEUDO_COUNTS = (1e-1, 1e-3, 1e-5, 1e-7)


class Problem(NamedTuple):
    """The data to fit, and each parameter's range. Equal bounds hold a parameter fixed."""

    counts: np.ndarray
    auxiliary: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@compiled
def local_minimum(
    model: Arrays, problem: Problem, values: np.ndarray
) -> tuple[float, int, np.ndarray]:
    """Move `values` to the nearest minimum, and return its cost, a status, and the fitted counts.

    Nothing in the likelihood keeps the yield of an empty bin from falling below zero. Where the
    descent runs into that wall, each empty bin gets a pseudo-count, whose logarithm is a barrier,
    and the pseudo-count is lowered step by step. The fitted counts include it.
    """
    for parameter in range(len(values)):
        values[parameter] = _clipped(values[parameter], problem, parameter)
    counts = problem.counts
    if _cost_at(model, problem, values) == math.inf:
        _raise_yields(model, problem, values)
        if _cost_at(model, problem, values) == math.inf:
            return math.inf, IMPOSSIBLE, counts

    status = _descend(model, problem, values, counts, counts)
    if status == _BLOCKED:
        _raise_yields(model, problem, values)
        yields = expected_yields(model, values)[0]
        for stage in range(len(_PSEUDO_COUNTS)):
            # With the last stage's curvature, the first step follows the path of the minima. In
            # the first stage, the expected curvature takes a yield straight to its pseudo-count.
            padded, earlier = problem.counts.copy(), counts.copy()
            for place in range(model.bins):
                if yields[place] > 0 and padded[place] < _PSEUDO_COUNTS[stage]:
                    padded[place] = _PSEUDO_COUNTS[stage]
                    earlier[place] = counts[place] if stage else min(padded[place], yields[place])
            status, counts = _descend(model, problem, values, padded, earlier), padded
    status = CONVERGED if status == CONVERGED else NOT_CONVERGED
    return _cost_at(model, problem, values), status, counts


@compiled
def _clipped(value: float, problem: Problem, parameter: int) -> float:
    return min(max(value, problem.lower[parameter]), problem.upper[parameter])


@compiled
def _cost_at(model: Arrays, problem: Problem, values: np.ndarray) -> float:
    yields = expected_yields(model, values)[0]
    return cost_of(model, values, yields, problem.counts, problem.auxiliary)


@compiled
def _raise_yields(model: Arrays, problem: Problem, values: np.ndarray) -> None:
    """Move `values` until each bin that they can change has a positive yield, if that is possible.

    Each turn lifts one bin, by the shortest step in units of the priors' widths.
    """
    for turn in range(100):
        yields = expected_yields(model, values)[0]
        jacobian = yield_derivatives(model, values, np.zeros(model.bins))[0]
        has_moved = False
        for place in range(model.bins):
            if has_moved or yields[place] > 0:
                continue
            direction, rise = np.zeros(len(values)), 0.0
            for parameter in range(len(values)):
                slope = jacobian[place, parameter]
                bound = problem.upper[parameter] if slope > 0 else problem.lower[parameter]
                if values[parameter] != bound and abs(slope) > 1e-30:
                    precision = model.precisions[parameter] + model.auxiliary_rates[parameter]
                    direction[parameter] = slope / (precision if precision > 0 else 1.0)
                    rise += slope * direction[parameter]
            if rise > 0:
                # The margin shrinks, in case that two bins leave little room between them.
                wanted = 0.01 * 0.9**turn - yields[place]
                for parameter in range(len(values)):
                    moved = values[parameter] + direction[parameter] * wanted / rise
                    values[parameter] = _clipped(moved, problem, parameter)
                has_moved = True
        if not has_moved:
            return


@compiled
def _descend(
    model: Arrays,
    problem: Problem,
    values: np.ndarray,
    counts: np.ndarray,
    first_curvature_counts: np.ndarray,
) -> int:
    """Take Newton steps on these `counts` until one gains next to nothing, and return a status."""
    auxiliary, tolerance = problem.auxiliary, _tolerance(model, problem, counts)
    cost = cost_of(model, values, expected_yields(model, values)[0], counts, auxiliary)
    curvature_counts, blocked_steps, is_exact = first_curvature_counts, 0, True
    trial = values.copy()
    for iteration in range(_MOST_STEPS):
        gradient, hessian = cost_derivatives(
            model, values, counts, auxiliary, curvature_counts, is_exact
        )
        step, decrease, is_positive = _newton_step(problem, values, gradient, hessian, is_exact)
        if is_exact and not (is_positive or decrease > _TOLERANCE):
            is_exact = False
            continue
        is_final = iteration > 0 or curvature_counts is counts
        is_final &= decrease < (tolerance if is_exact else tolerance / 1000)
        curvature_counts = counts

        has_improved, is_blocked, share = False, False, 1.0
        for _ in range(1 if is_final else _MOST_HALVINGS):
            for parameter in range(len(values)):
                moved = values[parameter] + share * step[parameter]
                trial[parameter] = _clipped(moved, problem, parameter)
            yields = expected_yields(model, trial)[0]
            trial_cost = cost_of(model, trial, yields, counts, auxiliary)
            if trial_cost <= cost - 1e-4 * share * decrease:
                has_improved, cost = True, trial_cost
                for parameter in range(len(values)):
                    values[parameter] = trial[parameter]
                break
            for place in range(model.bins):
                is_blocked |= yields[place] < 0 and counts[place] < _PSEUDO_COUNTS[-1]
            share /= 2

        blocked_steps += is_blocked
        if is_blocked and (blocked_steps > _MOST_BLOCKED_STEPS or not has_improved):
            return _BLOCKED
        if is_final:
            return CONVERGED
        if not (has_improved or is_exact):  # rounding hides what is left to gain
            return CONVERGED if decrease < _TOLERANCE else NOT_CONVERGED
        is_exact = not is_exact or (has_improved and (is_positive or share > 0.05))
    return NOT_CONVERGED


@compiled
def _tolerance(model: Arrays, problem: Problem, counts: np.ndarray) -> float:
    """Near a yield of 0, a step predicts no more gain than that bin's count, however far it is."""
    tolerance = _TOLERANCE
    for count in counts:
        if count > 0:
            tolerance = min(tolerance, count / 10)
    for parameter in range(len(problem.auxiliary)):
        if model.auxiliary_rates[parameter] > 0 and problem.auxiliary[parameter] > 0:
            tolerance = min(tolerance, problem.auxiliary[parameter] / 10)
    return max(tolerance, 1e-9)


@compiled
def _newton_step(
    problem: Problem, values: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, is_exact: bool
) -> tuple[np.ndarray, float, bool]:
    """Return the Newton step, twice the decrease that it predicts, and if the Hessian is positive.

    A parameter that is pushed against a nearby bound steps onto it, apart from the others
    (Bertsekas, SIAM J. Control Optim. 20, 221). The rest are solved for by an LDLᵀ factorisation,
    which overwrites `hessian` and `gradient`. A negative curvature is taken as positive, so that
    the step still leads down. Along a flat direction there is no step; an exact Hessian that has
    one gives none at all, since the cost may still fall there.
    """
    count = len(values)
    step, diagonal, is_solved = np.zeros(count), np.zeros(count), np.zeros(count, np.bool_)
    decrease, is_positive = 0.0, True
    for row in range(count):
        diagonal[row] = hessian[row, row]
        bound = problem.lower[row] if gradient[row] > 0 else problem.upper[row]
        distance = bound - values[row]
        has_no_effect = abs(gradient[row]) < 1e-40 and abs(diagonal[row]) < 1e-40
        if problem.lower[row] == problem.upper[row] or has_no_effect:
            continue
        gain = -gradient[row] * distance
        if gain < 1e-3 and abs(distance) * diagonal[row] <= abs(gradient[row]):
            step[row] = distance
            decrease += gain
        else:
            is_solved[row] = True

    for row in range(count):
        pivot = abs(hessian[row, row])
        if is_solved[row] and not _FLAT * abs(diagonal[row]) < pivot < math.inf:
            if is_exact:
                return step, 0.0, False
            is_solved[row] = False
        if not is_solved[row]:
            continue
        is_positive &= hessian[row, row] > 0
        hessian[row, row] = pivot
        decrease += gradient[row] ** 2 / pivot
        for later in range(row + 1, count):
            if hessian[row, later] != 0 and is_solved[later]:
                factor = -hessian[row, later] / pivot
                add_scaled(hessian[later], hessian[row], factor, later)
                gradient[later] += factor * gradient[row]

    solution = np.zeros(count)
    for row in range(count - 1, -1, -1):
        if is_solved[row]:
            total = gradient[row]
            for later in range(row + 1, count):
                total += hessian[row, later] * solution[later]
            solution[row] = step[row] = -total / hessian[row, row]
    return step, decrease, is_positive
