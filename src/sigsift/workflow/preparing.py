"""All that comes before the training, which `check` does too."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator, is_classifier

from sigsift.analysis.settings import Settings
from sigsift.checks.request import checked_search
from sigsift.errors import InputError
from sigsift.federation.streaming import check_streamable
from sigsift.learning import presets
from sigsift.learning.members import Problem
from sigsift.reading.completion import completed
from sigsift.reading.dataset import Dataset
from sigsift.reading.source import Source
from sigsift.runs.folder import RunFolder
from sigsift.runs.manifest import Identity, Manifest
from sigsift.scoring.learned import Learned
from sigsift.storage import objects
from sigsift.tasks.workers import Workers
from sigsift.workflow import stages
from sigsift.workflow.options import Options, describe
from sigsift.workflow.reading import Past


@dataclass(frozen=True)
class Prepared:
    """A training that is ready to start."""

    dataset: Dataset
    problem: Problem
    manifest: Manifest


def prepare(
    data: Any,
    options: Options,
    validation: Any,
    scratch: Path,
    workers: Workers,
    resumed: RunFolder | None = None,
    command: str = "train",
) -> Prepared:
    """Check the options, then the model, and only then read the events.

    `resumed` is the folder of a run that was started before.
    """
    started = resumed.manifest() if resumed else None
    custom = None if isinstance(options.get("model"), str) else options.get("model")
    request = describe(command, data, options if custom is None else {**options, "model": None})
    source = request.source
    source = completed(source.changed(language=started.analysis.language) if started else source)
    settings = _filled(request.settings, source, custom, validation is not None)
    source = replace(source, analysis=checked_search(source.analysis, settings))
    estimator = presets.build(settings, source.analysis) if custom is None else custom
    if settings.stream:
        check_streamable(estimator)

    plan = replace(stages.plan(source, settings), cut_flow=command == "check")
    past = Past(request.stated, resumed)
    dataset = stages.read(plan, source, validation, scratch, workers, past)
    folds_by_event = started is None or started.identity.folds_by_event
    problem, classes = stages.pose(dataset, settings, estimator, folds_by_event)
    if validation is not None:
        Learned.of([], problem, dataset, classes).leak_warnings(dataset)  # which may refuse them
    identity = Identity(
        settings=settings.as_typed(),
        events=dataset.events.digest(),
        validated=validation is not None,
        most_loaded=problem.most_loaded,
        folds_by_event=folds_by_event,
        classes=classes,
    )
    return Prepared(dataset, problem, Manifest.of(dataset, identity, request.stated))


def _filled(
    settings: Settings, source: Source, custom: BaseEstimator | None, has_validation: bool
) -> Settings:
    if custom is not None:
        if not hasattr(custom, "get_params") or not is_classifier(custom) or settings.parameters:
            raise InputError(
                "model must be a preset's name, or a scikit-learn classifier with its own parameters set."
            )
        objects.dumps(custom)
        settings = settings.changed(model=" ".join(custom.__repr__(N_CHAR_MAX=100_000).split()))
    if settings.folds == 1 and not has_validation:
        raise InputError(
            "With --folds 1 no event is held out. Add --validation DATA, or use at least 2 folds."
        )
    folds, repeats = presets.default_bag(settings.model)
    return settings.changed(
        folds=settings.folds or folds,
        repeats=settings.repeats or (1 if settings.folds == 1 else repeats),
        split=settings.split
        or ("stratified" if source.is_higgsml and not source.analysis.decorrelate else "event-id"),
    )
