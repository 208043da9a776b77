"""From ROOT files to a friend tree, on generated files and on CMS's."""

import contextlib
import io
import json

import awkward as ak
import ntuples
import numpy as np
import pandas as pd
import pytest
import uproot

import sigsift
from sigsift.analysis.plan import Plan
from sigsift.cli.main import main
from sigsift.errors import InputError
from sigsift.init.template import write_template
from sigsift.reading.blocks import BlockReader
from sigsift.workflow.comparison import compare

FAST = [
    "--model",
    "xgboost",
    "--set",
    "n_estimators=8",
    "--folds",
    "2",
    "--resamples",
    "100",
    "--jobs",
    "1",
]


def command(*arguments):
    """The log of a command that succeeds."""
    with contextlib.redirect_stderr(io.StringIO()) as log, pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    assert stop.value.code == 0, log.getvalue()
    return log.getvalue()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ntuples")
    columns = ntuples.write_samples(folder)
    ntuples.write(folder / "rare.root", ntuples.branches(8, 5))
    with (folder / "analysis.toml").open("a") as file:
        file.write('[samples.rare]\nfiles = "rare.root"\nrole = "background"\nscale = 0.1')
    log = command("train", folder / "analysis.toml", "-o", folder / "run", *FAST)
    return folder, columns, sigsift.load(folder / "run"), log


def test_yields_keep_their_signs(trained):
    _, columns, run, log = trained
    higgs, scores = columns["higgs"], run.scores
    expected = higgs["genWeight"][higgs["met"] > 10].sum() * 0.1 * 1000 / 2000
    assert run.metrics.samples["higgs"]["yield"] == pytest.approx(expected)
    above = scores[scores.score >= run.cut]
    for name, weights in above.groupby("sample", observed=True).weight:
        assert run.metrics.samples[name]["selected_yield"] == pytest.approx(weights.sum())
    shares = (f"{(rows.weight < 0).mean():.1%}" for rows in (scores, above))
    assert "Negative weights: {} of the events, and {} of those above".format(*shares) in log
    assert "'rare' has few events above the cut" in log
    assert list(run.metrics.samples) == ["higgs", "top", "rare"]


def test_friends_have_every_entry_in_order_with_the_out_of_fold_scores(trained, tmp_path):
    folder, columns, run, _ = trained
    command("predict", run.path, folder / "analysis.toml", "-o", tmp_path / "{stem}_nn.root")
    friends = {}
    for stem, own in columns.items():
        with uproot.open(tmp_path / f"{stem}_nn.root") as file:
            assert file.classname_of("sigsift") == "TTree"
            friend = friends[stem] = pd.DataFrame(file["sigsift"].arrays(library="np"))
        assert list(friend) == ["run", "event", "score", "selected", "preselected"]
        assert friend.event.tolist() == own["event"].tolist()
        np.testing.assert_array_equal(friend.preselected, own["met"] > 10)
        np.testing.assert_array_equal(friend.score.notna(), friend.preselected)
        np.testing.assert_array_equal(friend.selected, friend.score >= run.cut)
    scores = pd.concat([friends[stem] for stem in ("higgs", "top_1", "top_2")]).score.dropna()
    np.testing.assert_array_equal(scores, run.scores.query("sample != 'rare'").score)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_raw_files_give_the_same_table_in_every_format(suffix, trained, tmp_path):
    folder, _, run, _ = trained
    run.write_predictions(folder / "top_*.root", tmp_path / f"out.{suffix}", jobs=1)
    expected = run.predict(folder / "top_*.root", jobs=1)
    written = getattr(pd, f"read_{suffix}")(tmp_path / f"out.{suffix}")
    pd.testing.assert_frame_equal(written.astype(expected.dtypes), expected, check_exact=True)


@pytest.mark.parametrize("count", [0, 5])
def test_a_file_with_nothing_to_score_still_gets_its_friend(count, trained, tmp_path):
    folder, columns, run, _ = trained
    few = {name: values[:count] for name, values in columns["data"].items()}
    path = ntuples.write(tmp_path / "few.root", few | {"met": np.zeros(count)})
    run.write_predictions([path, folder / "data.root"], tmp_path / "{stem}_nn.root", jobs=1)
    with uproot.open(tmp_path / "few_nn.root") as file:
        assert file["sigsift/selected"].array(library="np").tolist() == [False] * count


