"""The report's files, its statistics, and what it may read."""

import re
import shutil
from dataclasses import replace
from unittest import mock

import matplotlib
import numpy as np
import pytest
from matplotlib import cbook
from scipy import stats
from toy_analysis import HOSTILE, REGIONS, TREES, draw, train, write_analysis

from sigsift.assessment.diagnostics import inspect
from sigsift.cli.main import main
from sigsift.report import performance
from sigsift.report.style import render, styled
from sigsift.runs import contents
from sigsift.stats.histograms import histograms
from sigsift.stats.overtraining import efficiency, weighted_ks
from sigsift.tasks.workers import Workers
from sigsift.workflow.comparison import compare
from sigsift.workflow.preparing import prepare

FIGURES = {
    "ams", "roc", "scores", "bag-growth", "overtraining", "calibration", "learning", "sculpting",
    "importance", "correlations", "inputs-1",
}  # fmt: skip


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    analysis = write_analysis(folder / "inputs", REGIONS, hostile=True)
    trained = train(analysis, folder / "run", drawn=True, repeats=2)
    shutil.rmtree(folder / "inputs")
    return trained


def saved(run):
    pictures = {path.stem for path in run.path.glob("figures/*.png")}
    for name in pictures:
        assert (run.path / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (run.path / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    # A figure that has a numbered name too stands in the page under its telling one.
    shown = set(re.findall(r'<figure id="(.*?)">', (run.path / "report.html").read_text()))
    contents = {name: (run.path / "figures" / f"{name}.png").read_bytes() for name in pictures}
    assert set(contents.values()) == {contents[name] for name in shown}
    return pictures


def test_every_figure_is_shown_and_saved(run):
    regions = ["region-1", "region-2", "data-in-loose", "data-in-undefined"]
    assert saved(run) == FIGURES | {name + end for name in regions for end in ("", "-inputs-1")}


def test_the_result_comes_first_and_what_reproduces_it_last(run):
    top, *_, bottom = (run.path / "report.html").read_text().split("<figure")
    assert f'class="headline">{run.metrics.sentences()[0]}' in top
    assert f"{run.cut:.6g}" in top
    for text in (*run.manifest["inputs"].values(), np.__version__, "n_estimators"):
        assert text in bottom


def test_names_are_escaped(run):
    page = (run.path / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "$x_{" in page


@pytest.mark.parametrize("name", [*HOSTILE, "$a$", r"\$a$b$", "_hidden", "質量"])
def test_a_name_stays_text_in_a_plot(name):
    with styled():
        figure = performance.roc_figure({name: (np.array([0.1, 1]), np.array([0.5, 1]))})
        render(figure, ["png", "pdf"])
    (text,) = figure.axes[0].get_legend().get_texts()
    assert not cbook.is_math_text(text.get_text())
    assert text.get_text().strip().replace(r"\$", "$") == name  # as matplotlib draws it


def test_the_report_is_rebuilt_from_a_moved_folder_alone(run, tmp_path):
    moved = shutil.copytree(run.path, tmp_path / "run")
    shutil.rmtree(moved / "figures")
    (moved / "report.html").unlink()
    with pytest.raises(SystemExit) as stop:
        main(["report", str(moved)])
    assert stop.value.code == 0
    for path in (run.path / "report.html", *run.path.glob("figures/*")):
        assert (moved / path.relative_to(run.path)).read_bytes() == path.read_bytes()


def test_a_federation_without_yields_gets_its_map_and_experts(tmp_path):
    frame = draw(600, 0, 0).assign(label=lambda f: (f.x + f.y > 0).astype(int))
    parameters = {"n_estimators": 3, "steps": 20, "trials": 2}
    run = train(frame, tmp_path, True, model="federation", parameters=parameters, label="label")
    assert saved(run) == FIGURES - {"ams", "sculpting", "bag-growth"} | {
        "map-clusters",
        "map-labels",
    }
    assert "Purity" in (tmp_path / "report.html").read_text()


def test_the_compare_page_has_curves_and_differences(run, tmp_path):
    other = train(write_analysis(tmp_path, hostile=True), tmp_path / "<script>")
    comparison = compare([run.path, other.path], resamples=100, page=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("data:image/png") == 2 and "<script" not in page
    assert comparison.differences[0]["auc"].shown(4) in page


def test_the_importance_finds_the_best_feature(run):
    rises, errors = contents.inspection(run.folder).importance.T
    assert rises.argmax() == 0 and rises[0] > 5 * errors[0]


def test_the_cut_sculpts_a_feature(run):
    found = contents.assessment(run.folder).sculpting
    assert found.after.sums.sum() == pytest.approx(
        sum(row["selected_yield"] for row in run.metrics.samples.values())
    )
    assert found.after.sums[0].argmax() > found.before.sums[0].argmax()


@pytest.mark.parametrize("split", ["event-id", "stratified"])
def test_a_model_that_memorises_is_caught(split, run, tmp_path):
    deep = {"n_estimators": 40, "max_depth": 12, "learning_rate": 1, "min_child_weight": 0}
    analysis = write_analysis(tmp_path)
    overtrained = train(analysis, tmp_path / "run", model="xgboost", parameters=deep, split=split)
    background, signal = contents.inspection(overtrained.folder).overtraining
    assert max(background.p_value, signal.p_value) <= 0.01
    (own, _), (unseen, _) = contents.assessment(overtrained.folder).efficiencies[1]
    assert own > unseen + 0.1
    assert contents.inspection(run.folder).overtraining[0].p_value > 0.01


def test_validation_events_may_list_their_samples_in_another_order(tmp_path):
    analysis = write_analysis(tmp_path, REGIONS)
    head, *samples = analysis.read_text().split("[samples.")
    (other := tmp_path / "other.toml").write_text("[samples.".join([head, *samples[::-1]]))
    run = train(analysis, tmp_path / "run", validation=other)
    found = contents.assessment(run.folder)
    assert found.sculpting
    region = found.regions["signal region"]
    assert region.sums[region.is_signal].sum() == pytest.approx(run.manifest["yields"]["higgs"])


class RowsOnly:
    """Features as they are on disk."""

    def __init__(self, array):
        self._array, self.shape, self.largest = array, array.shape, 0

    def __getitem__(self, rows):
        assert rows.dtype.kind == "i"
        self.largest = max(self.largest, len(rows))
        return self._array[rows]


def test_diagnostics_read_only_a_sample_of_rows(tmp_path):
    analysis = write_analysis(tmp_path)
    run = train(analysis, tmp_path / "run", sculpt="m")
    prepared = prepare(analysis, TREES | {"folds": 2}, None, tmp_path, Workers(1))
    events, held = prepared.dataset.events, prepared.problem.folds[0] == 0
    events = replace(events, features=(features := RowsOnly(events.features)))
    with mock.patch.multiple(inspect.__module__, _JUDGED_EVENTS=300, _SHOWN_EVENTS=400):
        found = inspect(
            contents.members(run.folder), events, held, None, run.folder.manifest().analysis
        )
    assert len(found.shapes) == 3 and features.largest == 400


def test_the_ks_distance_is_scipys_with_weights_as_copies(rng):
    scores, copies, first = rng.random(200).round(1), rng.integers(1, 4, 200), np.arange(200) < 70
    parts = (np.repeat(scores[side], copies[side]) for side in (first, ~first))
    assert weighted_ks(scores, copies * 0.3, first)[0] == pytest.approx(
        stats.ks_2samp(*parts, method="asymp").statistic
    )


def test_the_ks_p_value_is_uniform_under_the_null(rng):
    """The weights are so uneven that the textbook p-value would be near 0."""
    draws = (rng.random(150) for _ in range(200))
    values = [weighted_ks(x, rng.lognormal(-2 * x, 1.5), np.arange(150) < 100)[1] for x in draws]
    assert stats.kstest(values, "uniform").pvalue > 0.01
    assert np.mean(np.array(values) <= 0.05) < 0.1


def test_weighted_counts_by_hand():
    values, weights = np.array([-5, 0.5, 0.7, 9, np.nan]), np.array([1.0, 2, -3, 4, 5])
    sums, squares = histograms(values, weights, np.array([0, 0, 1, 1, 1]), 2, np.array([0, 0.5, 1]))
    assert (sums.tolist(), squares.tolist()) == ([[1, 2], [0, 1]], [[1, 4], [0, 25]])
    assert efficiency(np.arange(100) < 20, np.full(100, 3.0)) == pytest.approx((0.2, 0.04))


def test_drawing_leaves_matplotlibs_settings_alone(run):
    assert matplotlib.rcParams["text.parse_math"]


def test_replayed_boosting_ends_at_the_members_loss(run):
    (curves,) = contents.inspection(run.folder).learning_curves
    member, events = (
        contents.members(run.folder)[0],
        run.outputs_on(write_analysis(run.path.parent / "again", hostile=True))[0],
    )
    held = events[run.bag.split.by_key(events.keys)[0] == 0]
    assert len(curves["held-out loss"]) == 8
    assert curves["held-out loss"][-1] == pytest.approx(
        held.scored(member.held_out[:, 1]).log_loss(), 1e-4
    )
