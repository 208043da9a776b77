"""What the benchmarks of `auto` share: events as arrays, and paired figures."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import search_events

from sigsift.kinematics import HIGGSML_FEATURES, HIGGSML_OBJECTS, HIGGSML_UNDEFINED
from sigsift.stats.comparison import paired_differences
from sigsift.stats.scored import Scored

OBJECTS = {
    name: tuple(column and HIGGSML_FEATURES.index(column) for column in columns)
    for name, columns in HIGGSML_OBJECTS.items()
}


def read(path):
    """Features, labels and weights of a CSV or Parquet file in the HiggsML layout."""
    frame = pd.read_parquet(path) if str(path).endswith(".parquet") else pd.read_csv(path)
    X = frame[list(HIGGSML_FEATURES)].replace(HIGGSML_UNDEFINED, np.nan).to_numpy(np.float32)
    return X, (frame["Label"] == "s").to_numpy(int), frame["Weight"].to_numpy()


def events_of(path):
    """Arrays and objects of a HiggsML file, or of ttH in the generated search's folder."""
    if not Path(path).is_dir():
        return read(path), OBJECTS
    with tempfile.TemporaryDirectory() as scratch:
        X, y, weights = search_events.read(
            search_events.analysis(f"{scratch}/a.toml", path, {"tth": ""})
        )
    return (X.to_numpy(np.float32), y, weights), search_events.positions(X)


def figures(y, weights, scores, reference=None):
    """Table cells: AUC, log loss, and the AUC less the reference's with its 95% interval."""
    scored = Scored.of(y, scores, weights)
    cells = f"{scored.auc():.4f} | {scored.log_loss():.4f} | "
    if reference is None:
        return cells
    gap = paired_differences([Scored.of(y, reference, weights), scored], 300)[0]["auc"]
    return cells + gap.shown(4)
