"""From files to a limit: the stages of a run, in order.

The command `train` calls them all. The command `assess` leaves out `pose` and `learn`, and `check`
stops after `pose`.
"""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from sklearn.base import BaseEstimator

from sigsift.analysis.plan import Plan
from sigsift.analysis.settings import Settings
from sigsift.assessment.hypotheses import Runners, assess_hypotheses
from sigsift.assessment.single_cut import Result
from sigsift.checks.request import check_can_be_judged, check_sideband
from sigsift.learning.classes import Classes
from sigsift.learning.members import Problem, fit_member
from sigsift.learning.posing import pose_problem
from sigsift.reading.dataset import Dataset
from sigsift.reading.planning import plan_of
from sigsift.reading.source import Source
from sigsift.runs import contents
from sigsift.runs.folder import CHECKPOINTS, RunFolder
from sigsift.runs.manifest import split_of
from sigsift.runs.tables import load_tables, save_tables
from sigsift.scoring import stage
from sigsift.scoring.learned import Learned
from sigsift.scoring.scored_rows import ScoredRows, StoredTables
from sigsift.scoring.tables import Reading, Scoring
from sigsift.tasks import progress
from sigsift.tasks.resources import one_thread
from sigsift.tasks.runners import Runner
from sigsift.tasks.workers import Workers
from sigsift.workflow.presenting import write_report
from sigsift.workflow.reading import Past, read_dataset

logger = logging.getLogger(__name__)


def plan(source: Source, settings: Settings) -> Plan:
    """Say what to compute of each row: its regions, its variations and the fit's variables."""
    check_can_be_judged(source.analysis, settings)
    check_sideband(source.analysis, settings)
    id_decides_fold = split_of(settings).routes
    return plan_of(source, settings, id_decides_fold)


def read(
    plan: Plan, source: Source, validation: object, scratch: Path, workers: Workers, past: Past
) -> Dataset:
    """Read each input once into an `EventStore` in `scratch`, normalise it, and run the guards."""
    return read_dataset(plan, source, validation, scratch, workers, past)


def pose(
    dataset: Dataset, settings: Settings, estimator: BaseEstimator, folds_by_event: bool = True
) -> tuple[Problem, Classes]:
    """Deal the training events into folds, and say what the members are to tell apart.

    Unless `folds_by_event`, an event's rows are dealt out one by one, as a resumed run may require.
    """
    return pose_problem(dataset, settings, split_of(settings), estimator, folds_by_event)


def learn(problem: Problem, numbers: range, runner: Runner, folder: RunFolder) -> None:
    """Train those of these members that the folder lacks, and save each at once."""
    missing = [number for number in numbers if not folder.member_path(number).exists()]
    total, model = problem.split.members, folder.manifest().settings.model
    if not missing:
        where = " in this shard" if len(numbers) < total else ""
        logger.info("No member is left to train%s.", where)
        return
    logger.info("Training %d of the %d members of %s.", len(missing), total, model)
    kept = (folder / CHECKPOINTS).resolve()
    kept.mkdir(exist_ok=True)
    results = runner(fit_member, replace(problem, checkpoints=kept), missing)
    with progress.bar("Training"), closing(results):
        for index, member in results:
            contents.save_member(folder, missing[index], member)
            shutil.rmtree(kept / str(missing[index]), ignore_errors=True)


def score(
    learned: Learned, dataset: Dataset, workers: Workers, earlier: StoredTables | None = None
) -> tuple[Scoring, Iterator[tuple[Reading, ScoredRows]]]:
    """Give every stored row the outputs of the members that left it out.

    The rows are scored one kind at a time, as `save` asks for them. The `earlier` tables of a run
    with the same members spare scoring a row again.
    """
    return stage.describe_tables(learned, dataset), stage.score(learned, dataset, workers, earlier)


def save(folder: RunFolder, scoring: Scoring, rows: Iterable[tuple[Reading, ScoredRows]]) -> None:
    """Write the scored rows into the run's folder. No later stage needs an input or a member."""
    save_tables(folder, scoring, rows)


def assess(folder: RunFolder, workers: Workers, approved: Result | None = None) -> Result:
    """Make each hypothesis's score, cut, histograms and fit from the saved tables, and save them.

    `assessment.event_fit` has the steps from a table to a limit. When a run is unblinded,
    the `approved` result of its blind parent keeps its scores, cuts and bins.
    """
    tables, manifest = load_tables(folder), folder.manifest()
    with_tables = workers.seeing([folder.path], "filling")  # a cluster may not see the folder
    runners = Runners(filling=with_tables.threads, fitting=workers.threads)
    inspection = contents.inspection(folder)
    with one_thread():
        result = assess_hypotheses(
            tables.scoring, tables, inspection, manifest.criteria, runners, approved
        )
    if manifest.lineage:
        result.metrics.note_changes_since_blind(manifest.lineage.changed_since_blind)
    contents.save_result(folder, result, tables)
    return result


def present(folder: RunFolder, name: str) -> None:
    """Write the report under the title `name`, and mark the run complete."""
    write_report(folder, name)
    folder.finish()
