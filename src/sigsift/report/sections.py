"""Which figures a report has, and what it says about each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sigsift.report import performance
from sigsift.report.federation import map_figure
from sigsift.report.findings import Findings
from sigsift.report.style import BACKGROUND, SIGNAL
from sigsift.stats.cuts import curve_of
from sigsift.stats.histograms import histograms


class Panel(NamedTuple):
    """A figure with its file's stem, its section and its caption."""

    name: str
    section: str
    caption: str
    figure: Figure


def panels(findings: Findings) -> Iterator[Panel]:
    """All figures, in the page's order."""
    yield from _performance(findings)
    yield from _federation(findings.diagnostics.get("federation", {}))


def _federation(found: dict[str, Any]) -> Iterator[Panel]:
    if "points" not in found:
        return
    names = [f"Expert {number}" for number in range(len(found["experts"]))]
    figure = map_figure(found["points"], found["clusters"], names)
    yield Panel(
        "map-clusters",
        "The Federation",
        "The first member's map of events it didn't see, by cluster.",
        figure,
    )
    figure = map_figure(
        found["points"], found["labels"].astype(int), ["Background", "Signal"], [BACKGROUND, SIGNAL]
    )
    yield Panel("map-labels", "The Federation", "The same events, by label.", figure)


def _performance(findings: Findings) -> Iterator[Panel]:
    events, metrics, names = findings.events, findings.metrics, findings.sample_names
    if findings.cut is not None:
        figure = performance.ams_figure(
            curve_of(events, findings.significance), metrics["selected_fraction"]
        )
        yield Panel(
            "ams", "Performance", "The AMS at every cut. Its raw peak is biased upward.", figure
        )
    edges = np.linspace(0, 1, 26)
    sums, squares = histograms(events.scores, events.weights, events.samples, len(names), edges)
    is_signal = np.array([metrics["samples"][name]["role"] == "signal" for name in names])
    figure = performance.scores_figure(edges, sums, squares, names, is_signal, findings.cut)
    yield Panel(
        "scores",
        "Performance",
        f"The {metrics['measured_on']} scores by sample, with signed weights.",
        figure,
    )
