"""Whether the files that a run names are still those that it read."""

import logging
from contextlib import suppress
from pathlib import Path

from sigsift.analysis.paths import FRAME, locate, location, split_suffix
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError, listed
from sigsift.reading.dataset import Dataset
from sigsift.reading.digests import have_changed
from sigsift.runs.folder import MANIFEST, RunFolder
from sigsift.runs.manifest import Manifest
from sigsift.storage.remote import TransferError
from sigsift.tables.identity import identify_among, is_sampled

logger = logging.getLogger(__name__)


def are_as_read(folder: RunFolder, run: Manifest) -> bool:
    """Tell whether no file may have changed, and no glob finds a new one. They may be gone.

    A sampled checksum can't vouch for a file. Only reading its columns again can, and where
    another file is gone, only its time is left to go by.
    """
    if not run.inputs.keys() >= _matches(run.analysis):
        return False
    found = {name: _checksum_now(name, digest) for name, digest in run.inputs.items()}
    if any(now not in (None, run.inputs[name]) for name, now in found.items()):
        return False
    sampled = [location(name) for name, now in found.items() if now and is_sampled(now)]
    if None not in found.values():
        return not sampled
    started = (folder / MANIFEST).stat().st_mtime
    return not any(isinstance(file, Path) and file.stat().st_mtime > started for file in sampled)


def _matches(analysis: Analysis) -> set[str]:
    sides = [
        side for systematic in analysis.systematics.values() for side in systematic.sides.values()
    ]
    variations = [side.in_era(era) for side in sides for era in analysis.eras or [None]]
    lists = [owner.files for owner in (analysis, *analysis.samples.values(), *variations)]  # type: ignore[attr-defined]
    found: set[str] = set()
    for spec in {spec for specs in lists for spec in specs} - {FRAME}:
        with suppress(InputError, TransferError):
            found.update(map(str, locate(split_suffix(spec)[0])))
    return found


def _checksum_now(name: str, recorded: str) -> str | None:
    """Return None for a file that is gone or out of reach."""
    if isinstance(file := location(name), Path) and not file.is_file():
        return None
    try:
        return identify_among(file, [recorded])
    except (InputError, TransferError) as error:
        logger.warning("An input is out of reach, so the run's own tables apply. %s", error)
        return None


def changed_inputs(folder: RunFolder, run: Manifest, dataset: Dataset) -> list[str]:
    """Return a warning of files that have come, gone or changed, though the user named none."""
    source, known = dataset.source, run.inputs.values()
    checksums = dataset.files.checksums
    now = {str(f): identify_among(f, known, checksums[str(f)]) for f in dataset.files.stamps}
    named = {str(file) for item in source.inputs for file in item.table.files} | run.inputs.keys()
    changed = [name for name, digest in now.items() if name in named and digest not in known]
    digests = dataset.column_digests.items()
    changed += [name for name, digest in digests if have_changed(run.columns.get(name, ""), digest)]
    if not (changed or run.identity.validated):
        changed = [name for name in run.inputs if name not in now]
    said = [
        f"These inputs aren't as the run {folder.name} read them: {listed(dict.fromkeys(changed), 3)}."
    ]
    said, old, new = said if changed else [], run.analysis, source.analysis
    is_reweighted = (old.luminosity, old.eras, old.weight) != (new.luminosity, new.eras, new.weight)
    if run.stated is None and old.has_luminosity and (changed or is_reweighted):
        cause = "The run doesn't record its cross-sections, so it can't normalise anew."
        raise InputError(" ".join([*said, cause, "Name its analysis.toml as DATA."]))
    return said
