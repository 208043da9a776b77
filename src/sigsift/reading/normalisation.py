"""A sample's scale: cross-section × luminosity / sum of generator weights."""

import logging
import re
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


# The generated events' count and sum of weights, by tree. Older NanoAOD ends both in an underscore.
_BOOKKEEPING = {
    "Runs": ("genEventCount", "genEventSumw"),
    "sumWeights": ("totalEvents", "totalEventsWeighted"),
}
_LEAST_STRETCH = 50
_ROUNDING = 1e-4  # of a sum of float32 weights
_TOTAL_NAME = re.compile(r"(?i)sum|n_?events")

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
    luminosity = analysis.luminosity_of(sample)
    if sample.cross_section is None or luminosity is None:
        return sample
    total = sum_of_weights(name, sample, analysis, tables, known)
    scale = sample.scale * sample.cross_section * luminosity / total
    logger.info(
        "Sample %s: the generator weights add up to %.8g, so its scale is %.6g.", name, total, scale
    )
    return sample.changed(scale=scale, cross_section=None, sum_of_weights=None)


def sum_of_weights(
    name: str, sample: Sample, analysis: Analysis, tables: list[Table], known: Counts
) -> float:
    """Return the sum of a sample's generator weights, from wherever the sample says that it is."""
    total = sample.sum_of_weights or 0.0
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
    return total


def _sums(
    source: WeightSum, weight: str | None, tables: list[Table], words: Vocabulary, known: Counts
) -> Iterator[float]:
    if source.events is not None:
        for table in tables:
            check_is_no_skim(table)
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
            table = open_table(path, tree)
            if table.rows in {table.rows for table in tables if table.path == path}:
                _check_is_no_total(table, branch, table.address in {t.address for t in tables})
            yield total(table, branch)


def check_is_no_skim(table: Table) -> None:
    """Refuse a sum over the events of a file whose bookkeeping says that more were generated."""
    from sigsift.tables.root_files import opened, trees_in

    if not (table.path and table.tree and table.rows is not None):
        return
    with opened(table.path) as file:
        tree = next((name for name in _BOOKKEEPING if name in trees_in(file)), None)
    if tree is None:
        return
    runs = open_table(table.path, tree)
    count, weights = (runs.find(name) or runs.find(f"{name}_") for name in _BOOKKEEPING[tree])
    if count:
        stated, found = total(runs, count), float(table.rows)
    elif weights and table.find("genWeight"):
        stated, found = total(runs, weights), total(table, "genWeight")
    else:
        return
    if abs(found - stated) > _ROUNDING * abs(stated):
        raise InputError(
            f"{table.name} is a skim: its tree {tree} gives {stated:.8g} for {count or weights}, but "
            f"its events give {found:.8g}. A sum over them would leave out what was dropped, so "
            f'write sum_of_weights = "{tree}:{weights or count}", or a number.'
        )


def _check_is_no_total(table: Table, branch: str, is_events: bool) -> None:
    """Refuse a branch of the events that repeats the whole sample's sum in each of them."""
    if not (column := table.find(branch)) or not table.is_numeric(column) or (table.rows or 0) < 2:
        return
    values = table.read({column: "number"})[column]
    # Merged files repeat each one's total for a stretch of rows.
    is_repeated = np.count_nonzero(np.diff(values)) <= len(values) // _LEAST_STRETCH
    if (is_repeated and np.any(np.abs(values) != 1)) or (is_events and _TOTAL_NAME.search(column)):
        raise InputError(
            f"{table.name}: {branch!r} has a value for each event, and the first is "
            f"{values[0]:.8g}. If each event repeats the whole sample's sum, write sum_of_weights = "
            f"{values[0]:.8g}; if it repeats its own file's, add those up. If it is each event's own "
            f'weight, write sum_of_weights = {{ events = "{branch}" }}.'
        )


def total(
    table: Table, text: str, words: Vocabulary | None = None, select: str | None = None
) -> float:
    """Return the sum of an expression over all rows, or those that pass `select`."""
    language = Language(table, words)
    value, cut = language.bind(text), language.bind_selection(select or "1")
    if table.rows == 0:
        return 0.0
    chunks = table.filled_chunks(cut.columns | value.columns or table.any_column())
    scopes = (Scope(chunk.columns, chunk.size, chunk.start) for chunk in chunks)
    return float(sum(value(scope)[truth(cut(scope))].sum(dtype=float) for scope in scopes))
