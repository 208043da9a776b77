"""Which samples and class factors of a run hold for the files that it is asked to score."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from sigsift.analysis.paths import is_tree_of, split_suffix, stands_for
from sigsift.analysis.samples import CLASS_NAMES, Sample
from sigsift.analysis.schema import Analysis
from sigsift.analysis.toml_file import placed_in, read_analysis
from sigsift.cleanup import scratch_folder
from sigsift.errors import InputError, listed
from sigsift.expressions.expression import Language
from sigsift.higgsml import layout as higgsml
from sigsift.reading.classes import check_classes, class_factors
from sigsift.reading.opening import era_of
from sigsift.reading.source import Input, Source
from sigsift.runs.folder import RunFolder
from sigsift.runs.normalisation import recorded_factors
from sigsift.scoring.friends import Factors
from sigsift.scoring.labelled import read_nominal
from sigsift.storage.remote import Location
from sigsift.tables.identity import identify_among

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class InputFile:
    """A file that a run read."""

    name: str  # as the training saw it
    place: Path  # the same, from this working folder
    checksum: str

    def is_at(self, path: Location) -> bool:
        """Tell whether that is this file, and no copy."""
        if not isinstance(path, Path):
            return self.name == str(path)
        return self.place.exists() and self.place.samefile(path)


@dataclass(frozen=True)
class TrainedOn:
    """What a run knows of its own events. The analysis has its cross-sections in the scales."""

    analysis: Analysis
    files: Sequence[InputFile]
    factors: Factors | None  # None if the run is too old to hold them
    digest: str  # of the events, with the factors on their weights
    keyed: bool
    located: Analysis  # with paths that hold from any folder, as a worker needs
    folder: RunFolder
    stated: Analysis | None  # as its analysis.toml had it, before anything was written out

    @classmethod
    def of(cls, folder: RunFolder) -> Self:
        """Build it from a run's manifest."""
        manifest = folder.manifest()
        analysis, factors = manifest.analysis, manifest.factors
        was_scaled = analysis.yields or (manifest.regulariser > 0 and analysis.weight)
        if factors is None and not was_scaled:
            factors = (1.0, 1.0)
        place = folder.started_in()
        files = [InputFile(name, place / name, digest) for name, digest in manifest.inputs.items()]
        located = placed_in(place.resolve(), analysis)
        digest, keyed = manifest.identity.events, manifest.split.routes
        stated = manifest.stated.analysis if manifest.stated else None
        return cls(analysis, files, factors, digest, keyed, located, folder, stated)


def with_samples(source: Source, trained: TrainedOn) -> Source:
    """Bare files as the run's samples, where it has any. Each must be one of its inputs."""
    if not trained.analysis.samples:
        return source
    inputs = []
    for item in source.inputs:
        names = _names_in_run(item, trained)
        samples = [
            name
            for name, sample in trained.analysis.samples.items()
            if _is_listed(item, names, sample.files)
        ]
        if not samples:
            raise InputError(
                f"{item.table.name} isn't one of the inputs of the run's samples, or has changed, so "
                "its sample and normalisation are unknown. List it under a sample in an "
                "analysis.toml and give that, or do without --weights, --variations and {sample}."
            )
        for name in samples:
            table = copy(item.table)
            table.era = era_of(trained.analysis, name)
            inputs.append(replace(item, table=table, sample=name))
    return Source(source.analysis.changed(files=[], samples=trained.analysis.samples), inputs)


def check_weight(source: Source) -> None:
    """Refuse a file of no sample that lacks the weight: only a role says that it is collision data."""
    for item in source.inputs:
        if item.sample is None and source.analysis.weight:
            try:
                Language(item.table, source.analysis).bind(source.analysis.weight)
            except InputError as error:
                raise InputError(
                    f"{error} If it holds collision data, give an analysis.toml that lists it as a "
                    'sample with role = "data", or drop --weights.'
                ) from error


def _names_in_run(item: Input, trained: TrainedOn) -> list[str]:
    """The run's files with this content. Of several copies, the one in this place."""
    if (path := item.table.path) is None:
        return []
    digest = identify_among(path, [file.checksum for file in trained.files])
    equal = [file for file in trained.files if file.checksum == digest]
    same = [file for file in equal if file.is_at(path)]
    return [file.name for file in same or equal]


def _is_listed(item: Input, names: Sequence[str], specs: Sequence[str]) -> bool:
    """Whether a spec stands for a file of one of these names, and for the input's part of it."""
    return any(
        any(stands_for(pattern, name) for name in names) and _is_same_part(item, suffix)
        for pattern, suffix in map(split_suffix, specs)
    )


