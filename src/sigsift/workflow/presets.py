"""The models that `--model` names. A preset is only the estimator that gets bagged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sklearn.pipeline import make_pipeline

from sigsift.data.analysis import Analysis
from sigsift.errors import check_choice
from sigsift.features.melis import MelisFeatures
from sigsift.kinematics import HIGGSML_FEATURES
from sigsift.networks.estimators import NetworkClassifier
from sigsift.workflow.parameters import Parameters
from sigsift.workflow.settings import Settings


@dataclass(frozen=True)
class Request:
    """What a preset may depend on."""

    analysis: Analysis
    parameters: Parameters
    device: str

    @property
    def has_higgsml_features(self) -> bool:
        return tuple(self.analysis.features) == HIGGSML_FEATURES


def melis_network(**changes: Any) -> NetworkClassifier:
    """The winning network, as Melis's program trained it."""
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
    """His features and his emphasis suit HiggsML alone."""
    higgsml = request.has_higgsml_features
    network = request.parameters.apply(
        melis_network(emphasis=higgsml, device=request.device), prefix
    )
    return make_pipeline(MelisFeatures(), network) if higgsml else network


PRESETS: dict[str, Callable[[Request], Any]] = {"auto": _melis, "melis": _melis}


def default_bag(model: str) -> tuple[int, int]:
    """Folds and repeats."""
    return (2, 10) if PRESETS.get(model) is _melis else (5, 1)


def build(settings: Settings, analysis: Analysis) -> Any:
    """The estimator that the settings name, with their parameters checked and set."""
    check_choice("The model", settings.model, PRESETS)
    request = Request(analysis, Parameters(settings.parameters), settings.device)
    estimator = PRESETS[settings.model](request)
    request.parameters.finish(settings.model)
    return estimator
