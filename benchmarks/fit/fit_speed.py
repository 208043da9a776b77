"""The fit's speed on one core, beside NextStat and pyhf in the same run.

    python benchmarks/fit/fit_speed.py FITS_FOLDER

The folder holds `four-tops.json` and `trileptons/`. All times are CPU seconds, and the least of a
few repeats. A fit and a toy should each take a tenth of NextStat's time at most, and the whole
asymptotic result at most 100 of NextStat's fits.
"""

import json
import logging
import os
import sys
import time
import warnings
from pathlib import Path

os.environ["RAYON_NUM_THREADS"] = "1"  # NextStat's

import nextstat
import numpy as np
import pyhf
from false_discoveries import pooled_model, shape
from threadpoolctl import threadpool_limits

import sigsift
from sigsift.inference import toys
from sigsift.inference.ensembles import Toys
from sigsift.inference.minimiser import minimise
from sigsift.inference.model import Data, Model
from sigsift.inference.profile import Profile

TOYS = 30


def timed(compute, repeats=3):
    """Return the least time that `compute` takes, and its result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = compute()
        times.append(time.process_time() - start)
    return min(times), result


def pyhf_fit(document):
    workspace = pyhf.Workspace(document)
    model = workspace.model()
    with warnings.catch_warnings(action="ignore"):
        return timed(
            lambda: pyhf.infer.mle.fit(workspace.data(model), model, return_fitted_val=True)[1] / 2,
            1,
        )


def four_tops(path):
    document = json.loads(path.read_text())
    model, peer = Model(document), nextstat.from_pyhf(path.read_text())
    their_fit, theirs = timed(lambda: nextstat.fit(peer))
    their_toy = (
        timed(lambda: nextstat.fit_toys(peer, list(theirs.parameters), n_toys=TOYS), 1)[0] / TOYS
    )
    print(f"NextStat: a fit {their_fit:.3f} s to -ln L = {theirs.nll:.3f}, a toy {their_toy:.3f} s")

    for title, start in (
        ("a fit", model.nominal),
        ("a fit with the search from random starts", None),
    ):
        seconds, best = timed(lambda start=start: minimise(model, model.observed, start))
        nll = model.nll(best.values, model.observed)
        print(
            f"sigsift: {title} {seconds:.4f} s to {nll:.3f}, {seconds / their_fit:.3f} of NextStat's"
        )

    def fit_toys():
        drawn = model.pseudo_data(best.values, TOYS, np.random.default_rng(0))
        return [minimise(model, Data(*data), best.values) for data in zip(*drawn, strict=True)]

    seconds = timed(fit_toys)[0] / TOYS
    print(f"sigsift: a toy {seconds:.4f} s, {seconds / their_toy:.3f} of NextStat's")
    seconds = timed(lambda: sigsift.fit(path, method="asymptotic", jobs=1, progress=False), 2)[0]
    print(
        f"sigsift: the whole result {seconds:.1f} s, or {seconds / their_fit:.0f} of NextStat's fits"
    )
    try:
        print("pyhf: a fit {:.1f} s to {:.3f}".format(*pyhf_fit(document)))
    except pyhf.exceptions.FailedMinimization:
        print("pyhf: no minimum")


def trileptons(folder):
    options = {"patch": folder / "patch.*.json", "jobs": 1, "progress": False}
    seconds, result = timed(lambda: sigsift.fit(folder / "BkgOnly.json", **options), 1)
    print(f"sigsift: all results of {len(result.metrics.fit)} trilepton points {seconds:.1f} s")


def toy_limit():
    rng, background = np.random.default_rng(0), np.geomspace(30, 0.5, 10)
    changes = rng.normal(0, 0.04, (20, 2)) @ [np.ones(10), np.linspace(-1, 1, 10)]
    modifiers = [
        shape(f"a{k}", background * (1 + c), background / (1 + c)) for k, c in enumerate(changes)
    ]
    model = pooled_model({"channel": (np.linspace(0.1, 2, 10), background, modifiers)})
    profile = Profile.of_asimov(model, model.with_strength(0))
    seconds, found = timed(lambda: toys.limits(profile, profile, Toys()))
    print(
        f"sigsift: a toy limit with its band, for 10 bins and 20 nuisances, {seconds:.1f} s: "
        f"{found.values[0]:.3f} ± {found.errors[0]:.3f}"
    )


if __name__ == "__main__":
    logging.getLogger("sigsift").setLevel(logging.ERROR)
    with threadpool_limits(1):
        four_tops(Path(sys.argv[1], "four-tops.json"))
        trileptons(Path(sys.argv[1], "trileptons"))
        toy_limit()
