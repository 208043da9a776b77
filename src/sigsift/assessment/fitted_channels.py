"""Each channel's yields before and after a fit, with their errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sigsift.assessment.fit_input import FitInput
from sigsift.assessment.fit_result import Entry, FittedChannel, Prediction
from sigsift.inference.model import Data, Model
from sigsift.inference.predictions import Forecast
from sigsift.inference.results import Estimate

Channels = dict[str, FittedChannel]


@dataclass(frozen=True)
class Forecasts:
    """`model` has all channels of the input, the validation regions too."""

    given: FitInput
    model: Model

    @cached_property
    def signals(self) -> list[str]:
        """The templates that a strength scales."""
        is_signal = next(iter(self.given.channels.values())).template.is_signal
        return np.array(self.given.templates)[is_signal].tolist()

    def yields(self, estimate: Estimate | None) -> dict[str, dict[str, Entry]]:
        """Return by channel and process the yield and its error, before and after a fit."""
        after = Forecast.of(self.model, estimate).totals(self.signals)
        keys = ("prefit", "prefit_error", "postfit", "postfit_error")
        return {
            channel: {
                process: dict(zip(keys, (*before, *after[channel][process]), strict=True))
                for process, before in processes.items()
            }
            for channel, processes in self._prefit_totals.items()
        }

    def channels(
        self, estimate: Estimate | None, fitted: Model, injected: Data | None
    ) -> tuple[Channels, Channels]:
        """Return the channels with their predictions, and their sums over the eras.

        The `injected` data are in the bins of the `fitted` model.
        """
        sets = {name: [name] for name in self.given.channels}
        sums = self._over_eras()
        before = _predictions(Forecast.of(self.model, None), self.given.templates, [sets, sums])
        after: Sequence[Mapping[str, Prediction]] = [{}, {}]
        if estimate:
            after = _predictions(
                Forecast.of(self.model, estimate), self.given.templates, [sets, sums]
            )
        channels = {
            name: replace(channel, prefit=before[0][name], postfit=after[0].get(name))
            for name, channel in self.given.channels.items()
        }
        for name, bins in fitted.channels.items() if injected else ():
            channels[name] = replace(channels[name], injected=injected and injected.counts[bins])
        summed = {
            name: _added([channels[part] for part in parts], before[1][name], after[1].get(name))
            for name, parts in sums.items()
        }
        return channels, summed

    @cached_property
    def _prefit_totals(self) -> dict[str, dict[str, tuple[float, float]]]:
        return Forecast.of(self.model, None).totals(self.signals)

    def _over_eras(self) -> dict[str, list[str]]:
        """Return the channels that differ only in their era, where they have the same edges."""
        channels, found = self.given.channels, dict[str, list[str]]()
        for name, channel in channels.items():
            if channel.place and channel.place.era:
                prefix = name.removesuffix(channel.place.name)  # that a combination gave it
                found.setdefault(prefix + channel.place.in_all_eras.name, []).append(name)
        return {
            name: parts
            for name, parts in found.items()
            if len(parts) > 1
            and len({channels[part].template.edges.tobytes() for part in parts}) == 1
        }


def _predictions(
    forecast: Forecast, templates: list[str], groupings: Sequence[Mapping[str, list[str]]]
) -> list[dict[str, Prediction]]:
    """Return for each grouping the prediction of each of its sums of channels."""
    yields, slopes = forecast.by_bin(templates), [forecast.slopes(False), forecast.slopes(True)]

    def of_sum(names: list[str]) -> Prediction:
        background, everything = (
            np.sum([by_channel[name] for name in names], axis=0) for by_channel in slopes
        )
        totals = forecast.errors(np.array([background.sum(axis=0), everything.sum(axis=0)]))
        return Prediction(
            sums=np.sum([yields[name] for name in names], axis=0),
            error=forecast.errors(background),
            error_with_signal=forecast.errors(everything),
            total_errors=(float(totals[0]), float(totals[1])),
        )

    return [{name: of_sum(names) for name, names in sums.items()} for sums in groupings]


def _added(
    parts: list[FittedChannel], prefit: Prediction, postfit: Prediction | None
) -> FittedChannel:
    def total(arrays: list[np.ndarray | None]) -> np.ndarray | None:
        return None if any(array is None for array in arrays) else np.sum(np.array(arrays), axis=0)

    first = parts[0]
    template = replace(
        first.template,
        sums=np.sum([part.template.sums for part in parts], axis=0),
        variances=np.sum([part.template.variances for part in parts], axis=0),
        data=total([part.template.data for part in parts]),
        variations={},
    )
    return replace(
        first,
        template=template,
        raw={},
        prefit=prefit,
        postfit=postfit,
        place=first.place and first.place.in_all_eras,
        injected=total([part.injected for part in parts]),
    )
