"""The present stage's report, from nothing but a run's folder. `exporting` has the rest."""

from pathlib import Path
from typing import TYPE_CHECKING

from sigsift.runs import contents
from sigsift.runs.folder import RunFolder
from sigsift.tasks import helpers

if TYPE_CHECKING:
    from sigsift.report.findings import Findings
    from sigsift.report.page import Picture


def write_report(folder: RunFolder, name: str) -> Path:
    """Draw `report.html` and its figures, under the title `name`."""
    pool, count = helpers.started()
    path, numbers = folder.path.absolute(), range(1, count + 1)
    shares = [pool.submit(_drawn, path, name, n, count + 1) for n in numbers] if pool else []
    from sigsift.report.page import write_page  # only now, so that the helpers draw meanwhile

    return write_page(_findings(folder, name), folder.path, shares)


def _drawn(path: Path, name: str, share: int, shares: int) -> list["Picture"]:
    from sigsift.report.page import draw

    return draw(_findings(RunFolder(path), name), share, shares)


def _findings(folder: RunFolder, name: str) -> "Findings":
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
