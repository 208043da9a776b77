"""Four ways to bin a score, each chosen on half of a run's events and judged on the other half.

    python benchmarks/fit_binning.py RUN [RUN ...]

The figure is the fit's expected significance, with the simulation's statistics and 5% on the
background, as a mean over 200 splits. A scan gives it for each hypothesis.
"""

import sys

import numpy as np

import sigsift
from sigsift.inference import binning, fitting, workspace
from sigsift.inference.likelihood import Likelihood, in_numpy
from sigsift.inference.templates import Template
from sigsift.stats.histograms import covaried

SPLITS, BINS, UNCERTAINTY, Z = 200, 10, 0.05, 5


def template(events, inner):
    """Background and signal, between these inner edges."""
    edges = np.concatenate([[-np.inf], inner, [np.inf]])
    columns = (events[name].to_numpy() for name in ("score", "weight", "label"))
    sums, covariances = covaried(*columns, 2, edges)
    is_signal = np.array([False, True])
    return Template(edges, sums, covariances, is_signal, None, {})


def significance(events, inner):
    own = template(events, inner)
    starts = [0, *np.flatnonzero(own.sums[0] > 0)[1:]]  # a bin without background joins the next
    channel = workspace.channel("all", own, ["b", "s"], starts, True, UNCERTAINTY, {})
    with in_numpy():
        return fitting.expected(Likelihood(workspace.workspace([channel]))).root(0)


def ours(fine, most=BINS):
    background = fine.sums[:1]
    own = binning.FineBins(
        fine.sums[1], background, fine.covariances[:1], UNCERTAINTY * background, np.array([False])
    )
    return binning.choose({"all": own}, {"all": most}, np.ones(1))["all"]


def transformation_d(fine):
    """From the top, a bin closes once z·s/S + z·b/B passes 1 and its background is known to 20%."""
    shares, starts = Z * (fine.sums / fine.sums.sum(1, keepdims=True)).sum(0), []
    squares, stop = np.diag(fine.covariances[0]), len(shares)
    for start in range(stop - 1, 0, -1):
        own = slice(start, stop)
        if shares[own].sum() > 1 and squares[own].sum() < (0.2 * fine.sums[0, own].sum()) ** 2:
            starts.append(stop := start)
    return [0, *reversed(starts)]


def best_cut(events, fine, inner):
    """The edge above which one count, of at least 10 effective events, is most sensitive."""
    b, s, squares = (v[::-1].cumsum()[::-1][1:] for v in (*fine.sums, np.diag(fine.covariances[0])))
    merit = s / np.sqrt(s / 3 + b + squares + (UNCERTAINTY * b) ** 2)
    return events[events.score >= inner[np.argmax(merit * (b > 0) * (b**2 >= 10 * squares))]]


RULES = {
    "Transformation D, z = 5 and 5": transformation_d,
    "Equal shares of signal": lambda fine: workspace.bin_starts(fine, BINS),
    "sigsift": ours,
}


def compare(events):
    events = events[["score", "weight", "label"]].astype({"label": int, "score": float})
    events = events.assign(weight=2 * events.weight)
    found = {name: [] for name in ("The best single cut", *RULES)}
    for seed in range(SPLITS):
        chooses = np.random.default_rng(seed).random(len(events)) < 0.5
        chooser, judge = events[chooses], events[~chooses]
        inner = binning.fine_edges(chooser.score.to_numpy(), chooser.label.to_numpy() == 1)
        fine = template(chooser, inner)
        found["The best single cut"].append(significance(best_cut(judge, fine, inner), []))
        for name, rule in RULES.items():
            found[name].append(significance(judge, inner[np.array(rule(fine)[1:], int) - 1]))
    equal = np.array(found["Equal shares of signal"])
    for name, values in found.items():
        ratios = values / equal.mean()
        error = np.std(values - equal) / equal.mean() / SPLITS**0.5
        print(f"{name:32} {np.mean(values):.3f}, {ratios.mean():.3f} ± {error:.3f} of equal shares")


def hypotheses(run):
    """The events of each, with its own score."""
    events = run.scores
    if not run.metrics.scan:
        yield run.path.name, events
    for name, hypothesis in run.analysis.hypotheses.items():
        own = events[(events.label == 0) | events["sample"].isin(hypothesis.samples)]
        yield name, own.assign(score=own[f"output_{name}"])


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        for name, events in hypotheses(sigsift.load(folder)):
            print(name)
            compare(events)
