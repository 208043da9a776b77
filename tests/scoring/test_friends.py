"""Friends hold the run's weights and variations, row for row, under names that don't collide."""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot
from events_in_files import describe, toy, train, write
from numpy.testing import assert_allclose, assert_array_equal

import sigsift
from sigsift import InputError
from sigsift.cli.main import main
from sigsift.scoring.friends import branch_labels

STORED = Path(__file__).parents[1] / "stored_runs" / "format-1"
BOTH = {"weights": True, "variations": True, "jobs": 1}
TOP = 'id = "event"\nselect = "a > -0.5"\nluminosity = 100\nyields = [30, 900]'
BACKGROUND = 'files = "bkg*.root"\ncross_section = 2\nsum_of_weights = "events"'
MORE = """
[samples.data]
role = "data"
files = "data.root"
[systematics."jet scale"]
up = { columns = { a = "a + 0.3" } }
down = { columns = { a = "a - 0.3" } }
[systematics.theory]
samples = "b"
up = { factor = "1 + 0.1 * abs(b)" }
[systematics.generator]
samples = "s"
up = { weight = "2 * weight", columns = { b = "1.1 * b" } }
"""


def read(path):
    with uproot.open(path) as file:
        return pd.DataFrame(file["sigsift"].arrays(library="np"))


def write_trees(path, **trees):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with uproot.recreate(Path(path)) as file:
        for name, columns in trees.items():
            file.mktree(name, columns)


def files_in(folder):
    return sorted(str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file())


def selected_yield(friend, ending=""):
    return (friend[f"weight{ending}"] * friend[f"selected{ending}"]).sum(skipna=False)


def check_sums(run, signal, background, of=("", "")):
    """The friends of the two classes give the run's yields at its cut, nominal and varied."""
    for role, friend, label in zip(("signal", "background"), (signal, background), of, strict=True):
        rows = [row for row in run.metrics.samples.values() if row["role"] == role]
        expected = sum(row["selected_yield"] for row in rows)
        assert selected_yield(friend, label) == pytest.approx(expected, rel=1e-10)
        for name, sides in run.metrics.systematics.items():
            for side, row in sides.items():
                ending = f"{label}_{name.replace(' ', '_')}_{side}"
                assert selected_yield(friend, ending) == pytest.approx(row[role], rel=1e-10)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("friends")):
        collisions = toy(300, 0, 5)
        del collisions["weight"]
        signs = np.resize([1.0, 2.0, -0.5], 500)
        write(sig=toy(600, 1), bkg1=toy(500, 0, weight=signs), bkg2=toy(400, 0, 1, 500))
        write(data=collisions, new=toy(200, 0, 9, 2000))
        describe(TOP, "scale = 3", BACKGROUND, MORE)
        train()
    return folder


@pytest.fixture
def run(trained, here):
    shutil.copytree(trained, here, dirs_exist_ok=True)
    return sigsift.load("run")


def test_the_friends_give_the_runs_yields_and_systematics(run, caplog):
    with pytest.raises(SystemExit, match="0"):
        main(
            ["predict", "run", "analysis.toml", "-o", "f_{stem}.root", "--weights", "--variations"]
        )
    signal, background = read("f_sig.root"), pd.concat(map(read, ["f_bkg1.root", "f_bkg2.root"]))
    assert len(run.metrics.systematics) == 3
    check_sums(run, signal, background)
    assert signal.weight[signal.preselected].sum() == pytest.approx(30)
    assert_allclose(
        background.weight[background.preselected], run.scores.query("label == 0").weight
    )
    endings = ["", "_jet_scale_up", "_jet_scale_down", "_theory_up", "_generator_up"]
    kinds = ["score", "selected", "preselected", "weight"]
    assert list(signal) == ["event", *(kind + ending for ending in endings for kind in kinds)]
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_varied_score_is_that_of_the_shifted_event_in_its_fold(run):
    frame = pd.DataFrame(toy(600, 1))
    shifted = run.predict(frame.assign(a=frame.a + 0.3), jobs=1)
    friend = run.predict("sig.root", variations=True, jobs=1)
    assert_array_equal(friend.score_jet_scale_up, shifted.score)
    assert (friend.preselected_jet_scale_up & ~friend.preselected).any()
    assert not friend.filter(like="weight").columns.size


