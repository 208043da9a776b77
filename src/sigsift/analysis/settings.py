"""How a run is trained: all that changes its result, apart from the events."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pydantic import BeforeValidator, Field, FiniteFloat

from sigsift.analysis.section import Section, Stage, Texts
from sigsift.stats.bootstrap import RESAMPLES
from sigsift.stats.cuts import CutRule

NO_INJECTION_UNBLINDED = "--inject replaces all observations, so it can't go with --unblind"


def _rule_or_number(value: Any) -> CutRule | float:
    if value in get_args(CutRule):
        return value
    with suppress(TypeError, ValueError):
        if not isinstance(value, bool) and 0 <= float(value) <= 1:
            return float(value)
    raise ValueError(f"must be 'smoothed', 'peak' or a score from 0 to 1, but is {value!r}")


def as_values(value: Any) -> Any:
    """Take a text such as "mu=2,alpha_jes=0.5" for a table of numbers."""
    if not isinstance(value, str):
        return value
    pairs = [item.rpartition("=") for item in value.split(",")]
    if not all(name.strip() for name, _, _ in pairs):
        raise ValueError(f"must be NAME=VALUE,..., as in mu=2,alpha_jes=0.5, but is {value!r}")
    return {name.strip(): number for name, _, number in pairs}


class Settings(Section):
    """The `[model]` table of an analysis.toml, where `model` is called `name`."""

    model: str = "auto"
    """The model to train."""
    parameters: dict[str, Any] = {}
    """The model's own parameters, as in `{ epochs = 30 }`. They are dropped if `--model` names
    another model.
    """
    classes: Literal["binary", "groups"] = "binary"
    """`binary` is signal against background. `groups` gives each group of samples an output."""
    robust_to: Texts = []
    """The systematics that the score should resist."""
    folds: int | None = Field(None, ge=1, le=100)
    """The number of folds: by default 5, and 2 for `melis`. One fold needs validation events."""
    repeats: int | None = Field(None, ge=1, le=100)
    """How often the events are split into folds: by default once, and 10 times for `melis`."""
    split: Literal["stratified", "event-id"] | None = None
    """How folds are drawn: by default `event-id`, and `stratified` for HiggsML without
    `decorrelate`.
    """
    seed: int = Field(0, ge=0, lt=2**32)
    """Decides the folds and all of training."""
    device: Literal["cpu", "gpu"] = "cpu"
    """`cpu` or `gpu`."""
    stream: bool = False
    """Keeps the features on disk. It is for `federation` and `per-category`."""
    cut: Annotated[CutRule | float, BeforeValidator(_rule_or_number), Stage.ASSESS] = "smoothed"
    """Where to cut on the score: at a number, or at the maximum of the `smoothed` AMS curve.

    `peak` takes the raw curve's maximum, which is biased upward.
    """
    background_uncertainty: Annotated[FiniteFloat, Stage.ASSESS] = Field(0.0, ge=0, le=1)
    """The background's relative uncertainty: 0.1 for 10%."""
    unblind: Annotated[bool, Stage.SCORE] = False
    """Show collision data in the signal region. Only the command's flag can turn it on."""
    inject: Annotated[dict[str, FiniteFloat], BeforeValidator(as_values), Stage.ASSESS] = {}
    """Values of the fit's parameters, whose Asimov data are fitted too. Only an option can give them."""
    resamples: Annotated[int, Stage.ASSESS] = Field(RESAMPLES, ge=100, le=10_000_000)
    """Bootstrap resamples for the interval."""

    @pydantic.model_validator(mode="after")
    def _is_blind_if_injected(self) -> Self:
        if self.inject and self.unblind:
            raise ValueError(NO_INJECTION_UNBLINDED)
        return self

    def as_typed(self) -> Self:
        """Return a copy with parameters as on the command line, so that Python can resume what that began."""
        texts = {
            key: ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
            for key, value in self.parameters.items()
        }
        return self.changed(parameters=texts)
