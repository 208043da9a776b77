"""Histograms of every channel, sample and variation: all that a fit needs of the events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from sigsift.analysis.samples import SIGNAL_REGION

Side = tuple[str, str]  # a systematic's name, and "up" or "down"


@dataclass(frozen=True)
class Processes:
    """The simulated samples. Those of one group make one template in the fit."""

    samples: list[str]
    groups: list[str]  # by sample
    is_signal: np.ndarray  # by sample

    @cached_property
    def templates(self) -> list[str]:
        """The groups, in the order of their first samples."""
        return list(dict.fromkeys(self.groups))

    @cached_property
    def membership(self) -> np.ndarray:
        """The matrix of shape (templates, samples) that adds samples up to templates."""
        return np.array(
            [[group == name for group in self.groups] for name in self.templates], float
        )

    @cached_property
    def is_signal_template(self) -> np.ndarray:
        """For each template, whether it is a signal."""
        return self.membership @ self.is_signal > 0


@dataclass(frozen=True)
class Varied:
    """What one side of a systematic does to one channel. Each array is (samples, bins).

    Only events that differ make the change noisy. `migrating` is Σw² of those that enter or
    leave a bin. Of those that stay in it, `moments` stacks Σw², Σw·w′ and Σw′², where w is the
    nominal weight and w′ the varied one.
    """

    change: np.ndarray
    migrating: np.ndarray
    moments: np.ndarray

    @classmethod
    def exact(cls, change: np.ndarray) -> Self:
        """Return a change whose noise is unknown, and is taken to be 0."""
        return cls(change, np.zeros_like(change), np.zeros((3, *change.shape)))

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.change + other.change,
            self.migrating + other.migrating,
            self.moments + other.moments,
        )

    @property
    def reweighting(self) -> np.ndarray:
        """The variance that comes from the staying events' weights not all changing by one factor."""
        nominal, product, varied = self.moments
        explained = np.divide(product**2, nominal, out=np.zeros_like(nominal), where=nominal > 0)
        return np.where(varied - explained > 1e-10 * varied, varied - explained, 0.0)


@dataclass(frozen=True)
class ChannelHistograms:
    """One channel. `sums` is Σw and `squares` is Σw², each with the shape (samples, bins).

    `expected_squares` is what Σw² would be on average, given how the sample's weights scatter.
    `unseen` has w̄² for each background sample, where w̄ = Σw² / Σ|w| is its typical weight. One
    such event could lie in any bin without the simulation showing it.
    """

    sums: np.ndarray
    squares: np.ndarray
    expected_squares: np.ndarray
    unseen: np.ndarray
    region: str = SIGNAL_REGION  # which the channel is, or is a category of
    data: np.ndarray | None = None  # None if there are no collision data, or they are blind
    variations: dict[Side, Varied] = field(default_factory=dict)
    partner: str = ""  # the first of the channels that share any free factors for each bin

    @property
    def variances(self) -> np.ndarray:
        """Σw², at least as expected, and one unseen event of each background sample in every bin."""
        return np.maximum(self.squares, self.expected_squares) + self.unseen[:, None]

    def __add__(self, other: Self) -> Self:
        return replace(
            self,
            sums=self.sums + other.sums,
            squares=self.squares + other.squares,
            expected_squares=self.expected_squares + other.expected_squares,
            data=None if self.data is None or other.data is None else self.data + other.data,
            variations={
                side: varied + other.variations[side] for side, varied in self.variations.items()
            },
        )

    def of_samples(self, is_kept: np.ndarray) -> Self:
        """Return the histograms of the samples of a mask."""
        return replace(
            self,
            sums=self.sums[is_kept],
            squares=self.squares[is_kept],
            expected_squares=self.expected_squares[is_kept],
            unseen=self.unseen[is_kept],
            variations={
                side: Varied(
                    variation.change[is_kept],
                    variation.migrating[is_kept],
                    variation.moments[:, is_kept],
                )
                for side, variation in self.variations.items()
            },
        )

    def merged(self, starts: Sequence[int]) -> Self:
        """Return wider bins, which begin at these positions. Bins before the first are dropped.

        The variations come without their noise, which depends on where the edges lie.
        """

        def wider(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, starts, axis=-1)

        return replace(
            self,
            sums=wider(self.sums),
            squares=wider(self.squares),
            expected_squares=wider(self.expected_squares),
            data=None if self.data is None else wider(self.data),
            variations={
                side: Varied.exact(wider(varied.change)) for side, varied in self.variations.items()
            },
        )


@dataclass(frozen=True)
class HistogramSet:
    """The histograms of some events. Sets of different events, such as those of folds, add up."""

    processes: Processes
    channels: dict[str, ChannelHistograms]

    def __add__(self, other: Self) -> Self:
        added = {name: channel + other.channels[name] for name, channel in self.channels.items()}
        return replace(self, channels=added)

    def merged(self, starts: Mapping[str, Sequence[int]]) -> Self:
        """Return the channels that `starts` names, each in its wider bins."""
        return replace(
            self, channels={name: self.channels[name].merged(starts[name]) for name in starts}
        )
