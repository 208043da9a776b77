"""All that a run has read of its inputs."""

from dataclasses import dataclass

import numpy as np

from sigsift.events import Events
from sigsift.higgsml import layout as higgsml
from sigsift.reading.digests import Checksums, digest_of
from sigsift.reading.input_files import InputFiles
from sigsift.reading.source import Source
from sigsift.reading.store import EventStore
from sigsift.tables.identity import is_sampled

VALIDATION = "validation"


@dataclass(frozen=True)
class Dataset:
    """A store whose weights are physical, and its signal region in memory.

    Attributes
    ----------
    events
        The nominal simulation in the signal region.
    trained
        Those events without the samples that are kept out of training.
    factors
        The factors on the background and the signal, which all weights have already.
    others
        Validation events and Kaggle sets, by name.
    validation
        The validation events as they were named, unless they are a data frame.
    """

    store: EventStore
    files: InputFiles
    events: Events
    trained: Events
    factors: np.ndarray
    others: dict[str, Events]
    validation: str | list[str] | None
    warnings: list[str]

    @property
    def source(self) -> Source:
        """The analysis, with each cross-section folded into its sample's scale, and its tables."""
        return self.store.source

    @property
    def column_digests(self) -> dict[str, str]:
        """A digest of the columns that were read, for each table whose files' checksums are sampled."""
        by_name: dict[str, list[Checksums]] = {}
        for table, pieces in self.store.checksums.items():
            if any(is_sampled(self.files.checksums[str(file)]) for file in table.files):
                by_name.setdefault(table.name, []).extend(pieces)
        return {name: digest_of(pieces) for name, pieces in by_name.items()}

    @property
    def simulated(self) -> bool:
        """Whether toys are among the events that a run is trained or judged on."""
        judged = (self.events, self.others.get(VALIDATION, self.events))
        return any(higgsml.are_toys(events.ids, self.source.analysis.id) for events in judged)
