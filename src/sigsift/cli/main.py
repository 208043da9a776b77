"""The `sigsift` command: its subcommands, its log and its exit codes."""

import atexit
import gc
import logging
import sys
from typing import Annotated

import typer

import sigsift
from sigsift.cleanup import on_termination
from sigsift.cli import data, fitting, runs, training
from sigsift.errors import SigsiftError
from sigsift.tasks import helpers, progress

_MORE_MEMORY = "Give the job more memory, or use fewer --jobs, events or features."

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    training.demo, data.simulate, data.fetch, data.init, training.check, training.train,
    training.assess, fitting.fit, runs.predict, runs.evaluate, data.score, runs.compare,
    runs.report, runs.export, training.study,
):  # fmt: skip
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(sigsift.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """From weighted simulated events to a signal selection, its significance and a model."""


class _Log(logging.Handler):
    """Looks standard error up each time, since a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        sys.stderr.write(f"{prefix}{record.getMessage()}\n")


def main(arguments: list[str] | None = None) -> None:
    """Exit with 2 on bad input or usage, and with 1 when the system fails, as on a full disk."""
    logger, handler = logging.getLogger("sigsift"), _Log()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    if arguments is None:  # the process is ours
        # Imports make a million objects that never die, and collecting them takes a second.
        gc.set_threshold(50_000, 20, 20)
        atexit.register(gc.freeze)
    try:
        with (
            on_termination(whole_program=True),
            progress.visible(),
            helpers.allowed(arguments is None),
        ):
            app(arguments, prog_name="sigsift")
    except MemoryError as error:
        detail = f" {str(error).rstrip('.')}." if str(error) else ""
        typer.echo(f"Error: Out of memory.{detail} {_MORE_MEMORY}", err=True)
        sys.exit(1)
    except (SigsiftError, OSError) as error:
        typer.echo(f"Error: {str(error) or type(error).__name__}", err=True)
        bad_path = PermissionError | FileNotFoundError | NotADirectoryError | FileExistsError
        sys.exit(2 if isinstance(error, SigsiftError | bad_path) else 1)
    finally:
        logger.removeHandler(handler)
