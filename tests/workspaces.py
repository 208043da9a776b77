"""Workspaces for the tests of the fit, and pyhf's view of them."""

import warnings
from contextlib import contextmanager

import numpy as np
import pyhf


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def normsys(name, up, down):
    return modifier(name, "normsys", {"hi": float(up), "lo": float(down)})


def histosys(name, up, down):
    return modifier(name, "histosys", {"hi_data": floats(up), "lo_data": floats(down)})


def varied(sample, name):
    """A sample's yields at the up and at the down of one parameter."""
    data = {item["type"]: item["data"] for item in sample["modifiers"] if item["name"] == name}
    factors = data.get("normsys", {"hi": 1, "lo": 1})
    shapes = data.get("histosys", {"hi_data": sample["data"], "lo_data": sample["data"]})
    return np.array([factors[side] * np.array(shapes[f"{side}_data"]) for side in ("hi", "lo")])


def floats(values):
    return np.asarray(values, float).tolist()


def sample(name, yields, *modifiers):
    return {"name": name, "data": floats(yields), "modifiers": list(modifiers)}


def workspace(channels, observations, parameters=()):
    """Both are by channel: its samples, and its counts."""
    config = {"poi": "mu", "parameters": list(parameters)}
    return {
        "version": "1.0.0",
        "channels": [{"name": name, "samples": samples} for name, samples in channels.items()],
        "observations": [{"name": name, "data": floats(n)} for name, n in observations.items()],
        "measurements": [{"name": "test", "config": config}],
    }


def counting(signal, background, counts, *modifiers):
    """One channel, with the modifiers on its one background."""
    samples = [
        sample("signal", signal, modifier("mu", "normfactor")),
        sample("background", background, *modifiers),
    ]
    return workspace({"channel": samples}, {"channel": counts})


def random_workspace(seed, events=30.0):
    """Every kind of modifier, variations on one side or both, fixed parameters and tight bounds."""
    rng, channels, observations = np.random.default_rng(seed), {}, {}
    bins = rng.integers(1, 5)
    for channel in ["b_first", "a_second", "c_third"][: rng.integers(2, 4)]:
        samples = []
        for name in ("signal", "top", "fakes"):
            yields = events * rng.uniform(0.2, 1, bins) * (0.3 if name == "signal" else 1)
            modifiers = [modifier("lumi", "lumi")] if name != "fakes" else []
            for systematic in ("jes", "pdf", "shower", "btag"):
                if rng.random() < 0.5:
                    modifiers.append(normsys(systematic, *rng.lognormal(0, 0.2, 2)))
                if rng.random() < 0.5:
                    modifiers.append(
                        histosys(systematic, *yields * rng.lognormal(0, 0.2, (2, bins)))
                    )
            errors = floats(yields * rng.uniform(0, 0.3, bins) * (rng.random(bins) < 0.8))
            if name == "fakes":
                modifiers.append(modifier(f"fakes_{channel}", "shapesys", errors))
                modifiers += [modifier("shape", "shapefactor")] * (seed % 3 == 0)
            else:
                owner = "all" if seed % 5 == 0 else channel
                modifiers.append(modifier(f"staterror_{owner}", "staterror", errors))
                modifiers.append(modifier("mu" if name == "signal" else "norm", "normfactor"))
            samples.append(sample(name, yields, *modifiers))
        channels[channel] = samples
        expected = np.sum([item["data"] for item in samples], axis=0)
        observations[channel] = rng.poisson(expected * rng.lognormal(0, 0.2, bins))
    parameters = [
        {
            "name": "lumi",
            "auxdata": [1.02],
            "sigmas": [0.03],
            "inits": [1.0],
            "bounds": [[0.8, 1.2]],
        },
        {"name": "norm", "bounds": [[0.7, 1.2]], "fixed": seed % 2 == 0},
        {"name": "pdf", "inits": [0.4], "fixed": seed % 4 == 1},
        {"name": "btag", "bounds": [[-0.5, 2.0]], "auxdata": [0.3]},
    ]
    return workspace(channels, observations, parameters)


@contextmanager
def quietly():
    """pyhf warns of its own dependencies and of trial steps, and its optimiser may be swapped."""
    backend = pyhf.get_backend()
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            yield
        finally:
            pyhf.set_backend(*backend)


class Oracle:
    """pyhf's model of a workspace. Its methods take and give parameters in the order of `names`."""

    def __init__(self, document, names):
        space = pyhf.Workspace(document)
        self.model = space.model()
        self.data = space.data(self.model)
        self.order = [names.index(name) for name in self.model.config.par_names]

    def nll(self, values):
        return -float(self.model.logpdf(values[self.order], self.data)[0])

    def lowest_nll(self, starts, strength=None):
        """The best of pyhf's fits from these starts in which no yield is negative."""
        config, found = self.model.config, [np.inf]
        fixed = list(config.suggested_fixed())
        fixed[config.poi_index] = strength is not None
        for start in starts:
            start = np.clip(start[self.order], *np.transpose(config.suggested_bounds()))
            start[config.poi_index] = start[config.poi_index] if strength is None else strength
            try:
                values = pyhf.infer.mle.fit(self.data, self.model, list(start), fixed_params=fixed)
            except pyhf.exceptions.FailedMinimization:
                continue
            if (self.model.expected_actualdata(values) >= 0).all():
                found.append(-float(self.model.logpdf(values, self.data)[0]))
        return np.nanmin(found)
