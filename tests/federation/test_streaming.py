import tempfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_runs import TREES, held_out, train

from sigsift import InputError
from sigsift.storage import disk_rows

EXPERTS = {f"expert.{key}": value for key, value in TREES.items()}


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    """Many chunks, in a folder that has to be empty again afterwards."""
    monkeypatch.setattr(disk_rows, "_CHUNK_BYTES", 50_000)
    monkeypatch.setattr(tempfile, "tempdir", str(folder := tmp_path_factory.mktemp("scratch")))
    yield
    assert not list(folder.glob("sigsift-*"))


@pytest.fixture
def frame(toy_frame):
    return toy_frame.drop(columns=["KaggleSet", "KaggleWeight"])


def federate(data, output, parameters=None, **options):
    settings = {"model": "per-category", "parameters": EXPERTS | (parameters or {}), "folds": 2}
    return train(data, output, **settings | options)


def test_rows_on_disk_read_like_an_array(tmp_path, rng):
    values, rows = rng.random((5000, 7), np.float32), disk_rows.DiskRows(tmp_path / "rows", 7)
    for part in np.array_split(values, 3):
        rows.append(part)
    wanted = rng.integers(5000, size=900)
    assert_array_equal(rows[wanted], values[wanted])
    assert_array_equal(rows[:, 3], values[:, 3])
    for matrix in (rows, values):
        assert_array_equal(np.vstack(list(disk_rows.chunks_of(matrix))), values)


@pytest.mark.parametrize("variant", ["paper", "soft", "corrected", "averaged"])
def test_a_stream_gives_the_scores_of_memory(variant, frame, tmp_path):
    for name, stream in (("memory", False), ("disk", True)):
        federate(frame, tmp_path / name, {"variant": variant}, stream=stream, shard="1/1")
    assert_allclose(held_out(tmp_path / "disk"), held_out(tmp_path / "memory"), atol=1e-5)


def test_events_past_the_limit_train_in_a_stream_and_predict(frame, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SIGSIFT_MAX_MEMORY_GB", "0.0001")
    with pytest.raises(InputError, match="memory limit"):
        federate(frame, tmp_path)
    frame = frame.assign(PRI_jet_num=(frame.index % 10 == 0) * 1)
    run = federate(frame, tmp_path, stream=True, split="event-id")
    assert "learns from the 1,000 that SIGSIFT_MAX_MEMORY_GB allows" in caplog.text
    assert max(e.events for member in run.bag.estimators for e in member.experts_) == 1000
    assert run.metrics.auc > 0.7
    assert_array_equal(run.predict(frame).score, run.scores.score)


def test_a_resume_refuses_a_limit_that_would_change_the_scores(frame, tmp_path, monkeypatch):
    federate(frame, tmp_path, stream=True, shard="0/2")
    monkeypatch.setenv("SIGSIFT_MAX_MEMORY_GB", "1")
    federate(frame, tmp_path, stream=True, shard="1/2")
    monkeypatch.setenv("SIGSIFT_MAX_MEMORY_GB", "0.0001")
    with pytest.raises(InputError, match="SIGSIFT_MAX_MEMORY_GB was 3000 and is now 1000"):
        federate(frame, tmp_path, stream=True, resume=True)


def test_only_a_federation_streams(frame, tmp_path):
    with pytest.raises(InputError, match="--stream needs --model federation"):
        train(frame, tmp_path, stream=True)


@pytest.mark.slow
def test_a_learned_router_streams_on_several_cores(frame, tmp_path):
    router = {"router.steps": 100, "router.trials": 2, "router.max_events": 600}
    memory = federate(frame, tmp_path / "memory", router, model="federation")
    disk = federate(frame, tmp_path / "disk", router, model="federation", stream=True, jobs=2)
    assert_allclose(disk.scores.score, memory.scores.score, atol=1e-5)
    assert_allclose(disk.predict(frame).score, memory.predict(frame).score, atol=1e-5)
