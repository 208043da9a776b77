"""Eras: the periods of data taking, each with its luminosity and its own files."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sigsift.analysis.section import Positive, Section
from sigsift.errors import listed, suggest

ERA = "era"  # the name of the column
_IN_A_PATH = "{era}"
_KEYS_BY_ERA = ("files", "friends", "weight", "select", "scale", "cross_section", "sum_of_weights")
_KEYS_OF_A_SUM = {"branch", "histogram", "bin", "events", "select"}


class Era(Section):
    """One period of data taking."""

    luminosity: Positive | None = None
    """The era's integrated luminosity, in the inverse of the cross-sections' unit."""


class EraOfTable(NamedTuple):
    """The era that all rows of a table are of, among the `names` of the analysis's eras."""

    name: str
    names: tuple[str, ...]


def in_era(text: str, era: str) -> str:
    """Return a file's name with the era in place of `{era}`."""
    return text.replace(_IN_A_PATH, era)


def is_by_era(value: object) -> bool:
    """Tell whether a key's value is a table by era. The source of a sum of weights is a table too."""
    return isinstance(value, Mapping) and _KEYS_OF_A_SUM.isdisjoint(map(str.casefold, value))


def check_era(era: str, eras: Mapping[str, Any], subject: str) -> None:
    """Refuse an era that `[eras]` doesn't have."""
    if not eras:
        raise ValueError(f"{subject} names the era {era!r}, but there is no table [eras]")
    if era not in eras:
        raise ValueError(f"{subject} names the unknown era {era!r}. {suggest(era, eras)}")


def check_names(eras: Mapping[str, Any]) -> None:
    """Refuse a name that couldn't stand in a path, an expression and a parameter's name alike."""
    for era in eras:
        if not re.fullmatch(r"[\w.+-]+", era):
            raise ValueError(f"the era {era!r} needs a name of letters, digits, _, . and -")


def samples_by_era(name: str, stated: dict[str, Any], eras: Mapping[str, Any]) -> dict[str, Any]:
    """Return the samples that one stated sample stands for: NAME_ERA for each of its eras.

    They form one group, and so one template. A table of files leaves out the eras that it lacks.
    """
    keys = {key.casefold(): value for key, value in stated.items()}
    tables = {key: keys[key] for key in _KEYS_BY_ERA if is_by_era(keys.get(key))}
    for key, table in tables.items():
        for era in table:
            check_era(era, eras, f"samples.{name}.{key}")
    if not eras and _IN_A_PATH in str(keys.get("files")):
        raise ValueError(f"the files of {name!r} have {_IN_A_PATH}, but there is no table [eras]")
    if not (eras and keys.get("files")):
        return {name: stated}
    if keys.get("era") is not None:
        check_era(era := str(keys["era"]), eras, f"the sample {name!r}")
        return {name: _of_era(name, keys, tables, era)}

    _check_eras_differ(name, keys, eras)
    shared = {"group": keys.get("group") or name, "derived": {"of": name}}
    return {
        f"{name}_{era}": _of_era(name, keys, tables, era) | shared
        for era in eras
        if era in tables.get("files", eras)
    }


def _of_era(name: str, keys: dict[str, Any], tables: dict[str, Any], era: str) -> dict[str, Any]:
    if lacking := [key for key, table in tables.items() if era not in table]:
        raise ValueError(f"samples.{name}.{lacking[0]} has no value for the era {era!r}")
    sample = keys | {key: table[era] for key, table in tables.items()} | {"era": era}
    for key in sample.keys() & {"files", "friends"}:
        specs = sample[key] if isinstance(sample[key], list) else [sample[key]]
        sample[key] = [in_era(spec, era) if isinstance(spec, str) else spec for spec in specs]
    return sample


def _check_eras_differ(name: str, keys: dict[str, Any], eras: Mapping[str, Any]) -> None:
    """The same events in two eras would pass for independent ones in every error."""
    has_own_files = is_by_era(keys["files"]) or _IN_A_PATH in str(keys["files"])
    select = keys.get("select")
    has_own_rows = is_by_era(select) or re.search(rf"\b{ERA}\b", str(select))
    if len(eras) > 1 and not (has_own_files or has_own_rows):
        raise ValueError(
            f"the sample {name!r} has the same events in the eras {listed(eras)}. Put "
            f"{_IN_A_PATH} into its files, give them as a table (files.{next(iter(eras))} = ...), "
            "or name its one era with `era`"
        )


def shared_sum_warnings(samples: Mapping[str, Any]) -> Iterator[str]:
    """Warn of a sample that has one number as the sum of weights of several eras."""
    stated_sums = Counter(
        (sample.stated_name(name), sample.sum_of_weights)
        for name, sample in samples.items()
        if sample.era and isinstance(sample.sum_of_weights, float) and not sample.inverted
    )
    for (name, total), eras in stated_sums.items():
        if eras > 1:
            yield (
                f"Each era of {name!r} is divided by the same sum of weights, {total:g}. If that is "
                "the sum of all eras, give a table with each era's own."
            )
