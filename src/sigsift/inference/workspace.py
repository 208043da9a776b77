"""Score histograms as a HistFactory workspace in pyhf's JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sigsift.inference.templates import Template
from sigsift.stats.cuts import MIN_EFFECTIVE_EVENTS
from sigsift.stats.histograms import merged_variances

STRENGTH = "mu"
BACKGROUND_NORMALISATION = "background_uncertainty"
_LEAST_BOUND = 100.0

Document = dict[str, Any]  # in pyhf's JSON


def is_usable(region: Template, start: int, stop: int | None) -> bool:
    """Whether these fine bins make one whose background is well known, and positive in every variation."""
    background, bins = ~region.is_signal, slice(start, stop)
    sides = [sums for sides in region.variations.values() for sums in sides.values()]
    b = np.array([sums[background, bins].sum() for sums in (region.sums, *sides)])
    known = b[0] ** 2 >= MIN_EFFECTIVE_EVENTS * region.covariances[background, bins, bins].sum()
    return bool(known and (b > 0).all())


def bin_starts(region: Template, most: int) -> list[int]:
    """The first fine bin of each of at most `most` bins, grown from the highest scores down.

    Each bin takes an equal share of what signal is left, and more until it is usable.
    """
    guide = region.sums[region.is_signal].sum(0).clip(0)
    guide = guide if guide.any() else region.sums.sum(0).clip(0)
    starts, stop = list[int](), len(guide)
    for start in range(len(guide) - 1, 0, -1):
        if len(starts) == most - 1:
            break
        full = guide[start:stop].sum() >= guide[:stop].sum() / (most - len(starts))
        if full and is_usable(region, start, stop) and is_usable(region, 0, start):
            starts.append(stop := start)
    return [0, *reversed(starts)]


def without_negatives(sums: np.ndarray, is_signal: np.ndarray) -> np.ndarray:
    """Yields of shape (samples, bins) that a fit can take, with each class's total kept in every bin.

    A negative yield becomes 0, and comes off the other samples of its class in proportion.
    """
    result = sums.clip(0)
    for own in (is_signal, ~is_signal):
        wanted, present = sums[own].sum(0).clip(0), result[own].sum(0)
        result[own] *= np.divide(wanted, present, out=np.ones_like(wanted), where=present > 0)
    return result


def negative_warnings(channel: str, sums: np.ndarray, samples: Sequence[str]) -> list[str]:
    """One for each sample that `without_negatives` would change."""
    return [
        f"The sample {sample!r} has a negative yield in {channel!r}, which a fit can't take, "
        "so it counts as 0 there, and the others of its class give up as much."
        for sample, lowest in zip(samples, sums.min(1), strict=True)
        if lowest < 0
    ]


def both_sides(nominal: np.ndarray, sides: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Up, and down or else its mirror image."""
    return [sides["up"], sides.get("down", 2 * nominal - sides["up"])]


def _parameter(prefix: str, name: str) -> str:
    """pyhf splits a modifier's name at a slash."""
    return f"{prefix}_{name.replace('/', '%2F')}"


def channel(
    name: str,
    region: Template,
    samples: Sequence[str],
    starts: list[int],
    uncertainties: bool,
    background_uncertainty: float,
    floating: Mapping[str, str],
    pools_statistics: bool = False,
) -> tuple[Document, Document]:
    """One region's channel and observation. Without data, it observes signal plus background.

    `floating` has the group of each sample whose normalisation is free. Unless it `pools_statistics`,
    the signal's have factors of their own, since they dilute the background's in the purest bins.
    """

    def binned(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts, axis=-1)

    def fitted(values: np.ndarray) -> np.ndarray:
        return without_negatives(values, region.is_signal)

    signed, entries = binned(region.sums), []
    sums, errors = fitted(signed), np.sqrt(merged_variances(region.covariances, starts))
    shifts = {}
    for systematic, sides in region.variations.items():
        up, down = both_sides(signed, {side: binned(own) for side, own in sides.items()})
        shifts[systematic] = fitted(up), fitted(down)
    for number, sample in enumerate(samples):
        is_signal, nominal = region.is_signal[number], sums[number]
        varied = any(side[number].any() for sides in shifts.values() for side in sides)
        if not (is_signal or errors[number].any() or varied):
            continue
        modifiers: list[tuple[str, str, Any]] = (
            [(STRENGTH, "normfactor", None)] if is_signal else []
        )
        if uncertainties:
            is_apart = is_signal and not pools_statistics
            statistics = _parameter("signal_staterror" if is_apart else "staterror", name)
            modifiers.append((statistics, "staterror", errors[number].tolist()))
            if sample in floating:
                modifiers.append((_parameter("norm", floating[sample]), "normfactor", None))
            if background_uncertainty and not is_signal:
                factors = {"hi": 1 + background_uncertainty, "lo": 1 / (1 + background_uncertainty)}
                modifiers.append((BACKGROUND_NORMALISATION, "normsys", factors))
            for systematic, both in shifts.items():
                up, down = (side[number] for side in both)
                if not (np.allclose(up, nominal, 1e-9, 0) and np.allclose(down, nominal, 1e-9, 0)):
                    modifiers.append(
                        (
                            _parameter("alpha", systematic),
                            "histosys",
                            {"hi_data": up.tolist(), "lo_data": down.tolist()},
                        )
                    )
        listed = [
            dict(zip(("name", "type", "data"), modifier, strict=True)) for modifier in modifiers
        ]
        entries.append({"name": sample, "data": nominal.tolist(), "modifiers": listed})
    observed = sums.sum(0) if region.data is None else binned(region.data)
    return {"name": name, "samples": entries}, {"name": name, "data": observed.tolist()}


def workspace(channels: Sequence[tuple[Document, Document]], reach: float = 0) -> Document:
    """The whole document. The strength's bound lies well beyond `reach`."""
    bound = max(_LEAST_BOUND, float(f"{3 * reach:.2g}"))
    strength = {"name": STRENGTH, "bounds": [[0.0, bound]], "inits": [1.0]}
    return {
        "version": "1.0.0",
        "channels": [spec for spec, _ in channels],
        "observations": [observation for _, observation in channels],
        "measurements": [
            {"name": "sigsift", "config": {"poi": STRENGTH, "parameters": [strength]}}
        ],
    }