def test_collision_data_and_unnamed_samples_stay_nominal(run):
    data, signal = (run.predict(name, **BOTH) for name in ("data.root", "sig.root"))
    assert (data.filter(like="weight") == 1).all(axis=None)
    for kind in ("score", "selected", "preselected", "weight"):
        assert_array_equal(data[f"{kind}_jet_scale_up"], data[kind])
        assert_array_equal(signal[f"{kind}_theory_up"], signal[kind])


def test_the_options_change_no_plain_column(run):
    plain = run.predict("analysis.toml", jobs=1)
    assert list(plain) == ["event", "score", "selected", "preselected"]
    pd.testing.assert_frame_equal(run.predict("analysis.toml", **BOTH)[list(plain)], plain)


def test_a_bare_input_keeps_its_samples_normalisation_wherever_it_is(run, here):
    expected = run.predict("analysis.toml", **BOTH)[1100:1500].reset_index(drop=True)
    Path("away").mkdir()
    Path("bkg2.root").rename("away/other.root")
    with chdir("away"):
        found = sigsift.load(here / "run").predict("other.root", **BOTH)
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("option", ["weights", "variations"])
def test_a_file_of_no_known_sample_is_refused(option, run):
    write(bkg2=toy(400, 0, 2, 500))
    for data in ("new.root", "bkg2.root", pd.DataFrame(toy(600, 1))):
        with pytest.raises(InputError, match="normalisation are unknown. List it under a sample"):
            run.predict(data, **{option: True})


def test_another_analysis_gets_its_own_scales_and_the_runs_factors(run, caplog):
    factor = run.predict("bkg2.root", weights=True).weight[0] / run.analysis.samples["b"].scale
    other = BACKGROUND.replace("bkg*", "new")
    describe(TOP.replace("900", "5"), "scale = 3", other, "[systematics.x]\nup = {factor = 2}")
    friend = run.predict("analysis.toml", **BOTH)
    assert_allclose(friend.weight[600:], 2 * 100 / 200 * factor)
    for text in ("the sample 'b' by (weight) x 1,", "same factors", "other yields", "other system"):
        assert text in caplog.text


def test_a_submission_takes_no_further_columns(run):
    with pytest.raises(InputError, match="Drop --kaggle"):
        run.predict("sig.root", kaggle=True, weights=True)


def test_an_empty_tree_has_all_the_branches(run):
    write_trees("none.root", Events={name: values[:0] for name, values in toy(5, 0).items()})
    describe(TOP, "scale = 3", 'files = "none.root"')
    run.write_predictions("analysis.toml", "f_{sample}.root", **BOTH)
    empty, full = read("f_b.root"), read("f_s.root")
    assert len(empty) == 0
    assert empty.dtypes.equals(full.dtypes)


def test_branch_names_are_valid_and_distinct_whatever_things_are_called(here):
    names = ["a b", "a_b", "A_B", "a-b", "", "μ/F", "1$x", "a_b_2"]
    tables = "".join(
        f'[systematics."{n}"]\nup = {{factor = {i + 2}}}\n' for i, n in enumerate(names)
    )
    ids = {"weight_a_b_up": np.arange(300)}
    write(sig=toy(300, 1, **ids), bkg=toy(300, 0, **ids))
    describe('id = "weight_a_b_up"', more=tables)
    train().write_predictions("bkg.root", "out.root", **BOTH)
    friend = read("out.root")
    assert all(re.fullmatch(r"[a-z]\w*", name, re.ASCII) for name in friend)
    assert len({name.lower() for name in friend}) == 1 + 3 * (1 + len(names))
    assert sorted(friend.filter(regex="^weight").iloc[0]) == list(range(1, 10))
    assert (friend.weight_a_b_up[0], friend.weight_a_b_2_up[0]) == (3, 9)
    assert list(friend.id_weight_a_b_up) == list(range(300))
    assert branch_labels(["jes_up", "t", "t_jes_up"], ["_jes_up"]) == {
        "jes_up": "jes_up_2", "t": "t", "t_jes_up": "t_jes_up_2",
    }  # fmt: skip


