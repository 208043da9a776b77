"""Read labelled events from a source, and refuse what can't be trained on."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from sigsift.analysis.limits import check_memory
from sigsift.analysis.schema import CLASS_NAMES, Variation
from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.higgsml import layout as higgsml
from sigsift.reading.blocks import Block, BlockReader
from sigsift.reading.duplicates import Origins, check_duplicates
from sigsift.reading.source import Source
from sigsift.stats.fingerprints import fingerprints
from sigsift.stats.weights import scale_factors
from sigsift.tables.base import Table, normal_text

_SPELLINGS = dict.fromkeys(("1", "s", "sig", "signal"), True) | dict.fromkeys(
    ("0", "-1", "b", "bg", "bkg", "background"), False
)


def read_events(source: Source, keyed: bool = False) -> Events:
    """The simulated events that pass the selection, with their physical weights."""
    reader = EventReader(source, keyed)
    events = reader.read()
    check_classes(events, source)
    return events.scaled(reader.class_factors(events))


class EventReader:
    """Reads the simulated samples of a source or, with `collisions`, its collision data.

    `variations` holds one for each varied sample; the key None stands for labelled files.
    A control `region` is a selection in place of the analysis's.
    """

    def __init__(
        self,
        source: Source,
        keyed: bool,
        collisions: bool = False,
        variations: Mapping[str | None, Variation] | None = None,
        region: str | None = None,
    ) -> None:
        self._source, self._analysis, self._region = source, source.analysis, region
        samples = source.analysis.samples
        names = [name for name, sample in samples.items() if (sample.role == "data") == collisions]
        self.names = tuple(names) if samples else CLASS_NAMES
        self._readers = [
            BlockReader(
                item,
                source.analysis,
                labelled=True,
                keyed=keyed,
                variation=(variations or {}).get(item.sample),
                region=region,
            )
            for item in source.inputs
            if item.sample in names or not samples
        ]
        self._totals = np.zeros(2)  # of each class before the selection
        self._starts: list[int] = []  # of each reader's rows

    def parts(self, into: np.ndarray | None = None) -> Iterator[Events]:
        """The events block by block. `into` takes the features of all rows, if given."""
        start, self._starts, self._totals = 0, [], np.zeros(2)
        for reader in self._readers:
            self._starts.append(end := start)
            for block in reader.blocks(None if into is None else into[start:]):
                yield self._events(block, reader, start)
                end = max(end, start + int(block.rows.max(initial=-1)) + 1)
            start = end

    def read(self) -> Events:
        """All events, in the order of the input."""
        width, known, count, parts = len(self._analysis.features), self._known_count(), 0, []
        check_memory(known, width, self._source.name)
        features = np.empty((known, width), np.float32, order="F")
        for part in self.parts(features if known else None):
            # Filled in place, the features are never held twice.
            parts.append(part.without_features() if known else part)
            check_memory(count := count + len(part), width, self._source.name)
        if not parts:
            raise InputError(
                f"{self._source.name} has no events. Check that it was written in full."
            )
        events = Events.joined(parts)
        events = replace(events, features=features) if known else events
        self.check_duplicates(events, fingerprints(events.features))
        return events

    def _known_count(self) -> int:
        """The number of events if the files state it and all are kept, or else 0."""
        selects = [
            self._region,
            self._analysis.select,
            *(s.select for s in self._analysis.samples.values()),
        ]
        rows = [None if r.item.kaggle_set else r.item.table.rows for r in self._readers]
        return 0 if any(selects) or None in rows else sum(filter(None, rows))

    def class_factors(self, events: Events) -> np.ndarray:
        """What scales background and signal to their yields. HiggsML's hold before any selection."""
        if self._analysis.yields:
            return scale_factors(
                events.weights, events.labels, np.array(self._analysis.yields[::-1])
            )
        if self._source.is_higgsml and self._source.is_weighted:
            wanted = np.array([higgsml.BACKGROUND_YIELD, higgsml.SIGNAL_YIELD])
            return scale_factors(self._totals, np.arange(2), wanted)
        return np.ones(2)

    def _events(self, block: Block, reader: BlockReader, start: int) -> Events:
        weights = block.weights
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
        self._totals += np.bincount(labels, np.nan_to_num(weights), 2)
        rows = start + block.rows
        ids = block.keys if block.ids else rows
        identified = bool(block.ids) and self._analysis.has_candidates
        events = Events(
            block.features, labels, weights, samples, ids, block.keys, rows, self.names, identified
        )
        return events if block.passed.all() else events[block.passed]

    def _labels(self, block: Block, table: Table) -> np.ndarray:
        assert block.labels is not None
        signal, column = self._analysis.signal, self._analysis.label or ""
        texts, codes = _distinct(block.labels)
        valid = np.array([text != "" if signal else text in _SPELLINGS for text in texts], bool)
        for row in np.flatnonzero(~valid[codes] & block.passed)[:1]:
            expected = (
                "a class"
                if signal
                else "s or b, or 1 or 0 (or name the signal's value with --signal)"
            )
            raise table.bad_cell(block.rows[row], column, block.labels[row], expected)
        is_signal = [
            text == normal_text(signal) if signal else _SPELLINGS.get(text, False) for text in texts
        ]
        return np.array(is_signal, bool)[codes]

    def check_duplicates(self, events: Events, marks: np.ndarray) -> None:
        """Refuse events that were read twice. `marks` are the fingerprints of their features."""
        check_duplicates(self._source, events, marks, self.origins(events))

    def origins(self, events: Events) -> Origins:
        """Where each of the events that were last read stands."""
        numbers = np.searchsorted(self._starts, events.rows, "right") - 1
        entries = events.rows - np.array(self._starts, np.int64)[numbers]
        return Origins([reader.item for reader in self._readers], numbers, entries)


def _distinct(labels: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct texts and each row's place among them. With two, that needs no sorting."""
    if len(labels):
        others = labels != labels[0]
        if (labels[others] == (second := labels[others.argmax()])).all():
            return [labels[0], second], others.astype(np.intp)
    texts, codes = np.unique(labels, return_inverse=True)
    return texts.tolist(), codes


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
