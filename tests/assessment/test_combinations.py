"""`fit` of analyses, of histograms that were filled elsewhere, and of several inputs together."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyhf
import pytest
import toy_analysis
import uproot
from fits_alone import (
    FIT,
    SELECTIONS,
    YIELDS,
    analysis,
    assert_same_results,
    fitted,
    samples,
    write_samples,
)
from hist import Hist

import sigsift
from sigsift import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*RefResolver:DeprecationWarning")

SYSTEMATICS = '[systematics.rate]\nsize = 0.1\nsamples = "zjets"\n[systematics.shape]\nup.factor = "1 + 0.02 * m"\n'
UNSMOOTHED = FIT + "smooth = false\n"
SAMPLES = samples(top="floating = true")


@pytest.fixture(autouse=True)
def files(here):
    write_samples(count=30_000)


def of_flavour(flavour, *more):
    selections = SELECTIONS.replace('"met', f'"flavour == {flavour} && met')
    return analysis(*more, selections, SAMPLES, SYSTEMATICS, UNSMOOTHED, name=f"{flavour}.toml")


def fit(*inputs, **options):
    return sigsift.fit(list(inputs), jobs=1, progress=False, **options)


def run_of(flavour, **options):
    return toy_analysis.train(of_flavour(flavour, 'features = ["met"]'), f"run{flavour}", **options)


@pytest.mark.parametrize("unblind", [False, True])
def test_a_combination_of_two_runs_equals_one_fit_of_both(unblind):
    whole = fitted(
        SELECTIONS, SAMPLES, SYSTEMATICS, UNSMOOTHED, 'split = "flavour"', unblind=unblind
    )
    runs = [run_of(flavour, unblind=unblind) for flavour in (11, 13)]
    both = fit(*(run.path for run in runs)).metrics.fit["signal"]
    assert_same_results(both, whole, rel=1e-3)
    assert sorted(both["shared"]) == ["alpha_rate", "alpha_shape", "mu", "norm_top"]
    assert list(both["channel_strengths"]) == ["run11", "run13"]
    mixed = fit(runs[0], of_flavour(13), unblind=unblind).metrics.fit["signal"]
    assert_same_results(mixed, both)


def test_a_fit_without_a_classifier_equals_that_of_a_run():
    run = run_of(11, unblind=True)
    for given in (run.path, of_flavour(11)):
        assert_same_results(
            fit(given, unblind=True).metrics.fit["signal"], run.metrics.fit["signal"]
        )


@pytest.mark.slow
def test_one_blind_input_leaves_no_observed_result_and_pyhf_repeats_the_expected_one():
    fit(of_flavour(11), unblind=True, output="opened")
    result = fit("opened", of_flavour(13), output="both")
    found = sigsift.load("both").metrics.fit["signal"]
    assert found["observed"] is None and result.metrics.fit["signal"] == found
    assert_same_results(found, fit(of_flavour(11), of_flavour(13)).metrics.fit["signal"])
    result.export("pyhf", "w.json")
    workspace = pyhf.Workspace(json.loads(Path("w.json").read_text()))
    model = workspace.model()
    expected = pyhf.infer.hypotest(
        found["limit"], workspace.data(model), model, return_expected=True
    )
    assert expected[1] == pytest.approx(0.05, abs=0.003)


def exported(flavour, old="", new=""):
    fit(of_flavour(flavour), unblind=True).export("pyhf", f"{flavour}.json")
    return json.loads(Path(f"{flavour}.json").read_text().replace(old, new))


def test_workspaces_share_their_strengths_and_no_bins_parameter():
    one, other = exported(11), exported(13, '"mu"', '"strength"')
    found = fit(one, other).metrics.fit["signal"]
    assert sorted(found["shared"]) == ["alpha_rate", "alpha_shape", "mu", "norm_top"]
    both = fit(of_flavour(11), of_flavour(13), unblind=True).metrics.fit["signal"]
    assert found["observed"]["nll"] == pytest.approx(both["observed"]["nll"], abs=1e-4)
    apart = found["observed"]["channel_strengths"]
    assert min(own["value"] for own in apart.values()) < found["observed"]["mu"]
    assert 0 < found["observed"]["compatibility"] < 1


def test_two_meanings_of_one_name_are_refused():
    with pytest.raises(InputError, match="'norm_top' is a free factor in .* but a systematic in"):
        fit(
            exported(11),
            json.loads(
                json.dumps(exported(13, "norm_top", "other")).replace("alpha_rate", "norm_top")
            ),
        )
    fixed = exported(13)
    fixed["measurements"][0]["config"]["parameters"].append({"name": "alpha_rate", "fixed": True})
    with pytest.raises(
        InputError, match="'alpha_rate' has another constraint, or is fixed otherwise"
    ):
        fit(exported(11), fixed)


@pytest.mark.parametrize("data", ["data", "skim"])
@pytest.mark.parametrize("cut", ["flavour == 11 && met > 5", "m > 9 && met < 0.2"])
def test_inputs_that_count_the_same_collision_events_are_refused(cut, data):
    pd.read_parquet("data.parquet").query("m > 1")[::-1].to_parquet("skim.parquet")
    text = f'id = "event"\nweight = "w"\nselect = "{cut}"\n' + samples().replace(
        "data.p", f"{data}.p"
    )
    with pytest.raises(InputError, match="count the same collision events"):
        fit(run_of(11).path, analysis(text, FIT))
    with pytest.raises(InputError, match="given twice"):
        fit("run11", "./run11")


def test_what_needs_a_classifier_or_a_fit_is_told_so():
    with pytest.raises(InputError, match="takes a classifier"):
        fit(analysis(SELECTIONS, SAMPLES))
    run = toy_analysis.train(analysis('features = ["m"]', SELECTIONS, SAMPLES), "run")
    with pytest.raises(InputError, match="has no fit.*assess"):
        fit(run.path)


def write_histograms():
    with uproot.recreate("histograms.root") as file:
        for name in (*YIELDS, "data"):
            frame = pd.read_parquet(f"{name}.parquet").query("met > 1 and flavour == 13")
            weights = frame.get("w", 1.0)
            halves = {
                "": frame.index % 1 == 0,
                "_B": frame.index % 2 == 0,
                "_C": frame.index % 2 == 1,
            }
            for ending, rows in halves.items():
                for varied, factor in (("", 1), ("_shapeUp", 1 + 0.02 * frame.m)):
                    histogram = Hist.new.Variable([0, 2, 4, 6, 10]).Weight()
                    file[name + ending + varied] = histogram.fill(
                        frame.m, weight=weights * factor * rows
                    )
    lines = [f'{name} = "histograms.root:{name}"' for name in YIELDS]
    return "\n".join(
        [
            "[histograms.muons]",
            *lines,
            'data = ["histograms.root:data_B", "histograms.root:data_C"]',
        ]
    )


@pytest.mark.parametrize("unblind", [False, True])
def test_histograms_give_the_fit_of_their_events(unblind):
    top, histograms = 'id = "event"\nweight = "w"\nselect = "met > 1{}"\n', write_histograms()
    varied = SYSTEMATICS + 'up.histograms = "{name}_shapeUp"\n'
    whole = fitted(
        top.format(""), samples(), SYSTEMATICS, UNSMOOTHED, 'split = "flavour"', unblind=unblind
    )
    mixed = fitted(
        top.format(" && flavour == 11"), samples(), varied, UNSMOOTHED, histograms, unblind=unblind
    )
    assert_same_results(mixed, whole, rel=1e-3)
    assert list(mixed["channel_strengths"]) == ["signal region", "muons"]

    bare = "\n".join(line for line in samples().splitlines() if not line.startswith("files"))
    alone = fitted(
        bare, varied, "[fit]\nsmooth = false", histograms, unblind=unblind, method="asymptotic"
    )
    assert sigsift.check("analysis.toml").regions["muons"]["top"].total > 100
    muons = fitted(
        top.format(" && flavour == 13"), samples(), SYSTEMATICS, UNSMOOTHED, unblind=unblind
    )
    assert_same_results(alone, muons, rel=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("root:top", "root:tpo", "no one-dimensional histogram 'tpo'. Did you mean 'top'"),
        ("root:top", "root", "names no histogram"),
        ("data_C", "data_B", "stands twice|count twice"),
        ("zjets =", "wjets =", r"needs a table \[samples.wjets\]"),
        ("{name}_shapeUp", "{name}_shape_up", "has no histogram in any channel"),
    ],
)
def test_a_mistake_in_the_histograms_is_named(old, new, message):
    text = (
        SELECTIONS
        + samples()
        + SYSTEMATICS
        + 'up.histograms = "{name}_shapeUp"\n'
        + FIT
        + write_histograms()
    )
    with pytest.raises(InputError, match=message):
        fitted(text.replace(old, new))


def test_a_channel_has_its_own_variable_and_a_sample_may_be_absent():
    base = SELECTIONS + samples(zjets='select = "met > 1"')
    results = fitted(base, FIT, 'channels.control = { variable = "met", edges = [0, 0.4, 1] }')
    assert results["edges"] == {"signal region": [0, 2, 4, 6, 10], "control": [0, 0.4, 1]}
    control, top = results["yields"]["control"], pd.read_parquet("top.parquet")
    assert control["total background"]["prefit"] == pytest.approx(top.query("met <= 1").w.sum())
    assert len(fitted(base, FIT, "channels.control.bins = 2")["edges"]["control"]) <= 3
    with pytest.raises(InputError, match="'m', but it has .* past the limit of 50"):
        fitted(base, FIT, 'split = "m"')


def test_joint_strengths_have_intervals_and_a_correlation():
    other = pd.read_parquet("higgs.parquet")
    other.assign(m=other.m + 1.5, met=other.met * 1.01).to_parquet("other.parquet")
    text = SELECTIONS + samples() + '[samples.other]\nrole = "signal"\nfiles = "other.parquet"\n'
    result = fit(
        analysis(text, FIT, 'signals = "joint"'), inject="mu_higgs=2,mu_other=-0.3", output="out"
    )
    found = result.metrics.fit["signal"]
    values = {name: own["value"] for name, own in found["injected"]["strengths"].items()}
    assert values == pytest.approx({"higgs": 2, "other": -0.3}, abs=1e-3)
    assert Path("out/figures/contours.pdf").exists()

    result.export("pyhf", "w.json")
    model = pyhf.Workspace(json.loads(Path("w.json").read_text())).model()
    optimizer = pyhf.optimize.minuit_optimizer(strategy=2, tolerance=1e-4)
    start, bounds = model.config.suggested_init(), model.config.suggested_bounds()
    best, matrix = optimizer.minimize(
        pyhf.infer.mle.twice_nll,
        model.expected_data(start),
        model,
        start,
        bounds,
        return_uncertainties=True,
        return_correlations=True,
    )
    first, second = (model.config.par_slice(f"mu_{name}").start for name in values)
    assert found["correlations"]["mu_higgs"]["mu_other"] == pytest.approx(
        matrix[first, second], abs=0.01
    )
    assert np.diff(found["strengths"]["other"]["interval"]) / 2 == pytest.approx(
        best[second, 1], rel=0.02
    )