def labelled(count, seed=0):
    parts = [pd.DataFrame(toy(count, label, seed, label * count, label=label)) for label in (0, 1)]
    return pd.concat(parts).sample(frac=1, random_state=0).reset_index(drop=True)


def describe_labelled(top=""):
    Path("analysis.toml").write_text(
        f'files = "events.csv"\nlabel = "label"\nfeatures = ["a", "b"]\nyields = [20, 500]\n{top}\n'
        '[systematics.shift]\nsamples = "signal"\nup = { columns = { a = "a - 0.5" }, factor = 1.1 }'
    )


@pytest.mark.parametrize("top", ["", 'weight = "weight"', 'id = "Entry$"', 'id = "event"'])
def test_empty_csv_rows_move_no_row_and_weigh_nothing(top, here):
    frame = labelled(300)
    lines = frame.to_csv(index=False).splitlines()
    lines = [*lines[:101], ",,,,", ",,,,", *lines[101:], ",,,,"]
    Path("events.csv").write_text("\n".join(lines) + "\n")
    describe_labelled(top)
    run = train()
    plain, friend = run.predict("events.csv", jobs=1), run.predict("events.csv", **BOTH)
    pd.testing.assert_frame_equal(friend[list(plain)], plain)
    if "event" not in top:
        assert not friend.filter(like="weight").loc[[100, 101, 602]].any(axis=None)
        friend = friend.drop([100, 101, 602]).reset_index(drop=True)
    check_sums(run, friend[frame.label == 1], friend[frame.label == 0])


def test_class_factors_are_not_put_on_other_events_unasked(here, caplog):
    labelled(300).to_csv("events.csv", index=False)
    describe_labelled('weight = "weight"\nid = "event"')
    run, other = train(), labelled(100, 1)
    other.loc[3, "weight"], other.loc[5, "label"] = np.nan, 7
    other.to_csv("other.csv", index=False)
    with pytest.raises(InputError, match="normalisation of other.csv is unknown.*analysis.toml"):
        run.predict("other.csv", weights=True)
    with pytest.raises(InputError, match="no column 'weight'.*role = \"data\""):
        run.predict(other.drop(columns="weight"), weights=True)
    with pytest.raises(InputError, match="no label column"):
        run.predict(other.drop(columns="label"), variations=True)

    Path("other.toml").write_text('files = "other.csv"')
    expected = np.where(other.label == 1, 20 / 300, 500 / 300)
    expected[[3, 5]] = 0
    assert_allclose(run.predict("other.toml", weights=True).weight, expected)
    assert "2 of the preselected rows have no finite weight or no class" in caplog.text

    write(sig=toy(50, 1), bkg=toy(50, 0))  # the systematic names a class, which is a sample's role
    friend = run.predict(describe(name="samples.toml"), **BOTH)
    assert_allclose(friend.weight_shift_up / friend.weight, np.repeat([1.1, 1], 50))


def test_the_training_frame_and_kaggle_set_are_recognised(toy_frame, here):
    frame = labelled(300)
    run = train("frame", frame, label="label", id="event", weight="weight", yields=(20, 500))
    assert_allclose(run.predict(frame, weights=True).weight, run.scores.weight)

    toy_frame.to_csv("events.csv", index=False)
    run = train("sets", "events.csv")
    assert_allclose(run.predict("events.csv:training", weights=True).weight, run.scores.weight)
    for data in ("events.csv", "events.csv:public"):
        with pytest.raises(InputError, match="':training'"):
            run.predict(data, weights=True)


