"""The events of a run's tables, sorted into the channels of one hypothesis's fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from sigsift.analysis.schema import SIGNAL_REGION
from sigsift.expressions.operations import truth
from sigsift.expressions.scores import evaluate
from sigsift.histograms.histogram_set import Processes
from sigsift.histograms.modelling import Modelling
from sigsift.histograms.weight_noise import expected_squares, typical_weight
from sigsift.scoring.discriminants import Chain
from sigsift.scoring.tables import COLLISIONS, SIMULATION, Reading, ScoreTable, Scoring
from sigsift.stats.candidates import is_best_candidate
from sigsift.stats.fingerprints import mixed
from sigsift.tasks.runners import LocalRunner, Runner


@dataclass(frozen=True)
class Rows:
    """The events of one table in one channel, a row for each."""

    values: np.ndarray  # of the fit's variable
    weights: np.ndarray
    samples: np.ndarray  # positions in `Channels.processes`
    folds: np.ndarray
    keys: np.ndarray  # equal for an event and its varied copies
    expected_squares: np.ndarray  # w², or for a nominal background its mean near this event

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, **{name: column[rows] for name, column in vars(self).items()})


@dataclass(frozen=True)
class Channels:
    """Sorts each table when it is asked for, so that a run's tables are never all in memory.

    An event enters once: in the first region that any of its candidates passes, as its
    best-scored candidate there, and in the first category that this candidate passes.
    """

    modelling: Modelling
    hypothesis: str
    scoring: Scoring
    tables: Mapping[Reading, ScoreTable]
    discriminant: Chain
    runner: Runner = field(default_factory=LocalRunner)  # which fills the variations

    def __getstate__(self) -> dict[str, object]:
        """Send a task of the runner everything but that runner."""
        return vars(self) | {"runner": LocalRunner()}

    @cached_property
    def processes(self) -> Processes:
        """The backgrounds, and this hypothesis's signals."""
        left_out = self.modelling.left_out(self.hypothesis)
        samples = [name for name in self.scoring.sample_names if name not in left_out]
        groups = [self.modelling.groups[name] for name in samples]
        return Processes(samples, groups, np.isin(groups, self.modelling.signals))

    @cached_property
    def readings(self) -> list[Reading]:
        """The tables that fill a fit."""
        readings = self.scoring.readings
        return [reading for reading in readings if reading.events in (SIMULATION, COLLISIONS)]

    @cached_property
    def regions(self) -> list[str]:
        """The signal region, and then the others."""
        return list(dict.fromkeys(reading.region for reading in self.readings))

    @cached_property
    def nominal(self) -> dict[str, Rows]:
        """The unvaried simulation, by channel."""
        by_region = (self.rows(Reading(region=region)) for region in self.regions)
        return {name: rows for channels in by_region for name, rows in channels.items()}

    @cached_property
    def whole_regions(self) -> dict[str, Rows]:
        """The unvaried simulation by region, with the events that no channel takes."""
        return {region: self._whole(Reading(region=region)) for region in self.regions}

    @cached_property
    def unseen(self) -> dict[str, np.ndarray]:
        """By region, w̄² of each background sample, where w̄ is its typical weight.

        A sample without an event in a region has the w̄ of its events in all fitted regions.
        """
        regions, validation = self.whole_regions, self.modelling.fit.validation
        found = {region: np.zeros(len(self.processes.samples)) for region in regions}
        for number in np.flatnonzero(~self.processes.is_signal):
            weights = {name: rows.weights[rows.samples == number] for name, rows in regions.items()}
            fitted = np.concatenate([weights[name] for name in regions if name not in validation])
            for region in regions:
                found[region][number] = (
                    typical_weight(weights[region]) or typical_weight(fitted)
                ) ** 2
        return found

    @property
    def signal_yield(self) -> float:
        """That of this hypothesis in the whole signal region."""
        rows = self.whole_regions[SIGNAL_REGION]
        return float(rows.weights @ self.processes.is_signal[rows.samples])

    def region_of(self, channel: str) -> str:
        """Return the region that a channel is, or that it is a category of."""
        return channel if channel in self.regions else SIGNAL_REGION

    def rows(self, reading: Reading) -> dict[str, Rows]:
        """Return a table's events by channel, without those whose variable is undefined."""
        table = self.tables[reading]
        scores = table.scores(self.discriminant)
        rows, waiting = self._counted(table, scores)
        waiting &= ~np.isnan(rows.values)
        found = {}
        for name, passes in self._categories(table, scores).items():
            found[name] = rows[waiting & passes]
            waiting &= ~passes
        return found

    def varied_rows(self, reading: Reading) -> dict[str, tuple[Rows, Rows]]:
        """Return by channel the events of the samples that a variation moves, before and after it.

        A `shape_only` variation keeps each sample's yield in the whole region.
        """
        samples = self.processes.samples
        yields = np.ones((2, len(samples)))
        if reading.shape_only:
            both = self.whole_regions[reading.region], self._whole(reading)
            yields[:] = [np.bincount(rows.samples, rows.weights, len(samples)) for rows in both]
        factors = reading.factors(samples, *yields)
        is_varied, pairs = ~np.isnan(factors), {}
        for name, rows in self.rows(reading).items():
            before = self.nominal[name][is_varied[self.nominal[name].samples]]
            after = rows[is_varied[rows.samples]]
            pairs[name] = before, replace(after, weights=after.weights * factors[after.samples])
        return pairs

    def dropped_candidates(self) -> int:
        """Return how many rows of the unvaried simulation are an event's further candidates."""
        tables = (self.tables[Reading(region=region)] for region in self.regions)
        rows = sum(np.sum(table.is_first & (self._positions(table) >= 0)) for table in tables)
        return int(rows - sum(len(region.weights) for region in self.whole_regions.values()))

    def _whole(self, reading: Reading) -> Rows:
        table = self.tables[reading]
        rows, is_counted = self._counted(table, table.scores(self.discriminant))
        return rows[is_counted]

    def _counted(self, table: ScoreTable, scores: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Return all rows of a table, and a mask of those that stand for an event of this fit."""
        samples = self._positions(table)
        values = evaluate(self.modelling.fit.variable, scores, table.fit_variables).astype(float)
        is_counted = table.is_first & (samples >= 0) & is_best_candidate(scores, table.groups)
        squares = table.weights**2
        if table.reading.events != COLLISIONS and not table.reading.variation:
            for number in np.flatnonzero(~self.processes.is_signal):
                of_sample = is_counted & (samples == number)
                squares[of_sample] = expected_squares(values[of_sample], table.weights[of_sample])
        keys = mixed(table.ids, table.samples)
        return Rows(values, table.weights, samples, table.folds[0], keys, squares), is_counted

    def _positions(self, table: ScoreTable) -> np.ndarray:
        """Return each row's position in `processes`, or -1 for another hypothesis's signal."""
        if table.reading.events == COLLISIONS:
            return np.zeros(len(table.samples), int)
        samples = self.processes.samples
        places = [
            samples.index(name) if name in samples else -1 for name in self.scoring.sample_names
        ]
        return np.array(places)[table.samples]

    def _categories(self, table: ScoreTable, scores: np.ndarray) -> dict[str, np.ndarray]:
        categories, region = self.modelling.fit.categories, table.reading.region
        if region != SIGNAL_REGION or not categories:
            return {region: np.ones(len(scores), bool)}
        if categories == "class":
            likeliest = table.outputs[:, self.scoring.layout.class_columns(self.hypothesis)].argmax(
                1
            )
            return {name: likeliest == number for number, name in enumerate(self.scoring.classes)}
        return {
            name: truth(evaluate(text, scores, table.fit_categories))
            for name, text in categories.items()
        }
