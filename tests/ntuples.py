"""Small ROOT files and analyses, and ways to read them without training."""

import awkward as ak
import numpy as np
import uproot

from sigsift.analysis.schema import Analysis
from sigsift.analysis.toml_file import read_analysis
from sigsift.reading.completion import completed
from sigsift.reading.opening import open_inputs
from sigsift.reading.source import Source
from sigsift.scoring.labelled import read_events

QUICK = {"model": "xgboost", "parameters": {"n_estimators": 8, "max_depth": 3}, "folds": 2}
QUICK |= {"jobs": 1, "resamples": 100, "progress": False}
FIRST_EVENT = 2**60 + 1  # float64 can't tell its neighbours apart

ANALYSIS = """
weight = "genWeight"
id = ["run", "event"]
select = "met > 10"
luminosity = 1000
features = ["met", "Jet_pt[0]", "Sum$(Jet_pt)"]

[samples.higgs]
files = "higgs.root"
role = "signal"
cross_section = 0.1
sum_of_weights = "Runs:genEventSumw"

[samples.top]
files = "top_*.root"
role = "background"
cross_section = 5
sum_of_weights = "Runs:genEventSumw"

[samples.data]
files = "data.root"
role = "data"
"""


def branches(count, seed=0, scale=30.0, first=FIRST_EVENT, simulated=True):
    """A tenth of the weights are negative, and some events have no jet."""
    rng = np.random.default_rng(seed)
    jets = rng.poisson(1.5, count)
    columns = {
        "run": np.ones(count, np.uint32),
        "event": np.arange(first, first + count, dtype=np.uint64),
        "met": rng.exponential(scale, count).astype(np.float32),
        "Jet_pt": ak.unflatten(20 + rng.exponential(scale, jets.sum()).astype(np.float32), jets),
    }
    truth = {"genWeight": rng.choice([2.0, -2.0], count, p=[0.9, 0.1]), "GenMET": columns["met"]}
    return columns | truth if simulated else columns


def write(path, columns, kind="TTree", name="Events", step=500, sums=()):
    """In baskets or clusters of `step` events. `sums` are the weights' sums before a skim."""
    count = len(next(iter(columns.values())))
    parts = [{k: v[at : at + step] for k, v in columns.items()} for at in range(0, count, step)]
    with uproot.recreate(path) as file:
        make = file.mktree if kind == "TTree" else file.mkrntuple
        types = {key: ak.type(values).content for key, values in columns.items()}
        tree = make(name, types)
        for part in parts:
            tree.extend(part)
        if sums:
            file.mktree("Runs", {"genEventSumw": float}).extend({"genEventSumw": np.array(sums)})
            file["cutflow"] = np.array([sum(sums), count]), np.arange(3.0)
    return path


def write_samples(folder, count=600):
    """The files of ANALYSIS, and their branches by stem. Ids repeat across the samples."""
    files = {
        "higgs": branches(count, 1, scale=60),
        "top_1": branches(count, 2),
        "top_2": branches(count, 3, first=FIRST_EVENT + count),
        "data": branches(count, 4, simulated=False),
    }
    for stem, columns in files.items():
        kind = "RNTuple" if stem == "top_2" else "TTree"
        write(folder / f"{stem}.root", columns, kind, sums=(1500.0, 500.0))
    (folder / "analysis.toml").write_text(ANALYSIS)
    return files


def source_of(analysis):
    """From an analysis.toml, or from its values."""
    is_file = not isinstance(analysis, dict)
    analysis = read_analysis(analysis)[0] if is_file else Analysis.checked(analysis, "The test")
    return completed(Source(analysis, open_inputs(analysis))).scaled()


def read(analysis):
    return read_events(source_of(analysis), keyed=True)