def test_runs_of_format_1_give_their_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    run = sigsift.load("xgboost")
    check_sums(
        run, run.predict("higgs.root", **BOTH), run.predict(["top.root", "zjets.root"], **BOTH)
    )
    run = sigsift.load("stratified")
    assert "factors" not in json.loads(Path("stratified/run.json").read_text())
    assert_allclose(run.predict("higgsml.csv.gz", weights=True).weight, run.scores.weight)
    with pytest.raises(InputError, match="format 1.*train again"):
        run.predict("higgsml-new.csv.gz", weights=True)


def test_a_shared_file_gets_one_friend_with_each_samples_columns(here):
    kind = np.arange(900) % 4  # 0: signal, 1: background, 2: both, 3: neither
    write(
        both=toy(900, 0, kind=kind, c=(kind == 0) + toy(900, 0, 1)["a"]),
        more=toy(200, 0, 2, 900, kind=np.ones(200), c=toy(200, 0, 3)["a"]),
    )
    describe(
        'id = "event"\nfeatures = ["a", "c"]\nselect = "c > -1"',
        'files = "both.root"\nselect = "kind == 0 || kind == 2"\nscale = 0.25',
        'files = ["both.root:Events", "more.root"]\nselect = "kind == 1 || kind == 2"',
        '[systematics.shift]\nsamples = "b"\nup = { columns = { c = "c - 0.4" } }',
    )
    run = train(allow="signal_in_background")
    run.write_predictions("analysis.toml", "{sample}-{stem}.root", **BOTH)
    shared, more = read("s+b-both.root"), read("b-more.root")
    assert list(shared.event) == list(range(900))
    assert_array_equal(shared.weight_s, np.array([0.25, 0, 0.25, 0])[kind])
    assert_array_equal(shared.weight_b, np.array([0, 1, 1, 0])[kind])
    assert_array_equal(shared.weight, shared.weight_s + shared.weight_b)
    assert_array_equal(shared.score.notna(), shared.preselected_s | shared.preselected_b)
    assert not shared.preselected[kind == 3].any()
    check_sums(run, shared, pd.concat([shared, more]), of=("_s", "_b"))
    pd.testing.assert_frame_equal(run.predict("both.root", **BOTH), shared)

    whole = run.predict("analysis.toml", **BOTH)
    assert len(whole) == 1100
    check_sums(run, whole, whole, of=("_s", "_b"))
    assert list(run.predict("analysis.toml")) == ["event", "score", "selected", "preselected"]


def test_a_background_from_the_datas_file_shares_its_friend(here):
    loose = np.arange(800) % 2
    write(sig=toy(300, 1), data=toy(800, 0, loose=loose))
    describe(
        background='files = "data.root"\nselect = "loose"\nweight = 0.2',
        more='[samples.data]\nrole = "data"\nfiles = "data.root"\nselect = "!loose"\n'
        '[systematics.shift]\nup = { columns = { a = "a + 0.2" } }',
    )
    run = train()
    friend = run.predict("data.root", **BOTH)
    assert_array_equal(friend.weight, np.where(loose, 0.2, 1))
    assert_array_equal(friend.weight_data_shift_up, 1 - loose)
    assert_array_equal(friend.score_shift_up[loose == 0], friend.score[loose == 0])
    check_sums(run, run.predict("sig.root", **BOTH), friend, of=("", "_b"))


