"""The fit of one hypothesis, from its `FitInput` to all of its results."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from sigsift.assessment.binned import Expectation
from sigsift.assessment.closure import closure_tests
from sigsift.assessment.fit_input import FitInput, stated_settings
from sigsift.assessment.fit_result import Entry, FitResult, FittedTo
from sigsift.assessment.fitted_channels import Forecasts
from sigsift.errors import InputError, suggest
from sigsift.histograms.workspace import NOISE, STRENGTH, only_channels
from sigsift.inference import uncertainties
from sigsift.inference.fitter import Fitter
from sigsift.inference.model import Model
from sigsift.inference.profile import Profile
from sigsift.inference.results import Estimate, Expected, Finding, Method, Observed
from sigsift.inference.strengths import compatibility, contours, data_for, with_strength_for_each
from sigsift.tasks import progress

_NO_DETAILS: dict[str, Any] = {
    **dict.fromkeys(["breakdown", "correlations", "yields", "profile"]),
    **dict.fromkeys(["strengths", "contours", "channel_strengths", "compatibility"]),
}


@dataclass(frozen=True)
class Fitted:
    """`entry` is the hypothesis's part of `Metrics.fit`, and `seen` its fit to data, real or injected."""

    result: FitResult
    entry: Entry
    findings: list[Finding]
    expectation: Expectation | None = None
    seen: Profile | None = None


def fit_input(given: FitInput, fitter: Fitter, injected: Mapping[str, float]) -> Fitted:
    """Return what the model expects, and what it finds in the data or in `injected` Asimov data."""
    fitter.findings += given.findings
    if not given.fitted:
        failure = Finding("no_result", "result", "The fit failed: no channel has a background.")
        result = FitResult(given.templates, {}, "Asimov data", None)
        return Fitted(result, _entry(given, Expected()), [*fitter.findings, failure])

    expectation = Expectation.of(
        only_channels(given.workspace, given.fitted), given.controls, fitter
    )
    model, truth = expectation.model, expectation.truth
    data = None if given.is_blind else model.observed
    if injected:
        data = model.asimov(_with_injected(model, truth, injected))
    with progress.portion(0, 0.9 if data is None else 0.4):
        expected = fitter.expected(model, truth)
    with progress.portion(0.9 if data is None else 0.4, 1):
        observed, seen = (None if data is None else fitter.observed(model, data)) or (None, None)

    asimov = None if expected.mu_error is None else Profile.of_asimov(model, truth)
    fitted_to: FittedTo = "injected data" if injected else "data"
    estimate = Estimate.of(seen)
    if data is None:
        fitted_to = "control regions" if given.controls else "Asimov data"
        estimate = expectation.estimate if given.controls else Estimate.of(asimov)
    whole = model if given.fitted == list(given.channels) else Model(given.workspace)
    forecasts = Forecasts(given, whole)

    entry = _entry(given, expected) | _details(given, fitter, forecasts, asimov, expected.method)
    if observed:
        kind = "injected" if injected else "observed"
        entry[kind] = asdict(observed) | _details(given, fitter, forecasts, seen, observed.method)
        entry[kind] |= {"values": dict(injected)} if injected else {}
    if expectation.control_fit and (given.is_blind or injected):
        entry["control_fit"] = asdict(expectation.control_fit)
    entry["closure"] = closure_tests(given, forecasts, expectation, fitter)
    entry["notes"] += _beyond_bounds(given, observed)

    real = (None, None) if injected else (observed, estimate)
    blind = [name for name in given.fitted if name not in given.controls] if given.is_blind else []
    workspace = expectation.exported(blind, largest_strength(expected, real[0]), real[1])
    channels, summed = forecasts.channels(estimate, model, data if injected else None)
    result = FitResult(
        templates=given.templates,
        channels=channels,
        fitted_to=fitted_to,
        workspace=workspace,
        parameters=given.parameters,
        summed=summed,
        titles=given.titles,
        is_foreign=given.is_foreign,
    )
    return Fitted(result, entry, about_declared(fitter.findings), expectation, seen)


