"""`init`: look at some files, and write an analysis.toml to edit."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sigsift.analysis.paths import is_relative, split_suffix
from sigsift.analysis.samples import CLASS_NAMES, UNKNOWN_ROLE
from sigsift.analysis.schema import ENTRY
from sigsift.errors import InputError, listed
from sigsift.higgsml.layout import is_higgsml
from sigsift.init.features import Inputs, Particle
from sigsift.init.probes import PROBED_ROWS
from sigsift.init.samples import Guess, Label, guess_id, open_samples, weigh, with_roles
from sigsift.init.systematics import proposals
from sigsift.reading.frameworks import Framework, framework_of
from sigsift.storage.atomic import check_target, write_bytes

_EXAMPLE = '# [objects.jet]\n# pt = "Jet_pt[0]"\n# eta = "Jet_eta[0]"\n# phi = "Jet_phi[0]"\n'


@dataclass(frozen=True)
class _Draft:
    framework: Framework
    samples: list[Guess]
    label: Label | None
    id: list[str]
    id_note: str
    features: dict[str, str | None]  # with the reason against each that is left out
    particles: list[Particle]
    is_partial: bool

    @property
    def simulated(self) -> list[Guess]:
        return [sample for sample in self.samples if sample.is_simulated]

    @property
    def weight(self) -> str | None:
        """The one that all simulated samples have."""
        weights = {sample.weight for sample in self.simulated}
        return weights.pop() if len(weights) == 1 else None

    @property
    def needs_samples(self) -> bool:
        """Whether `label` alone can't say it all."""
        if not (self.label and self.label.is_whole):
            return True
        selects, weights = zip(
            *((sample.select, sample.weight) for sample in self.samples), strict=True
        )
        return selects != self.label.selects or len(set(weights)) > 1

    @property
    def doubt(self) -> str | None:
        """Why `check` will refuse it, or may."""
        if unknown := [sample.name for sample in self.samples if sample.role == UNKNOWN_ROLE]:
            return (
                f"Set the role of {listed(unknown)}: the files don't tell whether those are collision "
                "data. Until then, `check` and `train` will refuse this analysis."
            )
        roles = {sample.role for sample in self.samples if not sample.is_empty}
        if lacking := [role for role in CLASS_NAMES[::-1] if role not in roles]:
            return (
                f"There is no {' and no '.join(lacking)} yet, so `check` and `train` will refuse "
                "this analysis. Add a sample, or name the column with the class as `label`."
            )
        if all(self.features.values()) and all(particle.reason for particle in self.particles):
            return (
                "No column is fit to be a feature, so `check` and `train` will refuse this "
                "analysis. The reasons stand in `features`."
            )
        if self.is_partial:
            return (
                f"Only the first {PROBED_ROWS:,} rows of each sample were tried. "
                "`sigsift check` reads them all."
            )
        return None


def write_template(specs: Sequence[str], output: Path) -> str | None:
    """Each of `specs` is a file or a glob, and becomes a sample unless it has a label column.

    Returns a sentence if the analysis lacks a class or features, or was tried only in part.
    """
    check_target(output)
    if output.exists():
        raise InputError(
            f"{output} exists, and would be lost. Remove it, or name another file with -o."
        )
    draft = _guess(specs)
    write_bytes(output, "\n".join(_lines(draft, output.parent)).encode() + b"\n")
    return draft.doubt


def _guess(specs: Sequence[str]) -> _Draft:
    files = open_samples(specs)
    framework = framework_of({name for file in files for t in file.tables for name in t.columns})
    samples, label = with_roles(files, framework)
    weigh(samples, framework)
    ids, id_note = guess_id(samples, framework)
    used = dict.fromkeys(ids, "the id") | ({label.column: "the label"} if label else {})
    inputs = Inputs(samples, framework, used)
    particles = inputs.particles()
    features = inputs.features(particles)
    return _Draft(framework, samples, label, ids, id_note, features, particles, inputs.is_partial)


def _text(value: Any) -> str:
    """JSON's strings and lists are TOML's too, but for one control character."""
    if isinstance(value, dict):
        pairs = (f"{k if k.isascii() else _text(k)} = {_text(v)}" for k, v in value.items())
        return "{ " + ", ".join(pairs) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)


def _key(key: str, value: Any, note: str | None = None) -> str:
    return f"{key} = {_text(value)}" + (f"  {_comment(note)}" if note else "")


def _from(folder: Path, spec: str) -> str:
    """A file's name as a file in `folder` must spell it."""
    if not is_relative(spec):
        return spec
    pattern, suffix = split_suffix(spec)
    # A step up from a link leads out of its target, so no `..` may cancel against one.
    start = os.path.relpath(Path.cwd(), folder.resolve())
    plain = os.path.relpath(pattern, folder.resolve())
    path = str(Path(start, pattern)) if ".." in Path(pattern).parts else plain
    return path if suffix is None else f"{path}:{suffix}"


