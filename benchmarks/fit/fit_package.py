"""All results and figures of a fit with 200 nuisances, beside cabinetry's fit, ranking and scan.

    python benchmarks/fit/fit_package.py [--held-fits 2]

cabinetry's ranking is four fits for each nuisance, and its scan eleven more, which takes hours.
So a few of those fits are timed, and multiplied. All times are CPU seconds on one core.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import cabinetry
import numpy as np
from threadpoolctl import threadpool_limits

import sigsift

NUISANCES, CHANNELS, BINS, SCAN_STEPS = 200, 6, 10, 11


def workspace(rng):
    """Return a model in which every nuisance changes the yield and the slope of one background."""
    channels, observations, along = [], [], np.linspace(-1, 1, BINS)
    for number in range(CHANNELS):
        strength = {"name": "mu", "type": "normfactor", "data": None}
        signal = 10 * np.exp(1.5 * along) * rng.uniform(0.2, 1)
        samples = [{"name": "signal", "data": signal.tolist(), "modifiers": [strength]}]
        for process in range(4):
            yields, modifiers = 300 * np.exp(-rng.uniform(0.5, 2) * along), []
            for nuisance in range(process, NUISANCES, 4):
                size, slope = rng.normal(0, 0.01, 2)
                up, down = ((yields * (1 + sign * slope * along)).tolist() for sign in (1, -1))
                kinds = {
                    "normsys": {"hi": 1 + size, "lo": 1 - size},
                    "histosys": {"hi_data": up, "lo_data": down},
                }
                modifiers += [
                    {"name": f"n{nuisance}", "type": k, "data": d} for k, d in kinds.items()
                ]
            samples.append({"name": f"b{process}", "data": yields.tolist(), "modifiers": modifiers})
        counts = rng.poisson(np.sum([sample["data"] for sample in samples], axis=0))
        channels.append({"name": f"channel {number}", "samples": samples})
        observations.append({"name": f"channel {number}", "data": counts.tolist()})
    measurements = [{"name": "fit", "config": {"poi": "mu", "parameters": []}}]
    parts = {"channels": channels, "observations": observations, "measurements": measurements}
    return {"version": "1.0.0", **parts}


def timed(compute):
    start = time.process_time()
    result = compute()
    return time.process_time() - start, result


def cabinetry_seconds(document, held_fits):
    model, data = cabinetry.model_utils.model_and_data(document)
    first, best = timed(lambda: cabinetry.fit.fit(model, data))
    each = []
    for place in range(held_fits):
        start, fixed = model.config.suggested_init(), model.config.suggested_fixed()
        start[place], fixed[place] = best.bestfit[place] + best.uncertainty[place], True
        seconds, _ = timed(
            lambda s=start, f=fixed: cabinetry.fit.fit(model, data, init_pars=s, fix_pars=f)
        )
        each.append(seconds)
    print(f"cabinetry: {first:.0f} s for the fit, and {np.mean(each):.0f} s for each further one")
    return first + (4 * NUISANCES + SCAN_STEPS) * np.mean(each)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-fits", type=int, default=2)
    held_fits, document = parser.parse_args().held_fits, workspace(np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        whole, result = timed(lambda: sigsift.fit(document, Path(scratch, "fit"), jobs=1))
        drawing, _ = timed(result.report)
        print(f"sigsift: {whole:.1f} s for everything, of which the report takes {drawing:.1f} s")
        with warnings.catch_warnings(action="ignore"):
            theirs = cabinetry_seconds(document, held_fits)
    print(
        f"cabinetry's fit, ranking and scan: about {theirs:,.0f} s. The ratio is {whole / theirs:.2g}"
    )


if __name__ == "__main__":
    main()
