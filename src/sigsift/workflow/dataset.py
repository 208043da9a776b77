"""Read and check all that a run needs of its inputs, before anything is trained or written."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from sigsift.analysis.fit import Fit
from sigsift.analysis.hypotheses import parameter_warnings
from sigsift.analysis.schema import Analysis
from sigsift.analysis.settings import Settings
from sigsift.errors import InputError
from sigsift.events import Events
from sigsift.expressions.scores import evaluate, stored_parts
from sigsift.higgsml import layout as higgsml
from sigsift.reading.blinding import kept_blind
from sigsift.reading.expression_guards import expression_warnings
from sigsift.reading.guards import check_collision_data, leak_warnings, outlier_warnings
from sigsift.reading.id_guards import crowding_warnings, id_warnings
from sigsift.reading.input_files import InputFiles
from sigsift.reading.opening import open_source
from sigsift.reading.reader import (
    EventReader,
    check_classes,
    class_factors,
    trained_part,
    untrained,
)
from sigsift.reading.source import Source
from sigsift.reading.varied import open_varied
from sigsift.runs.folder import RunFolder
from sigsift.runs.manifest import Identity, Lineage, Manifest, Stated, split_of, versions
from sigsift.runs.normalisation import recorded_factors, with_recorded_scales
from sigsift.scoring.tables import VALIDATION, Reading
from sigsift.stats.significance import CHALLENGE_REGULARISER
from sigsift.workflow.model import read_like_run
from sigsift.workflow.options import training_set
from sigsift.workflow.spectra import check_sideband
from sigsift.workflow.survey import Survey, readers_of, survey
from sigsift.workflow.varied_guards import varied_warnings

logger = logging.getLogger(__name__)

NO_YIELDS = (
    "The events have no weights, so they train with equal ones, and there is no significance "
    "and no cut. To get them, give --weight EXPR or --yields S B."
)


@dataclass(frozen=True)
class Dataset:
    """The selected simulation with its physical weights, and the way to every other reading."""

    source: Source
    files: InputFiles
    events: Events
    trained: Events  # without the samples that are kept out of training
    factors: np.ndarray  # on background and signal, already in the events' weights
    variables: dict[str, np.ndarray]  # of `events`, by expression
    readers: dict[Reading, EventReader]
    others: dict[str, Events]  # validation events and Kaggle sets
    validation: str | list[str] | None  # as it was named, unless it is a data frame
    survey: Survey
    warnings: list[str]

    @property
    def simulated(self) -> bool:
        """Whether toys are among the events that a run is trained or judged on."""
        judged = (self.events, self.others.get(VALIDATION, self.events))
        return any(higgsml.are_toys(events.ids, self.source.analysis.id) for events in judged)

    def manifest(
        self, identity: Identity, stated: Stated | None, lineage: Lineage | None = None
    ) -> Manifest:
        """What `run.json` holds for a run on these events."""
        background, signal = self.factors.tolist()
        return Manifest(
            identity=identity,
            analysis=self.source.analysis,
            regulariser=CHALLENGE_REGULARISER if self.source.is_higgsml else 0.0,
            yields=self.events.yields,
            factors=(background, signal),
            inputs=self.files.checksums,
            from_data=self.source.from_data,
            validation=self.validation,
            stated=stated,
            lineage=lineage,
            versions=versions(),
        )


def read_dataset(
    source: Source,
    settings: Settings,
    validation: Any,
    scratch: Path,
    *,
    stated: Stated | None = None,
    lineage: Lineage | None = None,
    earlier: RunFolder | None = None,
) -> Dataset:
    """`source` is complete, and `scratch` takes the features of a stream.

    `earlier` is the run that is resumed or assessed. Only a new training, which has none, is
    refused for what an earlier release let pass.
    """
    is_new = earlier is None
    check_has_yields(source.analysis, settings)
    check_fit_expressions(source.analysis.fit)
    check_sideband(source.analysis, settings)
    keyed, blind = split_of(settings).routes, lineage.blind if lineage else []
    source, kaggle_sets = training_set(source)
    other = None if validation is None else open_source(validation, source.analysis, True)
    varied = list(open_varied(source.as_varied()))
    sources = filter(None, [source, other, *(own.source for own in varied)])
    files = InputFiles.of(item for own in sources for item in own.inputs)
    stated_doubts = [
        *parameter_warnings(source.analysis.samples),
        *_split_warnings(source.analysis, keyed),
    ]
    source = kept_blind(source, blind, files.checksums).scaled()
    if earlier:
        source = replace(source, analysis=with_recorded_scales(source.analysis, earlier))
    varied = [
        replace(own, source=kept_blind(own.source, blind, files.checksums)).beside(
            source, stated.analysis if stated else None
        )
        for own in varied
    ]
    readers = readers_of(source.as_varied(), keyed, settings.unblind, varied)
    unclear = expression_warnings(source, is_new)
    check_collision_data(source, keyed)

    events = EventReader(source, keyed).read(scratch / "features" if settings.stream else None)
    check_classes(events, source)
    factors = _factors(source, events, lineage, scratch)
    if earlier:
        factors = recorded_factors(factors, events, earlier)
    trained = trained_part(events, source) if untrained(source.analysis) else None
    events = events.scaled(factors)
    trained = trained or events
    spill_to = scratch / "varied features" if settings.stream else None
    doubts = list(varied_warnings(varied, source, events, trained, factors, spill_to))
    found = survey(source, readers, events, factors)
    variables = _sculpted(source, events)
    doubts = [*stated_doubts, *unclear, *found.warnings, *doubts]
    warnings = _warnings(source, events, trained, doubts, keyed, is_new)
    logger.info(
        "Read %s events with %d features from %s.",
        f"{len(events):,}", events.features.shape[1], source.name,
    )  # fmt: skip

    others = {
        name: read_like_run(source.of_set(name), keyed, events.yields) for name in kaggle_sets
    }
    if other is not None:
        other = kept_blind(other.blinded_by(source), blind, files.checksums)
        others[VALIDATION] = read_like_run(other, keyed, events.yields)
        if selects_otherwise(other.analysis, source.analysis):
            warnings.append(
                "The validation events have another selection than the run, and are still scaled "
                "to its yields. The result holds only if both select the same kind of event."
            )
    files.check_unchanged()
    return Dataset(
        source,
        files,
        events,
        trained,
        factors,
        variables,
        readers,
        others,
        _named(validation),
        found,
        warnings,
    )


def selects_otherwise(one: Analysis, other: Analysis) -> bool:
    """Whether `select` differs, or that of a sample which both have."""
    shared = one.samples.keys() & other.samples.keys()
    pairs = [(one, other), *((one.samples[name], other.samples[name]) for name in shared)]
    return any(one.cut(a.select) != other.cut(b.select) for a, b in pairs)  # type: ignore[attr-defined]


def check_has_yields(analysis: Analysis, settings: Settings) -> None:
    """Refuse a threshold that nothing could be said of, and a fit that can't be made."""
    if fit := analysis.fit:
        if not analysis.is_weighted:
            raise InputError("A fit needs yields. Give --weight EXPR or --yields S B.")
        if settings.folds == 1:
            raise InputError("A fit needs out-of-fold scores. Train with at least 2 folds.")
        if fit.categories == "class" and settings.classes != "groups":
            raise InputError('categories = "class" needs a model with classes = "groups".')
    if isinstance(settings.cut, float) and not analysis.is_weighted:
        raise InputError("A cut needs yields to be judged by. Give --weight EXPR or --yields S B.")


