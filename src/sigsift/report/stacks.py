"""Backgrounds stacked, with signals, an uncertainty band, and collision data with their ratio."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch
from scipy.special import gammaincinv

from sigsift.report.style import (
    NEUTRAL,
    SMALL_AXES,
    few_ticks,
    fitting,
    labelled,
    log_scale,
    plain,
    score_scale,
    single,
)

PANELS = 6  # in one figure of several stacks
_BAND: dict[str, Any] = {"facecolor": "none", "edgecolor": NEUTRAL, "hatch": "////", "lw": 0}
_DASHES = ("-", "--", ":", "-.")
_RATIO_REACHES = (0.04, 0.1, 0.2, 0.4, 1.0)  # to each side of 1


class Series(NamedTuple):
    """A process's yield in each bin. A signal's `errors` are drawn as bars."""

    label: str
    values: np.ndarray
    colour: Any
    errors: np.ndarray | None = None


@dataclass(frozen=True)
class Stack:
    """All that one panel shows. The first background is at the bottom.

    `error` is the half-width of the band around their sum. The x `axis` is "linear", or has
    "even" bins labelled by their edges or by `names`, or is a "score" on a scale that resolves both
    tails. With a `unit`, which may be empty, bins of different widths are drawn as a density. If it
    `stacks_signals`, the band and the ratio are of signal and background together.
    """

    edges: np.ndarray
    backgrounds: Sequence[Series]
    signals: Sequence[Series] = ()
    error: np.ndarray | None = None
    data: np.ndarray | None = None
    title: str = ""
    log: bool = False
    axis: Literal["linear", "even", "score"] = "linear"
    error_label: str = "Uncertainty"
    stacks_signals: bool = False
    unit: str | None = None
    names: Sequence[str] = ()
    data_label: str = "Data"

    @property
    def stacked(self) -> list[Series]:
        """The processes that stand on each other, from the bottom."""
        return [*self.backgrounds, *(self.signals if self.stacks_signals else ())]

    @property
    def lines(self) -> Sequence[Series]:
        """The signals that are drawn by themselves."""
        return () if self.stacks_signals else self.signals

    @property
    def total(self) -> np.ndarray:
        """The sum of the stacked processes."""
        return sum((series.values for series in self.stacked), np.zeros(len(self.edges) - 1))

    def widths(self) -> tuple[np.ndarray, str]:
        """Return what each bin's yield is divided by, and the title of the y axis."""
        widths = np.diff(self.edges)
        if self.unit is None:
            return np.ones(len(widths)), "Events" if self.names else "Events / bin"
        if np.allclose(widths, widths[0], rtol=1e-3):
            return np.ones(len(widths)), f"Events / {widths[0]:.3g} {self.unit}".rstrip()
        usual = float(f"{np.median(widths):.1g}")
        return widths / usual, f"Events / {usual:g} {self.unit}".rstrip()


def draw_stack(stack: Stack, axes: Axes, ratio: Axes | None = None, free: float = 0.05) -> None:
    """Draw on `axes`, whose top share `free` stays empty, and data over background on `ratio`.

    It names the axes and each entry, but adds no legend.
    """
    edges = np.arange(len(stack.edges), dtype=float) if stack.axis == "even" else stack.edges
    for panel in filter(None, [axes, ratio]):
        _x_scale(panel, stack, edges)
    scale = axes.xaxis.get_transform()
    places = scale.transform(edges)
    centres = scale.inverted().transform((places[1:] + places[:-1]) / 2)
    widths, title = stack.widths()
    _y_scale(axes, stack, centres, free)

    base = np.zeros(len(centres))
    for label, values, colour, _ in stack.stacked:
        _steps(axes, base + values / widths, edges, base, facecolor=colour, lw=0, label=label)
        base = base + values / widths
    if stack.error is not None:
        error = stack.error / widths
        _steps(axes, base + error, edges, base - error, label=stack.error_label, **_BAND)
    for number, (label, values, colour, errors) in enumerate(stack.lines):
        values = values / widths
        line = {"edgecolor": colour, "lw": mpl.rcParams["lines.linewidth"], "label": label}
        _steps(axes, values, edges, None, fill=False, ls=_DASHES[number % len(_DASHES)], **line)
        if errors is not None:
            axes.vlines(centres, values - errors, values + errors, color=colour, lw=1)
    if (data := stack.data) is not None:
        shown = ((data > 0) | (base != 0)) & ~np.isnan(data)
        _points(axes, centres[shown], data[shown], widths[shown], label=stack.data_label)

    labelled(axes, plain(stack.title, 60) if ratio is None else "", plain(title))
    if ratio is not None:
        axes.tick_params(labelbottom=False)
        _ratio(ratio, stack, edges, centres)


