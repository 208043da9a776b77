"""From trained members to the cut, the metrics and the files of a complete run."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sigsift.analysis.schema import SIGNAL_REGION
from sigsift.ensembles.bagging import growth
from sigsift.ensembles.members import Member, bag_outputs, out_of_fold, whole_bag
from sigsift.ensembles.seen import Seen
from sigsift.events import Events
from sigsift.higgsml import layout as higgsml
from sigsift.inference.metrics import Metrics
from sigsift.runs import folder as files
from sigsift.stats import cuts
from sigsift.stats.fingerprints import fingerprints
from sigsift.stats.scored import Scored
from sigsift.stats.splits import stratified_folds
from sigsift.stats.weights import weight_bands
from sigsift.storage import objects
from sigsift.storage.atomic import write_json
from sigsift.storage.disk_rows import chunks_of
from sigsift.tables.writers import write_table
from sigsift.workflow.diagnostics import diagnose
from sigsift.workflow.job import Job
from sigsift.workflow.model import Bag, announce, judge
from sigsift.workflow.regions import systematics_table
from sigsift.workflow.reporting import write_report

_VALIDATION_FOLDS = 5
_PROBE_EVENTS = 5000
_USELESS_AUC = 0.6
_NO_CUT = (
    "No cut keeps enough simulated background to be trusted, so everything is selected. "
    "Simulate more background events."
)


@dataclass(frozen=True)
class _Choice:
    """A cut on the assessed events' own scores, and the cross-selection quoted in its place."""

    cut: float | None = None
    crossed: np.ndarray | None = None
    warnings: tuple[str, ...] = ()


def finish(job: Job, folder: files.RunFolder) -> None:
    """Write all results, and the completion marker last."""
    split, folds = job.problem.split, job.problem.folds
    members = folder.members(split.members)
    job.check_unchanged(folder.manifest()["inputs"])
    marks = np.concatenate([fingerprints(chunk) for chunk in chunks_of(job.events.features)])
    keys = job.events.keys if split.routes else job.events.ids
    probe = np.random.default_rng(0).permutation(len(marks))[:_PROBE_EVENTS]
    seen = Seen.of(marks, keys, job.events.features[probe], keys[probe])
    bag = Bag([member.estimator for member in members], split, seen)

    validation = job.others.get("validation")
    if validation is None:
        events, parts = job.events, folds[0]
        scores = out_of_fold(members, split, folds)[:, 1].astype(np.float32)
    else:
        events, scores = validation, bag.score(validation.features, validation.keys)
        strata, groups = weight_bands(events.weights, events.samples), events.groups
        parts = stratified_folds(strata, _VALIDATION_FOLDS, 0, split.seed, groups)
    scored = events.scored(scores)
    choice = _choose(job, scored, parts)
    metrics = _metrics(job, members, bag, events, scored, choice)
    regions = job.regions.histograms(_held_out_scorer(job, bag), scored, choice.cut)
    if choice.cut is not None:
        metrics.systematics = systematics_table(
            regions["regions"][SIGNAL_REGION], choice.cut, job.yardstick.significance
        )

    if validation is None or split.folds == 1:
        _write_scores(folder, events, scores)
    else:
        _write_scores(
            folder, job.events, out_of_fold(members, split, folds)[:, 1].astype(np.float32)
        )
    assessed = {
        "labels": scored.labels,
        "scores": scores,
        "weights": scored.weights,
        "samples": scored.samples,
        "groups": scored.groups,
    }
    selected = choice.crossed
    if selected is None and choice.cut is not None:
        selected = cuts.passes(scores, choice.cut)
    rest = {
        "selected": selected,
        "cut": choice.cut,
        "ids": events.ids,
        "sample_names": events.sample_names,
    }
    objects.save(folder / files.ASSESSED, {**assessed, **rest})
    objects.save(folder / files.SEEN, vars(seen))
    objects.save(
        folder / files.DIAGNOSTICS,
        diagnose(job, members, scores, choice.cut) | regions,
    )
    write_json(folder / files.METRICS, metrics.as_dict())
    write_report(folder)
    folder.finish()
    announce(metrics, job.warnings)


