"""The `[fit]` table."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat

from sigsift.analysis.eras import ERA
from sigsift.analysis.section import Section, Texts, not_boolean

SCORE = "score"
MAX_BINS = 100
DEFAULT_TOYS = 5000

Method = Literal["auto", "asymptotic", "toys"]
ToyCount = Annotated[int, Field(ge=200, le=1_000_000), BeforeValidator(not_boolean)]
_BinCount = Annotated[int, Field(ge=1, le=MAX_BINS), BeforeValidator(not_boolean)]


def _rising(edges: list[float]) -> list[float]:
    if not 1 < len(edges) <= MAX_BINS + 1 or any(a >= b for a, b in pairwise(edges)):
        raise ValueError(f"give 2 to {MAX_BINS + 1} rising edges, the outer two included")
    return edges


Edges = Annotated[list[FiniteFloat], AfterValidator(_rising)]


class ChannelSettings(Section):
    """What one channel has in place of the whole fit's variable, bins and edges."""

    variable: str | None = Field(default=None, min_length=1)
    """The expression to bin. The fit's own `edges` then don't apply."""
    bins: _BinCount | None = None
    """The most bins that it may have. The fit's own `edges` then don't apply."""
    edges: Edges | None = None
    """Its bin edges, the outer two included."""


class Fit(Section):
    """A binned profile-likelihood fit over the signal region and the control regions."""

    variable: str = Field(default=SCORE, min_length=1)
    """The expression to bin, which may use `score`."""
    bins: _BinCount = 10
    """The most bins that a channel may have, up to 100."""
    edges: Edges | dict[str, Edges] | None = None
    """Your own bin edges, the outer two included: one list, or a table of lists by channel. Events
    beyond them are left out. Unlike in ROOT, the last edge belongs to the last bin, so bin a
    count at half-integers.
    """
    categories: dict[str, str] | Literal["class"] = {}
    """A table of selections that divide the signal region into channels, and may use `score`. An
    event goes to the first that it passes. `"class"` divides it by the largest of several
    outputs.
    """
    split: Texts = []
    """Expressions, such as `era`, whose values divide every region into channels."""
    channels: dict[str, ChannelSettings] = {}
    """Another variable, other bins or other edges for a region, a category or one channel."""
    validation: Texts = []
    """Regions that the fit predicts, but doesn't use."""
    signals: Literal["summed", "separate", "joint"] = "summed"
    """`summed` makes all signals one. `separate` makes each group of signals a hypothesis with its
    own cut, bins and fit. `joint` gives each group a strength in one fit.
    """
    smooth: bool = True
    """Whether to smooth the statistical fluctuations of each variation. `false` takes each as it
    was simulated, as other tools do.
    """

    method: Method = "auto"
    """`asymptotic`, `toys`, or `auto`, which uses toys wherever there are too few events."""
    toys: ToyCount = DEFAULT_TOYS
    """The number of toys for each result, from 200 to a million. `--seed` decides them."""

    @property
    def variables(self) -> list[str]:
        """Every expression that some channel may bin."""
        of_channels = (
            settings.variable for settings in self.channels.values() if settings.variable
        )
        return list(dict.fromkeys([self.variable, *of_channels]))

    @property
    def conditions(self) -> list[str]:
        """The expressions that tell an event's channel: the categories, and those of `split`."""
        categories = () if self.categories == "class" else self.categories.values()
        return [*categories, *(text for text in self.split if text != ERA)]

    @property
    def texts(self) -> list[str]:
        """All of its expressions."""
        return [*self.variables, *self.conditions]

    def of_channel(self, *names: str) -> tuple[str, int, list[float] | None]:
        """Return a channel's variable, its most bins, and any edges that the user gave it.

        `names` are those of its region, its category and itself. A later one's settings go first.
        """
        by_name = self.edges if isinstance(self.edges, dict) else {}
        variable, bins = self.variable, self.bins
        edges = None if isinstance(self.edges, dict) else self.edges
        for name in names:
            settings = self.channels.get(name, ChannelSettings())
            if settings.bins or settings.variable not in (None, variable):
                edges = None
            variable, bins = settings.variable or variable, settings.bins or bins
            edges = settings.edges or by_name.get(name) or edges
        return variable, bins, edges

    @pydantic.model_validator(mode="after")
    def _has_a_variable(self) -> Self:
        if not all(text.strip() for text in self.texts):
            raise ValueError(
                "the variable, each category and each item of split need an expression"
            )
        return self


def asked_for(value: Any) -> Any:
    """`fit = true` is a table with the defaults."""
    return ({} if value else None) if isinstance(value, bool) else value
