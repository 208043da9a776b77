"""The rows of a run's tables, sorted into a fit's channels and templates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sigsift.analysis.fit import Fit
from sigsift.analysis.hypotheses import ONE_SIGNAL
from sigsift.analysis.schema import SIGNAL_REGION, Analysis
from sigsift.expressions.operations import truth
from sigsift.expressions.scores import evaluate
from sigsift.inference.discriminants import Discriminant
from sigsift.inference.tables import COLLISIONS, SIMULATION, Reading, ScoreTable, Scoring
from sigsift.stats.fingerprints import mixed


@dataclass(frozen=True)
class FitModel:
    """What an analysis says of its fit."""

    fit: Fit
    groups: dict[str, str]  # of each simulated sample
    hypotheses: dict[str, list[str]]  # the signal groups of each
    floating: list[str]  # groups
    background_uncertainty: float

    @classmethod
    def of(cls, analysis: Analysis, background_uncertainty: float) -> Self | None:
        """None without a fit."""
        if analysis.fit is None:
            return None
        samples, groups = analysis.samples, analysis.groups
        signals = [g for n, g in groups.items() if (samples[n].role if samples else n) == "signal"]
        floating = [group for name, group in groups.items() if samples and samples[name].floating]
        signals, floating = (list(dict.fromkeys(own)) for own in (signals, floating))
        hypotheses = {group: [group] for group in signals}
        if scan := analysis.hypotheses:
            hypotheses = {
                n: list(dict.fromkeys(map(groups.__getitem__, own.samples)))
                for n, own in scan.items()
            }
        elif analysis.fit.signals == "summed" or len(signals) == 1:
            hypotheses = {ONE_SIGNAL: signals}
        return cls(analysis.fit, groups, hypotheses, floating, background_uncertainty)

    @property
    def signals(self) -> list[str]:
        """The groups of all hypotheses."""
        return [group for own in self.hypotheses.values() for group in own]

    def signal_samples(self, hypothesis: str) -> list[str]:
        """Those that its strength scales."""
        return [name for name, group in self.groups.items() if group in self.hypotheses[hypothesis]]

    def left_out(self, hypothesis: str) -> list[str]:
        """The signal samples of the other hypotheses."""
        others = set(self.signals) - set(self.hypotheses[hypothesis])
        return [sample for sample, group in self.groups.items() if group in others]


@dataclass(frozen=True)
class Rows:
    """Those of one reading in one channel."""

    values: np.ndarray
    weights: np.ndarray
    samples: np.ndarray
    templates: np.ndarray
    folds: np.ndarray
    keys: np.ndarray  # equal for an event's candidates, and for its varied copies
    groups: np.ndarray | None  # equal for its candidates

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, **{key: v[rows] for key, v in vars(self).items() if v is not None})


@dataclass(frozen=True)
class Channels:
    """Of one hypothesis. Each table is loaded when it is asked for."""

    model: FitModel
    hypothesis: str
    scoring: Scoring
    tables: Mapping[Reading, ScoreTable]
    discriminant: Discriminant

    @cached_property
    def templates(self) -> list[str]:
        """The groups that take part."""
        others = self.model.left_out(self.hypothesis)
        return list(dict.fromkeys(g for name, g in self.model.groups.items() if name not in others))

    @cached_property
    def is_signal(self) -> np.ndarray:
        """For each template."""
        return np.isin(self.templates, self.model.signals)

    @cached_property
    def readings(self) -> list[Reading]:
        """Those that fill a fit. A region's nominal one comes before its others."""
        return [own for own in self.scoring.readings if own.events in (SIMULATION, COLLISIONS)]

    @cached_property
    def nominal(self) -> dict[str, Rows]:
        """The unvaried simulation, by channel."""
        unvaried = [own for own in self.readings if own == Reading(region=own.region)]
        return {name: rows for own in unvaried for name, rows in self.of(own).items()}

    def of(self, reading: Reading) -> dict[str, Rows]:
        """By channel, without the rows whose variable is undefined or that no category takes."""
        table, fit = self.tables[reading], self.model.fit
        scores = table.scores(self.discriminant)
        templates = np.zeros(len(scores), int)
        if reading.events == SIMULATION:
            groups = (self.model.groups[name] for name in self.scoring.sample_names)
            places = [self.templates.index(g) if g in self.templates else -1 for g in groups]
            templates = np.array(places)[table.samples]
        values = evaluate(fit.variable, scores, table.fit_variables).astype(float)
        keys = mixed(table.ids, table.samples)
        rows = Rows(
            values, table.weights, table.samples, templates, table.folds[0], keys, table.groups
        )
        waiting, found = table.is_first & (templates >= 0) & ~np.isnan(values), {}
        for name, passes in self._categories(table, scores).items():
            found[name], waiting = rows[waiting & passes], waiting & ~passes
        return found

    def _categories(self, table: ScoreTable, scores: np.ndarray) -> dict[str, np.ndarray]:
        categories, region = self.model.fit.categories, table.reading.region
        if region != SIGNAL_REGION or not categories:
            return {region: np.ones(len(scores), bool)}
        if categories == "class":
            likeliest = table.outputs.argmax(1)
            return {name: likeliest == number for number, name in enumerate(self.scoring.classes)}
        return {
            n: truth(evaluate(text, scores, table.fit_categories)) for n, text in categories.items()
        }

    def region_of(self, channel: str) -> str:
        """Categories divide the signal region."""
        regions = {reading.region for reading in self.readings}
        return channel if channel in regions else SIGNAL_REGION

    def yields(self, reading: Reading) -> np.ndarray:
        """Each sample's, without the events that an earlier region takes."""
        table, count = self.tables[reading], len(self.scoring.sample_names)
        return np.bincount(table.samples, table.weights * table.is_first, count)

    def changes(
        self, reading: Reading, found: Mapping[str, Rows], nominal: Mapping[str, Rows]
    ) -> dict[str, tuple[Rows, Rows]]:
        """By channel, the rows of the samples that a variation moves, before and after it.

        A `shape_only` one keeps each sample's yield in the whole region, also outside the channels.
        """
        yields = np.ones((2, len(self.scoring.sample_names)))
        if reading.shape_only:
            yields[:] = self.yields(Reading(region=reading.region)), self.yields(reading)
        factors, pairs = reading.factors(self.scoring.sample_names, *yields), {}
        for name, rows in found.items():
            before, after = (r[~np.isnan(factors[r.samples])] for r in (nominal[name], rows))
            pairs[name] = before, replace(after, weights=after.weights * factors[after.samples])
        return pairs
