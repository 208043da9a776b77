"""In Python: a dictionary of data frames as samples, and Awkward arrays."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import toy_analysis
from events_in_files import toy

import sigsift
from sigsift.errors import InputError

OPTIONS = {"features": ["a", "b"], "weight": "weight", "id": "event"}
HIGGS, TOP, DATA = (pd.DataFrame(toy(200, s, seed)) for seed, s in enumerate((1, 0, 0)))


def test_frames_give_the_run_of_their_files(here):
    frames = {"higgs": HIGGS, "top": TOP, "data": DATA}
    text = 'features = ["a", "b"]\nweight = "weight"\nid = "event"\n'
    for (name, frame), role in zip(frames.items(), ("signal", "background", "data"), strict=True):
        frame.to_parquet(f"{name}.parquet")
        text += f'[samples.{name}]\nfiles = "{name}.parquet"\nrole = "{role}"\n'
    (here / "analysis.toml").write_text(text)
    run = toy_analysis.train(frames, "run", signal="higgs", **OPTIONS)
    of_files = toy_analysis.train("analysis.toml", "files")
    pd.testing.assert_frame_equal(run.scores, of_files.scores)
    assert run.evaluate(frames).auc == of_files.evaluate("analysis.toml").auc
    tighter = toy_analysis.assess(run, "tighter", frames, select="a > 0")
    assert len(tighter.scores) == (HIGGS.a > 0).sum() + (TOP.a > 0).sum()
    with pytest.raises(InputError, match="'higgs' was a data frame"):
        toy_analysis.assess(run, "other", select="a > 0")
    with pytest.raises(InputError, match="one data frame at a time"):
        run.predict(frames)


@pytest.mark.parametrize("form", [pd.DataFrame, dict, ak.Array])
def test_keys_give_the_roles_and_data_stay_blind(form):
    frames = {"Signal": toy(30, 1), "top": toy(20, 0), "data": toy(10, 0)}
    read = sigsift.read({name: form(own) for name, own in frames.items()}, **OPTIONS)
    assert read["sample"].tolist() == ["Signal"] * 30 + ["top"] * 20
    np.testing.assert_array_equal(read.a[30:], np.float32(frames["top"]["a"]))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"higgs": HIGGS, "top": TOP}, {}, "None of the samples higgs, top is the signal"),
        ({"higgs": HIGGS, "top": TOP}, {"signal": "hgigs"}, "Did you mean 'higgs'"),
        ({"signal": HIGGS, "top": TOP, "data18": DATA}, {}, "'data18' would be a background"),
        ({"signal": HIGGS, "signal_500": TOP}, {}, "'signal_500' would be a background"),
        ({"signal": HIGGS, "top": TOP}, {"signal": "top"}, "'signal' would be a background"),
        ({"signal": HIGGS, "top": TOP}, {"label": "a"}, "takes no label"),
        ({"signal": HIGGS, "top": np.zeros(200)}, {}, "'signal' is a table, but 'top' isn't"),
        ({"signal": HIGGS, "top": TOP, "data": TOP}, {}, "very events of the collision data"),
        ({"signal": HIGGS, "top": TOP, "other": TOP}, {}, "holds the same events"),
        (HIGGS, {"friends": "a.root"}, "Only files have friends"),
        (ak.Array([[{"a": 1}], []]), {}, "one record for each event"),
    ],
)
def test_doubt_is_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        sigsift.read(data, **OPTIONS | options)


def test_columns_may_be_called_signal_and_data():
    columns = {"signal": np.array([1, 0]), "data": np.array([2.5, 3.5])}
    assert sigsift.read(columns, label="signal")["data"].tolist() == [2.5, 3.5]
