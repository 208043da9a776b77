"""Score histograms as a HistFactory workspace in pyhf's JSON."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sigsift.inference.templates import Template
from sigsift.stats.cuts import MIN_EFFECTIVE_EVENTS
from sigsift.stats.histograms import merged_variances

STRENGTH = "mu"
BACKGROUND_NORMALISATION = "background_uncertainty"
_LEAST_BOUND = 100.0
_BOUND_IN_DEVIATIONS = 20  # the limit's +2σ band lies near 4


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
) -> tuple[dict[str, Any], dict[str, Any]]:
    """One region's channel and observation. Without data, it observes signal plus background."""

    def binned(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts, axis=-1)

    def fitted(values: np.ndarray) -> np.ndarray:
        return without_negatives(values, region.is_signal)

    signed, entries = binned(region.sums), []
    sums, errors = fitted(signed), np.sqrt(merged_variances(region.covariances, starts))
    shifts = {}
    for systematic, sides in region.variations.items():
        up = binned(sides["up"])
        down = binned(sides["down"]) if "down" in sides else 2 * signed - up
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
            modifiers.append((_parameter("staterror", name), "staterror", errors[number].tolist()))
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


def _strength_bound(spec: dict[str, Any], observation: dict[str, Any]) -> float:
    """A strength far past the limit that the channel's best bin gives alone, with all its uncertainties."""
    s, b, variance = np.zeros((3, len(observation["data"])))
    shifts: dict[str, Any] = {}
    for sample in spec["samples"]:
        nominal = np.array(sample["data"])
        if any(modifier["name"] == STRENGTH for modifier in sample["modifiers"]):
            s += nominal
            continue
        b += nominal
        for name, kind, data in (modifier.values() for modifier in sample["modifiers"]):
            if kind == "staterror":
                variance += np.square(data)
            elif kind == "normsys":
                shifts[name] = shifts.get(name, 0) + nominal * (data["hi"] - 1)
            else:
                sides = np.abs(np.array([data["hi_data"], data["lo_data"]]) - nominal)
                shifts[name] = shifts.get(name, 0) + sides.max(0)
    deviation = np.sqrt(1 + b + variance + sum(map(np.square, shifts.values())))
    events = _BOUND_IN_DEVIATIONS * deviation + 2 * (observation["data"] - b).clip(0)
    return float(np.min(events[s > 0] / s[s > 0], initial=np.inf))


def workspace(channels: Sequence[tuple[dict[str, Any], dict[str, Any]]]) -> dict[str, Any]:
    """The whole document."""
    bound = min(_strength_bound(*channel) for channel in channels)
    bound = max(_LEAST_BOUND, float(f"{bound:.2g}")) if np.isfinite(bound) else _LEAST_BOUND
    strength = {"name": STRENGTH, "bounds": [[0.0, bound]], "inits": [1.0]}
    return {
        "version": "1.0.0",
        "channels": [spec for spec, _ in channels],
        "observations": [observation for _, observation in channels],
        "measurements": [
            {"name": "sigsift", "config": {"poi": STRENGTH, "parameters": [strength]}}
        ],
    }
