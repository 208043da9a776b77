"""Labelled events without regions or variations: to study a model with, or to judge a run by."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from sigsift.analysis.plan import Plan
from sigsift.checks.duplicates import check_duplicates, without_duplicates
from sigsift.cleanup import scratch_folder
from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.higgsml import layout as higgsml
from sigsift.reading.classes import check_classes, class_factors
from sigsift.reading.source import Source
from sigsift.reading.store import EventStore, read_store
from sigsift.stats.weights import scale_factors
from sigsift.tasks.workers import Workers

logger = logging.getLogger(__name__)

_ONE_CORE = Workers(1)


def read_nominal(
    source: Source, keyed: bool, scratch: Path, workers: Workers = _ONE_CORE, on_disk: bool = False
) -> tuple[EventStore, Events]:
    """Return the store of a source's simulation, and its signal region without class factors.

    Features that are `on_disk` stay in `scratch`.
    """
    simulated = replace(source, inputs=[i for i in source.inputs if not source.is_collisions(i)])
    plan = Plan(source.analysis, keyed, streamed=on_disk)
    store = read_store(plan, simulated, scratch, workers)
    store = store.normalised(simulated.scaled(store.sums[None]))
    store = without_duplicates(store)
    events = store.signal_region()
    check_duplicates(simulated, events)
    return store, events


def read_events(source: Source, keyed: bool = False) -> Events:
    """Return the simulated events that pass the selection, with their physical weights."""
    with scratch_folder() as scratch:
        store, events = read_nominal(source, keyed, scratch)
    check_classes(events, source)
    return events.scaled(class_factors(store, events))


def read_like_run(
    source: Source, keyed: bool, yields: dict[str, float] | None, workers: Workers = _ONE_CORE
) -> Events:
    """Return labelled events to judge a run by, each sample scaled to its yield there if given."""
    analysis, first = source.analysis, source.inputs[0]
    if not (analysis.samples or analysis.label):
        raise InputError(
            "The run has samples, so give an analysis.toml that lists the files of each."
        )
    if source.is_higgsml:
        weight = higgsml.weight_for(analysis.weight, first.table, first.kaggle_set)
        source = source.changed(weight=weight)
    with scratch_folder() as scratch:
        events = read_nominal(source, keyed, scratch, workers)[1]
    if yields is None or not analysis.samples:
        check_classes(events, source)
    return events if yields is None else _scaled_to(yields, events, source)


def _scaled_to(yields: dict[str, float], events: Events, source: Source) -> Events:
    found = events.yields
    if missing := [name for name in yields if yields[name] and not found.get(name)]:
        raise InputError(
            f"{source.name} has no events of the run's sample {listed(missing)}. Add it, or "
            "evaluate with --no-rescale."
        )
    check_classes(events, source)
    if unknown := [name for name in found if name not in yields]:
        raise InputError(
            f"The run has no yield for the sample {listed(unknown)}. Remove it, or evaluate with "
            "--no-rescale."
        )
    wanted = np.array([yields[name] for name in found])
    factors = scale_factors(events.weights, events.samples, wanted)
    logger.info(
        "Scaled %s to the run's yields: %s.",
        source.name + "".join({f":{item.kaggle_set}" for item in source.inputs if item.kaggle_set}),
        ", ".join(f"{name} x {factor:.6g}" for name, factor in zip(found, factors, strict=True)),
    )
    places = np.array([list(yields).index(name) for name in found], np.int16)
    weights = events.weights * factors[events.samples]
    return replace(
        events, weights=weights, samples=places[events.samples], sample_names=tuple(yields)
    )
