"""A run knows its events again, in whatever order their weights are summed."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from toy_analysis import assess, draw, train

import sigsift
from sigsift.tables import arrow_tables

STORED = Path(__file__).parents[1] / "stored_runs"
NORMALISED_BY_A_SUM = """
weight = "w"
luminosity = 3
[samples.s]
files = "s.parquet"
role = "signal"
cross_section = 7
sum_of_weights = "events"
[samples.b]
files = "b.parquet"
role = "background"
"""


def interrupt(run):
    Path(run, "complete.json").unlink()
    Path(run, "members", "0001.safetensors").unlink()


@pytest.fixture(params=["class factors", "cross-sections"])
def data(request, here, toy_frame, rng):
    if request.param == "class factors":
        toy_frame.drop(columns=["KaggleSet", "KaggleWeight"]).to_parquet("events.parquet")
        return "events.parquet"
    for name, mean in (("s", 1), ("b", 0)):
        draw(2000, mean, mean).assign(w=rng.lognormal(0, 2, 2000)).to_parquet(f"{name}.parquet")
    Path("analysis.toml").write_text(NORMALISED_BY_A_SUM)
    return "analysis.toml"


def test_a_run_resumes_with_its_own_weights_in_other_chunks(data, monkeypatch):
    scores = train(data, "run").scores
    interrupt("run")
    monkeypatch.setattr(arrow_tables, "CHUNK_EVENTS", 7)
    assert not train(data, "fresh").scores.weight.equals(scores.weight)
    assert train(data, "run", resume=True).scores.equals(scores)


def test_a_slightly_changed_weight_is_still_another_event(data):
    train(data, "run")
    interrupt("run")
    file, column = ("s.parquet", "w") if data == "analysis.toml" else (data, "Weight")
    events = pd.read_parquet(file)
    events.loc[5, column] *= 1 + 1e-6
    events.to_parquet(file)
    with pytest.raises(sigsift.InputError, match="the events have changed"):
        train(data, "run", resume=True)


@pytest.fixture
def format_1_in_other_chunks(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format-1", tmp_path / "stored"))
    monkeypatch.setattr(arrow_tables, "CHUNK_EVENTS", 7)
    monkeypatch.setattr("sigsift.tables.csv_table._BLOCK_BYTES", 2000)


def test_a_run_of_format_1_is_assessed_from_a_converted_file(format_1_in_other_chunks):
    pd.read_csv("higgsml.csv.gz").to_parquet("higgsml.parquet")
    Path("higgsml.csv.gz").unlink()
    run = sigsift.load("stratified")
    assert assess(run, "again", "higgsml.parquet").scores.equals(run.scores)
    assert run.predict("higgsml.parquet", weights=True).weight.equals(run.scores.weight)


def test_an_unfinished_run_of_format_1_resumes_in_other_chunks(format_1_in_other_chunks):
    parameters = {"n_estimators": 6, "max_depth": 3}
    run = train("higgsml.csv.gz", "unfinished", resume=True, model="xgboost", parameters=parameters)
    assert run.scores.score.equals(sigsift.load("stratified").scores.score)
