"""Definitions, collections and four-vectors, against plain Awkward code and the vector library."""

from collections import Counter
from pathlib import Path
from unittest import mock

import awkward as ak
import numpy as np
import pytest
import uproot
import vector
from numpy.testing import assert_allclose, assert_array_equal
from toy_analysis import assess, train

import sigsift
from sigsift import InputError
from sigsift.expressions import names
from sigsift.report.style import Label, plain, titled
from sigsift.workflow.checking import check

PARTICLES = """
[collections.jets]
pt = "Jet_pt"
eta = "Jet_eta"
phi = "Jet_phi"
mass = "Jet_mass"
fields = { btag = "Jet_btag" }
select = "pt > 30 && abs(eta) < 2.4"
away_from = { leptons = 0.4 }

[collections.leptons]
pt = "concatenate(Electron_pt, Muon_pt)"
eta = "concatenate(Electron_eta, Muon_eta)"
phi = "concatenate(Electron_phi, Muon_phi)"
fields = { charge = "concatenate(Electron_charge, Muon_charge)" }

[objects.met]
pt = "MET_pt"
phi = "MET_phi"
"""
SAMPLES = """
[samples.signal]
files = "signal.root"
role = "signal"
[samples.background]
files = "background.root"
role = "background"
"""
DATA = '[samples.data]\nfiles = "data.root"\nrole = "data"\n'


def toy_events(seed, hardness=30, count=600):
    rng = np.random.default_rng(seed)
    events = {"event": np.arange(count), "w": rng.uniform(0.5, 1, count)}
    events |= {"MET_pt": rng.gamma(2, hardness, count), "MET_phi": rng.uniform(-3.14, 3.14, count)}
    for kind, mean in (("Jet", 4), ("Electron", 0.8), ("Muon", 0.8)):
        counts = rng.poisson(mean, count)
        total = counts.sum()
        columns = {
            "pt": 15 + rng.exponential(hardness, total),
            "eta": rng.normal(0, 1.5, total),
            "phi": rng.uniform(-3.14, 3.14, total),
            "mass": rng.uniform(2, 15, total),
            "btag": rng.integers(0, 2, total),
            "charge": rng.choice([-1, 1], total),
        }
        events |= {f"{kind}_{key}": ak.unflatten(values, counts) for key, values in columns.items()}
    return events


def write(name, events):
    with uproot.recreate(name) as file:
        file.mktree("Events", events)


@pytest.fixture
def files(here):
    for seed, (name, hardness) in enumerate([("signal", 45), ("background", 30), ("data", 30)]):
        write(f"{name}.root", toy_events(seed, hardness))


def describe(top="", tables="", particles=PARTICLES, samples=SAMPLES):
    text = f'weight = "w"\nid = "event"\n{top}\n{particles}\n{samples}\n{tables}'
    (path := Path("analysis.toml")).write_text(text)
    return path


def by_hand(events):
    """Jets, leptons and missing energy, as an analyst's script would make them."""

    def vectors(kind, **more):
        fields = {key: events[f"{kind}_{key}"] for key in ("pt", "eta", "phi")} | more
        return vector.zip({key: ak.values_astype(v, float) for key, v in fields.items()})

    def in_order(particles):
        return particles[ak.argsort(particles.pt, ascending=False, stable=True)]

    kinds = [
        vectors(kind, mass=0 * events[f"{kind}_pt"], charge=events[f"{kind}_charge"])
        for kind in ("Electron", "Muon")
    ]
    leptons = in_order(ak.concatenate(kinds, axis=1))
    jets = vectors("Jet", mass=events["Jet_mass"], btag=events["Jet_btag"])
    jet, lepton = ak.unzip(ak.cartesian([jets, leptons], nested=True))
    jets = jets[(jets.pt > 30) & (abs(jets.eta) < 2.4) & ak.all(jet.deltaR(lepton) >= 0.4, axis=2)]
    pt, phi = (ak.values_astype(events[key], float) for key in ("MET_pt", "MET_phi"))
    return (
        in_order(jets),
        leptons,
        vector.zip({"pt": pt, "phi": phi, "eta": 0 * pt, "mass": 0 * pt}),
    )


