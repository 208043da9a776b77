"""Which figures a report has, and what it says about each."""

from collections.abc import Iterator

import numpy as np

from sigsift.assessment.inspection import FederationSummary, Overtraining
from sigsift.report import checks, inputs, performance
from sigsift.report.classes import confusion_caption, confusion_figure
from sigsift.report.federation import map_figure
from sigsift.report.findings import Findings
from sigsift.report.regions import region_panels
from sigsift.report.stacks import Stack, stack_figure
from sigsift.report.style import BACKGROUND, CLASSES, SIGNAL, Panel
from sigsift.stats.cuts import curve_of, passes
from sigsift.stats.histograms import histograms, score_edges
from sigsift.stats.weights import renormalise


def sections(findings: Findings) -> dict[str, Iterator[Panel]]:
    """Return the figures of a classifier by heading, in the page's order.

    Each is drawn when asked for.
    """
    return {
        "The classifier": _performance(findings),
        "Regions": region_panels(findings),
        "Checks": _checks(findings),
        "Inputs": _inputs(findings),
        "The Federation": _federation(findings.inspection.federation),
    }


def _performance(findings: Findings) -> Iterator[Panel]:
    events, metrics, point = findings.assessment.events, findings.metrics, None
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
    yield Panel(
        "scores",
        f"The {metrics.measured_on} scores of the simulation. The end bins hold the overflow.",
        stack_figure(_scores(findings), cut=findings.assessment.cut),
    )
    if metrics.confusion:
        caption = confusion_caption(metrics.measured_on)
        yield Panel("confusion", caption, confusion_figure(metrics.confusion))
    if len(steps := metrics.bag_growth) > 1:
        key = "auc" if findings.assessment.cut is None else "ams"
        figure = performance.growth_figure(
            [s["members"] for s in steps],
            [s[key] for s in steps],
            key.upper(),
            metrics.ams_interval,
        )
        yield Panel("bag-growth", f"The {key.upper()} as the bag grows by whole repeats.", figure)


def _scores(findings: Findings) -> Stack:
    events, count = findings.assessment.events.counted_once(), len(findings.assessment.sample_names)
    edges = score_edges(events.scores, events.labels, findings.assessment.cut)
    backgrounds, signals = findings.series(
        *histograms(events.scores, events.weights, events.samples, count, edges, events.groups)
    )
    error = np.sqrt(
        sum(np.square(series.errors) for series in backgrounds if series.errors is not None)
    )
    return Stack(
        edges, backgrounds, signals, error,
        title="Score", log=True, axis="score", error_label="Stat. error",
    )  # fmt: skip


def _checks(findings: Findings) -> Iterator[Panel]:
    found, events = findings.inspection, findings.assessment.events
    classes = zip(CLASSES, found.overtraining, findings.assessment.efficiencies, strict=True)
    verdicts = [_verdict(name, check, at_cut) for (name, _), check, at_cut in classes if check]
    caption = "The first member's training events against its held-out ones. The KS p-values come from permutations."
    yield Panel(
        "overtraining",
        " ".join([caption, *verdicts]),
        checks.overtraining_figure(
            [check.shapes if check else None for check in found.overtraining]
        ),
    )
    if not findings.is_ranked:
        weights = renormalise(events.weights, events.labels, np.ones(2))
        figure = checks.calibration_figure(events.scores, events.labels, weights, events.groups)
        caption = "On the diagonal, a score is the probability of signal with balanced classes."
        yield Panel("calibration", caption, figure)
    yield from _learning(findings)
    if sculpting := findings.assessment.sculpting:
        caption = f"How the cut sculpts {sculpting.name}. The end bins hold the overflow."
        figure = checks.sculpting_figure(
            findings.title(sculpting.name),
            sculpting.before,
            sculpting.after,
            sculpting.name in findings.analysis.plots.log,
        )
        yield Panel("sculpting", caption, figure)


def _learning(findings: Findings) -> Iterator[Panel]:
    """Curves of a single point are left out."""
    found = findings.inspection
    curves = [
        curve for curve in found.learning_curves if max(map(len, curve.values()), default=0) > 1
    ]
    if found.boosting:
        caption = "Learning curves of the first member's first boosted trees."
        yield Panel("learning-trees", caption, checks.learning_figure([found.boosting]))
    if not curves:
        return
    whose = "each member" if len(curves) > 1 else "the first member"
    is_blend = findings.settings.model == "auto"
    part = ": its first network, whose loss may include a second task" if is_blend else ""
    if found.federation:
        part = ": its global model, or else its first expert"
    # Only the loss of a whole member compares with that of the bag.
    is_bare = list(curves[0]) == ["training loss"] and not part
    figure = checks.learning_figure(curves, findings.metrics.log_loss if is_bare else None)
    yield Panel("learning", f"Learning curves of {whose}{part}.", figure)


def _verdict(name: str, found: Overtraining, efficiencies: list[tuple[float, float]] | None) -> str:
    text = f"{name}: KS distance {found.ks:.3f}, p = {found.p_value:.3f}"
    if efficiencies is None:
        return text + "."
    (learned, own_error), (held, held_error) = efficiencies
    return (
        f"{text}; efficiency at the cut {learned:.2%} in training and {held:.2%} held out, a difference of "
        f"{100 * (learned - held):+.2f} ± {100 * np.hypot(own_error, held_error):.2f} points."
    )


def _inputs(findings: Findings) -> Iterator[Panel]:
    found, names = findings.inspection, list(map(findings.title, findings.analysis.features))
    if (importance := found.importance) is not None and len(importance) > 1:
        caption = (
            "Permutation importance on the first member's held-out events. An object's features are "
            "shuffled together. Related features mask each other."
        )
        titles = [
            findings.title(name)
            if features == [name]
            else _whole(findings.named(name), len(features))
            for name, features in found.shuffled.items()
        ]
        yield Panel("importance", caption, inputs.importance_figure(titles, *importance.T))
    if len(names) > 1:
        caption = "Correlations between features, unweighted: background below the diagonal, signal above."
        yield Panel("correlations", caption, inputs.correlation_figure(names, *found.correlations))
    shown, logs = findings.shown_inputs, findings.analysis.plots.log
    for page, start in enumerate(range(0, len(shown), inputs.PANELS), 1):
        on_page = shown[start : start + inputs.PANELS]
        figure = inputs.shapes_figure(
            [names[n] for n in on_page],
            [found.shapes[n] for n in on_page],
            [place for place, n in enumerate(on_page) if findings.analysis.features[n] in logs],
        )
        which = findings.which_inputs.capitalize()
        caption = f"{which} by class, where defined. The end bins hold the overflow."
        yield Panel(f"inputs-{page}", caption, figure)


def _whole(title: str, features: int) -> str:
    return type(title)(f"{title} ({features} features)")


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
