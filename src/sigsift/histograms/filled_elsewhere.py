"""The channels of `[histograms]`, which keep the bins and the normalisation that their files have."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from sigsift.analysis.samples import Sample, samples_named
from sigsift.analysis.schema import Analysis
from sigsift.analysis.systematics import Systematic, Variation
from sigsift.errors import InputError, listed
from sigsift.histograms.edges import positive_starts
from sigsift.histograms.histogram_set import ChannelHistograms, HistogramSet, Processes, Varied
from sigsift.histograms.modelling import Modelling
from sigsift.histograms.workspace import WorkspaceBuilder
from sigsift.reading.histogram_files import (
    Filled,
    HistogramFiles,
    NoHistogramError,
    check_same_edges,
)

_OTHER_EVENTS = 0.1  # a variation whose effective count differs by more is another sample's


@dataclass
class FilledElsewhere:
    """Reads an analysis's histograms, and collects the `warnings` about them.

    Collision data are read only if the analysis is to be unblinded.
    """

    analysis: Analysis
    unblind: bool
    background_uncertainty: float = 0.0
    files: HistogramFiles = field(default_factory=HistogramFiles)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.analysis = _by_stated_name(self.analysis)
        self._modelling = Modelling.of(self.analysis, self.background_uncertainty)
        self._partners: dict[bytes, str] = {}
        self._channels = {name: self._channel(name) for name in self.analysis.histograms}
        self._check_all_are_varied()
        self._check_floating_bins()

    def builders(self, hypothesis: str) -> dict[str, tuple[WorkspaceBuilder, np.ndarray]]:
        """Return for each channel what makes its workspace under a hypothesis, and its edges."""
        modelling, found = self._modelling, {}
        every = list(modelling.groups)
        samples = [name for name in every if name not in modelling.left_out(hypothesis)]
        groups = [modelling.groups[name] for name in samples]
        processes = Processes(samples, groups, np.isin(groups, modelling.signals))
        for name, (channel, edges) in self._channels.items():
            histograms = HistogramSet(
                processes, {name: channel.of_samples(np.isin(every, samples))}
            )
            found[name] = WorkspaceBuilder(histograms, modelling), edges
        return found

    def yields(self) -> dict[str, dict[str, tuple[float, float]]]:
        """Return by channel the yield and the statistical error of each sample that it has."""
        return {
            name: {
                sample: (float(sums.sum()), float(np.sqrt(squares.sum())))
                for sample, sums, squares in zip(
                    self._modelling.groups, channel.sums, channel.squares, strict=True
                )
                if sample in self.analysis.histograms[name]
            }
            for name, (channel, _) in self._channels.items()
        }

    def collisions(self) -> list[tuple[str, str]]:
        """Return the file's checksum and the name of each histogram of collision data."""
        specs = (
            spec
            for channel in self.analysis.histograms.values()
            for name in channel.keys() & self.analysis.data_samples.keys()
            for spec in channel[name]
        )
        places = [place for spec in specs for place in self.files.places(spec)]
        return [(self.files.checksums[str(path)], name) for path, name in places]

    def _channel(self, name: str) -> tuple[ChannelHistograms, np.ndarray]:
        stated, samples = self.analysis.histograms[name], list(self._modelling.groups)
        filled = {key: self.files.added(stated[key]) for key in samples if key in stated}
        is_background = np.array(
            [self.analysis.samples[key].role == "background" for key in samples]
        )
        if not filled.keys() & np.array(samples)[is_background].tolist():
            raise InputError(f"The channel {name!r} has no background. Give it one's histogram.")
        first, edges = next((key, hist.edges) for key, hist in filled.items())
        for key, histogram in filled.items():
            check_same_edges(stated[key][0], histogram.edges, stated[first][0], edges)
        absent = Filled(edges, *np.zeros((2, len(edges) - 1)))
        sums = np.array([filled.get(key, absent).sums for key in samples])
        squares = np.array([filled.get(key, absent).squares for key in samples]).clip(0)
        if sums[is_background].sum() <= 0:
            raise InputError(f"The background of the channel {name!r} isn't positive.")
        typical_weights = squares.sum(axis=1) / np.abs(sums).sum(axis=1).clip(1e-300)
        channel = ChannelHistograms(
            sums=sums,
            squares=squares,
            expected_squares=squares,
            unseen=is_background * typical_weights**2,
            region=name,
            data=self._data(name, edges),
            variations=dict(self._variations(name, filled, sums)),
        )
        starts = positive_starts((is_background @ sums)[None])
        if len(starts) < sums.shape[1]:
            gone = np.delete(edges[:-1], starts)
            self.warnings.append(
                f"A bin of {name!r} has no positive background, so it is merged with the next. "
                f"These edges are dropped: {listed(f'{edge:g}' for edge in gone)}."
            )
            channel, edges = channel.merged(starts), edges[[*starts, -1]]
        return replace(channel, partner=self._partners.setdefault(edges.tobytes(), name)), edges

    def _data(self, channel: str, edges: np.ndarray) -> np.ndarray | None:
        stated = self.analysis.histograms[channel]
        specs = [spec for key in self.analysis.data_samples for spec in stated.get(key, ())]
        if not self.unblind:
            return None
        if not specs:
            raise InputError(
                f"There is nothing to unblind in {channel!r}: it has no collision data."
            )
        data = self.files.added(specs)
        check_same_edges(specs[0], data.edges, f"the simulation in {channel!r}", edges)
        if (data.sums < 0).any():
            raise InputError(f"{specs[0]} holds collision data, so no bin can be negative.")
        return data.sums

    def _variations(
        self, channel: str, nominal: dict[str, Filled], sums: np.ndarray
    ) -> Iterator[tuple[tuple[str, str], Varied]]:
        samples = list(self._modelling.groups)
        for name, systematic in self.analysis.systematics.items():
            varied_samples = [key for key in nominal if key in (systematic.samples or samples)]
            if not _applies_to_histograms(systematic):
                if varied_samples:
                    self.warnings.append(
                        f"The systematic {name!r} leaves {listed(varied_samples)} alone in {channel!r}, "
                        "which was filled elsewhere. To vary it there, give it up.histograms."
                    )
                continue
            for side, variation in systematic.sides.items():
                varied = Varied.exact(np.zeros_like(sums))
                for key in varied_samples:
                    if filled := self._varied(channel, key, name, variation, nominal[key]):
                        change, noise = _difference(nominal[key], filled, systematic.shape_only)
                        varied.change[samples.index(key)] = change
                        varied.migrating[samples.index(key)] = noise
                yield (name, side), varied

    def _varied(
        self, channel: str, sample: str, systematic: str, variation: Variation, nominal: Filled
    ) -> Filled | None:
        """Return None if the sample has no such histogram in this channel."""
        if variation.histograms is None:
            size, era = (
                self.analysis.systematics[systematic].size,
                self.analysis.samples[sample].era,
            )
            factor = (
                1 + size.get(era or "", 0)
                if isinstance(size, dict)
                else variation.constant_factor or 0.0
            )
            return Filled(nominal.edges, factor * nominal.sums, factor**2 * nominal.squares)
        specs = self.analysis.histograms[channel][sample]
        try:
            filled = self.files.added(specs, variation.histograms)
        except NoHistogramError as error:
            if len(specs) > 1 and any(self._exists(spec, variation.histograms) for spec in specs):
                raise
            self.warnings.append(
                f"The systematic {systematic!r} leaves {sample!r} alone in {channel!r}: {error}"
            )
            return None
        check_same_edges(f"The variation of {specs[0]}", filled.edges, specs[0], nominal.edges)
        return filled

    def _exists(self, spec: str, template: str) -> bool:
        try:
            return bool(self.files.added([spec], template))
        except NoHistogramError:
            return False

    def _check_all_are_varied(self) -> None:
        for name, systematic in self.analysis.systematics.items():
            for side, variation in systematic.sides.items():
                found = (
                    channel.variations.get((name, side)) for channel, _ in self._channels.values()
                )
                causes = [
                    text for text in self.warnings if text.startswith(f"The systematic {name!r}")
                ]
                if variation.histograms and causes and not any(v and v.change.any() for v in found):
                    raise InputError(
                        f"The variation {side} of {name!r} has no histogram in any channel: "
                        f"{causes[-1].partition(': ')[2]}"
                    )

    def _check_floating_bins(self) -> None:
        is_free = np.isin(list(self._modelling.groups.values()), [*self._modelling.floating_by_bin])
        partners = [channel.partner for channel, _ in self._channels.values()]
        for name, (channel, _) in self._channels.items():
            if channel.sums[is_free].any() and partners.count(channel.partner) < 2:
                raise InputError(
                    f'A background has floating = "bins", but no other histogram channel has the edges '
                    f"of {name!r}, so its free factors could imitate any signal. Add one that has."
                )


