"""Features that give the label away."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from sigsift.analysis.schema import Analysis
from sigsift.events import Events
from sigsift.reading.frameworks import ID_NAMES, TRUTH_NAMES, WEIGHT_NAMES, fits
from sigsift.stats.scored import Scored
from sigsift.storage.disk_rows import chunks_of

TRUTH = "generator truth"
_EXAMINED_EVENTS, _RANKED_EVENTS = 50_000, 2_000
_NEARLY_PERFECT = 0.99
_ABSURD = 1e6
_SUSPECTS = {"a weight": WEIGHT_NAMES, "an id": ID_NAMES, TRUTH: TRUTH_NAMES}


def suspicion(name: str) -> str | None:
    """Return what a column's name suggests it is, if it shouldn't be a feature."""
    return next((kind for kind, pattern in _SUSPECTS.items() if fits(pattern, name)), None)


def leak_warnings(events: Events, analysis: Analysis) -> list[str]:
    """Return a warning for each feature that looks like a weight, an id or the label."""
    rows = np.random.default_rng(0).permutation(len(events))[:_EXAMINED_EVENTS]
    labels, weights = events.labels[rows], np.abs(events.weights[rows])
    # Each sample has its own scale and numbering, so a weight or an id may show only within one.
    samples = events.samples[rows]
    parts: list[Any] = [slice(None), *(samples == number for number in np.unique(samples))]
    particles = (*analysis.collections.values(), *analysis.objects.values())
    own_names = {*analysis.names, *(field for particle in particles for field in particle.fields)}
    own_names -= {text for particle in particles for text in particle.fields.values()}
    warnings = []
    for name, values in zip(analysis.features, events.features[rows].T, strict=True):
        findings = []
        if (auc := _lone_auc(values, labels)) > _NEARLY_PERFECT:
            findings.append(f"alone separates the classes almost perfectly (AUC {auc:.3f})")
        named = next(
            filter(None, map(suspicion, sorted(analysis.words_behind(name) - own_names))), None
        )
        resemblances = (_resemblance(values[part], weights[part]) for part in parts)
        if kind := named or next(filter(None, resemblances), None):
            findings.append(f"looks like {kind}")
        if findings:
            warnings.append(
                f"The feature {name!r} {' and '.join(findings)}. If it leaks the label, leave it out."
            )
    return warnings


def outlier_warnings(events: Events, names: Sequence[str]) -> list[str]:
    """Return a warning for each feature with a value far beyond any tail, as an unset variable has."""
    rows = np.random.default_rng(0).permutation(len(events))[:_EXAMINED_EVENTS]
    sizes = np.nan_to_num(np.abs(events.features[rows]))
    usual = np.quantile(sizes, 0.98, axis=0).astype(float)
    largest = np.max([np.nan_to_num(np.abs(c)).max(0) for c in chunks_of(events.features)], axis=0)
    return [
        f"The feature {name!r} reaches {top:.3g} in size, though 98% of its values are within "
        f"{bulk:.3g}. If that stands for undefined, give it as `missing`, or select such events away."
        for name, bulk, top in zip(names, usual, largest, strict=True)
        if top > _ABSURD * max(bulk, 1)
    ]


def _lone_auc(values: np.ndarray, labels: np.ndarray) -> float:
    """Of the signal's share in bins of the feature, so that a window or NaN counts too."""
    if labels.all() or not labels.any():
        return 0.5
    ranks = rankdata(np.nan_to_num(values, nan=-np.inf), "min") - 1
    bins = (ranks * int(np.clip(len(values) // 50, 2, 200)) // len(values) + 1).astype(
        np.intp
    ) * ~np.isnan(values)
    purity = np.bincount(bins, labels) / np.maximum(np.bincount(bins), 1)
    by_rank = Scored.of(labels, ranks).auc()
    return max(Scored.of(labels, purity[bins]).auc(), by_rank, 1 - by_rank)


def _resemblance(values: np.ndarray, weights: np.ndarray) -> str | None:
    if len(values) < 100 or np.isnan(values).any() or values.min() == values.max():
        return None
    if np.all(values == np.round(values)) and len(np.unique(values)) > 0.99 * len(values):
        return "an id"
    sizes, weights = np.abs(values[:_RANKED_EVENTS]), weights[:_RANKED_EVENTS]
    if (
        np.ptp(weights)
        and np.ptp(sizes)
        and abs(np.corrcoef(rankdata(sizes), rankdata(weights))[0, 1]) > 0.99
    ):
        return "a weight"
    return None
