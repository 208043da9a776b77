"""Guess a model's inputs from some files' columns, and say why each of the others is left out."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sigsift.analysis.physics import Vocabulary
from sigsift.checks.features import TRUTH, suspicion
from sigsift.errors import InputError
from sigsift.init.probes import PROBED_ROWS, Probe, column_in, probe, quoted
from sigsift.init.samples import Guess, key_of
from sigsift.reading import frameworks
from sigsift.reading.frameworks import Framework, fits

MOST_FEATURES = 200
_MOST_FIELDS = 4  # beyond which a collection takes only the well-known ones
_MOST_SUGGESTED = 6
_CONSTANT = "constant in each simulated sample"
_PARTICLE = re.compile("jet|lep|el|mu|tau|photon|met")


@dataclass
class Particle:
    """A collection if it has `keep`, or else an object. With a `reason`, it is only suggested."""

    name: str
    stem: str
    columns: dict[str, str]  # by component
    texts: dict[str, str]  # the same, as expressions
    keep: int = 0
    fields: dict[str, str] = field(default_factory=dict)  # columns, by name
    reason: str | None = None

    @property
    def section(self) -> str:
        """The table of an analysis that it belongs in."""
        return "collections" if self.keep else "objects"

    @property
    def values(self) -> dict[str, Any]:
        """Its keys in an analysis."""
        fields = {name: quoted(column) for name, column in self.fields.items()}
        return {k: v for k, v in {**self.texts, "fields": fields, "keep": self.keep}.items() if v}


class Inputs:
    """The columns of some samples. `used` gives, for those with another job, what that is."""

    def __init__(self, samples: list[Guess], framework: Framework, used: Mapping[str, str]) -> None:
        # The classes of a label share their files, which are tried once.
        self._samples = list(
            {id(sample.tables): sample for sample in samples if not sample.is_empty}.values()
        )
        self._tables = [table for sample in samples for table in sample.tables]
        self._framework, self._used = framework, used
        self.is_partial = False  # whether some rows went untried

    @cached_property
    def _depths(self) -> dict[str, int]:
        """The columns of numbers or of lists of them, without the parents of split lists."""
        found: dict[str, tuple[str, int]] = {}
        for table in self._tables:
            parents = {name.rpartition(".")[0] for name in table.columns if "." in name}
            for name in table.columns:
                depth = None if name in parents or table.is_index(name) else table.depth(name)
                if depth is not None and depth < 2:
                    found.setdefault(name if table.case_matters else name.casefold(), (name, depth))
        return dict(found.values())

    def _doubt(self, name: str) -> str | None:
        """What speaks against a column, before any of its values is read."""
        if name in self._used:
            return self._used[name]
        if kind := suspicion(name) or (fits(self._framework.truth, name) and TRUTH):
            return f"looks like {kind}"
        if name.casefold() in {label.casefold() for label in frameworks.LABELS if label != "y"}:
            return "looks like a label"
        if fits(self._framework.bookkeeping, name) or fits(frameworks.STORAGE_NAMES, name):
            return "not a usual input"
        return None if column_in(self._tables, name) else "not once in every file"

    @cached_property
    def _doubts(self) -> dict[str, str | None]:
        return {name: self._doubt(name) for name in self._depths}

    def _faults(
        self, texts: Iterable[str], words: Vocabulary | None = None
    ) -> dict[str, str | None]:
        """For each expression, why it can't be a feature."""
        texts = list(texts)
        found = [(sample, probe(texts, sample.tables, words)) for sample in self._samples]
        self.is_partial |= any(
            p.rows >= PROBED_ROWS for _, probes in found for p in probes.values()
        )
        return {
            text: _fault([(sample, probes[text]) for sample, probes in found]) for text in texts
        }

    def features(self, particles: list[Particle]) -> dict[str, str | None]:
        """Return an expression for each column that no particle takes, and any reason against it."""
        active = [particle for particle in particles if not particle.reason]
        taken = {
            c
            for particle in active
            for c in (*particle.columns.values(), *particle.fields.values())
        }
        others = {
            c: f"could be a field of {particle.name}"
            for particle in active
            for c in self._beside(particle)
        }
        reasons = {
            f"{quoted(name)}[0]" if depth else name: self._doubts[name] or others.get(name)
            for name, depth in self._depths.items()
            if name not in taken
        }
        waiting, count = [text for text, reason in reasons.items() if not reason], 0
        while waiting and (room := MOST_FEATURES - count):
            faults, waiting = self._faults(waiting[:MOST_FEATURES]), waiting[MOST_FEATURES:]
            good = [text for text, fault in faults.items() if not fault]
            reasons, count, waiting = (
                reasons | faults,
                count + len(good[:room]),
                good[room:] + waiting,
            )
        return reasons | dict.fromkeys(waiting, f"past the first {MOST_FEATURES}")

    def particles(self) -> list[Particle]:
        """Return the well-known collections with the missing energy, and a few more as suggestions."""
        known: dict[str, Particle] = {}
        others = []
        for stem, columns in self._four_vectors():
            is_list = all(map(self._depths.__getitem__, columns.values()))
            kinds = (
                n for n, (pattern, _) in frameworks.PARTICLES.items() if re.fullmatch(pattern, stem)
            )
            kind = next((name for name in kinds if name not in known), None)
            keep = frameworks.PARTICLES[kind][1] if kind else 2
            keep *= is_list and bool({"eta", "pz"} & set(columns))
            texts = {
                k: quoted(c) + "[0]" * (0 if keep else self._depths[c]) for k, c in columns.items()
            }
            if kind and keep == frameworks.PARTICLES[kind][1]:
                known[kind] = Particle(self._free(kind), stem, columns, texts, keep)
            else:
                name = self._free(key_of(stem).replace("-", "_") or "particle")
                others.append(Particle(name, stem, columns, texts, keep, reason="a suggestion"))
        chosen = [known[kind] for kind in frameworks.PARTICLES if kind in known]
        self._try(chosen)
        if not any(guess.keep and not guess.reason for guess in chosen):
            for particle in chosen:  # missing energy alone has no angle to anything
                particle.reason = particle.reason or "a suggestion"
        others.sort(key=lambda guess: (not _PARTICLE.match(guess.stem), len(guess.stem)))
        return chosen + others[:_MOST_SUGGESTED]

    def _four_vectors(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Columns that differ only in a component's ending, and the lower-case stem they share."""
        usable = (name for name, doubt in self._doubts.items() if not doubt)
        folded = {name.removesuffix(self._framework.nominal).casefold(): name for name in usable}
        endings, found = frameworks.COMPONENTS, set[str]()
        for system in (("phi", "pt", "eta"), ("py", "px", "pz")):
            starts = [
                n.removesuffix(e) for n in folded for e in endings[system[0]] if n.endswith(e)
            ]
            for start in sorted(starts, key=len):
                stem = start.rstrip("._")
                # A lone `met` beside `met_phi` is its size.
                names = {k: [start + e for e in ends] for k, ends in endings.items()}
                if stem == "met":
                    names["pt"].append(stem)
                at = {k: folded[n] for k, name in names.items() for n in name[::-1] if n in folded}
                keys = [*system, "mass" if "mass" in at else "energy"]
                keys = keys if system[2] in at and stem != "missinget" else keys[:2]
                if system[1] in at and not {stem, at[system[0]]} & found:
                    found |= {stem, at[system[0]]}
                    yield stem, {key: column for key, column in at.items() if key in keys}

    def _free(self, name: str) -> str:
        """A name that no column has, not even before a dot."""
        taken = {column.partition(".")[0].casefold() for t in self._tables for column in t.columns}
        while name in taken or not name.isidentifier():
            name = f"the_{name}"
        return name

    def _beside(self, particle: Particle) -> dict[str, str]:
        """A collection's further lists, each with the rest of its name."""
        start = re.compile(rf"(?i){re.escape(particle.stem.removesuffix('p4').rstrip('_'))}[._]?")
        return {
            name: name[match.end() :].removesuffix(self._framework.nominal)
            for name, depth in self._depths.items()
            if particle.keep and depth and name not in particle.columns.values()
            if (match := start.match(name)) and not self._doubts[name]
            if match[0][-1] in "._" or particle.stem.endswith("p4")
        }

    def _try(self, particles: list[Particle]) -> None:
        """Give them their fields, and try all their features in one pass."""
        for particle in particles:
            beside = self._beside(particle)
            for column, rest in beside.items():
                # A field called `id` would pass for the event's.
                name = re.sub(r"\W", "_", (column if suspicion(rest) else rest).casefold())
                is_wanted = len(beside) <= _MOST_FIELDS or fits(frameworks.FIELDS, rest)
                with suppress(InputError):  # not every name can be a field's
                    if is_wanted and _vocabulary([replace(particle, fields={name: column})]):
                        particle.fields[name] = column
        words = _vocabulary(particles)
        faults = self._faults((text for s in words.slots.values() for text in s.features), words)
        for particle in particles:
            self._trim(particle, faults)

    def _trim(self, particle: Particle, faults: dict[str, str | None]) -> None:
        """Keep the fields and the places that a training would take, or give a reason."""
        words = _vocabulary([particle])
        slots = list(words.slots.values())
        faults = {text: faults[text] for slot in slots for text in slot.features}
        # Further places may be rare, and a mass may be fixed.
        mild = {text: why for text, why in faults.items() if why and why.startswith("constant")}
        grave = {text: why for text, why in faults.items() if why and text not in mild}
        for name, column in list(particle.fields.items()):
            of_slots = [f"{item}.{name}" for item in words.slots]
            if why := next(
                filter(None, [faults[of_slots[0]], *(grave.get(text) for text in of_slots)]), None
            ):
                self._doubts[column] = why
                del particle.fields[name]
            grave = {text: why for text, why in grave.items() if text not in of_slots}
        needed = [slots[0].pt] if particle.keep else slots[0].features
        against = grave | {text: mild[text] for text in needed if text in mild}
        particle.reason = next((f"{text}: {why}" for text, why in against.items()), None)
        if particle.keep and not particle.reason:
            particle.keep = sum(faults[slot.pt] != _CONSTANT for slot in slots)


def _vocabulary(particles: list[Particle]) -> Vocabulary:
    values: dict[str, dict[str, Any]] = {"collections": {}, "objects": {}}
    for particle in particles:
        values[particle.section][particle.name] = particle.values
    return Vocabulary.checked(values, "A guess")


def _fault(found: list[tuple[Guess, Probe]]) -> str | None:
    """Of collision data, this tells only whether there are values, and whether they vary."""
    simulated = [(sample, probed) for sample, probed in found if sample.is_simulated]
    collisions = [(sample, probed) for sample, probed in found if not sample.is_simulated]
    reasons = [
        *(probed.fault for _, probed in simulated if probed.fault),
        *(f"can't be read in {sample.name}" for sample, probed in collisions if probed.fault),
        *(
            f"infinite in {probed.infinite:,} rows of {s.name}"
            for s, probed in simulated
            if probed.infinite
        ),
        *([_CONSTANT] if simulated and not any(probed.varies for _, probed in simulated) else []),
        *(f"constant or undefined in {s.name}" for s, probed in collisions if not probed.varies),
    ]
    return next(iter(reasons), None)
