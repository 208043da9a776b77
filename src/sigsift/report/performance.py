"""Figures of how well the scores separate. Each takes arrays and returns a figure."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from sigsift.report.style import (
    BACKGROUND,
    SIGNAL,
    log_scale,
    plain,
    single,
    thinned,
)
from sigsift.stats.cuts import AMSCurve

SELECTED_AXIS = "Share of rows selected"


def ams_figure(curve: AMSCurve, fraction: float) -> Figure:
    """Draw the AMS against the cut, with its band, the smoothed curve and the chosen cut."""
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
    """Draw an out-of-fold result after each whole repeat, against the whole bag's interval if given."""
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
