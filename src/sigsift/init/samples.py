"""Guess the samples that some files make: their roles, their weights and their id."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sigsift.analysis.paths import split_suffix
from sigsift.analysis.samples import CLASS_NAMES, UNKNOWN_ROLE, Sample
from sigsift.analysis.schema import ENTRY, Analysis
from sigsift.checks.candidates import (
    MOST_CANDIDATES,
    candidates_id,
    looks_like_candidates,
    names_event,
)
from sigsift.errors import InputError, listed
from sigsift.init import roles
from sigsift.init.probes import Probe, column_in, first_rows, probe, quoted
from sigsift.reading import frameworks
from sigsift.reading.frameworks import Framework, columns_of, fits, framework_of
from sigsift.reading.labels import NO_CLASS, classes_of
from sigsift.reading.opening import open_inputs
from sigsift.stats.fingerprints import mixed
from sigsift.tables.base import Table

_MOST_CLASSES = 20
_DATA_FLAG = "isData"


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
    shows_simulation: bool = False  # by its columns
    is_mixed: bool = False  # whether its files seem to be of collision data and of simulation

    @property
    def is_simulated(self) -> bool:
        """Whether it is known to be. Any other sample may be collision data, and is treated so."""
        return self.role in CLASS_NAMES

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
    of_collisions: str | None = None  # selects the rows of these files that are collision data


def open_samples(specs: Sequence[str]) -> list[Guess]:
    """Return one for each file or glob, without a role."""
    names = _names(specs)
    samples = {n: Sample(files=[s], role="background") for n, s in zip(names, specs, strict=True)}
    inputs = open_inputs(Analysis(samples=samples))
    return [
        Guess(
            name,
            sample.files,
            [item.table for item in inputs if item.sample == name],
        )
        for name, sample in samples.items()
    ]


def _stem(spec: str) -> str:
    return key_of(Path(split_suffix(spec)[0]).name.partition(".")[0])


def key_of(text: str) -> str:
    """Return what can stand of a text as a bare key of TOML."""
    return re.sub(r"[^A-Za-z0-9_-]+", "", text).strip("_-")


def _names(specs: Sequence[str]) -> list[str]:
    """By the file, or else by the tree or the folder, whichever tells it from the others."""
    choices = []
    for spec in specs:
        pattern, tree = split_suffix(spec)
        texts = (_stem(spec), tree or "", Path(pattern).parent.name)
        choices.append(list(filter(None, map(key_of, texts))) or ["sample"])
    counts, names = Counter(name for options in choices for name in set(options)), list[str]()
    for candidates in choices:
        names.append(
            _unused(next((name for name in candidates if counts[name] == 1), candidates[0]), names)
        )
    return names


def _unused(name: str, taken: Sequence[str]) -> str:
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 2))
    return next(candidate for candidate in (name, *numbered) if candidate not in taken)


def with_roles(files: list[Guess], framework: Framework) -> tuple[list[Guess], Label | None]:
    """Return the samples with their roles, and any label column.

    If there is a label, the first two are the classes of the files that have it.
    """
    has_mark = bool(framework.simulated) and any(
        column_in(file.tables, framework.simulated) for file in files
    )
    for sample in files:
        _first_role(sample, framework, has_mark)
    label, labelled = _label([file for file in files if not file.is_mixed], framework)
    others = [file for file in files if file not in labelled]
    if label is None:
        _fill_roles(others)
        return others, None
    specs, tables = (
        [guess.specs[0] for guess in labelled],
        [t for guess in labelled for t in guess.tables],
    )
    classes = [
        Guess(_unused(role, [guess.name for guess in others]), specs, tables, role, select)
        for role, select in zip(("signal", "background"), label.selects, strict=True)
    ]
    if label.of_collisions:
        name = _unused("data", [guess.name for guess in others])
        classes.append(Guess(name, specs, tables, "data", label.of_collisions))
    for sample in others:
        if not sample.role:
            sample.role, sample.notes["role"] = "data", f"its events have no {label.column}"
    _doubt_unproven(others)
    return classes + others, label


def _first_role(sample: Guess, framework: Framework, others_have_mark: bool) -> None:
    """Give a sample the role that its name and its own columns tell, if they do."""
    tables = [table for table in sample.tables if table.rows != 0]
    evidence = [roles.shows_simulation(table, framework) for table in tables]
    sample.shows_simulation, sample.is_mixed = any(evidence), roles.holds_both(tables, evidence)
    names = [sample.name, _stem(sample.specs[0])]
    is_data = any(map(roles.is_named_like_data, [*names, *map(roles.file_name, tables)]))
    stated = _role_in(frameworks.STATED_ROLES, names)
    lacks_mark = others_have_mark and tables and framework_of(set(tables[0].columns)) == framework
    if sample.is_mixed:
        _leave_open(sample, "its files seem to be of both collision data and simulation")
    elif is_data and not stated:
        sample.role = "data"
    elif (is_data or lacks_mark) and stated and not sample.shows_simulation:
        _leave_open(sample, f"its name suggests a {stated}, but it may be collision data")
    elif lacks_mark and not sample.shows_simulation:
        sample.role, sample.notes["role"] = "data", f"it has no {framework.simulated}"
    else:
        sample.role = stated or _role_in(frameworks.SUGGESTED_ROLES, names)


def _role_in(patterns: Sequence[tuple[str, str]], names: Sequence[str]) -> str:
    return next((role for name in names for role, pattern in patterns if fits(pattern, name)), "")


def _leave_open(sample: Guess, reason: str) -> None:
    sample.role, sample.notes["role"] = UNKNOWN_ROLE, reason


def _doubt_unproven(samples: list[Guess]) -> None:
    """A process's name is no proof of simulation: `higgs_candidates` may well be collision data."""
    for sample in samples:
        is_stated = _role_in(frameworks.STATED_ROLES, [sample.name, _stem(sample.specs[0])])
        is_settled = sample.role in ("data", UNKNOWN_ROLE) or is_stated or sample.is_empty
        if not (is_settled or sample.shows_simulation):
            _leave_open(sample, "it has no weight or generator truth, and so may be collision data")


