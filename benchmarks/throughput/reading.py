"""Reading labelled events, against the bare library call on the same columns.

    python benchmarks/throughput/reading.py [--events 500000]

Both sides run on one thread and in turns. A figure is the least CPU time of the rounds.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import uproot

from sigsift.analysis.schema import Analysis
from sigsift.higgsml.toys import simulate
from sigsift.reading.completion import completed
from sigsift.reading.opening import open_source
from sigsift.scoring.labelled import read_events
from sigsift.tables.writers import write_table


def toys(events):
    for chunk in simulate(events):
        columns = {name: values for name, values in chunk.items() if name != "Label"}
        yield columns | {"Label": (chunk["Label"] == "s").astype(np.int32)}


def ours(path, analysis):
    return read_events(completed(open_source(path, analysis)), keyed=True)


def uproot_arrays(path):
    with uproot.open(path, array_cache=None) as file:
        return file["sigsift"].arrays(library="np")


BARE = {
    "csv": {"pandas.read_csv": pd.read_csv, "pyarrow.csv.read_csv": pyarrow.csv.read_csv},
    "parquet": {
        "pandas.read_parquet": pd.read_parquet,
        "pyarrow.parquet.read_table": pq.read_table,
    },
    "root": {"uproot's TTree.arrays": uproot_arrays},
}


def least_seconds(calls, rounds):
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.process_time()
            call()
            times[name].append(time.process_time() - start)
    return {name: min(values) for name, values in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    pa.set_cpu_count(1)
    features = [name for name in next(simulate(10)) if name[:4] in ("DER_", "PRI_")]
    analysis = Analysis(features=features, label="Label", weight="Weight", id="EventId")
    for suffix, peers in BARE.items():
        with tempfile.TemporaryDirectory() as folder:
            write_table(path := Path(folder) / f"events.{suffix}", toys(options.events))
            calls = {name: partial(call, path) for name, call in peers.items()}
            times = least_seconds(calls | {"ours": partial(ours, path, analysis)}, options.rounds)
        for name in peers:
            ratio = times["ours"] / times[name]
            print(f"{suffix}: {times['ours']:.3f} s; {name} {times[name]:.3f} s; ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
