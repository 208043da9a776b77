"""The run folder. It grows in place, and every file in it appears whole or not at all.

`run.json` comes first, then each member, then the results, and `complete.json` last.
"""

import glob
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from sigsift.analysis.paths import location
from sigsift.analysis.toml_file import is_analysis_file
from sigsift.cleanup import on_termination
from sigsift.errors import InputError, listed
from sigsift.runs import format_1
from sigsift.runs.manifest import FORMAT_VERSION, Manifest
from sigsift.runs.resuming import check_resumable
from sigsift.secrets_in_urls import without_secrets
from sigsift.storage.atomic import PARTIAL_PREFIX, checksum, write_json
from sigsift.storage.locks import locked
from sigsift.storage.remote import Location, is_url
from sigsift.tables.identity import identify_among

MANIFEST, METRICS, SCORES, COMPLETE = "run.json", "metrics.json", "scores.parquet", "complete.json"
FOLDS, SEEN, INSPECTION = "folds.safetensors", "seen.safetensors", "inspection.safetensors"
SCORING, ASSESSED = "scoring.safetensors", "assessed.safetensors"
DISCRIMINANT, DIAGNOSTICS = "discriminant.safetensors", "diagnostics.safetensors"
FITS = "fits.safetensors"
MEMBERS, TABLES, CHECKPOINTS, _LOCKS = "members", "tables", "checkpoints", ".locks"
_WRITING = ".writing"  # the lock of a folder that is to appear whole
FIT_MANIFEST = "fit.json"  # of a folder that `sigsift fit` wrote, which is no run
_RESULTS_OF_FORMAT_1 = (MANIFEST, METRICS, SCORES, ASSESSED, SEEN, DIAGNOSTICS)
_RESULTS = (MANIFEST, METRICS, SCORES, ASSESSED, SEEN, FOLDS, INSPECTION, SCORING, DISCRIMINANT)


