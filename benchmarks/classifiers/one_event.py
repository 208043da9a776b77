"""One event at a time on one thread: the C++ header and ONNX, beside TMVA's reader.

python benchmarks/classifiers/one_event.py EVENTS RUN [RUN ...] [--onnx FILE ...]

EVENTS is the HiggsML file that the runs were trained on. Each `--onnx` is a further graph to time,
such as an earlier release's. Needs `c++` and ROOT's `root` on the path.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from auto_events import read
from other_peers import tmva

import sigsift
from sigsift.stats.weights import balanced

DRIVER = """
#include <chrono>
#include <cstdio>
#include <vector>
#include "model.h"
int main() {
  std::vector<float> rows(5000 * sigsift_model::input_count);
  if (!std::fread(rows.data(), 4 * rows.size(), 1, stdin)) return 1;
  double best = 1e9, total = 0;
  for (int round = 0; round < 5; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t n = 0; n < 5000; ++n) total += sigsift_model::score(&rows[n * sigsift_model::input_count], &n);
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::printf("%g %g", best / 5000, total);
}
"""


def header(run, X, folder):
    """Seconds for an event, seconds to compile, and the share of scores within 1e-4."""
    agreeing = run.export("cpp", folder / "model.h")["agreeing"]
    (folder / "main.cpp").write_text(DRIVER)
    start = time.perf_counter()
    subprocess.run(["c++", "-std=c++17", "-O2", "main.cpp"], cwd=folder, check=True)
    compiling = time.perf_counter() - start
    done = subprocess.run(
        [folder / "a.out"], input=X[:5000].tobytes(), capture_output=True, check=True
    )
    return float(done.stdout.split()[0]), compiling, agreeing


def graph(path, X):
    """Seconds for an event, and the count of nodes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, seconds = onnxruntime.InferenceSession(path, options), []
    for number in range(500):
        feed = {"events": X[number : number + 1], "event_id": np.array([number])}
        feed, start = (
            {own.name: feed[own.name] for own in session.get_inputs()},
            time.perf_counter(),
        )
        session.run(None, feed)
        seconds.append(time.perf_counter() - start)
    return np.median(seconds), len(onnx.load(path).graph.node)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events")
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--onnx", nargs="*", default=[])
    parser.add_argument("--no-tmva", action="store_true")
    given = parser.parse_args()
    X, y, weights = read(given.events)
    X = np.ascontiguousarray(X)
    if not given.no_tmva:
        print(f"TMVA's reader: {1e6 * tmva(X, y, balanced(weights, y), X)[1]:.1f} µs")
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.runs:
            seconds, compiling, agreeing = header(run := sigsift.load(name), X, Path(scratch))
            print(
                f"{name}, header: {1e6 * seconds:.1f} µs; compiled in {compiling:.1f} s; {agreeing:.2%} agree"
            )
            run.export("onnx", path := f"{scratch}/model.onnx")
            seconds, nodes = graph(path, X)
            print(f"{name}, ONNX: {1e6 * seconds:.0f} µs in {nodes:,} nodes", flush=True)
    for path in given.onnx:
        seconds, nodes = graph(path, X)
        print(f"{path}: {1e6 * seconds:.0f} µs in {nodes:,} nodes")


if __name__ == "__main__":
    main()
