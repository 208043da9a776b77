"""The run folder. It grows in place, and every file in it appears whole or not at all.

`run.json` comes first, then each member, then the results, and `complete.json` last.
"""

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from sigsift.analysis.schema import Analysis
from sigsift.analysis.settings import Settings
from sigsift.ensembles.members import Member
from sigsift.ensembles.seen import Seen
from sigsift.errors import InputError, listed
from sigsift.folds import keys_of
from sigsift.stats.fingerprints import fingerprints
from sigsift.storage import objects
from sigsift.storage.atomic import PARTIAL_PREFIX, checksum, write_json
from sigsift.storage.locks import locked

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
MANIFEST, METRICS, SCORES, COMPLETE = "run.json", "metrics.json", "scores.parquet", "complete.json"
ASSESSED, DIAGNOSTICS, SEEN = "assessed.safetensors", "diagnostics.safetensors", "seen.safetensors"
_RESULTS = (MANIFEST, METRICS, SCORES, ASSESSED, DIAGNOSTICS, SEEN)
CHECKPOINTS, _LOCKS = "checkpoints", ".locks"


class RunFolder:
    """Paths, locks and checks; what the files mean is for the callers."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        self._existed = self.path.exists()

    def __truediv__(self, name: str) -> Path:
        return self.path / name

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
        own = (PARTIAL_PREFIX, _LOCKS)
        others = [p.name for p in self.path.glob("*") if not p.name.startswith(own)]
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

    def start(self, manifest: dict[str, Any], may_continue: bool) -> None:
        """Once claimed: write the manifest, or check that the one there is for the same training."""
        with locked(self / _LOCKS / "start", wait=True):
            self.check_free(may_continue)
            if self.is_started:
                self._check_same(json.loads(json.dumps(manifest)))
            if not self.is_complete:
                earlier = {"versions": self.manifest()["versions"]} if self.is_started else {}
                base = os.path.relpath(Path.cwd(), self.path.resolve())
                own = {"format_version": FORMAT_VERSION, "working_folder": base}
                whole = json.loads(json.dumps(own | manifest | earlier))
                if not self.is_started or whole != self.manifest():
                    write_json(self / MANIFEST, whole)
        (self / "members").mkdir(exist_ok=True)

    def _check_same(self, new: dict[str, Any]) -> None:
        old = self.manifest()
        if changes := list(_differences(_with_defaults(old["identity"]), new["identity"])):
            raise InputError(
                f"{self.path} was started differently: {'; '.join(changes[:6])}{_altered(old, new)}. "
                "Use the same data and settings, or name a new folder."
            )
        if changes := list(_differences(old.get("versions"), new["versions"])):
            logger.warning(
                "%s was started with other software: %s. Its scores may differ from an unbroken run's.",
                self.path, "; ".join(changes),
            )  # fmt: skip

    def member_path(self, number: int) -> Path:
        return self / "members" / f"{number:04d}.safetensors"

    def members(self, count: int) -> list[Member]:
        """Load all members."""
        import sigsift.runs.estimators  # noqa: F401

        return [self._member(self.member_path(number)) for number in range(count)]

    def _member(self, path: Path) -> Member:
        try:
            return objects.load(path)
        except InputError as error:
            if self.is_complete:
                raise
            raise InputError(
                f"{path} is damaged ({error.__cause__}). Delete it, and --resume will train it again."
            ) from error

    def read_json(self, name: str) -> Any:
        try:
            content = json.loads((self / name).read_bytes())
            return dict(content)
        except (ValueError, TypeError, FileNotFoundError) as error:
            raise self._damaged(name, str(error)) from error

    def manifest(self) -> dict[str, Any]:
        """The manifest of a run in a format that this version knows."""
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
        if version not in (1, FORMAT_VERSION) or "identity" not in manifest:
            raise self._damaged(MANIFEST, "it has no valid format version or settings")
        return {"working_folder": None, "folds_by_event": False} | manifest

    def as_typed(self, name: str) -> Path:
        """A path that the manifest holds, from the folder in which the run was started."""
        base = self.manifest()["working_folder"]
        return Path(name) if base is None else self.path / base / name

    def diagnostics(self) -> dict[str, Any]:
        """What the report draws."""
        found = objects.load(self / DIAGNOSTICS)
        if self.manifest()["format_version"] == 1:
            for region in found["regions"].values():
                squares = region.pop("squares")
                region["covariances"] = squares[:, :, None] * np.eye(squares.shape[1])
        return found

    def seen(self) -> Seen:
        """What recognises the training events."""
        stored = objects.load(self / SEEN)
        if self.manifest()["format_version"] > 1:
            return Seen(**stored)
        probe = self.diagnostics()["probe"]
        if len(stored):
            return Seen.of(stored, np.arange(len(stored)), probe, np.arange(len(probe)))
        keys = keys_of(probe)
        if self.manifest()["analysis"]["id"]:
            import pyarrow.parquet as pq

            ids = pq.read_table(self / SCORES, columns=["event_id"])[0].to_numpy()
            drawn = np.random.default_rng(0).choice(len(ids), min(100_000, len(ids)), False)
            keys = ids[drawn[: len(probe)]]
        return Seen.of(fingerprints(probe), keys, probe, keys)

    def finish(self) -> None:
        """Clear away what killed jobs left, and mark the run complete."""
        self._clear_checkpoints()
        for leftover in self.path.rglob(f"{PARTIAL_PREFIX}*"):
            leftover.unlink(missing_ok=True)
        write_json(self / COMPLETE, {name: checksum(self / name) for name in self._checked()})

    def _checked(self) -> list[str]:
        """The files that `complete.json` has a checksum for."""
        settings = self.manifest()["identity"]["settings"]
        members = map(self.member_path, range(settings["folds"] * settings["repeats"]))
        return [*_RESULTS, *(path.relative_to(self.path).as_posix() for path in members)]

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
        for name in self._checked():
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
        if any((self / "members").glob("[0-9]*")) or not self.is_started:
            return
        self._clear_checkpoints()
        shutil.rmtree(self / _LOCKS, ignore_errors=True)
        (self / MANIFEST).unlink()
        for folder in [self / "members"] if self._existed else [self / "members", self.path]:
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
        own = name in (*_RESULTS, COMPLETE, "report.html") or name.startswith("members/")
        if own and (folder / MANIFEST).exists() and (folder / "members").is_dir():
            raise InputError(f"{path} is part of the run, and would be lost. Choose another name.")


def _with_defaults(identity: dict[str, Any]) -> dict[str, Any]:
    """A setting that came after the run began has its default there."""
    samples = identity["analysis"]["samples"]
    placed = {name: sample | {"files": "x"} for name, sample in samples.items()}
    analysis = Analysis.checked(identity["analysis"] | {"files": [], "samples": placed}, MANIFEST)
    settings = Settings.checked(identity["settings"], MANIFEST)
    return identity | {"analysis": unplaced(analysis), "settings": settings.model_dump(mode="json")}


def unplaced(analysis: Analysis) -> dict[str, Any]:
    """An analysis without the names of its files, which may move."""
    values = analysis.model_dump(mode="json")
    samples = {name: sample | {"files": None} for name, sample in values["samples"].items()}
    return values | {"files": None, "samples": samples}


def _altered(old: dict[str, Any], new: dict[str, Any]) -> str:
    known = old.get("inputs", {})
    names = [name for name, digest in new["inputs"].items() if known.get(name) != digest]
    differ = names and old["identity"].get("events") != new["identity"]["events"]
    return f" (see {listed(names, 3)})" if differ else ""


def _differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), key)
    elif old != new:
        yield (
            f"the {name} have changed"
            if name.endswith("events")
            else f"{name} was {_shown(old)} and is now {_shown(new)}"
        )


def _shown(value: Any) -> str:
    return "unset" if value is None else repr(value)
