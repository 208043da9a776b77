"""Time and memory of `sigsift train` against the number of simulated events.

    python benchmarks/throughput/scaling.py memory [EVENTS...]     by default 80,000, 800,000 and 8 million
    python benchmarks/throughput/scaling.py stream [EVENTS...]     the same with --stream
    python benchmarks/throughput/scaling.py capped [MODEL EVENTS COLUMNS CAP_GB]

Each figure is for the whole command, from its imports to its report, in one process. Time is
user + system, and memory the peak resident set. The cap is RLIMIT_DATA, which counts all the
private memory that a process asks for, whether it touches it or not.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from sigsift.higgsml.toys import simulate
from sigsift.tables.writers import write_table

SIZES = (80_000, 800_000, 8_000_000)
COMMAND = [sys.executable, "-c", "from sigsift.cli.main import main; main()", "train"]
CHEAP = "--folds=2 --jobs=1 --resamples=100 --set=n_estimators=5 --set=max_depth=3"
STREAMED = f"--model=per-category --stream {CHEAP}"
# Each thread's stack and each allocator's reserve would count against the cap.
LEAN = {"OMP_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


def write_events(path: Path, events: int, columns: int = 30) -> None:
    """Toy events, with columns of noise beyond their own 30."""
    rng = np.random.default_rng(0)

    def noise(count: int) -> dict[str, np.ndarray]:
        return {f"noise{n}": rng.integers(0, 100, count, np.int8) for n in range(columns - 30)}

    write_table(path, (chunk | noise(len(chunk["Label"])) for chunk in simulate(events)))


def measure(data: Path, options: str, cap: float | None = None, **environment: str) -> str:
    """One row of the table, or how the command failed."""

    def limit() -> None:
        if cap:
            resource.setrlimit(resource.RLIMIT_DATA, (int(cap * 1e9),) * 2)

    with tempfile.TemporaryDirectory() as run:
        process = subprocess.Popen(
            [*COMMAND, data, "-o", run, *options.split()],
            env=os.environ | environment, preexec_fn=limit, stdout=sys.stderr,
        )  # fmt: skip
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    failure = f" FAILED with {process.returncode}" if process.returncode else ""
    return (
        f"{usage.ru_utime + usage.ru_stime:.1f} s | {usage.ru_maxrss * 1024 / 1e9:.2f} GB{failure}"
    )


def growth(data: Path, options: str, sizes: list[int], **environment: str) -> None:
    for events in sizes:
        write_events(data, events)
        print(f"| {events:,} | {measure(data, options, **environment)} |", flush=True)


def capped(
    data: Path,
    model: str = "federation",
    events: float = 4e6,
    columns: float = 200,
    cap: float = 2.5,
) -> None:
    write_events(data, int(events), int(columns))
    names = [name for name in next(simulate(1)) if name[:4] in ("DER_", "PRI_")]
    names += [f"noise{n}" for n in range(int(columns) - 30)]
    options = f"--model={model} --stream {CHEAP} " + " ".join(f"--feature={name}" for name in names)
    print(f"{events:,.0f} events hold {events * columns * 4 / 1e9:.2f} GB in float32; cap {cap} GB")
    print(
        "streamed:", measure(data, options, cap, SIGSIFT_MAX_MEMORY_GB="0.15", **LEAN), flush=True
    )
    unstreamed = options.replace("--stream", "")
    print("in memory:", measure(data, unstreamed, cap, SIGSIFT_MAX_MEMORY_GB="100", **LEAN))


def main(kind: str = "memory", *numbers: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "events.parquet")
        if kind == "capped":
            capped(data, *numbers[:1], *map(float, numbers[1:]))
        else:
            options = {"memory": f"--model=xgboost {CHEAP}", "stream": STREAMED}[kind]
            growth(data, options, [*map(int, numbers or SIZES)], SIGSIFT_MAX_MEMORY_GB="2")


if __name__ == "__main__":
    main(*sys.argv[1:])
