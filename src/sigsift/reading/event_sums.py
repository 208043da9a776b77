"""Add up a sample's generator weights in the pass that reads its events."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from sigsift.analysis.samples import WeightSum
from sigsift.expressions.operations import truth
from sigsift.reading.blocks import Block, BlockReader
from sigsift.reading.normalisation import Counts, EventSum


def event_sums(readers: Sequence[BlockReader]) -> Callable[[Sequence[Block]], Counts]:
    """Return what gives a chunk's share of each `EventSum` that these readers' samples ask for."""
    bound = {}
    for reader in readers:
        analysis = reader.plan.analysis
        sample = analysis.samples.get(reader.item.sample or "")
        source = sample.sum_of_weights if sample else None
        if sample and isinstance(source, WeightSum) and source.events is not None:
            wanted = EventSum.of(reader.item.table, source, sample.weight or analysis.weight)
            language = reader.binder.language
            expressions = language.bind(wanted.text), language.bind_selection(wanted.select or "1")
            bound[wanted] = list(map(reader.binder.reading, expressions))

    def tally(blocks: Sequence[Block]) -> Counts:
        scope, sums = blocks[0].scope, Counter[Hashable]()
        for wanted, (value, select) in bound.items():
            sums[wanted] = value(scope)[truth(select(scope))].sum(dtype=float)
        return sums

    return tally
