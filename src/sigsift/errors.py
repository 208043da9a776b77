"""The errors that sigsift raises on purpose, and help with wording them."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType

from sigsift.secrets_in_urls import without_secrets


class SigsiftError(Exception):
    """A failure whose message names the cause and the way out, and no token of a URL."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class InputError(SigsiftError, ValueError):
    """A file, a setting or an argument that can't be used."""


class FitError(SigsiftError):
    """Why a likelihood fit failed, as the rest of a sentence about it."""


class DivergenceError(SigsiftError, ArithmeticError):
    """Training blew up, so there is no model."""


def suggest(name: str, known: Iterable[object]) -> str:
    """Return a sentence that offers the closest known names, or else lists some."""
    names = [str(other) for other in known]
    folded = {other.casefold(): other for other in names}
    if close := difflib.get_close_matches(name.casefold(), folded):
        likeness = {c: difflib.SequenceMatcher(None, c, name.casefold()).ratio() for c in close}
        closest = sorted(repr(folded[c]) for c in close if likeness[c] == likeness[close[0]])
        return f"Did you mean {' or '.join(closest)}?"
    return f"Choose from: {listed(names, 40)}."


def listed(names: Iterable[object], most: int = 8) -> str:
    """Return the names separated by commas, cut short after `most`."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def check_choice(setting: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a `value` that isn't one of `choices`."""
    if value not in (known := list(choices)):
        raise InputError(f"{setting} can't be {value!r}. {suggest(str(value), known)}")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which isn't installed. In sigsift's source folder, run: "
            f"pip install '.[{extra}]'"
        ) from error