def _held_out_scorer(job: Job, bag: Bag) -> Callable[[Events, bool], np.ndarray]:
    """Scores for other readings of the input, in which a training event keeps its nominal fold."""
    split, rows, ids = bag.split, job.events.rows, job.events.ids

    def score(events: Events, simulated: bool) -> np.ndarray:
        if split.routes or split.folds == 1:
            return bag.score(events.features, events.keys)
        # Any other event gets folds too, so that its score is spread like an out-of-fold one.
        has_id = bool(job.source.analysis.id)
        folds = split.by_key(events.ids if has_id else events.rows)
        if simulated:
            for known, own in [(ids, events.ids)] * has_id + [(rows, events.rows)]:
                order = np.argsort(known, kind="stable")
                at = order[np.searchsorted(known, own, sorter=order) % len(known)]
                folds[:, known[at] == own] = job.problem.folds[:, at[known[at] == own]]
        return bag_outputs(bag.estimators, split, events.features, 2, folds, -1)[:, 1].astype(
            np.float32
        )

    return score


def _choose(job: Job, scored: Scored, parts: np.ndarray) -> _Choice:
    if not job.source.is_weighted:
        return _Choice()
    significance, rule = job.yardstick.significance, job.settings.cut
    curve = cuts.curve_of(scored, significance)
    best = curve.best(rule)
    cut = float(curve.cut[-1 if best is None else best])
    if best is None or rule == "peak":
        return _Choice(cut, None, (_NO_CUT,) * (best is None))
    return _Choice(cut, cuts.cross_select(scored, parts, significance))


def _metrics(
    job: Job, members: list[Member], bag: Bag, events: Events, scored: Scored, choice: _Choice
) -> Metrics:
    split, folds, yardstick = job.problem.split, job.problem.folds, job.yardstick
    by_folds = events is job.events
    metrics = judge(
        events,
        scored,
        "out-of-fold" if by_folds else "validation",
        job.simulated or higgsml.are_toys(events.ids, job.source.analysis.id),
        yardstick,
        choice.cut,
        choice.crossed,
    )
    metrics.biased = job.settings.cut == "peak" and choice.cut is not None
    metrics.warnings[:0] = [*job.warnings, *choice.warnings]
    if metrics.auc < _USELESS_AUC:
        metrics.warnings.append(
            "The model hardly separates the classes. Check the features, or train longer."
        )
    if not by_folds:
        metrics.warnings += bag.leak_warnings(events)
    elif split.repeats == 1:
        metrics.bag_growth = [{"members": split.members, "auc": metrics.auc, "ams": metrics.ams}]
    else:
        significance = yardstick.significance if job.source.is_weighted else None
        metrics.bag_growth = growth(members, split, folds, scored, significance)

    if job.problem.score_own and metrics.selected_fraction is not None:
        # All members together spread their scores less than the few that left an event out.
        together = whole_bag(members, split, folds)[:, 1].astype(np.float32)
        metrics.cut = cuts.cut_at_fraction(together, metrics.selected_fraction)
    for name, other in job.others.items():
        if name != "validation" and metrics.cut is not None:
            own = other.scored(bag.score(other.features, other.keys))
            values = judge(
                other, own, name, job.simulated, replace(yardstick, fixed_totals=True), metrics.cut
            ).as_dict()
            metrics.sets[name] = {
                key: values[key]
                for key in ("ams", "ams_interval", "signal", "background", "auc", "events")
            }
    return metrics


def _write_scores(folder: files.RunFolder, events: Events, scores: np.ndarray) -> None:
    names = np.array(events.sample_names, object)
    chunks = (
        {
            "event_id": events.ids[rows],
            "sample": names[events.samples[rows]],
            "label": events.labels[rows].astype(np.int8),
            "weight": events.weights[rows],
            "score": scores[rows],
        }
        for rows in (slice(start, start + 500_000) for start in range(0, len(events), 500_000))
    )
    write_table(folder / files.SCORES, chunks)
