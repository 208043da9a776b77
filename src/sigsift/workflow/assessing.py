"""`assess`: the stages after the training again, on a finished run's members, into a new run."""

import hashlib
import logging
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from sigsift.analysis.samples import Sample
from sigsift.analysis.schema import Analysis
from sigsift.analysis.section import Stage
from sigsift.analysis.toml_file import is_analysis_file
from sigsift.checks.request import check_can_be_judged, checked_search
from sigsift.errors import InputError
from sigsift.expressions.scores import stored_parts
from sigsift.reading.completion import completed
from sigsift.reading.dataset import VALIDATION
from sigsift.reading.frames import are_samples
from sigsift.reading.opening import open_inputs, open_source
from sigsift.reading.source import Source
from sigsift.report.log import announce
from sigsift.runs import contents, tables
from sigsift.runs import folder as files
from sigsift.runs.changed_inputs import are_as_read, changed_inputs
from sigsift.runs.folder import RunFolder
from sigsift.runs.format_1_events import trained_folds, validation_rows
from sigsift.runs.manifest import FORMAT_VERSION, Lineage, Manifest, Selection, versions
from sigsift.scoring.learned import Learned
from sigsift.scoring.scored_rows import ScoredRows
from sigsift.scoring.tables import Reading, Scoring
from sigsift.storage.atomic import checksum, needing_room
from sigsift.tasks.workers import Workers
from sigsift.workflow import stages
from sigsift.workflow.options import Options
from sigsift.workflow.reading import Past
from sigsift.workflow.revision import (
    Revision,
    approved_model,
    changed_since_blind,
    check_approved,
    check_needs_no_training,
    revised,
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Scored:
    """A new run as far as its tables. Where the parent's hold, nothing `learned` is loaded."""

    manifest: Manifest
    scoring: Scoring
    rows: Iterable[tuple[Reading, ScoredRows]]
    learned: Learned | None = None


def assess(
    parent: RunFolder,
    output: RunFolder,
    data: Any,
    validation: Any,
    workers: Workers,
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
    check_can_be_judged(revision.analysis, revision.settings)
    approved = None
    if revision.settings.unblind:
        check_approved(old, revision, old.identity.validated or validation is not None)
        approved = contents.result(parent)
    if data is None and old.stated and _has_changed(old.stated.path, old.stated.checksum):
        logger.warning(
            "%s has changed since the run, whose own analysis applies. Name that file to use it.",
            old.stated.path,
        )

    with workers.scratch_folder(output.path) as scratch, files.appearing_whole(output) as folder:
        lineage = _lineage(parent, old, revision)
        if data is None and validation is None and _tables_hold(parent, old, revision):
            new = _reused(parent, old, revision, lineage)
        else:
            new = _rescored(parent, old, revision, lineage, data, validation, workers, scratch)
        if revision.settings.unblind and lineage.approved_model:
            written = replace(revision, analysis=new.manifest.unscaled)
            changes = changed_since_blind(
                lineage.approved_model, written, new.manifest.identity.events
            )
            lineage = lineage.changed(changed_since_blind=changes)
        folder.write_manifest(new.manifest.changed(lineage=lineage))
        _copy(parent, folder, [f"{files.MEMBERS}/{path.name}" for path in _members(parent)])
        if new.learned:
            contents.save_learned(folder, new.learned, contents.inspection(parent))
        else:
            _copy(parent, folder, [files.FOLDS, files.SEEN, files.INSPECTION])
        stages.save(folder, new.scoring, new.rows)
        del new  # whose events take as much memory as assessing them does
        result = stages.assess(folder, workers, approved)
        stages.present(folder, output.name)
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
        _as_read(revision.analysis) == _as_read(old.unscaled)
        and revision.settings.unblind == old.settings.unblind
        and are_as_read(parent, old)
        and not tables.are_outdated(parent)
    )


def _as_read(analysis: Analysis) -> dict[str, Any]:
    """All of it that decides the tables."""
    later: dict[str, Any] = dict.fromkeys(Analysis.keys_of(Stage.ASSESS), True)
    later["samples"] = {"__all__": Sample.keys_of(Stage.ASSESS)}
    return analysis.model_dump(exclude=later) | {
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
    stored = tables.load_tables(parent)
    true_classes = revision.analysis.classes_of_samples if are_classes else {}
    rows = ((kind, stored.load(kind)) for kind in stored.scoring.kinds)
    return _Scored(manifest, replace(stored.scoring, true_classes=true_classes), rows)


def _rescored(
    parent: RunFolder,
    old: Manifest,
    revision: Revision,
    lineage: Lineage,
    data: Any,
    validation: Any,
    workers: Workers,
    scratch: Path,
) -> _Scored:
    source = completed(_source(revision, data))
    checked_search(source.analysis, revision.settings)
    check_needs_no_training(old.analysis, source.analysis, old.identity.classes.are_groups)
    if revision.settings.unblind and not source.analysis.data_samples:
        raise InputError('There is nothing to unblind: no sample has role = "data".')
    inherits = validation is None
    validation = old.validation if inherits else validation
    if inherits and is_analysis_file(validation):
        _check_follows(validation, old.analysis, source.analysis)
    plan, past = stages.plan(source, revision.settings), Past(revision.stated, parent, lineage)
    dataset = stages.read(plan, source, validation, scratch, workers, past)
    warnings = _restated(old, lineage)
    if data is None:
        warnings += changed_inputs(parent, old, dataset)
    dataset = replace(dataset, warnings=dataset.warnings + warnings)

    folds = trained_folds(parent, source, scratch)
    learned = Learned(contents.members(parent), folds, contents.seen(parent), old.identity.classes)
    has_same_outputs = old.analysis.points == source.analysis.points
    earlier = tables.load_tables(parent) if has_same_outputs and tables.has_tables(parent) else None
    scoring, rows = stages.score(learned, dataset, workers, earlier)
    scoring = replace(scoring, simulated=scoring.simulated or contents.metrics(parent).simulated)
    identity = old.identity.changed(
        settings=revision.settings,
        events=dataset.events.digest(),
        validated=old.identity.validated or validation is not None,
    )
    if identity.validated and validation is None:
        if identity.events != old.identity.events or not has_same_outputs:
            raise InputError(
                f"{parent.path} was judged on validation events that it can't read again, and the "
                "selected events have changed. Name them with --validation."
            )
        scoring = replace(scoring, readings=[*scoring.readings, Reading(VALIDATION)])
        rows = chain(rows, [(Reading(VALIDATION), validation_rows(parent))])
    manifest = Manifest.of(dataset, identity, revision.stated, lineage)
    return _Scored(manifest, scoring, rows, learned)


def _check_follows(validation: str, old: Analysis, new: Analysis) -> None:
    """The validation events' own analysis.toml may still select as the run used to."""
    if Selection.of(old) != Selection.of(new) and new.selects_otherwise(
        open_source(validation, new, own_select=True).analysis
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
