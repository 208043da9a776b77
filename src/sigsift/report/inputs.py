"""Figures of the features: their shapes, correlations and importance."""

from collections.abc import Container, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch

from sigsift.report.style import (
    CLASSES,
    SMALL_AXES,
    few_ticks,
    fitting,
    labelled,
    log_scale,
    plain,
    single,
)
from sigsift.stats.histograms import Shapes

PANELS = 12  # in one figure of shapes
_RANKED = 20


def shapes_figure(
    names: Sequence[str], features: Sequence[Shapes], logs: Container[int] = ()
) -> Figure:
    """Draw up to `PANELS` features, each class scaled to the same area. `logs` have a log axis."""
    rows = -(-len(names) // 3)
    height = 1.4 * rows + 0.55
    figure = Figure(figsize=(5.6, height))
    with mpl.rc_context(SMALL_AXES):
        for number, (name, shapes) in enumerate(zip(names, features, strict=True)):
            row, column = divmod(number, 3)
            foot = 1.4 * (rows - 1 - row) + 0.42
            axes = figure.add_axes((0.1 + 0.305 * column, foot / height, 0.25, 0.93 / height))
            shares = np.array([100 * shapes.shares(group)[0] for group in range(len(CLASSES))])
            for share, (title, colour) in zip(shares, CLASSES, strict=True):
                line = StepPatch(share, shapes.edges, fill=False, color=colour, lw=1.2, label=title)
                axes.add_artist(line)
            axes.set(
                xlim=shapes.edges[[0, -1]], ylim=(min(0, shares.min()), 1.1 * shares.max() or 1)
            )
            few_ticks(axes.xaxis, *axes.get_xlim())
            if number in logs and shares.max() > 0:
                log_scale(axes, max(shares[shares > 0].min() / 2, 0.01), 2 * shares.max())
            else:
                few_ticks(axes.yaxis, *axes.get_ylim())
            labelled(axes, plain(name, 30), "" if column else "% of the class")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="upper center",
        bbox_to_anchor=(0.5, 1 - 0.26 / height),
        ncols=2,
        fontsize=9.5,
        borderaxespad=0,
    )
    return figure


def correlation_figure(names: Sequence[str], background: np.ndarray, signal: np.ndarray) -> Figure:
    """Draw the background's correlations below the diagonal, and the signal's above it."""
    count = len(background)
    figure = Figure(figsize=(5.6, 5.2))
    with mpl.rc_context(SMALL_AXES):
        axes = figure.add_axes((0.3, 0.3, 0.58, 0.625))
        both = np.where(np.tri(count, dtype=bool), background, signal)
        image = axes.imshow(
            both, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="nearest"
        )
        labels = [plain(name, 28) for name in names[:count]]
        size = fitting(labels, min(9, 210 / count), 1.45)
        for number, label in enumerate(labels):  # as text, which draws much faster than ticks
            axes.text(-0.5 - count / 80, number, label, size=size, ha="right", va="center")
            axes.text(
                number,
                count - 0.5 + count / 80,
                label,
                size=size,
                ha="center",
                va="top",
                rotation=90,
            )
        axes.set(xticks=[], yticks=[])
        figure.colorbar(image, figure.add_axes((0.895, 0.3, 0.02, 0.625)), ticks=(-1, 0, 1))
    return figure


def importance_figure(names: Sequence[str], rises: np.ndarray, errors: np.ndarray) -> Figure:
    """Draw the features and objects whose shuffling raises the log loss most."""
    ranked = np.argsort(rises)[-_RANKED:].tolist()
    figure, axes = single("Rise in log loss", "", height=1.4 + 0.19 * len(ranked))
    figure.subplots_adjust(left=0.42)
    axes.barh(range(len(ranked)), rises[ranked], xerr=errors[ranked], error_kw={"lw": 1})
    labels = [plain(names[number], 34) for number in ranked]
    axes.set_yticks(range(len(ranked)), labels, size=fitting(labels, 9.5, 2.15))
    axes.tick_params("y", left=False, right=False)
    axes.locator_params("x", nbins=4)
    return figure
