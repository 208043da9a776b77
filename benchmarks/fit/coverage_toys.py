"""Bias and coverage of the quoted AMS, on toys whose true significance is known.

Scores are Gaussian in each sample, so the true AMS at any cut follows from their tails.
Each method is judged against the true AMS at the cut that it would freeze.
"""

import argparse
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr

from sigsift.stats.bootstrap import ams_interval
from sigsift.stats.cuts import choose_cut, cross_select, passes
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance


class Sample(NamedTuple):
    """The first sample of a toy is its signal. `spread` is the deviation of the log weight."""

    events: int
    total: float
    mean: float
    spread: float = 0.0


TOYS = {
    "like HiggsML, 23,000 events": (
        10,
        [Sample(8000, 692, 1.9, 0.7), Sample(15000, 411000, 0, 0.5)],
    ),
    "weak separation, 10,000 events": (0, [Sample(5000, 100, 1), Sample(5000, 10000, 0)]),
    "small, 2,000 events": (0, [Sample(1000, 50, 1.5), Sample(1000, 2000, 0)]),
    "two backgrounds, 20,000 and 300 events": (
        0,
        [Sample(10000, 100, 2), Sample(20000, 5000, 0), Sample(300, 5000, 0)],
    ),
    "the same, the small one less like signal": (
        0,
        [Sample(10000, 100, 2), Sample(20000, 5000, 0), Sample(300, 5000, -0.7)],
    ),
}


def draw(samples: list[Sample], generator: np.random.Generator) -> Scored:
    index = np.repeat(np.arange(len(samples)), [sample.events for sample in samples])
    scores = np.concatenate([expit(generator.normal(s.mean, 1, s.events)) for s in samples])
    weights = [generator.lognormal(0, s.spread, s.events) for s in samples]
    scaled = [w * s.total / w.sum() for w, s in zip(weights, samples, strict=True)]
    return Scored(index == 0, scores, np.concatenate(scaled), index)


def true_ams(samples: list[Sample], cut: float, significance: Significance) -> float:
    signal, *backgrounds = (s.total * ndtr(s.mean - logit(cut)) for s in samples)
    return significance(signal, sum(backgrounds))


def trial(toy: str, seed: int, folds: int) -> list[tuple[float, float, bool]]:
    """(quoted, true, covered) for our rule and for the raw peak."""
    regulariser, samples = TOYS[toy]
    significance, generator = Significance(regulariser), np.random.default_rng([seed, 1])
    events = draw(samples, generator)
    fold = generator.permutation(len(events.labels)) % folds
    peak = choose_cut(events, significance, "peak")
    results = []
    for cut, selected, crossed in (
        (choose_cut(events, significance), cross_select(events, fold, significance), True),
        (peak, passes(events.scores, peak), False),
    ):
        truth = true_ams(samples, cut, significance)
        interval = ams_interval(events, selected, significance, 1000, cross_selected=crossed)
        covered = interval is not None and interval[0] <= truth <= interval[1]
        results.append((significance(*events.yields(selected)), truth, covered))
    return results


def measure(toy: str, trials: int, folds: int = 5) -> np.ndarray:
    """Rows: our rule and the raw peak. Columns: bias, coverage and the mean true AMS."""
    quoted, truth, covered = np.mean([trial(toy, seed, folds) for seed in range(trials)], 0).T
    return np.column_stack([quoted / truth - 1, covered, truth])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--folds", type=int, default=5)
    options = parser.parse_args()
    print("| Toy | Bias | Coverage | True AMS | Raw peak: bias | Coverage | True AMS |")
    print("|---" * 7 + "|")
    for name in TOYS:
        rows = measure(name, options.trials, options.folds)
        cells = " | ".join(f"{bias:+.1%} | {cover:.1%} | {z:.2f}" for bias, cover, z in rows)
        print(f"| {name} | {cells} |", flush=True)
