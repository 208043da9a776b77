"""What an approval asks for: yields, correlations, the breakdown, the profile, tables and HEPData."""

import csv
import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyhf
import pytest
import yaml
from fits_alone import EDGES, FIT, SELECTIONS, analysis, fitted, samples, write_samples
from workspaces import counting

import sigsift
from sigsift.errors import InputError

SYSTEMATICS = """
[systematics]
lumi = { size = 0.03, category = "Luminosity" }
scale = { up.columns.m = "1.03 * m", down.columns.m = "0.97 * m", category = "Detector" }
"""
BASE = SELECTIONS + samples(top="floating = true") + SYSTEMATICS
HOSTILE = ["=1+1", "a_b & 100% \\input{x}", "!!python/object: [x]"]


@pytest.fixture(autouse=True)
def _samples(here):
    write_samples()


def fit(*parts, output=None, **options):
    return sigsift.fit(analysis(*parts), output, jobs=1, progress=False, **options)


def validate(submission):
    with warnings.catch_warnings(action="ignore"):
        from hepdata_validator.full_submission_validator import FullSubmissionValidator

        validator = FullSubmissionValidator(autoload_remote_schemas=False)
        kind = "archive" if submission.endswith(".zip") else "directory"
        is_valid = validator.validate(**{kind: submission})
    assert is_valid, [own.message for every in validator.get_messages().values() for own in every]


@pytest.mark.slow
def test_yields_correlations_and_the_profile_are_cabinetrys(real_data, request):
    import cabinetry

    backend = pyhf.get_backend()  # which cabinetry changes
    request.addfinalizer(lambda: pyhf.set_backend(*backend))
    result = sigsift.fit(real_data / "fits" / "tutorial" / "analysis.toml", unblind=True)
    result.export("pyhf", "w.json")
    ours = result.metrics.fit["signal"]["observed"]
    with warnings.catch_warnings(action="ignore"):
        model, data = cabinetry.model_utils.model_and_data(json.loads(Path("w.json").read_text()))
        best = cabinetry.fit.fit(model, data, strategy=2, tolerance=1e-4)
        stages = {
            "prefit": cabinetry.model_utils.prediction(model),
            "postfit": cabinetry.model_utils.prediction(model, fit_results=best),
        }
        strengths = ours["profile"]["mu"]
        scan = cabinetry.fit.scan(
            model, data, "mu", par_range=(strengths[5], strengths[-1]), n_steps=4
        )

    [yields] = ours["yields"].values()
    for stage, theirs in stages.items():
        for number, process in enumerate(model.config.samples):
            found = yields[process]
            assert found[stage] == pytest.approx(sum(theirs.model_yields[0][number]), rel=0.02)
            error = theirs.total_stdev_model_channels[0][number]
            assert found[f"{stage}_error"] == pytest.approx(error, rel=0.02)
    is_free = best.uncertainty > 0
    names = np.array(best.labels)[is_free]
    matrix = [[ours["correlations"][one][other] for other in names] for one in names]
    np.testing.assert_allclose(matrix, best.corr_mat[np.ix_(is_free, is_free)], atol=0.02)
    np.testing.assert_allclose(
        ours["profile"]["total"][5::5], scan.delta_nlls, rtol=0.02, atol=1e-3
    )


def test_the_breakdown_is_that_of_a_case_solved_by_hand():
    """In one bin, μ = (n − b) / s, so each source's error on n − b adds in quadrature."""
    one_bin = FIT.replace(EDGES, "edges = [-10, 1000]")
    text = 'weight = "w"\n' + samples() + "[systematics]\n"
    text += 'a = { size = 0.02, samples = "top", category = "Theory" }\n'
    text += 'b = { size = 0.04, samples = "zjets", category = "Theory" }\n'
    text += 'c = { size = 0.1, samples = "higgs" }\n'
    expected = {
        "Theory": np.hypot(900 * np.log(1.02), 500 * np.log(1.04)) / 60,
        "c": np.log(1.1),
        "simulation statistics": np.sqrt((900**2 + 500**2 + 60**2) / 4000) / 60,
        "data statistics": np.sqrt(1460) / 60,
    }
    expected["total"] = np.linalg.norm(list(expected.values()))
    found = fitted(text, one_bin)
    assert found["breakdown"] == pytest.approx(expected, rel=2e-3)
    curve = found["profile"]
    held = 2 * (60 * (curve["mu"][0] - 1) - 1460 * np.log1p(60 * (curve["mu"][0] - 1) / 1460))
    assert curve["statistical"][0] == pytest.approx(held, rel=1e-4)


def test_injected_values_come_back_and_are_never_called_observed():
    result = fit(BASE, FIT, inject={"mu": 2.5, "norm_top": 1.3, "alpha_scale": 0.5})
    entry = result.metrics.fit["signal"]
    injected, pulls = entry["injected"], entry["injected"]["pulls"]
    assert entry["observed"] is None and "observed" not in repr(result).casefold()
    found = injected["mu"], pulls["norm_top"]["value"], pulls["alpha_scale"]["value"]
    assert found == pytest.approx((2.5, 1.3, 0.5), abs=2e-3)
    with pytest.raises(InputError, match="injected data, which are no result"):
        result.export("hepdata", "submission")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inject": "mu=1", "unblind": True}, "unblind"),
        ({"inject": "alpha_scael=1"}, "Did you mean 'alpha_scale'"),
        ({"inject": "mu"}, "NAME=VALUE"),
        ({"inject": "mu=-1000"}, "negative yield"),
    ],
)
def test_a_bad_injection_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(BASE, FIT, **options)


