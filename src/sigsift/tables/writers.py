"""Write columns in chunks, atomically, in the format that the file's suffix names."""

import csv
import io
import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from sigsift.errors import InputError
from sigsift.storage.atomic import check_target, replacing

logger = logging.getLogger(__name__)

TREE_NAME = "sigsift"
Columns = Mapping[str, np.ndarray]


def check_format(path: Path) -> None:
    """Refuse a name whose suffix is of no format that can be written."""
    if not path.name.lower().endswith(tuple(_WRITERS)):
        raise InputError(f"Can't tell a format from {path}. End the name in {', '.join(_WRITERS)}.")


def check_output(path: Path) -> None:
    """Refuse, before any work, a file that couldn't be written."""
    check_format(path)
    check_target(path)


def write_table(path: Path, chunks: Iterable[Columns]) -> None:
    """Write one or more chunks that have the same columns."""
    check_output(path)
    writer = next(w for suffix, w in _WRITERS.items() if path.name.lower().endswith(suffix))
    with replacing(path) as partial:
        writer(partial, iter(chunks))
    if writer is _write_root:
        logger.info("The tree in %s is called %r.", path, TREE_NAME)


def _tables(chunks: Iterator[Columns]) -> tuple[pa.Schema, Iterator[pa.Table]]:
    tables = (pa.table(dict(chunk)) for chunk in chunks)
    first = next(tables)
    return first.schema, chain([first], tables)


def _write_parquet(path: Path, chunks: Iterator[Columns]) -> None:
    schema, tables = _tables(chunks)
    texts = [field.name for field in schema if not pa.types.is_primitive(field.type)]
    with (
        pa.OSFile(str(path), "wb") as file,  # a bare name with a colon would pass for a URL
        pq.ParquetWriter(file, schema, use_dictionary=texts, write_page_checksum=True) as writer,
    ):
        for table in tables:
            writer.write_table(table)


def _write_csv(path: Path, chunks: Iterator[Columns]) -> None:
    schema, tables = _tables(chunks)
    header = io.StringIO()
    # A spreadsheet would take a name that starts like this for a formula.
    names = [f"'{name}" if name.startswith(tuple("=+-@")) else name for name in schema.names]
    csv.writer(header, lineterminator="\n").writerow(names)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with pa.output_stream(str(path), "gzip" if path.suffix.lower() == ".gz" else None) as file:
        file.write(header.getvalue().encode())
        for table in tables:
            pyarrow.csv.write_csv(table, file, options)


def _write_root(path: Path, chunks: Iterator[Columns]) -> None:
    """A TTree, which every version of ROOT can befriend."""
    import uproot

    first = next(chunks)
    if any(values.dtype.kind not in "biuf" for values in first.values()):
        raise InputError(
            "This table holds text, which doesn't suit a TTree. Write .csv or .parquet."
        )
    with path.open("w+b") as raw, uproot.recreate(raw) as file:
        tree = file.mktree(TREE_NAME, {name: values.dtype for name, values in first.items()})
        for chunk in chain([first], chunks):
            if len(next(iter(chunk.values()))):
                tree.extend(dict(chunk))


_WRITERS = {
    ".root": _write_root,
    ".csv": _write_csv,
    ".csv.gz": _write_csv,
    ".parquet": _write_parquet,
}
