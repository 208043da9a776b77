"""What a fit gives. docs/fit.md explains each field, as `metrics.fit` shows it."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from sigsift.inference.nuisances import Impact, Pull
from sigsift.inference.profile import Profile

Method = Literal["asymptotic", "toys"]
Band = list[float | None]  # from -2σ to +2σ; None where a limit doesn't exist
ToyErrors = dict[str, float | list[float | None] | None]  # by the name of the result's field


@dataclass(frozen=True)
class Finding:
    """A warning about a fit. Programs tell its kind by `code`, and what it is about by `subject`."""

    code: str
    subject: str
    text: str


@dataclass
class Expected:
    """The results that the model expects. One is None if its fit has failed."""

    method: Method = "asymptotic"
    significance: float | None = None
    limit: float | None = None
    limit_band: Band | None = None
    mu_error: float | None = None
    toy_errors: ToyErrors = field(default_factory=dict)
    impacts: dict[str, Impact] = field(default_factory=dict)


@dataclass(frozen=True)
class Estimate:
    """The fitted values of some parameters, and their covariance."""

    names: list[str]
    values: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, profile: Profile | None) -> Self | None:
        """Return the best fit of a profile, or None without one."""
        if profile is None:
            return None
        return cls(profile.model.names, profile.best.values, profile.covariance)


@dataclass(frozen=True)
class BackgroundFit:
    """A fit without a signal, such as one to the control regions."""

    pulls: dict[str, Pull]
    goodness: float | None


@dataclass
class Observed:
    """The results on the data. `limit_band` is what the background that fits them expects."""

    mu: float
    nll: float
    pulls: dict[str, Pull]
    goodness: float | None
    method: Method = "asymptotic"
    mu_interval: list[float | None] | None = None
    significance: float | None = None
    limit: float | None = None
    limit_band: Band | None = None
    toy_errors: ToyErrors = field(default_factory=dict)
