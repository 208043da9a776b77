import logging
import os

import pytest
from threadpoolctl import threadpool_info

from sigsift.errors import InputError
from sigsift.tasks import progress
from sigsift.tasks.runners import LocalRunner, gather


@pytest.mark.parametrize("jobs", [1, 2])
def test_results_and_logs_come_back_from_single_threaded_tasks(jobs, caplog):
    def work(shared, task):
        logging.getLogger("sigsift.work").warning("task %d", task)
        return shared * task, os.getpid(), {pool["num_threads"] for pool in threadpool_info()}

    values, processes, threads = zip(*gather(LocalRunner(jobs), work, 10, range(4)), strict=True)
    assert values == (0, 10, 20, 30)
    assert (os.getpid() in processes) == (jobs == 1)
    assert set().union(*threads) <= {1}
    assert sorted(caplog.messages) == [f"task {number}" for number in range(4)]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_tasks_error_reaches_the_caller(jobs):
    def work(shared, task):
        raise InputError("No good.")

    with pytest.raises(InputError, match="No good"):
        gather(LocalRunner(jobs), work, None, range(2))


def test_each_task_reports_its_share_of_the_progress():
    reports = []
    with progress.listening(reports.append):
        gather(LocalRunner(), lambda shared, task: progress.report(0.5), None, range(2))
    assert reports == [0.25, 0.5, 0.75, 1]


def test_no_tasks_give_no_results():
    assert gather(LocalRunner(2), pow, 2, []) == []
