"""One classifier for signals at any value of their parameters (Baldi and others, arXiv:1601.07913)."""

from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sigsift.estimator import (
    Estimator,
    Seed,
    child_seed,
    fit_weighted,
    fresh,
    probabilities,
    resolve_seed,
)
from sigsift.features.parameters import ParameterFeatures
from sigsift.stats.candidates import event_numbers
from sigsift.stats.splits import checked_groups
from sigsift.stats.weights import checked_weights, renormalise, unit_mean
from sigsift.storage.objects import storable

_FEW_BACKGROUNDS = 10_000  # rows, below which their copies cost next to nothing


@storable(
    "Parametrised",
    fitted=("n_features_in_", "features_", "estimator_", "trained_"),
    upgrades=[lambda state: state | {"backgrounds": 1}],
)
@dataclass(eq=False, repr=False)
class Parametrised(Estimator):
    """Fits `estimator` with the parameters as inputs, and scores at each of `points`.

    In `fit`, the first classes are the `backgrounds`, and one follows for the signal at each point.
    All points that have events weigh the same. Its outputs are the backgrounds and the signal, for
    each point in turn.
    """

    estimator: Any = None
    points: Any = ()
    _: KW_ONLY
    backgrounds: int = 1
    random_state: Seed = None

    @property
    def classes_(self) -> np.ndarray:
        return np.arange((self.backgrounds + 1) * len(self.points))

    def at(self, points: Sequence[Sequence[float]]) -> Self:
        """Return the same fitted model, scoring at other points."""
        other = copy(self)
        other.points = [tuple(point) for point in points]
        return other

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Each background event takes values that the signal has, or those would tell it apart."""
        X, y = self._fit_inputs(X, y)
        weights, seed = checked_weights(sample_weight, len(X)), resolve_seed(self.random_state)
        events = event_numbers(len(X), checked_groups(groups, len(X)))
        is_background, classes = y < self.backgrounds, self.backgrounds + 1
        present = np.unique(y[~is_background & (weights > 0)])
        self.trained_ = [tuple(self.points[number - self.backgrounds]) for number in present]
        signal, background = np.flatnonzero(np.isin(y, present)), np.flatnonzero(is_background)

        wanted = max(2 * len(signal), _FEW_BACKGROUNDS) / len(background)
        copies = int(np.clip(round(wanted), 1, len(present)))
        first = np.random.default_rng([seed, 6]).integers(len(present), size=events.max() + 1)
        steps = np.arange(copies)[:, None] * len(present) // copies
        drawn = (first[events[background]] + steps).ravel() % len(present)
        rows = np.append(signal, np.tile(background, copies))
        places = np.append(np.searchsorted(present, y[signal]), drawn)
        labels = np.minimum(y[rows], self.backgrounds).astype(np.int16)
        values, cells = np.array(self.trained_)[places], classes * places + labels
        weights = unit_mean(renormalise(weights[rows], cells, np.ones(classes * len(present))))

        self.features_ = ParameterFeatures.of(X[signal], values[: len(signal)])
        self.estimator_ = fit_weighted(
            fresh(self.estimator, child_seed(seed, "estimator")),
            self.features_(X[rows], values), labels, weights, events[rows],
        )  # fmt: skip
        return self

    def inputs_at(self, X: np.ndarray, point: Sequence[float]) -> np.ndarray:
        """Return what `estimator_` takes. A parameter is rounded to float32, as in an export."""
        return self.features_(X, np.tile(np.array(point, np.float32), (len(X), 1)))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return probabilities of shape (events, classes × points)."""
        X, classes = self._inputs(X), self.backgrounds + 1
        return np.hstack(
            [probabilities(self.estimator_, self.inputs_at(X, p), classes) for p in self.points]
        )
