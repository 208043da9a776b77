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


def test_threads_give_results_in_this_process_and_stop_after_an_error():
    assert gather(
        LocalRunner(2, in_threads=True), lambda n, task: (n * task, os.getpid()), 10, [1, 2]
    ) == [(10, os.getpid()), (20, os.getpid())]

    def work(shared, task):
        while task:
            progress.report(0.5)
        raise InputError("No good.")

    with pytest.raises(InputError, match="No good"):
        gather(LocalRunner(2, in_threads=True), work, None, range(4))


def test_workers_for_the_cpu_start_no_gpu():
    found = gather(
        LocalRunner(2, without_gpu=True),
        lambda name, _: os.environ[name],
        "JAX_PLATFORMS",
        range(2),
    )
    assert found == ["cpu", "cpu"]


def test_the_time_left_allows_for_the_start_and_for_a_last_round_on_one_core():
    now = [0.0]
    left, shown = progress.time_left(lambda: now[0]), {}
    for second in range(50):  # 20 seconds to start, and then five tasks of 10 on two cores
        now[0] = second
        done = [min(max((second - 20) / 10 - task // 2, 0), 1) for task in range(5)]
        shown[second] = left(progress.of_tasks(done, 2))
    assert {text for second, text in shown.items() if second < 22} == {""}
    assert all(shown[second] == f"0:00:{50 - second:02} left" for second in range(22, 50))
