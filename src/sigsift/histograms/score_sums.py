"""Each sample's yield in bins of the score, under every variation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sigsift.scoring.discriminants import Discriminant
from sigsift.scoring.tables import Reading, ScoreTable, Scoring
from sigsift.stats.candidates import is_best_candidate
from sigsift.tasks.runners import Runner, gather


@dataclass(frozen=True)
class ScoreBins:
    """Bins whose ends take the overflow.

    They leave out the rows that don't score `below` a value, and if `best_only` an event's further
    candidates.
    """

    discriminant: Discriminant
    edges: np.ndarray
    below: float | None = None
    best_only: bool = False

    def cells(self, table: ScoreTable) -> np.ndarray:
        """Return each row's position in an array of shape (samples, bins + 1).

        The last column takes the rows that are left out.
        """
        scores = table.scores(self.discriminant)
        places = np.searchsorted(self.edges[1:-1], scores, "right")
        if self.below is not None:
            places[~(scores < self.below)] = len(self.edges) - 1
        if self.best_only:
            places[~is_best_candidate(scores, table.groups)] = len(self.edges) - 1
        return table.samples.astype(np.intp) * len(self.edges) + places


class VariedSums(NamedTuple):
    """One region under one variation."""

    scores: np.ndarray  # of shape (samples, bins)
    yields: np.ndarray  # of each sample, with the rows that the bins leave out
    inputs: np.ndarray | None  # the table's `input_sums`


@dataclass(frozen=True)
class _Shared:
    tables: Mapping[Reading, ScoreTable]
    samples: int
    bins: Mapping[str, ScoreBins]
    nominal_cells: Mapping[str, np.ndarray]


def varied_sums(
    scoring: Scoring,
    tables: Mapping[Reading, ScoreTable],
    bins: Mapping[str, ScoreBins],
    runner: Runner,
) -> dict[Reading, VariedSums]:
    """Fill the `bins` of some regions under each variation, which is a task for the `runner`."""
    tasks = [
        [reading for reading in readings if reading.region in bins]
        for kind, readings in scoring.kinds.items()
        if kind.variation and bins
    ]
    if not tasks:
        return {}
    cells = {
        region: region_bins.cells(tables[Reading(region=region)])
        for region, region_bins in bins.items()
    }
    shared = _Shared(tables, len(scoring.sample_names), bins, cells)
    return {
        r: sums for filled in gather(runner, _fill, shared, tasks) for r, sums in filled.items()
    }


def _fill(shared: _Shared, readings: Sequence[Reading]) -> dict[Reading, VariedSums]:
    filled = {}
    for reading in readings:
        table, bins = shared.tables[reading], shared.bins[reading.region]
        if table.nominal_rows is None:
            cells = bins.cells(table)
        else:  # a variation of the weights leaves each row in its bin
            cells = shared.nominal_cells[reading.region]
            cells = cells if table.nominal_rows.all() else cells[table.nominal_rows]
        shape = shared.samples, len(bins.edges)
        sums = np.bincount(cells, table.weights, shape[0] * shape[1]).reshape(shape).astype(float)
        filled[reading] = VariedSums(sums[:, :-1], sums.sum(axis=1), table.input_sums)
    return filled
