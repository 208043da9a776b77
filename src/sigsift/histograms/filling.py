"""Fill histograms from a hypothesis's channels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sigsift.histograms.bins import Binning, Bins, FoldBins
from sigsift.histograms.channels import Channels, Rows
from sigsift.histograms.histogram_set import ChannelHistograms, HistogramSet, Varied
from sigsift.histograms.weight_sets import combine_sets
from sigsift.scoring.tables import COLLISIONS, Reading
from sigsift.stats.candidates import occurrences
from sigsift.stats.fingerprints import mixed
from sigsift.tasks.runners import gather


def fill(channels: Channels, binnings: Sequence[Binning]) -> list[HistogramSet]:
    """Return the histograms in each of the binnings. Each variation is a task, for all of them."""
    results = [fill_nominal(channels, binning) for binning in binnings]
    tasks = [readings for kind, readings in channels.scoring.kinds.items() if kind.variation]
    filled = gather(channels.runner, _fill_variation, (channels, binnings), tasks)
    for readings, by_binning in zip(tasks, filled, strict=True):
        assert readings[0].variation
        for result, by_channel in zip(results, by_binning, strict=True):
            for name, varied in by_channel.items():
                result.channels[name].variations[readings[0].variation] = varied
    if channels.scoring.sets:
        for result in results:
            combine_sets(result, channels.scoring.sets, channels.modelling)
    for reading in channels.scoring.kinds.get(Reading(COLLISIONS), ()):
        for name, rows in channels.rows(reading).items():
            for binning, result in zip(binnings, results, strict=True):
                if name in binning:
                    [data] = _Cells.of(rows, binning[name], 1).sum(np.ones(len(rows.values)))
                    result.channels[name] = replace(result.channels[name], data=data)
    return results


def _fill_variation(
    shared: tuple[Channels, Sequence[Binning]], readings: Sequence[Reading]
) -> list[dict[str, Varied]]:
    """Return for each binning what one variation does to each channel."""
    channels, binnings = shared
    samples = len(channels.processes.samples)
    results: list[dict[str, Varied]] = [{} for _ in binnings]
    for reading in readings:
        for name, (before, after) in channels.varied_rows(reading).items():
            copies = _copies(before, after)
            for binning, result in zip(binnings, results, strict=True):
                if name in binning:
                    result[name] = _varied(before, after, copies, binning[name], samples)
    return results


def fill_nominal(channels: Channels, binning: Binning) -> HistogramSet:
    """Return the histograms of the unvaried simulation alone."""
    filled = {}
    for name, bins in binning.items():
        rows = channels.nominal[name]
        cells = _Cells.of(rows, bins, len(channels.processes.samples))
        filled[name] = ChannelHistograms(
            sums=cells.sum(rows.weights),
            squares=cells.sum(rows.weights**2),
            expected_squares=cells.sum(rows.expected_squares),
            unseen=channels.unseen_in(name),
            region=channels.region_of(name),
            partner=channels.partners[name],
        )
    return HistogramSet(channels.processes, filled)


@dataclass(frozen=True)
class _Cells:
    """Each row's position in a flattened array of shape (samples, bins), or -1 outside the bins."""

    positions: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def of(cls, rows: Rows, bins: Bins | FoldBins, samples: int) -> "_Cells":
        places = bins(rows)
        return cls(
            np.where(places < 0, -1, rows.samples * len(bins) + places), (samples, len(bins))
        )

    def sum(self, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Add up `values`, which are those of the given rows."""
        sums = np.bincount(self.positions[rows] + 1, values, 1 + self.shape[0] * self.shape[1])
        return sums[1:].reshape(self.shape).astype(float)


def _copies(before: Rows, after: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions, before and after a variation, of the events that are there both times."""
    if np.array_equal(before.keys, after.keys):
        return np.arange(len(before.keys)), np.arange(len(after.keys))
    # Ids may start anew in each file, so the n-th row with an id is matched with the n-th.
    old, new = (mixed(rows.keys, occurrences(rows.keys)) for rows in (before, after))
    return np.intersect1d(old, new, return_indices=True)[1:]


def _varied(
    before: Rows,
    after: Rows,
    copies: tuple[np.ndarray, np.ndarray],
    bins: Bins | FoldBins,
    samples: int,
) -> Varied:
    old_cells, new_cells = _Cells.of(before, bins, samples), _Cells.of(after, bins, samples)
    stays = old_cells.positions[copies[0]] == new_cells.positions[copies[1]]
    old_rows, new_rows = copies[0][stays], copies[1][stays]
    old, new = before.weights[old_rows], after.weights[new_rows]
    leaving, entering = before.weights**2, after.weights**2
    leaving[old_rows] = entering[new_rows] = 0
    return Varied(
        change=new_cells.sum(after.weights) - old_cells.sum(before.weights),
        migrating=old_cells.sum(leaving) + new_cells.sum(entering),
        moments=np.array(
            [old_cells.sum(product, old_rows) for product in (old**2, old * new, new**2)]
        ),
    )
