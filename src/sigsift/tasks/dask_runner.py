"""Run tasks on a Dask cluster."""

import io
import logging
import pickle
import time
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

from sigsift.errors import InputError, SigsiftError, require
from sigsift.tasks import progress, runners
from sigsift.tasks.runners import Message, Result, Shared, SubtaskContext, Task, Work

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

Batch = tuple[Work[Shared, Task, Result], Shared, Sequence[Task]]

_CONNECT_SECONDS = 4
_REPORT_SECONDS = 1.0


@contextmanager
def connected(scheduler: "str | Client") -> Iterator["DaskRunner"]:
    """Give a runner on the scheduler at an address, or on a client that stays the caller's."""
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

    client: "Client"

    def __call__(
        self, work: Work[Shared, Task, Result], shared: Shared, tasks: Sequence[Task]
    ) -> Generator[tuple[int, Result], None, None]:
        if tasks and not self.client.nthreads():
            logger.info("The scheduler has no workers yet. Waiting for them.")
        return _submit(self.client, _name(work), (work, shared, tasks), None)


def _name(work: Work) -> str:
    """The dashboard shows it, and the scheduler learns a duration for each."""
    return getattr(getattr(work, "func", work), "__name__", "task").strip("_")


def _submit(
    client: "Client", name: str, batch: Batch[Shared, Task, Result], root: str | None
) -> Generator[tuple[int, Result], None, None]:
    """For subtasks, `root` is the topic of the batch that their parent came from."""
    import cloudpickle
    import distributed

    count = len(batch[2])
    if not count:
        return
    topic, fractions, listener = uuid.uuid4().hex, np.zeros(count), progress.listener()

    def note(index: int, fraction: float) -> None:
        fractions[index] = max(fractions[index], fraction)
        listener(float(fractions.mean()))

    client.subscribe_topic(topic, lambda event: note(*event[1]))
    # A task and not a scatter: each worker still fetches it once, but the scheduler can make
    # it again if they all die, and no worker has to be there yet.
    key, priority = f"{'subtasks' if root else 'events'}-{topic}", int(root is not None)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about its size
        common = client.submit(pickle.loads, cloudpickle.dumps(batch), key=key, priority=priority)
    parent: Any = distributed.Future(f"events-{root}", client) if root else None
    waiting = set(
        client.map(
            _on_worker,
            range(count),
            key=[(f"{name}-{topic}", index) for index in range(count)],
            priority=priority,  # members that have begun end before others begin
            batch=common,
            parent=parent,
            root=root or topic,
            topic=topic,
        )
    )
    try:
        for future in distributed.as_completed(waiting, loop=client.loop):
            index, result, messages = future.result()
            waiting.remove(future)
            future.release()  # or the scheduler would compute it again when its worker dies
            note(index, 1)
            runners.replay(messages)
            yield index, result
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        cause = (
            "its workers died, as they do when short of memory"
            if isinstance(error, distributed.KilledWorker)
            else "the scheduler went away or cancelled it"
        )
        raise SigsiftError(
            f"The cluster lost a task: {cause}. Check its logs, then try again; "
            "train keeps its finished members for --resume."
        ) from error
    finally:
        if client.status == "running":
            client.cancel([common, *waiting])
            client.unsubscribe_topic(topic)


def _on_worker(
    index: int, batch: Batch[Shared, Task, Result], parent: Batch | None, root: str, topic: str
) -> tuple[int, Result, list[Message]]:
    import distributed

    work, shared, tasks = batch
    worker, last, context = distributed.get_worker(), 0.0, SubtaskContext().context
    if parent is not None:
        context, shared = _unpack(cast(bytes, shared), parent[1])

    def report(fraction: float) -> None:
        nonlocal last
        if time.monotonic() - last > _REPORT_SECONDS:
            last = time.monotonic()
            worker.log_event(topic, (index, float(fraction)))

    threadpool_limits(1)  # never lifted, since the worker's other threads may be in a task too
    with (
        runners.recording() as messages,
        progress.listening(report),
        runners.nesting(partial(_from_worker, root)),
        runners.passed_to_subtasks(SubtaskContext(context)),
    ):
        result = work(shared, tasks[index])
    return index, result, messages


def _from_worker(
    root: str, work: Work[Shared, Task, Result], shared: Shared, tasks: Sequence[Task]
) -> Generator[tuple[int, Result], None, None]:
    """Submit a task's own subtasks, and free its thread while it waits for them."""
    import distributed

    batch: Batch = work, _pack(shared, runners.subtask_context()), tasks
    with distributed.worker_client() as client:
        yield from _submit(client, _name(work), batch, root)


def _pack(shared: object, inherited: SubtaskContext) -> bytes:
    """The inherited context and `shared`, with the way to rebuild its part in that part's place."""
    import cloudpickle

    class Packer(cloudpickle.Pickler):
        def persistent_id(self, value: object) -> object:
            return inherited.rebuild if _same_array(value, inherited.part) else None

    Packer(file := io.BytesIO()).dump((inherited.context, shared))
    return file.getvalue()


def _same_array(one: object, other: object) -> bool:
    """By their memory, since an estimator's checks may hand on a view."""
    if not (isinstance(one, np.ndarray) and isinstance(other, np.ndarray)):
        return False
    return one.__array_interface__ == other.__array_interface__


def _unpack(
    packed: bytes, source: object
) -> tuple[Callable[[], AbstractContextManager[object]], Any]:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, rebuild: Callable[[object], object]) -> object:
            return rebuild(source)

    return Unpacker(io.BytesIO(packed)).load()
