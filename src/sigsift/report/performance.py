"""Figures of how well the scores separate. Each takes arrays and returns a figure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import gammaincinv

from sigsift.report.style import (
    BACKGROUND,
    COLOURS,
    NEUTRAL,
    SIGNAL,
    labelled,
    log_scale,
    plain,
    single,
    thinned,
)
from sigsift.stats.cuts import AMSCurve

_ERROR_BAND: dict[str, Any] = {
    "fill": True,
    "facecolor": "none",
    "edgecolor": NEUTRAL,
    "hatch": "////",
    "lw": 0,
}
_POINTS: dict[str, Any] = {"fmt": "o", "color": "black", "ms": 3.5, "lw": 1}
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
    # The untrusted start of the curve may rise behind it.
    axes.legend(
        loc="upper right", ncols=2, columnspacing=1, frameon=True, edgecolor="none", framealpha=0.9
    )
    return figure


def stack(
    axes: Axes, edges: np.ndarray, sums: np.ndarray, squares: np.ndarray, names: Sequence[str]
) -> None:
    """Samples of shape (samples, bins) on top of each other, with the total's error hatched."""
    base = np.zeros(len(edges) - 1)
    for number in map(int, np.argsort(sums.sum(1))):
        colour, top = COLOURS[number % len(COLOURS)], base + sums[number]
        opacity = 0.5 ** (number // len(COLOURS))
        axes.stairs(
            top, edges, baseline=base, fill=True, color=colour, alpha=opacity, label=names[number]
        )
        base = top
    error = np.sqrt(squares.sum(0))
    axes.stairs(base + error, edges, baseline=base - error, label="Stat. error", **_ERROR_BAND)


def yield_scale(axes: Axes, totals: np.ndarray, free: float) -> None:
    """A log scale, or a linear one if a bin is negative, whose top share `free` is for a legend."""
    if totals.min() < 0 or not totals.any():
        low = min(0, 1.2 * totals.min())
        axes.set_ylim(low, low + (totals.max() - low or 1) / (1 - free))
        return
    high = totals.max()
    low = np.clip(totals[totals > 0].min(), high * 1e-7, high / 10) / 3
    log_scale(axes, low, low * (high / low) ** (1 / (1 - free)))


def scores_figure(
    edges: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    names: Sequence[str],
    is_signal: np.ndarray,
    cut: float | None,
    data: np.ndarray | None = None,
) -> Figure:
    """The backgrounds stacked, and each signal as a line with its errors."""
    figure, axes = single("Score", "Expected events")
    columns, size, letters = (2, 10, 20) if len(names) <= 6 else (3, 8.5, 14)
    names, rows = [plain(name, letters) for name in names], -(-(len(names) + 2) // columns)
    free = min(0.7, (1.5 * size * rows + 20) / (238 if data is None else 181))  # in points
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
        axes.stairs(sums[number], edges, color=SIGNAL, lw=1.6, ls=dashes, label=names[number])
        axes.errorbar(centres, sums[number], np.sqrt(squares[number]), color=SIGNAL, ls="", lw=1)
    if cut is not None:
        axes.axvline(cut, color="black", ls="--", lw=1, ymax=1 - free, label="Cut")
    shown = [sums[~is_signal].sum(0), sums[is_signal]]
    if data is not None:
        own = (data > 0) | (shown[0] != 0)
        axes.errorbar(centres[own], data[own], _poisson_errors(data[own]), label="Data", **_POINTS)
        shown.append(data)
    yield_scale(axes, np.vstack(shown), free)
    axes.set_xlim(0, 1)
    axes.legend(loc="upper center", ncols=columns, columnspacing=1, fontsize=size)
    return figure


def region_figure(
    edges: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    names: Sequence[str],
    is_signal: np.ndarray,
    data: np.ndarray | None,
    title: str,
) -> Figure:
    """One region's scores, with the collision data and their ratio to the background if given."""
    figure = scores_figure(edges, sums, squares, names, is_signal, None, data)
    top = figure.axes[0]
    top.set_title(plain(title), loc="left")
    if data is None:
        return figure
    top.set(position=(0.16, 0.33, 0.8, 0.6), xlabel="", xticklabels=[])
    ratio = figure.add_axes((0.16, 0.14, 0.8, 0.17), xlim=(0, 1), ylim=(0, 2), yticks=(0.5, 1, 1.5))
    labelled(ratio, "Score", "Data / bkg.").yaxis.label.set_size(11)
    total = sums[~is_signal].sum(0)
    total = np.where(total > 0, total, np.nan)
    error = np.nan_to_num(np.sqrt(squares[~is_signal].sum(0)) / total)
    ratio.stairs(1 + error, edges, baseline=1 - error, **_ERROR_BAND)
    ratio.axhline(1, color=NEUTRAL, lw=0.8)
    centres = (edges[1:] + edges[:-1]) / 2
    ratio.errorbar(centres, data / total, _poisson_errors(data) / total, **_POINTS)
    beyond = data / total > 2
    ratio.plot(centres[beyond], np.full(beyond.sum(), 1.85), "k^", ms=4)
    return figure


def _poisson_errors(counts: np.ndarray) -> np.ndarray:
    """Garwood's central 68% interval, as distances down and up."""
    low = np.where(counts > 0, gammaincinv(np.maximum(counts, 1), 0.1587), 0)
    return np.array([counts - low, gammaincinv(counts + 1, 0.8413) - counts])


def roc_figure(
    curves: Mapping[str, tuple[np.ndarray, np.ndarray]], point: tuple[float, float] | None = None
) -> Figure:
    """Background rejection against signal efficiency; each curve is (background, signal)."""
    figure, axes = single("Signal efficiency", "Background rejection, 1 / efficiency")
    least = 0.1
    for name, (background, signal) in curves.items():
        rows = thinned(len(signal))
        rows = rows[background[rows] > 0]
        least = background[rows].min(initial=least)
        axes.plot(signal[rows], 1 / background[rows], label=plain(name))
    if point is not None and point[0] > 0:
        axes.plot(point[1], 1 / point[0], "o", color=SIGNAL, label="Cut")
    axes.set_xlim(0, 1)
    log_scale(axes, 0.9, min(1.5 / least, 1e6))
    axes.legend(loc="upper right")
    return figure


def curves_figure(curves: Mapping[str, AMSCurve]) -> Figure:
    """Several AMS curves, each where it is trusted."""
    figure, axes = single(SELECTED_AXIS, "AMS")
    for name, curve in curves.items():
        rows = thinned(len(curve.cut))
        (line,) = axes.plot(curve.selected_fraction[rows], curve.smoothed[rows], label=plain(name))
        raw = np.where(np.isnan(curve.smoothed), np.nan, curve.ams)
        axes.plot(
            curve.selected_fraction[rows], raw[rows], color=line.get_color(), lw=0.6, alpha=0.6
        )
    axes.set_xlim(0, 1)
    axes.legend()
    return figure


def growth_figure(
    members: Sequence[int],
    values: Sequence[float | None],
    name: str,
    interval: Sequence[float] | None,
) -> Figure:
    """An out-of-fold figure after each whole repeat, against the whole bag's interval if given."""
    figure, axes = single("Members in the bag", f"Out-of-fold {name}")
    axes.plot(members, np.array(values, float), "o-")
    if interval:
        axes.axhspan(*interval, color=BACKGROUND, alpha=0.15, lw=0, label="95% interval, whole bag")
        axes.use_sticky_edges = False
        axes.margins(y=0.25)
        axes.legend(loc="upper left")
    axes.set_xlim(0, 1.08 * members[-1] + 0.5)
    axes.xaxis.get_major_locator().set_params(integer=True)
    return figure
