"""Each stage's results, saved in a run folder and loaded from one of any format."""

import numpy as np

from sigsift.analysis.hypotheses import ONE_SIGNAL
from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.assessment import chains  # noqa: F401  (which makes the tag of every step known)
from sigsift.assessment.fit_result import FitResult
from sigsift.assessment.inspection import Inspection
from sigsift.assessment.metrics import Metrics
from sigsift.assessment.single_cut import Assessment, Result
from sigsift.assessment.templates import Template
from sigsift.checks.seen import Seen
from sigsift.errors import InputError
from sigsift.histograms.histogram_set import HistogramSet, Processes
from sigsift.learning.members import Member
from sigsift.reading.dataset import VALIDATION
from sigsift.runs import folder as files
from sigsift.runs import format_1, format_2
from sigsift.runs.folder import RunFolder
from sigsift.runs.manifest import Manifest
from sigsift.scoring.bag import Bag, Columns
from sigsift.scoring.classes import output_columns
from sigsift.scoring.discriminants import Chain, SignalProbability
from sigsift.scoring.learned import Learned
from sigsift.scoring.tables import NOMINAL, Reading, Tables
from sigsift.storage import objects
from sigsift.storage.atomic import write_json
from sigsift.tables.writers import write_table

_WRITTEN_AT_ONCE = 500_000


def save_member(folder: RunFolder, number: int, member: Member) -> None:
    """Save one member, as soon as it is trained."""
    objects.save(folder.member_path(number), member)


def save_learned(folder: RunFolder, learned: Learned, inspection: Inspection) -> None:
    """Save all that is known of a training, but for the members."""
    objects.save(folder / files.FOLDS, learned.folds)
    objects.save(folder / files.SEEN, learned.seen)
    objects.save(folder / files.INSPECTION, inspection)


def save_result(folder: RunFolder, result: Result, tables: Tables) -> None:
    """Save the assess stage's result, and the held-out scores in a file for users."""
    manifest = folder.manifest()
    table = tables[NOMINAL if manifest.split.folds > 1 else Reading(VALIDATION)]
    made = _columns(manifest, result.discriminants, result.metrics)
    names, scores = (
        np.array(result.assessment.sample_names, object),
        table.scores(made.discriminant),
    )

    def beside(rows: slice) -> dict[str, np.ndarray]:
        variable = None if table.variable is None else table.variable[rows]
        columns = made.beside(table.outputs[rows], variable)
        return dict(zip(output_columns(made.shown), columns.values(), strict=True))

    steps = range(0, len(scores), _WRITTEN_AT_ONCE)
    chunks = (
        {
            "event_id": table.ids[rows],
            "sample": names[table.samples[rows]],
            "label": table.labels[rows].astype(np.int8),
            "weight": table.weights[rows],
            "score": scores[rows],
            **beside(rows),
        }
        for rows in (slice(start, start + _WRITTEN_AT_ONCE) for start in steps)
    )
    write_table(folder / files.SCORES, chunks)
    objects.save(folder / files.DISCRIMINANT, result.discriminants)
    objects.save(folder / files.ASSESSED, result.assessment)
    if result.fits:
        objects.save(folder / files.FITS, result.fits)
    write_json(folder / files.METRICS, result.metrics.as_dict())


def members(folder: RunFolder) -> list[Member]:
    """Return all members, in order."""
    import sigsift.runs.estimators  # noqa: F401

    return [_member(folder, number) for number in range(folder.manifest().split.members)]


def _member(folder: RunFolder, number: int) -> Member:
    try:
        return objects.load(path := folder.member_path(number))
    except InputError as error:
        if folder.is_complete or isinstance(error, objects.NewerFileError):
            raise
        raise InputError(
            f"{path} is damaged ({error.__cause__}). Delete it, and --resume will train it again."
        ) from error


def seen(folder: RunFolder) -> Seen:
    """Return what recognises the training events."""
    stored, manifest = objects.load(folder / files.SEEN), folder.manifest()
    if manifest.format_version > 1:
        return stored
    import pyarrow.parquet as pq

    ids = pq.read_table(folder / files.SCORES, columns=["event_id"])[0].to_numpy()
    diagnostics = objects.load(folder / files.DIAGNOSTICS)
    return format_1.seen(stored, diagnostics, ids if manifest.analysis.id else None)


def inspection(folder: RunFolder) -> Inspection:
    """Return what the report shows of the training."""
    if _is_format_1(folder):
        return format_1.inspection(
            objects.load(folder / files.DIAGNOSTICS), folder.manifest().analysis.features
        )
    return objects.load(folder / files.INSPECTION)


def discriminants(folder: RunFolder) -> dict[str, Chain]:
    """Return what makes each hypothesis's score of the members' outputs."""
    manifest = folder.manifest()
    if manifest.format_version == 1:
        return {ONE_SIGNAL: Chain((SignalProbability(),))}
    stored = objects.load(folder / files.DISCRIMINANT)
    return format_2.discriminants(stored, manifest) if manifest.format_version == 2 else stored


def bag(folder: RunFolder) -> Bag:
    """Return the deployed model, whose score is that of the first hypothesis."""
    manifest = folder.manifest()
    estimators = [member.estimator for member in members(folder)]
    if points := manifest.analysis.points:
        estimators = [estimator.at(points) for estimator in estimators]
    made = _columns(manifest, discriminants(folder), metrics(folder))
    # Until format 3, `predict` didn't look up training events, and a saved run keeps its scores.
    trained = objects.load(folder / files.FOLDS) if manifest.format_version > 2 else None
    return Bag(estimators, manifest.split, seen(folder), made, trained)


def _columns(manifest: Manifest, by_hypothesis: dict[str, Chain], results: Metrics) -> Columns:
    return Columns(
        manifest.identity.classes, manifest.layout, by_hypothesis, next(iter(results.cuts))
    )


def fine_histograms(folder: RunFolder) -> tuple[HistogramSet, dict[str, Template], list[str]]:
    """Return what a run without tables kept of its regions, and what to say of a fit to that."""
    stored = assessment(folder)
    samples, regions = list(stored.sample_names), stored.regions
    processes = Processes(samples, samples, regions[SIGNAL_REGION].is_signal)
    return format_1.histograms(regions, processes), regions, format_1.caveats(regions)


def assessment(folder: RunFolder) -> Assessment:
    """Return the judged events, their cut and the templates."""
    stored = objects.load(folder / files.ASSESSED)
    if _is_format_1(folder):
        return format_1.assessment(stored, objects.load(folder / files.DIAGNOSTICS))
    return stored


def metrics(folder: RunFolder) -> Metrics:
    """Return what `metrics.json` holds."""
    stored = folder.read_json(files.METRICS)
    upgrades = {1: format_1.metrics, 2: format_2.metrics}
    return Metrics(**upgrades.get(folder.manifest().format_version, dict)(stored))


def caveats(folder: RunFolder) -> list[str]:
    """Return what to say beside the results that a run stored, if they wouldn't be the same today."""
    manifest = folder.manifest()
    return [format_2.OLDER_MODEL] if manifest.format_version == 2 and manifest.analysis.fit else []


def fits(folder: RunFolder) -> dict[str, FitResult]:
    """Return the fits by hypothesis; none unless the analysis has a fit."""
    return objects.load(folder / files.FITS) if folder.manifest().analysis.fit else {}


def result(folder: RunFolder) -> Result:
    """Return all that the assess stage decided."""
    return Result(discriminants(folder), assessment(folder), metrics(folder), fits(folder))


def _is_format_1(folder: RunFolder) -> bool:
    return folder.manifest().format_version == 1
