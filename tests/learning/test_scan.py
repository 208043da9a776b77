"""Signals with parameters: one model, and a score, a cut and a fit for each hypothesis."""

import json
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from searches import SCALE, TREES, draw, exported_scores, write
from sklearn.metrics import roc_auc_score
from test_presets import QUICK
from toy_analysis import assess, train

import sigsift
from sigsift import InputError
from sigsift.assessment.scan import is_within
from sigsift.cli.main import main
from sigsift.report.scan import limit_figure
from sigsift.report.style import styled
from sigsift.workflow.checking import check
from sigsift.workflow.comparison import compare

MASSES = (300, 400, 500, 700)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    path = write(folder, MASSES, tables=SCALE + "[fit]\nbins = 4", untrained=[400])
    return train(path, folder / "run", **TREES)


def auc_at(run, mass):
    background, signal = (
        run.predict(draw(2000, own, 5), at={"mass": mass}, jobs=1).score for own in (None, mass)
    )
    return roc_auc_score(np.repeat([0, 1], 2000), np.append(background, signal))


def test_each_hypothesis_has_its_own_scores_cut_and_fit(run):
    rows, scores = run.metrics.scan["hypotheses"], run.scores
    assert list(rows) == list(run.metrics.fit) == [f"z{mass}" for mass in MASSES]
    assert [row["trained"] for row in rows.values()] == [True, False, True, True]
    assert len({row["cut"] for row in rows.values()}) == 4
    for mass in MASSES:
        own = scores[scores["sample"] == f"z{mass}"]
        predicted = run.predict(draw(1200, mass), at={"mass": mass}, jobs=1)
        assert_array_equal(predicted.score, own[f"output_z{mass}"])
        assert_array_equal(
            predicted.selected, predicted.score.astype(float) >= rows[f"z{mass}"]["cut"]
        )
        assert rows[f"z{mass}"]["auc"] > 0.9


def test_trees_interpolate(run):
    assert auc_at(run, 400) > 0.9 and auc_at(run, 600) > 0.93
    check = run.metrics.scan["interpolation"]
    assert check["parameters"] == {"mass": 500} and check["auc"] > check["auc_without"] > 0.85


def test_a_value_out_of_range_warns_and_a_bad_one_is_refused(run, caplog):
    run.predict(draw(10), at={"mass": 650}, jobs=1)
    assert "outside" not in caplog.text
    run.predict(draw(10), at={"mass": 900}, jobs=1)
    assert "outside the trained range (mass 300 to 700)" in caplog.text
    for at in (
        {},
        {"m": 400},
        {"mass": "heavy"},
        {"mass": np.nan},
        {"mass": 1e300},
        {"mass": 400, "width": 1},
    ):
        with pytest.raises(InputError, match="mass=300"):
            run.predict(draw(10), at=at)


def test_the_command_and_the_exports_score_at_any_value(run, tmp_path):
    (events := draw(300, seed=3)).to_parquet(tmp_path / "new.parquet")
    with pytest.raises(SystemExit, match="0"):
        main(
            [
                "predict",
                str(run.path),
                str(tmp_path / "new.parquet"),
                "-o",
                str(tmp_path / "o.csv"),
                "--at",
                "mass=555",
            ]
        )
    expected = np.genfromtxt(tmp_path / "o.csv", delimiter=",", names=True)["score"]
    rows = events[run.features].assign(mass=555)
    assert_allclose(exported_scores(run, rows, events.event, tmp_path), [expected] * 2, atol=1e-5)
    assert '"parameters.mass"' in (tmp_path / "m.h").read_text()


@pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")
def test_pyhf_repeats_a_later_hypothesis(run, tmp_path):
    import pyhf

    run.export("pyhf", tmp_path / "w.json", hypothesis="z500")
    model = pyhf.Workspace(json.loads((tmp_path / "w.json").read_text())).model()
    values = model.config.suggested_init()
    values[model.config.poi_index] = 0
    found = pyhf.infer.hypotest(
        run.metrics.fit["z500"]["limit"], model.expected_data(values), model
    )
    assert found == pytest.approx(0.05, abs=0.003)
    rebinned = run.export("pyhf", tmp_path / "v.json", hypothesis="z500", bins=4)
    assert rebinned["edges"] == run.metrics.fit["z500"]["edges"]


def test_only_masses_whose_limit_is_below_1_are_excluded(run):
    ranges = run.metrics.scan["excluded"][0]["expected"]
    limits = np.log([fit["limit"] for fit in run.metrics.fit.values()])
    assert ranges[0][0] == 300 and (np.interp(np.ravel(ranges), MASSES, limits) < 1e-9).all()
    for mass, limit in zip(MASSES, limits, strict=True):
        assert any(low <= mass <= high for low, high in ranges) == (limit < 0)


def test_the_report_has_the_limit_against_the_mass(run):
    page = run.report().read_text()
    assert "limit on the cross-section" in page and (run.path / "figures/limit.pdf").exists()


