"""A real `dask scheduler` and `dask worker` processes on 127.0.0.1."""

import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

from distributed import Client

_LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@contextmanager
def _dask(folder, *arguments):
    with (folder / "dask.log").open("a") as log:
        command = [sys.executable, "-m", "dask", *map(str, arguments), *_LOCAL]
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def cluster(folder, workers=2):
    """A client, and the processes: the scheduler, then workers named 1, 2, ... of one thread."""
    file = folder / "scheduler.json"
    with ExitStack() as stack:
        start = ("scheduler", "--port", 0, "--scheduler-file", file)
        processes = [stack.enter_context(_dask(folder, *start))]
        while not file.exists():
            assert processes[0].poll() is None, (folder / "dask.log").read_text()
            time.sleep(0.1)
        client = stack.enter_context(Client(scheduler_file=str(file), set_as_default=False))
        for name in range(1, workers + 1):
            options = ("--nthreads", 1, "--no-nanny", "--name", name, "--local-directory", folder)
            start = ("worker", client.scheduler.address, *options)
            processes.append(stack.enter_context(_dask(folder, *start)))
        client.wait_for_workers(workers, timeout=120)
        yield client, processes
