"""Collision data beside the simulation, in the score and in every input of each region."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.histograms.score_sums import ScoreBins, VariedSums, varied_sums
from sigsift.reading.dataset import VALIDATION
from sigsift.scoring.discriminants import Discriminant
from sigsift.scoring.tables import (
    COLLISIONS,
    NOMINAL,
    SIDEBAND,
    Reading,
    ScoreTable,
    Scoring,
    Tables,
)
from sigsift.stats.histograms import Histogram, histograms, score_edges
from sigsift.storage.objects import storable
from sigsift.tasks.runners import Runner


@storable("Spectrum")
@dataclass(frozen=True)
class Spectrum:
    """One variable. `sums` has the shape (samples, bins), and the end bins hold the overflow."""

    edges: np.ndarray
    sums: np.ndarray
    variance: np.ndarray  # of the background, from its statistics and the systematics
    data: np.ndarray | None


@storable("Agreement", upgrades=[lambda state: state | {"eras": {}}])
@dataclass(frozen=True)
class Agreement:
    """One region, or the part of the signal region whose scores lie `below` a sideband's end."""

    score: Spectrum
    inputs: list[Spectrum]  # of each feature, where there are collision data
    below: float | None = None
    eras: dict[str, "Agreement"] = field(default_factory=dict)  # the same of each era alone


def agreements(
    scoring: Scoring, tables: Tables, discriminant: Discriminant, runner: Runner
) -> dict[str, Agreement]:
    """Return each control region, and the signal region as far as its collision data are shown."""
    data = {r.region: tables[r] for r in scoring.readings if r.events in (COLLISIONS, SIDEBAND)}
    regions = [r.region for r in scoring.kinds[NOMINAL] if r != NOMINAL or r.region in data]
    is_varied = any(kind.variation for kind in scoring.kinds)
    bins, simulated = {}, {}
    for region in regions:
        sideband = data[region].sideband if region in data else None
        table = tables[Reading(region=region)]
        # As in the templates: variations are of the training files, and can't stand beside these.
        if region == SIGNAL_REGION and not (is_varied or sideband):
            table = tables.get(Reading(VALIDATION), table)
        scoring_chain, below = (
            (sideband.discriminant, sideband.end) if sideband else (discriminant, None)
        )
        edges = score_edges(table.scores(scoring_chain), table.labels, below=below)
        bins[region], simulated[region] = ScoreBins(scoring_chain, edges, below), table
    varied = varied_sums(scoring, tables, bins, runner)
    return {
        region: _agreement(
            scoring,
            bins[region],
            replace(simulated[region], inputs=tables[Reading(region=region)].inputs),
            data.get(region),
            {reading: sums for reading, sums in varied.items() if reading.region == region},
        )
        for region in regions
    }


def systematic_variance(
    shifts: Mapping[tuple[str, str], np.ndarray], sets: Mapping[str, str] | None = None
) -> np.ndarray | float:
    """Add the systematics in quadrature: each one's largest shift in each bin, or its replicas' spread.

    The keys of `shifts` are a name and a side.
    """
    by_name: dict[str, list[np.ndarray]] = {}
    for (name, _), shift in shifts.items():
        by_name.setdefault(name, []).append(shift)
    variances = (
        np.var(changes, axis=0, ddof=1)
        if sets and sets.get(name) == "replicas"
        else np.square(changes).max(axis=0)
        for name, changes in by_name.items()
    )
    return sum(variances, 0.0)


def _agreement(
    scoring: Scoring,
    bins: ScoreBins,
    simulation: ScoreTable,
    data: ScoreTable | None,
    varied: Mapping[Reading, VariedSums],
) -> Agreement:
    """The score's bins and those of all inputs stand side by side, so that all are varied at once."""
    names = scoring.sample_names
    nominal = [_score_histogram(simulation, bins, len(names)), *simulation.inputs]
    before = np.hstack([histogram.sums for histogram in nominal])
    yields = np.bincount(simulation.samples, simulation.weights, len(names))
    shifts = {}
    for reading, sums in varied.items():
        assert reading.variation
        factors = reading.factors(names, yields, sums.yields)
        after = sums.scores if sums.inputs is None else np.hstack([sums.scores, sums.inputs])
        shifts[reading.variation] = np.nan_to_num(factors[:, None] * after - before)
    squares = np.hstack([histogram.squares for histogram in nominal])
    ends = np.cumsum([histogram.sums.shape[1] for histogram in nominal])
    observed = []
    if data:
        count = max(
            [
                int(data.samples.max(initial=0)),
                *(n for _, positions in scoring.eras.values() for n in positions),
            ]
        )
        observed = [_score_histogram(data, bins, count + 1), *data.inputs]

    def of_samples(simulated: Sequence[int], collisions: Sequence[int] | slice) -> Agreement:
        is_shown = np.isin(range(len(names)), simulated)
        is_counted = is_shown & ~scoring.is_signal
        totals = {key: is_counted @ shift for key, shift in shifts.items()}
        variances = np.split(is_counted @ squares + systematic_variance(totals, scoring.sets), ends)
        counts = [histogram.sums[collisions].sum(0) for histogram in observed] or [None] * len(
            nominal
        )
        of_score, *of_inputs = (
            Spectrum(histogram.edges, histogram.sums * is_shown[:, None], variance, seen)
            for histogram, variance, seen in zip(nominal, variances, counts, strict=False)
        )
        return Agreement(of_score, of_inputs, bins.below)

    eras = {era: of_samples(*samples) for era, samples in scoring.eras.items()}
    return replace(of_samples(range(len(names)), slice(None)), eras=eras if len(eras) > 1 else {})


def _score_histogram(table: ScoreTable, bins: ScoreBins, samples: int) -> Histogram:
    scores = table.scores(bins.discriminant)
    if bins.below is not None:
        scores = np.where(scores < bins.below, scores, np.nan)
    sums = histograms(scores, table.weights, table.samples, samples, bins.edges, table.groups)
    return Histogram(bins.edges, *sums)
