"""Score histograms of the signal and control regions, nominal and varied.

Blinding happens here and nowhere else: unless the run is unblinded, no collision event
that passes the signal region's selection is ever scored, counted or stored.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sigsift.data.analysis import SIGNAL_REGION
from sigsift.data.events import Events
from sigsift.data.reading import EventReader
from sigsift.data.source import Source
from sigsift.stats.histograms import PLOT_EDGES, histograms
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance

Scorer = Callable[[Events, bool], np.ndarray]


@dataclass
class Regions:
    """Checks every expression when made. `factors` are the nominal ones on each class."""

    source: Source
    keyed: bool
    unblind: bool
    factors: np.ndarray = field(default_factory=lambda: np.ones(2))

    def __post_init__(self) -> None:
        self._readers = {
            name: dict(self._readers_of(name))
            for name in (SIGNAL_REGION, *self.source.analysis.regions)
        }
        analysis = self.source.analysis
        self._names = EventReader(self.source, False).names
        default = "DER_mass_MMC" if "DER_mass_MMC" in analysis.features else None
        self.sculpted = analysis.sculpt or default
        self._sculpt = None
        if self.sculpted and self.sculpted not in analysis.features:
            self._sculpt = EventReader(self.source.changed(features=[self.sculpted]), False)

    def _readers_of(self, region: str) -> Iterator[tuple[Any, EventReader]]:
        """By key: "nominal", "data", and (systematic, side)."""
        source, analysis = self.source, self.source.analysis
        if region != SIGNAL_REGION:
            source = source.changed(select=f"({analysis.regions[region]}) && !({analysis.select})")
        if region != SIGNAL_REGION or analysis.systematics:
            yield "nominal", EventReader(source, self.keyed)
        if any(s.role == "data" for s in analysis.samples.values()) and (
            self.unblind or region != SIGNAL_REGION
        ):
            yield "data", EventReader(source, self.keyed, collisions=True)
        for name, systematic in analysis.systematics.items():
            for side, variation in (("up", systematic.up), ("down", systematic.down)):
                if variation:
                    names: list[str | None] = [*(systematic.samples or analysis.samples), None]
                    yield (
                        (name, side),
                        EventReader(source, self.keyed, variations=dict.fromkeys(names, variation)),
                    )

    def rehearse(self, factors: np.ndarray) -> None:
        """Read everything once, so that a bad value is found before training and not after."""
        self.factors = factors
        for readers in self._readers.values():
            for reader in readers.values():
                for _ in reader.parts():
                    pass
        self._sculpt_values = self._sculpt.read().features[:, 0] if self._sculpt else None

    def sculpt_values(self, sample: Events, rows: np.ndarray | None) -> np.ndarray | None:
        """The sculpted variable of a sample, which is at `rows` if it is of training events."""
        features = self.source.analysis.features
        if self.sculpted in features:
            return sample.features[:, features.index(self.sculpted)]
        return None if rows is None or self._sculpt_values is None else self._sculpt_values[rows]

    def histograms(
        self, score: Scorer, assessed: Scored, cut: float | None
    ) -> dict[str, dict[str, Any]]:
        """For each region, arrays of shape (samples, bins) on edges fine enough to merge for a fit."""
        signal = assessed.scores[assessed.labels]
        edges = np.concatenate(
            [PLOT_EDGES, np.quantile(signal, np.arange(1, 100) / 100), [cut or 0.0]]
        )
        edges = np.unique(edges.clip(0, 1))
        return {
            name: self._region(readers, score, assessed, edges)
            for name, readers in self._readers.items()
        }

    def _region(
        self, readers: dict[Any, EventReader], score: Scorer, assessed: Scored, edges: np.ndarray
    ) -> dict[str, Any]:
        names, count = self._names, len(self._names)
        filled = {
            key: self._fill(reader, score, key != "data", edges) for key, reader in readers.items()
        }
        if "nominal" in filled:
            sums, squares = filled.pop("nominal")
        else:
            sums, squares = histograms(
                assessed.scores, assessed.weights, assessed.samples, count, edges
            )
        data = filled.pop("data")[0].sum(0) if "data" in filled else None
        variations: dict[str, dict[str, np.ndarray]] = {}
        for (name, side), (varied, _) in filled.items():
            affected = np.isin(names, self.source.analysis.systematics[name].samples or names)
            variations.setdefault(name, {})[side] = np.where(affected[:, None], varied, sums)
        samples = self.source.analysis.samples
        is_signal = np.array([(samples[n].role if samples else n) == "signal" for n in names])
        return {
            "edges": edges,
            "sums": sums,
            "squares": squares,
            "is_signal": is_signal,
            "data": data,
            "variations": variations,
        }

    def _fill(
        self, reader: EventReader, score: Scorer, simulated: bool, edges: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A variation keeps the nominal factors: rescaling it would hide its effect on the yield."""
        totals, done = np.zeros((2, len(reader.names), len(edges) - 1)), 0
        for part in filter(len, reader.parts()):
            if simulated:
                part = part.scaled(self.factors)
            else:  # a row's place in the file may pick its fold, and counts blind events too
                part = replace(part, rows=np.arange(done, done := done + len(part)))
            totals += histograms(
                score(part, simulated), part.weights, part.samples, len(reader.names), edges
            )
        return totals[0], totals[1]


def systematics_table(
    region: dict[str, Any], cut: float, significance: Significance
) -> dict[str, dict[str, Any]]:
    """The yields and the significance above the cut for each variation, and their relative change."""

    def figures(sums: np.ndarray) -> np.ndarray:
        b, s = np.bincount(region["is_signal"], sums[:, region["edges"][:-1] >= cut].sum(1), 2)
        return np.array([s, b, significance(s, b)])

    def row(sums: np.ndarray) -> dict[str, float]:
        keys = ("signal", "background", "ams", "signal_change", "background_change", "ams_change")
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.append(figures(sums), figures(sums) / figures(region["sums"]) - 1)
        return dict(zip(keys, values.tolist(), strict=True))

    return {
        name: {side: row(sums) for side, sums in sides.items()}
        for name, sides in region["variations"].items()
    }
