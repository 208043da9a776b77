"""How well a model describes some data, against the saturated model that expects exactly them."""

import numpy as np
from scipy import special

from sigsift.inference.ensembles import Toys
from sigsift.inference.kernels.search import lowest_minimum
from sigsift.inference.minimiser import Minimum, problem_of
from sigsift.inference.model import Data, Model
from sigsift.tasks.runners import gather

_FEW_EVENTS = 5  # in a bin, below which its deviance isn't χ² distributed
_MOST_TOYS, _TOYS_IN_A_TASK = 400, 50
_TIE = 1e-5


def degrees_of_freedom(model: Model, data: Data, covariance: np.ndarray) -> int:
    """Return the number of filled bins, less that of the free factors which they determine."""
    free_factors = np.sum(~model.has_prior & (np.diag(covariance) > 0))
    return int(np.sum((model.yields(model.nominal) > 0) | (data.counts > 0)) - free_factors)


def goodness(
    model: Model, data: Data, best: Minimum, covariance: np.ndarray, toys: Toys | None
) -> float | None:
    """Return the p-value of a fit: by Wilks's theorem, or by `toys` if a bin expects few events.

    A parameter that the fit has held, such as the strength of a control fit, must be fixed in `model`.
    """
    if (degrees := degrees_of_freedom(model, data, covariance)) < 1:
        return None
    # A parameter that is fixed away from its prior's centre adds a constant that is no misfit.
    displaced = model.is_fixed * model.arrays.precisions * (best.values - data.auxiliary) ** 2
    cost, yields = max(best.cost - displaced.sum() / 2, 0.0), model.yields(best.values)
    if toys is None or not ((yields > 0) & (yields < _FEW_EVENTS)).any():
        return float(special.chdtrc(degrees, 2 * cost))
    firsts = range(0, min(toys.count, _MOST_TOYS), _TOYS_IN_A_TASK)
    costs = np.concatenate(gather(toys.runner, fit_toys, (model, best.values, toys.seed), firsts))
    return float((1 + np.sum(costs >= cost - _TIE)) / (1 + len(costs)))


def fit_toys(shared: tuple[Model, np.ndarray, int], first: int) -> np.ndarray:
    """Return the least cost of each pseudo-experiment of one batch."""
    model, truth, seed = shared
    drawn = model.pseudo_data(truth, _TOYS_IN_A_TASK, np.random.default_rng([seed, first]))
    problems = (problem_of(model, Data(*toy)) for toy in zip(*drawn, strict=True))
    return np.array(
        [lowest_minimum(model.arrays, problem, truth.copy())[0] for problem in problems]
    )
