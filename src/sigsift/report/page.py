"""Pages as single HTML files that need no network and run no script."""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from sigsift.report import performance
from sigsift.report.contents import TOYS, Contents
from sigsift.report.style import Header, Panel, render, styled
from sigsift.report.table_files import as_csv, as_latex, shown
from sigsift.report.warnings import grouped
from sigsift.stats.cuts import curve_of
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance
from sigsift.storage.atomic import write_bytes

FIGURES, RESULTS = "figures", "results"  # the folders beside the page
_SHOWN_FIGURES = 12  # of a section; its others are folded away
_NUMBERED = re.compile(r"(pre|post)fit-\d*(-of-\d+)?")  # as a channel named "2" would give
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sigsift.report"), autoescape=True, undefined=jinja2.StrictUndefined,
    trim_blocks=True, lstrip_blocks=True,
)  # fmt: skip
_TEMPLATES.filters["figure"] = lambda value, form=",.5g": (
    "–" if value is None else format(value, form)
)


class Picture(NamedTuple):
    """A drawn figure. `place` is its position in the page, and `files` has its bytes by format."""

    place: int
    section: str
    name: str
    caption: str
    files: dict[str, bytes]
    number: str | None = None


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


_TEMPLATES.filters.update(flat=_flat, shown=shown)


def write_page(
    contents: Contents, folder: Path, shares: Sequence[Future[list[Picture]]] = ()
) -> Path:
    """Write `report.html`, each figure as PNG and PDF, and each table as CSV and LaTeX.

    Other processes may be drawing all `shares` of the figures but the first.
    """
    for name in (FIGURES, RESULTS):
        (folder / name).mkdir(exist_ok=True)
    for table in contents.tables:
        write_bytes(folder / RESULTS / f"{table.name}.csv", as_csv(table).encode())
        write_bytes(folder / RESULTS / f"{table.name}.tex", as_latex(table).encode())
    pictures = draw(contents, 0, len(shares) + 1)
    for number, share in enumerate(shares, 1):
        try:
            pictures += share.result()
        except BrokenExecutor:  # killed, as for want of memory
            pictures += draw(contents, number, len(shares) + 1)
    drawn = embedded(sorted(pictures), folder / FIGURES)
    by_name = {figure["name"]: figure for figures in drawn.values() for figure in figures}
    main = next((by_name[name] for name in contents.main_figures if name in by_name), None)
    sections = {
        heading: [figure for figure in drawn.get(heading, []) if figure is not main]
        for heading in contents.panels()
    }
    return write_template(
        folder / "report.html",
        "report.html",
        contents=contents,
        main=main,
        sections={
            key: figures
            for key, figures in sections.items()
            if figures or contents.tables_under(key)
        },
        warnings=[
            (first, others) for first, *others in grouped(contents.warnings, contents.hypotheses)
        ],
        shown=_SHOWN_FIGURES,
    )


def summary_html(contents: Contents) -> str:
    """Return the result in words, the warnings and the first table, for a notebook."""
    warnings = grouped(contents.warnings, contents.hypotheses)
    return _TEMPLATES.get_template("summary.html").render(contents=contents, warnings=warnings)


def draw(contents: Contents, share: int, shares: int) -> list[Picture]:
    """Render every so-manyth figure. Making all costs little beside rendering them."""
    with styled():
        return [
            Picture(
                place=place,
                section=heading,
                name=panel.name,
                caption=panel.caption,
                files=render(panel.figure, ["png", "pdf"], contents.header),
                number=panel.number,
            )
            for place, (heading, panel) in islice(enumerate(_panels(contents)), share, None, shares)
        ]


def finished_figures(contents: Contents) -> Iterator[tuple[str, Figure]]:
    """Yield each figure with its header, under its name. Matplotlib's settings are the caller's meanwhile."""
    panels = _panels(contents)
    while True:
        with styled():
            if (found := next(panels, None)) is None:
                return
            render(found[1].figure, [], contents.header)
        yield found[1].name, found[1].figure


def _panels(contents: Contents) -> Iterator[tuple[str, Panel]]:
    """Yield each figure with its heading. Names that give one stem are told apart by a number."""
    counts = Counter[str]()
    for heading, panels in contents.panels().items():
        for panel in panels:
            counts[panel.name.casefold()] += 1
            is_taken = counts[panel.name.casefold()] > 1
            is_numbered = panel.name != panel.number and _NUMBERED.fullmatch(panel.name)
            ending = f"-named-{counts[panel.name.casefold()]}" if is_taken or is_numbered else ""
            yield heading, panel._replace(name=panel.name + ending)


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
        header = Header(note=TOYS if values["simulated"] else "")
        drawn = embedded(
            Picture(0, "Curves", panel.name, panel.caption, render(panel.figure, ["png"], header))
            for panel in panels
        )
    return write_template(path, "comparison.html", sections=drawn, **values)


def embedded(
    pictures: Iterable[Picture], folder: Path | None = None
) -> dict[str, list[dict[str, str]]]:
    """Return the sections that have figures, each picture as text; saved in `folder` too, if given."""
    drawn: dict[str, list[dict[str, str]]] = {}
    for _, section, name, caption, files, number in pictures:
        for stem, (kind, content) in product({name, number or name}, files.items()):
            if folder is not None:
                write_bytes(folder / f"{stem}.{kind}", content)
        png = base64.b64encode(files["png"]).decode()
        drawn.setdefault(section, []).append({"name": name, "caption": caption, "png": png})
    return drawn


def write_template(path: Path, template: str, **values: Any) -> Path:
    """Fill in one of the pages' templates, and write it to `path`."""
    write_bytes(path, _TEMPLATES.get_template(template).render(values).encode())
    return path
