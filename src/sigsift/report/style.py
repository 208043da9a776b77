"""The look that all figures share."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import matplotlib as mpl
import mplhep
import numpy as np
from matplotlib import cbook, markers, ticker
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser
from matplotlib.textpath import text_to_path
from scipy.special import expit, logit

SIGNAL, BACKGROUND, NEUTRAL = "#bd1f01", "#3f90da", "#555555"
SIGNAL_COLOURS = (SIGNAL, "#1b7837", "#000080")
CLASSES = (("Background", BACKGROUND), ("Signal", SIGNAL))
# Petroff's ten colours, which stay apart for colour-blind readers, without the signal's red.
COLOURS = (
    "#3f90da",
    "#ffa90e",
    "#94a4a2",
    "#832db6",
    "#a96b59",
    "#e76300",
    "#b9ac70",
    "#717581",
    "#92dadd",
)
_SETTINGS = {
    "font.size": 13, "axes.labelsize": 13, "axes.titlesize": 12, "legend.fontsize": 11,
    "xtick.labelsize": 11, "ytick.labelsize": 11, "axes.linewidth": 1, "lines.linewidth": 1.6,
    "xtick.major.size": 6, "ytick.major.size": 6, "axes.titley": 1,
    "xtick.minor.visible": False, "ytick.minor.visible": False, "axes.formatter.limits": (-4, 5),
    "axes.prop_cycle": mpl.cycler(color=COLOURS), "savefig.bbox": "standard",
    "axes.formatter.use_mathtext": False, "font.family": ["TeX Gyre Heros", "DejaVu Sans"],
}  # fmt: skip
# For figures of several panels. Ticks are most of the cost of drawing small axes.
SMALL_AXES = {
    "font.size": 9, "axes.labelsize": 9, "xtick.labelsize": 8, "ytick.labelsize": 8,
    "xtick.top": False, "ytick.right": False, "xtick.major.size": 3, "ytick.major.size": 3,
    "xtick.major.pad": 3, "ytick.major.pad": 2, "lines.linewidth": 1.2,
}  # fmt: skip
_X_TICKS, _Y_TICKS = (markers.TICKUP, markers.TICKDOWN), (markers.TICKRIGHT, markers.TICKLEFT)
_MINOR_TICK = {"color": "black", "ls": "", "ms": 3, "mew": 0.6, "zorder": 2.5}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_FORMATS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None}},
}


@contextmanager
def styled() -> Iterator[None]:
    """mplhep's style, for the length of the block only."""
    with mpl.rc_context({**mplhep.style.ROOT, **_SETTINGS}), warnings.catch_warnings():
        # A name may be in a script that the fonts lack.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class Panel(NamedTuple):
    """A figure with its file's stem and its caption. It is also saved under any `number`ed stem."""

    name: str
    caption: str
    figure: Figure
    number: str | None = None


class Header(NamedTuple):
    """What stands above a figure: an experiment's label, its luminosity, and a warning."""

    experiment: str = ""
    luminosity: str = ""
    note: str = ""


class Label(str):
    """A text that its author meant for figures, and that Matplotlib can set."""


def titled(name: str, label: str | None, unit: str | None = None) -> str:
    """Return what stands for a name in figures.

    Mathematics that can't be set is shown as it was typed.
    """
    text = " ".join((label or name).split()) + (f" [{unit}]" if unit else "")
    if not (label and cbook.is_math_text(text)):
        return text
    try:
        MathTextParser("path").parse(text)
    except (ValueError, RecursionError):
        return text
    return Label(text)


