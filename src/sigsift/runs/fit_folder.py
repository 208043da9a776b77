"""The folder that `sigsift fit` writes. Like a run's, it is whole and checked, and never changes."""

from typing import Any

from sigsift.assessment.fit_result import FitResult
from sigsift.errors import InputError
from sigsift.runs.folder import COMPLETE, FIT_MANIFEST, FITS, METRICS, RunFolder
from sigsift.runs.manifest import FORMAT_VERSION, versions
from sigsift.storage import objects
from sigsift.storage.atomic import checksum, write_json

_FILES = (FIT_MANIFEST, METRICS, FITS)


def manifest_of(inputs: dict[str, str], options: dict[str, Any]) -> dict[str, Any]:
    """Return what `fit.json` holds, given each input's checksum and the fit's options."""
    return {
        "format_version": FORMAT_VERSION,
        "inputs": inputs,
        "options": options,
        "versions": versions(),
    }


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