def test_a_corrupt_file_leaves_no_output(trained, tmp_path):
    folder, columns, run, _ = trained
    path = ntuples.write(tmp_path / "bad.root", columns["data"])
    with uproot.open(path) as file:
        at = file["Events/event"].member("fBasketSeek")[1] + 100
    path.write_bytes(path.read_bytes()[:at] + b"\xff" * 20 + path.read_bytes()[at + 20 :])
    with pytest.raises(InputError, match="bad.root is truncated, corrupt"):
        run.write_predictions([folder / "data.root", path], tmp_path / "out.root", jobs=1)
    assert list(tmp_path.iterdir()) == [path]


def test_what_init_writes_trains(trained, tmp_path):
    files = (trained[0] / name for name in ("higgs.root", "top_1.root", "data.root"))
    command("init", *files, "-o", tmp_path / "a.toml")
    assert "looks like" not in command("train", tmp_path / "a.toml", "-o", tmp_path / "run", *FAST)
    assert sigsift.load(tmp_path / "run").features == ["met", "nJet_pt", "Jet_pt[0]"]


PROCESSES = ("single_top", "ww", "wz", "zz")


@pytest.fixture
def cms(real_data, tmp_path):
    features = ["NJet", "NMuon", "NElectron", "Max$(Jet_btag)", "Jet_btag[0]", "Muon_Iso[0]"]
    text = f'weight = "EventWeight"\nfeatures = {[*features, "sum(hypot(Jet_Px, Jet_Py))"]}\n'
    text += '[objects.met]\npt = "hypot(MET_px, MET_py)"\nphi = "atan2(MET_py, MET_px)"\n'
    for name, at in (("Muon", 0), ("Jet", 0), ("Jet", 1)):
        x, y, z = (f"{name}_P{axis}[{at}]" for axis in "xyz")
        text += f'[objects.{name}{at}]\npt = "hypot({x}, {y})"\nphi = "atan2({y}, {x})"\n'
        text += f'eta = "asinh({z} / hypot({x}, {y}))"\n'
    for name in PROCESSES:
        path = json.dumps(str(real_data.resolve() / "ntuples" / f"cms_hep_tutorial_{name}.root"))
        role = "signal" if name == "single_top" else "background"
        text += f'[samples.{name}]\nfiles = {path}\nrole = "{role}"\n'
    (tmp_path / "cms.toml").write_text(text)
    return tmp_path / "cms.toml"


def direct_sum(path, branch):
    with uproot.open(path) as file:
        return ak.to_numpy(file[branch].array()).sum(dtype=float)


def test_the_cms_yields_are_uproots_sums(cms, real_data):
    paths = {name: real_data / "ntuples" / f"cms_hep_tutorial_{name}.root" for name in PROCESSES}
    expected = {name: direct_sum(path, "events/EventWeight") for name, path in paths.items()}
    assert ntuples.read(cms).yields == pytest.approx(expected, rel=1e-12)


def test_nanoaod_keeps_its_signed_sum_and_init_hides_its_truth(real_data, tmp_path):
    path = real_data / "ntuples" / "nanoAOD_2015_CMS_Open_Data_ttbar.root"
    write_template([str(path)], tmp_path / "nano.toml")
    source = ntuples.source_of(tmp_path / "nano.toml")
    assert source.analysis.id == ["run", "luminosityBlock", "event"]
    assert not [name for name in source.analysis.features if "gen" in name.lower()]
    (block,) = BlockReader(source.inputs[0], Plan(source.analysis, keyed=True), labelled=True)
    assert block.weights.sum() == direct_sum(path, "Events/genWeight")
    assert (block.weights < 0).sum() == 26


@pytest.mark.slow
def test_auto_is_no_worse_than_xgboost_on_the_cms_samples(cms, tmp_path):
    for model in ("xgboost", "auto"):
        sigsift.train(cms, tmp_path / model, model=model, jobs=1)
    comparison = compare([tmp_path / "xgboost", tmp_path / "auto"])
    print(comparison)  # noqa: T201
    assert "worse" not in {gap.verdict for gap in comparison.differences[0].values()}, comparison
