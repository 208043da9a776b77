"""The look that all figures share."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import mplhep
import numpy as np
from matplotlib import cbook, markers, ticker
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser

SIGNAL, BACKGROUND, NEUTRAL = "#bd1f01", "#3f90da", "#555555"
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
_X_TICKS, _Y_TICKS = (markers.TICKUP, markers.TICKDOWN), (markers.TICKRIGHT, markers.TICKLEFT)
_MINOR_TICK = {"color": "black", "ls": "", "ms": 3, "mew": 0.6, "zorder": 2.5}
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


class Label(str):
    """A text that its author meant for figures, and that Matplotlib can set."""


def titled(name: str, label: str | None, unit: str | None = None) -> str:
    """What stands for a name in figures. Mathematics that can't be set is shown as it was typed."""
    text = " ".join((label or name).split()) + (f" [{unit}]" if unit else "")
    if not (label and cbook.is_math_text(text)):
        return text
    try:
        MathTextParser("path").parse(text)
    except (ValueError, RecursionError):
        return text
    return Label(text)


def plain(text: object, most: int = 36) -> str:
    """A user's name on one short line, and not hidden from a legend by its first letter."""
    if isinstance(text, Label):
        return text
    text = " ".join(str(text).split())
    if len(text) > most:  # similar names differ at their ends as often as at their starts
        text = text[: most // 2] + "…" + text[most // 2 + 1 - most :]
    return " " * text.startswith("_") + text.replace("$", r"\$")


def amount(value: float | None, digits: int = 5) -> str:
    """A yield to `digits` significant figures, or whole where that would need an exponent."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:,.{digits}g}"


def single(xlabel: str, ylabel: str, height: float = 4.2) -> tuple[Figure, Any]:
    """A figure with one pair of axes. Fixed margins draw twice as fast as a layout engine."""
    figure = Figure(figsize=(5.6, height))
    figure.subplots_adjust(left=0.16, right=0.96, bottom=0.6 / height, top=1 - 0.3 / height)
    return figure, labelled(figure.add_subplot(), xlabel, ylabel)


def labelled(axes: Any, xlabel: str, ylabel: str) -> Any:
    """Labels at fixed places, which spares measuring every tick's text."""
    box, (width, height) = axes.get_position(), axes.figure.get_size_inches()
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.xaxis.set_label_coords(1, -0.32 / (box.height * height))
    axes.yaxis.set_label_coords(-0.62 / (box.width * width), 1)
    return axes


def log_scale(axes: Any, low: float, high: float) -> None:
    """A logarithmic y axis, numbered in plain text."""
    axes.set(yscale="log", ylim=(low, high))
    axes.yaxis.set_major_formatter(
        lambda value, _: f"{value:g}" if 1e-4 < value < 1e5 else f"1e{np.log10(value):.0f}"
    )


def add_minor_ticks(figure: Figure) -> None:
    """As the markers of one line for each side. matplotlib's own would be half of a figure's cost."""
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
    """Positions along a long curve, close together at its start and even after."""
    both = np.append(np.geomspace(1, count, most // 2), np.linspace(1, count, most // 2))
    return np.unique(both.round().astype(int)) - 1


def render(figure: Figure, kinds: Sequence[str], note: str = "") -> dict[str, bytes]:
    """Finish a figure, with `note` in its corner, and give it as each of "png" and "pdf" asked for."""
    add_minor_ticks(figure)
    figure.text(0.96, 0.995, note, ha="right", va="top", size=10, color=SIGNAL)
    buffers = {kind: io.BytesIO() for kind in kinds}
    for kind, buffer in buffers.items():
        figure.savefig(buffer, format=kind, dpi=130, **_FORMATS[kind])
    return {kind: buffer.getvalue() for kind, buffer in buffers.items()}
