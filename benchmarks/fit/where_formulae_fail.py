"""How far the asymptotic formulae are from toys, against the number of effective events.

    python benchmarks/fit/where_formulae_fail.py [--models 200] [--toys 10000]

Each random model has 1 to 8 bins, and either no nuisance or an uncertain background. Its signal
is scaled to an expected significance of about 2.5.
"""

import argparse
from itertools import pairwise

import joblib
import numpy as np
from false_discoveries import pooled_model

from sigsift.inference import asymptotics, toys
from sigsift.inference.ensembles import Toys
from sigsift.inference.method import fewest_events
from sigsift.inference.model import Data
from sigsift.inference.profile import Profile

EDGES = [0, 3, 6, 10, 15, 25, 40, 60, 100, np.inf]


def random_model(rng, has_nuisances):
    bins = rng.choice([1, 1, 2, 4, 8])
    background = np.exp(rng.uniform(np.log(0.3), np.log(150))) * np.geomspace(1, 3 * bins, bins)
    signal = np.sqrt(background) * rng.uniform(0.3, 1) ** np.arange(bins)
    modifiers = []
    if has_nuisances:
        size, errors = 1 + rng.uniform(0.02, 0.3), background * rng.uniform(0.02, 0.3)
        modifiers = [
            {"name": "rate", "type": "normsys", "data": {"hi": size, "lo": 1 / size}},
            {"name": "statistics", "type": "shapesys", "data": list(errors)},
        ]
    for _ in range(3):
        model = pooled_model({"channel": (signal, background, modifiers)})
        signal = signal * 2.5 / asymptotics.significance(Profile.of_asimov(model, model.nominal))
    return model


def compared(seed, count):
    """Return rows of whether a model has nuisances, its effective events, a result, and its error."""
    rng, settings, has_nuisances = np.random.default_rng(seed), Toys(count, seed), seed % 3 > 0
    model = random_model(rng, has_nuisances)
    background = Profile.of_asimov(model, model.with_strength(0))
    signal = Profile.of_asimov(model, model.nominal)
    counts = rng.poisson(background.data.counts).astype(float)
    observed = Profile.of_data(model, Data(counts, model.observed.auxiliary))
    fitted = Profile.of_asimov(model, observed.background())
    band, formula_band = (
        toys.limits(background, background, settings).values[1:],
        asymptotics.expected_limits(background),
    )
    results = {
        "median limit": (background, formula_band[2], band[2]),
        "significance": (
            background,
            asymptotics.significance(signal),
            toys.significance(signal, settings, True).values[0],
        ),
        "observed limit": (
            observed,
            asymptotics.observed_limit(observed, fitted),
            toys.limits(observed, fitted, settings).values[0],
        ),
        "-2σ edge": (background, formula_band[0], band[0]),
        "+2σ edge": (background, formula_band[4], band[4]),
    }
    return [
        (has_nuisances, fewest_events(profile), name, formula / right - 1)
        for name, (profile, formula, right) in results.items()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=200)
    parser.add_argument("--toys", type=int, default=10_000)
    options = parser.parse_args()
    task = joblib.delayed(compared)
    found = joblib.Parallel(-1)(task(seed, options.toys) for seed in range(options.models))
    has_nuisances, events, names, errors = map(np.array, zip(*sum(found, []), strict=True))
    kinds = list(dict.fromkeys(names))
    print("The formulae's error in percent: its root mean square, and the largest.")
    print(f"| Nuisances | Effective events | Models | {' | '.join(kinds)} |")
    for wanted in (True, False):
        for low, high in pairwise(EDGES):
            rows = (has_nuisances == wanted) & (low <= events) & (events < high)
            by_kind = [100 * np.abs(errors[rows & (names == kind)]) for kind in kinds]
            cells = [
                f"{np.sqrt(np.mean(sizes**2)):.1f}, {sizes.max():.1f}" if len(sizes) else ""
                for sizes in by_kind
            ]
            print(
                f"| {'yes' if wanted else 'no'} | {low} to {high} | {len(by_kind[0])} | {' | '.join(cells)} |"
            )


if __name__ == "__main__":
    main()
