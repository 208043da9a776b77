"""The workspace that an export writes: the one that was fitted, or one made in the same way."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from sigsift.analysis.fit import MAX_BINS, SCORE
from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.assessment.binned import Binned, Expectation
from sigsift.assessment.fit import about_declared, largest_strength
from sigsift.assessment.fit_result import Entry, FitResult
from sigsift.assessment.metrics import Metrics
from sigsift.assessment.template_notes import template_findings
from sigsift.errors import FitError, InputError
from sigsift.histograms import optimal_bins
from sigsift.histograms.bins import Bins
from sigsift.histograms.channels import Channels
from sigsift.histograms.modelling import Modelling
from sigsift.histograms.workspace import NOISE, Document, WorkspaceBuilder, without_uncertainties
from sigsift.inference.fitter import Fitter, constraint_findings, constraints
from sigsift.inference.model import Model
from sigsift.inference.profile import Profile
from sigsift.inference.results import Estimate
from sigsift.reading.dataset import VALIDATION
from sigsift.runs import contents
from sigsift.runs.folder import RunFolder
from sigsift.runs.tables import are_outdated, has_tables, load_tables
from sigsift.scoring.tables import NOMINAL, Reading, ScoreTable

_OWN_EVENTS = (
    "With one fold and systematics, the signal region's histograms are of training events, "
    "whose scores are too good. Train with at least 2 folds."
)
_NO_BACKGROUND = "No background is left above the cut, so one bin can't be fitted. Use more --bins."


@dataclass(frozen=True)
class Workspace:
    """A document to export, with its channels' edges and what a fit of it expects."""

    document: Document
    edges: dict[str, list[float]]
    significance: float
    constraints: dict[str, float]
    warnings: list[str]
    description: str


@dataclass(frozen=True)
class _Draft:
    """A workspace that hasn't been fitted yet. `blind` are its channels without data."""

    document: Document
    edges: dict[str, list[float]]
    blind: list[str]
    warnings: list[str] = field(default_factory=list)


def workspace_of_run(
    folder: RunFolder, bins: int | None, uncertainties: bool, hypothesis: str | None
) -> Workspace:
    """Return a run's workspace. One that can't be fitted is refused."""
    metrics, manifest = contents.metrics(folder), folder.manifest()
    if bins is not None and bins < 1:
        raise InputError(f"bins must be at least 1, but is {bins}.")
    name, regions = hypothesis or next(iter(metrics.cuts)), manifest.analysis.regions
    if metrics.fit and bins is None:
        fit = contents.fits(folder)[name]
        found = fitted_workspace(fit, metrics.fit[name], uncertainties, regions)
        found = replace(found, warnings=contents.caveats(folder) + found.warnings)
    else:
        draft = _draft(folder, name, bins)
        if all(_is_in(channel, regions) for channel in draft.edges):
            raise InputError(
                _NO_BACKGROUND if bins == 1 else "The signal region has no channel to fit."
            )
        if manifest.settings.folds == 1 and manifest.analysis.systematics:
            draft.warnings.append(_OWN_EVENTS)
        found = _fitted(draft, uncertainties, regions)

    count = sum(
        len(edges) - 1 for channel, edges in found.edges.items() if not _is_in(channel, regions)
    )
    description = (
        f"It has {count} bin{'' if count == 1 else 's'} in the signal region"
        f"{f' for {name}' if len(metrics.fit) > 1 else ''}. {found.description}"
        f"{'' if metrics.fit else _single_cut(metrics, uncertainties)}"
    )
    return replace(found, description=description)


def fitted_workspace(
    fit: FitResult, entry: Entry, uncertainties: bool, regions: Collection[str] = ()
) -> Workspace:
    """Return the workspace of a stored fit. `regions` are the analysis's control regions."""
    if fit.workspace is None:
        raise InputError("The signal region has no channel to fit.")
    if not uncertainties:
        blind = [name for name in entry["edges"] if fit.channels[name].template.data is None]
        controls = [name for name, channel in fit.channels.items() if channel.is_control]
        return _fitted(_Draft(fit.workspace, entry["edges"], blind), False, [*regions, *controls])
    if entry["significance"] is None and entry["limit"] is None:
        raise FitError("This workspace can't be fitted. The fit's warnings give the cause.")
    model = Model(fit.workspace)
    systematics = np.array(model.names)[model.arrays.is_interpolated].tolist()
    impacts = entry["impacts"]
    found = {name: impacts[name]["constraint"] for name in systematics if name in impacts}
    how = "by toys " if entry["method"] == "toys" else ""
    return _described(fit.workspace, entry["edges"], entry["significance"], how, found, [])


def _is_in(channel: str, regions: Collection[str]) -> bool:
    """Tell whether a channel is one of these regions, or a part that `split` made of one."""
    return any(channel == region or channel.startswith(f"{region}, ") for region in regions)


def _fitted(draft: _Draft, uncertainties: bool, regions: Collection[str]) -> Workspace:
    """Fit a draft by the asymptotic formulae, to check it and to set its blind data and bounds."""
    document = draft.document if uncertainties else without_uncertainties(draft.document)
    seen = [name for name in draft.edges if name not in draft.blind]
    controls = [name for name in seen if _is_in(name, regions)]
    fitter = Fitter("asymptotic")
    expectation = Expectation.of(document, controls, fitter)
    expected = fitter.expected(expectation.model, expectation.truth, with_impacts=False)
    if expected.significance is None:
        causes = (finding.text for finding in fitter.findings if finding.code == "no_result")
        raise FitError(f"This workspace can't be fitted. {next(causes)}")
    observed, estimate = None, None
    if seen != controls:
        model = expectation.model
        observed, profile = fitter.observed(model, model.observed) or (None, None)
        estimate = Estimate.of(profile)
    document = expectation.exported(draft.blind, largest_strength(expected, observed), estimate)
    found = constraints(Profile.of_asimov(expectation.model, expectation.truth))
    return _described(document, draft.edges, expected.significance, "", found, draft.warnings)


