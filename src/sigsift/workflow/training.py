"""`train`: from events to a run folder."""

import logging
from pathlib import Path
from typing import Any

from sigsift.ensembles.members import fit_member, local_runner
from sigsift.errors import DivergenceError, InputError
from sigsift.storage import objects
from sigsift.tasks import progress as meter
from sigsift.tasks.runners import Runner, job_count
from sigsift.workflow.finishing import finish
from sigsift.workflow.folder import RunFolder
from sigsift.workflow.job import Job, prepare
from sigsift.workflow.run import Run, load

logger = logging.getLogger(__name__)


def train(
    data: Any,
    output: Path | str,
    *,
    validation: Any = None,
    jobs: int | None = -1,
    resume: bool = False,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Train a CV bag on `data`, choose its cut, and write the run to the folder `output`.

    `data` and `validation` are each a file, the word "higgsml" or a data frame. `options`
    are those of `sigsift train`, such as `model="melis"`, `folds=2` or
    `parameters={"epochs": 30}`. `model` may also be any scikit-learn classifier.
    """
    job_count(jobs)
    folder = RunFolder(output)
    folder.check_free(resume)
    with meter.visible(progress):
        job = prepare(data, options, validation)
        runner = local_runner(job.problem.estimator, -1 if jobs is None else jobs)
        folder.start(job.manifest(), resume)
        if not folder.is_complete:
            _complete(job, folder, runner)
    return load(folder.path)


def _complete(job: Job, folder: RunFolder, runner: Runner) -> None:
    numbers = range(job.problem.split.members)
    with folder.claiming(f"member {number}" for number in numbers):
        missing = [number for number in numbers if not folder.member_path(number).exists()]
        logger.info(
            "Training %d of the %d members of %s.", len(missing), len(numbers), job.settings.model
        )
        try:
            with meter.bar("Training"):
                for index, member in runner(fit_member, job.problem, missing):
                    objects.save(folder.member_path(missing[index]), member)
        except (DivergenceError, InputError):
            folder.discard()
            raise
        finish(job, folder)
