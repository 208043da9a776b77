import importlib
import pkgutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import sigsift
from sigsift.errors import InputError
from sigsift.features.melis import MelisFeatures
from sigsift.features.scaling import WeightedScaler
from sigsift.networks.estimators import NetworkClassifier
from sigsift.storage import atomic, objects


class Foreign:
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_plain_values_keep_their_types(path):
    plain = {1: (2.5, None), "tuple": [True, "µ", 2**70, float("inf")]}
    arrays = [np.arange(6).reshape(2, 3).T, np.zeros((0, 2), np.float32), np.array([True])]
    objects.save(path, [plain, arrays])
    assert (loaded := objects.load(path))[0] == plain
    for ours, expected in zip(loaded[1], arrays, strict=True):
        np.testing.assert_array_equal(ours, expected, strict=True)


@pytest.mark.parametrize(
    "last",
    [NetworkClassifier(hidden=(6,), activation="lwta", optimizer="sgd"), LogisticRegression()],
    ids=["network", "foreign"],
)
def test_a_loaded_pipeline_predicts_the_same(last, toy_frame, path):
    model = make_pipeline(MelisFeatures(), WeightedScaler(), last).fit(toy_frame, toy_frame.Label)
    objects.save(path, model)
    for method in ("predict", "predict_proba"):
        ours, expected = (getattr(m, method)(toy_frame) for m in (objects.load(path), model))
        np.testing.assert_array_equal(ours, expected)


def test_a_loaded_booster_predicts_the_same(rng, path):
    data = xgboost.DMatrix(rng.normal(size=(50, 3)), rng.normal(size=50))
    objects.save(path, booster := xgboost.train({"nthread": 1}, data, 3))
    np.testing.assert_array_equal(objects.load(path).predict(data), booster.predict(data))


def test_an_unknown_class_is_not_saved(path):
    with pytest.raises(InputError, match="Foreign"):
        objects.save(path, Foreign())
    assert not path.exists()


def test_any_changed_or_lost_byte_is_noticed(path):
    content = objects.dumps({"weights": np.arange(4.0)})
    for at, byte in enumerate(content):
        for damaged in (content[:at], content[:at] + bytes([byte ^ 1]) + content[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(InputError, match="model.safetensors is damaged"):
                objects.load(path)


def test_an_interrupted_write_keeps_the_old_file(path):
    atomic.write_bytes(path, b"old")
    with pytest.raises(KeyboardInterrupt), atomic.replacing(path) as partial:
        partial.write_bytes(b"half")
        raise KeyboardInterrupt
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_an_unwritable_place_is_named(tmp_path):
    for target, message in ((tmp_path, "is a folder"), (tmp_path / "a" / "b", "no folder")):
        with pytest.raises(InputError, match=message):
            atomic.write_json(target, {})


@pytest.fixture
def release(monkeypatch):
    """Call it to forget the classes declared so far, as a later release would."""

    def forget():
        monkeypatch.setattr(objects, "STORED", {})
        monkeypatch.setattr(objects, "_BY_CLASS", {})

    forget()
    return forget


@dataclass(frozen=True)
class Layer:
    activation: str = "relu"


@dataclass(frozen=True)
class Stage:
    function: str = "relu"


def test_a_tag_is_used_once(release):
    objects.storable("Layer")(Layer)
    with pytest.raises(TypeError, match="'Layer' belongs to"):
        objects.storable("Layer")(Stage)


def test_a_renamed_field_loads_only_through_an_upgrade(release, path):
    objects.storable("Layer")(Layer)
    objects.save(path, Layer("silu"))
    release()
    objects.storable("Layer")(Stage)
    with pytest.raises(InputError, match="unknown field activation; missing field function"):
        objects.load(path)
    release()
    objects.storable("Layer", upgrades=[lambda old: {"function": old["activation"]}])(Stage)
    assert objects.load(path) == Stage("silu")
    objects.save(path, Stage("lwta"))
    assert objects.load(path) == Stage("lwta")


def test_a_newer_version_or_class_asks_for_an_upgrade(release, path):
    objects.storable("Layer", upgrades=[dict])(Layer)
    objects.save(path, Layer())
    release()
    with pytest.raises(InputError, match="doesn't know. Upgrade sigsift"):
        objects.load(path)
    objects.storable("Layer")(Layer)
    with pytest.raises(InputError, match="version 2, .* up to version 1. Upgrade sigsift"):
        objects.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("scale_"), "missing field scale_"),
        (lambda state: state.update(shift_=1), "unknown field shift_"),
    ],
)
def test_fitted_attributes_are_checked_both_ways(change, message, path, monkeypatch):
    change(vars(scaler := WeightedScaler().fit([[1.0], [2.0]])))
    with pytest.raises(InputError, match=message):
        objects.save(path, scaler)
    monkeypatch.setattr(objects.StoredClass, "state_of", lambda _, value: vars(value))
    objects.save(path, scaler)
    with pytest.raises(InputError, match=message):
        objects.load(path)


def test_no_file_names_one_of_our_classes_by_its_module():
    assert b"sigsift" not in objects.dumps(make_pipeline(MelisFeatures(), NetworkClassifier()))
    with pytest.raises(InputError, match="can't hold .*NetworkClassifier"):
        objects.dumps(OneVsRestClassifier(NetworkClassifier()))


def test_the_stored_classes_are_those_on_record():
    """A changed line needs a new version, by an upgrade step. A tag is never changed or dropped."""
    for module in pkgutil.walk_packages(sigsift.__path__, "sigsift."):
        if "@storable" in Path(module.module_finder.find_spec(module.name).origin).read_text():
            importlib.import_module(module.name)
    lines = [
        " ".join([tag, str(stored.version), *sorted(stored.fields), *sorted(stored.fitted)])
        for tag, stored in sorted(objects.STORED.items())
    ]
    assert (
        lines
        == (Path(__file__).parents[1] / "stored_runs" / "classes.txt").read_text().splitlines()
    )
