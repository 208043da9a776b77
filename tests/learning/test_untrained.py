"""Samples with train = false, and a background from collision data."""

import json
from pathlib import Path

import numpy as np
import pytest
from events_in_files import describe, toy, train, warned, write
from toy_analysis import assess

from sigsift import InputError
from sigsift.workflow.checking import check

pytestmark = pytest.mark.filterwarnings("ignore:.*RefResolver:DeprecationWarning")

SPLITS = ["event-id", "stratified"]
ID = 'id = "event"'
RARE = toy(80, 0.5, 3, weight=np.full(80, 2.0))
SPARSE = '[samples.rare]\nrole = "background"\nfiles = "rare.root"\ntrain = false\n'
FAKES = """
[regions]
low = "a <= -1"
[samples.data]
role = "data"
files = "data.root"
select = "tight"
[samples.fakes]
role = "background"
files = "data.root"
select = "!tight"
weight = "0.2 + 0.2 * b"
train = false
[systematics.fake_factor]
samples = "fakes"
up = { factor = 1.3 }
"""
COLLISIONS = toy(1200, 0, 7, 5000, tight=np.arange(1200) % 3 == 0)
del COLLISIONS["weight"]


@pytest.fixture(autouse=True)
def files(here):
    signs = np.where(np.arange(900) % 10, 1.0, -1.0)
    write(sig=toy(600, 1), bkg=toy(900, 0, weight=signs), rare=RARE, data=COLLISIONS)


def members_of(run):
    return [path.read_bytes() for path in sorted(run.path.glob("members/*"))]


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("top", [ID, "", f"{ID}\nyields = [7, 300]"])
def test_the_members_are_those_without_it_and_assess_may_add_it(split, top):
    plain = train("plain", describe(top), split=split)
    fresh = train("fresh", describe(f"{top}\n{SPARSE}"), split=split)  # it stands first
    assert members_of(fresh) == members_of(plain)
    later = assess(plain, "later", "analysis.toml")
    assert later.metrics == fresh.metrics and later.scores.equals(fresh.scores)
    assert fresh.metrics.samples["rare"]["events"] == 80


@pytest.mark.slow
def test_a_stream_leaves_it_out_too():
    options = {"model": "federation", "stream": True}
    plain = train("plain", describe(), **options)
    varied = '[systematics.x]\nsamples = "rare"\nup = { files = "rare.root" }'
    fresh = train("fresh", describe(f"{ID}\n{SPARSE}", more=varied), **options)
    assert fresh.scores.score[80:].tolist() == plain.scores.score.tolist()
    assert fresh.metrics.systematics["x"]["up"]["background_change"] == 0


def test_it_is_scored_counted_and_reported():
    run = train(data=describe(more=SPARSE), cut=0.5, drawn=True)
    selected = run.predict("rare.root").selected.sum()
    assert run.metrics.samples["rare"]["selected_yield"] == 2 * selected > 0
    background = run.metrics.samples["b"]["selected_yield"] + 2 * selected
    assert run.metrics.background == pytest.approx(background)
    assert (run.path / "report.html").read_text().count("background, not trained on") == 1
    assert "Kept out of training: rare." in repr(check("analysis.toml"))


def test_validation_events_may_hold_it():
    describe(more=SPARSE)
    run = train(folds=1, validation="analysis.toml", allow="training_events")
    assert run.metrics.samples["rare"]["yield"] == pytest.approx(160)


def test_assess_may_change_it_but_not_what_is_trained_on():
    run = train(data=describe(more=SPARSE))
    changed = SPARSE.replace("background", "signal") + "scale = 0.5"
    row = assess(run, "new", describe(more=changed)).metrics.samples["rare"]
    assert (row["role"], row["yield"]) == ("signal", 80)
    with pytest.raises(InputError, match="new training: samples.rare.train was False"):
        assess(run, "other", describe(more=SPARSE.replace("false", "true")))


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"signal": "train = false"}, "on 's', no signal"),
        ({"background": 'files = "bkg.root"\ntrain = false'}, "on 'b', 'rare', no background"),
        ({"background": 'files = "bkg.root"\nselect = "a > 99"'}, "on 'rare', no background"),
    ],
)
def test_both_classes_must_be_trained_on(keys, text):
    with pytest.raises(InputError, match=text):
        check(describe(more=SPARSE, **keys))


