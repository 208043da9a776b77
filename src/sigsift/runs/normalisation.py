"""Give a run's events the very weights that they had, when they are read again.

A run knows its events by a digest that covers their normalised weights. Each normalisation
divides by a sum of weights, whose last bits depend on the order of summing. So a normalisation
that differs from the recorded one only by such rounding is replaced by the recorded one.
"""

import numpy as np

from sigsift.analysis.schema import Analysis
from sigsift.events import Events
from sigsift.runs import folder as files
from sigsift.runs import format_1
from sigsift.runs.folder import RunFolder

_ROUNDING = 1e-9  # more than a billion additions lose, and less than any edit changes


def with_recorded_scales(analysis: Analysis, run: RunFolder) -> Analysis:
    """Return the analysis with the run's own scale for each sample that has the same one.

    The cross-sections of `analysis` must already be folded into its scales.
    """
    samples = dict(analysis.samples)
    for name, recorded in run.manifest().analysis.samples.items():
        if name in samples and _are_same(samples[name].scale, recorded.scale):
            samples[name] = samples[name].changed(scale=recorded.scale)
    return analysis.changed(samples=samples)


def recorded_factors(factors: np.ndarray, events: Events, run: RunFolder) -> np.ndarray:
    """Return the run's factors on background and signal if they equal `factors`, or else those.

    The weights of `events` don't have the factors yet.
    """
    manifest = run.manifest()
    recorded = manifest.factors
    if manifest.format_version == 1 and run.is_complete:
        recorded = format_1.class_factors(events, run / files.SCORES)
    if recorded is not None and _are_same(factors, recorded):
        return np.array(recorded)
    return factors


def _are_same(found: np.ndarray | float, recorded: tuple[float, float] | float) -> bool:
    return np.allclose(found, recorded, rtol=_ROUNDING, atol=0)
