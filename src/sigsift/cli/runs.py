"""The commands that use a finished run."""

import logging
from pathlib import Path
from typing import Annotated

import typer

import sigsift
from sigsift.cli.shared import DataArgument, Jobs, Json, Resamples, RunArgument, show

logger = logging.getLogger(__name__)


def predict(
    run: RunArgument,
    data: DataArgument,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="OUT", help=".csv or .parquet.")
    ],
    kaggle: Annotated[bool, typer.Option("--kaggle", help="Write a HiggsML submission.")] = False,
    jobs: Jobs = -1,
    as_json: Json = False,
) -> None:
    """Score events: one row for each input row, in order."""
    sigsift.load(run).write_predictions(data, output, kaggle=kaggle, jobs=jobs or -1)
    logger.info("Wrote %s.", output)
    if as_json:
        show(as_json, {"output": str(output)}, "")


def evaluate(
    run: RunArgument,
    data: DataArgument,
    rescale: Annotated[
        bool, typer.Option(help="Scale each sample to its yield in the run.")
    ] = True,
    resamples: Resamples = None,
    as_json: Json = False,
) -> None:
    """Judge a run on labelled events, at its frozen cut."""
    metrics = sigsift.load(run).evaluate(data, rescale=rescale, resamples=resamples)
    show(as_json, metrics.as_dict(), metrics)


def compare(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN RUN...", help="The first is the reference.")
    ],
    data: Annotated[
        str | None,
        typer.Option("--data", metavar="DATA", help="Compare on these events, at the frozen cuts."),
    ] = None,
    resamples: Resamples = None,
    as_json: Json = False,
) -> None:
    """Paired differences between runs on the same events, with intervals."""
    from sigsift.workflow.comparison import compare as compare_runs

    comparison = compare_runs(runs, data, resamples)
    show(as_json, comparison.as_dict(), comparison)


def report(run: RunArgument, as_json: Json = False) -> None:
    """Rebuild a run's report.html from its folder alone."""
    path = sigsift.load(run).report()
    show(as_json, {"report": str(path)}, path)
