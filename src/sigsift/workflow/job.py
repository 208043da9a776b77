"""A training job: everything read and checked, before anything is trained or written."""

import logging
import platform
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from sigsift.analysis.limits import MEMORY_VARIABLE, most_loaded
from sigsift.analysis.schema import Analysis
from sigsift.analysis.settings import Settings
from sigsift.analysis.toml_file import is_analysis_file, read_analysis
from sigsift.ensembles.members import Problem
from sigsift.errors import InputError, suggest
from sigsift.events import Events
from sigsift.federation.streaming import check_streamable
from sigsift.folds import Split
from sigsift.higgsml import layout as higgsml
from sigsift.inference.metrics import Yardstick
from sigsift.reading.guards import check_collision_data, leak_warnings, outlier_warnings
from sigsift.reading.id_guards import crowding_warnings, id_warnings
from sigsift.reading.reader import EventReader, check_classes, class_factors
from sigsift.reading.source import Source, completed, open_inputs, open_source
from sigsift.runs.folder import unplaced
from sigsift.stats.significance import CHALLENGE_REGULARISER, Significance
from sigsift.stats.weights import weight_bands
from sigsift.storage import objects
from sigsift.storage.atomic import checksum
from sigsift.workflow import presets
from sigsift.workflow.model import read_like_run
from sigsift.workflow.regions import Regions, changed_inputs

logger = logging.getLogger(__name__)

_LIBRARIES = ("sigsift", "numpy", "scikit-learn", "jax", "numba", "xgboost", "xgboost-cpu")
_MODEL_KEYS = {"name": "model", "set": "parameters"}
NO_YIELDS = (
    "The events have no weights, so they train with equal ones, and there is no significance "
    "and no cut. To get them, give --weight EXPR or --yields S B."
)


@dataclass
class Job:
    """`others` holds further labelled events: "validation", and the Kaggle sets to report."""

    source: Source
    settings: Settings
    events: Events
    problem: Problem
    others: dict[str, Events]
    regions: Regions
    warnings: list[str]
    stamps: dict[Path, tuple[int, int]]  # each input's size and time, from before it was read
    folds_by_event: bool  # format 1 dealt out rows

    @cached_property
    def most_loaded(self) -> int | None:
        """In a stream, the events that one expert may load. It decides the scores."""
        return most_loaded(*self.events.features.shape) if self.settings.stream else None

    @property
    def simulated(self) -> bool:
        return higgsml.are_toys(self.events.ids, self.source.analysis.id)

    def check_unchanged(self, checksums: dict[str, str]) -> None:
        """Refuse inputs that have been written to since the events were read."""
        for path, stamp in self.stamps.items():
            if _stamp(path) != stamp and not (
                path.exists() and checksum(path) == checksums[str(path)]
            ):
                raise changed_inputs(str(path))

    @property
    def yardstick(self) -> Yardstick:
        regulariser = CHALLENGE_REGULARISER if self.source.is_higgsml else 0.0
        fixed = (
            self.source.is_higgsml
            or bool(self.source.analysis.yields)
            or "validation" in self.others
        )
        return Yardstick(
            Significance(regulariser, self.settings.background_uncertainty),
            self.settings.resamples,
            fixed,
        )

    def manifest(self) -> dict[str, Any]:
        """What `run.json` holds. A resumed run must have the same `identity`."""
        analysis = self.source.analysis.model_dump(mode="json")
        limit = {f"an expert's load under {MEMORY_VARIABLE}": self.most_loaded}
        return {
            "identity": {
                "settings": self.settings.model_dump(mode="json")
                | {"parameters": _texts(self.settings.parameters)},
                "analysis": unplaced(self.source.analysis),
                "events": self.events.digest(),
                **{f"{name} events": events.digest() for name, events in self.others.items()},
                **(limit if self.settings.stream else {}),
            },
            "analysis": analysis,
            "regulariser": self.yardstick.significance.regulariser,
            "yields": self.events.yields,
            "factors": self.regions.factors.tolist(),
            "inputs": {str(path): checksum(path) for path in self.stamps},
            "folds_by_event": self.folds_by_event,
            "versions": _versions(),
        }


def _stamp(path: Path) -> tuple[int, int]:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else (0, 0)


def _texts(parameters: dict[str, Any]) -> dict[str, str]:
    """As on the command line, so that Python can resume what the command began."""
    return {
        key: ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        for key, value in parameters.items()
    }


def _versions() -> dict[str, str]:
    found = {name: d.version for name in _LIBRARIES for d in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **found}


