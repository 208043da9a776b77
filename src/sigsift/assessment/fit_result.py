"""What a run keeps of each hypothesis's fit, and how that reads in words."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from sigsift.assessment.templates import Template
from sigsift.histograms.workspace import Document
from sigsift.storage.objects import storable

if TYPE_CHECKING:
    from sigsift.inference.results import Expected, Observed

FittedTo = Literal["data", "control regions", "Asimov data"]
Entry = dict[str, Any]  # one hypothesis's part of `Metrics.fit`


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
    """The channels and the workspace of one fit. Its numerical results are in the metrics."""

    templates: list[str]
    channels: dict[str, FittedChannel]
    fitted_to: FittedTo
    workspace: Document | None  # None if no channel has a background


def fit_entry(expected: "Expected", observed: "Observed | None", **more: Any) -> Entry:
    """Return a fit's results as plain values. `more` fills the fields that only some fits have."""
    absent = {"significance_held_out": None, "control_fit": None, "cut": None, "ams": None}
    return (
        asdict(expected) | {"observed": observed and asdict(observed), "notes": []} | absent | more
    )


def fit_sentences(fits: dict[str, Entry]) -> Iterator[str]:
    """Say the results of `Metrics.fit` in words."""
    for name, fit in fits.items():
        title = f"Fit of {name}" if len(fits) > 1 else "Fit"
        summed = f", for the sum of {', '.join(fit['signals'])}" if len(fit["signals"]) > 1 else ""
        bins = sum(len(edges) - 1 for edges in fit["edges"].values())
        yield (
            f"{title} in {bins} bin{'' if bins == 1 else 's'}{summed}: expected significance "
            f"{_number(fit['significance'])}, and an error of {_number(fit['mu_error'])} on a "
            "signal strength of 1."
        )
        if band := fit["limit_band"]:
            edges = ["infinity" if limit is None else f"{limit:.3g}" for limit in band]
            yield (
                f"Expected 95% CLs limit on the strength: {edges[2]} (68%: {edges[1]} to {edges[3]}; "
                f"95%: {edges[0]} to {edges[4]}).{_on_toys(fit)}"
            )
        if seen := fit["observed"]:
            low, high = seen["mu_interval"] or (None, None)
            median = seen["limit_band"] and seen["limit_band"][2]
            yield (
                f"Observed: a strength of {seen['mu']:.3g} (68%: {_number(low)} to {_number(high)}), "
                f"a significance of {_number(seen['significance'])}, and a limit of "
                f"{_number(seen['limit'])} ({_number(median)} expected of the fitted background)."
                f"{_on_toys(seen)}"
            )


def _on_toys(results: Entry) -> str:
    if results["method"] != "toys":
        return ""
    errors = {name: results["toy_errors"].get(name) for name in ("significance", "limit")}
    sizes = [f"{error:.2g} on the {name}" for name, error in errors.items() if error]
    if not sizes:
        return " These results are sums over all outcomes, and not asymptotic."
    return f" These results come from toys, which leave an error of {' and '.join(sizes)}."


def _number(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.3g}"
