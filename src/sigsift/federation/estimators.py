"""The Federation as scikit-learn estimators."""

import itertools
import logging
import time
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.utils import Tags, check_consistent_length, get_tags

from sigsift.errors import InputError, check_choice
from sigsift.estimator import (
    Classifier,
    Estimator,
    Matrix,
    Seed,
    child_seed,
    fresh,
    in_chunks,
    resolve_seed,
    take,
)
from sigsift.federation.experts import Expert, TrainingSet, can_train, fit_expert, nearness
from sigsift.federation.routers import Router, UMAPRouter
from sigsift.federation.streaming import load_cluster, load_sample
from sigsift.stats.cuts import curve_of
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance
from sigsift.stats.splits import checked_groups, held_out_share
from sigsift.stats.weights import checked_weights, renormalise, unit_mean
from sigsift.storage.disk_rows import DiskRows
from sigsift.storage.objects import State, if_fitted, storable
from sigsift.tasks import progress
from sigsift.tasks.runners import gather, inner_runner
from sigsift.trees import TreesClassifier, TreesRegressor

logger = logging.getLogger(__name__)

Validation = tuple[ArrayLike, ...]  # (X, y) or (X, y, weights)

VARIANTS = ("best", "paper", "soft", "corrected", "averaged")
LOCAL_SHARE = 1 / 3  # of the experts in "averaged"
_SOFTNESS = 2.0
_SCORED_AT_ONCE = 50_000
_FITTED = (
    "n_features_in_", "router_", "router_seconds_", "global_", "experts_", "search_", "mode_",
    "border_", "local_share_",
)  # fmt: skip


@if_fitted
def _add_mixing(state: State) -> State:
    """How version 1 mixed its experts."""
    mode, border = state["variant"], state["softness"]
    if mode == "best":
        boosts = isinstance(state["expert"], TreesClassifier | TreesRegressor | None)
        mode = "corrected" if boosts else "averaged"
    if border is None:
        border = 0.0 if mode == "paper" else 2.0
    return state | {"mode_": mode, "border_": border, "local_share_": 1 / 3}


