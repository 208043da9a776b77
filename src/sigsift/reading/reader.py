"""Read labelled events from a source, and refuse what can't be trained on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from sigsift.analysis.limits import check_memory
from sigsift.analysis.samples import Variation
from sigsift.analysis.schema import CLASS_NAMES, Analysis
from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.higgsml import layout as higgsml
from sigsift.reading.blocks import Block, BlockReader
from sigsift.reading.duplicates import check_duplicates
from sigsift.reading.source import Source
from sigsift.stats.candidates import shared_weights
from sigsift.stats.weights import scale_factors
from sigsift.storage.disk_rows import DiskRows
from sigsift.tables.base import Table, normal_text

NO_CLASS = -1
_SPELLINGS = dict.fromkeys(("1", "s", "sig", "signal"), True) | dict.fromkeys(
    ("0", "-1", "b", "bg", "bkg", "background"), False
)


def read_events(source: Source, keyed: bool = False) -> Events:
    """The simulated events that pass the selection, with their physical weights."""
    events = EventReader(source, keyed).read()
    check_classes(events, source)
    return events.scaled(class_factors(source, events))


def class_factors(source: Source, events: Events) -> np.ndarray:
    """What scales background and signal to their yields. HiggsML's hold before any selection."""
    if yields := source.analysis.yields:
        weights = shared_weights(events.weights, events.groups)
        return scale_factors(weights, events.labels, np.array(yields[::-1]))
    if source.is_higgsml and source.analysis.is_weighted:
        wanted = np.array([higgsml.BACKGROUND_YIELD, higgsml.SIGNAL_YIELD])
        return scale_factors(events.totals, np.arange(2), wanted)
    return np.ones(2)


@dataclass(frozen=True)
class Step:
    """Each sample's rows and yield after one more cut."""

    cut: str
    events: dict[str, int]
    yields: dict[str, float]


class EventReader:
    """Reads the simulated samples of a source or, with `collisions`, its collision data.

    `variations` holds one for each varied sample; the key None stands for labelled files.
    A control `region` is a selection in place of the analysis's. Unless `checked`, an infinite
    feature is undefined, and no error tells of it.
    """

    def __init__(
        self,
        source: Source,
        keyed: bool,
        collisions: bool = False,
        variations: Mapping[str | None, Variation] | None = None,
        region: str | None = None,
        cut_flow: bool = False,
        checked: bool = True,
        as_stored: bool = False,
    ) -> None:
        self._source, self._analysis, self._region = source, source.analysis, region
        self._collisions, self._variations = collisions, variations
        self.has_id = bool(source.analysis.id)
        samples = source.analysis.samples
        names = [name for name, sample in samples.items() if (sample.role == "data") == collisions]
        self.names = tuple(names) if samples else CLASS_NAMES
        self._readers = {
            number: BlockReader(
                item,
                source.analysis,
                labelled=True,
                keyed=keyed,
                variation=(variations or {}).get(item.sample),
                region=region,
                vetoes=source.vetoes,
                cut_flow=cut_flow,
                checked=checked,
                as_stored=as_stored,
            )
            for number, item in enumerate(source.inputs)
            if item.sample in names or not samples
        }

    def parts(self, into: np.ndarray | None = None) -> Iterator[Events]:
        """The events block by block. `into` takes the features of all rows, if given."""
        for block, events in self._blocks(into):
            yield events if block.passed.all() else events[block.passed]

    def values(self, texts: Sequence[str], as_stored: bool = False) -> dict[str, np.ndarray]:
        """Further expressions of the same rows, taken like features or else `as_stored`."""
        if not texts:
            return {}
        source = self._source.changed(features=list(texts), decorrelate=None)
        reader = EventReader(
            source, False, self._collisions, self._variations, self._region, as_stored=as_stored
        )
        columns = np.vstack([part.features for part in reader.parts()]).T
        return dict(zip(texts, map(np.ascontiguousarray, columns), strict=True))

    def _blocks(self, into: np.ndarray | None = None) -> Iterator[tuple[Block, Events]]:
        end = 0
        for number, reader in self._readers.items():
            start = end
            for block in reader.blocks(None if into is None else into[start:]):
                yield block, self._events(block, number, start)
                end = max(end, start + int(block.numbers.max(initial=-1)) + 1)

    def read(self, spill_to: Path | None = None) -> Events:
        """All events, in the order of the input. With `spill_to`, that file holds the features."""
        features, parts = self._in_memory() if spill_to is None else self._on_disk(spill_to)
        events = Events.joined(parts)
        if features is not None:
            events = replace(events, features=features)
        check_duplicates(self._source, events)
        return events

    def _in_memory(self) -> tuple[np.ndarray | None, list[Events]]:
        """Where their number is known, the features are filled in place and never held twice."""
        width, known, count, parts = len(self._analysis.features), self._known_count(), 0, []
        check_memory(known, width, self._source.name)
        features = np.empty((known, width), np.float32, order="F") if known else None
        for part in self.parts(features):
            parts.append(part.without_features() if known else part)
            check_memory(count := count + len(part), width, self._source.name)
        return features, parts

    def _on_disk(self, path: Path) -> tuple[np.ndarray, list[Events]]:
        features, parts = DiskRows(path, len(self._analysis.features)), []
        for part in self.parts():
            features.append(part.features)
            parts.append(part.without_features())
        return cast(np.ndarray, features), parts

    def cut_flow(self, factors: np.ndarray) -> list[Step]:
        """Before the selection, and after each of its conditions. The reader needs `cut_flow`."""
        conditions = next(iter(self._readers.values())).conditions
        cuts = ["before the selection", *(condition.text for condition in conditions)]
        counts, sums = np.zeros((2, len(cuts), len(self.names)))
        for block, events in self._blocks():
            weights = np.nan_to_num(events.scaled(factors).weights, posinf=0, neginf=0)
            for step in range(len(cuts)):
                rows = block.cuts_passed >= step
                counts[step] += np.bincount(events.samples[rows], None, len(self.names))
                sums[step] += np.bincount(events.samples[rows], weights[rows], len(self.names))
        return [
            Step(
                cut,
                dict(zip(self.names, map(int, count), strict=True)),
                dict(zip(self.names, total.tolist(), strict=True)),
            )
            for cut, count, total in zip(cuts, counts, sums, strict=True)
        ]

    def _known_count(self) -> int:
        """The number of events if the files state it and all are kept, or else 0."""
        selects = [
            self._region,
            self._analysis.select,
            *(s.select for s in self._analysis.samples.values()),
        ]
        items = [reader.item for reader in self._readers.values()]
        rows = [None if item.kaggle_set or item.blind else item.table.rows for item in items]
        return 0 if any(selects) or None in rows else sum(filter(None, rows))

    def _events(self, block: Block, number: int, start: int) -> Events:
        weights, reader = block.weights, self._readers[number]
        if (name := reader.item.sample) is None:
            labels = self._labels(block, reader.item.table)
            samples = labels.astype(np.int16)
        else:
            sample = self._analysis.samples[name]
            labels = np.full(len(weights), sample.role == "signal")
            samples, weights = (
                np.full(len(weights), self.names.index(name), np.int16),
                weights * sample.scale,
            )
        rows = start + block.numbers
        return Events(
            block.features, labels, weights, samples,
            ids=block.keys if block.ids else rows, keys=block.keys, rows=rows, marks=block.marks,
            inputs=np.full(len(rows), number, np.int32), entries=block.rows,
            totals=np.bincount(labels, np.nan_to_num(weights), 2), sample_names=self.names,
            identified=bool(block.ids) and self._analysis.has_candidates, variable=block.variable,
        )  # fmt: skip

    def _labels(self, block: Block, table: Table) -> np.ndarray:
        assert block.labels is not None
        signal, column = self._analysis.signal, self._analysis.label or ""
        classes = classes_of(block.labels, signal)
        if (invalid := (classes == NO_CLASS) & block.passed).any():
            row = int(invalid.argmax())
            expected = (
                "a class"
                if signal
                else "s or b, or 1 or 0 (or name the signal's value with --signal)"
            )
            raise table.bad_cell(block.rows[row], column, block.labels[row], expected)
        return classes == 1


