"""What `assess` needs of a run's events, and must rebuild for one of format 1."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from sigsift.errors import InputError, listed
from sigsift.learning.trained_folds import TrainedFolds
from sigsift.reading.classes import class_factors
from sigsift.reading.dataset import VALIDATION
from sigsift.reading.input_files import InputFiles
from sigsift.reading.opening import open_inputs
from sigsift.reading.parts import LABELS, REGIONS, WEIGHTS
from sigsift.reading.source import Source
from sigsift.runs import contents, tables
from sigsift.runs import folder as files
from sigsift.runs.folder import RunFolder
from sigsift.runs.normalisation import recorded_factors
from sigsift.scoring.labelled import read_nominal
from sigsift.scoring.scored_rows import FOLDS, IDS, OUTPUTS, SAMPLES, SIGNATURES, ScoredRows
from sigsift.scoring.tables import NOMINAL, Reading
from sigsift.stats.weights import weight_bands
from sigsift.storage import objects


def trained_folds(run: RunFolder, given: Source, scratch: Path) -> TrainedFolds:
    """Return the folds of a run's training events.

    Format 1 didn't keep them. Its events are dealt out again, from the run's own files or else
    from the `given` ones.
    """
    if run.manifest().format_version > 1:
        stored: TrainedFolds = objects.load(run / files.FOLDS)
        return stored
    manifest = run.located()
    analysis, split = manifest.analysis, manifest.split
    named = [item for item in given.inputs if item.sample in (None, *analysis.samples)]
    for is_own in (True, False):
        with suppress(InputError):
            source = Source(analysis, open_inputs(analysis) if is_own else named).training_set()[0]
            store, events = read_nominal(source, split.routes, scratch, on_disk=True)
            events = events.scaled(recorded_factors(class_factors(store, events), events, run))
            checksums = InputFiles.of(source.inputs).checksums.values()
            if manifest.has_events(events.digest(), checksums):
                folds = split.assign(weight_bands(events.weights, events.samples), events.keys)
                return TrainedFolds(split, events.ids, events.marks, folds, bool(analysis.id))
    raise InputError(
        "A run of format 1 doesn't record its folds, so assess needs the very events that it was "
        f"trained on ({listed(manifest.inputs, 3) or 'a data frame'}). Restore them, or name them "
        "as DATA."
    )


def validation_rows(run: RunFolder) -> ScoredRows:
    """Return a run's scored validation events. Format 1 kept only their probability of signal."""
    if tables.has_tables(run):
        return tables.load_tables(run).load(Reading(VALIDATION))
    assessment = contents.assessment(run)
    events, count = assessment.events, len(assessment.ids)
    arrays = {
        IDS: assessment.ids,
        SAMPLES: events.samples,
        LABELS: events.labels,
        WEIGHTS: events.weights,
        FOLDS: np.full((count, 1), -1, np.int16),
        SIGNATURES: np.zeros(count, np.uint64),
        OUTPUTS: np.column_stack([1 - events.scores, events.scores]),
        REGIONS: np.ones((count, 1), bool),
    }
    return ScoredRows.of(arrays, [NOMINAL.region])
