"""Columns from other files and trees, row by row."""

import shutil
import subprocess
from pathlib import Path

import awkward as ak
import ntuples
import numpy as np
import pandas as pd
import pytest
import toy_analysis
from events_in_files import describe, toy, train, warned, write, write_trees

import sigsift
from sigsift.errors import InputError
from sigsift.tables import arrow_tables, root_table

TOP = 'id = "event"\nfeatures = ["a", "c"]\n'
EVENTS = {"sig": toy(120, 1), "bkg": toy(120, 0), "new": toy(120, 0, seed=1, first=500)}
EXTRA = {name: {"event": own["event"], "c": own["b"] + 1} for name, own in EVENTS.items()}


@pytest.fixture
def files(here):
    for name in EVENTS:
        write_trees(f"{name}.root", Events=EVENTS[name])
        write_trees(f"extra/{name}.root", Friends=EXTRA[name])
    return describe(TOP + 'friends = "extra/{stem}.root"')


def test_a_run_with_friends_equals_one_with_merged_files(files, here, monkeypatch):
    run = train()
    for name in EVENTS:
        write_trees(f"merged/{name}.root", Events=EVENTS[name] | EXTRA[name])
    merged = train("merged/run", describe(TOP, name="merged/analysis.toml"))
    pd.testing.assert_frame_equal(run.scores, merged.scores)
    assert {"extra/sig.root", "extra/bkg.root"} < run.manifest["inputs"].keys()

    monkeypatch.chdir("merged")
    run, merged = sigsift.load("../run"), sigsift.load("run")
    expected = merged.predict("new.root")
    pd.testing.assert_frame_equal(run.predict("../new.root"), expected)
    pd.testing.assert_frame_equal(run.predict(EVENTS["new"] | EXTRA["new"]), expected)
    pd.testing.assert_frame_equal(run.predict(shutil.copy("new.root", "whole.root")), expected)
    with pytest.raises(InputError, match="no column 'c'. There is no file .*extra/alone.root"):
        run.predict(shutil.copy("../new.root", "alone.root"))
    assert run.evaluate("../analysis.toml").auc == merged.evaluate("analysis.toml").auc
    assert train("../run", "../analysis.toml", resume=True).cut == run.cut
    tighter = toy_analysis.assess(run, "tighter", select="c > 1")
    assert len(tighter.scores) == sum((EXTRA[name]["c"] > 1).sum() for name in ("sig", "bkg"))

    for data, output in (
        ("../new.root", "../extra/{stem}.root"),
        ("new.root", "../extra/sig.root"),
    ):
        with pytest.raises(InputError, match="is an input"):
            run.write_predictions(data, output)
    write_trees("../extra/bkg.root", Friends=EXTRA["bkg"] | {"c": np.arange(120.0)})
    assert warned(toy_analysis.assess(run, "changed", cut=0.5), "extra/bkg.root")


@pytest.mark.parametrize("friend", ["Friends", ":Friends", "{stem}.root:Friends"])
def test_a_tree_of_the_same_file_and_the_names_of_its_columns(friend, here):
    own = EXTRA["sig"] | {"a": -EVENTS["sig"]["a"]}
    write_trees("a.root", Events=EVENTS["sig"], Friends=own)
    read = sigsift.read(
        "a.root:Events", friends=friend, features=["a", "Friends.a", "c", "Friends.c"]
    )
    expected = np.float32([EVENTS["sig"]["a"], own["a"], own["c"], own["c"]]).T
    np.testing.assert_array_equal(read.iloc[:, :4], expected)


def test_each_folder_has_its_own_friend(here):
    trees = {f"DF_{n}/O2cand": EVENTS[name] for n, name in enumerate(EVENTS)}
    write_trees("a.root", **trees, **{f"DF_{n}/O2mc": EXTRA[name] for n, name in enumerate(EXTRA)})
    read = sigsift.read("a.root:DF_*/O2cand", friends="O2mc", features="O2mc.c", id="event")
    np.testing.assert_array_equal(read["O2mc.c"], np.float32([o["c"] for o in EXTRA.values()]).flat)


def write_as(name, columns):
    if name.endswith(".parquet"):
        ak.to_parquet(ak.Array(columns), name)
    elif name.endswith(".csv"):
        pd.DataFrame({k: v for k, v in columns.items() if v.ndim == 1}).to_csv(name, index=False)
    else:
        ntuples.write(name, columns, "RNTuple", step=25)


@pytest.mark.parametrize("main", ["a.root.1", "a.parquet", "a.csv"])
@pytest.mark.parametrize("ending", [".root", ".parquet", ".csv"])
def test_any_format_befriends_any_other(main, ending, here, monkeypatch):
    monkeypatch.setattr(root_table, "CHUNK_EVENTS", 11)
    monkeypatch.setattr(arrow_tables, "CHUNK_EVENTS", 37)
    own = EXTRA["sig"] | {"jets": ak.unflatten(np.arange(240.0), np.full(120, 2))}
    features = ["c", "c" if ending == ".csv" else "jets[1]"]

    def read(columns, **options):
        write_as(f"f_a{ending}", columns)
        return sigsift.read(main, friends="f_{stem}" + ending, features=features, **options)

    write_as(main, EVENTS["sig"])
    for options in ({}, {"id": "event"}):
        found = read(own, **options)
        np.testing.assert_array_equal(found.c, np.float32(own["c"]))
        assert ending == ".csv" or found["jets[1]"].tolist() == list(range(1, 240, 2))
    for rows in (np.arange(119), np.arange(121) % 120):
        with pytest.raises(InputError, match="can't be a friend .* it has"):
            read({name: values[rows] for name, values in own.items()})
    with pytest.raises(InputError, match="'event' differs, first in .*(entry 100|row 101)"):
        read(own | {"event": own["event"] + (own["event"] >= 100)}, id="event")


