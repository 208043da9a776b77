"""An analysis's samples."""

import fnmatch
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, FiniteFloat

from sigsift.analysis.section import Positive, Section, Stage, Text, Texts, not_boolean

SIGNAL_REGION = "signal region"
CLASS_NAMES = ("background", "signal")  # the samples of a file with a label column


class WeightSum(Section):
    """Where a sample's sum of generator weights is, in each of its files."""

    branch: str | None = Field(None, pattern=".+:.+")
    """`tree:branch`, such as `Runs:genEventSumw`, whose entries are added up."""
    histogram: str | None = None
    """The name of a one-dimensional histogram. It needs `bin`."""
    bin: int | None = None
    """That histogram's bin, numbered from 1 as in ROOT."""
    events: Literal[True] | str | None = None
    """An expression summed over all events, or true for their weight. Wrong for skimmed files."""
    select: str | None = None
    """The rows that `events` sums over, where a table holds several processes."""

    @pydantic.model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [value is not None for value in (self.branch, self.histogram, self.events)]
        if sum(given) != 1 or (self.histogram is None) != (self.bin is None):
            raise ValueError("give one of `branch`, `events`, or `histogram` with `bin`")
        if self.select and self.events is None:
            raise ValueError("`select` goes with `events`")
        return self


def weight_sum(value: Any) -> Any:
    """Return a number or a `WeightSum`, from any of their spellings."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    if isinstance(not_boolean(value), int | float) and not 0 < value < math.inf:
        raise ValueError(f"must be above 0 and finite, but is {value}")
    if isinstance(value, str):
        if ":" not in value and value.casefold() != "events":
            raise ValueError(
                f'give a number, "tree:branch", "events" or a histogram\'s bin, not {value!r}'
            )
        value = {"branch": value} if ":" in value else {"events": True}
    return WeightSum.model_validate(value) if isinstance(value, dict) else value


SumOfWeights = Annotated[Positive | WeightSum | None, BeforeValidator(weight_sum)]


MAX_PARAMETER = 1e30  # a model's inputs are float32
_Parameter = Annotated[FiniteFloat, Field(gt=-MAX_PARAMETER, lt=MAX_PARAMETER)]


UNKNOWN_ROLE = "?"  # which `init` writes where it can't tell


def _role(value: Any) -> str:
    if value == UNKNOWN_ROLE:
        raise ValueError(
            "is not set yet. Write signal, background or data. Collision data must have the role "
            "data, or they aren't blind"
        )
    return str(value).casefold()


class FromData(Section):
    """A background that is estimated from the collision data which fail one condition."""

    invert: str = Field(min_length=1)
    """The entry of `[define]` that these events must fail."""
    factor: Text
    """An expression for the weight of each failing event, such as a fake factor."""
    subtract: Texts = []
    """Simulated samples or groups, whose failing events are subtracted."""


class Derivation(Section):
    """How a sample was written out of the stated one that it is part `of`."""

    of: str
    invert: str | None = None  # the definition that is negated for its rows
    factor: str | None = None  # on its weight, whatever a variation makes of that
    subtracts: str | None = None  # the sample whose failing events it holds


class Sample(Section):
    """One process, or the collision data."""

    internal_keys = frozenset({"derived"})
    misplaced_keys = {  # noqa: RUF012
        "luminosity": "a sample has no luminosity. Give each period its own in a table [eras], as "
        "in 2016 = { luminosity = 36300 }, or one for all above the first table."
    }

    files: Texts = []
    """Names, globs or URLs, with `:tree` where a ROOT file has several. By default the sample
    takes its rows from the analysis's `files`.
    """
    friends: Texts = []
    """Further columns for each file's rows; by default the analysis's `friends`."""
    role: Annotated[Literal["signal", "background", "data"], BeforeValidator(_role)]
    """`signal`, `background` or `data`. Collision data are never trained on."""
    weight: Text | None = None
    """An expression; by default the analysis's `weight`. Collision data have none."""
    select: str | None = None
    """A further selection for this sample alone."""
    scale: Positive = 1.0
    """A factor on every weight."""
    cross_section: Positive | None = None
    """Multiplies every weight by cross_section × luminosity / sum_of_weights."""
    sum_of_weights: SumOfWeights = None
    """The sum of generator weights before any skim: a number, or where to find it."""
    label: Annotated[str | None, Stage.PRESENT] = None
    """Its name in figures. Matplotlib's mathematics may stand between two `$`."""
    train: bool = True
    """If false, the sample is scored and counted, but no member learns from it."""
    group: Annotated[str | None, Stage.ASSESS] = Field(default=None, min_length=1)
    """Samples of one group need the same role, and are one class, one template and one colour. By
    default the group has the sample's name.
    """
    floating: Annotated[bool | Literal["bins"], Stage.ASSESS] = False
    """`true` frees the normalisation of its group in the fit, and `"bins"` each of its bins."""
    era: Text | None = None
    """The one era that it is of. By default it has files in every era."""
    from_data: FromData | None = None
    """In place of `files`: the collision data that fail a condition, times a factor."""
    duplicates: Literal["refuse", "drop"] = "refuse"
    """`"drop"` counts an event once if it stands twice, as in two trigger streams."""
    parameters: dict[str, Annotated[_Parameter, BeforeValidator(not_boolean)]] = {}
    """A signal's one or two parameters, such as `{ mass = 500 }`. Each distinct set of values is a
    hypothesis of a scan.
    """

    derived: Derivation | None = None

    def stated_name(self, name: str) -> str:
        """Return the name that the user gave this sample, whose own is `name`."""
        return self.derived.of if self.derived else name

    @property
    def inverted(self) -> str | None:
        """The definition that is negated for its rows."""
        return self.derived.invert if self.derived else None

    @property
    def is_from_data(self) -> bool:
        """Whether it is a background that `from_data` takes from the collision data, or a part of one."""
        return bool(self.from_data or self.inverted)

    def scaled_like(self, other: "Sample") -> Self:
        """Return a copy with the other sample's scale and cross-section."""
        keys = ("scale", "cross_section", "sum_of_weights")
        return self.changed(**{key: getattr(other, key) for key in keys})

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.role == "data" and (self.weight or self.cross_section or self.scale != 1):
            raise ValueError(
                "collision data take no weight, scale or cross_section. For a background from "
                'their file, add a sample with role = "background" and train = false'
            )
        has_own_events = self.files or self.weight or self.cross_section or self.era
        if self.from_data and (self.role != "background" or has_own_events):
            raise ValueError(
                'from_data needs role = "background", and takes the place of files, weight, '
                "cross_section and era"
            )
        if self.floating and self.role != "background":
            raise ValueError("only a background can be floating; the signal's strength always is")
        if self.parameters and self.role != "signal":
            raise ValueError("only a signal has parameters; the background is scored at each value")
        if len(self.parameters) > 2:
            raise ValueError(f"give one or two parameters, not {len(self.parameters)}")
        if self.cross_section and self.sum_of_weights is None:
            raise ValueError(
                "a cross_section needs sum_of_weights, from before any skim: a number, a branch such as "
                '"Runs:genEventSumw", { histogram = "NAME", bin = 1 }, or "events" if none were dropped'
            )
        is_summed = isinstance(self.sum_of_weights, WeightSum)
        if is_summed and self.duplicates == "drop":
            raise ValueError(
                "the files' sum of weights would count the duplicates that are dropped, so give "
                "sum_of_weights as a number"
            )
        if self.sum_of_weights is not None and not self.cross_section:
            raise ValueError("sum_of_weights has no effect without a cross_section")
        return self


def samples_named(text: str, samples: Mapping[str, Sample]) -> list[str]:
    """Return the samples that a text stands for: by their name, or else their group, role or a glob.

    A role or a glob leaves out a background from collision data.
    """
    simulated = {name: sample for name, sample in samples.items() if not sample.is_from_data}

    def names(name: str, sample: Sample) -> tuple[str, ...]:
        return name, sample.stated_name(name), sample.group or name

    return (
        [name for name, sample in samples.items() if text in (name, sample.stated_name(name))]
        or [name for name, sample in samples.items() if text == sample.group]
        or [name for name, sample in simulated.items() if text.casefold() == sample.role]
        or [name for name, s in simulated.items() if fnmatch.filter(names(name, s), text)]
    )
