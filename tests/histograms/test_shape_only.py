"""A systematic of shape only keeps each sample's yield in each region."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from events_in_files import describe, toy, train, warned, write
from workspaces import varied

from sigsift.runs import contents

pytestmark = pytest.mark.filterwarnings("ignore:.*RefResolver:DeprecationWarning")

SIGNAL, TOP = toy(600, 1), toy(1500, 0)
CUT = 'id = "event"\nselect = "a > -0.5"'
OVERLAPPING = '[regions]\nlow = "b < 0.3"\nhigh = "b > -0.3"\n'
SHAPE = "[systematics.x]\nshape_only = true\n"
TILT = 'up = { factor = "exp(b / 3)", columns = { a = "a + 0.2" } }'


@pytest.fixture(autouse=True)
def files(here):
    write(sig=SIGNAL, bkg=TOP)


def test_metrics_friends_and_report_agree_with_a_rescaling_by_hand():
    run = train(data=describe(CUT, more=f'{OVERLAPPING}{SHAPE}samples = "b"\n{TILT}'), drawn=True)
    tilted = np.exp(TOP["b"] / 3)
    factor = np.sum(TOP["a"] > -0.5) / tilted[TOP["a"] + 0.2 > -0.5].sum()
    assert run.metrics.shape_factors == {"x": {"up": {"b": pytest.approx(factor)}}}
    selected = run.predict(TOP | {"a": TOP["a"] + 0.2}).selected
    row = run.metrics.systematics["x"]["up"]
    assert row["background"] == pytest.approx(factor * tilted[selected].sum())
    assert row["signal_change"] == 0
    friend = run.predict("bkg.root", weights=True, variations=True)
    assert friend.weight_x_up.to_numpy() == pytest.approx(factor * tilted)
    assert "x, up (shape only)" in (run.path / "report.html").read_text()


def test_every_channel_of_the_workspace_keeps_its_yields():
    pytest.importorskip("pyhf")
    train(data=describe(CUT, more=OVERLAPPING + SHAPE + TILT)).export("pyhf", "fit.json", bins=3)
    channels = json.loads(Path("fit.json").read_text())["channels"]
    assert len(channels) == 3
    for channel in channels:
        (top,) = (sample for sample in channel["samples"] if sample["name"] == "b")
        assert varied(top, "alpha_x").sum(axis=1) == pytest.approx([sum(top["data"])] * 2)


def test_the_classes_of_a_labelled_file_each_keep_theirs():
    frame = pd.concat([pd.DataFrame(SIGNAL).assign(y=1), pd.DataFrame(TOP).assign(y=0)])
    given = {"x": {"shape_only": True, "up": {"factor": "exp(b / 3)"}}}
    run = train(data=frame, label="y", weight="weight", id="event", systematics=given)
    friend = run.predict(frame, weights=True, variations=True)
    assert friend.weight_x_up.groupby(frame.y).sum().tolist() == pytest.approx([1500, 60])


def test_a_sample_without_a_varied_yield_stays_nominal_with_a_warning(caplog):
    run = train(data=describe(CUT, more=f'{SHAPE}samples = "b"\nup = {{ factor = 0 }}'))
    assert warned(run, "no positive factor gives 'b' its nominal yield in 'signal region'")
    (template,) = contents.assessment(run.folder).regions.values()
    assert (template.variations["x"]["up"] == template.sums).all()
    run.predict("bkg.root", weights=True, variations=True)
    assert "no factor for 'b'" in caplog.text
