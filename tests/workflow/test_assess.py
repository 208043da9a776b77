"""The same members, judged anew."""

import json
import shutil
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from toy_analysis import REGIONS, SYSTEMATICS, assess, collisions, draw, train, write_analysis

import sigsift
from sigsift import InputError
from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.cli.main import main
from sigsift.runs import contents

SPLITS = ["event-id", "stratified"]


@pytest.fixture(params=SPLITS)
def split(request):
    return request.param


@pytest.fixture
def analysis(here):
    return write_analysis(Path("in"))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path


def files_of(run):
    return {path: path.read_bytes() for path in run.path.rglob("*") if path.is_file()}


def workspace(run, **options):
    said = run.export("pyhf", "workspace.json", **options)
    return said, json.loads(Path("workspace.json").read_text())


def regions_of(run):
    return contents.assessment(run.folder).regions


def never_scoring():
    return mock.patch("sigsift.scoring.scorer.bag_outputs", side_effect=AssertionError)


def test_unchanged_settings_reproduce_the_run_without_scoring(split, here):
    analysis = write_analysis(Path("in"), REGIONS + SYSTEMATICS)
    run = train(analysis, "run", split=split, repeats=2, background_uncertainty=0.1)
    before = files_of(run)
    for name, data in [("own", None), ("read", analysis)]:
        with never_scoring():
            again = assess(run, name, data)
        assert again.metrics == run.metrics and again.scores.equals(run.scores)
        assert workspace(again)[1] == workspace(run)[1]
        assert again.predict(collisions()).equals(run.predict(collisions()))
    assert files_of(run) == before


def test_new_regions_and_systematics_equal_a_fresh_training(split, analysis):
    run = train(analysis, "run", split=split, repeats=2)
    analysis = write_analysis(Path("in"), REGIONS + SYSTEMATICS)
    later, fresh = assess(run, "later", analysis), train(analysis, "fresh", split=split, repeats=2)
    assert later.metrics.systematics and later.metrics == fresh.metrics
    assert workspace(later)[1] == workspace(fresh)[1]


@pytest.mark.parametrize(
    "options", [{"cut": "peak"}, {"background_uncertainty": 0.3}, {"cut": 0.7}]
)
def test_a_new_setting_equals_a_fresh_training_though_the_inputs_are_gone(options, split, analysis):
    run, fresh = (
        train(analysis, "run", split=split),
        train(analysis, "fresh", split=split, **options),
    )
    shutil.rmtree("in")
    assert assess(run, "new", **options).metrics == fresh.metrics != run.metrics
    with pytest.raises(InputError, match="name them as DATA"):
        assess(run, "other", sculpt="x")


def test_a_number_is_the_threshold(split, analysis):
    run = assess(train(analysis, "run", split=split), "new", cut=0.6)
    kept = run.scores.query("score >= 0.6").groupby("label").weight.sum()
    assert (run.cut, run.metrics.cross_selected) == (0.6, False)
    assert [run.metrics.background, run.metrics.signal] == pytest.approx(list(kept))
    predicted = run.predict(collisions())
    assert_array_equal(predicted.selected, predicted.score >= 0.6)
    assert workspace(run, bins=1)[0]["edges"][SIGNAL_REGION] == [0.6, 1]
    assert not any("too little" in text for text in run.metrics.warnings)
    nothing = assess(run, "nothing", cut=1).metrics
    assert nothing.ams is None and any("too little" in text for text in nothing.warnings)


