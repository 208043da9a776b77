"""What a report holds, in the order in which its reader needs it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sigsift.assessment.fit_result import FittedChannel
from sigsift.assessment.fit_sentences import fit_sentences
from sigsift.assessment.metrics import SIMULATED
from sigsift.assessment.result_tables import ResultTable
from sigsift.assessment.scan import headline_of_scan
from sigsift.report import run_tables
from sigsift.report.findings import Findings
from sigsift.report.fit import fit_sections
from sigsift.report.fit_findings import MOST_DRAWN, FitFindings, file_stem
from sigsift.report.sections import sections
from sigsift.report.style import Header, Panel, titled

if TYPE_CHECKING:
    from sigsift.assessment.fit_metrics import FitMetrics

TOYS = "Simulated toy events"
_HEADINGS = {  # of each table, by how its name starts
    "results": "The signal strength",
    "strengths": "The signal strength",
    "channel-strengths": "The signal strength",
    "breakdown": "The signal strength",
    "free-factors": "The signal strength",
    "yields": "Channels and yields",
    "closure": "Channels and yields",
    "nuisances": "Nuisance parameters",
    "correlations": "Nuisance parameters",
    "shared": "Nuisance parameters",
    "samples": "The classifier",
    "systematics": "The classifier",
    "experts": "The Federation",
    "router": "The Federation",
}


@dataclass(frozen=True)
class Contents:
    """One report.

    Attributes
    ----------
    banners, lead
        What must be known before the result, and the result in words.
    main_figures
        The first of these that exists stands at the top.
    panels
        Makes the figures by heading, each when it is asked for.
    tables, shown_tables
        All that are written to files, and the names of those that the page shows too.
    paragraphs, notes
        By heading, the sentences before its figures, and the details that are folded away.
    """

    title: str
    header: Header
    banners: list[str]
    lead: list[str]
    warnings: list[str]
    hypotheses: list[str]
    main_figures: list[str]
    panels: Callable[[], dict[str, Iterator[Panel]]]
    tables: list[ResultTable]
    shown_tables: set[str]
    reproduction: dict[str, Mapping[str, Any]]
    paragraphs: dict[str, list[str]] = field(default_factory=dict)
    notes: dict[str, list[str]] = field(default_factory=dict)

    def tables_under(self, heading: str) -> list[ResultTable]:
        """Return the tables that the page shows under a heading."""
        starts = tuple(start for start, title in _HEADINGS.items() if title == heading)
        return [t for t in self.tables if t.name in self.shown_tables and t.name.startswith(starts)]


def of_fit(
    title: str, findings: FitFindings, metrics: "FitMetrics", manifest: Mapping[str, Any]
) -> Contents:
    """Return the report of `sigsift fit`."""
    analyses = {f"Analysis {n}": analysis for n, analysis in enumerate(manifest["analyses"], 1)}
    return Contents(
        title=title,
        header=_header(findings),
        banners=[SIMULATED] * findings.simulated,
        lead=_lead(findings),
        warnings=metrics.warnings,
        hypotheses=list(findings.entries),
        main_figures=_main_figures(findings),
        panels=lambda: fit_sections(findings),
        tables=list(findings.tables()),
        shown_tables={table.name for table in findings.tables(findings.drawn)},
        reproduction={
            "Options": manifest["options"],
            **analyses,
            "Inputs, with their SHA-256": manifest["inputs"],
            "Versions": manifest["versions"],
        },
        paragraphs=_of_drawn(findings),
        notes=_notes(findings),
    )


def of_run(findings: Findings) -> Contents:
    """Return the report of a run. The single cut leads only if it has no fit."""
    fit, metrics, analysis = findings.fit, findings.metrics, findings.analysis
    of_classifier, own_tables = metrics.classifier_sentences(), list(run_tables.tables_of(findings))
    lead = _lead(fit) if fit.entries else of_classifier
    paragraphs = _of_drawn(fit) | {"The classifier": of_classifier if fit.entries else []}
    if analysis.data_samples:
        lead = [*lead, run_tables.blindness(findings)]
    if findings.members_of:
        paragraphs["To reproduce this"] = [
            f"It holds the members of the run {findings.members_of}, assessed anew. The figures of "
            "overtraining, learning and inputs are of that training."
        ]
    return Contents(
        title=f"{findings.name} · {findings.settings.model}",
        header=_header(fit),
        banners=[*findings.caveats, *[SIMULATED] * metrics.simulated],
        lead=lead,
        warnings=metrics.warnings,
        hypotheses=list(metrics.cuts),
        main_figures=[*_main_figures(fit), "ams", "roc"],
        panels=lambda: fit_sections(fit) | sections(findings),
        tables=[*fit.tables(), *own_tables],
        shown_tables={table.name for table in (*fit.tables(fit.drawn), *own_tables)},
        reproduction={
            "Settings": findings.settings.model_dump(mode="json"),
            "Analysis": analysis.model_dump(mode="json", exclude_defaults=True),
            "Inputs, with their SHA-256": findings.inputs,
            "Versions": findings.versions,
        },
        paragraphs=paragraphs,
        notes=_notes(fit),
    )


def _header(findings: FitFindings) -> Header:
    experiment, luminosity = (
        titled("", text) for text in (findings.plots.experiment, findings.plots.luminosity)
    )
    return Header(experiment, luminosity, TOYS if findings.simulated else "")


def _lead(findings: FitFindings) -> list[str]:
    """Many hypotheses have a table in place of their sentences."""
    of_scan = list(headline_of_scan(findings.scan)) if findings.scan else []
    if len(findings.entries) > (1 if of_scan else 3):
        return of_scan or [
            f"There are {len(findings.entries)} hypotheses. The first table has their results."
        ]
    return [*of_scan, *fit_sentences(dict(findings.entries))]


def _main_figures(findings: FitFindings) -> list[str]:
    """The limit of a scan, or else the most sensitive channel after the fit."""
    if not findings.entries:
        return []
    name = findings.drawn[0]
    result, ending = findings.results[name], findings.of_hypothesis(name)[0]
    channels = {file_stem(key): channel for key, channel in result.channels.items()}
    channels |= {file_stem(key, "all-eras"): channel for key, channel in result.summed.items()}
    best = sorted(channels, key=lambda stem: _sensitivity(channels[stem]))[-1:]
    of_channel = [file_stem(stage, stem) for stem in best for stage in ("postfit", "prefit")]
    of_hypothesis = ["contours", *of_channel, "summary-postfit", "summary-prefit"]
    return ["exclusion", "limit", "limit-1", *(stem + ending for stem in of_hypothesis)]


def _sensitivity(channel: FittedChannel) -> float:
    """Return Σ s² / (s + b) over the bins of a channel that the fit uses."""
    sums = channel.prefit.sums
    signal, total = sums[channel.template.is_signal].sum(axis=0), sums.sum(axis=0)
    return 0.0 if channel.is_validation else float((signal**2 / total.clip(1e-9)).sum())


def _of_drawn(findings: FitFindings) -> dict[str, list[str]]:
    if len(findings.entries) <= MOST_DRAWN:
        return {}
    said = (
        f"The figures are of {', '.join(findings.drawn)}. The folder `results` has the tables of every "
        "hypothesis."
    )
    return {"The signal strength": [said]}


def _notes(findings: FitFindings) -> dict[str, list[str]]:
    notes = [
        findings.of_hypothesis(name)[1] + note
        for name in findings.drawn
        for note in findings.entries[name]["notes"]
    ]
    return {"Nuisance parameters": notes}
