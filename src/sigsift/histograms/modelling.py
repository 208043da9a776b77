"""What an analysis says about its statistical model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Self

import numpy as np

from sigsift.analysis.fit import Fit
from sigsift.analysis.hypotheses import ONE_SIGNAL
from sigsift.analysis.samples import Sample
from sigsift.analysis.schema import Analysis
from sigsift.analysis.systematics import Systematic


@dataclass(frozen=True)
class Nuisance:
    """One parameter that a systematic brings, and the share of its variation that it stands for.

    It moves only the samples of one `group` and one `era`, in one `channel`, where those are given.
    """

    systematic: str
    share: float = 1.0
    group: str | None = None
    era: str | None = None
    channel: str | None = None

    @property
    def parts(self) -> list[str]:
        """What tells it from the systematic's other parameters."""
        return [part for part in (self.group, self.era, self.channel) if part]

    @property
    def name(self) -> str:
        """The parameter's name, without its prefix."""
        return "_".join([self.systematic, *self.parts])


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
    samples: dict[str, Sample] = field(default_factory=dict)  # none for labelled files
    systematics: dict[str, Systematic] = field(default_factory=dict)
    eras: tuple[str, ...] = ()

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
        elif fit.signals != "separate" or len(signals) == 1:
            hypotheses = {ONE_SIGNAL: signals}
        else:
            hypotheses = {group: [group] for group in signals}
        floating = {
            groups[name]: 1.0
            for name, sample in samples.items()
            if sample.floating and not (sample.derived and sample.derived.subtracts)
        }
        return cls(
            fit=fit,
            groups=groups,
            hypotheses=hypotheses,
            floating=floating,
            background_uncertainty=background_uncertainty,
            samples=samples,
            systematics=analysis.systematics,
            eras=tuple(analysis.eras),
        )

    @property
    def signals(self) -> list[str]:
        """The groups of all hypotheses."""
        return [group for groups in self.hypotheses.values() for group in groups]

    @property
    def is_joint(self) -> bool:
        """Whether each of several signals has a strength of its own in one fit."""
        return self.fit.signals == "joint" and len(self.signals) > 1

    @property
    def floating_by_bin(self) -> set[str]:
        """The floating groups that have a free factor for each bin."""
        by_bin = (name for name, sample in self.samples.items() if sample.floating == "bins")
        return self.floating.keys() & map(self.groups.get, by_bin)

    def signal_samples(self, hypothesis: str) -> list[str]:
        """Return the samples that this hypothesis's strength scales."""
        return [name for name, group in self.groups.items() if group in self.hypotheses[hypothesis]]

    def left_out(self, hypothesis: str) -> list[str]:
        """Return the signal samples of the other hypotheses."""
        others = set(self.signals) - set(self.hypotheses[hypothesis])
        return [sample for sample, group in self.groups.items() if group in others]

    def era_of(self, sample: str) -> str | None:
        """Return a sample's era, if it has one."""
        return self.samples[sample].era if sample in self.samples else None

    def free_factors(self, group: str) -> list[str]:
        """Return the floating groups whose factors scale a template.

        A subtraction has those of its background from data, and those of the sample that it is of.
        """
        owners = [group]
        for name, sample in self.samples.items():
            if self.groups.get(name) == group and sample.derived and sample.derived.subtracts:
                stated = sample.derived.of
                owners += [
                    self.groups[key]
                    for key, s in self.samples.items()
                    if s.stated_name(key) == stated
                ]
                owners.append(self.groups[sample.derived.subtracts])
        return [owner for owner in dict.fromkeys(owners) if owner in self.floating]

    def expected_factors(self, groups: list[str]) -> np.ndarray:
        """Return the factor that each of these groups is expected to have."""
        if not self.floating:
            return np.ones(len(groups))
        by_group = {
            group: np.prod([self.floating[owner] for owner in self.free_factors(group)])
            for group in set(groups)
        }
        return np.array([by_group[group] for group in groups])

    def nuisances(self, systematic: str, channels: Sequence[str]) -> Iterator[Nuisance]:
        """Yield the parameters of a systematic in these channels.

        A correlation ρ between eras gives a shared parameter of √ρ times the variation, and one of
        √(1 − ρ) times it for each era.
        """
        if (stated := self.systematics.get(systematic)) is None:
            yield Nuisance(systematic)
            return
        correlation = 0.0 if "era" in stated.split else stated.correlation
        varied = stated.samples or list(self.groups)
        eras: list[tuple[str | None, float]] = [(None, correlation**0.5)]
        present = set(map(self.era_of, varied))
        eras += [(era, (1 - correlation) ** 0.5) for era in self.eras if era in present]
        groups = dict.fromkeys(self.varying_group(name, systematic) for name in varied)
        for group, (era, share), channel in product(
            groups if "group" in stated.split else [None],
            eras,
            channels if "channel" in stated.split else [None],
        ):
            if share:
                yield Nuisance(systematic, share, group, era, channel)

    def shares(self, nuisance: Nuisance, samples: Sequence[str], channel: str) -> np.ndarray:
        """Return for each sample the share of its variation that a nuisance has in one channel."""
        shares = np.full(len(samples), nuisance.share * (nuisance.channel in (None, channel)))
        if nuisance.era:
            shares *= [self.era_of(name) == nuisance.era for name in samples]
        if nuisance.group:
            groups = (self.varying_group(name, nuisance.systematic) for name in samples)
            shares *= [group == nuisance.group for group in groups]
        return shares

    def with_fit(self, **changes: object) -> Self:
        """Return the same settings with some keys of `[fit]` changed."""
        return replace(self, fit=self.fit.changed(**changes))

    def varying_group(self, name: str, systematic: str) -> str:
        """Return the group that a sample varies with.

        A subtraction goes with the sample that it is made of, if the systematic varies that too.
        """
        varied = self.systematics[systematic].samples
        derived = self.samples[name].derived if name in self.samples else None
        original = derived.subtracts if derived else None
        is_varied = original and (not varied or original in varied)
        return self.groups[original if original and is_varied else name]
