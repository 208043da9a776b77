import gzip
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from sigsift import InputError
from sigsift.cli.main import main
from sigsift.stats.scored import Scored
from sigsift.studies.common import with_differences
from sigsift.studies.digits import read_digits
from sigsift.studies.plans import Setup
from sigsift.studies.running import STUDIES, chosen_budget, run_study

ROWS = {
    "bag-size": ("repeats", [1, 2, 3, 4]),
    "out-of-bag": ("events", ["out of bag", "test"]),
    "regularisation": ("variant", ["winning", "no L1 or L2", "input dropout 0.1"]),
    "data-size": ("variant", ["100%", "70%", "50%", "30%", "10%"]),
    "activations": ("variant", ["lwta", "maxout", "relu"]),
    "features": (
        "variant",
        [
            "winning 35",
            "original 30",
            "no azimuths",
            "primary only",
            "35 and indicators",
            "azimuths from the tau",
        ],
    ),
}


@pytest.fixture(scope="module")
def events(toy_frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("events") / "toys.parquet"
    toy_frame.to_parquet(path)
    return str(path)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    path, bundled = tmp_path_factory.mktemp("digits") / "digits.npz", load_digits()
    np.savez(path, images=(bundled.images * 15).astype(np.uint8), labels=bundled.target)
    return path


def run(name, data, folder, mnist=None, **budget):
    """The study's main table, after checking the files that every study writes."""
    run_study(name, Setup(str(data), chosen_budget("tiny", budget), jobs=1, mnist=mnist), folder)
    assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert (folder / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    settings = json.loads((folder / "settings.json").read_text())
    assert (settings["study"], settings["simulated"]) == (name, name != "mnist")
    return pd.read_csv(folder / f"{name}.csv")


def test_every_study_has_a_test():
    """Either in ROWS, or as a function here that is named after it."""
    tests = [name.replace("_", "-") for name in globals()]
    own = {study for study in STUDIES if any(test.startswith(f"test-{study}-") for test in tests)}
    assert set(STUDIES) == own | set(ROWS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ROWS)
def test_melis_studies_learn_and_list_their_variants(name, events, tmp_path):
    epochs = 250 if name == "out-of-bag" else 100  # it trains on half of the events
    table = run(name, events, tmp_path, events=3000, epochs=epochs)
    column, expected = ROWS[name]
    assert table[column].tolist() == expected
    assert 0.8 < table["auc"][0] < 0.97
    if "auc_difference" in table:
        np.testing.assert_allclose(
            table["auc_difference"][1:], (table["auc"] - table["auc"][0])[1:], atol=1e-9
        )
        low, difference, high = table[["low", "auc_difference", "high"]][1:].to_numpy().T
        assert (low < difference).all() and (difference < high).all()
        np.testing.assert_array_less(np.abs((low + high) / 2 - difference), 0.15 * (high - low))
    if name == "bag-size":
        assert table["auc"].iloc[-1] > table["auc"][0]


def test_a_variants_interval_is_that_of_a_paired_bootstrap(rng):
    labels, weights = np.arange(1000) % 2 == 1, rng.uniform(0.5, 1.5, 1000)
    first = rng.normal(labels)
    scores = expit([first, first + rng.normal(0, 0.5, 1000)])
    row = with_differences([{}, {}], [Scored.of(labels, own, weights) for own in scores])[1]
    gaps = [
        np.diff([roc_auc_score(labels[at], own[at], sample_weight=weights[at]) for own in scores])
        for at in rng.integers(1000, size=(300, 1000))
    ]
    expected = np.quantile(gaps, [0.025, 0.975])
    assert [row["low"], row["high"]] == pytest.approx(expected, abs=0.12 * np.ptp(expected))


def test_feature_histograms_measure_the_ten_added_features(events, toy_frame, tmp_path):
    table = run("feature-histograms", events, tmp_path, events="none").set_index("feature")
    assert len(table) == 10
    assert table["separation"].between(0.001, 1).all()
    assert table["defined"]["mass_2"] == pytest.approx((toy_frame["PRI_jet_num"] >= 2).mean())


@pytest.mark.slow
def test_leaderboard_weights_follow_the_variances(events, tmp_path):
    table = run("leaderboard", events, tmp_path)
    assert table["best_weight"][0] == pytest.approx(100 / 350, abs=0.12)
    # The two estimates are independent, and the public one has 250 / 100 times the variance.
    for column, weight in (("0.1", 0.1), ("0.387", 0.387), ("best", 100 / 350)):
        gain = table[f"error_at_{column}"][0] / table["error_at_0"][0]
        assert gain == pytest.approx(np.sqrt((1 - weight) ** 2 + 2.5 * weight**2), abs=0.05)


@pytest.mark.slow
def test_mnist_compares_six_networks(digits, tmp_path):
    table = run("mnist", digits, tmp_path, epochs=200, events=1200, width=24).set_index("network")
    assert len(table) == 6
    assert table["accuracy"]["maxout"] > 50
    gain = table["accuracy"]["lwta"] - table["accuracy"]["relu"]
    assert table["over_relu"]["lwta"] == pytest.approx(gain)


@pytest.mark.slow
def test_federation_has_its_cells_search_maps_and_times(events, digits, tmp_path):
    table = run("federation", events, tmp_path, mnist=str(digits))
    assert len(table) == 10
    assert (table["auc"][:5] > 0.7).all()
    assert len(pd.read_csv(tmp_path / "federation-search.csv")) == 6
    assert pd.read_csv(tmp_path / "federation-times.csv")["common_seconds"].count() == 6
    for part in ("clusters", "labels", "digits"):
        assert (tmp_path / f"federation-{part}.png").stat().st_size > 5000


def test_a_study_resumes_and_refuses_other_settings(events, tmp_path):
    first = run("regularisation", events, tmp_path)
    lost, *kept = sorted((tmp_path / "trials").iterdir())
    stamps = [path.stat().st_mtime_ns for path in kept]
    lost.unlink()
    pd.testing.assert_frame_equal(run("regularisation", events, tmp_path), first)
    assert [path.stat().st_mtime_ns for path in kept] == stamps
    again = Setup(events, chosen_budget("tiny", {}))
    assert "0 of 3" in run_study("regularisation", again, tmp_path, dry_run=True)["summary"]
    assert "only test the machinery" in run_study("regularisation", again, tmp_path)["summary"]
    with pytest.raises(InputError, match="epochs was 2 and is now 3"):
        run("regularisation", events, tmp_path, epochs=3)


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        (["features", "--budget", "paper", "--dry-run"], 0, "6 of 6 trials to do, with 120 models"),
        (["feature"], 2, "Did you mean 'features'"),
        (["features", "--set", "epoch=3"], 2, "Did you mean 'epochs'"),
        (["features", "--set", "width=50"], 2, "3 divides"),
        (["mnist"], 2, "holds no digits"),
    ],
)
def test_the_command_says_the_cost_or_the_fault_and_writes_nothing(
    arguments, code, text, events, tmp_path, capsys
):
    with pytest.raises(SystemExit) as stop:
        main(["study", *arguments, "--data", events, "-o", str(tmp_path / "study")])
    assert stop.value.code == code
    assert text in "".join(capsys.readouterr())
    assert not (tmp_path / "study").exists()


def test_idx_files_give_the_digits_of_the_npz(digits, tmp_path):
    with np.load(digits) as arrays:
        for name, array in (
            ("train-images-idx3", arrays["images"]),
            ("train-labels-idx1", arrays["labels"]),
        ):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (tmp_path / f"{name}-ubyte.gz").write_bytes(
                gzip.compress(header + array.astype(np.uint8).tobytes())
            )
    for ours, expected in zip(read_digits(str(tmp_path)), read_digits(str(digits)), strict=True):
        np.testing.assert_array_equal(ours, expected)
    images = tmp_path / "train-images-idx3-ubyte.gz"
    images.write_bytes(gzip.compress(gzip.decompress(images.read_bytes())[:-9]))
    with pytest.raises(InputError, match="train-images"):
        read_digits(str(tmp_path))