def expected_values(events):
    jets, leptons, met = by_hand(events)
    padded = ak.pad_none(jets, 2)
    first, second, lepton = padded[:, 0], padded[:, 1], ak.firsts(leptons)
    total = ak.mask(ak.sum(jets, axis=1), ak.num(jets) > 0)
    four = ak.sum(jets[:, :4], axis=1)
    one, other = ak.unzip(ak.combinations(jets, 2))
    masses = (one + other).mass
    nearest = ak.argmin(abs(masses - 80.4), axis=1, keepdims=True)
    plus, minus = ak.unzip(ak.combinations(leptons, 2))
    opposite = (plus + minus).mass[plus.charge != minus.charge]
    jet, beside = ak.unzip(ak.cartesian([jets, leptons]))
    both = ak.concatenate([jets.pt, leptons.pt], axis=1)
    return {
        "count(jets[jets.btag])": ak.sum(jets.btag, axis=1),
        "sum(jets.pt)": ak.sum(jets.pt, axis=1),
        "jets[0].energy": first.energy,
        "mass(jets[0], jets[1])": (first + second).mass,
        "(jets[0] + jets[1]).pt": (first + second).pt,
        "mass(jets)": total.mass,
        "pt(jets)": total.pt,
        "eta(jets)": total.eta,
        "phi(jets)": total.phi,
        "mass(leptons[0], met, jets[:4])": (lepton + met + four).mass,
        "transverse_mass(leptons[0], met)": np.sqrt(
            2 * lepton.pt * met.pt * (1 - np.cos(lepton.deltaphi(met)))
        ),
        "delta_r(jets[0], jets[1])": first.deltaR(second),
        "delta_phi(jets[0], met)": first.deltaphi(met),
        "min(delta_r(jets, leptons))": ak.min(jet.deltaR(beside), axis=1),
        "min(delta_r(jets, leptons[0]))": ak.min(jets.deltaR(lepton), axis=1),
        "max(delta_r(jets))": ak.max(one.deltaR(other), axis=1),
        "min(delta_r(jets, jets))": ak.min(one.deltaR(other), axis=1),
        "mass(nearest_pair(jets, 80.4))": ak.firsts(masses[nearest]),
        "mass(nearest_pair(leptons, 91.2, leptons.charge))": ak.firsts(
            opposite[ak.argmin(abs(opposite - 91.2), axis=1, keepdims=True)]
        ),
        "max(concatenate(jets, leptons).pt)": ak.max(both, axis=1),
        "jets[argsort(jets.eta)][0].pt": ak.firsts(jets[ak.argsort(jets.eta)]).pt,
    }


def assert_agrees(path, events, particles=PARTICLES):
    expected = expected_values(events)
    toml = Path("particles.toml")
    toml.write_text(f'files = "{path}"\n{particles}')
    found = sigsift.read(toml, features=list(expected))
    for text, values in expected.items():
        values = ak.to_numpy(ak.fill_none(ak.values_astype(values, float), np.nan))
        assert np.isfinite(values).any() or "leptons, 91.2" in text
        assert_allclose(found[text], values, rtol=2e-6, atol=1e-4, err_msg=text)


def test_four_vectors_agree_with_the_vector_library(files):
    assert_agrees("signal.root", toy_events(0, 45))


def test_they_agree_on_the_generated_search(real_data, here):
    with uproot.open(path := real_data / "search" / "tth.root") as file:
        events = file["Events"].arrays(how=dict)
    signs = {f"{kind}_charge": np.sign(events[f"{kind}_phi"]) for kind in ("Electron", "Muon")}
    signed = "sign(concatenate(Electron_phi, Muon_phi))"  # these files have no charges
    particles = PARTICLES.replace("concatenate(Electron_charge, Muon_charge)", signed)
    assert_agrees(path, events | signs, particles)


def test_cartesian_components_give_the_same(here):
    events = toy_events(0)
    jets = vector.zip({key: events[f"Jet_{key}"] for key in ("pt", "eta", "phi", "mass")})
    write("both.root", events | {f"J_{k}": getattr(jets, k) for k in ("px", "py", "pz", "energy")})
    polar = 'pt = "Jet_pt"\neta = "Jet_eta"\nphi = "Jet_phi"\nmass = "Jet_mass"'
    cartesian = 'px = "J_px"\npy = "J_py"\npz = "J_pz"\nenergy = "J_energy"'
    assert_agrees("both.root", events, PARTICLES.replace(polar, cartesian))


