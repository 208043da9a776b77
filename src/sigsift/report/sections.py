"""Which figures a report has, and what it says about each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sigsift.analysis.schema import SIGNAL_REGION
from sigsift.inference.inspection import FederationSummary, Overtraining
from sigsift.report import checks, inputs, performance
from sigsift.report.classes import confusion_caption, confusion_figure
from sigsift.report.federation import map_figure
from sigsift.report.findings import Findings
from sigsift.report.style import BACKGROUND, CLASSES, SIGNAL, amount
from sigsift.stats.cuts import curve_of, passes
from sigsift.stats.histograms import PLOT_EDGES, histograms, merged, merged_variances
from sigsift.stats.weights import renormalise

_SHOWN_INPUTS = 60


class Panel(NamedTuple):
    """A figure with its file's stem and its caption."""

    name: str
    caption: str
    figure: Figure


def sections(findings: Findings) -> dict[str, Iterator[Panel]]:
    """All figures by heading, in the page's order. Each is drawn when asked for."""
    return {
        "Performance": _performance(findings),
        "Regions": _regions(findings),
        "Checks": _checks(findings),
        "Inputs": _inputs(findings),
        "The Federation": _federation(findings.inspection.federation),
    }


def _performance(findings: Findings) -> Iterator[Panel]:
    events, metrics, names, point = (
        findings.assessment.events,
        findings.metrics,
        findings.assessment.sample_names,
        None,
    )
    if findings.assessment.cut is not None:
        figure = performance.ams_figure(
            curve_of(events, findings.significance), metrics.selected_fraction or 0.0
        )
        yield Panel("ams", "The AMS at every cut. Its raw peak is biased upward.", figure)
        kept, whole = (
            events.yields(passes(events.scores, findings.assessment.cut)),
            events.yields(np.ones_like(events.labels)),
        )
        point = kept[1] / whole[1], kept[0] / whole[0]
    figure = performance.roc_figure({f"AUC {metrics.auc:.4f}": events.roc()}, point)
    yield Panel("roc", "The ROC curve, with signed weights.", figure)
    sums, squares = histograms(
        events.scores, events.weights, events.samples, len(names), PLOT_EDGES, events.groups
    )
    is_signal = np.array([metrics.samples[name]["role"] == "signal" for name in names])
    figure = performance.scores_figure(
        PLOT_EDGES, sums, squares, names, is_signal, findings.assessment.cut
    )
    yield Panel("scores", f"The {metrics.measured_on} scores of the simulation, by sample.", figure)
    if metrics.confusion:
        caption = confusion_caption(metrics.measured_on)
        yield Panel("confusion", caption, confusion_figure(metrics.confusion))
    if steps := metrics.bag_growth:
        key = "auc" if findings.assessment.cut is None else "ams"
        figure = performance.growth_figure(
            [s["members"] for s in steps],
            [s[key] for s in steps],
            key.upper(),
            metrics.ams_interval,
        )
        more = " More --repeats give more points." if len(steps) == 1 else ""
        yield Panel(
            "bag-growth", f"The {key.upper()} as the bag grows by whole repeats.{more}", figure
        )


def _regions(findings: Findings) -> Iterator[Panel]:
    for number, (name, region) in enumerate(findings.assessment.regions.items()):
        if name == SIGNAL_REGION and region.data is None:
            continue
        sums = merged(region.sums, region.edges, PLOT_EDGES)
        starts = np.searchsorted(region.edges, PLOT_EDGES[:-1])
        squares = merged_variances(region.covariances, starts)
        data = None if region.data is None else merged(region.data, region.edges, PLOT_EDGES)
        figure = performance.region_figure(
            PLOT_EDGES,
            sums,
            squares,
            findings.assessment.sample_names,
            region.is_signal,
            data,
            name,
        )
        caption = (
            "The signal region, unblinded"
            if name == SIGNAL_REGION
            else f"The control region {name}"
        )
        observed = "" if data is None else f"{data.sum():,.0f} events observed, and "
        background = sums[~region.is_signal].sum()
        yield Panel(
            f"region-{number}",
            f"{caption}: {observed}a background of {amount(background)} expected.",
            figure,
        )


