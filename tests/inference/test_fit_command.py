"""`sigsift fit` and `sigsift.fit`, on workspaces that were made elsewhere."""

import json
from pathlib import Path

import jsonpatch
import pyhf
import pytest
import uproot
from scipy import stats
from workspaces import Oracle, counting, histosys, modifier, normsys, quietly, random_workspace

import sigsift
from sigsift.cli.main import main
from sigsift.errors import InputError
from sigsift.inference.model import Model

PLAIN = counting(
    [20, 30], [400, 150], [410, 175], normsys("a", 1.05, 0.95), modifier("s", "staterror", [9, 5])
)


def fit(inputs, output=None, **options):
    return sigsift.fit(inputs, output, **{"jobs": 1, "progress": False} | options)


def written(name, document):
    Path(name).write_text(json.dumps(document))
    return name


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def adding_signal(yields):
    signal = {"name": "signal", "data": yields, "modifiers": [modifier("mu", "normfactor")]}
    return [{"op": "add", "path": "/channels/0/samples/0", "value": signal}]


@pytest.fixture
def background(here):
    document = jsonpatch.apply_patch(PLAIN, [{"op": "remove", "path": "/channels/0/samples/0"}])
    written("background.json", document)
    return document


def assert_pyhf_agrees(document, seen, edges=(0, 2, 4)):
    """Each limit lies within 1% of where pyhf's CLs crosses 5%."""
    with quietly():
        pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-10))
        oracle = Oracle(document, Model(document).names)
        bounds = oracle.model.config.suggested_bounds()
        bounds[oracle.model.config.poi_index] = (0, 5 * max(seen["limit"], seen["limit_band"][-1]))

        def cls(strength):
            arguments = strength, oracle.data, oracle.model
            found = pyhf.infer.hypotest(*arguments, par_bounds=bounds, return_expected_set=True)
            return [found[0], *found[1]]

        limits = [seen["limit"], *seen["limit_band"]]
        for place in (0, *(1 + edge for edge in edges)):
            assert cls(0.99 * limits[place])[place] > 0.05 > cls(1.01 * limits[place])[place]
        p_value = pyhf.infer.hypotest(
            0, oracle.data, oracle.model, par_bounds=bounds, test_stat="q0"
        )
    assert seen["significance"] == pytest.approx(stats.norm.isf(p_value), rel=0.01, abs=0.002)


@pytest.mark.parametrize("counts", [[410, 175], [380, 130]])
def test_asymptotic_results_are_pyhfs(counts):
    document = PLAIN | {"observations": [{"name": "channel", "data": counts}]}
    assert_pyhf_agrees(document, fit(document).metrics.fit["signal"]["observed"])


@pytest.mark.slow
@pytest.mark.parametrize("point", ["110p0_50p0", "300p0_100p0"])
def test_published_signal_points_give_pyhfs_results(real_data, point):
    folder = real_data / "fits" / "trileptons"
    patch = folder / f"patch.ERJR_{point}.json"
    seen = fit(folder / "BkgOnly.json", patch=patch).metrics.fit[f"ERJR_{point}"]["observed"]
    documents = (json.loads(path.read_text()) for path in (folder / "BkgOnly.json", patch))
    assert_pyhf_agrees(jsonpatch.apply_patch(*documents), seen, edges=[2])
    if point == "110p0_50p0":
        assert (seen["nll"], seen["mu"]) == pytest.approx((129.19, 1.37), abs=0.005)


@pytest.mark.slow
def test_a_workspace_of_249_parameters_reaches_its_minimum(real_data):
    found = fit(real_data / "fits" / "four-tops.json").metrics.fit["signal"]
    assert (found["observed"]["nll"], found["observed"]["mu"]) == pytest.approx(
        (287.512, 2.018), abs=0.001
    )
    assert found["method"] == "asymptotic" and len(found["impacts"]) > 200


@pytest.mark.parametrize("seed", range(12))
def test_any_workspace_gives_results_or_a_warning(seed):
    result = fit(
        random_workspace(seed, [0.7, 30.0, 3000.0][seed % 3]), toys=200, method="asymptotic"
    )
    found = result.metrics.fit["signal"]
    json.dumps(result.metrics.as_dict(), allow_nan=False)
    is_whole = found["limit"] and found["observed"] and found["observed"]["limit"]
    assert is_whole or any("The fit gives no" in text for text in result.metrics.warnings)


def test_impacts_are_refits_and_pass_below_zero():
    """With one bin the strength takes up the whole change: 30 events, of a signal of 10."""
    found = fit(counting([10], [100], [110], histosys("a", [130], [130]))).metrics.fit["signal"]
    impact = found["impacts"]["a"]
    assert (impact["up"], impact["down"], impact["constraint"]) == pytest.approx(
        (-3, -3, 1), rel=1e-4
    )


def test_the_strength_leaves_the_workspaces_bounds_with_a_note():
    found = fit(counting([10], [1000], [900])).metrics.fit["signal"]
    low, high = found["observed"]["mu_interval"]
    assert low < found["observed"]["mu"] == pytest.approx(-10) and high == pytest.approx(
        -7, abs=0.05
    )
    assert "outside the workspace's bounds" in found["notes"][0]


def test_a_signal_that_may_vanish_leaves_the_band_without_an_upper_edge():
    document = counting([100], [1000], [1000])
    document["channels"][0]["samples"][0]["modifiers"].append(histosys("a", [130], [70]))
    band = fit(document).metrics.fit["signal"]["limit_band"]
    assert None not in band[:4] and band[4] is None