@pytest.mark.parametrize(
    ("signal", "background", "hint", "pattern", "expected"),
    [
        ("x/t.root", "y/t.root", "{sample} or {folder}", "{folder}/{stem}", ["x/t", "y/t"]),
        ("x/t.root", "y/t.root", "{sample} or {folder}", "{sample}/n/{tree}", ["b/n/T", "s/n/T"]),
        ("f.root:S", "f.root:d/B", "{sample} or {tree}", "{stem}_{tree}", ["f_S", "f_d_B"]),
    ],
)
def test_placeholders_tell_inputs_apart(signal, background, hint, pattern, expected, run):
    write_trees("x/t.root", T=toy(60, 1))
    write_trees("y/t.root", T=toy(40, 0))
    write_trees("f.root", **{"S": toy(60, 1), "d/B": toy(40, 0)})
    describe(TOP, f'files = "{signal}"', f'files = "{background}"')
    Path("out").mkdir()
    with pytest.raises(InputError, match=re.escape(f"Add {hint} to the output's name")):
        run.write_predictions("analysis.toml", "out/{stem}.root")
    assert files_in("out") == []
    run.write_predictions("analysis.toml", f"out/{pattern}.root", jobs=1)
    assert files_in("out") == [f"{name}.root" for name in expected]
    assert sorted(len(read(f"out/{name}.root")) for name in expected) == [40, 60]


@pytest.mark.parametrize(
    ("data", "pattern", "message"),
    [
        (
            "analysis.toml",
            "{sample}_f.root",
            r"bkg2.root would collide in b_f.root. Add \{stem\} to",
        ),
        ("analysis.toml", "{stem}.root", "is an input"),
        ("run/scores.parquet", "{folder}/{stem}.parquet", "part of the run"),
        ("analysis.toml", "{sample}/../{stem}.root", "after a placeholder"),
        ("analysis.toml", "nowhere/{stem}.root", "there is no folder"),
        ("analysis.toml", "{stem}.root/f.root", "isn't a folder"),
        ("new.root", "{sample}.root", "isn't one of the inputs"),
        ("run/scores.parquet", "{tree}.root", r"has no tree.*Use \{stem\} or \{folder\}"),
    ],
)
def test_a_bad_output_is_refused_before_anything_is_written(data, pattern, message, run, here):
    before = sorted(here.rglob("*"))
    with pytest.raises(InputError, match=message):
        run.write_predictions(data, pattern)
    assert sorted(here.rglob("*")) == before


def test_a_samples_name_stays_inside_the_folder(run):
    describe(more='[samples."../up"]\nrole = "data"\nfiles = "data.root"\n'
             '[samples.".."]\nrole = "data"\nfiles = "new.root"')  # fmt: skip
    Path("out").mkdir()
    run.write_predictions("analysis.toml", "out/{sample}/{stem}.csv", jobs=1)
    assert {".._up/data.csv", "_/new.csv"} < set(files_in("out"))


def test_a_failure_leaves_no_part_of_a_file_and_no_empty_folder(run):
    write(bad=toy(50, 0, event=np.full(50, np.nan)))
    Path("out").mkdir()
    with pytest.raises(InputError, match="bad.root.*event"):
        run.write_predictions(["new.root", "bad.root"], "out/{stem}/{tree}/f.root", jobs=1)
    assert [path.name for path in Path("out").iterdir()] == ["new"]
    assert len(read("out/new/Events/f.root")) == 200


@pytest.mark.slow
def test_a_cluster_writes_the_same_friends(run, tmp_path_factory):
    loopback = pytest.importorskip("loopback")
    run.write_predictions("analysis.toml", "local_{sample}/{stem}.root", **BOTH)
    with loopback.cluster(tmp_path_factory.mktemp("cluster"), workers=1) as (client, _):
        run.write_predictions("analysis.toml", "all_{sample}/{stem}.root", scheduler=client, **BOTH)
        run.write_predictions(["bkg1.root", "sig.root"], "bare.root", scheduler=client, **BOTH)
    for name in ("s/sig", "b/bkg1", "b/bkg2", "data/data"):
        pd.testing.assert_frame_equal(read(f"all_{name}.root"), read(f"local_{name}.root"))
    pd.testing.assert_frame_equal(read("bare.root"), run.predict(["bkg1.root", "sig.root"], **BOTH))
