"""A fit's templates: each channel's histograms in its final bins, with their variations."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from sigsift.inference.channels import Channels, Rows
from sigsift.inference.edges import Bins, FoldBins
from sigsift.inference.smoothing import Treatment, Verdicts, smoothed_together
from sigsift.inference.tables import COLLISIONS, Reading
from sigsift.inference.templates import Template
from sigsift.stats.candidates import event_numbers
from sigsift.stats.fingerprints import mixed
from sigsift.stats.histograms import covaried

Binning = Mapping[str, Bins | FoldBins]
Variations = dict[str, dict[str, np.ndarray]]  # by systematic and side
_Verdicts = defaultdict[tuple[str, bool], defaultdict[int, Verdicts]]  # by channel and class


@dataclass
class Filled:
    """`raw` has the variations before smoothing, by channel."""

    templates: dict[str, Template]
    places: dict[str, np.ndarray]  # of the bins, along which a variation's slope is taken
    raw: dict[str, Variations] = field(default_factory=dict)
    # By systematic and side, each channel and template that lost some of a variation.
    treated: dict[tuple[str, str, Treatment], dict[str, list[str]]] = field(default_factory=dict)


def fill(channels: Channels, binnings: Sequence[Binning]) -> list[Filled]:
    """For each binning, in one pass over the tables.

    The first decides which parts of a variation are noise, so that all have the same nuisances.
    """
    results = [
        Filled(
            {name: _nominal(channels, name, bins) for name, bins in binning.items()},
            {n: _places(channels.nominal[n], bins, binnings[0][n]) for n, bins in binning.items()},
        )
        for binning in binnings
    ]
    for reading in channels.readings:
        if reading.events == COLLISIONS or reading.variation:
            rows = channels.of(reading)
            verdicts: _Verdicts = defaultdict(lambda: defaultdict(dict))
            for binning, result in zip(binnings, results, strict=True):
                own = {name: _placed(rows[name], binning[name]) for name in rows if name in binning}
                if reading.variation:
                    _add_variation(channels, reading, own, binning, verdicts, result)
                else:
                    _add_data(own, result)
    return results


def _places(rows: Rows, bins: Bins | FoldBins, first: Bins | FoldBins) -> np.ndarray:
    """For each bin, the mean number of its rows' bins in the `first` binning."""
    own = bins(rows)
    own, theirs = own[own >= 0], first(rows)[own >= 0]
    return np.bincount(own, theirs, len(bins)) / np.bincount(own, None, len(bins)).clip(1)


def _placed(rows: Rows, bins: Bins | FoldBins) -> Rows:
    """Those within the bins, with their bin as their value."""
    places = bins(rows)
    return replace(rows, values=places)[places >= 0]


def _nominal(channels: Channels, name: str, bins: Bins | FoldBins) -> Template:
    rows, numbers = _placed(channels.nominal[name], bins), np.arange(len(bins) + 1.0)
    sums, covariances = covaried(
        rows.values, rows.weights, rows.templates, len(channels.templates), numbers, rows.groups
    )
    edges = bins.edges if isinstance(bins, Bins) else numbers
    return Template(edges, sums, covariances, channels.is_signal, None, {})


def _add_data(found: Mapping[str, Rows], into: Filled) -> None:
    for name, rows in found.items():
        counts = np.bincount(rows.values, None, len(into.places[name]))
        into.templates[name] = replace(into.templates[name], data=counts.astype(float))


def _add_variation(
    channels: Channels,
    reading: Reading,
    found: Mapping[str, Rows],
    binning: Binning,
    verdicts: _Verdicts,
    into: Filled,
) -> None:
    assert reading.variation
    systematic, side = reading.variation
    unvaried = {name: _placed(channels.nominal[name], binning[name]) for name in found}
    for name, (nominal, varied) in channels.changes(reading, found, unvaried).items():
        template = into.templates[name]
        before, after, noise, variances = _compared(nominal, varied, template.sums.shape)
        into.raw.setdefault(name, {}).setdefault(systematic, {})[side] = template.sums + (
            after - before
        )
        for is_signal in (True, False) if channels.model.fit.smooth else ():
            own = channels.is_signal == is_signal
            parts = before[own], after[own], noise[own], variances[own], into.places[name]
            after[own], treatments = smoothed_together(*parts, verdicts[name, is_signal])
            for title, treatment in zip(compress(channels.templates, own), treatments, strict=True):
                if treatment != "kept":
                    places = into.treated.setdefault((systematic, side, treatment), {})
                    places.setdefault(name, []).append(title)
        template.variations.setdefault(systematic, {})[side] = template.sums + (after - before)


def _compared(nominal: Rows, varied: Rows, shape: tuple[int, ...]) -> np.ndarray:
    """Both yields, the variance of the change, and that of the first; each (templates, bins).

    An event that is in a bin both times adds to the noise only what it differs from the bin's ratio.
    """
    both, size = (nominal, varied), shape[0] * shape[1]
    cells = np.concatenate([own.templates * shape[1] + own.values for own in both])
    events = event_numbers(len(cells), mixed(np.concatenate([own.keys for own in both]), cells))
    count, split = int(events.max(initial=-1)) + 1, len(nominal.values)
    places = np.zeros(count, int)
    places[events] = cells
    old = np.bincount(events[:split], nominal.weights, count)
    new = np.bincount(events[split:], varied.weights, count)
    before, after = np.bincount(places, old, size), np.bincount(places, new, size)
    ratios = np.divide(after, before, out=np.ones(size), where=before > 0)
    gaps = new - ratios[places] * old
    gaps[np.abs(gaps) < 1e-9 * np.abs(old)] = 0  # the rounding of an exact factor
    squares = np.bincount(places, gaps**2, size), np.bincount(places, old**2, size)
    return np.reshape([before, after, *squares], (4, *shape)).astype(float)
