"""`init`: its guesses for each framework, and that `check` takes what it writes."""

import logging
import tomllib
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

from sigsift.checks.features import suspicion
from sigsift.errors import InputError
from sigsift.init import probes, template
from sigsift.workflow.checking import check
from sigsift.workflow.starting import start_analysis

pytestmark = pytest.mark.usefixtures("here")

N = 200
ROWS = np.arange(N)
ONES = np.ones(N)


def write(name, columns, tree="Events"):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    with uproot.recreate(Path(name)) as file:
        types = {key: ak.type(values).content for key, values in columns.items()}
        made = file.mktree(tree, types)
        if len(next(iter(columns.values()))):
            made.extend(columns)


def toy(rng, **more):
    return {"event": ROWS, "a": rng.normal(size=N), "b": rng.normal(size=N)} | more


def lists(rng, *names):
    counts = rng.integers(0, 4, N)
    return {name: ak.unflatten(rng.uniform(0.5, 2, counts.sum()), counts) for name in names}


def one_each(values):
    return ak.unflatten(values, np.ones(N, int))


def spoiled(values, value, rows=7):
    values = np.array(values, float)
    values[rows] = value
    return values


class Written:
    def __init__(self, *specs, output="new.toml"):
        self.path = Path(output)
        self.doubt = template.write_template(list(map(str, specs)), self.path)
        self.text = self.path.read_text()
        self.values = tomllib.loads(self.text)

    def __getitem__(self, key):
        return self.values[key]

    @property
    def roles(self):
        return {name: own["role"] for name, own in self["samples"].items()}

    def yields(self):
        """As `check` finds them."""
        samples = check(self.path).regions["signal region"]
        return {name: pytest.approx(own.total) for name, own in samples.items()}

    def reason(self, text):
        return self.text.partition(f'# "{text}",  # ')[2].partition("\n")[0]


def pair(make):
    for name in ("sig", "bkg"):
        write(f"{name}.root", make())
    return Written("sig.root", "bkg.root")


def test_delphes_counts_are_neither_the_weight_nor_the_id(rng):
    def delphes():
        counts = dict.fromkeys(("Event", "Weight", "MissingET"), np.ones(N, np.int32))
        single = ("Weight.Weight", "MissingET.MET", "MissingET.Phi", "MissingET.Eta")
        return {
            **counts,
            "Event.Weight": one_each(ONES / 50),
            **{name: one_each(rng.random(N)) for name in single},
            **lists(rng, "Jet.PT", "Jet.Eta", "Jet.Phi", "Jet.Mass", "Jet.BTag", "Jet.Flavor"),
            **lists(rng, "Particle.PT", "Particle.Eta", "Particle.Phi"),
        }

    new = pair(delphes)
    assert (new["weight"], new["id"]) == ("Event.Weight[0]", "Entry$")
    components = {"pt": "Jet.PT", "eta": "Jet.Eta", "phi": "Jet.Phi", "mass": "Jet.Mass"}
    assert new["collections"] == {"jets": components | {"fields": {"btag": "Jet.BTag"}, "keep": 3}}
    assert new["objects"] == {"met": {"pt": "MissingET.MET[0]", "phi": "MissingET.Phi[0]"}}
    assert (
        new.reason("Particle.PT[0]") == new.reason("Jet.Flavor[0]") == "looks like generator truth"
    )
    assert new.yields() == {"sig": 4, "bkg": 4}


