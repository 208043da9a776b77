"""The command that fits without a classifier."""

from pathlib import Path
from typing import Annotated

import typer

import sigsift
from sigsift.cli.options import Allow, Inject
from sigsift.cli.shared import DRAWING, Jobs, Json, Scheduler, show
from sigsift.tasks import helpers


def fit(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...",
            help="An analysis.toml, a run or a pyhf workspace. Several are combined.",
        ),
    ],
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
        str | None,
        typer.Option(metavar="auto|asymptotic|toys", help="auto uses toys where events are few."),
    ] = None,
    toys: Annotated[
        int | None, typer.Option(help="Pseudo-experiments for each result; by default 5,000.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Decides the toys.")] = 0,
    unblind: Annotated[
        bool,
        typer.Option("--unblind", help="Fit an analysis's collision data in the signal region."),
    ] = False,
    inject: Inject = None,
    allow: Allow = None,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Fit analyses, runs or workspaces: the significance, limit, interval, pulls and impacts."""
    options = {name: value for name, value in locals().items() if name != "as_json"}
    with helpers.starting(DRAWING, jobs):
        result = sigsift.fit(**options)
    show(as_json, result.metrics.as_dict(), f"{result}\nReport: {output / 'report.html'}")
