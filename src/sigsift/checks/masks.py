"""Lists of whole numbers in brackets, which could be positions or a mask.

sigsift takes them for positions. RDataFrame takes them for a mask, in which all but 0 passes.
A list is plainly one of positions if in some event it has another length or a negative item. One
that always has a number for each item is refused if those are only 0 and 1, or if any is too large
for a position.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from sigsift.errors import InputError
from sigsift.expressions import operations as ops
from sigsift.reading.blocks import Block, BlockReader
from sigsift.reading.normalisation import Counts
from sigsift.reading.pieces import Tally


class _Seen(NamedTuple):
    """What some event's list in `base[inside]` is like."""

    base: str
    inside: str
    likeness: Literal["no mask", "no positions", "0 and 1", "above 1"]


def mask_likeness(readers: Sequence[BlockReader]) -> Tally:
    """Count the simulated events whose list in brackets could be a mask, and those that rule that out."""
    binder = readers[0].binder
    simulated = [number for number, reader in enumerate(readers) if not reader.is_collisions]
    # What is bound later than this is the guards' own, and its columns may not be read.
    indexings = list(
        {
            (indexing.base, indexing.inside): indexing for indexing in binder.language.indexings
        }.values()
    )
    indexings = [indexing for indexing in indexings if indexing.columns <= binder.wanted.keys()]

    def tally(blocks: Sequence[Block]) -> Counts:
        counts = Counter[Hashable]()
        for indexing in indexings if simulated else ():
            block = blocks[simulated[0]]
            with np.errstate(all="ignore"):
                values, index = (formula.run(block.scope) for formula in indexing.formulas)
            if values.ndim == index.ndim == 2 and ops.kind_of(index) != "b":
                for likeness, rows in _likenesses(values, index):
                    seen = _Seen(indexing.base, indexing.inside, likeness)
                    counts[seen] += int(np.sum(rows & ~block.is_blind))
        return counts

    return tally


def check_no_masks(counts: Counter[Any]) -> None:
    """Refuse a list in brackets that no event of any input tells from a mask."""
    for seen in _ambiguous(counts):
        raise InputError(
            f"In {seen.base}[{seen.inside}], the list in brackets has a number for each item in "
            f"every event, so it could be a mask or positions. Write {seen.base}[({seen.inside}) != 0] "
            f"for a mask, as RDataFrame takes it, or {seen.base}[int({seen.inside})] for positions."
        )


def _likenesses(values: Any, index: Any) -> Iterator[tuple[Any, np.ndarray]]:
    lengths, largest = ops.reduced("num", index), ops.reduced("max", index)
    could_be_mask = (lengths == ops.reduced("num", values)) & ops.reduced("all", index >= 0)
    yield "no mask", ~could_be_mask
    yield "no positions", could_be_mask & (largest >= lengths)
    yield "0 and 1", could_be_mask & (largest <= 1)
    yield "above 1", could_be_mask & (largest > 1)


def _ambiguous(counts: Counter[Any]) -> Iterator[_Seen]:
    for seen in +counts:
        found = {other.likeness for other in +counts if other[:2] == seen[:2]}
        if "no mask" not in found and ("no positions" in found or "above 1" not in found):
            yield seen
