"""The fit of a hypothesis's events, with the checks that only events allow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sigsift.assessment.binned import Binned
from sigsift.assessment.fit import Fitted, about_declared, fit_input
from sigsift.assessment.fit_input import FitInput
from sigsift.assessment.fit_result import FitResult
from sigsift.errors import FitError
from sigsift.histograms.bins import Bins
from sigsift.histograms.channels import Channels
from sigsift.histograms.filling import fill_nominal
from sigsift.inference.fitter import Fitter
from sigsift.inference.method import influences
from sigsift.inference.profile import Profile


def binned_like(channels: Channels, approved: FitResult | None) -> Binned:
    """Return a hypothesis's events in their bins. An `approved` fit keeps its own."""
    earlier = approved.channels if approved else {}
    kept = {
        name: Bins(channel.template.edges, channel.is_bounded) for name, channel in earlier.items()
    }
    return Binned.of(channels, kept)


def fit_events(
    binned: Binned, given: FitInput, fitter: Fitter, injected: Mapping[str, float]
) -> Fitted:
    """Fit the input that these events give, and check its bins on held-out folds."""
    fitted = fit_input(given, fitter, injected)
    entry = fitted.entry
    if fitted.expectation is None:
        return fitted
    entry["significance_held_out"] = entry["significance"]
    if entry["significance"] is not None and binned.held_out is not binned.builder:
        crossed = binned.expectation(Fitter(), held_out=True)
        entry["significance_held_out"] = fitter.attempt(
            "held-out significance",
            lambda: fitter.expected_significance(crossed.model, crossed.truth, entry["method"]),
        )
    return replace(fitted, findings=about_declared(fitter.findings))


def strength_errors(channels: Channels) -> list[float | None]:
    """Return the expected error of the signal strength: with the fit's bins, and with held-out ones."""
    binned, fitter = Binned.of(channels), Fitter()

    def error(held_out: bool) -> float | None:
        expectation = binned.expectation(fitter, held_out)
        return fitter.attempt(
            "error", lambda: Profile.of_asimov(expectation.model, expectation.truth).error
        )

    return [error(False), error(True)] if binned.fitted else [None, None]


def efficiencies(binned: Binned, fitted: Fitted, neighbours: Sequence[str]) -> dict[str, float]:
    """Return how well a fit sees the signals of some other hypotheses.

    That is the strength that it measures for one of their events, as a share of that for one of its own.
    """
    expectation, limit = fitted.expectation, fitted.entry["limit"]
    if not (expectation and limit and neighbours):
        return {}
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
