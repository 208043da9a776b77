"""An event counts once in every result, however many candidates it has and however it is filed."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toy_analysis import assess, draw, train

ANALYSIS = """
features = ["x", "y"]
id = "event"
weight = "w"
select = "iso < 1"
regions.control = "iso >= 1"
fit.bins = 3
{more}
[samples]
signal = {{ files = "signal.parquet", role = "signal" }}
background = {{ files = "background*.parquet", role = "background" }}
data = {{ files = "data.parquet", role = "data" }}
"""


@pytest.fixture
def frames(here):
    sizes = {"signal": (1000, 1.5, 0.05), "background": (3000, 0, 0.5), "data": (1500, 0, 1)}
    return {
        name: draw(count, mean, seed).fillna(0.5).assign(w=weight, event=np.arange(count))
        for seed, (name, (count, mean, weight)) in enumerate(sizes.items())
    }


def trained(frames, more="", **options):
    for name, frame in frames.items():
        frame.to_parquet(f"{name}.parquet")
    Path("analysis.toml").write_text(ANALYSIS.format(more=more))
    return train("analysis.toml", f"run{len(list(Path().glob('run*')))}", **options)


def totals(run):
    """By channel, the background and the observation."""
    run.export("pyhf", "workspace.json")
    document = json.loads(Path("workspace.json").read_text())
    pairs = zip(document["channels"], document["observations"], strict=True)
    return {c["name"]: (sum(c["samples"][-1]["data"]), sum(o["data"])) for c, o in pairs}


def with_candidates(frame, **changes):
    return pd.concat(
        [frame, frame.assign(x=frame.x + 0.01, **changes), frame.assign(y=frame.y + 0.01)]
    )


@pytest.mark.parametrize("more", ["", "yields = [20, 700]"])
def test_further_candidates_add_no_yield_and_no_significance(frames, more):
    plain = trained(frames, more, unblind=True)
    run = trained(
        {name: with_candidates(frame) for name, frame in frames.items()}, more, unblind=True
    )
    assert np.allclose(list(totals(run).values()), list(totals(plain).values()))
    assert run.metrics.ams == pytest.approx(plain.metrics.ams, rel=0.15)
    assert run.metrics.dropped_candidates == 2 * plain.metrics.events
    for key in ("events", "yield"):
        assert run.metrics.samples["signal"][key] == pytest.approx(
            plain.metrics.samples["signal"][key]
        )
    assert any("drops 8,000 simulated rows" in note for note in run.metrics.fit["signal"]["notes"])
    best = (
        run.scores.query("label == 1").groupby("event_id").agg({"score": "max", "weight": "first"})
    )
    selected = best.weight[best.score >= run.cut].sum()
    assert run.metrics.samples["signal"]["selected_yield"] == pytest.approx(selected)
    assert run.evaluate("analysis.toml").signal == pytest.approx(selected)


def test_an_event_of_the_signal_region_is_in_no_control_region_even_while_blind(frames):
    plain = trained(frames)
    blind = trained({name: with_candidates(frame, iso=1.5) for name, frame in frames.items()})
    assert totals(blind)["control"] == pytest.approx(totals(plain)["control"])
    unblinded = assess(blind, "unblinded", unblind=True)
    assert totals(unblinded)["control"] == totals(blind)["control"]
    assert unblinded.metrics.fit["signal"]["limit"] == blind.metrics.fit["signal"]["limit"]


def test_ids_that_start_anew_in_each_file_are_different_events(frames):
    plain, background = trained(frames), frames["background"]
    halves = {
        "background": background[:1500],
        "background2": background[1500:].assign(event=np.arange(1500)),
    }
    run = trained(frames | halves)
    assert run.metrics.dropped_candidates == 0
    assert np.allclose(list(totals(run).values()), list(totals(plain).values()))


def test_each_draw_of_pseudo_data_is_an_event(frames, rng):
    simulation = pd.concat([frames["signal"], frames["background"]], ignore_index=True)
    drawn = simulation.loc[simulation.index.repeat(rng.poisson(2 * simulation.w))]
    run = trained(frames | {"data": drawn.assign(draw=np.arange(len(drawn)))}, unblind=True)
    found = totals(run)
    assert (found["signal region"][1], found["control"][1]) == (
        (drawn.iso < 1).sum(),
        (drawn.iso >= 1).sum(),
    )
