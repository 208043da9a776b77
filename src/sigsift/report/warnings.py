"""Say each warning once, and put those of one kind together."""

import re
from collections.abc import Collection, Iterable

from sigsift.errors import listed

# What two warnings of one kind differ in: a quoted name, a parameter or a number.
_PARTICULARS = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"|\b\w+_[^\s,]+|[-+]?\d[\d.,e+-]*|\b(up|down)\b"""
)


def grouped(texts: Iterable[str], hypotheses: Collection[str] = ()) -> list[list[str]]:
    """Return the warnings by kind. One that several hypotheses have names them all."""
    whose: dict[str, list[str]] = {}
    for text in texts:
        owner = next((name for name in hypotheses if text.startswith(f"For {name}: ")), None)
        whose.setdefault(text.removeprefix(f"For {owner}: "), []).extend([owner] if owner else [])
    kinds: dict[str, list[str]] = {}
    for text, owners in whose.items():
        subject = "every hypothesis" if len(owners) == len(hypotheses) else listed(owners)
        kinds.setdefault(_PARTICULARS.sub("", text), []).append(
            f"For {subject}: " * bool(owners) + text
        )
    return list(kinds.values())
