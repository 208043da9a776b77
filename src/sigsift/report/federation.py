"""The Federation's map."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from sigsift.report.style import COLOURS, SIGNAL, plain, single


def map_figure(
    points: np.ndarray,
    groups: np.ndarray,
    names: Sequence[str],
    colours: Sequence[str] = (*COLOURS, SIGNAL),
) -> Figure:
    """Draw the first two axes of an embedding of shape (events, dimensions), coloured by group."""
    flat = points.shape[1] == 1
    figure, axes = single(
        "Embedding, first axis", "Random spread" if flat else "Embedding, second axis"
    )
    y = np.random.default_rng(0).random(len(points)) if flat else points[:, 1]
    palette = to_rgba_array(list(colours))
    axes.scatter(
        points[:, 0], y, c=palette[groups % len(palette)], s=4, lw=0, alpha=0.7, rasterized=True
    )
    for number, name in enumerate(names[:12]):
        axes.scatter([], [], color=palette[number % len(palette)], label=plain(name))
    low, high = axes.get_ylim()
    axes.set_ylim(
        low, high + (0.12 + 0.08 * (len(names) > 4) + 0.08 * (len(names) > 8)) * (high - low)
    )
    axes.legend(loc="upper center", ncols=4, columnspacing=0.6, handletextpad=0, fontsize=10)
    return figure
