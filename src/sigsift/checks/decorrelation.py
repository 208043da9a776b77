"""Variables that a score can't be decorrelated from."""

import numpy as np
from scipy.stats import rankdata

from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError
from sigsift.events import Events

LEAST_ROWS = 50
_SAME_ORDER = 0.9999  # a rank correlation
_COMPARED_ROWS = 5000


def check_variable(events: Events, analysis: Analysis) -> None:
    """Refuse a variable that can't be decorrelated from, or that is a feature in disguise."""
    if events.variable is None:
        return
    check_varies(events.variable[~events.labels])
    some = events[np.arange(0, len(events), len(events) // _COMPARED_ROWS + 1)]
    assert some.variable is not None
    for text, column in zip(analysis.features, some.features.T, strict=True):
        both = np.array([column, some.variable])
        both = both[:, ~np.isnan(both).any(0)]
        can_tell = both.shape[1] > len(some) / 2 and np.ptp(both, axis=1).all()
        if can_tell and abs(np.corrcoef(rankdata(both, axis=1))[0, 1]) > _SAME_ORDER:
            raise InputError(
                f"The feature {text!r} only restates decorrelate = {analysis.decorrelate!r}, "
                "which can't be an input. Remove that feature."
            )


def check_varies(background: np.ndarray) -> None:
    """Refuse a variable whose values in these events give nothing to regress on."""
    defined = background[~np.isnan(background)]
    if len(defined) < LEAST_ROWS or np.ptp(defined) == 0:
        raise InputError(
            f"The variable of `decorrelate` must be defined in at least {LEAST_ROWS} background "
            "events, and vary among them."
        )
