"""An event's rows share a fold and count as one in errors; a row that was read twice is refused."""

import json
import tomllib
from pathlib import Path

import ntuples
import numpy as np
import pandas as pd
import pytest
from events_in_files import describe, toy, train, warned, write
from hypothesis import given
from hypothesis import strategies as st

from sigsift import InputError
from sigsift.assessment.metrics import FigureOfMerit
from sigsift.init.template import write_template
from sigsift.stats import candidates
from sigsift.stats.cuts import curve_of
from sigsift.stats.histograms import histograms
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance

pytestmark = pytest.mark.usefixtures("here")
DEEP = {"model": "xgboost", "parameters": {"n_estimators": 40}}


def tripled(columns, blur=0.0):
    """Three candidates for each event, each with its weight."""
    rows = {name: values.repeat(3) for name, values in columns.items()}
    count = len(rows["a"])
    rows["b"] = rows["b"] + np.random.default_rng(count).normal(0, blur, count)
    return rows | {"k": np.arange(count) % 3}


def noise():
    write(sig=tripled(toy(500, 0, 1), 0.01), bkg=tripled(toy(501, 0, 2, 500), 0.01))


@pytest.mark.parametrize("split", ["event-id", "stratified"])
def test_candidates_share_a_fold_so_noise_stays_noise(split):
    noise()
    describe()
    run = train(split=split, **DEEP)
    assert run.metrics.auc == pytest.approx(0.5, abs=0.05)
    assert run.metrics.samples["b"]["yield"] == pytest.approx(501)
    assert not warned(run, "candidate")


@pytest.mark.parametrize(
    ("ids", "warning"),
    [
        ('id = ["event", "k"]', "includes 'k'"),
        ('id = "Entry$"', "Neighbouring"),
        ("", "Neighbouring"),
    ],
)
def test_an_id_that_parts_candidates_is_refused(ids, warning):
    noise()
    describe(ids)
    with pytest.raises(InputError, match=f"{warning}.*--allow candidates"):
        train()


def test_errors_take_an_event_as_one():
    """Splitting each event into three equal candidates changes no error."""
    s, b = toy(600, 1), toy(900, 0)
    write(sig=tripled(s), bkg=tripled(b))
    describe()
    run = train()
    kept = run.scores.query("sample == 'b' and score >= @run.cut")
    assert run.metrics.samples["b"]["selected_error"] == pytest.approx(np.sqrt(len(kept) / 3))
    run.export("pyhf", "workspace.json")
    background = json.loads(Path("workspace.json").read_text())["channels"][0]["samples"][1]
    variances = np.sum(
        [np.square(modifier["data"]) for modifier in background["modifiers"]], axis=0
    )
    assert variances == pytest.approx(np.add(background["data"], 1))  # with one unseen event


def test_the_curve_and_the_interval_of_split_events_are_those_of_whole_ones(rng):
    labels = np.arange(2000) % 2 == 1
    whole = Scored.of(labels, rng.normal(labels), rng.choice([1.0, 3.0, -0.5], 2000))
    rows = rng.permutation(np.arange(2000).repeat(4))
    parts = whole[rows]
    parts = Scored(parts.labels, parts.scores, parts.weights, parts.samples, rows)
    curves = [curve_of(events, Significance(0)) for events in (whole, parts)]
    np.testing.assert_allclose(curves[1].error[50:], curves[0].error[50:], rtol=1e-6)
    merit = FigureOfMerit(Significance(0), 2000, fixed_totals=False)
    whole = whole[rows[parts.is_counted]]  # in the same order, since the resamples follow it
    one, other = (merit.of(e, e.scores > 1, False)["ams_interval"] for e in (whole, parts))
    assert other == pytest.approx(one)


@given(st.integers(0, 10**6))
def test_variances_match_a_sum_by_hand(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"event": rng.integers(12, size=40), "w": rng.normal(1, 1, 40)})
    rows["x"] = rng.random(40)

    def by_hand(part):
        return (part.groupby("event").w.sum() ** 2).sum()

    event, w, x = (rows[name].to_numpy() for name in rows)
    assert candidates.variance(w, event) == pytest.approx(by_hand(rows))
    variances = histograms(x, w, np.zeros(40, int), 1, np.array([0, 0.3, 1]), event)[1]
    expected = [by_hand(rows[rows.x < 0.3]), by_hand(rows[rows.x >= 0.3])]
    assert variances[0] == pytest.approx(expected)


@pytest.mark.parametrize("ids", ['id = "event"', 'id = "Entry$"', ""])
def test_a_repeated_file_or_row_is_refused(ids):
    b = toy(800, 0)
    write(sig=toy(400, 1), bkg=b, bkg_copy=b)
    with pytest.raises(InputError, match="bkg_copy.root holds the same events as bkg.root"):
        ntuples.read(describe(ids))
    write(
        bkg_copy={
            name: np.append(values, b[name][7]) for name, values in toy(99, 0, 5, 900).items()
        }
    )
    with pytest.raises(InputError, match="bkg.root, entry 7 and bkg_copy.root, entry 99 are one"):
        ntuples.read("analysis.toml")


def discrete(count, share, seed):
    rng = np.random.default_rng(seed)
    columns = {"a": rng.binomial(2, share, count), "b": rng.binomial(1, share, count)}
    return columns | {"weight": np.full(count, 0.5)}


def test_equal_features_alone_are_no_duplicate():
    write(sig=discrete(900, 0.7, 1), bkg=discrete(900, 0.2, 2))
    assert len(ntuples.read(describe('id = "Entry$"'))) == 1800
    write(bkg_copy=discrete(900, 0.2, 2))
    with pytest.raises(InputError, match="holds the same events"):
        ntuples.read("analysis.toml")


def test_a_copy_under_other_ids_is_refused():
    b = toy(800, 0)
    write(sig=toy(400, 1), bkg=b, bkg_copy=b | {"event": b["event"] + 5000})
    describe()
    with pytest.raises(InputError, match="At least 800 rows repeat the features"):
        train()


def test_discrete_features_need_an_id_and_the_entry_is_one():
    write(sig=discrete(900, 0.7, 1), bkg=discrete(900, 0.2, 2))
    describe("")
    with pytest.raises(InputError, match=r'id = "Entry\$"'):
        train()
    describe('id = "Entry$"')
    run = train()
    assert run.metrics.auc > 0.85
    scores = run.predict("bkg.root")
    assert list(scores.entry) == list(range(900))
    assert list(scores.score) == list(run.scores.query("sample == 'b'").score)


def test_equal_entries_of_two_files_are_different_events():
    write(sig=toy(400, 1), bkg_1=toy(500, 0, 1), bkg_2=toy(500, 0, 2))
    describe('id = "Entry$"')
    row = (run := train()).metrics.samples["b"]
    assert row["selected_error"] == pytest.approx(np.sqrt(row["selected_events"]))
    assert not warned(run, "recurs")
    describe()
    assert warned(train("by-event"), "recurs in another file of its sample 500 times")


@pytest.mark.parametrize(
    ("columns", "expected"), [(toy(300, 0), "Entry$"), (tripled(toy(300, 0), 1), None)]
)
def test_init_offers_the_entry_unless_rows_look_like_candidates(columns, expected):
    write(sig={name: values for name, values in columns.items() if name != "event"})
    write_template(["sig.root"], path := Path("new.toml"))
    assert tomllib.loads(path.read_text()).get("id") == expected
