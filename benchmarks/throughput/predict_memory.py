"""The peak resident memory of `sigsift predict` on a large file of toy events.

    python benchmarks/throughput/predict_memory.py [--events 8000000] [--formats parquet root csv]

The file holds one simulated chunk again and again under new ids, and takes up to 2 GB
of temporary space. The scores are written as a friend tree.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import uproot

from sigsift.higgsml.toys import simulate
from sigsift.tables.writers import write_table

TRAINING = "--model xgboost --set n_estimators=10 --folds 2 --split event-id --resamples 100"
# A child starts with its parent's peak, so a small process stands between the two.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "sigsift", *sys.argv[1:]], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_bytes(*arguments):
    output = subprocess.check_output([sys.executable, "-c", MEASURE, *map(os.fspath, arguments)])
    return int(output) * (1 if sys.platform == "darwin" else 1024)


def toys(events):
    chunk = next(simulate(100_000, seed=1))
    size = len(chunk.pop("Label"))
    for start in range(0, events, size):
        columns = chunk | {"EventId": chunk["EventId"] + start}
        yield {name: values[: events - start] for name, values in columns.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=8_000_000)
    parser.add_argument("--formats", nargs="+", default=["parquet", "root", "csv"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        small, run, friend = (Path(name) / part for part in ("small.csv", "run", "friend.root"))
        write_table(small, simulate(5000))
        peak_bytes("train", small, "-o", run, "--jobs", "1", *TRAINING.split())
        for suffix in options.formats:
            write_table(path := Path(name) / f"events.{suffix}", toys(options.events))
            start = time.perf_counter()
            peak = peak_bytes("predict", run, path, "-o", friend, "--jobs", "1")
            with uproot.open(friend) as file:
                assert file["sigsift"].num_entries == options.events
            print(
                f"{suffix}: {path.stat().st_size / 1e9:.2f} GB read in "
                f"{time.perf_counter() - start:.0f} s, with a peak of {peak / 1e9:.2f} GB",
                flush=True,
            )
            path.unlink()


if __name__ == "__main__":
    main()
