"""A calibrated blend, whose weights are learned inside the events that it is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator

from sigsift.estimator import Matrix, child_seed, default_config, fit_weighted, fresh, probabilities
from sigsift.stats.splits import groups_of, stratified_folds
from sigsift.stats.weights import weight_bands
from sigsift.storage.objects import storable
from sigsift.tasks import progress

LEAST_PROBABILITY = 1e-7
_SLICES = 20
_PRIOR_DEVIATION = 0.06  # of each blend weight, about its expected value
_WINNER_ODDS = 0.05  # that a given ingredient is better alone than the expected blend


@dataclass(frozen=True)
class Ingredient:
    """`count` copies of `estimator`, which share the output of one transformer, if any."""

    name: str
    transformer: BaseEstimator | None
    estimator: BaseEstimator
    count: int
    share: float  # the blend weight expected of it
    cost: float = 1.0  # of a copy's training beside the others', for the time left


@storable("Part", upgrades=[lambda state: state | {"least_probability": 1e-7}])
@dataclass(frozen=True)
class Part:
    """A fitted ingredient with its blend weight."""

    name: str
    transformer: BaseEstimator | None
    estimators: list[BaseEstimator]
    weight: float
    least_probability: float


def log_probabilities(
    estimator: BaseEstimator, inputs: np.ndarray, classes: int, least: float
) -> np.ndarray:
    """Return what a blend adds up."""
    return np.log(np.maximum(probabilities(estimator, inputs, classes), least))


@default_config
def fit_blend(
    ingredients: Sequence[Ingredient],
    X: Matrix,
    y: np.ndarray,
    weights: np.ndarray,
    seed: int,
    groups: np.ndarray | None = None,
) -> list[Part]:
    """Each of an ingredient's first few copies leaves out another twentieth of the events.

    Those give honest outputs to learn the weights on. At least half of the copies, but for a
    single one, train on all events.
    """
    classes, total = int(y.max()) + 1, sum(item.count * item.cost for item in ingredients)
    slices = _slices(y, weights, seed, np.arange(len(y)) if groups is None else groups)
    held = np.zeros((len(ingredients), len(y), classes), np.float32)
    fitted, done, judged = [], 0.0, min(_SLICES, *(-(-item.count // 2) for item in ingredients))
    for number, item in enumerate(ingredients):
        transformer = item.transformer and fresh(item.transformer, seed)
        inputs, estimators = transformer.fit_transform(X) if transformer else X, []
        for copy in range(item.count):
            is_learned = (slices != copy) | (copy >= judged)
            estimator = fresh(item.estimator, child_seed(seed, item.name, copy))
            with progress.portion(done / total, (done + item.cost) / total):
                fit_weighted(
                    estimator,
                    inputs[is_learned],
                    y[is_learned],
                    weights[is_learned],
                    groups_of(groups, is_learned),
                )
            estimators.append(estimator)
            done += item.cost
            if not is_learned.all():
                held[number, ~is_learned] = log_probabilities(
                    estimator, inputs[~is_learned], classes, LEAST_PROBABILITY
                )
        fitted.append((item.name, transformer, estimators))
    shared = (slices >= 0) & (slices < judged)
    expected = np.array([item.share for item in ingredients])
    learned = blend_weights(held[:, shared], y[shared], weights[shared], expected / expected.sum())
    return [
        Part(*part, weight, LEAST_PROBABILITY)
        for part, weight in zip(fitted, learned.tolist(), strict=True)
    ]


def _slices(y: np.ndarray, weights: np.ndarray, seed: int, groups: np.ndarray) -> np.ndarray:
    """Each row's twentieth, or -1 in the events of a rare class, which is needed whole."""
    slices = stratified_folds(weight_bands(weights, y), _SLICES, 0, seed, groups)
    for label in np.unique(y):
        events = np.unique(groups[y == label])
        if len(events) < 2 * _SLICES:
            slices[np.isin(groups, events)] = -1
    return slices


def blend_weights(
    margins: np.ndarray, y: np.ndarray, weights: np.ndarray, expected: np.ndarray
) -> np.ndarray:
    """Non-negative weights on margins of shape (parts, events, classes).

    Their sum is free, which calibrates the blend. The prior is a mixture: most likely they are
    near `expected`, or else one part wins alone. Each case has its most probable weights, and
    these are averaged by the cases' posterior odds. So few events leave them as expected.
    """
    if not weights.any():
        return expected
    # Scaled to add up to the effective number of events.
    evidence = weights * (weights.sum(dtype=float) / np.square(weights, dtype=float).sum())
    rows, margins = np.arange(len(y)), margins.astype(float)

    def cost(blend: np.ndarray, centre: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.tensordot(blend, margins, 1), axis=1)
        pull = (blend - centre) / _PRIOR_DEVIATION
        slopes = (margins * np.exp(logs)).sum(2) - margins[:, rows, y]
        value = pull @ pull / 2 - evidence @ logs[rows, y]
        return value, pull / _PRIOR_DEVIATION + slopes @ evidence

    bounds, centres = [(0, None)] * len(expected), [expected, *np.eye(len(expected))]
    cases = [minimize(cost, centre, (centre,), jac=True, bounds=bounds) for centre in centres]
    priors = np.log([1, *[_WINNER_ODDS] * len(expected)])
    return softmax(priors - [case.fun for case in cases]) @ [case.x for case in cases]


@default_config
def blended_margins(parts: Sequence[Part], X: Matrix, classes: int) -> np.ndarray:
    """Return the blend's margins, of shape (events, classes); their softmax is the blend's probabilities."""
    total = np.zeros((len(X), classes))
    for part in parts:
        inputs = part.transformer.transform(X) if part.transformer else X
        for estimator in part.estimators:
            logs = log_probabilities(estimator, inputs, classes, part.least_probability)
            total += part.weight / len(part.estimators) * logs
    return total
