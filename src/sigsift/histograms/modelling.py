"""What an analysis says about its statistical model."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sigsift.analysis.fit import Fit
from sigsift.analysis.hypotheses import ONE_SIGNAL
from sigsift.analysis.schema import Analysis


@dataclass(frozen=True)
class Modelling:
    """The settings that turn scored events into a workspace.

    `floating` has each group whose normalisation is free, with the factor that it is expected
    to have. The bins and the statistical errors are made for that size.
    """

    fit: Fit
    groups: dict[str, str]  # of each simulated sample
    hypotheses: dict[str, list[str]]  # the signal groups of each
    floating: dict[str, float] = field(default_factory=dict)
    background_uncertainty: float = 0.0

    @classmethod
    def of(cls, analysis: Analysis, background_uncertainty: float) -> Self:
        """Return the analysis's settings. Without a `[fit]` table, they are the default ones."""
        samples, groups, fit = analysis.samples, analysis.groups, analysis.fit or Fit()
        roles = {group: samples[name].role if samples else name for name, group in groups.items()}
        signals = [group for group, role in roles.items() if role == "signal"]
        if analysis.hypotheses:
            hypotheses = {
                name: list(dict.fromkeys(groups[sample] for sample in hypothesis.samples))
                for name, hypothesis in analysis.hypotheses.items()
            }
        elif fit.signals == "summed" or len(signals) == 1:
            hypotheses = {ONE_SIGNAL: signals}
        else:
            hypotheses = {group: [group] for group in signals}
        floating = {groups[name]: 1.0 for name, sample in samples.items() if sample.floating}
        return cls(fit, groups, hypotheses, floating, background_uncertainty)

    @property
    def signals(self) -> list[str]:
        """The groups of all hypotheses."""
        return [group for groups in self.hypotheses.values() for group in groups]

    def signal_samples(self, hypothesis: str) -> list[str]:
        """Return the samples that this hypothesis's strength scales."""
        return [name for name, group in self.groups.items() if group in self.hypotheses[hypothesis]]

    def left_out(self, hypothesis: str) -> list[str]:
        """Return the signal samples of the other hypotheses."""
        others = set(self.signals) - set(self.hypotheses[hypothesis])
        return [sample for sample, group in self.groups.items() if group in others]

    def expected_factors(self, groups: list[str]) -> np.ndarray:
        """Return the factor that each of these groups is expected to have."""
        return np.array([self.floating.get(group, 1.0) for group in groups])

    def with_fit(self, **changes: object) -> Self:
        """Return the same settings with some keys of `[fit]` changed."""
        return replace(self, fit=self.fit.changed(**changes))
