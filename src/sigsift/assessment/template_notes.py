"""What a user should know about a fit's bins and templates."""

from collections.abc import Iterator

import numpy as np

from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.assessment.binned import Binned
from sigsift.errors import listed
from sigsift.histograms.workspace import WorkspaceBuilder
from sigsift.inference.results import Finding
from sigsift.stats.cuts import MIN_EFFECTIVE_EVENTS

_NAMED = 4  # channels in one note
_LOST = 0.01  # of a class's yield in a region
_THIN = MIN_EFFECTIVE_EVENTS / 3  # chosen bins aim for the whole number, and scatter around it


def template_notes(builder: WorkspaceBuilder) -> Iterator[str]:
    """Say what was done to the templates."""
    by_channel, groups = builder.templates, np.array(builder.histograms.processes.templates)
    smoothed: dict[str, list[str]] = {}
    for channel, templates in by_channel.items():
        for name, sides in templates.raw.items():
            fitted = np.array([templates.variations[name][side] for side in sides])
            is_kept = np.isclose(fitted, list(sides.values()), rtol=1e-3, atol=0).all(axis=(0, 2))
            if not is_kept.all():
                smoothed.setdefault(name, []).append(f"{', '.join(groups[~is_kept])} in {channel}")
    sides_of = next(iter(builder.histograms.channels.values())).variations
    for name, side in sides_of:
        stated = builder.modelling.systematics.get(name)
        is_symmetric = stated is not None and not (stated.up or stated.down)  # a size, or replicas
        other = "down" if side == "up" else "up"
        if (name, other) not in sides_of and not is_symmetric:
            yield f"{name!r} is symmetrised: its {other} mirrors its {side}."
    for name, places in smoothed.items():
        more = f"; and in {len(places) - _NAMED} more channels" * (len(places) > _NAMED)
        yield f"{name!r} is smoothed for {'; '.join(places[:_NAMED])}{more}."
    for channel, templates in by_channel.items():
        if negative := [repr(name) for name in groups[(templates.sums < 0).any(1)].tolist()]:
            yield f"{listed(negative)} has a negative yield in {channel}, and keeps its sign."


def candidate_notes(binned: Binned) -> Iterator[str]:
    """Say how many rows the fit leaves out as an event's further candidates."""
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
        stated = binned.channels.settings(name)[2] or ()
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
