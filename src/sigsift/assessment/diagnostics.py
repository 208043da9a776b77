"""Inspect fitted members and their training events, for the report."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator

from sigsift.analysis.schema import Analysis
from sigsift.assessment.inspection import ExpertSummary, FederationSummary, Inspection, Overtraining
from sigsift.estimator import last_step
from sigsift.events import Events
from sigsift.federation.estimators import FederationClassifier
from sigsift.federation.routers import UMAPRouter
from sigsift.learning.classes import BINARY, Classes
from sigsift.learning.members import Member, member_outputs
from sigsift.learning.parametrised import Parametrised
from sigsift.scoring.classes import plain_discriminant
from sigsift.stats.candidates import event_numbers
from sigsift.stats.histograms import Shapes, score_edges
from sigsift.stats.overtraining import weighted_ks
from sigsift.stats.scored import Scored
from sigsift.stats.weights import balanced
from sigsift.tasks.resources import one_thread
from sigsift.trees import TreesClassifier

_JUDGED_EVENTS = 20_000
_SHOWN_EVENTS = 100_000
_SHUFFLED_ROWS = 33_000  # events times features, for the importance; more in a large run
_CORRELATED = 60  # features
_MAPPED_EVENTS, _COMPARED_ROUTERS = 6000, 10
_REPLAYED_EVENTS, _REPLAYED_STEPS = 5000, 30


def inspect(
    members: list[Member],
    events: Events,
    held: np.ndarray,
    validation: Events | None,
    analysis: Analysis,
    classes: Classes = BINARY,
) -> Inspection:
    """`held` masks the events that the first member left out. With none, `validation` stands in."""
    first = members[0].estimator
    pool = events if held.any() or validation is None else validation
    unseen_rows = _some(held if held.any() else len(pool), _JUDGED_EVENTS)
    own_rows, shown_rows = _some(~held, _JUDGED_EVENTS), _some(len(held), _SHOWN_EVENTS)
    learned, unseen, shown = events[own_rows], pool[unseen_rows], events[shown_rows]
    scored = [
        _scored(first, learned, members[0].own, own_rows, ~held, classes),
        _scored(
            first, unseen, members[0].held_out if held.any() else None, unseen_rows, held, classes
        ),
    ]
    curves = [learning_curve(member.estimator) for member in members]
    is_federation, groups = isinstance(first, FederationClassifier), shown.groups
    shuffled = _shuffled_together(analysis)
    columns = [list(map(analysis.features.index, names)) for names in shuffled.values()]
    inner, samples = first, [learned, unseen]
    if isinstance(first, Parametrised):
        inner = first.estimator_
        samples = [
            replace(s, features=first.inputs_at(s.features, first.points[0])) for s in samples
        ]
    return Inspection(
        learning_curves=curves
        if curves[0]
        else [_boosting_curve(inner, samples[0], samples[1], classes)],
        overtraining=[_overtraining(scored, label) for label in (False, True)],
        own_and_unseen=scored,
        shapes=[Shapes.of(x, shown.weights, shown.labels, groups) for x in shown.features.T],
        correlations=[
            _correlations(shown.features[np.flatnonzero(shown.labels == label)[:_JUDGED_EVENTS]])
            for label in (False, True)
        ],
        importance=_importance(first, unseen, columns, classes),
        federation=_federation(members, unseen.features, scored[1]) if is_federation else None,
        shuffled=shuffled,
        boosting=_blended_boosting(inner, samples[0], samples[1], classes),
    )


def _some(allowed: np.ndarray | int, most: int) -> np.ndarray:
    """Rows in random order, out of a mask or a count. Only these are read: features may be on disk."""
    rows = np.arange(allowed) if isinstance(allowed, int) else np.flatnonzero(allowed)
    return np.random.default_rng(0).choice(rows, min(most, len(rows)), replace=False)


def _scored(
    estimator: BaseEstimator,
    sample: Events,
    stored: np.ndarray | None,
    rows: np.ndarray,
    mask: np.ndarray,
    classes: Classes,
) -> Scored:
    """A sample from `rows`, by the outputs that training stored for the events in `mask`, if any."""
    if stored is None:
        return sample.scored(_scores(estimator, sample.features, classes))
    return sample.scored(
        plain_discriminant(classes)(stored[np.searchsorted(np.flatnonzero(mask), rows)])
    )


def _scores(estimator: BaseEstimator, features: np.ndarray, classes: Classes) -> np.ndarray:
    return plain_discriminant(classes)(member_outputs(estimator, features, len(classes.names)))


def _overtraining(parts: list[Scored], label: bool) -> Overtraining | None:
    learned, unseen = (part[part.labels == label] for part in parts)
    if min(learned.weights.sum(), unseen.weights.sum()) <= 0:
        return None
    scores = np.append(learned.scores, unseen.scores)
    # Validation events have weights on another scale, which would tell the groups apart.
    weights = np.append(
        learned.weights / learned.weights.mean(), unseen.weights / unseen.weights.mean()
    )
    is_unseen = np.arange(len(scores)) >= len(learned.scores)
    groups = None
    if learned.groups is not None or unseen.groups is not None:
        numbers = [event_numbers(len(part.scores), part.groups) for part in (learned, unseen)]
        groups = np.append(numbers[0], numbers[1] + len(learned.scores))
    edges = score_edges(parts[0].scores, parts[0].labels)
    shapes = Shapes.of(scores, weights, is_unseen, groups, edges)
    return Overtraining(shapes, *weighted_ks(scores, weights, is_unseen, groups))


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


def _shuffled_together(analysis: Analysis) -> dict[str, list[str]]:
    """Each feature that is part of no object, and then each object's features.

    An azimuth shuffled alone breaks every angle to its object, and would be credited with them.
    """
    objects = {
        name: [text for text in dict.fromkeys(slot.features) if text in analysis.features]
        for name, slot in analysis.slots.items()
    }
    taken = {text for features in objects.values() for text in features}
    alone = {text: [text] for text in analysis.features if text not in taken}
    return alone | {
        f"{n} (object)" if n in alone else n: particle for n, particle in objects.items()
    }


def _importance(
    estimator: BaseEstimator, unseen: Events, columns: list[list[int]], classes: Classes
) -> np.ndarray | None:
    """For each list of `columns`: the rise in log loss when they are shuffled, and its error."""
    width = len(columns)
    if not _has_both_classes(unseen):
        return None
    # Drawn by weight, since an event that weighs next to nothing costs as much to score.
    draws = max(200, max(_SHUFFLED_ROWS, 4 * len(unseen)) // width)
    reached = np.cumsum(balanced(np.abs(unseen.weights), unseen.labels))
    counts = np.diff(np.round(reached / reached[-1] * draws), prepend=0)
    events, shares = unseen[np.flatnonzero(counts)], counts[counts > 0] / draws

    def losses(number: int | None) -> np.ndarray:
        features = events.features.copy()
        if number is not None:
            # The events are in random order, so a rotation is a shuffle.
            shuffled_columns = columns[number]
            features[:, shuffled_columns] = np.roll(
                features[:, shuffled_columns], 1 + number % (len(events) - 1), 0
            )
        return events.scored(_scores(estimator, features, classes)).losses

    with one_thread(), ThreadPoolExecutor(2) as pool:
        plain, *shuffled = pool.map(losses, [None, *range(width)])
    rises = np.array(shuffled) - plain
    means = rises @ shares
    return np.column_stack([means, np.sqrt(np.square((rises - means[:, None]) * shares).sum(1))])


def learning_curve(estimator: BaseEstimator) -> dict[str, np.ndarray]:
    """Return the losses that an estimator recorded, by name."""
    estimator = last_step(estimator)
    if hasattr(estimator, "parts_"):
        return learning_curve(estimator.parts_[0].estimators[0])
    if hasattr(estimator, "estimator_"):
        return learning_curve(estimator.estimator_)
    if isinstance(estimator, FederationClassifier):
        return learning_curve((estimator.global_ or estimator.experts_[0]).estimator)
    return getattr(estimator, "learning_curve_", {})


def _boosting_curve(
    estimator: BaseEstimator, learned: Events, unseen: Events, classes: Classes
) -> dict[str, np.ndarray]:
    """Trees that don't stop early record no losses, so replay their rounds."""
    samples = [part[np.arange(min(len(part), _REPLAYED_EVENTS))] for part in (learned, unseen)]
    if isinstance(estimator, FederationClassifier):
        if estimator.global_ is None:
            samples = [part[estimator.router_.predict(part.features) == 0] for part in samples]
        estimator = (estimator.global_ or estimator.experts_[0]).estimator
    trees = getattr(estimator, "estimator_", estimator)
    if not isinstance(trees, TreesClassifier) or len(trees.classes_) != len(classes.names):
        return {}
    rounds = np.arange(1, trees.booster_.num_boosted_rounds() + 1)
    stops = np.unique(np.geomspace(1, len(rounds), _REPLAYED_STEPS).round().astype(int)).tolist()

    def losses(part: Events) -> np.ndarray:
        steps = [
            trees.booster_.inplace_predict(
                part.features, iteration_range=span, predict_type="margin"
            )
            for span in pairwise([0, *stops])
        ]
        margins = np.cumsum(steps, axis=0)
        if len(classes.names) == 2:
            scores = expit(margins + np.diff(trees.prior_))
        else:
            scores = map(plain_discriminant(classes), softmax(margins + trees.prior_, axis=2))
        return np.interp(rounds, stops, [part.scored(row).log_loss() for row in scores])

    return {
        name: losses(part)
        for name, part in zip(("training loss", "held-out loss"), samples, strict=True)
        if _has_both_classes(part)
    }


