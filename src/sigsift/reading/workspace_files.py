"""Read a pyhf workspace and its signal patches, and check them against pyhf's schemas."""

import glob
import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jsonpatch

from sigsift.analysis.hypotheses import ONE_SIGNAL
from sigsift.errors import InputError, listed
from sigsift.storage.atomic import checksum

Document = dict[str, Any]


@dataclass
class WorkspaceFiles:
    """Reads documents, and keeps the checksum of each file that it has read."""

    checksums: dict[str, str] = field(default_factory=dict)

    def hypotheses(self, workspace: Any, patches: Sequence[Any]) -> dict[str, Document]:
        """Return a workspace for each hypothesis.

        `workspace` is a path or a document. Each of the `patches` is a path or a glob of JSON
        patches and patch sets, or such a document. Without any, the one hypothesis is "signal".
        """
        source, base = self._read(workspace, "The workspace")
        if not (isinstance(base, dict) and "channels" in base):
            is_patch = isinstance(base, list) or (isinstance(base, dict) and "patches" in base)
            advice = " Give the background's workspace, and this file as --patch." * is_patch
            raise InputError(f"{source} isn't a pyhf workspace: it has no `channels`.{advice}")
        _validate(base, "workspace.json", source)
        found: dict[str, Document] = {}
        for name, subject, operations in self._patches(patches, base):
            if name in found:
                raise InputError(f"Two patches are named {name!r}. Rename or drop one.")
            found[name] = _patched(base, operations, subject)
        return found or {ONE_SIGNAL: base}

    def _patches(self, patches: Sequence[Any], base: Document) -> Iterator[tuple[str, str, list]]:
        """Yield each patch's name, what to call it in a message, and its operations."""
        for number, given in enumerate(patches, 1):
            for item in _expanded(given):
                source, content = self._read(item, f"Patch {number}")
                if isinstance(content, list):
                    is_file = isinstance(item, Path)
                    yield _name_of(item) if is_file else f"patch_{number}", source, content
                elif isinstance(content, dict) and "patches" in content:
                    _check_patch_set(content, base, source)
                    for patch in content["patches"]:
                        name = patch["metadata"]["name"]
                        yield name, f"The patch {name!r} of {source}", patch["patch"]
                else:
                    raise InputError(f"{source} is neither a JSON patch nor a pyhf patch set.")

    def _read(self, given: Any, title: str) -> tuple[str, Any]:
        if not isinstance(given, str | os.PathLike):
            try:  # a copy in plain types, which also takes pyhf's own and NumPy's
                return title, json.loads(json.dumps(given, default=lambda array: array.tolist()))
            except (TypeError, AttributeError, ValueError) as error:
                raise InputError(
                    f"{title} must be a path, or a document in JSON's types."
                ) from error
        path = Path(given).expanduser()
        if not path.is_file():
            raise InputError(f"There is no file {path}. Name a pyhf workspace or patch in JSON.")
        try:
            content = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} isn't JSON ({error}).") from error
        self.checksums[str(path)] = checksum(path)
        return str(path), content


def _expanded(given: Any) -> list[Any]:
    if not isinstance(given, str | os.PathLike):
        return [given]
    path = Path(given).expanduser()
    matches = [str(path)] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
    if not matches:
        raise InputError(f"No file matches the patch {given}.")
    return list(map(Path, matches))


def _name_of(path: Path) -> str:
    """Published patches are called patch.NAME.json."""
    return re.sub(r"^patch\.(?=.)", "", path.stem)


def _check_patch_set(content: Document, base: Document, source: str) -> None:
    import pyhf

    _validate(content, "patchset.json", source)
    for algorithm, digest in content["metadata"]["digests"].items():
        if pyhf.utils.digest(base, algorithm) != digest:
            raise InputError(
                f"{source} was made for another workspace: its {algorithm} digest differs. Give "
                "the background's workspace that was published with it."
            )


def _patched(base: Document, operations: list, subject: str) -> Document:
    try:
        patched = jsonpatch.apply_patch(base, operations)
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError) as error:
        raise InputError(
            f"{subject} doesn't apply to the workspace: {str(error)[:200]}."
        ) from error
    _validate(
        _without_known_modifiers(patched, base), "workspace.json", f"{subject}, once applied,"
    )
    return patched


def _without_known_modifiers(patched: Any, base: Document) -> Any:
    """Checking modifiers is slow, and those of the samples that a patch left alone are checked."""
    known = [sample for channel in base["channels"] for sample in channel["samples"]]

    def shortened(channel: Document) -> Document:
        samples = [s | {"modifiers": []} if s in known else s for s in channel["samples"]]
        return channel | {"samples": samples}

    try:
        return patched | {"channels": list(map(shortened, patched["channels"]))}
    except (TypeError, KeyError):  # the schema will name the fault
        return patched


def _validate(document: Any, schema: str, subject: str) -> None:
    import pyhf

    try:
        with warnings.catch_warnings(action="ignore"):  # pyhf's use of jsonschema is deprecated
            pyhf.schema.validate(document, schema)
    except pyhf.exceptions.InvalidSpecification as error:
        cause = error.parent
        problem = cause.message if len(cause.message) < 200 else "it has no form that pyhf knows"
        place = _place(document, list(cause.absolute_path))
        raise InputError(f"{subject} doesn't follow pyhf's schema{place}: {problem}.") from None


def _place(document: Any, path: list[str | int]) -> str:
    """Return the way to a value, with each item of a list under its name if it has one."""
    steps = []
    for key in path:
        document = document[key]
        is_named = isinstance(document, Mapping) and "name" in document
        steps.append(repr(document["name"]) if is_named else key)
    return f" at {listed(steps, 12).replace(', ', ' > ')}" if steps else ""
