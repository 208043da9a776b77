"""Features that leak the label, or that collision data lack."""

import ntuples
import numpy as np
import pytest

from sigsift.analysis.schema import Analysis
from sigsift.checks.features import leak_warnings
from sigsift.errors import InputError
from sigsift.events import Events
from sigsift.workflow.checking import check

ROWS = np.arange(2000)
LABELS = ROWS % 2 == 1
NOISE, WEIGHTS = np.random.default_rng(0).uniform(1, 2, (2, len(ROWS)))


def warnings(name, values):
    weights = WEIGHTS * np.where(LABELS, 0.01, 5)
    features = np.float32(values)[:, None]
    events = Events(features, LABELS, weights, LABELS * 1, *[ROWS] * 6, np.zeros(2), ("b", "s"))
    return " ".join(leak_warnings(events, Analysis(features=[name])))


@pytest.mark.parametrize(
    ("name", "values", "finding"),
    [
        ("x", NOISE - LABELS, "alone separates"),
        ("window", np.where(LABELS, NOISE, NOISE + np.sign(NOISE - 1.5)), "alone separates"),
        ("undefined", np.where(LABELS, NOISE, np.nan), "alone separates"),
        ("x", WEIGHTS, "looks like a weight"),
        ("log(puWeight)", NOISE, "looks like a weight"),
        ("x", ROWS, "looks like an id"),
        ("x", ROWS // 2, "looks like an id"),
        ("runNumber", NOISE, "looks like an id"),
        ("GenJet_pt[0]", NOISE, "looks like generator truth"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_leak_is_named(name, values, finding):
    assert f"{name!r} {finding}" in warnings(name, values)


@pytest.mark.parametrize("values", [NOISE + 0.5 * LABELS, ROWS % 5, 0 * NOISE, NOISE * np.nan])
def test_an_honest_feature_is_not(values):
    assert warnings("Jet_puId[0]", values) == ""


@pytest.mark.parametrize(
    ("filled", "message"),
    [
        ({}, "data sample 'data'.*no column 'GenMET'"),
        ({"GenMET": np.zeros(50)}, "'GenMET' is constant.*'data'"),
        ({"GenMET": np.full(50, np.nan)}, "'GenMET' is constant or undefined"),
    ],
    ids=["missing", "constant", "undefined"],
)
def test_a_feature_that_the_data_lack_is_refused(filled, message, tmp_path):
    data = ntuples.write_samples(tmp_path, 50)["data"]
    ntuples.write(tmp_path / "data.root", data | filled)
    check(path := tmp_path / "analysis.toml")
    path.write_text(ntuples.ANALYSIS.replace('"met",', '"met", "GenMET",'))
    with pytest.raises(InputError, match=message):
        check(path)
