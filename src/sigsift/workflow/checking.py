"""`check` and `read`: the events as a training would see them, before any training. Both are blind."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sigsift.analysis.plan import Plan
from sigsift.analysis.samples import Sample
from sigsift.checks import expressions, suite
from sigsift.checks.collisions import blind_copies
from sigsift.checks.duplicates import check_duplicates, without_duplicates
from sigsift.checks.faults import settled
from sigsift.cleanup import scratch_folder
from sigsift.errors import InputError
from sigsift.higgsml import layout as higgsml
from sigsift.reading.classes import class_factors
from sigsift.reading.completion import completed
from sigsift.reading.source import Source
from sigsift.reading.store import read_store
from sigsift.report.overview import Overview
from sigsift.tasks import progress
from sigsift.tasks.workers import Workers, started
from sigsift.workflow.options import Options, describe

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_UNLABELLED = "events"


def check(data: Any, validation: Any = None, jobs: int | None = -1, **options: Any) -> Overview:
    """Do all that `train` does before it trains."""
    from sigsift.workflow.preparing import prepare

    _refuse_unblinding("check", options)
    with scratch_folder() as scratch, progress.visible(), started(jobs) as workers:
        prepared = prepare(data, options, validation, scratch, workers, command="check")
        return Overview.of(prepared.dataset)


def read(data: Any, **options: Any) -> "pd.DataFrame":
    """The selected events as a data frame: each feature in order, then `sample` and `weight`.

    `data` and `options` are those of `train`, but no label is needed. Undefined values are NaN,
    and the weights are normalised. Collision data are left out, since these events are the
    signal region.
    """
    import pandas as pd

    _refuse_unblinding("read", options)
    source = describe("read", data, options | {"model": None}).source
    is_labelled = _is_labelled(source)
    source = completed(source).training_set()[0] if is_labelled else completed(_one_sample(source))
    if len(source.analysis.data_samples) == len(source.analysis.samples) > 0:
        raise InputError(
            "The analysis has only collision data, which are blind. Add a simulated sample."
        )
    warnings = settled(expressions.expression_warnings(source), source.analysis.allow)
    with scratch_folder() as scratch:
        plan, watchers = Plan(source.analysis), suite.WATCHERS
        store = read_store(plan, source, scratch, Workers(), (), watchers)
        store = store.normalised(source.scaled(store.sums[None]))
        warnings += suite.of_values(store)
        events = without_duplicates(store).signal_region()
        check_duplicates(source, events)
        warnings += blind_copies(store, events)
    for warning in warnings:
        logger.warning("%s", warning)
    events = events.scaled(class_factors(store, events))
    # In backticks, such a name is still an expression for its column.
    names = [
        f"`{text}`" if text in ("sample", "weight") else text for text in source.analysis.features
    ]
    frame = pd.DataFrame(events.features, columns=names)
    frame["sample"] = np.array(events.sample_names, object)[events.samples]
    frame["weight"] = events.weights
    return frame


def _refuse_unblinding(command: str, options: Options) -> None:
    if options.get("unblind"):
        raise InputError(
            f"{command} is always blind. Unblind a finished run with `sigsift assess`."
        )


def _is_labelled(source: Source) -> bool:
    analysis = source.analysis
    has_own = source.is_higgsml and source.inputs[0].table.find("Label")
    return bool(analysis.samples or analysis.label or has_own)


def _one_sample(source: Source) -> Source:
    """Files without a label, as one sample whose weights stay as they are."""
    analysis = source.analysis
    if analysis.yields:
        raise InputError("`yields` are those of signal and background, so they need a `label`.")
    if source.is_higgsml:
        analysis = higgsml.with_defaults(analysis, source.inputs[0].table)
    sample = Sample(files=[source.name], role="background")
    return Source(
        analysis.changed(label=None, samples={_UNLABELLED: sample}),
        [replace(item, sample=_UNLABELLED) for item in source.inputs],
    )
