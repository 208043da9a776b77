"""The fit of a run, against pyhf and cabinetry, and where it meets the other features."""

import json
import warnings
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pyhf
import pytest
import uproot
import workspaces
from toy_analysis import SYSTEMATICS, assess, collisions, draw, train, write_analysis

import sigsift
from sigsift.errors import FitError, InputError

REGIONS = '[regions]\ncontrol = "iso >= 1 && m < 100"\ncheck = "iso >= 1 && m >= 100"\n'
FIT = '[fit]\nbins = 5\nvalidation = ["check"]\n'
FIGURES = ("significance", "limit", "mu_error", "significance_held_out")


def edited(analysis, name, *pairs):
    text = analysis.read_text()
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    (path := analysis.with_name(f"{name}.toml")).write_text(text)
    return path


def sample_key(name, line):
    return f'files = "{name}.parquet"\n', f'files = "{name}.parquet"\n{line}\n'


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    path = write_analysis(tmp_path_factory.mktemp("fit"), REGIONS + SYSTEMATICS + FIT)
    return edited(path, "floating", sample_key("zjets", "floating = true"))


@pytest.fixture(scope="module")
def run(analysis):
    return train(analysis, analysis.with_name("run"))


@pytest.fixture
def changed(run, analysis, tmp_path):
    """Assess the run with some text of its analysis replaced."""

    def assessed(*pairs, **options):
        name = f"{tmp_path.name}-{len(list(tmp_path.iterdir()))}"
        return assess(run, tmp_path / name, edited(analysis, name, *pairs), **options)

    return assessed


@pytest.fixture
def quiet():
    """pyhf and cabinetry warn of their own dependencies, and cabinetry swaps the optimiser."""
    backend = pyhf.get_backend()
    with warnings.catch_warnings(action="ignore"):
        yield
        pyhf.set_backend(*backend)


def figures(run):
    return run.metrics.fit["signal"]


def exported(run, folder, **options):
    run.export("pyhf", path := folder / f"{len(list(folder.iterdir()))}.json", **options)
    return json.loads(path.read_text())


def yields(document):
    return {
        (channel["name"], sample["name"]): np.array(sample["data"])
        for channel in document["channels"]
        for sample in channel["samples"]
    }


def asimov(document, strength):
    """Of the background that fits the blind workspace's observations."""
    workspace = pyhf.Workspace(document)
    model = workspace.model()
    values = pyhf.infer.mle.fixed_poi_fit(0, workspace.data(model), model)
    values[model.config.poi_index] = strength
    return model.expected_data(values)


def minuit():
    pyhf.set_backend("numpy", pyhf.optimize.minuit_optimizer(tolerance=1e-4, strategy=1))


@pytest.mark.slow
@pytest.mark.parametrize("weight", ["w", "w / 1000"])
def test_pyhf_excludes_each_limit_of_the_band_at_95_percent(changed, tmp_path, quiet, weight):
    run = changed(
        sample_key("higgs", f'weight = "{weight}"'), ('weight = "w * 0.9"', "factor = 0.9")
    )
    workspace, found = pyhf.Workspace(exported(run, tmp_path)), figures(run)
    model = workspace.model()
    assert model.config.suggested_bounds()[model.config.poi_index][1] > found["limit_band"][-1]
    assert found["limit"] == found["limit_band"][2]
    minuit()
    for place, limit in enumerate(found["limit_band"]):
        below, above = (
            pyhf.infer.hypotest(
                share * limit, workspace.data(model), model, return_expected_set=True
            )[1]
            for share in (0.99, 1.01)
        )
        assert below[place] > 0.05 > above[place]


@pytest.mark.slow
def test_cabinetry_finds_our_significance_and_impacts(run, tmp_path, quiet):
    import cabinetry

    document, found = exported(run, tmp_path), figures(run)
    minuit()
    model, data = pyhf.Workspace(document).model(), list(asimov(document, 1))
    theirs = cabinetry.fit.significance(model, data).observed_significance
    assert found["significance"] == pytest.approx(theirs, rel=0.005)
    best = cabinetry.fit.fit(model, data)
    assert found["mu_error"] == pytest.approx(best.uncertainty[model.config.poi_index], rel=0.02)
    # Its `ranking` makes these very fits, but of every parameter, which takes many minutes.
    for name in list(found["impacts"])[:4]:
        place, poi = best.labels.index(name), model.config.poi_index
        for side, sign in (("up", 1), ("down", -1)):
            start, fixed = best.bestfit.tolist(), model.config.suggested_fixed()
            start[place], fixed[place] = start[place] + sign * best.uncertainty[place], True
            held = cabinetry.fit.fit(model, data, init_pars=start, fix_pars=fixed, tolerance=1e-4)
            change = held.bestfit[poi] - best.bestfit[poi]
            assert found["impacts"][name][side] == pytest.approx(change, rel=0.02)