def test_assess_adds_a_hypothesis_and_moves_no_other(run, tmp_path):
    path = write(tmp_path, (350, *MASSES), tables=SCALE + "[fit]\nbins = 4", untrained=[350, 400])
    new = assess(run, tmp_path / "new", path)
    assert new.metrics.scan["hypotheses"]["z350"]["auc"] > 0.85
    assert new.metrics.fit["z500"]["limit"] == pytest.approx(run.metrics.fit["z500"]["limit"])
    assert_array_equal(
        new.predict(draw(1200, 350), jobs=1).score, new.scores.query("sample == 'z350'").score
    )
    path.write_text(path.read_text().replace("mass = 500", "mass = 510"))
    with pytest.raises(InputError, match="new training.*parameters"):
        assess(run, tmp_path / "other", path)


def test_cross_sections_change_no_score(run, tmp_path):
    path = write(tmp_path, MASSES, untrained=[400])
    path.write_text(path.read_text().replace("cross_section = 300.0", "cross_section = 307200.0"))
    assert_array_equal(train(path, tmp_path / "run", **TREES).scores.score, run.scores.score)


def test_shuffled_labels_teach_nothing(tmp_path):
    run = train(write(tmp_path, (300, 500, 700), shuffle=True), tmp_path / "run", **TREES)
    assert_allclose(
        [row["auc"] for row in run.metrics.scan["hypotheses"].values()], 0.5, atol=0.035
    )


def test_two_parameters_span_a_plane(tmp_path):
    path = write(tmp_path, MASSES, keys="parameters = {{ mass = {0}, width = 0 }}")
    path.write_text(path.read_text().replace("mass = 400, width = 0", "width = 1, mass = 400"))
    run = train(path, tmp_path / "run", **TREES)
    assert run.metrics.scan["hypotheses"]["z400"]["parameters"] == {"mass": 400, "width": 1}
    assert_array_equal(
        run.predict(draw(50), at={"width": 1, "mass": 400}).score, run.predict(draw(50)).output_z400
    )
    corners = [(300, 0), (700, 0), (400, 1)]
    assert is_within((450, 0.5), corners) and not is_within((700, 1), corners)


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("parameters = { mass = 500 }", "", {}, "every signal needs"),
        ("mass = 500", "mass = 500, a = 1, b = 2", {}, "one or two"),
        ('role = "signal"', 'role = "signal"\ngroup = "z"', {}, "one template"),
        ("mass = 500", "mass = 1e300", {}, "less than"),
        ("scale = 5000", "parameters = { mass = 1 }", {}, "only a signal"),
        ("", "", {"yields": (1, 2)}, "several hypotheses"),
        ("", "", {"stream": True, "model": "federation"}, "`parameters` with --stream"),
    ],
)
def test_what_does_not_go_together_is_refused_by_name(old, new, options, message, tmp_path):
    path = write(tmp_path, (300, 500), tables=SCALE)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        sigsift.train(path, tmp_path / "run", **options)


def test_masses_without_parameters_draw_a_warning(tmp_path):
    assert any(
        "points of a scan" in w for w in check(write(tmp_path, (300, 500), keys="")).warnings
    )


@pytest.mark.slow
@pytest.mark.parametrize("model", QUICK)
@pytest.mark.parametrize("kind", ["scan", "decorrelate", "robust_to"])
def test_every_preset_trains_predicts_and_exports(kind, model, tmp_path):
    particles = '[objects]\na = { pt = "pt", phi = "x" }\nb = { pt = "20 + x", phi = "cos(pt)" }\n'
    top, keys = 'features = ["m", "pt", "x", "x > 0"]', {} if kind == "scan" else {"keys": ""}
    path = write(
        tmp_path, (300, 500, 700) if kind == "scan" else (500,), top, particles + SCALE, **keys
    )
    options = {"scan": {}, "decorrelate": {kind: "m"}, "robust_to": {kind: "scale"}}[kind]
    parameters = QUICK[model] | ({"column": "x > 0"} if model == "per-category" else {})
    parameters |= {"epochs": 4} if "epochs" in parameters else {}
    run = train(path, tmp_path / "run", model=model, parameters=parameters, repeats=1, **options)
    assert run.metrics.auc > 0.65
    assert_allclose(run.predict(draw(6000), jobs=1).score, run.scores.score[:6000], atol=1e-4)
    assert all(run.export(to, tmp_path / to)["agreeing"] >= 0.999 for to in ("onnx", "cpp"))


