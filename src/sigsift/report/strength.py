"""The figures of the signal strength: its likelihood, its uncertainty, and several strengths."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from sigsift.report.style import (
    BACKGROUND,
    NEUTRAL,
    SIGNAL,
    SMALL_AXES,
    few_ticks,
    fitting,
    labelled,
    plain,
    single,
)

Entry = Mapping[str, Any]

_MOST_CATEGORIES = 20
_TOP = 6.5  # of −2Δln L


def profile_figure(profiles: Mapping[str, Entry]) -> Figure:
    """Draw −2Δln L against the strength, for the expected fit and for any fit to data."""
    figure, axes = single("Signal strength μ", "−2Δ ln L")
    for (kind, profile), colour in zip(profiles.items(), (BACKGROUND, "black"), strict=False):
        total, statistical = (np.array(profile[key], float) for key in ("total", "statistical"))
        axes.plot(*_smooth(profile["mu"], total), color=colour, label=kind)
        line = {"color": colour, "ls": "--", "lw": 1.1, "label": f"{kind}, data statistics only"}
        axes.plot(*_smooth(profile["mu"], statistical), **line)
    for level, name in ((1, "1σ"), (4, "2σ")):
        axes.axhline(level, color=NEUTRAL, lw=0.7, ls=":")
        axes.text(
            0.02, level + 0.06, name, transform=axes.get_yaxis_transform(), color=NEUTRAL, size=9
        )
    axes.set_ylim(0, _TOP * 1.3)
    axes.margins(x=0)
    axes.legend(
        loc="upper center",
        fontsize=9,
        ncols=len(profiles),
        frameon=True,
        edgecolor="none",
        framealpha=1,
    )
    return figure


def _smooth(strengths: Sequence[float], values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signed root of −2Δln L is nearly a straight line, so that is what is interpolated."""
    known, best = ~np.isnan(values), strengths[len(strengths) // 2]
    places = np.array(strengths)[known]
    fine = np.linspace(places[0], places[-1], 201)
    curve = np.interp(fine, places, np.sign(places - best) * np.sqrt(values[known])) ** 2
    return fine, np.where(curve <= _TOP, curve, np.nan)


def breakdown_figure(breakdown: Mapping[str, float]) -> Figure:
    """Draw the largest categories of the strength's uncertainty, and the three that every fit has."""
    *categories, simulation, data, total = breakdown
    names = [total, data, simulation, *categories[:_MOST_CATEGORIES]]
    figure, axes = _rows(names, "Uncertainty on μ")
    colours = ["black", NEUTRAL, NEUTRAL] + [BACKGROUND] * len(categories)
    bars = axes.barh(range(len(names)), [breakdown[name] for name in names], 0.7, color=colours)
    axes.bar_label(bars, fmt="%.3g", padding=3, size=8)
    axes.set_xlim(0, 1.2 * max(breakdown.values()))
    few_ticks(axes.xaxis, *axes.get_xlim())
    return figure


def strengths_figure(strengths: Mapping[str, Entry]) -> Figure:
    """Draw each strength with its 68% interval."""
    figure, axes = _rows(list(strengths), "Signal strength μ", row_height=0.36)
    axes.axvline(1, color=SIGNAL, lw=1)
    for row, strength in enumerate(strengths.values()):
        low, high = np.array(strength["interval"] or [None] * 2, float) - strength["value"]
        axes.errorbar(
            strength["value"], row, xerr=np.abs([[low], [high]]), fmt="ko", ms=4, capsize=2
        )
        text = f"{strength['value']:.2f} {low:+.2f} {high:+.2f}".replace("-", "−")
        axes.text(
            0.98, row, text, transform=axes.get_yaxis_transform(), ha="right", va="center", size=8
        )
    left, right = axes.get_xlim()
    axes.set_xlim(left, right + 0.6 * (right - left))
    few_ticks(axes.xaxis, *axes.get_xlim())
    return figure


def contour_figure(titles: Sequence[str], details: Entry, heading: str) -> Figure:
    """Draw the 68% and 95% contours of two strengths."""
    first, second = (f"μ of {plain(title)}" for title in titles)
    figure, axes = single(first, second)
    for (level, points), style in zip(details["contours"].items(), ("-", "--"), strict=True):
        if len(points) > 3:
            axes.plot(*_closed(np.array(points)).T, color=BACKGROUND, ls=style, label=level)
    best = [strength["value"] for strength in details["strengths"].values()]
    axes.plot(*best, "kX", ms=7, label="Best fit")
    axes.plot(1, 1, "*", color=SIGNAL, ms=9, label="Nominal")
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.3 * (high - low))
    axes.legend(
        loc="upper center", ncols=4, fontsize=10, columnspacing=1, title=heading, title_fontsize=10
    )
    return figure


def _closed(points: np.ndarray) -> np.ndarray:
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(range(len(points) + 1), [*points, points[0]], bc_type="periodic")
    return np.asarray(spline(np.linspace(0, len(points), 200)))


def _rows(names: Sequence[str], title: str, row_height: float = 0.24) -> tuple[Figure, Any]:
    height = 0.95 + row_height * len(names)
    figure = Figure(figsize=(5.6, height))
    with mpl.rc_context(SMALL_AXES):
        axes = figure.add_axes((0.34, 0.55 / height, 0.62, 1 - 0.9 / height))
        texts = [plain(name, 40) for name in names]
        axes.set_yticks(range(len(names)), texts, size=fitting(texts, 9, 1.75))
        axes.set_ylim(len(names) - 0.5, -0.5)
        return figure, labelled(axes, title, "")
