"""Combine the members of an envelope, or replicas, into one variation, bin by bin.

A template is combined as a whole, so that filing its events into eras or samples changes nothing.
What is subtracted from a background from data moves with the template that it is made of.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sigsift.histograms.histogram_set import (
    ChannelHistograms,
    HistogramSet,
    Processes,
    Side,
    Varied,
)
from sigsift.histograms.modelling import Modelling


def combine_sets(histograms: HistogramSet, kinds: Mapping[str, str], modelling: Modelling) -> None:
    """Put an up, and perhaps a down, in place of each set's members.

    `kinds` says of each set whether it is an "envelope" or "replicas".
    """
    by_region: dict[str, list[ChannelHistograms]] = {}
    for name, channel in histograms.channels.items():
        histograms.channels[name] = _with_sets_combined(
            channel, histograms.processes, kinds, modelling
        )
        by_region.setdefault(channel.region, []).append(histograms.channels[name])
    for channels in by_region.values():
        for side in channels[0].variations:
            if side[0] in kinds and modelling.systematics[side[0]].shape_only:
                _restore_yields(channels, side)


def _restore_yields(channels: Sequence[ChannelHistograms], side: Side) -> None:
    """Give each sample its nominal yield in a region. The members had it, but their extremes don't."""
    nominal = sum(channel.sums.sum(axis=1) for channel in channels)
    varied = nominal + sum(channel.variations[side].change.sum(axis=1) for channel in channels)
    factors = np.divide(nominal, varied, out=np.ones_like(nominal), where=nominal * varied > 0)
    for channel in channels:
        variation = channel.variations[side]
        change = factors[:, None] * (channel.sums + variation.change) - channel.sums
        channel.variations[side] = replace(variation, change=change)


def _with_sets_combined(
    channel: ChannelHistograms, processes: Processes, kinds: Mapping[str, str], modelling: Modelling
) -> ChannelHistograms:
    by_systematic: dict[str, dict[str, Varied]] = {}
    for (name, side), varied in channel.variations.items():
        by_systematic.setdefault(name, {})[side] = varied
    for name in by_systematic.keys() & kinds.keys():
        members = list(by_systematic[name].values())
        groups = np.array([modelling.varying_group(sample, name) for sample in processes.samples])
        leaders = (groups[:, None] == groups) & (groups == np.array(processes.groups))
        by_systematic[name] = combined(kinds[name], members, leaders.astype(float))
    variations = {
        (name, side): varied
        for name, sides in by_systematic.items()
        for side, varied in sides.items()
    }
    return replace(channel, variations=variations)


def combined(kind: str, members: Sequence[Varied], leaders: np.ndarray) -> dict[str, Varied]:
    """Return the sides of a set.

    `leaders` has a row for each sample, which marks the samples whose sum says which way is up for it.
    """
    changes = np.array([member.change for member in members])  # (members, samples, bins)
    of_templates = leaders @ changes
    if kind == "replicas":
        return {"up": Varied.exact(_standard_deviation(changes, of_templates))}
    # An envelope always holds the nominal yield.
    members = [*members, Varied.exact(np.zeros_like(changes[0]))]
    of_templates = np.append(of_templates, [members[-1].change], axis=0)
    return {
        "up": _picked(members, of_templates.argmax(axis=0)),
        "down": _picked(members, of_templates.argmin(axis=0)),
    }


def _standard_deviation(changes: np.ndarray, of_templates: np.ndarray) -> np.ndarray:
    """Return each sample's part of its template's standard deviation, which is cov(x, Σx) / σ."""
    deviations = of_templates - of_templates.mean(axis=0)
    covariances = np.sum(changes * deviations, axis=0) / (len(changes) - 1)
    spread = of_templates.std(axis=0, ddof=1)
    return np.divide(covariances, spread, out=np.zeros_like(spread), where=spread > 0)


def _picked(members: Sequence[Varied], numbers: np.ndarray) -> Varied:
    """Return in each sample and bin the values of the member with this number."""

    def pick(arrays: list[np.ndarray]) -> np.ndarray:
        stacked = np.array(arrays)
        return np.take_along_axis(stacked, np.broadcast_to(numbers, stacked[:1].shape), 0)[0]

    return Varied(
        change=pick([member.change for member in members]),
        migrating=pick([member.migrating for member in members]),
        moments=pick([member.moments for member in members]),
    )
