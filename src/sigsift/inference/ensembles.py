"""Distributions of a test statistic, from pseudo-experiments that serve several hypotheses at once.

The experiments are drawn from a mixture of the hypotheses, and weighted by the ratio of each
hypothesis's probability to the mixture's. That is importance sampling: it reaches far into a
hypothesis's tail, as long as another one puts experiments there. If the model has few possible
outcomes, all of them are listed with their probabilities instead, and the result is exact.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from scipy import special

from sigsift.analysis.fit import DEFAULT_TOYS
from sigsift.errors import FitError
from sigsift.inference.kernels.search import likelihood_ratios
from sigsift.inference.minimiser import problem_of
from sigsift.inference.model import Data, Model, saturated_nll
from sigsift.inference.profile import Profile
from sigsift.tasks.runners import LocalRunner, Runner, gather

Statistic = Literal["q_0", "q_tilde", "t"]

_TASK_SIZE = 20_000  # experiments times parameters
_MOST_OUTCOMES = 20_000  # that are listed
_TIE = 2e-5  # statistics this close are equal but for the minimiser's tolerance
_TOLERATED_FAILURES = 0.005
_RESAMPLES = 40


@dataclass(frozen=True)
class Toys:
    """How many pseudo-experiments each result draws, their seed, and what runs their fits."""

    count: int = DEFAULT_TOYS
    seed: int = 0
    runner: Runner = field(default_factory=LocalRunner)


@dataclass(frozen=True)
class Ensemble:
    """Weighted experiments, sorted for each tested strength by falling statistic.

    `statistics` and `orders` have the shape (tested, experiments), and `log_weights` the shape
    (hypotheses, experiments). `observed` is the statistic of the data at each tested strength.
    """

    statistics: np.ndarray
    orders: np.ndarray
    log_weights: np.ndarray
    observed: np.ndarray
    is_exact: bool

    def log_p_values(self, test: int, hypothesis: int, thresholds: np.ndarray) -> np.ndarray:
        """Return ln P(statistic ≥ threshold) of one test under one hypothesis."""
        running = np.logaddexp.accumulate(self.log_weights[hypothesis, self.orders[test]])
        counts = np.searchsorted(-self.statistics[test], _TIE - thresholds, side="right")
        return np.append(-np.inf, running)[counts] - running[-1]

    def exceeded(self, test: int, hypothesis: int, probabilities: np.ndarray) -> np.ndarray:
        """Return the highest statistics that a hypothesis reaches with these probabilities."""
        log_weights = self.log_weights[hypothesis, self.orders[test]]
        running = np.cumsum(np.exp(log_weights - log_weights.max()))
        return self.statistics[test, np.searchsorted(running, probabilities * running[-1])]

    def errors(self, estimate: Callable[[Self], np.ndarray]) -> np.ndarray:
        """Return the standard errors of some estimates, by a bootstrap of the experiments."""
        if self.is_exact:
            return np.zeros_like(estimate(self))
        rng, estimates = np.random.default_rng(0), []
        for _ in range(_RESAMPLES):
            repeats = rng.exponential(size=self.log_weights.shape[1])
            estimates.append(
                estimate(replace(self, log_weights=self.log_weights + np.log(repeats)))
            )
        return np.ma.masked_invalid(estimates).std(axis=0).filled(np.nan)


@dataclass(frozen=True)
class _Job:
    """What all tasks of one ensemble share."""

    model: Model
    statistic: Statistic
    tested: np.ndarray
    hypotheses: Sequence[np.ndarray]
    seed: int


def outcome_counts(model: Model, hypotheses: Sequence[np.ndarray]) -> list[int] | None:
    """Return how many counts each bin can have, if all outcomes are few enough to list."""
    if model.has_random_nuisances:
        return None
    largest = np.max([model.yields(values) for values in hypotheses], axis=0).clip(0)
    counts = [math.ceil(most + 7 * math.sqrt(most)) + 6 for most in largest]
    return counts if math.prod(counts) <= _MOST_OUTCOMES else None


def simulate(
    profile: Profile,
    statistic: Statistic,
    tested: np.ndarray,
    hypotheses: Sequence[np.ndarray],
    toys: Toys,
    shares: Sequence[float] | None = None,
) -> Ensemble:
    """Draw experiments, and fit each at the rising `tested` strengths.

    `hypotheses` are values of all parameters, and `shares` say how the experiments are divided
    among them; by default evenly. The result doesn't depend on the runner.
    """
    model = profile.model
    job = _Job(model, statistic, tested, hypotheses, toys.seed)
    observed = _statistics(job, profile.data, profile.best.values)[0][0]
    batch = int(np.clip(_TASK_SIZE // len(model.names), 20, 1000))
    if sizes := outcome_counts(model, hypotheses):
        counts = np.indices(sizes, float).reshape(len(sizes), -1).T.copy()
        parts = np.array_split(counts, math.ceil(len(counts) / batch))
        results = gather(toys.runner, fit_outcomes, job, parts)
        log_density = saturated_nll(counts)
    else:
        wanted = np.ones(len(hypotheses)) if shares is None else np.array(shares)
        drawn = np.ceil(toys.count * wanted / wanted.sum()).astype(int)
        batches = [
            (hypothesis, first, min(batch, count - first))
            for hypothesis, count in enumerate(drawn.tolist())
            for first in range(0, count, batch)
        ]
        results = gather(toys.runner, fit_toys, job, batches)

    by_task, costs_by_task, failures = zip(*results, strict=True)
    statistics, costs = np.vstack(by_task).T, np.hstack(costs_by_task)
    if sum(failures) > _TOLERATED_FAILURES * costs.shape[1]:
        raise FitError(f"{sum(failures)} of {costs.shape[1]} pseudo-experiments couldn't be fitted")
    if not sizes:
        log_density = special.logsumexp(-costs, axis=0, b=drawn[:, None])
    orders = np.argsort(-statistics, axis=1, kind="stable")
    statistics = np.take_along_axis(statistics, orders, axis=1)
    return Ensemble(statistics, orders, -costs - log_density, observed, bool(sizes))


def fit_toys(job: _Job, batch: tuple[int, int, int]) -> tuple[np.ndarray, np.ndarray, int]:
    """Draw and fit one batch, which is a hypothesis, the number of its first toy, and a count."""
    hypothesis, first, count = batch
    truth = job.hypotheses[hypothesis]
    data = job.model.pseudo_data(truth, count, np.random.default_rng([job.seed, hypothesis, first]))
    statistics, failures = _statistics(job, data, truth)
    return statistics, _costs(job, data), failures


def fit_outcomes(job: _Job, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Fit some of the listed outcomes."""
    data = Data(counts, np.tile(job.model.observed.auxiliary, (len(counts), 1)))
    statistics, failures = _statistics(job, data, job.hypotheses[0])
    return statistics, _costs(job, data), failures


def _costs(job: _Job, data: Data) -> np.ndarray:
    return np.array([job.model.costs(values, data) for values in job.hypotheses])


def _statistics(job: _Job, data: Data, start: np.ndarray) -> tuple[np.ndarray, int]:
    model = job.model
    problems = problem_of(model, Data(*map(np.atleast_2d, data)))
    if job.statistic != "t":
        problems.lower[model.strength] = 0.0
    is_one_sided = job.statistic == "q_tilde"
    return likelihood_ratios(
        model.arrays, problems, start, model.strength, job.tested, is_one_sided
    )
