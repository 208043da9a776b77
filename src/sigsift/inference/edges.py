"""Each channel's edges: the user's, or chosen on all events, or chosen for each fold on the others."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sigsift.analysis.fit import SCORE
from sigsift.errors import listed
from sigsift.inference import binning
from sigsift.inference.binning import FineBins
from sigsift.inference.channels import Channels, Rows
from sigsift.inference.discriminants import Efficient
from sigsift.inference.tables import Reading
from sigsift.stats.candidates import variance
from sigsift.stats.cuts import MIN_EFFECTIVE_EVENTS
from sigsift.stats.histograms import covaried

SPARSE = 3 * MIN_EFFECTIVE_EVENTS  # effective events of a template in a whole channel


@dataclass(frozen=True)
class Bins:
    """Of one channel. Its end bins take what lies beyond them, unless it `is_bounded`."""

    edges: np.ndarray
    is_bounded: bool = False

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __call__(self, rows: Rows) -> np.ndarray:
        """Each row's bin, or -1."""
        edges, values = self.edges, rows.values
        if (
            self.is_bounded
        ):  # variables are stored in float32, and 0.7 must still be on the edge 0.7
            with np.errstate(over="ignore"):
                edges, values = edges.astype(np.float32), values.astype(np.float32)
        places = np.searchsorted(edges[1:-1], values, "right")
        is_outside = (values < edges[0]) | (values > edges[-1])
        return np.where(is_outside & self.is_bounded, -1, places)


@dataclass(frozen=True)
class FoldBins:
    """Each fold has its own edges. Their bins are joined in the order of their expected purity."""

    inner_edges: list[np.ndarray]
    places: list[np.ndarray]

    def __len__(self) -> int:
        return max(int(own.max()) for own in self.places) + 1

    def __call__(self, rows: Rows) -> np.ndarray:
        """Each row's bin."""
        result = np.zeros(len(rows.values), int)
        for fold, (edges, places) in enumerate(zip(self.inner_edges, self.places, strict=True)):
            own = rows.folds == fold
            result[own] = places[np.searchsorted(edges, rows.values[own], "right")]
        return result


def _background(bins: Bins | FoldBins, rows: Rows, is_signal: np.ndarray) -> np.ndarray:
    places = bins(rows)
    own = ~is_signal[rows.templates] & (places >= 0)
    return np.bincount(places[own], rows.weights[own], len(bins))


def _positive_starts(background: np.ndarray) -> list[int]:
    """A bin without a positive background joins the one below it."""
    starts, stop = list[int](), len(background)
    for start in range(stop - 1, 0, -1):
        if background[start:stop].sum() > 0 and background[:start].sum() > 0:
            starts.append(stop := start)
    return [0, *reversed(starts)]


