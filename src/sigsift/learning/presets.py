"""The models that `--model` names. A preset is only the estimator that gets bagged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.pipeline import make_pipeline

from sigsift.analysis.schema import Analysis
from sigsift.analysis.settings import Settings
from sigsift.errors import InputError, check_choice
from sigsift.features.melis import MelisFeatures
from sigsift.federation.estimators import FederationClassifier
from sigsift.federation.resampling import (
    CNNTomekSampler,
    ResampledClassifier,
    Reweighter,
    RWOSampler,
)
from sigsift.federation.routers import CategoryRouter, UMAPRouter
from sigsift.kinematics import HIGGSML_FEATURES
from sigsift.learning.auto import AutoClassifier
from sigsift.learning.classes import class_roles
from sigsift.learning.parameters import Parameters
from sigsift.networks.estimators import NetworkClassifier
from sigsift.networks.pairs import PairNetworkClassifier
from sigsift.trees import TreesClassifier


@dataclass(frozen=True)
class Request:
    """What a preset may depend on."""

    analysis: Analysis
    parameters: Parameters
    device: str
    classes: int

    @property
    def has_higgsml_features(self) -> bool:
        return tuple(self.analysis.features) == HIGGSML_FEATURES and not self.analysis.parameters


def melis_network(**changes: Any) -> NetworkClassifier:
    """Return the winning network, as Melis's program trained it."""
    network = NetworkClassifier(
        hidden=(600, 600, 600),
        activation="lwta",
        dropout=0.5,
        l1=5e-6,
        l2=5e-5,
        connections=10,
        initial_deviation=0.01,
        optimizer="sgd",
        learning_rate=1.0,
        epochs=200,
        batch_size=96,
        emphasis=True,
    )
    return network.set_params(**changes)


def _melis(request: Request, prefix: str = "") -> Any:
    """His features suit HiggsML alone, and his emphasis only the whole of it, in two classes."""
    higgsml = request.has_higgsml_features
    emphasis = higgsml and not prefix and request.classes == 2
    network = melis_network(emphasis=emphasis, device=request.device)
    request.parameters.apply(network, prefix)
    return make_pipeline(MelisFeatures(), network) if higgsml else network


def _objects(analysis: Analysis) -> dict[str, tuple[int | None, ...]] | None:
    """The particles among the features, as the estimators take them."""
    objects, places = {}, {text: number for number, text in enumerate(analysis.features)}
    for name, slot in analysis.slots.items():
        further = slot.further if slot.has_mass or not slot.further else (None, *slot.further)
        texts = (slot.pt, slot.eta, slot.phi, *further)
        objects[name] = tuple(places.get(text or "") for text in texts)
    return objects or None


def _auto(request: Request) -> Any:
    auto = AutoClassifier(_objects(request.analysis), device=request.device)
    return request.parameters.apply(auto)


def _pairs(request: Request, prefix: str = "") -> Any:
    if len(objects := _objects(request.analysis) or {}) < 2:
        raise InputError(
            f"The pair network needs at least two particles, but the analysis has {len(objects)}. "
            "Declare [objects], or [collections] with keep, or use another model."
        )
    return request.parameters.apply(PairNetworkClassifier(objects, device=request.device), prefix)


def _xgboost(request: Request, prefix: str = "") -> Any:
    return request.parameters.apply(TreesClassifier(device=request.device), prefix)


def _mlp(request: Request, prefix: str = "") -> Any:
    """The Federation paper's network (its footnote 3). Keras's L2 of 1e-4 has twice that gradient."""
    network = NetworkClassifier(
        hidden=(64, 64, 64, 32, 8),
        activation="relu",
        dropout=0.1,
        l2=2e-4,
        penalised="all",
        epochs=200,
        batch_size=512,
        patience=15,
        stop_metric="auc-pr",
        device=request.device,
    )
    return request.parameters.apply(network, prefix)


_EXPERTS = {"xgboost": _xgboost, "mlp": _mlp, "melis": _melis, "pairs": _pairs}
_RESAMPLERS: dict[str, tuple[Any, ...]] = {
    "none": (),
    "rwo": (RWOSampler,),
    "cnn-tomek": (CNNTomekSampler,),
    "rwo+cnn-tomek": (CNNTomekSampler, RWOSampler),  # copies would only be condensed away again
    "reweight": (Reweighter,),
}


def _resampled(make: Callable[..., Any], request: Request, prefix: str = "") -> Any:
    kinds = _RESAMPLERS[request.parameters.choose("resample", tuple(_RESAMPLERS))]
    resamplers = [kind() for kind in kinds]
    if resamplers:
        request.parameters.apply(resamplers[-1])
        return ResampledClassifier(make(request, prefix), resamplers)
    return make(request, prefix)


def _federated(request: Request, router: Any, **defaults: Any) -> Any:
    expert = _EXPERTS[request.parameters.choose("expert", tuple(_EXPERTS))]
    return request.parameters.apply(
        FederationClassifier(_resampled(expert, request, "expert"), router, **defaults)
    )


def _federation(request: Request) -> Any:
    federation = _federated(request, UMAPRouter())
    request.parameters.apply(federation.router, "router")
    return federation


def _per_category(request: Request) -> Any:
    features = request.analysis.features
    jets = [
        name
        for name in features
        if name.casefold() in ("pri_jet_num", "njet", "njets", "n_jets", "jet_n")
    ]
    column = request.parameters.take("column", jets[0] if jets else None)
    if column is None:
        raise InputError(
            "No feature looks like a jet count. Name the category with --set column=FEATURE."
        )
    check_choice("column", column, features)
    return _federated(request, CategoryRouter(features.index(column)), variant="paper")


PRESETS: dict[str, Callable[[Request], Any]] = {
    "auto": _auto,
    "pairs": _pairs,
    "melis": _melis,
    "federation": _federation,
    "per-category": _per_category,
    "xgboost": partial(_resampled, _xgboost),
    "mlp": partial(_resampled, _mlp),
}


def default_bag(model: str) -> tuple[int, int]:
    """Folds and repeats."""
    return (2, 10) if model == "melis" else (5, 1)


def build(settings: Settings, analysis: Analysis) -> Any:
    """Return the estimator that the settings name, with their parameters checked and set."""
    check_choice("The model", settings.model, PRESETS)
    classes = len(class_roles(settings, analysis))
    request = Request(analysis, Parameters(settings.parameters), settings.device, classes)
    estimator = PRESETS[settings.model](request)
    request.parameters.finish(settings.model)
    return estimator
