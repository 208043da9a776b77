"""Reading with collections, against the same in hand-written uproot and Awkward code.

    python benchmarks/throughput/collections_cost.py [--events 1000000]

Both sides run in turns, on toy events. A figure is the least CPU time of the rounds.
"""

import argparse
import tempfile
import time
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

import sigsift

ANALYSIS = """
files = "events.root"
weight = "genWeight"
select = "count(leptons) >= 1 && count(jets) >= 2"
features = [
    "ht", "count(jets[jets.btag])", "mass(jets[0], jets[1])", "min(delta_r(jets, leptons[0]))",
    "jets[0].pt / ht", "jets[1].eta", "leptons[0].pt",
]

[define]
ht = "sum(jets.pt)"

[collections.jets]
pt = "Jet_pt"
eta = "Jet_eta"
phi = "Jet_phi"
mass = "Jet_mass"
fields = { btag = "Jet_btag" }
select = "pt > 25 && abs(eta) < 2.5"
away_from = { leptons = 0.4 }

[collections.leptons]
pt = "concatenate(Electron_pt, Muon_pt)"
eta = "concatenate(Electron_eta, Muon_eta)"
phi = "concatenate(Electron_phi, Muon_phi)"
"""
STEP = 100_000


def write_toys(path, events):
    rng = np.random.default_rng(0)

    def particles(mean, *more):
        counts = rng.poisson(mean, STEP)
        total = counts.sum()
        columns = {
            "pt": np.float32(20 + rng.exponential(40, total)),
            "eta": np.float32(rng.normal(0, 1.5, total)),
            "phi": np.float32(rng.uniform(-np.pi, np.pi, total)),
            "mass": np.float32(rng.uniform(2, 15, total)),
            "btag": rng.random(total) < 0.3,
        }
        return ak.unflatten(ak.zip({k: columns[k] for k in ("pt", "eta", "phi", *more)}), counts)

    with uproot.recreate(path) as file:
        for start in range(0, events, STEP):
            chunk = {"genWeight": np.float32(rng.uniform(0.5, 1, STEP))}
            chunk |= {"Jet": particles(5, "mass", "btag")}
            chunk |= {"Electron": particles(0.7), "Muon": particles(0.7)}
            file["Events"].extend(chunk) if start else file.mktree("Events", chunk)


def delta_r(a, b):
    return np.hypot(a.eta - b.eta, (a.phi - b.phi + np.pi) % (2 * np.pi) - np.pi)


def mass(*particles):
    px = sum(p.pt * np.cos(p.phi) for p in particles)
    py = sum(p.pt * np.sin(p.phi) for p in particles)
    pz = sum(p.pt * np.sinh(p.eta) for p in particles)
    energy = sum(np.hypot(p.pt * np.cosh(p.eta), p.mass) for p in particles)
    return np.sqrt(np.maximum(energy**2 - px**2 - py**2 - pz**2, 0))


def by_hand(path):
    parts = []
    wanted = ["genWeight", "Jet_*", "Electron_*", "Muon_*"]
    for events in uproot.iterate({path: "Events"}, filter_name=wanted, step_size=STEP):
        angles = ("pt", "eta", "phi")
        kinds = [ak.zip({k: events[f"{n}_{k}"] for k in angles}) for n in ("Electron", "Muon")]
        leptons = ak.concatenate(kinds, axis=1)
        leptons = leptons[ak.argsort(leptons.pt, ascending=False)]
        jets = ak.zip({key: events[f"Jet_{key}"] for key in (*angles, "mass", "btag")})
        jets = jets[(jets.pt > 25) & (abs(jets.eta) < 2.5)]
        pairs = ak.unzip(ak.cartesian([jets, leptons], nested=True))
        jets = jets[ak.all(delta_r(*pairs) >= 0.4, axis=2)]
        jets = jets[ak.argsort(jets.pt, ascending=False)]
        passed = (ak.num(leptons) >= 1) & (ak.num(jets) >= 2)
        jets, lepton = jets[passed], leptons[passed][:, 0]
        ht = ak.sum(jets.pt, axis=1)
        columns = [
            ht, ak.sum(jets.btag, axis=1), mass(jets[:, 0], jets[:, 1]),
            ak.min(delta_r(jets, lepton), axis=1, mask_identity=False),
            jets[:, 0].pt / ht, jets[:, 1].eta, lepton.pt, events.genWeight[passed],
        ]  # fmt: skip
        parts.append(np.column_stack([ak.to_numpy(column) for column in columns]))
    return np.concatenate(parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_toys(path := Path(folder) / "events.root", arguments.events)
        (toml := path.with_name("analysis.toml")).write_text(ANALYSIS)
        calls = {
            "sigsift": lambda: sigsift.read(toml).drop(columns="sample").to_numpy(),
            "by hand": lambda: by_hand(path),
        }
        seconds, values = dict.fromkeys(calls, np.inf), {}
        for name, call in [*calls.items()] * arguments.rounds:
            start = time.process_time()
            values[name] = call()
            seconds[name] = min(seconds[name], time.process_time() - start)
    ours, theirs = values.values()
    # By hand the arithmetic is in float32, which moves a rare jet across a cut.
    np.testing.assert_allclose(ours.mean(0), theirs.mean(0), rtol=1e-4, atol=1e-4)
    print(", ".join(f"{name} {time:.2f} s" for name, time in seconds.items()))
    print(f"Ratio: {seconds['sigsift'] / seconds['by hand']:.2f}, on {len(ours):,} selected events")


if __name__ == "__main__":
    main()
