"""Which figures a report has, and what it says about each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sigsift.report import performance
from sigsift.report.findings import Findings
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
