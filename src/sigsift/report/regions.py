"""The figures of each region: collision data against the simulation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.assessment.agreement import Agreement, Spectrum
from sigsift.report.findings import Findings
from sigsift.report.fit_findings import file_stem
from sigsift.report.stacks import PANELS, Stack, stack_figure, stacks_figure
from sigsift.report.style import Panel, amount


def region_panels(findings: Findings) -> Iterator[Panel]:
    """Yield for each region its score, and then its inputs if it has collision data."""
    agreements = findings.assessment.agreements
    for number, name in enumerate([SIGNAL_REGION, *findings.analysis.control_regions]):
        if (found := agreements.get(name)) is None:
            continue
        numbered, heading, subject = _names(findings, number, name, found)
        stem = numbered if found.below is not None else file_stem("data-in", name)
        yield from _panels(findings, found, (stem, numbered), heading, subject)
        for era, of_era in found.eras.items():
            in_era = type(heading)(f"{heading}, {era}")
            yield from _panels(
                findings, of_era, (file_stem(stem, era), None), in_era, f"{subject}, in {era}"
            )


def _panels(
    findings: Findings, found: Agreement, stems: tuple[str, str | None], heading: str, subject: str
) -> Iterator[Panel]:
    """`stems` are the name of the files, and any numbered one."""
    score, features = _stack(findings, found.score, None), findings.analysis.features
    if found.below is not None and findings.is_ranked:
        score = replace(score, title="Plain score")
    observed = "" if score.data is None else f"{score.data.sum():,.0f} events observed, and "
    caption = f"{subject}: {observed}a background of {amount(score.total.sum())} expected."
    yield Panel(stems[0], f"{caption} {_band(findings)}", stack_figure(score, heading), stems[1])

    shown = findings.shown_inputs if found.inputs else []
    for page, start in enumerate(range(0, len(shown), PANELS), 1):
        stacks = [
            _stack(findings, found.inputs[n], features[n]) for n in shown[start : start + PANELS]
        ]
        caption = (
            f"{subject}: {findings.which_inputs}, where defined. The end bins hold the overflow."
        )
        numbered = stems[1] and f"{stems[1]}-inputs-{page}"
        yield Panel(f"{stems[0]}-inputs-{page}", caption, stacks_figure(stacks, heading), numbered)


def _names(findings: Findings, number: int, name: str, found: Agreement) -> tuple[str, str, str]:
    """For the files, the legend and the caption."""
    if found.below is not None:
        score = "plain score" if findings.is_ranked else "score"
        subject = (
            f"The signal region's sideband, with {score}s below {found.below:.4g} and at most "
            f"{100 * (findings.analysis.sideband or 0):g}% of the signal"
        )
        if findings.is_ranked:
            subject += " (the threshold doesn't hold for the score that predict writes)"
        return "sideband", f"Sideband: {score} < {found.below:.3g}", subject
    is_control = name != SIGNAL_REGION
    subject = f"The control region {name}" if is_control else "The signal region, unblinded"
    return f"region-{number}", findings.named(name), subject


def _band(findings: Findings) -> str:
    parts = ["the simulation's statistics"]
    if findings.settings.background_uncertainty:
        parts.append("the background uncertainty")
    if findings.analysis.systematics:
        parts.append("each systematic's larger side")
    how = ", in quadrature" if len(parts) > 1 else ""
    return f"The band holds {' and '.join(parts)}{how}, before any fit."


def _stack(findings: Findings, spectrum: Spectrum, feature: str | None) -> Stack:
    """Of a feature, or else of the score."""
    backgrounds, signals = findings.series(spectrum.sums)
    total, share = (
        sum(series.values for series in backgrounds),
        findings.settings.background_uncertainty,
    )
    return Stack(
        spectrum.edges,
        backgrounds,
        signals,
        error=np.sqrt(spectrum.variance + np.square(share * total)),
        data=spectrum.data,
        title="Score" if feature is None else findings.title(feature),
        log=feature is None or feature in findings.analysis.plots.log,
        axis="score" if feature is None else "linear",
        error_label="Uncertainty" if share or findings.analysis.systematics else "Stat. error",
    )
