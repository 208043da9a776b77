"""Do the fit's probabilities mean what they say, in toy worlds with a known truth?

    python benchmarks/fit/false_discoveries.py [--simulations 200] [--trials 10] [WORLD...]

Each world is simulated afresh many times, and binned and modelled with default settings. Each
model is then fitted to pseudo-data from the truth, with the nuisances drawn from their priors:
to the background alone, and to the background with a signal at the world's expected limit.
"""

import argparse
from dataclasses import dataclass

import joblib
import numpy as np
from scipy import special
from toy_worlds import WORLDS

from sigsift.assessment.binned import Binned
from sigsift.histograms.smoothing import noise_of, normal_quantiles
from sigsift.inference import asymptotics, toys
from sigsift.inference.ensembles import Toys, simulate
from sigsift.inference.fitter import Fitter
from sigsift.inference.method import needs_toys
from sigsift.inference.model import Data, Model
from sigsift.inference.profile import Profile

TOYS = 600  # for one test, where the default method takes toys


@dataclass(frozen=True)
class Rates:
    """Shares of the trials, and mean expected significances."""

    over_2_sigma: float
    over_3_sigma: float
    interval_covers: float
    limit_covers: float
    by_toys: float
    expected: float
    held_out: float
    fresh: float
    prototype: float
    exact: float


def tests(model, counts, strength, seed):
    """Return whether the first counts are over 2σ and 3σ, and whether the second's results cover.

    Where the default method is toys, they decide every test that the formulae leave in any doubt.
    """
    settings, tested = Toys(TOYS, seed), np.array([strength])
    background, signal = (
        Profile.of_data(model, Data(drawn, model.observed.auxiliary)) for drawn in counts
    )
    by_toys, significance = needs_toys(background), asymptotics.significance(background)
    if by_toys and significance > 1:
        [significance] = toys.significance(background, settings).values

    is_inside = signal.t(strength) <= 1
    asimov = Profile.of_asimov(model, signal.background())
    log_cls = asymptotics.log_cls(signal, asimov, strength)
    if 0.25 < signal.t(strength) < 4 and needs_toys(signal):
        ensemble = simulate(signal, "t", tested, [signal.at(strength).values], settings)
        p_value = np.exp(ensemble.log_p_values(0, 0, ensemble.observed)[0])
        is_inside = p_value >= toys.OUTSIDE_INTERVAL
    if log_cls < np.log(0.25) and needs_toys(signal):
        log_cls = toys.log_cls(toys.limit_ensemble(signal, asimov, tested, settings))[0, 0]
    is_allowed = log_cls >= np.log(asymptotics.LEVEL)
    return significance > 2, significance > 3, is_inside, is_allowed, by_toys


def pooled_model(channels):
    """Return a model with one background, from each channel's signal, background and modifiers."""
    strength = [{"name": "mu", "type": "normfactor", "data": None}]
    specifications = [
        {
            "name": name,
            "samples": [
                {"name": "signal", "data": list(signal), "modifiers": strength},
                {"name": "background", "data": list(background), "modifiers": modifiers},
            ],
        }
        for name, (signal, background, modifiers) in channels.items()
    ]
    return Model(
        {
            "channels": specifications,
            "observations": [
                {"name": name, "data": list(parts[1])} for name, parts in channels.items()
            ],
            "measurements": [{"config": {"poi": "mu", "parameters": []}}],
        }
    )


def shape(name, up, down):
    return {"name": name, "type": "histosys", "data": {"hi_data": list(up), "lo_data": list(down)}}


def floating(binned):
    modelling = binned.channels.modelling
    kind = "shapefactor" if modelling.floating_by_bin else "normfactor"
    return [{"name": "norm", "type": kind, "data": None}] * bool(modelling.floating)


def exact_model(binned, true_yields, systematics):
    """Return the model in the same bins that endless simulation would give."""
    channels, count = {}, len(systematics)
    for name, bins in binned.bins.items():
        background, signal = true_yields(name, bins.edges, np.zeros(count))
        modifiers = [
            shape(title, *(true_yields(name, bins.edges, side * unit)[0] for side in (1, -1)))
            for title, unit in zip(systematics, np.eye(count), strict=True)
        ]
        channels[name] = signal, background, modifiers + floating(binned)
    return pooled_model(channels)