def _checks(findings: Findings) -> Iterator[Panel]:
    found, events = findings.inspection, findings.assessment.events
    classes = zip(CLASSES, found.overtraining, findings.assessment.efficiencies, strict=True)
    verdicts = [_verdict(name, own, at_cut) for (name, _), own, at_cut in classes if own]
    caption = "The first member's training events against its held-out ones. The KS p-values come from permutations."
    yield Panel(
        "overtraining",
        " ".join([caption, *verdicts]),
        checks.overtraining_figure([own.shapes if own else None for own in found.overtraining]),
    )
    weights = renormalise(events.weights, events.labels, np.ones(2))
    figure = checks.calibration_figure(events.scores, events.labels, weights, events.groups)
    yield Panel(
        "calibration",
        "On the diagonal, a score is the probability of signal with balanced classes.",
        figure,
    )
    if curves := [member for member in found.learning_curves if member]:
        whose = "each member" if len(curves) > 1 else "the first member"
        part = ": its first network" if findings.settings.model == "auto" else ""
        if found.federation:
            part = ": its global model, or else its first expert"
        caption = f"Learning curves of {whose}{part}."
        yield Panel("learning", caption, checks.learning_figure(curves))
    if sculpting := findings.assessment.sculpting:
        caption = f"How the cut sculpts {sculpting.name}. The end bins hold the overflow."
        figure = checks.sculpting_figure(
            findings.title(sculpting.name), sculpting.before, sculpting.after
        )
        yield Panel("sculpting", caption, figure)


def _verdict(name: str, found: Overtraining, efficiencies: list[tuple[float, float]] | None) -> str:
    text = f"{name}: KS distance {found.ks:.3f}, p = {found.p_value:.3f}"
    if efficiencies is None:
        return text + "."
    (own, own_error), (held, held_error) = efficiencies
    return (
        f"{text}; efficiency at the cut {own:.2%} in training and {held:.2%} held out, a difference of "
        f"{100 * (own - held):+.2f} ± {100 * np.hypot(own_error, held_error):.2f} points."
    )


def _inputs(findings: Findings) -> Iterator[Panel]:
    found, names = findings.inspection, list(map(findings.title, findings.analysis.features))
    shown = list(range(len(names)))
    if (importance := found.importance) is not None:
        caption = (
            "Permutation importance on the first member's held-out events. Related features mask each "
            "other, and a shuffled angle also spoils the masses and distances derived from it."
        )
        yield Panel("importance", caption, inputs.importance_figure(names, *importance.T))
        shown = sorted(np.argsort(-importance[:, 0])[:_SHOWN_INPUTS].tolist())
    caption = (
        "Correlations between features, unweighted: background below the diagonal, signal above."
    )
    yield Panel("correlations", caption, inputs.correlation_figure(names, *found.correlations))
    which = (
        f"The {_SHOWN_INPUTS} most important features" if len(names) > _SHOWN_INPUTS else "Features"
    )
    for page, start in enumerate(range(0, min(len(shown), _SHOWN_INPUTS), inputs.PANELS), 1):
        own = shown[start : start + inputs.PANELS]
        figure = inputs.shapes_figure([names[n] for n in own], [found.shapes[n] for n in own])
        yield Panel(
            f"inputs-{page}",
            f"{which} by class, where defined. The end bins hold the overflow.",
            figure,
        )


def _federation(found: FederationSummary | None) -> Iterator[Panel]:
    if found is None or found.points is None or found.clusters is None or found.labels is None:
        return
    names = [f"Expert {number}" for number in range(len(found.experts))]
    figure = map_figure(found.points, found.clusters, names)
    yield Panel(
        "map-clusters", "The first member's map of events it didn't see, by cluster.", figure
    )
    figure = map_figure(
        found.points, found.labels.astype(int), ["Background", "Signal"], [BACKGROUND, SIGNAL]
    )
    yield Panel("map-labels", "The same events, by label.", figure)
