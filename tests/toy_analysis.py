"""A small analysis.toml with samples, regions and collision data, for the report's and exports' tests."""

import json
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pandas as pd

import sigsift

TREES = {"model": "xgboost", "parameters": {"n_estimators": 8, "max_depth": 3}}
HOSTILE = ("<script>", "$x_{")
# Each sample's role, events, mean of x and weight. The data follow the backgrounds.
SAMPLES = {
    "higgs": ("signal", 1500, 1.5, 0.04),
    "top": ("background", 3000, 0.0, 0.5),
    "zjets": ("background", 1500, -0.5, 1.0),
}
# "loose" overlaps the signal region, and "undefined" meets events for which `select` is NaN.
REGIONS = '[regions]\nloose = "iso < 2"\nundefined = "isnan(iso) || m > 110"\n'
SYSTEMATICS = """
[systematics.scale]
up = { columns = { x = "x + 0.3" } }
down = { columns = { x = "x - 0.3" } }
[systematics.top]
samples = "top"
up = { factor = 1.2 }
[systematics.generator]
up = { weight = "w * 0.9" }
[systematics.tiny]
up = { columns = { y = "y + 1e-6" } }
"""


def draw(count, mean, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": rng.normal(mean, 1, count),
            "y": rng.normal(mean / 2, 1, count),
            "m": rng.normal(100 + 10 * mean, 15, count),
            "iso": np.where(rng.random(count) < 0.05, np.nan, rng.uniform(0, 2, count)),
        }
    )


def collisions():
    return pd.concat([draw(1500, 0.0, 10), draw(1500, -0.5, 11)], ignore_index=True)


def write_analysis(folder, tables="", data=None, hostile=False):
    """With `hostile`, two features and two samples are named like markup."""
    folder.mkdir(exist_ok=True)
    columns = dict(zip("xy", HOSTILE, strict=True)) if hostile else {}
    names = dict(zip(("top", "zjets"), HOSTILE, strict=True)) if hostile else {}
    frames = {
        name: (role, draw(count, mean, seed).assign(w=weight))
        for seed, (name, (role, count, mean, weight)) in enumerate(SAMPLES.items())
    }
    frames["data"] = "data", collisions() if data is None else data
    features = [columns.get(name, name) for name in "xym"]
    text = f'features = {json.dumps(features)}\nselect = "iso < 1"\nweight = "w"\n'
    text += f'sculpt = "{features[0] if hostile else "m / 2"}"\n{tables}\n'
    for name, (role, frame) in frames.items():
        frame.rename(columns=columns).to_parquet(folder / f"{name}.parquet")
        text += f'[samples."{names.get(name, name)}"]\nfiles = "{name}.parquet"\nrole = "{role}"\n'
    (path := folder / "analysis.toml").write_text(text)
    return path


def train(data, output, drawn=False, **options):
    """A quick run. Drawing would take most of its time, so that is done only when asked for."""
    options = {"folds": 2, "resamples": 100, "jobs": 1, "progress": False} | options
    options = options if "model" in options else TREES | options
    if drawn:
        return sigsift.train(data, output, **options)
    with mock.patch("sigsift.report.page.write_page"):
        return sigsift.train(data, output, **options)


def assess(run, output, data=None, drawn=False, **options):
    with nullcontext() if drawn else mock.patch("sigsift.report.page.write_page"):
        return run.assess(output, data, jobs=1, progress=False, **options)
