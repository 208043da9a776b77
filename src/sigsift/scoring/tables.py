"""What the score stage hands to the assess stage: tables of events with the bag's outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sigsift.analysis.plan import Side, sample_factors
from sigsift.analysis.samples import CLASS_NAMES, SIGNAL_REGION
from sigsift.scoring.discriminants import Chain, Discriminant, PickOutputs, SignalProbability
from sigsift.scoring.outputs import OutputLayout
from sigsift.stats.histograms import Histogram
from sigsift.stats.scored import Scored
from sigsift.storage.objects import storable

SIMULATION, COLLISIONS = "simulation", "collisions"
SIDEBAND = "sideband"  # collision data at the signal region's lowest scores, for figures only


@storable("Reading")
@dataclass(frozen=True)
class Reading:
    """Which events a table holds. `events` is a name above, `VALIDATION` or a Kaggle set."""

    events: str = SIMULATION
    region: str = SIGNAL_REGION
    variation: tuple[str, str] | None = None  # a systematic, and "up" or "down"
    varied_samples: tuple[str, ...] = ()  # by default all
    shape_only: bool = False  # templates rescale its weights to the nominal yields

    @classmethod
    def of(cls, side: Side, region: str = SIGNAL_REGION) -> Self:
        """Return the reading of one region's simulation under a variation."""
        return cls(SIMULATION, region, side.key, side.samples, side.shape_only)

    @property
    def kind(self) -> "Reading":
        """The reading that stands for these events under this variation, in all regions."""
        return replace(self, region=SIGNAL_REGION)

    def varies(self, names: Sequence[str]) -> np.ndarray:
        """Return for each of these samples, whether it is varied."""
        return np.isin(names, self.varied_samples or names)

    def factors(self, names: Sequence[str], nominal: np.ndarray, varied: np.ndarray) -> np.ndarray:
        """Return the `sample_factors` of this variation, given each sample's two yields."""
        return sample_factors(names, self.varied_samples, self.shape_only, nominal, varied)


NOMINAL = Reading()


@storable("Sideband")
@dataclass(frozen=True)
class Sideband:
    """The events of the signal region whose score lies below `end`."""

    end: float
    discriminant: Discriminant

    def holds(self, outputs: np.ndarray) -> np.ndarray:
        """Return which rows lie in it."""
        return self.discriminant(outputs) < self.end


@dataclass(frozen=True)
class ScoreTable:
    """The events of one reading. A variation's table may lack the samples that it doesn't name.

    `outputs` has the shape (rows, outputs), and `folds` (repeats, rows); -1 is no fold.
    """

    reading: Reading
    ids: np.ndarray
    samples: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None  # equal for an event's candidates
    folds: np.ndarray
    outputs: np.ndarray
    is_first: np.ndarray  # whether no candidate of its event passes an earlier region
    variables: dict[str, np.ndarray] = field(default_factory=dict)  # by expression
    fit_variables: dict[str, np.ndarray] = field(default_factory=dict)
    fit_categories: dict[str, np.ndarray] = field(default_factory=dict)
    by_members: dict[int, np.ndarray] = field(default_factory=dict)  # outputs after whole repeats
    whole_bag: np.ndarray | None = None  # the outputs of `predict`, where it ignores the folds
    inputs: list[Histogram] = field(default_factory=list)  # as far as collision data are shown
    input_sums: np.ndarray | None = None  # a variation's, of shape (samples, bins of all inputs)
    nominal_rows: np.ndarray | None = None  # if only weights vary: a mask over the nominal table
    sideband: Sideband | None = None  # of the table that holds its collision data
    variable: np.ndarray | None = None  # to decorrelate from

    def __getitem__(self, rows: np.ndarray) -> Self:
        def taken(values: Any) -> Any:
            if isinstance(values, dict):
                return {key: column[rows] for key, column in values.items()}
            return values[rows] if isinstance(values, np.ndarray) else values

        whole = ("folds", "input_sums", "nominal_rows")
        by_row = {key: taken(values) for key, values in vars(self).items() if key not in whole}
        return replace(self, folds=self.folds[:, rows], nominal_rows=None, **by_row)

    def reweighted(
        self, reading: Reading, rows: np.ndarray, weights: np.ndarray, input_sums: np.ndarray | None
    ) -> Self:
        """Return the table of a variation that gives the rows of this mask other weights."""
        table = replace(self, variables={}, by_members={}, whole_bag=None, inputs=[])
        table = table if rows.all() else table[rows]
        return replace(
            table, reading=reading, weights=weights, input_sums=input_sums, nominal_rows=rows
        )

    def scores(self, discriminant: Discriminant) -> np.ndarray:
        """Return the score of each row."""
        return discriminant(self.outputs, self.variable)

    def scored(self, scores: np.ndarray) -> Scored:
        """Return the rows with a score each."""
        return Scored(self.labels, scores, self.weights, self.samples, self.groups)


Tables = Mapping[Reading, ScoreTable]


@storable("Scoring", upgrades=[lambda state: state | {"scan": (), "sets": {}, "eras": {}}])
@dataclass(frozen=True)
class Scoring:
    """What holds for all of a run's tables."""

    readings: list[Reading]
    sample_names: tuple[str, ...]  # the simulated ones
    is_signal: np.ndarray
    simulated: bool  # toy events were trained on or scored
    warnings: list[str]
    classes: tuple[str, ...] = CLASS_NAMES  # the groups that the members tell apart
    discriminant: Discriminant = field(default_factory=SignalProbability)  # as the classes give it
    true_classes: dict[str, str] = field(default_factory=dict)  # by sample; none if binary
    slopes_of_signal: tuple[bool, ...] = ()  # for each output that `robust_to` adds
    trained_points: list[tuple[float, ...]] = field(default_factory=list)  # of a scan
    scan: tuple[str, ...] = ()  # its hypotheses
    sets: dict[str, str] = field(default_factory=dict)  # "envelope" or "replicas", by systematic
    eras: dict[str, tuple[list[int], list[int]]] = field(default_factory=dict)
    """By era, the positions of its samples among the simulated ones and among the collision data."""

    @property
    def layout(self) -> OutputLayout:
        """Which column of a table's outputs holds what."""
        return OutputLayout(self.classes, self.scan, len(self.slopes_of_signal))

    @cached_property
    def kinds(self) -> dict[Reading, list[Reading]]:
        """The readings of each kind, which are its regions."""
        kinds: dict[Reading, list[Reading]] = {}
        for reading in self.readings:
            kinds.setdefault(reading.kind, []).append(reading)
        return kinds

    def picking(self, hypothesis: str) -> Chain:
        """Return the steps from all outputs to a hypothesis's. Only a scan has any."""
        return Chain((PickOutputs(self.layout.columns(hypothesis)),) if self.scan else ())
