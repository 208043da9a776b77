"""`export --to pyhf`."""

import json
import warnings

import numpy as np
import pytest
import uproot
import workspaces
from toy_analysis import REGIONS, SYSTEMATICS, assess, collisions, draw, train, write_analysis

import sigsift
from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.errors import InputError

with warnings.catch_warnings(action="ignore"):
    pyhf = pytest.importorskip("pyhf")

pytestmark = pytest.mark.filterwarnings("ignore:.*RefResolver:DeprecationWarning")


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("varied")
    analysis = write_analysis(folder, REGIONS + SYSTEMATICS)
    run = train(analysis, folder / "run", background_uncertainty=0.1)
    return exported(run, folder, bins=4)


@pytest.fixture(scope="module")
def unblinded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unblinded")
    return train(write_analysis(folder), folder / "run", unblind=True)


def exported(run, folder, **options):
    result = run.export("pyhf", path := folder / "workspace.json", **options)
    return result, json.loads(path.read_text())


def named(items):
    return {item["name"]: item for item in items}


def test_pyhf_validates_and_fits_the_workspace(varied):
    result, document = varied
    space = pyhf.Workspace(document, validate=True)
    model = space.model()
    # The blind region observes the background that the control regions expect, and no signal.
    fitted = pyhf.infer.mle.fixed_poi_fit(0, space.data(model), model, tolerance=1e-10)
    blind = model.config.channel_slices[SIGNAL_REGION]
    assert space.data(model)[blind] == pytest.approx(
        model.expected_actualdata(fitted)[blind], rel=1e-3
    )
    fitted[model.config.poi_index] = 1
    asimov = model.expected_data(fitted)
    q0 = pyhf.infer.test_statistics.q0(
        0,
        asimov,
        model,
        *(getattr(model.config, f"suggested_{k}")() for k in ("init", "bounds", "fixed")),
    )
    assert result["expected_significance"] == pytest.approx(np.sqrt(q0), rel=0.01)
    assert f"{result['expected_significance']:.3f}" in result["summary"]


def test_every_sample_and_region_is_there_with_its_uncertainties(varied):
    channels = named(varied[1]["channels"])
    assert list(channels) == [SIGNAL_REGION, "loose", "undefined"]
    for channel in channels.values():
        samples = named(channel["samples"])
        assert list(samples) == ["higgs", "top", "zjets"]
        assert (np.add(samples["top"]["data"], samples["zjets"]["data"]) > 0).all()
        top, zjets = (named(samples[name]["modifiers"]) for name in ("top", "zjets"))
        assert {"background_uncertainty", "alpha_scale", "alpha_top"} <= set(top)
        assert "alpha_top" not in zjets
        nominal = np.array(samples["top"]["data"])
        assert top["alpha_top"]["data"] == pytest.approx({"hi": 1.2, "lo": 1 / 1.2})
        # Every event of top weighs 0.5, and of zjets 1. Each sample adds one unseen event.
        modifiers = [*top.values(), *zjets.values()]
        errors = [own["data"] for own in modifiers if own["type"] in ("staterror", "shapesys")]
        expected = nominal / 2 + samples["zjets"]["data"] + 0.5**2 + 1
        assert np.square(errors).sum(axis=0) == pytest.approx(expected)


def test_only_a_region_that_is_not_blind_observes_its_collision_data(varied, unblinded, tmp_path):
    observed, data = named(varied[1]["observations"]), collisions()
    assert not any(count.is_integer() for count in observed[SIGNAL_REGION]["data"])
    assert sum(observed["loose"]["data"]) == (data.iso >= 1).sum()
    assert sum(exported(unblinded, tmp_path)[1]["observations"][0]["data"]) == (data.iso < 1).sum()


def test_a_strongly_constrained_nuisance_is_named(varied):
    result = varied[0]
    assert result["constraints"]["alpha_scale"] < 0.5 < result["constraints"]["alpha_top"]
    assert any("constrains alpha_scale" in text for text in result["warnings"])
    assert not any("alpha_top" in text for text in result["warnings"])


def test_one_bin_without_uncertainties_is_our_formula(unblinded, tmp_path):
    result, _ = exported(unblinded, tmp_path, bins=1, uncertainties=False)
    s, top, zjets = (row["selected_yield"] for row in unblinded.metrics.samples.values())
    assert result["expected_significance"] == pytest.approx(sigsift.ams(s, top + zjets, 0), 1e-5)
    assert result["warnings"] == []


def test_a_negative_sample_keeps_its_sign(tmp_path):
    analysis = write_analysis(tmp_path)
    zjets = draw(1500, -0.5, 2)
    zjets.assign(w=np.where(zjets.x > 0.5, -0.1, 1.0)).to_parquet(tmp_path / "zjets.parquet")
    run = train(analysis, tmp_path / "run")
    [channel] = exported(run, tmp_path, bins=1)[1]["channels"]
    [found] = named(channel["samples"])["zjets"]["data"]
    assert found == pytest.approx(run.metrics.samples["zjets"]["selected_yield"]) and found < 0
    warnings = run.export("histograms", tmp_path / "card", bins=1)["warnings"]
    assert any("'zjets' has a negative yield" in text for text in warnings)


def test_a_run_without_a_fit_exports_the_workspace_of_a_fit(tmp_path):
    plain = train(write_analysis(tmp_path, REGIONS + SYSTEMATICS), tmp_path / "run")
    assert (
        exported(plain, tmp_path)[1]
        == exported(assess(plain, tmp_path / "fit", fit=True), tmp_path)[1]
    )


def test_the_card_keeps_a_systematics_name_and_a_normalisation_is_log_normal(tmp_path):
    systematics = SYSTEMATICS + "[systematics.lumi_13TeV]\nup.factor = 1.016\n"
    systematics += '[systematics."2016 jes"]\nup.factor = 1.1\n'
    run = train(write_analysis(tmp_path, systematics), tmp_path / "run")
    run.export("histograms", tmp_path / "card")
    rows = {
        row[0]: row[1:]
        for row in map(str.split, (tmp_path / "card/datacard.txt").read_text().splitlines())
    }
    assert rows["lumi_13TeV"] == ["lnN", *["0.9842519685/1.016"] * 3]
    assert (rows["scale"][0], rows["x2016_jes"][0]) == ("shape", "lnN")
    [channel] = exported(run, tmp_path)[1]["channels"]
    with uproot.open(tmp_path / "card/histograms.root") as file:
        found = [file[f"signal_region/top_scale{side}"].values() for side in ("Up", "Down")]
    assert found == pytest.approx(
        workspaces.varied(named(channel["samples"])["top"], "alpha_scale")
    )


def test_a_run_without_yields_is_refused(tmp_path):
    frame = draw(400, 0, 0).assign(label=np.arange(400) % 2)
    with pytest.raises(InputError, match="no yields"):
        exported(train(frame, tmp_path / "run", label="label"), tmp_path)
