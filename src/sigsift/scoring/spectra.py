"""Histograms of the features, in the regions whose collision data are shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from sigsift.analysis.plan import SideKey
from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.analysis.schema import Analysis
from sigsift.events import Events
from sigsift.reading.parts import FACTORS, REGIONS, Part
from sigsift.reading.store import EventStore
from sigsift.scoring.discriminants import Discriminant
from sigsift.scoring.tables import Sideband
from sigsift.stats.histograms import Histogram, histograms, shape_edges
from sigsift.tasks.runners import Runner, in_order

_SAMPLED_ROWS = 10_000
_BINS = 16

Scored = tuple[Part, np.ndarray]  # a part, and the outputs of its rows
SumsByRegion = dict[str, np.ndarray]  # each of shape (samples, bins of all features)


def sideband_of(
    events: Events, outputs: np.ndarray, discriminant: Discriminant, analysis: Analysis
) -> Sideband:
    """Return the widest sideband that holds no more than the stated share of any group of signals."""
    scores, ends = discriminant(outputs), []
    names = [analysis.groups[name] for name in events.sample_names]
    groups = np.unique(names, return_inverse=True)[1][events.samples]
    for group in np.unique(groups[events.labels]):
        rows = np.flatnonzero(groups == group)
        rows = rows[np.argsort(scores[rows], kind="stable")]
        reached = np.cumsum(events.weights[rows])
        ends.append(scores[rows[np.argmax(reached > analysis.sideband * reached[-1])]])
    return Sideband(float(min(ends)), discriminant)


@dataclass(frozen=True)
class InputFiller:
    """Has the `edges` of each feature by region. In the signal region only a `sideband` counts."""

    regions: list[str]  # all of the plan's
    edges: dict[str, list[np.ndarray]]
    sideband: Sideband | None

    @classmethod
    def of(cls, store: EventStore, sideband: Sideband | None) -> Self:
        """Choose the bins from the nominal simulation."""
        regions = store.plan.regions
        shown = [*store.plan.regions_with_data, *([SIGNAL_REGION] if sideband else [])]
        edges = {region: _edges(store.simulation, regions.index(region)) for region in shown}
        return cls(regions, edges, sideband)

    def histograms(self, scored: Sequence[Scored], runner: Runner) -> dict[str, list[Histogram]]:
        """Return by region each feature's histogram of unvaried events."""
        totals: dict[str, list[np.ndarray]] = {}
        for filled in in_order(runner(_fill, self, scored)) if self.edges else ():
            for region, parts in filled.items():
                before = totals.get(region, [0.0] * len(parts))
                totals[region] = [total + part for total, part in zip(before, parts, strict=True)]
        return {
            region: [
                Histogram(e, *sums) for e, sums in zip(self.edges[region], of_region, strict=True)
            ]
            for region, of_region in totals.items()
        }

    def varied_sums(
        self, scored: Sequence[Scored], keys: Sequence[SideKey], runner: Runner
    ) -> dict[SideKey, SumsByRegion]:
        """Return the sums of each variation, which must all have the same rows and features."""
        totals: dict[SideKey, SumsByRegion] = {key: {} for key in keys}
        if not (self.edges and keys):
            return totals
        results = in_order(runner(_fill_varied, (self, keys), scored))
        for (part, _), filled in zip(scored, results, strict=True):
            samples, count = _samples_of(part), len(part.origin.sample_names)
            for (key, region), sums in filled.items():
                total = totals[key].setdefault(region, np.zeros((count, sums.shape[1])))
                total[samples] += sums
        return totals

    def rows_of(self, region: str, flags: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that a region's histograms count."""
        rows = flags[:, self.regions.index(region)]
        if self.sideband and region == SIGNAL_REGION:
            return rows & self.sideband.holds(outputs)
        return rows

    def of_events(self, region: str, events: Events) -> list[np.ndarray]:
        """Return each feature's Σw and Σw², of shape (2, samples, bins)."""
        count, groups = len(events.sample_names), events.groups
        return [
            np.array(histograms(values, events.weights, events.samples, count, edges, groups))
            for edges, values in zip(self.edges[region], events.features.T, strict=True)
        ]


def _edges(parts: Sequence[Part], region: int) -> list[np.ndarray]:
    """Return bins from the rows with the lowest fingerprints, which their order doesn't decide."""
    kept: list[Events] = []
    for part in parts:
        both = Events.joined([*kept, part.in_region(region)])
        kept = [both[np.argsort(both.marks, kind="stable")[:_SAMPLED_ROWS]]]
    return [shape_edges(values, _BINS) for values in kept[0].features.T]


def _samples_of(part: Part) -> slice:
    """Return the positions of the samples that a part may hold: its own, or both classes."""
    sample = part.origin.sample
    return slice(0, 2) if sample is None else slice(sample, sample + 1)


def _fill(filler: InputFiller, scored: Scored) -> dict[str, list[np.ndarray]]:
    part, outputs = scored
    events, flags = part.events(), part.column(REGIONS)
    return {
        region: filler.of_events(region, events[filler.rows_of(region, flags, outputs)])
        for region in filler.edges
    }


def _fill_varied(
    shared: tuple[InputFiller, Sequence[SideKey]], scored: Scored
) -> Mapping[tuple[SideKey, str], np.ndarray]:
    """Find each row's bins once, so that a further variation costs one product with its weights."""
    (filler, keys), (part, outputs) = shared, scored
    keys = [key for key in keys if key in part.varied]
    if not keys:
        return {}
    events, flags = part.events(keys[0]), part.column(REGIONS, keys[0])
    samples = _samples_of(part)
    count, kinds = samples.stop - samples.start, events.samples - samples.start
    matrices = {
        region: _binning(
            events.features, kinds, count, edges, filler.rows_of(region, flags, outputs)
        )
        for region, edges in filler.edges.items()
    }
    sums = {}
    for key in keys:
        weights = part.weights(key)
        if FACTORS in part.varied[key]:
            weights = weights * part.column(FACTORS, key)
        for region, matrix in matrices.items():
            sums[key, region] = (matrix @ weights).reshape(count, -1)
    return sums


def _binning(
    features: np.ndarray,
    kinds: np.ndarray,
    count: int,
    edges: Sequence[np.ndarray],
    is_counted: np.ndarray,
) -> sparse.csr_array:
    """Return the matrix that takes weights to sums, for each kind and each bin of each feature."""
    starts = np.cumsum([0, *(len(axis) - 1 for axis in edges)])
    cells, rows = [], []
    for start, its_edges, values in zip(starts, edges, features.T, strict=False):
        rows.append(np.flatnonzero(is_counted & ~np.isnan(values)))
        places = np.searchsorted(its_edges[1:-1], values[rows[-1]], "right")
        cells.append(kinds[rows[-1]].astype(np.intp) * starts[-1] + start + places)
    positions = np.concatenate(cells), np.concatenate(rows)
    shape = count * starts[-1], len(features)
    return sparse.csr_array((np.ones(len(positions[0])), positions), shape=shape)