def test_keep_pads_a_collection_into_the_inputs(files):
    path = describe(particles=PARTICLES.replace("away_from", "keep = 3\naway_from"))
    frame = sigsift.read(path).query("sample == 'signal'")
    fields = ["pt", "eta", "phi", "mass", "btag"]
    kept = [f"jets[{place}].{field}" for place in range(3) for field in fields]
    assert list(frame) == ["MET_pt", "MET_phi", *kept, "sample", "weight"]
    jets = ak.pad_none(by_hand(toy_events(0, 45))[0], 3)
    assert_allclose(frame["jets[2].eta"], ak.fill_none(jets[:, 2].eta, np.nan), rtol=1e-6)


def test_auto_takes_kept_particles_as_objects_and_predict_gives_the_scores_back(files):
    path = describe(particles=PARTICLES.replace("away_from", "keep = 9\naway_from"), tables=DATA)
    assert check(path).features[-1] == "jets[8].btag"  # which the collision data never have
    path = describe(particles=PARTICLES.replace("away_from", "keep = 2\naway_from"))
    run = train(path, "run", model="auto", parameters={"effort": "quick"})
    assert list(run.bag.estimators[0].objects) == ["met", "jets[0]", "jets[1]"]
    assert_allclose(run.predict("signal.root").score, run.scores.query("label == 1").score, 1e-6)


def test_a_shift_flows_through_definitions_selections_and_order(files):
    top = 'features = ["ht", "jets[0].eta", "count(jets)"]\nselect = "ht > 100"\n[define]\nht = "sum(jets.pt)"'
    shift = '[systematics.jes]\nup = { columns = { Jet_pt = "Jet_pt * (1 + 0.2 * Jet_eta)" } }'
    run = train(describe(top, shift), "run")
    varied = run.predict("signal.root", variations=True)
    events = toy_events(0, 45)
    write("shifted.root", events | {"Jet_pt": events["Jet_pt"] * (1 + 0.2 * events["Jet_eta"])})
    assert_array_equal(varied.score_jes_up, run.predict("shifted.root").score)
    assert (varied.preselected != varied.preselected_jes_up).any()


def test_each_definition_is_computed_once(files):
    top = 'features = ["a", "2 * a", "b", "jets[0].pt"]\nselect = "a > 0 && b > 0"\n'
    path = describe(top + '[define]\na = "sum(jets.pt)"\nb = "a + count(jets) + sum(jets.eta)"')
    calls, chosen = Counter(), names._chosen

    def counting(order, *cuts):
        calls[ak.sum(order)] += 1
        return chosen(order, *cuts)

    with mock.patch.object(names, "_chosen", counting):
        sigsift.read(path)
    assert list(calls.values()) == [1] * 4  # two collections in each of two files


@pytest.mark.parametrize(
    ("definitions", "message"),
    [
        ('a = "b + 1"\nb = "2 * a"', "cycle: define.a needs define.b needs define.a"),
        ('a = "1"\nMET_pt = "2"', "'MET_pt' clashes with the column"),
        ('a = "1"\njets = "2"', "'jets' stands in more than one"),
        ('a = "1"\nunused = "MET_ptt"', "'unused' can't be computed.*Did you mean 'MET_pt'"),
        ('a = "jets[0].btg"', "Did you mean 'btag'"),
        ('a = "jets[0]"', "particles where it needs numbers"),
        ('a = "delta_r(jets[0], met)"', "eta of an object that has none"),
        ('a = "mass(MET_pt)"', "needs particles"),
        ('a = "alt(HLT_typo, 0)"', "No file has the column 'HLT_typo'"),
    ],
)
def test_a_bad_definition_is_refused_by_name(definitions, message, files):
    with pytest.raises(InputError, match=message):
        sigsift.read(describe(f'features = ["a"]\n[define]\n{definitions}'))


def test_a_variation_of_a_definition_is_refused(files):
    shift = '[systematics.s]\nup = { columns = { "jets.pt" = "jets.pt * 2" } }'
    with pytest.raises(InputError, match="Shift the columns that it is made of"):
        check(describe(tables=shift))


