"""The approximate median significance (AMS)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sigsift.errors import InputError

CHALLENGE_REGULARISER = 10.0


def ams(
    signal: ArrayLike,
    background: ArrayLike,
    regulariser: float = CHALLENGE_REGULARISER,
    background_uncertainty: float = 0.0,
    background_variance: ArrayLike = 0.0,
) -> Any:
    """Return the median discovery significance of `signal` over `background` expected events.

    `regulariser` adds to the background. `background_uncertainty` is a share of the
    background, and `background_variance` a further absolute variance, such as the sum of
    the squared weights. Arrays broadcast. The result is NaN where the background isn't
    positive, and 0 where the signal isn't.
    """
    if regulariser < 0 or background_uncertainty < 0:
        raise InputError(
            "The regulariser and the background uncertainty can't be negative, but are "
            f"{regulariser} and {background_uncertainty}."
        )
    s, raw = np.maximum(np.asarray(signal, float), 0), np.asarray(background, float)
    b = np.where(raw + regulariser > 0, raw + regulariser, np.nan)
    variance = np.square(background_uncertainty * raw) + np.asarray(background_variance, float)
    # The profile likelihood of a count with a Poisson-constrained background, written with
    # log1p so that it tends to the challenge's formula, (s + b) ln(1 + s/b) - s, as d -> 0.
    x = variance * s / (b * (b + variance))
    ratio = np.divide(np.log1p(x), x, out=np.ones_like(x), where=x > 0)
    half = (s + b) * np.log1p(s * b / (b * b + (s + b) * variance)) - s * b / (b + variance) * ratio
    return np.sqrt(2 * np.maximum(half, 0))[()]


@dataclass(frozen=True)
class Significance:
    """The AMS with its two settings fixed."""

    regulariser: float = CHALLENGE_REGULARISER
    background_uncertainty: float = 0.0

    def __call__(self, signal: ArrayLike, background: ArrayLike, variance: ArrayLike = 0.0) -> Any:
        return ams(signal, background, self.regulariser, self.background_uncertainty, variance)
