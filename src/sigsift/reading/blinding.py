"""Keep the signal regions of earlier runs blind, when the analysis has changed since."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sigsift.analysis.paths import is_tree_of
from sigsift.analysis.physics import Vocabulary
from sigsift.analysis.section import Section
from sigsift.reading.source import Input, Source
from sigsift.tables.identity import identify_among


class BlindFile(Section):
    """A file of collision data, with the selection of its sample."""

    checksum: str
    tree: str | None
    select: str | None


class BlindRegion(Section):
    """A signal region whose collision data haven't been seen."""

    select: str | None
    files: list[BlindFile]
    vocabulary: Vocabulary  # behind its selections
    hashed_whole: bool = True  # False if its run is known to have sampled its large files


def kept_blind(
    source: Source, regions: Sequence[BlindRegion], checksums: Mapping[str, str]
) -> Source:
    """The source, with `regions` out of reach of its control regions and its simulation.

    Control regions leave them out of every sample, so that data and simulation still compare.
    """

    def marked(item: Input, region: BlindRegion) -> Input:
        table, checksum = item.table, checksums.get(str(item.table.path))
        if source.is_collisions(item) or not (table.path and checksum):
            return item
        if region.hashed_whole:
            checksum = identify_among(table.path, [f.checksum for f in region.files], checksum)
        cuts = tuple(
            (region.vocabulary.cut(region.select), region.vocabulary.cut(file.select))
            for file in region.files
            if file.checksum == checksum
            and not (file.tree and table.tree and not is_tree_of(file.tree, table.tree))
        )
        return replace(item, blind=item.blind + cuts)

    for region in regions:
        inputs = [marked(item, region) for item in source.inputs]
        select = region.vocabulary.cut(region.select)
        source = replace(source, inputs=inputs, vetoes=(*source.vetoes, select))
        source = source.blinded_by(source, select)
    return source
