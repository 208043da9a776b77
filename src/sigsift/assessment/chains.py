"""Build each hypothesis's discriminant, step by step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigsift.assessment.robustness import efficient
from sigsift.assessment.single_cut import Criteria
from sigsift.histograms.channels import Channels
from sigsift.scoring.decorrelation import decorrelated
from sigsift.scoring.discriminants import Chain
from sigsift.scoring.tables import NOMINAL, Scoring, Tables
from sigsift.tasks.runners import Runner

_LEAST_GAIN = 0.01  # of the strength's error, for which the plain score is given up

Gain = dict[str, Any]  # what `robust_to` does for one hypothesis, as `Metrics.robustness` has it


@dataclass(frozen=True)
class ChainBuilder:
    """Fits the steps that follow a bag's outputs to the out-of-fold `tables`."""

    scoring: Scoring
    tables: Tables
    criteria: Criteria
    runner: Runner

    def build(self, hypothesis: str, own_tables: Tables | None) -> tuple[Chain, Gain]:
        """Return a hypothesis's chain. `own_tables` lack the other signals, and are None if it has no events."""
        plain = self._finished(self.scoring.plain_chain(hypothesis))
        modelling = self.criteria.fit
        if not (self.criteria.robust_to and modelling and own_tables):
            return plain, {}
        from sigsift.assessment.fit import strength_errors  # which imports Numba

        picking = self.scoring.picking(hypothesis)
        robust = self._finished(efficient(picking, self.scoring, own_tables, modelling))
        (error, held_out), (plain_error, plain_held_out) = (
            strength_errors(
                Channels(modelling, hypothesis, self.scoring, self.tables, chain, self.runner)
            )
            for chain in (robust, plain)
        )
        is_used = bool(held_out and held_out < (1 - _LEAST_GAIN) * (plain_held_out or np.inf))
        return robust if is_used else plain, {
            "systematics": list(self.criteria.robust_to),
            "used": is_used,
            "mu_error": error,
            "mu_error_held_out": held_out,
            "plain_mu_error": plain_error,
            "plain_mu_error_held_out": plain_held_out,
        }

    def _finished(self, chain: Chain) -> Chain:
        """Add the steps that transform a finished score."""
        if self.criteria.decorrelated:
            chain = decorrelated(chain, self.tables[NOMINAL])
        return chain


def robustness_of(gains: Mapping[str, Gain], names: Sequence[str]) -> Gain:
    """Return the gain of the first of these hypotheses. If there are several, it lists them all."""
    first = gains[names[0]]
    if len(names) == 1 or not first:
        return first
    return first | {"hypotheses": {name: gains[name] for name in names}}
