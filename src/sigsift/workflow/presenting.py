"""The present stage's report, from nothing but a run's folder. `exporting` has the rest."""

from pathlib import Path
from typing import TYPE_CHECKING

from sigsift.runs import contents, fit_folder
from sigsift.runs.folder import RunFolder
from sigsift.tasks import helpers

if TYPE_CHECKING:
    from sigsift.report.contents import Contents
    from sigsift.report.findings import Findings
    from sigsift.report.page import Picture


def write_report(folder: RunFolder, name: str) -> Path:
    """Write `report.html` of a run or a fit, with its figures and tables, under the title `name`."""
    pool, count = helpers.started()
    path, numbers = folder.path.absolute(), range(1, count + 1)
    shares = [pool.submit(_drawn, path, name, n, count + 1) for n in numbers] if pool else []
    from sigsift.report.page import write_page  # only now, so that the helpers draw meanwhile

    return write_page(contents_of(folder, name), folder.path, shares)


def _drawn(path: Path, name: str, share: int, shares: int) -> list["Picture"]:
    from sigsift.report.page import draw

    return draw(contents_of(RunFolder(path), name), share, shares)


def contents_of(folder: RunFolder, name: str) -> "Contents":
    """Return all that the report of a run or a fit holds."""
    from sigsift.assessment.fit_metrics import FitMetrics
    from sigsift.report.contents import of_fit, of_run
    from sigsift.report.fit_findings import FitFindings

    if not fit_folder.holds_a_fit(folder):
        return of_run(findings_of(folder, name))
    manifest, stored, fits = fit_folder.load(folder)
    metrics = FitMetrics(**stored)
    return of_fit(name, FitFindings.of_fit(metrics, fits, manifest), metrics, manifest)


def findings_of(folder: RunFolder, name: str) -> "Findings":
    """Load all that is shown of a run."""
    from sigsift.report.findings import Findings

    manifest = folder.manifest()
    return Findings(
        name=name,
        metrics=contents.metrics(folder),
        assessment=contents.assessment(folder),
        fits=contents.fits(folder),
        inspection=contents.inspection(folder),
        significance=manifest.significance,
        settings=manifest.settings,
        analysis=manifest.analysis,
        inputs=manifest.inputs,
        versions=manifest.versions,
        members_of=manifest.lineage.members_of if manifest.lineage else None,
        caveats=contents.caveats(folder),
    )