def test_without_a_fit_no_other_hypothesis_stands_in(tmp_path):
    run = train(path := write(tmp_path, (300, 500)), tmp_path / "run", **TREES)
    with pytest.raises(InputError, match="Only a fit has templates of z500"):
        run.export("pyhf", tmp_path / "w.json", hypothesis="z500")
    assert (judged := run.evaluate(path)).auc == pytest.approx(run.metrics.auc)
    assert list(judged.samples) == ["qcd", "z300"] and not judged.warnings
    swapped = assess(run, tmp_path / "swapped", write(tmp_path, (500, 300)))
    with pytest.raises(InputError, match="first hypothesis"):
        compare([run.path, swapped.path], write(tmp_path, (300, 500)))
    with pytest.raises(InputError, match="no sample of z300"):
        run.evaluate(write(tmp_path / "other", [500]), rescale=False)
    path.write_text(path.read_text().replace("mass = 300", "mass = 900"))
    with pytest.raises(InputError, match="the run has others"):
        run.evaluate(path)


def test_a_band_without_an_upper_edge_is_drawn_to_the_top():
    bands = np.array([[0.2, 0.3, 0.5, 0.9, np.nan], [0.4, 0.6, 1.0, 1.5, 2.5]])
    with styled():
        [axes] = limit_figure("mass", np.array([1.0, 2]), bands, np.full(2, np.nan), None, "").axes
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == axes.get_ylim()[1]


@pytest.mark.slow
def test_a_large_uncertainty_on_the_signal_leaves_its_band_bounded(run, tmp_path):
    tables = '[systematics.theory]\nsamples = "z400"\nup.factor = 1.35\n[fit]\nbins = 4'
    new = assess(
        run, tmp_path / "new", write(tmp_path, MASSES, tables=tables, untrained=[400]), drawn=True
    )
    fit = new.metrics.fit["z400"]
    assert fit["limit"] < 1 < fit["limit_band"][-1]
    assert any(low <= 400 <= high for low, high in new.metrics.scan["excluded"][0]["expected"])
    assert new.export("pyhf", tmp_path / "w.json", hypothesis="z400")["expected_significance"] > 2


@pytest.mark.parametrize("keys", ["parameters = {{ mass = {} }}", ""])
def test_shape_only_keeps_the_yield_of_every_hypothesis(keys, tmp_path):
    tables = '[systematics.s]\nshape_only = true\nup.factor = "1 + m / 500"\n'
    path = write(tmp_path, (300, 700), "", tables + '[fit]\nsignals = "separate"', keys)
    run = train(path, tmp_path / "run", **TREES)
    for name in ("qcd", "z300", "z700"):
        friend = run.predict(tmp_path / f"{name}.parquet", weights=True, variations=True, jobs=1)
        assert friend.weight_s_up.sum() == pytest.approx(friend.weight.sum())
        assert friend.weight_s_up.abs().std() > 0


@pytest.mark.slow
def test_once_unblinded_the_figure_and_the_range_expect_the_fitted_background(run, tmp_path):
    draw(7000, seed=9).to_parquet(tmp_path / "data.parquet")
    data = '[samples.data]\nfiles = "data.parquet"\nrole = "data"\n[fit]\nbins = 4'
    path = write(tmp_path, MASSES, tables=data, untrained=[400])
    path.write_text(path.read_text().replace("scale = 5000", "scale = 5000\nfloating = true"))
    with mock.patch("sigsift.report.scan.limit_figure", wraps=limit_figure) as drawn:
        blind = assess(run, tmp_path / "blind", path)
        seen = assess(blind, tmp_path / "seen", unblind=True, drawn=True)
    fits = seen.metrics.fit.values()
    bands = np.array([fit["observed"]["limit_band"] for fit in fits])
    assert (bands[:, 2] > 1.1 * np.array([fit["limit"] for fit in fits])).all()
    assert_allclose(drawn.call_args.args[2], bands)
    ranges = seen.metrics.scan["excluded"][0]["expected"]
    for mass, limit in zip(MASSES, bands[:, 2], strict=True):
        assert any(low <= mass <= high for low, high in ranges) == (limit < 1)
    assert (np.interp(np.ravel(ranges), MASSES, np.log(bands[:, 2])) < 1e-9).all()


def test_every_hypothesis_has_its_warnings_and_keeps_its_cut_when_unblinded(run, tmp_path):
    draw(5000, seed=9).to_parquet(tmp_path / "data.parquet")
    data = '[samples.data]\nfiles = "data.parquet"\nrole = "data"'
    path = write(tmp_path, MASSES, tables=data, untrained=[400])
    draw(8, 400).to_parquet(tmp_path / "z400.parquet")
    blind = assess(run, tmp_path / "blind", path)
    assert any(w.startswith("For z400: The sample 'z400' has few") for w in blind.metrics.warnings)
    path.write_text(
        path.read_text().replace("scale = 5000", 'scale = 5000\nweight = "w * exp(2 * x)"')
    )
    assert assess(blind, tmp_path / "seen", path, unblind=True).metrics.cuts == blind.metrics.cuts
    assert assess(blind, tmp_path / "anew", path).metrics.cuts["z500"] != blind.metrics.cuts["z500"]
