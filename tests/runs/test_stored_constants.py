"""A saved model predicts and exports the same after the constants in the code have changed."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import sigsift
from sigsift import kinematics
from sigsift.estimator import fresh
from sigsift.export.deployed import Deployed
from sigsift.features import conditioning, melis, scaling
from sigsift.features import objects as object_features
from sigsift.federation import estimators, experts, resampling, routers  # noqa: F401
from sigsift.folds import Split
from sigsift.learning import auto, blending  # noqa: F401  (a stored member may hold any)
from sigsift.learning.members import Member
from sigsift.networks import symmetry
from sigsift.scoring.discriminants import SignalProbability
from sigsift.storage import objects

STORED = Path(__file__).parents[1] / "stored_runs" / "format-1"
FEATURES = list(kinematics.HIGGSML_FEATURES)
CHANGES = [
    (blending, "LEAST_PROBABILITY", 0.4),
    (experts, "LEAST_PROBABILITY", 0.4),
    (estimators, "LOCAL_SHARE", 0.9),
    (estimators, "_SOFTNESS", 30.0),
    (estimators.FederationClassifier, "mode", "soft"),
    (routers, "_UNDEFINED_CATEGORY", 1.0),
    (routers, "_INPUT_LIMIT", 0.1),
    (object_features, "MAX_PAIRED", 2),
    (melis, "LONG_TAILED", ()),
    (melis, "AZIMUTHS", ()),
    (kinematics, "HIGGSML_FEATURES", kinematics.HIGGSML_FEATURES[::-1]),
    (kinematics, "HIGGSML_OBJECTS", {}),
    (kinematics, "HIGGSML_UNDEFINED", 0.0),
    (scaling, "_ABSURD", 0),
    (conditioning, "_SOFT_LIMIT", 0.1),
    (symmetry, "even_images", lambda count: np.ones((1, 4), np.float32)),
]
TREES = {"n_estimators": 3, "max_depth": 2}
NETWORK = {"hidden": (6,), "epochs": 1, "activation": "lwta", "optimizer": "sgd"}
ROUTER = sigsift.CategoryRouter(FEATURES.index("PRI_jet_num"))
NEW = {
    "melis": make_pipeline(sigsift.MelisFeatures(), sigsift.NetworkClassifier(**NETWORK)),
    "corrected": sigsift.FederationClassifier(sigsift.TreesClassifier(**TREES), ROUTER),
    "averaged": sigsift.FederationClassifier(sigsift.NetworkClassifier(**NETWORK), ROUTER),
}


def change_constants(monkeypatch):
    for change in CHANGES:
        monkeypatch.setattr(*change)


def check_unmoved(path, X, monkeypatch):
    def loaded():
        return objects.load(path).estimator

    before = loaded().predict_proba(X)
    change_constants(monkeypatch)
    assert_array_equal(loaded().predict_proba(X), before)
    pytest.importorskip("onnxruntime")
    from sigsift.export import onnx_model

    split = Split("stratified", 1, 1, 0)
    model = onnx_model.build(
        Deployed([loaded()], split, SignalProbability(), X.shape[1], False, 0, 0, None, 0), {}
    )
    exported = onnx_model.run(model, X, np.zeros((len(X), 0), np.int64))
    assert_allclose(exported, before[:, 1], atol=1e-4)


@pytest.mark.parametrize("name", ["auto", "melis", "federation", "per-category", "mlp"])
def test_a_released_model_keeps_the_released_constants(name, monkeypatch):
    probe = objects.load(STORED / name / "diagnostics.safetensors")["probe"][:200]
    check_unmoved(STORED / name / "members" / "0000.safetensors", probe, monkeypatch)


@pytest.mark.parametrize("name", NEW)
def test_a_new_model_holds_its_constants(name, toy_frame, tmp_path, monkeypatch):
    X = toy_frame[FEATURES].to_numpy(np.float32)
    fitted = fresh(NEW[name], 0).fit(X, toy_frame.Label == "s")
    objects.save(path := tmp_path / "member", Member(fitted, np.zeros(0), None))
    check_unmoved(path, X[:200], monkeypatch)


@pytest.mark.parametrize(
    "model",
    [
        sigsift.CVBaggingClassifier(sigsift.TreesClassifier(**TREES), folds=2),
        sigsift.CVBaggingRegressor(sigsift.NetworkRegressor(**NETWORK), folds=2),
        sigsift.FederationRegressor(sigsift.TreesRegressor(**TREES), ROUTER),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimators_outside_the_presets_declare_their_attributes(model, toy_frame, tmp_path):
    X, y = toy_frame[FEATURES], (toy_frame.Label == "s").astype(int)
    objects.save(path := tmp_path / "model", fitted := fresh(model, 0).fit(X, y))
    assert_array_equal(objects.load(path).predict(X), fitted.predict(X))


def test_an_export_limits_absurd_values_as_predict_does(toy_frame, tmp_path, monkeypatch):
    X = toy_frame[FEATURES].to_numpy(np.float32)
    X[np.arange(30), np.arange(30)] = 1e30
    network = sigsift.NetworkClassifier(**NETWORK, random_state=0)
    model = make_pipeline(sigsift.MelisFeatures(), conditioning.Conditioner(), network)
    model.fit(X, toy_frame.Label == "s")
    objects.save(path := tmp_path / "member", Member(model, np.zeros(0), None))
    check_unmoved(path, X[:200], monkeypatch)