class RunFolder:
    """Paths, locks and checks; `contents` knows what the files hold."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        self._existed = self.path.exists()

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def is_started(self) -> bool:
        return (self / MANIFEST).exists()

    @property
    def is_complete(self) -> bool:
        return (self / COMPLETE).exists()

    def check_free(self, may_continue: bool) -> None:
        """Refuse a folder in which training would overwrite something."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Name a new folder for the run.")
        # Listed first: whatever another shard adds after run.json then doesn't look foreign.
        leftovers = (PARTIAL_PREFIX, _LOCKS)
        others = [p.name for p in self.path.glob("*") if not p.name.startswith(leftovers)]
        if not self.is_started and others:
            raise InputError(
                f"{self.path} isn't empty: it holds {listed(others, 3)}. Name a new folder."
            )
        if self.is_started and not may_continue:
            way_out = "" if self.is_complete else ", or finish it with --resume"
            raise InputError(f"{self.path} already holds a run. Name a new folder{way_out}.")

    @contextmanager
    def claiming(self, share: range | None) -> Iterator[None]:
        """Lock the whole run or, as one of several shards, only the members in `share`."""
        (self / _LOCKS).mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self / _LOCKS / "run", shared=share is not None))
                for number in share or ():
                    stack.enter_context(locked(self / _LOCKS / str(number)))
            except BlockingIOError:
                what = "" if share is None else "this shard's members in "
                raise InputError(
                    f"Another job is working on {what}{self.path}. Wait for it to end, then use --resume."
                ) from None
            yield

    def start(self, manifest: Manifest, may_continue: bool) -> None:
        """Once claimed: write the manifest, after checking that one there is for the same training."""
        with locked(self / _LOCKS / "start", wait=True):
            self.check_free(may_continue)
            old = self.manifest() if self.is_started else None
            if old:
                known = old.inputs.values()
                inputs = {
                    n: identify_among(location(n), known, item)
                    for n, item in manifest.inputs.items()
                }
                check_resumable(self.path, old, manifest.changed(inputs=inputs), self.is_complete)
                manifest = manifest.changed(versions=old.versions)
            if not self.is_complete:
                self.write_manifest(manifest)

    def write_manifest(self, manifest: Manifest) -> None:
        """Its paths are taken to be from the working folder."""
        base = os.path.relpath(Path.cwd(), self.path.resolve())
        values = without_secrets(manifest.changed(working_folder=base).model_dump(mode="json"))
        if not self.is_started or values != self.read_json(MANIFEST):
            write_json(self / MANIFEST, values)
        (self / MEMBERS).mkdir(exist_ok=True)

    def member_path(self, number: int) -> Path:
        return self / MEMBERS / f"{number:04d}.safetensors"

    def table_path(self, number: int) -> Path:
        return self / TABLES / f"{number:04d}.safetensors"

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            content = json.loads((self / name).read_bytes())
            return dict(content)
        except (ValueError, TypeError, FileNotFoundError) as error:
            raise self._damaged(name, str(error)) from error

    def manifest(self) -> Manifest:
        """Return the manifest of a run in a format that this version knows."""
        if not self.is_started and (self / FIT_MANIFEST).exists():
            raise InputError(
                f"{self.path} is the fit of a workspace, and has no classifier or events. Only "
                "`report` and `export` take it."
            )
        if not self.is_started:
            raise InputError(
                f"{self.path} isn't a run: it has no {MANIFEST}. Name a folder that train wrote."
            )
        manifest = self.read_json(MANIFEST)
        version = manifest.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {version}, but this sigsift reads up to "
                f"version {FORMAT_VERSION}. Upgrade sigsift."
            )
        if version not in range(1, FORMAT_VERSION + 1) or not isinstance(
            manifest.get("identity"), dict
        ):
            raise self._damaged(MANIFEST, "it has no valid format version or settings")
        try:
            return Manifest.checked(
                format_1.manifest(manifest) if version == 1 else manifest, "in it"
            )
        except InputError as error:
            raise self._damaged(MANIFEST, str(error).rstrip(".")) from error

    def located(self) -> Manifest:
        """Return the manifest, with paths that hold from the working folder."""
        return self.manifest().placed_in(self.started_in())

    def started_in(self) -> Path:
        """Return the folder that the manifest's relative paths start from.

        Format 1 doesn't say where it was started, and a run may have moved with its inputs or
        without, so this takes the first likely folder that has them all.
        """
        manifest, here = self.manifest(), self.path.resolve()
        started = [] if manifest.working_folder is None else [here / manifest.working_folder]
        folders = [Path(os.path.relpath(folder)) for folder in (*started, Path(), here.parent)]
        local = [name for name in manifest.inputs if not is_url(name)]
        whole = (f for f in folders if all((f / name).exists() for name in local))
        return next(whole, folders[0])

    def finish(self) -> None:
        """Clear away what killed jobs left, and mark the run complete."""
        self._clear_checkpoints()
        for leftover in self.path.rglob(f"{PARTIAL_PREFIX}*"):
            leftover.unlink(missing_ok=True)
        tables = [f"{TABLES}/{path.name}" for path in sorted((self / TABLES).iterdir())]
        names = [*self._required(), *tables]
        write_json(self / COMPLETE, {name: checksum(self / name) for name in names})

    def _required(self) -> list[str]:
        """The files that `complete.json` must have a checksum for."""
        manifest = self.manifest()
        members = map(self.member_path, range(manifest.split.members))
        results = _RESULTS_OF_FORMAT_1 if manifest.format_version == 1 else _RESULTS
        fits = [FITS] if manifest.analysis.fit else []
        return [*results, *fits, *(f"{MEMBERS}/{p.name}" for p in members)]

    def verify(self) -> None:
        """Refuse a run that is incomplete, or whose files have changed since."""
        self.manifest()
        if not self.is_complete:
            raise InputError(
                f"{self.path} is an incomplete run. Finish it: repeat its train command with --resume."
            )
        checksums = self.read_json(COMPLETE)
        if checksums.get(MANIFEST, checksum(self / MANIFEST)) != checksum(self / MANIFEST):
            raise self._damaged(MANIFEST, "its checksum has changed")
        tables = {f"{TABLES}/{path.name}" for path in (self / TABLES).glob("[0-9]*.safetensors")}
        tables |= {name for name in checksums if re.fullmatch(rf"{TABLES}/\d+\.safetensors", name)}
        for name in [*self._required(), *sorted(tables)]:
            if name not in checksums:
                raise self._damaged(COMPLETE, f"it has no checksum for {name}")
            if not (self / name).is_file():
                raise self._damaged(name, "it is missing")
            if checksum(self / name) != checksums[name]:
                raise self._damaged(name, "its checksum has changed")

    def discard(self) -> None:
        """Remove a run that has no member, so that other settings can use its name.

        Whatever else the folder holds stays. The locks must have been released.
        """
        if any((self / MEMBERS).glob("[0-9]*")) or not self.is_started:
            return
        self._clear_checkpoints()
        shutil.rmtree(self / _LOCKS, ignore_errors=True)
        (self / MANIFEST).unlink()
        for folder in [self / MEMBERS] if self._existed else [self / MEMBERS, self.path]:
            with suppress(OSError):  # it isn't empty
                folder.rmdir()

    def _clear_checkpoints(self) -> None:
        for member in (self / CHECKPOINTS).glob("*"):
            if member.name.isdigit():
                shutil.rmtree(member, ignore_errors=True)
        with suppress(OSError):
            (self / CHECKPOINTS).rmdir()

    def _damaged(self, name: str, reason: str) -> InputError:
        return InputError(
            f"{self / name} is damaged ({reason}). Restore it from a copy, or train again."
        )


