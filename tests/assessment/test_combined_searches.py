"""A scan, separate signals, classes, `decorrelate` and `robust_to`, in combination."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from searches import TREES, draw, exported_scores, write
from toy_analysis import assess, train

from sigsift import InputError
from sigsift.assessment import chains

MASSES = (300, 400, 600)
TABLES = """
[systematics]
shift = { up.columns.x = "x + 0.3", down.columns.x = "x - 0.3" }
rate = { up.factor = 1.05 }
[fit]
bins = 4
method = "asymptotic"
"""
SECOND = '[samples.top]\nfiles = "top.parquet"\nrole = "background"\nscale = 1000\n'
FEATURES = {
    "classes": {"classes": "groups"},
    "decorrelate": {"decorrelate": "m"},
    "robust": {"robust_to": "shift"},
}
ALL = tuple(FEATURES)
COMBINATIONS = [
    ("scan", *ALL),
    ("scan", "classes"),
    ("scan", "robust"),
    ("separate", *ALL),
    pytest.param(("scan", "decorrelate"), marks=pytest.mark.slow),
    pytest.param(("separate", "robust"), marks=pytest.mark.slow),
    pytest.param(("summed", "classes", "robust"), marks=pytest.mark.slow),
    pytest.param(("summed", "decorrelate", "robust"), marks=pytest.mark.slow),
]


def trained(folder, signals, *features, shuffle=False):
    """The robust score is always taken, so that its path is tested whether or not it gains."""
    keys = "parameters = {{ mass = {} }}" if signals == "scan" else ""
    tables = TABLES + ('signals = "separate"\n' if signals == "separate" else "") + SECOND
    path = write(folder, MASSES, tables=tables, keys=keys, shuffle=shuffle)
    second = draw(2500, seed=3)
    second.assign(x=second.x * (1 if shuffle else 0.5)).to_parquet(folder / "top.parquet")
    options = {key: value for name in features for key, value in FEATURES[name].items()}
    with mock.patch.object(chains, "_LEAST_GAIN", chains._LEAST_GAIN if shuffle else -100):
        return train(path, folder / "run", **TREES, **options)


@pytest.mark.parametrize("combination", COMBINATIONS, ids="+".join)
@pytest.mark.slow
def test_the_run_predict_assess_and_the_exports_agree(combination, tmp_path):
    run, signals = trained(tmp_path, *combination), combination[0]
    names = ["signal"] if signals == "summed" else [f"z{mass}" for mass in MASSES]
    assert list(run.metrics.fit) == names
    assert all(fit["significance"] > 0 and fit["limit"] > 0 for fit in run.metrics.fit.values())
    assert run.metrics.robustness.get("used", False) == ("robust" in combination)

    events, stored = draw(6000), run.scores.query("sample == 'qcd'")
    predicted = run.predict(events, jobs=1)
    for column in ["score", *stored.filter(like="output_")]:
        assert_array_equal(predicted[column], stored[column])

    last = run.predict(events, hypothesis=names[-1], jobs=1)
    assert_array_equal(last.selected, last.score >= run.metrics.cuts[names[-1]])
    if signals == "scan":
        assert_array_equal(last.score, stored.output_z600)
        assert_array_equal(run.predict(events, at={"mass": 600}, jobs=1).score, last.score)
    if "classes" in combination:
        assert_allclose(last[[f"output_{name}" for name in run.classes]].sum(axis=1), 1, atol=1e-5)
        assert list(run.metrics.confusion)[: len(run.classes)] == run.classes
    if "decorrelate" in combination:
        for _, part in last.score.groupby(events.m.rank(pct=True) // 0.34):
            assert np.mean(part > 0.7) == pytest.approx(0.3, abs=0.07)

    rows = events[run.analysis.model_inputs]
    if signals == "scan" and combination == ("scan", "classes"):
        rows = rows.assign(mass=600)
    found = exported_scores(run, rows[:500], events.event[:500], tmp_path, hypothesis=names[-1])
    assert_allclose(found, [last.score[:500]] * 2, atol=1e-4)
    workspace = run.export("pyhf", tmp_path / "w.json", hypothesis=names[-1])
    assert workspace["expected_significance"] == run.metrics.fit[names[-1]]["significance"]
    with mock.patch.object(chains, "_LEAST_GAIN", -100):
        again = assess(run, tmp_path / "again", tmp_path / "analysis.toml")
    assert again.metrics.fit == run.metrics.fit


def test_a_scan_with_classes_learns_each_mass_and_each_background(tmp_path):
    run = trained(tmp_path, "scan", "classes")
    assert run.classes == ["top", "qcd", "signal"]
    rows = run.metrics.scan["hypotheses"]
    assert min(row["auc"] for row in rows.values()) > 0.9
    assert run.metrics.confusion["top"]["top"] > run.metrics.confusion["qcd"]["top"] + 0.15
    between = [run.predict(draw(500, mass, 5), at={"mass": 500}, jobs=1) for mass in (500, 300)]
    assert between[0].score.median() > 0.7 > 0.3 > between[1].score.median()


def test_a_fitted_score_is_refused_between_hypotheses(tmp_path):
    run = trained(tmp_path, "scan", "decorrelate")
    with pytest.raises(InputError, match="fitted for each hypothesis, and none has mass=500"):
        run.predict(draw(10), at={"mass": 500})
    with pytest.raises(InputError, match="Drop one"):
        run.predict(draw(10), at={"mass": 400}, hypothesis="z400")


@pytest.mark.slow
@pytest.mark.parametrize("combination", COMBINATIONS, ids="+".join)
def test_signals_that_are_like_the_background_are_not_told_from_it(combination, tmp_path):
    run = trained(tmp_path, *combination, shuffle=True)
    areas = [row["auc"] for row in run.metrics.scan.get("hypotheses", {}).values()]
    assert_allclose(areas or [run.metrics.auc], 0.5, atol=0.04)
