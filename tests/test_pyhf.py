"""`export --to pyhf`."""

import json
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_analysis import REGIONS, SYSTEMATICS, collisions, draw, train, write_analysis

import sigsift
from sigsift.analysis.schema import SIGNAL_REGION
from sigsift.errors import InputError
from sigsift.inference import workspace
from sigsift.inference.templates import Template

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
    # The control regions' data hold no signal, and the blind region's Asimov data all of it.
    assert 0 < pyhf.infer.mle.fit(space.data(model), model)[model.config.poi_index] < 1
    asimov = model.expected_data(model.config.suggested_init())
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
        assert top["alpha_top"]["data"]["lo_data"] == pytest.approx(0.8 * nominal)
        # Every event of this sample weighs 0.5.
        assert top[f"staterror_{channel['name']}"]["data"] == pytest.approx(np.sqrt(nominal / 2))


def test_a_blind_region_gets_asimov_data(varied, unblinded, tmp_path):
    observed, data = named(varied[1]["observations"]), collisions()
    samples = named(varied[1]["channels"])[SIGNAL_REGION]["samples"]
    assert observed[SIGNAL_REGION]["data"] == pytest.approx(np.sum([s["data"] for s in samples], 0))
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


@given(st.integers(0, 10**6), st.integers(1, 30))
def test_no_bin_has_empty_or_negative_background(seed, most):
    rng = np.random.default_rng(seed)
    sums = rng.poisson(np.geomspace(300, 0.01, 60), (3, 60)) - rng.poisson(0.3, (3, 60)) * 1.0
    sums[0] = np.linspace(0, 1, 60)
    covariances = (np.abs(sums) + 0.6)[:, :, None] * np.eye(60)
    region = Template(
        np.linspace(0, 1, 61), sums, covariances, np.array([True, False, False]), None,
        {"shift": {"up": np.roll(sums, -2, 1)}},
    )  # fmt: skip
    starts = workspace.bin_starts(region, most)
    assert min(most, 2) <= len(starts) <= most
    for values in (sums, region.variations["shift"]["up"]):
        binned = np.add.reduceat(values, starts, 1)
        fitted = workspace.without_negatives(binned, region.is_signal)
        assert (fitted >= 0).all() and (fitted[1:].sum(0) > 0).all()
        assert fitted.sum(0) == pytest.approx(binned.sum(0))


def test_a_negative_sample_is_clipped_with_a_warning(tmp_path):
    analysis = write_analysis(tmp_path)
    zjets = draw(1500, -0.5, 2)
    zjets.assign(w=np.where(zjets.x > 0.5, -0.1, 1.0)).to_parquet(tmp_path / "zjets.parquet")
    result, document = exported(train(analysis, tmp_path / "run"), tmp_path, bins=1)
    assert min(sample["data"][0] for sample in document["channels"][0]["samples"]) >= 0
    assert "'zjets' has a negative yield" in result["warnings"][0]


def test_a_run_without_yields_is_refused(tmp_path):
    frame = draw(400, 0, 0).assign(label=np.arange(400) % 2)
    with pytest.raises(InputError, match="no yields"):
        exported(train(frame, tmp_path / "run", label="label"), tmp_path)
