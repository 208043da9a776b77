"""A runner whose tasks meet, so that one call can do the same step for all of them.

Each task runs in a thread and knows nothing of the others. When every task has either
ended or is waiting in `together`, the waiting requests are served in groups. That is how
the networks of a whole bag, however deep inside its members, share a GPU.
"""

import threading
from collections.abc import Callable, Generator, Hashable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from sigsift.tasks import progress
from sigsift.tasks.runners import Result, Shared, Task, Work, job_count

Key = TypeVar("Key", bound=Hashable)
Request = TypeVar("Request")
Serve = Callable[[Key, list[Request]], list[Result]]

# Changes only which steps share a call. A GPU may round that call differently from single ones.
_barrier: ContextVar["_Barrier | None"] = ContextVar("barrier", default=None)


def is_active() -> bool:
    """Tell whether this code runs as a task of a `LockstepRunner`."""
    return _barrier.get() is not None


def together(serve: Serve[Key, Request, Result], key: Key, request: Request) -> Result:
    """This task's share of `serve(key, requests)`, over all tasks that wait with the same key."""
    barrier = _barrier.get()
    return serve(key, [request])[0] if barrier is None else barrier.join(serve, key, request)


class _Barrier:
    def __init__(self, tasks: int, jobs: int) -> None:
        self._lock, self._busy, self.cancelled = threading.Lock(), tasks, False
        self._waiting: dict[tuple[Serve, Hashable], list[tuple[object, Future[Any]]]] = {}
        self.cores = threading.Semaphore(jobs)  # between barriers, only this many tasks compute

    def join(self, serve: Serve[Key, Request, Result], key: Key, request: Request) -> Result:
        answer: Future[Result] = Future()
        with self._lock:
            self._waiting.setdefault((serve, key), []).append((request, answer))
        self.leave()
        try:
            return answer.result()
        finally:
            self.cores.acquire()

    def leave(self) -> None:
        """Stop being busy. The last task to do so serves all that wait."""
        self.cores.release()
        with self._lock:
            self._busy -= 1
            if self._busy:
                return
            groups, self._waiting = self._waiting, {}
            self._busy = sum(map(len, groups.values()))
        for (serve, key), waiting in groups.items():
            requests, answers = zip(*waiting, strict=True)
            try:
                if self.cancelled:
                    raise CancelledError
                for answer, result in zip(answers, serve(key, list(requests)), strict=True):
                    answer.set_result(result)
            except BaseException as error:
                for answer in answers:
                    answer.set_exception(error)


@dataclass(frozen=True)
class LockstepRunner:
    """Runs up to `width` tasks at once, of which `jobs` may use the CPU at a time."""

    jobs: int | None = -1
    width: int = 128

    def __call__(
        self, work: Work[Shared, Task, Result], shared: Shared, tasks: Sequence[Task]
    ) -> Generator[tuple[int, Result], None, None]:
        fractions, listener = np.zeros(len(tasks)), progress.listener()

        def run(barrier: _Barrier, index: int) -> tuple[int, Result]:
            def note(fraction: float) -> None:
                fractions[index] = fraction
                listener(float(fractions.mean()))

            barrier.cores.acquire()
            try:
                with progress.setting(_barrier, barrier), progress.listening(note):
                    return index, work(shared, tasks[index])
            finally:
                barrier.leave()

        for start in range(0, len(tasks), self.width):
            indices = range(start, min(start + self.width, len(tasks)))
            barrier = _Barrier(len(indices), job_count(self.jobs))
            with threadpool_limits(1), ThreadPoolExecutor(len(indices)) as pool:
                try:
                    for done in as_completed(
                        [pool.submit(run, barrier, index) for index in indices]
                    ):
                        yield done.result()
                finally:
                    barrier.cancelled = True
