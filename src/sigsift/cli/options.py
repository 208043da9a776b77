"""The options that describe events and the cut, under their headings in `--help`."""

from typing import Annotated, Any

import typer

MODEL, CUT, WORK = "The model", "The cut and the report", "Where it runs"
EVENTS = "Events other than HiggsML's"


def option(heading: str, text: str, *names: str, metavar: str | None = None) -> Any:
    """Return an option whose default is told in `text`, if anywhere."""
    return typer.Option(
        *names, help=text, metavar=metavar, rich_help_panel=heading, show_default=False
    )


Label = Annotated[str | None, option(EVENTS, "The column with the class.", metavar="COLUMN")]
Signal = Annotated[str | None, option(EVENTS, "The label's value for signal.", metavar="VALUE")]
Weight = Annotated[str | None, option(EVENTS, "Each event's weight.", metavar="EXPR")]
Id = Annotated[list[str] | None, option(EVENTS, "The event's id; repeatable.", metavar="COLUMN")]
Features = Annotated[
    list[str] | None, option(EVENTS, "A feature; repeatable.", "--feature", metavar="EXPR")
]
Ignore = Annotated[list[str] | None, option(EVENTS, "Not a feature; repeatable.", metavar="COLUMN")]
Missing = Annotated[float | None, option(EVENTS, "The value for undefined.", metavar="VALUE")]
Select = Annotated[str | None, option(EVENTS, "The events to use.", metavar="EXPR")]
Yields = Annotated[
    tuple[float, float] | None, option(EVENTS, "The expected totals.", metavar="S B")
]
Allow = Annotated[
    list[str] | None, option(EVENTS, "Overrule a mistaken guard; repeatable.", metavar="GUARD")
]

Cut = Annotated[
    str | None, option(CUT, "smoothed (train's default), peak, or a score.", metavar="RULE|NUMBER")
]
Validation = Annotated[str | None, option(CUT, "Choose the cut on these events.", metavar="DATA")]
BackgroundUncertainty = Annotated[float | None, option(CUT, "0.1 for 10%.", metavar="SHARE")]
Resamples = Annotated[int | None, option(CUT, "Bootstrap resamples for the interval.")]
Sculpt = Annotated[str | None, option(CUT, "Show how the cut shapes this.", metavar="EXPR")]
Fit = Annotated[bool | None, option(CUT, "Add a binned fit and a limit.", "--fit")]
Unblind = Annotated[bool, option(CUT, "Show collision data in the signal region.", "--unblind")]
Jobs = Annotated[int, option(WORK, "Cores to use; by default all.")]
Scheduler = Annotated[str | None, option(WORK, "A Dask scheduler to work on.", metavar="ADDRESS")]
Inject = Annotated[
    str | None,
    typer.Option(
        metavar="NAME=VALUE,...",
        help="Fit the Asimov data of these values, such as mu=2,alpha_jes=0.5.",
    ),
]