def _is_same_part(item: Input, suffix: str | None) -> bool:
    table = item.table
    if table.tree is None or table.path is None:
        return (item.kaggle_set or "all") == (suffix or "all")
    from sigsift.tables.root_files import is_bookkeeping

    # The run took a file without a tree's name only if that had one table of events.
    return is_tree_of(suffix, table.tree) if suffix else not is_bookkeeping(table.tree)


def factors_for(source: Source, trained: TrainedOn, described: bool) -> Factors:
    """Return the run's class factors, if they hold for these events.

    They fit the run's own events to its yields. Other events get them only where an
    analysis.toml has `described` those.
    """
    factors = trained.factors
    if factors and (factors == (1, 1) or _are_own_files(source, trained)):
        return factors
    # Checksums can't vouch for a data frame, nor for one Kaggle set of a file.
    worth_reading = factors is None or source.is_higgsml or not described
    if worth_reading and (recovered := _factors_of_training_events(source, trained)):
        return factors or recovered
    if factors and described:
        logger.warning(
            "The run scaled its background by %.6g and its signal by %.6g to reach its yields. "
            "These events get the same factors, which may not suit them.", *factors,
        )  # fmt: skip
        return factors
    way_out = (
        "Give exactly the events that it was trained on (of several Kaggle sets, with the suffix "
        "':training'), or"
    )
    if factors is None:
        raise InputError(
            "This run is of format 1, which doesn't hold the factors that scaled it to its yields, "
            f"and they can't be found from {source.name}. {way_out} train again."
        )
    raise InputError(
        f"The run scaled its own events to its yields, so the normalisation of {source.name} is "
        f"unknown. {way_out} list these in an analysis.toml to put the same factors on them."
    )


def _are_own_files(source: Source, trained: TrainedOn) -> bool:
    """Of a file with Kaggle sets, a run may have taken one without saying so."""
    if source.is_higgsml and any(item.table.find(higgsml.SET_COLUMN) for item in source.inputs):
        return False
    analysis = trained.analysis
    specs = [*analysis.files, *(spec for s in analysis.samples.values() for spec in s.files)]
    return all(_is_listed(item, _names_in_run(item, trained), specs) for item in source.inputs)


def _factors_of_training_events(source: Source, trained: TrainedOn) -> Factors | None:
    """None unless these are, to the last bit, the events that the run was trained on."""
    try:
        with scratch_folder() as scratch:
            store, events = read_nominal(source, trained.keyed, scratch)
        check_classes(events, source)
    except InputError as error:
        logger.info("These aren't the training events: %s", error)
        return None
    if trained.factors:
        factors = np.array(trained.factors)
    else:
        factors = recorded_factors(class_factors(store, events), events, trained.folder)
    if events.scaled(factors).digest() != trained.digest:
        return None
    return float(factors[0]), float(factors[1])


def warn_of_unused(path: str, key: str, of_run: Analysis) -> None:
    """Say if an analysis.toml differs from the run in a key that stays the run's."""
    stated = getattr(read_analysis(path)[0], key)
    if stated and stated != getattr(of_run, key):
        logger.warning("%s has other %s than the run. The run's apply.", path, key)


def warn_of_other_weights(given: Analysis, of_run: Analysis) -> None:
    """Say where an analysis.toml, with its scales worked out, won't give the run's yields."""
    pairs = {
        f"the sample {name!r}": (
            _weighting(given, sample),
            _weighting(of_run, of_run.samples[name]),
        )
        for name, sample in given.samples.items()
        if name in of_run.samples
    }
    if not (given.samples or of_run.samples):
        pairs["its events"] = (given.weight or "1", of_run.weight or "1")
    for what, (stated, trained) in pairs.items():
        if stated != trained:
            logger.warning(
                "The analysis.toml weights %s by %s, but the run did by %s. The file's applies, so "
                "the yields may differ from the run's.", what, stated, trained,
            )  # fmt: skip


def _weighting(analysis: Analysis, sample: Sample) -> str:
    if sample.role == "data":
        return "1"
    return f"({sample.weight or analysis.weight or 1}) x {sample.scale:.9g}"


def with_named_samples(source: Source, of_run: Analysis) -> Source:
    """Return a copy in which the systematics of a run without samples, which name classes, name these samples."""
    given, systematics = source.analysis, dict(source.analysis.systematics)
    simulated = {name: s.role for name, s in given.samples.items() if s.role != "data"}
    if of_run.samples or not given.samples:
        names = simulated if given.samples else CLASS_NAMES
        new = [name for name in names if of_run.samples and name not in of_run.samples]
        if new and any(systematic.samples for systematic in systematics.values()):
            logger.warning(
                "The run has no sample %s, so systematics that name their samples leave it nominal.",
                listed(map(repr, new)),
            )
        return source
    for name, systematic in of_run.systematics.items():
        if named := [sample for sample, role in simulated.items() if role in systematic.samples]:
            systematics[name] = systematic.changed(samples=named)
    return source.changed(systematics=systematics)
