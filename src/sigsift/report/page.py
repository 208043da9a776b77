"""The report as one HTML file that needs no network and runs no script."""

import base64
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2

from sigsift.report.findings import Findings
from sigsift.report.sections import Panel, panels
from sigsift.report.style import render, styled
from sigsift.storage.atomic import write_bytes

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sigsift.report"), autoescape=True, undefined=jinja2.StrictUndefined,
    trim_blocks=True, lstrip_blocks=True,
)  # fmt: skip
_TEMPLATES.filters["figure"] = lambda value, form=",.5g": (
    "–" if value is None else format(value, form)
)


def write_page(findings: Findings, folder: Path) -> Path:
    """Write `report.html`, and each figure as PNG and PDF under `figures`."""
    (folder / "figures").mkdir(exist_ok=True)
    with styled():
        sections = embedded(panels(findings), findings.metrics["simulated"], folder / "figures")
    return write_html(folder / "report.html", "report.html", sections=sections, **vars(findings))


def embedded(
    figures: Iterable[Panel], simulated: bool, folder: Path | None = None
) -> dict[str, list[dict[str, str]]]:
    """The panels by section, each with its picture as text; saved in `folder` too, if given."""
    sections: dict[str, list[dict[str, str]]] = {}
    note = "Simulated toy events" if simulated else ""
    for panel in figures:
        picture = render(panel.figure, "png", note)
        if folder is not None:
            write_bytes(folder / f"{panel.name}.png", picture)
            write_bytes(folder / f"{panel.name}.pdf", render(panel.figure, "pdf", note))
        entry = {
            "name": panel.name,
            "caption": panel.caption,
            "png": base64.b64encode(picture).decode(),
        }
        sections.setdefault(panel.section, []).append(entry)
    return sections


def write_html(path: Path, template: str, **values: Any) -> Path:
    """Fill a template, with every value escaped."""
    write_bytes(path, _TEMPLATES.get_template(template).render(values).encode())
    return path
