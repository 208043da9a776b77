"""The tables and results of format 2, as today's values. An older statistical model fitted them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sigsift.analysis.paths import split_suffix, stands_for
from sigsift.analysis.samples import Sample
from sigsift.reading.blocks import DECORRELATED, FIT_CONDITION, FIT_VARIABLE, SCULPTED
from sigsift.reading.parts import LABELS, REGIONS, WEIGHTS
from sigsift.runs.folder import RunFolder
from sigsift.runs.manifest import Manifest
from sigsift.scoring.decorrelation import BackgroundQuantile
from sigsift.scoring.discriminants import Chain, Discriminant, PickOutputs, SignalProbability
from sigsift.scoring.part_tasks import joined
from sigsift.scoring.scored_rows import (
    FIRST_REGIONS,
    FOLDS,
    GROUPS,
    IDS,
    OUTPUTS,
    SAMPLES,
    SIGNATURES,
    Arrays,
    ScoredRows,
    StoredTables,
)
from sigsift.scoring.tables import Reading, ScoreTable, Scoring, Sideband
from sigsift.stats.candidates import as_groups
from sigsift.stats.fingerprints import mixed
from sigsift.stats.histograms import Histogram
from sigsift.storage import objects
from sigsift.storage.objects import storable

OLDER_MODEL = (
    "An older statistical model made this run's fit. That model could take a fluctuation of the "
    "simulation for a signal. `sigsift assess RUN -o NEW` gives the corrected results."
)


def metrics(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the contents of `metrics.json`, whose fits were all asymptotic."""
    added = {"method": "asymptotic", "toy_errors": {}}
    fits = {
        name: added
        | fit
        | {"observed": fit["observed"] and added | {"nll": None} | fit["observed"]}
        for name, fit in stored["fit"].items()
    }
    return stored | {"fit": fits}


@storable("AtPoint")
@dataclass(frozen=True)
class _AtPoint:
    """Named the first hypothesis of a scan, which had two outputs for each."""

    number: int


@storable("Decorrelated")
@dataclass(frozen=True)
class _Decorrelated:
    """Held the step before it."""

    plain: Discriminant
    values: np.ndarray
    scores: np.ndarray
    shares: np.ndarray


def discriminants(stored: Any, manifest: Manifest) -> dict[str, Chain]:
    """Return a chain for each hypothesis, from the one discriminant that a run stored."""
    names, layout = manifest.criteria.signals, manifest.layout
    if isinstance(stored, _AtPoint):
        return {n: Chain((PickOutputs(layout.columns(n)), SignalProbability())) for n in names}
    if isinstance(stored, _Decorrelated):
        quantile = BackgroundQuantile(stored.values, stored.scores, stored.shares)
        return dict.fromkeys(names, Chain((stored.plain, quantile)))
    return dict.fromkeys(names, Chain((stored,)))


@storable("ScoreTable")
@dataclass(frozen=True)
class _Table:
    """One region under one variation, with every column in full."""

    reading: Reading
    ids: np.ndarray
    samples: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    folds: np.ndarray
    signatures: np.ndarray
    outputs: np.ndarray
    is_first: np.ndarray
    variables: dict[str, np.ndarray]
    fit_variables: dict[str, np.ndarray]
    fit_categories: dict[str, np.ndarray]
    by_members: dict[int, np.ndarray]
    whole_bag: np.ndarray | None
    inputs: list[Histogram]
    sideband: Sideband | None
    variable: np.ndarray | None

    def arrays(self, regions: list[str], sculpted: Iterable[str]) -> Arrays:
        """Return today's columns. Only the signal region had values of the `sculpted` expressions."""
        count, region = len(self.ids), regions.index(self.reading.region)
        arrays = {
            IDS: self.ids,
            SAMPLES: self.samples,
            LABELS: self.labels,
            WEIGHTS: self.weights,
            GROUPS: (np.arange(count) if self.groups is None else self.groups).astype(np.uint64),
            FOLDS: self.folds.T,
            SIGNATURES: self.signatures,
            OUTPUTS: self.outputs,
            REGIONS: np.tile(np.arange(len(regions)) == region, (count, 1)),
            FIRST_REGIONS: np.where(self.is_first, region, -1).astype(np.int16),
        }
        undefined = np.full(count, np.nan, np.float32)
        arrays |= {SCULPTED + text: self.variables.get(text, undefined) for text in sculpted}
        arrays |= {FIT_VARIABLE + text: values for text, values in self.fit_variables.items()}
        arrays |= {FIT_CONDITION + text: values for text, values in self.fit_categories.items()}
        return arrays if self.variable is None else arrays | {DECORRELATED: self.variable}


@dataclass(frozen=True)
class _Files:
    """Loads a kind from the files of its regions. A row that is in two regions stands twice."""

    paths: dict[Reading, list[Path]]

    def __call__(self, kind: Reading) -> ScoredRows:
        tables: list[_Table] = [objects.load(path) for path in self.paths[kind]]
        first, regions = tables[0], [table.reading.region for table in tables]
        arrays = joined([table.arrays(regions, first.variables) for table in tables])
        inputs = {table.reading.region: table.inputs for table in tables if table.inputs}
        if kind.variation:
            sums = {region: np.hstack([h.sums for h in item]) for region, item in inputs.items()}
            return ScoredRows.of(arrays, regions, input_sums=sums)
        return ScoredRows.of(
            arrays,
            regions,
            inputs=inputs,
            by_members=first.by_members,
            whole_bag=first.whole_bag,
            sideband=first.sideband,
        )


def tables(folder: RunFolder, scoring: Scoring, manifest: Manifest) -> StoredTables:
    """Open a run's tables, of which each reading had a file."""
    numbers = {reading: number for number, reading in enumerate(scoring.readings)}
    paths = {
        kind: [folder.table_path(numbers[reading]) for reading in readings]
        for kind, readings in scoring.kinds.items()
    }
    return StoredTables(replace(scoring, scan=manifest.layout.scan), _Files(paths))


def are_outdated(manifest: Manifest, tables: Mapping[Reading, ScoreTable]) -> bool:
    """Tell whether a run's events must be read again before they are fitted.

    Format 2 didn't record which rows that share an id are of one file, and it let a systematic
    without `samples` vary the backgrounds that are drawn from collision data.
    """
    has_candidates = manifest.analysis.has_candidates
    return _varies_collisions(manifest) or (has_candidates and _repeats_ids(tables))


def _repeats_ids(tables: Mapping[Reading, ScoreTable]) -> bool:
    keys: dict[str, list[np.ndarray]] = {}
    for reading in tables:
        if not reading.variation:
            table = tables[reading]
            keys.setdefault(reading.events, []).append(
                mixed(table.ids, table.samples)[table.is_first]
            )
    return any(as_groups(np.concatenate(by_region)) is not None for by_region in keys.values())


def _varies_collisions(manifest: Manifest) -> bool:
    def checksums(sample: Sample) -> set[str]:
        patterns = [split_suffix(spec)[0] for spec in sample.files]
        inputs = manifest.inputs.items()
        return {digest for path, digest in inputs if any(stands_for(p, path) for p in patterns)}

    analysis = manifest.analysis
    collisions = set[str]().union(*map(checksums, analysis.data_samples.values()))
    backgrounds = [sample for sample in analysis.samples.values() if sample.role == "background"]
    is_broad = any(not systematic.samples for systematic in analysis.systematics.values())
    return is_broad and any(checksums(sample) & collisions for sample in backgrounds)
