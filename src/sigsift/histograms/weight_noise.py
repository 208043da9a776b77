"""What a sample's weights say about the events that a bin could have held, but doesn't."""

import numpy as np

_NEIGHBOURS = 50  # events, over which the usual size of a weight is taken
_LEAST_WEIGHT = 1e-3  # of the typical one; a smaller weight would only distort a geometric mean


def typical_weight(weights: np.ndarray) -> float:
    """Return w̄ = Σw² / Σ|w|, the weight of the events that carry a sample's yield."""
    return float(weights @ weights / (np.abs(weights).sum() or 1))


def expected_squares(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the w² that an event of this sample has on average, near each event's value.

    One sample may mix a few heavy events with many light ones. A bin that happens to have no heavy
    one then has too low a yield, and a Σw² that makes it look precise. So the weights are taken
    to scatter everywhere as they do in the whole sample, around the geometric mean of their
    neighbours. Weights that are all alike, or that only follow the variable, give their own w².
    """
    typical, order = typical_weight(weights), np.argsort(values, kind="stable")
    if typical == 0:
        return np.zeros(len(weights))
    blocks = np.empty(len(weights), int)
    blocks[order] = np.arange(len(weights)) * max(len(weights) // _NEIGHBOURS, 1) // len(weights)

    def local_mean(terms: np.ndarray) -> np.ndarray:
        return (np.bincount(blocks, terms) / np.bincount(blocks))[blocks]

    sizes = np.abs(weights)
    usual = np.exp(local_mean(np.log(sizes.clip(_LEAST_WEIGHT * typical))))
    scattered = usual**2 * np.mean((sizes / usual) ** 2)
    # No place is noisier than if its yield were made of events of the typical weight.
    return np.minimum(scattered, local_mean(sizes) * typical)
