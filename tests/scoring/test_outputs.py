"""No command destroys a file, and no row or value lands in the wrong place."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy_analysis
from events_in_files import describe, toy, train, warned, write

import sigsift
from sigsift import DivergenceError, InputError
from sigsift.higgsml import layout as higgsml
from sigsift.workflow import prediction
from sigsift.workflow.comparison import compare


@pytest.fixture
def run(here):
    write(sig=toy(400, 1), bkg=toy(400, 0), new=toy(400, 0, 3, 900))
    describe()
    return train()


def test_no_output_replaces_an_input_or_a_runs_file(run, here):
    other = train("other")
    Path("run/report.html").write_text("the report")
    Path("link.root").symlink_to("bkg.root")
    before = {path: path.read_bytes() for path in here.rglob("*") if path.is_file()}
    for name in ("bkg.root", "link.root", "new.root", "other/scores.parquet"):
        with pytest.raises(InputError, match="would be lost"):
            run.write_predictions("new.root", name)
    for name in ("analysis.toml", "sig.root", "run/report.html", "other/members/0000.safetensors"):
        with pytest.raises(InputError, match="would be lost"):
            run.export("pyhf", name)
    with pytest.raises(InputError, match="would be lost"):
        compare([run.path, other.path], page=Path("run/report.html"))
    assert before == {path: path.read_bytes() for path in here.rglob("*") if path.is_file()}

    write(bkg=toy(400, 0, 8))  # an input is known by its place too, from any folder
    os.chdir("other")
    with pytest.raises(InputError, match="would be lost"):
        sigsift.load("../run").write_predictions("../new.root", "../bkg.root")


def test_an_earlier_output_is_replaced(run):
    for data in ("sig.root", "new.root"):
        run.write_predictions(data, "scores.csv")
    assert pd.read_csv("scores.csv").event[0] == 900


def test_a_diverged_resume_spares_the_users_files(run):
    options = {
        "model": "mlp",
        "parameters": {"optimizer": "sgd", "learning_rate": 1e9, "epochs": 2},
    }
    with pytest.raises(DivergenceError):
        train("new", shard="0/2", **options)
    notes = [Path("new/notes.txt"), Path("new/checkpoints/why.txt"), Path("new/members/list.txt")]
    for path in notes:
        path.write_text("mine")
    with pytest.raises(DivergenceError):
        train("new", resume=True, **options)
    assert {path for path in Path("new").rglob("*") if path.is_file()} == set(notes)


@pytest.mark.parametrize("dropped", ["", "members", "scores", "run"])
def test_complete_json_must_cover_every_file(dropped, run):
    checksums = json.loads((path := run.path / "complete.json").read_text())
    path.write_text(json.dumps({k: v for k, v in checksums.items() if not k.startswith(dropped)}))
    with pytest.raises(InputError, match="complete.json is damaged"):
        sigsift.load("run")


def test_a_new_setting_does_not_stop_a_resume(run):
    train("begun", shard="0/2")
    manifest = json.loads((path := Path("begun/run.json")).read_text())
    del manifest["identity"]["settings"]["device"], manifest["analysis"]["regions"]
    del manifest["analysis"]["samples"]["s"]["scale"]
    path.write_text(json.dumps(manifest))
    assert train("begun", resume=True).metrics == run.metrics


def test_predict_keeps_a_frames_index(run):
    frame = pd.DataFrame(toy(400, 0)).sample(frac=0.5, random_state=0)
    expected = run.scores.query("sample == 'b'").set_index("event_id").score[frame.event]
    assert list(frame.assign(score=run.predict(frame).score).score) == list(expected)


@pytest.mark.parametrize("name", ["selected", "score", "preselected"])
def test_an_id_named_like_an_output_is_kept(name, here):
    write(sig=toy(400, 1, **{name: np.arange(400) + 7}), bkg=toy(400, 0, **{name: np.arange(400)}))
    describe(f'id = "{name}"\nselect = "a > -9"')
    scores = train().predict("sig.root")
    assert list(scores[f"id_{name}"]) == list(range(7, 407))
    assert scores.selected.dtype == bool


def test_an_id_in_the_toys_range_does_not_make_toys():
    ids = np.append(np.arange(99), higgsml.TOY_IDS.start)
    assert not higgsml.are_toys(ids, ["EventId"])
    assert not higgsml.are_toys(ids[-1:], ["run", "event"])
    assert higgsml.are_toys(ids[-1:], ["eventid"])


def test_evaluate_applies_the_selection_that_it_is_given(run, caplog):
    metrics = run.evaluate(describe('id = "event"\nselect = "a > 0"'), rescale=False)
    assert metrics.events == np.sum(toy(400, 1)["a"] > 0) + np.sum(toy(400, 0)["a"] > 0)
    assert "The file's selection applies" in caplog.text
    assert run.predict("analysis.toml").score.notna().all()
    assert "The run's applies" in caplog.text


def test_an_absurd_value_is_named(run):
    assert not warned(run, "reaches")
    write(bkg=(b := toy(400, 0)) | {"b": np.append(b["b"][1:], -1e30)})
    assert warned(train("absurd"), "'b' reaches 1e+30")


@pytest.mark.parametrize("output", ["all.csv", "{stem}.csv"])
def test_files_scored_side_by_side_give_the_same_bytes(output, toy_frame, tmp_path, monkeypatch):
    run = toy_analysis.train(
        toy_frame[:800].drop(columns=["KaggleSet", "KaggleWeight"]), tmp_path / "trained"
    )
    for number in range(3):
        toy_frame[number::3].to_parquet(tmp_path / f"part{number}.parquet")
    monkeypatch.setattr(prediction, "_WORTH_WORKERS", 0)
    for jobs in (1, 2):
        (tmp_path / str(jobs)).mkdir()
        run.write_predictions(tmp_path / "part*.parquet", tmp_path / str(jobs) / output, jobs=jobs)
    alone, together = ({p.name: p.read_bytes() for p in tmp_path.glob(f"{n}/*")} for n in (1, 2))
    assert alone == together != {}
