"""Where the strength's uncertainty comes from, and how the likelihood rises around the best fit."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from sigsift.errors import FitError
from sigsift.histograms.workspace import NOISE
from sigsift.inference.model import Model
from sigsift.inference.profile import Profile

DATA_STATISTICS, SIMULATION_STATISTICS = "data statistics", "simulation statistics"
TOTAL, UNCATEGORISED = "total", "systematics"

_MOST_CORRELATED = 100  # parameters, beyond which those of single bins are left out
_STEPS, _REACH = 10, 2.5  # to each side of the best fit, and in errors


def is_of_simulation(model: Model) -> np.ndarray:
    """Return a mask of the parameters that stand for the simulation's statistics."""
    is_binwise = np.char.endswith(model.names, "]")
    is_noise = np.array([name.startswith(tuple(f"{n}_" for n in NOISE)) for name in model.names])
    return model.has_prior & (is_binwise | is_noise)


def breakdown(profile: Profile, categories: Mapping[str, str]) -> dict[str, float]:
    """Return each category's part of the strength's error: √(total² − the error² with it fixed).

    `categories` has that of each systematic's parameter. The data's statistics are what remains
    with every constrained parameter fixed, so they include the free factors. Errors are the Hessian's.
    """
    model, covariance = profile.model, profile.covariance
    is_constrained = model.has_prior & (np.diag(covariance) > 0)
    names = [categories.get(name, UNCATEGORISED) for name in model.names]
    of_parameters = np.where(is_of_simulation(model), SIMULATION_STATISTICS, names)

    def explained(is_fixed: np.ndarray) -> float:
        """Fixing parameters lowers the variance by this much (the Schur complement)."""
        with_strength = covariance[model.strength, is_fixed]
        among = covariance[np.ix_(is_fixed, is_fixed)]
        return max(float(with_strength @ np.linalg.solve(among, with_strength)), 0.0)

    parts = {
        category: explained(is_constrained & (of_parameters == category)) ** 0.5
        for category in dict.fromkeys(of_parameters[is_constrained].tolist())
    }
    simulation = parts.pop(SIMULATION_STATISTICS, 0.0)
    return dict(sorted(parts.items(), key=lambda pair: -pair[1])) | {
        SIMULATION_STATISTICS: simulation,
        DATA_STATISTICS: max(profile.error**2 - explained(is_constrained), 0.0) ** 0.5,
        TOTAL: profile.error,
    }


def correlations(profile: Profile) -> dict[str, dict[str, float]]:
    """Return the correlation of each pair of fitted parameters, the strengths first."""
    model, errors = profile.model, np.sqrt(np.diag(profile.covariance))
    others = [place for place in np.flatnonzero(errors).tolist() if place not in model.strengths]
    of_bins = [place for place in others if model.names[place].endswith("]")]
    places = [*model.strengths, *sorted(set(others) - set(of_bins))]
    if len(places) + len(of_bins) <= _MOST_CORRELATED:
        places += of_bins
    names = [model.names[place] for place in places]
    matrix = profile.covariance[np.ix_(places, places)] / np.outer(errors[places], errors[places])
    return {
        name: dict(zip(names, row, strict=True))
        for name, row in zip(names, matrix.round(5).tolist(), strict=True)
    }


def curve(profile: Profile) -> dict[str, list[float | None]]:
    """Return −2Δln L against the strength: in `total`, and with only the data's statistics.

    For the second, every constrained parameter stays at its fitted value. A value is None where
    no yields can give the data.
    """
    model, best = profile.model, profile.best
    held = Profile(model.holding(model.has_prior, best.values), profile.data, best)
    steps = np.arange(-_STEPS, _STEPS + 1) * _REACH / _STEPS
    strengths = (profile.strength + steps * profile.error).tolist()

    def values(of: Profile) -> list[float | None]:
        found: dict[float, float] = {}
        # Going outward lets each fit start from its neighbour's.
        for strength in sorted(strengths, key=lambda value: abs(value - profile.strength)):
            with suppress(FitError):
                found[strength] = of.t(strength)
        return [found[s] if found.get(s, np.inf) < np.inf else None for s in strengths]

    return {"mu": [*strengths], "total": values(profile), "statistical": values(held)}
