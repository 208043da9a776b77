"""Figures of how well the scores separate. Each takes arrays and returns a figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sigsift.report.style import BACKGROUND, COLOURS, NEUTRAL, SIGNAL, plain, single, thinned
from sigsift.stats.cuts import AMSCurve

SELECTED_AXIS = "Share of rows selected"


def ams_figure(curve: AMSCurve, fraction: float) -> Figure:
    """The AMS against the cut, with its band, the smoothed curve and the chosen cut."""
    figure, axes = single(SELECTED_AXIS, "AMS")
    rows = thinned(len(curve.cut))
    x, y, error = curve.selected_fraction[rows], curve.ams[rows], curve.error[rows]
    axes.fill_between(
        x, y - error, y + error, color=BACKGROUND, alpha=0.25, lw=0, label="±1σ (simulation)"
    )
    axes.plot(x, y, color=BACKGROUND, lw=1, label="AMS")
    axes.plot(x, curve.smoothed[rows], color="black", label="Smoothed, where trusted")
    axes.axvline(fraction, color=SIGNAL, ls="--", ymax=0.8, label="Cut")
    trusted = np.isfinite(curve.smoothed)
    shown = trusted if trusted.any() else curve.selected_fraction >= min(fraction, 0.5)
    top = np.nanmax(
        np.append((curve.ams + curve.error)[shown | (curve.selected_fraction == fraction)], 1e-3)
    )
    axes.set(xlim=(0, min(1, max(4 * fraction, 0.05))), ylim=(0, 1.45 * top))
    axes.legend(loc="upper right", ncols=2, columnspacing=1)
    return figure


def stack(
    axes: Any, edges: np.ndarray, sums: np.ndarray, squares: np.ndarray, names: Sequence[str]
) -> None:
    """Samples of shape (samples, bins) on top of each other, with the total's error hatched."""
    base = np.zeros(len(edges) - 1)
    for number in map(int, np.argsort(sums.sum(1))):
        colour, top = COLOURS[number % len(COLOURS)], base + sums[number]
        axes.stairs(
            top, edges, baseline=base, fill=True, color=colour, label=plain(names[number], 20)
        )
        base = top
    error = np.sqrt(squares.sum(0))
    band = {"fill": True, "facecolor": "none", "edgecolor": NEUTRAL, "hatch": "////", "lw": 0}
    axes.stairs(base + error, edges, baseline=base - error, label="Stat. error", **band)


def yield_scale(axes: Any, totals: np.ndarray) -> None:
    """A log scale with room for a legend, or a linear one if a bin is negative."""
    if totals.min() < 0 or not totals.any():
        axes.set_ylim(min(0, 1.2 * totals.min()), 1.7 * totals.max() or 1)
        return
    high = totals.max()
    low = max(totals[totals > 0].min(), high * 1e-7) / 3
    axes.set(yscale="log", ylim=(low, high * (high / low) ** 0.4))


def scores_figure(
    edges: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    names: Sequence[str],
    is_signal: np.ndarray,
    cut: float | None,
) -> Figure:
    """The backgrounds stacked, and each signal as a line with its errors."""
    figure, axes = single("Score", "Expected events")
    stack(
        axes,
        edges,
        sums[~is_signal],
        squares[~is_signal],
        np.array(names, object)[~is_signal].tolist(),
    )
    centres = (edges[1:] + edges[:-1]) / 2
    for order, number in enumerate(map(int, np.flatnonzero(is_signal))):
        dashes = ("-", "--", ":", "-.")[order % 4]
        axes.stairs(
            sums[number], edges, color=SIGNAL, lw=1.6, ls=dashes, label=plain(names[number], 20)
        )
        axes.errorbar(centres, sums[number], np.sqrt(squares[number]), color=SIGNAL, ls="", lw=1)
    if cut is not None:
        axes.axvline(cut, color="black", ls="--", lw=1, ymax=0.75, label="Cut")
    yield_scale(axes, np.vstack([sums[~is_signal].sum(0), sums[is_signal]]))
    axes.set_xlim(0, 1)
    axes.legend(loc="upper center", ncols=2 + (len(names) > 4), columnspacing=1, fontsize=10)
    return figure
