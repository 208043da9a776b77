"""Open what `fit` is given: an analysis.toml, a saved run or fit, or a pyhf workspace."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sigsift.analysis.fit import Fit
from sigsift.analysis.hypotheses import Hypothesis
from sigsift.analysis.schema import Analysis
from sigsift.analysis.settings import Settings
from sigsift.analysis.toml_file import is_analysis_file
from sigsift.assessment import fit_input
from sigsift.assessment.binned import Binned
from sigsift.assessment.combination import EVENTS, combined
from sigsift.assessment.fit_input import FitInput
from sigsift.errors import InputError
from sigsift.expressions.scores import stored_parts, uses_score
from sigsift.histograms.channels import Channels
from sigsift.histograms.filled_elsewhere import FilledElsewhere
from sigsift.histograms.modelling import Modelling
from sigsift.reading.completion import completed
from sigsift.reading.dataset import Dataset
from sigsift.reading.opening import open_inputs
from sigsift.reading.planning import plan_of
from sigsift.reading.source import Source
from sigsift.reading.workspace_files import WorkspaceFiles
from sigsift.runs import contents, fit_folder
from sigsift.runs import folder as files
from sigsift.runs.folder import RunFolder
from sigsift.scoring.discriminants import Chain, SignalProbability
from sigsift.scoring.unscored import UnscoredTables, describe_readings
from sigsift.storage.atomic import checksum
from sigsift.tasks.workers import Workers
from sigsift.workflow.options import read_stated
from sigsift.workflow.reading import Past, read_dataset

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Opened:
    """One input of `fit`.

    Attributes
    ----------
    analyses
        Those whose collision data it counts, with paths that hold from here.
    histograms
        The file's checksum and the name of each histogram of collision data that it counts.
    """

    hypotheses: dict[str, FitInput]
    checksums: dict[str, str]
    analyses: list[Analysis] = field(default_factory=list)
    histograms: list[tuple[str, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    simulated: bool = False
    scan: dict[str, Hypothesis] = field(default_factory=dict)
    binned: dict[str, Binned] = field(default_factory=dict)  # by hypothesis, if it is events alone


def is_workspace(given: Any) -> bool:
    """Tell whether an input of `fit` is neither an analysis nor a folder."""
    is_folder = isinstance(given, str | os.PathLike) and Path(given).expanduser().is_dir()
    return not (is_folder or is_analysis_file(given))


def open_workspace(workspace: Any, patches: Sequence[Any]) -> Opened:
    """Return each patch of a workspace as a hypothesis. All are built, so that a fault shows at once."""
    read = WorkspaceFiles()
    documents, hypotheses = read.hypotheses(workspace, patches), {}
    for name, document in documents.items():
        try:
            hypotheses[name] = fit_input.of_workspace(document)
        except InputError as error:
            raise InputError(
                f"For {name}: {error}" if len(documents) > 1 else str(error)
            ) from error
    return Opened(hypotheses, read.checksums)


def open_folder(path: Path | str) -> Opened:
    """Return the fitted workspaces of a run, or of an earlier fit."""
    folder = RunFolder(path)
    if fit_folder.holds_a_fit(folder):
        manifest, metrics, fits = fit_folder.load(folder)
        analyses, entries = fit_folder.analyses_of(folder, manifest), metrics["fit"]
        histograms, simulated = list(map(tuple, manifest["histograms"])), metrics["simulated"]
    else:
        folder.verify()
        analysis, results = folder.located().analysis, contents.metrics(folder)
        if not analysis.fit or contents.caveats(folder):
            has = "a fit by the older statistical model" if analysis.fit else "no fit"
            raise InputError(
                f"The run {folder.path} has {has}. Give it one with `sigsift assess {folder.path} "
                "--fit -o NEW`, and name that run."
            )
        titles = analysis.titles
        fits = {name: replace(fit, titles=titles) for name, fit in contents.fits(folder).items()}
        analyses, entries, histograms, simulated = [analysis], results.fit, [], results.simulated
    if lacking := [name for name, fit in fits.items() if fit.workspace is None]:
        raise InputError(f"The fit of {lacking[0]} in {folder.path} has no channel.")
    return Opened(
        hypotheses={name: fit_input.of_result(fit, entries[name]) for name, fit in fits.items()},
        checksums={str(folder / files.FITS): checksum(folder / files.FITS)},
        analyses=analyses,
        histograms=histograms,
        simulated=simulated,
    )


def open_analysis(
    path: Path | str, unblind: bool, allow: Sequence[str], scratch: Path, workers: Workers
) -> Opened:
    """Read, bin and model an analysis whose fit needs no classifier."""
    stated, settings = read_stated(path)
    analysis = checked_for_fit(stated.analysis.allowing(allow), path)
    settings, checksums = settings.changed(unblind=unblind), {stated.path: stated.checksum}
    modelling = Modelling.of(analysis, settings.background_uncertainty)
    parts: dict[str, dict[str, FitInput]] = {name: {} for name in modelling.hypotheses}
    warnings, histograms, binned, simulated = [], [], {}, False
    if unblind and not analysis.data_samples:
        raise InputError(f'There is nothing to unblind: no sample of {path} has role = "data".')

    if of_events := analysis.without_histograms():
        dataset = read_unscored(of_events, settings, Past(stated), scratch, workers)
        binned = _binned(dataset, modelling, settings, workers)
        for name, its_bins in binned.items():
            parts[name][EVENTS] = fit_input.of_events(its_bins)
        of_events, simulated = dataset.source.analysis, dataset.simulated
        checksums, warnings = checksums | dataset.files.checksums, dataset.warnings
    if analysis.histograms:
        filled = FilledElsewhere(analysis, unblind, settings.background_uncertainty)
        for name, by_channel in parts.items():
            for channel, (builder, edges) in filled.builders(name).items():
                by_channel[channel] = fit_input.of_histograms(builder, channel, edges)
        histograms, warnings = filled.collisions(), warnings + filled.warnings
        checksums |= filled.files.checksums

    titles = analysis.titles
    return Opened(
        hypotheses={n: replace(combined(part, False), titles=titles) for n, part in parts.items()},
        checksums=checksums,
        analyses=[of_events or analysis],
        histograms=histograms,
        warnings=list(dict.fromkeys(warnings)),
        simulated=simulated,
        scan=analysis.hypotheses,
        binned={} if analysis.histograms else binned,
    )


def checked_for_fit(analysis: Analysis, path: Path | str) -> Analysis:
    """Refuse an analysis that can't be fitted without a classifier."""
    has_events = analysis.without_histograms() is not None
    if has_events and (analysis.fit is None or uses_score(analysis.fit)):
        raise InputError(
            f"The fit of {path} is of the score, which takes a classifier: use `sigsift train {path} "
            '--fit`. To fit another expression, name it in [fit], as in variable = "mass".'
        )
    if has_events and not analysis.is_weighted:
        raise InputError(f"A fit needs yields. Give {path} a `weight`, or cross-sections.")
    if analysis.samples and all(sample.role != "signal" for sample in analysis.samples.values()):
        raise InputError(f'{path} has no signal to fit. Give a sample role = "signal".')
    return analysis.changed(fit=analysis.fit or Fit())