def test_collision_data_are_a_background_with_a_signed_weight():
    pytest.importorskip("pyhf")
    top = f'{ID}\nselect = "a > -1"'
    run = train(data=describe(top, more=FAKES))
    assert members_of(run) == members_of(train("plain", describe(top, name="plain.toml")))
    weights = (0.2 + 0.2 * COLLISIONS["b"]) * ~COLLISIONS["tight"]
    selected = run.predict("data.root").selected
    assert run.metrics.samples["fakes"]["selected_yield"] == pytest.approx(weights[selected].sum())
    assert weights.min() < 0 and not warned(run, "fakes")
    run.export("pyhf", "fit.json", bins=2)
    channels = json.loads(Path("fit.json").read_text())["channels"]
    for channel, rows in zip(channels, (COLLISIONS["a"] > -1, COLLISIONS["a"] <= -1), strict=True):
        (fakes,) = (sample for sample in channel["samples"] if sample["name"] == "fakes")
        assert sum(fakes["data"]) == pytest.approx(weights[rows].sum())


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("top", [ID, ""])
def test_blind_collisions_change_nothing_but_a_checksum(split, top):
    def contents_of(run):
        checksum = run.manifest["inputs"]["data.root"].encode()
        paths = (p for p in sorted(run.path.rglob("*.*")) if p.name != "complete.json")
        return [path.read_bytes().replace(checksum, b"") for path in paths if path.is_file()]

    describe(f'{top}\nselect = "a > -1"', more=FAKES)
    before = contents_of(train("before", split=split))
    blind = COLLISIONS["tight"] & (COLLISIONS["a"] > -1)
    moved = COLLISIONS | {"b": np.where(blind, COLLISIONS["b"] + 3, COLLISIONS["b"])}
    kept = ~blind | (np.arange(1200) % 2 == 0)
    write(data={name: values[kept] for name, values in moved.items()})
    assert contents_of(train("after", split=split)) == before


def test_it_takes_no_blind_row():
    describe(f'{ID}\nselect = "a > -1"', more=FAKES.replace('"!tight"', '"b > 0"'))
    with pytest.raises(InputError, match="'fakes' would take events of the blind"):
        check("analysis.toml")


def test_evaluate_takes_no_row_that_the_run_kept_blind():
    top = f'{ID}\nselect = "a > -1"'
    run = train(data=describe(top, more=FAKES))
    assert run.evaluate("analysis.toml").samples["fakes"]["events"]
    opened = FAKES.replace('"!tight"', '"b > 0"').replace('"tight"', '"tight && b <= 0"')
    with pytest.raises(InputError, match="'fakes' would take events of the blind"):
        run.evaluate(describe(top, more=opened, name="other.toml"))


def test_a_systematic_leaves_a_background_from_data_alone_unless_it_names_it():
    both = FAKES + "\n[systematics.luminosity]\nup = { factor = 1.1 }\n"
    describe(f'{ID}\nselect = "a > -1"', more=both)
    run = train()
    rows, changes = run.metrics.samples, run.metrics.systematics
    simulated, fakes = rows["b"]["selected_yield"], rows["fakes"]["selected_yield"]
    assert changes["luminosity"]["up"]["background"] == pytest.approx(1.1 * simulated + fakes)
    assert all(sides["up"]["background_change"] for sides in changes.values())
    for file, factor in (("bkg.root", 1.1), ("data.root", 1)):
        friend = run.predict(file, weights=True, variations=True)
        assert friend.weight_luminosity_up.sum() == pytest.approx(factor * friend.weight.sum())
