"""Take the simulation's noise out of a systematic's template, lest a fit constrain it by that."""

from collections import defaultdict
from typing import Literal

import numpy as np
from scipy import stats

Treatment = Literal["kept", "smoothed", "pruned"]
Verdicts = dict[str, bool]  # whether each part of a variation is real

_CHANCE = 0.05  # a part of a variation is real if noise would give it less often


def smoothed(
    nominal: np.ndarray,
    varied: np.ndarray,
    noise: np.ndarray,
    variances: np.ndarray,
    places: np.ndarray,
    verdicts: Verdicts,
) -> tuple[np.ndarray, Treatment]:
    """`varied`, whose ratio to `nominal` is split into a normalisation, a slope and the rest.

    `noise` is the variance of each bin's change, and `variances` that of its nominal yield. The
    slope and the rest go unless they stand out from the noise, and the rest then shrinks by James
    and Stein's factor. The yield stays, unless no part stands out. The slope is along the bins'
    `places`. Earlier `verdicts` hold, and new ones are added.
    """

    def is_real(part: str, pulls: np.ndarray, degrees: int = 1) -> bool:
        stands_out = degrees and stats.chi2.sf(pulls @ pulls, degrees) < _CHANCE
        return verdicts.setdefault(part, bool(stands_out))

    filled = (nominal > 0) & (variances > 0)
    if not (filled.any() and noise[filled].any()):
        return varied, "kept"
    own, shares = nominal[filled], varied[filled] / nominal[filled] - 1
    # A bin in which no event happened to move is no better known than the others.
    pooled = np.mean(noise[filled] / variances[filled])
    errors = np.sqrt(np.maximum(noise[filled], pooled * variances[filled])) / own
    line = np.vander(places[filled], min(2, len(own)), increasing=True)
    basis, pulls = np.linalg.qr(line / errors[:, None])[0], shares / errors
    level, *slope = (basis * (pulls @ basis)).T
    rest, degrees = pulls - basis @ (pulls @ basis), len(own) - basis.shape[1]

    kept = [part for part in slope if is_real("slope", part)]
    if is_real("rest", rest, degrees):
        kept.append(rest * max(0, 1 - max(degrees - 2, 0) / (rest @ rest or 1)))
    elsewhere = (varied - nominal)[~filled]
    is_new = is_real("new", elsewhere.sum(keepdims=True) / np.sqrt(noise[~filled].sum() or 1))
    if not (is_real("level", level) or kept or is_new):
        return nominal, "pruned"
    result = (varied if is_new else nominal).copy()
    result[filled] = own * (1 + sum(kept, level) * errors)
    result[filled] += own / own.sum() * (varied.sum() - result.sum())
    return result, "kept" if np.allclose(result, varied, rtol=1e-3, atol=0) else "smoothed"


def smoothed_together(
    nominal: np.ndarray,
    varied: np.ndarray,
    noise: np.ndarray,
    variances: np.ndarray,
    places: np.ndarray,
    verdicts: defaultdict[int, Verdicts],
) -> tuple[np.ndarray, list[Treatment]]:
    """Each template of a class. What they lose comes back as far as its sum stands out."""
    templates = zip(nominal, varied, noise, variances, strict=True)
    pairs = [smoothed(*own, places, verdicts[number]) for number, own in enumerate(templates)]
    result, treatments = np.array([own for own, _ in pairs]), [own for _, own in pairs]
    is_changed = np.array(treatments) != "kept"
    if is_changed.sum() < 2:
        return result, treatments
    shares = nominal[is_changed].clip(0)
    whole, lost = shares.sum(0), (varied - result)[is_changed].sum(0)
    errors = noise[is_changed].sum(0), variances[is_changed].sum(0)
    restored, treatment = smoothed(whole, whole + lost, *errors, places, verdicts[len(nominal)])
    if treatment == "pruned":
        return result, treatments
    result[is_changed] += shares * (
        np.divide(restored, whole, out=1 + 0 * whole, where=whole > 0) - 1
    )
    return result, ["smoothed" if own else "kept" for own in is_changed]
