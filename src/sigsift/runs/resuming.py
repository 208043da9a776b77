"""Whether a run that was started may go on with the settings of now."""

import logging
from pathlib import Path

from sigsift.analysis.limits import MEMORY_VARIABLE
from sigsift.analysis.samples import Sample
from sigsift.analysis.schema import Analysis
from sigsift.analysis.section import Stage
from sigsift.analysis.settings import Settings
from sigsift.errors import InputError, listed
from sigsift.runs.manifest import Manifest, differences

logger = logging.getLogger(__name__)

_ASSESSED_KEYS = Analysis.keys_of(Stage.SCORE)
_ASSESSED_SETTINGS = Settings.keys_of(Stage.SCORE)
_ASSESSED_OF_SAMPLES = Sample.keys_of(Stage.SCORE)  # but a group is learned where it is a class


def check_resumable(path: Path, old: Manifest, new: Manifest, is_complete: bool) -> None:
    """Only what the members learn from must be the same, until the run is complete."""
    changes = list(differences(_learned(old), _learned(new)))
    if not old.has_events(new.identity.events, new.inputs.values()):
        names = [name for name, digest in new.inputs.items() if old.inputs.get(name) != digest]
        changes.append("the events have changed" + (f" (see {listed(names, 3)})" if names else ""))
    if changes:
        raise InputError(
            f"{path} was started differently: {'; '.join(changes[:6])}. "
            "Use the same data and settings, or name a new folder."
        )
    changes = list(differences(_assessed(old), _assessed(new)))
    varied = any(v.has_inputs for s in new.analysis.systematics.values() for v in s.sides.values())
    if new.analysis.data_samples or varied or (new.identity.validated and old.format_version > 1):
        known = old.inputs.values()
        changes += [f"{name} is new" for name, item in new.inputs.items() if item not in known]
    if is_complete and changes:
        raise InputError(
            f"{path} is complete, and was judged differently: {'; '.join(changes[:6])}. "
            "To judge its members anew, use `sigsift assess`."
        )
    if changes := list(differences(old.versions, new.versions)):
        logger.warning(
            "%s was started with other software: %s. Its scores may differ from an unbroken run's.",
            path, "; ".join(changes),
        )  # fmt: skip


def _learned(manifest: Manifest) -> dict[str, object]:
    """Without the names of files, which may move."""
    analysis, identity = manifest.analysis, manifest.identity
    values = analysis.model_dump(
        mode="json", exclude={"files", "friends", "samples", *_ASSESSED_KEYS}
    )
    weights = [analysis.weight, *(sample.weight for sample in analysis.samples.values())]
    values |= analysis.behind(*analysis.model_inputs, *analysis.selects, *weights).model_dump(
        mode="json", include={"define", "collections"}
    )
    values["samples"] = {
        name: sample.model_dump(mode="json", exclude={"files", "friends", *_ASSESSED_OF_SAMPLES})
        | {"group": analysis.groups[name] if identity.classes.are_groups and sample.train else None}
        for name, sample in analysis.samples.items()
        if sample.role != "data"
    }
    values |= identity.settings.model_dump(mode="json", exclude=_ASSESSED_SETTINGS)
    values["validation"] = "given" if identity.validated else None
    values[f"an expert's load under {MEMORY_VARIABLE}"] = identity.most_loaded
    return values


def _assessed(manifest: Manifest) -> dict[str, object]:
    values = manifest.analysis.model_dump(mode="json", include=_ASSESSED_KEYS)
    values |= manifest.settings.model_dump(mode="json", include=_ASSESSED_SETTINGS)
    values["samples"] = {
        name: sample.model_dump(
            include={"select", "label"} if sample.role == "data" else _ASSESSED_OF_SAMPLES
        )
        for name, sample in manifest.analysis.samples.items()
    }
    return values
