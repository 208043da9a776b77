"""What one pass over an analysis's inputs must compute."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from sigsift.analysis.physics import Cut
from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.analysis.schema import Analysis
from sigsift.analysis.systematics import Variation

SideKey = tuple[str, str]  # a systematic's name, and "up", "down" or a member of its set


@dataclass(frozen=True)
class Side:
    """One side of a systematic. Without `samples`, it varies every simulated sample."""

    systematic: str
    direction: str
    variation: Variation
    samples: tuple[str, ...] = ()
    shape_only: bool = False

    def __str__(self) -> str:
        return f"The variation {self.direction} of {self.systematic!r}"

    @property
    def key(self) -> SideKey:
        """The name by which tables and histograms know this side."""
        return self.systematic, self.direction

    def varies(self, sample: str | None) -> bool:
        """Tell whether a simulated sample is varied. None stands for a file with a label column."""
        return sample is None or not self.samples or sample in self.samples


def sample_factors(
    names: Sequence[str],
    varied_samples: Sequence[str],
    shape_only: bool,
    nominal: np.ndarray,
    varied: np.ndarray,
) -> np.ndarray:
    """Return the factor on each sample's varied weights, given its `nominal` and `varied` yield.

    It is NaN where a sample stays nominal: it isn't varied, or no positive factor keeps its yield.
    """
    factors = np.ones(len(names))
    if shape_only:
        factors[nominal != varied] = np.nan
        np.divide(nominal, varied, out=factors, where=nominal * varied > 0)
    return np.where(np.isin(names, varied_samples or names), factors, np.nan)


def sides_of(analysis: Analysis, spared: Collection[str] = ()) -> list[Side]:
    """Return every side of every systematic. Only those that name them vary the `spared` samples."""
    return [
        Side(name, direction, variation, tuple(systematic.samples), systematic.shape_only)
        for name, systematic in analysis.sparing(spared).systematics.items()
        for direction, variation in systematic.sides.items()
        if variation.varies_events
    ]


@dataclass(frozen=True)
class Plan:
    """The regions, variations and further values to compute of each row, beside its features.

    By default, a plan has only the nominal signal region.

    Attributes
    ----------
    analysis
        Its features, weights, ids and definitions apply.
    keyed
        Whether a row's fold follows from its id or, without one, from its features.
    control_regions
        The selection of each, in the order in which they take an event.
    vetoes
        The signal regions of earlier runs, which the control regions leave out too.
    sides
        The variations.
    fit_variables, fit_conditions
        The parts of a fit's expressions that don't depend on the score. The first are computed
        like features, and the others like selections, which see the stored `missing`.
    sculpted
        Expressions whose shape in the signal region is shown before and after the cut.
    unblind
        Whether collision data in the signal region may be seen.
    streamed
        Whether the signal region's features stay on disk during training.
    cut_flow
        Whether to count the rows after each condition of `select`.
    has_classifier
        False for a fit alone. Its variables then stand for the features, by which guards know a row.
    """

    analysis: Analysis
    keyed: bool = False
    control_regions: dict[str, str] = field(default_factory=dict)
    vetoes: tuple[Cut, ...] = ()
    sides: tuple[Side, ...] = ()
    fit_variables: tuple[str, ...] = ()
    fit_conditions: tuple[str, ...] = ()
    sculpted: tuple[str, ...] = ()
    unblind: bool = False
    streamed: bool = False
    cut_flow: bool = False
    has_classifier: bool = True

    @property
    def regions(self) -> list[str]:
        """The signal region, and then the others."""
        return [SIGNAL_REGION, *self.control_regions]

    @property
    def regions_with_data(self) -> list[str]:
        """The regions whose collision data may be seen."""
        if not self.analysis.data_samples:
            return []
        return self.regions if self.unblind else self.regions[1:]