def _fill_roles(samples: list[Guess]) -> None:
    """Give each simulated sample a role, and each class a sample if there are enough."""
    _doubt_unproven(samples)
    filled = [
        sample
        for sample in samples
        if sample.role not in ("data", UNKNOWN_ROLE) and not sample.is_empty
    ]
    for role, order in (("signal", filled), ("background", filled[::-1])):
        others = [guess for guess in order if not guess.role] or order
        is_lacking = not any(sample.role in (role, UNKNOWN_ROLE) for sample in samples)
        is_lacking |= role == "signal" and not any(guess.role for guess in filled)
        if is_lacking and len(filled) > (role == "background"):
            if others[0].role or role == "signal":
                others[0].notes["role"] = f"no name suggests a {role}, and a training needs one"
            others[0].role = role
    for sample in samples:
        sample.role = sample.role or "background"


def _label(files: list[Guess], framework: Framework) -> tuple[Label | None, list[Guess]]:
    """With the files that it divides. Those in which it is always undefined are collision data."""
    for name in (*framework.matches, *frameworks.LABELS):
        columns = [column_in(file.tables, name) for file in files]
        if not (column := next(filter(None, columns), None)):
            continue
        seen = [(file, _label_values(file.tables, column)) for file in files]
        # A file of both classes may well be called data.csv, but not beside the simulation.
        simulated = [(guess, values) for guess, values in seen if guess.role != "data"] or seen
        labelled = [(guess, values) for guess, values in simulated if set(values) - {""}]
        values = sum((values for _, values in labelled), Counter[str]())
        if not 1 < len(set(values) - {""}) <= _MOST_CLASSES:
            continue
        tables = [table for guess, _ in labelled for table in guess.tables]
        label = _without_collisions(column, values, tables, framework)
        # Unless its values are the usual ones, files that make classes are the better guess.
        is_lacking = any(not values for guess, values in simulated if not guess.is_empty)
        if label.signal and (is_lacking or {file.role for file in files} >= set(CLASS_NAMES)):
            continue
        for sample, values in simulated:
            if set(values) == {""}:
                sample.role, sample.notes["role"] = "data", f"its {column} is never defined"
        return label, [guess for guess, values in simulated if guess.is_empty or set(values) - {""}]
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


def _without_collisions(
    column: str, counts: Counter[str], tables: list[Table], framework: Framework
) -> Label:
    """Return the classes of the rows that neither their label nor a flag calls collision data."""
    named = [value for value in counts if roles.is_named_like_data(value)]
    named = named if len(set(counts) - {"", *named}) > 1 else []
    tests = [f'{quoted(column)} == "{value}"' for value in named]
    if (flag := column_in(tables, _DATA_FLAG)) and len(_label_values(tables, flag)) > 1:
        tests.append(f"{quoted(flag)} != 0")
    simulated = Counter({value: count for value, count in counts.items() if value not in named})
    label = _classes(column, simulated, tables[0], framework)
    if not (collisions := " || ".join(tests)):
        return label
    signal, background = (f"({select}) && !({collisions})" for select in label.selects)
    return Label(column, (signal, background), label.signal, False, collisions)


