"""Several strengths in one fit: of different signals, or of one signal in different channels."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

import numpy as np
from scipy import special

from sigsift.errors import FitError
from sigsift.histograms.workspace import Document, parameter_name, strengths_of
from sigsift.inference.minimiser import minimise
from sigsift.inference.model import Data, Model
from sigsift.inference.profile import Profile, crossing

LEVELS = {"68%": 0.6827, "95%": 0.95}
_DIRECTIONS = 24

Contours = dict[str, list[list[float]]]  # by level, the points of a closed curve


def contours(profile: Profile) -> Contours:
    """Return where −2Δln L of the first two strengths reaches each of the `LEVELS`, by Wilks's theorem."""
    model, best, places = profile.model, profile.best, profile.model.strengths[:2]
    # These steps would be one standard deviation long if the likelihood were Gaussian.
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    ellipse = np.linalg.cholesky(profile.covariance[np.ix_(places, places)])
    steps = np.column_stack([np.cos(angles), np.sin(angles)]) @ ellipse.T

    def excess(step: np.ndarray, wanted: float, length: float) -> float:
        held = dict(zip(places, (best.values[places] + length * step).tolist(), strict=True))
        rise = 2 * (minimise(model, profile.data, best.values, held).cost - best.cost)
        return float(np.sqrt(max(rise, 0.0))) - wanted

    found: Contours = {level: [] for level in LEVELS}
    for level, probability in LEVELS.items():
        wanted = float(np.sqrt(special.chdtri(2, 1 - probability)))
        for step in steps:
            with suppress(FitError):
                if length := crossing(partial(excess, step, wanted), wanted):
                    found[level].append((best.values[places] + length * step).tolist())
    return found


def with_strength_for_each(workspace: Document, parts: Mapping[str, Collection[str]]) -> Model:
    """Return the model in which each part's channels have a strength of their own, in that order."""
    common = strengths_of(workspace)[0]
    names = {part: parameter_name("strength", "of", part) for part in parts}
    by_channel = {channel: names[part] for part, channels in parts.items() for channel in channels}

    def renamed(sample: Document, name: str) -> Document:
        modifiers = [m | {"name": name} if m["name"] == common else m for m in sample["modifiers"]]
        return sample | {"modifiers": modifiers}

    channels = []
    for channel in workspace["channels"]:
        name = by_channel.get(channel["name"], next(iter(names.values())))  # which has no signal
        channels.append(channel | {"samples": [renamed(s, name) for s in channel["samples"]]})
    return Model(workspace | {"channels": channels}, list(names.values()))


def data_for(model: Model, profile: Profile) -> Data:
    """Return the data of a profile for a model with the same bins and constraints."""
    auxiliary = dict(zip(profile.model.names, profile.data.auxiliary, strict=True))
    return Data(profile.data.counts, np.array([auxiliary.get(name, 0.0) for name in model.names]))


def compatibility(common: Profile, apart: Profile) -> float:
    """Return the p-value of one common strength against one for each part, by Wilks's theorem."""
    gain = 2 * max(common.best.cost - apart.best.cost, 0.0)
    return float(special.chdtrc(len(apart.model.strengths) - 1, gain))
