"""Figures of the features: their shapes, correlations and importance."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sigsift.report.style import CLASSES, labelled, plain, single
from sigsift.stats.histograms import Shapes

PANELS = 12  # in one figure of shapes
_RANKED = 20
# Ticks are most of the cost of drawing small axes.
_BARE = {"xtick.top": False, "xtick.labelsize": 8, "xtick.major.size": 3, "xtick.major.pad": 3}


def shapes_figure(names: Sequence[str], features: Sequence[Shapes]) -> Figure:
    """Up to `PANELS` features, each class scaled to the same area."""
    rows = -(-len(names) // 3)
    height = 1.35 * rows + 0.35
    figure = Figure(figsize=(5.6, height))
    figure.subplots_adjust(0.03, 0.25 / height, 0.97, 1 - 0.55 / height, wspace=0.12, hspace=0.6)
    with mpl.rc_context(_BARE):
        for number, (name, shapes) in enumerate(zip(names, features, strict=True)):
            axes = figure.add_subplot(rows, 3, number + 1, yticks=[])
            for group, (title, colour) in enumerate(CLASSES):
                axes.stairs(
                    shapes.shares(group)[0], shapes.edges, color=colour, lw=1.2, label=title
                )
            axes.set_title(plain(name, 27), size=8.5, pad=3, y=1)
            low, high = shapes.edges[[0, -1]]
            places = MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(low, high)
            places = places[(places >= low) & (places <= high)]
            axes.set_xticks(places, [f"{place:.6g}" for place in places.round(12) + 0])
            labelled(axes, "", "")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="upper left",
        ncols=2,
        fontsize=10,
        borderaxespad=0,
    )
    return figure


def correlation_figure(names: Sequence[str], background: np.ndarray, signal: np.ndarray) -> Figure:
    """The background below the diagonal, and the signal above it."""
    count = len(background)
    figure = Figure(figsize=(5.6, 5.2))
    with mpl.rc_context(_BARE):
        axes = figure.add_axes((0.3, 0.3, 0.58, 0.625))
        both = np.where(np.tri(count, dtype=bool), background, signal)
        image = axes.imshow(
            both, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="nearest"
        )
        labels, size = [plain(name, 28) for name in names[:count]], min(9, 210 / count)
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
    """The features whose shuffling raises the log loss most."""
    ranked = np.argsort(rises)[-_RANKED:].tolist()
    figure, axes = single("Rise in log loss", "", height=1.4 + 0.19 * len(ranked))
    figure.subplots_adjust(left=0.42)
    axes.barh(range(len(ranked)), rises[ranked], xerr=errors[ranked], error_kw={"lw": 1})
    axes.set_yticks(range(len(ranked)), [plain(names[number], 30) for number in ranked], size=9.5)
    axes.tick_params("y", left=False, right=False)
    axes.locator_params("x", nbins=4)
    return figure