def _factors(source: Source, events: Events, lineage: Lineage | None, scratch: Path) -> np.ndarray:
    """Stated yields are those of the selection that they were stated for."""
    if lineage and source.analysis.yields:
        analysis = lineage.yields_hold_for.applied_to(source.analysis)
        if analysis != source.analysis:
            source = Source(analysis, source.inputs)
            events = EventReader(source, False).read(scratch / "features of the stated yields")
    return class_factors(source, events)


def check_fit_expressions(fit: Fit | None) -> None:
    """As far as that needs no file."""
    nothing = np.zeros(0, np.float32)
    for text in fit.texts if fit else ():
        evaluate(text, nothing, dict.fromkeys(chain(*stored_parts(fit)), nothing))


def _split_warnings(analysis: Analysis, keyed: bool) -> list[str]:
    if keyed or not analysis.decorrelate:
        return []
    return [
        "The quantiles of `decorrelate` are those of out-of-fold scores, but with this split `predict` "
        "averages all members. Its cuts then keep other shares; use the split event-id."
    ]


def _sculpted(source: Source, events: Events) -> dict[str, np.ndarray]:
    analysis, features = source.analysis, source.analysis.features
    usual = "DER_mass_MMC" if "DER_mass_MMC" in features else None
    text = analysis.sculpt or analysis.decorrelate or usual
    found = {}
    if text in features:
        found = {text: np.array(events.features[:, features.index(text)])}
    elif text and text != analysis.decorrelate:
        found = EventReader(source, False).values([text])
    if analysis.decorrelate and events.variable is not None:
        found[analysis.decorrelate] = events.variable
    return found


def _warnings(
    source: Source,
    events: Events,
    trained: Events,
    surveyed: Sequence[str],
    keyed: bool,
    is_new: bool,
) -> list[str]:
    analysis = source.analysis
    warnings = [] if analysis.is_weighted else [NO_YIELDS]
    warnings += [*surveyed, *id_warnings(source, events)]
    if keyed and not analysis.id:
        warnings += crowding_warnings(trained, may_refuse=is_new)
    warnings += leak_warnings(trained, analysis)
    warnings += outlier_warnings(events, analysis.features)
    empty = (name for name, total in events.yields.items() if not total)
    return warnings + [f"The sample {name!r} has no events." for name in empty]


def _named(data: Any) -> str | list[str] | None:
    if isinstance(data, list | tuple):
        return list(map(str, data))
    return str(data) if isinstance(data, str | os.PathLike) else None
