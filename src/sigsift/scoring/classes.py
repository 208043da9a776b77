"""The classes that a run's members tell apart, and how often they confuse them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sigsift.analysis.schema import CLASS_NAMES
from sigsift.scoring.discriminants import Discriminant, SignalProbability, SignalShare
from sigsift.stats.scored import Scored
from sigsift.tables.branch_names import branch_labels

Confusion = dict[str, dict[str, float]]  # by true group, and then by class


@dataclass(frozen=True)
class Classes:
    """One for each output, the backgrounds first. Training fixes them; by default they are binary."""

    names: tuple[str, ...] = CLASS_NAMES
    is_signal: tuple[bool, ...] = (False, True)
    shares: tuple[float, ...] = (1.0, 1.0)  # of the signal's trained yield, or of the background's
    are_groups: bool = False
    slopes_of_signal: tuple[bool, ...] = ()  # for each further output, which `robust_to` adds

    @property
    def shown(self) -> tuple[str, ...]:
        """Those whose outputs stand beside the score. A binary run's would only repeat it."""
        return self.names if self.are_groups else ()

    @property
    def discriminant(self) -> Discriminant:
        """The probability of signal, with signal and background balanced."""
        if len(self.names) == len(CLASS_NAMES):
            return SignalProbability()
        shares, is_signal = np.array(self.shares), np.array(self.is_signal)
        return SignalShare(shares * is_signal, shares * ~is_signal)


BINARY = Classes()


def output_columns(classes: Sequence[str]) -> list[str]:
    """The name of each class's column, in every file."""
    labels = branch_labels(f"output_{name}" for name in classes)
    return [labels[f"output_{name}"] for name in classes]


def confusion(
    events: Scored,
    outputs: np.ndarray,
    sample_names: Sequence[str],
    groups: Mapping[str, str],
    classes: Sequence[str],
) -> Confusion:
    """For each group with a positive yield, the share of it in which each output is the largest.

    `outputs` has the shape (rows, classes). Groups without an output come last.
    """
    own = [groups.get(name, name) for name in sample_names]
    names = list(dict.fromkeys([*classes, *own]))
    truth = np.array([names.index(group) for group in own])[events.samples]
    cells = truth * len(classes) + outputs.argmax(1)
    sums = np.bincount(cells, events.weights, len(names) * len(classes)).reshape(len(names), -1)
    return {
        name: dict(zip(classes, (row / row.sum()).tolist(), strict=True))
        for name, row in zip(names, sums, strict=True)
        if row.sum() > 0
    }
