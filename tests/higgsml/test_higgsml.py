import numpy as np
import pandas as pd
import pytest

from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError
from sigsift.higgsml.layout import BACKGROUND_YIELD, SIGNAL_YIELD
from sigsift.higgsml.submission import submission
from sigsift.kinematics import HIGGSML_FEATURES
from sigsift.reading.completion import completed
from sigsift.reading.opening import open_source
from sigsift.scoring.labelled import read_events
from sigsift.tables.writers import write_table
from sigsift.workflow.contest import score_submission

YIELDS = {"signal": SIGNAL_YIELD, "background": BACKGROUND_YIELD}
FORMATS = pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet"])


def saved(frame, path):
    write_table(path, [pd.DataFrame(frame).to_dict("series")])
    return path


def read(data):
    return read_events(completed(open_source(data, Analysis())))


@FORMATS
@pytest.mark.parametrize(
    "absent", [[], ["KaggleSet", "KaggleWeight"], ["Weight"], ["EventId"]], ids=str
)
def test_every_labelled_layout(absent, suffix, toy_frame, tmp_path):
    events = read(saved(toy_frame.drop(columns=absent), tmp_path / f"events{suffix}"))
    expected = toy_frame[list(HIGGSML_FEATURES)].replace(-999.0, np.nan).to_numpy(np.float32)
    np.testing.assert_array_equal(events.features, expected)
    np.testing.assert_array_equal(events.labels, toy_frame.Label == "s")
    ids = toy_frame.index if "EventId" in absent else toy_frame.EventId
    np.testing.assert_array_equal(events.ids, ids)
    assert events.yields == pytest.approx(YIELDS)


@FORMATS
def test_a_suffix_picks_sets_and_renormalises_them(suffix, toy_frame, tmp_path):
    path = saved(toy_frame, tmp_path / f"events{suffix}")
    sets = {"training": "t", "public": "b", "private": "v", "test": "bv", "all": "tbv"}
    for name, letters in sets.items():
        events, own = read(f"{path}:{name}"), toy_frame[toy_frame.KaggleSet.isin(list(letters))]
        np.testing.assert_array_equal(events.ids, own.EventId)
        shares = own.Weight / own.groupby("Label").Weight.transform("sum")
        totals = np.where(own.Label == "s", SIGNAL_YIELD, BACKGROUND_YIELD)
        np.testing.assert_allclose(events.weights, shares * totals)


@FORMATS
def test_a_truncated_file_is_refused(suffix, toy_frame, tmp_path):
    path = saved(toy_frame, tmp_path / f"events{suffix}")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        read(path)


@pytest.mark.parametrize(
    ("change", "suffix", "message"),
    [
        (lambda f: f.iloc[:, :31], "", "this one is for predict"),
        (lambda f: f.drop(columns="PRI_met"), "", "no column PRI_met"),
        (lambda f: f.assign(Label="b"), "", "one class only"),
        (lambda f: f.assign(EventId=5), "", "Duplicate id.*line 2.*line 3"),
        (lambda f: f.assign(PRI_met=np.inf), "", "line 2.*PRI_met.*finite"),
        (lambda f: f.drop(columns="KaggleSet"), ":public", "drop the suffix"),
        (lambda f: f, ":pubic", "Did you mean 'public'"),
    ],
)
def test_unusable_events_are_refused(change, suffix, message, toy_frame, tmp_path):
    with pytest.raises(InputError, match=message):
        read(f"{saved(change(toy_frame[:50]), tmp_path / 'events.csv')}{suffix}")


def test_the_real_events_are_renormalised(real_events):
    events = read(real_events)
    assert events.features.shape == (22_889, 30)
    assert events.yields == pytest.approx(YIELDS)


@pytest.mark.parametrize(("everything", "expected"), [(True, 1.0790735), (False, 67.711123)])
def test_known_scores(everything, expected, real_data, tmp_path):
    path = real_data / "higgsml" / "training-solution.csv.gz"
    solution = pd.read_csv(path)
    signal = (solution.Label == "s").to_numpy()
    rows = submission(solution.EventId.to_numpy(), signal, 1 if everything else signal.mean())
    scores = score_submission(saved(rows, tmp_path / "submission.csv"), path)
    assert scores["all"]["ams"] == pytest.approx(expected, rel=1e-7)


def test_each_set_is_scored_alone_and_a_part_is_renormalised(toy_frame, tmp_path, caplog):
    ids = toy_frame.EventId.to_numpy()[:1000]
    path = saved(submission(ids, ids, 1), tmp_path / "submission.csv")
    scores = score_submission(path, saved(toy_frame, tmp_path / "solution.parquet"))
    expected = pytest.approx({"ams": 1.0790735, **YIELDS})
    assert scores == dict.fromkeys(("training", "public", "private"), expected)
    assert "renormalised" in caplog.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,1,b 1,2,s", "Duplicate id"),
        ("1,1,b 9,2,s", "line 3.*'EventId' is '9'"),
        ("1,1,b 2,1,s", "line 3.*used once"),
        ("1,0,b 2,1,s", "line 2.*one of 1 to 2"),
        ("1,1,b 2,3,s", "line 3.*one of 1 to 2"),
        ("1,1,b 2,1.5,s", "line 3.*whole number"),
        ("1,1,b 2,2,x", "line 3.*s or b"),
        ("1,2,b 2,1,s", "line 3.*above that of every b"),
        ("1,1,b 2,2", "line 3.*2 cells"),
        ("1,1,s", "one class only"),
        ("", "no events"),
    ],
)
def test_invalid_submissions(rows, message, tmp_path):
    (tmp_path / "solution.csv").write_text("EventId,Label,Weight\n1,b,1\n2,s,1\n")
    (tmp_path / "entry.csv").write_text("\n".join(["EventId,RankOrder,Class", *rows.split(), ""]))
    with pytest.raises(InputError, match=message):
        score_submission(tmp_path / "entry.csv", tmp_path / "solution.csv")
