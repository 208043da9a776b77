"""Small analyses that need no classifier: a peak in `m` over two backgrounds, in Parquet files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sigsift

EDGES = "edges = [0, 2, 4, 6, 10]"
FIT = f'[fit]\nvariable = "m"\n{EDGES}\nmethod = "asymptotic"\n'
SELECTIONS = 'id = "event"\nweight = "w"\nselect = "met > 1"\nregions.control = "met <= 1"\n'
YIELDS = {"higgs": 60.0, "top": 900.0, "zjets": 500.0}
ERAS = {"2016": 1.0, "2018": 2.0}


def events(process, count, seed, total=None):
    """`total` is the yield; without one, these are collision data."""
    rng = np.random.default_rng([seed, *map(ord, process)])
    shapes = {"higgs": rng.normal(5, 0.8, count), "top": rng.exponential(4, count)}
    frame = pd.DataFrame(
        {
            "event": rng.permutation(count) + 10**6 * seed,
            "m": shapes.get(process, rng.uniform(0, 10, count)),
            "met": rng.exponential(8 if process == "higgs" else 1.5, count),
            "flavour": rng.choice([11, 13], count),
            "iso": rng.exponential(0.5 if process == "zjets" else 0.08, count),
        }
    )
    return frame if total is None else frame.assign(w=total / count)


def write_samples(folder=".", seed=1, scale=1.0, count=4000, **columns):
    """Write a file for each process, and collision data that hold the signal too."""
    Path(folder).mkdir(exist_ok=True)
    rng, drawn = np.random.default_rng(seed), []
    for number, (process, total) in enumerate(YIELDS.items()):
        frame = events(process, count, seed, scale * total)
        frame.assign(**columns).to_parquet(f"{folder}/{process}.parquet")
        drawn.append(events(process, rng.poisson(scale * total), 100 * seed + number))
    pd.concat(drawn).to_parquet(f"{folder}/data.parquet")


def samples(folder=".", **more):
    roles = {"higgs": "signal", "top": "background", "zjets": "background", "data": "data"}
    return "".join(
        f'[samples.{name}]\nrole = "{role}"\nfiles = "{folder}/{name}.parquet"\n{more.get(name, "")}\n'
        for name, role in roles.items()
    )


def analysis(*parts, name="analysis.toml"):
    Path(name).write_text("\n".join(parts))
    return name


def fitted(*parts, **options):
    """Return the one hypothesis's results."""
    result = sigsift.fit(analysis(*parts), jobs=1, progress=False, **options)
    return result.metrics.fit["signal"]


def assert_same_results(one, other, rel=1e-4):
    for key in ("significance", "limit", "mu_error"):
        assert one[key] == pytest.approx(other[key], rel=rel)
    assert (one["observed"] is None) == (other["observed"] is None)
    for key in ("mu", "significance", "limit") if one["observed"] else ():
        assert one["observed"][key] == pytest.approx(other["observed"][key], rel=10 * rel)


def parameters(results, prefix="alpha_"):
    return sorted(name for name in results["impacts"] if name.startswith(prefix))
