"""One hypothesis, from its channels to its bins, its workspace and its figures."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from sigsift.analysis.schema import SIGNAL_REGION
from sigsift.errors import listed
from sigsift.inference import fitting, limits, workspace
from sigsift.inference.channels import Channels
from sigsift.inference.edges import Bins, EdgeChooser
from sigsift.inference.filling import Filled, fill
from sigsift.inference.fit_result import FitResult, FittedChannel, FittedTo, Prediction
from sigsift.inference.fitting import Estimate, Fitter, Specs, likelihood_of
from sigsift.inference.likelihood import Likelihood, in_numpy
from sigsift.inference.tables import Reading
from sigsift.inference.templates import Template
from sigsift.stats.cuts import MIN_EFFECTIVE_EVENTS

_OVERSTATED = 0.05
_SMOOTHING_GAIN = 0.1
_LOST = 0.01  # of a class's yield in a region
_FIGURES = ("significance", "limit", "limit_band", "mu_error", "significance_held_out")


@dataclass(frozen=True)
class Fitted:
    """`figures` is an entry of `Metrics.fit`."""

    result: FitResult
    figures: dict[str, Any]
    warnings: list[str]


def specs_of(
    channels: Channels, templates: Mapping[str, Template], uncertainties: bool = True
) -> Specs:
    """Each template as a channel of a workspace."""
    model = channels.model
    return {
        name: workspace.channel(
            name, own, channels.templates, list(range(own.sums.shape[1])), uncertainties,
            model.background_uncertainty, {group: group for group in model.floating},
        )
        for name, own in templates.items()
    }  # fmt: skip


def fit_hypothesis(channels: Channels, approved: FitResult | None = None) -> Fitted:
    """An `approved` fit keeps its bins."""
    chooser, fit = EdgeChooser(channels), channels.model.fit
    earlier = approved.channels if approved else {}
    bins = chooser.on_all_events(
        {n: Bins(c.template.edges, c.is_bounded) for n, c in earlier.items()}
    )
    used = [name for name in bins if name not in fit.validation]
    figures: dict[str, Any] = dict.fromkeys(_FIGURES) | {
        "impacts": {},
        "edges": {name: bins[name].edges.tolist() for name in used},
        "signals": channels.model.signal_samples(channels.hypothesis),
        "observed": None,
        "control_fit": None,
        "notes": [],
    }
    fitter = Fitter(chooser.warnings(bins))
    if not used:
        fitter.warnings.append("The fit failed: no channel has a background.")
        return Fitted(
            FitResult(channels.templates, {}, "Asimov data", None), figures, fitter.warnings
        )

    filled, held_out = fill(channels, [bins, chooser.held_out(bins)])
    figures["notes"] = list(_notes(filled))
    fitter.warnings += template_warnings(channels, filled)
    with in_numpy():
        specs = specs_of(channels, filled.templates)
        likelihood = likelihood_of(specs, used)
        figures |= _expected(
            fitter, likelihood, likelihood_of(specs_of(channels, held_out.templates), used)
        )
        if filled.treated and figures["significance"]:
            _check_smoothing(fitter, channels, filled, figures)
        fitted_to, estimate = _to_data(fitter, channels, filled, specs, likelihood, figures)
        whole = likelihood_of(specs, list(bins)) if fit.validation else likelihood
        prefit = _predictions(whole, None, channels.templates)
        postfit = _predictions(whole, estimate, channels.templates) if estimate else {}
    reach = max(
        0, *filter(None, figures["limit_band"] or ()), (figures["observed"] or {}).get("limit") or 0
    )
    kept = {
        name: FittedChannel(
            template, filled.raw.get(name, {}), bins[name].is_bounded, name not in used,
            prefit[name], postfit.get(name),
        )
        for name, template in filled.templates.items()
    }  # fmt: skip
    document = workspace.workspace([specs[name] for name in used], reach)
    return Fitted(
        FitResult(channels.templates, kept, fitted_to, document), figures, fitter.warnings
    )


def strength_errors(channels: Channels) -> list[float | None]:
    """The expected error of the signal strength: with the fit's bins, and with held-out ones."""
    chooser, fitter = EdgeChooser(channels), Fitter()
    bins = chooser.on_all_events({})
    if not (used := [name for name in bins if name not in channels.model.fit.validation]):
        return [None, None]
    with in_numpy():
        filled = fill(channels, [bins, chooser.held_out(bins)])
        found = (likelihood_of(specs_of(channels, own.templates), used) for own in filled)
        return [fitter.attempt("error", fitting.expected(own).error) for own in found]


def _expected(fitter: Fitter, likelihood: Likelihood, held_out: Likelihood) -> dict[str, Any]:
    profile = fitting.expected(likelihood)
    if (error := fitter.attempt("result", profile.error)) is None:
        return {}
    quoted = fitter.attempt("significance", lambda: profile.root(0))
    crossed = fitter.attempt("held-out significance", lambda: fitting.expected(held_out).root(0))
    band = fitter.attempt("limit", lambda: limits.expected_limits(likelihood))
    impacts = fitter.attempt("impacts", lambda: limits.impacts(profile)) or {}
    if quoted and crossed is not None and abs(quoted - crossed) > _OVERSTATED * crossed:
        fitter.warnings.append(
            f"The fit's significance is {quoted:.3g}, but {crossed:.3g} when each fold is binned by "
            "the others. Quote the lower, or use fewer bins or more simulation."
        )
    fitter.warnings += fitting.constraint_warnings(fitting.constraints(likelihood))
    fitter.warnings += fitting.bound_warnings(likelihood, band[2]) if band else []
    fitter.warnings += fitting.cut_off_warnings(impacts)
    return {
        "significance": quoted,
        "limit": band and band[2],
        "limit_band": band,
        "mu_error": error,
        "significance_held_out": crossed,
        "impacts": {name: asdict(impact) for name, impact in impacts.items()},
    }


