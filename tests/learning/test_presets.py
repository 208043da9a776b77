"""What must hold for every preset. A new preset fails here until it has quick settings."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.metrics import roc_auc_score
from toy_analysis import train

import sigsift
from sigsift.kinematics import HIGGSML_FEATURES
from sigsift.learning.presets import PRESETS

# Small, but free to learn their training events by heart.
TREES = {"n_estimators": 15, "learning_rate": 0.3}
QUICK = {
    "auto": {"effort": "quick", "epochs": 6},
    "pairs": {"epochs": 15, "weight_decay": 0},
    "melis": {"hidden": (96, 96), "epochs": 30, "dropout": 0, "initial_deviation": 0.1},
    "federation": TREES | {"steps": 40, "trials": 2, "max_events": 500},
    "per-category": TREES,
    "xgboost": TREES,
    "mlp": {"hidden": (64, 64), "epochs": 25, "batch_size": 32, "dropout": 0, "patience": None},
}


def quick_run(frame, folder, model, **options):
    return train(frame, folder, model=model, parameters=QUICK[model], repeats=1, **options)


@pytest.fixture
def frame(toy_frame):
    """With equal weights in each class, so that an AUC is well measured."""
    columns = ["EventId", *HIGGSML_FEATURES, "Label"]
    return toy_frame[columns].assign(Weight=np.where(toy_frame.Label == "s", 0.01, 1.0))


@pytest.mark.parametrize("split", ["stratified", pytest.param("event-id", marks=pytest.mark.slow)])
@pytest.mark.parametrize("model", PRESETS)
def test_shuffled_labels_teach_nothing(model, split, frame, rng, tmp_path):
    order = rng.permutation(len(frame))
    frame = frame.assign(Label=frame.Label.to_numpy()[order], Weight=frame.Weight.to_numpy()[order])
    run = quick_run(frame, tmp_path / "run", model, split=split)
    assert run.metrics.auc == pytest.approx(0.5, abs=0.04)  # over three standard errors
    X = frame[list(HIGGSML_FEATURES)].replace(-999, np.nan).to_numpy(np.float32)
    by_all_members = sum(member.predict_proba(X)[:, 1] for member in run.bag.estimators)
    assert roc_auc_score(frame.Label == "s", by_all_members) > 0.58  # so a leak would show


@pytest.mark.slow
@pytest.mark.parametrize("model", PRESETS)
def test_pandas_output_changes_no_score(model, frame, tmp_path):
    expected = quick_run(frame[:600], tmp_path / "plain", model)
    with config_context(transform_output="pandas"):
        run = quick_run(frame[:600], tmp_path / "run", model)
        predictions = run.predict(frame[600:700])
    assert_array_equal(run.scores.score, expected.scores.score)
    assert_array_equal(predictions.score, expected.predict(frame[600:700]).score)
    assert_array_equal(predictions.score, sigsift.load(run.path).predict(frame[600:700]).score)


@pytest.mark.parametrize(
    "model",
    [pytest.param(name, marks=[] if name == "mlp" else pytest.mark.slow) for name in PRESETS],
)
def test_an_absurd_value_costs_no_auc(model, frame, tmp_path):
    spoilt = frame.copy()
    for row, name in enumerate(HIGGSML_FEATURES):
        if name != "PRI_jet_num":
            spoilt.loc[row, name] = 1e30
    runs = (quick_run(f, tmp_path / str(n), model) for n, f in enumerate((frame, spoilt)))
    others = slice(len(HIGGSML_FEATURES), None)
    clean, auc = (roc_auc_score(frame.Label[others] == "s", r.scores.score[others]) for r in runs)
    assert auc > clean - 0.01
