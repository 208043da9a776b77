"""Collision data beside the simulation, in the score and in every input of each region."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sigsift.analysis.schema import SIGNAL_REGION
from sigsift.scoring.discriminants import Discriminant
from sigsift.scoring.tables import (
    COLLISIONS,
    SIDEBAND,
    VALIDATION,
    Reading,
    ScoreTable,
    Scoring,
)
from sigsift.stats.histograms import Histogram, histograms, score_edges
from sigsift.storage.objects import storable


@storable("Spectrum")
@dataclass(frozen=True)
class Spectrum:
    """One variable. `sums` has the shape (samples, bins), and the end bins hold the overflow."""

    edges: np.ndarray
    sums: np.ndarray
    variance: np.ndarray  # of the background, from its statistics and the systematics
    data: np.ndarray | None


@storable("Agreement")
@dataclass(frozen=True)
class Agreement:
    """One region, or the part of the signal region whose scores lie `below` a sideband's end."""

    score: Spectrum
    inputs: list[Spectrum]  # of each feature, where there are collision data
    below: float | None = None


def agreements(
    scoring: Scoring, tables: Mapping[Reading, ScoreTable], discriminant: Discriminant
) -> dict[str, Agreement]:
    """Of each control region, and of the signal region as far as its collision data are shown."""
    found = {}
    for region in dict.fromkeys(reading.region for reading in scoring.readings):
        readings = [reading for reading in scoring.readings if reading.region == region]
        data = next((r for r in readings if r.events in (COLLISIONS, SIDEBAND)), None)
        if data or region != SIGNAL_REGION:
            seen = tables[data] if data else None
            sideband = seen.sideband if seen else None
            own = sideband.discriminant if sideband else discriminant
            filler = _Filler(scoring, tables, own, sideband.end if sideband else None)
            found[region] = filler.agreement(readings, seen)
    return found


def systematic_variance(shifts: Mapping[tuple[str, str], np.ndarray]) -> np.ndarray | float:
    """Each systematic's larger shift in each bin, in quadrature. Keys are a name and a side."""
    squares: dict[str, np.ndarray] = {}
    for (name, _), shift in shifts.items():
        squares[name] = np.maximum(squares.get(name, 0.0), np.square(shift))
    return sum(squares.values(), 0.0)


@dataclass(frozen=True)
class _Filler:
    """Loads one table at a time."""

    scoring: Scoring
    tables: Mapping[Reading, ScoreTable]
    discriminant: Discriminant
    below: float | None

    def agreement(self, readings: list[Reading], data: ScoreTable | None) -> Agreement:
        table = self.tables[Reading(region=readings[0].region)]
        inputs, yields = table.inputs, self._yields(table)
        varied = {r.variation: r for r in readings if r.variation}
        # As in the templates: variations are of the training files, and can't stand beside these.
        if Reading(VALIDATION) in readings and not varied and self.below is None:
            table = self.tables[Reading(VALIDATION)]
        edges = score_edges(table.scores(self.discriminant), table.labels, below=self.below)
        nominal = [self._scores(table, edges), *inputs]

        shifts: list[dict[tuple[str, str], np.ndarray]] = [{} for _ in nominal]
        for variation, reading in varied.items():
            table = self.tables[reading]
            factors = reading.factors(self.scoring.sample_names, yields, self._yields(table))
            factors = np.where(self.scoring.is_signal, np.nan, factors)[:, None]
            moved = [self._scores(table, edges), *table.inputs]
            for own, before, after in zip(shifts, nominal, moved, strict=True):
                own[variation] = np.nansum(factors * after.sums - before.sums, 0)

        seen = [self._scores(data, edges), *data.inputs] if data else [None] * len(nominal)
        score, *spectra = map(self._spectrum, nominal, shifts, seen)
        return Agreement(score, spectra, self.below)

    def _spectrum(
        self, own: Histogram, shifts: dict[tuple[str, str], np.ndarray], data: Histogram | None
    ) -> Spectrum:
        variance = own.squares[~self.scoring.is_signal].sum(0) + systematic_variance(shifts)
        return Spectrum(own.edges, own.sums, variance, data.sums.sum(0) if data else None)

    def _scores(self, table: ScoreTable, edges: np.ndarray) -> Histogram:
        scores = table.scores(self.discriminant)
        if self.below is not None:
            scores = np.where(scores < self.below, scores, np.nan)
        count = max(len(self.scoring.sample_names), int(table.samples.max(initial=0)) + 1)
        return Histogram(
            edges, *histograms(scores, table.weights, table.samples, count, edges, table.groups)
        )

    def _yields(self, table: ScoreTable) -> np.ndarray:
        return np.bincount(table.samples, table.weights, len(self.scoring.sample_names))
