"""The read stage: all that a run needs of its inputs, before anything is trained or written."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sigsift.analysis.plan import Plan
from sigsift.checks import suite
from sigsift.checks.duplicates import without_duplicates
from sigsift.events import Events
from sigsift.reading.blinding import kept_blind
from sigsift.reading.classes import class_factors, trained_part, untrained
from sigsift.reading.dataset import VALIDATION, Dataset
from sigsift.reading.input_files import InputFiles
from sigsift.reading.opening import open_source
from sigsift.reading.source import Source
from sigsift.reading.store import EventStore, read_store
from sigsift.reading.varied import Varied, open_varied
from sigsift.runs.folder import RunFolder
from sigsift.runs.manifest import Lineage, Stated
from sigsift.runs.normalisation import recorded_factors, with_recorded_scales
from sigsift.scoring.labelled import read_like_run, read_nominal
from sigsift.tasks.workers import Workers

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Past:
    """What a reading must respect of the time before it.

    `run` is the one that is resumed or assessed, `lineage` what an assessment inherits from it,
    and `stated` the analysis.toml as it stood before any option.
    """

    stated: Stated | None = None
    run: RunFolder | None = None
    lineage: Lineage | None = None


def read_dataset(
    plan: Plan, source: Source, validation: object, scratch: Path, workers: Workers, past: Past
) -> Dataset:
    """Read a complete source, and the `validation` events if any are named."""
    source, kaggle_sets = source.training_set()
    other = None if validation is None else open_source(validation, source.analysis, True)
    varied = list(open_varied(source))
    sources = filter(None, [source, other, *(variation.source for variation in varied)])
    files = InputFiles.of(item for each in sources for item in each.inputs)

    def blinded(source: Source) -> Source:
        return kept_blind(source, past.lineage.blind if past.lineage else [], files.checksums)

    source = blinded(source)
    varied = [replace(variation, source=blinded(variation.source)) for variation in varied]
    warnings = suite.before_reading(source, varied, plan)
    plan = replace(plan, vetoes=source.vetoes)
    store = read_store(plan, source, scratch, workers, varied, suite.WATCHERS)
    store, varied = _normalised(store, varied, past)
    warnings += suite.of_values(store)
    store = without_duplicates(store, varied)

    source, events = store.source, store.signal_region()
    suite.check_signal_region(store, events)
    factors = _class_factors(store, events, past, workers)
    trained = trained_part(events, source) if untrained(source.analysis) else None
    store, events = store.with_class_factors(factors), events.scaled(factors)
    warnings += suite.after_reading(store, varied, events, trained or events)
    features = f" with {events.features.shape[1]} features" * plan.has_classifier
    logger.info("Read %s events%s from %s.", f"{len(events):,}", features, source.name)

    judged = {name: source.of_set(name) for name in kaggle_sets}
    if other is not None:
        judged[VALIDATION] = blinded(other.blinded_by(source))
        warnings += suite.validation_warnings(other.analysis, source.analysis)
    others = {
        name: read_like_run(its_source, plan.keyed, events.yields, Workers(workers.jobs))
        for name, its_source in judged.items()
    }
    files.check_unchanged()
    return Dataset(
        store, files, events, trained or events, factors, others, _named(validation), warnings
    )


def _normalised(
    store: EventStore, varied: list[Varied], past: Past
) -> tuple[EventStore, list[Varied]]:
    """Fold each cross-section into its sample's scale, nominally and in each variation."""
    sums = store.sums[None]
    source = store.source.scaled(sums)
    if past.run:
        source = replace(source, analysis=with_recorded_scales(source.analysis, past.run))
    stated = past.stated.analysis if past.stated else None
    varied = [
        variation.scaled(source, stated, {**sums, **store.sums[variation.key]})
        for variation in varied
    ]
    return store.normalised(source, varied), varied


def _class_factors(store: EventStore, events: Events, past: Past, workers: Workers) -> np.ndarray:
    """Stated yields are those of the selection that they were stated for."""
    source, factors = store.source, class_factors(store, events)
    if past.lineage and source.analysis.yields:
        analysis = past.lineage.yields_hold_for.applied_to(source.analysis)
        if analysis != source.analysis:
            earlier = Source(analysis, source.inputs)
            factors = class_factors(*read_nominal(earlier, False, store.folder, workers, True))
    return recorded_factors(factors, events, past.run) if past.run else factors


def _named(data: object) -> str | list[str] | None:
    if isinstance(data, list | tuple):
        return list(map(str, data))
    return str(data) if isinstance(data, str | os.PathLike) else None
