"""The files of `tth.toml`: the generated search, dealt into two eras, with invented systematics.

Half of the events are the simulation. The pseudo-data are drawn from the other half. They hold a
signal, more top pairs than are simulated, and the only W + jets.
"""

from pathlib import Path

import awkward as ak
import numpy as np
import uproot

LUMINOSITIES = {"2016": 60, "2018": 90}  # /pb
TRUE_FACTORS = {"tth": 200.0, "ttbar": 1.1, "single_top": 1.0, "wjets": 1.0}
TRANSFER_FACTOR = 0.25  # isolated W + jets for each one that isn't
PROCESSES = {
    "tth": ["tth"],
    "ttbar": ["ttbar_1", "ttbar_2"],
    "single_top": ["single_top"],
    "wjets": ["wjets"],
}
JES_SOURCES, BTAG_SOURCES, LEPTON_SOURCES, PDF_MEMBERS = 24, 18, 6, 100


def write_analysis(search: Path, folder: Path, share: float = 1.0) -> Path:
    """Write the files and the analysis, with this share of the simulated events."""
    rng = np.random.default_rng(0)
    for number, (era, luminosity) in enumerate(LUMINOSITIES.items()):
        (folder / era).mkdir(parents=True)
        set_aside = {}
        for stem in ("ttbar_shower", *(stem for stems in PROCESSES.values() for stem in stems)):
            events, runs = _quarter(search / f"{stem}.root", number, share, rng)
            set_aside[stem] = _quarter(search / f"{stem}.root", 2 + number, share, rng)
            if stem != "wjets":
                _write(folder / era / f"{stem}.root", _with_systematics(events), runs)
        drawn = [
            _drawn(process, [set_aside[stem] for stem in stems], luminosity * share, rng)
            for process, stems in PROCESSES.items()
        ]
        _write(folder / era / "data.root", _as_collisions(ak.concatenate(drawn), rng))
    text = Path(__file__).with_name("tth.toml").read_text()
    for luminosity in LUMINOSITIES.values():
        text = text.replace(f"luminosity = {luminosity}", f"luminosity = {luminosity * share:g}")
    (folder / "analysis.toml").write_text(text)
    return folder / "analysis.toml"


def _quarter(path, number, share, rng):
    """Return every fourth event of a file, and the `Runs` tree that goes with them."""
    with uproot.open(path) as file:
        events, runs = file["Events"].arrays(), file["Runs"].arrays(library="np")
    events = events[number :: round(4 / share)]
    runs["genEventSumw"] = runs["genEventSumw"] / round(4 / share)
    is_isolated = rng.random(len(events)) > 0.03
    return ak.with_field(events, _isolation(is_isolated, rng), "lepton_iso"), runs


def _isolation(is_isolated, rng):
    return np.where(is_isolated, 0.0, 0.2) + rng.uniform(0, 0.1, len(is_isolated))


def _drawn(process, files, luminosity, rng):
    events = ak.concatenate([events for events, _ in files])
    generated = sum(runs["genEventSumw"].sum() for _, runs in files)
    cross_section = TRUE_FACTORS[process] * files[0][1]["crossSection"][0]
    expected = cross_section * luminosity * events.genWeight.to_numpy() / generated
    if process == "wjets":
        expected = expected * (1 + 1 / TRANSFER_FACTOR)
    events = events[np.repeat(np.arange(len(events)), rng.poisson(expected))]
    if process == "wjets":
        is_isolated = rng.random(len(events)) < TRANSFER_FACTOR / (1 + TRANSFER_FACTOR)
        events = ak.with_field(events, _isolation(is_isolated, rng), "lepton_iso")
    return events


def _as_collisions(events, rng):
    """An event that was drawn twice becomes two, by a slight smearing."""
    events = events[rng.permutation(len(events))]
    for name in ("Jet_pt", "MET_pt", "Electron_pt", "Muon_pt"):
        events[name] = events[name] * rng.normal(1, 0.002, len(events)).astype(np.float32)
    columns = _nominal(events) | {"event": 10**9 + rng.permutation(10**6)[: len(events)]}
    del columns["genWeight"]
    return columns


def _nominal(events):
    columns = {name: events[name] for name in events.fields if not name.startswith("n")}
    return columns | {"Jet_pt_nom": events.Jet_pt, "Jet_mass_nom": events.Jet_mass}


def _with_systematics(events):
    """Each source is a smooth function of the event, which is the same in every file."""
    rng, columns = np.random.default_rng(1), _nominal(events)
    hardness = np.log(ak.sum(events.Jet_pt, axis=1).to_numpy() / 300)
    tags, ones = ak.sum(events.Jet_btag > 0, axis=1).to_numpy(), np.ones(len(events), np.float32)
    columns |= {"btagSF": ones, "leptonSF": ones}

    def add_sides(name, nominal, shift):
        for side, sign in (("Up", 1), ("Down", -1)):
            columns[name + side] = ak.values_astype(nominal * (1 + sign * shift), np.float32)

    for source in range(JES_SOURCES):
        level, slope, forward = rng.normal(0, [0.003, 0.002, 0.001])
        shift = level + slope * np.log(events.Jet_pt / 80) + forward * abs(events.Jet_eta)
        add_sides(f"Jet_pt_jesSource{source}", events.Jet_pt, shift)
        add_sides(f"Jet_mass_jesSource{source}", events.Jet_mass, shift)
    for source in range(BTAG_SOURCES):
        level, slope = rng.normal(0, 0.005, 2)
        add_sides(f"btagSF_eigen{source}", ones, tags * (level + slope * hardness))
    for source in range(LEPTON_SOURCES):
        add_sides(f"leptonSF_eigen{source}", ones, rng.normal(0, 0.006) * (1 + 0.3 * hardness))
    for name, members, size in (("LHEScaleWeight", 6, 0.04), ("LHEPdfWeight", PDF_MEMBERS, 0.003)):
        levels, slopes = rng.normal(0, size, (2, members))
        factors = (1 + levels + np.outer(hardness, slopes)).astype(np.float32)
        columns[name] = ak.from_regular(ak.from_numpy(factors))
    return columns


def _write(path, columns, runs=None):
    with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
        for name, branches in {"Events": columns, "Runs": runs}.items():
            if branches:
                types = {key: ak.type(ak.Array(values)).content for key, values in branches.items()}
                file.mktree(name, types).extend(branches)
