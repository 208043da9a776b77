"""The look that all figures share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import mplhep
import numpy as np
from matplotlib.figure import Figure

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
    "xtick.major.size": 6, "ytick.major.size": 6, "xtick.minor.size": 3, "ytick.minor.size": 3,
    "axes.prop_cycle": mpl.cycler(color=COLOURS), "savefig.bbox": "standard",
    "axes.formatter.use_mathtext": False, "font.family": ["TeX Gyre Heros", "DejaVu Sans"],
}  # fmt: skip


@contextmanager
def styled() -> Iterator[None]:
    """mplhep's style, for the length of the block only."""
    with mpl.rc_context({**mplhep.style.ROOT, **_SETTINGS}), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing"
        )  # a name in a script that the fonts lack
        yield


def plain(text: object, most: int = 36) -> str:
    """A user's name as text: no mathematics, and not hidden from a legend by its first letter."""
    text = str(text)
    text = text if len(text) <= most else text[: most - 1] + "…"
    return " " * text.startswith("_") + text.replace("$", r"\$")


def single(xlabel: str, ylabel: str, height: float = 4.2) -> tuple[Figure, Any]:
    """A figure with one pair of axes. Fixed margins draw twice as fast as a layout engine."""
    figure = Figure(figsize=(5.6, height))
    figure.subplots_adjust(left=0.16, right=0.96, bottom=0.6 / height, top=1 - 0.3 / height)
    return figure, figure.add_subplot(xlabel=xlabel, ylabel=ylabel)


def thinned(count: int, most: int = 600) -> np.ndarray:
    """Positions along a long curve, close together at its start and even after."""
    both = np.append(np.geomspace(1, count, most // 2), np.linspace(1, count, most // 2))
    return np.unique(both.round().astype(int)) - 1


def render(figure: Figure, kind: str, note: str = "") -> bytes:
    """A figure as "png" or "pdf", with `note` in its corner."""
    marks = (
        [figure.text(0.96, 0.995, note, ha="right", va="top", size=10, color=SIGNAL)]
        if note
        else []
    )
    buffer = io.BytesIO()
    figure.savefig(
        buffer, format=kind, dpi=130, metadata={"CreationDate": None} if kind == "pdf" else None
    )
    for mark in marks:
        mark.remove()
    return buffer.getvalue()
