"""The folder that `sigsift fit` writes. Like a run's, it is whole and checked, and never changes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sigsift.analysis.schema import Analysis
from sigsift.analysis.toml_file import placed_in
from sigsift.assessment.fit_result import FitResult
from sigsift.errors import InputError
from sigsift.runs.folder import COMPLETE, FIT_MANIFEST, FITS, METRICS, RunFolder
from sigsift.runs.manifest import FORMAT_VERSION, versions
from sigsift.secrets_in_urls import without_secrets
from sigsift.storage import objects
from sigsift.storage.atomic import checksum, write_json

_FILES = (FIT_MANIFEST, METRICS, FITS)


def holds_a_fit(folder: RunFolder) -> bool:
    """Tell whether `fit` wrote a folder, and not `train`."""
    return not folder.is_started and (folder / FIT_MANIFEST).exists()


def manifest_of(
    inputs: dict[str, str],
    options: dict[str, Any],
    analyses: Sequence[Analysis],
    histograms: Sequence[tuple[str, str]],
    folder: RunFolder | None,
) -> dict[str, Any]:
    """Return what `fit.json` holds.

    `inputs` has each file's checksum. The `analyses` and the `histograms` of collision data tell a
    later combination which events this fit counts.
    """
    here = os.path.relpath(Path.cwd(), folder.path.resolve()) if folder else "."
    manifest = {
        "format_version": FORMAT_VERSION,
        "working_folder": here,
        "inputs": inputs,
        "options": options,
        "analyses": [
            analysis.model_dump(mode="json", exclude_defaults=True) for analysis in analyses
        ],
        "histograms": list(map(list, histograms)),
        "versions": versions(),
    }
    return without_secrets(manifest)


def analyses_of(folder: RunFolder, manifest: dict[str, Any]) -> list[Analysis]:
    """Return the analyses of a saved fit, with paths that hold from here."""
    start = Path(os.path.normpath(folder.path.resolve() / manifest["working_folder"]))
    name = str(folder / FIT_MANIFEST)
    return [placed_in(start, Analysis.checked(values, name)) for values in manifest["analyses"]]


def save(
    folder: RunFolder, manifest: dict[str, Any], metrics: dict[str, Any], fits: dict[str, FitResult]
) -> None:
    """Write all files but the report."""
    write_json(folder / FIT_MANIFEST, manifest)
    write_json(folder / METRICS, metrics)
    objects.save(folder / FITS, fits)
    write_json(folder / COMPLETE, {name: checksum(folder / name) for name in _FILES})


def load(folder: RunFolder) -> tuple[dict[str, Any], dict[str, Any], dict[str, FitResult]]:
    """Return what `save` was given. A folder that has changed since, or is newer, is refused."""
    manifest = folder.read_json(FIT_MANIFEST)
    if isinstance(version := manifest.get("format_version"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder.path} has format version {version}, but this sigsift reads up to "
            f"version {FORMAT_VERSION}. Upgrade sigsift."
        )
    checksums = folder.read_json(COMPLETE)
    for name in _FILES:
        if not (folder / name).is_file() or checksum(folder / name) != checksums.get(name):
            raise InputError(
                f"{folder / name} is missing or has changed. Restore it from a copy, or fit again."
            )
    return manifest, folder.read_json(METRICS), objects.load(folder / FITS)
