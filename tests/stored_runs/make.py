"""Store tiny runs of the installed release, with the scores and results that they give.

    python tests/stored_runs/make.py tests/stored_runs/format-N

Run this once for each released format, with that release's code. A stored folder never
changes afterwards: it stands for the runs on users' disks. The runs of format 1 came from
this script as it was in commit 3de1260.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import sigsift

TRAINING = {
    "model": "xgboost",
    "parameters": {"n_estimators": 6, "max_depth": 3},
    "folds": 2,
    "resamples": 100,
}
COMMON = """\
features = ["x", "m"]
id = "event"
weight = "w"
select = "iso < 1"
"""
SAMPLES = """
[samples]
higgs = { files = "higgs.parquet", role = "signal" }
top = { files = "top.parquet", role = "background" }
zjets = { files = "zjets.parquet", role = "background" }
"""
SCANNED_SAMPLES = """
[samples]
higgs = { files = "higgs.parquet", role = "signal", parameters.mass = 112 }
heavy = { files = "heavy.parquet", role = "signal", parameters.mass = 120 }
top = { files = "top.parquet", role = "background" }
"""
DATA = 'data = { files = "data.parquet", role = "data" }\n'
CONTROL_REGION = 'regions.loose = "iso >= 1"\n'
SCALE = """
[systematics.scale]
samples = "top"
up.columns.x = "x + 0.4"
down.columns.x = "x - 0.4"
"""
FIT = "\n[fit]\nbins = 3\n"
ANALYSES = {
    "fit": COMMON + SAMPLES + SCALE + FIT,
    "scan": COMMON + SCANNED_SAMPLES + FIT,
    "classes": COMMON + SAMPLES + '\n[model]\nclasses = "groups"\n',
    "decorrelate": COMMON + SAMPLES + '\n[model]\ndecorrelate = "m"\n',
    "robust": COMMON + SAMPLES + SCALE + FIT + '\n[model]\nrobust_to = ["scale"]\n',
    "blind": COMMON + CONTROL_REGION + SAMPLES + DATA + FIT,
    "yields": COMMON + "yields = [20, 300]\n" + SAMPLES,
}


def draw(count, mean, seed):
    rng = np.random.default_rng(seed)
    columns = {
        "x": rng.normal(mean, 1, count),
        "m": rng.normal(100 + 10 * mean, 15, count),
        "iso": rng.uniform(0, 1.4, count),
        "w": rng.uniform(0.5, 1.5, count),
    }
    return pd.DataFrame(columns).astype(np.float32).assign(event=1000 * seed + np.arange(count))


def write_inputs():
    samples = {
        "higgs": (300, 1.2, 0.08),
        "heavy": (200, 2.0, 0.05),
        "top": (400, 0.0, 0.5),
        "zjets": (300, -0.5, 0.4),
    }
    for seed, (name, (count, mean, weight)) in enumerate(samples.items()):
        events = draw(count, mean, seed)
        events.assign(w=weight * events.w).to_parquet(f"{name}.parquet")
    draw(320, -0.2, 8).drop(columns="w").to_parquet("data.parquet")
    draw(60, 0.5, 9).to_parquet("new.parquet")
    for name, text in ANALYSES.items():
        Path(f"{name}.toml").write_text(text)


def store(run, analysis):
    """Write down what a run gives, and delete those of its files that it can rebuild."""
    predictions = run.predict("new.parquet", jobs=1)
    with tempfile.TemporaryDirectory() as scratch:
        workspace = run.export("pyhf", Path(scratch, "workspace.json"))
    expected = {
        "analysis": analysis,
        "options": TRAINING,
        "cut": run.cut,
        "scores": [round(score, 7) for score in predictions.score.tolist()],
        "selected": int(predictions.selected.sum()),
        "auc": run.evaluate(analysis).auc,
        "pyhf_significance": workspace["expected_significance"],
        "metrics": run.metrics.as_dict(),
    }
    Path("expected", f"{run.path.name}.json").write_text(json.dumps(expected) + "\n")
    for rebuilt in ("figures", "results", ".locks"):
        shutil.rmtree(run.path / rebuilt, ignore_errors=True)
    (run.path / "report.html").unlink()


def interrupt(name, finished):
    """Leave what a training leaves that was stopped after its first member."""
    Path(name, "members").mkdir(parents=True)
    for kept in ("run.json", "members/0000.safetensors"):
        shutil.copy(Path(finished, kept), Path(name, kept))


def main(folder):
    folder.mkdir()
    os.chdir(folder)
    Path(".gitattributes").write_text("* -text\n")
    Path("expected").mkdir()
    write_inputs()
    for name in ANALYSES:
        analysis = f"{name}.toml"
        store(sigsift.train(analysis, name, jobs=1, progress=False, **TRAINING), analysis)
    unblinded = sigsift.load("blind").assess("unblinded", unblind=True, jobs=1, progress=False)
    store(unblinded, "blind.toml")
    interrupt("unfinished", "yields")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