def _steps(
    axes: Axes, top: np.ndarray, edges: np.ndarray, base: np.ndarray | None, **style: Any
) -> None:
    """As `stairs`, without its slow search for the axes' limits."""
    axes.add_artist(StepPatch(top, edges, baseline=base, **style))


def _points(axes: Axes, x: np.ndarray, counts: np.ndarray, per: Any, **style: Any) -> None:
    """With Garwood's central 68% interval."""
    low = np.where(counts > 0, gammaincinv(np.where(counts > 0, counts, 1), 0.1587), 0)
    errors = np.array([counts - low, gammaincinv(counts + 1, 0.8413) - counts])
    size = mpl.rcParams["font.size"] / 3.7
    axes.errorbar(x, counts / per, errors / per, fmt="o", color="black", ms=size, lw=1, **style)


def _x_scale(axes: Axes, stack: Stack, edges: np.ndarray) -> None:
    if stack.axis == "score":
        score_scale(axes, edges[0], edges[-1])
        return
    axes.set_xlim(edges[0], edges[-1])
    if stack.axis == "linear":
        few_ticks(axes.xaxis, *edges[[0, -1]])
        return
    if stack.names:
        texts = [plain(name, 34) for name in stack.names]
        size = min(fitting(texts, 9, 1.7), 260 / len(texts))
        axes.set_xticks(
            edges[1:] - 0.5, texts, size=size, rotation=55, ha="right", rotation_mode="anchor"
        )
        axes.tick_params("x", length=0)
        return
    for digits in range(2, 10):
        texts = [f"{float(f'{edge:.{digits}g}'):.9g}" for edge in stack.edges]
        near = np.isclose(np.array(texts, float), stack.edges, rtol=0, atol=_slack(stack.edges))
        if near.all():
            break
    inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    size = 0.8 * mpl.rcParams["xtick.labelsize"]
    room = 72 * inches / (0.56 * size * (max(map(len, texts)) + 0.7))
    step = int(np.ceil(len(texts) / room))
    axes.set_xticks(edges, [text * (n % step == 0) for n, text in enumerate(texts)], size=size)


def _slack(edges: np.ndarray) -> np.ndarray:
    """How far each edge's label may be rounded: a fifth of the narrower bin beside it."""
    widths = np.nan_to_num(np.diff(edges), posinf=1e300)
    return np.minimum(np.append(widths, widths[-1]), np.append(widths[0], widths)) / 5


def _y_scale(axes: Axes, stack: Stack, centres: np.ndarray, free: float) -> None:
    """A log scale can't show a negative yield, so a mark stands for it."""
    widths, error = stack.widths()[0], 0 if stack.error is None else stack.error
    data = np.zeros(len(widths)) if stack.data is None else np.nan_to_num(stack.data)
    counted, signals = (
        np.array([stack.total, data]) / widths,
        [line.values / widths for line in stack.lines],
    )
    shown = np.vstack([counted, *signals])
    tops = np.array([stack.total + error, data + np.sqrt(data) + (data > 0)]) / widths
    high = max(shown.max(), tops.max())
    if not (stack.log and shown.max() > 0):
        low = min(0, 1.2 * shown.min())
        axes.set_ylim(low, low + (high - low or 1) / (1 - free))
        few_ticks(axes.yaxis, *axes.get_ylim())
        return
    # A signal's far tail isn't worth the room, but its peak is.
    least = np.append(counted, [signal.max() / 30 for signal in signals])
    low = np.clip(least[least > 0].min(), high * 1e-7, high / 10) / 3
    log_scale(axes, low, low * (high / low) ** (1 / (1 - free)))
    if (negative := (shown < 0).any(0)).any():
        x, frame = centres[negative], axes.get_xaxis_transform()
        axes.plot(x, np.full(len(x), 0.04), "kv", mfc="white", transform=frame, label="Below zero")