@pytest.mark.parametrize("cut", [1.5, "nan", "best", True])
def test_a_bad_cut_is_refused(cut, analysis):
    with pytest.raises(InputError, match="cut: must be"):
        train(analysis, "run", cut=cut)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"m"]', '"m", "iso"]', "features gains 'iso'"),
        ('["x", "y"', '["y", "x"', "features was"),
        ("weight =", "missing = -9\nweight =", "missing was unset"),
        ("weight =", 'id = "Entry$"\nweight =', "id gains"),
        ('zjets.parquet"\nrole = "background"', 'zjets.parquet"\nrole = "signal"', "zjets.role"),
        ('[samples."higgs"]', '[model]\nseed = 3\n[samples."higgs"]', "seed was 0 and is now 3"),
        ('[samples."higgs"]', '[objects.a]\npt = "m"\nphi = "x"\n[samples."higgs"]', "objects.a"),
    ],
)
def test_what_needs_training_is_refused_by_name(old, new, message, analysis):
    run = train(analysis, "run")
    with pytest.raises(InputError, match=f"needs a new training.*{message}"):
        assess(run, "new", edit(analysis, old, new))
    assert sorted(path.name for path in Path().iterdir()) == ["in", "run"]


def test_options_of_the_training_outlive_the_file_until_it_is_edited(here, caplog):
    analysis = write_analysis(Path("in"), '[model]\nname = "mlp"\nfolds = 4')
    run = train(analysis, "run", select="iso < 0.8")
    assert assess(run, "same", analysis).metrics == run.metrics
    edit(analysis, "iso < 1", "iso < 0.5")
    assert assess(run, "own").analysis.select == "iso < 0.8"
    assert "analysis.toml has changed since" in caplog.text
    assert assess(run, "edited", analysis).analysis.select == "iso < 0.5"
    with pytest.raises(InputError, match="folds was 2 and is now 3"):
        assess(run, "other", folds=3)


@pytest.mark.parametrize("ids", [[], ["Entry$"]])
def test_a_changed_selection_keeps_factors_and_folds(ids, split, here):
    deep = {"n_estimators": 20, "max_depth": 12, "learning_rate": 1, "min_child_weight": 0}
    analysis = write_analysis(Path("in"), "yields = [20, 900]")
    run = train(analysis, "run", split=split, id=ids, model="xgboost", parameters=deep)
    wider = assess(run, "wider", select="iso < 1.5")
    tighter = assess(wider, "tighter", select="iso < 0.5")
    trained = run.scores.set_index(["sample", "event_id"])
    for other in (wider, tighter):
        own = other.scores.set_index(["sample", "event_id"])
        shared = own.index.intersection(trained.index)
        assert len(shared) == min(len(own), len(trained))
        assert own.loc[shared].equals(trained.loc[shared])
    assert wider.scores.weight.sum() == pytest.approx(1.5 * 920, rel=0.05)
    assert wider.metrics.auc == pytest.approx(run.metrics.auc, abs=0.02)
    restated = assess(tighter, "restated", yields=(5, 100))
    assert restated.scores.weight.sum() == pytest.approx(105)
    assert "earlier ones were those of select = 'iso < 1'" in " ".join(restated.metrics.warnings)


@pytest.fixture
def by_cross_section(here):
    path = write_analysis(Path("in"), "luminosity = 10")
    normalised = 'files = "top*.parquet"\ncross_section = 50\nsum_of_weights = "events"'
    return edit(path, 'files = "top.parquet"', normalised)


def test_files_that_come_and_go_are_normalised_anew(by_cross_section):
    run = train(by_cross_section, "run")
    draw(3000, 0, 77).assign(w=0.5).to_parquet("in/top_2.parquet")
    more = assess(run, "more", cut="peak")
    assert more.metrics.samples["top"]["events"] > 1.9 * run.metrics.samples["top"]["events"]
    Path("in/top_2.parquet").unlink()
    for other in (more, assess(more, "fewer", sculpt="x")):
        assert "top_2.parquet" in " ".join(other.metrics.warnings)
        top, generated = other.metrics.samples["top"], 6000 if other is more else 3000
        assert top["yield"] == pytest.approx(500 * top["events"] / generated)


def test_a_luminosity_needs_no_file(by_cross_section):
    run = train(by_cross_section, "run")
    doubled = assess(assess(run, "peak", cut="peak"), "doubled", luminosity=20)
    expected = pytest.approx(2 * run.metrics.samples["top"]["yield"])
    assert doubled.metrics.samples["top"]["yield"] == expected


