"""What an analysis is: its files, samples, features, selection and weights."""

import math
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, FiniteFloat

from sigsift.errors import InputError, suggest

SIGNAL_REGION = "signal region"
ENTRY = "Entry$"  # ROOT's name for a row's position in its file, which can stand as an id
CLASS_NAMES = ("background", "signal")  # the samples of a file with a label column

Texts = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Text = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"give a number, not {str(value).lower()}")
    return value


Positive = Annotated[FiniteFloat, Field(gt=0), BeforeValidator(_not_boolean)]


class Section(pydantic.BaseModel):
    """Settings that refuse an unknown key, and suggest the one that was meant."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if unknown := [key for key in values if key.casefold() not in cls.model_fields]:
            raise ValueError(" ".join(map(cls._no_such_key, unknown[:10])))
        if len(folded := {key.casefold(): value for key, value in values.items()}) < len(values):
            raise ValueError("a key stands twice, in different letter case")
        return folded

    @classmethod
    def _no_such_key(cls, key: str) -> str:
        if key.casefold() in Analysis.model_fields:
            return f"{key!r} is a key of the whole analysis, so move it above the first [table]."
        return f"there is no key {key!r}. {suggest(key, cls.model_fields)}"

    @classmethod
    def checked(cls, values: dict[str, Any], source: str) -> Self:
        """Validate, with all problems in one message."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            raise InputError(f"{source}: {describe(error)}") from None

    def changed(self, **values: Any) -> Self:
        """A copy with other values."""
        return self.model_copy(update=values)


def describe(error: pydantic.ValidationError) -> str:
    """pydantic's findings as plain sentences, one for each key."""
    problems: dict[str, str] = {}
    for item in error.errors():
        place = ".".join(str(part) for part in item["loc"])
        message = item["msg"].removeprefix("Value error, ")
        if item["type"] not in ("value_error", "missing"):
            message = f"{message.replace('Input should', 'must')}, but is {item['input']!r}"
        problems.setdefault(place, message if message[-1] in ".?" else message + ".")
    return " ".join(f"{place}: {text}" if place else text for place, text in problems.items())


class WeightSum(Section):
    """Where a sample's sum of generator weights is, in each of its files."""

    branch: str | None = Field(None, pattern=".+:.+")
    """`tree:branch`, such as `Runs:genEventSumw`."""
    histogram: str | None = None
    """A histogram's name; it needs `bin`."""
    bin: int | None = None
    """Numbered from 1, as in ROOT."""
    events: Literal[True] | str | None = None
    """An expression summed over all events, or true for their weight. Wrong for skimmed files."""

    @pydantic.model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [value is not None for value in (self.branch, self.histogram, self.events)]
        if sum(given) != 1 or (self.histogram is None) != (self.bin is None):
            raise ValueError("give one of `branch`, `events`, or `histogram` with `bin`")
        return self


