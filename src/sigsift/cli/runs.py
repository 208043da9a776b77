"""The commands that use a finished run."""

import logging
from pathlib import Path
from typing import Annotated

import typer

import sigsift
from sigsift.cli.options import Allow
from sigsift.cli.shared import DataArgument, Jobs, Json, Resamples, RunArgument, Scheduler, show
from sigsift.cli.training import parse_pairs
from sigsift.errors import InputError

logger = logging.getLogger(__name__)


def predict(
    run: RunArgument,
    data: DataArgument,
    output: Annotated[
        Path,
        typer.Option(
            "-o",
            "--output",
            metavar="OUT",
            help=".csv, .parquet or .root. With {stem}, {sample}, {folder} or {tree} in the path, "
            "one for each input.",
        ),
    ],
    weights: Annotated[
        bool, typer.Option("--weights", help="Add each event's normalised weight.")
    ] = False,
    variations: Annotated[
        bool, typer.Option("--variations", help="Repeat the columns under each systematic.")
    ] = False,
    kaggle: Annotated[bool, typer.Option("--kaggle", help="Write a HiggsML submission.")] = False,
    at: Annotated[
        list[str] | None,
        typer.Option(
            "--at",
            metavar="NAME=VALUE",
            help="Score a scan at this value; once for each parameter.",
        ),
    ] = None,
    hypothesis: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The signal to score; by default the first."),
    ] = None,
    allow: Allow = None,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Score events: one row for each input row, in order."""
    from sigsift.scoring.output_paths import as_glob
    from sigsift.workflow.run import Run

    pairs = at and ",".join(at).split(",")
    if len(values := parse_pairs(pairs, "--at", "mass=850") or {}) < len(pairs or ()):
        raise InputError("--at names a parameter twice. Run predict once for each value.")
    Run(run).write_predictions(
        data,
        output,
        weights=weights,
        variations=variations,
        kaggle=kaggle,
        at=values or None,
        hypothesis=hypothesis,
        allow=allow or (),
        jobs=jobs,
        scheduler=scheduler,
    )
    logger.info("Wrote %s.", as_glob(output))
    if as_json:
        show(as_json, {"output": str(output)}, "")


def evaluate(
    run: RunArgument,
    data: DataArgument,
    rescale: Annotated[
        bool, typer.Option(help="Scale each sample to its yield in the run.")
    ] = True,
    resamples: Resamples = None,
    allow: Allow = None,
    as_json: Json = False,
) -> None:
    """Judge a run on labelled events, at its frozen cut."""
    from sigsift.workflow.run import Run

    metrics = Run(run).evaluate(data, rescale=rescale, resamples=resamples, allow=allow or ())
    show(as_json, metrics.as_dict(), metrics)


def compare(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN RUN...", help="The first is the reference.")
    ],
    data: Annotated[
        str | None,
        typer.Option("--data", metavar="DATA", help="Compare on these events, at the frozen cuts."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="PAGE", help="Also write an HTML page.")
    ] = None,
    resamples: Resamples = None,
    as_json: Json = False,
) -> None:
    """Paired differences between runs on the same events, with intervals."""
    from sigsift.workflow.comparison import compare as compare_runs

    comparison = compare_runs(runs, data, resamples, output)
    show(as_json, comparison.as_dict(), comparison)


def export(
    run: RunArgument,
    to: Annotated[
        str,
        typer.Option(
            metavar="onnx|cpp|pyhf|histograms|hepdata",
            help="The model, the fit's templates, or its results.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="OUT", help="The file or folder to write.")
    ],
    bins: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="At most this many a channel; 1 counts above the cut. By default the fit's, or 10.",
        ),
    ] = None,
    uncertainties: Annotated[
        bool, typer.Option(help="Simulation statistics, systematics and floating normalisations.")
    ] = True,
    hypothesis: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of several signals; by default the first.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The C++ namespace; by default sigsift_model."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write the model as ONNX or C++, the templates for pyhf or Combine, or the results for HEPData."""
    result = sigsift.load(run).export(
        to, output, bins=bins, uncertainties=uncertainties, hypothesis=hypothesis, name=name
    )
    show(as_json, result, result["summary"])


def report(run: RunArgument, as_json: Json = False) -> None:
    """Rebuild a run's report.html from its folder alone."""
    path = sigsift.load(run).report()
    show(as_json, {"report": str(path)}, path)
