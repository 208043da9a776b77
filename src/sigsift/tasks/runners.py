"""What a runner is, and the one that uses this machine's cores."""

import logging
import os
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, Protocol, TypeVar

import joblib
import numpy as np
from joblib.externals.loky.process_executor import TerminatedWorkerError
from threadpoolctl import threadpool_limits

from sigsift.cleanup import scratch_folder
from sigsift.errors import InputError
from sigsift.tasks import progress
from sigsift.tasks.resources import one_thread, usable_cores

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")
Work = Callable[[Shared, Task], Result]
Message = tuple[str, int, str]


class Runner(Protocol):
    """Calls `work(shared, task)` for each task, and yields (index, result) as they finish."""

    def __call__(
        self, work: Work[Shared, Task, Result], shared: Shared, tasks: Sequence[Task]
    ) -> Generator[tuple[int, Result], None, None]:
        """`shared` is large and the same for all tasks, so it should travel only once."""


def gather(
    runner: Runner, work: Work[Shared, Task, Result], shared: Shared, tasks: Sequence[Task]
) -> list[Result]:
    """Return the results of all tasks, in the tasks' order."""
    return list(in_order(runner(work, shared, tasks)))


def in_order(results: Iterator[tuple[int, Result]]) -> Generator[Result, None, None]:
    """Return a runner's results in the tasks' order, each as soon as those before it are there."""
    early, due = {}, 0
    for index, result in results:
        early[index] = result
        while due in early:
            yield early.pop(due)
            due += 1


# Changes only where subtasks run: each has its own seed and one thread, and `gather` sorts them.
_inner: ContextVar[Runner | None] = ContextVar("inner", default=None)


def nesting(runner: Runner) -> AbstractContextManager[None]:
    """Let work inside the block hand its own subtasks to `runner`."""
    return progress.setting(_inner, runner)


def inner_runner(jobs: int | None) -> Runner:
    """Return the runner for an estimator's subtasks: the cluster that it runs on, or local cores."""
    return _inner.get() or LocalRunner(jobs)


@dataclass(frozen=True)
class SubtaskContext:
    """What a task passes to those of its subtasks that run on other machines.

    They run inside `context()`. The array `part` isn't sent to them: `rebuild` makes it
    again out of the task's own `shared`, which every worker has anyway.
    """

    context: Callable[[], AbstractContextManager[object]] = nullcontext
    part: object = None
    rebuild: Callable[[Any], object] | None = None


# Changes only what is sent to other machines, and where they keep checkpoints.
_subtask_context: ContextVar[SubtaskContext | None] = ContextVar("subtask_context", default=None)


@contextmanager
def passed_to_subtasks(inherited: SubtaskContext) -> Iterator[None]:
    """Run the block inside `inherited.context()`, and have its subtasks inherit the same."""
    with inherited.context(), progress.setting(_subtask_context, inherited):
        yield


def subtask_context() -> SubtaskContext:
    """Return what `passed_to_subtasks` has set."""
    return _subtask_context.get() or SubtaskContext()


def job_count(jobs: int | None) -> int:
    """scikit-learn's convention: None is one job, and -1 one for each usable core."""
    if jobs == 0:
        raise InputError("--jobs can't be 0. Give a number of cores, or -1 for all.")
    if jobs is not None and jobs < 0:
        jobs = max(1, usable_cores() + 1 + jobs)
    return joblib.effective_n_jobs(jobs)


@dataclass(frozen=True)
class LocalRunner:
    """Runs tasks in up to `jobs` processes, each on one thread.

    Tasks that release the interpreter can run `in_threads` instead, which start at once. Workers
    `without_gpu` never start CUDA.
    """

    jobs: int | None = None
    in_threads: bool = False
    without_gpu: bool = False

    def __call__(
        self, work: Work[Shared, Task, Result], shared: Shared, tasks: Sequence[Task]
    ) -> Generator[tuple[int, Result], None, None]:
        jobs = min(job_count(self.jobs), len(tasks))
        if jobs > 1 and self.in_threads:
            yield from _in_threads(work, shared, tasks, jobs)
            return
        if jobs > 1:
            yield from _in_processes(work, shared, tasks, jobs, self.without_gpu)
            return
        for index, task in enumerate(tasks):
            share = progress.portion(index / len(tasks), (index + 1) / len(tasks))
            with one_thread(), share:
                result = work(shared, task)
            yield index, result


