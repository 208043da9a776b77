"""Two-feature toys in ROOT files, with an analysis.toml, for tests of what goes wrong around them."""

from pathlib import Path

import ntuples
import numpy as np
import toy_analysis
import uproot


def toy(count, shift, seed=0, first=0, **more):
    rng = np.random.default_rng([seed, count, int(100 * shift)])
    columns = {"event": np.arange(first, first + count)}
    columns |= {"a": rng.normal(shift, 1, count), "b": rng.normal(shift, 1, count)}
    return columns | {"weight": np.full(count, 0.1 if shift else 1.0)} | more


def write(**files):
    for stem, columns in files.items():
        ntuples.write(f"{stem}.root", columns, step=100_000)


def write_trees(path, **trees):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("w+b") as raw, uproot.recreate(raw) as file:
        for name, columns in trees.items():
            file.mktree(name, columns)


def describe(
    top='id = "event"', signal="", background='files = "bkg*.root"', more="", name="analysis.toml"
):
    """Write the file, in the working folder."""
    features = "" if "features" in top else 'features = ["a", "b"]'
    signal = signal if "files" in signal else f'files = "sig.root"\n{signal}'
    Path(name).write_text(
        f'weight = "weight"\n{features}\n{top}\n[samples.s]\nrole = "signal"\n{signal}\n'
        f'[samples.b]\nrole = "background"\n{background}\n{more}\n'
    )
    return name


def train(output="run", data="analysis.toml", **options):
    return toy_analysis.train(data, output, **options)


def warned(run, text):
    return any(text in warning for warning in run.metrics.warnings)
