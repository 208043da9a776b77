"""What Dask adds to one task, on a scheduler and two workers on loopback.

    python benchmarks/throughput/dask_overhead.py

The tasks do nothing. Each figure is the median of five rounds. CPU time is user + system.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from sigsift.tasks.dask_runner import DaskRunner
from sigsift.tasks.runners import gather

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from loopback import cluster

CASES = {  # the shared bytes, the tasks, and the bytes of each result
    "one task": (0, 1, 0),
    "each of 200 tasks": (0, 200, 0),
    "each of 40 tasks that return 4 MB": (0, 40, 4_000_000),
    "sending 100 MB of events": (100_000_000, 1, 0),
}


def nothing(shared: np.ndarray, size: int) -> bytes:
    import sigsift.workflow.training  # noqa: F401  (a real task has these libraries loaded)

    return np.random.default_rng(0).bytes(4000) * (size // 4000)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, cluster(Path(folder)) as (client, children):
        processes = [psutil.Process(), *(psutil.Process(child.pid) for child in children)]

        def clocks() -> np.ndarray:
            own, scheduler, *workers = (sum(p.cpu_times()[:2]) for p in processes)
            return np.array([own, scheduler, sum(workers), time.perf_counter()])

        def measure(shared: int, tasks: int, size: int) -> np.ndarray:
            events = np.random.default_rng(0).random(shared // 8)
            repeats = 20 if tasks == 1 and not shared else 1  # the clocks tick in 10 ms
            start = clocks()
            for _ in range(repeats):
                gather(DaskRunner(client), nothing, events, [size] * tasks)
            return 1000 * (clocks() - start) / tasks / repeats

        client.run(nothing, None, 0)
        print("| ms for | Client's CPU | Scheduler's CPU | Workers' CPU | Wall |")
        for name, case in CASES.items():
            medians = np.median([measure(*case) for _ in range(5)], axis=0)
            print(f"| {name} | {' | '.join(f'{value:.1f}' for value in medians)} |")


if __name__ == "__main__":
    main()
