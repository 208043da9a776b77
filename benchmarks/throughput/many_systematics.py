"""`check` and `train` beside a script that reads each file once with uproot, by CPU time and memory.

python benchmarks/throughput/many_systematics.py [--events N] [--weights N] [--shifts N] [--keep FOLDER]

The events are toys with lists of jets, in 12 files of 4 samples. There are three regions. Each
systematic has two sides: either a factor on the weight, or a shift of a column. The script trains
two folds of XGBoost, and fills the score and every input for each region, sample and variation.
It draws nothing, and has no guards.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

HARDNESS = {"signal": 1.0, "soft": 0.0, "medium": 0.1, "hard": 0.2}  # of each sample's jets
FILES_OF_A_SAMPLE = 3
REGIONS = {"signal region": (0, 0.5), "near": (0.5, 0.75), "far": (0.75, 2)}  # in the isolation
SHIFTED_COLUMNS = ("Jet_pt", "Jet_pt", "MET_pt", "Jet_btag")
ANALYSIS = """
id = "event"
weight = "weight"
select = "count(jets) >= 2 && isolation < 0.5"
features = [
    "ht", "MET_pt", "count(jets)", "jets[0].pt", "jets[1].pt", "jets[0].eta", "jets[1].eta", "max(jets.btag)",
]
define.ht = "sum(jets.pt)"
regions.near = "count(jets) >= 2 && isolation >= 0.5 && isolation < 0.75"
regions.far = "count(jets) >= 2 && isolation >= 0.75"

[collections.jets]
pt = "Jet_pt"
eta = "Jet_eta"
phi = "Jet_phi"
fields.btag = "Jet_btag"
select = "pt > 25 && abs(eta) < 2.5"
"""


def shifts(count):
    """Return each shift's column and relative size, by its name."""
    return {
        f"shift{number}": (SHIFTED_COLUMNS[number % 4], 0.01 + 0.02 * (number + 1) / count)
        for number in range(count)
    }


def draw(rng, count, hardness, weights):
    sizes = 2 + rng.poisson(2 + hardness / 2, count)
    jets = {
        "pt": 20 + rng.exponential(45 + 18 * hardness, sizes.sum()),
        "eta": rng.normal(0, 1.5 - 0.2 * hardness, sizes.sum()),
        "phi": rng.uniform(-np.pi, np.pi, sizes.sum()),
        "btag": rng.beta(1 + 0.3 * hardness, 2, sizes.sum()),
    }
    flat = {
        "MET_pt": rng.exponential(50 + 15 * hardness, count),
        "isolation": rng.random(count),
        "weight": rng.normal(1, 0.1, count) * (200 / 75_000 if hardness == 1 else 0.1),
    }
    for number in range(weights):
        trend = 0.04 * np.sin(number) * np.minimum(flat["MET_pt"] / 100, 2)
        flat[f"factor{number}"] = 1 + 0.02 * np.cos(number) + trend + rng.normal(0, 0.005, count)
    branches = {name: np.float32(values) for name, values in flat.items()}
    return branches | {"Jet": ak.unflatten(ak.values_astype(ak.zip(jets), np.float32), sizes)}


def write_inputs(given):
    rng, count = np.random.default_rng(0), given.events // (FILES_OF_A_SAMPLE * len(HARDNESS))
    lines, first = [ANALYSIS, "[samples]"], 0
    for sample, hardness in HARDNESS.items():
        role = "signal" if sample == "signal" else "background"
        lines.append(f'{sample} = {{ files = "{sample}_*.root", role = "{role}" }}')
        for number in range(FILES_OF_A_SAMPLE):
            branches = draw(rng, count, hardness, given.weights)
            with uproot.recreate(f"{sample}_{number}.root") as file:
                file.mktree("Events", branches | {"event": np.arange(first, first + count)})
            first += count
    lines.append("[systematics]")
    for name in (f"factor{number}" for number in range(given.weights)):
        lines.append(f'{name} = {{ up.factor = "{name}", down.factor = "1 / {name}" }}')
    for name, (column, size) in shifts(given.shifts).items():
        lines.append(f'{name}.up.columns.{column} = "{column} * {1 + size}"')
        lines.append(f'{name}.down.columns.{column} = "{column} * {1 - size}"')
    Path("analysis.toml").write_text("\n".join(lines))


def features_by_hand(events, shifted=None, factor=1.0):
    def column(name):
        values = ak.values_astype(events[name], float)
        return values * factor if name == shifted else values

    jets = ak.zip({field: column(f"Jet_{field}") for field in ("pt", "eta", "btag")})
    jets = jets[(jets.pt > 25) & (abs(jets.eta) < 2.5)]
    jets = jets[ak.argsort(jets.pt, ascending=False)]
    leading = ak.pad_none(jets, 2)
    columns = [ak.sum(jets.pt, axis=1), column("MET_pt"), ak.num(jets)]
    columns += [leading[field][:, place] for field in ("pt", "eta") for place in (0, 1)]
    columns.append(ak.max(jets.btag, axis=1))
    return np.column_stack([ak.fill_none(own, np.nan).to_numpy() for own in columns]).astype("f")


