"""Text tables whose columns are aligned by runs of blanks, as printf and Fortran write them."""

import io
import re
from typing import IO

_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[+-]\d+(\s|$))")


def single_spaced(line: str) -> str:
    """Return a line with one space between its cells, and with E for the D of an exponent."""
    return " ".join(_FORTRAN_EXPONENT.sub("E", line).split()) + "\n"


class SingleSpaced(io.RawIOBase):
    """The bytes of a text whose lines are each `single_spaced`."""

    def __init__(self, text: IO[str]) -> None:
        self._text, self._waiting = text, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        if not self._waiting:
            self._waiting = "".join(map(single_spaced, self._text.readlines(len(buffer)))).encode()
        part, self._waiting = self._waiting[: len(buffer)], self._waiting[len(buffer) :]
        buffer[: len(part)] = part
        return len(part)

    def close(self) -> None:
        self._text.close()
        super().close()
