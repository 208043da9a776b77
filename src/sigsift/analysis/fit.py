"""The `[fit]` table."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat

from sigsift.analysis.section import Section, Texts, not_boolean

SCORE = "score"
MAX_BINS = 100
DEFAULT_TOYS = 5000

Method = Literal["auto", "asymptotic", "toys"]
ToyCount = Annotated[int, Field(ge=200, le=1_000_000), BeforeValidator(not_boolean)]


def _rising(edges: list[float]) -> list[float]:
    if not 1 < len(edges) <= MAX_BINS + 1 or any(a >= b for a, b in pairwise(edges)):
        raise ValueError(f"give 2 to {MAX_BINS + 1} rising edges, the outer two included")
    return edges


Edges = Annotated[list[FiniteFloat], AfterValidator(_rising)]


class Fit(Section):
    """A binned profile-likelihood fit over the signal region and the control regions."""

    variable: str = Field(default=SCORE, min_length=1)
    """The expression to bin."""
    bins: Annotated[int, Field(ge=1, le=MAX_BINS), BeforeValidator(not_boolean)] = 10
    """At most so many in each channel."""
    edges: Edges | dict[str, Edges] | None = None
    """In place of chosen ones: for every channel, or by channel."""
    categories: dict[str, str] | Literal["class"] = {}
    """Selections that divide the signal region into channels, or the likeliest output."""
    validation: Texts = []
    """Regions that the fit predicts, but doesn't use."""
    signals: Literal["summed", "separate"] = "summed"
    """Whether all signals are one hypothesis, or each is its own."""
    smooth: bool = True
    """Whether to take the simulation's noise out of the systematics' templates."""

    method: Method = "auto"
    """Asymptotic formulae or toys; by default toys wherever there are too few events."""
    toys: ToyCount = DEFAULT_TOYS
    """How many pseudo-experiments each result draws."""

    @property
    def texts(self) -> list[str]:
        """Its variable, and then each category."""
        return [self.variable, *(() if self.categories == "class" else self.categories.values())]

    def edges_of(self, channel: str) -> list[float] | None:
        """The user's own."""
        return self.edges.get(channel) if isinstance(self.edges, dict) else self.edges

    @pydantic.model_validator(mode="after")
    def _has_a_variable(self) -> Self:
        if not all(text.strip() for text in self.texts):
            raise ValueError("the variable and each category need an expression")
        return self


def asked_for(value: Any) -> Any:
    """`fit = true` is a table with the defaults."""
    return ({} if value else None) if isinstance(value, bool) else value
