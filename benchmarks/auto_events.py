"""What the benchmarks of `auto` share: HiggsML events as arrays, and paired figures."""

import numpy as np
import pandas as pd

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


def figures(y, weights, scores, reference=None):
    """Table cells: AUC, log loss, and the AUC less the reference's with its 95% interval."""
    scored = Scored.of(y, scores, weights)
    cells = f"{scored.auc():.4f} | {scored.log_loss():.4f} | "
    if reference is None:
        return cells
    gap = paired_differences([Scored.of(y, reference, weights), scored], 300)[0]["auc"]
    return cells + gap.shown(4)
