"""Routers: each places an event on a map, where the nearest stored point names its cluster."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import type_of_target

from sigsift.errors import InputError, suggest
from sigsift.estimator import Seed, Transformer, in_chunks, resolve_seed
from sigsift.features.scaling import WeightedScaler
from sigsift.federation.clustering import outline, search_clusters
from sigsift.federation.graph import fuzzy_graph
from sigsift.kinematics import Array, or_zero
from sigsift.networks.spec import Network, forward, split_bias
from sigsift.stats.weights import checked_weights, weight_bands
from sigsift.storage.objects import if_fitted, storable

logger = logging.getLogger(__name__)

MAX_CATEGORIES = 50
_ANCHORS = 200
_ROWS_AT_ONCE = 1024
_UNDEFINED_CATEGORY = -1e7
_INPUT_LIMIT = 1e12  # keeps an absurd input from overflowing float32 on its way through
_FITTED = ("n_features_in_", "anchors_", "anchor_clusters_")


class Router(Transformer):
    """`anchors_` are the stored points, sorted by `anchor_clusters_`, which count from 0."""

    def place(self, X: Array) -> Array:
        """Checked events on the map, by operations that an export can trace."""
        raise NotImplementedError

    @property
    def n_clusters_(self) -> int:
        return int(self.anchor_clusters_[-1]) + 1

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return positions on the map, of shape (events, dimensions)."""
        return in_chunks(self.place, self._inputs(X), _ROWS_AT_ONCE).astype(np.float32)

    def distances(self, X: ArrayLike) -> np.ndarray:
        """Return the distance from each event to the nearest stored point of each cluster: (events, clusters)."""
        return in_chunks(self.cluster_distances, self._inputs(X), _ROWS_AT_ONCE)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each event's cluster. Training events and new ones go through this same function."""
        return self.distances(X).argmin(1)

    def cluster_distances(self, X: Array) -> Array:
        """`distances` of checked events, by operations that an export can trace."""
        points, columns = self.place(X).astype(np.float64), []
        norms = np.sum(np.square(points), axis=1, keepdims=True)
        lifted = np.concatenate([points, norms, norms * 0 + 1], axis=1).T
        for cluster in range(self.n_clusters_):
            anchors = self.anchors_[self.anchor_clusters_ == cluster]
            squares = (
                np.column_stack([-2 * anchors, np.ones(len(anchors)), np.square(anchors).sum(1)])
                @ lifted
            )
            columns.append(np.min(squares, axis=0, keepdims=True))
        return np.sqrt(np.maximum(np.concatenate(columns, axis=0).T, 0.0))

    def keep(self, clusters: np.ndarray) -> None:
        """Forget all other clusters, so that their events go to the nearest that is left."""
        kept = np.isin(self.anchor_clusters_, clusters)
        self._store(self.anchors_[kept], self.anchor_clusters_[kept])

    def _store(self, anchors: np.ndarray, clusters: np.ndarray) -> None:
        order = np.argsort(clusters, kind="stable")
        self.anchors_: np.ndarray = anchors[order].astype(float)
        self.anchor_clusters_: np.ndarray = np.unique(clusters[order], return_inverse=True)[1]


