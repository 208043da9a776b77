"""Closure tests: do the data of the validation regions agree with the background that is predicted?"""

from scipy import special

from sigsift.assessment.binned import Expectation
from sigsift.assessment.fit_input import FitInput
from sigsift.assessment.fit_result import Entry
from sigsift.assessment.fitted_channels import Forecasts
from sigsift.errors import listed
from sigsift.histograms.workspace import only_channels
from sigsift.inference.fitter import Fitter, background_fit
from sigsift.inference.goodness import degrees_of_freedom
from sigsift.inference.model import Model
from sigsift.inference.predictions import BACKGROUND, Forecast
from sigsift.inference.results import Finding

TOGETHER = "all validation regions"
_FAILED = 0.01


def closure_tests(
    given: FitInput, forecasts: Forecasts, expectation: Expectation, fitter: Fitter
) -> dict[str, Entry]:
    """Return for each validation channel with data its count, its prediction and their p-value.

    The prediction is that of the control regions, so no blind event enters. The p-value is how
    much worse the background fits once the channel joins them, by Wilks's theorem. A channel that
    only free factors describe has none, but several of them have one together.
    """
    counts = {
        name: float(channel.template.data.sum())
        for name, channel in given.channels.items()
        if channel.is_validation and channel.template.data is not None
    }
    if not counts:
        return {}
    totals = Forecast.of(forecasts.model, expectation.estimate).totals(forecasts.signals)

    def misfit(channels: list[str]) -> tuple[float, int]:
        if not channels:
            return 0.0, 0
        model = Model(only_channels(given.workspace, channels))
        best, covariance = background_fit(model)
        return 2 * best.cost, degrees_of_freedom(model, model.observed, covariance)

    def p_value(channels: list[str]) -> float | None:
        (before, fewer), (after, more) = (
            misfit(given.controls),
            misfit([*given.controls, *channels]),
        )
        return float(special.chdtrc(more - fewer, max(after - before, 0))) if more > fewer else None

    def test(name: str, channels: list[str]) -> Entry:
        found = fitter.attempt(f"closure test of {name}", lambda: p_value(channels))
        if found is not None and found < _FAILED:
            text = (
                f"The background doesn't close in {name} (p = {found:.2g}). Its method or its "
                "uncertainties may be wrong in the signal region too."
            )
            fitter.findings.append(Finding("no_closure", name, text))
        return {
            "observed": sum(counts[channel] for channel in channels),
            "expected": sum(totals[channel][BACKGROUND][0] for channel in channels),
            "error": totals[name][BACKGROUND][1] if name in totals else None,
            "p_value": found,
        }

    sets = {name: [name] for name in counts} | ({TOGETHER: list(counts)} if len(counts) > 1 else {})
    tests = {name: test(name, channels) for name, channels in sets.items()}
    if all(found["p_value"] is None for found in tests.values()):
        text = (
            f"There is no closure test of {listed(counts)}: the control regions don't determine its "
            'free factors, so it shows the bare simulation. With floating = "bins", give it the '
            "variable and the edges of a control region."
        )
        fitter.findings.append(Finding("no_closure", TOGETHER, text))
    return tests
