"""Figures that test a classifier: overtraining, calibration, learning and sculpting."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sigsift.report.style import CLASSES, COLOURS, NEUTRAL, log_scale, plain, score_scale, single
from sigsift.stats.histograms import Shapes, histograms


def _area_and_points(
    axes: Axes,
    area: tuple[Shapes, int],
    points: tuple[Shapes, int],
    colour: str,
    labels: Sequence[str],
) -> None:
    edges = area[0].edges
    axes.stairs(
        area[0].shares(area[1])[0], edges, fill=True, color=colour, alpha=0.3, label=labels[0]
    )
    scale = axes.xaxis.get_transform()
    places = scale.transform(edges)
    axes.errorbar(
        scale.inverted().transform((places[1:] + places[:-1]) / 2),
        *points[0].shares(points[1]),
        fmt="o",
        ms=3.5,
        lw=1,
        color=colour,
        label=labels[1],
    )


def _with_legend(figure: Figure, axes: Axes) -> Figure:
    low, high = axes.get_ylim()
    if axes.get_yscale() == "linear":
        axes.set_ylim(low, high + 0.28 * (high - low))
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper center", ncols=2, columnspacing=0.8, handletextpad=0.4, fontsize=10)
    return figure


def overtraining_figure(classes: Sequence[Shapes | None]) -> Figure:
    """Draw training events as an area and held-out ones as points, for background and for signal."""
    figure, axes = single("Score", "Share of the class")
    for shapes, (name, colour) in zip(classes, CLASSES, strict=True):
        if shapes is not None:
            score_scale(axes, *shapes.edges[[0, -1]])
            _area_and_points(
                axes, (shapes, 0), (shapes, 1), colour, (f"{name}, training", f"{name}, held out")
            )
    return _with_legend(figure, axes)


def sculpting_figure(name: str, before: Shapes, after: Shapes, log: bool = False) -> Figure:
    """Draw a variable's shape in each class, before and after the cut."""
    figure, axes = single(plain(name, 60), "Share of the class")
    for group, (title, colour) in enumerate(CLASSES):
        _area_and_points(
            axes, (before, group), (after, group), colour, (f"{title}, all", f"{title}, selected")
        )
    if log:
        log_scale(axes, 1e-4, 20)
    return _with_legend(figure, axes)


def calibration_figure(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, groups: np.ndarray | None = None
) -> Figure:
    """Draw the signal's share in bins of the score, under balanced weights."""
    figure, axes = single("Mean score", "Signal share, classes balanced")
    bins = np.minimum((scores * 10).astype(int), 9)
    filled = np.bincount(bins, weights, 10) > 0

    def sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(bins, values, 10)[filled]

    total = sums(weights)
    share = sums(weights * labels) / total
    _, squares = histograms(bins * 1.0, weights, labels, 2, np.arange(11) - 0.5, groups)
    background, signal = squares[:, filled]
    error = np.sqrt(signal * (1 - share) ** 2 + background * share**2) / total
    axes.plot([0, 1], [0, 1], color=NEUTRAL, ls="--", lw=1, label="Calibrated")
    axes.errorbar(sums(weights * scores) / total, share, error, fmt="o", ms=4, label="Measured")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="upper left")
    return figure


def learning_figure(
    members: Sequence[Mapping[str, np.ndarray]], final: float | None = None
) -> Figure:
    """Draw each member's curves, with one colour for each kind, and the `final` held-out loss."""
    figure, axes = single("Epoch or boosting round", "Loss or stopping metric")
    for colour, name in zip(COLOURS, members[0], strict=False):
        for number, curves in enumerate(members):
            values = curves.get(name, np.zeros(0))
            label = None if number else name.capitalize()
            axes.plot(
                np.arange(1, len(values) + 1),
                values,
                ".-" if len(values) < 3 else "-",
                color=colour,
                lw=1,
                alpha=0.7,
                label=label,
            )
    if final is not None:
        axes.axhline(final, color="black", ls="--", lw=1, label="Held-out loss at the end")
    axes.xaxis.get_major_locator().set_params(integer=True)
    return _with_legend(figure, axes)
