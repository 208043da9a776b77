"""The commands that make a run or lead up to one, and the studies."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

import sigsift
from sigsift.cli import options as given
from sigsift.cli.options import MODEL, WORK, option
from sigsift.cli.shared import (
    DRAWING,
    DataArgument,
    Jobs,
    Json,
    NewRun,
    RunArgument,
    show,
    show_run,
)
from sigsift.errors import InputError
from sigsift.tasks import helpers

logger = logging.getLogger(__name__)


def train(
    data: DataArgument,
    output: NewRun,
    model: Annotated[
        str | None,
        option(
            MODEL,
            "auto (the default), pairs, melis, federation, per-category, xgboost or mlp.",
            metavar="NAME",
        ),
    ] = None,
    parameters: Annotated[
        list[str] | None,
        option(MODEL, "A model's parameter, such as epochs=30.", "--set", metavar="KEY=VALUE"),
    ] = None,
    folds: Annotated[int | None, option(MODEL, "By default 5, and 2 for melis.")] = None,
    repeats: Annotated[int | None, option(MODEL, "By default 1, and 10 for melis.")] = None,
    split: Annotated[
        str | None, option(MODEL, "stratified (HiggsML's default) or event-id.", metavar="NAME")
    ] = None,
    seed: Annotated[int | None, option(MODEL, "By default 0.")] = None,
    decorrelate: Annotated[
        str | None, option(MODEL, "Keep the background's shape in this.", metavar="EXPR")
    ] = None,
    cut: given.Cut = None,
    validation: given.Validation = None,
    background_uncertainty: given.BackgroundUncertainty = None,
    resamples: given.Resamples = None,
    sculpt: given.Sculpt = None,
    fit: given.Fit = None,
    unblind: given.Unblind = False,
    label: given.Label = None,
    signal: given.Signal = None,
    weight: given.Weight = None,
    id: given.Id = None,
    features: given.Features = None,
    ignore: given.Ignore = None,
    missing: given.Missing = None,
    select: given.Select = None,
    yields: given.Yields = None,
    allow: given.Allow = None,
    jobs: given.Jobs = -1,
    device: Annotated[str | None, option(WORK, "cpu (the default) or gpu.", metavar="NAME")] = None,
    scheduler: given.Scheduler = None,
    shard: Annotated[
        str | None, option(WORK, "Train this share of the members.", metavar="I/N")
    ] = None,
    stream: Annotated[
        bool | None, option(WORK, "A Federation on events kept on disk.", "--stream")
    ] = None,
    resume: Annotated[
        bool, option(WORK, "Train only what the run still lacks.", "--resume")
    ] = False,
    as_json: Json = False,
) -> None:
    """Train a model, choose its cut, and write a run folder with a report."""
    options: dict[str, Any] = {name: value for name, value in locals().items() if name != "as_json"}
    options["parameters"] = parse_pairs(parameters)
    with helpers.starting(DRAWING, 1 if shard else jobs):
        run = sigsift.train(**options)
    if run:
        show_run(run, as_json)
    else:
        text = f"Shard {shard} is done. When all are, repeat the command with --resume in place of --shard."
        show(as_json, {"shard": shard, "run": str(output)}, text)


def check(
    data: DataArgument,
    label: given.Label = None,
    signal: given.Signal = None,
    weight: given.Weight = None,
    id: given.Id = None,
    features: given.Features = None,
    ignore: given.Ignore = None,
    missing: given.Missing = None,
    select: given.Select = None,
    yields: given.Yields = None,
    allow: given.Allow = None,
    validation: given.Validation = None,
    jobs: given.Jobs = -1,
    as_json: Json = False,
) -> None:
    """Show yields by sample and region, the cut flow and every warning. It trains nothing."""
    options: dict[str, Any] = {name: value for name, value in locals().items() if name != "as_json"}
    from sigsift.workflow.checking import check as check_events

    overview = check_events(**options)
    for warning in overview.warnings:
        logger.warning("%s", warning)
    show(as_json, overview.as_dict(), overview)


def assess(
    run: RunArgument,
    output: NewRun,
    data: Annotated[
        str | None,
        typer.Argument(metavar="[DATA]", help="A changed analysis.toml; by default the run's own."),
    ] = None,
    cut: given.Cut = None,
    validation: given.Validation = None,
    background_uncertainty: given.BackgroundUncertainty = None,
    resamples: given.Resamples = None,
    sculpt: given.Sculpt = None,
    fit: given.Fit = None,
    unblind: given.Unblind = False,
    inject: given.Inject = None,
    allow: given.Allow = None,
    jobs: given.Jobs = -1,
    scheduler: given.Scheduler = None,
    as_json: Json = False,
) -> None:
    """Judge a run's members anew, with other regions, systematics or cut, or unblind them."""
    options = {name: value for name, value in locals().items() if name not in ("run", "as_json")}
    with helpers.starting(DRAWING, jobs):
        from sigsift.workflow.run import Run

        show_run(Run(run).assess(**options), as_json)


def parse_pairs(
    pairs: list[str] | None, flag: str = "--set", example: str = "epochs=30"
) -> dict[str, Any] | None:
    """`KEY=VALUE` options as a mapping."""
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(f"{flag} takes KEY=VALUE, such as {example}, but got {pair!r}.")
    return (
        {k.strip(): v.strip() for k, _, v in (pair.partition("=") for pair in pairs)}
        if pairs
        else None
    )


def demo(
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="RUN", help="By default sigsift-demo.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run a small search on toy events, up to its limit and report: offline, in about a minute."""
    from sigsift.workflow.demo import demo as run_demo

    show_run(run_demo(output), as_json)


def study(
    name: Annotated[
        str,
        typer.Argument(
            help="bag-size, out-of-bag, feature-histograms, features, regularisation, data-size, "
            "activations, mnist, leaderboard or federation."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="DIR", help="A study goes on where it stopped."),
    ],
    data: Annotated[
        str | None,
        typer.Option(
            "--data",
            metavar="DATA",
            help="HiggsML events, by default higgsml; for mnist, the digits.",
        ),
    ] = None,
    budget: Annotated[str, typer.Option(metavar="NAME", help="tiny, small or paper.")] = "small",
    parameters: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="The budget's events, epochs, repeats or width."
        ),
    ] = None,
    mnist: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="federation: digits for the paper's Figure 2."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Decides all of training.")] = 0,
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu or gpu.")] = "cpu",
    jobs: Jobs = -1,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what it would cost.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run one of the papers' experiments, and write its figure, table and settings."""
    from sigsift.studies.plans import Setup
    from sigsift.studies.running import chosen_budget, run_study

    setup = Setup(
        data, chosen_budget(budget, parse_pairs(parameters) or {}), seed, device, jobs, mnist
    )
    result = run_study(name, setup, output, dry_run)
    show(as_json, result, result["summary"])
