"""Guess the samples that some files make: their roles, their weights and their id."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sigsift.analysis.paths import split_suffix
from sigsift.analysis.samples import Sample
from sigsift.analysis.schema import CLASS_NAMES, ENTRY, Analysis
from sigsift.checks.candidates import (
    MOST_CANDIDATES,
    candidates_id,
    looks_like_candidates,
    names_event,
)
from sigsift.errors import InputError, listed
from sigsift.init.probes import Probe, column_in, first_rows, probe, quoted
from sigsift.reading import frameworks
from sigsift.reading.frameworks import Framework, columns_of, fits, framework_of
from sigsift.reading.labels import NO_CLASS, classes_of
from sigsift.reading.opening import open_inputs
from sigsift.stats.fingerprints import mixed
from sigsift.tables.base import Table

_MOST_CLASSES = 20


@dataclass
class Guess:
    """One sample. `notes` says, by key, what its reader should know."""

    name: str
    specs: list[str]
    tables: list[Table]
    role: str = ""
    select: str | None = None
    weight: str | None = None
    notes: dict[str, str] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        """Whether all its jobs selected nothing."""
        return all(table.rows == 0 for table in self.tables)


@dataclass(frozen=True)
class Label:
    """A column that divides files into signal and background."""

    column: str
    selects: tuple[str, str]  # signal's first
    signal: str | None = None  # its value, where that isn't a usual one
    is_whole: bool = False  # whether the key `label` would take every row


def open_samples(specs: Sequence[str]) -> list[Guess]:
    """One for each file or glob, with the role that its name suggests, if any."""
    names = _names(specs)
    samples = {n: Sample(files=[s], role="background") for n, s in zip(names, specs, strict=True)}
    inputs = open_inputs(Analysis(samples=samples))
    return [
        Guess(
            name,
            own.files,
            [item.table for item in inputs if item.sample == name],
            _role_of(name) or _role_of(_stem(own.files[0])),
        )
        for name, own in samples.items()
    ]


def _role_of(name: str) -> str:
    return next((role for role, pattern in frameworks.ROLES if fits(pattern, name)), "")


def _stem(spec: str) -> str:
    return key_of(Path(split_suffix(spec)[0]).name.partition(".")[0])


def key_of(text: str) -> str:
    """What can stand of a text as a bare key of TOML."""
    return re.sub(r"[^A-Za-z0-9_-]+", "", text).strip("_-")


def _names(specs: Sequence[str]) -> list[str]:
    """By the file, or else by the tree or the folder, whichever tells it from the others."""
    choices = []
    for spec in specs:
        pattern, tree = split_suffix(spec)
        texts = (_stem(spec), tree or "", Path(pattern).parent.name)
        choices.append(list(filter(None, map(key_of, texts))) or ["sample"])
    counts, names = Counter(name for own in choices for name in set(own)), list[str]()
    for own in choices:
        names.append(_unused(next((name for name in own if counts[name] == 1), own[0]), names))
    return names


def _unused(name: str, taken: Sequence[str]) -> str:
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 2))
    return next(own for own in (name, *numbered) if own not in taken)


def with_roles(files: list[Guess], framework: Framework) -> tuple[list[Guess], Label | None]:
    """The samples. If there is a label, the first two are the classes of the files that have it."""
    has_mark = [bool(column_in(own.tables, framework.simulated)) for own in files]
    if framework.simulated and any(has_mark):
        for own, is_simulated in zip(files, has_mark, strict=True):
            is_alike = framework_of(set(own.tables[0].columns)) == framework
            if is_alike and not (is_simulated or own.role or own.is_empty):
                own.role, own.notes["role"] = "data", f"it has no {framework.simulated}"
    label, labelled = _label(files, framework)
    others = [own for own in files if own not in labelled]
    if label is None:
        _fill_roles(others)
        return others, None
    specs, tables = [own.specs[0] for own in labelled], [t for own in labelled for t in own.tables]
    classes = [
        Guess(_unused(role, [own.name for own in others]), specs, tables, role, select)
        for role, select in zip(("signal", "background"), label.selects, strict=True)
    ]
    for own in (own for own in others if not own.role):
        own.role, own.notes["role"] = "data", f"its events have no {label.column}"
    return classes + others, label


def _fill_roles(samples: list[Guess]) -> None:
    """Give each one a role, and each class a sample if there are enough."""
    filled = [own for own in samples if own.role != "data" and not own.is_empty]
    for role, order in (("signal", filled), ("background", filled[::-1])):
        others = [own for own in order if not own.role] or order
        if not any(own.role == role for own in filled) and len(filled) > (role == "background"):
            if others[0].role or role == "signal":
                others[0].notes["role"] = f"no name suggests a {role}, and a training needs one"
            others[0].role = role
    for own in samples:
        own.role = own.role or "background"


def _label(files: list[Guess], framework: Framework) -> tuple[Label | None, list[Guess]]:
    """With the files that it divides. Those in which it is always undefined are collision data."""
    for name in (*framework.matches, *frameworks.LABELS):
        columns = [column_in(own.tables, name) for own in files]
        if not (column := next(filter(None, columns), None)):
            continue
        seen = [(own, _label_values(own.tables, column)) for own in files]
        # A file of both classes may well be called data.csv, but not beside the simulation.
        simulated = [(own, values) for own, values in seen if own.role != "data"] or seen
        labelled = [(own, values) for own, values in simulated if set(values) - {""}]
        values = sum((values for _, values in labelled), Counter[str]())
        if not 1 < len(set(values) - {""}) <= _MOST_CLASSES:
            continue
        label = _classes(column, values, labelled[0][0].tables[0], framework)
        # Unless its values are the usual ones, files that make classes are the better guess.
        is_lacking = any(not values for own, values in simulated if not own.is_empty)
        if label.signal and (is_lacking or {own.role for own in files} >= set(CLASS_NAMES)):
            continue
        for own, values in simulated:
            if set(values) == {""}:
                own.role, own.notes["role"] = "data", f"its {column} is never defined"
        return label, [own for own, values in simulated if own.is_empty or set(values) - {""}]
    return None, []


def _label_values(tables: list[Table], column: str) -> Counter[str]:
    """Empty unless they could be classes: a column called `y` may as well be a rapidity."""
    counts = Counter[str]()
    with suppress(InputError):
        for (texts,) in first_rows(tables, [column], "text"):
            counts.update(texts.tolist())
            if len(counts) > _MOST_CLASSES or any(re.search(r"\d\.\d|inf$|\"", t) for t in counts):
                return Counter()
        return counts
    return Counter()


def _classes(column: str, counts: Counter[str], table: Table, framework: Framework) -> Label:
    name = quoted(column)
    if column in framework.matches:
        return Label(column, (f"{name} {framework.classes[0]}", f"{name} {framework.classes[1]}"))
    values, signal = sorted(set(counts) - {""}), None
    classes = classes_of(np.array(values), None)
    if NO_CLASS in classes or len(set(classes)) == 1:
        named = (v for v, own in zip(values, classes, strict=True) if own == 1 or "sig" in v)
        signal = next(named, min(values, key=counts.__getitem__))
        classes = classes_of(np.array(values), signal)
    is_number = table.is_numeric(table.need(column))
    tests = np.array([f"{name} == {v}" if is_number else f'{name} == "{v}"' for v in values])
    selects = " || ".join(tests[classes == 1]), " || ".join(tests[classes == 0])
    return Label(column, selects, signal, "" not in counts)


def weigh(samples: list[Guess], framework: Framework) -> None:
    """Give each simulated sample its likeliest weight that leaves its class a positive yield."""
    for role in CLASS_NAMES:
        own = [sample for sample in samples if sample.role == role]
        found = [next(_usable_weights(sample, framework), None) for sample in own]
        if sum(weight[1].total for weight in found if weight) <= 0:
            found = [next(_usable_weights(sample, framework, True), None) for sample in own]
        for sample, (text, values) in ((s, w) for s, w in zip(own, found, strict=True) if w):
            sample.weight = text
            if count := values.infinite + values.undefined:
                stated = f"({sample.select}) && " if sample.select else ""
                sample.select = f"{stated}isfinite({text})"
                sample.notes["select"] = (
                    f"drops {count:,} rows without a finite weight: find out why"
                )


def _usable_weights(
    sample: Guess, framework: Framework, positive: bool = False
) -> Iterator[tuple[str, Probe]]:
    """The sample gets a note on the first that is passed over."""
    for text in _weights(sample.tables, framework):
        selected = f"where({sample.select}, {text}, 0)" if sample.select else text
        found = probe([selected], sample.tables)[selected]
        if found.fault or (positive and found.total <= 0 and not sample.is_empty):
            fault = found.fault or f"it adds up to {found.total:g} in {sample.name}"
            sample.notes.setdefault("weight", f"{text} can't be the weight: {fault}")
        else:
            yield text, found


def _weights(tables: list[Table], framework: Framework) -> Iterator[str]:
    first = tables[0]
    alike = [name for name in first.columns if fits(frameworks.LONE_WEIGHT, name)]
    recipes = [*frameworks.TOTAL_WEIGHTS, framework.weight, *frameworks.OTHER_WEIGHTS]
    for recipe in recipes + (alike if len(alike) == 1 else []):
        names = columns_of(recipe, lambda name: column_in(tables, name))
        depths = [_depth(first, name) for name in names]
        if names and set(depths) <= ({0, 1} if recipe == framework.weight else {0}):
            yield " * ".join(
                quoted(n) + ("[0]" if d == 1 else "") for n, d in zip(names, depths, strict=True)
            )


def _depth(table: Table, name: str) -> int | None:
    """None for the parent of a split list, which reads as its length."""
    return None if table.members(column := table.need(name)) else table.depth(column)


def guess_id(samples: list[Guess], framework: Framework) -> tuple[list[str], str]:
    """The id, which is empty if rows seem to need one that the files lack, and a note on it."""
    tables = [table for own in samples for table in own.tables]
    simulated = [own for own in samples if own.role != "data" and not own.is_empty]
    firsts = list(dict.fromkeys(next(t for t in own.tables if t.rows != 0) for own in simulated))

    def find(name: str) -> str | None:
        column = column_in(tables, name)
        return column if column and all(_depth(t, column) == 0 for t in tables) else None

    named = [own for r in (*framework.ids, *frameworks.IDS) if (own := columns_of(r, find))]
    ids = next((own for own in named if _identifies(own, samples)), [])
    are_candidates = False
    with suppress(InputError):  # a column that the analysis doesn't use needn't be readable
        if not any(map(names_event, ids)):
            shared = (own for own in map(candidates_id, firsts) if own and all(map(find, own)))
            ids = next((own for own in shared if _identifies(own, samples)), ids)
        are_candidates = not ids and any(map(looks_like_candidates, firsts))
    if ids:
        return ids, "a guess; rows that share it are one event"
    if are_candidates:
        return [], "rows look like candidates: name what an event's rows share"
    unfit = f"{listed(named[0])} doesn't number the events" if named else None
    return [ENTRY], f"the entry number, as {unfit or 'the files share no event number'}"


def _identifies(names: list[str], samples: list[Guess]) -> bool:
    """Whether the columns hold whole numbers, which few rows of the simulation share."""
    for own in samples:
        try:
            keys = [mixed(*columns) for columns in first_rows(own.tables, names, "integer")]
        except InputError:
            return False
        if own.role != "data" and any(len(k) > MOST_CANDIDATES * len(np.unique(k)) for k in keys):
            return False
    return True
