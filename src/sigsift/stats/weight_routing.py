"""Get weights through scikit-learn's meta-estimators, whose `fit` takes them in `**params`.

Nothing here depends on whether the user has turned metadata routing on, since worker processes
wouldn't know of it.
"""

import inspect
from collections.abc import Iterator, Sized

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

# A decorator for code that fits or runs an estimator's parts. scikit-learn's configuration is
# neither saved with a model nor known to other threads, so those parts mustn't depend on it.
default_config = config_context(transform_output="default", enable_metadata_routing=False)


def weight_keyword(estimator: BaseEstimator) -> str | None:
    """Return the keyword of `fit` that takes weights to what predicts, or None if they can't get there."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        keyword = weight_keyword(last)
        return keyword and f"{name}__{keyword}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    parameters = inspect.signature(estimator.fit).parameters.values()
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
        return None
    if hasattr(getattr(estimator, "estimator", None), "fit") and not _unweighted(estimator):
        return weight_keyword(estimator.estimator)
    return None if _unweighted(estimator) else "sample_weight"


def _unweighted(estimator: BaseEstimator) -> list[BaseEstimator]:
    """The predictors within `estimator` that can't take weights."""
    return [
        part
        for part in parts_of(estimator.get_params(deep=False))
        if hasattr(part, "predict") and weight_keyword(part) is None
    ]


def resampled_kinds(estimator: BaseEstimator) -> list[str]:
    """Return the classes of the predictors, at any depth, for which events must be drawn by weight."""
    found = [
        part
        for part in parts_of(estimator)
        if hasattr(part, "predict") and weight_keyword(part) is None and not _unweighted(part)
    ]
    return sorted({type(part).__name__ for part in found})


def parts_of(value: object) -> Iterator[BaseEstimator]:
    """Yield every estimator in `value`, at any depth: steps, members, and the candidates of a search."""
    if hasattr(value, "get_params") and not isinstance(value, type):
        yield value
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from parts_of(item)


def fit_with_weights(
    estimator: BaseEstimator,
    X: Sized,
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
) -> BaseEstimator:
    """Fit an estimator that has a `weight_keyword`, but no `sample_weight` of its own.

    With routing, the weights also reach transformers and a search's scores, and `groups` a
    splitter such as `GroupKFold`. Some estimators, such as AdaBoost, refuse routing.
    """
    with config_context(enable_metadata_routing=True):
        if _routes(estimator):
            metadata = {"sample_weight": weights} | ({} if groups is None else {"groups": groups})
            for part in list(parts_of(estimator)):
                _request(part, list(metadata))
            wanted = get_routing_for_object(estimator).consumes("fit", metadata)
            estimator.fit(X, y, **{name: metadata[name] for name in wanted})
            for part in parts_of(estimator):
                vars(part).pop("_metadata_request", None)  # skops wouldn't store it
            return estimator
    with config_context(enable_metadata_routing=False):
        return estimator.fit(X, y, **{str(weight_keyword(estimator)): weights})


def _routes(estimator: BaseEstimator) -> bool:
    try:
        routings = [get_routing_for_object(part) for part in parts_of(estimator)]
    except NotImplementedError:
        return False
    return isinstance(routings[0], MetadataRouter)


def _request(part: BaseEstimator, names: list[str]) -> None:
    """Have `part` ask for those of `names` that its methods take."""
    for method in ("fit", "score"):
        if setter := getattr(part, f"set_{method}_request", None):
            setter(**{name: True for name in names if name in inspect.signature(setter).parameters})
    if hasattr(part, "cv") and getattr(part, "scoring", None) is not None:
        part.scoring = _weighted_scoring(part.scoring)


def _weighted_scoring(scoring: object) -> object:
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _weighted_scoring(item) for name, item in scoring.items()}
    scorer = get_scorer(scoring)
    if "sample_weight" in get_routing_for_object(scorer).score.requests:
        scorer.set_score_request(sample_weight=True)
    return scorer
