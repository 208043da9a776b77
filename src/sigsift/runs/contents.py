"""Each stage's results, saved in a run folder and loaded from one of any format."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np

from sigsift.assessment.fit_result import FitResult
from sigsift.assessment.inspection import Inspection
from sigsift.assessment.metrics import Metrics
from sigsift.assessment.single_cut import Assessment, Result
from sigsift.ensembles.members import Member
from sigsift.ensembles.seen import Seen
from sigsift.ensembles.trained_folds import TrainedFolds
from sigsift.errors import InputError
from sigsift.runs import folder as files
from sigsift.runs import format_1, format_2
from sigsift.runs.folder import RunFolder
from sigsift.scoring.classes import Classes, output_columns
from sigsift.scoring.discriminants import Discriminant, SignalProbability
from sigsift.scoring.tables import NOMINAL, VALIDATION, Reading, ScoreTable, Scoring
from sigsift.storage import objects
from sigsift.storage.atomic import write_json
from sigsift.tables.writers import write_table

_WRITTEN_AT_ONCE = 500_000


@dataclass(frozen=True)
class Learned:
    """The learn stage's result."""

    members: list[Member]
    folds: TrainedFolds
    seen: Seen
    inspection: Inspection
    classes: Classes


class StoredTables(Mapping[Reading, ScoreTable]):
    """A run's tables, each loaded when it is asked for, and shared while it is in use."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._in_use = folder, WeakValueDictionary[Reading, ScoreTable]()
        self.scoring: Scoring = objects.load(folder / files.SCORING)

    def __getitem__(self, reading: Reading) -> ScoreTable:
        if reading not in self.scoring.readings:
            raise KeyError(reading)
        if (table := self._in_use.get(reading)) is None:
            path = self._folder.table_path(self.scoring.readings.index(reading))
            table = self._in_use[reading] = objects.load(path)
        return table

    def __iter__(self) -> Iterator[Reading]:
        return iter(self.scoring.readings)

    def __len__(self) -> int:
        return len(self.scoring.readings)


def save_learned(folder: RunFolder, learned: Learned) -> None:
    """All but the members, each of which is saved as soon as it is trained."""
    objects.save(folder / files.FOLDS, learned.folds)
    objects.save(folder / files.SEEN, learned.seen)
    objects.save(folder / files.INSPECTION, learned.inspection)


def save_tables(folder: RunFolder, scoring: Scoring, tables: Iterable[ScoreTable]) -> None:
    """One at a time, in place of any that a stopped job left."""
    shutil.rmtree(folder / files.TABLES, ignore_errors=True)
    (folder / files.TABLES).mkdir()
    for table in tables:
        objects.save(folder.table_path(scoring.readings.index(table.reading)), table)
    objects.save(folder / files.SCORING, scoring)


def save_result(folder: RunFolder, result: Result, tables: StoredTables) -> None:
    """The assess stage's result, and the held-out scores in a file for users."""
    table = tables[NOMINAL if folder.manifest().split.folds > 1 else Reading(VALIDATION)]
    names, scores = (
        np.array(tables.scoring.sample_names, object),
        table.scores(result.discriminant),
    )
    shown = folder.manifest().shown_outputs
    columns = dict(zip(output_columns(list(shown)), shown.values(), strict=True))
    steps = range(0, len(scores), _WRITTEN_AT_ONCE)
    chunks = (
        {
            "event_id": table.ids[rows],
            "sample": names[table.samples[rows]],
            "label": table.labels[rows].astype(np.int8),
            "weight": table.weights[rows],
            "score": scores[rows],
            **{name: table.outputs[rows, number] for name, number in columns.items()},
        }
        for rows in (slice(start, start + _WRITTEN_AT_ONCE) for start in steps)
    )
    write_table(folder / files.SCORES, chunks)
    objects.save(folder / files.DISCRIMINANT, result.discriminant)
    objects.save(folder / files.ASSESSED, result.assessment)
    if result.fits:
        objects.save(folder / files.FITS, result.fits)
    write_json(folder / files.METRICS, result.metrics.as_dict())


def members(folder: RunFolder) -> list[Member]:
    """All members, in order."""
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
    """What recognises the training events."""
    stored, manifest = objects.load(folder / files.SEEN), folder.manifest()
    if manifest.format_version > 1:
        return stored
    import pyarrow.parquet as pq

    ids = pq.read_table(folder / files.SCORES, columns=["event_id"])[0].to_numpy()
    diagnostics = objects.load(folder / files.DIAGNOSTICS)
    return format_1.seen(stored, diagnostics, ids if manifest.analysis.id else None)


def trained_folds(folder: RunFolder) -> TrainedFolds | None:
    """Format 1 didn't keep them."""
    return None if _is_format_1(folder) else objects.load(folder / files.FOLDS)


def inspection(folder: RunFolder) -> Inspection:
    """What the report shows of the training."""
    if _is_format_1(folder):
        return format_1.inspection(
            objects.load(folder / files.DIAGNOSTICS), folder.manifest().analysis.features
        )
    return objects.load(folder / files.INSPECTION)


def discriminant(folder: RunFolder) -> Discriminant:
    """What makes the score of the members' outputs."""
    return (
        SignalProbability() if _is_format_1(folder) else objects.load(folder / files.DISCRIMINANT)
    )


def assessment(folder: RunFolder) -> Assessment:
    """The judged events, their cut and the templates."""
    stored = objects.load(folder / files.ASSESSED)
    if _is_format_1(folder):
        return format_1.assessment(stored, objects.load(folder / files.DIAGNOSTICS))
    return stored


def metrics(folder: RunFolder) -> Metrics:
    """What `metrics.json` holds."""
    stored = folder.read_json(files.METRICS)
    upgrades = {1: format_1.metrics, 2: format_2.metrics}
    return Metrics(**upgrades.get(folder.manifest().format_version, dict)(stored))


def caveats(folder: RunFolder) -> list[str]:
    """What to say beside the results that a run stored, if they wouldn't be the same today."""
    manifest = folder.manifest()
    return [format_2.OLDER_MODEL] if manifest.format_version == 2 and manifest.analysis.fit else []


def fits(folder: RunFolder) -> dict[str, FitResult]:
    """By hypothesis; none unless the analysis has a fit."""
    return objects.load(folder / files.FITS) if folder.manifest().analysis.fit else {}


def result(folder: RunFolder) -> Result:
    """All that the assess stage decided."""
    return Result(discriminant(folder), assessment(folder), metrics(folder), fits(folder))


def _is_format_1(folder: RunFolder) -> bool:
    return folder.manifest().format_version == 1
