"""The figures of a fit: its channels before and after, its nuisances, and its systematics."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from sigsift.analysis.fit import SCORE
from sigsift.assessment.fit_result import FitResult, FittedChannel, Prediction
from sigsift.histograms.workspace import SYSTEMATIC, parameter_name
from sigsift.report.findings import Findings
from sigsift.report.nuisances import RANKED, Changes, ranking_figure, variation_figure
from sigsift.report.stacks import Stack, stack_figure
from sigsift.report.style import Panel, plain

DRAWN_SYSTEMATICS = 20
_SIGNAL_AFTER = {
    "data": "The signal has its fitted strength.",
    "control regions": "The signal isn't fitted.",
    "Asimov data": "No yield moves, and the band shows how the fit would narrow it.",
}


def fit_panels(findings: Findings) -> Iterator[Panel]:
    """Of each hypothesis; the systematics' shapes of the first only."""
    for number, (name, fit) in enumerate(findings.fits.items(), 1):
        ending, whose = (f"-of-{number}", f"For {name}: ") if len(findings.fits) > 1 else ("", "")
        panels = [_channels(findings, fit), ranking_panels(findings.metrics.fit[name], fit)]
        if number == 1:
            panels.append(_variations(findings, fit, findings.metrics.fit[name]["impacts"]))
        for own in panels:
            yield from (Panel(stem + ending, whose + text, figure) for stem, text, figure in own)


def _channels(findings: Findings, fit: FitResult) -> Iterator[Panel]:
    for number, (name, channel) in enumerate(fit.channels.items(), 1):
        kind = "validation region, which isn't fitted," if channel.is_validation else "channel"
        overflow = "" if channel.is_bounded else " The end bins hold any overflow."
        stages = [("pre", channel.prefit, f"before the fit.{overflow}")]
        if channel.postfit:
            after = f"after the fit to the {fit.fitted_to}. {_SIGNAL_AFTER[fit.fitted_to]}"
            stages.append(("post", channel.postfit, after))
        for stage, prediction, when in stages:
            stack = _stack(findings, fit, channel, prediction)
            heading = f"{plain(findings.named(name))}, {stage}-fit"
            figure = stack_figure(stack, heading, has_ratio=True)
            yield Panel(f"{stage}fit-{number}", f"The {kind} {name} {when}", figure)


def _stack(
    findings: Findings, fit: FitResult, channel: FittedChannel, prediction: Prediction
) -> Stack:
    assert findings.analysis.fit
    variable, template = findings.analysis.fit.variable, channel.template
    present = {
        name: own for name, own in zip(fit.templates, prediction.sums, strict=True) if own.any()
    }
    title = "Score" if variable == SCORE else findings.title(variable)
    backgrounds, signals = findings.group_series(present)
    return Stack(
        template.edges, backgrounds, signals, prediction.error, template.data, title, True, "even"
    )


def ranking_panels(figures: Mapping[str, Any], fit: FitResult) -> Iterator[Panel]:
    """The ranking of the nuisances, if the fit has at least two."""
    if len(impacts := figures["impacts"]) < 2:
        return
    seen = figures["observed"] or figures["control_fit"]
    right = f"pulls in the fit to the {fit.fitted_to}" if seen else "expected constraints"
    caption = (
        f"The {min(RANKED, len(impacts))} nuisances with the largest expected impacts on the signal "
        f"strength, and their {right}. A square is a free normalisation, whose nominal value is 1."
    )
    yield Panel("ranking", caption, ranking_figure(impacts, seen["pulls"] if seen else None))


def _variations(findings: Findings, fit: FitResult, impacts: Iterable[str]) -> Iterator[Panel]:
    """Of the systematics with the largest `impacts`, numbered as the analysis lists them."""
    channels = {findings.named(n): own for n, own in fit.channels.items()}
    widths = {name: len(own.template.edges) - 1 for name, own in channels.items()}
    systematics = list(findings.analysis.systematics) if sum(widths.values()) > 1 else []
    ranks = {name: rank for rank, name in enumerate(impacts)}
    ranked = sorted(
        systematics, key=lambda name: ranks.get(parameter_name(SYSTEMATIC, name), len(ranks))
    )
    for number, name in enumerate(systematics, 1):
        if name not in ranked[:DRAWN_SYSTEMATICS]:
            continue
        changes = [_changes(list(fit.channels.values()), name, label) for label in (False, True)]
        caption = (
            f"The systematic {name} in each bin, as fitted (lines) and as simulated (points). "
            "The band is the nominal simulation's statistical error."
        )
        yield Panel(f"systematic-{number}", caption, variation_figure(name, widths, changes))


def _changes(channels: list[FittedChannel], systematic: str, is_signal: bool) -> Changes:
    """Of one class, over the bins of all channels in a row."""
    own, templates = channels[0].template.is_signal == is_signal, [c.template for c in channels]
    nominal = np.hstack([template.sums[own].sum(0) for template in templates])
    scale = np.divide(1, nominal, out=np.zeros_like(nominal), where=nominal > 0)

    def relative(found: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        sums = {side: np.hstack([sides[side][own].sum(0) for sides in found]) for side in found[0]}
        return {side: (varied - nominal) * scale for side, varied in sums.items()}

    fitted = relative([template.variations[systematic] for template in templates])
    variances = np.hstack([template.variances[own].sum(0) for template in templates])
    return Changes(
        {"down": -fitted["up"]} | fitted,
        relative([channel.raw[systematic] for channel in channels]),
        np.sqrt(variances) * scale,
    )
