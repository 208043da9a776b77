import json
import logging
import resource
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from learning_stage import listening_to_training
from numpy.testing import assert_array_equal
from small_runs import TREES, held_out, saved, train

import sigsift
from sigsift import InputError
from sigsift.workflow import stages

NETWORKS = {
    "numba": ("melis", {"hidden": "24,24", "initial_deviation": 0.2, "learning_rate": 0.3}),
    "jax": ("mlp", {"hidden": "8,8"}),  # with Adam's moments, and early stopping
}


@pytest.fixture(scope="module")
def unbroken(toy_frame, tmp_path_factory):
    train(toy_frame, run := tmp_path_factory.mktemp("unbroken"), shard="1/1")
    return held_out(run)


@contextmanager
def interrupted_at(fraction):
    def listener(done):
        if done >= fraction:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), listening_to_training(listener):
        yield


@contextmanager
def full_disk(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def full_once_read():
    read = stages.read

    def read_and_fill(*arguments):
        dataset = read(*arguments)
        stack.enter_context(full_disk(500))
        return dataset

    with ExitStack() as stack, mock.patch.object(stages, "read", read_and_fill):
        yield


def test_after_an_interrupt_only_what_is_missing_is_trained(toy_frame, unbroken, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    with interrupted_at(0.5):
        train(toy_frame, tmp_path / "run", resume=True)  # with nothing there, it starts afresh
    assert "1 of the 3 members saved" in caplog.text
    first = (path := tmp_path / "run/members/0000.safetensors").stat()
    with pytest.raises(InputError, match="already holds a run.*--resume"):
        train(toy_frame, tmp_path / "run")

    run = train(toy_frame, tmp_path / "run", resume=True)
    assert "Training 2 of the 3" in caplog.text
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (first.st_ino, first.st_mtime_ns)
    assert_array_equal(held_out(run.path), unbroken)
    assert train(toy_frame, run.path, resume=True).metrics == run.metrics
    assert "nothing to train" in caplog.text


@pytest.mark.parametrize("file", ["run.json", "0001.safetensors"])
def test_a_full_disk_is_named_and_costs_nothing(file, toy_frame, unbroken, tmp_path):
    if file != "run.json":
        train(toy_frame, tmp_path, shard="0/3")
    with pytest.raises(OSError, match="no room to write .*events-"), full_disk(500):
        train(toy_frame, tmp_path, resume=True)
    with pytest.raises(OSError, match=f"no room to write .*{file}"), full_once_read():
        train(toy_frame, tmp_path, resume=True)
    assert not list(tmp_path.rglob(".partial-*"))
    train(toy_frame, tmp_path, shard="1/1")
    assert_array_equal(held_out(tmp_path), unbroken)


def test_a_change_is_refused_by_name(toy_frame, tmp_path):
    toy_frame.to_csv(events := tmp_path / "events.csv", index=False)
    train(events, run := tmp_path / "run", shard="0/3")
    for change, message in [
        ({"folds": 4}, "folds was 3 and is now 4"),
        ({"parameters": TREES | {"gamma": 1}}, "gamma was unset and is now '1'"),
        ({"select": "PRI_met > 5"}, "select was unset"),
    ]:
        with pytest.raises(InputError, match=message):
            train(events, run, resume=True, **change)
    train(events.rename(tmp_path / "moved.csv"), run, shard="1/3")  # the same events elsewhere
    toy_frame.assign(PRI_met=toy_frame.PRI_met + 1).to_csv(events, index=False)
    with pytest.raises(InputError, match="the events have changed.*events.csv"):
        train(events, run, resume=True)
    assert saved(run) == [0, 1]


def test_damage_and_other_versions_are_named(toy_frame, tmp_path, caplog):
    train(toy_frame, tmp_path, shard="1/1")
    manifest = json.loads((path := tmp_path / "run.json").read_text())
    manifest["versions"]["numpy"] = "1.0"
    path.write_text(json.dumps(manifest))
    (tmp_path / "members/0001.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="0001.safetensors is damaged.*Delete it"):
        train(toy_frame, tmp_path, resume=True)
    assert "numpy was '1.0'" in caplog.text
    for text, message in [
        (json.dumps(manifest | {"format_version": 99}), "format version 99"),
        ("{", "run.json is damaged"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            train(toy_frame, tmp_path, resume=True)
    assert saved(tmp_path) == [0, 1, 2]


@pytest.mark.parametrize("trainer", NETWORKS)
def test_a_network_goes_on_from_its_checkpoint(trainer, toy_frame, tmp_path, monkeypatch):
    model, parameters = NETWORKS[trainer]
    options = {
        "model": model,
        "parameters": parameters | {"epochs": 8},
        "repeats": 1,
        "shard": "0/3",
    }
    train(toy_frame, tmp_path / "unbroken", **options)
    monkeypatch.setenv("SIGSIFT_CHECKPOINT_SECONDS", "0")
    for name, first_epoch in [("intact", 6), ("damaged", 1)]:
        with interrupted_at(0.55):
            train(toy_frame, tmp_path / name, **options)
        (checkpoint,) = (tmp_path / name).glob("checkpoints/0/*")
        if name == "damaged":
            checkpoint.write_bytes(checkpoint.read_bytes()[:-1])
        reports = []
        with listening_to_training(reports.append):
            train(toy_frame, tmp_path / name, **options)
        assert np.ceil(8 * reports[0]) == first_epoch
        assert_array_equal(held_out(tmp_path / name), held_out(tmp_path / "unbroken"))
        assert not checkpoint.exists()


def test_a_bag_within_a_member_keeps_checkpoints(toy_frame, tmp_path, monkeypatch):
    monkeypatch.setenv("SIGSIFT_CHECKPOINT_SECONDS", "0")
    network = sigsift.NetworkClassifier(hidden=(6,), activation="lwta", optimizer="sgd", epochs=4)
    model = sigsift.CVBaggingClassifier(network, folds=2)
    with interrupted_at(0.2):
        train(toy_frame, tmp_path, model=model, parameters=None, shard="0/3")
    assert list(tmp_path.glob("checkpoints/0/*"))


def test_a_bad_interval_is_refused(toy_frame, tmp_path, monkeypatch):
    monkeypatch.setenv("SIGSIFT_CHECKPOINT_SECONDS", "often")
    with pytest.raises(InputError, match="SIGSIFT_CHECKPOINT_SECONDS must be a number"):
        train(toy_frame, tmp_path)


@pytest.mark.slow
def test_every_resume_after_a_kill_gives_identical_scores(tmp_path):
    harness = [sys.executable, Path(__file__).parents[1] / "killing.py", tmp_path, "2", "4"]
    tally = json.loads(subprocess.run(harness, stdout=subprocess.PIPE, check=True).stdout)
    assert tally["identical"] == tally["runs"] == 2
    assert tally["kills"] >= 6  # a timer may carry a run past its next point
    assert tally["in a write"]
