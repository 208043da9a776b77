"""The figures of a scan: the limit and the AUC against the parameter."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from sigsift.analysis.hypotheses import described
from sigsift.assessment.exclusion import is_logarithmic
from sigsift.assessment.scan import band_of, lines_of
from sigsift.report.findings import Findings
from sigsift.report.style import NEUTRAL, SIGNAL, Panel, log_scale, plain, single

_ONE_SIGMA, _TWO_SIGMA = "#607641", "#f5bb54"


def scan_panels(findings: Findings) -> Iterator[Panel]:
    """One limit for each value of any second parameter."""
    if not (scan := findings.metrics.scan):
        return
    rows, fits = scan["hypotheses"], findings.metrics.fit
    title, lines = findings.title(findings.analysis.parameters[0]), lines_of(rows)
    for number, (fixed, line) in enumerate(lines, 1):
        if not any(fits and band_of(fits[name])[2] for name in line):
            continue
        names = list(line)
        sizes = [rows[name]["cross_section"] for name in names]
        observed = [(fits[name]["observed"] or {}).get("limit") or np.nan for name in names]
        bands = np.array([band_of(fits[name]) for name in names], float)
        values, theory = np.array(list(line.values())), np.array(sizes) if all(sizes) else None
        figure = limit_figure(
            title, values, bands, np.array(observed), theory, plain(described(fixed))
        )
        ranges = scan["excluded"][number - 1]
        _mark_excluded(
            figure, ranges["expected" if ranges["observed"] is None else "observed"] or []
        )
        unit = "cross-section, in the unit of the samples' own" if all(sizes) else "signal strength"
        caption = (
            f"The 95% CLs limit on the {unit}{f', for {described(fixed)}' if fixed else ''}. "
            "A hypothesis is excluded if its limit lies below the red line. The lines between "
            "hypotheses only guide the eye: the grey marks at the foot show what is excluded."
        )
        if any(fits[name]["observed"] for name in names):
            caption += " The expected limits are of the background as it is fitted to the data."
        yield Panel(f"limit-{number}" if fixed else "limit", caption, figure)

    figure, axes = single(title, "AUC")
    for fixed, line in lines:
        values, areas = (
            np.array(list(line.values())),
            np.array([rows[name]["auc"] for name in line]),
        )
        is_trained = np.array([rows[name]["trained"] for name in line])
        [drawn] = axes.plot(values, areas, label=plain(described(fixed)))
        for own, face in ((is_trained, drawn.get_color()), (~is_trained, "white")):
            axes.plot(values[own], areas[own], "o", color=drawn.get_color(), mfc=face)
    axes.set_xscale(_scale_of(np.concatenate([list(line.values()) for _, line in lines])))
    if len(lines) > 1:
        axes.legend()
    yield Panel(
        "scan", "Each hypothesis under its own score. An open one wasn't trained on.", figure
    )


def limit_figure(
    title: str,
    values: np.ndarray,
    bands: np.ndarray,
    observed: np.ndarray,
    cross_sections: np.ndarray | None,
    heading: str,
) -> Figure:
    """`bands` has the shape (values, 5), from −2σ to +2σ. All limits are on the strength."""
    theory = np.ones(len(values)) if cross_sections is None else cross_sections
    quantity = "signal strength" if cross_sections is None else "cross-section"
    figure, axes = single(title, f"95% CL limit on the {quantity}")
    bands, observed = bands * theory[:, None], observed * theory
    drawn = np.concatenate([bands.ravel(), theory, observed])
    low, high = np.nanmin(drawn), np.nanmax(drawn)
    top = 1.5 * high * (high / low) ** 0.3
    bands[:, 3:] = np.nan_to_num(bands[:, 3:], nan=top)  # unbounded; a failed fit leaves a gap
    axes.fill_between(values, bands[:, 0], bands[:, 4], color=_TWO_SIGMA, label="Expected ± 2σ")
    axes.fill_between(values, bands[:, 1], bands[:, 3], color=_ONE_SIGMA, label="Expected ± 1σ")
    is_known = np.pad(~np.isnan(bands[:, 2]), 1)
    alone = is_known[1:-1] & ~is_known[:-2] & ~is_known[2:]
    for edges, colour in ((bands[alone, ::4], _TWO_SIGMA), (bands[alone, 1::2], _ONE_SIGMA)):
        axes.vlines(values[alone], *edges.T, colour, linewidth=14, zorder=1)
    axes.plot(values, bands[:, 2], "k.--", label="Expected")
    if not np.isnan(observed).all():
        axes.plot(values, observed, "ko-", label="Observed")
    axes.plot(values, theory, color=SIGNAL, label="Signal")
    log_scale(axes, low / 1.5, top)
    axes.set_xscale(_scale_of(values))
    axes.margins(x=0)
    axes.legend(loc="upper right", ncols=2, fontsize=10, title=heading)
    return figure


def _mark_excluded(figure: Figure, ranges: list[list[float]]) -> None:
    """Draw each excluded range as a bar on the axis, and a point that stands alone as a square."""
    [axes] = figure.axes
    style = {"color": NEUTRAL, "lw": 5, "marker": "s", "ms": 4, "clip_on": False}
    for ends in ranges:
        axes.plot(ends, [0.03, 0.03], transform=axes.get_xaxis_transform(), scaley=False, **style)


def _scale_of(values: np.ndarray) -> str:
    return "log" if is_logarithmic(values.tolist()) else "linear"
