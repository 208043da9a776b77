"""What a fit takes: a workspace, and what is known of its channels and parameters.

Events, histograms, a saved run and another tool's workspace all become a `FitInput`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from sigsift.analysis.systematics import PLACEHOLDER
from sigsift.assessment.binned import Binned
from sigsift.assessment.fit_result import Entry, FitResult, FittedChannel, Parameter, Prediction
from sigsift.assessment.template_notes import candidate_notes, template_findings, template_notes
from sigsift.assessment.templates import Template
from sigsift.histograms.workspace import (
    BACKGROUND_NORMALISATION,
    SYSTEMATIC,
    Document,
    WorkspaceBuilder,
    parameter_name,
    strengths_of,
    without_bounds,
)
from sigsift.inference.model import Model
from sigsift.inference.predictions import Forecast
from sigsift.inference.results import Finding

Titles = dict[str, tuple[str | None, str | None]]


@dataclass(frozen=True)
class FitInput:
    """One hypothesis, ready to be fitted.

    Attributes
    ----------
    workspace
        It has the validation regions too. Unless it `is_foreign`, its free factors have no bound.
    templates, channels
        The processes, and each channel's yields of them. No channel has been fitted yet.
    signals
        The samples that the strength scales, as the results name them.
    parts
        In a combination, the channels of each of its inputs.
    shared
        In a combination, the inputs that have each parameter which is in several.
    """

    workspace: Document
    templates: list[str]
    channels: dict[str, FittedChannel]
    signals: list[str]
    parameters: dict[str, Parameter] = field(default_factory=dict)
    titles: Titles = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    is_foreign: bool = False
    parts: dict[str, list[str]] = field(default_factory=dict)
    shared: dict[str, list[str]] = field(default_factory=dict)

    @property
    def fitted(self) -> list[str]:
        """The channels of the fit, which are all but the validation regions."""
        return [name for name, channel in self.channels.items() if not channel.is_validation]

    @property
    def controls(self) -> list[str]:
        """The fitted channels whose data set the background that the results expect."""
        return [name for name in self.fitted if self.channels[name].is_control]

    @property
    def is_blind(self) -> bool:
        """Whether any fitted channel has no data."""
        return any(self.channels[name].template.data is None for name in self.fitted)


def of_builder(builder: WorkspaceBuilder, edges: Mapping[str, np.ndarray]) -> FitInput:
    """Return the input of some histograms, whose channels have these edges."""
    processes, channels = builder.histograms.processes, {}
    for name, templates in builder.templates.items():
        template = Template(
            edges=edges[name],
            sums=templates.sums,
            variances=templates.variances,
            is_signal=processes.is_signal_template,
            data=templates.data,
            variations=templates.variations,
        )
        channels[name] = _unfitted(template, templates.raw)
    return FitInput(
        workspace=builder.workspace(channels),
        templates=processes.templates,
        channels=channels,
        signals=np.array(processes.samples)[processes.is_signal].tolist(),
        parameters=dict(_parameters(builder)),
        notes=list(template_notes(builder)) if channels else [],
    )


def of_events(binned: Binned) -> FitInput:
    """Return the input of a hypothesis's binned events."""
    plain = of_builder(binned.builder, {name: bins.edges for name, bins in binned.bins.items()})
    sorted_events, samples = binned.channels, binned.channels.modelling.samples
    channels = {
        name: replace(
            channel,
            is_bounded=binned.bins[name].is_bounded,
            is_validation=sorted_events.is_validation(name),
            place=sorted_events.places[name],
            variable=sorted_events.settings(name)[0],
            is_control=name in binned.controls,
        )
        for name, channel in plain.channels.items()
    }
    signals = (samples[name].stated_name(name) if samples else name for name in plain.signals)
    return replace(
        plain,
        channels=channels,
        signals=list(dict.fromkeys(signals)),
        notes=[*plain.notes, *candidate_notes(binned)],
        findings=list(template_findings(binned)),
    )


