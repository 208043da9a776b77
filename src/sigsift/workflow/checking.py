"""`check` and `read`: the events as a training would see them, before any training. Both are blind."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sigsift.analysis.plan import Plan
from sigsift.analysis.samples import Sample
from sigsift.analysis.toml_file import is_analysis_file
from sigsift.checks import expressions, suite
from sigsift.checks.collisions import blind_copies
from sigsift.checks.duplicates import check_duplicates, without_duplicates
from sigsift.checks.faults import settled
from sigsift.cleanup import scratch_folder
from sigsift.errors import InputError
from sigsift.expressions.scores import uses_score
from sigsift.higgsml import layout as higgsml
from sigsift.reading.classes import class_factors
from sigsift.reading.completion import completed
from sigsift.reading.source import Source
from sigsift.reading.store import read_store
from sigsift.report.overview import Overview, Yield
from sigsift.runs.manifest import Stated
from sigsift.tasks import progress
from sigsift.tasks.workers import Workers, started
from sigsift.workflow.options import Options, describe, read_stated
from sigsift.workflow.reading import Past

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_UNLABELLED = "events"


def check(data: Any, validation: Any = None, jobs: int | None = -1, **options: Any) -> Overview:
    """Do all that `train` does before it trains, or that `fit` does before it fits.

    Parameters
    ----------
    data, validation, jobs, **options
        As `train` takes them, except `unblind`.

    Returns
    -------
    Overview
        The yields by region and sample, the cut flow, what each pattern matched, and the warnings.

    Raises
    ------
    InputError
        If `train` or `fit` would refuse the input.
    """
    from sigsift.workflow.preparing import prepare

    _refuse_unblinding("check", options)
    with scratch_folder() as scratch, progress.visible(), started(jobs) as workers:
        if is_analysis_file(data) and _is_a_fit_alone(stated := read_stated(data)[0], options):
            return _check_fit_alone(stated, options.get("allow") or (), scratch, workers)
        prepared = prepare(data, options, validation, scratch, workers, command="check")
        return Overview.of(prepared.dataset)


def _is_a_fit_alone(stated: Stated, options: Options) -> bool:
    """Tell whether an analysis has histograms, or a fit of other variables and nothing to train on."""
    analysis = stated.analysis
    if analysis.histograms:
        return True
    if analysis.fit is None or uses_score(analysis.fit) or "model" in stated.keys:
        return False
    return not (analysis.features or analysis.slots or options.get("features"))


def _check_fit_alone(stated: Stated, allow: Any, scratch: Path, workers: Workers) -> Overview:
    from sigsift.histograms.filled_elsewhere import FilledElsewhere
    from sigsift.workflow.fit_inputs import checked_for_fit, read_unscored

    analysis = checked_for_fit(stated.analysis.allowing(allow), stated.path)
    overview = Overview({}, {}, [], [], [], simulated=False, warnings=[])
    if of_events := analysis.without_histograms():
        dataset = read_unscored(
            of_events, stated.settings, Past(stated), scratch, workers, cut_flow=True
        )
        overview = Overview.of(dataset)
    if not analysis.histograms:
        return overview
    filled = FilledElsewhere(analysis, unblind=False)
    channels = {
        channel: {name: Yield(0, total, error) for name, (total, error) in yields.items()}
        for channel, yields in filled.yields().items()
    }
    roles: dict[str, str] = {name: sample.role for name, sample in filled.analysis.samples.items()}
    return overview.with_histograms(roles, channels, filled.warnings)


def read(data: Any, **options: Any) -> "pd.DataFrame":
    """Return the selected events as a data frame: each feature in order, then `sample` and `weight`.

    `data` and `options` are those of `train`, but no label is needed. Undefined values are NaN,
    and each weight includes its sample's cross-section and luminosity. These are the events of the
    signal region alone, so collision data are left out.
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
