"""What the report needs of the events and the members, reduced to small arrays."""

from typing import Any

import numpy as np

from sigsift.data.events import Events
from sigsift.ensembles.members import Member, member_outputs
from sigsift.features.base import last_step
from sigsift.federation.estimators import FederationClassifier
from sigsift.federation.routers import UMAPRouter
from sigsift.workflow.job import Job

_UNSEEN_EVENTS = 50_000
_MAPPED_EVENTS = 6000


def diagnose(job: Job, members: list[Member]) -> dict[str, Any]:
    """Plain values for the run folder. What needs one member takes the first."""
    first, held = members[0].estimator, job.problem.split.held_out(job.problem.folds, 0)
    unseen = _some(job.events, held, _UNSEEN_EVENTS) if held.any() else job.others["validation"]
    found: dict[str, Any] = {
        "learning_curves": [learning_curve(member.estimator) for member in members]
    }
    if isinstance(first, FederationClassifier):
        found["federation"] = _federation(first, unseen)
    return found


def _some(events: Events, allowed: np.ndarray, most: int) -> Events:
    """A random sample of the allowed events."""
    return events[np.random.default_rng(0).permutation(np.flatnonzero(allowed))[:most]]


def learning_curve(estimator: Any) -> dict[str, np.ndarray]:
    """The losses that an estimator recorded, by name."""
    estimator = last_step(estimator)
    if hasattr(estimator, "parts_"):
        return learning_curve(estimator.parts_[0].estimators[0])
    if hasattr(estimator, "estimator_"):
        return learning_curve(estimator.estimator_)
    return getattr(estimator, "learning_curve_", {})


def _federation(federation: FederationClassifier, unseen: Events) -> dict[str, Any]:
    router = federation.router_
    clusters = router.predict(unseen.features)
    scored = unseen.scored(member_outputs(federation, unseen.features, 2)[:, 1])
    experts = []
    for number, expert in enumerate(federation.experts_):
        own = scored[clusters == number]
        auc = own.auc() if min(own.yields(np.ones(len(own.labels), bool))) > 0 else None
        experts.append(
            {
                "events": expert.events,
                "purity": expert.purity,
                "seconds": expert.seconds,
                "auc": auc,
            }
        )
    found = {
        "experts": experts,
        "router_seconds": federation.router_seconds_,
        "search": federation.search_,
    }
    if isinstance(router, UMAPRouter):
        shown = _some(unseen, np.ones(len(unseen), bool), _MAPPED_EVENTS)
        found |= {
            "points": router.transform(shown.features),
            "clusters": router.predict(shown.features),
            "labels": shown.labels,
        }
    return found
