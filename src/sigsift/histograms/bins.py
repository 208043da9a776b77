"""The two ways to give a channel's events their bins."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sigsift.histograms.channels import Rows


@dataclass(frozen=True)
class Bins:
    """Bins between edges. The end bins take what lies beyond them, unless it `is_bounded`."""

    edges: np.ndarray
    is_bounded: bool = False

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __call__(self, rows: Rows) -> np.ndarray:
        """Return each row's bin, or -1."""
        edges, values = self.edges, rows.values
        if not self.is_bounded:
            return np.searchsorted(edges[1:-1], values, "right")
        # Variables are stored in float32, and 0.7 must still be on the edge 0.7.
        with np.errstate(over="ignore"):
            edges, values = edges.astype(np.float32), values.astype(np.float32)
        is_outside = (values < edges[0]) | (values > edges[-1])
        return np.where(is_outside, -1, np.searchsorted(edges[1:-1], values, "right"))


@dataclass(frozen=True)
class FoldBins:
    """Each fold has edges of its own, and `places` says which joint bin each of its bins adds to."""

    inner_edges: list[np.ndarray]
    places: list[np.ndarray]

    def __len__(self) -> int:
        return max(int(places.max()) for places in self.places) + 1

    def __call__(self, rows: Rows) -> np.ndarray:
        """Return each row's joint bin."""
        result = np.zeros(len(rows.values), int)
        for fold, (edges, places) in enumerate(zip(self.inner_edges, self.places, strict=True)):
            in_fold = rows.folds == fold
            result[in_fold] = places[np.searchsorted(edges, rows.values[in_fold], "right")]
        return result


Binning = Mapping[str, Bins | FoldBins]  # by channel
