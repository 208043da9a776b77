"""From the classes' outputs to a score, and how often the members confuse the classes."""

from collections.abc import Mapping, Sequence

import numpy as np

from sigsift.analysis.samples import CLASS_NAMES
from sigsift.learning.classes import Classes
from sigsift.scoring.discriminants import Discriminant, SignalProbability, SignalShare
from sigsift.stats.scored import Scored
from sigsift.tables.branch_names import branch_labels

Confusion = dict[str, dict[str, float]]  # by true group, and then by class


def roles_of(classes: Classes) -> SignalShare:
    """Return the step that joins the classes into signal and background."""
    shares, is_signal = np.array(classes.shares), np.array(classes.is_signal)
    return SignalShare(shares * is_signal, shares * ~is_signal)


def plain_discriminant(classes: Classes) -> Discriminant:
    """Return the step that gives the probability of signal, with signal and background balanced."""
    return SignalProbability() if len(classes.names) == len(CLASS_NAMES) else roles_of(classes)


def output_columns(classes: Sequence[str]) -> list[str]:
    """Return the name of each class's column, in every file."""
    labels = branch_labels(f"output_{name}" for name in classes)
    return [labels[f"output_{name}"] for name in classes]


def confusion(
    events: Scored,
    outputs: np.ndarray,
    sample_names: Sequence[str],
    groups: Mapping[str, str],
    classes: Sequence[str],
) -> Confusion:
    """Return for each group with a positive yield, the share of it in which each output is the largest.

    `outputs` has the shape (rows, classes). Groups without an output come last.
    """
    group_of_sample = [groups.get(name, name) for name in sample_names]
    names = list(dict.fromkeys([*classes, *group_of_sample]))
    truth = np.array([names.index(group) for group in group_of_sample])[events.samples]
    cells = truth * len(classes) + outputs.argmax(1)
    sums = np.bincount(cells, events.weights, len(names) * len(classes)).reshape(len(names), -1)
    return {
        name: dict(zip(classes, (row / row.sum()).tolist(), strict=True))
        for name, row in zip(names, sums, strict=True)
        if row.sum() > 0
    }
