"""The events of a run's tables, sorted into the channels of one hypothesis's fit."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from sigsift.analysis.eras import ERA
from sigsift.analysis.fit import SCORE
from sigsift.analysis.limits import MAX_CHANNELS, MAX_SPLIT_VALUES
from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.errors import InputError, suggest
from sigsift.expressions.operations import truth
from sigsift.expressions.scores import evaluate
from sigsift.histograms.histogram_set import Processes
from sigsift.histograms.modelling import Modelling
from sigsift.histograms.places import Place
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
    positions: np.ndarray  # in the table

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
    def places(self) -> dict[str, Place]:
        """Every channel, by its name. The unvaried simulation decides the values of `split`."""
        fit, found = self.modelling.fit, []
        categories: list[str | None] = list(
            self.scoring.classes if fit.categories == "class" else fit.categories
        )
        for region in self.regions:
            splits = self._splits_in(region)
            is_divided = categories and region == SIGNAL_REGION
            for category in categories if is_divided else [None]:
                found += [Place(region, category, split) for split in splits]
        if len(found) > MAX_CHANNELS:
            raise InputError(
                f"The fit has {len(found):,} channels, past the limit of {MAX_CHANNELS:,}. Split "
                "it by fewer values."
            )
        places = {place.name: place for place in found}
        known = {name for place in found for name in (place.region, place.base, place.name)}
        for name in (*fit.channels, *(fit.edges if isinstance(fit.edges, dict) else ())):
            if "," in name and name not in known:
                raise InputError(f"The fit has no channel {name!r}. {suggest(name, places)}")
        return places

    def settings(self, channel: str) -> tuple[str, int, list[float] | None]:
        """Return a channel's variable, its most bins, and any edges that the user gave it."""
        place = self.places[channel]
        return self.modelling.fit.of_channel(place.region, place.base, place.name)

    def binning_of(self, channel: str) -> Hashable:
        """Return what is equal for channels with the same variable and the same edges, or bins."""
        variable, bins, edges = self.settings(channel)
        return variable, tuple(edges) if edges else bins

    @cached_property
    def partners(self) -> dict[str, str]:
        """For each channel, the first one that shares its free factors for each bin."""
        firsts: dict[Hashable, str] = {}
        return {
            name: firsts.setdefault((self.binning_of(name), place.split), name)
            for name, place in self.places.items()
        }

    def unseen_in(self, channel: str) -> np.ndarray:
        """Return the `unseen` of a channel's region. A sample of another era can have no event in it."""
        place, eras = self.places[channel], map(self.modelling.era_of, self.processes.samples)
        return self.unseen[place.region] * [place.era in (None, era) for era in eras]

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
        return self.places[channel].region

    def is_validation(self, channel: str) -> bool:
        """Tell whether the fit only predicts a channel."""
        return self.region_of(channel) in self.modelling.fit.validation

    def rows(self, reading: Reading) -> dict[str, Rows]:
        """Return a table's events by channel, without those whose variable is undefined."""
        table = self.tables[reading]
        scores = table.scores(self.discriminant)
        is_counted, found = self._is_counted(table, scores), {}
        by_variable: dict[str, Rows] = {}
        for name, is_inside in self._memberships(table, scores):
            variable = self.settings(name)[0]
            if variable not in by_variable:
                by_variable[variable] = self._all_rows(table, scores, is_counted, variable)
            rows = by_variable[variable]
            found[name] = rows[np.flatnonzero(is_counted & is_inside & ~np.isnan(rows.values))]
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
        scores = table.scores(self.discriminant)
        is_counted = self._is_counted(table, scores)
        return self._all_rows(table, scores, is_counted, None)[is_counted]

    def _is_counted(self, table: ScoreTable, scores: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that stand for an event of this fit."""
        is_of_fit = self._positions(table) >= 0
        return table.is_first & is_of_fit & is_best_candidate(scores, table.groups)

    def _all_rows(
        self, table: ScoreTable, scores: np.ndarray, is_counted: np.ndarray, variable: str | None
    ) -> Rows:
        """Return every row of a table. Without a `variable`, only their weights are of use."""
        samples, squares = self._positions(table), table.weights**2
        values = evaluate(variable or SCORE, scores, table.fit_variables).astype(float)
        if variable and table.reading.events != COLLISIONS and not table.reading.variation:
            for number in np.flatnonzero(~self.processes.is_signal):
                of_sample = is_counted & (samples == number)
                squares[of_sample] = expected_squares(values[of_sample], table.weights[of_sample])
        keys = mixed(table.ids, table.samples)
        return Rows(
            values, table.weights, samples, table.folds[0], keys, squares, np.arange(len(keys))
        )

    def _positions(self, table: ScoreTable) -> np.ndarray:
        """Return each row's position in `processes`, or -1 for another hypothesis's signal."""
        if table.reading.events == COLLISIONS:
            return np.zeros(len(table.samples), int)
        samples = self.processes.samples
        places = [
            samples.index(name) if name in samples else -1 for name in self.scoring.sample_names
        ]
        return np.array(places)[table.samples]

    def _memberships(
        self, table: ScoreTable, scores: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each channel of a table's region, with a mask of the rows that it takes."""
        columns, categories = self._split_columns(table, scores), self._categories(table, scores)
        for name, place in self.places.items():
            if place.region == table.reading.region:
                is_inside = categories[place.category]
                for column, (text, value) in zip(columns, place.split, strict=True):
                    wanted = self.modelling.eras.index(value) if text == ERA else np.float32(value)
                    is_inside = is_inside & (column == wanted)
                yield name, is_inside

    def _categories(self, table: ScoreTable, scores: np.ndarray) -> dict[str | None, np.ndarray]:
        """Return a mask of each category's rows. A row is of the first category that it passes."""
        categories, is_left = self.modelling.fit.categories, np.ones(len(scores), bool)
        if table.reading.region != SIGNAL_REGION or not categories:
            return {None: is_left}
        if categories == "class":
            outputs = table.outputs[:, self.scoring.layout.class_columns(self.hypothesis)]
            likeliest = outputs.argmax(axis=1)
            return {name: likeliest == number for number, name in enumerate(self.scoring.classes)}
        found: dict[str | None, np.ndarray] = {}
        for name, text in categories.items():
            found[name] = is_left & truth(evaluate(text, scores, table.fit_categories))
            is_left = is_left & ~found[name]
        return found

    def _split_columns(self, table: ScoreTable, scores: np.ndarray) -> list[np.ndarray]:
        """Return each row's value of each expression of `split`. An era stands as its number."""
        modelling = self.modelling

        def column(text: str) -> np.ndarray:
            if text != ERA:
                return evaluate(text, scores, table.fit_categories).astype(np.float32)
            names = list(self.scoring.sample_names)
            if table.reading.events == COLLISIONS:
                names = [name for name, s in modelling.samples.items() if s.role == "data"]
            eras = [modelling.eras.index(modelling.era_of(name)) for name in names]
            return np.array(eras, np.float32)[table.samples]

        return [column(text) for text in modelling.fit.split]

    def _splits_in(self, region: str) -> list[tuple[tuple[str, str], ...]]:
        """Return each combination of the values of `split` that a region's simulation has.

        The signals of all hypotheses count, so that each has the same channels.
        """
        texts, table = self.modelling.fit.split, self.tables[Reading(region=region)]
        if not texts:
            return [()]
        values = np.column_stack(self._split_columns(table, table.scores(self.discriminant)))
        values = values[~np.isnan(values).any(axis=1)]
        for text, column in zip(texts, values.T, strict=True):
            if (count := len(np.unique(column))) > MAX_SPLIT_VALUES:
                raise InputError(
                    f"fit.split gives a channel to each value of {text!r}, but it has {count:,}, past "
                    f"the limit of {MAX_SPLIT_VALUES}. Split by a condition, or by a small count."
                )

        def spelled(text: str, value: np.float32) -> tuple[str, str]:
            number = np.format_float_positional(value + np.float32(0), trim="-")
            return text, self.modelling.eras[int(value)] if text == ERA else number

        return [tuple(map(spelled, texts, row)) for row in np.unique(values, axis=0)]
