"""What the report needs of the events and the members, reduced to small arrays."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from sigsift.data.events import Events
from sigsift.ensembles.members import Member, member_outputs
from sigsift.features.base import last_step
from sigsift.federation.estimators import FederationClassifier
from sigsift.federation.routers import UMAPRouter
from sigsift.stats.cuts import passes
from sigsift.stats.histograms import PLOT_EDGES, histograms, shape_edges
from sigsift.stats.overtraining import efficiency, weighted_ks
from sigsift.stats.scored import Scored
from sigsift.stats.weights import balanced
from sigsift.workflow.job import Job

_JUDGED_EVENTS = 20_000
_SHOWN_EVENTS = 100_000
_PROBE_EVENTS = 5000
_SHUFFLED_ROWS = 75_000  # events times features, for the importance
_CORRELATED = 60  # features
_MAPPED_EVENTS = 6000


def diagnose(
    job: Job, members: list[Member], scores: np.ndarray, cut: float | None
) -> dict[str, Any]:
    """Plain values for the run folder. What needs one member takes the first."""
    first, held = members[0].estimator, job.problem.split.held_out(job.problem.folds, 0)
    pool, allowed = (job.events, held) if held.any() else (job.others["validation"], None)
    unseen, own = _some(pool, allowed, _JUDGED_EVENTS), _some(job.events, ~held, _JUDGED_EVENTS)
    scored = [part.scored(member_outputs(first, part.features, 2)[:, 1]) for part in (own, unseen)]
    shown = _some(job.events, None, _SHOWN_EVENTS)
    found: dict[str, Any] = {
        "learning_curves": [learning_curve(member.estimator) for member in members],
        "overtraining": [_overtraining(scored, label, cut) for label in (False, True)],
        "inputs": [_shapes(column, shown.weights, shown.labels) for column in shown.features.T],
        "correlations": [
            _correlations(shown.features[shown.labels == label][:20_000]) for label in (0, 1)
        ],
        "importance": _importance(first, unseen),
        "probe": shown.features[:_PROBE_EVENTS],  # what an export is checked on
    }
    values = job.regions.sculpt_values(job.events)
    if values is not None and cut is not None and "validation" not in job.others:
        passed = job.events.weights * passes(scores, cut)
        before, after = (
            _shapes(values, weights, job.events.labels) for weights in (job.events.weights, passed)
        )
        found["sculpting"] = {"name": job.regions.sculpted, "before": before, "after": after}
    if isinstance(first, FederationClassifier):
        found["federation"] = _federation(first, unseen.features, scored[1])
    return found


def _some(events: Events, allowed: np.ndarray | None, most: int) -> Events:
    """A random sample of the allowed events."""
    rows = np.arange(len(events)) if allowed is None else np.flatnonzero(allowed)
    return events[np.random.default_rng(0).choice(rows, min(most, len(rows)), replace=False)]


def _shapes(
    values: np.ndarray, weights: np.ndarray, groups: np.ndarray, edges: Any = None
) -> dict[str, np.ndarray]:
    edges = shape_edges(values) if edges is None else edges
    sums, squares = histograms(values, weights, groups, 2, edges)
    return {"edges": edges, "sums": sums, "squares": squares}


def _overtraining(parts: list[Scored], label: bool, cut: float | None) -> dict[str, Any] | None:
    """One class's training events, as group 0, against its held-out ones."""
    own, unseen = (part[part.labels == label] for part in parts)
    if min(own.weights.sum(), unseen.weights.sum()) <= 0:
        return None
    scores = np.append(own.scores, unseen.scores)
    # Validation events have weights on another scale, which would tell the groups apart.
    weights = np.append(own.weights / own.weights.mean(), unseen.weights / unseen.weights.mean())
    is_unseen = np.arange(len(scores)) >= len(own.scores)
    found: dict[str, Any] = {**_shapes(scores, weights, is_unseen, PLOT_EDGES)}
    found["ks"], found["p_value"] = weighted_ks(scores, weights, is_unseen)
    if cut is not None:
        found["efficiencies"] = [
            efficiency(passes(part.scores, cut), part.weights) for part in (own, unseen)
        ]
    return found


def _correlations(features: np.ndarray) -> np.ndarray:
    """Pearson's, unweighted, over the events where both features are defined."""
    values = features[:, :_CORRELATED].astype(float)
    defined = (~np.isnan(values)).astype(float)
    values = np.nan_to_num(values - np.nansum(values, 0) / np.maximum(defined.sum(0), 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        counts = defined.T @ defined
        means = values.T @ defined / counts
        variances = np.square(values).T @ defined / counts - means**2
        return (values.T @ values / counts - means * means.T) / np.sqrt(variances * variances.T)


def _importance(estimator: Any, unseen: Events) -> np.ndarray | None:
    """Of shape (features, 2): the rise in log loss when one is shuffled, and its error."""
    width = unseen.features.shape[1]
    events = unseen[np.arange(min(len(unseen), max(200, _SHUFFLED_ROWS // width)))]
    if len(np.unique(events.labels[events.weights != 0])) < 2:
        return None
    shares = balanced(np.abs(events.weights), events.labels) / len(events)

    def losses(column: int | None) -> np.ndarray:
        features = events.features.copy()
        if column is not None:
            features[:, column] = np.roll(
                features[:, column], 1 + column % (len(events) - 1)
            )  # they are in random order
        return events.scored(member_outputs(estimator, features, 2)[:, 1]).losses

    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        plain, *shuffled = pool.map(losses, [None, *range(width)])
    rises = np.array(shuffled) - plain
    means = rises @ shares
    return np.column_stack([means, np.sqrt(np.square((rises - means[:, None]) * shares).sum(1))])


def learning_curve(estimator: Any) -> dict[str, np.ndarray]:
    """The losses that an estimator recorded, by name."""
    estimator = last_step(estimator)
    if hasattr(estimator, "parts_"):
        return learning_curve(estimator.parts_[0].estimators[0])
    if hasattr(estimator, "estimator_"):
        return learning_curve(estimator.estimator_)
    return getattr(estimator, "learning_curve_", {})


def _federation(
    federation: FederationClassifier, features: np.ndarray, scored: Scored
) -> dict[str, Any]:
    router = federation.router_
    clusters = router.predict(features)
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
        shown = slice(_MAPPED_EVENTS)
        found |= {
            "points": router.transform(features[shown]),
            "clusters": clusters[shown],
            "labels": scored.labels[shown],
        }
    return found