@dataclass(eq=False, repr=False)
class _Federation(MetaEstimatorMixin, Estimator):
    expert: Any = None
    router: Any = None
    _: KW_ONLY
    variant: str = VARIANTS[0]
    softness: float | None = None
    min_events: int = 50
    search_neighbors: tuple[int, ...] = ()
    search_min_dist: tuple[float, ...] = ()
    n_jobs: int | None = None
    random_state: Seed = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.expert is not None:
            tags.input_tags.allow_nan = get_tags(self.expert).input_tags.allow_nan
        return tags

    def check(self) -> None:
        """Refuse settings that can't train."""
        check_choice("variant", self.variant, VARIANTS)
        self._demand_counts("min_events")
        self._demand("softness", self.softness is None or self.softness >= 0, "at least 0")
        if self.variant == "corrected" and not self._boosts:
            raise InputError(
                "Only plain boosted trees can start from a global model's margin. With another "
                "expert, or with resampling, use variant='averaged'."
            )
        if self.searches and not isinstance(self.router, UMAPRouter | None):
            raise InputError("Only a UMAP router has n_neighbors and min_dist to search.")
        for router in self._routers():
            if hasattr(router, "check"):
                router.check()

    @property
    def searches(self) -> bool:
        """Whether `fit` tries several routers."""
        return bool(self.search_neighbors or self.search_min_dist)

    @property
    def classes_count(self) -> int | None:
        return len(self.classes_) if hasattr(self, "classes_") else None

    @property
    def _boosts(self) -> bool:
        return isinstance(self.expert, TreesClassifier | TreesRegressor | None)

    @property
    def mode(self) -> str:
        """The variant, with "best" spelled out, for training. Prediction goes by `mode_`."""
        if self.variant != "best":
            return self.variant
        return "corrected" if self._boosts else "averaged"

    @property
    def border(self) -> float:
        """The width of the soft borders, on the router's map. Prediction goes by `border_`."""
        if self.softness is not None:
            return self.softness
        return 0.0 if self.variant == "paper" else _SOFTNESS

    def _routers(self) -> list[Router]:
        router = UMAPRouter() if self.router is None else self.router
        if not self.searches:
            return [router]
        grid = itertools.product(
            self.search_neighbors or [router.n_neighbors], self.search_min_dist or [router.min_dist]
        )
        return [clone(router).set_params(n_neighbors=n, min_dist=d) for n, d in grid]

    def _checked(
        self, X: ArrayLike | DiskRows, y: ArrayLike, **checks: int
    ) -> tuple[Matrix | DiskRows, np.ndarray]:
        if not isinstance(X, DiskRows):
            return self._fit_inputs(X, y, **checks)
        if self.searches:
            raise InputError("A search needs its events in memory. Leave it out, or load them.")
        check_consistent_length(X, y)
        self.n_features_in_ = X.shape[1]
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return X, np.asarray(y)

    def _train(
        self,
        X: np.ndarray | DiskRows,
        y: np.ndarray,
        sample_weight: ArrayLike | None,
        validation: Validation | None,
        groups: ArrayLike | None,
        most_loaded: int | None,
    ) -> None:
        self.check()
        seed, routers = resolve_seed(self.random_state), self._routers()
        weights = checked_weights(sample_weight, len(X), signed=isinstance(X, DiskRows))
        if isinstance(X, DiskRows):  # each part scales the weights that it loads
            y = y.astype(np.min_scalar_type(self.classes_count)) if self.classes_count else y
            events = TrainingSet(X, y, weights.astype(np.float32), checked_groups(groups, len(X)))
        else:
            events = TrainingSet(
                self._named(X), y, unit_mean(weights), checked_groups(groups, len(X))
            )
        self.search_: list[dict[str, float]] = []
        with progress.portion(0, 1 - 1 / len(routers)):
            best = self._search(routers, events, validation, seed) if len(routers) > 1 else 0
        with progress.portion(1 - 1 / len(routers), 1):
            self._train_parts(routers[best], events, seed, most_loaded)

    def _train_parts(
        self, router: Router, events: TrainingSet, seed: int, most_loaded: int | None = None
    ) -> None:
        most = most_loaded or len(events.y)
        self._fit_common(router, events, seed, most)
        corrected = self.global_ if self.mode == "corrected" else None
        shared = _Shared(clone(self), events, corrected, self.classes_count, seed, most)
        with progress.portion(0.75 if self.global_ else 0.5, 1):
            self.experts_ = gather(
                inner_runner(self.n_jobs), _fit_cluster, shared, self._clusters(events)
            )

    def _fit_common(self, router: Router, events: TrainingSet, seed: int, most: int) -> None:
        """The router and any global model."""
        if isinstance(events.X, DiskRows):
            events = load_sample(events, most, self.classes_count is not None, seed)
        with progress.portion(0, 0.5):
            self._fit_router(router, events, seed)
        self.global_: Expert | None = None
        if self.mode in ("averaged", "corrected"):
            with progress.portion(0.5, 0.75):
                self.global_ = self._fit_part(events, -1, seed)

    def _clusters(self, events: TrainingSet) -> list["_Cluster"]:
        """Route the events, in one pass."""
        X, numbers = events.X, range(self.router_.n_clusters_)
        rows: list[list[np.ndarray]] = [[] for _ in numbers]
        weights: list[list[np.ndarray]] = [[] for _ in numbers]
        for place, chunk in X.chunks() if isinstance(X, DiskRows) else [(slice(0, len(X)), X)]:
            shares = nearness(self.router_.distances(chunk), self.border)
            for number in numbers:
                its_rows = np.flatnonzero(shares[:, number])
                rows[number].append((place.start + its_rows).astype(np.min_scalar_type(len(X))))
                weights[number].append(events.weights[place][its_rows] * shares[its_rows, number])
        return [_Cluster(n, np.concatenate(rows[n]), np.concatenate(weights[n])) for n in numbers]

    def _fit_router(self, router: Router, events: TrainingSet, seed: int) -> None:
        """Fit the common part, and dissolve the clusters that can't have an expert."""
        began = time.perf_counter()
        self.mode_, self.border_, self.local_share_ = self.mode, self.border, LOCAL_SHARE
        self.router_ = fresh(router, child_seed(seed, 0)).fit(
            events.X, events.y, sample_weight=events.weights
        )
        found, classifies = self.router_.predict(events.X), self.classes_count is not None
        fit = [
            cluster
            for cluster in range(self.router_.n_clusters_)
            if can_train(
                events.y[found == cluster],
                events.weights[found == cluster],
                classifies,
                self.min_events,
            )
        ]
        if not fit:
            logger.info(
                "No cluster is large and mixed enough to train on, so one expert takes all events."
            )
        self.router_.keep(np.array(fit or [0]))
        self.router_seconds_ = time.perf_counter() - began

    def _fit_part(
        self, events: TrainingSet, cluster: int, seed: int, start: np.ndarray | None = None
    ) -> Expert:
        """Train one cluster's expert or, as cluster -1, the global model."""
        classifies, expert = isinstance(self, ClassifierMixin), self.expert
        if expert is None:
            expert = TreesClassifier() if classifies else TreesRegressor()
        if self.mode == "corrected":
            expert = _half_of(expert, None if cluster < 0 else len(events.y))
        return fit_expert(expert, events, classifies, child_seed(seed, 2 + cluster), start)

    def _search(
        self, routers: list[Router], events: TrainingSet, validation: Validation | None, seed: int
    ) -> int:
        """The paper's grid search: the router whose Federation does best on validation events."""
        if validation is None:
            strata = np.zeros(len(events.y)) if self.classes_count is None else events.y
            held = held_out_share(strata, 0.25, seed, events.groups)
            events, other = events.part(~held), events.part(held)
        else:
            other = self._validation(*validation)
        for number, router in enumerate(routers):
            with progress.portion(number / len(routers), (number + 1) / len(routers)):
                self._train_parts(router, events, seed)
            merit = _merit(self._outputs(cast(Matrix, other.X)), other, self.classes_count)
            self.search_.append(
                {"n_neighbors": router.n_neighbors, "min_dist": router.min_dist, "merit": merit}
            )
        return int(np.argmax([row["merit"] for row in self.search_]))

    def _validation(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> TrainingSet:
        check_consistent_length(X, y)
        X, weights = self._named(self._inputs(X)), checked_weights(sample_weight, np.shape(y)[0])
        if self.classes_count is None:
            return TrainingSet(X, np.asarray(y, float), weights)
        if len(unknown := np.setdiff1d(y, self.classes_)):
            raise InputError(
                f"The validation events have the class {unknown[0]}, which the training events lack."
            )
        return TrainingSet(X, np.searchsorted(self.classes_, y), weights)

    def _outputs(self, X: ArrayLike) -> np.ndarray:
        margins = in_chunks(self._margins, self._inputs(X), _SCORED_AT_ONCE)
        return margins if self.classes_count is None else softmax(margins, axis=1)

    def _margins(self, rows: np.ndarray) -> np.ndarray:
        X, classes = self._named(rows), self.classes_count
        shares = nearness(self.router_.distances(X), self.border_)
        shares /= shares.sum(1, keepdims=True)
        whole = self.global_.margins(X, classes) if self.global_ else None
        local = np.zeros((len(rows), classes or 1))
        for expert, share in zip(self.experts_, shares.T, strict=True):
            if len(its_rows := np.flatnonzero(share)):
                start = whole[its_rows] if whole is not None and self.mode_ == "corrected" else None
                local[its_rows] += share[its_rows, None] * expert.margins(
                    take(X, its_rows), classes, start
                )
        if whole is not None and self.mode_ == "averaged":
            return whole + self.local_share_ * (local - whole)
        return local


def _half_of(trees: BaseEstimator, local_events: int | None) -> BaseEstimator:
    """The global model grows half of the trees, and a correction the other half.

    A correction has few events and little left to learn, so its trees are held back.
    """
    half = clone(trees).set_params(n_estimators=-(-trees.n_estimators // 2))
    if local_events is None:
        return half
    return half.set_params(
        max_depth=min(trees.max_depth, 3 + max(0, int(np.log2(local_events / 8000)))),
        subsample=trees.subsample / 2,
        colsample_bynode=trees.colsample_bynode * 0.3,
        min_child_weight=max(trees.min_child_weight, min(10, local_events / 100)),
        reg_lambda=max(trees.reg_lambda, 20),
    )


@dataclass(frozen=True)
class _Cluster:
    """An expert's rows, and their weights times their nearness to it."""

    number: int
    rows: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class _Shared:
    """What the training of every expert needs."""

    federation: _Federation  # unfitted
    events: TrainingSet
    corrected: Expert | None  # the global model, if the experts start from its margins
    classes: int | None
    seed: int
    most_loaded: int


def _fit_cluster(shared: _Shared, cluster: _Cluster) -> Expert:
    if isinstance(shared.events.X, DiskRows):
        events = load_cluster(
            shared.events, cluster.number, cluster.rows, cluster.weights, shared.most_loaded,
            shared.classes is not None, shared.seed,
        )  # fmt: skip
    else:
        events = replace(shared.events.part(cluster.rows), weights=cluster.weights)
    start = shared.corrected.margins(events.X, shared.classes) if shared.corrected else None
    return shared.federation._fit_part(events, cluster.number, shared.seed, start)


def _merit(outputs: np.ndarray, events: TrainingSet, classes: int | None) -> float:
    """Higher is better. For two classes, the AMS of a small signal over that of no cut."""
    if classes is None:
        return -float(np.average(np.square(outputs[:, 0] - events.y), weights=events.weights))
    if classes > 2:
        of_true_class = outputs[np.arange(len(outputs)), events.y]
        return float(np.average(np.log(np.maximum(of_true_class, 1e-12)), weights=events.weights))
    weights = renormalise(events.weights.astype(float), events.y, np.array([1e6, 1e3]))
    curve = curve_of(Scored.of(events.y, outputs[:, 1], weights), Significance(0))
    best = curve.best()
    return 1.0 if best is None else float(curve.smoothed[best])


@storable("FederationClassifier", fitted=(*_FITTED, "classes_"), upgrades=[_add_mixing])
class FederationClassifier(ClassifierMixin, Classifier, _Federation):
    """A router divides the events into clusters, and each cluster has its own expert.

    Parameters
    ----------
    expert : any classifier; by default XGBoost.
    router : a `UMAPRouter` (the default) or a `CategoryRouter`.
    variant : "paper" sends each event to one independent expert. "soft" shares the events
        near a border. "corrected" also boosts each expert from a global model's margin, and
        "averaged" mixes their margins one to two. "best" is "corrected" for the default
        trees, which alone can start from a margin, and else "averaged".
    softness : the width of the borders on the map; by default 2, and 0 for "paper".
    min_events : a cluster with fewer events, or fewer than a fifth as many outside its
        largest class, has no expert; its events go to the nearest cluster that has.
    search_neighbors, search_min_dist : values for the paper's grid search, kept in `search_`.
    n_jobs : experts to train at once.

    Attributes: `router_`, `experts_` and `global_`; each expert holds its `estimator`.
    """

    def fit(
        self,
        X: ArrayLike | DiskRows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        validation: Validation | None = None,
        groups: ArrayLike | None = None,
        most_loaded: int | None = None,
    ) -> Self:
        """`validation` is (X, y) or (X, y, weights) for the search; by default a quarter of X.

        Of an `X` that is on disk, no part loads over `most_loaded` rows, and weights may be signed.
        """
        X, y = self._checked(X, y)
        self._train(X, self._encode(y), sample_weight, validation, groups, most_loaded)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities of shape (events, classes)."""
        return self._outputs(X)


@storable("FederationRegressor", fitted=_FITTED, upgrades=[_add_mixing])
class FederationRegressor(RegressorMixin, _Federation):
    """`FederationClassifier` for a real target."""

    def fit(
        self,
        X: ArrayLike | DiskRows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        validation: Validation | None = None,
        groups: ArrayLike | None = None,
        most_loaded: int | None = None,
    ) -> Self:
        """Train the router and the experts."""
        X, y = self._checked(X, y, y_numeric=True, ensure_min_samples=2)
        self._train(X, y.astype(float), sample_weight, validation, groups, most_loaded)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predictions of shape (events,)."""
        return self._outputs(X)[:, 0]
