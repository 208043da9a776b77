"""What the learn stage hands to the score stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sigsift.analysis.hypotheses import Point
from sigsift.checks.faults import settled
from sigsift.checks.seen import LeakCheck, Seen
from sigsift.events import Events
from sigsift.learning.classes import Classes
from sigsift.learning.members import Member, Problem
from sigsift.learning.slopes import parametrised_in
from sigsift.learning.trained_folds import TrainedFolds
from sigsift.reading.dataset import VALIDATION, Dataset
from sigsift.stats.fingerprints import Index, mixed


@dataclass(frozen=True)
class Learned:
    """Fitted members, with the folds and fingerprints of the events that they were trained on."""

    members: list[Member]
    folds: TrainedFolds
    seen: Seen
    classes: Classes

    @classmethod
    def of(
        cls, members: list[Member], problem: Problem, dataset: Dataset, classes: Classes
    ) -> Self:
        """Return all that later stages need to know of a training, once every member is there."""
        events, split = dataset.trained, problem.split
        has_id = bool(dataset.source.analysis.id)
        folds = TrainedFolds(split, events.ids, events.marks, problem.folds, has_id)
        keys = events.keys if split.routes else events.ids
        return cls(members, folds, Seen.of_features(events.features, events.marks, keys), classes)

    @property
    def trained_points(self) -> list[Point]:
        """The values of a scan's parameters that any member was trained at."""
        scans = filter(None, (parametrised_in(member.estimator) for member in self.members))
        return sorted({point for scan in scans for point in scan.trained_})

    def at(self, points: Sequence[Point]) -> Self:
        """Return members that score at these points. Outputs that were stored at others are dropped."""
        scan = parametrised_in(self.members[0].estimator)
        if scan is None or list(points) == scan.points:
            return self
        estimators = [member.estimator.at(points) for member in self.members]
        nothing = np.zeros((0, len(estimators[0].classes_)), np.float32)
        members = [
            Member(estimator, nothing, None if member.own is None else nothing)
            for estimator, member in zip(estimators, self.members, strict=True)
        ]
        return replace(self, members=members)

    def deployed_folds(self, events: Events) -> tuple[np.ndarray, np.ndarray]:
        """Return the folds by which `predict` would score events, and a mask of the training ones."""
        return self.folds.deployed(events.keys, events.marks, self.seen.are_distinctive)

    def leak_warnings(self, dataset: Dataset) -> list[str]:
        """Refuse judged events that a member which scores them has trained on, unless that is allowed."""
        trained = self.folds
        check = LeakCheck(self.seen, trained.split.routes)
        if validation := dataset.others.get(VALIDATION):
            is_new = ~self.deployed_folds(validation)[1]
            check.add(validation.features[is_new], validation.keys[is_new])
            return settled(check.faults(), dataset.source.analysis.allow)
        training_events = Index(mixed(trained.ids, trained.marks))
        for part in dataset.events.chunks():
            is_trained = trained.of(part)[1] | training_events.find(mixed(part.ids, part.marks))[0]
            check.add(part.features[~is_trained], part.keys[~is_trained])
        return settled(check.faults(), dataset.source.analysis.allow)
