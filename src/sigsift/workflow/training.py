"""`train`: all stages, from events to a run folder."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from sigsift.assessment.inspecting import inspect_any
from sigsift.errors import DivergenceError, InputError
from sigsift.learning.members import local_runner
from sigsift.report.log import announce
from sigsift.runs import contents
from sigsift.runs.folder import RunFolder
from sigsift.scoring.learned import Learned
from sigsift.storage import checkpoints
from sigsift.tasks import progress as meter
from sigsift.tasks.runners import job_count
from sigsift.tasks.workers import Workers, started
from sigsift.workflow import stages
from sigsift.workflow.preparing import Prepared, prepare
from sigsift.workflow.run import Run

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
    """Train a classifier, choose its cut, make any fit, and write the run with its report.

    Parameters
    ----------
    data
        An analysis.toml, a file or a list of them, the word "higgsml", a data frame, or a
        dictionary with a data frame for each sample.
    output
        A new or empty folder for the run.
    validation
        Other labelled events, on which the cut is chosen and measured.
    jobs, scheduler
        The number of cores, or a Dask scheduler or client, that the work runs on.
    shard
        The share of the members to train, such as "3/10", in a job array.
    resume
        Whether to go on with an unfinished run in `output`.
    progress
        Whether to show the progress.
    **options
        The options of `sigsift train` and the keys of an analysis, such as `model="melis"`,
        `folds=2`, `fit=True` or `parameters={"epochs": 30}`. `model` may also be a scikit-learn
        classifier.

    Returns
    -------
    Run or None
        The finished run, or None after a shard.

    Raises
    ------
    InputError
        If the input is refused. Nothing has been written then.
    DivergenceError
        If a network's training diverges.
    """
    job_count(jobs)
    checkpoints.interval()
    share, folder = _share(shard), RunFolder(output)
    may_continue = resume or shard is not None
    folder.check_free(may_continue)
    with ExitStack() as stack:
        stack.enter_context(meter.visible(progress))
        workers = stack.enter_context(started(-1 if jobs is None else jobs, scheduler))
        scratch = stack.enter_context(workers.scratch_folder(beside=folder.path))
        resumed = folder if folder.is_started else None
        prepared = prepare(data, options, validation, scratch, workers, resumed)
        for warning in prepared.dataset.warnings:
            logger.warning("%s", warning)
        runner = workers.cluster or local_runner(prepared.problem.estimator, workers.jobs)
        numbers = range(prepared.problem.split.members)[share]
        claimed = False
        try:
            with folder.claiming(None if shard is None else numbers):
                folder.start(prepared.manifest, may_continue)
                claimed = True
                if folder.is_complete:
                    logger.info("%s is complete, so there is nothing to train.", folder.path)
                    return Run(folder.path) if shard is None else None
                stack.enter_context(_telling_how_to_go_on(folder, numbers, shard is None))
                stages.learn(prepared.problem, numbers, runner, folder)
                if shard is not None:
                    return None
                _score(prepared, folder, workers)
                known = prepared.dataset.warnings
                del prepared  # whose events take as much memory as assessing them does
                result = stages.assess(folder, workers)
                stages.present(folder, folder.name)
                announce(result.metrics, known)
        except (DivergenceError, InputError):
            if claimed and shard is None:
                folder.discard()
            raise
    return Run(folder.path)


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


def _score(prepared: Prepared, folder: RunFolder, workers: Workers) -> None:
    dataset, classes = prepared.dataset, prepared.manifest.identity.classes
    members = contents.members(folder)
    learned = Learned.of(members, prepared.problem, dataset, classes)
    contents.save_learned(folder, learned, inspect_any(members, prepared.problem, dataset, classes))
    stages.save(folder, *stages.score(learned, dataset, workers))


@contextmanager
def _telling_how_to_go_on(folder: RunFolder, numbers: range, alone: bool) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError):
        logger.info(
            "Stopped, with %d of the %d members saved in %s. To go on, repeat the command%s.",
            sum(folder.member_path(number).exists() for number in numbers),
            len(numbers), folder.path, " with --resume" if alone else "",
        )  # fmt: skip
        raise
