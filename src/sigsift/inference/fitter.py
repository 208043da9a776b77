"""From a model to all of its results, by formulae or by toys."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from sigsift.errors import FitError
from sigsift.inference import asymptotics, toys
from sigsift.inference.asymptotics import MEDIAN
from sigsift.inference.ensembles import Toys
from sigsift.inference.goodness import goodness
from sigsift.inference.method import needs_toys
from sigsift.inference.minimiser import Minimum, covariance, minimise
from sigsift.inference.model import Data, Model
from sigsift.inference.nuisances import Pull, impacts, pulls
from sigsift.inference.profile import Profile
from sigsift.inference.results import BackgroundFit, Estimate, Expected, Finding, Method, Observed
from sigsift.tasks import progress

T = TypeVar("T")

_STRONGLY_CONSTRAINED = 0.5
_STRONGLY_PULLED = 2
_POOR_FIT = 0.01


@dataclass
class Fitter:
    """Computes results, and collects its `findings` about them.

    A result whose fit fails is None, and a finding gives the cause. `method` is "asymptotic",
    "toys", or "auto" to use toys wherever there are too few events for the formulae.
    """

    method: str = "auto"
    toys: Toys = field(default_factory=Toys)
    findings: list[Finding] = field(default_factory=list)

    def attempt(self, what: str, compute: Callable[[], T]) -> T | None:
        """Return what `compute` returns, or None with a finding if its fit fails."""
        try:
            return compute()
        except FitError as error:
            self.findings.append(Finding("no_result", what, f"The fit gives no {what}: {error}."))
            return None

    def expected(self, model: Model, truth: np.ndarray, with_impacts: bool = True) -> Expected:
        """Return the results on Asimov data whose nuisances have the values in `truth`."""
        profiles = self.attempt("result", lambda: _asimov_profiles(model, truth))
        if profiles is None:
            return Expected()
        with_signal, background = profiles
        result = Expected(
            self._method_for(background, is_expected=True), mu_error=with_signal.error
        )
        with progress.portion(0, 0.2):
            self.attempt("significance", lambda: self._add_significance(result, with_signal))
        with progress.portion(0.2, 0.8 if result.method == "toys" else 0.25):
            self.attempt("limit", lambda: self._add_limits(result, background, background))
        if with_impacts:
            with progress.portion(0.8 if result.method == "toys" else 0.25, 1):
                result.impacts = impacts(with_signal, self.toys.runner)
        self.findings += constraint_findings(constraints(with_signal))
        if result.limit:
            self.attempt("check of the limit", lambda: self._check_bounds(background, result.limit))
        return result

    def expected_significance(
        self, model: Model, truth: np.ndarray, method: Method
    ) -> float | None:
        """Return that result alone, by this method. It raises a `FitError` if the fit fails."""
        result = Expected(method)
        self._add_significance(result, Profile.of_asimov(model, model.with_strength(1, truth)))
        return result.significance

    def observed(self, model: Model, data: Data) -> tuple[Observed, Profile] | None:
        """Fit some data, and return the results and the profile that they come from."""
        profile = self.attempt("result on the data", lambda: Profile.of_data(model, data))
        if profile is None or not self.attempt("result on the data", lambda: profile.error):
            return None
        best = profile.best
        fit = self._examined(model, data, best, profile.covariance, "data")
        nll = model.nll(best.values, data)
        result = Observed(profile.strength, nll, fit.pulls, fit.goodness, self._method_for(profile))

        def add_limits() -> None:
            self._add_limits(result, profile, Profile.of_asimov(model, profile.background()))

        with progress.portion(0, 0.15):
            self.attempt("observed significance", lambda: self._add_significance(result, profile))
        with progress.portion(0.15, 0.5):
            self.attempt("observed limit", add_limits)
        with progress.portion(0.5, 1):
            self.attempt("interval of the strength", lambda: self._add_interval(result, profile))
        return result, profile

    def strengths(
        self, profile: Profile, names: Sequence[str], method: Method
    ) -> dict[str, dict[str, Any]]:
        """Return the value, error, 68% interval and significance of each strength, with the others free."""
        found = {}
        for name, place in zip(names, profile.model.strengths, strict=True):
            of_signal = Profile(profile.model.measuring(place), profile.data, profile.best)
            result = Observed(of_signal.strength, np.nan, {}, None, method)
            self.attempt(f"interval for {name}", partial(self._add_interval, result, of_signal))
            self.attempt(
                f"significance for {name}", partial(self._add_significance, result, of_signal)
            )
            found[name] = {
                "value": of_signal.strength,
                "error": of_signal.error,
                "interval": result.mu_interval,
                "significance": result.significance,
            }
        return found

    def background_only(self, model: Model, what: str) -> tuple[BackgroundFit, Estimate] | None:
        """Fit the observations without a signal. `what` names them in the findings."""

        def fit() -> tuple[BackgroundFit, Estimate]:
            best, errors = background_fit(model)
            is_strength = np.isin(range(len(model.names)), model.strengths)
            held = model.holding(is_strength, best.values)
            examined = self._examined(held, model.observed, best, errors, what)
            return examined, Estimate(model.names, best.values, errors)

        return self.attempt(f"result on the {what}", fit)

    def _method_for(self, profile: Profile, is_expected: bool = False) -> Method:
        if self.method != "auto":
            return "toys" if self.method == "toys" else "asymptotic"
        try:
            return "toys" if needs_toys(profile, is_expected) else "asymptotic"
        except FitError:  # each result that needs the failed fit will report it
            return "asymptotic"

    def _add_significance(self, result: Expected | Observed, profile: Profile) -> None:
        if result.method == "asymptotic":
            result.significance = asymptotics.significance(profile)
            return
        found = toys.significance(profile, self.toys, is_expected=isinstance(result, Expected))
        if found.values[0] is None:
            raise FitError("no pseudo-experiment is as far above the background as the data are")
        [result.significance], [result.toy_errors["significance"]] = found.values, found.errors

    def _add_limits(
        self, result: Expected | Observed, profile: Profile, background: Profile
    ) -> None:
        if result.method == "toys":
            found = toys.limits(profile, background, self.toys)
            (limit, *band), (limit_error, *band_errors) = found.values, found.errors
            if isinstance(result, Expected):
                limit, limit_error = band[MEDIAN], band_errors[MEDIAN]
            result.toy_errors |= {"limit": limit_error, "limit_band": band_errors}
        else:
            band = asymptotics.expected_limits(background)
            is_expected = isinstance(result, Expected)
            limit = band[MEDIAN] if is_expected else asymptotics.observed_limit(profile, background)
        result.limit, result.limit_band = limit, band

    def _add_interval(self, result: Observed, profile: Profile) -> None:
        if result.method == "toys":
            found = toys.interval(profile, self.toys)
            result.mu_interval, result.toy_errors["mu_interval"] = found.values, found.errors
        else:
            result.mu_interval = asymptotics.interval(profile)

    def _examined(
        self, model: Model, data: Data, best: Minimum, covariance: np.ndarray, what: str
    ) -> BackgroundFit:
        """Return a fit's pulls and goodness, and note whatever is suspect in them."""
        settings = None if self.method == "asymptotic" else self.toys
        p_value = goodness(model, data, best, covariance, settings)
        fit = BackgroundFit(pulls(model, best.values, covariance), p_value)
        if fit.goodness is not None and fit.goodness < _POOR_FIT:
            text = (
                f"The model describes the {what} poorly (p = {fit.goodness:.2g}), so don't trust "
                "the fitted values. A background or an uncertainty may be missing."
            )
            self.findings.append(Finding("poor_fit", what, text))
        self.findings += _pull_findings(model, best.values, fit.pulls, what)
        return fit

    def _check_bounds(self, background: Profile, limit: float | None) -> None:
        model, values = background.model, background.at(limit or 0.0).values
        has_arrived = _is_on_a_bound(model, values) & (values != background.best.values)
        for place in np.flatnonzero(has_arrived):
            name = model.names[place]
            text = (
                f"The limit rests on {name} reaching its bound of {values[place]:g}. Add a control "
                "region or bins that measure it."
            )
            self.findings.append(Finding("limit_on_bound", name, text))