def prepare(
    data: Any,
    options: dict[str, Any],
    validation: Any,
    scratch: Path,
    started: dict[str, Any] | None = None,
) -> Job:
    """Check the options, then the model, and only then read the events.

    `started` is the manifest of the run that is being resumed.
    """
    options = {key: value for key, value in options.items() if value is not None}
    custom = None if isinstance(options.get("model", ""), str) else options.pop("model")
    source, settings = _describe(data, options)
    source, kaggle_sets = _training_set(completed(source))
    settings = _filled(settings, source, custom, validation is not None)
    estimator = presets.build(settings, source.analysis) if custom is None else custom
    split = Split(settings.split or "", settings.folds or 0, settings.repeats or 0, settings.seed)

    if settings.stream:
        check_streamable(estimator)
    other = None
    if validation is not None:
        other = open_source(validation, source.analysis, own_select=True).blinded_by(source)
    inputs = [*source.inputs, *(other.inputs if other else ())]
    stamps = {item.table.path: _stamp(item.table.path) for item in inputs if item.table.path}
    source = source.scaled()
    reader, regions = (
        EventReader(source, split.routes),
        Regions(source, split.routes, settings.unblind),
    )
    check_collision_data(source, split.routes)
    events = reader.read(scratch / "features" if settings.stream else None)
    check_classes(events, source)
    factors = class_factors(source, events)
    events = events.scaled(factors)
    warnings = regions.rehearse(factors)
    warnings += id_warnings(source, events)
    if split.routes and not source.analysis.id:
        warnings += crowding_warnings(events, may_refuse=started is None)
    logger.info(
        "Read %s events with %d features from %s.",
        f"{len(events):,}",
        events.features.shape[1],
        source.name,
    )
    others = {
        name: read_like_run(source.of_set(name), split.routes, events.yields)
        for name in kaggle_sets
    }
    if other is not None:
        others["validation"] = read_like_run(other, split.routes, events.yields)

    by_event = started is None or started["folds_by_event"]
    groups = events.ids if source.analysis.id and by_event else None
    folds = split.assign(weight_bands(events.weights, events.samples), events.keys, groups)
    _check_folds(events, split, folds)
    score_own = not split.routes and validation is None
    problem = Problem(
        estimator,
        events.features,
        events.labels.astype(np.int8),
        events.weights,
        split,
        folds,
        2,
        score_own=score_own,
        groups=groups,
        most_loaded=most_loaded(*events.features.shape) if settings.stream else None,
    )
    problem.check()
    if not source.is_weighted:
        warnings.insert(0, NO_YIELDS)
    warnings += leak_warnings(events, source.analysis.features)
    warnings += outlier_warnings(events, source.analysis.features)
    warnings += [
        f"The sample {name!r} has no events." for name, total in events.yields.items() if not total
    ]
    for warning in warnings:
        logger.warning("%s", warning)
    return Job(source, settings, events, problem, others, regions, warnings, stamps, by_event)


def _describe(data: Any, options: dict[str, Any]) -> tuple[Source, Settings]:
    known = [
        *Settings.model_fields,
        *(key for key in Analysis.model_fields if key not in ("files", "samples")),
    ]
    for key in options.keys() - known:
        raise InputError(f"train has no option {key!r}. {suggest(key, known)}")
    own, rest = (
        {k: v for k, v in options.items() if k in kind.model_fields}
        for kind in (Settings, Analysis)
    )
    if not is_analysis_file(data):
        settings = Settings.checked(own, "The options")
        return open_source(data, Analysis.checked(rest, "The options")), settings
    analysis, model = read_analysis(data)
    stated = Settings.checked(
        {_MODEL_KEYS.get(key, key): value for key, value in model.items()}, f"{data}, [model]"
    )
    if stated.unblind:
        raise InputError(
            f"{data} can't unblind. Remove that key, and give --unblind when the time has come."
        )
    # The file's parameters are for the file's model.
    kept = stated.parameters if own.get("model", stated.model) == stated.model else {}
    own["parameters"] = kept | own.get("parameters", {})
    settings = Settings.checked(stated.model_dump() | own, "The options")
    analysis = Analysis.checked(analysis.model_dump() | rest, f"{data} with the options")
    return Source(analysis, open_inputs(analysis)), settings


def _training_set(source: Source) -> tuple[Source, list[str]]:
    """Of several Kaggle sets, train on the training set and report the other two."""
    if not source.is_higgsml or {item.kaggle_set for item in source.inputs} - {None, "training"}:
        return source, []
    letters = [higgsml.sets_in(item.table) for item in source.inputs]
    present = set[str]().union(*letters)
    if "t" not in present or len(present) == 1 or not all(letters):
        return source, []
    logger.info("Training on the Kaggle training set; add the suffix ':all' to use every event.")
    return source.of_set("training"), [
        name for name in ("public", "private") if higgsml.SETS[name] in present
    ]


def _filled(settings: Settings, source: Source, custom: Any, has_validation: bool) -> Settings:
    if custom is not None:
        if not hasattr(custom, "get_params") or not is_classifier(custom) or settings.parameters:
            raise InputError(
                "model must be a preset's name, or a scikit-learn classifier with its own parameters set."
            )
        objects.dumps(custom)
        settings = settings.changed(model=" ".join(custom.__repr__(N_CHAR_MAX=100_000).split()))
    if settings.folds == 1 and not has_validation:
        raise InputError(
            "With --folds 1 no event is held out. Add --validation DATA, or use at least 2 folds."
        )
    folds, repeats = presets.default_bag(settings.model)
    return settings.changed(
        folds=settings.folds or folds,
        repeats=settings.repeats or (1 if settings.folds == 1 else repeats),
        split=settings.split or ("stratified" if source.is_higgsml else "event-id"),
    )


def _check_folds(events: Events, split: Split, folds: np.ndarray) -> None:
    numbers = events.ids if events.identified else events.rows
    for label, name in enumerate(("background", "signal")):
        if (count := len(np.unique(numbers[events.labels == label]))) < split.folds:
            raise InputError(
                f"There are {count} {name} events, too few for {split.folds} folds. Use more events or fewer folds."
            )
