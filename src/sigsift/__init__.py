"""From weighted simulated events to a signal selection, its significance and a model.

Each public name is imported when first used, so that the command starts at once.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "AutoClassifier": "learning.auto",
    "CVBaggingClassifier": "learning.bagging",
    "CVBaggingRegressor": "learning.bagging",
    "CNNTomekSampler": "federation.resampling",
    "CategoryRouter": "federation.routers",
    "FederationClassifier": "federation.estimators",
    "FederationRegressor": "federation.estimators",
    "RWOSampler": "federation.resampling",
    "ResampledClassifier": "federation.resampling",
    "Reweighter": "federation.resampling",
    "UMAPRouter": "federation.routers",
    "DivergenceError": "errors",
    "InputError": "errors",
    "MelisFeatures": "features.melis",
    "NetworkClassifier": "networks.estimators",
    "NetworkRegressor": "networks.estimators",
    "ObjectFeatures": "features.objects",
    "PairNetworkClassifier": "networks.pairs",
    "SigsiftError": "errors",
    "TreesClassifier": "trees",
    "TreesRegressor": "trees",
    "WeightedScaler": "features.scaling",
    "ams": "stats.significance",
    "ams_curve": "stats.cuts",
    "check": "workflow.checking",
    "Run": "workflow.run",
    "WorkspaceFit": "workflow.saved_fit",
    "Metrics": "assessment.metrics",
    "Overview": "report.overview",
    "fit": "workflow.fitting",
    "load": "workflow.run",
    "read": "workflow.checking",
    "train": "workflow.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("sigsift")
    if name not in _HOMES:
        raise AttributeError(f"module 'sigsift' has no attribute {name!r}")
    return getattr(import_module(f"sigsift.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
