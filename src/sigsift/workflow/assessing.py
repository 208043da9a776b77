"""`assess`: the last three stages again, on a finished run's members, into a new run."""

import hashlib
import logging
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from sigsift.analysis.schema import Analysis
from sigsift.analysis.toml_file import is_analysis_file
from sigsift.cleanup import scratch_folder
from sigsift.ensembles.trained_folds import TrainedFolds
from sigsift.errors import InputError, listed
from sigsift.expressions.scores import stored_parts
from sigsift.reading.completion import completed
from sigsift.reading.frames import are_samples
from sigsift.reading.input_files import InputFiles
from sigsift.reading.opening import open_inputs, open_source
from sigsift.reading.reader import EventReader, class_factors
from sigsift.reading.source import Source
from sigsift.runs import contents
from sigsift.runs import folder as files
from sigsift.runs.contents import Learned, StoredTables
from sigsift.runs.folder import RunFolder
from sigsift.runs.format_2 import has_outdated_tables
from sigsift.runs.manifest import FORMAT_VERSION, Lineage, Manifest, Selection, versions
from sigsift.runs.normalisation import recorded_factors
from sigsift.scoring.tables import VALIDATION, Reading, ScoreTable, Scoring
from sigsift.stats.weights import weight_bands
from sigsift.storage.atomic import checksum, needing_room
from sigsift.tasks.runners import Runner
from sigsift.workflow.changed_inputs import are_as_read, changed_inputs
from sigsift.workflow.dataset import (
    check_fit_expressions,
    check_has_yields,
    read_dataset,
    selects_otherwise,
)
from sigsift.workflow.finishing import finish
from sigsift.workflow.model import announce
from sigsift.workflow.options import Options, training_set
from sigsift.workflow.revision import (
    Revision,
    approved_model,
    changed_since_blind,
    check_approved,
    check_needs_no_training,
    revised,
)
from sigsift.workflow.scoring import describe_tables, score

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Scored:
    """A new run as far as its tables. Where the parent's hold, nothing `learned` is loaded."""

    manifest: Manifest
    scoring: Scoring
    tables: Iterable[ScoreTable]
    learned: Learned | None = None


def assess(
    parent: RunFolder,
    output: RunFolder,
    data: Any,
    validation: Any,
    jobs: int | None,
    runner: Runner,
    options: Options,
) -> None:
    """Write the run `output`, which appears whole or not at all."""
    output.check_free(may_continue=False)
    if output.path.resolve().is_relative_to(parent.path.resolve()):
        raise InputError(
            f"{output.path} is inside {parent.path}, which never changes. Name another."
        )
    old = parent.located()
    revision = revised(old, data, options)
    check_has_yields(revision.analysis, revision.settings)
    check_fit_expressions(revision.analysis.fit)
    approved = None
    if revision.settings.unblind:
        check_approved(old, revision, old.identity.validated or validation is not None)
        approved = contents.result(parent)
    if data is None and old.stated and _has_changed(old.stated.path, old.stated.checksum):
        logger.warning(
            "%s has changed since the run, whose own analysis applies. Name that file to use it.",
            old.stated.path,
        )

    with scratch_folder() as scratch, files.appearing_whole(output) as folder:
        lineage = _lineage(parent, old, revision)
        if data is None and validation is None and _tables_hold(parent, old, revision):
            new = _reused(parent, old, revision, lineage)
        else:
            new = _rescored(parent, old, revision, lineage, data, validation, jobs, scratch)
        if revision.settings.unblind and lineage.approved_model:
            changes = changed_since_blind(
                lineage.approved_model, revision, new.manifest.identity.events
            )
            lineage = lineage.changed(changed_since_blind=changes)
        folder.write_manifest(new.manifest.changed(lineage=lineage))
        _copy(parent, folder, [f"{files.MEMBERS}/{path.name}" for path in _members(parent)])
        if new.learned:
            contents.save_learned(folder, new.learned)
        else:
            _copy(parent, folder, [files.FOLDS, files.SEEN, files.INSPECTION])
        contents.save_tables(folder, new.scoring, new.tables)
        del new  # whose events take as much memory as assessing them does
        result = finish(folder, output.name, runner, approved)
    announce(result.metrics)


def _has_changed(name: str, digest: str) -> bool:
    return Path(name).is_file() and checksum(Path(name)) != digest


