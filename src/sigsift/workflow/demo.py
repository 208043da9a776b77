"""Simulate, train, fit and report, offline."""

import itertools
from pathlib import Path

from sigsift.cleanup import scratch_folder
from sigsift.higgsml.toys import simulate
from sigsift.tables.writers import write_table
from sigsift.workflow.run import Run
from sigsift.workflow.training import train

_EVENTS = 60_000
# A tenth of the challenge's. At all of its luminosity, a fit would be limited by the simulation.
_YIELDS = (69.2, 41_100)


def demo(output: Path | None = None) -> Run:
    """A run on toy events, in `output` or else the first free `sigsift-demo` folder."""
    names = (Path(f"sigsift-demo-{n}" if n > 1 else "sigsift-demo") for n in itertools.count(1))
    output = output or next(name for name in names if not name.exists())
    with scratch_folder() as folder:
        write_table(events := folder / "toy-events.parquet", simulate(_EVENTS))
        train(events, output, yields=_YIELDS, fit=True)
    return Run(output)
