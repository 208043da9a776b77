"""Cuts pasted from ROOT give its value, a warning, or a refusal."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_collections import describe, files, toy_events, write  # noqa: F401
from toy_analysis import assess, train

import sigsift
from sigsift import InputError
from sigsift.reading.completion import completed
from sigsift.workflow import preparing
from sigsift.workflow.checking import check

FORMS = [
    "Max$(Jet_pt)", "Min$(Jet_eta)", "Max$(Jet_eta) < 1.7", "Length$(Jet_pt)", "Entry$",
    "MaxIf$(Jet_pt, Jet_btag)", "MinIf$(Jet_pt, abs(Jet_eta) < 1)", "Sum$(Jet_pt * Iteration$)",
    "Sum$(Jet_pt * (Iteration$ < 2))", "Sum$(Jet_pt[1])", "Sum$(Jet_pt > Muon_pt[0])",
    "Sum$(Jet_pt + Muon_pt)", "Sum$(Muon_pt + Jet_pt)", "Length$(Jet_pt * Muon_pt)",
    "Max$(Muon_pt + Jet_pt)", "Alt$(Jet_pt[2], -1)", "Alt$(Jet_pt[0] + Muon_pt[1], MET_pt)",
    "Sum$(Alt$(Muon_pt, 0) * Jet_pt)", "Sum$(Jet_pt / Jet_btag)", "Sum$(sqrt(Jet_eta))",
    "Sum$(Jet_pt == Max$(Jet_pt))", "Sum$(-Jet_charge % 2)", "Sum$(20 < Jet_pt < 50)",
    "Sum$(Jet_btag ? Jet_pt : -1)", "Sum$(!Jet_btag && Jet_pt > 30 || Jet_eta > 2)",
]  # fmt: skip
SHARED = [
    "nJet > 2 ? MET_pt : -1", "(float)nJet / 2", "int(MET_phi)", "TMath::Erf(MET_phi)",
    "TMath::Sign(MET_pt, MET_phi)", "TMath::Nint(MET_phi)", "TMath::Gaus(MET_phi, 1, 2)",
    "TMath::Prob(MET_pt / 9, 4)", "TVector2::Phi_mpi_pi(3 * MET_phi)", "fmod(MET_phi, 2)",
    "(nJet & 2) != 0", "-MET_phi^2", "nJet > 1 && Jet_pt[1] > 40",
]  # fmt: skip
DIFFERING = [
    "nJet < 2 || Jet_pt[1] > 50", "!(Jet_pt[3] > 30)", "nMuon / nJet > 0.4", "MET_phi % 2",
    "-nJet % 3", "2^MET_phi^2", "1 < nJet < 4", "sqrt(MET_phi)", "(Muon_pt[0] > 30) + 1",
    "nMuon > 0 ? Muon_pt[0] : -1", "nJet > 1 == nMuon > 0", "(int)MET_pt",
]  # fmt: skip
FRAMES = [
    "Jet_pt.size()", "Sum(Jet_pt[Jet_btag == 1])", "static_cast<float>(nJet) / 2",
    "ROOT::VecOps::InvariantMass(Jet_pt, Jet_eta, Jet_phi, Jet_mass)",
    "Sum(ROOT::VecOps::DeltaPhi(Jet_phi, MET_phi))",
    "Sum(ROOT::VecOps::DeltaR(Jet_eta, -Jet_eta, Jet_phi, Jet_mass))",
]  # fmt: skip
DIFFERING_FRAMES = ["nJet / 2", "nJet ^ 2", "Jet_pt.size() / 2", "1 < nJet < 4", "(nMuon - 2) % 3"]


@pytest.fixture
def events(here):
    events = toy_events(0)
    counts = {f"n{kind}": np.int32([*map(len, events[f"{kind}_pt"])]) for kind in ("Jet", "Muon")}
    write("events.root", events | counts)
    return events | counts


def read(text, caplog, path="events.root"):
    """An expression's values, and what is said of ROOT."""
    caplog.clear()
    values = sigsift.read(path, features=[text])[text].to_numpy(float)
    return values, [said for said in caplog.messages if "ROOT" in said]


def by_root(**request):
    if not (root := shutil.which("root")):
        pytest.skip("ROOT isn't installed")
    command = [
        Path(root).resolve().with_name("python"),
        Path(__file__).parents[1] / "root_oracle.py",
    ]
    request |= {"file": "events.root", "tree": "Events"}
    done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {text: np.array(values) for text, values in json.loads(done.stdout).items()}


def differing_count(values, theirs):
    skipped = np.isnan(theirs) & (np.nan_to_num(values) == 0)
    return np.sum(~(np.isclose(values, theirs, rtol=2e-7) | skipped))