def test_the_workspace_is_the_one_that_was_fitted(run, tmp_path):
    found, edges = yields(exported(run, tmp_path)), figures(run)["edges"]
    assert set(edges) == {"signal region", "control"}
    assert {channel for channel, _ in found} == set(edges)
    assert (edges["signal region"][0], edges["signal region"][-1]) == (0, 1) and len(
        edges["signal region"]
    ) <= 6
    for name, own in run.scores.groupby("sample", observed=True):
        expected = np.histogram(own.score, edges["signal region"], weights=own.weight)[0]
        np.testing.assert_allclose(found["signal region", name], expected, rtol=1e-6)


def test_the_exports_options_keep_their_meaning(run, tmp_path):
    assert len(yields(exported(run, tmp_path, bins=2))["signal region", "higgs"]) == 2
    [passing] = yields(exported(run, tmp_path, bins=1))["signal region", "higgs"]
    assert passing == pytest.approx(run.metrics.samples["higgs"]["selected_yield"])
    bare = exported(run, tmp_path, uncertainties=False)
    kinds = {m["type"] for c in bare["channels"] for s in c["samples"] for m in s["modifiers"]}
    assert kinds == {"normfactor"}


def test_the_histograms_and_the_card_hold_the_workspace(run, tmp_path):
    found = yields(exported(run, tmp_path))
    expected = {(channel.replace(" ", "_"), name): own for (channel, name), own in found.items()}
    run.export("histograms", tmp_path / "combine")
    card = (tmp_path / "combine/datacard.txt").read_text()
    rows = [line.split() for line in card.splitlines()]
    channels, (names, numbers) = (
        [row[1:] for row in rows if row[0] == key] for key in ("bin", "process")
    )
    [rates] = [row[1:] for row in rows if row[0] == "rate"]
    shapes = [row for row in rows if row[1:2] == ["shape"]]
    assert shapes and "norm_zjets rateParam control zjets" in card and "autoMCStats" in card
    with uproot.open(tmp_path / "combine/histograms.root") as file:
        for place, key in enumerate(zip(channels[1], names, strict=True)):
            values, edges = file["/".join(key)].to_numpy()
            np.testing.assert_allclose(values, expected[key])
            np.testing.assert_allclose(edges, figures(run)["edges"][key[0].replace("_", " ")])
            assert float(rates[place]) == pytest.approx(values.sum())
            assert (int(numbers[place]) <= 0) == (key[1] == "higgs")
            for row in (row for row in shapes if row[2 + place] != "-"):
                assert all(f"{'/'.join(key)}_{row[0]}{side}" in file for side in ("Up", "Down"))


def test_blind_data_change_no_output(run, analysis, tmp_path):
    assert figures(run)["observed"] is None and figures(run)["control_fit"]["pulls"]
    data = collisions()
    data.loc[data.iso < 1, "x"] += 2
    path = write_analysis(tmp_path / "in", REGIONS + SYSTEMATICS + FIT, data)
    other = train(
        edited(path, "floating", sample_key("zjets", "floating = true")), tmp_path / "run"
    )
    assert figures(other) == figures(run)
    assert exported(other, tmp_path) == exported(run, tmp_path)


def test_unblinding_keeps_the_bins_and_finds_an_injected_signal(tmp_path, quiet):
    data = pd.concat([collisions(), draw(180, 1.5, 12)], ignore_index=True)
    blind = train(write_analysis(tmp_path / "in", REGIONS + FIT, data), tmp_path / "blind")
    run = assess(blind, tmp_path / "seen", unblind=True)
    found, seen = figures(run), figures(run)["observed"]
    assert {key: found[key] for key in (*FIGURES, "edges")} == {
        key: figures(blind)[key] for key in (*FIGURES, "edges")
    }
    low, high = seen["mu_interval"]
    assert abs(seen["mu"] - 3) < high - low < 1.5
    workspace = pyhf.Workspace(exported(run, tmp_path))
    observed = workspace.data(model := workspace.model())
    minuit()
    assert pyhf.infer.mle.fit(observed, model)[model.config.poi_index] == pytest.approx(
        seen["mu"], rel=0.005
    )
    assert pyhf.infer.hypotest(seen["limit"], observed, model) == pytest.approx(0.05, rel=0.02)
    expected = pyhf.infer.hypotest(seen["limit_band"][2], observed, model, return_expected=True)[1]
    assert expected == pytest.approx(0.05, rel=0.02)


