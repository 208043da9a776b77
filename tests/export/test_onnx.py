"""`export --to onnx`, against `predict` on events that the export never saw."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from toy_analysis import draw, train, write_analysis

from sigsift.errors import InputError, SigsiftError
from sigsift.federation.estimators import VARIANTS
from sigsift.learning.presets import PRESETS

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
    "pairs": ("pairs", {"epochs": 1}),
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

    with pytest.raises(InputError, match="LogisticRegression can't be exported"):
        traced(LogisticRegression(), None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "parameters"), [("melis", {"epochs": 5}), ("federation", {}), ("auto", {})]
)
def test_real_events_agree(model, parameters, real_events, tmp_path):
    learned, unseen = (frame := pd.read_csv(real_events))[:15_000], frame[15_000:]
    run = train(learned, tmp_path / "run", model=model, parameters=parameters, repeats=1)
    assert agreement(run, unseen, tmp_path) >= 0.999


# It needs only NumPy and ONNX Runtime, so that it runs in their own environment.
IN_RUNTIME = """
import pathlib, sys, numpy, onnxruntime
assert onnxruntime.__version__.startswith(sys.argv[2]), onnxruntime.__version__
for path in sorted(pathlib.Path(sys.argv[1]).glob("*.onnx")):
    print(path.name, flush=True)
    feed = dict(numpy.load(path.with_suffix(".npz")))
    expected = feed.pop("expected")
    (scores,) = onnxruntime.InferenceSession(str(path)).run(None, feed)
    numpy.testing.assert_allclose(scores, expected, atol=1e-4)
"""
PRODUCTS = {
    "transposed right": lambda x, m: (m.T @ x.T).T,
    "transposed left": lambda x, m: x @ (x.T @ x),
    "scaled": lambda x, m: ((x * 2.0) @ m) / 3.0,
    "vectors": lambda x, m: x * ((x[:, 0] @ x) + (x.T @ x[:, 1]) + (m[0] @ m.T @ m)),
}


@pytest.fixture(scope="module")
def exports(toy_frame, tmp_path_factory):
    """A folder of models of every kind, each with its inputs and the scores that they should give."""
    from onnx import helper, save

    from sigsift.export.onnx_model import graph_of
    from sigsift.export.tracing import Graph

    folder, frame = (
        tmp_path_factory.mktemp("exports"),
        toy_frame.drop(columns=["KaggleSet", "KaggleWeight"]),
    )
    assert {model for model, _ in MODELS.values()} == set(PRESETS)
    splits = {"by id": {"split": "event-id"}, "by features": {"split": "event-id"}}
    trainings = {name: {"model": m, "parameters": p} for name, (m, p) in MODELS.items()} | splits
    for name, options in trainings.items():
        own = frame.drop(columns="EventId") if name == "by features" else frame
        run = train(own[:800], folder / name, repeats=1, **options)
        session, new = session_of(run, folder), own[800:1000]
        columns = json.loads(session.get_modelmeta().custom_metadata_map["features"])
        feed = {"events": new[columns].to_numpy(np.float32), "event_id": frame.EventId[800:1000]}
        feed = {item.name: feed[item.name] for item in session.get_inputs()}
        np.savez(folder / name, expected=run.predict(new, jobs=1).score, **feed)
        (folder / "model.onnx").rename(folder / f"{name}.onnx")

    x, matrix = np.split(np.random.default_rng(0).normal(size=(8, 3)), [5])
    for name, product in PRODUCTS.items():
        whole = graph_of({"result": product(Graph().input("x", x[:2]), matrix)})
        model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
        save(model, folder / f"{name}.onnx")
        np.savez(folder / name, expected=product(x, matrix), x=x)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.14", "1.18", "1.19", "1.20", "1.21", "installed"])
def test_the_runtimes_of_the_experiments_agree(version, request):
    python = Path(os.environ.get("SIGSIFT_TEST_RUNTIMES", ".venv/runtimes"), version, "bin/python")
    if version == "installed":
        python, version = Path(sys.executable), onnxruntime.__version__
    if not python.exists():
        pytest.skip(
            f"There is no {python} with ONNX Runtime {version}; `make runtimes` installs it"
        )
    command = [python, "-c", IN_RUNTIME, request.getfixturevalue("exports"), version]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(".onnx") == len(MODELS) + 2 + len(PRODUCTS)
