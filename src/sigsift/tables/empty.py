"""The output of a job that selected nothing."""

from collections.abc import Iterator, Mapping
from itertools import islice

from sigsift.analysis.columns import Kind
from sigsift.errors import InputError
from sigsift.storage.remote import Location
from sigsift.tables.base import Chunk, Table


class NoTree(Table):
    """A ROOT file with nothing but bookkeeping.

    `doubt` is the error to raise unless other files show that this is a job's output.
    """

    rows, case_matters = 0, True

    def __init__(self, path: Location, tree: str | None, doubt: InputError | None) -> None:
        super().__init__(str(path), path, [])
        self.tree, self.doubt = tree or "Events", doubt

    def type_of(self, column: str) -> str:
        return ""

    def depth(self, column: str) -> int | None:
        return None

    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        return iter(())


class EmptyTable(Table):
    """No rows, and so any column that is needed. It lists those of the table that it is `like`."""

    rows = 0

    def __init__(self, empty: Table, like: Table) -> None:
        super().__init__(empty.name, empty.path, like.columns)
        self._like, self.tree, self.case_matters = like, empty.tree, empty.case_matters

    def find(self, name: str) -> str | None:
        return self._like.find(name)

    def need(self, name: str) -> str:
        return self.find(name) or name

    def type_of(self, column: str) -> str:
        return self._like.type_of(column) if self.find(column) else ""

    def depth(self, column: str) -> int | None:
        return self._like.depth(column) if self.find(column) else 0

    def is_index(self, column: str) -> bool:
        return bool(self.find(column) and self._like.is_index(column))

    def chunks(self, wanted: Mapping[str, Kind]) -> Iterator[Chunk]:
        """Yield what an empty file of its format would: a tree gives none, and Parquet one without rows."""
        if self.tree is None:
            known = {self._like.need(name): kind for name, kind in wanted.items()}
            for chunk in islice(self._like.chunks(known), 1):
                yield Chunk(0, 0, {name: values[:0] for name, values in chunk.columns.items()})
