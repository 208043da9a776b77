"""`check` and `read`: the events before any training."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from toy_analysis import REGIONS, collisions, draw, train, write_analysis

import sigsift
from sigsift import InputError
from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.cli.main import main
from sigsift.workflow.checking import check

IDLE = '[systematics.idle]\nup = { columns = { x = "x" } }\n'


def test_check_gives_the_yields_and_warnings_of_a_training(here, capsys):
    analysis = write_analysis(Path("in"), "yields = [20, 900]\n" + REGIONS + IDLE)
    with pytest.raises(SystemExit) as stop:
        main(["check", str(analysis), "--json"])
    out, err = capsys.readouterr()
    found = json.loads(out)
    assert stop.value.code == 0 and [path.name for path in Path().iterdir()] == ["in"]
    run = train(analysis, "run")
    for name, row in found["regions"][SIGNAL_REGION].items():
        assert row["yield"] == pytest.approx(run.metrics.samples[name]["yield"])
        assert row["error"] == pytest.approx(row["yield"] / np.sqrt(row["events"]))
    assert "data" not in found["regions"][SIGNAL_REGION]
    assert found["regions"]["loose"]["data"]["events"] == (collisions().iso >= 1).sum()
    assert len(found["warnings"]) == 2 and found["warnings"] == run.metrics.warnings[:2]
    assert all(warning in err for warning in found["warnings"])
    assert ["data", "data", "blind"] in [line.split() for line in str(check(analysis)).splitlines()]


@pytest.mark.parametrize(
    ("select", "cuts"),
    [
        ("iso < 1 && (m > 90 || x > 1) && !(y > 2)", ["iso < 1", "m > 90 or x > 1", "~(y > 2)"]),
        ("(iso < 1) & (m > 90)", ["iso < 1", "m > 90"]),
        ("iso < 1 && m > 90 || x > 1", ["iso < 1 and m > 90 or x > 1"]),
    ],
)
def test_the_cut_flow_takes_one_condition_at_a_time(select, cuts, here):
    _, *steps = flow = check(write_analysis(Path("in")), select=select).cut_flow
    top = pd.read_parquet("in/top.parquet")
    assert flow[0].events["top"] == len(top) and "data" not in flow[0].events
    for step, cut in zip(steps, cuts, strict=True):
        top = top.query(cut)
        assert (step.events["top"], step.yields["top"]) == (len(top), top.w.sum())
        assert step.cut == cut.replace(" or ", " || ").replace(" and ", " && ").replace("~", "!")


def test_read_gives_what_a_training_sees(here):
    analysis = write_analysis(Path("in"), "yields = [20, 900]\n" + REGIONS)
    options = {"features": ["m / 2", "x"]}
    frame, run = sigsift.read(analysis, **options), train(analysis, "run", **options)
    assert list(frame) == ["m / 2", "x", "sample", "weight"]
    assert_array_equal(frame[["sample", "weight"]], run.scores[["sample", "weight"]])
    top = pd.read_parquet("in/top.parquet").query("iso < 1")
    assert_array_equal(frame.query("sample == 'top'")["m / 2"], np.float32(top.m / 2))


def test_read_needs_no_label(toy_frame):
    frame = draw(50, 0, 0).assign(weight=2.0).fillna(-9)
    found = sigsift.read(frame, select="x > 0", missing=-9)
    assert list(found) == ["x", "y", "m", "iso", "`weight`", "sample", "weight"]
    assert len(found) == (frame.x > 0).sum() and (found.weight == 1).all()
    assert found.iso.isna().sum() == (frame.query("x > 0").iso == -9).sum() > 0
    assert (sigsift.read(frame, weight="weight").weight == 2).all()
    assert sigsift.read(frame, select="x > 99").empty
    labelled = sigsift.read(toy_frame)
    training = toy_frame.query("KaggleSet == 't'")
    bare = sigsift.read(training.drop(columns=["Label", "Weight", "KaggleSet", "KaggleWeight"]))
    assert bare.iloc[:, :30].equals(labelled.iloc[:, :30]) and bare.DER_mass_MMC.isna().any()
    assert labelled.query("sample == 'signal'").weight.sum() == pytest.approx(691.99, abs=0.01)


@pytest.mark.parametrize("command", [check, sigsift.read])
def test_neither_can_unblind(command, here):
    with pytest.raises(InputError, match="always blind"):
        command(write_analysis(Path("in")), unblind=True)


@pytest.mark.parametrize("command", [check, sigsift.read, lambda data: train(data, "run")])
def test_a_conversion_of_the_data_is_no_background(command, here):
    fakes = '[samples.fakes]\nfiles = "fakes.csv"\nrole = "background"\n'
    analysis = write_analysis(Path("in"), fakes)
    collisions()[500:].assign(w=0.1).to_csv("in/fakes.csv", index=False)
    with pytest.raises(InputError, match="'fakes' holds the very events"):
        command(analysis)


def test_pseudo_data_and_discrete_features_are_let_pass(here):
    write_analysis(Path("in"))
    analysis = write_analysis(Path("in"), data=pd.read_parquet("in/top.parquet")[:600])
    assert any("pseudo-data" in text for text in check(analysis).warnings)
    top, zjets = (pd.read_parquet(f"in/{name}.parquet") for name in ("top", "zjets"))
    for data in (top.sample(9000, replace=True, random_state=0), pd.concat([top, zjets])):
        data = data.assign(event=range(len(data)))
        assert any(
            "pseudo-data" in text for text in check(write_analysis(Path("in"), data=data)).warnings
        )
    discrete = {"features": ["floor(3 * x)", "floor(3 * y)", "floor(m / 5)"], "id": ["Entry$"]}
    assert check(write_analysis(Path("in")), **discrete).warnings == []
