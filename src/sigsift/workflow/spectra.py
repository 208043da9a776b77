"""Histograms of the inputs, filled as they pass through the score stage, and the sideband's end."""

from collections.abc import Sequence

import numpy as np

from sigsift.analysis.schema import Analysis
from sigsift.analysis.settings import Settings
from sigsift.errors import InputError
from sigsift.events import Events
from sigsift.scoring.discriminants import Discriminant
from sigsift.scoring.tables import ScoreTable, Sideband
from sigsift.stats.histograms import Histogram, histograms, shape_edges

_SAMPLED_ROWS = 10_000
_BINS = 16


class EdgeFinder:
    """Bins for every feature, from a bounded sample of rows that doesn't depend on their order."""

    def __init__(self) -> None:
        self._kept: Events | None = None

    def add(self, part: Events) -> None:
        """Keep the rows with the lowest fingerprints."""
        both = Events.joined([self._kept, part]) if self._kept else part
        self._kept = both[np.argsort(both.marks, kind="stable")[:_SAMPLED_ROWS]]

    def edges(self) -> list[np.ndarray]:
        """Of each feature."""
        columns = () if self._kept is None else self._kept.features.T
        return [shape_edges(values, _BINS) for values in columns]


def sideband_of(
    nominal: ScoreTable, discriminant: Discriminant, names: Sequence[str], analysis: Analysis
) -> Sideband:
    """The widest that holds no more than the stated share of any group of signals."""
    scores, ends = discriminant(nominal.outputs), []
    groups = np.unique([analysis.groups[name] for name in names], return_inverse=True)[1]
    for group in np.unique(groups[nominal.samples[nominal.labels]]):
        rows = np.flatnonzero(groups[nominal.samples] == group)
        rows = rows[np.argsort(scores[rows], kind="stable")]
        reached = np.cumsum(nominal.weights[rows])
        ends.append(scores[rows[np.argmax(reached > analysis.sideband * reached[-1])]])
    return Sideband(float(min(ends)), discriminant)


def check_sideband(analysis: Analysis, settings: Settings) -> None:
    """Refuse one that has nothing to show, or whose end can't be trusted."""
    if analysis.sideband and not analysis.data_samples:
        raise InputError(
            'A sideband shows collision data, but no sample has role = "data". Add one, or remove '
            "`sideband`."
        )
    if analysis.sideband and settings.folds == 1 and not settings.unblind:
        raise InputError(
            "A sideband ends by the signal's out-of-fold scores, and a single fold leaves none. "
            "Use at least 2 folds, or remove `sideband`."
        )


class InputFiller:
    """Sums the parts of one reading: with a `sideband`, only their rows in it."""

    def __init__(self, edges: Sequence[np.ndarray], sideband: Sideband | None) -> None:
        self._edges, self._sideband = edges, sideband
        self._sums: list[np.ndarray | float] = [0.0] * len(edges)

    def add(self, part: Events, outputs: np.ndarray) -> None:
        """`outputs` are the bag's for these rows."""
        if not self._edges:
            return
        if self._sideband:
            part = part[self._sideband.holds(outputs)]
        count, groups = len(part.sample_names), part.groups
        for number, (edges, values) in enumerate(zip(self._edges, part.features.T, strict=True)):
            own = histograms(values, part.weights, part.samples, count, edges, groups)
            self._sums[number] = self._sums[number] + np.array(own)

    def of(self, events: Events, outputs: np.ndarray) -> list[Histogram]:
        """The histograms of a whole reading, whose features may be on disk."""
        start = 0
        for part in events.chunks() if self._edges else ():
            self.add(part, outputs[start : start + len(part)])
            start += len(part)
        return self.histograms()

    def histograms(self) -> list[Histogram]:
        """Of each feature."""
        pairs = zip(self._edges, self._sums, strict=True)
        return [Histogram(edges, *np.asarray(sums)) for edges, sums in pairs]
