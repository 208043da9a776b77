"""Candidates that no id ties together, and events that are in two files, are refused."""

import tomllib
from pathlib import Path

import ntuples
import numpy as np
import pandas as pd
import pytest
from events_in_files import describe, toy, train, warned, write

from sigsift.checks.faults import Fault
from sigsift.checks.ids import id_warnings
from sigsift.errors import InputError
from sigsift.init.template import write_template
from sigsift.scoring.labelled import read_nominal

pytestmark = pytest.mark.usefixtures("here")
WITHOUT_NUMBER = ['id = "Entry$"', ""]
SIZES = np.random.default_rng(0).integers(1, 5, 400)
EVENT = np.arange(400).repeat(SIZES)
COUNTER = np.concatenate([np.arange(size) for size in SIZES])
ROWS = len(EVENT)


def faults_of(analysis, on_disk=False):
    source = ntuples.source_of(analysis)
    events = read_nominal(source, True, Path(), on_disk=on_disk)[1]
    findings = list(id_warnings(source, events))
    assert all(isinstance(finding, Fault) for finding in findings)
    return list(map(str, findings))


def unnumbered(*arguments, **more):
    return {name: values for name, values in toy(*arguments, **more).items() if name != "event"}


def candidates(seed, **more):
    """An event's rows are close in their features, and never equal."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 400))[:, EVENT] + rng.normal(0, 0.01, (2, ROWS))
    return {"a": a, "b": b, "weight": np.ones(ROWS)} | more


def picked(columns, rows):
    return {name: values[rows] for name, values in columns.items()}


def offered_id():
    write_template(["sig.root", "bkg.root"], path := Path("new.toml"))
    return tomllib.loads(path.read_text()).get("id")


@pytest.mark.parametrize("ids", WITHOUT_NUMBER)
@pytest.mark.parametrize(
    ("name", "values", "offer"),
    [
        ("evtNo", EVENT, ["evtNo"]),
        ("eventNumber", 2**60 + EVENT, ["eventNumber"]),
        ("EVT_ID", EVENT * 7919 % 10007, ["EVT_ID"]),
        ("ievt", EVENT.astype(float), ["ievt"]),
        ("nCandidate", COUNTER, None),
        ("cand_idx", COUNTER + 1, None),
        ("totCandidates", SIZES[EVENT], None),
    ],
)
def test_a_column_that_shows_candidates_is_named(name, values, offer, ids):
    write(sig=candidates(1, **{name: values}), bkg=candidates(2, **{name: values}))
    (fault,) = faults_of(describe(ids))
    assert f"{name!r} of " in fault
    assert f"{ROWS:,} rows are of 400 events" in fault
    assert offered_id() == offer


def test_shuffled_candidates_are_found_and_the_offered_id_ties_them(rng):
    numbers = {"runNo": EVENT // 100, "evtNo": EVENT % 100, "id": np.arange(ROWS)}
    write(sig=unnumbered(ROWS, 1, **numbers | {"evtNo": np.arange(ROWS)}))
    write(bkg=picked(candidates(2, **numbers), rng.permutation(ROWS)))
    for ids in (*WITHOUT_NUMBER, 'id = "id"'):
        assert "'evtNo' of bkg.root" in faults_of(describe(ids), on_disk=True)[0]
    assert offered_id() == ["runNo", "evtNo"]
    assert faults_of(describe('id = ["runNo", "evtNo"]')) == []


@pytest.mark.parametrize("more", [{}, {"evtNo": EVENT}])
def test_one_selected_candidate_for_each_event_needs_no_id(more):
    write(sig=candidates(1, nCandidate=COUNTER, **more))
    write(bkg=candidates(2, nCandidate=COUNTER, **more))
    assert faults_of(describe('select = "nCandidate == 0"')) == []


@pytest.mark.parametrize(
    "more",
    [
        {"runNumber": EVENT // 50, "lumiBlock": EVENT, "LS": EVENT * 7919 % 10007},
        {"nJet": COUNTER, "nTracks": EVENT, "mass": EVENT / 7},
        {"nEvents": np.full(ROWS, ROWS), "eventType": EVENT // 100, "njets_event": SIZES[EVENT]},
        {"evtNo": 2**60 + np.arange(ROWS)},
        {"evtNo": np.arange(ROWS) % 300},
        {"evtNo": EVENT, "run": COUNTER},
        {"evtNo": np.full(ROWS, np.nan)},
    ],
    ids=["lumi", "counts", "constants", "wide", "restarting", "runs", "undefined"],
)
def test_other_repeating_columns_raise_no_alarm(more):
    write(sig=unnumbered(ROWS, 1, **more), bkg=unnumbered(ROWS, 0, **more))
    assert [faults_of(describe(ids)) for ids in WITHOUT_NUMBER] == [[], []]
    assert offered_id() == "Entry$"


def test_a_count_of_candidates_beside_the_best_one_raises_no_alarm(rng):
    write(sig=unnumbered(2000, 1, nCand=rng.geometric(0.9, 2000)))
    write(bkg=unnumbered(2000, 0, nCand=rng.poisson(1, 2000)))
    assert faults_of(describe("")) == []


@pytest.mark.parametrize("ids", WITHOUT_NUMBER)
@pytest.mark.parametrize("features", ['["a", "b"]', '["a"]'])
@pytest.mark.parametrize(
    "changed",
    [
        lambda columns: {name: values.astype(np.float32) for name, values in columns.items()},
        lambda columns: columns | {"weight": 1.1 * columns["weight"]},
    ],
    ids=["float32", "reweighted"],
)
def test_a_partial_reprocessed_copy_is_named(changed, features, ids):
    b = unnumbered(800, 0)
    write(sig=unnumbered(400, 1), bkg=b, bkg_v2=changed(picked(b, slice(500))))
    for on_disk in (False, True):
        (fault,) = faults_of(describe(f"{ids}\nfeatures = {features}"), on_disk)
        assert "At least 500 rows repeat" in fault
        assert "bkg.root and bkg_v2.root" in fault


def test_a_float32_copy_is_found_through_derived_features():
    b = unnumbered(800, 0)
    write(sig=unnumbered(400, 1), bkg=b, bkg_v2={n: np.float32(v[:500]) for n, v in b.items()})
    features = [f"exp({n}*a) * b" for n in range(1, 12)]
    (fault,) = faults_of(describe(f"features = {features}"))
    assert 450 < int(fault.split()[2]) <= 500


def test_a_small_copy_is_found_among_many_events():
    b = unnumbered(300_000, 0)
    write(sig=unnumbered(400, 1), bkg=b, bkg_v2=picked(b, slice(100)) | {"weight": np.zeros(100)})
    assert "At least 100 rows repeat" in faults_of(describe(""))[0]


def test_a_reweighted_copy_within_a_file_is_refused():
    b = picked(unnumbered(800, 0), np.arange(1100) % 800) | {"weight": np.arange(1100.0)}
    write(sig=unnumbered(400, 1), bkg=b)
    assert "At least 300 rows repeat" in faults_of(describe(""))[0]


@pytest.mark.parametrize("ids", ['id = "event"', *WITHOUT_NUMBER])
def test_signal_events_in_a_background_file_are_refused(ids):
    s, b = toy(400, 1), toy(800, 0, first=1000)
    write(sig=s, bkg={name: np.append(s[name][:150], b[name]) for name in s})
    describe(ids)
    cause = "At least 150 rows are both signal, in sig.root, and background, in bkg"
    with pytest.raises(InputError, match=cause):
        train()
    assert warned(train(allow="signal_in_background"), cause)


def test_signal_events_in_another_labelled_file_are_refused():
    frame = pd.DataFrame(unnumbered(400, 1))
    frame.assign(label=1).to_parquet("one.parquet")
    frame[:150].assign(label=0).to_parquet("two.parquet")
    (fault,) = faults_of({"files": "*.parquet", "label": "label", "features": ["a", "b"]})
    assert "150 rows are both signal, in one.parquet, and background, in two.parquet" in fault


@pytest.mark.parametrize("ids", ['id = "event"', *WITHOUT_NUMBER])
def test_events_may_serve_twice_under_other_weights(ids):
    write(sig=toy(400, 1), bkg=(b := toy(800, 0, first=400)), again=picked(b, slice(500)))
    more = '[samples.c]\nrole = "background"\nfiles = ["again.root", "sig.root"]\nweight = "a*a"'
    assert faults_of(describe(ids, more=more)) == []


@pytest.mark.parametrize("step", [1, 0.25, 0.01, 0.001])
@pytest.mark.parametrize("features", ['["a", "b"]', '["a", "2*a"]'])
@pytest.mark.parametrize("ids", WITHOUT_NUMBER)
def test_discrete_features_are_no_copies(step, features, ids, rng):
    for stem, count in {"sig": 3000, "bkg_1": 20_000, "bkg_2": 3000, "bkg_3": 60}.items():
        a, b = np.round(rng.normal(size=(2, count)) / step) * step
        write(**{stem: {"a": a, "b": b, "weight": rng.random(count)}})
    assert faults_of(describe(f"{ids}\nfeatures = {features}")) == []


def test_files_with_one_row_for_each_cell_of_a_grid_are_no_copies(rng):
    a, b = np.mgrid[:20, :20].reshape(2, -1) + 0.5
    write(**{stem: {"a": a, "b": b, "weight": rng.random(400)} for stem in ("sig", "bkg")})
    assert faults_of(describe('id = "Entry$"')) == []


def test_a_csv_file_with_an_empty_row_shows_its_candidates():
    frame = pd.DataFrame(candidates(1, evtNo=EVENT, label=EVENT % 2))
    lines = frame.to_csv(index=False).splitlines()
    Path("events.csv").write_text("\n".join([*lines[:600], ",,,,", *lines[600:]]))
    analysis = {"files": "events.csv", "label": "label", "features": ["a", "b"]}
    assert "'evtNo' of events.csv" in faults_of(analysis)[0]
    write_template(["events.csv"], path := Path("new.toml"))
    assert tomllib.loads(path.read_text())["id"] == ["evtNo"]