def background_fit(model: Model) -> tuple[Minimum, np.ndarray]:
    """Return the best fit of the observations without any signal, and its covariance."""
    best = minimise(model, model.observed, fixed=dict.fromkeys(model.strengths, 0.0))
    if best.cost == np.inf:
        raise FitError("no values give every bin a positive yield")
    return best, covariance(model, model.observed, best.values, has_signal=False)


def _asimov_profiles(model: Model, truth: np.ndarray) -> tuple[Profile, Profile]:
    """Return the profiles with and without the signal, once both are known to determine it."""
    with_signal, background = (
        Profile.of_asimov(model, model.with_strength(strength, truth)) for strength in (1, 0)
    )
    if not (with_signal.error and background.error):
        raise FitError("its bins can't determine the signal strength")
    return with_signal, background


def constraints(profile: Profile) -> dict[str, float]:
    """Return each systematic's error after the fit, where 1 is its prior."""
    model, errors = profile.model, np.sqrt(np.diag(profile.covariance))
    places = np.flatnonzero(model.arrays.is_interpolated & (errors > 0))
    return {model.names[place]: float(errors[place]) for place in places}


def constraint_findings(found: dict[str, float]) -> Iterator[Finding]:
    """Name each systematic that the fit measures far better than it was declared."""
    for name, error in found.items():
        if error < _STRONGLY_CONSTRAINED:
            text = (
                f"The fit constrains {name} to {error:.0%} of its prior. The significance then rests "
                "on that variation having exactly the shape declared; split it up, or use fewer bins."
            )
            yield Finding("constrained", name, text)


def _is_on_a_bound(model: Model, values: np.ndarray) -> np.ndarray:
    return ((values <= model.lower) | (values >= model.upper)) & ~model.is_fixed


def _pull_findings(
    model: Model, values: np.ndarray, found: dict[str, Pull], what: str
) -> Iterator[Finding]:
    is_on_a_bound = _is_on_a_bound(model, values)
    for place, name in enumerate(model.names):
        pull = found[name].value if name in found else 0.0
        if is_on_a_bound[place]:
            text = f"The {what} take {name} to its bound of {values[place]:g}."
            yield Finding("on_bound", name, text)
        elif model.arrays.is_interpolated[place] and abs(pull) > _STRONGLY_PULLED:
            yield Finding("pulled", name, f"The {what} pull {name} by {pull:+.1f}σ.")
