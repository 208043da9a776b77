"""Paired bootstrap differences between classifiers on the same events."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sigsift.stats.bootstrap import resampled_yields
from sigsift.stats.candidates import event_numbers
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance
from sigsift.tasks import progress

PAIRED_RESAMPLES = 1000


@dataclass(frozen=True)
class Difference:
    """One classifier's figure less the reference's, with its central 95% interval."""

    value: float
    interval: tuple[float, float]
    verdict: str  # "better", "worse" or "noise"

    def shown(self, digits: int) -> str:
        """Return the difference as a table shows it."""
        low, high = self.interval
        if np.isnan(low):
            return f"{self.value:+.{digits}f} [too few events for an interval] {self.verdict}"
        return f"{self.value:+.{digits}f} [{low:+.{digits}f}, {high:+.{digits}f}] {self.verdict}"


def _difference(value: float, resampled: np.ndarray, higher_is_better: bool = True) -> Difference:
    defined = resampled[np.isfinite(resampled)]
    if len(defined) < 0.95 * len(resampled):
        return Difference(float(value), (np.nan, np.nan), "noise")
    low, high = np.quantile(defined, [0.025, 0.975]).tolist()
    verdict = (
        "noise" if low <= 0 <= high else "better" if (low > 0) == higher_is_better else "worse"
    )
    return Difference(float(value), (low, high), verdict)


def paired_differences(
    scored: Sequence[Scored], resamples: int = PAIRED_RESAMPLES
) -> list[dict[str, Difference]]:
    """Return the AUC and log loss of each classifier after the first, against the first."""
    generator, weights = np.random.default_rng(0), scored[0].weights
    numbers = event_numbers(len(weights), scored[0].groups)
    values = np.empty((resamples + 1, len(scored), 2))
    for number, row in enumerate(values):
        drawn = weights * generator.poisson(size=numbers.max() + 1)[numbers] if number else weights
        with np.errstate(
            invalid="ignore", divide="ignore"
        ):  # a tiny class can vanish from a resample
            row[:] = [(events.auc(drawn), events.log_loss(drawn)) for events in scored]
        progress.report(number / resamples)
    gaps = np.moveaxis(values[:, 1:] - values[:, :1], 0, -1)
    return [
        {"auc": _difference(auc[0], auc[1:]), "log_loss": _difference(loss[0], loss[1:], False)}
        for auc, loss in gaps
    ]


def ams_difference(
    events: Scored,
    reference: np.ndarray,
    other: np.ndarray,
    significance: Significance,
    resamples: int,
) -> Difference:
    """Return the AMS of the selection `other`, less that of `reference`."""
    resampled = significance(
        *resampled_yields(events, np.array([reference, other]), resamples, True)
    )
    value = significance(*events.yields(other)) - significance(*events.yields(reference))
    return _difference(value, resampled[:, 1] - resampled[:, 0])