def prototype_model(binned):
    """Return the model of simpler, more cautious rules, in the same bins.

    One Poisson constraint for each bin holds Σw², an unseen event of each sample, and the whole
    variance of each variation. A variation is a plain parabola, whose errors are nuisances too.
    """
    processes, channels = binned.channels.processes, {}
    weights = binned.builder.modelling.expected_factors(processes.groups) * ~processes.is_signal
    for name, channel in binned.builder.histograms.channels.items():
        background, variance = weights @ channel.sums, weights**2 @ channel.variances
        design = np.vander(normal_quantiles(background), min(3, len(background)))
        modifiers = floating(binned)
        for (title, _), varied in channel.variations.items():
            noise = weights**2 @ noise_of(channel, varied)
            weighted = design.T * background**2 / noise
            covariance = np.linalg.inv(weighted @ design)
            ratio = (
                1 + design @ covariance @ weighted @ (weights @ varied.change / background)
            ).clip(0.2)
            modifiers.append(shape(title, background * ratio, background / ratio))
            for rank, error in enumerate((design @ np.linalg.cholesky(covariance)).T):
                modifiers.append(
                    shape(
                        f"{title} {name} {rank}", background * (1 + error), background * (1 - error)
                    )
                )
            variance = variance + noise
        modifiers.append({"name": name, "type": "shapesys", "data": list(np.sqrt(variance))})
        channels[name] = processes.is_signal @ channel.sums, background, modifiers
    return pooled_model(channels)


def asimov_significance(model, truth=None):
    return asymptotics.significance(
        Profile.of_asimov(model, model.nominal if truth is None else truth)
    )


def expected_significance(binned, held_out=False):
    expectation = binned.expectation(Fitter(), held_out)
    return asimov_significance(expectation.model, expectation.truth)


def expected_limit(name, seed):
    expectation = Binned.of(WORLDS[name].simulate(seed)[0]).expectation(Fitter())
    fitter = Fitter(toys=Toys(TOYS))
    return fitter.expected(expectation.model, expectation.truth, with_impacts=False).limit


def one_simulation(name, seed, trials, strength):
    """Return the outcomes of the trials, and the expected significances that `Rates` lists."""
    world, rng = WORLDS[name], np.random.default_rng([1, seed])
    channels, true_yields = world.simulate(seed)
    binned = Binned.of(channels)
    model, outcomes = binned.expectation(Fitter()).model, []
    for trial in range(trials):
        counts = []
        for injected in (0, strength):
            alphas = rng.normal(size=len(world.systematics))
            by_channel = [
                true_yields(channel, binned.bins[channel].edges, alphas)
                for channel in model.channels
            ]
            background, signal = np.hstack(by_channel)
            counts.append(rng.poisson(background + injected * signal).astype(float))
        outcomes.append(tests(model, counts, strength, seed * trials + trial))

    # Only a world with a known score has fresh events that the same edges apply to.
    fresh = np.nan
    if hasattr(world, "true_yields"):
        fresh = expected_significance(Binned.of(world.simulate(10**6 + seed)[0], binned.bins))
    significances = [
        expected_significance(binned),
        expected_significance(binned, held_out=True),
        fresh,
        asimov_significance(prototype_model(binned)),
        asimov_significance(exact_model(binned, true_yields, world.systematics)),
    ]
    return [*np.mean(outcomes, axis=0), *significances]


def rates(name, simulations, trials, jobs=1):
    """Return the `Rates` of one world."""
    parallel = joblib.Parallel(jobs)
    limits = parallel(joblib.delayed(expected_limit)(name, 10**7 + seed) for seed in range(9))
    task = joblib.delayed(one_simulation)
    rows = parallel(task(name, seed, trials, np.median(limits)) for seed in range(simulations))
    return Rates(*np.mean(rows, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=list(WORLDS))
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    print(f"A correct fit: {special.ndtr(-2):.1%}, {special.ndtr(-3):.2%}, 68.3%, at least 95%.")
    print(
        "| World | Over 2σ | Over 3σ | 68% covers | 95% covers | Toys "
        "| Expected | Held out | Fresh | Cautious | Exact |"
    )
    for name in options.worlds:
        found = rates(name, options.simulations, options.trials, options.jobs)
        print(
            f"| {name} | {found.over_2_sigma:.1%} | {found.over_3_sigma:.2%} | {found.interval_covers:.1%} "
            f"| {found.limit_covers:.1%} | {found.by_toys:.0%} | {found.expected:.2f} | {found.held_out:.2f} "
            f"| {found.fresh:.2f} | {found.prototype:.2f} | {found.exact:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