def read_unscored(
    analysis: Analysis,
    settings: Settings,
    past: Past,
    scratch: Path,
    workers: Workers,
    cut_flow: bool = False,
) -> Dataset:
    """Read the events of a fit alone. Its variables stand for the features, by which guards know a row."""
    bare = analysis.for_a_fit_alone(stored_parts(analysis.fit).variable)
    source = completed(Source(bare, open_inputs(bare)), has_classifier=False)
    plan = plan_of(source, settings.changed(stream=False), keyed=False)
    plan = replace(plan, sculpted=(), cut_flow=cut_flow, has_classifier=False)
    return read_dataset(plan, source, None, scratch, workers, past)


def _binned(
    dataset: Dataset, whole: Modelling, settings: Settings, workers: Workers
) -> dict[str, Binned]:
    """The hypotheses are those of the `whole` analysis, whose signals may be in histograms too."""
    scoring = describe_readings(dataset)
    tables = UnscoredTables(dataset.store, scoring)
    modelling = Modelling.of(dataset.source.analysis, settings.background_uncertainty)
    modelling = replace(modelling, hypotheses=whole.hypotheses)
    runner = workers.seeing([dataset.store.folder], "filling").threads
    by_hash = Chain((SignalProbability(),))
    return {
        name: Binned.of(Channels(modelling, name, scoring, tables, by_hash, runner))
        for name in modelling.hypotheses
    }
