"""XGBoost as estimators that are saved without pickle and train on one thread."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from sigsift.cleanup import uninterrupted
from sigsift.errors import check_choice
from sigsift.estimator import Classifier, Estimator, Seed, resolve_seed
from sigsift.stats.splits import checked_groups, held_out_share
from sigsift.stats.weights import checked_weights, unit_mean
from sigsift.storage.objects import State, storable
from sigsift.tasks import progress

if TYPE_CHECKING:
    from xgboost.callback import TrainingCallback

_PASSED_ON = (
    "max_depth", "learning_rate", "subsample", "colsample_bynode", "min_child_weight",
    "reg_lambda", "gamma", "max_bin",
)  # fmt: skip
_FITTED = ("n_features_in_", "prior_", "booster_", "learning_curve_")


def _add_device(state: State) -> State:
    return state | {"device": "cpu"}


@dataclass(eq=False, repr=False, kw_only=True)
class _Trees(Estimator):
    n_estimators: int = 120
    max_depth: int = 6
    learning_rate: float = 0.1
    subsample: float = 1.0
    colsample_bynode: float = 1.0
    min_child_weight: float = 1.0
    reg_lambda: float = 1.0
    gamma: float = 0.0
    max_bin: int = 256
    patience: int | None = None
    stop_metric: str = "loss"
    validation_fraction: float = 0.15
    device: str = "cpu"
    random_state: Seed = None

    def check(self) -> None:
        """Refuse settings that can't train."""
        check_choice("stop_metric", self.stop_metric, ("loss", "auc-pr"))
        check_choice("device", self.device, ("cpu", "gpu"))
        self._demand_counts("n_estimators", "max_depth", "patience")
        self._demand("max_bin", self.max_bin >= 2, "at least 2")
        for name in ("learning_rate", "subsample", "colsample_bynode"):
            self._demand(name, 0 < getattr(self, name) <= 1, "above 0 and at most 1")
        for name in ("min_child_weight", "reg_lambda", "gamma"):
            self._demand(name, getattr(self, name) >= 0, "at least 0")
        self._demand("validation_fraction", 0 < self.validation_fraction < 1, "between 0 and 1")

    def _boost(
        self,
        X: np.ndarray,
        y: np.ndarray,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        start: np.ndarray,
        task: dict[str, str | int],
    ) -> None:
        """Grow trees from the margins `start`, of shape (events, outputs)."""
        import xgboost

        self.check()
        seed, weights = (
            resolve_seed(self.random_state),
            unit_mean(checked_weights(sample_weight, len(X))),
        )
        strata = np.zeros(len(y)) if task["objective"] == "reg:squarederror" else y
        share = self.validation_fraction if self.patience else 0.0
        held = held_out_share(strata, share, seed, checked_groups(groups, len(X)))
        settings = {name: getattr(self, name) for name in _PASSED_ON} | task
        settings |= {
            "seed": seed,
            "nthread": 1,
            "device": "cuda" if self.device == "gpu" else "cpu",
            "base_score": 0.5 if task["objective"] == "binary:logistic" else 0.0,
        }

        def matrix(
            rows: np.ndarray | slice, reference: xgboost.DMatrix | None = None
        ) -> xgboost.DMatrix:
            with uninterrupted():  # XGBoost fetches the rows by a callback
                return xgboost.QuantileDMatrix(
                    X[rows], y[rows], weight=weights[rows], base_margin=start[rows], ref=reference,
                    max_bin=self.max_bin, nthread=1,
                )  # fmt: skip

        watched = matrix(~held if held.any() else slice(None))
        history: xgboost.callback.TrainingCallback.EvalsLog = {}
        stopping: dict[str, Any] = {}
        if held.any():
            stopping = {
                "evals": [(matrix(held, watched), "validation")],
                "early_stopping_rounds": self.patience,
            }
            if self.stop_metric == "auc-pr":
                settings["eval_metric"] = "aucpr"
        booster = xgboost.train(
            settings, watched, self.n_estimators, evals_result=history, verbose_eval=False,
            callbacks=[_reporter(self.n_estimators)], **stopping,
        )  # fmt: skip
        self.booster_ = booster[: booster.best_iteration + 1] if stopping else booster.reset()
        self.booster_.set_param({"device": "cpu"})  # a trained model needs no GPU
        self.learning_curve_ = {
            f"validation {k}": np.array(v) for k, v in history.get("validation", {}).items()
        }

    def _tree_sums(self, X: np.ndarray) -> np.ndarray:
        """The sum of the trees, of shape (events, outputs)."""
        sums = self.booster_.inplace_predict(X, predict_type="margin")
        return np.asarray(sums, float).reshape(len(X), -1)


