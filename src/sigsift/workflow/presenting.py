"""The present stage's report, from nothing but a run's folder. `exporting` has the rest."""

from pathlib import Path

from sigsift.runs import contents
from sigsift.runs.folder import RunFolder


def write_report(folder: RunFolder, name: str) -> Path:
    """Draw `report.html` and its figures, under the title `name`."""
    from sigsift.report.findings import Findings
    from sigsift.report.page import write_page

    manifest = folder.manifest()
    findings = Findings(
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
    )
    return write_page(findings, folder.path)
