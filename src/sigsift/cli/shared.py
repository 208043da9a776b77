"""Options and output that several commands have in common."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from sigsift.workflow.run import Run

RunArgument = Annotated[
    Path, typer.Argument(metavar="RUN", help="A folder that train, assess or fit wrote.")
]
NewRun = Annotated[
    Path, typer.Option("-o", "--output", metavar="RUN", help="A new folder for the run.")
]
DataArgument = Annotated[
    str,
    typer.Argument(metavar="DATA", help="A file or glob, an analysis.toml, or the word higgsml."),
]
Json = Annotated[bool, typer.Option("--json", help="Put one JSON object on standard output.")]
Jobs = Annotated[int, typer.Option(help="Cores to use; -1 for all.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to work on.")
]
Resamples = Annotated[
    int | None, typer.Option(min=100, max=10_000_000, help="Bootstrap resamples.")
]


def show(as_json: bool, values: dict[str, Any], text: object) -> None:
    """Print a result, for a program or for a person."""
    typer.echo(json.dumps(values, allow_nan=False) if as_json else str(text))


def show_run(run: "Run", as_json: bool) -> None:
    """Print a run's result, and where its report is."""
    show(as_json, run.metrics.as_dict(), f"{run.metrics}\nReport: {run.path / 'report.html'}")


DRAWING = ("sigsift.report.page", "sigsift.workflow.presenting")  # what a helper imports meanwhile
