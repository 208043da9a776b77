"""What the score stage hands to the assess stage: tables of events with the bag's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from sigsift.analysis.schema import CLASS_NAMES, SIGNAL_REGION
from sigsift.scoring.discriminants import Discriminant, SignalProbability
from sigsift.stats.histograms import Histogram
from sigsift.stats.scored import Scored
from sigsift.storage.objects import storable

SIMULATION, COLLISIONS, VALIDATION = "simulation", "collisions", "validation"
SIDEBAND = "sideband"  # collision data at the signal region's lowest scores, for figures only


@storable("Reading")
@dataclass(frozen=True)
class Reading:
    """Which events a table holds. `events` is one of the four names above, or a Kaggle set."""

    events: str = SIMULATION
    region: str = SIGNAL_REGION
    variation: tuple[str, str] | None = None  # a systematic, and "up" or "down"
    varied_samples: tuple[str, ...] = ()  # by default all
    shape_only: bool = False  # templates rescale its weights to the nominal yields

    def varies(self, names: Sequence[str]) -> np.ndarray:
        """For each of these samples, whether it is varied."""
        return np.isin(names, self.varied_samples or names)

    def factors(self, names: Sequence[str], nominal: np.ndarray, varied: np.ndarray) -> np.ndarray:
        """On each sample's varied weights, given both of its yields.

        NaN where it stays nominal: it isn't varied, or no positive factor would keep its yield.
        """
        factors = np.ones(len(names))
        if self.shape_only:
            factors[nominal != varied] = np.nan
            np.divide(nominal, varied, out=factors, where=nominal * varied > 0)
        return np.where(self.varies(names), factors, np.nan)


NOMINAL = Reading()


@storable("Sideband")
@dataclass(frozen=True)
class Sideband:
    """The events of the signal region whose score lies below `end`."""

    end: float
    discriminant: Discriminant

    def holds(self, outputs: np.ndarray) -> np.ndarray:
        """Which rows lie in it."""
        return self.discriminant(outputs) < self.end


@storable("ScoreTable")
@dataclass(frozen=True)
class ScoreTable:
    """`outputs` has the shape (rows, classes), and `folds` (repeats, rows); -1 is no fold."""

    reading: Reading
    ids: np.ndarray
    samples: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None  # equal for an event's candidates
    folds: np.ndarray
    signatures: np.ndarray  # of features and folds, which decide the outputs
    outputs: np.ndarray
    is_first: np.ndarray  # whether no candidate of its event passes an earlier region
    variables: dict[str, np.ndarray] = field(default_factory=dict)  # by expression
    fit_variables: dict[str, np.ndarray] = field(default_factory=dict)
    fit_categories: dict[str, np.ndarray] = field(default_factory=dict)
    by_members: dict[int, np.ndarray] = field(default_factory=dict)  # outputs after whole repeats
    whole_bag: np.ndarray | None = None  # the outputs of `predict`, where it ignores the folds
    inputs: list[Histogram] = field(default_factory=list)  # as far as collision data are shown
    sideband: Sideband | None = None  # of the table that holds its collision data
    variable: np.ndarray | None = None  # to decorrelate from

    def __getitem__(self, rows: np.ndarray) -> Self:
        def taken(values: Any) -> Any:
            if isinstance(values, dict):
                return {key: own[rows] for key, own in values.items()}
            return values[rows] if isinstance(values, np.ndarray) else values

        own = {key: taken(values) for key, values in vars(self).items() if key != "folds"}
        return replace(self, folds=self.folds[:, rows], **own)

    def scores(self, discriminant: Discriminant) -> np.ndarray:
        """Of each row."""
        return discriminant(self.outputs, self.variable)

    def scored(self, scores: np.ndarray) -> Scored:
        """The rows with a score each."""
        return Scored(self.labels, scores, self.weights, self.samples, self.groups)


@storable("Scoring")
@dataclass(frozen=True)
class Scoring:
    """What holds for all of a run's tables."""

    readings: list[Reading]
    sample_names: tuple[str, ...]  # the simulated ones
    is_signal: np.ndarray
    simulated: bool  # toy events were trained on or scored
    warnings: list[str]
    classes: tuple[str, ...] = CLASS_NAMES  # the group of each column of a table's outputs
    discriminant: Discriminant = field(default_factory=SignalProbability)  # as the classes give it
    true_classes: dict[str, str] = field(default_factory=dict)  # by sample; none if binary
    slopes_of_signal: tuple[bool, ...] = ()  # for each output that `robust_to` adds
    trained_points: list[tuple[float, ...]] = field(default_factory=list)  # of a scan
