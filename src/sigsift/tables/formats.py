"""Open a file in the format that its suffix names."""

from pathlib import Path

from sigsift.analysis.paths import is_root
from sigsift.errors import InputError
from sigsift.tables.arrow_tables import ParquetTable
from sigsift.tables.base import Table
from sigsift.tables.csv_table import CsvTable

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".gz")


def open_table(path: Path, tree: str | None = None) -> Table:
    """A table of the format that the file's suffix names."""
    if path.is_dir():
        raise InputError(
            f"{path} is a folder. Name a file in it, or use a glob such as '{path}/*.root'."
        )
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty. Check that it was written in full.")
    suffix = path.suffix.lower()
    if is_root(path):
        from sigsift.tables.root_table import RootTable

        return RootTable(path, tree)
    if suffix in (".parquet", ".pq"):
        return ParquetTable(path)
    if suffix in _TEXT_SUFFIXES:
        return CsvTable(path)
    raise InputError(f"{path} has an unknown format. Use .csv, .csv.gz, .parquet or .root.")
