"""The confusion matrix of a run with several classes."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from sigsift.report.style import plain
from sigsift.scoring.classes import Confusion

_NUMBERED = 20  # classes; beyond that, the cells are too small for their numbers
_LONGEST_NAME = 24
_LETTER = 0.11  # inches


def confusion_caption(measured_on: str) -> str:
    """Return what the figure shows."""
    return (
        f"The confusion matrix of the {measured_on} events: the share of each group's yield for "
        "which each output is the largest. The classes are balanced, so a rare group counts as "
        "much as a common one."
    )


def confusion_figure(confusion: Confusion) -> Figure:
    """Draw a row for each true group, and a column for each class."""
    shares = np.array([list(row.values()) for row in confusion.values()])
    groups, classes = (
        [plain(name, _LONGEST_NAME) for name in names]
        for names in (confusion, next(iter(confusion.values())))
    )
    side = np.clip(0.45 * max(shares.shape), 3.4, 9)
    size = [side + 0.8 + _LETTER * max(map(len, names)) for names in (groups, classes)]
    below_the_note = ConstrainedLayoutEngine(rect=(0, 0, 1, 1 - 0.2 / size[1]))
    figure = Figure(figsize=size, layout=below_the_note)
    axes = figure.add_subplot(xlabel="Largest output", ylabel="True group")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    axes.set_xticks(range(len(classes)), classes, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(groups)), groups)
    axes.tick_params(length=0)
    for (row, column), share in np.ndenumerate(shares) if len(classes) <= _NUMBERED else ():
        text = f"{share:.1%}" if len(classes) <= 6 else f"{share:.0%}"
        colour = "white" if share > 0.55 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, size=10)
    return figure
