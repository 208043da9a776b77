"""Decide where a command's tasks run: on a cluster, or on this machine's cores."""

import io
import logging
import os
import pickle
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sigsift.cleanup import scratch_folder
from sigsift.tasks.dask_runner import connected
from sigsift.tasks.runners import LocalRunner, Runner, gather, job_count

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Workers:
    """The `jobs` local cores that a command may use, and its Dask `cluster` if it has one."""

    jobs: int | None = -1
    cluster: Runner | None = None

    @property
    def threads(self) -> Runner:
        """The runner for work that needs no file, and that releases the interpreter."""
        return self.cluster or LocalRunner(self.jobs, in_threads=True)

    def scratch_folder(self, beside: Path) -> AbstractContextManager[Path]:
        """Return a new folder in `TMPDIR`, for the length of a `with` block.

        A farm's `TMPDIR` is usually each machine's own. So with a cluster and no such variable,
        the folder stands beside the command's output, where the workers are likelier to see it.
        """
        if self.cluster is None or "TMPDIR" in os.environ:
            return scratch_folder()
        return scratch_folder(
            next(folder for folder in beside.absolute().parents if folder.is_dir())
        )

    def seeing(self, paths: Iterable[Path], work: str) -> "Workers":
        """Return the workers that can open these files: the cluster if it can, or else the cores.

        `work` names in a message what stays on this machine.
        """
        if self.cluster is None:
            return self
        [unseen] = gather(self.cluster, _first_unseen, None, [[p.absolute() for p in paths]])
        if unseen is None:
            return self
        logger.info("The workers can't see %s, so this machine does the %s.", unseen, work)
        return Workers(self.jobs)


def _first_unseen(_: None, paths: list[Path]) -> Path | None:
    return next((path for path in paths if not path.exists()), None)


@contextmanager
def started(jobs: int | None, scheduler: "str | Client | None" = None) -> Iterator[Workers]:
    """Check `jobs`, and connect to the scheduler for the length of the block."""
    job_count(jobs)
    if scheduler is None:
        yield Workers(jobs)
        return
    with connected(scheduler) as cluster:
        yield Workers(jobs, cluster)


def with_absolute_paths(value: T) -> T:
    """Return a copy for another process, whose working folder may differ from this one's."""

    class Anchoring(pickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            return (Path, (str(item.absolute()),)) if isinstance(item, Path) else NotImplemented

    Anchoring(file := io.BytesIO()).dump(value)
    copy: T = pickle.loads(file.getvalue())
    return copy
