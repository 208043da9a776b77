"""`fit`: from analyses, runs or workspaces to the results of one fit, without a classifier."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
from pydantic import BeforeValidator, Field, FiniteFloat

from sigsift.analysis.fit import Fit, Method, ToyCount
from sigsift.analysis.section import Section, Texts, not_boolean
from sigsift.analysis.settings import NO_INJECTION_UNBLINDED, as_values
from sigsift.analysis.toml_file import is_analysis_file
from sigsift.assessment.combination import combined
from sigsift.assessment.event_fit import fit_events
from sigsift.assessment.fit import Fitted, fit_input
from sigsift.assessment.fit_input import FitInput
from sigsift.assessment.fit_metrics import FitMetrics
from sigsift.assessment.scan_fit import scan_of_fits
from sigsift.checks.overlap import Counted, check_no_overlap, counted_events
from sigsift.errors import InputError, listed
from sigsift.inference.ensembles import Toys
from sigsift.inference.fitter import Fitter
from sigsift.reading.opening import open_inputs
from sigsift.reading.source import Source
from sigsift.runs import fit_folder
from sigsift.runs.folder import RunFolder, appearing_whole
from sigsift.tasks import progress as meter
from sigsift.tasks.resources import one_thread
from sigsift.tasks.workers import Workers, started
from sigsift.workflow import fit_inputs
from sigsift.workflow.fit_inputs import Opened
from sigsift.workflow.presenting import write_report
from sigsift.workflow.saved_fit import WorkspaceFit

logger = logging.getLogger(__name__)


class _Options(Section):
    """Those that decide a result. Without `method` or `toys`, the first analysis's apply."""

    method: Method | None = None
    toys: ToyCount | None = None
    seed: Annotated[int, Field(ge=0, le=2**31), BeforeValidator(not_boolean)] = 0
    unblind: bool = False
    inject: Annotated[dict[str, FiniteFloat], BeforeValidator(as_values)] = {}
    allow: Texts = []

    @pydantic.model_validator(mode="after")
    def _is_blind_if_injected(self) -> Self:
        if self.inject and self.unblind:
            raise ValueError(NO_INJECTION_UNBLINDED)
        return self


def fit(
    inputs: Any,
    output: Path | str | None = None,
    *,
    patch: Any = None,
    jobs: int | None = -1,
    scheduler: Any = None,
    progress: bool = True,
    **options: Any,
) -> WorkspaceFit:
    """Fit an analysis, a run or a pyhf workspace, or several of them together.

    Parameters
    ----------
    inputs
        One input, or a list of them. Each is an analysis.toml whose fit doesn't use `score`, the
        folder of a run or of a fit, or a workspace as a path or a dictionary.
    output
        A new folder for the results and their report. Without it, nothing is drawn or written.
    patch
        For the one workspace: a JSON patch or a patch set, as a path, a glob or parsed JSON; or a
        list of them. Each patch is a hypothesis.
    jobs, scheduler
        The number of cores, or a Dask scheduler or client, that the work runs on.
    progress
        Whether to show the progress.
    **options
        `unblind=True` fits an analysis's collision data in the signal region. `inject` gives values
        of parameters, such as `{"mu": 2}`, whose Asimov data are fitted instead. `method` is
        "auto", "asymptotic" or "toys". `toys` is the number of pseudo-experiments for each result,
        and `seed` decides them. `allow` overrules guards.

    Returns
    -------
    WorkspaceFit
        Its `metrics.fit["signal"]` has the results, such as `limit` and `observed`.

    Raises
    ------
    InputError
        If an input can't be fitted, the inputs can't be combined, or `output` isn't free.
    """
    given = {key: value for key, value in options.items() if value is not None}
    settings = _Options.checked(given, "The options")
    folder = None if output is None else RunFolder(output)
    if folder:
        folder.check_free(may_continue=False)
    named = _named(inputs)
    with (
        meter.visible(progress),
        started(jobs, scheduler) as workers,
        workers.scratch_folder(beside=Path(output or "fit")) as scratch,
    ):
        opened = _open(named, _as_patches(patch), settings, scratch, workers)
        analyses = [analysis for source in opened.values() for analysis in source.analyses]
        stated = (analyses[0].fit if analyses else None) or Fit()
        settings = settings.changed(
            method=settings.method or stated.method, toys=settings.toys or stated.toys
        )
        metrics = FitMetrics(simulated=any(source.simulated for source in opened.values()))
        metrics.warnings += _warnings(opened, settings)
        toys = Toys(settings.toys or stated.toys, settings.seed, workers.threads)
        fitted = _fit_each(opened, metrics, settings, toys)
        first, *others = opened.values()
        if first.binned and not others:
            metrics.scan = scan_of_fits(first.scan, first.binned, fitted, toys)
    metrics.add(fitted)
    for warning in metrics.warnings:
        logger.warning("%s", warning)

    manifest = fit_folder.manifest_of(
        inputs={
            name: checksum for part in opened.values() for name, checksum in part.checksums.items()
        },
        options=settings.model_dump(),
        analyses=analyses,
        histograms=[place for part in opened.values() for place in part.histograms],
        folder=folder,
    )
    fits = {name: fit.result for name, fit in fitted.items()}
    result = WorkspaceFit(metrics, folder.path if folder else None, manifest, fits)
    if folder:
        with appearing_whole(folder) as partial:
            fit_folder.save(partial, manifest, metrics.as_dict(), fits)
            write_report(partial, folder.name)
    return result


