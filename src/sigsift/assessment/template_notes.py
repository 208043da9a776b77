"""What a user should know about a fit's bins and templates."""

from collections.abc import Iterator

import numpy as np

from sigsift.analysis.schema import SIGNAL_REGION
from sigsift.assessment.binned import Binned
from sigsift.errors import listed
from sigsift.inference.results import Finding
from sigsift.stats.cuts import MIN_EFFECTIVE_EVENTS

_LOST = 0.01  # of a class's yield in a region
_THIN = MIN_EFFECTIVE_EVENTS / 3  # chosen bins aim for the whole number, and scatter around it


def template_notes(binned: Binned) -> Iterator[str]:
    """Say what was done to the templates."""
    by_channel, groups = binned.builder.templates, binned.channels.processes.templates
    for name, sides in next(iter(by_channel.values())).raw.items():
        if "down" not in sides:
            yield f"{name!r} is symmetrised: its down mirrors its up."
        smoothed = []
        for channel, templates in by_channel.items():
            simulated = np.array(list(templates.raw[name].values()))
            fitted = np.array([templates.variations[name][side] for side in sides])
            is_changed = ~np.isclose(fitted, simulated, rtol=1e-3, atol=0).all(axis=(0, 2))
            if is_changed.any():
                smoothed.append(f"{', '.join(np.array(groups)[is_changed])} in {channel}")
        if smoothed:
            yield f"{name!r} is smoothed for {'; '.join(smoothed)}."
    for channel, templates in by_channel.items():
        if negative := [
            repr(name) for name in np.array(groups)[(templates.sums < 0).any(1)].tolist()
        ]:
            yield f"{listed(negative)} has a negative yield in {channel}, and keeps its sign."
    if dropped := binned.channels.dropped_candidates():
        yield (
            f"An event enters the fit once, as its best-scored candidate. That drops {dropped:,} "
            "simulated rows."
        )


def template_findings(binned: Binned) -> Iterator[Finding]:
    """Name the channels that are left out, the edges that were dropped, and thin or lost events."""
    yield from _missing_bins(binned)
    yield from _thin_bins(binned)
    yield from _lost_events(binned)


def _missing_bins(binned: Binned) -> Iterator[Finding]:
    for name in binned.channels.nominal:
        stated = binned.channels.modelling.fit.edges_of(name) or ()
        if name not in binned.bins:
            text = f"The channel {name!r} has no background, so the fit leaves it out."
            yield Finding("no_background", name, text)
        elif gone := sorted(set(stated) - set(binned.bins[name].edges)):
            text = (
                f"A bin of {name!r} has no positive background, so it is merged with the next. "
                f"These edges are dropped: {listed(f'{edge:g}' for edge in gone)}."
            )
            yield Finding("merged_bin", name, text)


def _thin_bins(binned: Binned) -> Iterator[Finding]:
    processes = binned.channels.processes
    factors = binned.builder.modelling.expected_factors(processes.groups) * ~processes.is_signal
    for name, channel in binned.builder.histograms.channels.items():
        variances = factors[:, None] ** 2 * channel.variances
        is_thin = (factors @ channel.sums) ** 2 < _THIN * variances.sum(axis=0)
        if is_thin.any():
            noisiest = processes.samples[variances[:, is_thin].sum(axis=1).argmax()]
            text = (
                f"In {is_thin.sum()} of the bins of {name!r}, the simulation's statistical error is "
                f"over {_THIN**-0.5:.0%} of the background. The fit counts that, at a cost in "
                f"sensitivity; simulate more of {noisiest!r}, or use wider bins."
            )
            yield Finding("thin_bins", name, text)


def _lost_events(binned: Binned) -> Iterator[Finding]:
    channels, is_signal = binned.channels, binned.channels.processes.is_signal
    for region, rows in channels.whole_regions.items():
        totals, kept = np.bincount(is_signal[rows.samples], rows.weights, 2), np.zeros(2)
        for name, channel in binned.builder.histograms.channels.items():
            if channels.region_of(name) == region:
                kept += np.bincount(is_signal, channel.sums.sum(1), 2)
        lost = 1 - np.divide(kept, totals, out=np.ones(2), where=totals > 0)
        if (lost > _LOST).any():
            sides = zip(("background", "signal"), lost, strict=True)
            shares = listed(f"{share:.0%} of the {side}" for side, share in sides)
            where = "the signal region" if region == SIGNAL_REGION else f"the region {region!r}"
            text = (
                f"The fit's bins leave out {shares} in {where}: the events that no category "
                "takes, or whose variable is undefined or beyond the edges."
            )
            yield Finding("lost_events", region, text)