def by_hand(given):
    import xgboost

    paths = [path for sample in HARDNESS for path in sorted(Path().glob(f"{sample}_*.root"))]
    parts = [uproot.open(p)["Events"].arrays(filter_name=lambda n: n != "Jet_phi") for p in paths]
    samples = np.repeat(np.arange(len(parts)) // FILES_OF_A_SAMPLE, [len(part) for part in parts])
    events = ak.concatenate(parts)
    del parts
    weights, isolation = events.weight.to_numpy().astype(float), events.isolation.to_numpy()
    folds, is_signal, nominal = events.event.to_numpy() % 2, samples == 0, features_by_hand(events)

    selected = (nominal[:, 2] >= 2) & (isolation < 0.5)
    totals = np.bincount(is_signal[selected], weights[selected])
    balanced = weights / totals[is_signal.astype(int)] * selected.sum() / 2
    settings = {"objective": "binary:logistic", "max_depth": 6, "learning_rate": 0.1, "nthread": 1}
    models = []
    for rows in (selected & (folds != fold) for fold in (0, 1)):
        data = xgboost.QuantileDMatrix(
            nominal[rows], is_signal[rows], weight=balanced[rows], nthread=1
        )
        models.append(xgboost.train(settings, data, 120))
    ranges = [(0, 1), *np.nanpercentile(nominal[selected], [0.5, 99.5], axis=0).T]
    histograms, yields = [], {}

    def fill(features, variations):
        has_jets, scores = features[:, 2] >= 2, np.zeros(len(features), np.float32)
        for fold, model in enumerate(models):
            rows = has_jets & (folds == fold)
            scores[rows] = model.inplace_predict(features[rows])
        for region, (low, high) in REGIONS.items():
            in_region = has_jets & (isolation >= low) & (isolation < high)
            for number, sample in enumerate(HARDNESS):
                rows = np.flatnonzero(in_region & (samples == number))
                columns = [scores[rows], *features[rows].T]
                for name, varied in variations.items():
                    chosen = varied[rows]
                    yields[f"{region}/{sample}/{name}"] = chosen.sum()
                    for values, ends in zip(columns, ranges, strict=True):
                        histograms.append(np.histogram(values, 30, tuple(ends), weights=chosen)[0])

    variations = {"nominal": weights}
    for name in (f"factor{number}" for number in range(given.weights)):
        variations[f"{name} up"] = weights * events[name].to_numpy()
        variations[f"{name} down"] = weights / events[name].to_numpy()
    fill(nominal, variations)
    for name, (column, size) in shifts(given.shifts).items():
        for side, factor in (("up", 1 + size), ("down", 1 - size)):
            fill(features_by_hand(events, column, factor), {f"{name} {side}": weights})
    np.save("histograms.npy", histograms)
    Path("yields.json").write_text(json.dumps(yields))


def measure(title, *arguments, beside=None):
    """Run Python with these arguments, and return its CPU seconds."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *arguments], **quiet) as child:
        _, child.returncode, used = os.wait4(child.pid, 0)
    if child.returncode:
        raise SystemExit(f"{title} failed.")
    seconds = used.ru_utime + used.ru_stime
    ratio = f", {seconds / beside:.2f} times the script's" if beside else ""
    print(f"{title}: {seconds:.1f} CPU s{ratio}; {used.ru_maxrss / 1024:.0f} MB", flush=True)
    return seconds


def megabytes(paths):
    return sum(path.stat().st_size for path in paths if path.is_file()) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=300_000)
    parser.add_argument("--weights", type=int, default=20, help="systematics that are a factor")
    parser.add_argument("--shifts", type=int, default=4, help="systematics that shift a column")
    parser.add_argument("--keep", type=Path, help="a new folder for the inputs and the run")
    parser.add_argument("--step", choices=["write", "script"], help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.step:  # in a process of its own, whose memory counts for no other
        (write_inputs if given.step == "write" else by_hand)(given)
        return
    itself = str(Path(__file__).resolve()), *sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        (folder := given.keep or Path(scratch)).mkdir(exist_ok=True)
        os.chdir(folder)
        subprocess.run([sys.executable, *itself, "--step=write"], check=True)
        script = measure("The script", *itself, "--step=script")
        measure("check", "-m", "sigsift", "check", "analysis.toml", "--jobs=1", beside=script)
        options = "-o", "run", "--model=xgboost", "--folds=2", "--jobs=1"
        measure("train", "-m", "sigsift", "train", "analysis.toml", *options, beside=script)
        expected = json.loads(Path("yields.json").read_text())
        for sample, row in json.loads(Path("run/metrics.json").read_text())["samples"].items():
            assert np.isclose(row["yield"], expected[f"signal region/{sample}/nominal"], rtol=1e-9)
        run, inputs = megabytes(Path("run").rglob("*")), megabytes(Path().glob("*.root"))
        print(f"The run takes {run:.0f} MB, and its inputs {inputs:.0f} MB.")


if __name__ == "__main__":
    main()
