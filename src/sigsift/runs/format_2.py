"""What runs of format 2 lack. They were fitted by an older statistical model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sigsift.analysis.paths import split_suffix, stands_for
from sigsift.analysis.samples import Sample
from sigsift.runs.manifest import Manifest
from sigsift.scoring.tables import Reading, ScoreTable
from sigsift.stats.candidates import as_groups
from sigsift.stats.fingerprints import mixed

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


def has_outdated_tables(manifest: Manifest, tables: Mapping[Reading, ScoreTable]) -> bool:
    """Tell whether a run's events must be read again before they are fitted.

    Format 2 didn't record which rows that share an id are of one file, and it let a systematic
    without `samples` vary the backgrounds that are drawn from collision data.
    """
    return manifest.format_version == 2 and (
        _varies_collisions(manifest) or (manifest.analysis.has_candidates and _repeats_ids(tables))
    )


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