def of_histograms(builder: WorkspaceBuilder, channel: str, edges: np.ndarray) -> FitInput:
    """Return the input of one channel that was filled elsewhere.

    Its variable is taken to be the fit's if it has the fit's edges. Otherwise that has no name.
    """
    plain, fit = of_builder(builder, {channel: edges}), builder.modelling.fit
    stated = fit.edges if isinstance(fit.edges, list) else []
    is_alike = len(stated) == len(edges) and np.allclose(stated, edges, rtol=1e-4)
    named = replace(plain.channels[channel], variable=fit.variable if is_alike else "")
    return replace(plain, channels={channel: named})


def of_workspace(workspace: Document) -> FitInput:
    """Return the input of a workspace as it stands. It has no edges, so its bins are numbered."""
    model, strengths = Model(workspace), strengths_of(workspace)
    samples = [sample for channel in workspace["channels"] for sample in channel["samples"]]
    templates = list(dict.fromkeys(sample["name"] for sample in samples))
    scaled = (s for s in samples if any(m["name"] in strengths for m in s["modifiers"]))
    signals = list(dict.fromkeys(sample["name"] for sample in scaled))
    channels = {}
    for name, sums in Forecast.of(model, None).by_bin(templates).items():
        template = Template(
            edges=np.arange(sums.shape[1] + 1.0),
            sums=sums,
            variances=np.zeros_like(sums),
            is_signal=np.isin(templates, signals),
            data=model.observed.counts[model.channels[name]],
            variations={},
        )
        channels[name] = _unfitted(template, {})
    notes = list(_choices(workspace))
    return FitInput(workspace, templates, channels, signals, notes=notes, is_foreign=True)


def of_result(result: FitResult, entry: Entry) -> FitInput:
    """Return the input of a stored fit, without its validation regions."""
    assert result.workspace is not None
    return FitInput(
        workspace=result.workspace if result.is_foreign else without_bounds(result.workspace),
        templates=result.templates,
        channels={
            name: replace(channel, postfit=None, injected=None)
            for name, channel in result.channels.items()
            if not channel.is_validation
        },
        signals=entry["signals"],
        parameters=result.parameters,
        titles=result.titles,
        is_foreign=result.is_foreign,
    )


def _unfitted(template: Template, raw: dict[str, dict[str, np.ndarray]]) -> FittedChannel:
    prefit = Prediction(template.sums, np.zeros(template.sums.shape[1]))
    return FittedChannel(template, raw, True, is_validation=False, prefit=prefit, postfit=None)


def _parameters(builder: WorkspaceBuilder) -> Iterator[tuple[str, Parameter]]:
    """A systematic without a category is one of its own, with all that its pattern or set gave."""
    modelling, channels = builder.modelling, list(builder.histograms.channels)
    for name, systematic in modelling.systematics.items():
        category = systematic.category or PLACEHOLDER.sub("*", systematic.stated_as or name)
        for nuisance in modelling.nuisances(name, channels):
            ending = f" ({', '.join(nuisance.parts)})" if nuisance.parts else ""
            label = systematic.label and systematic.label + ending
            yield parameter_name(SYSTEMATIC, nuisance.name), Parameter(category, label)
    yield BACKGROUND_NORMALISATION, Parameter("background uncertainty")


def _choices(workspace: Document) -> Iterator[str]:
    """Say where the fit has to choose, or goes beyond what a workspace states."""
    first, *others = workspace["measurements"]
    if others:
        yield f"Of the workspace's measurements, the fit takes the first, {first['name']!r}."
    if stated_settings(workspace, name := first["config"]["poi"]).get("fixed"):
        yield f"The workspace fixes the strength, {name}. The fit frees it."


def stated_settings(workspace: Document, parameter: str) -> Document:
    """Return what a workspace's first measurement says of a parameter."""
    stated = workspace["measurements"][0]["config"]["parameters"]
    return next((settings for settings in stated if settings["name"] == parameter), {})
