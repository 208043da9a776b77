"""The columns of a TTree or an RNTuple: its branches or fields, and the members of their objects."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import uproot

from sigsift.tables.failures import is_out_of_memory
from sigsift.tables.members import Member, by_name, members_of, to_arrow

_NUMBER = r"(bool|char|float|double|(u?int|float|double)\d+_t)"
_PLAIN = {
    0: re.compile(_NUMBER, re.IGNORECASE),
    1: re.compile(rf"{_NUMBER}\[\d*\]|(vector|(ROOT::)?(VecOps::)?RVec)<{_NUMBER}>", re.IGNORECASE),
}


@dataclass(frozen=True)
class Layout:
    """Each column under its own name, and under the others that it goes by."""

    members: dict[str, Member]
    places: dict[str, int]  # of each member's stored column, among the tree's `values()`
    names: dict[str, list[str]]  # a name that several columns share lists them all


def layout_of(tree: Any) -> Layout:
    """A branch keeps its own name, unless that needs its parents' to tell it from another."""
    stored = tree.values()
    if isinstance(tree, uproot.TTree):
        short, full = [branch.name for branch in stored], list(map(_full_name, stored))
    else:
        short = full = tree.keys()
    counts, known = Counter(short), dict[str, list[Member]]()
    members, places, names = [], dict[str, int](), dict[str, list[str]]()
    for place, (item, short_name, whole) in enumerate(zip(stored, short, full, strict=True)):
        name = short_name if counts[short_name] == 1 else whole
        if name in places:  # nothing tells them apart, so using the name is refused
            names[name].append(name)
            continue
        places[name] = place
        for member in _members(item, known):
            members.append(member := replace(member, column=name))
            for alias in {
                name,
                short_name,
                whole,
                _without_sizes(short_name),
                _without_sizes(whole),
            }:
                names.setdefault(replace(member, column=alias).name, []).append(member.name)
    chosen = by_name(members)
    repeated = {name for name in places if names[name].count(name) > 1 and counts[name] > 1}
    names |= {name: [name] for name in chosen if name not in repeated}
    return Layout({n: m for n, m in chosen.items() if n not in repeated}, places, names)


def _full_name(branch: uproot.TBranch) -> str:
    """ROOT repeats a parent's name in its branches' only if it ends in a dot, or is a collection's."""
    if not isinstance(parent := branch.parent, uproot.TBranch):
        return str(branch.name)
    short_name = branch.name.removeprefix(parent.name.removesuffix(".") + ".")
    if (
        short_name == branch.name
        and "." in parent.name
        and short_name.startswith(parent.name.split(".")[0] + ".")
    ):
        return _full_name(parent).removesuffix(parent.name) + short_name  # below a base class
    return f"{_full_name(parent).removesuffix('.')}.{short_name}"


def _without_sizes(name: str) -> str:
    """The branch of an object's array is called `Jet.Tau[5]`."""
    return re.sub(r"(\[\w*\])+$", "", name)


def is_leaf_list(branch: uproot.TBranch) -> bool:
    """Tell whether it holds one C struct for each event, as from `x/D:y/I`."""
    return type(interpretation := branch.interpretation) is uproot.AsDtype and bool(
        interpretation.to_dtype.names
    )


def _members(item: Any, known: dict[str, list[Member]]) -> list[Member]:
    """`known` keeps those of each C++ type, since a file may have hundreds of branches of one."""
    kind = str(item.typename).replace("std::", "")
    is_branch = isinstance(item, uproot.TBranch)
    if is_branch or item.top_level:  # the branch of a split collection counts its objects
        for depth, pattern in _PLAIN.items():
            if pattern.fullmatch(kind):
                return [Member("", kind, depth)]
    if item.branches if is_branch else item.fields:
        return [Member("", kind, None)]
    if is_branch and is_leaf_list(item):
        leaves = item.interpretation.to_dtype.fields.items()
        of_leaves = [Member("", leaf.base.name, leaf.ndim, (name,)) for name, (leaf, *_) in leaves]
        return [Member("", kind, None), *of_leaves]
    if not is_branch:  # the form holds the records and lists around the field too
        return [Member("", kind, [None, *(member.depth for member in _typed(item))][-1])]
    if (key := f"{kind} {type(item.interpretation)}") not in known:
        first, *others = [*_typed(item)] or [Member("", kind, None)]
        known[key] = [replace(first, type=kind), *others]
    return known[key]


def _typed(item: Any) -> Iterator[Member]:
    """Nothing for a type that uproot can't read, on which it fails in many ways."""
    try:
        is_branch = isinstance(item, uproot.TBranch)
        form = item.interpretation.awkward_form(item.file) if is_branch else item.to_akform()[0]
        yield from members_of("", to_arrow(form.length_zero_array()).type)
    except Exception as error:
        if is_out_of_memory(error) or isinstance(error, OSError):
            raise
