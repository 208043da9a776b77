"""Each channel's edges: the user's, or chosen on all events, or chosen for each fold on the others."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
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
        fit, everything = modelling.fit, reduce(add, self._by_fold)
        fine, precisions = optimal_bins.fine_bins(everything, self._totals, modelling)
        most = {name: len(fit.edges_of(name) or ()) or fit.bins for name in fine}
        chosen, result = self._choose(fine, most, precisions), {}
        for name, bins in self._fine_bins.items():
            if not bins.is_bounded:
                starts = chosen.get(name) or fine[name].equal_shares(
                    fine[name].background, fit.bins
                )
                bins = self._between(name, starts)
            bins = approved.get(name, bins)
            kept = self._positive_starts(name, bins, modelling)
            result[name] = replace(bins, edges=bins.edges[[*kept, -1]])
        return result

    def held_out(self, modelling: Modelling, bins: Mapping[str, Bins]) -> Binning:
        """Return as many bins as in `bins`, such that no event has a say in the edges of its own.

        The folds' bins are joined in the order of their purity.
        """
        count = len(self._by_fold)
        chosen_names = [
            name
            for name in bins
            if name not in modelling.fit.validation
            and not bins[name].is_bounded
            and len(bins[name]) > 1
        ]
        if count < 2 or not chosen_names:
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
            kept = self._positive_starts(name, fold_bins, modelling)
            merged = [np.searchsorted(kept, places, "right") - 1 for places in fold_bins.places]
            joined[name] = replace(fold_bins, places=merged)
        return {**bins, **joined}

    @cached_property
    def _fine_bins(self) -> dict[str, Bins]:
        """The edges to choose from, in the channels that have a background within them."""
        found, is_signal = {}, self.channels.processes.is_signal
        for name, rows in self.channels.nominal.items():
            if edges := self.channels.modelling.fit.edges_of(name):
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
        validation = self.channels.modelling.fit.validation
        fitted = {name: bins for name, bins in fine.items() if name not in validation}
        chosen = optimal_bins.choose(fitted, most, precisions, are_exact) if fitted else {}
        categories = Counter(channel.region for channel in self._totals.channels.values())
        for name, bins in fitted.items():
            channel = self._totals.channels[name]
            least_events = _EVENTS_PER_CATEGORY * categories[channel.region]
            if channel.variations and least_events > MIN_EFFECTIVE_EVENTS:
                chosen[name] = bins.equal_shares(bins.signal, most[name], least_events)
        return chosen

    def _between(self, name: str, starts: Starts) -> Bins:
        """Return the bins that begin at these fine ones, with outer edges that can be shown."""
        values, inner = self.channels.nominal[name].values, self._fine_bins[name].edges[starts[1:]]
        is_score = self.channels.modelling.fit.variable == SCORE
        low, high = (0, 1) if is_score else (values.min(), values.max())
        high = high if high > inner.max(initial=low) else high + 1  # of a count, say
        return Bins(np.array([low, *inner, high], float))

    def _positive_starts(self, name: str, bins: Bins | FoldBins, modelling: Modelling) -> Starts:
        """Return the bins that stay. One without a positive background joins the one below it."""
        processes = self.channels.processes
        factors = modelling.expected_factors(processes.groups) * ~processes.is_signal
        background = factors @ fill_nominal(self.channels, {name: bins}).channels[name].sums
        starts, stop = list[int](), len(background)
        for start in range(stop - 1, 0, -1):
            if background[start:stop].sum() > 0 and background[:start].sum() > 0:
                starts.append(stop := start)
        return [0, *reversed(starts)]
