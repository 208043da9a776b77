"""Each channel's edges: the user's, or chosen on all events, or chosen for each fold on the others."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add

import numpy as np

from sigsift.analysis.fit import SCORE
from sigsift.histograms import optimal_bins
from sigsift.histograms.bins import Binning, Bins, FoldBins
from sigsift.histograms.channels import Channels, Rows
from sigsift.histograms.filling import fill, fill_nominal
from sigsift.histograms.histogram_set import HistogramSet
from sigsift.histograms.modelling import Modelling
from sigsift.histograms.optimal_bins import FineBins, Starts
from sigsift.scoring.efficient import Efficient
from sigsift.stats.cuts import MIN_EFFECTIVE_EVENTS

_EVERYTHING = np.array([-np.inf, np.inf])
_MUCH_SIGNAL = 0.2  # as a share of the most that a channel with the same edges has
_EVENTS_PER_CATEGORY = 5  # effective ones in each bin, for each category of its region


@dataclass(frozen=True)
class _OneFold(Bins):
    """Bins that take the events of one fold, and leave out all others."""

    fold: int = 0

    def __call__(self, rows: Rows) -> np.ndarray:
        return np.where(rows.folds == self.fold, super().__call__(rows), -1)


@dataclass(frozen=True)
class EdgeChooser:
    """Chooses edges from the simulation. Data enter only by the floating groups' expected factors."""

    channels: Channels

    def on_all_events(self, modelling: Modelling, approved: Mapping[str, Bins]) -> dict[str, Bins]:
        """Return the bins of each channel that has a background. `approved` ones stay."""
        if not self._fine_bins:
            return {}
        everything, settings = reduce(add, self._by_fold), self.channels.settings
        fine, precisions = optimal_bins.fine_bins(everything, self._totals, modelling)
        most = {name: len(settings(name)[2] or ()) or settings(name)[1] for name in fine}
        chosen, result = self._choose(fine, most, precisions), dict[str, Bins]()
        for names in self._sharing_edges():
            leader = _leader({name: fine[name] for name in names}, chosen)
            bins = self._fine_bins[leader]
            if not bins.is_bounded:
                equal_shares = partial(fine[leader].equal_shares, fine[leader].background)
                bins = self._between(
                    leader, chosen.get(leader) or equal_shares(most[leader]), names
                )
            bins = approved.get(leader, bins)
            kept = self._positive_starts(names, bins, modelling)
            result |= dict.fromkeys(names, replace(bins, edges=bins.edges[[*kept, -1]]))
        return {name: result[name] for name in self._fine_bins}

    def _sharing_edges(self) -> Iterable[list[str]]:
        """Return the sets of channels that get the same edges.

        Those that share free factors for each bin must have them. A channel's eras get them where
        sigsift chooses, so that they can be added up in a figure.
        """
        sets: dict[Hashable, list[str]] = {}
        for name, bins in self._fine_bins.items():
            place, key = self.channels.places[name], name
            if self.channels.modelling.floating_by_bin:
                key = str(place.split if bins.is_bounded else place.in_all_eras.split)
            elif not bins.is_bounded:
                key = place.in_all_eras.name
            sets.setdefault((key, self.channels.binning_of(name)), []).append(name)
        return sets.values()

    def held_out(self, modelling: Modelling, bins: Mapping[str, Bins]) -> Binning:
        """Return as many bins as in `bins`, such that no event has a say in the edges of its own.

        The folds' bins are joined in the order of their purity.
        """
        count = len(self._by_fold)
        chosen_names = [
            name
            for name in bins
            if not self.channels.is_validation(name)
            and not bins[name].is_bounded
            and len(bins[name]) > 1
        ]
        if count < 2 or not chosen_names or modelling.floating_by_bin:
            return bins
        joined = {name: FoldBins([], []) for name in chosen_names}
        for fold in range(count):
            others = reduce(add, self._by_fold[:fold] + self._by_fold[fold + 1 :])
            fine, precisions = optimal_bins.fine_bins(
                others, self._totals, modelling, count / (count - 1)
            )
            chosen = self._choose(fine, {name: len(bins[name]) for name in bins}, precisions, True)
            for name, fold_bins in joined.items():
                starts = chosen[name]
                signal = np.add.reduceat(fine[name].signal, starts)
                background = np.add.reduceat(fine[name].background, starts)
                ranks = (
                    np.arctan2(signal / (signal.sum() or 1), background)
                    .argsort(kind="stable")
                    .argsort()
                )
                fold_bins.inner_edges.append(self._fine_bins[name].edges[starts[1:]])
                fold_bins.places.append(ranks + len(bins[name]) - len(starts))
        for name, fold_bins in joined.items():
            kept = self._positive_starts([name], fold_bins, modelling)
            merged = [np.searchsorted(kept, places, "right") - 1 for places in fold_bins.places]
            joined[name] = replace(fold_bins, places=merged)
        return {**bins, **joined}

    @cached_property
    def _fine_bins(self) -> dict[str, Bins]:
        """The edges to choose from, in the channels that have a background within them."""
        found, is_signal = {}, self.channels.processes.is_signal
        for name, rows in self.channels.nominal.items():
            if edges := self.channels.settings(name)[2]:
                bins = Bins(np.array(edges), is_bounded=True)
            else:
                inner = optimal_bins.fine_edges(rows.values, is_signal[rows.samples])
                bins = Bins(np.insert(_EVERYTHING, 1, inner))
            if rows.weights[~is_signal[rows.samples] & (bins(rows) >= 0)].sum() > 0:
                found[name] = bins
        return found

    @cached_property
    def _by_fold(self) -> list[HistogramSet]:
        """Each fold's fine histograms.

        Only for an efficient score do they hold the variations, since its bins must also serve
        to measure the nuisances.
        """
        folds = np.unique(np.concatenate([rows.folds for rows in self.channels.nominal.values()]))
        binnings = [
            {
                name: _OneFold(bins.edges, bins.is_bounded, fold)
                for name, bins in self._fine_bins.items()
            }
            for fold in range(min(folds.min(), 0), folds.max() + 1)
        ]
        if any(isinstance(step, Efficient) for step in self.channels.discriminant.steps):
            return fill(self.channels, binnings)
        return [fill_nominal(self.channels, binning) for binning in binnings]

    @cached_property
    def _totals(self) -> HistogramSet:
        """Each channel in one bin, with its variations."""
        whole = {
            name: replace(bins, edges=bins.edges[[0, -1]]) for name, bins in self._fine_bins.items()
        }
        is_fixed = all(bins.is_bounded for bins in whole.values())  # and then nothing is chosen
        return fill_nominal(self.channels, whole) if is_fixed else fill(self.channels, [whole])[0]

    def _choose(
        self,
        fine: Mapping[str, FineBins],
        most: Mapping[str, int],
        precisions: np.ndarray,
        are_exact: bool = False,
    ) -> dict[str, Starts]:
        """Return the bins of the fitted channels. A validation region has no say in them.

        Optimal edges follow the simulation's fluctuations a little, in every category alike. A
        systematic's shape can fit what they add up to, and shift the strength. So a region with
        both takes bins that don't look for an optimum, and fuller ones the more categories it has.
        """
        fitted = {
            name: bins for name, bins in fine.items() if not self.channels.is_validation(name)
        }
        chosen = optimal_bins.choose(fitted, most, precisions, are_exact) if fitted else {}
        categories = Counter(channel.region for channel in self._totals.channels.values())
        for name, bins in fitted.items():
            channel = self._totals.channels[name]
            least_events = _EVENTS_PER_CATEGORY * categories[channel.region]
            if channel.variations and least_events > MIN_EFFECTIVE_EVENTS:
                chosen[name] = bins.equal_shares(bins.signal, most[name], least_events)
        return chosen

    def _between(self, name: str, starts: Starts, sharing: list[str]) -> Bins:
        """Return the bins that begin at these fine ones, with outer edges that can be shown."""
        values = np.concatenate([self.channels.nominal[other].values for other in sharing])
        inner, is_score = (
            self._fine_bins[name].edges[starts[1:]],
            self.channels.settings(name)[0] == SCORE,
        )
        low, high = (0, 1) if is_score else (values.min(), values.max())
        high = high if high > inner.max(initial=low) else high + 1  # of a count, say
        return Bins(np.array([low, *inner, high], float))

    def _positive_starts(
        self, names: list[str], bins: Bins | FoldBins, modelling: Modelling
    ) -> Starts:
        processes = self.channels.processes
        factors = modelling.expected_factors(processes.groups) * ~processes.is_signal
        filled = fill_nominal(self.channels, dict.fromkeys(names, bins)).channels
        return positive_starts(np.array([factors @ channel.sums for channel in filled.values()]))


def positive_starts(backgrounds: np.ndarray) -> Starts:
    """Return the bins that stay, given backgrounds of shape (channels, bins).

    A bin joins the one below it unless its background is positive in every channel.
    """
    starts, stop = list[int](), backgrounds.shape[1]
    for start in range(stop - 1, 0, -1):
        inside, below = backgrounds[:, start:stop].sum(axis=1), backgrounds[:, :start].sum(axis=1)
        if (inside > 0).all() and (below > 0).all():
            starts.append(stop := start)
    return [0, *reversed(starts)]


def _leader(fine: Mapping[str, FineBins], fitted: Collection[str]) -> str:
    """Return the channel whose edges the others take: the thinnest of those with much signal."""
    names = [name for name in fine if name in fitted] or list(fine)
    most_signal = max(fine[name].signal.sum() for name in names)
    sensitive = [name for name in names if fine[name].signal.sum() >= _MUCH_SIGNAL * most_signal]

    def effective_events(name: str) -> float:
        return float(fine[name].background.sum() ** 2 / (fine[name].squares.sum() or 1))

    return min(sensitive or names, key=effective_events)
