"""The commands that need no run."""

from pathlib import Path
from typing import Annotated

import typer

from sigsift.cli.shared import Json, show
from sigsift.errors import check_choice


def simulate(
    output: Annotated[Path, typer.Argument(metavar="OUT", help=".csv, .csv.gz or .parquet.")],
    events: Annotated[int, typer.Option(help="How many.")] = 100_000,
    seed: Annotated[int, typer.Option(help="Another seed gives other events and ids.")] = 0,
    sets: Annotated[
        bool, typer.Option("--sets", help="Add Kaggle sets, as in the open data.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write toy H→ττ events in the HiggsML layout."""
    from sigsift.higgsml.toy_files import check_replaceable
    from sigsift.higgsml.toys import simulate as draw
    from sigsift.runs.folder import check_not_of_a_run
    from sigsift.tables.formats import open_table
    from sigsift.tables.writers import write_table

    check_not_of_a_run(output)
    check_replaceable(output, open_table)
    write_table(output, draw(events, seed, sets))
    values = {"output": str(output), "events": events, "simulated": True}
    show(as_json, values, f"Wrote {events:,} simulated toy events to {output}.")


def fetch(
    name: Annotated[str, typer.Argument(metavar="higgsml", help="The data set.")],
    url: Annotated[str | None, typer.Option(help="A mirror of the same file.")] = None,
    as_json: Json = False,
) -> None:
    """Download, verify and cache the HiggsML open data, and print its path."""
    from sigsift.higgsml.download import fetch_higgsml

    check_choice("The data set", name, ["higgsml"])
    path = fetch_higgsml(url)
    show(as_json, {"path": str(path)}, path)


def init(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="A file or a quoted glob for each sample."),
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="OUT", help="The file to write.")
    ] = Path("analysis.toml"),
    as_json: Json = False,
) -> None:
    """Look at some files, and write an analysis.toml to edit."""
    from sigsift.workflow.starting import start_analysis

    start_analysis(files, output)
    show(
        as_json, {"output": str(output)}, f"Wrote {output}. Check its roles, weights and features."
    )


def score(
    submission: Annotated[Path, typer.Argument(help="EventId, RankOrder and Class.")],
    solution: Annotated[str, typer.Argument(help="Labelled HiggsML events, or the word higgsml.")],
    as_json: Json = False,
) -> None:
    """Score a submission as the challenge did."""
    from sigsift.workflow.contest import score_submission

    results = score_submission(submission, solution)
    lines = [
        f"{name}: AMS {r['ams']:.7f} (signal {r['signal']:.6g}, background {r['background']:.7g})"
        for name, r in results.items()
    ]
    show(as_json, results, "\n".join(lines))