def _named(inputs: Any) -> dict[str, Any]:
    """Name each input for its file or folder, or by as much of its path as tells it from the others."""
    given = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if not given:
        raise InputError("`fit` needs an analysis.toml, a run or a pyhf workspace.")
    given = [getattr(item, "path", None) or item for item in given]  # a `Run` stands for its folder
    paths = [
        Path(item).resolve() if isinstance(item, str | os.PathLike) else None for item in given
    ]
    if twice := [path for path, count in Counter(filter(None, paths)).items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice, so its events would count twice.")
    for depth in range(1, 5):
        names = [
            "/".join(path.with_suffix("" if path.is_file() else path.suffix).parts[-depth:])
            if path
            else f"workspace {number}"
            for number, path in enumerate(paths, 1)
        ]
        if len(set(names)) == len(names):
            return dict(zip(names, given, strict=True))
    return {f"input {number}": item for number, item in enumerate(given, 1)}


def _as_patches(patch: Any) -> Sequence[Any]:
    """A JSON patch is itself a list, of operations."""
    if patch is None:
        return []
    is_list = isinstance(patch, list | tuple)
    is_one = not is_list or any(isinstance(item, dict) and "op" in item for item in patch)
    return [patch] if is_one else patch


def _open(
    named: Mapping[str, Any],
    patches: Sequence[Any],
    settings: _Options,
    scratch: Path,
    workers: Workers,
) -> dict[str, Opened]:
    if patches and (count := sum(map(fit_inputs.is_workspace, named.values()))) != 1:
        raise InputError(
            f"--patch needs one workspace among the inputs, but there are {count}. Give each patch "
            "with its own --patch, or quote their glob."
        )

    def opened(given: Any) -> Opened:
        if fit_inputs.is_workspace(given):
            return fit_inputs.open_workspace(given, patches)
        if is_analysis_file(given):
            return fit_inputs.open_analysis(
                given, settings.unblind, settings.allow, scratch, workers
            )
        return fit_inputs.open_folder(given)

    with one_thread():
        return {name: opened(given) for name, given in named.items()}


def _warnings(opened: Mapping[str, Opened], settings: _Options) -> list[str]:
    """Return what the inputs warn of. Inputs that count the same collision events are refused."""
    warnings = [
        f"In {name}: {text}" if len(opened) > 1 else text
        for name, source in opened.items()
        for text in source.warnings
    ]
    blind = [
        name
        for name, source in opened.items()
        if any(h.is_blind for h in source.hypotheses.values())
    ]
    if settings.unblind and blind:
        warnings.append(
            f"{listed(blind)} is blind or has no collision data, so there is no observed result. "
            "Unblind a run with `sigsift assess --unblind`."
        )
    histograms = Counter(place for source in opened.values() for place in source.histograms)
    if twice := [name for (_, name), count in histograms.items() if count > 1]:
        raise InputError(f"The collision data in the histogram {twice[0]!r} would count twice.")
    with_data = {
        name: analyses
        for name, source in opened.items()
        if (
            analyses := [
                a for a in source.analyses if any(s.files for s in a.data_samples.values())
            ]
        )
    }
    if len(with_data) > 1:
        check_no_overlap({name: _counted(name, analyses) for name, analyses in with_data.items()})
    return warnings


def _counted(name: str, analyses: Sequence[Any]) -> list[Counted]:
    found = []
    for analysis in analyses:
        only_data = analysis.changed(samples=analysis.data_samples)
        try:
            found += counted_events(Source(only_data, open_inputs(only_data)))
        except InputError as error:
            raise InputError(
                f"A combination reads the collision data of {name}, to check that no event counts "
                f"twice. {error} If they are gone, export its workspace, and combine that."
            ) from error
    return found


def _fit_each(
    opened: Mapping[str, Opened], metrics: FitMetrics, settings: _Options, toys: Toys
) -> dict[str, Fitted]:
    given = _by_hypothesis(opened, metrics)
    binned = next(iter(opened.values())).binned if len(opened) == 1 else {}
    fitted = {}
    with meter.bar("Fitting"), one_thread():  # whose sums would differ by the cores
        for number, (name, its_input) in enumerate(given.items()):
            fitter = Fitter(settings.method or "auto", toys)
            with meter.step(number, len(given)):
                if name in binned:
                    fitted[name] = fit_events(binned[name], its_input, fitter, settings.inject)
                else:
                    fitted[name] = fit_input(its_input, fitter, settings.inject)
    return fitted


def _by_hypothesis(opened: Mapping[str, Opened], metrics: FitMetrics) -> dict[str, FitInput]:
    """Combine the inputs for each hypothesis that they all have."""
    every = list(dict.fromkeys(name for source in opened.values() for name in source.hypotheses))
    common = [
        name for name in every if all(name in source.hypotheses for source in opened.values())
    ]
    if not common:
        found = "; ".join(
            f"{name} has {listed(source.hypotheses)}" for name, source in opened.items()
        )
        raise InputError(
            f"The inputs have no hypothesis in common: {found}. Give them equal names."
        )
    if len(common) < len(every):
        lacking = listed(name for name in every if name not in common)
        metrics.warnings.append(
            f"Not every input has {lacking}, so the combination leaves that out."
        )
    return {
        hypothesis: combined(
            {name: source.hypotheses[hypothesis] for name, source in opened.items()}
        )
        for hypothesis in common
    }
