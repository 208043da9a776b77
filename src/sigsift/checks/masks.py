"""Lists of whole numbers in brackets, which could be positions or a mask.

sigsift always takes them for positions. RDataFrame takes them for a mask, and stores its masks so.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sigsift.errors import InputError
from sigsift.expressions import operations as ops
from sigsift.reading.blocks import Block, BlockReader
from sigsift.reading.normalisation import Counts
from sigsift.reading.pieces import Tally


class _Seen(NamedTuple):
    """Some event's list in `base[inside]`, and whether it could be a mask."""

    base: str
    inside: str
    is_like_mask: bool


def mask_likeness(readers: Sequence[BlockReader]) -> Tally:
    """Count the simulated events whose list in brackets could be a mask, and those that rule that out."""
    binder = readers[0].binder
    simulated = [number for number, reader in enumerate(readers) if not reader.is_collisions]
    # What is bound later than this is the guards' own, and its columns may not be read.
    indexings = list({(own.base, own.inside): own for own in binder.language.indexings}.values())
    indexings = [own for own in indexings if own.columns <= binder.wanted.keys()]

    def tally(blocks: Sequence[Block]) -> Counts:
        counts = Counter[Hashable]()
        for indexing in indexings if simulated else ():
            block = blocks[simulated[0]]
            with np.errstate(all="ignore"):
                values, index = (own.run(block.scope) for own in indexing.formulas)
            if values.ndim == index.ndim == 2 and ops.kind_of(index) != "b":
                is_like = ops.reduced("num", index) == ops.reduced("num", values)
                is_like &= ops.reduced("all", (index == 0) | (index == 1))
                is_filled = ops.reduced("num", index) > 0
                for state, rows in ((True, is_like & is_filled), (False, ~is_like)):
                    counts[_Seen(indexing.base, indexing.inside, state)] += int(
                        np.sum(rows & ~block.is_blind)
                    )
        return counts

    return tally


def check_no_masks(counts: Counter[Any]) -> None:
    """Refuse a list in brackets that no event of any input tells from a mask."""
    for seen in _ambiguous(counts):
        raise InputError(
            f"In {seen.base}[{seen.inside}], the list in brackets has a 0 or a 1 for each item in "
            f"every event, so it could be a mask or positions. Write {seen.base}[({seen.inside}) != 0] "
            f"for a mask, as RDataFrame takes it, or {seen.base}[int({seen.inside})] for positions."
        )


def _ambiguous(counts: Counter[Any]) -> Iterator[_Seen]:
    return (s for s in +counts if s.is_like_mask and not counts[s._replace(is_like_mask=False)])