def test_a_default_that_the_file_newly_states_is_an_edit(analysis):
    run = train(analysis, "run")
    analysis.write_text(analysis.read_text() + '[model]\nname = "auto"\n')
    with pytest.raises(InputError, match="model was 'xgboost' and is now 'auto'"):
        assess(run, "other", analysis)


def test_validation_events_follow_a_new_selection_or_say_that_they_do_not(analysis):
    held = write_analysis(Path("held"))
    run = train(analysis, "run", validation=held)
    edit(analysis, "iso < 1", "iso < 0.5")
    with pytest.raises(InputError, match="doesn't have the new selection"):
        assess(run, "new", analysis)
    kept = assess(run, "kept", analysis, validation=held)
    assert "another selection" in " ".join(kept.metrics.warnings)
    edit(held, "iso < 1", "iso < 0.5")
    followed = assess(run, "followed", analysis)
    assert followed.metrics.events < 0.6 * run.metrics.events
    assert "another selection" not in " ".join(followed.metrics.warnings)


def test_trained_events_keep_their_folds_in_a_skim_and_behind_a_new_sample(split, analysis):
    run = train(analysis, "run", split=split)
    top = pd.read_parquet("in/top.parquet")
    top[1000:].to_parquet("in/top.parquet")
    draw(300, -1, 7).assign(w=2.0).to_parquet("in/rare.parquet")
    new = '[samples.rare]\nfiles = "rare.parquet"\nrole = "background"\n[samples."higgs"]'
    later = assess(run, "later", edit(analysis, '[samples."higgs"]', new))
    own, trained = (r.scores.query("sample == 'top'").score for r in (later, run))
    assert_array_equal(own, trained[-len(own) :])
    assert later.metrics.samples["rare"]["yield"] == 2 * later.metrics.samples["rare"]["events"]


def test_shifted_copies_of_training_events_are_named(split, analysis):
    run = train(analysis, "run", split=split)
    top = pd.read_parquet("in/top.parquet")
    top.assign(x=top.x + 1e-3).to_parquet("in/top.parquet")
    with pytest.raises(InputError, match="shifted copies"):
        assess(run, "later")
    warnings = " ".join(assess(run, "later", allow="training_events").metrics.warnings)
    assert "shifted copies" in warnings and "aren't as the run run read them" in warnings


def test_what_an_ancestor_kept_blind_stays_blind(analysis):
    run = train(analysis, "run")
    tighter = assess(run, "tighter", select="iso < 0.5")
    third = assess(tighter, "third", regions={"rest": "iso < 2"})
    opened = assess(third, "opened", unblind=True)
    data = collisions()
    for own in (third, opened):
        region = regions_of(own)["rest"]
        assert region.data.sum() == (data.iso >= 1).sum()
        assert region.sums[1:].sum() == pytest.approx(region.data.sum(), rel=0.1)
        assert any("leave out the events with iso < 1" in text for text in own.metrics.warnings)
    assert regions_of(opened)[SIGNAL_REGION].data.sum() == (data.iso < 0.5).sum()
    assert regions_of(assess(opened, "blind again", cut="peak"))[SIGNAL_REGION].data is None

    as_simulation = '[samples.fakes]\nweight = 1\nfiles = "data.parquet"\nrole = "background"'
    edit(analysis, '[samples."data"]\nfiles = "data.parquet"\nrole = "data"', as_simulation)
    with pytest.raises(InputError, match="blind signal region"):
        assess(tighter, "relabelled", analysis)


def test_unblinding_keeps_the_cut_and_the_bins(split, analysis):
    run = train(analysis, "run", split=split)
    opened = assess(run, "opened", unblind=True)
    assert opened.metrics == run.metrics
    assert sum(workspace(opened)[1]["observations"][0]["data"]) == (collisions().iso < 1).sum()

    analysis = edit(
        write_analysis(Path("in"), SYSTEMATICS), 'weight = "w"', 'weight = "w * exp(x)"'
    )
    options = {"background_uncertainty": 0.3}
    revised, blind = (assess(run, str(u), analysis, unblind=u, **options) for u in (True, False))
    assert revised.cut == run.cut != blind.cut
    edges = [workspace(own)[0]["edges"] for own in (revised, run, blind)]
    assert edges[0] == edges[1] != edges[2]


