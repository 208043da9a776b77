"""One fit of several inputs. Parameters of one name are one, but for the bins' statistics."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from sigsift.assessment.fit_input import FitInput, stated_settings
from sigsift.assessment.fit_result import FittedChannel, Prediction
from sigsift.errors import InputError, listed
from sigsift.histograms.workspace import (
    MEASUREMENT,
    NOISE,
    STRENGTH,
    Document,
    parameter_name,
    strengths_of,
)

EVENTS = "events"  # the part of an analysis that wasn't filled elsewhere
_KINDS = {"normsys": "systematic", "histosys": "systematic", "normfactor": "free factor"}
_DEFAULT_BOUNDS = {"systematic": [-5.0, 5.0]}  # and otherwise pyhf's for a factor


def combined(inputs: Mapping[str, FitInput], prefixes: bool = True) -> FitInput:
    """Return the inputs as one. With `prefixes`, a channel's name starts with that of its input.

    Raises
    ------
    InputError
        If one name stands for two kinds of parameter, or for two different constraints.
    """
    if len(inputs) == 1:
        return next(iter(inputs.values()))
    strength = _common_strength(inputs)
    inputs = {
        name: _renamed(given, f"{name}: " if prefixes else "", name, strength)
        for name, given in inputs.items()
    }
    meanings = _meanings(inputs)
    templates = list(dict.fromkeys(name for given in inputs.values() for name in given.templates))
    is_signal = _are_signals(inputs, templates)
    is_blind = any(given.is_blind for given in inputs.values())
    channels = {
        name: _realigned(channel, given.templates, templates, is_signal, is_blind)
        for given in inputs.values()
        for name, channel in given.channels.items()
    }
    is_foreign = any(given.is_foreign for given in inputs.values())
    settings = [_settings(name, uses) for name, uses in meanings.items()]
    config = {"poi": strength, "parameters": [setting for setting in settings if len(setting) > 1]}
    workspace = {
        "version": "1.0.0",
        **{
            key: [item for given in inputs.values() for item in given.workspace[key]]
            for key in ("channels", "observations")
        },
        "measurements": [{"name": "combination" if is_foreign else MEASUREMENT, "config": config}],
    }
    shared = {name: list(uses) for name, uses in meanings.items() if len(uses) > 1}
    parts = list(inputs.values())
    notes = list(dict.fromkeys(note for given in parts for note in given.notes))
    if prefixes:
        notes.insert(0, f"The inputs share {listed(shared, 200)}.")
    return FitInput(
        workspace=workspace,
        templates=templates,
        channels=channels,
        signals=list(dict.fromkeys(name for given in parts for name in given.signals)),
        parameters={
            key: parameter for given in parts[::-1] for key, parameter in given.parameters.items()
        },
        titles={key: title for given in parts[::-1] for key, title in given.titles.items()},
        notes=notes,
        findings=[finding for given in parts for finding in given.findings],
        is_foreign=is_foreign,
        parts={
            _title(name, given): given.fitted
            for name, given in inputs.items()
            if _has_signal(given)
        },
        shared=shared if prefixes else {},
    )


def _has_signal(given: FitInput) -> bool:
    templates = (given.channels[name].template for name in given.fitted)
    return any(template.sums[template.is_signal].any() for template in templates)


def _title(name: str, given: FitInput) -> str:
    """An analysis's events go by their channel, if they have only one."""
    return given.fitted[0] if name == EVENTS and len(given.fitted) == 1 else name


def _common_strength(inputs: Mapping[str, FitInput]) -> str:
    """Return the name of the parameter of interest. Joint strengths keep their own names."""
    names = {name: strengths_of(given.workspace) for name, given in inputs.items()}
    joint = [name for name, its_strengths in names.items() if len(its_strengths) > 1]
    if not joint:
        firsts = {strengths[0] for strengths in names.values()}
        return firsts.pop() if len(firsts) == 1 else STRENGTH
    for name, strengths in names.items():
        if inputs[name].is_foreign or strengths == [STRENGTH]:
            raise InputError(
                f"{joint[0]} has a strength for each signal, but {name} has one for all. Give both "
                'signals = "joint", or neither.'
            )
    return names[joint[0]][0]


def _renamed(given: FitInput, prefix: str, owner: str, strength: str) -> FitInput:
    """Return an input with the common strength, and its own channels and statistical parameters."""
    first, *others = strengths_of(given.workspace)
    modifiers = [modifier for _, modifier in _modifiers(given.workspace)]
    names = {} if others else {first: strength}
    if strength != first and not others and any(m["name"] == strength for m in modifiers):
        raise InputError(
            f"In {owner}, {strength!r} isn't the signal strength, but in the combination it is. "
            "Rename that parameter."
        )
    if prefix:
        private = (m["name"] for m in modifiers if _is_of_own_bins(m, given.is_foreign))
        names |= {name: parameter_name(name, "in", owner) for name in private}

    def renamed(item: Document) -> Document:
        return item | {"name": names.get(item["name"], item["name"])}

    def renamed_channel(channel: Document) -> Document:
        samples = [
            s | {"modifiers": list(map(renamed, s["modifiers"]))} for s in channel["samples"]
        ]
        return {"name": prefix + channel["name"], "samples": samples}

    workspace, measurement = given.workspace, given.workspace["measurements"][0]
    parameters = list(map(renamed, measurement["config"]["parameters"]))
    workspace = {
        "channels": list(map(renamed_channel, workspace["channels"])),
        "observations": [
            observation | {"name": prefix + observation["name"]}
            for observation in workspace["observations"]
        ],
        "measurements": [measurement | {"config": {"poi": strength, "parameters": parameters}}],
    }
    channels = {prefix + name: channel for name, channel in given.channels.items()}
    return replace(given, workspace=workspace, channels=channels)


