import json
import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sigsift
from sigsift import DivergenceError, InputError

SIGNAL, BACKGROUND = 691.9886077, 410_999.8473
TINY = {"hidden": "48,48", "epochs": 6, "initial_deviation": 0.2, "learning_rate": 0.3}


def train(data, output, **options):
    settings = {"model": "melis", "parameters": TINY, "folds": 2, "repeats": 1, "resamples": 200}
    return sigsift.train(data, output, jobs=1, progress=False, **settings | options)


@pytest.fixture(scope="module")
def events(toy_frame, tmp_path_factory):
    toy_frame.to_csv(path := tmp_path_factory.mktemp("data") / "events.csv", index=False)
    return path


@pytest.fixture(scope="module")
def run(events):
    return train(events, events.parent / "run", repeats=2)


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.path, tmp_path / "copy")


def test_scores_are_the_training_sets_in_order_and_renormalised(run, toy_frame):
    scores, training = run.scores, toy_frame.query("KaggleSet == 't'")
    assert list(scores) == ["event_id", "sample", "label", "weight", "score"]
    assert_array_equal(scores.event_id, training.EventId)
    assert_array_equal(scores.label, training.Label == "s")
    assert_allclose(scores.groupby("label").weight.sum(), [BACKGROUND, SIGNAL])
    auc = roc_auc_score(scores.label, scores.score, sample_weight=scores.weight)
    assert run.metrics.auc == pytest.approx(auc)
    assert auc > 0.7


def test_the_quoted_ams_follows_from_the_yields_and_lies_in_its_interval(run):
    metrics = run.metrics
    assert metrics.ams == pytest.approx(sigsift.ams(metrics.signal, metrics.background))
    assert metrics.ams_interval[0] < metrics.ams < metrics.ams_interval[1]
    assert [step["members"] for step in metrics.bag_growth] == [2, 4]
    assert metrics.bag_growth[-1]["ams"] == pytest.approx(metrics.ams)
    assert "statistical only" in str(metrics)


@pytest.mark.parametrize(("name", "letter"), [("public", "b"), ("private", "v")])
def test_a_kaggle_sets_ams_matches_evaluate_and_a_sum_by_hand(run, events, toy_frame, name, letter):
    own = toy_frame[toy_frame.KaggleSet == letter]
    selected = run.predict(own).selected.to_numpy()
    s, b = (
        total * np.average(selected, weights=own.KaggleWeight * (own.Label == label))
        for label, total in (("s", SIGNAL), ("b", BACKGROUND))
    )
    assert run.metrics.sets[name]["ams"] == pytest.approx(sigsift.ams(s, b))
    metrics = sigsift.load(run.path).evaluate(f"{events}:{name}")
    assert (metrics.signal, metrics.background) == pytest.approx((s, b))
    assert metrics.cut == run.cut


def test_the_cut_is_frozen_whatever_else_is_in_the_file(run, events, toy_frame):
    whole = run.predict(events)
    assert list(whole) == ["EventId", "score", "selected"]
    assert_array_equal(whole.EventId, toy_frame.EventId)
    assert_array_equal(whole.selected, whole.score.astype(float) >= run.cut)
    rejected = run.predict(toy_frame[~whole.selected].drop(columns=["Label", "Weight"]))
    assert_array_equal(rejected.score, whole.score[~whole.selected])
    assert not rejected.selected.any()


def test_the_whole_bag_and_a_submission_select_the_runs_fraction(run, events, toy_frame):
    fraction = run.metrics.selected_fraction
    # The last bit of a feature keeps these from being recognised, so that all members score them.
    training = toy_frame.query("KaggleSet == 't'")
    nudged = training.assign(PRI_met=np.nextafter(np.float32(training.PRI_met), np.inf))
    selected = run.predict(nudged, allow="training_events").selected
    assert selected.mean() == pytest.approx(fraction, abs=1.5 / len(training))
    submission = run.predict(f"{events}:test", kaggle=True)
    assert (submission.Class == "s").sum() == round(fraction * len(submission))


def test_training_events_get_their_out_of_fold_scores_even_without_ids(run, toy_frame):
    scores = run.predict(toy_frame.drop(columns="EventId")).score
    assert_allclose(scores[toy_frame.KaggleSet == "t"], run.scores.score, atol=1e-6)


def test_split_by_id_predict_gives_the_out_of_fold_scores(events, tmp_path, caplog):
    run = train(events, tmp_path, split="event-id")
    assert_array_equal(run.predict(f"{events}:training").score, run.scores.score)
    assert "training events" not in caplog.text


