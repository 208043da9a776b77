"""The deployed model: what scores events, and how it reads and judges them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from sigsift.analysis.schema import Analysis
from sigsift.assessment.metrics import Metrics
from sigsift.ensembles.members import bag_outputs
from sigsift.ensembles.seen import LeakCheck, Seen
from sigsift.errors import InputError, listed
from sigsift.events import Events
from sigsift.folds import Split
from sigsift.higgsml import layout as higgsml
from sigsift.reading.reader import EventReader, check_classes
from sigsift.reading.source import Source
from sigsift.runs import contents
from sigsift.runs.folder import RunFolder
from sigsift.scoring.classes import Classes
from sigsift.scoring.discriminants import Discriminant, SignalProbability
from sigsift.stats.weights import scale_factors

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bag:
    """Fitted members with their discriminant, and what they were trained on."""

    estimators: list[BaseEstimator]
    split: Split
    seen: Seen
    discriminant: Discriminant
    classes: Classes
    shown: dict[str, int] = field(default_factory=dict)  # the outputs beside the score, by name

    @classmethod
    def of_run(cls, folder: RunFolder) -> Self:
        """Load one."""
        estimators = [member.estimator for member in contents.members(folder)]
        manifest, seen = folder.manifest(), contents.seen(folder)
        discriminant = contents.discriminant(folder)
        if points := manifest.analysis.points:
            estimators = [estimator.at(points) for estimator in estimators]
        classes, shown = manifest.identity.classes, manifest.shown_outputs
        return cls(estimators, manifest.split, seen, discriminant, classes, shown)

    def at(self, point: Sequence[float]) -> Self:
        """The bag of a scan, at one value of the parameters."""
        estimators = [estimator.at([point]) for estimator in self.estimators]
        return replace(self, estimators=estimators, discriminant=SignalProbability(), shown={})

    def outputs(self, features: np.ndarray, keys: np.ndarray, jobs: int | None = -1) -> np.ndarray:
        """Probabilities of shape (events, classes), in float32."""
        folds = self.split.by_key(keys) if self.split.routes else None
        count = len(self.classes.names)
        outputs = bag_outputs(self.estimators, self.split, features, count, folds, jobs)
        return outputs.astype(np.float32)

    def score(
        self,
        features: np.ndarray,
        keys: np.ndarray,
        jobs: int | None = -1,
        variable: np.ndarray | None = None,
    ) -> np.ndarray:
        """Each event's score, in float32. A decorrelated one needs its `variable`."""
        return self.discriminant(self.outputs(features, keys, jobs), variable)

    def columns(
        self,
        features: np.ndarray,
        keys: np.ndarray,
        jobs: int | None = -1,
        variable: np.ndarray | None = None,
    ) -> np.ndarray:
        """The score and then each output that is shown, of shape (columns, events)."""
        outputs = self.outputs(features, keys, jobs)
        return np.vstack(
            [self.discriminant(outputs, variable), outputs.T[list(self.shown.values())]]
        )

    def leak_check(self) -> LeakCheck:
        """A fresh watch for training events among those that get scored."""
        return LeakCheck(self.seen, self.split.routes)

    def leak_warnings(self, events: Events) -> list[str]:
        """A warning if some of these events would be scored by a member that trained on them."""
        return self.leak_check().add(events.features, events.keys).warnings()


def read_like_run(source: Source, keyed: bool, yields: dict[str, float] | None) -> Events:
    """Labelled events to judge a run by, each sample scaled to its yield there if given."""
    if not (source.analysis.samples or source.analysis.label):
        raise InputError(
            "The run has samples, so give an analysis.toml that lists the files of each."
        )
    reader = EventReader(_with_own_weight(source.scaled()), keyed)
    events = reader.read()
    own = events.yields
    if yields is None or not source.analysis.samples:
        check_classes(events, source)
    if yields is None:
        return events
    if missing := [name for name in yields if yields[name] and not own.get(name)]:
        raise InputError(
            f"{source.name} has no events of the run's sample {listed(missing)}. Add it, or evaluate with --no-rescale."
        )
    check_classes(events, source)
    if unknown := [name for name in own if name not in yields]:
        raise InputError(
            f"The run has no yield for the sample {listed(unknown)}. Remove it, or evaluate with --no-rescale."
        )
    factors = scale_factors(
        events.weights, events.samples, np.array([yields[name] for name in own])
    )
    logger.info(
        "Scaled %s to the run's yields: %s.",
        source.name + "".join({f":{item.kaggle_set}" for item in source.inputs if item.kaggle_set}),
        ", ".join(f"{n} x {f:.6g}" for n, f in zip(own, factors, strict=True)),
    )
    places = np.array([list(yields).index(name) for name in own], np.int16)
    weights = events.weights * factors[events.samples]
    return replace(
        events, weights=weights, samples=places[events.samples], sample_names=tuple(yields)
    )


def _with_own_weight(source: Source) -> Source:
    """HiggsML's layouts differ in their weight columns, and `KaggleWeight` is normalised by set."""
    analysis: Analysis = source.analysis
    if not source.is_higgsml or analysis.weight not in ("Weight", "KaggleWeight"):
        return source
    first = source.inputs[0]
    by_set = first.kaggle_set in ("training", "public", "private") and first.table.find(
        "KaggleWeight"
    )
    weight = "KaggleWeight" if by_set else higgsml.weight_column(first.table) or analysis.weight
    return replace(source, analysis=analysis.changed(weight=weight))


def announce(metrics: Metrics, known: Sequence[str] = ()) -> None:
    """Log what a user should know beside the result, but not the `known` warnings again."""
    if metrics.negative_share:
        share = metrics.negative_share_selected
        more = "" if share is None else f", and {share:.1%} of those above the cut"
        logger.info("Negative weights: %s of the events%s.", f"{metrics.negative_share:.1%}", more)
    for name, row in metrics.samples.items():
        above = (
            f"; above the cut {row['selected_yield']:.6g} from {row['selected_events']:,}"
            if "selected_yield" in row
            else ""
        )
        logger.info(
            "Yield of %s: %.8g from %s events%s.", name, row["yield"], f"{row['events']:,}", above
        )
    for warning in metrics.warnings:
        if warning not in known:
            logger.warning("%s", warning)
