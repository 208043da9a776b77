"""Processes that start with a command, so that their imports are done when it has work for them."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module

from sigsift.tasks import progress

_MOST = 3

# These change only where work is done. A library's caller has no helpers: for many small runs,
# starting them would cost more than they save.
_is_command: ContextVar[bool] = ContextVar("is_command", default=False)
_started: ContextVar[tuple[Executor, int] | None] = ContextVar("helpers", default=None)


@contextmanager
def allowed(is_command: bool) -> Iterator[None]:
    """Let `starting` start them inside the block."""
    with progress.setting(_is_command, is_command):
        yield


@contextmanager
def starting(modules: Sequence[str], jobs: int) -> Iterator[None]:
    """Start up to one helper for each further core, which imports the `modules` meanwhile."""
    from joblib.externals.loky import ProcessPoolExecutor

    from sigsift.tasks.runners import job_count, start_worker

    if not (count := min(job_count(jobs) - 1, _MOST) * _is_command.get()):
        yield
        return
    alone = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    pool = ProcessPoolExecutor(
        count, initializer=start_worker, initargs=(os.getpid(), True), env=alone
    )
    try:
        for _ in range(count):
            pool.submit(_load, modules)
        with progress.setting(_started, (pool, count)):
            yield
    finally:
        pool.shutdown(kill_workers=True)


def _load(modules: Sequence[str]) -> None:
    for module in modules:
        import_module(module)


def started() -> tuple[Executor | None, int]:
    """Return the helpers, and how many they are."""
    return _started.get() or (None, 0)