def test_no_output_of_a_blind_fit_depends_on_the_blind_data():
    def outputs(name):
        result = fit(BASE, FIT, 'split = "flavour"', output=name)
        result.export("hepdata", Path(name + "-hepdata"))
        paths = [
            *Path(name).glob("*/*"),
            Path(name, "metrics.json"),
            *Path(name + "-hepdata").iterdir(),
        ]
        return {path.name: path.read_bytes() for path in paths if path.is_file()}

    before, data = outputs("before"), pd.read_parquet("data.parquet")
    changed = data.assign(m=data.m.where(data.met <= 1, data.m / 2))
    changed[(changed.met <= 1) | (changed.m > 1)].to_parquet("data.parquet")
    after = outputs("after")
    assert {"yields-postfit.csv", "summary-postfit.png", "submission.yaml"} < before.keys()
    assert [name for name in before if before[name] != after[name]] == []


def test_users_text_stays_text_in_csv_latex_and_yaml():
    text = SELECTIONS + samples(top=f"group = {json.dumps(HOSTILE[0])}") + "[systematics]\n"
    text += f"a = {{ size = 0.1, category = {json.dumps(HOSTILE[1])} }}\n"
    text += f"b = {{ size = 0.2, category = {json.dumps(HOSTILE[2])} }}\n"
    fit(text, FIT, output="out", unblind=True).export("hepdata", "submission")

    with Path("out/results/yields-postfit.csv").open() as file:
        assert "'=1+1" in next(csv.reader(file))
    latex = Path("out/results/breakdown.tex").read_text()
    assert r"a\_b \& 100\% \textbackslash{}input\{x\} &" in latex
    [table] = Path("submission").glob("*-breakdown.yaml")
    [categories] = yaml.safe_load(table.read_text())["independent_variables"]
    assert {HOSTILE[1], HOSTILE[2]} < {item["value"] for item in categories["values"]}
    validate("submission")


def test_a_submission_holds_the_limits_and_the_workspace():
    result = fit(BASE, FIT, unblind=True)
    result.export("hepdata", "submission.zip")
    validate("submission.zip")
    with zipfile.ZipFile("submission.zip") as archive:
        limits = yaml.safe_load(archive.read("1-results.yaml"))["dependent_variables"]
        workspace = json.loads(archive.read("workspace.json"))
    values = {own["header"]["name"]: own["values"][0]["value"] for own in limits}
    observed = result.metrics.fit["signal"]["observed"]
    assert values["Observed limit"] == observed["limit"]
    again = sigsift.fit(workspace, method="asymptotic").metrics.fit["signal"]["observed"]
    assert again["limit"] == pytest.approx(observed["limit"], rel=1e-3)
    with pytest.raises(InputError, match="exists, and would be lost"):
        result.export("hepdata", "submission.zip")


def test_unequal_bins_of_a_mass_are_drawn_to_scale_as_a_density():
    flat = 'weight = "w"\n[samples]\n'
    flat += 'higgs = { role = "signal", files = "higgs.parquet" }\n'
    flat += 'zjets = { role = "background", files = "zjets.parquet" }\n'
    figure = fit(flat, FIT.replace(EDGES, "edges = [0, 1, 2, 6, 10]")).figure(
        "prefit-signal-region"
    )
    axes = figure.axes[0]
    [steps, *_] = [patch.get_data() for patch in axes.patches if patch.get_label() == "zjets"]
    assert steps.edges.tolist() == [0, 1, 2, 6, 10] and "Events / " in axes.get_ylabel()
    assert steps.values == pytest.approx(steps.values.mean(), rel=0.15)


def test_a_report_opens_with_the_observed_result():
    fit(BASE, FIT, output="out", unblind=True)
    page = Path("out/report.html").read_text().partition("<body")[2]
    assert (
        page.index("bserved") < page.index("xpected") < page.index("<figure") < page.index("<nav")
    )


def test_results_come_as_histograms_tables_and_html():
    result = fit(BASE, FIT, unblind=True)
    yields = result.metrics.fit["signal"]["observed"]["yields"]["signal region"]
    histograms = result.histograms("postfit")["signal region"]
    assert histograms["top"].sum().value == pytest.approx(yields["top"]["postfit"])
    assert histograms["data"].axes[0].edges.tolist() == [0, 2, 4, 6, 10]
    table = result.tables()["yields-postfit"].set_index("Channel")
    assert table.loc["signal region", "top error"] == yields["top"]["postfit_error"]
    assert "<table" in result._repr_html_()
    assert "data" not in fit(BASE, FIT).histograms()["signal region"]
    assert list(sigsift.fit(counting([5], [50], [52])).histograms()) == ["channel"]


def test_a_scan_of_two_parameters_has_a_contour_and_limits_on_its_cross_sections():
    text = 'weight = "w"\nluminosity = 1\n[samples]\n'
    text += 'top = { role = "background", files = "top.parquet" }\n'
    higgs = pd.read_parquet("higgs.parquet")
    for number, (x, y) in enumerate([(1, 1), (1, 2), (3, 1), (3, 2)]):
        higgs.assign(m=higgs.m + 0.1 * number).to_parquet(f"s{number}.parquet")
        text += (
            f's{number} = {{ role = "signal", files = "s{number}.parquet", cross_section = {90 / x**2}, '
            f'sum_of_weights = "events", parameters = {{ x = {x}, y = {y} }} }}\n'
        )
    result = fit(text, FIT)
    sizes = [row["cross_section"] for row in result.metrics.scan["hypotheses"].values()]
    assert sizes == [90, 90, 10, 10]
    assert len(result.figure("exclusion").axes[0].collections) == 3
    result.export("hepdata", "submission")
    validate("submission")
    axes = yaml.safe_load(Path("submission/1-results.yaml").read_text())["independent_variables"]
    assert [axis["header"]["name"] for axis in axes] == ["x", "y"]