def _blended_boosting(
    estimator: BaseEstimator, learned: Events, unseen: Events, classes: Classes
) -> dict[str, np.ndarray]:
    """A blend's networks keep only their last epoch, but its trees can be replayed."""
    for part in getattr(estimator, "parts_", ()):
        if isinstance(part.estimators[0], TreesClassifier):
            samples = (events[:_REPLAYED_EVENTS] for events in (learned, unseen))
            learned, unseen = (
                replace(s, features=np.asarray(part.transformer.transform(s.features)))
                for s in samples
            )
            return _boosting_curve(part.estimators[0], learned, unseen, classes)
    return {}


def _has_both_classes(events: Events) -> bool:
    return len(np.unique(events.labels[events.weights != 0])) == 2


def _stability(members: list[Member], features: np.ndarray) -> dict[str, Any]:
    """Hubert and Arabie's adjusted Rand index is 1 for equal clusters, and 0 for unrelated ones."""
    from sklearn.metrics import adjusted_rand_score

    routers = [member.estimator.router_ for member in members[:_COMPARED_ROUTERS]]
    clusters = [router.predict(features[:_MAPPED_EVENTS]) for router in routers]
    pairs = [(a, b) for a, b in combinations(clusters, 2) if np.ptp(a) or np.ptp(b)]
    if not (
        indices := [adjusted_rand_score(*pair) for pair in pairs]
    ):  # one member, or no clusters
        return {}
    return {
        "experts": [len(member.estimator.experts_) for member in members],
        "adjusted_rand": float(np.mean(indices)),
        "least_adjusted_rand": float(min(indices)),
    }


def _federation(members: list[Member], features: np.ndarray, scored: Scored) -> FederationSummary:
    federation = members[0].estimator
    router = federation.router_
    clusters = router.predict(features)
    experts = []
    for number, expert in enumerate(federation.experts_):
        in_cluster = scored[clusters == number]
        auc = (
            in_cluster.auc()
            if min(in_cluster.yields(np.ones(len(in_cluster.labels), bool))) > 0
            else None
        )
        experts.append(ExpertSummary(expert.events, expert.purity, expert.seconds, auc))
    summary = FederationSummary(experts, federation.router_seconds_, federation.search_)
    summary = replace(summary, stability=_stability(members, features))
    if not isinstance(router, UMAPRouter):
        return summary
    shown = slice(_MAPPED_EVENTS)
    points = router.transform(features[shown])
    return replace(summary, points=points, clusters=clusters[shown], labels=scored.labels[shown])
