"""Melis's bag as a trial, and the table and figure that set several scorings side by side."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from sigsift import CVBaggingClassifier, NetworkClassifier, ams_curve
from sigsift.learning.presets import melis_network
from sigsift.report.style import plain, single
from sigsift.stats.comparison import paired_differences
from sigsift.stats.cuts import AMSCurve
from sigsift.stats.scored import Scored
from sigsift.studies.plans import Rows, Setup, Trial, operations

CUTOFF = 0.152  # the share that Melis selected
_RESAMPLES = 400


def network(setup: Setup, **changes: object) -> NetworkClassifier:
    """Return the winning network within the budget."""
    sizes = {"hidden": (setup.budget.width,) * 3, "epochs": setup.budget.epochs}
    return melis_network(device=setup.device, initial_deviation=deviation(setup), **sizes | changes)


def deviation(setup: Setup) -> float:
    """Return the deviation of the initial weights, which is the paper's 0.01 at its width of 600.

    With that, a narrow network would never start to learn.
    """
    return 0.01 * (600 / setup.budget.width) ** 0.5


def bag_trial(
    setup: Setup,
    X: np.ndarray,
    estimator: NetworkClassifier,
    rows: np.ndarray | None = None,
    repeats: int | None = None,
) -> Trial:
    """Train on `rows` of the events. The result has a score of every event for each repeat.

    As in the paper, an event in `rows` is scored out of fold, and any other by all members.
    """
    events, repeats = setup.events, repeats or setup.budget.repeats
    used = np.ones(len(events), bool) if rows is None else np.isin(np.arange(len(events)), rows)

    def run() -> np.ndarray:
        bag = CVBaggingClassifier(
            estimator, folds=2, repeats=repeats, n_jobs=setup.jobs, random_state=setup.seed
        )
        bag.fit(X[used], events.labels[used], events.weights[used])
        scores = np.zeros((repeats, len(events)), np.float32)
        for number, member in enumerate(bag.members_):
            scores[number // 2, np.flatnonzero(used)[bag.folds_[number // 2] == number % 2]] = (
                member.held_out[:, 1]
            )
        if not used.all():
            scores[:, ~used] = bag.predict_proba(X[~used])[:, 1]
        return scores

    return Trial(run, 2 * repeats, operations(estimator, X.shape[1], used.sum() * repeats))


def curve(events: Scored) -> AMSCurve:
    """Return the AMS curve with the challenge's regulariser."""
    return ams_curve(events.labels, events.scores, events.weights)


def at_cutoff(curve: AMSCurve, values: np.ndarray) -> float:
    """Return one of a curve's columns where it selects Melis's share."""
    return float(values[np.searchsorted(curve.selected_fraction, CUTOFF)])


def summary(events: Scored) -> dict[str, float]:
    """Return the results of one scoring.

    The cutoff is fixed, so its AMS wasn't picked for being high.
    """
    scanned = curve(events)
    return {
        "auc": events.auc(),
        "log_loss": events.log_loss(),
        "ams_at_cutoff": at_cutoff(scanned, scanned.ams),
        "ams_error": at_cutoff(scanned, scanned.error),
    }


def with_differences(rows: Rows, scored: list[Scored]) -> Rows:
    """Add each row's paired AUC difference from the first row."""
    gaps = [row["auc"] for row in paired_differences(scored, _RESAMPLES)]
    return rows[:1] + [
        row
        | {
            "auc_difference": gap.value,
            "low": gap.interval[0],
            "high": gap.interval[1],
            "verdict": gap.verdict,
        }
        for row, gap in zip(rows[1:], gaps, strict=True)
    ]


def cutoff_figure(scorings: Mapping[str, Scored]) -> Figure:
    """Draw the AMS against the cutoff, with the first curve's statistical band."""
    figure, axes = single("Cutoff: share of events selected", "AMS")
    grid = np.linspace(0.08, 0.25, 171)
    for number, (name, events) in enumerate(scorings.items()):
        scanned = curve(events)
        values, errors = (
            np.interp(grid, scanned.selected_fraction, column)
            for column in (scanned.ams, scanned.error)
        )
        axes.plot(grid, values, lw=1.2, label=plain(name))
        if not number:
            axes.fill_between(grid, values - errors, values + errors, alpha=0.2, lw=0)
    low, high = axes.get_ylim()
    axes.set(xlim=(grid[0], grid[-1]), ylim=(low, high + 0.3 * (high - low)))
    axes.legend(loc="upper center", ncols=2, fontsize=9.5, columnspacing=1)
    return figure
