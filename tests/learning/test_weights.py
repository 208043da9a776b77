"""Scales, signs, and events without weights."""

import ntuples
import numpy as np
import pandas as pd
import pytest

import sigsift
from sigsift.errors import InputError
from sigsift.stats.signs import unsigned


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    columns = ntuples.write_samples(folder, 300)
    (folder / "unskimmed").mkdir()
    for stem, branches in columns.items():
        ntuples.write(folder / "unskimmed" / f"{stem}.root", branches)
    return folder, columns


def read(folder, source):
    folder = folder / "unskimmed" if "events" in source else folder
    text = ntuples.ANALYSIS.replace('"Runs:genEventSumw"', source)
    (folder / "changed.toml").write_text(text)
    return ntuples.read(folder / "changed.toml")


@pytest.mark.parametrize(
    ("source", "total"),
    [
        ("1234.5", 1234.5),
        ('"1234.5"', 1234.5),
        ('"Runs:genEventSumw"', 4000),
        ('{ branch = "Runs:genEventSumw" }', 4000),
        ('{ histogram = "cutflow", bin = 1 }', 4000),
        ('{ histogram = "cutflow", bin = 2 }', 600),
        ('{ events = "abs(genWeight)" }', 1200),
        ('"events"', None),
    ],
)
def test_each_source_of_the_sum_of_weights(source, total, files):
    folder, columns = files
    weights, met = (
        np.concatenate([columns[stem][name] for stem in ("top_1", "top_2")])
        for name in ("genWeight", "met")
    )
    expected = weights[met > 10].sum() * 5 * 1000 / (total or weights.sum())
    assert read(folder, source).yields["top"] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{ histogram = "cutflow", bin = 0 }', "bins 1 to 2"),
        ('{ histogram = "cutflw", bin = 1 }', "Did you mean 'cutflow'"),
        ('{ histogram = "cutflow" }', "`histogram` with `bin`"),
        ('"genEventSumw"', "tree:branch"),
        ('{ events = "-genWeight" }', "must be positive"),
    ],
)
def test_a_bad_source_is_refused(source, message, files):
    with pytest.raises(InputError, match=message):
        read(files[0], source)


def test_the_local_mean_sign_keeps_a_tail_that_absolute_weights_overstate(rng):
    x = rng.normal(size=(6000, 1)).astype(np.float32)
    tail = x[:, 0] > 1
    weights = np.where(rng.random(len(x)) < np.where(tail, 1 / 3, 0.02), -1.0, 1.0)
    positive = unsigned(x, np.zeros(len(x)), weights, seed=0)
    assert positive.min() > 0
    assert np.abs(weights[tail]).sum() > 2.5 * weights[tail].sum()
    for rows in (tail, ~tail):
        assert positive[rows].sum() == pytest.approx(weights[rows].sum(), rel=0.2)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    label = np.arange(2000) % 2
    weights = rng.uniform(0.5, 2, 2000) * rng.choice([1, -1], 2000, p=[0.9, 0.1])
    return pd.DataFrame({"x": rng.normal(label), "w": weights, "label": label})


def test_the_scale_of_the_weights_changes_no_score(frame, tmp_path):
    plain, scaled = (
        sigsift.train(frame, tmp_path / name, label="label", weight=weight, **ntuples.QUICK).scores
        for name, weight in (("a", "w"), ("b", "w * where(label, 3.7e-7, 225892.1)"))
    )
    np.testing.assert_array_equal(plain.score, scaled.score)
    np.testing.assert_array_equal(plain.weight, frame.w)


def test_without_weights_there_is_a_notice_and_no_cut(frame, tmp_path, caplog):
    run = sigsift.train(frame[["x", "label"]], tmp_path / "run", label="label", **ntuples.QUICK)
    assert "train with equal ones" in caplog.text
    assert (run.cut, run.metrics.ams) == (None, None)
    assert run.metrics.auc > 0.7