def classes_of(labels: np.ndarray, signal: str | None) -> np.ndarray:
    """For each label's text: 1 for signal, 0 for background, or `NO_CLASS`."""
    texts, codes = _distinct(labels)
    if signal:
        classes = [text == normal_text(signal) if text else NO_CLASS for text in texts]
    else:
        classes = [_SPELLINGS.get(text, NO_CLASS) for text in texts]
    return np.array(classes, np.int8)[codes]


def _distinct(labels: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct texts and each row's place among them. With two, that needs no sorting."""
    if len(labels):
        others = labels != labels[0]
        if (labels[others] == (second := labels[others.argmax()])).all():
            return [labels[0], second], others.astype(np.intp)
    texts, codes = np.unique(labels, return_inverse=True)
    return texts.tolist(), codes


def untrained(analysis: Analysis) -> list[str]:
    """The signals and backgrounds that are kept out of training."""
    return [name for name, s in analysis.samples.items() if not s.train and s.role != "data"]


def trained_part(events: Events, source: Source) -> Events:
    """What members learn from: the events and weights of an analysis without its `untrained`."""
    left_out = untrained(source.analysis)
    trained = events.without_samples(left_out)
    for label, side in enumerate(CLASS_NAMES):
        if trained.weights[trained.labels == label].sum() <= 0:
            own = [repr(name) for name in left_out if source.analysis.samples[name].role == side]
            raise InputError(
                f"With train = false on {listed(own)}, no {side} with a positive yield is left to "
                f"train on. Train on at least one {side} sample."
            )
    return trained.scaled(class_factors(source, trained))


def check_classes(events: Events, source: Source) -> None:
    """Both classes, and every sample, must be there with a positive yield."""
    analysis, name = source.analysis, source.name
    sets = {item.kaggle_set for item in source.inputs} - {None, "all"}
    within = (f" in the {listed(sets)} set" if sets else "") + (
        " after the selection" if analysis.select else ""
    )
    if not len(events):
        raise InputError(
            f"{name} has no events{within}. Check the file, its suffix and the selection."
        )
    for label, side in enumerate(CLASS_NAMES):
        own = events.labels == label
        if not own.any():
            where = (
                f"the column {analysis.label!r} and --signal"
                if analysis.label
                else "the samples' roles"
            )
            raise InputError(
                f"{name} has one class only: there is no {side}{within}. Check {where}."
            )
        if events.weights[own].sum() <= 0:
            raise InputError(
                f"{name}: the {side}'s weights add up to {events.weights[own].sum():g}{within}, "
                "but a yield must be positive. Check the weight."
            )