def _applies_to_histograms(systematic: Systematic) -> bool:
    sides = systematic.sides.values()
    return (
        systematic.size is not None
        or bool(sides)
        and all(side.histograms or side.constant_factor is not None for side in sides)
    )


def _difference(nominal: Filled, varied: Filled, shape_only: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return what a varied histogram changes, and the variance of that.

    A histogram doesn't say whether it holds the nominal events. It is taken to, and so to have no
    noise of its own, unless its effective number of events clearly differs.
    """
    factor = 1.0
    if shape_only and nominal.sums.sum() * varied.sums.sum() > 0:
        factor = nominal.sums.sum() / varied.sums.sum()
    before, after = (
        histogram.sums.sum() ** 2 / (histogram.squares.sum() or np.inf)
        for histogram in (nominal, varied)
    )
    is_independent = abs(after - before) > _OTHER_EVENTS * before
    noise = (nominal.squares + factor**2 * varied.squares) * is_independent
    return factor * varied.sums - nominal.sums, noise


def _by_stated_name(analysis: Analysis) -> Analysis:
    """Return the analysis with each sample as it was stated, since a histogram holds all its eras."""
    samples: dict[str, Sample] = {}
    for name, sample in analysis.samples.items():
        is_one_era = sample.derived is None
        whole = sample.changed(derived=None, era=sample.era if is_one_era else None)
        samples.setdefault(sample.stated_name(name), whole)
    simulated = {name: sample for name, sample in samples.items() if sample.role != "data"}
    in_histograms = {name for channel in analysis.histograms.values() for name in channel}
    systematics = {}
    for name, stated in analysis.systematics.items():
        named = [key for text in stated.samples for key in samples_named(text, simulated)]
        if stated.samples and not named:
            continue
        varied = in_histograms.intersection(named or simulated)
        is_by_era = stated.eras or stated.correlation < 1 or "era" in stated.split
        if is_by_era and (undated := sorted(key for key in varied if not samples[key].era)):
            raise InputError(
                f"The systematic {name!r} differs by era, but the histograms of {undated[0]!r} are of "
                "no one era. Give that sample an `era`, or leave it out of the systematic."
            )
        systematics[name] = stated.changed(samples=named)
    return analysis.changed(samples=samples, systematics=systematics)
