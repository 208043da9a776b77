"""`init`: look at some files, and write an analysis.toml to edit."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sigsift.analysis.paths import split_suffix
from sigsift.analysis.schema import ENTRY, Analysis
from sigsift.errors import InputError
from sigsift.reading.candidates import candidates_id, looks_like_candidates, names_event
from sigsift.reading.guards import suspicion
from sigsift.reading.opening import open_inputs
from sigsift.storage.atomic import check_target, write_bytes
from sigsift.tables.base import Table

_LABELS = ("label", "class", "target", "is_signal", "issignal", "signal", "y")
_WEIGHTS = ("weight", "eventweight", "event_weight", "genweight", "mcweight", "mc_weight", "w")
_IDS = (("run", "luminosityblock", "event"), ("runnumber", "eventnumber"), ("run", "event"), ("eventnumber",),
        ("__experiment__", "__run__", "__event__"),
        ("eventid",), ("event_id",), ("event",), ("id",))  # fmt: skip
_COMPONENTS = ("pt", "eta", "phi", "px", "py", "pz")
_PARTICLE = re.compile("jet|lep|el|mu|tau|photon|met")
_MOST_FEATURES = 200
_MOST_OBJECTS = 6


def write_template(specs: Sequence[str], output: Path) -> None:
    """Each of `specs` is a file or a glob, and becomes a sample unless it has a label column."""
    check_target(output)
    if output.exists():
        raise InputError(
            f"{output} exists, and would be lost. Remove it, or name another file with -o."
        )
    tables = [[item.table for item in open_inputs(Analysis(files=[spec]))] for spec in specs]
    write_bytes(output, "\n".join(_lines(specs, tables, output.parent)).encode() + b"\n")


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON's strings and lists are TOML's too


def _lines(specs: Sequence[str], groups: list[list[Table]], folder: Path) -> Iterator[str]:
    tables = [table for group in groups for table in group]
    columns = {name: table for table in tables for name in table.columns}
    common = {
        name.casefold(): name for name in columns if all(table.find(name) for table in tables)
    }
    anywhere = {name.casefold(): name for name in columns}
    labels = (common[name] for name in _LABELS if name in common)
    label = next((name for name in labels if _is_label(tables[0], name)), None)
    weights = (anywhere[name] for name in _WEIGHTS if name in anywhere)
    weight = next((name for name in weights if columns[name].is_numeric(name)), None)
    flat = {key for key, name in common.items() if columns[name].is_numeric(name)}
    ids = next(([common[name] for name in names] for names in _IDS if set(names) <= flat), [])
    if not any(map(names_event, ids)):
        shared = (candidates_id(group[0]) for group in groups)
        ids = next((own for own in shared if own and {*map(str.casefold, own)} <= flat), ids)
    paths = [spec if Path(spec).is_absolute() else os.path.relpath(spec, folder) for spec in specs]

    yield "# Edit this, then: sigsift train THIS_FILE -o RUN. Paths are relative to this file."
    yield "# The keys of the whole analysis must stay above the first [table].\n"
    if label:
        yield f"files = {_text(paths)}\nlabel = {_text(label)}\n# signal = 1  # the label's value for signal"
    yield f"weight = {_text(weight)}" if weight else '# weight = "genWeight * pileupWeight"'
    if ids:
        yield f"id = {_text(ids)}"
    elif any(looks_like_candidates(group[0]) for group in groups):
        yield '# id = ["run", "event"]  # rows look like candidates: name what an event\'s rows share'
    else:
        yield f"id = {_text(ENTRY)}  # the entry number, as the files have no event number"
    yield '# select = "nJet >= 2 && MET_pt > 40"  # the signal region'
    yield "# missing = -999  # a value that stands for undefined"
    yield "# luminosity = 140000  # in the inverse of the cross-sections' unit\n"
    yield "# Expressions such as Jet_pt[1], sum(Jet_pt) or abs(Lep_eta) work too.\nfeatures = ["
    active = 0
    for name, table in columns.items():
        jagged = table.is_jagged(name)
        if (
            name in (label, weight, *ids)
            or table.is_index(name)
            or not (jagged or table.is_numeric(name))
        ):
            continue
        quoted = name if re.fullmatch(r"[\w.]+", name) else f"`{name}`"
        line = _text(f"{quoted}[0]" if jagged else name) + ","
        reason = f"looks like {kind}" if (kind := suspicion(name)) else None
        reason = reason or (None if name.casefold() in common else "not in every file")
        reason = reason or (
            f"past the first {_MOST_FEATURES}" if active >= _MOST_FEATURES else None
        )
        active += reason is None
        yield f"    # {line}  # {reason}" if reason else f"    {line}"
    yield "]\n"
    if not label:
        yield from _samples(paths)
    yield "# Particles bring their pairwise masses and angles, and the symmetries."
    yield from _objects({name: columns[name] for name in common.values()})
    yield '[model]\nname = "auto"\n# set = { effort = "quick" }'


def _is_label(table: Table, name: str) -> bool:
    """A column called `y` may as well be a rapidity."""
    if table.is_jagged(column := table.need(name)):
        return False
    chunk = next(table.chunks({column: "text"}), None)
    texts = set(chunk.columns[column][:1000]) if chunk else set()
    return len(texts) <= 20 and not any("." in text for text in texts)


def _objects(columns: dict[str, Table]) -> Iterator[str]:
    """Commented tables for the first few particles, found by the endings of their columns."""
    folded = {name.casefold(): name for name in columns if not suspicion(name)}
    found: dict[str, dict[str, str]] = {}
    for name, column in folded.items():
        stem, index = name[:-2], "[0]" * columns[column].is_jagged(column)
        at = {key: folded[stem + key] + index for key in _COMPONENTS if stem + key in folded}
        if name.endswith("pt") and "phi" in at:
            found[stem] = {key: at[key] for key in ("pt", "eta", "phi") if key in at}
        elif name.endswith("px") and "py" in at:
            pt = f"hypot({at['px']}, {at['py']})"
            eta = {"eta": f"asinh({at['pz']} / {pt})"} if "pz" in at else {}
            found.setdefault(stem, {"pt": pt, **eta, "phi": f"atan2({at['py']}, {at['px']})"})
    example = {"jet": {key: f"Jet_{key}[0]" for key in ("pt", "eta", "phi")}}
    for stem in sorted(found or example, key=lambda stem: (not _PARTICLE.match(stem), len(stem)))[
        :_MOST_OBJECTS
    ]:
        yield f"# [objects.{_key(stem) or 'particle'}]"
        yield from (f"# {key} = {_text(text)}" for key, text in (found or example)[stem].items())
        yield ""


def _key(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "", text).strip("_-")


def _samples(paths: Sequence[str]) -> Iterator[str]:
    files = [Path(split_suffix(path)[0]) for path in paths]
    names = [_key(f.name.partition(".")[0]) or _key(f.parent.name) or "sample" for f in files]
    roles = [
        "data"
        if re.match(r"(?i)data", name)
        else "signal"
        if re.search(r"(?i)sig", name)
        else "background"
        for name in names
    ]
    if "signal" not in roles and "background" in roles:
        roles[roles.index("background")] = "signal"
    for number, (name, path, role) in enumerate(zip(names, paths, roles, strict=True)):
        yield f"[samples.{name}{f'_{number + 1}' if names.count(name) > 1 else ''}]\nfiles = {_text(path)}"
        yield f'role = "{role}"  # a guess: signal, background or data'
        if role != "data":
            yield "# cross_section = 1.0  # needs luminosity, and the sum before any skim:"
            yield '# sum_of_weights = "Runs:genEventSumw"  # or a number, "events", { histogram = "h", bin = 1 }'
        yield ""
