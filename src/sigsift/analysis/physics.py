"""What an analysis names: definitions, objects and collections."""

import re
from collections import Counter
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic
from pydantic import BeforeValidator, Field, FiniteFloat

from sigsift.analysis.limits import MAX_FEATURES
from sigsift.analysis.section import Positive, Section, Stage, Text, not_boolean
from sigsift.errors import suggest

_COMPONENTS = ("pt", "eta", "phi", "px", "py", "pz", "mass", "energy")
_RESERVED = ("and", "or", "not", "pi", "true", "false", "nan")


_WORD = re.compile(r"`([^`]*)`|([^\W\d]\w*)")


def _check_name(name: str, kind: str) -> None:
    if not name.isidentifier() or name.casefold() in _RESERVED:
        raise ValueError(
            f"the {kind} {name!r} needs a name of letters, digits and _, other than "
            + ", ".join(_RESERVED)
        )


class Definition(Section):
    """An expression under a name."""

    value: Text
    """An expression that gives a number, a list or particles for each event."""
    label: str | None = None
    """Its name in figures. Matplotlib's mathematics may stand between two `$`."""
    unit: str | None = None
    """Shown beside the label."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _short_form(cls, values: Any) -> Any:
        return {"value": values} if isinstance(values, str | int | float) else values


class FourVector(Section):
    """The expressions of `pt` and `phi`, or of `px` and `py`, and of what else is known."""

    pt: Text | None = None
    """Transverse momentum."""
    eta: Text | None = None
    """Pseudorapidity. Leave it out for missing energy, whose p_z is then 0."""
    phi: Text | None = None
    """Azimuth, in radians."""
    px: Text | None = None
    """In place of `pt` and `phi`."""
    py: Text | None = None
    """With `px`."""
    pz: Text | None = None
    """In place of `eta`."""
    mass: Text | None = None
    """By default 0."""
    energy: Text | None = None
    """In place of `mass`."""
    fields: dict[str, Text] = {}
    """Further values, as in `{ btag = "Jet_btag" }`. They see the components by bare name."""

    @property
    def components(self) -> dict[str, str]:
        """Those that are given, with `pt` or `px` first."""
        return {name: text for name in _COMPONENTS if (text := getattr(self, name))}

    @property
    def has_eta(self) -> bool:
        """Missing energy has none."""
        return bool(self.eta or self.pz)

    @property
    def further_inputs(self) -> list[str]:
        """The fields that a model takes beside the direction and pT. A constant tells it nothing."""
        mass = {"mass": text} if (text := self.mass or self.energy) else {}
        return [name for name, text in (mass | self.fields).items() if not _is_number(text)]

    @property
    def has_mass(self) -> bool:
        """Whether a model takes its mass."""
        return "mass" in self.further_inputs

    def texts(self, words: set[str]) -> list[str]:
        """Return the expressions that decide the particles, and those of the fields among `words`."""
        return [*self.components.values(), *(t for n, t in self.fields.items() if n in words)]

    @pydantic.model_validator(mode="after")
    def _one_system(self) -> Self:
        momentum = set(self.components) - {"mass", "energy"}
        if momentum - {"eta"} != {"pt", "phi"} and momentum - {"pz"} != {"px", "py"}:
            raise ValueError("give pt, phi and perhaps eta, or else px, py and perhaps pz")
        if self.mass and self.energy:
            raise ValueError("give a mass or an energy, but not both")
        for name in self.fields:
            _check_name(name, "field")
            if name in _COMPONENTS:
                raise ValueError(f"the field {name!r} clashes with the component of that name")
        return self


def _is_number(text: str) -> bool:
    with suppress(ValueError):
        return float(text) is not None
    return False


class PhysicsObject(FourVector):
    """One particle. Its expressions become features, if they aren't already."""


class Collection(FourVector):
    """A list of particles in each event."""

    select: str | None = None
    """The particles to keep. Components and fields go by their bare names."""
    away_from: dict[str, Positive] = {}
    """`{ leptons = 0.4 }` drops a particle that is nearer than that in ΔR to any lepton."""
    sort: str | None = None
    """The list is in falling order of this: by default `pt`. `"0"` keeps the file's order."""
    keep: Annotated[int, Field(ge=0, le=MAX_FEATURES), BeforeValidator(not_boolean)] = 0
    """How many leading particles are inputs of the model."""

    def texts(self, words: set[str]) -> list[str]:
        """Return the expressions of the particles, and those that select and sort them."""
        return [*super().texts(words), *filter(None, [self.select, self.sort]), *self.away_from]


class Slot(NamedTuple):
    """The features of one particle among a model's inputs."""

    pt: str
    eta: str | None
    phi: str
    further: tuple[str, ...]
    has_mass: bool  # as the first of those

    @property
    def features(self) -> list[str]:
        """All of them, in order."""
        return [text for text in (self.pt, self.eta, self.phi, *self.further) if text]


