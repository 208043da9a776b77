"""What a fit says of its nuisance parameters: their pulls, and their impacts on the strength."""

from dataclasses import dataclass

import numpy as np

from sigsift.errors import FitError
from sigsift.inference.minimiser import minimise
from sigsift.inference.model import Model
from sigsift.inference.profile import Profile
from sigsift.tasks.runners import Runner, gather

_NUISANCES_IN_A_TASK = 20


@dataclass(frozen=True)
class Pull:
    """A fitted nuisance, in widths of its prior from that prior's centre.

    A parameter without a prior has its value and error as they are.
    """

    value: float
    error: float


@dataclass(frozen=True)
class Impact:
    """The change of the fitted strength when a nuisance is held one error up or down.

    `up` and `down` use its fitted error, and `prefit_up` and `prefit_down` the width of its prior,
    if it has one. A change is None where no fit is possible. `constraint` is the fitted error as
    a share of the prior's width, or without a prior the error itself.
    """

    up: float | None
    down: float | None
    prefit_up: float | None
    prefit_down: float | None
    constraint: float

    @property
    def size(self) -> float:
        """The larger of the two changes after the fit."""
        return max(abs(self.up or 0), abs(self.down or 0))


def pulls(model: Model, values: np.ndarray, covariance: np.ndarray) -> dict[str, Pull]:
    """Return the pull of each nuisance that the fit determines."""
    units = np.where(model.has_prior, model.widths, 1)
    shifts, errors = (values - model.centres) / units, np.sqrt(np.diag(covariance)) / units
    return {
        model.names[place]: Pull(float(shifts[place]), float(errors[place]))
        for place in _fitted_nuisances(model, covariance)
    }


def impacts(profile: Profile, runner: Runner) -> dict[str, Impact]:
    """Return the impact of each nuisance, the largest first. Each takes up to four more fits."""
    places = _fitted_nuisances(profile.model, profile.covariance)
    starts = range(0, len(places), _NUISANCES_IN_A_TASK)
    tasks = [places[start : start + _NUISANCES_IN_A_TASK] for start in starts]
    found = [pair for pairs in gather(runner, refit, profile, tasks) for pair in pairs]
    return dict(sorted(found, key=lambda pair: -pair[1].size))


def refit(profile: Profile, places: list[int]) -> list[tuple[str, Impact]]:
    """Return the name and the impact of the nuisances at these positions."""
    model, found = profile.model, []
    for place in places:
        error, width = float(np.sqrt(profile.covariance[place, place])), float(model.widths[place])
        has_prior = width < np.inf
        impact = Impact(
            up=_change_of_strength(profile, place, error),
            down=_change_of_strength(profile, place, -error),
            prefit_up=_change_of_strength(profile, place, width) if has_prior else None,
            prefit_down=_change_of_strength(profile, place, -width) if has_prior else None,
            constraint=error / width if has_prior else error,
        )
        found.append((model.names[place], impact))
    return found


def _change_of_strength(profile: Profile, place: int, shift: float) -> float | None:
    model, best, covariance = profile.model, profile.best.values, profile.covariance
    held = float(np.clip(best[place] + shift, model.lower[place], model.upper[place]))
    predicted = best + covariance[place] / covariance[place, place] * (held - best[place])
    try:
        fit = minimise(model, profile.data, predicted, {place: held})
    except FitError:
        return None
    return float(fit.values[model.strength]) - profile.strength if fit.cost < np.inf else None


def _fitted_nuisances(model: Model, covariance: np.ndarray) -> list[int]:
    """Those of whole samples come first, and then those of single bins."""
    places = [
        int(place) for place in np.flatnonzero(np.diag(covariance)) if place not in model.strengths
    ]
    return sorted(places, key=lambda place: model.names[place].endswith("]"))