@storable(
    "UMAPRouter",
    fitted=(*_FITTED, "scaler_", "limit_", "network_", "layers_", "clustering_"),
    upgrades=[if_fitted(lambda state: state | {"limit_": 1e12})],
)
@dataclass(eq=False, repr=False, kw_only=True)
class UMAPRouter(Router):
    """A supervised parametric UMAP, and HDBSCAN on its output.

    Parameters
    ----------
    n_neighbors, min_dist, dimensions : UMAP's, with the paper's values as defaults.
    max_events : the size of the subsample that everything is fitted on.
    steps : of 256 edges each, to train the encoder.
    trials : of Optuna's search for HDBSCAN's parameters, which `clustering_` holds.
    standardise : scale the features first. Turn it off for pixels in [0, 1].
    """

    n_neighbors: int = 50
    min_dist: float = 0.95
    dimensions: int = 2
    max_events: int = 5000
    steps: int = 1500
    trials: int = 12
    standardise: bool = True
    random_state: Seed = None

    def check(self) -> None:
        """Refuse settings that can't train."""
        self._demand_counts("dimensions", "steps", "trials")
        self._demand("n_neighbors", self.n_neighbors >= 2, "at least 2")
        self._demand("max_events", self.max_events >= 2, "at least 2")
        self._demand("min_dist", 0 <= self.min_dist <= 1, "between 0 and 1")

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """`y` supervises the graph; a real target does so in four bands."""
        from sigsift.federation.encoder import train_encoder

        self.check()
        X, seed = self._fit_inputs(X, ensure_min_samples=2), resolve_seed(self.random_state)
        check_consistent_length(X, y)
        rows = np.random.default_rng([seed, 5]).permutation(len(X))[: self.max_events]
        X, weights = X[rows], checked_weights(sample_weight, len(X))[rows]
        self.scaler_ = WeightedScaler().fit(X, sample_weight=weights) if self.standardise else None
        self.limit_ = _INPUT_LIMIT
        points = self._scaled(X)
        graph = fuzzy_graph(
            points, self.n_neighbors, None if y is None else _classes(np.asarray(y)[rows])
        )
        self.network_ = Network(X.shape[1], (100, 100, 100), self.dimensions, "relu", softmax=False)
        self.layers_ = train_encoder(self.network_, points, graph, self.min_dist, self.steps, seed)

        embedded = self.place(X)  # which sees no label, unlike the graph
        labels, self.clustering_ = search_clusters(embedded, self.trials, seed)
        if labels.max() < 0:
            logger.info("The router found no clusters, so one expert takes all events.")
            labels = np.zeros_like(labels)
        chosen = outline(embedded, labels, _ANCHORS)
        self._store(embedded[chosen], labels[chosen])
        return self

    def _scaled(self, X: Array) -> Array:
        inputs = or_zero(X) if self.scaler_ is None else self.scaler_.scaled(X)
        return np.minimum(np.maximum(inputs, -self.limit_), self.limit_).astype(np.float32)

    def place(self, X: Array) -> Array:
        # In float32, BLAS for AVX2 would round a row by its place among the others.
        return forward(self.network_, split_bias(self.layers_), self._scaled(X).astype(np.float64))


def _classes(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind == "f" and (type_of_target(y) == "continuous" or len(np.unique(y)) > 100):
        return weight_bands(y, np.zeros(len(y)), 4)
    return np.unique(y, return_inverse=True)[1]


@storable(
    "CategoryRouter",
    fitted=(*_FITTED, "column_", "undefined_"),
    upgrades=[if_fitted(lambda state: state | {"undefined_": -1e7})],
)
@dataclass(eq=False, repr=False)
class CategoryRouter(Router):
    """One cluster for each value of a column, given by position or, in a data frame, by name.

    Undefined is a value of its own, and a value never seen goes to the nearest that was.
    """

    column: int | str = 0

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Note the column's values."""
        X, names = self._fit_inputs(X), list(getattr(self, "feature_names_in_", ()))
        if self.column not in (*names, *range(X.shape[1])):
            raise InputError(
                f"There is no column {self.column!r}. {suggest(str(self.column), names or range(X.shape[1]))}"
            )
        self.column_ = names.index(self.column) if isinstance(self.column, str) else self.column
        self.undefined_ = _UNDEFINED_CATEGORY
        values = np.unique(self.place(X))
        if len(values) > MAX_CATEGORIES:
            raise InputError(
                f"The category column has {len(values):,} values, past the limit of {MAX_CATEGORIES}. "
                "Choose a column such as the number of jets."
            )
        self._store(values[:, None], np.arange(len(values)))
        return self

    def place(self, X: Array) -> Array:
        values = X[:, [self.column_]]
        return np.where(np.isnan(values), self.undefined_, values)

    def cluster_distances(self, X: Array) -> Array:
        return np.abs(self.place(X) - self.anchors_.T)
