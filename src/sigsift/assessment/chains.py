"""Build each hypothesis's discriminant, step by step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigsift.assessment.robustness import efficient
from sigsift.assessment.single_cut import Criteria
from sigsift.histograms.channels import Channels
from sigsift.scoring.decorrelation import decorrelated
from sigsift.scoring.discriminants import Chain, Discriminant, SignalShare
from sigsift.scoring.efficient import TWO_ROLES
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

    def build(self, hypothesis: str, own_tables: Tables, has_events: bool) -> tuple[Chain, Gain]:
        """Return a hypothesis's chain. `own_tables` lack the signals of the other hypotheses."""
        picking, joining = self.scoring.picking(hypothesis), self._joining_classes(hypothesis)
        # Hypotheses that share their plain score share what is fitted to it too.
        is_shared = not self.scoring.scan and joining is self.scoring.discriminant
        plain = self._finished(picking.then(joining), self.tables if is_shared else own_tables)
        modelling = self.criteria.fit
        if not (self.criteria.robust_to and modelling and has_events):
            return plain, {}
        from sigsift.assessment.event_fit import strength_errors  # which imports Numba

        roles = joining if isinstance(joining, SignalShare) else TWO_ROLES
        robust = efficient(picking, roles, self.scoring, own_tables, modelling)
        robust = self._finished(robust, own_tables)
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

    def _joining_classes(self, hypothesis: str) -> Discriminant:
        """Return the step from the classes to a score. A separate signal takes only its own classes."""
        step, modelling = self.scoring.discriminant, self.criteria.fit
        if not (self.criteria.scores_apart and modelling and isinstance(step, SignalShare)):
            return step
        shares = step.signal * np.isin(self.scoring.classes, modelling.hypotheses[hypothesis])
        if self.scoring.scan or len(modelling.hypotheses) == 1 or not shares.any():
            return step
        return SignalShare(shares / shares.sum(), step.background)

    def _finished(self, chain: Chain, tables: Tables) -> Chain:
        """Add the steps that transform a finished score."""
        if self.criteria.decorrelated:
            chain = decorrelated(chain, tables[NOMINAL])
        return chain


def robustness_of(gains: Mapping[str, Gain], names: Sequence[str]) -> Gain:
    """Return the gain of the first of these hypotheses. If there are several, it lists them all."""
    first = gains[names[0]]
    if len(names) == 1 or not first:
        return first
    return first | {"hypotheses": {name: gains[name] for name in names}}
