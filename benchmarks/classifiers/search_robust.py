"""What `robust_to` gains in the fit: on INFERNO's benchmark, or with a jet energy scale.

python benchmarks/classifiers/search_robust.py inferno [--model NAME]
python benchmarks/classifiers/search_robust.py FOLDER --scale 0.03 [--model NAME]

The benchmark is de Castro and Dorigo's (arXiv:1806.04743): 50 signal and 1,000 background events.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import search_events

import sigsift

INFERNO = """
features = ["x", "y", "z"]
id = "Entry$"
yields = [50, 1000]
samples.signal = { files = "signal.parquet", role = "signal" }
samples.background = { files = "background.parquet", role = "background" }
model.robust_to = ["r", "lambda"]

[systematics]
r = { samples = "background", up.columns.x = "x + 0.4", down.columns.x = "x - 0.4" }
lambda = { samples = "background", up.columns.z = "z * 3 / 4", down.columns.z = "z * 3 / 2" }
rate = { samples = "background", up.factor = 1.1, down.factor = 0.9 }
"""
SCALE = """
[systematics.jes]
up.columns = {{ Jet_pt = "Jet_pt * {0}", Jet_mass = "Jet_mass * {0}" }}
down.columns = {{ Jet_pt = "Jet_pt * {1}", Jet_mass = "Jet_mass * {1}" }}
[model]
robust_to = ["jes"]
"""


def inferno(folder, events):
    generator = np.random.default_rng(0)
    for name, count, centre, widths, rate in (
        ("signal", events // 4, 0, (1, 1), 2),
        ("background", events, 2, (5**0.5, 3), 3),
    ):
        x, y = generator.normal((centre, 0), widths, (count, 2)).T
        z = generator.exponential(1 / rate, count)
        pd.DataFrame({"x": x, "y": y, "z": z}).to_parquet(folder / f"{name}.parquet")
    (folder / "a.toml").write_text(INFERNO)
    return folder / "a.toml"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--scale", type=float, default=0.03)
    parser.add_argument("--folds", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path, options, unit = Path(scratch, "a.toml"), {}, 1
        if given.data == "inferno":
            path, unit = inferno(path.parent, given.events), 50
        else:
            # The jets' threshold lies above the files' own, so that none is missing when shifted.
            more = SCALE.format(1 + given.scale, 1 - given.scale)
            search_events.analysis(
                path, given.data, {"tth": ""}, background="ttbar_[12]", more=more
            )
            path.write_text(path.read_text().replace("pt > 25", "pt > 28"))
            options = {"yields": (200, 5000), "background_uncertainty": 0.1}
        run = sigsift.train(
            path, f"{scratch}/run", model=given.model, folds=given.folds, progress=False, **options
        )
    print(
        {
            key: round(unit * value, 4)
            for key, value in run.metrics.robustness.items()
            if "error" in key
        }
    )


if __name__ == "__main__":
    main()
