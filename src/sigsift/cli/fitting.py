"""The command that fits a workspace."""

from pathlib import Path
from typing import Annotated

import typer

import sigsift
from sigsift.cli.shared import Jobs, Json, Scheduler, show


def fit(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT", help="A pyhf workspace in JSON.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="OUT", help="A new folder for the results.")
    ],
    patch: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="A JSON patch, a quoted glob of them, or a patch set; repeatable. "
            "Each patch is a hypothesis.",
        ),
    ] = None,
    method: Annotated[
        str,
        typer.Option(metavar="auto|asymptotic|toys", help="auto uses toys where events are few."),
    ] = "auto",
    toys: Annotated[
        int | None, typer.Option(help="Pseudo-experiments for each result; by default 5,000.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Decides the toys.")] = 0,
    unblind: Annotated[
        bool,
        typer.Option("--unblind", help="A workspace's observations are fitted without it too."),
    ] = False,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Fit a pyhf workspace: its significance, limit, interval, pulls and impacts."""
    options = {name: value for name, value in locals().items() if name != "as_json"}
    result = sigsift.fit(**options)
    show(as_json, result.metrics.as_dict(), f"{result}\nReport: {output / 'report.html'}")