@dataclass(frozen=True)
class EdgeChooser:
    """It looks at the simulation alone."""

    channels: Channels

    @cached_property
    def _rows(self) -> dict[str, Rows]:
        """Of the channels that have a background within any edges of the user's."""
        found, fit = {}, self.channels.model.fit
        for name, rows in self.channels.nominal.items():
            if edges := fit.edges_of(name):
                rows = rows[Bins(np.array(edges), True)(rows) >= 0]
            if rows.weights[~self.channels.is_signal[rows.templates]].sum() > 0:
                found[name] = rows
        return found

    @cached_property
    def _inner_edges(self) -> dict[str, np.ndarray]:
        """The fine ones, between which the choice is."""
        fit, is_signal = self.channels.model.fit, self.channels.is_signal
        return {
            name: np.array(edges[1:-1])
            if (edges := fit.edges_of(name))
            else binning.fine_edges(rows.values, is_signal[rows.templates])
            for name, rows in self._rows.items()
        }

    @cached_property
    def _nuisances(self) -> list[tuple[float, dict[str, np.ndarray]]]:
        """Each one's precision, and its share of each template's yield, by channel.

        Shapes stay out, since in fine bins their noise would be chosen too, but see `_shapes`.
        """
        channels, count = self.channels, len(self.channels.templates)
        model, shares = channels.model, dict[str, dict[str, list[np.ndarray]]]()
        for reading in channels.readings:
            if reading.variation and not (reading.shape_only or self._shapes):
                name, side = reading.variation
                for channel, pair in self._changes(reading).items():
                    nominal, varied = (np.bincount(r.templates, r.weights, count) for r in pair)
                    own = channels.nominal[channel]
                    whole = np.bincount(own.templates, own.weights, count)
                    share = np.divide(varied - nominal, whole, out=np.zeros(count), where=whole > 0)
                    sides = shares.setdefault(name, {}).setdefault(channel, [])
                    sides.append(share if side == "up" else -share)
        found = [
            (1.0, {c: np.mean(sides, 0) for c, sides in own.items()}) for own in shares.values()
        ]
        if model.background_uncertainty:
            share = np.full(count, model.background_uncertainty)
            found.append((1.0, dict.fromkeys(self._rows, share)))
        for group in model.floating:
            found.append((0.0, dict.fromkeys(self._rows, np.isin(channels.templates, group) * 1.0)))
        return found

    @cached_property
    def _shapes(self) -> list[dict[str, list[Rows]]]:
        """For each systematic and channel, rows that add up to its change of the background.

        Only for an efficient score, whose bins must also serve to measure the nuisances.
        """
        channels, sides = self.channels, dict[str, list[Reading]]()
        for reading in channels.readings if isinstance(channels.discriminant, Efficient) else ():
            if reading.variation:
                sides.setdefault(reading.variation[0], []).append(reading)
        found = []
        for readings in sides.values():
            found.append(changes := dict[str, list[Rows]]())
            count = len({reading.variation for reading in readings})
            for reading in readings:
                factor = (1 if "up" in (reading.variation or ())[1:] else -1) / count
                for name, pair in self._changes(reading).items():
                    for own, scale in zip(pair, (-factor, factor), strict=True):
                        own = own[~channels.is_signal[own.templates]]
                        changes.setdefault(name, []).append(
                            replace(own, weights=scale * own.weights)
                        )
        return found

    def _changes(self, reading: Reading) -> dict[str, tuple[Rows, Rows]]:
        return self.channels.changes(reading, self.channels.of(reading), self.channels.nominal)

    def sparse(self, channel: str) -> np.ndarray:
        """For each template, whether it is negative or nearly empty here."""
        rows, count = self._rows[channel], len(self.channels.templates)
        parts = [rows[rows.templates == number] for number in range(count)]
        return np.array(
            [
                own.weights.sum() <= np.sqrt(SPARSE * variance(own.weights, own.groups))
                for own in parts
            ]
        )

    def _fine(self, name: str, without_fold: int | None, scale: float) -> FineBins:
        """With `scale` times the events, so that some folds choose as all would."""
        rows, is_signal = self._rows[name], self.channels.is_signal
        rows = rows if without_fold is None else rows[rows.folds != without_fold]
        edges = np.concatenate([[-np.inf], self._inner_edges[name], [np.inf]])
        sums, covariances = covaried(
            rows.values, rows.weights, rows.templates, len(is_signal), edges, rows.groups
        )
        backgrounds = scale * sums[~is_signal]
        shares = np.reshape([own[name] for _, own in self._nuisances], (-1, len(is_signal)))
        shapes = np.zeros((len(self._shapes), len(edges) - 1))
        for shape, changes in zip(shapes, self._shapes, strict=True):
            for own in changes.get(name, ()):
                places = np.searchsorted(edges[1:-1], own.values, "right")
                shape += np.bincount(places, own.weights * (own.folds != without_fold), len(shape))
        return FineBins(
            scale * sums[is_signal].sum(0), backgrounds, scale * covariances[~is_signal],
            np.vstack([shares[:, ~is_signal] @ backgrounds, scale * shapes]), self.sparse(name)[~is_signal],
        )  # fmt: skip

    def _choose(
        self, fine: Mapping[str, FineBins], counts: Mapping[str, int] | None = None
    ) -> dict[str, list[int]]:
        """A validation region has no say in the others' bins."""
        fit = self.channels.model.fit
        precisions = np.array([own for own, _ in self._nuisances] + [1.0] * len(self._shapes))
        most = counts or {name: len(fit.edges_of(name) or ()) or fit.bins for name in fine}
        used = {name: own for name, own in fine.items() if name not in fit.validation}
        return binning.choose(used, most, precisions, counts is not None) if used else {}

    def on_all_events(self, approved: Mapping[str, Bins]) -> dict[str, Bins]:
        """The bins of the fit. `approved` ones stay."""
        fit, is_signal = self.channels.model.fit, self.channels.is_signal
        fine = {name: self._fine(name, None, 1) for name in self._rows}
        chosen, result = self._choose(fine), {}
        for name, rows in self._rows.items():
            if edges := fit.edges_of(name):
                bins = Bins(np.array(edges), True)
            else:
                low, high = (
                    (0, 1) if fit.variable == SCORE else (rows.values.min(), rows.values.max())
                )
                starts = chosen.get(name) or fine[name].even(fit.bins)
                inner = self._inner_edges[name][np.array(starts[1:], int) - 1]
                high = high if high > inner.max(initial=low) else high + 1  # of a count, say
                bins = Bins(np.array([low, *inner, high], float))
            bins = approved.get(name, bins)
            kept = _positive_starts(_background(bins, rows, is_signal))
            result[name] = replace(bins, edges=bins.edges[[*kept, -1]])
        return result

    def held_out(self, bins: Mapping[str, Bins]) -> dict[str, Bins | FoldBins]:
        """As many bins as in `bins`, such that no event has a say in its own."""
        fit, result = self.channels.model.fit, dict[str, Bins | FoldBins](bins)
        count = max(int(rows.folds.max()) for rows in self._rows.values()) + 1
        names = [name for name in bins if name not in fit.validation and not fit.edges_of(name)]
        edges, places = (
            {n: list[np.ndarray]() for n in names},
            {n: list[np.ndarray]() for n in names},
        )
        for fold in range(count if names else 0):
            fine = {name: self._fine(name, fold, count / (count - 1)) for name in bins}
            chosen = self._choose(fine, {name: len(own) for name, own in bins.items()})
            for name in names:
                starts = chosen[name]
                signal, background = (
                    np.add.reduceat(own, starts)
                    for own in (fine[name].signal, fine[name].sums.sum(0))
                )
                ranks = np.arctan2(signal, background).argsort(kind="stable").argsort()
                edges[name].append(self._inner_edges[name][np.array(starts[1:], int) - 1])
                places[name].append(ranks + len(bins[name]) - len(starts))
        for name in names:
            joined = FoldBins(edges[name], places[name])
            kept = _positive_starts(_background(joined, self._rows[name], self.channels.is_signal))
            merged = [np.searchsorted(kept, own, "right") - 1 for own in joined.places]
            result[name] = replace(joined, places=merged)
        return result

    def warnings(self, bins: Mapping[str, Bins]) -> list[str]:
        """Of channels that are left out, the user's edges that were dropped, and thin templates."""
        channels, said = self.channels, []
        for name in channels.nominal:
            if name not in bins:
                said.append(f"The channel {name!r} has no background, so the fit leaves it out.")
                continue
            if gone := sorted(set(channels.model.fit.edges_of(name) or ()) - set(bins[name].edges)):
                said.append(
                    f"A bin of {name!r} has no positive background, so it is merged with the next: "
                    f"the edge at {listed(f'{edge:g}' for edge in gone)} is dropped."
                )
            present = np.isin(range(len(channels.templates)), self._rows[name].templates)
            thin = self.sparse(name) & present & ~channels.is_signal
            if thin.any() and len(bins[name]) > 1:
                said.append(
                    f"The channel {name!r} has fewer than {SPARSE} effective events of "
                    f"{listed(map(repr, np.array(channels.templates, object)[thin]))}. In a bin "
                    "without any, the fit takes that yield as exactly 0; simulate more."
                )
        return said
