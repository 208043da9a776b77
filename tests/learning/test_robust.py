"""`robust_to`, on INFERNO's benchmark (de Castro and Dorigo, arXiv:1806.04743)."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from searches import exported_scores
from toy_analysis import assess, train

from sigsift import InputError

TREES = {
    "model": "xgboost",
    "parameters": {"n_estimators": 50, "max_depth": 3, "learning_rate": 0.2},
}
SHIFTS = """
r = { samples = "b", up.columns.x = "x + 0.4", down.columns.x = "x - 0.4" }
lambda = { samples = "b", up.factor = "exp(-z) * 4 / 3", down.factor = "exp(z) * 2 / 3" }
rate = { samples = "b", up.factor = 1.1, down.factor = 0.9 }
"""


def draw(count, is_signal, seed, shift=0):
    rng = np.random.default_rng(seed)
    centre, widths, rate = (0, 1, 2) if is_signal else (2 + shift, (5**0.5, 3), 3)
    x, y = rng.normal((centre, 0), widths, (count, 2)).T
    z = rng.exponential(1 / rate, count)
    return pd.DataFrame({"event": np.arange(count), "x": x, "y": y, "z": z})


def write(folder, systematics=SHIFTS, has_signal=True):
    draw(6000, has_signal, 0).to_parquet(folder / "s.parquet")
    draw(24_000, False, 1).to_parquet(folder / "b.parquet")
    (path := folder / "analysis.toml").write_text(
        'id = "event"\nyields = [50, 1000]\nsamples.s = { files = "s.parquet", role = "signal" }\n'
        f'samples.b = {{ files = "b.parquet", role = "background" }}\n[systematics]\n{systematics}'
    )
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("robust")
    return train(write(folder), folder / "run", robust_to=["r", "lambda", "rate"], **TREES)


def test_the_fit_nears_the_exact_likelihood(run):
    found = run.metrics.robustness
    assert found["used"] and found["mu_error"] == run.metrics.fit["signal"]["mu_error"]
    assert 16.89 < 50 * found["mu_error"] < 18.68 < 24 < 50 * found["plain_mu_error"]
    assert len(run.bag.estimators[0].slopes) == 2  # a rate has no shape, and the signal no shift


def test_predict_the_exports_and_assess_give_the_same_score(run, tmp_path):
    events, expected = draw(6000, True, 0), run.scores.score[:6000]
    assert_array_equal(run.predict(events, jobs=1).score, expected)
    assert_allclose(
        exported_scores(run, events[run.features], events.event, tmp_path),
        [expected] * 2,
        atol=1e-4,
    )
    assert assess(run, tmp_path / "same", write(tmp_path)).metrics.fit == run.metrics.fit
    with pytest.raises(InputError, match="new training: robust_to"):
        assess(run, tmp_path / "other", robust_to=["r"])


def test_without_a_gain_it_is_the_plain_run(tmp_path):
    path = write(tmp_path, 'tiny = { up.columns.y = "y + 0.001" }')
    robust = train(path, tmp_path / "robust", robust_to="tiny", **TREES)
    plain = train(path, tmp_path / "plain", fit=True, **TREES)
    assert "uses the plain score" in str(robust.metrics)
    assert robust.scores.equals(plain.scores) and robust.metrics.fit == plain.metrics.fit


def test_another_file_and_one_side_serve_too(tmp_path):
    draw(24_000, False, 2, shift=0.4).to_parquet(tmp_path / "other.parquet")
    path = write(tmp_path, 'r = { samples = "b", up.files = "other.parquet", shape_only = true }')
    found = train(
        path, tmp_path / "run", robust_to="r", split="stratified", **TREES
    ).metrics.robustness
    assert found["used"] and found["mu_error"] < 0.95 * found["plain_mu_error"]


def test_shuffled_labels_teach_nothing(tmp_path):
    run = train(
        write(tmp_path, has_signal=False), tmp_path / "run", robust_to=["r", "lambda"], **TREES
    )
    assert run.metrics.auc == pytest.approx(0.5, abs=0.02)
    assert 50 * run.metrics.fit["signal"]["mu_error"] > 95  # the rate's 10% alone gives 105


def test_an_unknown_systematic_is_refused(tmp_path):
    with pytest.raises(InputError, match="lambda"):
        train(write(tmp_path), tmp_path / "run", robust_to="lamda")
