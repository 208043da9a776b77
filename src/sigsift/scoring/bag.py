"""The deployed model: fitted members, and the way from their outputs to a score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from sigsift.analysis.hypotheses import ONE_SIGNAL
from sigsift.checks.faults import settled
from sigsift.checks.seen import LeakCheck, Seen
from sigsift.events import Events
from sigsift.folds import Split
from sigsift.learning.classes import Classes
from sigsift.learning.members import bag_outputs
from sigsift.learning.trained_folds import TrainedFolds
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
        return [*map(self._column_of, self.layout.scan), *self.classes.shown]

    @property
    def discriminant(self) -> Chain:
        """What makes the score."""
        return self.discriminants[self.hypothesis]

    def beside(self, outputs: np.ndarray, variable: np.ndarray | None) -> dict[str, np.ndarray]:
        """Return the columns that are `shown`."""
        columns = {
            self._column_of(n): self.discriminants[n](outputs, variable) for n in self.layout.scan
        }
        if self.classes.shown:
            columns |= self.layout.by_class(outputs, self.hypothesis)
        return columns

    def _column_of(self, hypothesis: str) -> str:
        """A class keeps its name, if a hypothesis has the same."""
        return f"{hypothesis}_2" if hypothesis in self.classes.shown else hypothesis


@dataclass(frozen=True)
class Bag:
    """Fitted members, what they were trained on, and what is made of their outputs."""

    estimators: list[BaseEstimator]
    split: Split
    seen: Seen
    made: Columns
    trained: TrainedFolds | None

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
        return replace(
            self, estimators=[estimator.at([point]) for estimator in self.estimators], made=made
        )

    def folds(self, keys: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the folds by which events are scored, and a mask of the known training events."""
        if self.trained is None:
            return self.split.deployed(keys), np.zeros(len(keys), bool)
        return self.trained.deployed(keys, marks, self.seen.are_distinctive)

    def outputs(self, features: np.ndarray, folds: np.ndarray, jobs: int | None = -1) -> np.ndarray:
        """Return the members' mean outputs, of shape (events, outputs) in float32."""
        width = self.made.layout.width
        outputs = bag_outputs(self.estimators, self.split, features, width, folds, jobs)
        return outputs.astype(np.float32)

    def columns(
        self,
        features: np.ndarray,
        folds: np.ndarray,
        jobs: int | None = -1,
        variable: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the score and then each column that is shown, of shape (columns, events)."""
        outputs = self.outputs(features, folds, jobs)
        beside = self.made.beside(outputs, variable)
        return np.vstack([self.discriminant(outputs, variable), *beside.values()])

    def judge(self, events: Events, allowed: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """Return the outputs of labelled events, and the warnings that `leak_warnings` gives."""
        folds, is_known = self.folds(events.keys, events.marks)
        check = self.leak_check().add(events.features[~is_known], events.keys[~is_known])
        warnings = self.leak_warnings(check, allowed)
        return self.outputs(events.features, folds), warnings

    def leak_check(self) -> LeakCheck:
        """Return a fresh watch for the events that `folds` doesn't know, which may still be copies."""
        return LeakCheck(self.seen, self.split.routes)

    def leak_warnings(self, check: LeakCheck, allowed: Sequence[str]) -> list[str]:
        """Refuse events that members which trained on them would score, unless that is `allowed`.

        A bag without `trained` folds gives the scores that it always gave, and only warns.
        """
        return settled(check.faults(), allowed if self.trained else ["training_events"])
