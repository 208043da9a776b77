"""The figures of a fit's channels: each before and after the fit, and all of them in one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sigsift.analysis.fit import SCORE
from sigsift.assessment.fit_result import FitResult, FittedChannel, Prediction
from sigsift.report.fit_findings import FitFindings, file_stem
from sigsift.report.stacks import Series, Stack, stack_figure
from sigsift.report.style import COLOURS, NEUTRAL, SIGNAL_COLOURS, Label, Panel, plain, titled

_LOGARITHMIC_FROM = 30  # the fullest bin's events, and their ratio to the emptiest bin's
_SUBTRACTED = "_minus_"
_SIGNAL_AFTER = {
    "data": "The signal has its fitted strength.",
    "injected data": "The signal has its fitted strength.",
    "control regions": "The signal isn't fitted.",
    "Asimov data": "No yield moves, and the band shows how the fit would narrow it.",
}


def channel_panels(findings: FitFindings, fit: FitResult) -> Iterator[Panel]:
    """Yield each channel before and after the fit, and then the sums over the eras."""
    numbers = {name: number for number, name in enumerate(fit.channels, 1)}
    for name, channel in (*fit.channels.items(), *fit.summed.items()):
        kind = "validation region, which isn't fitted," if channel.is_validation else "channel"
        subject = f"The {kind} {name}{'' if name in numbers else ', summed over its eras,'}"
        overflow = "" if channel.is_bounded else " The end bins hold any overflow."
        stages = [("pre", channel.prefit, f"before the fit.{overflow}")]
        if channel.postfit:
            after = f"after the fit to the {fit.fitted_to}. {_SIGNAL_AFTER[fit.fitted_to]}"
            stages.append(("post", channel.postfit, after))
        for stage, prediction, when in stages:
            stack = _stack(findings, fit, channel, prediction, is_stacked=_stacks(fit, stage))
            heading = f"{plain(_heading(findings, name, channel), 50)}, {stage}-fit"
            yield Panel(
                name=file_stem(f"{stage}fit", name, *["all-eras"] * (name not in numbers)),
                caption=f"{subject} {when}",
                figure=stack_figure(stack, Label(heading), has_ratio=True),
                number=f"{stage}fit-{numbers[name]}" if name in numbers else None,
            )


def summary_panels(findings: FitFindings, fit: FitResult) -> Iterator[Panel]:
    """Yield all channels with one bin each, before and after the fit."""
    if len(fit.channels) < 2:
        return
    channels = list(fit.channels.values())
    counts = [_data_of(channel) for channel in channels]
    data = np.array([np.nan if count is None else count.sum() for count in counts])
    first = channels[0].template
    has_validation = any(channel.is_validation for channel in channels)
    unfitted = " A star marks a validation region, which isn't fitted." if has_validation else ""
    whole = replace(
        channels[0],
        template=replace(first, edges=np.arange(len(channels) + 1.0), data=None),
        variable=None,
        injected=None,
    )
    for stage in ("post", "pre"):
        predictions = [getattr(channel, f"{stage}fit") for channel in channels]
        if None in predictions:
            continue
        is_stacked = _stacks(fit, stage)
        errors = np.array([prediction.total_errors[is_stacked] for prediction in predictions])
        summed = Prediction(
            np.array([prediction.sums.sum(1) for prediction in predictions]).T, errors, errors
        )
        stack = replace(
            _stack(findings, fit, whole, summed, is_stacked),
            data=None if np.isnan(data).all() else data,
            data_label=_data_label(fit),
            title="",
            names=[
                _short_heading(findings, name, channel) for name, channel in fit.channels.items()
            ],
        )
        when = "before the fit" if stage == "pre" else f"after the fit to the {fit.fitted_to}"
        figure = stack_figure(stack, f"All channels, {stage}-fit", has_ratio=True)
        yield Panel(f"summary-{stage}fit", f"The yield of every channel, {when}.{unfitted}", figure)


def _stacks(fit: FitResult, stage: str) -> bool:
    """A signal that the fit has measured stands on the background. Any other is a line."""
    return stage == "post" and fit.fitted_to != "control regions"


def _data_of(channel: FittedChannel) -> np.ndarray | None:
    return channel.template.data if channel.injected is None else channel.injected


def _data_label(fit: FitResult) -> str:
    return "Injected data" if fit.fitted_to == "injected data" else "Data"


def _heading(findings: FitFindings, name: str, channel: FittedChannel) -> str:
    """Return a channel's name, with the title of its region or category."""
    base = channel.place.base if channel.place else name
    title = titled(*findings.title(base))
    start, _, end = name.rpartition(base)
    return type(title)(f"{start}{title}{end}" if "$" not in start + end else title)


