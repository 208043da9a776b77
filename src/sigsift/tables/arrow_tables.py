"""Parquet files and data frames as tables."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike

from sigsift.analysis.columns import Kind
from sigsift.errors import InputError
from sigsift.tables.base import CHUNK_EVENTS, Chunk, Table
from sigsift.tables.failures import reading

if TYPE_CHECKING:
    import pandas as pd


class _ArrowTable(Table):
    def __init__(self, name: str, path: Path | None, schema: pa.Schema, rows: int) -> None:
        super().__init__(name, path, schema.names)
        self._schema, self.rows = schema, rows

    def type_of(self, column: str) -> str:
        return str(self._schema.field(column).type)

    def is_numeric(self, column: str) -> bool:
        return _is_number(self._schema.field(column).type)

    def is_jagged(self, column: str) -> bool:
        kind = self._schema.field(column).type
        is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        return is_list and _is_number(kind.value_type)

    def _convert(
        self, batches: Iterable[pa.RecordBatch], wanted: Mapping[str, Kind]
    ) -> Iterator[Chunk]:
        start = 0
        for batch in batches:
            columns = {
                c: self.convert(batch.column(c), c, kind, start) for c, kind in wanted.items()
            }
            yield Chunk(start, batch.num_rows, columns)
            start += batch.num_rows


def _is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


class ParquetTable(_ArrowTable):
    """A Parquet file; a list column is jagged."""

    def __init__(self, path: Path) -> None:
        with _opened(path) as file:
            super().__init__(str(path), path, file.schema_arrow, file.metadata.num_rows)

    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        with closing(self._batches(list(wanted))) as batches:
            yield from self._convert(batches, wanted)

    def _batches(self, columns: list[str]) -> Generator[pa.RecordBatch, None, None]:
        with _opened(Path(self.name)) as file:
            yield from file.iter_batches(CHUNK_EVENTS, columns=columns, use_threads=False)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    options = {"pre_buffer": False, "buffer_size": 1 << 20, "page_checksum_verification": True}
    with reading(path, "Parquet"), pq.ParquetFile(path, **options) as file:
        yield file


class FrameTable(_ArrowTable):
    """A pandas data frame, or a mapping of names to arrays."""

    def __init__(self, frame: "pd.DataFrame | Mapping[str, ArrayLike]") -> None:
        try:
            self._table = pa.table({str(name): frame[name] for name in frame})
        except MemoryError:  # Arrow's own is an ArrowException too
            raise
        except (pa.ArrowException, TypeError, IndexError, OverflowError) as error:
            raise InputError(
                f"Give a file's name, or a data frame with named columns ({error})."
            ) from error
        super().__init__("the data frame", None, self._table.schema, self._table.num_rows)

    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        return self._convert(self._table.select(list(wanted)).to_batches(CHUNK_EVENTS), wanted)
