"""How often the background alone gives as large an excess anywhere in a scan.

Every hypothesis has its own bins, which share their events with those of the others. A toy draws
one normal number for each bin, correlated as the bins' shared background is, and turns it into a
Poisson count by its quantile. So each hypothesis sees the very Poisson counts that its model expects.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from sigsift.inference.ensembles import Toys
from sigsift.inference.kernels.search import likelihood_ratios
from sigsift.inference.minimiser import problem_of
from sigsift.inference.model import Data, Model
from sigsift.inference.uncertainties import is_of_simulation
from sigsift.tasks.runners import gather

_MOST_TOYS, _TOYS_IN_A_TASK, _TASKS_AT_ONCE = 2000, 50, 8
_ENOUGH_EXCEEDING, _LEAST_EXCEEDING = 100, 10  # for an error of a tenth, and of a third
_TIE = 2e-5


@dataclass(frozen=True)
class _Scan:
    models: Sequence[Model]
    backgrounds: Sequence[np.ndarray]  # the values that fit the data without a signal
    root: np.ndarray  # of the correlation between all bins of all models
    seed: int


@dataclass(frozen=True)
class GlobalProbability:
    """Beyond the toys' reach it `is_bound`: the local p-value times the number of hypotheses."""

    p_value: float
    toys: int
    is_bound: bool


def global_probability(
    models: Sequence[Model],
    backgrounds: Sequence[np.ndarray],
    shared: np.ndarray,
    largest_q_0: float,
    local_p_value: float,
    toys: Toys,
) -> GlobalProbability:
    """Return the chance that any hypothesis reaches the `largest_q_0` of the data.

    `shared` has the background that each two bins have in common, with the bins of all models in a
    row. Toys are drawn until enough of them exceed the data (Besag and Clifford, Biometrika 78, 301).
    """
    bound, most = min(len(models) * local_p_value, 1.0), min(toys.count, _MOST_TOYS)
    if largest_q_0 == 0 or bound * most < _LEAST_EXCEEDING:
        return GlobalProbability(1.0 if largest_q_0 == 0 else bound, 0, largest_q_0 > 0)
    sizes = np.sqrt(np.diag(shared).clip(1e-300))
    variances, directions = np.linalg.eigh(shared / np.outer(sizes, sizes))
    scan = _Scan(models, backgrounds, directions * np.sqrt(variances.clip(0)), toys.seed)
    drawn = exceeding = 0
    while drawn < most and exceeding < _ENOUGH_EXCEEDING:
        firsts = range(drawn, min(drawn + _TASKS_AT_ONCE * _TOYS_IN_A_TASK, most), _TOYS_IN_A_TASK)
        largest = np.concatenate(gather(toys.runner, largest_statistics, scan, firsts))
        drawn, exceeding = (
            drawn + len(largest),
            exceeding + int(np.sum(largest >= largest_q_0 - _TIE)),
        )
    if exceeding < _LEAST_EXCEEDING:
        return GlobalProbability(bound, drawn, True)
    return GlobalProbability(max(exceeding / drawn, local_p_value), drawn, False)


def largest_statistics(scan: _Scan, first: int) -> np.ndarray:
    """Return the largest q₀ among the hypotheses, for each toy of one batch."""
    rng = np.random.default_rng([scan.seed, first])
    normals = rng.normal(size=(2, _TOYS_IN_A_TASK, len(scan.root))) @ scan.root.T
    ends = np.cumsum([model.arrays.bins for model in scan.models])
    quantiles = np.split(special.ndtr(normals).clip(1e-12, 1 - 1e-12), ends[:-1], axis=2)
    measured: dict[str, np.ndarray] = {}  # A systematic is measured once for all hypotheses.
    statistics = []
    for model, values, drawn in zip(scan.models, scan.backgrounds, quantiles, strict=True):
        of_data, of_simulation = drawn
        auxiliary = model.pseudo_data(values, _TOYS_IN_A_TASK, rng).auxiliary
        # The simulated events are shared as the data are, so their draws are put in that order.
        for number, parameter in _parameter_of_each_bin(model, values).items():
            order = of_simulation[:, number].argsort()
            auxiliary[order, parameter] = np.sort(auxiliary[:, parameter])
        for place in np.flatnonzero(model.arrays.is_interpolated & ~is_of_simulation(model)):
            shifts = measured.setdefault(model.names[place], auxiliary[:, place] - values[place])
            auxiliary[:, place] = values[place] + shifts
        counts = stats.poisson.ppf(of_data, model.yields(values).clip(1e-12))
        problems = problem_of(model, Data(counts, auxiliary))
        problems.lower[model.strength] = 0.0
        ratios, _ = likelihood_ratios(
            model.arrays, problems, values, model.strength, np.zeros(1), False
        )
        statistics.append(ratios[:, 0])
    return np.max(statistics, axis=0)


def _parameter_of_each_bin(model: Model, values: np.ndarray) -> dict[int, int]:
    """Return one parameter for the simulation's statistics, for each bin that has any."""
    nominal, found = model.yields(values), {}
    for place in np.flatnonzero(is_of_simulation(model) & ~model.arrays.is_interpolated).tolist():
        shifted = values.copy()
        shifted[place] += 1
        if (change := np.abs(model.yields(shifted) - nominal)).any():
            found[int(change.argmax())] = place
    return found