def _in_threads(
    work: Work[Shared, Task, Result], shared: Shared, tasks: Sequence[Task], jobs: int
) -> Generator[tuple[int, Result], None, None]:
    fractions, listener, stop = np.zeros(len(tasks)), progress.listener(), threading.Event()

    def run(index: int) -> tuple[int, Result]:
        def note(fraction: float) -> None:
            if stop.is_set():  # a thread can't be killed, so it ends at its next report
                raise CancelledError
            fractions[index] = fraction
            listener(progress.of_tasks(fractions, jobs))

        with progress.listening(note), threadpool_limits(1, "openmp"):  # which each thread sets
            result = work(shared, tasks[index])
        note(1)
        return index, result

    with one_thread(), ThreadPoolExecutor(jobs) as pool:
        try:
            for done in as_completed(pool.submit(run, index) for index in range(len(tasks))):
                yield done.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def _in_processes(
    work: Work[Shared, Task, Result],
    shared: Shared,
    tasks: Sequence[Task],
    jobs: int,
    without_gpu: bool,
) -> Generator[tuple[int, Result], None, None]:
    with (
        scratch_folder() as folder,
        _relayed_progress(folder / "progress", len(tasks), jobs) as fractions,
    ):
        with joblib.parallel_config(
            "loky",
            inner_max_num_threads=1,
            initializer=start_worker,
            initargs=(os.getpid(), without_gpu),
        ):
            pool = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
        call = joblib.delayed(_in_worker)
        results = pool(
            call(work, shared, task, index, fractions) for index, task in enumerate(tasks)
        )
        try:
            for index, result, messages in results:
                fractions.note(index, 1)
                replay(messages)
                yield index, result
        except TerminatedWorkerError as error:
            raise ChildProcessError(
                "A worker process was killed, as happens when memory runs out. "
                "Give the job more memory, or use fewer --jobs."
            ) from error
        finally:
            with warnings.catch_warnings(action="ignore"):  # that tasks were cancelled
                results.close()


class _ProgressFile:
    """Each task's fraction done, in a file that nobody keeps open: on NFS, that keeps its folder."""

    def __init__(self, path: Path, tasks: int) -> None:
        self._path = path
        np.zeros(tasks, np.float32).tofile(path)

    def note(self, index: int, fraction: float) -> None:
        with self._path.open("rb+") as file:
            file.seek(4 * index)
            file.write(np.float32(fraction).tobytes())

    def read(self) -> np.ndarray:
        return np.frombuffer(self._path.read_bytes(), np.float32)


def _in_worker(
    work: Work[Shared, Task, Result],
    shared: Shared,
    task: Task,
    index: int,
    fractions: _ProgressFile,
) -> tuple[int, Result, list[Message]]:
    with recording() as messages, progress.listening(partial(fractions.note, index)):
        result = work(shared, task)
    return index, result, messages


def start_worker(parent: int, without_gpu: bool) -> None:
    """End this worker once its parent is gone, which a signal wouldn't do by itself."""
    if without_gpu:
        os.environ["JAX_PLATFORMS"] = "cpu"

    def watch() -> None:
        while os.getppid() == parent:
            threading.Event().wait(0.2)
        os._exit(1)

    threading.Thread(target=watch, name="sigsift-watch", daemon=True).start()


@contextmanager
def _relayed_progress(path: Path, tasks: int, jobs: int) -> Iterator[_ProgressFile]:
    fractions = _ProgressFile(path, tasks)
    stop, listener = threading.Event(), progress.listener()

    def relay() -> None:
        while not stop.wait(0.25):
            listener(progress.of_tasks(fractions.read(), jobs))

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield fractions
    finally:
        stop.set()
        thread.join()


@contextmanager
def recording() -> Iterator[list[Message]]:
    """Collect what a task logs in another process, for `replay` where the user is."""
    logger, handler = logging.getLogger("sigsift"), BufferingHandler(10_000)
    thread = threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    messages: list[Message] = []
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
    messages.extend((record.name, record.levelno, record.getMessage()) for record in handler.buffer)


def replay(messages: list[Message]) -> None:
    """Log what `recording` collected."""
    for name, level, text in messages:
        logging.getLogger(name).log(level, "%s", text)
