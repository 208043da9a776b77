"""Over- and undersampling that carry weights, and a classifier that undoes their balance."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sklearn  # which imports `neighbors` when it is first used
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags

from sigsift.estimator import (
    Classifier,
    Estimator,
    Seed,
    child_seed,
    default_config,
    fit_weighted,
    fresh,
    probabilities,
    resolve_seed,
)
from sigsift.features.scaling import WeightedScaler, limits_of
from sigsift.stats.splits import checked_groups
from sigsift.stats.weights import checked_weights, renormalise
from sigsift.storage.objects import State, if_fitted, storable
from sigsift.trees import TreesClassifier

Sample = tuple[np.ndarray, np.ndarray, np.ndarray]

_RECURRING = 0.05  # a value that this share of a class has exactly is a category
_FITTED = ("n_features_in_", "sample_indices_")


@if_fitted
def _add_indices(state: State) -> State:
    """Version 1 didn't note where its rows came from."""
    return state | {"sample_indices_": None}


@dataclass(eq=False, repr=False, kw_only=True)
class _Resampler(Estimator):
    balance: bool = False
    random_state: Seed = None

    @default_config
    def fit_resample(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Sample:
        """New X, y and weights. Each class keeps its total weight, unless `balance` evens them.

        `sample_indices_` then holds, for each new row, the row that it came from.
        """
        X, y = self._fit_inputs(X, y)
        classes, codes = np.unique(y, return_inverse=True)
        weights = checked_weights(sample_weight, len(X))
        totals = np.bincount(codes, weights)
        self.sample_indices_ = np.arange(len(X))
        if len(classes) > 1:
            generator = np.random.default_rng(resolve_seed(self.random_state))
            X, self.sample_indices_, weights = self._resample(X, codes, weights, generator)
        codes = codes[self.sample_indices_]
        wanted = np.full(len(totals), totals.mean()) if self.balance else totals
        return X, classes[codes], renormalise(weights, codes, wanted)

    def _resample(
        self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, generator: np.random.Generator
    ) -> Sample:
        """The new rows, the row that each came from, and their weights."""
        return X, np.arange(len(X)), weights


@storable("Reweighter", fitted=_FITTED, upgrades=[_add_indices])
@dataclass(eq=False, repr=False, kw_only=True)
class Reweighter(_Resampler):
    """The control: the same events, with the same total weight in each class."""

    balance: bool = True


@storable("RWOSampler", fitted=_FITTED, upgrades=[_add_indices])
class RWOSampler(_Resampler):
    """Random-walk oversampling, until each class has as many events as the largest.

    A copy of a random event moves by N(0, 1) σ/√n in each continuous column, and shares its
    parent's weight. Undefined values stay, as do columns of whole numbers and values that
    recur, such as the zero jet momentum of events without jets.
    """

    def _resample(
        self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, generator: np.random.Generator
    ) -> Sample:
        counts, continuous = np.bincount(y), np.any(np.abs(X - np.round(X)) > 0, axis=0)
        parents, copies = [np.arange(len(X))], [X]
        for label in np.flatnonzero(counts < counts.max()):
            rows = np.flatnonzero(y == label)
            drawn = generator.integers(len(rows), size=counts.max() - len(rows))
            steps = (
                generator.normal(size=(len(drawn), X.shape[1]))
                * _step_sizes(X[rows])[drawn]
                * continuous
            )
            parents.append(rows[drawn])
            copies.append((X[rows[drawn]] + steps).astype(np.float32))
        family = np.concatenate(parents)
        return np.vstack(copies), family, (weights / np.bincount(family))[family]


def _step_sizes(X: np.ndarray) -> np.ndarray:
    sizes = np.zeros(X.shape, np.float32)
    for size, column in zip(sizes.T, X.T, strict=True):
        defined = ~np.isnan(column)
        if defined.any():
            _, which, counts = np.unique(column[defined], return_inverse=True, return_counts=True)
            moves = counts[which] <= max(_RECURRING * len(X), 1)
            deviation = np.clip(column[defined].astype(float), *limits_of(column)).std()
            size[defined] = moves * deviation / np.sqrt(len(X))
    return sizes


@storable("CNNTomekSampler", fitted=_FITTED, upgrades=[_add_indices])
class CNNTomekSampler(_Resampler):
    """Condenses the largest class by 1-NN, then drops its member of each Tomek link.

    Distances are between standardised events. A dropped event leaves its weight to the
    nearest kept event of its class, so the class's density stays where it was.
    """

    def _resample(
        self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, generator: np.random.Generator
    ) -> Sample:
        points, majority = WeightedScaler().fit_transform(X), y == np.bincount(y).argmax()
        kept = ~majority
        kept[
            _condensed(points, generator.permutation(np.flatnonzero(majority)), points[~majority])
        ] = True

        rows = np.flatnonzero(kept)
        partner = (
            sklearn.neighbors.NearestNeighbors(n_neighbors=1)
            .fit(points[rows])
            .kneighbors(return_distance=False)[:, 0]
        )
        linked = (
            majority[rows] & ~majority[rows[partner]] & (partner[partner] == np.arange(len(rows)))
        )
        if linked.sum() < majority[rows].sum():  # never the whole class
            kept[rows[linked]] = False

        heirs = np.arange(len(X))
        if not kept.all():
            left = np.flatnonzero(kept & majority)
            heirs[~kept] = left[_nearest(points[left], points[~kept])[1]]
        return X[kept], np.flatnonzero(kept), np.bincount(heirs, weights, len(X))[kept]


def _nearest(stored: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distances, positions = (
        sklearn.neighbors.NearestNeighbors(n_neighbors=1).fit(stored).kneighbors(queries)
    )
    return distances[:, 0], positions[:, 0]


def _condensed(points: np.ndarray, candidates: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The candidates that 1-NN needs in order to classify all of them correctly.

    Each round adds all misclassified events among a growing share of the candidates. With
    all of them at once, the first round would find nearly every one misclassified.
    """
    points = points[candidates]
    to_others, to_kept = _nearest(others, points)[0], np.full(len(points), np.inf)
    kept, visible = np.zeros(len(points), bool), 1
    while True:
        wrong = np.flatnonzero((~kept & (to_kept > to_others))[:visible])
        if not len(wrong) and visible >= len(points):
            break
        kept[wrong], visible = True, int(1.5 * visible) + 1
        open_ = ~kept & (to_kept > to_others)
        if len(wrong) and open_.any():
            to_kept[open_] = np.minimum(to_kept[open_], _nearest(points[wrong], points[open_])[0])
    return candidates[kept]


@storable("ResampledClassifier", fitted=("n_features_in_", "classes_", "correction_", "estimator_"))
@dataclass(eq=False, repr=False)
class ResampledClassifier(MetaEstimatorMixin, ClassifierMixin, Classifier):
    """Fits `estimator` after each of `resamplers`, and undoes any change in the classes' totals.

    So its probabilities stay on the scale of the events it was given, which experts need
    if one cut is to serve them all.
    """

    estimator: Any = None
    resamplers: Any = ()
    random_state: Seed = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.estimator is not None:
            tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Resample, and fit. A new row joins the group of the row that it came from."""
        X, y = self._fit_inputs(X, y)
        codes, weights, seed = (
            self._encode(y),
            checked_weights(sample_weight, len(X)),
            resolve_seed(self.random_state),
        )
        before, groups = np.bincount(codes, weights), checked_groups(groups, len(X))
        for resampler in self.resamplers:
            resampler = fresh(resampler, child_seed(seed, type(resampler).__name__))
            X, codes, weights = resampler.fit_resample(X, codes, weights)
            if groups is not None:
                groups = groups[resampler.sample_indices_]
        after = np.bincount(codes, weights)
        self.correction_ = np.divide(before, after, out=np.ones(len(after)), where=after > 0)
        estimator = fresh(TreesClassifier() if self.estimator is None else self.estimator, seed)
        self.estimator_ = fit_weighted(
            estimator, self._named(X), codes, weights / weights.mean(), groups
        )
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities of shape (events, classes)."""
        X = self._named(self._inputs(X))
        odds = probabilities(self.estimator_, X, len(self.classes_)) * self.correction_
        return odds / odds.sum(1, keepdims=True)
