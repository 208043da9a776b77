"""What `fit` returns, and `load` gives for its folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sigsift.analysis.toml_file import is_analysis_file
from sigsift.assessment.fit_metrics import FitMetrics
from sigsift.assessment.fit_result import FitResult
from sigsift.errors import InputError, check_choice
from sigsift.report.fit_findings import FitFindings
from sigsift.runs import fit_folder
from sigsift.runs.folder import RunFolder, check_not_of_a_run
from sigsift.storage.atomic import check_target
from sigsift.tables.identity import identify
from sigsift.workflow.presenting import write_report
from sigsift.workflow.viewing import Viewing

if TYPE_CHECKING:
    from sigsift.report.contents import Contents


@dataclass(frozen=True, repr=False)
class WorkspaceFit(Viewing):
    """A fit without a classifier. `sigsift.fit` returns one, and so does `load` for its folder.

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
        return write_report(RunFolder(self.path), self.path.resolve().name)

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
        """Write one hypothesis's workspace as "pyhf" or "histograms", or all results as "hepdata".

        The arguments are those of a run's `export`, of which `bins` and `name` don't apply.
        """
        from sigsift.workflow import exporting
        from sigsift.workflow.hepdata import export_hepdata
        from sigsift.workflow.workspaces import fitted_workspace

        check_choice("The format of a fit", to, ("pyhf", "histograms", "hepdata"))
        if bins is not None or name is not None:
            raise InputError("A workspace keeps its bins and has no C++ name. Drop that option.")
        if to == "hepdata" and not uncertainties:
            raise InputError("HEPData takes the fit as it was made. Drop --no-uncertainties.")
        output, simulated = Path(output), self.metrics.simulated
        if to == "hepdata":
            return export_hepdata(self._fit_findings(), output, hypothesis, [])
        hypothesis = next(iter(self._fits)) if hypothesis is None else hypothesis
        check_choice("The hypothesis", hypothesis, self._fits)
        for path in exporting.histogram_paths(output) if to == "histograms" else [output]:
            check_target(path if path.parent.is_dir() else output)
            check_not_of_a_run(path)
            if path.is_file() and (
                is_analysis_file(path) or identify(path) in self.manifest["inputs"].values()
            ):
                raise InputError(f"{path} is an input, and would be lost. Choose another name.")
        entry = self.metrics.fit[hypothesis]
        found = fitted_workspace(self._fits[hypothesis], entry, uncertainties)
        write = exporting.export_pyhf if to == "pyhf" else exporting.export_histograms
        return write(found, output, simulated)

    def _contents(self) -> "Contents":
        from sigsift.report.contents import of_fit

        title = self.path.resolve().name if self.path else "Fit"
        return of_fit(title, self._fit_findings(), self.metrics, self.manifest)

    def _fit_findings(self) -> FitFindings:
        return FitFindings.of_fit(self.metrics, self._fits, self.manifest)
