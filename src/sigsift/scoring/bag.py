"""The deployed model: fitted members, and the way from their outputs to a score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from sigsift.analysis.hypotheses import ONE_SIGNAL
from sigsift.checks.seen import LeakCheck, Seen
from sigsift.events import Events
from sigsift.folds import Split
from sigsift.learning.classes import Classes
from sigsift.learning.members import bag_outputs
from sigsift.scoring.classes import plain_discriminant
from sigsift.scoring.discriminants import Chain
from sigsift.scoring.outputs import OutputLayout


@dataclass(frozen=True)
class Columns:
    """Makes the score of one `hypothesis` from a bag's outputs, and the columns that stand beside it.

    Those are the score of each hypothesis of a scan, and each class's output if they are groups.
    """

    classes: Classes
    layout: OutputLayout
    discriminants: dict[str, Chain]  # by hypothesis
    hypothesis: str

    @property
    def shown(self) -> list[str]:
        """The names of the columns beside the score."""
        return list(dict.fromkeys([*self.layout.scan, *self.classes.shown]))

    @property
    def discriminant(self) -> Chain:
        """What makes the score."""
        return self.discriminants[self.hypothesis]

    def beside(self, outputs: np.ndarray, variable: np.ndarray | None) -> dict[str, np.ndarray]:
        """Return the columns that are `shown`."""
        columns = {name: self.discriminants[name](outputs, variable) for name in self.layout.scan}
        if self.classes.shown:
            columns |= self.layout.by_class(outputs, self.hypothesis)
        return columns


@dataclass(frozen=True)
class Bag:
    """Fitted members, what they were trained on, and what is made of their outputs."""

    estimators: list[BaseEstimator]
    split: Split
    seen: Seen
    made: Columns

    @property
    def discriminant(self) -> Chain:
        """What makes the score."""
        return self.made.discriminant

    def for_hypothesis(self, name: str) -> Self:
        """Return the bag whose score is that of another hypothesis."""
        return replace(self, made=replace(self.made, hypothesis=name))

    def at(self, point: Sequence[float], hypothesis: str | None = None) -> Self:
        """Return the bag of a scan at one value of the parameters, which may be a `hypothesis`'s.

        Any other value has the plain score, since the other steps are fitted for each hypothesis.
        """
        made = self.made
        chain = Chain((plain_discriminant(made.classes),))
        if hypothesis is not None:
            chain = made.discriminants[hypothesis].at_one_point
        made = Columns(made.classes, replace(made.layout, scan=()), {ONE_SIGNAL: chain}, ONE_SIGNAL)
        return replace(self, estimators=[own.at([point]) for own in self.estimators], made=made)

    def outputs(self, features: np.ndarray, keys: np.ndarray, jobs: int | None = -1) -> np.ndarray:
        """Return the members' mean outputs, of shape (events, outputs) in float32."""
        folds = self.split.by_key(keys) if self.split.routes else None
        width = self.made.layout.width
        return bag_outputs(self.estimators, self.split, features, width, folds, jobs).astype(
            np.float32
        )

    def score(
        self,
        features: np.ndarray,
        keys: np.ndarray,
        jobs: int | None = -1,
        variable: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return each event's score, in float32. A decorrelated one needs its `variable`."""
        return self.discriminant(self.outputs(features, keys, jobs), variable)

    def columns(
        self,
        features: np.ndarray,
        keys: np.ndarray,
        jobs: int | None = -1,
        variable: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the score and then each column that is shown, of shape (columns, events)."""
        outputs = self.outputs(features, keys, jobs)
        beside = self.made.beside(outputs, variable)
        return np.vstack([self.discriminant(outputs, variable), *beside.values()])

    def leak_check(self) -> LeakCheck:
        """Return a fresh watch for training events among those that get scored."""
        return LeakCheck(self.seen, self.split.routes)

    def leak_warnings(self, events: Events) -> list[str]:
        """Return a warning if a member that trained on some of these events would score them."""
        return self.leak_check().add(events.features, events.keys).warnings()
