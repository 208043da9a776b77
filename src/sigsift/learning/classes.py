"""From an analysis's groups of samples to the classes that members learn."""

from dataclasses import dataclass

import numpy as np

from sigsift.analysis.samples import CLASS_NAMES
from sigsift.analysis.schema import Analysis
from sigsift.analysis.settings import Settings
from sigsift.errors import InputError
from sigsift.events import Events
from sigsift.learning.members import Problem
from sigsift.reading.classes import untrained

_WAY_OUT = "Put its samples into another `group`, or give them train = false."


@dataclass(frozen=True)
class Classes:
    """One for each output, the backgrounds first. Training fixes them; by default they are binary."""

    names: tuple[str, ...] = CLASS_NAMES
    is_signal: tuple[bool, ...] = (False, True)
    shares: tuple[float, ...] = (1.0, 1.0)  # of the signal's trained yield, or of the background's
    are_groups: bool = False
    slopes_of_signal: tuple[bool, ...] = ()  # for each further output, which `robust_to` adds
    scores_apart: bool = False  # whether a separate signal's score takes only its own classes

    @property
    def shown(self) -> tuple[str, ...]:
        """Those whose outputs stand beside the score. A binary run's would only repeat it."""
        return self.names if self.are_groups else ()


BINARY = Classes()


def class_roles(settings: Settings, analysis: Analysis) -> dict[str, str]:
    """Return each class's role.

    Backgrounds come first, so that two groups train as a binary run does.
    """
    if settings.classes == "binary" or not analysis.samples:
        return {name: name for name in CLASS_NAMES}
    left_out, samples = untrained(analysis), analysis.samples
    classes = analysis.classes_of_samples
    roles = {group: samples[name].role for name, group in classes.items() if name not in left_out}
    return dict(sorted(roles.items(), key=lambda pair: pair[1] == "signal"))


def classes_of(
    settings: Settings, analysis: Analysis, trained: Events
) -> tuple[Classes, np.ndarray]:
    """Return the classes, and the number of each event's."""
    if settings.classes == "binary":
        return BINARY, trained.labels.astype(np.int8)
    roles, groups = class_roles(settings, analysis), analysis.classes_of_samples
    places = {name: number for number, name in enumerate(roles)}
    by_sample = [places.get(groups[name], -1) for name in trained.sample_names]
    numbers = np.array(by_sample, np.int16)[trained.samples]
    yields = np.bincount(numbers, trained.weights, len(roles))
    for number, name in enumerate(roles):
        if yields[number] <= 0:
            raise InputError(
                f"The group {name!r} has a yield of {yields[number]:g} from "
                f"{np.sum(numbers == number):,} events, but a class needs a positive one. "
                f"{_WAY_OUT}"
            )
    is_signal = np.array([role == "signal" for role in roles.values()])
    shares = yields / np.where(is_signal, yields[is_signal].sum(), yields[~is_signal].sum())
    classes = Classes(
        tuple(roles),
        tuple(is_signal.tolist()),
        tuple(shares.tolist()),
        are_groups=True,
        scores_apart=True,
    )
    return classes, numbers


def check_all_are_learned(problem: Problem, classes: Classes) -> None:
    """Refuse a group that a member would never see, since it would give it no probability."""
    for member in range(problem.split.members) if classes.are_groups else ():
        is_learned = ~problem.split.held_out(problem.folds, member)
        yields = np.bincount(problem.y[is_learned], problem.weights[is_learned], len(classes.names))
        if yields.min() <= 0:
            number = int(yields.argmin())
            raise InputError(
                f"The group {classes.names[number]!r} has {np.sum(problem.y == number):,} events, "
                f"too few for {problem.split.folds} folds: a member would see no positive yield of "
                f"it. {_WAY_OUT}"
            )
