"""Each estimator's prediction as graph values: (events, features) in, (events, classes) out."""

from functools import singledispatch

import numpy as np
from sklearn.pipeline import Pipeline

from sigsift.errors import InputError
from sigsift.estimator import Derivation
from sigsift.export.forests import tree_sums
from sigsift.export.tracing import summed
from sigsift.features.scaling import WeightedScaler
from sigsift.federation import experts
from sigsift.federation.estimators import FederationClassifier
from sigsift.federation.resampling import ResampledClassifier
from sigsift.kinematics import Array, or_zero
from sigsift.learning.auto import AutoClassifier
from sigsift.learning.parametrised import Parametrised
from sigsift.learning.slopes import WithSlopes, parametrised_in
from sigsift.networks.estimators import NetworkClassifier
from sigsift.networks.pairs import PairNetworkClassifier
from sigsift.trees import TreesClassifier


@singledispatch
def traced(estimator: object, x: Array) -> Array:
    """Return a classifier's probabilities in float64, or a transformer's output in float32."""
    raise InputError(
        f"{type(estimator).__name__} can't be exported. Export a run of one of the --model presets."
    )


def columns_of(x: Array) -> list[Array]:
    """Return each column in float64."""
    return [x.astype(np.float64)[:, number] for number in range(x.shape[1])]


def _softmax(margins: Array) -> Array:
    odds = np.exp(margins - np.max(margins, axis=1, keepdims=True))
    return odds / np.sum(odds, axis=1, keepdims=True)


@traced.register
def _pipeline(pipeline: Pipeline, x: Array) -> Array:
    for _, step in pipeline.steps:
        x = traced(step, x)
    return x


@traced.register
def _derivation(transformer: Derivation, x: Array) -> Array:
    rounded = np.stack(list(transformer.derive(columns_of(x)).values()), axis=1).astype(np.float32)
    return np.where(np.isinf(rounded), np.nan, rounded)


@traced.register
def _scaler(scaler: WeightedScaler, x: Array) -> Array:
    return scaler.scaled(x).astype(np.float32)


@traced.register
def _network(network: NetworkClassifier, x: Array) -> Array:
    inputs = or_zero(x) if network.scaler_ is None else traced(network.scaler_, x)
    return _softmax(network.mean_sums(inputs).astype(np.float64))


@traced.register
def _pair_network(network: PairNetworkClassifier, x: Array) -> Array:
    return _softmax(network.sums(network.features_.arranged(x, traced)).astype(np.float64))


@traced.register
def _trees(trees: TreesClassifier, x: Array, start: Array = 0.0) -> Array:
    count = len(trees.classes_)
    sums = tree_sums(trees.booster_, x, 1 if count == 2 else count).astype(np.float64)
    return _softmax((sums * np.array([0.0, 1.0]) if count == 2 else sums) + trees.prior_ + start)


@traced.register
def _resampled(classifier: ResampledClassifier, x: Array) -> Array:
    odds = traced(classifier.estimator_, x) * classifier.correction_
    return odds / np.sum(odds, axis=1, keepdims=True)


@traced.register
def _auto(auto: AutoClassifier, x: Array) -> Array:
    margins = []
    for part in auto.parts_:
        inputs = traced(part.transformer, x) if part.transformer else x
        for estimator in part.estimators:
            logs = np.log(np.maximum(traced(estimator, inputs), part.least_probability))
            margins.append(part.weight / len(part.estimators) * logs)
    return _softmax(summed(margins))


@traced.register
def _parametrised(scan: Parametrised, x: Array) -> Array:
    """The parameters are the last columns."""
    width = scan.n_features_in_
    return traced(scan.estimator_, scan.features_(x[:, :width], x[:, width:]))


@traced.register
def _with_slopes(joint: WithSlopes, x: Array) -> Array:
    """In a scan the last columns are the parameters, which the slopes don't take."""
    features = x[:, : scan.n_features_in_] if (scan := parametrised_in(joint)) else x
    shares = [traced(slope, features)[:, 1:] for slope in joint.slopes]
    return np.concatenate([traced(joint.estimator, x), *shares], axis=1)


def _expert(expert: experts.Expert, x: Array, classes: int, *start: Array) -> Array:
    """A class that it never saw has no share, or keeps that of the global model's `start`."""
    if (present := expert.present) is None or len(present) == classes:
        return traced(expert.estimator, x, *start)
    of_expert = traced(expert.estimator, x, *(margins[:, present] for margins in start))
    others: Array = 0.0
    if start:
        others = np.exp(start[0])
        of_expert = of_expert * np.sum(others[:, present], axis=1, keepdims=True)
    places = np.searchsorted(present, np.arange(classes)).clip(max=len(present) - 1)
    return np.where(np.isin(np.arange(classes), present), of_expert[:, places], others)


@traced.register
def _federation(federation: FederationClassifier, x: Array) -> Array:
    """Every expert scores every event, and the router's shares pick among them."""

    def margins(expert: experts.Expert, *start: Array) -> Array:
        shares = _expert(expert, x, len(federation.classes_), *start)
        return np.log(np.maximum(shares, expert.least_probability))

    shares = experts.nearness(federation.router_.cluster_distances(x), federation.border_)
    shares = shares / np.sum(shares, axis=1, keepdims=True)
    whole: Array = margins(federation.global_) if federation.global_ else None
    start = [whole] if federation.mode_ == "corrected" else []
    local = sum(
        shares[:, [number]] * margins(expert, *start)
        for number, expert in enumerate(federation.experts_)
    )
    return _softmax(
        whole + federation.local_share_ * (local - whole)
        if federation.mode_ == "averaged"
        else local
    )