def _is_of_own_bins(modifier: Document, is_foreign: bool) -> bool:
    """Tell whether a parameter belongs to one input's bins, and so is never shared."""
    is_noise = modifier["name"].startswith(tuple(f"{noise}_" for noise in NOISE))
    is_floating_shape = modifier["type"] == "shapefactor" and not is_foreign
    return modifier["type"] in ("staterror", "shapesys") or is_noise or is_floating_shape


def _modifiers(workspace: Document) -> Iterator[tuple[Document, Document]]:
    for channel in workspace["channels"]:
        for sample in channel["samples"]:
            yield from ((sample, modifier) for modifier in sample["modifiers"])


def _meanings(inputs: Mapping[str, FitInput]) -> dict[str, dict[str, Document]]:
    """Return for each parameter what each input that has it says: its kind, and any settings."""
    found: dict[str, dict[str, Document]] = {}
    for owner, given in inputs.items():
        kinds = {m["name"]: (m["type"], len(s["data"])) for s, m in _modifiers(given.workspace)}
        for name, (kind, bins) in kinds.items():
            settings = stated_settings(given.workspace, name)
            if name == given.workspace["measurements"][0]["config"]["poi"]:
                settings = {"bounds": [[0.0, np.inf]], "inits": [1.0]}
            described = (
                f"{kind} of {bins} bins" if kind == "shapefactor" else _KINDS.get(kind, kind)
            )
            found.setdefault(name, {})[owner] = settings | {"kind": described}
    return found


def _settings(name: str, uses: dict[str, Document]) -> Document:
    """Return the settings of one parameter in the combination. Its bounds hold those of every input."""
    (first_owner, first), *others = uses.items()
    for owner, other in others:
        if first["kind"] != other["kind"]:
            raise InputError(
                f"{name!r} is a {first['kind']} in {first_owner}, but a {other['kind']} in {owner}. "
                "One name is one parameter, so rename one of them."
            )
        if _constraint(first) != _constraint(other):
            raise InputError(
                f"{name!r} has another constraint, or is fixed otherwise, in {first_owner} than in "
                f"{owner}. One name is one parameter, so make them agree, or rename one."
            )
    settings = {key: value for key, value in first.items() if key != "kind"} | {"name": name}
    if stated := [use["bounds"] for use in uses.values() if "bounds" in use]:
        default = [_DEFAULT_BOUNDS.get(first["kind"], [0.0, 10.0])] * len(stated[0])
        bounds = np.array([use.get("bounds", default) for use in uses.values()], float)
        settings["bounds"] = np.column_stack(
            [bounds[..., 0].min(0), bounds[..., 1].max(0)]
        ).tolist()
    return settings


def _constraint(use: Document) -> list[object]:
    is_systematic = use["kind"] == "systematic"
    value = use.get("inits", [0.0 if is_systematic else 1.0]) if use.get("fixed") else None
    return [value, use.get("auxdata", [0.0] if is_systematic else None), use.get("sigmas")]


def _are_signals(inputs: Mapping[str, FitInput], templates: list[str]) -> np.ndarray:
    roles: dict[str, tuple[bool, str]] = {}
    for owner, given in inputs.items():
        if not given.channels:
            continue
        template = next(iter(given.channels.values())).template  # all channels have the same rows
        for name, is_signal in zip(given.templates, template.is_signal, strict=True):
            earlier_role, earlier_owner = roles.setdefault(name, (is_signal, owner))
            if earlier_role != is_signal:
                raise InputError(
                    f"{name!r} is a signal in one of {earlier_owner} and {owner}, and a "
                    "background in the other. Rename one of them."
                )
    return np.array([name in roles and roles[name][0] for name in templates])


def _realigned(
    channel: FittedChannel,
    its_templates: list[str],
    every: list[str],
    is_signal: np.ndarray,
    is_blind: bool,
) -> FittedChannel:
    """Return a channel with a row for each of the combination's templates.

    If any input `is_blind`, no signal channel keeps its data.
    """
    spreading = (np.array(every)[:, None] == np.array(its_templates)).astype(float)

    def spread(variations: dict[str, dict[str, np.ndarray]]) -> dict[str, dict[str, np.ndarray]]:
        return {
            name: {side: spreading @ sums for side, sums in sides.items()}
            for name, sides in variations.items()
        }

    is_hidden = is_blind and not (channel.is_control or channel.is_validation)
    template = replace(
        channel.template,
        sums=spreading @ channel.template.sums,
        variances=spreading @ channel.template.variances,
        is_signal=is_signal,
        data=None if is_hidden else channel.template.data,
        variations=spread(channel.template.variations),
    )
    prefit = Prediction(template.sums, channel.prefit.error)
    return replace(channel, template=template, raw=spread(channel.raw), prefit=prefit)
