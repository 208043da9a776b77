"""How a bag improves with its repeats."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sigsift.stats.cuts import cross_select
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance


def growth(
    events: Scored,
    scores: Mapping[int, np.ndarray],
    folds: np.ndarray,
    significance: Significance | None,
) -> list[dict[str, float]]:
    """Return the AUC and the cross-selected AMS of the out-of-fold `scores` of each number of members."""
    steps = []
    for members, of_bag in scores.items():
        so_far, value = replace(events, scores=of_bag), np.nan
        if significance:
            value = significance(*so_far.yields(cross_select(so_far, folds, significance)))
        steps.append({"members": members, "auc": so_far.auc(), "ams": float(value)})
    return steps