def _members(folder: RunFolder) -> list[Path]:
    return [folder.member_path(number) for number in range(folder.manifest().split.members)]


def _copy(parent: RunFolder, folder: RunFolder, names: Iterable[str]) -> None:
    for name in names:
        with needing_room(folder / name):
            shutil.copyfile(parent / name, folder / name)


def _lineage(parent: RunFolder, old: Manifest, revision: Revision) -> Lineage:
    earlier = old.lineage
    selection = earlier.yields_hold_for if earlier else Selection.of(old.analysis)
    if revision.analysis.yields != old.analysis.yields:
        selection = Selection.of(revision.analysis)
    checksums = parent.read_json(files.COMPLETE)
    members = "".join(checksums[f"{files.MEMBERS}/{path.name}"] for path in _members(parent))
    edges = {}
    if revision.settings.unblind and not (old.analysis.fit or revision.analysis.fit):
        from sigsift.workflow.workspaces import export_edges  # which imports Numba

        edges = export_edges(parent)
    return Lineage(
        parent=str(parent.path),
        members_of=earlier.members_of if earlier else str(parent.path),
        members_checksum=hashlib.sha256(members.encode()).hexdigest(),
        yields_hold_for=selection,
        blind=parent.manifest().blind,
        approved_model=approved_model(old, revision),
        approved_edges=edges,
    )


def _tables_hold(parent: RunFolder, old: Manifest, revision: Revision) -> bool:
    """They do when nothing that is read has changed, even if the files are gone."""
    return (
        old.format_version > 1
        and _as_read(revision.analysis) == _as_read(old.unscaled)
        and revision.settings.unblind == old.settings.unblind
        and are_as_read(parent, old)
        and not has_outdated_tables(old, StoredTables(parent))
    )


def _as_read(analysis: Analysis) -> dict[str, Any]:
    """All of it that decides the tables."""
    later = {"fit": True, "plots": True, "samples": {"__all__": {"group", "floating", "label"}}}
    return analysis.model_dump(exclude=later) | {  # type: ignore[arg-type]
        "order": [list(analysis.samples), list(analysis.control_regions)],
        "groups": analysis.sideband and analysis.groups,  # which decide where it ends
        "variables": stored_parts(analysis.fit),
    }


def _reused(parent: RunFolder, old: Manifest, revision: Revision, lineage: Lineage) -> _Scored:
    are_classes = old.identity.classes.are_groups
    check_needs_no_training(old.analysis, revision.analysis, are_classes)
    samples = {
        name: sample.scaled_like(old.analysis.samples[name])
        for name, sample in revision.analysis.samples.items()
    }
    manifest = old.changed(
        format_version=FORMAT_VERSION,
        analysis=revision.analysis.changed(samples=samples),
        identity=old.identity.changed(settings=revision.settings),
        lineage=lineage,
        versions=versions(),
    )
    tables = StoredTables(parent)
    scoring = replace(tables.scoring, true_classes=revision.analysis.groups if are_classes else {})
    return _Scored(manifest, scoring, tables.values())


def _rescored(
    parent: RunFolder,
    old: Manifest,
    revision: Revision,
    lineage: Lineage,
    data: Any,
    validation: Any,
    jobs: int | None,
    scratch: Path,
) -> _Scored:
    source = completed(_source(revision, data))
    check_needs_no_training(old.analysis, source.analysis, old.identity.classes.are_groups)
    if revision.settings.unblind and not source.analysis.data_samples:
        raise InputError('There is nothing to unblind: no sample has role = "data".')
    inherits = validation is None
    validation = old.validation if inherits else validation
    if inherits and is_analysis_file(validation):
        _check_follows(validation, old.analysis, source.analysis)
    dataset = read_dataset(
        source, revision.settings, validation, scratch,
        stated=revision.stated, lineage=lineage, earlier=parent,
    )  # fmt: skip
    warnings = _restated(old, lineage)
    if data is None:
        warnings += changed_inputs(parent, old, dataset)
    dataset = replace(dataset, warnings=dataset.warnings + warnings)

    folds = contents.trained_folds(parent) or _folds_of_format_1(parent, source, scratch)
    learned = Learned(
        contents.members(parent), folds, contents.seen(parent), contents.inspection(parent),
        old.identity.classes,
    )  # fmt: skip
    earlier: Mapping[Reading, ScoreTable] = StoredTables(parent) if old.format_version > 1 else {}
    if old.analysis.points != source.analysis.points:
        earlier = {}
    scoring, tables = describe_tables(learned, dataset), score(learned, dataset, earlier, jobs)
    scoring = replace(scoring, simulated=scoring.simulated or contents.metrics(parent).simulated)
    identity = old.identity.changed(
        settings=revision.settings,
        events=dataset.events.digest(),
        validated=old.identity.validated or validation is not None,
    )
    if identity.validated and validation is None:
        if identity.events != old.identity.events or (old.format_version > 1 and not earlier):
            raise InputError(
                f"{parent.path} was judged on validation events that it can't read again, and the "
                "selected events have changed. Name them with --validation."
            )
        scoring = replace(scoring, readings=[*scoring.readings, Reading(VALIDATION)])
        tables = chain(
            tables, [earlier.get(Reading(VALIDATION)) or _validation_of_format_1(parent)]
        )
    return _Scored(dataset.manifest(identity, revision.stated, lineage), scoring, tables, learned)


