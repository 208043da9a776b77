"""The run folder. It grows in place, and every file in it appears whole or not at all.

`run.json` comes first, then each member, then the results, and `complete.json` last.
"""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from sigsift.ensembles.members import Member
from sigsift.errors import InputError, listed
from sigsift.storage import objects
from sigsift.storage.atomic import PARTIAL_PREFIX, checksum, write_json
from sigsift.storage.locks import locked

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
MANIFEST, METRICS, SCORES, COMPLETE = "run.json", "metrics.json", "scores.parquet", "complete.json"
ASSESSED, DIAGNOSTICS, SEEN = "assessed.safetensors", "diagnostics.safetensors", "seen.safetensors"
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
            else:
                write_json(self / MANIFEST, {"format_version": FORMAT_VERSION, **manifest})
        (self / "members").mkdir(exist_ok=True)

    def _check_same(self, new: dict[str, Any]) -> None:
        old = self.manifest()
        if changes := list(_differences(old["identity"], new["identity"])):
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
        import sigsift.workflow.presets  # noqa: F401  (defines every class that a member may hold)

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
        if version != FORMAT_VERSION or "identity" not in manifest:
            raise self._damaged(MANIFEST, "it has no valid format version or settings")
        return manifest

    def finish(self, members: int) -> None:
        """Clear away what killed jobs left, and mark the run complete."""
        shutil.rmtree(self / CHECKPOINTS, ignore_errors=True)
        for leftover in self.path.rglob(f"{PARTIAL_PREFIX}*"):
            leftover.unlink(missing_ok=True)
        paths = [self / name for name in (MANIFEST, METRICS, SCORES, ASSESSED, DIAGNOSTICS, SEEN)]
        paths += map(self.member_path, range(members))
        write_json(
            self / COMPLETE, {p.relative_to(self.path).as_posix(): checksum(p) for p in paths}
        )

    def verify(self) -> None:
        """Refuse a run that is incomplete, or whose files have changed since."""
        self.manifest()
        if not self.is_complete:
            raise InputError(
                f"{self.path} is an incomplete run. Finish it: repeat its train command with --resume."
            )
        for name, expected in self.read_json(COMPLETE).items():
            if not (self / name).is_file():
                raise self._damaged(name, "it is missing")
            if checksum(self / name) != expected:
                raise self._damaged(name, "its checksum has changed")

    def check_not_own(self, path: Path) -> None:
        """Refuse to write over one of a complete run's files."""
        if path.resolve() in {
            (self / name).resolve() for name in (COMPLETE, *self.read_json(COMPLETE))
        }:
            raise InputError(f"{path} is part of the run, and would be lost. Choose another name.")

    def discard(self) -> None:
        """Remove a run that has no member, so that other settings can use its name."""
        if not any((self / "members").glob("[0-9]*")):
            for path in list(self.path.iterdir()) if self._existed else [self.path]:
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _damaged(self, name: str, reason: str) -> InputError:
        return InputError(
            f"{self / name} is damaged ({reason}). Restore it from a copy, or train again."
        )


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
