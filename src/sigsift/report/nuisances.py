"""The ranking of a fit's nuisances, and what a systematic does to each bin."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from sigsift.report.style import (
    BACKGROUND,
    CLASSES,
    NEUTRAL,
    SIGNAL,
    SMALL_AXES,
    few_ticks,
    fitting,
    labelled,
    plain,
)

Impacts = Mapping[str, Mapping[str, Any]]
Pulls = Mapping[str, Mapping[str, float]] | None

RANKED, PULLS_IN_A_FIGURE, _CORRELATED = 15, 50, 16
_SIDES = {"up": SIGNAL, "down": BACKGROUND}
_LEGEND: dict[str, Any] = {"loc": "upper center", "fontsize": 9, "borderaxespad": 0}


class Changes(NamedTuple):
    """Each bin's relative change by side, and its relative statistical error."""

    fitted: dict[str, np.ndarray]
    raw: dict[str, np.ndarray]
    error: np.ndarray


def ranking_figure(impacts: Impacts, pulls: Pulls, labels: Sequence[str]) -> Figure:
    """Draw some of `Metrics.fit`'s impacts, beside their `pulls` or else their constraints."""
    names = list(impacts)
    height, rows = 1.45 + 0.24 * len(names), np.arange(len(names))
    figure = Figure(figsize=(5.6, height))
    with mpl.rc_context(SMALL_AXES):
        left = figure.add_axes((0.38, 0.55 / height, 0.33, 1 - 1.3 / height))
        right = figure.add_axes((0.74, 0.55 / height, 0.22, 1 - 1.3 / height))
        for side, colour in _SIDES.items():
            before = [impacts[name][f"prefit_{side}"] or 0 for name in names]
            after = [impacts[name][side] or 0 for name in names]
            left.barh(rows, before, 0.7, fill=False, ec=colour, lw=0.8, label=f"Pre-fit, {side}")
            left.barh(rows, after, 0.7, color=colour, alpha=0.6, label=f"Post-fit, {side}")
        reach = _draw_pulls(right, impacts, pulls)
        for axes, title, end in (
            (left, "Impact on μ", max(np.abs(left.get_xlim()))),
            (right, "Constraint" if pulls is None else "Pull", reach),
        ):
            axes.axvline(0, color=NEUTRAL, lw=0.8)
            axes.set(xlim=(-end, end), ylim=(len(names) - 0.5, -0.5), yticks=[])
            few_ticks(axes.xaxis, -end, end)
            labelled(axes, title, "")
        texts = [plain(label, 44) for label in labels]
        left.set_yticks(rows, texts, size=fitting(texts, 9, 2))
        right.set_yticks(rows, [""] * len(names))
    figure.legend(ncols=2, bbox_to_anchor=(0.66, 1 - 0.3 / height), **_LEGEND)
    return figure


def _draw_pulls(axes: Any, impacts: Impacts, pulls: Pulls) -> float:
    """Draw a row for each parameter, and return how far the axis must reach to each side."""
    axes.axvspan(-1, 1, color="0.9")
    rows: dict[str, list[tuple[float, int, float]]] = {"ko": [], "ks": []}
    for row, (name, impact) in enumerate(impacts.items()):
        is_free = impact["prefit_up"] is None
        expected = {"value": float(is_free), "error": impact["constraint"]}
        pull = expected if pulls is None else pulls.get(name)
        if pull and pull["error"] is not None:
            rows["ks" if is_free else "ko"].append((pull["value"], row, pull["error"]))
    for marker, points in rows.items():
        if points:
            values, places, errors = zip(*points, strict=True)
            axes.errorbar(values, places, xerr=errors, fmt=marker, ms=3, lw=1)
    return max([2.0, *(abs(point[0]) + 0.5 for points in rows.values() for point in points)])


def pulls_figure(impacts: Impacts, pulls: Pulls, labels: Sequence[str]) -> Figure:
    """Draw the `pulls` of some parameters, or else their expected constraints."""
    height = 0.95 + 0.15 * len(labels)
    figure = Figure(figsize=(5.6, height))
    with mpl.rc_context(SMALL_AXES):
        axes = figure.add_axes((0.44, 0.55 / height, 0.52, 1 - 0.9 / height))
        reach = _draw_pulls(axes, impacts, pulls)
        axes.axvline(0, color=NEUTRAL, lw=0.8)
        axes.set(xlim=(-reach, reach), ylim=(len(labels) - 0.5, -0.5))
        few_ticks(axes.xaxis, -reach, reach)
        texts = [plain(label, 50) for label in labels]
        axes.set_yticks(range(len(texts)), texts, size=fitting(texts, 8, 2.3))
        labelled(axes, "Constraint" if pulls is None else "Pull, in widths of the prior", "")
    return figure


