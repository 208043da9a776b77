"""Hand a run folder's contents to the report."""

from pathlib import Path
from typing import Any

from sigsift.inference.metrics import Metrics
from sigsift.runs import folder as files
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance
from sigsift.storage import objects


def significance_of(manifest: dict[str, Any]) -> Significance:
    """The formula that a run was judged by."""
    return Significance(
        manifest["regulariser"], manifest["identity"]["settings"]["background_uncertainty"]
    )


def scored_of(assessed: dict[str, Any]) -> Scored:
    """The events that a run's metrics were measured on."""
    labels, scores, weights = (assessed[key] for key in ("labels", "scores", "weights"))
    return Scored(labels, scores, weights, assessed["samples"], assessed.get("groups"))


def write_report(folder: files.RunFolder) -> Path:
    """Draw the report from nothing but the folder."""
    from sigsift.report.findings import Findings
    from sigsift.report.page import write_page

    manifest, metrics = folder.manifest(), folder.read_json(files.METRICS)
    assessed = objects.load(folder / files.ASSESSED)
    findings = Findings(
        name=folder.path.resolve().name,
        sentences=Metrics(**metrics | {"systematics": {}}).sentences(),
        metrics=metrics,
        manifest=manifest,
        events=scored_of(assessed),
        sample_names=assessed["sample_names"],
        cut=assessed["cut"],
        significance=significance_of(manifest),
        diagnostics=folder.diagnostics(),
    )
    return write_page(findings, folder.path)
