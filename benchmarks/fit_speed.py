"""The expected limit and its bands, against pyhf's own `upper_limit`. The target is a fifth.

The toy workspace has 3 channels of 10 bins, and 20 nuisances beside the simulation's statistics.
"""

import time

import numpy as np
import pyhf

from sigsift.inference import limits, workspace
from sigsift.inference.likelihood import Likelihood, in_numpy

CHANNELS, BINS, NUISANCES = 3, 10, 20


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def channel(name, rng):
    x = np.linspace(0, 1, BINS)
    signal = {
        "name": "signal",
        "data": list(1 + 8 * x),
        "modifiers": [modifier("mu", "normfactor")],
    }
    samples = []
    for number, nominal in enumerate([900 * np.exp(-4 * x), 300 * np.exp(-2 * x)]):
        modifiers = [modifier(f"staterror_{name}", "staterror", list(0.3 * np.sqrt(nominal)))]
        for nuisance in range(NUISANCES):
            shift = nominal * np.polyval(rng.normal(0, 0.02, 3), x)
            sides = {"hi_data": list(nominal + shift), "lo_data": list(nominal - shift)}
            modifiers.append(modifier(f"alpha_{nuisance}", "histosys", sides))
        samples.append({"name": f"b{number}", "data": list(nominal), "modifiers": modifiers})
    observed = list(np.sum([sample["data"] for sample in samples], 0))
    return {"name": name, "samples": [signal, *samples]}, {"name": name, "data": observed}


def ours(document):
    return limits.expected_limits(Likelihood(document))


def theirs(document):
    own = pyhf.Workspace(document)
    model = own.model()
    return pyhf.infer.intervals.upper_limits.upper_limit(own.data(model), model)[1]


def main():
    rng, seconds = np.random.default_rng(0), {}
    document = workspace.workspace([channel(f"c{number}", rng) for number in range(CHANNELS)])
    for name, compute in {"sigsift": ours, "pyhf": theirs}.items():
        start = time.process_time()
        with in_numpy():
            band = np.array(compute(document), float)
        seconds[name] = time.process_time() - start
        print(f"{name:8} {seconds[name]:7.2f} s of CPU: {band.round(4)}")
    print(f"sigsift takes {seconds['sigsift'] / seconds['pyhf']:.4f} of pyhf's time")


if __name__ == "__main__":
    main()
