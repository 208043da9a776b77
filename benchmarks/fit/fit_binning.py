"""Four ways to bin a score, each chosen on half of a run's events and judged on the other half.

    python benchmarks/fit/fit_binning.py RUN [RUN ...]

The result is the fit's expected significance, with the simulation's statistics and 5% on the
background, as a mean over 100 splits. A scan gives it for each hypothesis. Beside it stands the
significance on the half that chose the bins, which an honest choice doesn't raise.
"""

import sys

import numpy as np
from threadpoolctl import threadpool_limits

import sigsift
from sigsift.analysis.fit import Fit
from sigsift.histograms import optimal_bins
from sigsift.histograms.histogram_set import ChannelHistograms, HistogramSet, Processes
from sigsift.histograms.modelling import Modelling
from sigsift.histograms.weight_noise import expected_squares
from sigsift.histograms.workspace import WorkspaceBuilder
from sigsift.inference import asymptotics
from sigsift.inference.model import Model
from sigsift.inference.profile import Profile
from sigsift.stats.histograms import histograms

SPLITS, BINS, UNCERTAINTY, Z = 100, 10, 0.05, 5
MODELLING = Modelling(Fit(), {}, {}, background_uncertainty=UNCERTAINTY)


def filled(events, inner):
    """Return the histograms of all samples between these inner edges."""
    names, samples = list(events["sample"].cat.categories), events["sample"].cat.codes.to_numpy()
    weights, edges = events.weight.to_numpy(), np.concatenate([[-np.inf], inner, [np.inf]])
    is_signal = np.bincount(samples, events.label, len(names)) > 0
    sums, squares = histograms(events.score.to_numpy(), weights, samples, len(names), edges)
    typical = squares.sum(axis=1) / np.bincount(samples, np.abs(weights), len(names))
    expected = np.zeros(len(weights))
    for number in np.flatnonzero(~is_signal):
        rows = samples == number
        expected[rows] = expected_squares(events.score.to_numpy()[rows], weights[rows])
    expected = histograms(events.score.to_numpy(), expected, samples, len(names), edges)[0]
    channel = ChannelHistograms(sums, squares, expected, typical**2 * ~is_signal)
    return HistogramSet(Processes(names, names, is_signal), {"all": channel})


def significance(fine, starts):
    coarse = fine.merged({"all": starts})
    background = ~fine.processes.is_signal @ coarse.channels["all"].sums
    kept = [0, *np.flatnonzero(background > 0)[1:]]  # a bin without background joins the next
    model = Model(WorkspaceBuilder(coarse.merged({"all": kept}), MODELLING).workspace(["all"]))
    return asymptotics.significance(Profile.of_asimov(model, model.nominal))


def from_the_top(is_closed, count):
    starts, stop = [], count
    for start in range(count - 1, 0, -1):
        if is_closed(slice(start, stop), len(starts)):
            starts.append(stop := start)
    return [0, *reversed(starts)]


def transformation_d(fine):
    """A bin closes once z·s/S + z·b/B passes 1 and its background is known to 20%."""
    shares = Z * (fine.signal / fine.signal.sum() + fine.background / fine.background.sum())

    def is_closed(bins, _):
        return (
            shares[bins].sum() > 1
            and fine.squares[bins].sum() < (0.2 * fine.background[bins].sum()) ** 2
        )

    return from_the_top(is_closed, len(shares))


def equal_shares(fine):
    """A bin closes with its share of the remaining signal, and 10 effective background events."""

    def is_closed(bins, closed):
        is_full = (BINS - closed) * fine.signal[bins].sum() >= fine.signal[: bins.stop].sum()
        is_known = fine.background[bins].sum() ** 2 >= 10 * fine.squares[bins].sum() > 0
        return closed < BINS - 1 and is_full and is_known

    return from_the_top(is_closed, len(fine.signal))


def best_cut(fine):
    """The edge above which one count, of at least 10 effective events, is most sensitive."""
    s, b, squares = (v[::-1].cumsum()[::-1] for v in (fine.signal, fine.background, fine.squares))
    merit = s / np.sqrt(s / 3 + b + squares + fine.unseen + (UNCERTAINTY * b) ** 2)
    return [np.argmax(merit * (b > 0) * (b**2 >= 10 * squares))]


RULES = {
    "The best single cut": best_cut,
    "Transformation D, z = 5 and 5": transformation_d,
    "Equal shares of signal": equal_shares,
    "sigsift": lambda fine: optimal_bins.choose({"all": fine}, {"all": BINS}, np.ones(1))["all"],
}


def compare(events):
    events = events.assign(
        weight=2 * events.weight, sample=events["sample"].astype(str).astype("category")
    )
    found = {name: [] for name in RULES}
    for seed in range(SPLITS):
        chooses = np.random.default_rng(seed).random(len(events)) < 0.5
        chooser = events[chooses]
        inner = optimal_bins.fine_edges(chooser.score.to_numpy(), chooser.label.to_numpy() == 1)
        halves = filled(chooser, inner), filled(events[~chooses], inner)
        fine = optimal_bins.fine_bins(halves[0], halves[0], MODELLING)[0]["all"]
        for name, rule in RULES.items():
            found[name].append([significance(half, rule(fine)) for half in halves])
    for name, values in found.items():
        chosen_on, fresh = np.mean(values, axis=0)
        print(
            f"{name:32} {fresh:.3f} on the other half, and {chosen_on / fresh:.3f} times that on its own"
        )


def hypotheses(run):
    """Yield the events of each, with its own score."""
    events = run.scores
    if not run.metrics.scan:
        yield run.path.name, events
    for name, hypothesis in run.analysis.hypotheses.items():
        present = events[(events.label == 0) | events["sample"].isin(hypothesis.samples)]
        yield name, present.assign(score=present[f"output_{name}"])


if __name__ == "__main__":
    with threadpool_limits(1):
        for folder in sys.argv[1:]:
            for name, events in hypotheses(sigsift.load(folder)):
                print(name)
                compare(events)
