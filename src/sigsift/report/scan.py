"""The figures of a scan: the limit, the p-value and the AUC against its parameters."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation
from scipy import special

from sigsift.analysis.hypotheses import described
from sigsift.assessment.exclusion import is_logarithmic
from sigsift.assessment.scan import Figures, band_of, lines_of, seen_in
from sigsift.report.fit_findings import FitFindings
from sigsift.report.style import COLOURS, NEUTRAL, SIGNAL, Panel, log_scale, plain, single, titled

_ONE_SIGMA, _TWO_SIGMA = "#607641", "#f5bb54"
_MOST_SIGNIFICANCE = 8


def scan_panels(findings: FitFindings) -> Iterator[Panel]:
    """Yield the exclusion in two parameters, and the limit for each value of the second."""
    if not (scan := findings.scan):
        return
    rows, fits = scan["hypotheses"], findings.entries
    titles = [titled(*findings.title(name)) for name in next(iter(rows.values()))["parameters"]]
    title, lines, unit = titles[0], lines_of(rows), findings.title("cross_section")[2]
    if fits and len(titles) == 2:
        yield from _exclusion(titles, rows, fits)
    for number, (fixed, line) in enumerate(lines, 1):
        if not any(fits and band_of(fits[name])[2] for name in line):
            continue
        names = list(line)
        sizes = [rows[name]["cross_section"] for name in names]
        observed = [(fits[name]["observed"] or {}).get("limit") or np.nan for name in names]
        bands = np.array([band_of(fits[name]) for name in names], float)
        values, theory = np.array(list(line.values())), np.array(sizes) if all(sizes) else None
        figure = limit_figure(
            title, values, bands, np.array(observed), theory, plain(described(fixed)), unit
        )
        ranges = scan["excluded"][number - 1]
        _mark_excluded(
            figure, ranges["expected" if ranges["observed"] is None else "observed"] or []
        )
        of_size = "cross-section" if unit else "cross-section, in the unit of the samples' own"
        quantity = of_size if all(sizes) else "signal strength"
        caption = (
            f"The 95% CLs limit on the {quantity}{f', for {described(fixed)}' if fixed else ''}. "
            "A hypothesis is excluded if its limit lies below the red line. The lines between "
            "hypotheses only guide the eye: the grey marks at the foot show what is excluded."
        )
        if any(fits[name]["observed"] for name in names):
            caption += " The expected limits are of the background as it is fitted to the data."
        yield Panel(f"limit-{number}" if fixed else "limit", caption, figure)

    if fits:
        yield _p_values(title, scan, fits)
    if "auc" not in next(iter(rows.values())):
        return
    figure, axes = single(title, "AUC")
    for fixed, line in lines:
        values, areas = (
            np.array(list(line.values())),
            np.array([rows[name]["auc"] for name in line]),
        )
        is_trained = np.array([rows[name]["trained"] for name in line])
        [drawn] = axes.plot(values, areas, label=plain(described(fixed)))
        for is_shown, face in ((is_trained, drawn.get_color()), (~is_trained, "white")):
            axes.plot(values[is_shown], areas[is_shown], "o", color=drawn.get_color(), mfc=face)
    axes.set_xscale(_scale_of(np.concatenate([list(line.values()) for _, line in lines])))
    if len(lines) > 1:
        axes.legend()
    yield Panel(
        "scan", "Each hypothesis under its own score. An open one wasn't trained on.", figure
    )


def _p_values(title: str, scan: Figures, fits: Mapping[str, Figures]) -> Panel:
    figure, axes = single(title, "Local p-value")
    lines, largest = lines_of(scan["hypotheses"]), 3.0
    for number, (fixed, line) in enumerate(lines):
        colour, values = (
            "black" if len(lines) == 1 else COLOURS[number % len(COLOURS)],
            list(line.values()),
        )
        kind = "Observed" if any(fits[name]["observed"] for name in line) else "Injected"
        expected = np.array([fits[name]["significance"] for name in line], float)
        seen = np.array([seen_in(fits[name]).get("significance") for name in line], float)
        for significances, style, label in ((expected, ".--", "Expected"), (seen, "o-", kind)):
            if not np.isnan(significances).all():
                label = plain(", ".join(filter(None, [label, described(fixed)])))
                p_values = special.ndtr(-significances.clip(max=_MOST_SIGNIFICANCE + 1))
                axes.plot(values, p_values, style, color=colour, label=label)
                largest = max(largest, np.nanmax(significances))
    top = int(min(np.ceil(largest), _MOST_SIGNIFICANCE))
    for sigma in range(1, top + 1):
        axes.axhline(special.ndtr(-sigma), color=SIGNAL, lw=0.6, ls=":")
        frame = axes.get_yaxis_transform()
        axes.text(
            1.005,
            special.ndtr(-sigma),
            f"{sigma}σ",
            transform=frame,
            color=SIGNAL,
            size=8,
            va="center",
        )
    log_scale(axes, special.ndtr(-top - 0.8), 1)
    axes.set_xscale(_scale_of(np.concatenate([list(line.values()) for _, line in lines])))
    axes.legend(loc="lower left", fontsize=9, ncols=2)
    caption = (
        "The chance that the background alone gives such an excess at each hypothesis. The expected "
        "one is for that hypothesis's own signal."
    )
    return Panel("p-value", caption, figure)


def _exclusion(
    titles: Sequence[str], rows: Figures, fits: Mapping[str, Figures]
) -> Iterator[Panel]:
    """Yield the contours at which the limit on the strength is 1, between the hypotheses."""
    names = [name for name in rows if band_of(fits[name])[2]]
    points = np.array([list(rows[name]["parameters"].values()) for name in names]).reshape(-1, 2)
    scales = [_scale_of(values) for values in points.T] if names else []
    even = (
        np.where(np.array(scales) == "log", np.log(np.abs(points) + 1e-300), points)
        if names
        else points
    )
    if len(names) < 3 or np.linalg.matrix_rank(even - even.mean(axis=0)) < 2:
        return
    triangles = Triangulation(*((even - even.mean(axis=0)) / even.std(axis=0)).T).triangles
    bands = np.array([band_of(fits[name]) for name in names], float)
    observed = np.array([(fits[name]["observed"] or {}).get("limit") for name in names], float)
    curves = [
        (bands[:, 2], "--", "Expected"),
        (bands[:, 1], ":", "Expected ± 1σ"),
        (bands[:, 3], ":", ""),
    ]
    curves += [] if np.isnan(observed).all() else [(observed, "-", "Observed")]
    figure, axes = single(titles[0], titles[1])
    for limits, style, label in curves:
        heights, colour = (
            np.log(np.nan_to_num(limits, nan=1e3)),
            SIGNAL if style == "-" else "black",
        )
        if heights.min() < 0 < heights.max():
            axes.tricontour(
                Triangulation(*points.T, triangles), heights, [0], colors=colour, linestyles=style
            )
        axes.plot([], [], color=colour, ls=style, label=label)
    is_excluded = (bands[:, 2] if np.isnan(observed).all() else observed) < 1
    for chosen, face, label in (
        (is_excluded, NEUTRAL, "Excluded"),
        (~is_excluded, "white", "Not excluded"),
    ):
        axes.plot(*points[chosen].T, "o", color=NEUTRAL, mfc=face, ms=5, label=label)
    axes.set(xscale=scales[0], yscale=scales[1])
    axes.use_sticky_edges = False
    axes.margins(0.04, 0.22)
    axes.legend(loc="upper center", ncols=3, fontsize=9)
    caption = (
        "The hypotheses that are excluded at 95% CL. The contours interpolate the limit between them, "
        "and only guide the eye."
    )
    yield Panel("exclusion", caption, figure)


def limit_figure(
    title: str,
    values: np.ndarray,
    bands: np.ndarray,
    observed: np.ndarray,
    cross_sections: np.ndarray | None,
    heading: str,
    unit: str | None = None,
) -> Figure:
    """`bands` has the shape (values, 5), from −2σ to +2σ. All limits are on the strength."""
    theory = np.ones(len(values)) if cross_sections is None else cross_sections
    quantity = (
        "signal strength" if cross_sections is None else plain(titled("cross-section", None, unit))
    )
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
    if ranges:
        axes.text(0.02, 0.055, "Excluded", transform=axes.transAxes, color=NEUTRAL, size=9)


def _scale_of(values: np.ndarray) -> str:
    return "log" if is_logarithmic(values.tolist()) else "linear"
