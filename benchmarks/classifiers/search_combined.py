"""A Z′ scan with classes, a decorrelated score and `robust_to`, with true and with shuffled labels.

python benchmarks/classifiers/search_combined.py FOLDER [--model MODEL]

FOLDER holds the fast simulation of the search. For shuffled labels, the selected events of all
samples are dealt out anew, so that each sample keeps its size and yield but all look alike. A
score then has nothing to find: its AUC must be 0.5, and its fit no better than counting.
"""

import argparse
import tempfile
import time
from pathlib import Path

import awkward as ak
import numpy as np
import search_events
import uproot

import sigsift

MASSES = (500, 750, 1000, 1500)
BACKGROUNDS = {"ttbar_1": 5000, "wjets": 500}  # the yield of each
SIGNAL_YIELD = 60
COMBINATIONS = {
    "scan": {},
    "classes, decorrelate": {"classes": "groups", "decorrelate": "ht"},
    "robust_to": {"robust_to": "jes"},
    "all three": {"classes": "groups", "decorrelate": "ht", "robust_to": "jes"},
}
MORE = """
[samples.wjets]
files = "{folder}/wjets.root"
role = "background"

[systematics]
jes = {{ up.columns.Jet_pt = "Jet_pt * 1.03", down.columns.Jet_pt = "Jet_pt * 0.97" }}
rate = {{ samples = ["ttbar", "wjets"], up.factor = 1.05 }}

[fit]
method = "asymptotic"
"""


def write_samples(source, target, shuffle):
    """Copy the files with weights that add up to each sample's yield."""
    yields = BACKGROUNDS | {f"zprime_{mass}": SIGNAL_YIELD for mass in MASSES}
    samples = [uproot.open(source / f"{name}.root")["Events"].arrays() for name in yields]
    events, sizes = ak.concatenate(samples), [len(sample) for sample in samples]
    events["event"] = np.arange(len(events))
    if shuffle:
        events = events[np.random.default_rng(0).permutation(len(events))]
        events["genWeight"] = np.ones(len(events))
    for (name, total), end, size in zip(yields.items(), np.cumsum(sizes), sizes, strict=True):
        sample = events[end - size : end]
        sample["genWeight"] = sample.genWeight * total / ak.sum(sample.genWeight)
        with uproot.recreate(target / f"{name}.root") as file:
            file.mktree("Events", {n: sample[n] for n in sample.fields if not n.startswith("n")})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--model", default="xgboost")
    given = parser.parse_args()
    for shuffle in (False, True):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_samples(given.folder, folder, shuffle)
            signals = {f"zprime_{mass}": f"parameters.mass = {mass}" for mass in MASSES}
            more = MORE.format(folder=folder)
            path = search_events.analysis(folder / "a.toml", folder, signals, "true", more=more)
            for title, options in COMBINATIONS.items():
                start = time.perf_counter()
                metrics = sigsift.train(
                    path, folder / title, model=given.model, folds=3, progress=False, **options
                ).metrics
                cells = [
                    f"{row['auc']:.3f}, {metrics.fit[name]['significance']:.2f}σ"
                    for name, row in metrics.scan["hypotheses"].items()
                ]
                labels, seconds = "shuffled" if shuffle else "true", time.perf_counter() - start
                print(f"| {title}, {labels} | {' | '.join(cells)} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
