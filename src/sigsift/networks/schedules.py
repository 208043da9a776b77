"""Learning rates, momentum, and Melis's emphasis on the events near the cut."""

import numpy as np
from scipy.stats import rankdata

from sigsift.stats.weights import renormalise

SCHEDULES = ("melis", "constant", "one-cycle")
_PAPER_EPOCHS = 200  # another number of epochs stretches or compresses every schedule
_WARM_UP = 0.15


def rates_and_momentum(
    schedule: str, peak: float, epoch: int, epochs: int, steps: int
) -> tuple[np.ndarray, float]:
    """Return the learning rate of each step of an epoch, and SGD's momentum in it."""
    if schedule == "melis":  # his section 5
        time = epoch * _PAPER_EPOCHS / epochs
        return np.full(steps, peak * 0.97**time), 0.5 + 0.49 * min(time / 100, 1)
    if schedule == "constant":
        return np.full(steps, peak), 0.9
    done = (epoch + (np.arange(steps) + 0.5) / steps) / epochs
    falling = (1 + np.cos(np.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
    return peak * np.where(done < _WARM_UP, done / _WARM_UP, falling), 0.9


def emphasis_is_due(epoch: int, epochs: int) -> bool:
    """Tell whether this is one of the paper's epochs 60, 80, ..., 180."""
    now, before = (e * _PAPER_EPOCHS // epochs // 20 for e in (epoch, epoch - 1))
    return now >= 3 and now > before


def emphasised(weights: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Double the weights between the 82nd and 88th percentiles, keeping each class's total."""
    percentiles = 100 * (rankdata(scores) - 0.5) / len(scores)
    factors = np.interp(percentiles, [80, 82, 88, 90], [1, 2, 2, 1])
    return renormalise(weights * factors, labels, np.bincount(labels, weights)).astype(np.float32)
