"""A user's names as the names of columns, in any format."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, count


def branch_labels(names: Iterable[str], endings: Sequence[str] = ()) -> dict[str, str]:
    """Return each name in letters, digits and `_`, and numbered where it would clash in any letter case.

    A label must not clash with the `endings` either, alone or followed by one. Names that are
    valid as they are choose first.
    """
    cleaned = {name: re.sub(r"\W+", "_", name, flags=re.ASCII) or "_" for name in names}
    used, labels = {ending.casefold() for ending in endings}, {}

    def claims(label: str) -> set[str]:
        return {f"_{label}{ending}".casefold() for ending in ("", *endings)}

    for name in cleaned:
        if cleaned[name] == name and not claims(name) & used:
            labels[name] = name
            used |= claims(name)
    for name in [name for name in cleaned if name not in labels]:
        numbered = (f"{cleaned[name]}_{number}" for number in count(2))
        labels[name] = next(c for c in chain([cleaned[name]], numbered) if not claims(c) & used)
        used |= claims(labels[name])
    return labels


def with_endings(labels: Sequence[str], endings: Iterable[str]) -> dict[str, list[str]]:
    """Return the labels under no ending and under each one.

    Of two that clash, the later is numbered.
    """
    used: set[str] = set()

    def claimed(name: str) -> str:
        numbered = (f"{name}_{number}" for number in count(2))
        free = next(c for c in chain([name], numbered) if c.casefold() not in used)
        used.add(free.casefold())
        return free

    return {ending: [claimed(label + ending) for label in labels] for ending in ("", *endings)}