def test_results_on_toys_are_marked(run, events):
    assert run.metrics.simulated
    assert run.evaluate(f"{events}:public").simulated
    assert "SIMULATED" in repr(run)
    assert "SIMULATED" in (run.path / "report.html").read_text()


def test_other_events_in_kaggles_layout_are_not_marked(toy_frame, tmp_path):
    frame = toy_frame.drop(columns=["KaggleSet", "KaggleWeight"]).assign(EventId=range(3000))
    metrics = train(frame, tmp_path).metrics
    assert (metrics.simulated, metrics.events, metrics.sets) == (False, 3000, {})


def test_the_folder_has_a_version_and_no_pickle(run):
    assert json.loads((run.path / "run.json").read_text())["format_version"] == 3
    for path in (p for p in run.path.rglob("*") if p.is_file() and p.stat().st_size):
        is_table = path.parent.name == "results" and path.suffix in (".csv", ".tex")
        assert is_table or path.suffix in (
            ".json",
            ".safetensors",
            ".parquet",
            ".html",
            ".pdf",
            ".png",
        )
        if path.suffix == ".safetensors":
            assert b"skops" not in safetensors.numpy.load_file(path)["tree"].tobytes()


@pytest.mark.parametrize("name", ["members/0001.safetensors", "metrics.json", "run.json"])
def test_a_damaged_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        sigsift.load(copy)


def test_a_newer_format_is_refused(copy):
    (copy / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="version 99.*Upgrade"):
        sigsift.load(copy)


def test_an_incomplete_run_is_refused_and_resumes_to_the_same_result(run, copy, events):
    for name in ("complete.json", "metrics.json", "members/0002.safetensors"):
        (copy / name).unlink()
    with pytest.raises(InputError, match="incomplete.*--resume"):
        sigsift.load(copy)
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        train(events, copy, repeats=2, resume=True, seed=1)
    resumed = train(events, copy, repeats=2, resume=True)
    pd.testing.assert_frame_equal(resumed.scores, run.scores, check_exact=True)
    assert resumed.metrics == run.metrics


def test_divergence_leaves_no_model(events, tmp_path):
    with pytest.raises(DivergenceError, match="learning_rate"):
        train(events, tmp_path / "run", parameters=TINY | {"learning_rate": 1e6})
    assert not list(tmp_path.iterdir())


def test_divergence_spares_a_folder_that_the_user_made(events, tmp_path):
    with pytest.raises(DivergenceError):
        train(events, tmp_path, parameters=TINY | {"learning_rate": 1e6})
    assert tmp_path.is_dir()
    assert not list(tmp_path.iterdir())


def test_one_fold_takes_the_raw_peak_of_the_validation_events(events, tmp_path):
    with pytest.raises(InputError, match="--validation"):
        train(events, tmp_path, folds=1)
    run = train(events, tmp_path, folds=1, validation=f"{events}:private", cut="peak")
    scores, metrics = run.scores, run.metrics
    assert (metrics.measured_on, metrics.biased, len(run.bag.estimators)) == ("validation", True, 1)
    curve = sigsift.ams_curve(scores.label, scores.score, scores.weight)
    assert metrics.ams == pytest.approx(np.nanmax(curve.ams))
    assert run.evaluate(f"{events}:private").ams == pytest.approx(metrics.ams)
    assert "biased" in str(metrics)


def test_without_weights_there_is_no_significance(toy_frame, tmp_path):
    metrics = train(toy_frame.drop(columns=["Weight", "KaggleWeight"]), tmp_path).metrics
    assert (metrics.ams, metrics.ams_interval, metrics.cut) == (None, None, None)
    assert "--yields" in metrics.warnings[0]


def test_a_scikit_learn_model_is_stored_and_loaded(events, tmp_path):
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    train(events, tmp_path, model=model, parameters=None, split="event-id")
    run = sigsift.load(tmp_path)
    assert run.metrics.auc > 0.7
    assert_allclose(run.predict(f"{events}:training").score, run.scores.score, atol=1e-6)


def test_a_model_that_is_unsafe_to_load_is_refused_and_leaves_no_run(events, tmp_path):
    """skops distrusts scikit-learn's trees, which follow stored indices unchecked."""
    model = HistGradientBoostingClassifier(max_iter=2)
    with pytest.raises(InputError, match="TreePredictor"):
        train(events, tmp_path / "run", model=model, parameters=None)
    assert not list(tmp_path.iterdir())
