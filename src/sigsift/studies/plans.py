"""What a study is: trials that are run once and kept, and a conclusion drawn from them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError
from sigsift.events import Events
from sigsift.higgsml import layout as higgsml
from sigsift.networks.estimators import NetworkClassifier
from sigsift.networks.spec import Network
from sigsift.reading.completion import completed
from sigsift.reading.opening import open_source
from sigsift.scoring.labelled import read_events
from sigsift.stats.weights import scale_factors

Rows = list[dict[str, Any]]

_LEAST_EVENTS = 500
_KERNEL_GAIN = 3  # over a dense trainer, roughly


@dataclass
class Budget:
    """`events` caps the data; `width` is that of Melis's layers, and MNIST's are twice as wide."""

    events: int | None
    epochs: int
    repeats: int
    width: int

    def check(self) -> None:
        """Refuse a budget that can't train."""
        if (
            min(self.epochs, self.repeats, self.width) < 1
            or self.width % 3
            or (self.events or _LEAST_EVENTS) < _LEAST_EVENTS
        ):
            raise InputError(
                f"A budget needs at least {_LEAST_EVENTS} events, 1 epoch, 1 repeat and a width "
                f"that 3 divides, not {vars(self)}."
            )


@dataclass(frozen=True)
class Setup:
    """All that a study is given."""

    data: str | None
    budget: Budget
    seed: int = 0
    device: str = "cpu"
    jobs: int = -1
    mnist: str | None = None

    @cached_property
    def events(self) -> Events:
        """The HiggsML events within the budget, of all Kaggle sets unless a suffix picks one."""
        source = open_source(self.data or "higgsml", Analysis())
        if not source.is_higgsml:
            higgsml.refuse_near_miss(source.inputs[0].table)
            raise InputError(
                f"The papers' studies need the 30 HiggsML columns, which {source.name} lacks."
            )
        source = completed(source)
        if not source.analysis.is_weighted:
            raise InputError(
                f"{source.name} has no weights, and the studies measure the AMS. Use a file with them."
            )
        events = read_events(source)
        if len(events) < _LEAST_EVENTS:
            raise InputError(
                f"A study needs at least {_LEAST_EVENTS} events, but {source.name} has {len(events)}."
            )
        return subset(events, np.sort(self.shuffled(len(events))[: self.budget.events]))

    def shuffled(self, count: int, stream: int = 0) -> np.ndarray:
        """Return a permutation that the seed decides."""
        return np.random.default_rng([self.seed, 7, stream]).permutation(count)


def subset(events: Events, rows: np.ndarray) -> Events:
    """Some of the events, renormalised to the challenge's yields."""
    part, totals = events[rows], np.array([higgsml.BACKGROUND_YIELD, higgsml.SIGNAL_YIELD])
    return part.scaled(scale_factors(part.weights, part.labels, totals))


@dataclass(frozen=True)
class Trial:
    """A piece of work whose result is saved. `operations` is its cost as dense arithmetic."""

    run: Callable[[], object]
    models: int
    operations: float


@dataclass(frozen=True)
class Outcome:
    """The first table and figure are the study's main ones."""

    tables: dict[str, Rows]
    figures: dict[str, Figure]


@dataclass(frozen=True)
class Study:
    """`digest` stands for the data, and `conclude` takes each trial's result by name."""

    digest: str
    simulated: bool
    conclude: Callable[[dict[str, Any]], Outcome]
    trials: dict[str, Trial] = field(default_factory=dict)


def study_of(
    events: Events, conclude: Callable[[dict[str, Any]], Outcome], trials: dict[str, Trial]
) -> Study:
    """Return a study of HiggsML events."""
    return Study(events.digest(), higgsml.are_toys(events.ids, ["EventId"]), conclude, trials)


def operations(network: NetworkClassifier, inputs: int, events: float) -> float:
    """Floating-point operations of training on `events` events in all, as a dense trainer counts them."""
    spec = Network(inputs, network.hidden, 2, network.activation, network.block_size)
    dense = 6.0 * sum(rows * units for rows, units in spec.shapes) * events * network.epochs
    return dense / _KERNEL_GAIN if spec.fits_kernel else dense
