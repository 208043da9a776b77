"""Valid expressions that seldom mean what they seem to."""

import pytest
from test_collections import files, toy_events, write  # noqa: F401

import sigsift
from sigsift import InputError

JETS = {"pt": "Jet_pt", "eta": "Jet_eta", "phi": "Jet_phi", "fields": {"btag": "Jet_btag"}}
WORDS = {
    "collections": {"jets": JETS, "central": JETS | {"select": "abs(eta) < 1"}},
    "objects": {"met": {"pt": "MET_pt", "phi": "MET_phi"}},
    "define": {"hardest": "argmax(jets.pt)"},
}


def read(text, **keys):
    return sigsift.read("signal.root", features=[text], **WORDS | keys)


@pytest.mark.parametrize(
    "text, said",
    [
        ("count(jets.btag > 0)", "length of the list"),
        ("len((Jet_pt > 30) & (Jet_btag == 1))", "length of the list"),
        ("count(jets[Jet_btag > 0])", "items of jets and the file"),
        ("Jet_charge[argmax(jets.pt)]", "items of jets and the file"),
        ("Jet_charge[hardest]", "items of jets and the file"),
        ("sum(abs(jets.eta) * Jet_btag)", "items of jets and the file"),
        ("jets[argmax(central.pt)].eta", "items of central and jets"),
        ("count(jets[jets.btag > 0]) + Length$(Jet_pt > 30)", None),
        ("sum(Jet_pt[Jet_pt >= max(jets.pt)]) + sum(jets.pt / MET_pt)", None),
        ("jets[hardest].eta + sum(jets.pt > central[0].pt) + Jet_eta[argmax(Jet_pt)]", None),
    ],
)
def test_a_slip_draws_a_warning(text, said, files, caplog):  # noqa: F811
    read(text)
    found = [message for message in caplog.messages if " list" in message or "pairs" in message]
    assert [said in message for message in found] == ([True] if said else [])


@pytest.mark.parametrize(
    "keys, said",
    [
        ({"define": {"x": "Iteration$ < 2"}}, "outside ROOT's own forms"),
        ({"collections": {"x": JETS | {"select": "Iteration$ < 2"}}}, "outside ROOT's own forms"),
        ({"collections": {"x": JETS | {"away_from": {"met": 0.4}}}}, "collections.x needs the eta"),
    ],
)
def test_a_definition_without_a_meaning_is_refused(keys, said, files):  # noqa: F811
    with pytest.raises(InputError, match=said):
        read("MET_pt", **{"define": {}} | keys)
