"""A parametrised run beside a dedicated one at each mass, by AUC and by time.

python benchmarks/classifiers/search_scan.py FOLDER zprime|dark-matter MODEL [--dedicated MASS ...] [--folds N]
"""

import argparse
import tempfile
import time
from pathlib import Path

import search_events

import sigsift

MASSES = {
    "zprime": (500, 600, 750, 1000, 1250, 1500),
    "dark-matter": (10, 100, 200, 300, 400, 500, 600, 700, 800, 2000),
}
UNSEEN = {"zprime": (600, 1250), "dark-matter": ()}


def analysis(path, folder, kind, keys):
    """`keys` holds further ones for each mass that takes part."""
    if kind == "zprime":
        signals = {f"zprime_{mass}": own for mass, own in keys.items()}
        return search_events.analysis(path, folder / "search", signals, "nb >= 1")
    text = 'weight = "totalWeight"\n'
    samples = {f"DM_{mass}": f'role = "signal"\n{own}' for mass, own in keys.items()}
    samples |= dict.fromkeys(("ZZ", "WZ", "Z+jets", "Non-resonant_ll"), 'role = "background"')
    for name, own in samples.items():
        text += f'[samples."{name}"]\nfiles = "{folder / kind / name}.csv.gz"\n{own}\n'
    path.write_text(text)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("kind", choices=MASSES)
    parser.add_argument("model")
    parser.add_argument("--dedicated", type=int, nargs="*")
    parser.add_argument("--folds", type=int, default=5)
    given = parser.parse_args()

    def train(keys):
        with tempfile.TemporaryDirectory() as scratch:
            path, start = (
                analysis(Path(scratch, "a.toml"), given.folder, given.kind, keys),
                time.perf_counter(),
            )
            run = sigsift.train(
                path, f"{scratch}/run", model=given.model, folds=given.folds, progress=False
            )
            return run.metrics, time.perf_counter() - start

    scan, seconds = train(
        {
            mass: f"parameters = {{ mass = {mass} }}\ntrain = {str(mass not in UNSEEN[given.kind]).lower()}"
            for mass in MASSES[given.kind]
        }
    )
    print(f"The scan took {seconds:.0f} s.", scan.scan["interpolation"])
    print("| Mass | Parametrised | Dedicated | Gain | Seconds, dedicated |")
    for row in scan.scan["hypotheses"].values():
        mass, cells = round(row["parameters"]["mass"]), " | |"
        if given.dedicated is None or mass in given.dedicated:
            own, seconds = train({mass: ""})
            cells = f"{own.auc:.4f} | {row['auc'] - own.auc:+.4f} | {seconds:.0f}"
        print(f"| {mass} | {row['auc']:.4f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
