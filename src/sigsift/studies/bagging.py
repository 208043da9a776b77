"""Melis's studies of CV bagging and of how far its estimates can be trusted."""

from collections.abc import Callable

import numpy as np

from sigsift import MelisFeatures
from sigsift.report.style import single
from sigsift.studies.common import at_cutoff, bag_trial, curve, cutoff_figure, network, summary
from sigsift.studies.plans import Outcome, Setup, Study, study_of

_ORDERINGS = 25  # the paper averages as many runs
_DRAWS = 400
_TRAINING, _PUBLIC = 250_000, 100_000


def _study_of_bag(
    setup: Setup,
    conclude: Callable[[np.ndarray], Outcome],
    rows: np.ndarray | None = None,
    repeats: int | None = None,
) -> Study:
    X = MelisFeatures().fit_transform(setup.events.features)
    return study_of(
        setup.events,
        lambda results: conclude(results["bag"]),
        {"bag": bag_trial(setup, X, network(setup), rows, repeats)},
    )


def bag_size(setup: Setup) -> Study:
    """Figure 1. Its 25 runs are here 25 orderings of one bag's repeats, of which there are at least 4."""

    def conclude(scores: np.ndarray) -> Outcome:
        rows = []
        for count in range(1, len(scores) + 1):
            picks = [
                scores[setup.shuffled(len(scores), n)[:count]].mean(0) for n in range(_ORDERINGS)
            ]
            scorings = [setup.events.scored(pick) for pick in picks]
            peaks = [
                np.max(scanned.ams[np.isfinite(scanned.smoothed)], initial=scanned.ams[-1])
                for scanned in map(curve, scorings)
            ]
            aucs = [events.auc() for events in scorings]
            rows.append(
                {
                    "repeats": count,
                    "peak_ams": float(np.mean(peaks)),
                    "spread": float(np.std(peaks)),
                    "auc": float(np.mean(aucs)),
                }
            )
        figure, axes = single("Repeats of 2-fold cross-validation", "Peak AMS, out of fold")
        axes.errorbar(
            *([row[key] for row in rows] for key in ("repeats", "peak_ams", "spread")), fmt="o-"
        )
        return Outcome({"": rows}, {"": figure})

    return _study_of_bag(setup, conclude, repeats=max(4, setup.budget.repeats))


def out_of_bag(setup: Setup) -> Study:
    """Figure 2: train on the contest's 250,000 events, or on half of fewer, and test on the rest."""
    count = len(setup.events)
    training = np.isin(np.arange(count), setup.shuffled(count, 1)[: min(_TRAINING, count // 2)])

    def conclude(scores: np.ndarray) -> Outcome:
        scored = setup.events.scored(scores.mean(0))
        scorings = {"out of bag": scored.part(training), "test": scored.part(~training)}
        rows = [
            {"events": name, "count": len(scored.labels), **summary(scored)}
            for name, scored in scorings.items()
        ]
        return Outcome({"": rows}, {"": cutoff_figure(scorings)})

    return _study_of_bag(setup, conclude, rows=np.flatnonzero(training))


def leaderboard(setup: Setup) -> Study:
    """Section 6: the weight on a public score that brings the estimate closest to the truth.

    The scored events stand for the population. Each draw takes a training and a public set
    from it, in the contest's proportion. Cross-validation may smooth its whole curve, while
    the leaderboard shows one number.
    """

    def conclude(scores: np.ndarray) -> Outcome:
        scored, generator = setup.events.scored(scores.mean(0)), np.random.default_rng(setup.seed)
        size = min(_TRAINING, len(scored.labels))

        def estimates(rows: np.ndarray) -> tuple[float, float]:
            of_part = curve(scored.part(rows))
            raw, smoothed = at_cutoff(of_part, of_part.ams), at_cutoff(of_part, of_part.smoothed)
            return raw, raw if np.isnan(smoothed) else smoothed

        truth = np.array(estimates(np.arange(len(scored.labels))))
        training, public = (
            np.array(
                [estimates(generator.integers(len(scored.labels), size=n)) for _ in range(_DRAWS)]
            )
            - truth
            for n in (size, size * _PUBLIC // _TRAINING)
        )
        figure, axes = single("Weight of the public score", "Root mean square error of the AMS")
        grid, rows, board = np.linspace(0, 1, 101), [], public[:, 0]
        for name, estimated in (("one cutoff", training[:, 0]), ("smoothed curve", training[:, 1])):
            errors = np.sqrt(
                np.square(np.outer(1 - grid, estimated) + np.outer(grid, board)).mean(1)
            )
            axes.plot(grid, errors, label=f"Cross-validation by {name}")
            row = {
                "cross_validation": name,
                "best_weight": float(grid[errors.argmin()]),
                "error_at_best": float(errors.min()),
            }
            rows.append(
                row
                | {
                    f"error_at_{weight}": float(np.interp(weight, grid, errors))
                    for weight in (0, 0.1, 0.387)
                }
            )
        axes.set_xlim(0, 1)
        axes.legend()
        return Outcome({"": rows}, {"": figure})

    return _study_of_bag(setup, conclude)
