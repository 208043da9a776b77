"""Signal and background as wholes: their normalisation, and what of them is trained on."""

import numpy as np

from sigsift.analysis.samples import CLASS_NAMES
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.higgsml import layout as higgsml
from sigsift.reading.source import Source
from sigsift.reading.store import EventStore
from sigsift.stats.candidates import shared_weights
from sigsift.stats.weights import scale_factors


def class_factors(store: EventStore, events: Events) -> np.ndarray:
    """Return what scales the background and the signal of a store to their yields.

    `events` are its signal region, to which stated yields refer. HiggsML's hold before any selection.
    """
    analysis = store.source.analysis
    if store.source.is_higgsml and analysis.is_weighted and not analysis.yields:
        return higgsml.class_factors(totals=store.flow()[1][0])
    return _to_stated_yields(analysis, events)


def _to_stated_yields(analysis: Analysis, events: Events) -> np.ndarray:
    if not analysis.yields:
        return np.ones(2)
    weights = shared_weights(events.weights, events.groups)
    return scale_factors(weights, events.labels, np.array(analysis.yields[::-1]))


def untrained(analysis: Analysis) -> list[str]:
    """Return the signals and backgrounds that are kept out of training."""
    return [name for name, s in analysis.samples.items() if not s.train and s.role != "data"]


def trained_part(events: Events, source: Source) -> Events:
    """Return what members learn from: the events and weights of an analysis without its `untrained`."""
    left_out = untrained(source.analysis)
    trained = events.without_samples(left_out)
    for label, side in enumerate(CLASS_NAMES):
        if trained.weights[trained.labels == label].sum() <= 0:
            of_side = [
                repr(name) for name in left_out if source.analysis.samples[name].role == side
            ]
            raise InputError(
                f"With train = false on {listed(of_side)}, no {side} with a positive yield is left to "
                f"train on. Train on at least one {side} sample."
            )
    return trained.scaled(_to_stated_yields(source.analysis, trained))


def check_classes(events: Events, source: Source, needs_signal: bool = True) -> None:
    """Refuse events unless the background, and the signal if it is needed, have a positive yield."""
    analysis, name = source.analysis, source.name
    sets = {item.kaggle_set for item in source.inputs} - {None, "all"}
    within = (f" in the {listed(sets)} set" if sets else "") + (
        " after the selection" if analysis.select else ""
    )
    if not len(events):
        raise InputError(
            f"{name} has no events{within}. Check the file, its suffix and the selection."
        )
    for label, side in enumerate(CLASS_NAMES if needs_signal else CLASS_NAMES[:1]):
        is_of_class = events.labels == label
        if not is_of_class.any():
            where = (
                f"the column {analysis.label!r} and --signal"
                if analysis.label
                else "the samples' roles"
            )
            raise InputError(
                f"{name} has one class only: there is no {side}{within}. Check {where}."
            )
        if events.weights[is_of_class].sum() <= 0:
            raise InputError(
                f"{name}: the {side}'s weights add up to {events.weights[is_of_class].sum():g}{within}, "
                "but a yield must be positive. Check the weight."
            )