class Vocabulary(Section):
    """All of an analysis that decides what its expressions mean."""

    define: Annotated[dict[str, Definition], Stage.SCORE] = {}
    """Names for expressions, each of which is usable in any other expression."""
    collections: Annotated[dict[str, Collection], Stage.SCORE] = {}
    """Lists of particles, each a table."""
    objects: dict[str, PhysicsObject] = {}
    """Single particles, each a table."""
    missing: FiniteFloat | None = None
    """The stored value that stands for undefined, such as -999. `weight` sees it as stored."""
    language: Literal[1, 2, 3] = 3
    """Only a saved run states this, so that its expressions keep their meaning; `Compiler` has how."""

    @property
    def names(self) -> list[str]:
        """All that it defines."""
        return [*self.define, *self.collections, *self.objects]

    def words_behind(self, *texts: str | None) -> set[str]:
        """Return each name in these expressions, or in a definition that they may depend on."""
        words, new = set[str](), list(filter(None, texts))
        while found := {"".join(word) for text in new for word in _WORD.findall(text)} - words:
            words |= found
            new = [definition.value for name, definition in self.define.items() if name in words]
            for name, particle in (*self.collections.items(), *self.objects.items()):
                new += particle.texts(words) if name in words else []
        return words

    def behind(self, *texts: str | None) -> "Vocabulary":
        """No more than may decide the values of these expressions."""
        words = self.words_behind(*texts)

        def used(named: dict[str, Any]) -> dict[str, Any]:
            return {name: meaning for name, meaning in named.items() if name in words}

        return Vocabulary(
            define={
                name: Definition(value=definition.value)
                for name, definition in used(self.define).items()
            },
            collections={
                name: collection.changed(fields=used(collection.fields), keep=0)
                for name, collection in used(self.collections).items()
            },
            objects={
                n: particle.changed(fields=used(particle.fields))
                for n, particle in used(self.objects).items()
            },
            missing=self.missing,
            language=self.language,
        )

    def overridden_by(self, other: "Vocabulary") -> Self:
        """Return a copy with the meaning that `other` gives to its names. Fields that it lacks stay."""

        def merged(current: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
            result = {name: v for name, v in current.items() if name not in other.names} | others
            for name in current.keys() & others.keys():
                if isinstance(current[name], FourVector):
                    result[name] = others[name].changed(
                        fields=current[name].fields | others[name].fields
                    )
            return result

        keys = ("define", "collections", "objects")
        return self.changed(**{k: merged(getattr(self, k), getattr(other, k)) for k in keys})

    def inverting(self, name: str | None) -> Self:
        """Return the vocabulary in which one condition of `define` is negated, if it has that."""
        if name not in self.define:
            return self
        negated = self.define[name].changed(value=f"!({self.define[name].value})")
        return self.changed(define=self.define | {name: negated})

    def cut(self, text: str | None) -> "Cut":
        """Return a selection that keeps today's meaning when definitions change."""
        return Cut(text, self.behind(text))

    @property
    def slots(self) -> dict[str, Slot]:
        """The objects, then each collection's leading particle, then each one's second, and so on."""
        slots = {name: _object_slot(name, particle) for name, particle in self.objects.items()}
        for place in range(
            max((collection.keep for collection in self.collections.values()), default=0)
        ):
            for name, collection in self.collections.items():
                if place < collection.keep:
                    item = f"{name}[{place}]"
                    eta = f"{item}.eta" if collection.has_eta else None
                    further = tuple(f"{item}.{field}" for field in collection.further_inputs)
                    slots[item] = Slot(
                        f"{item}.pt", eta, f"{item}.phi", further, collection.has_mass
                    )
        return slots

    def title(self, text: str) -> tuple[str | None, str | None]:
        """Return the label and the unit of an expression that is a definition's name."""
        definition = self.define.get(text.strip())
        return (definition.label, definition.unit) if definition else (None, None)

    @pydantic.model_validator(mode="after")
    def _distinct_names(self) -> Self:
        for kind, names in (("definition", self.define), ("collection", self.collections)):
            for name in names:
                _check_name(name, kind)
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ValueError(
                f"the name {repeated[0]!r} stands in more than one of define, collections and "
                "objects. Rename all but one"
            )
        for name, collection in self.collections.items():
            if unknown := [other for other in collection.away_from if other not in self.names]:
                raise ValueError(
                    f"collections.{name}.away_from names no collection or object {unknown[0]!r}. "
                    + suggest(unknown[0], self.names)
                )
        return self


class Cut(NamedTuple):
    """A selection with the definitions that it was stated under. None takes every event."""

    text: str | None
    vocabulary: Vocabulary


def _object_slot(name: str, particle: PhysicsObject) -> Slot:
    """A stated expression is the feature itself. `(name).x` can't be taken for a column."""

    def text(field: str) -> str:
        quoted = name if name.isidentifier() else f"`{name}`"
        return particle.components.get(field) or f"({quoted}).{field}"

    eta = text("eta") if particle.has_eta else None
    return Slot(
        text("pt"), eta, text("phi"), tuple(map(text, particle.further_inputs)), particle.has_mass
    )
