"""`export --to onnx`, against `predict` on events that the export never saw."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from toy_analysis import draw, train, write_analysis

from sigsift.errors import InputError, SigsiftError
from sigsift.federation.estimators import VARIANTS

onnxruntime = pytest.importorskip("onnxruntime")

TREES = {"expert.n_estimators": 4, "expert.max_depth": 3}
ROUTER = {"router.steps": 20, "router.trials": 2, "router.max_events": 300}
NETWORK = {"hidden": "12,12", "epochs": 1}
MODELS = {
    "xgboost": ("xgboost", {"n_estimators": 5}),
    "resampled": ("xgboost", {"n_estimators": 5, "resample": "rwo+cnn-tomek"}),
    "melis": ("melis", {"hidden": "48,48", "epochs": 2, "initial_deviation": 0.2}),
    "mlp": ("mlp", NETWORK),
    "auto": ("auto", {"effort": "quick", "epochs": 1}),
    "per-category": ("per-category", TREES | {"resample": "reweight"}),
    "melis experts": (
        "per-category",
        {
            "expert": "melis",
            "hidden": "48",
            "epochs": 1,
            "initial_deviation": 0.2,
            "variant": "best",
        },
    ),
    **{name: ("federation", TREES | ROUTER | {"variant": name}) for name in VARIANTS},
}


def session_of(run, folder):
    run.export("onnx", folder / "model.onnx")
    return onnxruntime.InferenceSession(folder / "model.onnx")


def agreement(run, frame, folder, **ids):
    """The share of scores within 1e-4, with the columns that the metadata names."""
    session = session_of(run, folder)
    columns = json.loads(session.get_modelmeta().custom_metadata_map["features"])
    (scores,) = session.run(["score"], {"events": frame[columns].to_numpy(np.float32), **ids})
    expected = run.predict(frame, jobs=1).score.to_numpy()
    assert scores.shape == expected.shape and expected.std() > 1e-3
    gaps = np.abs(scores - expected)
    logging.getLogger(__name__).warning(
        "%d of %d are off, by up to %.1e", (gaps > 1e-4).sum(), len(gaps), gaps.max()
    )
    return np.mean(gaps <= 1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_agrees_with_predict(name, toy_frame, tmp_path):
    model, parameters = MODELS[name]
    frame = toy_frame.drop(columns=["KaggleSet", "KaggleWeight"])
    run = train(frame[:800], tmp_path / "run", model=model, parameters=parameters, repeats=1)
    assert (frame.DER_mass_MMC == -999).any()
    assert agreement(run, frame[800:], tmp_path) >= 0.999


def labelled(seed):
    frame = pd.concat([draw(300, 0, seed), draw(300, 1, seed + 1)], ignore_index=True)
    rows = np.arange(600)
    return frame.assign(
        label=rows // 300, large=2**62 + rows + seed, negative=-(2**60) - rows, run=rows % 7
    )


@pytest.mark.parametrize(
    "ids", [["large"], ["negative"], ["run", "negative", "large"], []], ids=str
)
def test_folds_by_id_are_inside_the_graph(ids, tmp_path):
    options = {"label": "label", "features": ["x", "y", "iso"], "id": ids, "repeats": 2}
    run, frame = train(labelled(0), tmp_path / "run", folds=3, **options), labelled(2)
    given = {"event_id": frame[ids].to_numpy(np.int64).squeeze()} if ids else {}
    assert frame.iso.isna().any()
    assert agreement(run, frame, tmp_path, **given) == 1
    if ids:
        assert agreement(run, frame, tmp_path, event_id=given["event_id"] + 1) < 0.5


def test_the_inputs_of_an_analysis_are_its_expressions(tmp_path):
    run = train(
        write_analysis(tmp_path), tmp_path / "run", features=["x + y", "abs(m)"], missing=-1
    )
    session, frame = session_of(run, tmp_path), draw(50, 0, 5).assign(iso=0)
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata == {
        "features": ["x + y", "abs(m)"], "id": [], "cut": run.cut, "select": "iso < 1",
        "missing": -1, "simulated": False,
    }  # fmt: skip
    (events,) = session.get_inputs()
    assert (events.name, events.type, events.shape) == ("events", "tensor(float)", ["rows", 2])
    inputs = np.column_stack([frame.x + frame.y, frame.m.abs()]).astype(np.float32)
    for rows in (1, 50):
        (scores,) = session.run(None, {"events": inputs[:rows]})
        assert scores == pytest.approx(run.predict(frame).score[:rows], abs=1e-6)


def test_a_graph_that_disagrees_is_not_written(tmp_path, monkeypatch):
    from sigsift.export import tracing

    run = train(labelled(0), tmp_path / "run", label="label", features=["x", "y"])
    monkeypatch.setitem(tracing._DIRECT, "exp", "Abs")
    with pytest.raises(SigsiftError, match="wasn't written"):
        session_of(run, tmp_path)
    assert not list(tmp_path.glob("*.onnx"))


def test_a_foreign_estimator_is_refused():
    from sigsift.export.estimators import traced

    with pytest.raises(InputError, match="LogisticRegression has no ONNX form"):
        traced(LogisticRegression(), None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "parameters"), [("melis", {"epochs": 5}), ("federation", {}), ("auto", {})]
)
def test_real_events_agree(model, parameters, real_events, tmp_path):
    run = train(real_events, tmp_path / "run", model=model, parameters=parameters, repeats=1)
    assert agreement(run, pd.read_csv(real_events), tmp_path) >= 0.999
