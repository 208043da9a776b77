import logging
import pickle
import socket
import time
from collections import Counter

import pandas as pd
import pytest
from learning_stage import listening_to_training
from numpy.testing import assert_array_equal
from small_runs import TREES, held_out, saved, train

from sigsift import InputError
from sigsift.cli.main import main
from sigsift.errors import SigsiftError
from sigsift.higgsml.toys import simulate
from sigsift.tasks import progress
from sigsift.tasks.dask_runner import DaskRunner
from sigsift.tasks.runners import gather

distributed = pytest.importorskip("distributed")
loopback = pytest.importorskip("loopback")

FEDERATION = {
    "model": "per-category",
    "parameters": {f"expert.{key}": value for key, value in TREES.items()},
    "shard": "1/1",
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with loopback.cluster(tmp_path_factory.mktemp("cluster")) as (client, _):
        yield client


def finished(client):
    """How many tasks of each name the cluster has computed so far."""

    def count(dask_scheduler):
        return {name: p.state_counts["memory"] for name, p in dask_scheduler.task_prefixes.items()}

    return Counter(client.run_on_scheduler(count))


def scale():
    """A plugin that weighs every task submitted. A local class travels by value."""

    class Scale(distributed.SchedulerPlugin):
        def __init__(self):
            self.sizes = {}

        def update_graph(self, scheduler, *, tasks, **_):
            for key in tasks:
                self.sizes[str(key)] = len(pickle.dumps(scheduler.tasks[key].run_spec))

    return Scale()


def fetched(client):
    """What each worker has fetched from the other, as keys and their bytes."""

    def log(dask_worker):
        return [
            (list(entry["keys"]), entry["total"]) for entry in dask_worker.transfer_incoming_log
        ]

    return client.run(log)


def test_an_unreachable_scheduler_is_an_error_within_seconds(toy_frame, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address, start = f"tcp://127.0.0.1:{closed.getsockname()[1]}", time.monotonic()
        with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"):
            train(toy_frame, tmp_path / "run", scheduler=address)
    assert time.monotonic() - start < 15
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_cluster_trains_and_predicts_as_this_machine_does(
    client, toy_frame, tmp_path, monkeypatch
):
    before, address = finished(client), client.scheduler.address
    local = train(toy_frame, tmp_path / "local")
    remote = train(toy_frame, tmp_path / "remote", scheduler=address)
    pd.testing.assert_frame_equal(remote.scores, local.scores, check_exact=True)

    monkeypatch.chdir(tmp_path)  # which isn't the workers' folder
    for number in range(5):
        toy_frame[number::5].to_csv(f"part{number}.csv", index=False)
    local.write_predictions("part*.csv", "local.csv")
    with pytest.raises(SystemExit, match="0"):
        main(["predict", "remote", "part*.csv", "-o", "remote.csv", "--scheduler", address])
    remote.write_predictions("part*.csv", "scores-{stem}.parquet", scheduler=client)
    assert (tmp_path / "remote.csv").read_text() == (tmp_path / "local.csv").read_text()
    assert pd.read_parquet("scores-part3.parquet").equals(local.predict("part3.csv"))
    done = finished(client) - before
    assert (done["fit_member"], done["score_input"]) == (3, 10)


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
def test_experts_are_tasks_and_events_travel_once(stream, client, tmp_path):
    frame, before = pd.DataFrame(next(simulate(20_000))), finished(client)
    client.register_plugin(scale(), name="scale")
    train(frame, tmp_path / "local", stream=stream, **FEDERATION)
    train(frame, tmp_path / "remote", stream=stream, scheduler=client, **FEDERATION)
    assert_array_equal(held_out(tmp_path / "remote"), held_out(tmp_path / "local"))
    assert (finished(client) - before)["fit_cluster"] == 3 * 4
    sent = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.plugins["scale"].sizes)
    # Once more for each member would make three times the features.
    assert (
        (0 if stream else 1) < sum(sent.values()) / (len(frame) * 30 * 4) < (0.5 if stream else 2)
    )
    for log in fetched(client).values():
        keys = [key for keys, _ in log for key in keys if str(key).startswith("events")]
        assert len(keys) == len(set(keys))


@pytest.mark.slow
def test_progress_logs_and_errors_come_back(client, caplog):
    def work(shared, task):
        if task < 0:
            raise InputError("No good.")
        progress.report(0.5)
        logging.getLogger("sigsift.work").warning("task %d", task)
        time.sleep(0.5)
        return shared * task

    reports = []
    with progress.listening(reports.append):
        assert gather(DaskRunner(client), work, 10, range(2)) == [0, 10]
    assert (reports[0], reports[-1]) == (0.25, 1)
    assert {"task 0", "task 1"} <= set(caplog.messages)
    assert gather(DaskRunner(client), work, 10, []) == []
    with pytest.raises(InputError, match="No good"):
        gather(DaskRunner(client), work, 10, [-1])


@pytest.mark.slow
@pytest.mark.parametrize("model", [{"shard": "1/1"}, FEDERATION], ids=["trees", "federation"])
def test_a_worker_killed_halfway_changes_no_score(model, toy_frame, tmp_path):
    train(toy_frame, tmp_path / "local", repeats=4, **model)
    with loopback.cluster(tmp_path) as (client, (_, worker, _)):
        with listening_to_training(lambda done: done >= 0.4 and worker.kill()):
            train(toy_frame, tmp_path / "remote", repeats=4, scheduler=client, **model)
        assert worker.wait(5) == -9
    assert_array_equal(held_out(tmp_path / "remote"), held_out(tmp_path / "local"))


@pytest.mark.slow
def test_a_lost_scheduler_is_an_error_and_the_run_resumes(toy_frame, tmp_path):
    options = {"repeats": 10, "shard": "1/1"}
    with (
        loopback.cluster(tmp_path, 1) as (client, (scheduler, _)),
        listening_to_training(lambda done: done >= 0.2 and scheduler.kill()),
        pytest.raises(SigsiftError, match="scheduler went away.*--resume"),
    ):
        train(toy_frame, tmp_path / "run", scheduler=client.scheduler.address, **options)
    assert 0 < len(saved(tmp_path / "run")) < 30
    for name in ("run", "local"):
        train(toy_frame, tmp_path / name, **options)
    assert_array_equal(held_out(tmp_path / "run"), held_out(tmp_path / "local"))