def most_correlated(matrix: Mapping[str, Mapping[str, float]], names: list[str]) -> list[str]:
    """Return the first of these parameters, and those with the largest correlation to another."""
    first, *others = names

    def largest(name: str) -> float:
        return max(abs(matrix[name][other]) for other in names if other != name)

    kept = set(sorted(others, key=largest)[1 - _CORRELATED :])
    return [first, *(name for name in others if name in kept)]


def correlation_figure(labels: Sequence[str], matrix: np.ndarray) -> Figure:
    """Draw a correlation matrix, with each notable value in percent."""
    figure, places = Figure(figsize=(5.6, 5.5)), np.arange(len(labels))
    with mpl.rc_context(SMALL_AXES):
        axes = figure.add_axes((0.31, 0.27, 0.65, 0.66))
        axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="none")
        for row, column in np.argwhere(np.abs(matrix) >= 0.1):
            value = matrix[row, column]
            style = {
                "color": "white" if abs(value) > 0.6 else "black",
                "ha": "center",
                "va": "center",
            }
            axes.text(column, row, f"{100 * value:.0f}".replace("-", "−"), size=6.5, **style)
        texts = [plain(label, 36) for label in labels]
        size = fitting(texts, 8, 1.6)
        axes.set_yticks(places, texts, size=size)
        axes.set_xticks(places, texts, size=size, rotation=55, ha="right", rotation_mode="anchor")
    return figure


def variation_figure(title: str, widths: Mapping[str, int], classes: Sequence[Changes]) -> Figure:
    """Draw a systematic's changes, with the background above the signal.

    `widths` has each channel's count of bins.
    """
    figure, ends = Figure(figsize=(5.6, 4.2)), np.cumsum(list(widths.values()))
    edges = np.arange(ends[-1] + 1)
    with mpl.rc_context(SMALL_AXES):
        for foot, (name, _), changes in zip((0.48, 0.12), CLASSES, classes, strict=True):
            axes = figure.add_axes((0.12, foot, 0.84, 0.33))
            error = 100 * changes.error
            axes.stairs(error, edges, baseline=-error, fill=True, color="0.88", label="Stat. error")
            for side, colour in _SIDES.items():
                line = {"color": colour, "lw": 1.4, "label": side.capitalize()}
                axes.stairs(100 * changes.fitted[side], edges, baseline=None, **line)
                if side in changes.raw:
                    axes.plot(edges[1:] - 0.5, 100 * changes.raw[side], "o", color=colour, ms=2.5)
            end = 115 * np.abs([*changes.fitted.values(), *changes.raw.values()]).max() or 1
            axes.vlines(ends[:-1], -end, end, color="black", lw=0.8)
            axes.set(xlim=(0, ends[-1]), ylim=(-end, end), xticks=[])
            few_ticks(axes.yaxis, -end, end)
            labelled(axes, "", f"{name}'s change [%]")
        shares = np.array(list(widths.values())) / ends[-1]
        texts = [plain(name, 24) for name in widths]
        size = min(
            fitting([text], 9, 4.5 * share) for text, share in zip(texts, shares, strict=True)
        )
        is_tight = size < 7
        if is_tight:
            texts = [
                plain(name, 12) if len(widths) <= 12 else str(n) for n, name in enumerate(widths, 1)
            ]
        style = {"size": 7, "rotation": 35, "ha": "right"} if is_tight else {"size": size}
        axes.set_xticks(ends - ends[-1] * shares / 2, texts, **style)
        axes.tick_params("x", length=0)
        labelled(axes, "" if is_tight else "Each channel's bins, in order", "Signal's change [%]")
    handles = figure.axes[0].get_legend_handles_labels()
    heading = {"title": plain(title, 60), "title_fontsize": 10}
    figure.legend(*handles, ncols=3, bbox_to_anchor=(0.54, 0.925), **heading, **_LEGEND)
    return figure