def test_a_systematic_that_changes_nothing_moves_nothing(run, changed):
    idle = '[systematics.idle]\nup = { columns = { x = "x * 1" } }\n[fit]'
    found = figures(changed(("[fit]", idle)))
    assert found["edges"] == figures(run)["edges"]
    assert [found[key] for key in FIGURES] == pytest.approx([figures(run)[key] for key in FIGURES])


def test_a_validation_region_has_no_say(run, changed):
    found = figures(changed(('"iso >= 1 && m >= 100"', '"iso >= 1 && m >= 120"')))
    assert {key: found[key] for key in (*FIGURES, "edges", "control_fit")} == {
        key: figures(run)[key] for key in (*FIGURES, "edges", "control_fit")
    }


def test_categories_divide_the_signal_region(run, changed, tmp_path):
    other = changed(("[fit]", '[fit]\ncategories = { low = "score < 0.5", rest = "m > 0" }'))
    whole, parts = (yields(exported(own, tmp_path)) for own in (run, other))
    for name in ("higgs", "top", "zjets"):
        total = parts["low", name].sum() + parts["rest", name].sum()
        assert total == pytest.approx(whole["signal region", name].sum())


def test_the_users_edges_of_any_variable(changed, analysis, tmp_path):
    run = changed(("bins = 5", 'variable = "m / 2"\nedges = [40, 50, 55, 70]'))
    events = pd.read_parquet(analysis.with_name("top.parquet")).query("iso < 1")
    expected = np.histogram(events.m / 2, [40, 50, 55, 70], weights=events.w)[0]
    np.testing.assert_allclose(yields(exported(run, tmp_path))["signal region", "top"], expected)
    assert figures(run)["significance_held_out"] == pytest.approx(figures(run)["significance"])
    assert any("leave out" in text for text in run.metrics.warnings)


@pytest.mark.parametrize("weight", [-1e-4, 1e-4])
def test_a_negligible_sample_costs_no_bins(run, changed, analysis, weight):
    draw(6, 0.5, 20).assign(w=weight, iso=0.5).to_parquet(
        analysis.with_name(f"rare{weight}.parquet")
    )
    rare = f'[samples.rare]\nfiles = "rare{weight}.parquet"\nrole = "background"\n[fit]'
    found = figures(changed(("[fit]", rare)))
    assert len(found["edges"]["signal region"]) == len(figures(run)["edges"]["signal region"])
    assert found["significance"] == pytest.approx(figures(run)["significance"], rel=0.02)


def test_a_group_is_one_template(run, changed, tmp_path):
    free = 'group = "all"\nfloating = true'
    other = changed(("floating = true", free), sample_key("top", free))
    apart, joined = (yields(exported(own, tmp_path)) for own in (run, other))
    assert {name for _, name in joined} == {"higgs", "all"}
    total = apart["signal region", "top"].sum() + apart["signal region", "zjets"].sum()
    assert joined["signal region", "all"].sum() == pytest.approx(total)


def test_signals_are_summed_or_separate(run, changed, analysis):
    draw(1500, 1.5, 30).assign(w=0.08).to_parquet(analysis.with_name("heavy.parquet"))
    heavy = (
        "[fit]",
        '[samples.heavy]\nfiles = "heavy.parquet"\nrole = "signal"\n[fit]',
    )
    summed = figures(changed(heavy))
    apart = changed(heavy, ("[fit]", '[fit]\nsignals = "separate"')).metrics.fit
    assert summed["signals"] == ["heavy", "higgs"] == list(apart)
    assert apart["higgs"]["limit"] == pytest.approx(figures(run)["limit"])
    assert apart["heavy"]["limit"] == pytest.approx(apart["higgs"]["limit"] / 2, rel=0.2)
    assert summed["limit"] == pytest.approx(apart["higgs"]["limit"] / 3, rel=0.2)


def test_a_fit_that_fails_gives_no_number(changed, tmp_path):
    """One bin can't tell a signal from a free background."""
    run = changed((REGIONS, ""), (FIT, "[fit]\nbins = 1\n"))
    assert [figures(run)[key] for key in FIGURES] == [None] * 4
    assert any("The fit gives no" in text for text in run.metrics.warnings)
    with pytest.raises(FitError, match="can't be fitted"):
        run.export("pyhf", tmp_path / "workspace.json")


