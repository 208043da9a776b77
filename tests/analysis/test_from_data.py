"""Backgrounds from collision data: by a transfer factor, and by a free factor for each bin."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyhf
import pytest
import toy_analysis
from fits_alone import EDGES, FIT, analysis, assert_same_results, fitted, samples, write_samples

import sigsift
from sigsift import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*RefResolver:DeprecationWarning")

FACTOR = np.expm1(0.2 / 0.5)  # of zjets, the isolated share over the rest
TOP = """id = "event"
weight = "w"
select = "isolated && met > 1"
regions = { control = "isolated && met <= 0.5", check = "isolated && met > 0.5" }
define.isolated = "iso < 0.2"
"""
FAKES = f"""
[samples.fakes]
role = "background"
from_data = {{ invert = "isolated", factor = {FACTOR}, subtract = "top" }}
"""
VALIDATED = FIT + 'validation = "check"\n'


@pytest.fixture(autouse=True)
def files(here):
    write_samples(scale=4)


def without_zjets(**more):
    start, _, rest = samples(**more).partition("[samples.zjets]")
    return start + rest[rest.index("[samples.data]") :]


def by_hand(floating=""):
    top = TOP.replace("isolated && ", "")
    isolated = 'select = "isolated"\n'
    text = top + without_zjets(higgs=isolated, top=isolated + floating, data=isolated)
    for name, file, weight in (("fakes", "data", FACTOR), ("prompt", "top", f"-{FACTOR} * w")):
        text += (
            f'[samples.{name}]\nrole = "background"\ngroup = "fakes"\nfiles = "{file}.parquet"\n'
        )
        text += f'select = "!isolated"\nweight = "{weight}"\n'
    return text


def test_from_data_equals_the_samples_that_are_written_by_hand():
    systematics = (
        "[systematics.rate]\nsize = 0.2\nsamples = {}\n[systematics.ff]\nsize = 0.1\nsamples = {}\n"
    )
    systematics += "[systematics.lumi]\nsize = 0.03\n"
    short = TOP, without_zjets(), FAKES, systematics.format('"top"', '"fakes"'), VALIDATED
    long = by_hand(), systematics.format('["top", "prompt"]', '["fakes", "prompt"]'), VALIDATED
    assert_same_results(fitted(*short, unblind=True), fitted(*long, unblind=True))


def test_the_estimate_closes_and_has_the_errors_of_both_of_its_parts():
    results = fitted(TOP, without_zjets(), FAKES, VALIDATED)
    cut = "iso >= 0.2 and met > 1 and m <= 10"
    data, top = (pd.read_parquet(f"{name}.parquet").query(cut) for name in ("data", "top"))
    assert results["yields"]["signal region"]["fakes"]["prefit"] == pytest.approx(
        FACTOR * (len(data) - top.w.sum())
    )
    assert results["closure"]["check"]["p_value"] > 0.01
    sigsift.fit("analysis.toml", progress=False).export("pyhf", "w.json")
    fakes = json.loads(Path("w.json").read_text())["channels"][0]["samples"][-1]
    variance = sum(np.square(modifier["data"]).sum() for modifier in fakes["modifiers"])
    assert variance == pytest.approx(FACTOR**2 * (len(data) + top.w @ top.w), rel=0.02)

    wrong = sigsift.fit(
        analysis(
            TOP,
            without_zjets(),
            FAKES.replace(str(FACTOR), "1.5"),
            VALIDATED.replace('"check"', '["check", "control"]'),
        )
    )
    assert wrong.metrics.fit["signal"]["closure"]["all validation regions"]["p_value"] < 1e-6
    assert any("doesn't close in check" in warning for warning in wrong.metrics.warnings)


def test_a_subtraction_floats_with_its_sample():
    sigsift.fit(analysis(TOP, without_zjets(top="floating = true"), FAKES, VALIDATED)).export(
        "pyhf", "w.json"
    )
    templates = json.loads(Path("w.json").read_text())["channels"][0]["samples"]
    scaled = {t["name"]: sum(t["data"]) for t in templates if "norm_top" in str(t["modifiers"])}
    assert list(scaled) == ["top", "fakes_minus_top"] and scaled["fakes_minus_top"] < 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "isolated && met > 1",
            "(isolated || m > 9) && met > 1",
            "also pass the selection of the blind",
        ),
        ("isolated && met <= 0.5", "met <= 0.5", "'control' doesn't use it"),
        ('invert = "isolated"', 'invert = "isolate"', "Did you mean 'isolated'"),
        ('subtract = "top"', 'subtract = "tops"', "no simulated background. Did you mean 'top'"),
        (
            "[fit]",
            '[systematics.x]\nsamples = "fakes"\nup.weight = "2"\n[fit]',
            "Vary it by a `factor`",
        ),
    ],
)
def test_what_would_be_wrong_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        fitted((TOP + without_zjets() + FAKES + VALIDATED).replace(old, new))


def change_blind_data(is_blind):
    data = pd.read_parquet("data.parquet")
    data.assign(m=data.m.where(~data.eval(is_blind), data.m / 2)).to_parquet("data.parquet")


def test_a_run_trains_on_it_and_reveals_no_blind_event():
    analysis('features = ["m", "met"]', TOP, without_zjets(), FAKES, '[fit]\nvalidation = "check"')
    run = toy_analysis.train("analysis.toml", "run")
    assert list(run.metrics.samples) == ["higgs", "top", "fakes"] and run.metrics.auc > 0.8
    change_blind_data("iso < 0.2 and met > 1")
    assert toy_analysis.train("analysis.toml", "again").metrics.as_dict() == run.metrics.as_dict()


BUMP_HUNT = 'id = "event"\nweight = "w"\n' + samples(
    top='group = "b"\nfloating = "bins"', zjets='group = "b"\nfloating = "bins"'
)
CATEGORIES = 'categories = { passing = "met > 3", failing = "met <= 3" }\n'


@pytest.mark.parametrize("edges", [EDGES, "bins = 5"])
def test_a_failing_category_gives_the_backgrounds_shape(edges):
    fit = FIT.replace(EDGES, edges) + CATEGORIES
    right = fitted(BUMP_HUNT, fit, unblind=True)
    assert right["edges"]["passing"] == right["edges"]["failing"]
    for name in ("top", "zjets"):  # a simulation whose shape is far off
        frame = pd.read_parquet(f"{name}.parquet")
        frame.assign(w=frame.w * np.where(frame.m.between(4, 6), 0.5, 1.3)).to_parquet(
            f"{name}.parquet"
        )
    if edges == EDGES:
        wrong = fitted(BUMP_HUNT, fit, unblind=True)
        assert wrong["observed"]["mu"] == pytest.approx(right["observed"]["mu"], abs=0.03)
        trusting = fitted(BUMP_HUNT.replace('floating = "bins"', ""), fit, unblind=True)
        assert trusting["observed"]["mu"] > 1 + 3 * trusting["mu_error"]


def test_a_failing_category_stays_blind_and_pyhf_repeats_the_fit():
    result = sigsift.fit(analysis(BUMP_HUNT, FIT, CATEGORIES), progress=False)
    result.export("pyhf", "w.json")
    workspace = pyhf.Workspace(json.loads(Path("w.json").read_text()))
    model, limit = workspace.model(), result.metrics.fit["signal"]["limit"]
    expected = pyhf.infer.hypotest(limit, workspace.data(model), model, return_expected=True)[1]
    assert expected == pytest.approx(0.05, abs=0.002)
    change_blind_data("met > 0")
    assert (
        sigsift.fit("analysis.toml", progress=False).metrics.as_dict() == result.metrics.as_dict()
    )


def test_a_signal_channel_needs_a_partner():
    with pytest.raises(
        InputError, match="no other fitted channel has the variable and the edges of 'passing'"
    ):
        fitted(BUMP_HUNT, FIT, CATEGORIES, "channels.failing.edges = [0, 5, 10]")


@pytest.mark.parametrize("members", ['envelope = ["1.2", "0.8"]', 'replicas = ["1.2", "1", "0.8"]'])
def test_a_set_of_weights_moves_the_subtraction_with_its_sample(members):
    base = TOP + without_zjets() + FAKES + '[systematics.theory]\nsamples = "top"\n'
    sides = "up.factor = 1.2\n" + ("down.factor = 0.8" if "envelope" in members else "")
    assert_same_results(fitted(base + members, FIT), fitted(base + sides, FIT))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('up.columns.flavour = "1.2 * flavour"', 'Give it samples = "fakes"'),
        ('up.columns.iso = "1.5 * iso"\nsamples = "fakes"', "would draw blind events"),
    ],
)
def test_a_shift_of_only_the_data_or_only_the_subtraction_is_refused(keys, message):
    fakes = FAKES.replace(f"factor = {FACTOR}", 'factor = "flavour / 40"')
    with pytest.raises(InputError, match=message):
        fitted(TOP, without_zjets(), fakes, "[systematics.x]", keys, FIT)


def test_a_friends_plain_columns_leave_the_failing_events_out():
    analysis('features = ["m", "met"]', TOP, without_zjets(), FAKES)
    run = toy_analysis.train("analysis.toml", "run")
    friend = run.predict("top.parquet", weights=True)
    assert friend.weight @ friend.preselected == pytest.approx(run.metrics.samples["top"]["yield"])
    assert friend.weight_fakes_minus_top @ friend.preselected_fakes_minus_top < 0
    assert list(run.evaluate("analysis.toml", resamples=100).samples) == list(run.metrics.samples)
