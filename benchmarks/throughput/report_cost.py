"""What the report adds to a training, in seconds of CPU time on one core.

The report is the members' inspection and the drawing, with matplotlib's import.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import sigsift
from sigsift.higgsml.toys import simulate
from sigsift.tables.writers import write_table
from sigsift.workflow import stages, training

PARTS = [(training, "inspect_any"), (stages, "write_report")]


def meter(owner, name, seconds):
    """Add the time of each call of a function to `seconds`."""
    function = getattr(owner, name)

    def timed(*arguments, **options):
        start = time.process_time()
        result = function(*arguments, **options)
        seconds[name] += time.process_time() - start
        return result

    setattr(owner, name, timed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=250_000, help="toy events to simulate")
    parser.add_argument("--data", help="a file to use instead")
    parser.add_argument("--keep", type=Path, help="a folder for the run")
    options, seconds = parser.parse_args(), Counter()
    for owner, name in PARTS:
        meter(owner, name, seconds)
    with tempfile.TemporaryDirectory() as folder:
        if (data := options.data) is None:
            write_table(data := Path(folder, "toy-events.parquet"), simulate(options.events))
        start = time.process_time()
        # One job, so that all the work is this process's.
        run = sigsift.train(data, options.keep or Path(folder, "run"), jobs=1, progress=False)
        rest = time.process_time() - start - seconds.total()
    print(f"{run.metrics.events:,} events: {rest:.1f} s without the report")
    print(", ".join(f"{name} {value:.2f} s" for name, value in seconds.items()))
    print(f"The report adds {seconds.total():.1f} s, or {seconds.total() / rest:.1%}")


if __name__ == "__main__":
    main()
