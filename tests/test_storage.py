import numpy as np
import pytest
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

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