def test_data_that_no_values_can_give_are_a_warning():
    result = fit(counting([1, 0], [5, 0], [5, 2]))
    assert result.metrics.fit["signal"]["observed"] is None
    assert "every bin of 'channel' a positive yield" in result.metrics.warnings[-1]


def test_without_an_output_nothing_is_written(here):
    result = fit(PLAIN)
    assert not list(here.iterdir()) and "Observed: a strength of" in repr(result)
    with pytest.raises(InputError, match="no folder"):
        result.report()


def test_the_command_writes_a_folder_that_load_report_and_export_take(here, capsys):
    document = json.loads(json.dumps(PLAIN).replace('"background"', '"<script>"'))
    assert command("fit", written("w.json", document), "-o", "out", "--json", "--jobs", 1) == 0
    assert json.loads(capsys.readouterr().out) == sigsift.load("out").metrics.as_dict()
    Path("out/report.html").unlink()
    assert command("report", "out") == 0
    page = Path("out/report.html").read_text()
    assert "Observed: a strength" in page and 'id="ranking"' in page and "<script>" not in page

    assert command("export", "out", "--to", "pyhf", "-o", "again.json") == 0
    assert json.loads(Path("again.json").read_text()) == document
    assert command("export", "out", "--to", "histograms", "-o", "card") == 0
    assert "a        lnN  -        0.95/1.05" in Path("card/datacard.txt").read_text()
    with uproot.open("card/histograms.root") as file:
        assert file["channel/data_obs"].values().tolist() == [410, 175]

    for arguments, message in [
        (("export", "out", "--to", "pyhf", "-o", "w.json"), "is an input"),
        (("export", "out", "--to", "pyhf", "-o", "out/metrics.json"), "would be lost"),
        (("export", "out", "--to", "onnx", "-o", "m.onnx"), "can't be 'onnx'"),
        (("predict", "out", "w.json", "-o", "scores.csv"), "has no classifier"),
        (("fit", "w.json", "-o", "out"), "isn't empty"),
    ]:
        assert command(*arguments) == 2 and message in capsys.readouterr().err
    Path("out/metrics.json").write_text("{}")
    with pytest.raises(InputError, match="has changed"):
        sigsift.load("out")


def test_each_patch_is_a_hypothesis(background):
    patches = {"light": adding_signal([20, 30]), "heavy": adding_signal([2, 3])}
    for name, patch in patches.items():
        written(f"patch.{name}.json", patch)
    listed = [
        {"metadata": {"name": name, "values": [len(name), n]}, "patch": patches[name]}
        for n, name in enumerate(patches)
    ]
    digests = {"sha256": pyhf.utils.digest(background)}
    metadata = {
        "references": {"hepdata": "ins1234567"},
        "description": "",
        "digests": digests,
        "labels": ["a", "b"],
    }
    written("set.json", {"metadata": metadata, "patches": listed, "version": "1.0.0"})

    by_glob = fit("background.json", patch="patch.*.json").metrics.fit
    assert by_glob == fit("background.json", patch="set.json").metrics.fit
    assert by_glob["light"] == fit(PLAIN).metrics.fit["signal"]
    assert by_glob["light"] == fit(background, patch=patches["light"]).metrics.fit["patch_1"]
    assert by_glob["heavy"]["limit"] == pytest.approx(10 * by_glob["light"]["limit"], rel=1e-4)
    with pytest.raises(InputError, match="made for another workspace"):
        fit(PLAIN, patch="set.json")
    with pytest.raises(InputError, match="Two patches are named 'light'"):
        fit("background.json", patch=["patch.light.json", "set.json"])


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("background.json", {}, "add a signal with --patch"),
        ("missing.json", {}, "There is no file"),
        (["background.json"] * 2, {}, "is given twice"),
        ({"patches": []}, {}, "this file as --patch"),
        (
            counting([1], [2], [3], modifier("a", "normsys", {"hi": 1})),
            {},
            "'background' > modifiers > 'a'",
        ),
        ("background.json", {"patch": "nothing*.json"}, "No file matches"),
        ("background.json", {"patch": [{"op": "remove", "path": "/none"}]}, "doesn't apply"),
        ("background.json", {"patch": adding_signal(["many", 1])}, "once applied, doesn't follow"),
        (PLAIN, {"method": "toy"}, "'auto', 'asymptotic' or 'toys'"),
        (PLAIN, {"toy": 5}, "Did you mean 'toys'"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(background, inputs, options, message):
    with pytest.raises(InputError, match=message):
        fit(inputs, "out", **options)
    assert not Path("out").exists()


def test_a_datacard_refuses_a_constraint_that_it_cannot_hold(here):
    document = json.loads(json.dumps(PLAIN))
    document["measurements"][0]["config"]["parameters"] = [{"name": "a", "auxdata": [2.0]}]
    with pytest.raises(InputError, match="can't hold the constraint"):
        fit(document).export("histograms", "card")


def test_too_many_parameters_are_refused_at_once():
    ones = [1.0] * 10_000
    with pytest.raises(InputError, match="10,001 parameters, past the limit"):
        Model(counting(ones, ones, ones, modifier("s", "staterror", ones)))


def test_a_file_that_is_not_json_is_named(here):
    Path("w.json").write_text('{"channels": [')
    with pytest.raises(InputError, match="w.json isn't JSON"):
        fit("w.json")
