"""Keep the signal regions of earlier runs blind, when the analysis has changed since."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sigsift.analysis.paths import is_own_tree, is_tree_of, split_suffix
from sigsift.analysis.physics import Vocabulary
from sigsift.analysis.section import Section
from sigsift.errors import InputError
from sigsift.reading.placeholders import PLACEHOLDER
from sigsift.reading.source import Input, Source
from sigsift.tables.base import Table
from sigsift.tables.identity import identify_among


class BlindFile(Section):
    """A file of collision data, with the selection of its sample."""

    checksum: str
    tree: str | None
    select: str | None
    friend_trees: list[str] = []  # as they were stated, or "*"
    name: str = ""  # without its folder


class BlindRegion(Section):
    """A signal region whose collision data haven't been seen."""

    select: str | None
    files: list[BlindFile]
    vocabulary: Vocabulary  # behind its selections
    hashed_whole: bool = True  # False if its run is known to have sampled its large files
    inputs: list[str] = []  # where the data have friends, the checksums of all the run's files


def kept_blind(
    source: Source, regions: Sequence[BlindRegion], checksums: Mapping[str, str]
) -> Source:
    """Return the source, with `regions` out of reach of its control regions and its simulation.

    Control regions leave them out of every sample, so that data and simulation still compare.
    """

    def marked(item: Input, region: BlindRegion) -> Input:
        table, checksum = item.table, checksums.get(str(item.table.path))
        if not (table.path and checksum):
            return item
        if region.hashed_whole:
            checksum = identify_among(table.path, [f.checksum for f in region.files], checksum)
        of_tree = [
            file
            for file in region.files
            if not (file.tree and table.tree and not is_tree_of(file.tree, table.tree))
        ]
        files = [file for file in of_tree if file.checksum == checksum]
        for file in files:
            _check_friends(table, file, region, checksums)
        if source.is_collisions(item):
            return item
        # A file that was made anew has another checksum. Its name tells it, or its use as data.
        remade = [file for file in of_tree if file.checksum not in checksums.values()]
        files = files or [file for file in remade if file.name == table.path.name]
        files = files or (remade if item.blind else [])
        cut = region.vocabulary.cut
        cuts = tuple((cut(region.select), cut(file.select)) for file in files)
        return replace(item, blind=item.blind + cuts)

    for region in regions:
        inputs = [marked(item, region) for item in source.inputs]
        select = region.vocabulary.cut(region.select)
        source = replace(source, inputs=inputs, vetoes=(*source.vetoes, select))
        source = source.blinded_by(source, select)
    return source


def friend_tree(friend: str) -> str:
    """Return the tree that a stated friend names, as a glob."""
    tree = friend.removeprefix(":") if is_own_tree(friend) else split_suffix(friend)[1]
    return PLACEHOLDER.sub("*", tree or "*")


def _check_friends(
    table: Table, file: BlindFile, region: BlindRegion, checksums: Mapping[str, str]
) -> None:
    """Blind rows are found anew by the old selections, which must then read the old values."""
    words = region.vocabulary.words_behind(region.select, file.select) if table.friends else ()
    for column in filter(None, map(table.find, sorted(words))):
        if (friend := table.origin(column)[0]) not in table.friends:
            continue
        trees = (is_tree_of(tree, friend.tree or "") for tree in file.friend_trees)
        is_same_tree = not friend.tree or "*" in file.friend_trees or any(trees)
        if checksums.get(str(friend.path)) not in region.inputs or not is_same_tree:
            raise InputError(
                f"An earlier run kept events of {table.name} blind by {column!r}, which now comes "
                f"from another friend, {friend.name}. Those events can't be told then. Restore the "
                "friend, and add any new values under another name."
            )