def _check_follows(validation: str, old: Analysis, new: Analysis) -> None:
    """The validation events' own analysis.toml may still select as the run used to."""
    if Selection.of(old) != Selection.of(new) and selects_otherwise(
        open_source(validation, new, own_select=True).analysis, new
    ):
        raise InputError(
            f"The run is judged on {validation}, which doesn't have the new selection. Edit that "
            "file too, or name it with --validation to keep its own."
        )


def _restated(old: Manifest, lineage: Lineage) -> list[str]:
    if old.lineage is None or old.lineage.yields_hold_for == lineage.yields_hold_for:
        return []
    if old.lineage.yields_hold_for == Selection.of(old.analysis) or not old.analysis.yields:
        return []
    return [
        "The new yields are taken as those of this selection. The earlier ones were those of "
        f"select = {old.lineage.yields_hold_for.select!r}, so the normalisation has changed too."
    ]


def _source(revision: Revision, data: Any) -> Source:
    analysis = revision.analysis
    if data is not None and not is_analysis_file(data):
        if analysis.samples and not are_samples(data, analysis.samples):
            raise InputError(
                "The run has samples, so give an analysis.toml that lists the files of each."
            )
        return open_source(data, analysis)
    if not (analysis.files or analysis.samples):
        raise InputError(
            "The run was made from a data frame, and this needs its events. Give them as `data`."
        )
    try:
        return Source(analysis, open_inputs(analysis))
    except InputError as error:
        if data is not None:
            raise
        raise InputError(
            f"This needs the run's inputs; if they have moved, name them as DATA. {error}"
        ) from error


def _folds_of_format_1(parent: RunFolder, given: Source, scratch: Path) -> TrainedFolds:
    """Deal out the training events again, from the run's own files or else from the given ones."""
    old = parent.located()
    analysis, split = old.analysis, old.split
    named = [item for item in given.inputs if item.sample in (None, *analysis.samples)]
    for is_own in (True, False):
        with suppress(InputError):
            source = training_set(Source(analysis, open_inputs(analysis) if is_own else named))[0]
            events = EventReader(source, split.routes).read(scratch / "training features")
            events = events.scaled(recorded_factors(class_factors(source, events), events, parent))
            if old.has_events(events.digest(), InputFiles.of(source.inputs).checksums.values()):
                folds = split.assign(weight_bands(events.weights, events.samples), events.keys)
                return TrainedFolds(split, events.ids, events.marks, folds, bool(analysis.id))
    raise InputError(
        "A run of format 1 doesn't record its folds, so assess needs the very events that it was "
        f"trained on ({listed(old.inputs, 3) or 'a data frame'}). Restore them, or name them as DATA."
    )


def _validation_of_format_1(parent: RunFolder) -> ScoreTable:
    """It kept their scores, which were the probability of signal."""
    assessment = contents.assessment(parent)
    events, count = assessment.events, len(assessment.ids)
    return ScoreTable(
        Reading(VALIDATION), assessment.ids, events.samples, events.labels, events.weights, None,
        np.full((1, count), -1, np.int16), np.zeros(count, np.uint64),
        np.column_stack([1 - events.scores, events.scores]), np.ones(count, bool),
    )  # fmt: skip