def _ratio(axes: Axes, stack: Stack, edges: np.ndarray, centres: np.ndarray) -> None:
    total = np.where(stack.total > 0, stack.total, np.nan)
    reach = _reach_of_ratio(stack, total)
    axes.set(ylim=(1 - reach, 1 + reach), yticks=(1 - reach / 2, 1, 1 + reach / 2))
    axes.yaxis.set_major_formatter("{x:g}")
    if stack.error is not None:
        error = np.nan_to_num(stack.error / total)
        _steps(axes, 1 + error, edges, 1 - error, **_BAND)
    axes.axhline(1, color=NEUTRAL, lw=0.8)
    for line in stack.lines:
        _steps(axes, 1 + line.values / total, edges, None, fill=False, edgecolor=line.colour, lw=1)
    if stack.data is not None:
        _points(axes, centres, stack.data, total)
        beyond = stack.data > (1 + reach) * np.nan_to_num(total)
        axes.plot(centres[beyond], np.full(beyond.sum(), 1 + 0.85 * reach), "k^", ms=4)
    of_data = "Data / pred." if stack.stacks_signals else "Data / bkg."
    labelled(axes, plain(stack.title, 60), "Ratio" if stack.data is None else of_data)


def _reach_of_ratio(stack: Stack, total: np.ndarray) -> float:
    """Return the narrowest range that shows the band, the signal and the data with their errors."""
    sizes = [np.abs(line.values) for line in stack.lines]
    sizes += [] if stack.error is None else [stack.error]
    sizes += [] if stack.data is None else [np.abs(stack.data - total) + np.sqrt(stack.data)]
    largest = np.nan_to_num(np.array(sizes) / total).max() if sizes else np.inf
    return next((reach for reach in _RATIO_REACHES if largest < reach), _RATIO_REACHES[-1])


def stack_figure(
    stack: Stack, heading: str = "", cut: float | None = None, has_ratio: bool = False
) -> Figure:
    """Draw one stack under its legend, with a line at the `cut`. Data always bring their ratio."""
    has_ratio |= stack.data is not None
    foot = 1.6 if stack.names else 0.6  # in inches, below the axes
    figure, axes = single("", "", height=(height := 4.2 + foot * has_ratio))
    ratio = None
    if has_ratio:
        axes.set_position((0.16, (foot + 0.984) / height, 0.8, 2.914 / height))
        ratio = figure.add_axes((0.16, foot / height, 0.8, 0.888 / height))
    entries = len(stack.backgrounds) + len(stack.signals) + 2
    columns, size = (2, 10) if entries <= 6 else (3, 9)
    points = 1.5 * size * (-(-entries // columns) + bool(heading)) + 22
    free = min(0.7, points / (72 * axes.get_position().height * figure.get_figheight()))
    draw_stack(stack, axes, ratio, free)
    if cut is not None:
        axes.axvline(cut, color="black", ls="--", lw=1, ymax=1 - free, label="Cut")
    _legend(axes, [axes], heading, columns, size, inches=4.2, loc="upper center")
    return figure


def stacks_figure(stacks: Sequence[Stack], heading: str = "") -> Figure:
    """Draw up to `PANELS` stacks of the same processes, each with its ratio, under one legend."""
    entries = len(stacks[0].backgrounds) + len(stacks[0].signals) + 2
    top = 0.6 + 0.18 * -(-entries // 4)
    height = top + 2.1 * -(-len(stacks) // 2)
    figure = Figure(figsize=(5.6, height))
    with mpl.rc_context(SMALL_AXES):
        for number, stack in enumerate(stacks):
            left, foot = 0.1 + 0.49 * (number % 2), height - top - 2.1 * (number // 2 + 1)
            axes = figure.add_axes((left, (foot + 0.98) / height, 0.385, 1.1 / height))
            ratio = figure.add_axes((left, (foot + 0.45) / height, 0.385, 0.48 / height))
            draw_stack(stack, axes, ratio)
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 1 - 0.27 / height), "borderaxespad": 0}
    _legend(figure, figure.axes, heading, 4, 8.5, inches=5.4, **place)
    return figure


def _legend(
    owner: Any,
    sources: Sequence[Axes],
    heading: str,
    columns: int,
    size: float,
    inches: float,
    **place: Any,
) -> None:
    """Of the panel with the most entries, in letters small enough to fit in `inches`."""
    found = (axes.get_legend_handles_labels() for axes in sources)
    handles, labels = max(found, key=lambda pair: len(pair[0]))
    room = inches / columns - 3.2 * size / 72
    title_size = fitting([heading := plain(heading, 60)], size + 0.5, inches)
    owner.legend(
        handles, labels, ncols=columns, fontsize=fitting(labels, size, room), columnspacing=1,
        handlelength=1.6, handletextpad=0.5, title=heading, title_fontsize=title_size, **place,
    )  # fmt: skip