def test_fitting_leaves_jax_and_pyhf_as_they_were(run, changed, quiet):
    pyhf.set_backend("numpy", precision="32b")
    assert figures(changed()) == figures(run)
    assert pyhf.get_backend()[0].precision == "32b" and not jax.config.jax_enable_x64


def test_a_fit_can_be_asked_for_afterwards(here):
    plain = train(write_analysis(Path("in")), "plain")
    assert plain.metrics.fit == {}
    later, at_once = assess(plain, "later", fit=True), train("in/analysis.toml", "once", fit=True)
    assert figures(later) == figures(at_once) == figures(sigsift.load("later"))
    assert figures(later)["significance"] > plain.metrics.ams_with_simulation_statistics


def test_an_event_on_an_edge_is_in_the_bin_above(changed, analysis, tmp_path):
    variable = 'variable = "m > 100 ? 0.9 : 0.7"\nedges = [0.7, 0.9, 1]'
    found = yields(exported(changed(("bins = 5", variable)), tmp_path))["signal region", "top"]
    events = pd.read_parquet(analysis.with_name("top.parquet")).query("iso < 1")
    np.testing.assert_allclose(found, events.groupby(events.m > 100).w.sum())


def test_a_separate_signal_without_events_is_named(run, changed, analysis):
    none = '[samples.none]\nfiles = "higgs.parquet"\nrole = "signal"\nselect = "iso > 1"\n'
    other = changed(("[fit]", f'{none}train = false\n[fit]\nsignals = "separate"'))
    assert other.metrics.fit["higgs"]["limit"] == pytest.approx(figures(run)["limit"])
    assert list(other.metrics.fit) == ["higgs"]
    assert other.evaluate(analysis).signal == pytest.approx(run.evaluate(analysis).signal)
    assert any("'none' has no events in the signal" in text for text in other.metrics.warnings)


def test_a_limit_that_rests_on_a_bound_says_so(run, changed):
    fit = '[fit]\nvariable = "iso"\nedges = [0, 0.5, 1]\n'
    other = changed((REGIONS, ""), (FIT, fit))
    assert any("rests on norm_zjets" in text for text in other.metrics.warnings)
    assert not any("limit rests on" in text for text in run.metrics.warnings)


def test_a_systematic_may_move_the_fits_variable_alone(here):
    tables = '[systematics.shift]\nup = { columns = { m = "m + 3" } }\n[fit]\nvariable = "m"\n'
    run = train(write_analysis(Path("in"), tables), "run", features=["x"])
    assert "alpha_shift" in figures(run)["impacts"]
    assert not any("changes no" in text for text in run.metrics.warnings)


def test_unblinding_the_same_analysis_draws_no_warning(run, analysis, changed, caplog, tmp_path):
    changed(unblind=True)
    assess(assess(run, tmp_path / "cut", cut=0.5), tmp_path / "seen", unblind=True)
    assess(run, tmp_path / "named", analysis, unblind=True)
    assert "assessed blind" not in caplog.text


@pytest.mark.parametrize(
    ("pairs", "options", "named"),
    [
        ([sample_key("top", "scale = 3")], {}, "samples.top.scale"),
        ([sample_key("top", 'group = "t"')], {}, "samples.top.group"),
        ([('"top.parquet"', '"fewer.parquet"')], {}, "samples.top.files"),
        ([], {"background_uncertainty": 0.3}, "background_uncertainty"),
    ],
)
def test_unblinding_names_what_was_not_seen_blind(pairs, options, named, analysis, changed, caplog):
    pd.read_parquet(analysis.with_name("top.parquet"))[:2000].to_parquet(
        analysis.with_name("fewer.parquet")
    )
    metrics = changed(*pairs, unblind=True, **options).metrics
    assert f"wasn't assessed blind before unblinding: {named}" in caplog.text
    assert metrics.changed_since_blind[0].startswith(named) and named in metrics.warnings[0]


def test_unblinding_says_that_a_file_was_replaced_under_its_name(here):
    path = write_analysis(Path("in"))
    blind = train(path, "blind")
    pd.read_parquet("in/top.parquet")[:2000].to_parquet("in/top.parquet")
    [change] = assess(blind, "seen", path, unblind=True).metrics.changed_since_blind
    assert change == "the simulated events in the signal region have changed"


