"""What the layers beside `tables` know of a table."""

from collections.abc import Mapping
from typing import Literal, Protocol

import numpy as np

from sigsift.errors import InputError

# "integer" is exact int64, as an id needs.
Kind = Literal["number", "integer", "text"]


class NamedColumns(Protocol):
    """`tables.base.Table` says what each of these does."""

    name: str
    columns: list[str]

    def find(self, name: str) -> str | None: ...

    def need(self, name: str) -> str: ...

    def read(self, wanted: Mapping[str, Kind]) -> dict[str, np.ndarray]: ...

    def place(self, row: int) -> str: ...

    def bad_cell(self, row: int, column: str, value: object, expected: str) -> InputError: ...
