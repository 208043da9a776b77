"""Flatness and separation on the four-lepton events, beside hep_ml's boosting with a flatness loss.

python benchmarks/classifiers/search_decorrelation.py FOLDER [--model NAME]. Needs `pip install hep_ml`.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pyhf
from hep_ml.gradientboosting import UGradientBoostingClassifier
from hep_ml.losses import BinFlatnessLossFunction

import sigsift
from sigsift.stats.scored import Scored
from sigsift.stats.sculpting import sculpting
from sigsift.stats.weights import balanced

MASS = "f_mass4l"
ANGLES = ("costhetastar", "costheta1", "costheta2", "phi", "phistar1")
FEATURES = ["f_Z1mass", "f_Z2mass", "f_pt4l", "f_eta4l", *(f"f_angle_{name}" for name in ANGLES)]
ANALYSIS = """
weight = "f_weight"
select = "f_mass4l > 100 && f_mass4l < 180"
samples.higgs = {{ files = "{0}/sig_HZZ4l_8TeV.root", role = "signal" }}
samples.zz = {{ files = "{0}/bkg_ZZ4l_8TeV.root", role = "background" }}
"""


def flatness_boosting(frame, y, weights, coefficient):
    scores, folds = np.zeros(len(y)), np.random.default_rng(0).permutation(len(y)) % 5
    for held in folds == np.arange(5)[:, None]:
        loss = BinFlatnessLossFunction(
            [MASS], uniform_label=0, fl_coefficient=coefficient, n_bins=15
        )
        model = UGradientBoostingClassifier(
            loss,
            n_estimators=150,
            max_depth=5,
            subsample=0.7,
            train_features=FEATURES,
            random_state=0,
        )
        model.fit(frame[~held], y[~held], sample_weight=balanced(weights[~held], y[~held]))
        scores[held] = model.predict_proba(frame[held])[:, 1]
    return scores


def false_signal(events, mass, cut):
    """In deviations, when the background after the cut is fitted with its shape before it.

    The events count as many as their effective number, so chance alone gives about 1.
    """
    edges, passed = np.linspace(100, 180, 21), events.scores >= cut
    before, after, signal = (
        np.histogram(mass[rows], edges, weights=events.weights[rows])[0]
        for rows in (~events.labels, ~events.labels & passed, events.labels & passed)
    )
    after *= after.sum() / events.variance(~events.labels & passed)
    samples = [
        {
            "name": name,
            "data": list(sums * size / sums.sum()),
            "modifiers": [{"name": factor, "type": "normfactor", "data": None}],
        }
        for name, sums, size, factor in (
            ("s", signal, after.sum() / 10, "mu"),
            ("b", before, after.sum(), "norm"),
        )
    ]
    model = pyhf.Model({"channels": [{"name": "mass", "samples": samples}]}, poi_name="mu")
    return float(
        np.sqrt(
            pyhf.infer.test_statistics.q0(0, list(after), model, [1, 1], [(0, 20)] * 2, [False] * 2)
        )
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--model", default="auto")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "a.toml")).write_text(ANALYSIS.format(given.folder / "four-lepton"))
        frame = sigsift.read(path, features=[*FEATURES, MASS])
        y, weights = (frame.pop("sample") == "higgs").to_numpy(int), frame.pop("weight").to_numpy()

        def ours(name, **options):
            run = sigsift.train(
                path,
                Path(scratch, name),
                features=FEATURES,
                model=given.model,
                progress=False,
                **options,
            )
            return run.scores["score"].to_numpy()

        mass = frame[MASS].to_numpy()
        print(
            "| Score | χ² at 30% | At 10% | False signal at 30% | At 10% | AUC, 120 to 130 GeV | Seconds |"
        )
        for name, scores in {
            "plain": lambda: ours("plain"),
            "decorrelated": lambda: ours("decorrelated", decorrelate=MASS),
            "hep_ml, 10": lambda: flatness_boosting(frame, y, weights, 10),
            "hep_ml, 60": lambda: flatness_boosting(frame, y, weights, 60),
        }.items():
            start = time.perf_counter()
            events, seconds = Scored.of(y, scores(), weights), time.perf_counter() - start
            rows = sculpting(events, mass, None)
            cells = [f"{row['chi2_per_dof']:.1f}" for row in rows]
            cells += [f"{false_signal(events, mass, row['cut']):.1f}σ" for row in rows]
            peak = events[(mass > 120) & (mass < 130)].auc()
            print(f"| {name} | {' | '.join(cells)} | {peak:.4f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
