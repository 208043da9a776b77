"""What the benchmarks on the generated search share: its analysis, and its events as arrays."""

from pathlib import Path

import sigsift

TTH = "count(jets) >= 4 && nb >= 2"
_ANALYSIS = """
weight = "genWeight"
id = "event"
select = "count(leptons) >= 1 && {select}"
features = ["ht", "nb", "count(jets)"]
define = {{ ht = "sum(jets.pt)", nb = "count(jets[jets.btag > 0])" }}
objects.met = {{ pt = "MET_pt", phi = "MET_phi" }}

[collections.jets]
pt = "Jet_pt"
eta = "Jet_eta"
phi = "Jet_phi"
mass = "Jet_mass"
fields = {{ btag = "Jet_btag" }}
select = "pt > 25"
keep = 8

[collections.leptons]
pt = "concatenate(Electron_pt, Muon_pt)"
eta = "concatenate(Electron_eta, Muon_eta)"
phi = "concatenate(Electron_phi, Muon_phi)"
keep = 1

[samples.ttbar]
files = "{folder}/{background}.root"
role = "background"
"""
OBJECTS = {
    "met": ("MET_pt", None, "MET_phi"),
    "leptons[0]": tuple(f"leptons[0].{name}" for name in ("pt", "eta", "phi")),
} | {
    f"jets[{n}]": tuple(f"jets[{n}].{name}" for name in ("pt", "eta", "phi", "mass", "btag"))
    for n in range(8)
}


def analysis(path, folder, signals, select=TTH, background="ttbar_1", more=""):
    """Write the analysis to `path`. `signals` maps each file's stem to further keys of its sample."""
    folder = Path(folder).resolve()
    text = _ANALYSIS.format(folder=folder, select=select, background=background)
    for number, (stem, keys) in enumerate(signals.items()):
        name = stem if stem.isidentifier() else f"signal_{number}"
        text += f'\n[samples.{name}]\nfiles = "{folder}/{stem}.root"\nrole = "signal"\n{keys}\n'
    Path(path).write_text(text + more)
    return path


def read(path):
    """Features as a data frame, labels and weights."""
    frame = sigsift.read(path)
    labels = (frame.pop("sample") != "ttbar").to_numpy(int)
    return frame.drop(columns="weight"), labels, frame["weight"].to_numpy()


def positions(frame):
    """The objects, for an array of that frame's columns."""
    return {name: tuple(c and list(frame).index(c) for c in own) for name, own in OBJECTS.items()}
