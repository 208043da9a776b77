import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sigsift.cli.main import main

TINY = "--model melis --repeats 1 --jobs 1 --set hidden=48,48 --set epochs=3 --resamples 200"
FIELDS = {
    "auc", "log_loss", "ams", "ams_interval", "cut", "selected_fraction", "signal", "background",
}  # fmt: skip


def exit_code(arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    return stop.value.code


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def trained(toy_frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    toy_frame.to_csv(events := folder / "events.csv", index=False)
    assert exit_code(["train", str(events), "-o", str(folder / "run"), *TINY.split()]) == 0
    return folder


@pytest.fixture
def command(trained, tmp_path, monkeypatch, capsys):
    """Runs a line in a folder of its own, where `events.csv` and `run` exist."""
    monkeypatch.chdir(tmp_path)
    for name in ("events.csv", "run"):
        Path(name).symlink_to(trained / name)

    def call(line):
        capsys.readouterr()
        return exit_code(line.split()), *capsys.readouterr()

    return call


@pytest.fixture
def answer(command):
    def call(line):
        code, out, err = command(f"{line} --json")
        assert code == 0, err
        return json.loads(out)

    return call


@pytest.fixture
def refused(command, trained, tmp_path):
    def check(line, *named):
        before = contents(tmp_path) | contents(trained)
        code, out, err = command(line)
        assert (code, out) == (2, "")
        (message,) = (text for text in err.splitlines() if text.startswith("Error: "))
        assert [name for name in named if name not in message] == [], message
        assert "Traceback" not in err
        assert "members of" not in err  # no training began
        assert contents(tmp_path) | contents(trained) == before

    return check


@pytest.fixture
def frame(toy_frame):
    return toy_frame.head(200).drop(columns=["KaggleSet", "KaggleWeight"]).astype(object)


READERS = [f"train bad.csv -o new {TINY}", "evaluate run bad.csv", "predict run bad.csv -o out.csv"]


@pytest.mark.parametrize("line", READERS, ids=lambda line: line.split()[0])
class TestEveryReader:
    def test_a_missing_file(self, refused, line):
        refused(line, "bad.csv", "no file")

    def test_an_empty_file(self, refused, line):
        Path("bad.csv").touch()
        refused(line, "bad.csv", "empty")

    def test_a_header_alone(self, refused, frame, line):
        frame.head(0).to_csv("bad.csv", index=False)
        refused(line, "bad.csv", "no events")

    def test_a_missing_column(self, refused, frame, line):
        frame.drop(columns="PRI_met").to_csv("bad.csv", index=False)
        refused(line, "bad.csv", "PRI_met")

    @pytest.mark.parametrize("cell", ["many", np.inf, -1e300])
    def test_a_cell_that_is_no_usable_number(self, refused, frame, line, cell, command, caplog):
        frame.loc[150, "PRI_met"] = cell
        frame.to_csv("bad.csv", index=False)
        if line.startswith("predict") and cell != "many":
            assert command(line)[0] == 0
            assert "bad.csv: the feature 'PRI_met' is infinite in 1 of the rows" in caplog.text
        else:
            refused(line, "bad.csv", "PRI_met", "row 151")


@pytest.mark.parametrize(
    ("column", "cell"), [("Weight", np.inf), ("Weight", ""), ("Label", "x"), ("EventId", "e1")]
)
def test_a_bad_weight_label_or_id(refused, frame, column, cell):
    frame.loc[150, column] = cell
    frame.to_csv("bad.csv", index=False)
    refused(READERS[0], "bad.csv", column, "row 151")


@pytest.mark.parametrize("line", READERS[:2])
def test_one_class_only(refused, frame, line):
    frame.assign(Label="b").to_csv("bad.csv", index=False)
    refused(line, "bad.csv", "one class", "Label")


@pytest.mark.parametrize("line", [*READERS[:2], f"{READERS[2]} --kaggle"])
def test_duplicate_ids(refused, frame, line):
    frame.loc[150, "EventId"] = frame.EventId[6]
    frame.to_csv("bad.csv", index=False)
    refused(line, "bad.csv", "EventId", "row 7", "row 151")


@pytest.mark.parametrize(
    ("column", "cell", "named"),
    [
        ("RankOrder", 1, "RankOrder"),
        ("RankOrder", 201, "RankOrder"),
        ("Class", "x", "Class"),
        ("Class", "s", "RankOrder"),
        ("EventId", 5, "EventId"),
    ],
)
def test_an_invalid_submission(refused, frame, column, cell, named):
    rows = frame[["EventId"]].assign(RankOrder=range(1, 201), Class=["b"] * 170 + ["s"] * 30)
    rows.loc[9, column] = cell
    rows.to_csv("bad.csv", index=False)
    refused("score bad.csv events.csv", "bad.csv", named, "row 10")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--set epoch=3", ["'epoch'", "Did you mean 'epochs'"]),
        ("--set epochs", ["KEY=VALUE"]),
        ("--set epochs=many", ["epochs", "many"]),
        ("--set hidden=50", ["hidden", "multiples"]),
        ("--model meliss", ["Did you mean 'melis'"]),
        ("--folds 0", ["folds"]),
        ("--folds 1", ["--validation"]),
        ("--cut best", ["smoothed"]),
        ("--jobs 0", ["--jobs"]),
        ("--background-uncertainty 10", ["uncertainty"]),
    ],
)
def test_a_bad_option(refused, options, named):
    refused(f"train events.csv -o new {TINY} {options}", *named)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (f"train events.csv -o run {TINY}", ["run already holds a run"]),
        (f"train events.csv -o . {TINY}", ["isn't empty"]),
        (f"train events.csv -o events.csv {TINY}", ["is a file"]),
        ("predict run events.csv -o events.csv", ["is an input"]),
        ("predict run events.csv -o run/scores.parquet", ["part of the run"]),
        ("predict run events.csv -o out.xlsx", ["out.xlsx", ".csv"]),
        ("predict absent events.csv -o out.csv", ["absent isn't a run"]),
        ("evaluate run events.csv:privat", ["Did you mean 'private'"]),
    ],
)
def test_a_bad_path(refused, line, named):
    refused(line, *named)


def test_train_and_evaluate_print_one_object_with_the_promised_fields(answer):
    trained = answer(f"train events.csv -o new {TINY}")
    assert trained == json.loads(Path("new/metrics.json").read_text())
    for values in (trained, answer("evaluate new events.csv:private")):
        assert all(values[name] is not None for name in FIELDS)
        assert len(values["ams_interval"]) == 2


def test_a_submission_is_scored_set_by_set(answer):
    assert answer("predict run events.csv:test -o out.csv --kaggle") == {"output": "out.csv"}
    assert list(pd.read_csv("out.csv")) == ["EventId", "RankOrder", "Class"]
    shape = {name: set(values) for name, values in answer("score out.csv events.csv").items()}
    assert shape == dict.fromkeys(["public", "private"], {"ams", "signal", "background"})


def test_simulate_says_that_its_events_are_toys(answer):
    assert answer("simulate toys.parquet --events 50")["simulated"] is True
    assert len(pd.read_parquet("toys.parquet")) == 50


def test_help_imports_no_heavy_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "sigsift", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "train" in done.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "pydantic", "jax", "numba", "sklearn"}
