"""The commands that train."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sigsift.cli.shared import DataArgument, Jobs, Json, Resamples, Scheduler, show, show_run
from sigsift.errors import InputError


def _option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )


_MODEL, _CUT, _WORK, _EVENTS = (
    "The model",
    "The cut",
    "Where it runs",
    "Events other than HiggsML's",
)


def train(
    data: DataArgument,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="RUN", help="A new folder for the run.")
    ],
    model: Annotated[
        str | None,
        _option(
            _MODEL,
            "auto (the default), melis, federation, per-category, xgboost or mlp.",
            metavar="NAME",
        ),
    ] = None,
    parameters: Annotated[
        list[str] | None,
        _option(_MODEL, "A model's parameter, such as epochs=30.", "--set", metavar="KEY=VALUE"),
    ] = None,
    folds: Annotated[int | None, _option(_MODEL, "By default 5, and 2 for melis.")] = None,
    repeats: Annotated[int | None, _option(_MODEL, "By default 1, and 10 for melis.")] = None,
    split: Annotated[
        str | None, _option(_MODEL, "stratified (HiggsML's default) or event-id.", metavar="NAME")
    ] = None,
    seed: Annotated[int | None, _option(_MODEL, "By default 0.")] = None,
    cut: Annotated[
        str | None, _option(_CUT, "smoothed (the default) or peak.", metavar="RULE")
    ] = None,
    validation: Annotated[
        str | None, _option(_CUT, "Choose the cut on these events.", metavar="DATA")
    ] = None,
    background_uncertainty: Annotated[
        float | None, _option(_CUT, "0.1 for 10%.", metavar="SHARE")
    ] = None,
    resamples: Resamples = None,
    sculpt: Annotated[
        str | None, _option(_CUT, "Show how the cut shapes this.", metavar="EXPR")
    ] = None,
    unblind: Annotated[
        bool, _option(_CUT, "Show collision data in the signal region.", "--unblind")
    ] = False,
    label: Annotated[
        str | None, _option(_EVENTS, "The column with the class.", metavar="COLUMN")
    ] = None,
    signal: Annotated[
        str | None, _option(_EVENTS, "The label's value for signal.", metavar="VALUE")
    ] = None,
    weight: Annotated[str | None, _option(_EVENTS, "Each event's weight.", metavar="EXPR")] = None,
    id: Annotated[
        list[str] | None, _option(_EVENTS, "The event's id; repeatable.", metavar="COLUMN")
    ] = None,
    features: Annotated[
        list[str] | None, _option(_EVENTS, "A feature; repeatable.", "--feature", metavar="EXPR")
    ] = None,
    ignore: Annotated[
        list[str] | None, _option(_EVENTS, "Not a feature; repeatable.", metavar="COLUMN")
    ] = None,
    missing: Annotated[
        float | None, _option(_EVENTS, "The value for undefined.", metavar="VALUE")
    ] = None,
    select: Annotated[str | None, _option(_EVENTS, "The events to use.", metavar="EXPR")] = None,
    yields: Annotated[
        tuple[float, float] | None, _option(_EVENTS, "The expected totals.", metavar="S B")
    ] = None,
    jobs: Jobs = -1,
    device: Annotated[
        str | None, _option(_WORK, "cpu (the default) or gpu.", metavar="NAME")
    ] = None,
    scheduler: Scheduler = None,
    shard: Annotated[
        str | None, _option(_WORK, "Train this share of the members.", metavar="I/N")
    ] = None,
    stream: Annotated[
        bool | None, _option(_WORK, "A Federation on events kept on disk.", "--stream")
    ] = None,
    resume: Annotated[
        bool, _option(_WORK, "Train only what the run still lacks.", "--resume")
    ] = False,
    as_json: Json = False,
) -> None:
    """Train a model, choose its cut, and write a run folder with a report."""
    options: dict[str, Any] = {name: value for name, value in locals().items() if name != "as_json"}
    from sigsift.workflow.training import train as train_run

    options["parameters"] = parse_pairs(parameters)
    if run := train_run(**options):
        show_run(run, as_json)
    else:
        text = f"Shard {shard} is done. When all are, repeat the command with --resume in place of --shard."
        show(as_json, {"shard": shard, "run": str(output)}, text)


def parse_pairs(pairs: list[str] | None) -> dict[str, str] | None:
    """`KEY=VALUE` options as a mapping."""
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(f"--set takes KEY=VALUE, such as epochs=30, but got {pair!r}.")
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
    """Simulate toy events, train and report: offline, in about a minute."""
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
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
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
