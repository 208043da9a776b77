"""Store tiny runs of the installed release, with what it predicts from them.

    python tests/stored_runs/make.py tests/stored_runs/format-1

Run this once for each released format, with that release's code. A stored folder never
changes afterwards: it stands for the runs on users' disks.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import uproot
from sigsift.data.simulation import simulate

import sigsift

TREES = {"n_estimators": 6, "max_depth": 3}
ROUTER = {"steps": 60, "trials": 3, "n_neighbors": 15}
FLAT = {"data": "flat.parquet", "label": "label", "weight": "w"}
RUNS = {
    "auto": {"data": "higgsml.csv.gz", "model": "auto", "parameters": {"effort": "quick", "epochs": 3}},
    "melis": {
        "data": "higgsml.csv.gz", "model": "melis", "repeats": 2,
        "parameters": {"hidden": [12, 12], "epochs": 30, "initial_deviation": 0.2, "dropout": 0.1},
    },
    "federation": {**FLAT, "id": "event", "model": "federation", "parameters": TREES | ROUTER},
    "per-category": {
        **FLAT, "id": "event", "model": "per-category", "split": "stratified",
        "parameters": TREES | {"variant": "best", "resample": "rwo+cnn-tomek"},
    },
    "xgboost": {"data": "analysis.toml", "model": "xgboost", "parameters": TREES},
    "mlp": {
        **FLAT, "id": "event", "model": "mlp", "split": "stratified", "validation": "flat-new.parquet",
        "parameters": {"hidden": [8, 8], "epochs": 20, "batch_size": 32},
    },
    "no-id": {**FLAT, "ignore": ["event"], "model": "xgboost", "parameters": TREES},
    "stratified": {"data": "higgsml.csv.gz", "model": "xgboost", "parameters": TREES},
}  # fmt: skip
UNFINISHED = {"unfinished": "stratified", "unfinished-analysis": "xgboost"}
# What each run predicts, and what it is evaluated on.
NEW_EVENTS = {
    "higgsml.csv.gz": ("higgsml-new.csv.gz", "higgsml-new.csv.gz"),
    "flat.parquet": ("flat-new.parquet", "flat-new.parquet"),
    "analysis.toml": ("top.root", "analysis.toml"),
}
ANALYSIS = """\
features = ["x", "m", "Max$(Jet_pt)", "nJet"]
id = ["run", "event"]
weight = "w"
select = "iso < 1"

[regions]
loose = "iso >= 1"

[systematics.scale]
up = { columns = { x = "x + 0.2" } }
down = { columns = { x = "x - 0.2" } }

[samples.higgs]
files = "higgs.root"
role = "signal"

[samples.top]
files = "top.root"
role = "background"

[samples.zjets]
files = "zjets.root"
role = "background"

[samples.data]
files = "data.root"
role = "data"
"""


def write_higgsml(path, count, seed):
    frame = pd.DataFrame(next(simulate(count, seed=seed)))
    frame.round(dict.fromkeys(frame.filter(regex="^(DER|PRI)_"), 2)).to_csv(path, index=False)


def write_flat(path, count, seed):
    rng = np.random.default_rng(seed)
    label, jets = rng.integers(2, size=count), rng.integers(3, size=count)
    columns = {
        "x": rng.normal(label, 1),
        "y": rng.normal(4 * jets + label / 2, 0.7),
        "pt": np.where(jets > 0, rng.exponential(30 + 20 * label), np.nan),
        "njets": np.where(rng.random(count) < 0.2, np.nan, jets),
        "w": rng.uniform(0.5, 1.5, count) * np.where(label, 0.05, 1),
    }
    frame = pd.DataFrame(columns).astype(np.float32)
    frame.assign(event=seed * 10_000 + np.arange(count), label=label).to_parquet(path)


def write_ntuple(path, count, mean, weight, seed):
    rng = np.random.default_rng(seed)
    jets = rng.poisson(2, count)
    pt = rng.exponential(40 + 10 * mean, jets.sum()).astype(np.float32)
    branches = {
        "run": np.full(count, seed, np.int32),
        "event": np.arange(count),
        "x": rng.normal(mean, 1, count).astype(np.float32),
        "m": rng.normal(100 + 10 * mean, 15, count).astype(np.float32),
        "iso": rng.uniform(0, 1.4, count).astype(np.float32),
        "Jet": ak.zip({"pt": ak.unflatten(pt, jets)}),
    }
    if weight:
        branches["w"] = (weight * rng.uniform(0.5, 1.5, count)).astype(np.float32)
    with uproot.recreate(path) as file:
        types = {name: ak.Array(values).type.content for name, values in branches.items()}
        file.mktree("Events", types).extend(branches)


def write_events():
    write_higgsml("higgsml.csv.gz", 400, 1)
    write_higgsml("higgsml-new.csv.gz", 100, 2)
    write_flat("flat.parquet", 800, 1)
    write_flat("flat-new.parquet", 300, 2)
    write_ntuple("higgs.root", 300, 1.2, 0.08, 1)
    write_ntuple("top.root", 400, 0.0, 0.5, 2)
    write_ntuple("zjets.root", 300, -0.5, 0.4, 3)
    write_ntuple("data.root", 320, -0.2, None, 4)
    Path("analysis.toml").write_text(ANALYSIS)


def store(name, options):
    """Train a run, and return how it was trained and what it gives."""
    options = {"folds": 2, "resamples": 100} | options
    run = sigsift.train(output=name, jobs=1, progress=False, **options)
    predicted, evaluated = NEW_EVENTS[options["data"]]
    scores, metrics = run.predict(predicted, jobs=1), run.evaluate(evaluated)
    with tempfile.TemporaryDirectory() as scratch:
        workspace = run.export("pyhf", Path(scratch, "workspace.json"))
    for rebuilt in ("figures", ".locks"):
        shutil.rmtree(Path(name, rebuilt))
    Path(name, "report.html").unlink()
    return {
        "options": options,
        "cut": run.cut,
        "predicted": predicted,
        "scores": [round(score, 7) for score in scores.score.tolist()],
        "selected": int(scores.selected.sum()),
        "evaluated": evaluated,
        "auc": metrics.auc,
        "ams": metrics.ams,
        "pyhf_significance": workspace["expected_significance"],
    }


def interrupt(name, finished):
    """What a training leaves that was stopped after its first member."""
    Path(name, "members").mkdir(parents=True)
    for kept in ("run.json", "members/0000.safetensors"):
        shutil.copy(Path(finished, kept), Path(name, kept))


def main(folder):
    folder.mkdir()
    os.chdir(folder)
    write_events()
    Path("expected").mkdir()
    for name, options in RUNS.items():
        Path("expected", f"{name}.json").write_text(json.dumps(store(name, options)) + "\n")
    for name, finished in UNFINISHED.items():
        interrupt(name, finished)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