def _reporter(rounds: int) -> "TrainingCallback":
    from xgboost.callback import TrainingCallback

    class Reporter(TrainingCallback):
        def after_iteration(self, model: object, epoch: int, evals_log: object) -> bool:
            progress.report((epoch + 1) / rounds)
            return False

    return Reporter()


@storable("TreesClassifier", fitted=(*_FITTED, "classes_"), upgrades=[_add_device])
class TreesClassifier(ClassifierMixin, Classifier, _Trees):
    """Boosted trees; the defaults are those of XGBoost's HiggsML demo, under XGBoost's names.

    With `patience`, `validation_fraction` of the events are held out, and boosting stops
    after that many rounds without a better `stop_metric`, "loss" or "auc-pr". Rows with equal
    `groups` in `fit` are one event, and are held out together. `device` is where it trains.
    """

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        base_margin: np.ndarray | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """`base_margin` holds log probabilities of shape (events, classes) to start from."""
        X, y = self._fit_inputs(X, y)
        codes, count = self._encode(y), len(self.classes_)
        shares = np.bincount(codes, checked_weights(sample_weight, len(X)), count)
        prior = np.log(np.maximum(shares / shares.sum(), 1e-9))
        self.prior_ = prior if base_margin is None else np.zeros(count)
        start = np.broadcast_to(
            self.prior_ if base_margin is None else base_margin, (len(X), count)
        )
        if count == 2:
            task: dict[str, str | int] = {"objective": "binary:logistic"}
            start = np.diff(start)
        else:
            task = {"objective": "multi:softprob", "num_class": count}
        self._boost(X, codes, sample_weight, groups, start, task)
        return self

    def predict_proba(self, X: ArrayLike, base_margin: np.ndarray | float = 0.0) -> np.ndarray:
        """Probabilities of shape (events, classes)."""
        sums = self._tree_sums(self._inputs(X))
        if len(self.classes_) == 2:
            sums = sums * [0.0, 1.0]
        return softmax(sums + self.prior_ + base_margin, axis=1)


@storable("TreesRegressor", fitted=_FITTED, upgrades=[_add_device])
class TreesRegressor(RegressorMixin, _Trees):
    """Boosted trees for the weighted squared error. See `TreesClassifier`."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        base_margin: np.ndarray | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """`base_margin` holds predictions of shape (events, 1) to start from."""
        X, y = self._fit_inputs(X, y, y_numeric=True)
        self._demand("stop_metric", self.stop_metric == "loss", "'loss' for a regressor")
        mean = float(np.average(y, weights=checked_weights(sample_weight, len(X))))
        self.prior_ = mean if base_margin is None else 0.0
        start = np.broadcast_to(mean if base_margin is None else base_margin, (len(X), 1))
        self._boost(X, y, sample_weight, groups, start, {"objective": "reg:squarederror"})
        return self

    def predict(self, X: ArrayLike, base_margin: np.ndarray | float = 0.0) -> np.ndarray:
        """Predictions of shape (events,)."""
        return (self._tree_sums(self._inputs(X)) + self.prior_ + base_margin)[:, 0]
