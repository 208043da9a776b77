"""An analysis's samples, and their systematic variations."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, FiniteFloat

from sigsift.analysis.section import Positive, Section, Stage, Text, Texts, not_boolean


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
    """A number or a `WeightSum`, from any of their spellings."""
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


class Sample(Section):
    """One process, or the collision data."""

    files: Texts = Field(min_length=1)
    """Names or globs, with `:tree` where a ROOT file has several."""
    friends: Texts = []
    """Further columns for each file's rows; by default the analysis's `friends`."""
    role: Annotated[Literal["signal", "background", "data"], BeforeValidator(_role)]
    """Collision data are scored but never trained on."""
    weight: Text | None = None
    """An expression; by default the analysis's `weight`. Collision data have none."""
    select: str | None = None
    """A further selection for this sample alone."""
    scale: Positive = 1.0
    """A factor on every weight."""
    cross_section: Positive | None = None
    """Multiplies `scale` by cross_section × luminosity / sum_of_weights."""
    sum_of_weights: SumOfWeights = None
    """The sum of generator weights before any skim: a number, or where to find it."""
    label: Annotated[str | None, Stage.PRESENT] = None
    """Its name in figures; Matplotlib's mathematics may stand between two $."""
    train: bool = True
    """If false, the sample is scored and counted, but no member learns from it."""
    group: Annotated[str | None, Stage.ASSESS] = Field(default=None, min_length=1)
    """Samples of a group are one class, one template and one colour. By default its own name."""
    floating: Annotated[bool, Stage.ASSESS] = False
    """Whether the fit frees the normalisation of its group."""
    duplicates: Literal["refuse", "drop"] = "refuse"
    """What to do with an event that stands twice, as in two trigger streams."""
    parameters: dict[str, Annotated[_Parameter, BeforeValidator(not_boolean)]] = {}
    """A signal's one or two, such as its mass. Each distinct set of values is a hypothesis."""

    def scaled_like(self, other: "Sample") -> Self:
        """With the other's scale and cross-section."""
        keys = ("scale", "cross_section", "sum_of_weights")
        return self.changed(**{key: getattr(other, key) for key in keys})

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.role == "data" and (self.weight or self.cross_section or self.scale != 1):
            raise ValueError(
                "collision data take no weight, scale or cross_section. For a background from "
                'their file, add a sample with role = "background" and train = false'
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


class Variation(Section):
    """One side of a systematic uncertainty."""

    weight: Text | None = None
    """An expression that replaces the nominal weight."""
    factor: Text | None = None
    """An expression that multiplies the weight."""
    columns: dict[str, str] = {}
    """Columns to replace, each by an expression, in the features and the selections."""
    files: Texts = []
    """Names or globs that replace the sample's files."""
    tree: str | None = Field(None, min_length=1)
    """A tree that replaces the nominal one, in each sample's own files or else in `files`."""
    sum_of_weights: SumOfWeights = None
    """Of `files`; by default it is found in them as the sample's is in its own."""

    @property
    def has_inputs(self) -> bool:
        """Whether its events are other rows than the nominal ones."""
        return bool(self.files or self.tree)

    @pydantic.model_validator(mode="after")
    def _varies(self) -> Self:
        if not (self.weight or self.factor or self.columns or self.has_inputs):
            raise ValueError("give a weight, a factor or columns, or else files or a tree")
        if self.sum_of_weights is not None and not self.files:
            raise ValueError("sum_of_weights has no effect without files")
        return self


class Systematic(Section):
    """An uncertainty, as its variations by one standard deviation."""

    up: Variation
    """The variation upward."""
    down: Variation | None = None
    """Without it, a fit mirrors `up`."""
    samples: Texts = []
    """By default all simulated samples, and no background that is drawn from collision data."""
    shape_only: bool = False
    """Whether each varied sample keeps its nominal yield in each region."""

    @property
    def sides(self) -> dict[str, Variation]:
        """Those of "up" and "down" that it has."""
        return {"up": self.up} | ({"down": self.down} if self.down else {})

    def with_files(self, placed: Callable[[str], str]) -> Self:
        """With another name for each file of its variations."""
        sides = self.sides.items()
        return self.changed(**{s: v.changed(files=list(map(placed, v.files))) for s, v in sides})
