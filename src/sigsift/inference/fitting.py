"""From a fit's templates to its figures. One that can't be had is None, with a warning."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from sigsift.errors import FitError
from sigsift.inference import limits, workspace
from sigsift.inference.likelihood import Likelihood, Minimum
from sigsift.inference.limits import Impact, Profile, Pull
from sigsift.inference.workspace import Document

T = TypeVar("T")
Specs = Mapping[str, tuple[Document, Document]]  # each channel with its observation

_STRONGLY_CONSTRAINED = 0.5
_STRONGLY_PULLED = 2
_POOR_FIT = 0.01


@dataclass(frozen=True)
class Observed:
    """A fit to collision data. Without the signal region's, it has no signal."""

    pulls: dict[str, Pull]
    goodness: float | None
    mu: float | None = None
    mu_interval: list[float] | None = None
    significance: float | None = None
    limit: float | None = None
    limit_band: list[float] | None = None  # expected of the background as the data have it


@dataclass(frozen=True)
class Estimate:
    """Fitted parameters."""

    names: list[str]
    values: np.ndarray
    covariance: np.ndarray


@dataclass
class Fitter:
    """Use it `in_numpy`."""

    warnings: list[str] = field(default_factory=list)

    def attempt(self, what: str, compute: Callable[[], T]) -> T | None:
        """Its result, unless the fit fails."""
        try:
            return compute()
        except FitError as error:
            self.warnings.append(f"The fit gives no {what}: {error}.")
            return None

    def observe(self, likelihood: Likelihood, has_signal: bool) -> tuple[Observed, Estimate]:
        """Fit the workspace's own observations."""
        data, mu = likelihood.observed, likelihood.strength
        best = likelihood.minimum(data, likelihood.at_strength(0), None if has_signal else {mu: 0})
        is_held = (np.arange(len(best.values)) == mu) & (not has_signal)
        covariance = likelihood.covariance(best.values, is_held)
        free = int(np.sum(np.isinf(likelihood.widths) & ~is_held))
        pulls = limits.pulls(likelihood, best.values, covariance)
        found = Observed(pulls, limits.goodness(likelihood, data, best, free))
        self._examine(likelihood, best, found, "data" if has_signal else "control regions")
        if has_signal:
            profile = Profile(likelihood, data, best)
            found = Observed(
                pulls, found.goodness, profile.strength,
                self.attempt("interval of the strength", profile.interval),
                self.attempt("observed significance", lambda: profile.root(0)),
                self.attempt("observed limit", lambda: limits.observed_limit(profile)),
                self.attempt(
                    "post-fit band", lambda: limits.expected_limits(likelihood, profile.at(0).values)
                ),
            )  # fmt: skip
        return found, Estimate(likelihood.names, best.values, covariance)

    def _examine(self, likelihood: Likelihood, best: Minimum, found: Observed, what: str) -> None:
        if found.goodness is not None and found.goodness < _POOR_FIT:
            self.warnings.append(
                f"The model describes the {what} poorly (p = {found.goodness:.2g}), so don't trust "
                "the fitted values. A background or an uncertainty may be missing."
            )
        at_bound = (best.values <= likelihood.lower) | (best.values >= likelihood.upper)
        for name, pull in found.pulls.items():
            if at_bound[place := likelihood.names.index(name)]:
                self.warnings.append(
                    f"The {what} take {name} to its bound of {best.values[place]:g}."
                )
            elif likelihood.widths[place] == 1 and abs(pull.value) > _STRONGLY_PULLED:
                self.warnings.append(f"The {what} pull {name} by {pull.value:+.1f}σ.")


def likelihood_of(specs: Specs, names: Sequence[str]) -> Likelihood:
    """Of some channels."""
    return Likelihood(workspace.workspace([specs[name] for name in names]))


def expected(likelihood: Likelihood) -> Profile:
    """On Asimov data with the nominal signal."""
    return Profile.of_asimov(likelihood, likelihood.nominal)


def constraints(likelihood: Likelihood) -> dict[str, float]:
    """Each systematic's uncertainty after the fit, where 1 is its prior."""
    errors = np.sqrt(np.diag(likelihood.covariance(likelihood.nominal)))
    is_systematic = (likelihood.widths == 1) & (likelihood.nominal == 0)
    return {likelihood.names[n]: float(errors[n]) for n in np.flatnonzero(is_systematic)}


def constraint_warnings(found: Mapping[str, float]) -> list[str]:
    """One for each that the fit measures far better than it was declared."""
    return [
        f"The fit constrains {name} to {left:.0%} of its prior. The significance then rests on that "
        "variation having exactly the shape declared; split it up, or use fewer bins."
        for name, left in found.items()
        if left < _STRONGLY_CONSTRAINED
    ]


def bound_warnings(likelihood: Likelihood, limit: float) -> list[str]:
    """Of nuisances that the fit at the expected `limit` takes to a bound."""
    values = Profile.of_asimov(likelihood, likelihood.at_strength(0)).at(limit).values
    at_bound = ((values <= likelihood.lower) | (values >= likelihood.upper)) & ~likelihood.is_fixed
    return [
        f"The limit rests on {likelihood.names[place]} reaching its bound of {values[place]:g}, "
        "where the asymptotic formulae fail. Add a control region or bins that measure it."
        for place in np.flatnonzero(at_bound)
    ]


def cut_off_warnings(impacts: Mapping[str, Impact]) -> list[str]:
    """The strength can't be negative, which bounds an impact at -1."""
    if not any(min(own.up, own.down) <= -1 for own in impacts.values()):
        return []
    return [
        "The signal is so weak that some impacts end at a strength of 0, and read -1. Rank the "
        "nuisances by the other side, or scale the signal up to its limit."
    ]


def predicted(
    likelihood: Likelihood, estimate: Estimate | None
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each sample's yields and the background's error, in all bins. What wasn't fitted has its prior."""
    values = likelihood.nominal.copy()
    has_prior = np.isfinite(likelihood.widths) & ~likelihood.is_fixed
    covariance = np.diag(np.where(has_prior, likelihood.widths, 0) ** 2)
    if estimate:
        fitted = np.flatnonzero(np.diag(estimate.covariance))
        places = [likelihood.names.index(estimate.names[n]) for n in fitted]
        values[places] = estimate.values[fitted]
        covariance[np.ix_(places, places)] = estimate.covariance[np.ix_(fitted, fitted)]
    samples, values[likelihood.strength] = likelihood.by_sample(values), 0
    slopes = likelihood.slopes(values)[1]
    slopes[likelihood.strength] = 0
    return samples, np.sqrt(
        np.einsum("pb,pq,qb->b", slopes, covariance, slopes, optimize=True).clip(0)
    )
