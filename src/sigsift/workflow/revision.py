"""What `assess` is asked to change in a run, and whether its members allow that."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from sigsift.analysis.hypotheses import described
from sigsift.analysis.schema import Analysis
from sigsift.analysis.section import Section, Stage
from sigsift.analysis.settings import Settings
from sigsift.analysis.toml_file import is_analysis_file
from sigsift.checks.request import checked_search
from sigsift.errors import InputError
from sigsift.histograms.modelling import Modelling
from sigsift.runs.manifest import Manifest, Selection, Stated, differences
from sigsift.workflow.options import Options, overridden, read_stated, sorted_options

logger = logging.getLogger(__name__)

_LEARNED_KEYS = Analysis.keys_of(Stage.LEARN, Stage.LEARN)
# The selection and the samples are compared apart, and the last two only add to the figures.
_MODELLING_KEYS = Analysis.keys_of(Stage.SELECT, Stage.ASSESS) - {
    *("select", "files", "samples"),
    *("sculpt", "sideband"),
}
_OWN_TO_A_FILE = {
    "files",
    "samples",
    "luminosity",
    "eras",
    "histograms",
    "regions",
    "systematics",
}  # never options
_WHERE_IT_RAN = {"device", "stream"}


@dataclass(frozen=True)
class Revision:
    """A run's analysis and settings after a user's changes."""

    analysis: Analysis
    settings: Settings
    stated: Stated | None


def revised(parent: Manifest, data: Any, options: Options) -> Revision:
    """Apply the parent's values, then the edits in an analysis.toml, then the options."""
    model_options, keys = sorted_options("assess", options)
    analysis, stated = parent.unscaled.model_dump(), parent.stated
    settings = parent.settings.model_dump() | {"unblind": False, "inject": {}}
    if is_analysis_file(data):
        before, stated = stated, read_stated(data)[0]
        added = set(stated.keys) - set(before.keys if before else ())
        analysis |= _edits(before and before.analysis, stated.analysis, added)
        analysis |= stated.analysis.model_dump(include=_OWN_TO_A_FILE)
        edits = _edits(before and before.settings, stated.settings, added)
        if before is None:  # unknown which parameters came from the file, and which from --set
            edits["parameters"] = parent.settings.parameters | stated.settings.parameters
        settings |= {key: value for key, value in edits.items() if value is not None}
    asked = Settings.checked(settings | model_options, "The options").as_typed()
    kept = parent.settings.model_dump(include=_WHERE_IT_RAN)
    revision = Revision(
        Analysis.checked(overridden(analysis, keys), "The analysis"), asked.changed(**kept), stated
    )
    if keys:
        revision.analysis.check_counts("The analysis")
    free = Settings.keys_of(Stage.SCORE)
    old, new = (values.model_dump(exclude=free) for values in (parent.settings, revision.settings))
    _refuse(list(differences(old, new)))
    return replace(revision, analysis=checked_search(revision.analysis, revision.settings))


def _edits(before: Section | None, now: Section, added: set[str]) -> dict[str, Any]:
    """What a file newly or differently says. An option that overrode the rest still holds."""
    values = now.model_dump(exclude={"language"})  # a run keeps the meaning of its expressions
    earlier = before.model_dump() if before else values
    return {key: value for key, value in values.items() if key in added or value != earlier[key]}


def check_needs_no_training(old: Analysis, new: Analysis, learns_groups: bool) -> None:
    """Refuse other inputs of the model, other ids, or other classes. Both are complete."""
    shared = old.samples.keys() & new.samples.keys()
    trained = sorted(name for name in shared if old.samples[name].train or new.samples[name].train)

    def learned(analysis: Analysis) -> dict[str, Any]:
        roles = {
            n: analysis.samples[n].model_dump(include={"role", "train", "parameters"})
            for n in trained
        }
        for name in trained if learns_groups else ():
            roles[name]["group"] = analysis.groups.get(name)
        behind = analysis.behind(*old.model_inputs).model_dump()
        return (
            behind
            | analysis.model_dump(include=_LEARNED_KEYS)
            | {"samples": roles, "parameters": analysis.parameters}
        )

    _refuse(list(differences(learned(old), learned(new))))


def _refuse(changes: list[str]) -> None:
    if changes:
        raise InputError(
            f"This needs a new training: {'; '.join(changes[:6])}. Undo that, or use `sigsift train`."
        )


def check_approved(parent: Manifest, revision: Revision, is_validated: bool) -> None:
    """Unblinding opens the selection that was approved, and no other."""

    def decided(analysis: Analysis, settings: Settings, validated: bool) -> dict[str, Any]:
        selected_samples = Selection.of(analysis).samples
        shared = sorted(parent.analysis.samples.keys() & revision.analysis.samples.keys())
        fit = analysis.fit if parent.analysis.fit else None  # the simulation alone bins a first one
        texts = [
            analysis.select,
            *(selected_samples[name] for name in shared),
            *(fit.texts if fit else ()),
        ]
        words = analysis.behind(*texts)
        return words.model_dump() | {
            "select": analysis.select,
            "samples": {name: {"select": selected_samples[name]} for name in shared},
            "cut": settings.cut,
            "hypotheses": [
                described(hypothesis.parameters) for hypothesis in analysis.hypotheses.values()
            ],
            "fit": fit and fit.model_dump(),
            "separate signals": _separate_signals(analysis) if fit else [],
            "validation": "given" if validated else None,
        }

    old = decided(parent.analysis, parent.settings, parent.identity.validated)
    new = decided(revision.analysis, revision.settings, is_validated)
    if changes := list(differences(old, new)):
        raise InputError(
            f"--unblind keeps the run's selection, cut and bins, but {'; '.join(changes[:6])}. "
            "Assess that change blind first, and then unblind the new run."
        )


def approved_model(parent: Manifest, revision: Revision) -> dict[str, Any] | None:
    """Return the model of the last run before the data were first seen, or None if they haven't been.

    Later runs inherit it, since assessing an unblinded run blind again doesn't undo the seeing.
    """
    if parent.lineage and parent.lineage.approved_model is not None:
        return parent.lineage.approved_model
    if revision.settings.unblind or parent.settings.unblind:
        settings = _modelled(parent.unscaled, parent.settings)
        return {"settings": settings, "events": parent.identity.events}
    return None


def changed_since_blind(approved: dict[str, Any], revision: Revision, events: str) -> list[str]:
    """Return how an unblinded run differs from the `approved_model`. `events` is its digest."""
    changes = list(
        differences(approved["settings"], _modelled(revision.analysis, revision.settings))
    )
    if not changes and events != approved["events"]:
        return ["the simulated events in the signal region have changed"]
    return changes


def _separate_signals(analysis: Analysis) -> list[str]:
    """Each has a cut and bins under its name, and the first has the run's."""
    model = Modelling.of(analysis, 0)
    if len(model.hypotheses) == 1:
        return []
    return [f"{name} = {' + '.join(model.signal_samples(name))}" for name in model.hypotheses]


def _modelled(analysis: Analysis, settings: Settings) -> dict[str, Any]:
    """What decides the expectation that the data are set against."""
    simulated = {name: sample for name, sample in analysis.samples.items() if sample.role != "data"}
    presentation = {"systematics": {"__all__": {"label", "category"}}}
    return analysis.model_dump(mode="json", include=_MODELLING_KEYS, exclude=presentation) | {
        "background_uncertainty": settings.background_uncertainty,
        "the simulation": sorted(simulated),
        "samples": {
            n: sample.model_dump(mode="json", exclude={"label"}) for n, sample in simulated.items()
        },
    }
