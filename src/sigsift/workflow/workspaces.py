"""The workspace that an export writes: the run's fitted one, or one of other bins."""

from dataclasses import dataclass, replace

import numpy as np

from sigsift.analysis.fit import MAX_BINS, Fit
from sigsift.analysis.schema import SIGNAL_REGION
from sigsift.errors import FitError, InputError
from sigsift.inference import fitting, limits, workspace
from sigsift.inference.channels import Channels
from sigsift.inference.edges import EdgeChooser
from sigsift.inference.filling import fill
from sigsift.inference.fit import specs_of, template_warnings
from sigsift.inference.fitting import Specs
from sigsift.inference.likelihood import in_numpy
from sigsift.inference.metrics import Metrics
from sigsift.inference.workspace import Document
from sigsift.runs import contents
from sigsift.runs.contents import StoredTables
from sigsift.runs.folder import RunFolder

_BINS = 10
_UNKNOWN_OVERLAP = (
    "This run is of format 1, which doesn't say whether its control regions overlap. If they do, "
    "the workspace counts those events twice."
)
_OWN_EVENTS = (
    "With one fold and systematics, the signal region's histograms are of training events, "
    "whose scores are too good. Train with at least 2 folds."
)
_NO_BACKGROUND = "No background is left above the cut, so one bin can't be fitted. Use more --bins."

_Parts = tuple[Specs, dict[str, list[float]], list[str]]  # the channels, their edges, and warnings


@dataclass(frozen=True)
class Workspace:
    """With what a fit of it gave."""

    document: Document
    edges: dict[str, list[float]]
    significance: float
    constraints: dict[str, float]
    warnings: list[str]
    description: str


def workspace_of(
    folder: RunFolder, bins: int | None, uncertainties: bool, hypothesis: str | None
) -> Workspace:
    """A workspace that can't be fitted is refused."""
    metrics = contents.metrics(folder)
    if bins is not None and bins < 1:
        raise InputError(f"bins must be at least 1, but is {bins}.")
    name = hypothesis or next(iter(metrics.fit), "")
    if metrics.fit:
        specs, edges, warnings = _of_fit(folder, metrics, name, bins, uncertainties)
    else:
        specs, edges, warnings = _of_equal_shares(folder, metrics, bins or _BINS, uncertainties)
    try:
        with in_numpy():
            likelihood = fitting.likelihood_of(specs, list(edges))
            constraints = fitting.constraints(likelihood)
            significance = fitting.expected(likelihood).root(0)
            is_fitted = metrics.fit and bins is None and uncertainties
            stored = contents.fits(folder)[name].workspace if is_fitted else None
            document = stored or workspace.workspace(list(specs.values()), limits.reach(likelihood))
    except FitError as error:
        raise FitError(f"This workspace can't be fitted: {error}.") from error
    regions = folder.manifest().analysis.regions
    count = sum(len(own) - 1 for channel, own in edges.items() if channel not in regions)
    description = (
        f"with {count} bin{'' if count == 1 else 's'} in the signal region"
        f"{f' for {name}' if len(metrics.fit) > 1 else ''}. Its expected significance is "
        f"{significance:.3f}.{'' if metrics.fit else _single_cut(metrics, uncertainties)}"
    )
    if regions and folder.manifest().analysis.data_samples:
        description += (
            " That is on Asimov data; a fit to the workspace's collision data may differ."
        )
    warnings += fitting.constraint_warnings(constraints)
    return Workspace(document, edges, significance, constraints, warnings, description)


def _of_fit(
    folder: RunFolder, metrics: Metrics, name: str, bins: int | None, uncertainties: bool
) -> _Parts:
    model, tables = folder.manifest().criteria.fit, StoredTables(folder)
    assert model is not None
    if bins == 1:
        cut = (
            metrics.fit[name]["cut"]
            if name != next(iter(metrics.fit))
            else contents.assessment(folder).cut
        )
        kept = model.fit.model_dump(include={"validation", "signals", "smooth"})
        model = replace(model, fit=Fit(bins=1, **kept).changed(edges={SIGNAL_REGION: [cut, 1.0]}))
    elif bins:
        model = replace(model, fit=model.fit.changed(bins=min(bins, MAX_BINS), edges=None))
    discriminant = folder.manifest().criteria.discriminant_of(name, contents.discriminant(folder))
    channels = Channels(model, name, tables.scoring, tables, discriminant)
    if bins:
        chooser = EdgeChooser(channels)
        [filled] = fill(channels, [chosen := chooser.on_all_events({})])
        templates, warnings = filled.templates, chooser.warnings(chosen)
        warnings += template_warnings(channels, filled) if bins > 1 and chosen else ()
    else:
        templates, warnings = (
            {n: c.template for n, c in contents.fits(folder)[name].channels.items()},
            [],
        )
    templates = {n: own for n, own in templates.items() if n not in model.fit.validation}
    if SIGNAL_REGION not in map(channels.region_of, templates):
        raise InputError(
            _NO_BACKGROUND if bins == 1 else "The signal region has no channel to fit."
        )
    edges = {channel: own.edges.tolist() for channel, own in templates.items()}
    return specs_of(channels, templates, uncertainties), edges, warnings


def _of_equal_shares(folder: RunFolder, metrics: Metrics, bins: int, uncertainties: bool) -> _Parts:
    """Of a run without a fit, from its score histograms."""
    manifest, found = folder.manifest(), contents.assessment(folder)
    if (cut := found.cut) is None:
        raise InputError(
            "This run has no yields, so there is nothing to fit. Train it with --weight or --yields."
        )
    analysis, specs, edges, warnings = manifest.analysis, {}, {}, []
    samples, share = list(metrics.samples), manifest.settings.background_uncertainty
    floating = {name: analysis.groups[name] for name, s in analysis.samples.items() if s.floating}
    if found.channels is None and len(found.regions) > 2:
        warnings.append(_UNKNOWN_OVERLAP)
    for name, region in (found.channels or found.regions).items():
        starts = (
            [int(np.searchsorted(region.edges, cut))]
            if bins == 1 and name == SIGNAL_REGION
            else workspace.bin_starts(found.approved.get(name, region), bins)
        )
        if region.sums[~region.is_signal, starts[0] :].sum() <= 0:
            if name == SIGNAL_REGION:
                raise InputError(_NO_BACKGROUND)
            warnings.append(f"The region {name!r} has no background of its own, and is left out.")
            continue
        edges[name] = [*region.edges[starts].tolist(), 1.0]
        specs[name] = workspace.channel(
            name, region, samples, starts, uncertainties, share, floating, pools_statistics=True
        )
        binned = np.add.reduceat(region.sums, starts, axis=1)
        warnings += workspace.negative_warnings(name, binned, samples)
    if manifest.settings.folds == 1 and analysis.systematics:
        warnings.append(_OWN_EVENTS)
    return specs, edges, warnings


def _single_cut(metrics: Metrics, uncertainties: bool) -> str:
    """The run's own figures that a fit's can be set against."""
    if metrics.ams_statistical is None:
        return ""
    text = f" The run's single cut gave {metrics.ams_statistical:.3f}, statistical only"
    if uncertainties and (wary := metrics.ams_with_simulation_statistics) is not None:
        also = " and the background uncertainty" if metrics.background_uncertainty else ""
        text += (
            f", and {wary:.3f} with the simulation's statistics{also}, which this fit counts too"
        )
    return text + "."