def about_declared(findings: Iterable[Finding]) -> list[Finding]:
    """Drop those about constraints on the variations' noise, which the data are meant to measure."""
    return [
        finding
        for finding in findings
        if not (finding.code == "constrained" and finding.subject.startswith(NOISE))
    ]


def largest_strength(expected: Expected, observed: Observed | None) -> float:
    """Return the largest strength among the results."""
    limits = [*(expected.limit_band or ())]
    if observed:
        limits += [observed.mu, observed.limit, *(observed.limit_band or ())]
    return max([0.0, *filter(None, limits)])


def _entry(given: FitInput, expected: Expected) -> Entry:
    """Return the expected results as plain values, and None for each field that only some fits have."""
    absent = ("observed", "injected", "significance_held_out", "control_fit", "cut", "ams")
    return {
        **asdict(expected),
        **dict.fromkeys(absent),
        **_NO_DETAILS,
        "closure": {},
        "shared": given.shared,
        "notes": list(given.notes),
        "signals": given.signals,
        "edges": {name: given.channels[name].template.edges.tolist() for name in given.fitted},
    }


def _details(
    given: FitInput, fitter: Fitter, forecasts: Forecasts, profile: Profile | None, method: Method
) -> Entry:
    """Return what the expected and the observed results each have beyond their main numbers."""
    if profile is None:
        return {}
    categories = {name: parameter.category for name, parameter in given.parameters.items()}
    details = _NO_DETAILS | {
        "breakdown": uncertainties.breakdown(profile, categories),
        "correlations": uncertainties.correlations(profile),
        "yields": forecasts.yields(Estimate.of(profile)),
        "profile": uncertainties.curve(profile),
    }
    model = profile.model
    if len(model.strengths) > 1:
        names = [model.names[place].removeprefix(f"{STRENGTH}_") for place in model.strengths]
        details["strengths"] = fitter.strengths(profile, names, method)
        details["contours"] = contours(profile) if len(names) == 2 else None
    elif len(given.parts) > 1:
        details |= (
            fitter.attempt("strength of each channel", lambda: _apart(given, fitter, profile)) or {}
        )
    return details


def _apart(given: FitInput, fitter: Fitter, common: Profile) -> Entry:
    """Fit a strength for each part of a combination that has a signal. They share all else."""
    model = with_strength_for_each(only_channels(given.workspace, given.fitted), given.parts)
    apart = Profile.of_data(model, data_for(model, common))
    return {
        "channel_strengths": fitter.strengths(apart, list(given.parts), "asymptotic"),
        "compatibility": compatibility(common, apart),
    }


def _with_injected(model: Model, truth: np.ndarray, injected: Mapping[str, float]) -> np.ndarray:
    values = truth.copy()
    for name, value in injected.items():
        if name not in model.names:
            raise InputError(
                f"The fit has no parameter {name!r} to inject. {suggest(name, model.names)}"
            )
        place = model.names.index(name)
        if model.is_fixed[place] or not model.lower[place] <= value <= model.upper[place]:
            bounds = f"lies from {model.lower[place]:g} to {model.upper[place]:g}"
            why = "is fixed" if model.is_fixed[place] else bounds
            raise InputError(f"{name} {why} in the fit, so {value:g} can't be injected.")
        values[place] = value
    if (model.yields(values) < 0).any():
        raise InputError("The injected values give a bin a negative yield. Choose milder ones.")
    return values


def _beyond_bounds(given: FitInput, observed: Observed | None) -> Iterator[str]:
    name = given.workspace["measurements"][0]["config"]["poi"]
    [[low, high]] = stated_settings(given.workspace, name).get("bounds", [[0, 10]])
    if given.is_foreign and observed and not low <= observed.mu <= high:
        yield (
            f"The fitted strength lies outside the workspace's bounds on {name}, {low:g} to {high:g}. "
            "A tool that keeps those bounds stops at the nearer one."
        )