@pytest.mark.slow
def test_going_blind_again_does_not_hide_a_change_after_unblinding(changed, tmp_path):
    seen = changed(unblind=True)
    blind_again = assess(seen, tmp_path / "blind", background_uncertainty=0.3)
    reopened = assess(blind_again, tmp_path / "reopened", unblind=True)
    assert seen.metrics.changed_since_blind == blind_again.metrics.changed_since_blind == []
    assert reopened.metrics.changed_since_blind == ["background_uncertainty was 0.0 and is now 0.3"]
    assert "assessed blind before unblinding" in reopened.report().read_text()


def test_unblinding_refuses_other_separate_signals(changed, analysis, tmp_path):
    draw(1500, 1.5, 31).assign(w=0.08).to_parquet(analysis.with_name("second.parquet"))
    second = '[samples.second]\nfiles = "second.parquet"\nrole = "signal"\ntrain = false\n'
    separate = "[fit]", '[fit]\nsignals = "separate"'
    first, last = ("[fit]", second + "[fit]"), ('[samples."top"]', second + '[samples."top"]')
    blind = changed(separate, last)
    for pairs in ([first], [], [last, sample_key("second", 'group = "higgs"')]):
        with pytest.raises(InputError, match="separate signals"):
            assess(blind, tmp_path / "seen", edited(analysis, "u", separate, *pairs), unblind=True)


@pytest.mark.parametrize(
    "part", ["edges = [0.6, 1]", 'bins = 1\ncategories = { top = "score >= 0.6" }']
)
def test_shape_only_keeps_the_regions_yield_and_not_that_of_the_bins(part, changed, tmp_path):
    tilt = '[systematics.tilt]\nshape_only = true\nup.factor = "exp(x / 3)"\n'
    run = changed((FIT, f"{tilt}[fit]\nsmooth = false\n{part}\n"), cut=0.6)
    (channel,) = (
        c for c in exported(run, tmp_path)["channels"] if c["name"] in ("top", "signal region")
    )
    backgrounds = [sample for sample in channel["samples"] if sample["name"] != "higgs"]
    varied = sum(workspaces.varied(sample, "alpha_tilt")[0, 0] for sample in backgrounds)
    assert varied == pytest.approx(run.metrics.systematics["tilt"]["up"]["background"])


def test_a_category_sees_missing_as_a_selection_does(here):
    tables = '[fit]\nvariable = "n"\nbins = 1\ncategories = { low = "n < 1 && score >= 0", rest = "true" }\n'
    path = write_analysis(Path("in"), "missing = -999\n" + tables)
    for file in Path("in").glob("*.parquet"):
        frame = pd.read_parquet(file)
        frame.assign(n=np.where(frame.y < 0, -999, frame.x)).to_parquet(file)
    top, run = pd.read_parquet("in/top.parquet").query("iso < 1"), train(path, "run")
    assert any("leave out" in text for text in run.metrics.warnings)  # the variable is undefined
    path.write_text(path.read_text().replace('variable = "n"', 'variable = "score"'))
    found = yields(exported(assess(run, "new", path), Path("in")))
    assert found["low", "top"].sum() == pytest.approx(top.w[top.n < 1].sum())


def test_a_control_regions_lost_events_are_told(changed):
    run = changed((FIT, '[fit]\nvariable = "m"\nedges = [80, 100, 1000]\n'))
    assert any("signal in the region 'control'" in text for text in run.metrics.warnings)


def test_a_floating_backgrounds_nominal_size_moves_no_result(changed):
    plain, small = (
        figures(changed(("floating = true", f"floating = true\nscale = {scale}"), unblind=True))
        for scale in (1, 0.02)
    )
    for key in ("significance", "limit"):
        assert small[key] == pytest.approx(plain[key], rel=0.02)
    assert small["observed"]["limit"] == pytest.approx(plain["observed"]["limit"], rel=0.02)
    factors = [own["observed"]["pulls"]["norm_zjets"]["value"] for own in (plain, small)]
    assert factors[1] == pytest.approx(50 * factors[0], rel=0.02)


def test_fitting_an_exported_workspace_gives_the_runs_results(run, changed, tmp_path):
    blind = sigsift.fit(exported(run, tmp_path), progress=False).metrics.fit["signal"]["observed"]
    assert blind["limit_band"] == pytest.approx(figures(run)["limit_band"], rel=1e-3)
    opened = changed(unblind=True)
    again = sigsift.fit(exported(opened, tmp_path), progress=False).metrics.fit["signal"][
        "observed"
    ]
    for key in ("mu", "mu_interval", "nll", "limit", "significance"):
        assert again[key] == pytest.approx(figures(opened)["observed"][key], abs=1e-4)
