"""Run tasks on a Dask cluster."""

import logging
import pickle
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from sigsift.errors import InputError, SigsiftError, require
from sigsift.tasks import progress, runners
from sigsift.tasks.runners import Message, Work

logger = logging.getLogger(__name__)

_CONNECT_SECONDS = 4
_REPORT_SECONDS = 1.0


@contextmanager
def connected(scheduler: Any) -> Iterator["DaskRunner"]:
    """A runner on the scheduler at an address, or on a client that stays the caller's."""
    distributed = require("distributed", "dask")
    if isinstance(scheduler, distributed.Client):
        yield DaskRunner(scheduler)
        return
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check the address, which looks "
            "like tcp://HOST:8786, and that `dask scheduler` is running."
        ) from error
    with client:
        yield DaskRunner(client)


@dataclass(frozen=True)
class DaskRunner:
    """Workers need the same version of sigsift, and each task uses one of their threads."""

    client: Any

    def __call__(self, work: Work, shared: Any, tasks: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        import cloudpickle
        import distributed

        if not self.client.nthreads():
            logger.info("The scheduler has no workers yet. Waiting for them.")
        topic, fractions, listener = (
            f"sigsift-{uuid.uuid4()}",
            np.zeros(len(tasks)),
            progress.listener(),
        )

        def note(index: int, fraction: float) -> None:
            fractions[index] = max(fractions[index], fraction)
            listener(float(fractions.mean()))

        self.client.subscribe_topic(topic, lambda event: note(*event[1]))
        # A task and not a scatter: each worker still fetches it once, but the scheduler can make
        # it again if they all die, and no worker has to be there yet.
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about its size
            common = self.client.submit(
                pickle.loads, cloudpickle.dumps((work, shared, tasks)), key=f"{topic}-events"
            )
        futures = [
            self.client.submit(_on_worker, common, i, topic, key=f"{topic}-{i}")
            for i in range(len(tasks))
        ]
        try:
            for future in distributed.as_completed(futures, loop=self.client.loop):
                index, result, messages = future.result()
                note(index, 1)
                runners.replay(messages)
                yield index, result
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise SigsiftError(
                f"The cluster lost a task ({error}). Check its memory and logs, then use --resume."
            ) from error
        finally:
            if self.client.status == "running":
                self.client.cancel([common, *futures])
                self.client.unsubscribe_topic(topic)


def _on_worker(
    common: tuple[Work, Any, Sequence[Any]], index: int, topic: str
) -> tuple[int, Any, list[Message]]:
    import distributed

    work, shared, tasks = common
    worker, last = distributed.get_worker(), 0.0

    def report(fraction: float) -> None:
        nonlocal last
        if time.monotonic() - last > _REPORT_SECONDS:
            last = time.monotonic()
            worker.log_event(topic, (index, float(fraction)))

    threadpool_limits(1)  # never lifted, since the worker's other threads may be in a task too
    with runners.recording() as messages, progress.listening(report), runners.nesting(_from_worker):
        result = work(shared, tasks[index])
    return index, result, messages


def _from_worker(work: Work, shared: Any, tasks: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """Submit a task's own subtasks, and free its thread while it waits for them."""
    import distributed

    with distributed.worker_client() as client:
        yield from DaskRunner(client)(work, shared, tasks)