def plain(text: object, most: int = 36) -> str:
    """Return a user's name on one short line, and not hidden from a legend by its first letter."""
    if isinstance(text, Label):
        return text
    text = " ".join(str(text).split())
    if len(text) > most:  # similar names differ at their ends as often as at their starts
        text = text[: most // 2] + "…" + text[most // 2 + 1 - most :]
    if text.startswith("_"):  # which a legend would leave out
        text = " " + text
    return text.replace("$", r"\$")


@lru_cache(4096)
def _width(text: str, bold: bool = False) -> float:
    """In inches, in letters of one point."""
    font, is_math = (
        FontProperties(size=10, weight="bold" if bold else None),
        cbook.is_math_text(text),
    )
    text = text if is_math else text.replace(r"\$", "$")
    return text_to_path.get_text_width_height_descent(text, font, is_math)[0] / 720


def fitting(texts: Sequence[str], size: float, inches: float) -> float:
    """Return the letters' `size`, or a smaller one at which every text fits in `inches`."""
    return min([size, *(inches / (_width(text) or 1e-9) for text in texts if text)])


def amount(value: float | None, digits: int = 5) -> str:
    """Return a yield to `digits` significant figures, or whole where that would need an exponent."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:,.{digits}g}"


def single(xlabel: str, ylabel: str, height: float = 4.2) -> tuple[Figure, Any]:
    """Return a figure with one pair of axes. Fixed margins draw twice as fast as a layout engine."""
    figure = Figure(figsize=(5.6, height))
    figure.subplots_adjust(left=0.16, right=0.96, bottom=0.6 / height, top=1 - 0.3 / height)
    return figure, labelled(figure.add_subplot(), xlabel, ylabel)


def labelled(axes: Any, xlabel: str, ylabel: str) -> Any:
    """Labels at fixed places, which spares measuring every tick's text. A long one shrinks."""
    width, height = axes.get_position().size * axes.figure.get_size_inches()
    size, ticks = mpl.rcParams["axes.labelsize"], mpl.rcParams["ytick.labelsize"]
    axes.set_xlabel(xlabel, size=fitting([xlabel], size, width))
    axes.set_ylabel(ylabel, size=fitting([ylabel], size, 1.1 * height))
    axes.xaxis.set_label_coords(1, -(0.32 if ticks > 8 else 0.19) / height)
    axes.yaxis.set_label_coords(-(0.62 if ticks > 8 else 0.38) / width, 1)
    return axes


def _number(value: float) -> str:
    """In plain text, which draws much faster than mathematics, and in few letters."""
    text = f"{value:g}" if value == 0 or 1e-3 <= abs(value) < 1e5 else f"{value:.5e}"
    return re.sub(r"\.?0*e\+?(-?)0*", r"e\1", text).replace("-", "−")


def few_ticks(axis: Any, low: float, high: float) -> None:
    """Round numbers within the limits, as many as the axis has room for."""
    box = axis.axes.get_position().size * axis.figure.get_size_inches()
    room = box[0] / 0.55 if axis is axis.axes.xaxis else box[1] / 0.3
    locator = ticker.MaxNLocator(int(np.clip(room, 3, 6)), steps=[1, 2, 5, 10], min_n_ticks=2)
    places = locator.tick_values(low, high)
    places = places[(places >= low) & (places <= high)]
    axis.set_ticks(places, [_number(place) for place in places.round(12) + 0])


def log_scale(axes: Any, low: float, high: float) -> None:
    """Make the y axis logarithmic, and number it in plain text."""
    axes.set(yscale="log", ylim=(low, high))
    if high < 100 * low:  # whose one or two powers of ten wouldn't show the scale
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(lambda value, _: _power_of_ten(value))
    axes.yaxis.set_minor_formatter(ticker.NullFormatter())


def _power_of_ten(value: float) -> str:
    """Return a tick of a logarithmic axis in plain text, such as 100, 10⁴ or 2·10⁻⁵."""
    if 0.01 <= value < 1e4:
        return f"{value:g}"
    factor, exponent = f"{value:.0e}".split("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return power if factor == "1" else f"{factor}·{power}"


def score_scale(axes: Any, low: float, high: float) -> None:
    """Make the x axis even in log(score / (1 - score)). One that includes 0 or 1 is linear."""
    if low <= 0 or high >= 1:
        axes.set_xlim(low, high)
        return
    axes.set(xscale="logit", xlim=(low, high))
    powers = 10.0 ** -np.arange(1, 9)
    coarse = np.concatenate([powers[::-1], [0.5], 1 - powers])
    places = coarse[(coarse >= low) & (coarse <= high)]
    if len(places) < 4:
        even = expit(np.linspace(logit(low), logit(high), 11)[1::2])
        tails = np.minimum(even, 1 - even)
        for digits in range(1, 6):
            rounded = np.array([float(f"{tail:.{digits}g}") for tail in tails])
            places = np.unique(np.where(even < 0.5, rounded, 1 - rounded))
            if len(places := places[(places >= low) & (places <= high)]) >= 4:
                break
    places = places[::-1][:: 1 + len(places) // 8][::-1]
    texts = [_number(place) if place < 0.5 else f"{place:.9g}" for place in places]
    axes.set_xticks(places, texts)
    axes.xaxis.set_minor_locator(ticker.NullLocator())


def add_minor_ticks(figure: Figure) -> None:
    """Draw minor ticks, as the markers of one line for each side. matplotlib's own would be half of a figure's cost."""
    for axes in figure.axes:
        for axis, shapes in ((axes.xaxis, _X_TICKS), (axes.yaxis, _Y_TICKS)):
            if isinstance(axis.get_major_locator(), ticker.AutoLocator):
                axis.set_minor_locator(ticker.AutoMinorLocator())
            low, high = sorted(axis.get_view_interval())
            places = [place for place in axis.get_minorticklocs() if low < place < high]
            axis.set_minor_locator(ticker.NullLocator())
            is_x = axis is axes.xaxis
            frame = axes.get_xaxis_transform() if is_x else axes.get_yaxis_transform()
            for side, marker in enumerate(shapes if places else ()):
                x, y = (places, [side] * len(places))[:: 1 if is_x else -1]
                axes.add_artist(Line2D(x, y, marker=marker, transform=frame, **_MINOR_TICK))


def thinned(count: int, most: int = 600) -> np.ndarray:
    """Return positions along a long curve, close together at its start and even after."""
    both = np.append(np.geomspace(1, count, most // 2), np.linspace(1, count, most // 2))
    return np.unique(both.round().astype(int)) - 1


def add_header(figure: Figure, header: Header) -> None:
    """Write one line in the top margin.

    The experiment's first word is bold, unless it has mathematics.
    """
    experiment, luminosity, note = (plain(text, 80) for text in header)
    first, space, rest = ("", "", experiment) if "$" in experiment else experiment.partition(" ")
    width, height = figure.get_size_inches()
    gap, parts = (
        0.012,
        [_width(first, True), _width(space + rest), _width(luminosity), _width(note)],
    )
    size = min(11.5, 0.8 * width / (sum(parts) + 2 * gap))
    steps, line = np.array(parts) * size / width, {"y": 1 - 0.22 / height, "size": size}
    figure.text(0.16, s=first, weight="bold", style="italic", **line)
    figure.text(0.16 + steps[0], s=space + rest, **line)
    figure.text(0.96, s=note, ha="right", color=SIGNAL, **line)
    figure.text(
        0.96 - (steps[3] and steps[3] + gap * size / width), s=luminosity, ha="right", **line
    )


def render(figure: Figure, kinds: Sequence[str], header: Header | None = None) -> dict[str, bytes]:
    """Finish a figure, and give it as each of "png" and "pdf" asked for."""
    add_minor_ticks(figure)
    add_header(figure, header or Header())
    buffers = {kind: io.BytesIO() for kind in kinds}
    for kind, buffer in buffers.items():
        figure.savefig(buffer, format=kind, dpi=130, **_FORMATS[kind])
    return {kind: buffer.getvalue() for kind, buffer in buffers.items()}
