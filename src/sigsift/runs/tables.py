"""A run's scored events, in a file for each kind."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass

from sigsift.runs import folder as files
from sigsift.runs import format_2
from sigsift.runs.folder import RunFolder
from sigsift.scoring.scored_rows import ScoredRows, StoredTables
from sigsift.scoring.tables import Reading, Scoring
from sigsift.storage import objects


@dataclass(frozen=True)
class _Files:
    """Loads each kind from the file of its number."""

    folder: RunFolder
    numbers: dict[Reading, int]

    def __call__(self, kind: Reading) -> ScoredRows:
        rows: ScoredRows = objects.load(self.folder.table_path(self.numbers[kind]))
        return rows


def save_tables(
    folder: RunFolder, scoring: Scoring, scored: Iterable[tuple[Reading, ScoredRows]]
) -> None:
    """Save one kind at a time, in place of any that a stopped job left."""
    shutil.rmtree(folder / files.TABLES, ignore_errors=True)
    (folder / files.TABLES).mkdir()
    numbers = _numbers(scoring)
    for kind, rows in scored:
        objects.save(folder.table_path(numbers[kind]), rows)
    objects.save(folder / files.SCORING, scoring)


def has_tables(folder: RunFolder) -> bool:
    """Tell whether a run kept its scored events. Format 1 kept only histograms of them."""
    return folder.manifest().format_version > 1


def load_tables(folder: RunFolder) -> StoredTables:
    """Open the tables of a run that `has_tables`. Each file is read when it is needed."""
    scoring, manifest = objects.load(folder / files.SCORING), folder.manifest()
    anywhere = RunFolder(folder.path.absolute())  # since a worker has another working folder
    if manifest.format_version == 2:
        return format_2.tables(anywhere, scoring, manifest)
    return StoredTables(scoring, _Files(anywhere, _numbers(scoring)))


def are_outdated(folder: RunFolder) -> bool:
    """Tell whether a run's events must be read again before today's model can fit them."""
    if not has_tables(folder):
        return True
    manifest = folder.manifest()
    return manifest.format_version == 2 and format_2.are_outdated(manifest, load_tables(folder))


def _numbers(scoring: Scoring) -> dict[Reading, int]:
    return {kind: number for number, kind in enumerate(scoring.kinds)}