def test_belle_2_samples_select_on_is_signal_and_leave_data_whole(rng):
    def belle(matched):
        ids = {"__run__": 0 * ROWS, "__event__": ROWS // 2, "__candidate__": ROWS % 2}
        return ids | {"a": rng.normal(size=N), "isSignal": matched, "mcErrors": ROWS % 3}

    write("mc.root", belle(spoiled(ROWS % 4 == 0, np.nan, slice(0, 8))))
    write("proc13.root", belle(ONES * np.nan))
    new = Written("mc.root", "proc13.root")
    assert (new["id"], new["features"]) == (["__run__", "__event__"], ["a"])
    assert new["samples"] == {
        "signal": {"role": "signal", "select": "isSignal == 1"},
        "background": {"role": "background", "select": "isSignal == 0"},
        "proc13": {"files": "proc13.root", "role": "data"},
    }
    assert "select" not in new.values
    assert new.yields() == {"signal": 48, "background": 96}  # each event once


def test_lhcb_keeps_particle_identification_and_hides_bookkeeping(rng):
    names = ["K_MC15TuneV1_ProbNNk", "B_BKGCAT", "B_TRUEID", "GpsTime", "EventInSequence", "B_PT"]
    ids = {"runNumber": 0 * ROWS, "eventNumber": ROWS // 2, "nCandidate": ROWS % 2}
    new = pair(lambda: ids | {name: rng.random(N) for name in (*names, "L0DUTCK", "BCID")})
    assert new["features"] == ["K_MC15TuneV1_ProbNNk", "B_PT"]
    assert new["id"] == ["runNumber", "eventNumber"]
    assert suspicion("K_MC15TuneV1_ProbNNk") is None
    assert suspicion("K_MC_MOTHER_ID") == suspicion("B_BKGCAT") == "generator truth"


def test_atlas_open_data_multiply_their_scale_factors(rng):
    def atlas(weight):
        factors = {"scaleFactor_PILEUP": ONES * 3, "scaleFactor_ELE": ONES / 2}
        flat = {name: rng.random(N) for name in ("met_et", "met_phi")}
        leptons = lists(rng, "lep_pt", "lep_eta", "lep_phi", "lep_E", "lep_truthMatched")
        return {"eventNumber": ROWS, "mcWeight": ONES * weight} | factors | flat | leptons

    for name, weight in (("mc_ggH125", 1), ("mc_ZZ", 2), ("data_A", 0)):
        write(f"{name}.root", atlas(weight))
    new = Written("mc_ggH125.root", "mc_ZZ.root", "data_A.root")
    assert list(new.roles.values()) == ["signal", "background", "data"]
    assert new["objects"]["met"] == {"pt": "met_et", "phi": "met_phi"}
    assert new["collections"]["leptons"]["energy"] == "lep_E"
    assert new.yields() == {"mc_ggH125": 300, "mc_ZZ": 600}


def test_alice_antiparticles_are_signal_too(rng):
    columns = {name: rng.random(N) for name in ("fPt", "fCpa", "fPtGen")}
    columns |= {"fIndexCollisions": ROWS // 2, "fFlagMcMatchRec": ROWS % 4 - 1}
    write("AO2D.root", columns | {"fOriginMcRec": ROWS % 3}, "DF_1/O2hfcandlite")
    new = Written("AO2D.root")
    assert (new["id"], new["features"]) == (["fIndexCollisions"], ["fPt", "fCpa"])
    assert new.yields() == {"signal": 100, "background": 50}  # each collision once


def nano(rng, **more):
    ids = {"run": 0 * ROWS, "luminosityBlock": ROWS // 50, "event": ROWS}
    jets = lists(rng, "Jet_pt", "Jet_eta", "Jet_phi", "Jet_btag", "Jet_area")
    return ids | jets | {"a": rng.random(N), "HLT_IsoMu24": ROWS % 2} | more


def test_nanoaod_without_a_generator_weight_is_blind(rng):
    for name in ("one", "two"):
        write(f"{name}.root", nano(rng, genWeight=ONES * 2, b=rng.random(N), c=rng.random(N)))
    texts = []
    for number in range(2):
        data = nano(rng, b=ONES * number)
        write(
            "SingleMuon.root", data | {"Jet_area": data["Jet_pt"] * np.nan, "a": data["a"] * 1e300}
        )
        texts.append(Written("one.root", "two.root", "SingleMuon.root", output=f"{number}.toml"))
    new = texts[0]
    assert new.text == texts[1].text
    assert new.roles == {"one": "signal", "two": "background", "SingleMuon": "data"}
    assert new.reason("b") == new.reason("Jet_area[0]") == "constant or undefined in SingleMuon"
    assert new.reason("c") == "not once in every file"
    assert new["collections"]["jets"]["fields"] == {"btag": "Jet_btag"}
    assert new.yields() == {"one": 400, "two": 400}


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (spoiled(ROWS, np.inf), "infinite in 1 rows of sig"),
        (spoiled(ROWS, 1e300), "infinite in 1 rows of sig"),
        (ONES, "constant in each simulated sample"),
        (ONES * np.nan, "constant in each simulated sample"),
    ],
)
def test_a_column_that_would_be_refused_is_commented_out(values, reason, rng):
    new = pair(lambda: toy(rng, c=values))
    assert (new["features"], new.reason("c")) == (["a", "b"], reason)
    assert new.yields() == {"sig": N, "bkg": N}


def test_a_faulty_collection_is_commented_out_and_a_faulty_field_dropped(rng):
    def columns():
        own = lists(rng, "Jet_pt", "Jet_eta", "Jet_phi", "Muon_pt", "Muon_eta", "Muon_phi")
        own |= lists(rng, "Jet_other") | {"Jet_pi": own["Jet_pt"], "jets": rng.random(N)}
        return toy(rng, **own | {"Muon_eta": own["Muon_eta"] * np.inf})

    new = pair(columns)
    assert new["collections"] == {
        "the_jets": {"pt": "Jet_pt", "eta": "Jet_eta", "phi": "Jet_phi", "keep": 3}
    }
    assert "# Left out: muons[0].eta: infinite in" in new.text
    assert "another number of items" in new.reason("Jet_other[0]")
    assert new.yields() == {"sig": N, "bkg": N}


@pytest.mark.parametrize("numbers", [ROWS + 0.5, 0 * ROWS, spoiled(ROWS, np.nan)])
def test_an_event_number_that_is_none_gives_way_to_the_entry(numbers, rng):
    new = pair(lambda: toy(rng, event=numbers))
    assert new["id"] == "Entry$"
    assert "event doesn't number the events" in new.text
    assert new.yields() == {"sig": N, "bkg": N}


def test_rows_without_a_finite_weight_are_selected_away_and_counted(rng):
    write("all.root", toy(rng, label=ROWS % 2, weight=spoiled(ONES * 2, np.nan, [1, 3])))
    new = Written("all.root")
    assert "drops 2 rows without a finite weight" in new.text
    assert new.yields() == {"signal": 196, "background": 200}


@pytest.mark.parametrize("weight", [0, -1])
def test_a_weight_that_leaves_a_class_no_yield_is_passed_over(weight, rng):
    new = pair(lambda: toy(rng, weight=ONES * weight, genWeight=ONES * 3))
    assert f"# weight can't be the weight: it adds up to {weight * N} in sig" in new.text
    assert new.yields() == {"sig": 600, "bkg": 600}


def test_each_sample_keeps_its_own_weight_even_a_negative_one(rng):
    write("sig.root", toy(rng, genWeight=ONES * 2))
    write("bkg.root", toy(rng, weight=ONES * 3))
    write("interference.root", toy(rng, weight=-ONES))
    new = Written("sig.root", "bkg.root", "interference.root")
    assert new.yields() == {"sig": 400, "bkg": 600, "interference": -200}


@pytest.mark.parametrize(
    ("labels", "signal", "background"),
    [
        (["s", "b", "b", "b"], 50, 150),
        (["s", "b", "b", None], 50, 100),
        ([True, False, False, False], 50, 150),
        ([True, False, False, None], 50, 100),
        ([1, -1, 0, np.nan], 50, 100),
        ([0, 1, 2, 2], 50, 150),
        (["Higgs", "top", "top", "top"], 50, 150),
        (["Higgs", "top", "top", None], 50, 100),
    ],
)
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_label_of_any_spelling(labels, signal, background, ending, rng):
    frame = pd.DataFrame(toy(rng, Label=labels * 50))
    getattr(frame, f"to_{ending}")(f"data.{ending}")
    new = Written(f"data.{ending}")
    assert new["features"] == ["a", "b"]
    assert new.yields() == {"signal": signal, "background": background}


def test_a_file_without_the_label_is_not_trained_on(rng):
    write("train.root", toy(rng, label=ROWS % 2))
    write("test.root", toy(rng))
    new = Written("train.root", "test.root")
    assert new.roles == {"signal": "signal", "background": "background", "test": "data"}
    assert new.yields() == {"signal": 100, "background": 100}


def test_odd_names_and_text_columns(rng):
    odd = ["m (GeV)", 'say "x"', "a-b", "1st", "pi", "and", "Δφ", "x\\y", "a#b", "a\x7f", "l\n2"]
    for name in ("sig", "bkg"):
        columns = {key: rng.random(N) for key in odd} | {"note": ["text"] * N}
        columns |= {f"{key} list": list(rng.random((N, 2))) for key in ("x", "`")}
        pd.DataFrame(columns).to_parquet(f"{name} é.parquet")
    new = Written("sig é.parquet", "bkg é.parquet")
    assert new["features"] == [*odd, "`x list`[0]"]
    assert new.yields() == {"sig": N, "bkg": N}


def test_text_far_down_a_column_of_numbers(rng):
    count = 20_000
    frame = pd.DataFrame({"a": rng.random(count), "b": rng.random(count).astype(object)})
    frame.loc[count - 1, "b"] = "oops"
    frame.assign(label=np.arange(count) % 2).to_csv("all.csv", index=False)
    new = Written("all.csv")
    assert new["features"] == ["a"]
    assert new.yields() == {"signal": count / 2, "background": count / 2}


def test_empty_jobs_neither_hide_columns_nor_become_the_signal(rng):
    write("none.root", {"event": ROWS[:0]})
    with uproot.recreate("one_0.root") as file:
        file.mktree("Runs", {"genEventSumw": float})
    for name in ("one_1", "two"):
        write(f"{name}.root", toy(rng, weight=ONES * 2))
    new = Written("none.root", "one_*.root", "two.root")
    assert new["features"] == ["a", "b"]
    assert new.yields() == {"none": 0, "one": 400, "two": 400}


def test_trees_and_urls_keep_their_spelling_from_another_folder(rng, here):
    with uproot.recreate("both.root") as file:
        for tree in ("x/TreeB", "x/TreeS"):
            file.mktree(tree, toy(rng))
    write("more.root", toy(rng, GenMET=rng.random(N)))
    Path("deep/down").mkdir(parents=True)
    Path("link").symlink_to("deep/down")
    url = (here / "more.root").as_uri() + ":Events"
    new = Written("both.root:x/TreeB", "both.root:x/TreeS", url, output="link/new.toml")
    files = [own["files"] for own in new["samples"].values()]
    assert files == ["../../both.root:x/TreeB", "../../both.root:x/TreeS", url]
    assert list(new.roles.values()) == ["background", "signal", "background"]
    assert len(new.yields()) == 3


def test_a_table_without_a_usable_column_does_not_fall_back_on_its_truth(rng):
    pd.DataFrame({"label": ROWS % 2, "truth_pt": rng.random(N)}).to_csv("all.csv", index=False)
    new = Written("all.csv")
    assert "No column is fit" in new.doubt
    with pytest.raises(InputError, match="0 features"):
        new.yields()


def test_one_class_alone_is_written_and_named(rng, caplog):
    write("one.root", toy(rng, weight=ONES / 2))
    start_analysis(["one.root"], path := Path("new.toml"))
    assert "There is no background yet" in caplog.text
    assert "# There is no background yet" in path.read_text()


def test_what_check_refuses_is_said_at_once(rng, caplog):
    columns = toy(rng, label=ROWS % 2)
    write("all.root", {name: np.tile(values, 2) for name, values in columns.items()})
    with caplog.at_level(logging.WARNING):
        start_analysis(["all.root"], Path("new.toml"))
    assert "refuses new.toml as it stands. Duplicate event" in caplog.text


def test_the_warnings_of_check_are_shown(rng, caplog):
    write("all.root", toy(rng, label=ROWS % 2, c=ROWS % 2))
    start_analysis(["all.root"], Path("new.toml"))
    assert "'c' alone separates" in caplog.text


def test_a_file_of_another_layout_is_no_collision_data_for_lacking_a_weight(rng):
    write("one.root", nano(rng, genWeight=ONES))
    write("two.root", toy(rng))
    assert Written("one.root", "two.root").roles == {"one": "signal", "two": "?"}


def test_a_large_sample_is_said_to_be_tried_in_part(rng, monkeypatch):
    monkeypatch.setattr(probes, "PROBED_ROWS", N)
    monkeypatch.setattr("sigsift.init.features.PROBED_ROWS", N)
    assert "Only the first" in pair(lambda: toy(rng)).doubt


@pytest.mark.parametrize(
    ("specs", "weight", "collections"),
    [
        (["search/ttbar_?.root", "search/tth.root"], "genWeight", ["jets", "electrons", "muons"]),
        (["four-lepton/bkg*", "four-lepton/sig*"], "f_weight", []),
        (["dark-matter/ZZ.csv.gz", "dark-matter/DM_*"], "totalWeight", []),
        (["ntuples/*_wz.root", "ntuples/*_zz.root"], "EventWeight", ["jets", "electrons", "muons", "photons"]),
        (["higgsml/events.csv.gz"], "Weight", []),
    ],
)  # fmt: skip
@pytest.mark.slow
def test_real_files_pass_check(specs, weight, collections, real_data):
    new = Written(*(real_data / spec for spec in specs))
    assert (new["weight"], list(new.values.get("collections", []))) == (weight, collections)
    assert not [text for text in check(new.path).warnings if "looks like" in text]


@pytest.mark.slow
def test_physlite_gives_its_analysis_objects_and_no_truth(real_data):
    new = Written(real_data / "layouts" / "PHYSLITE_example.root")
    assert new["weight"].startswith("EventInfoAuxDyn.mcEventWeights[0] * ")
    assert new["id"][-1] == "EventInfoAuxDyn.eventNumber"
    assert new["collections"]["jets"]["mass"] == "AnalysisJetsAuxDyn.m"
    assert new["features"] == []


def test_a_file_that_may_be_collision_data_gets_no_role(rng):
    write("signal.root", toy(rng, weight=ONES / 2))
    write("higgs_candidates.root", toy(rng))
    new = Written("signal.root", "higgs_candidates.root")
    assert new.roles == {"signal": "signal", "higgs_candidates": "?"}
    with pytest.raises(InputError, match="higgs_candidates.role: is not set yet"):
        check(new.path)


def test_a_glob_over_data_and_simulation_gets_no_role(rng):
    for name in ("signal", "all/ttbar"):
        write(f"{name}.root", nano(rng, genWeight=ONES * 2))
    write("all/SingleMuon.root", nano(rng))
    assert list(Written("signal.root", "all/*.root").roles.values()) == ["signal", "?"]


def test_atlas_open_data_of_2025_are_normalised_by_their_rows(rng):
    start = "ODEO_FEB2025_v0_2muons_"
    cross_sections = {"mc_345324.ggH125": 0.5, "mc_700323.Zmumu": 40.0, "data15_periodD": 1.0}
    for name, size in cross_sections.items():
        same = {"mcWeight": 1, "kfac": 1, "filteff": 1, "xsec": size, "sum_of_weights": 1000}
        columns = {key: value * ONES for key, value in same.items()}
        leptons = lists(rng, "lep_pt", "lep_eta", "lep_phi")
        flat = {"eventNumber": ROWS, "channelNumber": 0 * ROWS, "met": rng.random(N)}
        write(f"{start}{name}.2muons.root", columns | leptons | flat)
    new = Written(*(f"{start}{name}.2muons.root" for name in cross_sections))
    assert list(new.roles.values()) == ["signal", "background", "data"]
    assert list(new.yields().values()) == [0.1, 8]


def test_topcptoolkit_gives_its_nominal_branches_only(rng):
    def ntuple():
        jets = lists(rng, "jet_pt_NOSYS", "jet_eta", "jet_phi", "jet_pt_JET_JER_1__1up")
        weights = {"weight_mc_NOSYS": 2 * ONES, "weight_pileup_NOSYS": 3 * ONES}
        flat = {name: rng.random(N) for name in ("met_met_NOSYS", "met_met_JET_JER_1__1up")}
        return {"eventNumber": ROWS, "met_phi_NOSYS": rng.random(N)} | jets | weights | flat

    new = pair(ntuple)
    assert new["collections"]["jets"]["pt"] == "jet_pt_NOSYS"
    assert not [name for name in new.values.get("features", []) if "__1up" in name]
    assert new.yields() == {"sig": 6 * N, "bkg": 6 * N}


@pytest.mark.parametrize(
    "columns",
    [
        {"label": [1, 0, 0] * N, "isData": [0, 0, 1] * N},
        {"label": ["signal", "ttbar", "Data"] * N},
    ],
)
def test_collision_data_inside_a_labelled_table_stay_blind(columns, rng):
    pd.DataFrame({"a": rng.normal(size=3 * N)} | columns).to_parquet("all.parquet")
    written = Written("all.parquet")
    assert written.roles == {"signal": "signal", "background": "background", "data": "data"}
    assert written.yields() == {"signal": N, "background": N}
