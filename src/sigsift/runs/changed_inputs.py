"""Whether the files that a run names are still those that it read."""

import logging
from contextlib import suppress
from pathlib import Path

from sigsift.analysis.paths import FRAME, locate, location, split_suffix
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError, listed
from sigsift.reading.dataset import Dataset
from sigsift.runs.folder import MANIFEST, RunFolder
from sigsift.runs.manifest import Manifest
from sigsift.storage.remote import TransferError
from sigsift.tables.identity import identify_among, is_sampled

logger = logging.getLogger(__name__)


def are_as_read(folder: RunFolder, run: Manifest) -> bool:
    """Whether none has changed, and no glob finds a new one. They may be gone."""
    return run.inputs.keys() >= _matches(run.analysis) and not any(
        _may_have_changed(name, run, folder) for name in run.inputs
    )


def _matches(analysis: Analysis) -> set[str]:
    variations = [side for own in analysis.systematics.values() for side in own.sides.values()]
    lists = [own.files for own in (analysis, *analysis.samples.values(), *variations)]  # type: ignore[attr-defined]
    found: set[str] = set()
    for spec in {spec for specs in lists for spec in specs} - {FRAME}:
        with suppress(InputError, TransferError):
            found.update(map(str, locate(split_suffix(spec)[0])))
    return found


def _may_have_changed(name: str, run: Manifest, folder: RunFolder) -> bool:
    """Pieces of a large file don't vouch for one that was written after the run had started."""
    file, digest = location(name), run.inputs[name]
    if isinstance(file, Path):
        if not file.is_file():
            return False
        if is_sampled(digest) and file.stat().st_mtime > (folder / MANIFEST).stat().st_mtime:
            return True
    try:
        return identify_among(file, [digest]) != digest
    except (InputError, TransferError) as error:
        logger.info("The run's own tables apply. %s", error)
        return False


def changed_inputs(folder: RunFolder, run: Manifest, dataset: Dataset) -> list[str]:
    """A warning of files that have come, gone or changed, though the user named none."""
    source, known = dataset.source, run.inputs.values()
    now = {n: identify_among(location(n), known, own) for n, own in dataset.files.checksums.items()}
    named = {str(file) for item in source.inputs for file in item.table.files} | run.inputs.keys()
    changed = [name for name, digest in now.items() if name in named and digest not in known]
    if not (changed or run.identity.validated):
        changed = [name for name in run.inputs if name not in now]
    said = [f"These inputs aren't as the run {folder.name} read them: {listed(changed, 3)}."]
    said, old, new = said if changed else [], run.analysis, source.analysis
    is_reweighted = (old.luminosity, old.weight) != (new.luminosity, new.weight)
    if run.stated is None and old.luminosity and (changed or is_reweighted):
        cause = "The run doesn't record its cross-sections, so it can't normalise anew."
        raise InputError(" ".join([*said, cause, "Name its analysis.toml as DATA."]))
    return said