@pytest.mark.parametrize(
    ("friends", "message"),
    [
        ('"extra/sig.root"', "friend of both sig.root and bkg.root"),
        ('"extra/{stme}.root"', "no file extra/{stme}.root.*Did you mean 'stem'"),
        ('"extra/{stem}.root:Freinds"', "Did you mean 'Friends'"),
        ('"Events"', "its own friend"),
        ('["extra/{stem}.root", "other/{stem}.root"]', "'c' is a column of each of"),
    ],
)
def test_doubt_is_refused(friends, message, files):
    shutil.copytree("extra", "other")
    with pytest.raises(InputError, match=message):
        sigsift.read(describe(f"{TOP}friends = {friends}"))


def test_a_samples_own_friends_serve_its_own_files_alone(files):
    write_trees("bkg_empty.root", Runs={"n": np.ones(1)})
    own = 'files = "bkg*.root"\nfriends = "extra/bkg.root"'
    with pytest.raises(InputError, match="friend of both"):
        train(data=describe(TOP, 'friends = "extra/sig.root"', own))
    own = 'files = "bkg*.root"\nfriends = "{sample}/{stem}.root"'
    shutil.copytree("extra", "b")
    run = train(data=describe(TOP, 'friends = "extra/sig.root"', own))
    apart = [run.predict(f"{name}.root").score for name in ("sig", "bkg")]
    np.testing.assert_array_equal(np.concatenate(apart), run.predict("analysis.toml").score)
    with pytest.raises(InputError, match="no column 'c'.*analysis.toml"):
        run.predict("new.root")


def test_a_runs_scores_are_the_next_ones_input(here):
    write(sig=EVENTS["sig"], bkg=EVENTS["bkg"])
    run = train(data=describe())
    Path("f").mkdir()
    run.write_predictions("analysis.toml", "f/{sample}/{stem}.root")
    top = 'id = "event"\nfeatures = "sigsift.score"\nfriends = "f/{sample}/{stem}.root"'
    read = sigsift.read(describe(top, name="next.toml"))
    np.testing.assert_array_equal(read["sigsift.score"], run.predict("analysis.toml").score)


def test_a_friend_cannot_move_the_blind_region(files):
    write_trees("other/new.root", Friends=EXTRA["new"] | {"c": np.full(120, -1.0)})
    top = TOP + 'friends = "extra/{stem}.root"\nselect = "c > 1"'
    more = '[samples.data]\nrole = "data"\nfiles = "new.root"'
    with pytest.raises(InputError, match="events of the blind signal region"):
        sigsift.read(describe(top, background='files = "new.root"', more=more))
    own = 'files = "new.root"\nfriends = "other/{stem}.root"'
    with pytest.raises(InputError, match="give both the same friend"):
        sigsift.read(describe(top, background=own, more=more))


@pytest.mark.parametrize("change", ["file", "content", "tree", "none"])
def test_an_assessment_cannot_move_the_blind_region_by_a_friend(change, files):
    inverted = EXTRA["new"] | {"c": 2 - EXTRA["new"]["c"]}
    write_trees("extra/new.root", Friends=EXTRA["new"], Later=inverted)

    def analysis(friend):
        top = TOP + 'friends = "extra/{stem}.root"\nselect = "c > 1"\nregions.low = "c <= 1"'
        data = f'[samples.data]\nrole = "data"\nfiles = "new.root"\nfriends = "{friend}"'
        return describe(top, more=data)

    run = train("run", analysis("extra/new.root:Friends"))
    if change == "none":
        shutil.copy("extra/new.root", "copy.root")
        again = toy_analysis.assess(run, "again", analysis("copy.root:Friends"))
        assert again.metrics.samples == run.metrics.samples
        return
    write_trees("extra/new.root" if change == "content" else "other.root", Friends=inverted)
    friend = {"file": "other.root", "content": "extra/new.root", "tree": "extra/new.root:Later"}
    with pytest.raises(InputError, match="blind by 'c', which now comes from another friend"):
        toy_analysis.assess(run, "again", analysis(friend[change]))


DRAWN = """
void drawn() {
  TChain events("Events"), extra("Friends");
  for (std::string name : {"sig.root", "bkg.root"}) {
    events.Add(name.c_str());
    extra.Add(("extra/" + name).c_str());
  }
  events.AddFriend(&extra);
  auto count = events.Draw("a:Friends.a:c * b:Friends.jets[1]", "c > 1 && Friends.a < 1", "goff");
  std::ofstream out("drawn.txt");
  out.precision(17);
  for (int row = 0; row < count; row++)
    for (int column = 0; column < 4; column++)
      out << events.GetVal(column)[row] << (column < 3 ? " " : "\\n");
}
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("root"), reason="needs ROOT")
def test_a_friend_gives_roots_values(files, rng):
    for name in ("sig", "bkg"):
        jets = ak.unflatten(rng.random(300), np.tile([2, 3], 60))
        write_trees(
            f"extra/{name}.root", Friends=EXTRA[name] | {"a": rng.normal(size=120), "jets": jets}
        )
    Path("drawn.C").write_text(DRAWN)
    subprocess.run(["root", "-l", "-b", "-q", "drawn.C"], check=True, timeout=300)
    expected = np.loadtxt("drawn.txt")
    read = sigsift.read(
        ["sig.root", "bkg.root"],
        friends="extra/{stem}.root",
        id="event",
        features=["a", "Friends.a", "c * b", "Friends.jets[1]"],
        select="c > 1 && Friends.a < 1",
    )
    assert 50 < len(expected) < 240
    np.testing.assert_array_equal(read.iloc[:, :4], np.float32(expected))
