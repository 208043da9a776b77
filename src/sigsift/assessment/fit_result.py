"""What a run keeps of each hypothesis's fit, beside the numbers in its metrics."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from sigsift.assessment.templates import Template
from sigsift.histograms.places import Place
from sigsift.histograms.workspace import Document
from sigsift.storage.objects import State, storable

FittedTo = Literal["data", "injected data", "control regions", "Asimov data"]
Entry = dict[str, Any]  # one hypothesis's part of `Metrics.fit`


@storable(
    "Prediction",
    upgrades=[lambda state: state | {"error_with_signal": None, "total_errors": (0.0, 0.0)}],
)
@dataclass(frozen=True)
class Prediction:
    """A channel's yields, of shape (templates, bins), and the error of its whole background."""

    sums: np.ndarray
    error: np.ndarray
    error_with_signal: np.ndarray | None = None
    total_errors: tuple[float, float] = (
        0.0,
        0.0,
    )  # of the sum of its bins, without and with the signal


def _without_place(state: State) -> State:
    return state | {"place": None, "variable": None, "is_control": False, "injected": None}


@storable("FittedChannel", upgrades=[_without_place])
@dataclass(frozen=True)
class FittedChannel:
    """`template` is what the workspace was made of, and `raw` its variations before smoothing."""

    template: Template
    raw: dict[str, dict[str, np.ndarray]]
    is_bounded: bool  # the user's edges, which leave out what lies beyond them
    is_validation: bool
    prefit: Prediction
    postfit: Prediction | None  # None if the fit failed
    place: Place | None = None  # None unless it was filled from events
    variable: str | None = None  # None if its bins are only numbered
    is_control: bool = False  # whether its data set the background that the results expect
    injected: np.ndarray | None = None


@storable("Parameter")
@dataclass(frozen=True)
class Parameter:
    """What the analysis says of a nuisance: its row in the breakdown, and its name in figures."""

    category: str
    label: str | None = None


def _without_labels(state: State) -> State:
    return state | {"parameters": {}, "summed": {}, "titles": {}, "is_foreign": False}


@storable("FitResult", upgrades=[_without_labels])
@dataclass(frozen=True)
class FitResult:
    """The channels and the workspace of one fit. Its numerical results are in the metrics."""

    templates: list[str]
    channels: dict[str, FittedChannel]
    fitted_to: FittedTo
    workspace: Document | None  # None if no channel has a background
    parameters: dict[str, Parameter] = field(default_factory=dict)
    summed: dict[str, FittedChannel] = field(default_factory=dict)  # channels of all eras together
    titles: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    """The label and the unit of each process, region and variable that has any."""
    is_foreign: bool = False  # whether any of the workspace was made by another tool
