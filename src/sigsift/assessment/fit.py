"""The fit of one hypothesis of a run, from its channels to its results."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from sigsift.assessment.binned import Binned, Expectation
from sigsift.assessment.fit_result import FitResult, FittedChannel, FittedTo, Prediction, fit_entry
from sigsift.assessment.template_notes import template_findings, template_notes
from sigsift.assessment.templates import Template
from sigsift.errors import FitError
from sigsift.histograms.bins import Bins
from sigsift.histograms.channels import Channels
from sigsift.histograms.filling import fill_nominal
from sigsift.histograms.workspace import NOISE
from sigsift.inference.ensembles import Toys
from sigsift.inference.fitter import Fitter
from sigsift.inference.method import influences
from sigsift.inference.model import Model
from sigsift.inference.predictions import predictions
from sigsift.inference.profile import Profile
from sigsift.inference.results import Estimate, Expected, Finding, Observed
from sigsift.tasks import progress


@dataclass(frozen=True)
class Fitted:
    """`entry` is the hypothesis's part of `Metrics.fit`.

    `efficiencies` says how well the fit sees the signals of some other hypotheses: the strength
    that it measures for one of their events, as a share of that for one of its own.
    """

    result: FitResult
    entry: dict[str, Any]
    findings: list[Finding]
    efficiencies: dict[str, float] = field(default_factory=dict)


def fit_hypothesis(
    channels: Channels,
    toys: Toys,
    approved: FitResult | None = None,
    neighbours: Sequence[str] = (),
) -> Fitted:
    """Bin, model and fit one hypothesis. An `approved` fit keeps its bins."""
    earlier = approved.channels if approved else {}
    kept = {
        name: Bins(fitted.template.edges, fitted.is_bounded) for name, fitted in earlier.items()
    }
    binned = Binned.of(channels, kept)
    fitter = Fitter(channels.modelling.fit.method, toys, list(template_findings(binned)))
    signals, templates = (
        channels.modelling.signal_samples(channels.hypothesis),
        channels.processes.templates,
    )
    if not binned.fitted:
        failure = Finding("no_result", "result", "The fit failed: no channel has a background.")
        entry = fit_entry(Expected(), None, signals=signals, edges={})
        return Fitted(
            FitResult(templates, {}, "Asimov data", None), entry, [*fitter.findings, failure]
        )

    is_unblinded = bool(set(binned.fitted) - {*binned.blind, *binned.controls})
    expectation = binned.expectation(fitter)
    with progress.portion(0, 0.4 if is_unblinded else 0.9):
        expected = fitter.expected(expectation.model, expectation.truth)
    held_out = _held_out_significance(binned, expected, fitter)
    observed = None
    if is_unblinded:
        with progress.portion(0.4, 1):
            observed, estimate = fitter.observed(expectation.model) or (None, None)
        fitted_to: FittedTo = "data"
    elif binned.controls:
        fitted_to, estimate = "control regions", expectation.estimate
    else:
        fitted_to, estimate = "Asimov data", _asimov_estimate(expectation, expected)

    control_fit = None if is_unblinded else expectation.control_fit
    entry = fit_entry(
        expected,
        observed,
        signals=signals,
        edges={name: binned.bins[name].edges.tolist() for name in binned.fitted},
        significance_held_out=held_out,
        control_fit=control_fit and asdict(control_fit),
        notes=list(template_notes(binned)),
    )
    workspace = expectation.exported(binned.blind, largest_strength(expected, observed), estimate)
    result = FitResult(
        templates, _fitted_channels(binned, expectation, estimate), fitted_to, workspace
    )
    efficiencies = {}
    if expected.limit and neighbours:
        efficiencies = _efficiencies(binned, expectation, expected.limit, neighbours)
    return Fitted(result, entry, about_declared(fitter.findings), efficiencies)


def about_declared(findings: Iterable[Finding]) -> list[Finding]:
    """Drop those about constraints on the variations' noise, which the data are meant to measure."""
    return [
        finding
        for finding in findings
        if not (finding.code == "constrained" and finding.subject.startswith(NOISE))
    ]


def strength_errors(channels: Channels) -> list[float | None]:
    """Return the expected error of the signal strength: with the fit's bins, and with held-out ones."""
    binned, fitter = Binned.of(channels), Fitter()

    def error(held_out: bool) -> float | None:
        expectation = binned.expectation(fitter, held_out)
        return fitter.attempt(
            "error", lambda: Profile.of_asimov(expectation.model, expectation.truth).error
        )

    return [error(False), error(True)] if binned.fitted else [None, None]


def _held_out_significance(binned: Binned, expected: Expected, fitter: Fitter) -> float | None:
    if expected.significance is None or binned.held_out is binned.builder:
        return expected.significance
    crossed = binned.expectation(Fitter(), held_out=True)
    return fitter.attempt(
        "held-out significance",
        lambda: fitter.expected_significance(crossed.model, crossed.truth, expected.method),
    )


def _asimov_estimate(expectation: Expectation, expected: Expected) -> Estimate | None:
    if expected.mu_error is None:
        return None
    profile = Profile.of_asimov(expectation.model, expectation.truth)
    return Estimate(expectation.model.names, expectation.truth, profile.covariance)


def largest_strength(expected: Expected, observed: Observed | None) -> float:
    """Return the largest strength among the results."""
    limits = [*(expected.limit_band or ())]
    if observed:
        limits += [observed.mu, observed.limit, *(observed.limit_band or ())]
    return max([0.0, *filter(None, limits)])


def _fitted_channels(
    binned: Binned, expectation: Expectation, estimate: Estimate | None
) -> dict[str, FittedChannel]:
    processes, model = binned.channels.processes, expectation.model
    if binned.fitted != list(binned.bins):
        model = Model(binned.builder.workspace(binned.bins))
    prefit = predictions(model, None, processes.templates)
    postfit = predictions(model, estimate, processes.templates) if estimate else {}
    found = {}
    for name, templates in binned.builder.templates.items():
        bins = binned.bins[name]
        template = Template(
            edges=bins.edges,
            sums=templates.sums,
            variances=templates.variances,
            is_signal=processes.is_signal_template,
            data=templates.data,
            variations=templates.variations,
        )
        found[name] = FittedChannel(
            template=template,
            raw=templates.raw,
            is_bounded=bins.is_bounded,
            is_validation=name not in binned.fitted,
            prefit=Prediction(*prefit[name]),
            postfit=Prediction(*postfit[name]) if postfit else None,
        )
    return found


def _efficiencies(
    binned: Binned, expectation: Expectation, limit: float, neighbours: Sequence[str]
) -> dict[str, float]:
    model = expectation.model
    try:
        by_bin = influences(model, model.with_strength(limit, expectation.truth))
    except FitError:
        return {}

    def strength_of_one_event(hypothesis: str) -> float:
        channels = replace(binned.channels, hypothesis=hypothesis)
        filled = fill_nominal(channels, {name: binned.bins[name] for name in binned.fitted})
        is_signal = channels.processes.is_signal
        signal = np.concatenate([is_signal @ channel.sums for channel in filled.channels.values()])
        return float(by_bin @ signal) / (channels.signal_yield or np.inf)

    own_signal = strength_of_one_event(binned.channels.hypothesis)
    return {name: strength_of_one_event(name) / own_signal for name in neighbours}