def _check_smoothing(
    fitter: Fitter, channels: Channels, filled: Filled, figures: dict[str, Any]
) -> None:
    """A real effect can hide in the noise of each of many channels."""
    raw = {
        name: replace(own, variations=filled.raw[name]) for name, own in filled.templates.items()
    }
    likelihood = likelihood_of(specs_of(channels, raw), list(figures["edges"]))
    rough = fitter.attempt("unsmoothed significance", lambda: fitting.expected(likelihood).root(0))
    if rough is not None and figures["significance"] > (1 + _SMOOTHING_GAIN) * rough:
        fitter.warnings.append(
            f"Smoothing the systematics raises the fit's significance from {rough:.3g} to "
            f"{figures['significance']:.3g}. Check in their figures that only noise was removed, "
            "or set smooth = false."
        )


def _to_data(
    fitter: Fitter,
    channels: Channels,
    filled: Filled,
    specs: Specs,
    likelihood: Likelihood,
    figures: dict[str, Any],
) -> tuple[FittedTo, Estimate | None]:
    """Fit all the data that aren't blind, and add that to the `figures`."""
    seen = [name for name in figures["edges"] if filled.templates[name].data is not None]
    if not seen:
        if figures["mu_error"] is None:
            return "Asimov data", None
        values = likelihood.nominal
        return "Asimov data", Estimate(likelihood.names, values, likelihood.covariance(values))
    is_unblinded = SIGNAL_REGION in map(channels.region_of, seen)
    own = likelihood if is_unblinded else likelihood_of(specs, seen)
    fitted_to: FittedTo = "data" if is_unblinded else "control regions"
    found = fitter.attempt(f"result on the {fitted_to}", lambda: fitter.observe(own, is_unblinded))
    if found and is_unblinded:
        figures["observed"] = asdict(found[0])
    elif found:
        figures["control_fit"] = {key: asdict(found[0])[key] for key in ("pulls", "goodness")}
    return fitted_to, found[1] if found else None


def _predictions(
    likelihood: Likelihood, estimate: Estimate | None, templates: list[str]
) -> dict[str, Prediction]:
    samples, errors = fitting.predicted(likelihood, estimate)
    sums = np.array([samples.get(name, 0 * errors) for name in templates])
    spans = {name: likelihood.bins_of(name) for name in likelihood.model.config.channels}
    return {
        name: Prediction(sums[:, span].copy(), errors[span].copy()) for name, span in spans.items()
    }


def _notes(filled: Filled) -> Iterator[str]:
    """All that was done to the templates."""
    variations = next(iter(filled.templates.values())).variations
    for name in (name for name, sides in variations.items() if "down" not in sides):
        yield f"{name!r} is symmetrised: its down mirrors its up."
    for (name, side, treatment), places in filled.treated.items():
        where = "; ".join(
            f"{', '.join(dict.fromkeys(own))} in {channel}" for channel, own in places.items()
        )
        yield f"{name!r}, {side}, is {treatment} for {where}."
    for channel, own in filled.templates.items():
        for name, sides in own.variations.items():
            if ((np.array(workspace.both_sides(own.sums, sides)) < 0) & (own.sums >= 0)).any():
                yield f"{name!r} takes a yield in {channel} below zero, where it counts as 0."


def template_warnings(channels: Channels, filled: Filled) -> Iterator[str]:
    """Of negative yields, thin bins, pruned systematics and events that no bin takes."""
    for name, template in filled.templates.items():
        yield from workspace.negative_warnings(name, template.sums, channels.templates)
        background = template.sums[~template.is_signal].sum(0)
        squares = np.diagonal(template.covariances[~template.is_signal].sum(0))
        if count := np.sum(background**2 < 0.999 * MIN_EFFECTIVE_EVENTS * squares):
            yield (
                f"{count} of the bins of {name!r} have fewer than {MIN_EFFECTIVE_EVENTS} effective "
                "background events, so their yields and errors are poorly known."
            )
    for name in next(iter(filled.templates.values())).variations:
        pairs = filled.templates.items()
        was_there = any(_moves(own, filled.raw[channel][name]) for channel, own in pairs)
        if was_there and not any(_moves(own, own.variations[name]) for _, own in pairs):
            yield (
                f"The systematic {name!r} can't be told from the simulation's noise, so the fit "
                "leaves it out. Simulate more, or keep it with smooth = false."
            )
    yield from _lost_rows(channels, filled)


def _moves(template: Template, sides: Mapping[str, np.ndarray]) -> bool:
    return any((sums != template.sums).any() for sums in sides.values())


def _lost_rows(channels: Channels, filled: Filled) -> Iterator[str]:
    names, is_signal = channels.scoring.sample_names, channels.scoring.is_signal
    is_present = ~np.isin(names, channels.model.left_out(channels.hypothesis))
    for region in dict.fromkeys(reading.region for reading in channels.readings):
        totals = np.bincount(is_signal, channels.yields(Reading(region=region)) * is_present, 2)
        kept = np.zeros(2)
        for name, template in filled.templates.items():
            if channels.region_of(name) == region:
                kept += np.bincount(template.is_signal, template.sums.sum(1), 2)
        lost = 1 - np.divide(kept, totals, out=np.ones(2), where=totals > 0)
        if (lost > _LOST).any():
            shares = listed(
                f"{share:.0%} of the {side}"
                for side, share in zip(("background", "signal"), lost, strict=True)
            )
            where = "the signal region" if region == SIGNAL_REGION else f"the region {region!r}"
            yield (
                f"The fit's bins leave out {shares} in {where}: the events that no category "
                "takes, or whose variable is undefined or beyond the edges."
            )
