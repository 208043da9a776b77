"""Score histograms of the signal and control regions, nominal and varied.

Blinding happens here and nowhere else: unless the run is unblinded, no collision event
that passes the signal region's selection is ever scored, counted or stored.
"""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sigsift.analysis.schema import SIGNAL_REGION
from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.reading.duplicates import check_duplicates
from sigsift.reading.reader import EventReader
from sigsift.reading.source import Source
from sigsift.stats.fingerprints import fingerprints
from sigsift.stats.histograms import PLOT_EDGES, covaried
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance

Scorer = Callable[[Events, bool], np.ndarray]
Table = tuple[np.ndarray, Scored]  # rows of the input, and their scores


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
        self._digests: dict[EventReader, bytes] = {}
        analysis = self.source.analysis
        self._names = EventReader(self.source, False).names
        default = "DER_mass_MMC" if "DER_mass_MMC" in analysis.features else None
        self.sculpted = analysis.sculpt or default
        self._sculpt = None
        if self.sculpted and self.sculpted not in analysis.features:
            self._sculpt = EventReader(self.source.changed(features=[self.sculpted]), False)

    def _readers_of(self, name: str) -> Iterator[tuple[Any, EventReader]]:
        """By key: "nominal", "data", and (systematic, side)."""
        source, analysis = self.source, self.source.analysis
        region = analysis.regions.get(name)
        if region or analysis.systematics:
            yield "nominal", EventReader(source, self.keyed, region=region)
        if any(s.role == "data" for s in analysis.samples.values()) and (self.unblind or region):
            yield "data", EventReader(source, self.keyed, collisions=True, region=region)
        for title, systematic in analysis.systematics.items():
            for side, variation in (("up", systematic.up), ("down", systematic.down)):
                if variation:
                    names: list[str | None] = [*(systematic.samples or analysis.samples), None]
                    varied = dict.fromkeys(names, variation)
                    yield (title, side), EventReader(source, self.keyed, False, varied, region)

    def rehearse(self, factors: np.ndarray) -> list[str]:
        """Read everything once, so that a fault is found before training. Returns warnings."""
        self.factors = factors
        rows: dict[str, np.ndarray] = {}
        for name, readers in self._readers.items():
            for key, reader in readers.items():
                parts = [
                    (p.without_features(), fingerprints(p.features)) for p in self._parts(reader)
                ]
                if parts and key in ("nominal", "data"):
                    events = Events.joined([part for part, _ in parts])
                    check_duplicates(self.source, events)
                    if key == "nominal" and name != SIGNAL_REGION:
                        rows[name] = events.rows
        self._sculpt_values = None
        if self._sculpt:
            self._sculpt_values = np.concatenate([p.features[:, 0] for p in self._sculpt.parts()])
        return [*self._idle_variations(), *_overlaps(rows)]

    def _parts(self, reader: EventReader) -> Iterator[Events]:
        """The events, which must be the same whenever they are read."""
        digest = hashlib.sha256()
        for part in filter(len, reader.parts()):
            digest.update(part.digest().encode())
            yield part
        if self._digests.setdefault(reader, digest.digest()) != digest.digest():
            raise changed_inputs(self.source.name)

    def _idle_variations(self) -> Iterator[str]:
        for key in self._readers[SIGNAL_REGION]:
            if isinstance(key, tuple) and all(
                self._digests[readers[key]] == self._digests[readers["nominal"]]
                for readers in self._readers.values()
            ):
                yield (
                    f"The variation {key[1]} of {key[0]!r} changes no feature, weight or selection "
                    "of any event. Columns that the file derives from a shifted one don't follow it."
                )

    def sculpt_values(self, sample: Events, rows: np.ndarray | None) -> np.ndarray | None:
        """The sculpted variable of a sample, which is at `rows` if it is of training events."""
        features = self.source.analysis.features
        if self.sculpted in features:
            return sample.features[:, features.index(self.sculpted)]
        return None if rows is None or self._sculpt_values is None else self._sculpt_values[rows]

    def histograms(self, score: Scorer, assessed: Scored, cut: float | None) -> dict[str, Any]:
        """For each region, arrays of shape (samples, bins) on edges fine enough to merge for a fit.

        In `channels`, an event is only in the first of the `regions` that it passes.
        """
        signal = assessed.scores[assessed.labels]
        edges = np.concatenate(
            [PLOT_EDGES, np.quantile(signal, np.arange(1, 100) / 100), [cut or 0.0]]
        )
        edges = np.unique(edges.clip(0, 1))
        regions, channels, taken = {}, {}, dict[Any, np.ndarray]()
        for name, readers in self._readers.items():
            tables = {key: self._table(r, score, key != "data") for key, r in readers.items()}
            whole = {"nominal": assessed} | {key: scored for key, (_, scored) in tables.items()}
            regions[name] = self._region(whole, edges)
            for key, (rows, scored) in tables.items():
                whole[key] = scored[~np.isin(rows, taken.get(key, []))]
                taken[key] = np.union1d(taken.get(key, rows), rows)
            channels[name] = self._region(whole, edges)
        return {"regions": regions, "channels": channels}

    def _region(self, tables: dict[Any, Scored], edges: np.ndarray) -> dict[str, Any]:
        names, count = self._names, len(self._names)
        filled = {
            key: covaried(t.scores, t.weights, t.samples * (key != "data"), count, edges, t.groups)
            for key, t in tables.items()
        }
        sums, covariances = filled.pop("nominal")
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
            "covariances": covariances,
            "is_signal": is_signal,
            "data": data,
            "variations": variations,
        }

    def _table(self, reader: EventReader, score: Scorer, simulated: bool) -> Table:
        """A variation keeps the nominal factors: rescaling it would hide its effect on the yield."""
        parts, scores, done = [], [], 0
        for part in self._parts(reader):
            if simulated:
                part = numbered = part.scaled(self.factors)
            else:  # a row's place in the file may pick its fold, and counts blind events too
                numbered = replace(part, rows=np.arange(done, done := done + len(part)))
            scores.append(score(numbered, simulated))
            parts.append(part.without_features())
        if not parts:
            none = np.zeros(0, np.int64)
            return none, Scored(none > 0, none * 1.0, none * 1.0, none)
        events = Events.joined(parts)
        return events.rows, events.scored(np.concatenate(scores))


def changed_inputs(name: str) -> InputError:
    """The error for files that were written to while a run read them."""
    return InputError(
        f"An input changed during the training ({name}), so the results would disagree with each "
        "other. Restore it and use --resume, or train again in a new folder."
    )


def _overlaps(rows: dict[str, np.ndarray]) -> Iterator[str]:
    for number, (name, own) in enumerate(rows.items()):
        if earlier := [repr(n) for n in list(rows)[:number] if np.isin(own, rows[n]).any()]:
            yield (
                f"The region {name!r} overlaps {listed(earlier)}. A workspace counts an event only "
                "in the first region that it passes."
            )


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