def check_not_of_a_run(path: Path) -> None:
    """Refuse to write over a file of any run."""
    real = path.expanduser().resolve()
    for folder in real.parents[:2]:
        name = real.relative_to(folder).as_posix()
        is_its_file = name in (*_RESULTS, DIAGNOSTICS, FITS, FIT_MANIFEST, COMPLETE, "report.html")
        is_its_file = is_its_file or name.startswith((f"{MEMBERS}/", f"{TABLES}/"))
        is_run = (folder / MANIFEST).exists() and (folder / MEMBERS).is_dir()
        is_fit = (folder / FIT_MANIFEST).exists() and (folder / FITS).exists()
        if is_its_file and (is_run or is_fit):
            raise InputError(f"{path} is part of the run, and would be lost. Choose another name.")


def check_output(folder: RunFolder, path: Path, inputs: Sequence[Location] = ()) -> None:
    """Refuse to write over a run's file, an input of the run in `folder`, or any of `inputs`."""
    check_not_of_a_run(path)
    if not path.is_file():
        return
    known = folder.manifest().inputs
    digests = known.values()
    places = [*inputs, *map(location, [*known, *folder.located().inputs])]
    is_input = any(isinstance(p, Path) and p.exists() and p.samefile(path) for p in places)
    # A file that has moved, or is named from another folder, still has its checksum.
    if is_input or is_analysis_file(path) or identify_among(path, digests) in digests:
        raise InputError(f"{path} is an input, and would be lost. Choose another name.")


@contextmanager
def appearing_whole(folder: RunFolder) -> Iterator[RunFolder]:
    """Yield a hidden folder beside `folder`, which takes its place if the block succeeds.

    Any such folder that a killed job has left for the same target is removed first.
    """
    target = folder.path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    for left in target.parent.glob(f"{PARTIAL_PREFIX}{'?' * 8}-{glob.escape(target.name)}"):
        with suppress(OSError, InputError), locked(left / _WRITING):  # a living job holds that lock
            shutil.rmtree(left, ignore_errors=True)
    partial = target.with_name(f"{PARTIAL_PREFIX}{secrets.token_hex(4)}-{target.name}")
    with on_termination():
        try:
            partial.mkdir()
            with ExitStack() as stack:
                with suppress(InputError):  # without locks, no job removes another's folder
                    stack.enter_context(locked(partial / _WRITING))
                yield RunFolder(partial)
                folder.check_free(may_continue=False)
                partial.rename(target)
            (target / _WRITING).unlink()
        finally:
            shutil.rmtree(partial, ignore_errors=True)
