"""One hypothesis's events in their final bins, and the background that they expect."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.histograms.bins import Bins
from sigsift.histograms.channels import Channels
from sigsift.histograms.edges import EdgeChooser
from sigsift.histograms.filling import fill
from sigsift.histograms.workspace import (
    FLOATING,
    FLOATING_BINS,
    Document,
    WorkspaceBuilder,
    only_channels,
    parameter_name,
    with_bounds,
    with_observations,
)
from sigsift.inference.fitter import Fitter
from sigsift.inference.model import Model
from sigsift.inference.predictions import values_from
from sigsift.inference.results import BackgroundFit, Estimate

_LEAST_FACTOR = 1e-3  # that a floating group is expected to have, when its bins are chosen


@dataclass(frozen=True)
class Expectation:
    """A workspace, and the values that its expected results take.

    Those come from a fit of the background to the `controls`, the channels outside the signal
    region that have data. Without any, they are the nominal values.
    """

    workspace: Document
    model: Model
    control_fit: BackgroundFit | None
    estimate: Estimate | None

    @classmethod
    def of(cls, workspace: Document, controls: Collection[str], fitter: Fitter) -> "Expectation":
        """Fit the control regions. The `fitter` notes whatever is amiss in that fit."""
        found = None
        if controls:
            model = Model(only_channels(workspace, controls))
            found = fitter.background_only(model, "control regions")
        return cls(workspace, Model(workspace), *(found or (None, None)))

    @cached_property
    def truth(self) -> np.ndarray:
        """The expected value of each parameter, with a strength of 1."""
        return values_from(self.estimate, self.model)

    def exported(self, blind: Collection[str], reach: float, fitted: Estimate | None) -> Document:
        """Return the workspace with which another tool repeats the results.

        The `blind` channels observe the expected background, since pyhf and Combine fit the
        observations before they give an expected limit. The strength's bound lies well past
        `reach`, and that of each free factor past its value in the `fitted` estimate.
        """
        model = self.model
        background = model.yields(model.with_strength(0, self.truth)).clip(0)
        counts = {name: background[model.channels[name]] for name in blind}
        values = np.maximum(self.truth, values_from(fitted, model))
        largest = dict(zip(model.names, model.with_strength(reach, values).tolist(), strict=True))
        expected = dict(zip(model.names, self.truth.tolist(), strict=True))
        return with_bounds(with_observations(self.workspace, counts), expected, largest)


@dataclass(frozen=True)
class Binned:
    """The templates in the fit's `bins`, and in bins that each fold has from the other folds."""

    channels: Channels
    bins: dict[str, Bins]
    builder: WorkspaceBuilder
    held_out: WorkspaceBuilder

    @classmethod
    def of(cls, channels: Channels, approved: Mapping[str, Bins] | None = None) -> "Binned":
        """Choose the bins, but for the `approved` ones, and fill them.

        A floating group's nominal size is arbitrary. So where the control regions measure it, a
        first choice of bins only serves that measurement, and the bins are then chosen anew.
        """
        chooser, modelling = EdgeChooser(channels), channels.modelling
        if modelling.floating:
            bins = chooser.on_all_events(modelling, {})
            builder = WorkspaceBuilder(fill(channels, [bins])[0], modelling)
            factors = cls(channels, bins, builder, builder)._floating_factors()
            modelling = replace(modelling, floating=modelling.floating | factors)

        bins = chooser.on_all_events(modelling, approved or {})
        crossed = chooser.held_out(modelling, bins)
        filled = fill(channels, [bins] if crossed is bins else [bins, crossed])
        builders = [WorkspaceBuilder(histograms, modelling) for histograms in filled]
        return cls(channels, bins, builders[0], builders[-1])

    @property
    def fitted(self) -> list[str]:
        """The channels of the fit, which are all but the validation regions."""
        return [name for name in self.bins if not self.channels.is_validation(name)]

    @property
    def blind(self) -> list[str]:
        """The fitted channels without collision data."""
        return [name for name in self.fitted if self.builder.histograms.channels[name].data is None]

    @property
    def controls(self) -> list[str]:
        """The fitted channels with collision data, outside the signal region."""
        seen = (name for name in self.fitted if name not in self.blind)
        return [name for name in seen if self.channels.region_of(name) != SIGNAL_REGION]

    def expectation(self, fitter: Fitter, held_out: bool = False) -> Expectation:
        """Return the workspace of the fitted channels, with its expected values."""
        builder = self.held_out if held_out else self.builder
        return Expectation.of(builder.workspace(self.fitted), self.controls, fitter)

    def _floating_factors(self) -> dict[str, float]:
        """Return what the control regions give each floating group; of one by bin, the mean."""
        estimate = self.expectation(Fitter()).estimate if self.controls else None
        if estimate is None:
            return {}
        found = {}
        for group in self.channels.modelling.floating:
            whole, by_bin = (
                parameter_name(FLOATING, group),
                parameter_name(FLOATING_BINS, group, ""),
            )
            is_its = [name == whole or name.startswith(by_bin) for name in estimate.names]
            found[group] = (
                max(estimate.values[is_its].mean(), _LEAST_FACTOR) if any(is_its) else 1.0
            )
        return found
