"""What a run keeps of each hypothesis's fit."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sigsift.inference.templates import Template
from sigsift.inference.workspace import Document
from sigsift.storage.objects import storable

FittedTo = Literal["data", "control regions", "Asimov data"]


@storable("Prediction")
@dataclass(frozen=True)
class Prediction:
    """A channel's yields, of shape (templates, bins), and the error of its whole background."""

    sums: np.ndarray
    error: np.ndarray


@storable("FittedChannel")
@dataclass(frozen=True)
class FittedChannel:
    """`template` is what the workspace was made of, and `raw` its variations before smoothing."""

    template: Template
    raw: dict[str, dict[str, np.ndarray]]
    is_bounded: bool  # the user's edges, which leave out what lies beyond them
    is_validation: bool
    prefit: Prediction
    postfit: Prediction | None  # None if the fit failed


@storable("FitResult")
@dataclass(frozen=True)
class FitResult:
    """The figures are in the metrics."""

    templates: list[str]
    channels: dict[str, FittedChannel]
    fitted_to: FittedTo
    workspace: Document | None  # None if no channel has a background


def fit_sentences(fits: dict[str, dict[str, Any]]) -> list[str]:
    """The figures of `Metrics.fit` in words."""
    lines = []
    for name, fit in fits.items():
        title = f"Fit of {name}" if len(fits) > 1 else "Fit"
        summed = f", for the sum of {', '.join(fit['signals'])}" if len(fit["signals"]) > 1 else ""
        bins = sum(len(edges) - 1 for edges in fit["edges"].values())
        lines.append(
            f"{title} in {bins} bin{'' if bins == 1 else 's'}{summed}: expected significance "
            f"{_number(fit['significance'])} ({_number(fit['significance_held_out'])} with held-out "
            f"bins), and an error of {_number(fit['mu_error'])} on a signal strength of 1."
        )
        if band := fit["limit_band"]:
            lines.append(
                "Expected 95% CLs limit on the strength: {2} (68%: {1} to {3}; 95%: {0} to {4}).".format(
                    *("infinity" if limit is None else f"{limit:.3g}" for limit in band)
                )
            )
        if seen := fit["observed"]:
            low, high = seen["mu_interval"] or (None, None)
            lines.append(
                f"Observed: a strength of {seen['mu']:.3g} (68%: {_number(low)} to {_number(high)}), "
                f"a significance of {_number(seen['significance'])}, and a limit of "
                f"{_number(seen['limit'])} ({_number(seen['limit_band'] and seen['limit_band'][2])} "
                "expected of the fitted background)."
            )
    return lines


def _number(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.3g}"
