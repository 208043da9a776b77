"""The efficient score, which keeps what a profile fit needs to measure the signal.

An event's slope of the log rate is g₀ = s / (s + b) for the signal strength, and gₖ for a nuisance.
The efficient score is u = g₀ − I₀ₙ Iₙₙ⁻¹ gₙ, with the Fisher matrix I. It is also the u whose sum
over the data measures the strength best, and so it is found here: among the sums of the learned
slopes, it has the least (Σ (w + w²) u² + Σₖ (Δₖu)²) / (Σ_signal w u)², where Δₖu is how far a
variation's out-of-fold events move that sum. So a slope that they don't confirm gets no weight.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.histograms.modelling import Modelling
from sigsift.scoring.discriminants import Chain, SignalShare
from sigsift.scoring.efficient import Efficient
from sigsift.scoring.tables import NOMINAL, ScoreTable, Scoring, Tables
from sigsift.stats.sculpting import weighted_quantiles
from sigsift.stats.weights import renormalise

_KNOTS = 200


def efficient(
    picking: Chain, roles: SignalShare, scoring: Scoring, tables: Tables, model: Modelling
) -> Chain:
    """Return the `picking` of one hypothesis's outputs, followed by its efficient score.

    That is found from the out-of-fold outputs in the signal region, without the other signals.
    """
    table = tables[NOMINAL]
    weights, labels = table.weights, table.labels
    odds = float(weights[labels].sum() / weights[~labels].sum())
    of_signal = np.array(scoring.slopes_of_signal, bool)
    blank = Efficient(roles, odds, of_signal, coefficients=np.zeros(0), knots=np.zeros(0))

    def terms_of(table: ScoreTable) -> np.ndarray:
        return blank.terms(picking(table.outputs))

    terms = terms_of(table)
    sums = _by_sample(table, terms, len(scoring.sample_names))
    shifts = np.array(list(_shifts(scoring, tables, terms_of, sums, model))).reshape(
        -1, terms.shape[1]
    )
    covariance = (terms.T * (weights + weights**2)) @ terms + shifts.T @ shifts
    scales = np.sqrt(np.abs(np.diag(covariance))) + 1e-300
    signal = sums[scoring.is_signal].sum(0)
    coefficients = (
        np.linalg.lstsq(covariance / np.outer(scales, scales), signal / scales, 1e-10)[0] / scales
    )

    values = terms @ coefficients
    even = renormalise(np.abs(weights), labels, np.ones(2))
    knots = np.unique(weighted_quantiles(values, even, np.linspace(0, 1, _KNOTS)))
    knots = knots if len(knots) > 1 else knots + np.array([-1.0, 1.0])
    return picking.then(replace(blank, coefficients=coefficients, knots=knots))


def _by_sample(table: ScoreTable, terms: np.ndarray, samples: int) -> np.ndarray:
    """Weighted sums of shape (samples, terms). The first two terms add up to the yield."""
    return np.column_stack(
        [np.bincount(table.samples, table.weights * t, samples) for t in terms.T]
    )


def _shifts(
    scoring: Scoring,
    tables: Tables,
    terms_of: Callable[[ScoreTable], np.ndarray],
    nominal: np.ndarray,
    model: Modelling,
) -> Iterator[np.ndarray]:
    """How one deviation of each of the fit's nuisances moves the sum of each term."""
    names, moves = scoring.sample_names, dict[str, list[np.ndarray]]()
    for reading in scoring.readings:
        if reading.variation and reading.region == SIGNAL_REGION:
            table, (name, side) = tables[reading], reading.variation
            sums = _by_sample(table, terms_of(table), len(names))
            factors = reading.factors(names, nominal[:, :2].sum(1), sums[:, :2].sum(1))
            change = np.nansum(factors[:, None] * sums - nominal, 0)
            moves.setdefault(name, []).append(change if side == "up" else -change)
    yield from (np.mean(sides, axis=0) for sides in moves.values())
    yield model.background_uncertainty * nominal[~scoring.is_signal].sum(0)
    for group in model.floating:  # as one of 100%
        yield nominal[[model.groups[name] == group for name in names]].sum(0)
