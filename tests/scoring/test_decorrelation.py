"""`decorrelate`, and the measure of sculpting."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest
from searches import SCALE, TREES, draw, exported_scores, write
from toy_analysis import assess, train

from sigsift import InputError
from sigsift.stats.scored import Scored
from sigsift.stats.sculpting import sculpting

FIT = (
    '[fit]\nvariable = "m"\nbins = 5\ncategories = { low = "score < 0.7", high = "score >= 0.7" }\n'
)


def analysis(folder, tables="", **options):
    return write(folder, [500], tables=tables + '[model]\ndecorrelate = "m"', keys="", **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decorrelated")
    return train(analysis(folder, SCALE + FIT), folder / "run", **TREES)


def test_a_cut_keeps_one_share_of_new_background_at_every_mass(run):
    events = draw(60_000, seed=2)
    scores = run.predict(events, jobs=1).score
    slices = (events.m.rank() * 10 // (len(events) + 1)).to_numpy()
    for cut in (0.3, 0.7, 0.9):
        variance = cut * (1 - cut) * (1 / (600 * 0.9**2) + 1 / 6000)  # trained on, and new
        assert np.mean(((scores < cut).groupby(slices).mean() - cut) ** 2) < 2 * variance
    assert run.features == ["pt", "x"]
    assert not any("sculpts" in warning for warning in run.metrics.warnings)


def test_the_plain_score_sculpts_and_says_so(tmp_path):
    run = train(write(tmp_path, [500], keys=""), tmp_path / "run", ignore="m", sculpt="m", **TREES)
    assert all(
        row["chi2_per_dof"] > 20 and row["jensen_shannon"] > 20 * row["floor"]
        for row in run.metrics.sculpting["m"]
    )
    assert any("sculpts m" in warning for warning in run.metrics.warnings)


def test_chance_alone_gives_the_stated_floor(rng):
    labels, rows = np.arange(6000) < 500, []
    for _ in range(150):
        weights = rng.exponential(size=6000) * rng.choice([1, -1], 6000, p=[0.9, 0.1])
        rows += sculpting(Scored.of(labels, rng.random(6000), weights), rng.random(6000), None)[:1]
    assert np.mean([row["jensen_shannon"] / row["floor"] for row in rows]) == pytest.approx(
        1, abs=0.12
    )
    for key in ("p_value", "window_p_value"):
        assert kstest([row[key] for row in rows], "uniform").pvalue > 0.01


def test_predict_the_variations_and_the_exports_follow_the_variable(run, tmp_path):
    events = draw(6000)
    found = run.predict(run.analysis.samples["qcd"].files[0], variations=True, jobs=1)
    assert_array_equal(found.score, run.scores.score[:6000])
    assert_array_equal(
        found.score_scale_up, run.predict(events.assign(m=events.m * 1.05), jobs=1).score
    )
    assert (found.score_scale_up != found.score).mean() > 0.9
    events.loc[::7, "m"] = np.nan
    exported = exported_scores(run, events[["pt", "x", "m"]], events.event, tmp_path)
    assert_allclose(exported, [run.predict(events, jobs=1).score] * 2, atol=1e-4)
    with pytest.raises(InputError, match="'m'"):
        run.predict(events.drop(columns="m"))


def test_evaluate_and_assess_give_the_same_scores_and_keep_the_variable(run, tmp_path):
    path = analysis(tmp_path, SCALE + FIT)
    assert run.evaluate(path).auc == pytest.approx(run.metrics.auc)
    assert assess(run, tmp_path / "same", path).metrics.fit == run.metrics.fit
    assert list(run.metrics.fit["signal"]["edges"]) == ["low", "high"]
    path.write_text(path.read_text().replace('decorrelate = "m"', 'decorrelate = "pt"'))
    with pytest.raises(InputError, match="new training"):
        assess(run, tmp_path / "other", path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["log(m)", "x"]}, "only restates"),
        ({"objects": {"a": {"pt": "m", "phi": "x"}}}, "part of the momentum"),
        ({"decorrelate": "m * 0"}, "vary among them"),
    ],
)
def test_a_variable_that_can_not_serve_is_refused(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(analysis(tmp_path, SCALE), tmp_path / "run", **options)


def test_shuffled_labels_teach_nothing(tmp_path):
    run = train(analysis(tmp_path, shuffle=True), tmp_path / "run", split="stratified", **TREES)
    assert run.metrics.auc == pytest.approx(0.5, abs=0.035)


def test_a_sideband_says_that_it_goes_by_the_plain_score(tmp_path):
    draw(3000, seed=9).to_parquet(tmp_path / "data.parquet")
    path = analysis(tmp_path, '[samples.data]\nfiles = "data.parquet"\nrole = "data"\n')
    run = train(path, tmp_path / "run", drawn=True, sideband=0.05, **TREES)
    assert "with plain scores below" in (run.path / "report.html").read_text()
