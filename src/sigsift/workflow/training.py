"""`train`: from events to a run folder."""

import logging
import re
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from sigsift.ensembles.members import fit_member, local_runner
from sigsift.errors import DivergenceError, InputError
from sigsift.storage import objects
from sigsift.tasks import progress as meter
from sigsift.tasks.dask_runner import connected
from sigsift.tasks.runners import Runner, job_count
from sigsift.workflow.finishing import finish
from sigsift.workflow.folder import CHECKPOINTS, RunFolder
from sigsift.workflow.job import Job, prepare
from sigsift.workflow.run import Run, load
from sigsift.workflow.streaming import fit_streamed_member

logger = logging.getLogger(__name__)


def train(
    data: Any,
    output: Path | str,
    *,
    validation: Any = None,
    jobs: int | None = -1,
    scheduler: Any = None,
    shard: str | None = None,
    resume: bool = False,
    progress: bool = True,
    **options: Any,
) -> Run | None:
    """Train a CV bag on `data`, choose its cut, and write the run to the folder `output`.

    `data` and `validation` are each a file, an analysis.toml, the word "higgsml" or a data
    frame. `options` are those of `sigsift train`, such as `model="melis"`, `folds=2` or
    `parameters={"epochs": 30}`. `model` may also be a scikit-learn classifier, and
    `scheduler` a Dask client. A `shard`, such as "3/10", trains its share and returns None.
    """
    job_count(jobs)
    share, folder = _share(shard), RunFolder(output)
    may_continue = resume or shard is not None
    folder.check_free(may_continue)
    with ExitStack() as stack:
        stack.enter_context(meter.visible(progress))
        cluster = None if scheduler is None else stack.enter_context(connected(scheduler))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sigsift-")))
        job = prepare(data, options, validation, scratch)
        runner = cluster or local_runner(job.problem.estimator, -1 if jobs is None else jobs)
        folder.start(job.manifest(), may_continue)
        numbers = range(job.problem.split.members)[share]
        stack.enter_context(folder.claiming(f"member {number}" for number in numbers))
        if not folder.is_complete:
            try:
                _train_missing(job, folder, runner, numbers)
            except (DivergenceError, InputError):
                if shard is None:  # else other shards may be at work in it
                    folder.discard()
                raise
            if shard is None:
                finish(job, folder)
    return load(folder.path) if shard is None else None


def _share(shard: str | None) -> slice:
    """Job arrays count from 0 or from 1, so shard N is shard 0."""
    if shard is None:
        return slice(None)
    match = re.fullmatch(r"(\d+)/(\d+)", str(shard).strip())
    if not match or not int(match[2]) or int(match[1]) > int(match[2]):
        raise InputError(
            f"--shard takes I/N, with I from 0 to N - 1 or from 1 to N, but got {shard!r}."
        )
    return slice(int(match[1]) % int(match[2]), None, int(match[2]))


def _train_missing(job: Job, folder: RunFolder, runner: Runner, numbers: range) -> None:
    missing = [number for number in numbers if not folder.member_path(number).exists()]
    logger.info(
        "Training %d of the %d members of %s.",
        len(missing),
        job.problem.split.members,
        job.settings.model,
    )
    checkpoints = (folder / CHECKPOINTS).resolve()
    checkpoints.mkdir(exist_ok=True)
    work = fit_streamed_member if job.settings.stream else fit_member
    with meter.bar("Training"):
        for index, member in runner(work, replace(job.problem, checkpoints=checkpoints), missing):
            objects.save(folder.member_path(missing[index]), member)
            shutil.rmtree(checkpoints / str(missing[index]), ignore_errors=True)
