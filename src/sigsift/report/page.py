"""Pages as single HTML files that need no network and run no script."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2

from sigsift.report import performance
from sigsift.report.findings import Findings
from sigsift.report.sections import sections
from sigsift.report.style import Header, Panel, amount, render, styled, titled
from sigsift.stats.cuts import curve_of
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance
from sigsift.storage.atomic import write_bytes

_TOYS = "Simulated toy events"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sigsift.report"), autoescape=True, undefined=jinja2.StrictUndefined,
    trim_blocks=True, lstrip_blocks=True,
)  # fmt: skip
_TEMPLATES.filters["figure"] = lambda value, form=",.5g": (
    "–" if value is None else format(value, form)
)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Nested settings under dotted keys, as TOML has them, without the empty ones."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif value not in (None, []):
            yield (
                prefix + key,
                ", ".join(map(str, value)) if isinstance(value, list) else str(value),
            )


_TEMPLATES.filters.update(flat=_flat, amount=amount)


def write_page(findings: Findings, folder: Path) -> Path:
    """Write `report.html`, and each figure as PNG and PDF under `figures`."""
    (folder / "figures").mkdir(exist_ok=True)
    with styled():
        plots = findings.analysis.plots
        header = Header(
            titled("", plots.experiment),
            titled("", plots.luminosity),
            _TOYS * findings.metrics.simulated,
        )
        drawn = _embedded(sections(findings), header, folder / "figures")
    sentences = replace(findings.metrics, systematics={}).sentences()  # those get a table
    return _write(
        folder / "report.html", "report.html", sections=drawn, sentences=sentences, **vars(findings)
    )


def write_comparison(
    path: Path, runs: Mapping[str, Scored], significance: Significance | None, **values: Any
) -> Path:
    """Write the page of `compare`."""
    with styled():
        figure = performance.roc_figure({name: events.roc() for name, events in runs.items()})
        panels = [Panel("roc", "ROC curves on the same events.", figure)]
        if significance is not None:
            figure = performance.curves_figure(
                {name: curve_of(events, significance) for name, events in runs.items()}
            )
            panels.append(
                Panel(
                    "ams", "AMS curves, raw and smoothed, where enough background remains.", figure
                )
            )
        drawn = _embedded({"Curves": panels}, Header(note=_TOYS * bool(values["simulated"])))
    return _write(path, "comparison.html", sections=drawn, **values)


def _embedded(
    figures: Mapping[str, Iterable[Panel]], header: Header, folder: Path | None = None
) -> dict[str, list[dict[str, str]]]:
    """The sections that have figures, each picture as text; saved in `folder` too, if given."""
    drawn: dict[str, list[dict[str, str]]] = {}
    for section, panels in figures.items():
        for panel in panels:
            files = render(panel.figure, ["png"] if folder is None else ["png", "pdf"], header)
            if folder is not None:
                for kind, content in files.items():
                    write_bytes(folder / f"{panel.name}.{kind}", content)
            entry = {
                "name": panel.name,
                "caption": panel.caption,
                "png": base64.b64encode(files["png"]).decode(),
            }
            drawn.setdefault(section, []).append(entry)
    return drawn


def _write(path: Path, template: str, **values: Any) -> Path:
    write_bytes(path, _TEMPLATES.get_template(template).render(values).encode())
    return path