def _weight_sum(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    if isinstance(_not_boolean(value), int | float) and not 0 < value < math.inf:
        raise ValueError(f"must be above 0 and finite, but is {value}")
    if isinstance(value, str):
        if ":" not in value and value.casefold() != "events":
            raise ValueError(
                f'give a number, "tree:branch", "events" or a histogram\'s bin, not {value!r}'
            )
        value = {"branch": value} if ":" in value else {"events": True}
    return WeightSum.model_validate(value) if isinstance(value, dict) else value


class Sample(Section):
    """One process, or the collision data."""

    files: Texts = Field(min_length=1)
    """Names or globs, with `:tree` where a ROOT file has several."""
    role: Annotated[
        Literal["signal", "background", "data"], BeforeValidator(lambda v: str(v).casefold())
    ]
    """Collision data are scored but never trained on."""
    weight: Text | None = None
    """An expression; by default the analysis's `weight`. Collision data have none."""
    select: str | None = None
    """A further selection for this sample alone."""
    scale: Positive = 1.0
    """A factor on every weight."""
    cross_section: Positive | None = None
    """Multiplies `scale` by cross_section × luminosity / sum_of_weights."""
    sum_of_weights: Annotated[Positive | WeightSum | None, BeforeValidator(_weight_sum)] = None
    """The sum of generator weights before any skim: a number, or where to find it."""

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.role == "data" and (self.weight or self.cross_section or self.scale != 1):
            raise ValueError("collision data take no weight, scale or cross_section")
        if self.cross_section and self.sum_of_weights is None:
            raise ValueError(
                "a cross_section needs sum_of_weights, from before any skim: a number, a branch such as "
                '"Runs:genEventSumw", { histogram = "NAME", bin = 1 }, or "events" if none were dropped'
            )
        if self.sum_of_weights is not None and not self.cross_section:
            raise ValueError("sum_of_weights has no effect without a cross_section")
        return self


class PhysicsObject(Section):
    """A particle's expressions. They become features, if they aren't already."""

    pt: str
    """Transverse momentum."""
    eta: str | None = None
    """Pseudorapidity; missing energy has none."""
    phi: str
    """Azimuth, in radians."""


class Variation(Section):
    """One side of a systematic uncertainty."""

    weight: Text | None = None
    """An expression that replaces the nominal weight."""
    factor: Text | None = None
    """An expression that multiplies the weight."""
    columns: dict[str, str] = {}
    """Columns to replace, each by an expression, in the features and the selections."""

    @pydantic.model_validator(mode="after")
    def _varies(self) -> Self:
        if not (self.weight or self.factor or self.columns):
            raise ValueError("give a weight, a factor or columns")
        return self


class Systematic(Section):
    """An uncertainty, as its variations by one standard deviation."""

    up: Variation
    """The variation upward."""
    down: Variation | None = None
    """Without it, a fit mirrors `up`."""
    samples: Texts = []
    """By default all simulated samples."""


class Analysis(Section):
    """Either `files` with a `label` column, or `samples`."""

    files: Texts = []
    """Files that hold both classes, told apart by `label`."""
    label: str | None = None
    """The column with the class."""
    signal: Text | None = None
    """The label's value for signal; by default 1, true, `s` or `signal`."""
    samples: dict[str, Sample] = {}
    """A table for each process, under its name."""
    features: Texts = []
    """Expressions; for CSV and Parquet, by default every numeric column not otherwise used."""
    ignore: Texts = []
    """Columns to leave out of the default features."""
    select: str | None = None
    """The events to use: the signal region."""
    weight: Text | None = None
    """An expression for each simulated event's weight."""
    id: Texts = []
    """The column or columns that identify an event within its sample, or `Entry$`."""
    missing: FiniteFloat | None = None
    """The value that stands for undefined in the features' columns, such as -999."""
    yields: tuple[Positive, Positive] | None = None
    """The expected signal and background after `select`; by default the sums of the weights."""
    objects: dict[str, PhysicsObject] = {}
    """Particles, each a table with `pt`, `eta` and `phi`."""
    luminosity: Positive | None = None
    """In the inverse of the cross-sections' unit."""
    regions: dict[str, str] = {}
    """Control regions, each a selection. Events of the signal region are left out of them."""
    systematics: dict[str, Systematic] = {}
    """A table for each uncertainty, under its name."""
    sculpt: str | None = None
    """An expression, such as a mass, whose shape the report shows before and after the cut."""

    @property
    def id_columns(self) -> list[str]:
        """The part of the id that the files hold."""
        return [name for name in self.id if name != ENTRY]

    @property
    def is_weighted(self) -> bool:
        """Whether the events' weights, or the stated yields, say how many to expect."""
        own = [s.weight or s.cross_section or s.scale != 1 for s in self.samples.values()]
        return bool(self.weight or self.yields or any(own))

    @property
    def data_samples(self) -> dict[str, Sample]:
        """The samples of collision data."""
        return {name: sample for name, sample in self.samples.items() if sample.role == "data"}

    @property
    def has_candidates(self) -> bool:
        """Whether rows can share an id."""
        return bool(self.id) and ENTRY not in self.id

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.samples and (self.files or self.label or self.signal):
            raise ValueError("give either `files` with a `label`, or samples, but not both")
        for name, sample in self.samples.items():
            if sample.cross_section and not self.luminosity:
                raise ValueError(
                    f"the cross_section of {name!r} needs a `luminosity` above the first table"
                )
        if self.regions and not self.select:
            raise ValueError(
                "control regions need `select`, or the signal region would hold every event"
            )
        if SIGNAL_REGION in self.regions:
            raise ValueError(f"{SIGNAL_REGION!r} is the name of the region that `select` defines")
        simulated = [n for n, s in self.samples.items() if s.role != "data"] or list(CLASS_NAMES)
        for name, systematic in self.systematics.items():
            for unknown in set(systematic.samples) - set(simulated):
                raise ValueError(
                    f"the systematic {name!r} names no simulated sample {unknown!r}. {suggest(unknown, simulated)}"
                )
        return self
