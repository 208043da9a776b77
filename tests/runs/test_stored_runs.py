"""Runs that earlier releases wrote still open, predict, export and resume.

`stored_runs/make.py` made them. Never remake them to pass a test: users can't remake theirs.
"""

import json
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from toy_analysis import assess

import sigsift
from sigsift.tables import identity

STORED = Path(__file__).parents[1] / "stored_runs" / "format-1"
RUNS = ["auto", "melis", "federation", "per-category", "xgboost", "mlp", "no-id", "stratified"]


def slow_except(*quick):
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in RUNS]


def expected_of(name):
    return json.loads((STORED / "expected" / f"{name}.json").read_text())


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_predicts_and_evaluates_as_its_release_did(name):
    run, expected = sigsift.load(name), expected_of(name)
    assert run.cut == expected["cut"]
    predictions = run.predict(expected["predicted"], jobs=1)
    assert_allclose(predictions.score, expected["scores"], rtol=0, atol=2e-6)
    assert predictions.selected.sum() == expected["selected"]
    metrics = run.evaluate(expected["evaluated"])
    assert metrics.auc == pytest.approx(expected["auc"], abs=1e-6)
    assert metrics.ams == pytest.approx(expected["ams"], rel=1e-6)


@pytest.mark.parametrize("name", slow_except("xgboost"))
def test_a_stored_run_rebuilds_its_report(name):
    run = sigsift.load(name)
    assert f"{run.metrics.auc:.4f}" in run.report().read_text()


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_exports_its_model(name):
    pytest.importorskip("onnxruntime")
    assert sigsift.load(name).export("onnx", "model.onnx")["agreeing"] >= 0.999


@pytest.mark.parametrize("name", slow_except("xgboost", "no-id"))
def test_a_stored_run_exports_todays_model_from_its_histograms(name):
    """They have other fine edges than the run's tables would, and no noise of their variations."""
    run = sigsift.load(name)
    exact = {"fit": {"smooth": False}} if run.analysis.systematics else {}
    found, expected = (
        own.export("pyhf", "workspace.json")["expected_significance"]
        for own in (run, assess(run, "again", **exact))
    )
    assert found == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    ("name", "unbroken"),
    [
        pytest.param("unfinished", "stratified", marks=pytest.mark.slow),
        ("unfinished-analysis", "xgboost"),
    ],
)
def test_an_unfinished_run_resumes_with_its_members_kept(name, unbroken):
    member = Path(name, "members", "0000.safetensors")
    before = member.read_bytes()
    with pytest.raises(sigsift.InputError, match="incomplete"):
        sigsift.load(name)
    options = expected_of(unbroken)["options"]
    run = sigsift.train(output=name, resume=True, jobs=1, progress=False, **options)
    assert member.read_bytes() == before
    # These trees draw no random numbers, so the scores are equal if the folds are.
    assert_array_equal(run.scores.score, sigsift.load(unbroken).scores.score)


@pytest.mark.parametrize("name", slow_except("xgboost", "mlp", "no-id", "stratified"))
def test_a_stored_run_is_assessed_as_its_release_judged_it(name):
    run = sigsift.load(name)
    again = assess(run, "again")
    assert again.scores.equals(run.scores)
    assert (again.cut, again.metrics.ams, again.metrics.auc) == (
        run.cut,
        run.metrics.ams,
        run.metrics.auc,
    )
    assert assess(again, "peak", cut="peak").metrics.biased


def test_a_stored_run_takes_its_edited_file_and_is_unblinded():
    run, file = sigsift.load("xgboost"), Path("analysis.toml")
    file.write_text(file.read_text() + "\n[systematics.new]\nup = { factor = 1.1 }\n")
    opened = assess(run, "opened", file, unblind=True)
    assert opened.cut == run.cut and opened.metrics.ams == run.metrics.ams
    assert opened.metrics.systematics["new"]["up"]["signal_change"] == pytest.approx(0.1)
    Path("higgs.root").unlink()
    with pytest.raises(sigsift.InputError, match="name them as DATA"):
        assess(run, "other")


def test_whole_checksums_still_tell_large_inputs(monkeypatch):
    monkeypatch.setattr(identity, "LARGE_BYTES", 0)
    run, expected = sigsift.load("xgboost"), expected_of("xgboost")
    assert run.evaluate(expected["evaluated"]).auc == pytest.approx(expected["auc"], abs=1e-6)
    copy = shutil.copy("higgs.root", "copy.root")
    assert run.predict(copy, weights=True).equals(run.predict("higgs.root", weights=True))
    again = assess(run, "again")
    assert again.scores.equals(run.scores)
    assert not any("aren't as the run" in text for text in again.metrics.warnings)
    for name in ("unfinished-analysis", "xgboost"):
        resumed = sigsift.train(
            output=name, resume=True, jobs=1, progress=False, **expected["options"]
        )
        assert_array_equal(resumed.scores.score, run.scores.score)