@pytest.mark.parametrize("change", [{"cut": 0.5}, {"cut": "peak"}, {"select": "iso < 0.9"}])
def test_unblinding_refuses_a_change(change, analysis):
    with pytest.raises(InputError, match=f"--unblind keeps.*{next(iter(change))} was"):
        assess(train(analysis, "run"), "opened", unblind=True, **change)


def test_a_new_run_says_whose_members_it_holds_and_needs_no_parent(analysis):
    run = train(analysis, "run")
    third = assess(assess(run, "second", cut=0.5), "deep/third", drawn=True, cut="smoothed")
    lineage = third.manifest["lineage"]
    assert (lineage["parent"], lineage["members_of"]) == ("second", "run")
    assert "members of the run run" in (third.path / "report.html").read_text()
    expected = run.predict(collisions())
    shutil.rmtree("run"), shutil.rmtree("second")
    assert sigsift.load("deep/third").predict(collisions()).equals(expected)


def test_no_folder_is_written_over(analysis):
    run = train(analysis, "run")
    for output, message in [("run", "already holds"), ("in", "isn't empty"), ("run/new", "inside")]:
        with pytest.raises(InputError, match=message):
            assess(run, output)
    with pytest.raises(InputError, match="cut was 'smoothed'.*sigsift assess"):
        train(analysis, "run", resume=True, cut="peak")


def test_the_inputs_are_found_from_another_folder(analysis, monkeypatch):
    run = train(analysis, "run")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    second = assess(sigsift.load("../run"), "second", cut="peak")
    monkeypatch.chdir("../in")
    third = assess(
        sigsift.load(f"../elsewhere/{second.path}"), "third", cut="smoothed", define={"unused": "y"}
    )
    assert third.metrics == run.metrics


def test_an_unfinished_run_may_change_what_it_is_judged_by(analysis):
    train(analysis, "run", shard="0/2")
    analysis = write_analysis(Path("in"), REGIONS + SYSTEMATICS)
    resumed = train(analysis, "run", resume=True, cut="peak")
    assert resumed.metrics == train(analysis, "fresh", cut="peak").metrics


@pytest.mark.parametrize("folds", [1, 2])
def test_data_frames_and_validation_events(folds, here):
    frames = [
        pd.concat([draw(600, n, seed + n).assign(label=n) for n in (0, 1)], ignore_index=True)
        for seed in (0, 2)
    ]
    options = {"label": "label", "yields": (30, 600), "features": ["x", "y"], "folds": folds}
    run = train(frames[0], "run", validation=frames[1], **options)
    fresh = train(frames[0], "fresh", validation=frames[1], cut="peak", **options)
    assert assess(run, "peak", cut="peak").metrics == fresh.metrics
    assert assess(run, "read", frames[0], define={"unused": "m"}).metrics == run.metrics
    with pytest.raises(InputError, match="data frame"):
        assess(run, "other", sculpt="m")
    with pytest.raises(InputError, match="--validation"):
        assess(run, "other", frames[0], select="m > 90")
    tighter = assess(run, "tighter", frames[0], select="m > 90", validation=frames[1])
    assert tighter.metrics.events == (frames[1].m > 90).sum()


def test_the_command(analysis, capsys):
    train(analysis, "run")
    with mock.patch("sigsift.report.page.write_page"), pytest.raises(SystemExit) as stop:
        main(["assess", "run", str(analysis), "-o", "new", "--cut", "0.55", "--json"])
    assert stop.value.code == 0
    assert json.loads(capsys.readouterr().out) == sigsift.load("new").metrics.as_dict()
    assert sigsift.load("new").cut == 0.55