def test_truth_shows_through_a_definition(files):
    for name, seed in (("signal", 0), ("background", 1)):
        write(f"{name}.root", toy_events(seed) | {"GenMET_pt": toy_events(seed + 5)["MET_pt"]})
    analysis = describe('features = ["a"]\nselect = "a > 1"\n[define]\na = "GenMET_pt"')
    with pytest.raises(InputError, match="`select` reads 'GenMET_pt'"):
        check(analysis)
    said = check(analysis, allow="truth_in_select").warnings
    assert any("'a' looks like generator truth" in text for text in said)
    assert any("`select` reads 'GenMET_pt'" in text for text in said)


def test_a_field_goes_by_its_column_and_not_by_its_name(files):
    particles = PARTICLES.replace("btag =", "id =").replace("away_from", "keep = 1\naway_from")
    assert "looks like" not in " ".join(check(describe(particles=particles)).warnings)


REVISED = """features = ["ht"]
select = "hard"
[define]
ht = { value = "sum(jets.pt)", label = "$H_T$", unit = "GeV" }
hard = "MET_pt > 40"
[regions]
soft = "!hard"
"""


def revised(old, new):
    path = describe(REVISED, DATA)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path


def test_assess_refuses_only_the_definitions_that_the_model_depends_on(files):
    run = train(describe(REVISED, DATA), "run")
    for old, new, key in [
        ("sum(jets.pt)", "max(jets.pt)", "define.ht.value"),
        ("pt > 30", "pt > 35", "collections.jets.select"),
        ("leptons = 0.4", "leptons = 0.2", "away_from.leptons"),
        ("Electron_eta", "-Electron_eta", "collections.leptons.eta"),
    ]:
        with pytest.raises(InputError, match=f"needs a new training: .*{key}"):
            assess(run, "refused", revised(old, new))
    free = [
        ("$H_T$", "Scalar sum"),
        ('btag = "Jet_btag"', 'btag = "1 - Jet_btag", heavy = "mass > 9"'),
    ]
    for number, (old, new) in enumerate(free):
        assert assess(run, f"new{number}", revised(old, new)).scores.equals(run.scores)


def test_a_selection_that_changes_through_a_definition_stays_blind(files):
    run = train(describe(REVISED, DATA), "run")
    tighter = revised("MET_pt > 40", "MET_pt > 80")
    with pytest.raises(InputError, match="--unblind keeps.*define.hard"):
        assess(run, "opened", tighter, unblind=True)
    later = assess(run, "later", tighter)
    assert later.metrics.events < run.metrics.events
    soft = sigsift.runs.contents.assessment(later.folder).regions["soft"]
    assert soft.data.sum() == (toy_events(2)["MET_pt"] <= 40).sum()


def test_stated_yields_keep_the_definitions_that_they_were_stated_under(files):
    run = train(describe("yields = [10, 500]\n" + REVISED), "run")
    later = assess(run, "later", describe("yields = [10, 500]\n" + REVISED.replace("> 40", "> 80")))
    both = later.scores.merge(run.scores, on=["sample", "event_id"])
    assert len(both) == len(later.scores) and both.weight_x.equals(both.weight_y)


def test_predict_keeps_the_definitions_of_the_model_and_takes_the_others(files, caplog):
    run = train(describe(REVISED), "run")
    text = REVISED.replace("sum(jets.pt)", "max(jets.pt)").replace(
        "[regions]", 'twice = "2 * w"\n[regions]'
    )
    path = describe(text, samples=SAMPLES + 'weight = "twice"')
    found = run.predict(path, weights=True)
    assert "defines 'ht' otherwise than the run" in caplog.text
    assert_array_equal(found.score.dropna(), run.scores.score)
    assert_allclose(found.weight[600:], 2 * toy_events(1)["w"])


def test_labels_reach_the_figures_and_other_text_stays_text():
    assert plain(titled("ht", "$H_T$", "GeV")) == "$H_T$ [GeV]"
    assert not isinstance(broken := titled("ht", r"$\nonsense{$"), Label)
    assert plain(broken) == r"\$\nonsense{\$"
    assert plain(titled("Sum$(x) + Max$(y)", None)) == r"Sum\$(x) + Max\$(y)"
