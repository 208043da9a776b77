"""The whole of `sigsift train DATA`: accuracy, memory, and time in plain XGBoost fits.

For the cost at scale, give it the file of `sigsift simulate toys.parquet --events 250000`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import numpy as np
import psutil
import xgboost
from auto_events import read

from sigsift.stats.weights import balanced


def plain_fit(X, y, weights):
    """Median seconds of 120 trees of depth 6 on four fifths of the events, on all cores."""
    rows, seconds = np.arange(len(y)) % 5 > 0, []
    trees = xgboost.XGBClassifier(n_estimators=120, max_depth=6, learning_rate=0.1)
    for _ in range(3):
        start = time.perf_counter()
        trees.fit(X[rows], y[rows], sample_weight=balanced(weights[rows], y[rows]))
        seconds.append(time.perf_counter() - start)
    return np.median(seconds)


def run_command(arguments):
    """Its metrics, its seconds, and the peak of its processes' summed resident memory."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "sigsift", "train", *arguments, "-o", f"{folder}/run"]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([*command, "--json"], stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(one.memory_info().rss for one in family))
            time.sleep(0.25)
        seconds = time.perf_counter() - start
        if process.returncode:
            sys.exit(f"This failed: {' '.join(command)}")
        output.seek(0)
        return json.load(output), seconds, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--seeds", nargs="+", default=["3", "4", "5"])
    options, passed_on = parser.parse_known_args()
    data, rows = read(options.data), []
    print("| Seed | AUC | Log loss | Seconds | One plain fit | Plain fits | GB |")
    for seed in options.seeds:
        unit = plain_fit(*data)
        metrics, seconds, peak = run_command([options.data, "--seed", seed, *passed_on])
        rows.append(
            [metrics["auc"], metrics["log_loss"], seconds, unit, seconds / unit, peak / 1e9]
        )
        show(seed, rows[-1])
    show("Mean", np.mean(rows, axis=0))


def show(name, row):
    print(
        "| {} | {:.5f} | {:.5f} | {:.1f} | {:.2f} | {:.0f} | {:.2f} |".format(name, *row),
        flush=True,
    )


if __name__ == "__main__":
    main()
