"""Whether a fit's figures hold, on Gaussian toys with weights, a free background and systematics.

Each run's two significances are set against what its frozen bins give on fresh events. The first
run's workspace then gives pseudo-experiments, whose auxiliary data fluctuate too.
"""

import json
import logging
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import sigsift
from sigsift.inference.likelihood import Likelihood, in_numpy
from sigsift.inference.limits import Profile

RUNS, FRESH, EXPERIMENTS = 30, 2, 2000
# Each sample's events, mean and yield.
SAMPLES = {"signal": (20_000, 1.2, 100), "top": (30_000, 0, 3000), "z": (15_000, -0.4, 3000)}
ANALYSIS = """
id = "event"
weight = "w"
features = ["x", "y"]
select = "iso < 1"
regions.control = "iso >= 1"
samples.signal = {{ files = "signal.parquet", role = "signal" }}
samples.top = {{ files = "top.parquet", role = "background" }}
samples.z = {{ files = "z.parquet", role = "background", floating = true }}
systematics.top = {{ samples = "top", up = {{ factor = 1.1 }} }}
systematics.slope = {{ up = {{ factor = "1 + 0.03 * tanh(x)" }} }}
model = {{ name = "xgboost", resamples = 100, set = {{ n_estimators = 40, max_depth = 3 }} }}
[fit]
{edges}
"""


def write(folder, draw, edges=""):
    folder.mkdir()
    rng = np.random.default_rng(draw)
    for number, (name, (count, mean, total)) in enumerate(SAMPLES.items()):
        x, y = rng.normal(mean, 1, (2, count))
        weights = rng.exponential(total / count, count)
        ids = np.arange(count) + 10**5 * number + 10**6 * draw
        columns = {"event": ids, "x": x, "y": y, "iso": rng.uniform(0, 1.4, count), "w": weights}
        pd.DataFrame(columns).to_parquet(folder / f"{name}.parquet")
    (path := folder / "analysis.toml").write_text(ANALYSIS.format(edges=edges))
    return path


def significances(folder, number):
    """Quoted, held out, and on fresh events."""
    first = number * (FRESH + 1)
    run = sigsift.train(write(folder / f"in{first}", first), folder / f"run{first}", progress=False)
    fit, fresh = run.metrics.fit["signal"], []
    edges = "\n".join(f'edges."{name}" = {own}' for name, own in fit["edges"].items())
    for draw in range(first + 1, first + 1 + FRESH):
        analysis = write(folder / f"in{draw}", draw, edges)
        other = run.assess(folder / f"run{draw}", analysis, progress=False)
        fresh.append(other.metrics.fit["signal"]["significance"])
    return fit["significance"], fit["significance_held_out"], np.mean(fresh)


def coverage(document):
    rng, covered = np.random.default_rng(0), 0
    with in_numpy():
        likelihood = Likelihood(document)
        truth, bins = likelihood.nominal, likelihood.model.config.nmaindata
        expected = likelihood.asimov(truth)
        for _ in range(EXPERIMENTS):
            auxiliary = rng.normal(expected[bins:], likelihood.widths[likelihood.constrained])
            data = np.append(rng.poisson(expected[:bins]), auxiliary)
            low, high = Profile(likelihood, data, likelihood.minimum(data, truth)).interval()
            covered += low <= 1 <= high
    return covered / EXPERIMENTS


def main():
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name, mock.patch("sigsift.report.page.write_page"):
        folder = Path(name)
        *stated, fresh = np.transpose([significances(folder, number) for number in range(RUNS)])
        print(f"On fresh events: {fresh.mean():.3f}")
        for title, own in zip(("significance", "significance_held_out"), stated, strict=True):
            ratios = own / fresh
            print(f"{title}: {ratios.mean():.3f} ± {ratios.std(ddof=1) / RUNS**0.5:.3f} of that")
        sigsift.load(folder / "run0").export("pyhf", folder / "workspace.json")
        document = json.loads((folder / "workspace.json").read_text())
    print(f"The 68% interval covers {coverage(document):.1%} of {EXPERIMENTS:,} pseudo-experiments")


if __name__ == "__main__":
    main()
