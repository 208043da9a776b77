"""Find the friends of an input: other files or trees that hold further columns of its rows."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sigsift.analysis.paths import is_own_tree, is_tree_of, location, split_suffix, stands_for
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError, listed, suggest
from sigsift.reading.placeholders import PLACEHOLDER, PLACEHOLDERS, values_of
from sigsift.reading.source import Input
from sigsift.storage.remote import Location, is_url
from sigsift.tables.base import Table
from sigsift.tables.formats import checked_format, open_table
from sigsift.tables.joined import JoinedTable

logger = logging.getLogger(__name__)


class _NoFriendError(InputError):
    """There is no such file or tree."""


def with_friends(
    inputs: Sequence[Input], analysis: Analysis, trained: Analysis | None = None
) -> list[Input]:
    """Return each input with those of its sample, or else of the analysis.

    Bare files that are given to a run take theirs from what it was `trained` with. They may then
    do without one whose columns aren't needed.
    """
    owners: dict[object, Table] = {}
    result = []
    for item in inputs:
        table, friends, remark = item.table, [], ""
        of_sample = analysis.samples[item.sample].friends if item.sample else []
        patterns = [(text, item.sample) for text in of_sample or analysis.friends]
        if trained:
            patterns, remark = _inherited(table, trained)
        for text, sample in patterns:
            try:
                friends.append(_open(text, table, sample))
            except _NoFriendError as error:
                if not trained and table.rows != 0:
                    raise
                remark += f"{error} "
            else:
                if trained and "{tree}" not in text:
                    _doubt_for_another_tree(friends[-1], table, trained)
        friends = list({friend.address: friend for friend in friends}.values())
        for friend in friends:
            _check_own(friend, table, owners.setdefault(friend.address, table))
        if friends and not (table.rows == 0 and all(friend.rows == 0 for friend in friends)):
            table = JoinedTable(table, friends, analysis.id_columns)
        table.remark += remark
        result.append(replace(item, table=table))
    return result


def _inherited(table: Table, trained: Analysis) -> tuple[list[tuple[str, str | None]], str]:
    """A run's own file has its own friends. Another has those that go by its name, in any sample."""
    groups: dict[str | None, tuple[list[str], list[str]]] = {
        name: (sample.files, sample.friends or trained.friends)
        for name, sample in trained.samples.items()
    } or {None: (trained.files, trained.friends)}
    known = [
        (text, name)
        for name, (specs, friends) in groups.items()
        if friends and any(_is_among(table, spec) for spec in specs)
        for text in friends
    ]
    texts = dict.fromkeys(text for _, friends in groups.values() for text in friends)
    general = [
        text for text in texts if (is_own_tree(text) or "{stem}" in text) and "{sample}" not in text
    ]
    if known or len(general) == len(texts):
        return known or [(text, None) for text in general], ""
    remark = "Some of the run's friends are for its own files, so name these in an analysis.toml. "
    return [(text, None) for text in general], remark


def _doubt_for_another_tree(friend: Table, table: Table, trained: Analysis) -> None:
    specs = [
        *trained.files,
        *(spec for sample in trained.samples.values() for spec in sample.files),
    ]
    read, tree = [split_suffix(s)[1] for s in specs if _is_among(table, s)], table.address[1]
    if read and friend.address[1] != tree and all(n and not is_tree_of(n, tree) for n in read):
        logger.warning(
            "%s isn't the tree that the run read, but gets its friend %s. Those columns are right "
            "only if the rows of both trees line up.", table.name, friend.name,
        )  # fmt: skip


def _is_among(table: Table, spec: str) -> bool:
    def absolute(name: str) -> str:
        return name if is_url(name) else os.path.normpath(Path(name).expanduser().absolute())

    return stands_for(absolute(split_suffix(spec)[0]), absolute(str(table.path)))


def _check_own(friend: Table, table: Table, owner: Table) -> None:
    if friend.address == table.address:
        raise InputError(f"{table.name} is its own friend. Name another file or tree.")
    if owner.address != table.address:
        raise InputError(
            f"{friend.name} would be the friend of both {owner.name} and {table.name}, but its rows "
            "can belong to only one. Put {stem}, {folder}, {sample} or {tree} in its name."
        )


def _open(text: str, table: Table, sample: str | None) -> Table:
    assert table.path is not None
    pattern, tree = ("", text.removeprefix(":")) if is_own_tree(text) else split_suffix(text)
    values = values_of(table.path, table.tree, [sample] if sample else [])
    names = [_filled(pattern, table, spelling) for spelling in _spellings(values)]
    path = _existing(names, table) if pattern else table.path
    if checked_format(path) == "ROOT":
        return _tree(path, tree and _filled(tree, table, values), table)
    if tree:
        raise _NoFriendError(
            f"{path} isn't a ROOT file, so it has no tree for the friend {text!r}."
        )
    return open_table(path)


def _spellings(values: dict[str, str]) -> Iterator[dict[str, str]]:
    """The stem of `a.root.1` is `a.root`, and its friend may as well go by `a`."""
    yield values
    if (short := re.sub(r"\.(root|parquet)(\.\d+)*$", "", values["stem"])) != values["stem"]:
        yield values | {"stem": short}


def _filled(pattern: str, table: Table, values: dict[str, str]) -> str:
    for name in PLACEHOLDER.findall(pattern):
        if name not in values:
            raise InputError(f"{table.name} has no {name}, so {pattern} can't name its friend.")
    return PLACEHOLDER.sub(lambda match: values[match[1]], pattern)


def _existing(names: list[str], table: Table) -> Location:
    for path in map(location, names):
        if path.exists():
            return path
    unknown = re.findall(r"\{(\w+)\}", Path(names[0]).name)
    hint = suggest(unknown[0], PLACEHOLDERS) if unknown else "Check `friends`."
    raise _NoFriendError(f"There is no file {names[0]}, the friend of {table.name}. {hint}")


def _tree(path: Location, name: str | None, table: Table) -> Table:
    """A tree in the folder of the input's own goes first."""
    from sigsift.tables.root_files import event_trees, opened, trees_in
    from sigsift.tables.root_table import RootTable

    main_tree = table.address[1]
    folder = main_tree[: main_tree.rfind("/") + 1]
    with opened(path) as file:
        trees = trees_in(file)
        if name:
            found = [n for n in (folder + name, name) if n.partition(";")[0] in trees][:1]
        else:
            others = [n for n in event_trees(trees) if (str(path.resolve()), n) != table.address]
            near = [n for n in others if n.startswith(folder)]
            found = [main_tree] if main_tree in others else near or others
        if len(found) > 1:
            raise InputError(
                f"The friend {path} has several trees: {listed(found)}. Name one, as in {path}:{found[0]}."
            )
        if not found:
            which = f" {name!r}" if name else ""
            raise _NoFriendError(
                f"{path} has no tree{which} to be the friend of {table.name}. {suggest(name or '', trees)}"
            )
        return RootTable(path, found[0], file[found[0]])