@pytest.mark.slow
def test_real_tree_formula_agrees_or_differs_in_the_events_that_the_warning_counts(events, caplog):
    wrapped = [f"Sum$({text})" for text in DIFFERING]
    theirs = by_root(formulas=FORMS + SHARED + DIFFERING + wrapped)
    for text in FORMS + wrapped:
        assert_allclose(read(text, caplog)[0], theirs[text], rtol=1e-5, atol=1e-5, err_msg=text)
    for text in SHARED:
        values, said = read(text, caplog)
        assert not said and not differing_count(values, theirs[text]), text
    for text in DIFFERING:
        values, [said] = read(text, caplog)
        assert f"in {differing_count(values, theirs[text])} events with TTreeFormula" in said


@pytest.mark.slow
def test_real_rdataframe_agrees_or_differs_in_the_events_that_the_warning_counts(events, caplog):
    theirs = by_root(frames=FRAMES + DIFFERING_FRAMES)
    for text in FRAMES:
        values, said = read(text, caplog)
        assert not said
        assert_allclose(values, theirs[text], rtol=1e-5, atol=1e-4, err_msg=text)
    for text in DIFFERING_FRAMES:
        values, [said] = read(text, caplog)
        assert f"in {differing_count(values, theirs[text])} events with RDataFrame" in said


@pytest.mark.slow
def test_the_recorded_values_of_root(real_data, caplog):
    if not (recorded := real_data.parent / "cases" / "ttreeformula.tsv").exists():
        pytest.skip("the recorded values aren't beside the data")
    rows, refused = pd.read_csv(recorded, sep="\t"), 0
    for text, nonzero, total in rows.itertuples(index=False):
        try:
            values, said = read(text, caplog, real_data / "ntuples" / "cms_hep_tutorial_ww.root")
        except InputError:
            refused += 1
            continue
        underflows = "Gaus" in text  # features are float32
        agrees = np.isclose(np.nansum(values), total, rtol=1e-5, atol=0.01)
        assert said or (agrees and (underflows or np.sum(abs(values) > 0) == nonzero)), text
    assert refused <= len(rows) / 8


@pytest.mark.parametrize("text", DIFFERING + DIFFERING_FRAMES)
def test_the_advised_spelling_keeps_the_value_and_ends_the_warning(text, events, caplog):
    values, [said] = read(text, caplog)
    again, said = read(re.search("write '(.*?)'", said)[1], caplog)
    assert not said
    assert_array_equal(again, values)


def test_a_difference_counts_only_on_the_events_at_hand(events, caplog):
    sigsift.read("events.root", features=["MET_pt / nMuon"], select="nMuon > 0")
    sigsift.read(
        "events.root", features=["MET_pt"], select="nJet < 2 || Jet_pt[1] > 50 && nJet > 99"
    )
    assert f"in {np.sum(events['nJet'] < 2)} events" in "".join(caplog.messages)
    assert len([said for said in caplog.messages if "ROOT" in said]) == 1


def test_a_definition_and_a_range_inside_a_form_are_examined(events, caplog):
    sigsift.read("events.root", features=["2 * a"], define={"a": "sqrt(MET_phi)"})
    assert "ROOT would give 'sqrt(MET_phi)'" in caplog.text
    assert "no range inside" in read("Sum$(20 < Jet_pt < 50)", caplog)[1][0]


def test_a_column_can_be_the_mask(events, caplog):
    assert_array_equal(read("event & ~nJet", caplog)[0], events["event"] & ~events["nJet"])


def test_the_count_leaves_out_blind_events(files):  # noqa: F811
    fakes = """
[samples.data]
files = "data.root"
role = "data"
select = "w > 0.7"
[samples.fakes]
files = "data.root"
role = "background"
select = "w <= 0.7 || Jet_pt[20] > 0"
"""
    path = describe('features = ["sqrt(MET_phi)"]\nselect = "MET_pt > 20"', fakes)
    before, data = check(path).warnings, toy_events(2)
    blind = (data["w"] > 0.7) & (data["MET_pt"] > 20)
    write("data.root", data | {"MET_phi": np.where(blind, -1, data["MET_phi"])})
    assert check(path).warnings == before and sum("ROOT" in said for said in before) == 2


def test_a_run_of_the_first_language_keeps_its_meaning(files):  # noqa: F811
    path = describe('features = ["Max$(Muon_pt)"]\nselect = "Max$(Jet_eta) < 1"')
    with mock.patch.object(preparing, "completed", lambda own: completed(own.changed(language=1))):
        old = train(path, "old")
    new = train(path, "new")
    with pytest.raises(InputError, match="no option 'language'"):
        train(path, "stated", language=1)
    assert old.metrics.events < new.metrics.events
    assert "ROOT would give 'Max$(Jet_eta) < 1'" in " ".join(old.metrics.warnings)
    assert_array_equal(old.predict(path).score.dropna(), old.scores.score)
    later = assess(assess(old, "later", path), "last", path)
    assert later.scores.equals(old.scores)
    assert train(path, "old", resume=True).scores.equals(old.scores)