def _short_heading(findings: FitFindings, name: str, channel: FittedChannel) -> str:
    """Return the heading with only the values of `split`, and a star for a validation region."""
    heading = _heading(findings, name, channel)
    text: str = heading
    for expression, _ in channel.place.split if channel.place else ():
        text = text.replace(f", {expression}=", ", ")
    return type(heading)(f"{text}*" if channel.is_validation else text)


def _stack(
    findings: FitFindings,
    fit: FitResult,
    channel: FittedChannel,
    prediction: Prediction,
    is_stacked: bool,
) -> Stack:
    """A physical variable is drawn to scale. A score's bins, or numbered ones, are equally wide."""
    template, variable = channel.template, channel.variable
    backgrounds, signals = _series(findings, fit, prediction.sums, template.is_signal)
    totals = np.abs(prediction.sums[~template.is_signal].sum(axis=0))
    is_physical = variable not in (None, SCORE) and np.isfinite(template.edges).all()
    heights = totals / np.diff(template.edges) if is_physical else totals
    is_steep = heights.max() > _LOGARITHMIC_FROM * heights.min() > 0
    is_steep &= totals.max() > _LOGARITHMIC_FROM
    name, label, unit = findings.title(variable or "")
    error = prediction.error_with_signal if is_stacked else None
    return Stack(
        edges=template.edges,
        backgrounds=backgrounds,
        signals=signals,
        error=prediction.error if error is None else error,
        data=_data_of(channel),
        title="Bin" if variable is None else titled(name, label, unit),
        log=variable in findings.plots.log or is_steep,
        axis="linear" if is_physical else "even",
        stacks_signals=is_stacked,
        unit=(unit or "") if is_physical else None,
        data_label="Data" if channel.injected is None else "Injected data",
    )


def _series(
    findings: FitFindings, fit: FitResult, sums: np.ndarray, is_signal: np.ndarray
) -> tuple[list[Series], list[Series]]:
    """The largest backgrounds of the whole fit have a colour each, and any others are summed."""

    def label(number: int) -> str:
        return plain(titled(*findings.title(fit.templates[number])), 28)

    # What is subtracted from a background has its title, and is drawn as part of it.
    titles, sums = [findings.title(name) for name in fit.templates], sums.copy()
    owners: dict[str, int] = {}
    for number in np.flatnonzero(~is_signal).tolist():
        name, title, _ = titles[number]
        owner = owners.setdefault(title or name.partition(_SUBTRACTED)[0], number)
        sums[owner] += sums[number] * (owner != number)
    sizes = sum(np.abs(channel.prefit.sums).sum(axis=1) for channel in fit.channels.values())
    ranked = [number for number in np.argsort(-sizes).tolist() if number in owners.values()]
    coloured, others = sorted(ranked[: len(COLOURS)]), ranked[len(COLOURS) :]
    backgrounds = [
        Series(label(number), sums[number], colour)
        for number, colour in zip(coloured, COLOURS, strict=False)
    ]
    backgrounds.append(Series("Others", sums[others].sum(axis=0), NEUTRAL))
    signals = [
        Series(label(number), sums[number], SIGNAL_COLOURS[place % len(SIGNAL_COLOURS)])
        for place, number in enumerate(np.flatnonzero(is_signal).tolist())
    ]
    shown = (series for series in backgrounds if series.values.any())
    return sorted(shown, key=lambda s: s.values.sum()), [s for s in signals if s.values.any()]
