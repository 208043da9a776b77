"""The largest samples at hand, each as one fixed set of test events and a pool to train on."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import auto_events
import numpy as np
import pandas as pd
import search_events
import uproot

from sigsift.higgsml.toys import simulate
from sigsift.kinematics import HIGGSML_FEATURES, HIGGSML_UNDEFINED
from sigsift.stats.scored import Scored
from sigsift.stats.weights import balanced

NAMES = ("higgsml", "search", "four-lepton", "toys")


class Sample(NamedTuple):
    """Shuffled events, of which the last `tested` are never trained on."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    objects: dict | None
    jets: int | None  # the column of their count
    tested: int

    def scored(self, estimator, count):
        """The test events, as scored after training on the first `count`."""
        own, test = slice(min(count, len(self.y) - self.tested)), slice(-self.tested, None)
        estimator.fit(self.X[own], self.y[own], balanced(self.weights[own], self.y[own]))
        return Scored.of(
            self.y[test], estimator.predict_proba(self.X[test])[:, 1], self.weights[test]
        )


def load(name, folder, toys=1_000_000):
    """`folder` holds search/, four-lepton/ and higgsml/."""
    folder, objects, jets = Path(folder), auto_events.OBJECTS, HIGGSML_FEATURES.index("PRI_jet_num")
    if name == "higgsml":
        (X, y, weights), tested = auto_events.read(folder / "higgsml/events.csv.gz"), 6889
    elif name == "toys":
        frame, tested = pd.concat(map(pd.DataFrame, simulate(toys + 100_000))), 100_000
        X = frame[list(HIGGSML_FEATURES)].replace(HIGGSML_UNDEFINED, np.nan)
        y, weights = (frame["Label"] == "s").to_numpy(int), frame["Weight"].to_numpy()
    elif name == "search":
        with tempfile.TemporaryDirectory() as scratch:
            path = f"{scratch}/analysis.toml"
            search_events.analysis(path, folder / name, {"tth": ""}, "true", "ttbar_[12]")
            (X, y, weights), tested = search_events.read(path), 13_000
        objects, jets = search_events.positions(X), list(X).index("count(jets)")
    else:
        parts = [
            uproot.open(p)["Analysis"].arrays(library="pd")
            for p in sorted((folder / name).iterdir())
        ]
        X, y = pd.concat(parts), np.repeat([0, 1], list(map(len, parts)))
        weights, objects, jets, tested = X.pop("f_weight").to_numpy(float), None, None, 18_000
        del X["f_mass4l"]  # which alone separates the classes
    order = np.random.default_rng(0).permutation(len(y))
    return Sample(np.asarray(X, np.float32)[order], y[order], weights[order], objects, jets, tested)