def _lines(draft: _Draft, folder: Path) -> Iterator[str]:
    yield "# Edit this, then: sigsift train THIS_FILE -o RUN. Paths are relative to this file."
    yield "# The keys of the whole analysis must stay above the first [table]."
    if draft.framework.name:
        yield f"# The layout looks like {draft.framework.name}. {draft.framework.advice}".rstrip()
    yield f"# {draft.doubt}\n" if draft.doubt else ""
    if label := draft.label:
        yield _key("files", [_from(folder, spec) for spec in draft.samples[0].specs])
    if label and not draft.needs_samples:
        yield _key("label", label.column, "a guess")
        if label.signal:
            yield _key("signal", label.signal, "a guess; every other value is background")
        else:
            yield "# signal = 1  # the label's value for signal"
    yield from _event_keys(draft)
    yield from _features(draft)
    for number, sample in enumerate(draft.samples if draft.needs_samples else ()):
        yield from _sample(sample, draft, None if label and number < 2 else folder)
    yield "# Particles bring their pairwise masses and angles, and the symmetries."
    for particle in draft.particles:
        yield from _particle(particle)
    if not draft.particles:
        yield _EXAMPLE
    yield from _systematics(draft)
    yield '[model]\nname = "auto"\n# set = { effort = "quick" }'


def _event_keys(draft: _Draft) -> Iterator[str]:
    notes = dict.fromkeys(sample.notes.get("weight") for sample in draft.simulated)
    yield from map(_comment, filter(None, notes))
    if draft.weight:
        yield _key("weight", draft.weight, "a guess")
    else:
        yield '# weight = "genWeight * pileupWeight"'
    if draft.id:
        yield _key("id", ENTRY if draft.id == [ENTRY] else draft.id, draft.id_note)
    else:
        yield "# " + _key("id", ["run", "event"], draft.id_note)
    yield '# select = "nJet >= 2 && MET_pt > 40"  # the signal region'
    start = "" if is_higgsml(draft.samples[0].tables[0]) else "# "
    yield f"{start}missing = -999  # a value that stands for undefined"
    yield "# luminosity = 140000  # in the inverse of the cross-sections' unit\n"


def _features(draft: _Draft) -> Iterator[str]:
    """An empty list would stand for every column of a table, so it is never left to mean that."""
    features, first = draft.features, draft.samples[0].tables[0]
    if all(features.values()) and not first.case_matters:
        if lists := [
            particle.name for particle in draft.particles if particle.keep and not particle.reason
        ]:
            features = features | {f"{lists[0]}[0].pt": None}
        else:
            yield _key("ignore", first.columns, "no column is fit to be a feature")
    yield "# A guess. Expressions such as Jet_pt[1], sum(Jet_pt) or abs(Lep_eta) work too."
    yield "features = ["
    for text, reason in features.items():
        yield f"    # {_text(text)},  {_comment(reason)}" if reason else f"    {_text(text)},"
    yield "]\n"


def _sample(sample: Guess, draft: _Draft, folder: Path | None) -> Iterator[str]:
    """Without a `folder`, it takes the analysis's files."""
    yield f"[samples.{sample.name}]"
    if folder:
        yield _key("files", _from(folder, sample.specs[0]))
    why = f", as {sample.notes['role']}" if "role" in sample.notes else ""
    what = "for you to set" if sample.role == UNKNOWN_ROLE else "a guess"
    yield _key("role", sample.role, f"signal, background or data; {what}{why}")
    if sample.select:
        note = "a guess; rows that no sample selects are left out of training"
        yield _key("select", sample.select, sample.notes.get("select", note))
    if sample.weight and not draft.weight:
        yield _key("weight", sample.weight, "a guess")
    elif (
        sample.is_simulated
        and not sample.weight
        and any(sample.weight for sample in draft.simulated)
    ):
        yield _key("weight", 1, "it has no weight, so each event counts as 1; give it its scale")
    if sample.role != "data":
        yield "# cross_section = 1.0  # needs luminosity, and the sum before any skim:"
        yield (
            f"# sum_of_weights = {draft.framework.sum_of_weights}"
            '  # a number, "tree:branch", "events" or { histogram = "h", bin = 1 }'
        )
    yield ""


def _systematics(draft: _Draft) -> Iterator[str]:
    """They are comments, since only the user knows which apply."""
    for proposal in proposals({sample.name: sample.tables for sample in draft.simulated}):
        keys = proposal.keys if draft.needs_samples else _without_samples(proposal.keys)
        yield _comment(f"The files have this systematic. {proposal.remark}")
        yield f"# [systematics.{_text(proposal.name)}]"
        yield from (f"# {_key(key, value)}" for key, value in keys.items())
        yield ""


def _without_samples(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key != "samples"}


def _particle(particle: Particle) -> Iterator[str]:
    start = "# " if particle.reason else ""
    yield _comment(f"Left out: {particle.reason}" if particle.reason else "A guess.")
    yield f"{start}[{particle.section}.{particle.name}]"
    yield from (start + _key(key, value) for key, value in particle.values.items())
    if particle.keep and not particle.reason:
        yield '# select = "pt > 25 && abs(eta) < 2.5"  # in the files\' unit'
    yield ""
