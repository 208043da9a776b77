"""What an analysis is: its files, samples, features, selection and weights."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, FiniteFloat

from sigsift.errors import InputError, suggest

Texts = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Text = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]
Positive = Annotated[FiniteFloat, Field(gt=0)]


class Section(pydantic.BaseModel):
    """Settings that refuse an unknown key, and suggest the one that was meant."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"there is no key {key!r}. {suggest(key, cls.model_fields)}")
        return values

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


class Sample(Section):
    """One process, or the collision data."""

    files: Texts = Field(min_length=1)
    """Names or globs, with `:tree` where a ROOT file has several."""
    role: Literal["signal", "background", "data"]
    """Collision data are scored but never trained on."""
    weight: Text | None = None
    """An expression; by default the analysis's `weight`. Collision data have none."""
    select: str | None = None
    """A further selection for this sample alone."""
    scale: Positive = 1.0
    """A factor on every weight."""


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
    """The column or columns that identify an event within its sample."""
    missing: FiniteFloat | None = None
    """The value that stands for undefined in the features' columns, such as -999."""
    yields: tuple[Positive, Positive] | None = None
    """The expected signal and background after `select`; by default the sums of the weights."""
    objects: dict[str, "PhysicsObject"] = {}
    """Particles, each a table with `pt`, `eta` and `phi`."""


class PhysicsObject(Section):
    """A particle's expressions. They become features, if they aren't already."""

    pt: str
    """Transverse momentum."""
    eta: str | None = None
    """Pseudorapidity; missing energy has none."""
    phi: str
    """Azimuth, in radians."""


Analysis.model_rebuild()
