"""`fit`: from a pyhf workspace to its results, without a classifier."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from threadpoolctl import threadpool_limits

from sigsift.analysis.fit import DEFAULT_TOYS, Method, ToyCount
from sigsift.analysis.section import Section, not_boolean
from sigsift.analysis.toml_file import is_analysis_file
from sigsift.assessment.fit_result import FitResult
from sigsift.assessment.workspace_fit import FitMetrics, fit_workspace
from sigsift.errors import InputError, check_choice
from sigsift.histograms.workspace import Document
from sigsift.inference.ensembles import Toys
from sigsift.inference.fitter import Fitter
from sigsift.inference.model import Model
from sigsift.reading.workspace_files import WorkspaceFiles
from sigsift.runs import fit_folder
from sigsift.runs.folder import RunFolder, appearing_whole, check_not_of_a_run
from sigsift.storage.atomic import check_target, checksum
from sigsift.tasks import progress as meter
from sigsift.tasks.runners import Runner
from sigsift.tasks.workers import started

logger = logging.getLogger(__name__)


class _Options(Section):
    """Those that decide a result."""

    method: Method = "auto"
    toys: ToyCount = DEFAULT_TOYS
    seed: Annotated[int, Field(ge=0, le=2**31), BeforeValidator(not_boolean)] = 0


@dataclass(frozen=True, repr=False)
class WorkspaceFit:
    """The fit of a workspace. `sigsift.fit` returns one, and so does `load` for its folder.

    Attributes
    ----------
    metrics
        `metrics.fit` has the results of each hypothesis, and `metrics.warnings` the warnings.
    path
        Its folder, or None if it wasn't written.
    manifest
        The options, each input's checksum, and the versions of the libraries.
    """

    metrics: FitMetrics
    path: Path | None
    manifest: dict[str, Any]
    _fits: dict[str, FitResult]

    @classmethod
    def load(cls, folder: RunFolder) -> "WorkspaceFit":
        """Open what `fit` wrote."""
        manifest, metrics, fits = fit_folder.load(folder)
        return cls(FitMetrics(**metrics), folder.path, manifest, fits)

    def __repr__(self) -> str:
        return repr(self.metrics)

    def report(self) -> Path:
        """Rebuild `report.html` in the fit's folder, and return its path."""
        if self.path is None:
            raise InputError("This fit has no folder for a report. Give `sigsift.fit` an output.")
        return self._write_report(self.path, self.path.resolve().name)

    def export(
        self,
        to: str,
        output: Path | str,
        *,
        bins: int | None = None,
        uncertainties: bool = True,
        hypothesis: str | None = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        """Write one hypothesis's workspace as "pyhf", or as "histograms" with a datacard.

        The arguments are those of a run's `export`, of which `bins` and `name` don't apply.
        """
        from sigsift.workflow import exporting
        from sigsift.workflow.workspaces import fitted_workspace

        check_choice("The format of a workspace's fit", to, ("pyhf", "histograms"))
        if bins is not None or name is not None:
            raise InputError("A workspace keeps its bins and has no C++ name. Drop that option.")
        hypothesis = next(iter(self._fits)) if hypothesis is None else hypothesis
        check_choice("The hypothesis", hypothesis, self._fits)
        output = Path(output)
        for path in exporting.histogram_paths(output) if to == "histograms" else [output]:
            check_target(path if path.parent.is_dir() else output)
            check_not_of_a_run(path)
            if path.is_file() and (
                is_analysis_file(path) or checksum(path) in self.manifest["inputs"].values()
            ):
                raise InputError(f"{path} is an input, and would be lost. Choose another name.")
        entry = self.metrics.fit[hypothesis]
        found = fitted_workspace(self._fits[hypothesis], entry, uncertainties, regions={})
        write = exporting.export_pyhf if to == "pyhf" else exporting.export_histograms
        return write(found, output, simulated=False)

    def _write_report(self, folder: Path, title: str) -> Path:
        from sigsift.report.workspace_page import write_workspace_page

        return write_workspace_page(folder, title, self.metrics, self._fits, self.manifest)


def fit(
    inputs: Any,
    output: Path | str | None = None,
    *,
    patch: Any = None,
    unblind: bool = False,
    jobs: int | None = -1,
    scheduler: Any = None,
    progress: bool = True,
    **options: Any,
) -> WorkspaceFit:
    """Fit a pyhf workspace as it stands, observations included.

    Parameters
    ----------
    inputs
        The workspace: a path or a document, alone or as the one item of a list.
    output
        A new folder for the results and their report. Without it, nothing is drawn or written.
    patch
        A JSON patch or a patch set, as a path, a glob or a document; or a list of them. Each
        patch is a hypothesis.
    unblind
        It changes nothing for a workspace, whose observations are always fitted.
    jobs, scheduler
        The number of cores, or a Dask scheduler or client, that toys and impacts run on.
    progress
        Whether to show the progress.
    **options
        `method` is "auto", "asymptotic" or "toys". `toys` is the number of pseudo-experiments
        for each result, and `seed` decides them.

    Raises
    ------
    InputError
        If an input isn't a valid workspace or patch, or `output` isn't free.
    """
    given = {key: value for key, value in options.items() if value is not None}
    settings = _Options.checked(given, "The options")
    folder = None if output is None else RunFolder(output)
    if folder:
        folder.check_free(may_continue=False)
    files = WorkspaceFiles()
    workspaces = files.hypotheses(_only_workspace(inputs), _as_patches(patch))
    with meter.visible(progress), started(jobs, scheduler) as workers:
        metrics, fits = _fit_each(workspaces, settings, workers.threads)
    for warning in metrics.warnings:
        logger.warning("%s", warning)

    manifest = fit_folder.manifest_of(files.checksums, settings.model_dump())
    result = WorkspaceFit(metrics, folder.path if folder else None, manifest, fits)
    if folder:
        with appearing_whole(folder) as partial:
            fit_folder.save(partial, manifest, metrics.as_dict(), fits)
            result._write_report(partial.path, folder.name)
    return result


def _only_workspace(inputs: Any) -> Any:
    given = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if len(given) != 1:
        raise InputError(
            f"`fit` takes one workspace, but got {len(given)} inputs. Give each patch with its own "
            "--patch, or quote their glob. `pyhf combine` joins several workspaces into one."
        )
    [workspace] = given
    if is_analysis_file(workspace) or (
        isinstance(workspace, str | os.PathLike) and Path(workspace).is_dir()
    ):
        raise InputError(
            f"`fit` takes a pyhf workspace in JSON, and {workspace} isn't one. Fit an analysis with "
            "`sigsift train --fit`, and a run with `sigsift assess --fit`."
        )
    return workspace


def _as_patches(patch: Any) -> Sequence[Any]:
    """A JSON patch is itself a list, of operations."""
    if patch is None:
        return []
    is_list = isinstance(patch, list | tuple)
    is_one = not is_list or any(isinstance(item, dict) and "op" in item for item in patch)
    return [patch] if is_one else patch


def _fit_each(
    workspaces: dict[str, Document], settings: _Options, runner: Runner
) -> tuple[FitMetrics, dict[str, FitResult]]:
    def titled(name: str, text: object) -> str:
        return f"For {name}: {text}" if len(workspaces) > 1 else str(text)

    models = {}
    for name, workspace in workspaces.items():  # all of them first, so that a fault shows at once
        try:
            models[name] = Model(workspace)
        except InputError as error:
            raise InputError(titled(name, error)) from error

    metrics, fits = FitMetrics(), {}
    toys = Toys(settings.toys, settings.seed, runner)
    with meter.bar("Fitting"), threadpool_limits(1):  # whose sums would differ by the cores
        for number, (name, model) in enumerate(models.items()):
            with meter.portion(number / len(models), (number + 1) / len(models)):
                fitted = fit_workspace(workspaces[name], model, Fitter(settings.method, toys))
            metrics.fit[name], fits[name] = fitted.entry, fitted.result
            metrics.warnings += dict.fromkeys(titled(name, item.text) for item in fitted.findings)
    return metrics, fits