def _described(
    document: Document,
    edges: dict[str, list[float]],
    significance: float,
    how: str,
    found: dict[str, float],
    warnings: list[str],
) -> Workspace:
    declared = {name: error for name, error in found.items() if not name.startswith(NOISE)}
    warnings = warnings + [finding.text for finding in constraint_findings(declared)]
    size = "unknown" if significance is None else f"{significance:.3f}"
    description = f"Its expected significance {how}is {size}."
    return Workspace(document, edges, significance, declared, warnings, description)


def export_edges(folder: RunFolder) -> dict[str, list[float]]:
    """Return the edges that a run without a fit exports by default, or none if it exports nothing."""
    try:
        return _draft(folder, next(iter(contents.metrics(folder).cuts)), None).edges
    except InputError:
        return {}


def _draft(folder: RunFolder, name: str, bins: int | None) -> _Draft:
    manifest = folder.manifest()
    modelling = _modelling(folder, contents.metrics(folder), name, bins)
    if not has_tables(folder):
        return _from_histograms(folder, modelling)
    kept = manifest.lineage.approved_edges if manifest.lineage and bins is None else {}
    approved = {channel: Bins(np.array(edges)) for channel, edges in kept.items()}
    return _from_tables(folder, modelling, name, approved)


def _modelling(folder: RunFolder, metrics: Metrics, name: str, bins: int | None) -> Modelling:
    """Return the run's settings, with at most so many bins, or with one above its cut."""
    modelling, cut = folder.manifest().modelling, contents.assessment(folder).cut
    if cut is None:
        raise InputError(
            "This run has no yields, so there is nothing to fit. Train it with --weight or --yields."
        )
    if bins == 1:
        cut = cut if name == next(iter(metrics.cuts)) else metrics.cuts[name]
        return modelling.with_fit(
            variable=SCORE,
            categories={},
            split=[],
            channels={},
            bins=1,
            edges={SIGNAL_REGION: [cut, 1.0]},
        )
    if bins is None:
        return modelling
    variables = {
        name: channel.changed(bins=None, edges=None)
        for name, channel in modelling.fit.channels.items()
    }
    return modelling.with_fit(bins=min(bins, MAX_BINS), edges=None, channels=variables)


def _from_tables(
    folder: RunFolder, modelling: Modelling, name: str, approved: Mapping[str, Bins]
) -> _Draft:
    manifest, stored = folder.manifest(), load_tables(folder)
    if are_outdated(folder):
        raise InputError(
            "This run's tables predate the way that a fit counts candidates and backgrounds from "
            "data. Export a run from `sigsift assess RUN -o NEW` instead."
        )
    tables: Mapping[Reading, ScoreTable] = stored
    # Variations are of the training files, so they can't stand beside validation events.
    if Reading(VALIDATION) in stored.scoring.readings and not (
        manifest.analysis.fit or manifest.analysis.systematics
    ):
        tables = {**stored, NOMINAL: stored[Reading(VALIDATION)]}
    discriminant = contents.discriminants(folder)[name]
    binned = Binned.of(Channels(modelling, name, stored.scoring, tables, discriminant), approved)
    findings = about_declared(template_findings(binned))
    is_counting = modelling.fit.bins == 1  # and then the events below the cut are meant to be lost
    return _Draft(
        binned.builder.workspace(binned.fitted),
        {channel: binned.bins[channel].edges.tolist() for channel in binned.fitted},
        binned.blind,
        [
            finding.text
            for finding in findings
            if not (is_counting and finding.code == "lost_events")
        ],
    )


def _from_histograms(folder: RunFolder, modelling: Modelling) -> _Draft:
    """Return the workspace of a run that kept fine histograms of its score, and no tables."""
    fine, regions, warnings = contents.fine_histograms(folder)
    totals = fine.merged(dict.fromkeys(regions, [0]))
    nominal = {name: replace(channel, variations={}) for name, channel in fine.channels.items()}
    fine_bins, precisions = optimal_bins.fine_bins(
        replace(fine, channels=nominal), totals, modelling
    )
    fine_bins = {name: bins for name, bins in fine_bins.items() if bins.background.sum() > 0}
    starts = optimal_bins.choose(
        fine_bins, dict.fromkeys(fine_bins, modelling.fit.bins), precisions
    )
    if stated := modelling.fit.of_channel(SIGNAL_REGION)[2]:
        starts[SIGNAL_REGION] = [int(np.searchsorted(regions[SIGNAL_REGION].edges, stated[0]))]
    return _Draft(
        WorkspaceBuilder(fine.merged(starts), modelling).workspace(starts),
        {name: [*regions[name].edges[starts[name]].tolist(), 1.0] for name in starts},
        [name for name in starts if regions[name].data is None],
        warnings,
    )


def _single_cut(metrics: Metrics, uncertainties: bool) -> str:
    """Return the run's own results that a fit's can be set against."""
    if metrics.ams_statistical is None:
        return ""
    text = f" The run's single cut gave {metrics.ams_statistical:.3f}, statistical only"
    if uncertainties and (wary := metrics.ams_with_simulation_statistics) is not None:
        also = " and the background uncertainty" if metrics.background_uncertainty else ""
        text += (
            f", and {wary:.3f} with the simulation's statistics{also}, which this fit counts too"
        )
    return text + "."
