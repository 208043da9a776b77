"""The report on the fit of a workspace."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sigsift.assessment.fit_result import Entry, FitResult, FittedChannel, Prediction, fit_sentences
from sigsift.report.fit import ranking_panels
from sigsift.report.page import Picture, embedded, write_template
from sigsift.report.stacks import Series, Stack, stack_figure
from sigsift.report.style import COLOURS, NEUTRAL, SIGNAL, Header, Panel, plain, render, styled

if TYPE_CHECKING:
    from sigsift.assessment.workspace_fit import FitMetrics

DRAWN_HYPOTHESES = 3  # a published patch set has a hundred, whose figures would take minutes


def write_workspace_page(
    folder: Path,
    name: str,
    metrics: "FitMetrics",
    fits: Mapping[str, FitResult],
    manifest: Mapping[str, Any],
) -> Path:
    """Write `report.html`, and each figure as PNG and PDF under `figures`."""
    (folder / "figures").mkdir(exist_ok=True)
    pictures: list[Picture] = []
    with styled():
        for number, (hypothesis, fit) in enumerate(islice(fits.items(), DRAWN_HYPOTHESES), 1):
            ending, section = (
                (f"-of-{number}", f"The fit of {hypothesis}") if len(fits) > 1 else ("", "The fit")
            )
            for stem, caption, figure in _panels(metrics.fit[hypothesis], fit):
                files = render(figure, ["png", "pdf"], Header())
                pictures.append(Picture(len(pictures), section, stem + ending, caption, files))
    return write_template(
        folder / "report.html",
        "workspace.html",
        name=name,
        sections=embedded(pictures, folder / "figures"),
        sentences=list(fit_sentences(metrics.fit)) if len(fits) == 1 else [],
        metrics=metrics,
        manifest=manifest,
        drawn=DRAWN_HYPOTHESES,
    )


def _panels(entry: Entry, fit: FitResult) -> Iterator[Panel]:
    for number, (name, channel) in enumerate(fit.channels.items(), 1):
        stages = [("pre", channel.prefit, "before the fit, with a signal strength of 1.")]
        if channel.postfit:
            stages.append(("post", channel.postfit, "after the fit, with the fitted strength."))
        for stage, prediction, when in stages:
            figure = stack_figure(_stack(fit, channel, prediction), f"{plain(name)}, {stage}-fit")
            yield Panel(f"{stage}fit-{number}", f"The channel {name} {when}", figure)
    yield from ranking_panels(entry, fit)


def _stack(fit: FitResult, channel: FittedChannel, prediction: Prediction) -> Stack:
    """The largest backgrounds of the whole fit have a colour each, and the others are summed."""
    template = channel.template
    sizes = sum(np.abs(other.prefit.sums).sum(axis=1) for other in fit.channels.values())
    ranked = [number for number in np.argsort(-sizes) if not template.is_signal[number]]
    backgrounds = [
        Series(plain(fit.templates[number], 28), prediction.sums[number], colour)
        for number, colour in zip(ranked, COLOURS, strict=False)
    ]
    backgrounds.append(
        Series("Others", prediction.sums[ranked[len(COLOURS) :]].sum(axis=0), NEUTRAL)
    )
    shown = sorted(
        (s for s in backgrounds if s.values.any()), key=lambda series: series.values.sum()
    )
    signal = Series("Signal", prediction.sums[template.is_signal].sum(axis=0), SIGNAL)
    return Stack(
        template.edges, shown, [signal], prediction.error, template.data, "Bin", True, "even"
    )
