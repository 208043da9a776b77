"""What all of sigsift's estimators share: their inputs, and how one fits another."""

import zlib
from collections.abc import Callable
from typing import TypeAlias, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from sigsift.errors import InputError
from sigsift.kinematics import Array
from sigsift.stats.splits import groups_of
from sigsift.stats.weight_routing import default_config, fit_with_weights, parts_of, weight_keyword
from sigsift.storage.disk_rows import DiskRows

CHUNK_ROWS = 8192  # keeps the temporaries of a long formula in the cache

Matrix: TypeAlias = np.ndarray | pd.DataFrame  # of shape (events, features)
Seed: TypeAlias = int | np.random.RandomState | None


class Estimator(BaseEstimator):
    """Takes float32 features, in which NaN means undefined."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _demand(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise InputError(f"{name} must be {rule}, but is {getattr(self, name)!r}.")

    def _demand_counts(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            self._demand(name, value is None or is_count(value), "a positive whole number")

    @overload
    def _fit_inputs(self, X: ArrayLike, **checks: int) -> np.ndarray: ...
    @overload
    def _fit_inputs(
        self, X: ArrayLike, y: ArrayLike, **checks: int
    ) -> tuple[np.ndarray, np.ndarray]: ...
    def _fit_inputs(self, X: ArrayLike, y: object = "no_validation", **checks: int) -> object:
        return validate_data(self, X, y, dtype=np.float32, ensure_all_finite="allow-nan", **checks)

    def _inputs(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float32, ensure_all_finite="allow-nan", reset=False)

    def _named(self, X: np.ndarray) -> Matrix:
        """`X` with the column names seen in `fit`, for an inner estimator that goes by them."""
        if not hasattr(self, "feature_names_in_"):
            return X
        return pd.DataFrame(X, columns=self.feature_names_in_, copy=False)


class Classifier(Estimator):
    """An estimator of classes, given its `predict_proba`."""

    def _encode(self, y: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"A classifier needs two classes, but y has one class: {y[0]}.")
        return codes

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class of each event."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]


class Transformer(TransformerMixin, Estimator):
    """A transformer whose output is float32."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class Derivation(Transformer):
    """A transformer that computes in float64 and rounds once, as an export does."""

    def derive(self, columns: list[Array]) -> dict[str, Array]:
        """Named outputs from the input columns, by operations that an export can trace."""
        raise NotImplementedError

    def transform(self, X: ArrayLike) -> np.ndarray:
        """float32 of shape (events, outputs)."""
        return in_chunks(self._derive_rows, self._inputs(X))

    def _derive_rows(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            outputs = np.array(
                list(self.derive(list(rows.T.astype(float, order="C"))).values()), np.float32
            )
        return np.where(np.isinf(outputs), np.nan, outputs).T

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the output columns."""
        check_is_fitted(self)
        return np.array(list(self.derive(list(np.ones((self.n_features_in_, 1))))), object)


def is_count(value: object) -> bool:
    """Tell whether `value` is a positive integer."""
    return isinstance(value, int | np.integer) and bool(value > 0)


def in_chunks(
    function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, size: int = CHUNK_ROWS
) -> np.ndarray:
    """`function(rows)`, for a function that works row by row, in bounded memory."""
    first = function(rows[:size])
    result = np.empty((len(rows), *first.shape[1:]), first.dtype)
    result[:size] = first
    for start in range(size, len(rows), size):
        result[start : start + size] = function(rows[start : start + size])
    return result


def take(X: Matrix | DiskRows, rows: np.ndarray) -> Matrix:
    """Return rows of an array, a data frame or a matrix on disk, in memory."""
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def child_seed(seed: int, *path: int | str) -> int:
    """Return an independent seed for the part that `path` names or numbers."""
    numbers = [zlib.crc32(step.encode()) if isinstance(step, str) else step for step in path]
    return int(np.random.SeedSequence([seed, *numbers]).generate_state(1)[0] >> 1)


def resolve_seed(random_state: Seed) -> int:
    """scikit-learn's `random_state` as one integer."""
    from sklearn.utils import check_random_state

    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def fresh(estimator: BaseEstimator, seed: int) -> BaseEstimator:
    """Return an unfitted copy whose every part has its own seed and works on one thread.

    A seed follows from the part's name, so a new setting or step moves no other part's.
    """
    copy = clone(estimator)
    for key, value in copy.get_params().items():
        name = key.rpartition("__")[2]
        if name == "random_state":
            copy.set_params(**{key: child_seed(seed, key)})
        elif name == "n_jobs" and value is not None:
            copy.set_params(**{key: 1})
    return copy


def with_configured_output(estimator: BaseEstimator) -> BaseEstimator:
    """`estimator`, or a copy whose steps keep the `transform_output` that the user has set."""
    if (output := get_config()["transform_output"]) == "default":
        return estimator
    copy = clone(estimator)
    for part in parts_of(copy):
        if isinstance(part, TransformerMixin) and hasattr(part, "set_output"):
            part.set_output(transform=output)
    return copy


@default_config
def fit_weighted(
    estimator: BaseEstimator,
    X: Matrix | DiskRows,
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None = None,
    **more: object,
) -> BaseEstimator:
    """Fit any estimator, handing the weights to every step of a pipeline that takes them.

    `groups` marks the rows of one event, for an estimator that splits its events. An estimator
    that can't take weights gets events drawn in proportion to them.
    """
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            if step not in (None, "passthrough"):
                extra = (
                    {"sample_weight": weights} if has_fit_parameter(step, "sample_weight") else {}
                )
                X = step.fit_transform(X, y, **extra)
        fit_weighted(estimator[-1], X, y, weights, groups, **more)
        return estimator
    if has_fit_parameter(estimator, "sample_weight"):
        more["sample_weight"] = weights
    elif weight_keyword(estimator):
        return fit_with_weights(estimator, X, y, weights, groups)
    elif np.ptp(weights) > 0:
        rows = np.searchsorted(
            weights.cumsum(dtype=float), (np.arange(len(y)) + 0.5) * weights.mean(dtype=float)
        )
        X, y, groups = take(X, rows), y[rows], groups_of(groups, rows)
    if groups is not None and has_fit_parameter(estimator, "groups"):
        more["groups"] = groups
    return estimator.fit(X, y, **more)


def last_step(estimator: BaseEstimator) -> BaseEstimator:
    """Return the estimator at the end of a pipeline, or the estimator itself."""
    return last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


@default_config
def probabilities(estimator: BaseEstimator, X: Matrix, classes: int) -> np.ndarray:
    """Shape (events, classes), from a classifier of class numbers that may have missed some."""
    result = np.zeros((len(X), classes))
    if hasattr(estimator, "predict_proba"):
        result[:, np.asarray(estimator.classes_, np.intp)] = estimator.predict_proba(X)
    else:
        result[np.arange(len(X)), estimator.predict(X)] = 1
    return result


@default_config
def outputs(estimator: BaseEstimator, X: Matrix, classes: int | None) -> np.ndarray:
    """`probabilities`, or with `classes` None a regressor's predictions as one column."""
    if classes is None:
        return np.asarray(estimator.predict(X), float).reshape(-1, 1)
    return probabilities(estimator, X, classes)
