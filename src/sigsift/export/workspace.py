"""Score histograms as a HistFactory workspace in pyhf's JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sigsift.stats.cuts import MIN_EFFECTIVE_EVENTS

Region = Mapping[str, Any]  # "edges", "sums", "squares", "is_signal", "data" and "variations"

STRENGTH = "mu"
BACKGROUND_NORMALISATION = "background_uncertainty"


def is_usable(
    region: Region, start: int, stop: int | None, least: float = MIN_EFFECTIVE_EVENTS
) -> bool:
    """Whether these fine bins make one with well-known background, and nothing negative in any variation."""
    background = ~region["is_signal"]
    sides = [sums for sides in region["variations"].values() for sums in sides.values()]
    totals = np.array([sums[:, start:stop].sum(1) for sums in (region["sums"], *sides)])
    b = totals[:, background].sum(1)
    known = b[0] ** 2 >= least * region["squares"][background, start:stop].sum()
    return bool(known and (b > 0).all() and (totals >= 0).all())


def bin_starts(region: Region, most: int) -> list[int]:
    """The first fine bin of each of at most `most` bins, grown from the highest scores down.

    Each bin takes an equal share of what signal is left, and more until it is usable.
    """
    guide = region["sums"][region["is_signal"]].sum(0).clip(0)
    guide = guide if guide.any() else region["sums"].sum(0).clip(0)
    starts, stop = list[int](), len(guide)
    for start in range(len(guide) - 1, 0, -1):
        if len(starts) == most - 1:
            break
        full = guide[start:stop].sum() >= guide[:stop].sum() / (most - len(starts))
        if full and is_usable(region, start, stop) and is_usable(region, 0, start):
            starts.append(stop := start)
    return [0, *reversed(starts)]


def channel(
    name: str,
    region: Region,
    samples: Sequence[str],
    starts: list[int],
    uncertainties: bool,
    background_uncertainty: float,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """One region's channel and observation. Without data, it observes signal plus background."""

    def binned(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts, axis=-1)

    sums, errors, entries = binned(region["sums"]).clip(0), np.sqrt(binned(region["squares"])), []
    for number, sample in enumerate(samples):
        is_signal, nominal = region["is_signal"][number], sums[number]
        if not nominal.any() and not is_signal:
            continue
        modifiers: list[tuple[str, str, Any]] = (
            [(STRENGTH, "normfactor", None)] if is_signal else []
        )
        if uncertainties:
            modifiers.append((f"staterror_{name}", "staterror", errors[number].tolist()))
            if background_uncertainty and not is_signal:
                factors = {"hi": 1 + background_uncertainty, "lo": 1 / (1 + background_uncertainty)}
                modifiers.append((BACKGROUND_NORMALISATION, "normsys", factors))
            for systematic, sides in region["variations"].items():
                up = binned(sides["up"][number]).clip(0)
                down = (
                    binned(sides["down"][number]) if "down" in sides else 2 * nominal - up
                ).clip(0)
                if not (np.allclose(up, nominal, 1e-9, 0) and np.allclose(down, nominal, 1e-9, 0)):
                    modifiers.append(
                        (
                            f"alpha_{systematic}",
                            "histosys",
                            {"hi_data": up.tolist(), "lo_data": down.tolist()},
                        )
                    )
        listed = [
            dict(zip(("name", "type", "data"), modifier, strict=True)) for modifier in modifiers
        ]
        entries.append({"name": sample, "data": nominal.tolist(), "modifiers": listed})
    observed = sums.sum(0) if region["data"] is None else binned(region["data"])
    return {"name": name, "samples": entries}, {"name": name, "data": observed.tolist()}


def workspace(channels: Sequence[tuple[dict[str, Any], dict[str, Any]]]) -> dict[str, Any]:
    """The whole document."""
    strength = {"name": STRENGTH, "bounds": [[0.0, 100.0]], "inits": [1.0]}
    return {
        "version": "1.0.0",
        "channels": [spec for spec, _ in channels],
        "observations": [observation for _, observation in channels],
        "measurements": [
            {"name": "sigsift", "config": {"poi": STRENGTH, "parameters": [strength]}}
        ],
    }
