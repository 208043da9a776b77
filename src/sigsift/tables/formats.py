"""Open a file in the format that its name or its first bytes tell."""

from pathlib import Path

from sigsift.analysis.paths import format_named
from sigsift.errors import InputError
from sigsift.storage.remote import Location, size_of
from sigsift.tables.arrow_tables import ParquetTable
from sigsift.tables.base import Table
from sigsift.tables.csv_table import CsvTable
from sigsift.tables.failures import reading
from sigsift.tables.hdf5_table import Hdf5Table

_MAGIC = {b"root": "ROOT", b"PAR1": "Parquet", b"\x89HDF": "HDF5", b"<Les": "Les Houches"}


def format_of(path: Location) -> str | None:
    """ROOT, Parquet, HDF5, Les Houches or text. Grid tools append all sorts of things to a name."""
    if named := format_named(path):
        return named
    with reading(path, "a table"), path.open("rb") as file:
        return _MAGIC.get(file.read(4))


def checked_format(path: Location) -> str:
    """`format_of`, or an error."""
    if isinstance(path, Path) and path.is_dir():
        raise InputError(
            f"{path} is a folder, and not one of Parquet files alone. Name a file in it, or use a "
            f"glob such as '{path}/*.root'."
        )
    if not size_of(path):
        raise InputError(f"{path} is empty. Check that it was written in full.")
    if (name := format_of(path)) is None:
        raise InputError(
            f"{path} has an unknown format. Use .csv, .csv.gz, .parquet, .root, .h5 or .lhe."
        )
    return name


def open_table(path: Location, tree: str | None = None) -> Table:
    """Return the file's table; of a ROOT or HDF5 file, the named tree or group, or the only one."""
    if (name := checked_format(path)) == "ROOT":
        from sigsift.tables.root_table import root_table

        return root_table(path, tree)
    if name == "HDF5":
        return Hdf5Table(path, tree)
    if name == "Les Houches":
        from sigsift.tables.les_houches import LesHouchesTable

        return LesHouchesTable(path)
    return ParquetTable(path) if name == "Parquet" else CsvTable(path)
