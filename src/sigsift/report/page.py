"""Pages as single HTML files that need no network and run no script."""

import base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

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


class Picture(NamedTuple):
    place: int
    section: str
    name: str
    caption: str
    files: dict[str, bytes]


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


def write_page(
    findings: Findings, folder: Path, shares: Sequence[Future[list[Picture]]] = ()
) -> Path:
    """Write `report.html`, and each figure as PNG and PDF under `figures`.

    Other processes may be drawing all `shares` of the figures but the first.
    """
    (folder / "figures").mkdir(exist_ok=True)
    pictures = draw(findings, 0, len(shares) + 1)
    for number, share in enumerate(shares, 1):
        try:
            pictures += share.result()
        except BrokenExecutor:  # killed, as for want of memory
            pictures += draw(findings, number, len(shares) + 1)
    drawn = embedded(sorted(pictures), folder / "figures")
    sentences = replace(findings.metrics, systematics={}).sentences()  # those get a table
    return write_template(
        folder / "report.html", "report.html", sections=drawn, sentences=sentences, **vars(findings)
    )


def draw(findings: Findings, share: int, shares: int) -> list[Picture]:
    """Every so-manyth figure. Making all costs little beside rendering them."""
    with styled():
        plots = findings.analysis.plots
        header = Header(
            titled("", plots.experiment),
            titled("", plots.luminosity),
            _TOYS if findings.metrics.simulated else "",
        )
        panels = ((title, panel) for title, own in sections(findings).items() for panel in own)
        return [
            Picture(
                place,
                title,
                panel.name,
                panel.caption,
                render(panel.figure, ["png", "pdf"], header),
            )
            for place, (title, panel) in islice(enumerate(panels), share, None, shares)
        ]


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
        header = Header(note=_TOYS if values["simulated"] else "")
        drawn = embedded(
            Picture(0, "Curves", own.name, own.caption, render(own.figure, ["png"], header))
            for own in panels
        )
    return write_template(path, "comparison.html", sections=drawn, **values)


def embedded(
    pictures: Iterable[Picture], folder: Path | None = None
) -> dict[str, list[dict[str, str]]]:
    """The sections that have figures, each picture as text; saved in `folder` too, if given."""
    drawn: dict[str, list[dict[str, str]]] = {}
    for _, section, name, caption, files in pictures:
        if folder is not None:
            for kind, content in files.items():
                write_bytes(folder / f"{name}.{kind}", content)
        png = base64.b64encode(files["png"]).decode()
        drawn.setdefault(section, []).append({"name": name, "caption": caption, "png": png})
    return drawn


def write_template(path: Path, template: str, **values: Any) -> Path:
    """Fill in one of the pages' templates, and write it to `path`."""
    write_bytes(path, _TEMPLATES.get_template(template).render(values).encode())
    return path