def _classes(column: str, counts: Counter[str], table: Table, framework: Framework) -> Label:
    name = quoted(column)
    if column in framework.matches:
        return Label(column, (f"{name} {framework.classes[0]}", f"{name} {framework.classes[1]}"))
    values, signal = sorted(set(counts) - {""}), None
    classes = classes_of(np.array(values), None)
    if NO_CLASS in classes or len(set(classes)) == 1:
        named = (v for v, label in zip(values, classes, strict=True) if label == 1 or "sig" in v)
        signal = next(named, min(values, key=counts.__getitem__))
        classes = classes_of(np.array(values), signal)
    is_number = table.is_numeric(table.need(column))
    tests = np.array([f"{name} == {v}" if is_number else f'{name} == "{v}"' for v in values])
    selects = " || ".join(tests[classes == 1]), " || ".join(tests[classes == 0])
    return Label(column, selects, signal, "" not in counts)


def weigh(samples: list[Guess], framework: Framework) -> None:
    """Give each simulated sample its likeliest weight that leaves its class a positive yield."""
    for role in CLASS_NAMES:
        of_role = [sample for sample in samples if sample.role == role]
        found = [next(_usable_weights(sample, framework), None) for sample in of_role]
        if sum(weight[1].total for weight in found if weight) <= 0:
            found = [next(_usable_weights(sample, framework, True), None) for sample in of_role]
        for sample, (text, values) in ((s, w) for s, w in zip(of_role, found, strict=True) if w):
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
            factors = (quoted(n) + "[0]" * (d or 0) for n, d in zip(names, depths, strict=True))
            ending = _normalisation(tables, framework) if recipe == framework.weight else ""
            yield " * ".join(factors) + ending


def _normalisation(tables: list[Table], framework: Framework) -> str:
    """Return the end of a weight, where each row repeats its sample's cross-section and sum of weights."""
    for recipe, total in framework.normalisations:
        factors = columns_of(recipe, lambda name: column_in(tables, name))
        if factors and (divisor := column_in(tables, total)):
            return f" * {' * '.join(map(quoted, factors))} / {quoted(divisor)}"
    return ""


def _depth(table: Table, name: str) -> int | None:
    """None for the parent of a split list, which reads as its length."""
    return None if table.members(column := table.need(name)) else table.depth(column)


def guess_id(samples: list[Guess], framework: Framework) -> tuple[list[str], str]:
    """Return the id, which is empty if rows seem to need one that the files lack, and a note on it."""
    tables = [table for sample in samples for table in sample.tables]
    simulated = [sample for sample in samples if sample.is_simulated and not sample.is_empty]
    firsts = list(
        dict.fromkeys(next(t for t in sample.tables if t.rows != 0) for sample in simulated)
    )

    def find(name: str) -> str | None:
        column = column_in(tables, name)
        return column if column and all(_depth(t, column) == 0 for t in tables) else None

    named = [columns for r in (*framework.ids, *frameworks.IDS) if (columns := columns_of(r, find))]
    ids = next((candidate for candidate in named if _identifies(candidate, samples)), [])
    are_candidates = False
    with suppress(InputError):  # a column that the analysis doesn't use needn't be readable
        if not any(map(names_event, ids)):
            shared = (
                candidate
                for candidate in map(candidates_id, firsts)
                if candidate and all(map(find, candidate))
            )
            ids = next((candidate for candidate in shared if _identifies(candidate, samples)), ids)
        are_candidates = not ids and any(map(looks_like_candidates, firsts))
    if ids:
        return ids, "a guess; rows that share it are one event"
    if are_candidates:
        return [], "rows look like candidates: name what an event's rows share"
    unfit = f"{listed(named[0])} doesn't number the events" if named else None
    return [ENTRY], f"the entry number, as {unfit or 'the files share no event number'}"


def _identifies(names: list[str], samples: list[Guess]) -> bool:
    """Whether the columns hold whole numbers, which few rows of the simulation share."""
    for sample in samples:
        try:
            keys = [mixed(*columns) for columns in first_rows(sample.tables, names, "integer")]
        except InputError:
            return False
        if sample.is_simulated and any(len(k) > MOST_CANDIDATES * len(np.unique(k)) for k in keys):
            return False
    return True
