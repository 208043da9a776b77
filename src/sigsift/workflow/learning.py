"""The learn stage: from events to members and their folds. It is the only costly one."""

import logging
import shutil
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from sigsift.analysis.limits import most_loaded
from sigsift.analysis.settings import Settings
from sigsift.ensembles.members import Member, Problem, fit_member, set_up
from sigsift.ensembles.seen import Seen
from sigsift.ensembles.trained_folds import TrainedFolds
from sigsift.errors import InputError
from sigsift.events import Events
from sigsift.federation.streaming import check_streamable
from sigsift.folds import Split
from sigsift.reading.completion import completed
from sigsift.reading.reader import untrained
from sigsift.reading.source import Source
from sigsift.runs.contents import Learned
from sigsift.runs.folder import CHECKPOINTS, RunFolder
from sigsift.runs.manifest import Identity, Manifest, split_of
from sigsift.scoring.classes import Classes
from sigsift.scoring.tables import VALIDATION
from sigsift.storage import objects
from sigsift.tasks import progress
from sigsift.tasks.runners import Runner
from sigsift.workflow import presets, searches
from sigsift.workflow.classes import check_all_are_learned, classes_of
from sigsift.workflow.dataset import Dataset, read_dataset
from sigsift.workflow.inspecting import inspect_any
from sigsift.workflow.options import Options, describe

logger = logging.getLogger(__name__)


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
    resumed: RunFolder | None = None,
    command: str = "train",
) -> Prepared:
    """Check the options, then the model, and only then read the events.

    `resumed` is the folder of a run that was started before.
    """
    started = resumed.manifest() if resumed else None
    custom = None if isinstance(options.get("model"), str) else options.get("model")
    if started:
        options = {**options, "language": started.analysis.language}
    request = describe(command, data, options if custom is None else {**options, "model": None})
    source = completed(request.source)
    settings = _filled(request.settings, source, custom, validation is not None)
    source = replace(source, analysis=searches.checked(source.analysis, settings))
    estimator = presets.build(settings, source.analysis) if custom is None else custom
    if settings.stream:
        check_streamable(estimator)

    dataset = read_dataset(
        source, settings, validation, scratch, stated=request.stated, earlier=resumed
    )
    events, split = dataset.trained, split_of(settings)
    classes, numbers = classes_of(settings, source.analysis, events)
    identity = Identity(
        settings=settings.as_typed(),
        events=dataset.events.digest(),
        validated=validation is not None,
        most_loaded=most_loaded(*events.features.shape) if settings.stream else None,
        folds_by_event=started is None or started.identity.folds_by_event,
        classes=classes,
    )
    _check_folds(events, split)
    problem = set_up(
        estimator, events.features, numbers, events.weights, split,
        strata=events.samples, keys=events.keys, classes=len(classes.names),
        groups=events.ids if source.analysis.id and identity.folds_by_event else None,
        score_own=not split.routes and validation is None, most_loaded=identity.most_loaded,
    )  # fmt: skip
    check_all_are_learned(problem, classes)
    searches.check_variable(events, source.analysis)
    if source.analysis.parameters:
        problem = searches.scanned(problem, events, source.analysis)
    if settings.robust_to:
        problem, of_signal = searches.with_slopes(problem, dataset, settings.robust_to)
        identity = identity.changed(classes=replace(classes, slopes_of_signal=of_signal))
    return Prepared(dataset, problem, dataset.manifest(identity, request.stated))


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


def _check_folds(events: Events, split: Split) -> None:
    numbers = events.ids if events.identified else events.rows
    for label, name in enumerate(("background", "signal")):
        if (count := len(np.unique(numbers[events.labels == label]))) < split.folds:
            raise InputError(
                f"There are {count} {name} events, too few for {split.folds} folds. Use more events or fewer folds."
            )


def learn(problem: Problem, numbers: range, runner: Runner, folder: RunFolder) -> None:
    """Train those of these members that the folder lacks, and save each at once."""
    missing = [number for number in numbers if not folder.member_path(number).exists()]
    total, model = problem.split.members, folder.manifest().settings.model
    if not missing:
        logger.info(
            "No member is left to train%s.", " in this shard" if len(numbers) < total else ""
        )
        return
    logger.info("Training %d of the %d members of %s.", len(missing), total, model)
    kept = (folder / CHECKPOINTS).resolve()
    kept.mkdir(exist_ok=True)
    results = runner(fit_member, replace(problem, checkpoints=kept), missing)
    with progress.bar("Training"), closing(results):
        for index, member in results:
            objects.save(folder.member_path(missing[index]), member)
            shutil.rmtree(kept / str(missing[index]), ignore_errors=True)


def summarise(
    members: list[Member], problem: Problem, dataset: Dataset, classes: Classes
) -> Learned:
    """All that later stages need to know of a training, once every member is there."""
    events, split = dataset.trained, problem.split
    validation = dataset.others.get(VALIDATION)
    if validation is not None:
        validation = validation.without_samples(untrained(dataset.source.analysis))
    has_id = bool(dataset.source.analysis.id)
    return Learned(
        members,
        TrainedFolds(split, events.ids, events.marks, problem.folds, has_id),
        Seen.of_features(
            events.features, events.marks, events.keys if split.routes else events.ids
        ),
        inspect_any(members, problem, events, validation, dataset.source.analysis, classes),
        classes,
    )
