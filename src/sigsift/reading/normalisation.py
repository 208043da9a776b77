"""A sample's scale: cross-section × luminosity / sum of generator weights."""

import logging
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sigsift.analysis.physics import Vocabulary
from sigsift.analysis.samples import Sample, WeightSum
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError
from sigsift.expressions.expression import Language
from sigsift.expressions.formula import Scope
from sigsift.expressions.operations import truth
from sigsift.tables.base import Table
from sigsift.tables.formats import format_of, open_table

logger = logging.getLogger(__name__)


Counts = Mapping[Hashable, float]


class EventSum(NamedTuple):
    """The sum of the expression `text` over the rows of a table that pass `select`."""

    addresses: tuple[tuple[str, str], ...]
    text: str
    select: str | None

    @classmethod
    def of(cls, table: Table, source: WeightSum, weight: str | None) -> "EventSum":
        """Return the sum that `source` asks for, in a sample with this weight."""
        text = weight if source.events is True else source.events
        return cls(table.addresses, text or "1", source.select)


def scaled_sample(
    name: str, sample: Sample, analysis: Analysis, tables: list[Table], known: Counts
) -> Sample:
    """Return the sample with its cross-section folded into `scale`. `known` has `EventSum`s."""
    if sample.cross_section is None or analysis.luminosity is None or sample.sum_of_weights is None:
        return sample
    total = sample.sum_of_weights
    if isinstance(total, WeightSum):
        weight = sample.weight or analysis.weight
        if not weight and total.branch and "sumw" in total.branch.casefold():
            raise InputError(
                f"The sample {name!r} is divided by {total.branch}, but its events have no weight. "
                'Give the generator\'s, as in weight = "genWeight", or weight = 1.'
            )
        language = Language(tables[0], analysis)
        for text in filter(None, (*analysis.features, analysis.select, sample.select, weight)):
            language.bind(text)  # a mistyped branch shouldn't wait for the sums
        total = sum(_sums(total, weight, tables, analysis, known))
    if not 0 < total < np.inf:
        raise InputError(
            f"The sum of generator weights of {name!r} is {total:g}, but must be positive. Check sum_of_weights."
        )
    scale = sample.scale * sample.cross_section * analysis.luminosity / total
    logger.info(
        "Sample %s: the generator weights add up to %.8g, so its scale is %.6g.", name, total, scale
    )
    return sample.changed(scale=scale, cross_section=None, sum_of_weights=None)


def _sums(
    source: WeightSum, weight: str | None, tables: list[Table], words: Vocabulary, known: Counts
) -> Iterator[float]:
    if source.events is not None:
        for table in tables:
            wanted = EventSum.of(table, source, weight)
            is_known = wanted in known
            yield known[wanted] if is_known else total(table, wanted.text, words, wanted.select)
        return
    from sigsift.tables.root_files import histogram_bin

    # A file counts once, however many trees it gives.
    for path in dict.fromkeys(table.path for table in tables):
        if path is None or format_of(path) != "ROOT":
            raise InputError(
                f'{path} isn\'t a ROOT file, so give its sum_of_weights as a number or "events".'
            )
        if source.histogram is not None:
            yield histogram_bin(path, source.histogram, source.bin or 0)
        else:
            tree, _, branch = (source.branch or "").partition(":")
            yield total(open_table(path, tree), branch)


def total(
    table: Table, text: str, words: Vocabulary | None = None, select: str | None = None
) -> float:
    """The sum of an expression over all rows, or those that pass `select`."""
    language = Language(table, words)
    value, cut = language.bind(text), language.bind(select or "1")
    if table.rows == 0:
        return 0.0
    chunks = table.filled_chunks(cut.columns | value.columns or table.any_column())
    scopes = (Scope(chunk.columns, chunk.size, chunk.start) for chunk in chunks)
    return float(sum(value(scope)[truth(cut(scope))].sum(dtype=float) for scope in scopes))
