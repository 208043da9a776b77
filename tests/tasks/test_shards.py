import subprocess
import sys

import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from small_runs import command, held_out, saved, train

import sigsift
from sigsift import InputError
from sigsift.runs.folder import RunFolder

HOLDER = """
import pathlib, sys
from sigsift.storage.locks import locked
with locked(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


@pytest.fixture(scope="module")
def events(toy_frame, tmp_path_factory):
    toy_frame.to_csv(path := tmp_path_factory.mktemp("data") / "events.csv", index=False)
    return path


@pytest.fixture(scope="module")
def unbroken(events):
    train(events, events.parent / "unbroken", shard="1/1")
    return held_out(events.parent / "unbroken")


@pytest.mark.parametrize("order", [(2, 0, 1), (3, 1, 2)], ids=["from 0", "from 1"])
def test_shards_in_any_order_train_each_member_once(order, events, unbroken, tmp_path):
    for count, number in enumerate(order, 1):
        assert train(events, tmp_path, shard=f"{number}/3") is None
        assert len(saved(tmp_path)) == count
    assert_array_equal(held_out(tmp_path), unbroken)
    with pytest.raises(InputError, match="incomplete.*--resume"):
        sigsift.load(tmp_path)


@pytest.mark.slow
def test_shards_run_at_once(events, unbroken, tmp_path):
    jobs = [subprocess.Popen(command(events, tmp_path / "run", f"--shard={i}/2")) for i in (1, 2)]
    assert [job.wait() for job in jobs] == [0, 0]
    assert_array_equal(held_out(tmp_path / "run"), unbroken)


@pytest.mark.slow
def test_resume_finishes_the_shards_as_an_unbroken_run(events, tmp_path):
    for shard in ("2/3", "1/3"):  # the third never ran
        train(events, tmp_path / "shards", shard=shard)
    run, whole = train(events, tmp_path / "shards", resume=True), train(events, tmp_path / "whole")
    pd.testing.assert_frame_equal(run.scores, whole.scores, check_exact=True)
    assert run.metrics == whole.metrics


def test_a_shard_may_have_no_member(events, tmp_path):
    train(events, tmp_path, shard="7/10")
    assert saved(tmp_path) == []


@pytest.mark.parametrize("shard", ["3/2", "1/0", "1", "-1/2", "a/b"])
def test_a_bad_shard_is_refused(shard, events, tmp_path):
    with pytest.raises(InputError, match="--shard takes I/N"):
        train(events, tmp_path, shard=shard)


def test_two_jobs_never_work_on_the_same_member(events, tmp_path):
    with RunFolder(tmp_path).claiming(range(1, 3, 2)):
        for options in ({}, {"resume": True}, {"shard": "1/2"}, {"shard": "1/3"}):
            with pytest.raises(InputError, match="Another job is working"):
                train(events, tmp_path, **options)
        train(events, tmp_path, shard="0/2")
    with RunFolder(tmp_path).claiming(None), pytest.raises(InputError, match="Another job"):
        train(events, tmp_path, shard="1/2")
    assert saved(tmp_path) == [0, 2]


def test_a_killed_job_leaves_no_lock(events, tmp_path):
    train(events, tmp_path, shard="0/3")
    holder = [sys.executable, "-c", HOLDER, tmp_path / ".locks" / "run"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        with pytest.raises(InputError, match="Another job"):
            train(events, tmp_path, shard="1/3")
        job.kill()
    train(events, tmp_path, shard="1/3")
    assert saved(tmp_path) == [0, 1]
