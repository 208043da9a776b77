"""What holds for every format: ids are exact, and a failure to read has its true cause."""

import errno
import os
import subprocess
import sys
import zlib
from decimal import Decimal

import ntuples
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sigsift.errors import InputError
from sigsift.tables.arrow_tables import FrameTable, ParquetTable
from sigsift.tables.failures import reading

IDS = [2**62 + 1, 2**53 + 1, -(2**60) - 1, 0]


def parquet(values, folder):
    pq.write_table(pa.table({"x": values}), folder / "a.parquet")
    return ParquetTable(folder / "a.parquet")


@pytest.mark.parametrize("kind", [pa.decimal128(20), pa.decimal128(38, 10), pa.decimal256(50, 2)])
def test_decimal_ids_are_exact(kind, tmp_path):
    table = parquet(pa.array(map(Decimal, IDS), kind), tmp_path)
    assert table.read({"x": "integer"})["x"].tolist() == IDS


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(map(Decimal, IDS)),
        pd.Series(IDS, dtype="Int64"),
        pd.Series(IDS, dtype="int64[pyarrow]"),
        pd.Series(IDS, dtype="category"),
        pd.Series(IDS, dtype=object),
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_frames_ids_are_exact(column):
    assert FrameTable(pd.DataFrame({"x": column})).read({"x": "integer"})["x"].tolist() == IDS


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([2**62 + 1, None], "empty"),
        ([Decimal(2**62 + 1), None], "empty"),
        ([Decimal(1), Decimal(2**60) + Decimal("0.5")], f"'{2**60}.5'"),
        ([Decimal(1), Decimal(2**64)], f"'{2**64}'"),
    ],
)
def test_the_id_that_is_no_whole_number_is_the_one_named(values, shown, tmp_path):
    with pytest.raises(InputError, match=f"row 2: 'x' is {shown}"):
        parquet(pa.array(values), tmp_path).read({"x": "integer"})


def test_a_list_of_decimals_holds_numbers(tmp_path):
    table = parquet(pa.array([[Decimal("1.5"), Decimal("-2")], []]), tmp_path)
    assert next(table.chunks({"x": "number"})).columns["x"].tolist() == [[1.5, -2], []]


@pytest.mark.parametrize(
    ("error", "kind", "message"),
    [
        (pa.ArrowMemoryError("malloc of size 64 failed"), MemoryError, "memory to read"),
        (OSError("ZSTD decompression failed: Allocation error : not enough memory"), MemoryError, "memory to read"),
        (OSError("Couldn't deserialize thrift: std::bad_alloc"), MemoryError, "memory to read"),
        (zlib.error("Error -4 while decompressing data"), MemoryError, "memory to read"),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), MemoryError, "memory to read"),
        (RuntimeError("can't start new thread"), MemoryError, "memory to read"),
        (OSError(errno.ESTALE, ""), OSError, "Stale.*a.dat"),
        (PermissionError(errno.EACCES, ""), PermissionError, "denied.*a.dat"),
        (pa.ArrowNotImplementedError("Codec LZO"), InputError, "feature that sigsift can't read"),
        (zlib.error("Error -3 while decompressing data"), InputError, "truncated, corrupt"),
    ],
)  # fmt: skip
def test_only_damage_is_called_damage(error, kind, message, tmp_path):
    with pytest.raises(kind, match=message), reading(tmp_path / "a.dat", "CSV"):
        raise error


SHORT_OF_MEMORY = """
import os, resource, sys
from pathlib import Path
from sigsift.tables.formats import open_table

table = open_table(Path(sys.argv[1]))
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 6_000_000, -1))
try:
    list(table.chunks({"x": "number"}))
except Exception as error:
    print(type(error).__name__, error, flush=True)
os._exit(0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The limit is Linux's")
@pytest.mark.parametrize("name", ["a.parquet", "a.root", "a.csv.gz"])
def test_a_process_that_is_short_of_memory_says_so(name, tmp_path):
    path, zeros = tmp_path / name, np.zeros(5_000_000)
    if name == "a.root":
        ntuples.write(path, {"x": zeros}, step=len(zeros))
    elif name == "a.parquet":
        whole = {"data_page_size": 1 << 30, "row_group_size": len(zeros), "use_dictionary": False}
        pq.write_table(pa.table({"x": zeros}), path, compression="zstd", **whole)
    elif int(pa.__version__.partition(".")[0]) < 27:
        pytest.skip("this pyarrow ends the process when it has no memory for a thread")
    else:
        path.write_bytes(zlib.compress(b"x\n" + b"0.5\n" * len(zeros), wbits=31))
    command = [sys.executable, "-c", SHORT_OF_MEMORY, path]
    pool = {"ARROW_DEFAULT_MEMORY_POOL": "system"}  # the others reserve their addresses at once
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | pool)
    assert done.stdout.startswith(f"MemoryError Not enough memory to read {path}"), done.stderr
