"""Runs of formats 2 and 3 keep their scores and their stored results.

`stored_runs/make.py` made them. Never remake them to pass a test: users can't remake theirs.
"""

import json
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from toy_analysis import assess, train

import sigsift

RUNS = ["fit", "scan", "classes", "decorrelate", "robust", "blind", "unblinded", "yields"]


@pytest.fixture(autouse=True, params=[2, 3], ids="format-{}".format)
def version(request, tmp_path, monkeypatch):
    stored = Path(__file__).parents[1] / "stored_runs" / f"format-{request.param}"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "stored"))
    return request.param


def expected_of(name):
    return json.loads(Path("expected", f"{name}.json").read_text())


def holds(found, stored):
    """Whether every stored value is still there. Later releases may add others."""
    if not isinstance(stored, dict):
        return found == stored
    return all(key in found and holds(found[key], value) for key, value in stored.items())


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_keeps_its_results_and_predicts_as_its_release_did(name):
    run, expected = sigsift.load(name), expected_of(name)
    assert holds(run.metrics.as_dict(), expected["metrics"]) and f"{run.metrics.auc:.4f}" in repr(
        run
    )
    predictions = run.predict("new.parquet", jobs=1)
    assert_allclose(predictions.score, expected["scores"], rtol=0, atol=2e-6)
    assert predictions.selected.sum() == expected["selected"]
    assert run.evaluate(expected["analysis"]).auc == pytest.approx(expected["auc"], abs=1e-6)


@pytest.mark.parametrize("name", ["fit", "scan", "unblinded"])
def test_a_stored_fit_exports_its_own_workspace_and_says_if_it_is_older(name, version):
    result = sigsift.load(name).export("pyhf", "workspace.json")
    assert result["expected_significance"] == pytest.approx(expected_of(name)["pyhf_significance"])
    assert any("older statistical model" in text for text in result["warnings"]) == (version == 2)


@pytest.mark.parametrize(
    "name", ["unblinded", *(pytest.param(n, marks=pytest.mark.slow) for n in RUNS[:6])]
)
@pytest.mark.slow
def test_a_stored_runs_report_says_if_the_older_model_made_its_fit(name, version):
    run = sigsift.load(name)
    is_older = version == 2 and bool(run.metrics.fit)
    assert ("older statistical model" in run.report().read_text()) == is_older


@pytest.mark.parametrize("name", ["fit", "scan", "classes", "decorrelate", "blind"])
def test_assessing_a_stored_run_gives_what_a_new_training_gives(name):
    run, expected = sigsift.load(name), expected_of(name)
    fresh = train(expected["analysis"], "fresh", **expected["options"])
    for path in Path().glob("*.parquet"):
        path.unlink()
    again = assess(run, "again")
    assert again.scores.equals(run.scores) and again.cut == run.cut
    assert again.metrics.fit == fresh.metrics.fit
    assert again.export("pyhf", "workspace.json", bins=2)["expected_significance"] > 0


def test_a_stored_blind_run_is_unblinded_in_its_own_bins():
    blind = sigsift.load("blind")
    found = assess(blind, "opened", unblind=True).metrics
    assert found.fit["signal"]["edges"] == blind.metrics.fit["signal"]["edges"]
    assert found.fit["signal"]["observed"]["limit"] > 0 and found.changed_since_blind == []


def test_an_unfinished_run_resumes_with_its_members_kept():
    member, expected = Path("unfinished", "members", "0000.safetensors"), expected_of("yields")
    before = member.read_bytes()
    run = train(expected["analysis"], "unfinished", resume=True, **expected["options"])
    assert member.read_bytes() == before
    assert run.scores.equals(sigsift.load("yields").scores)
