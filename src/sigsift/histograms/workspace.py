"""The one way from histograms to a HistFactory workspace in pyhf's JSON."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from sigsift.histograms.histogram_set import ChannelHistograms, HistogramSet
from sigsift.histograms.modelling import Modelling
from sigsift.histograms.templates import MOST_FACTOR, ChannelTemplates, normalisation, templates_of

Document = dict[str, Any]  # in pyhf's JSON

STRENGTH = "mu"
BACKGROUND_NORMALISATION = "background_uncertainty"
SYSTEMATIC, FLOATING, FLOATING_BINS = "alpha", "norm", "shape"  # the prefixes of their parameters
MEASUREMENT = "sigsift"
NOISE = ("noise", "signal_noise")
_NEGLIGIBLE_CHANGE = 1e-6
_GAUSSIAN_ERROR = 0.05  # of a bin's background; a template's larger error gets a Poisson constraint


def parameter_name(prefix: str, *names: object) -> str:
    """Join the parts of a parameter's name. pyhf would split it at a slash."""
    return "_".join(map(str, [prefix, *names])).replace("/", "%2F")


@dataclass(frozen=True)
class WorkspaceBuilder:
    """Makes the templates of some histograms once, and workspaces of any of their channels."""

    histograms: HistogramSet
    modelling: Modelling

    @cached_property
    def templates(self) -> dict[str, ChannelTemplates]:
        """Each channel's templates."""
        by_region: dict[str, dict[str, ChannelHistograms]] = {}
        for name, channel in self.histograms.channels.items():
            by_region.setdefault(channel.region, {})[name] = channel
        found: dict[str, ChannelTemplates] = {}
        for channels in by_region.values():
            found |= templates_of(channels, self.histograms.processes, self.modelling)
        return found

    def workspace(self, channels: Collection[str]) -> Document:
        """Return the workspace of these channels.

        A channel without data observes its nominal background. The free factors have no upper
        bound, which JSON can't hold: see `with_bounds`.
        """
        specifications = [self._channels[name] for name in channels]
        is_background, observations = ~self.histograms.processes.is_signal_template, []
        for name in channels:
            templates = self.templates[name]
            background = templates.sums[is_background].sum(axis=0).clip(0)
            counts = background if templates.data is None else templates.data
            observations.append({"name": name, "data": counts.tolist()})
        settings = {
            item["name"]: item
            for channel in specifications
            for item in _parameter_settings(channel)
        }
        processes = self.histograms.processes
        signals = compress(processes.templates, processes.is_signal_template)
        config = {
            "poi": self._strength_of(next(signals, "")),
            "parameters": list(settings.values()),
        }
        return {
            "version": "1.0.0",
            "channels": specifications,
            "observations": observations,
            "measurements": [{"name": MEASUREMENT, "config": config}],
        }

    @cached_property
    def _channels(self) -> dict[str, Document]:
        return {name: self._channel(name) for name in self.templates}

    def _channel(self, name: str) -> Document:
        processes, templates = self.histograms.processes, self.templates[name]
        is_signal = processes.is_signal_template
        factors = self.modelling.expected_factors(processes.templates)
        pooled, separate = _statistical_errors(templates, is_signal, factors)
        samples = []
        for number, group in enumerate(processes.templates):
            nominal, signal = templates.sums[number], bool(is_signal[number])
            systematics = list(_systematics(templates, number))
            if not (signal or nominal.any() or pooled[number].any() or systematics):
                continue
            statistics = parameter_name("signal_staterror" if signal else "staterror", name)
            modifiers = [
                *self._normalisations(group, signal, name),
                _modifier(statistics, "staterror", pooled[number].tolist()),
                *systematics,
            ]
            if separate[number].any():
                label = parameter_name("shapesys", name, group)
                modifiers.append(_modifier(label, "shapesys", separate[number].tolist()))
            for rank, change in enumerate(templates.noise[signal] if nominal.any() else ()):
                shift = np.abs(nominal) * change
                label = parameter_name(NOISE[signal], self.histograms.channels[name].region, rank)
                if np.abs(change).max() > _NEGLIGIBLE_CHANGE:
                    modifiers.append(_shape(label, nominal + shift, nominal - shift))
            samples.append({"name": group, "data": nominal.tolist(), "modifiers": modifiers})
        return {"name": name, "samples": samples}

    def _strength_of(self, group: str) -> str:
        return parameter_name(STRENGTH, group) if self.modelling.is_joint else STRENGTH

    def _normalisations(self, group: str, is_signal: bool, channel: str) -> Iterator[Document]:
        if is_signal:
            yield _modifier(self._strength_of(group), "normfactor", None)
            return
        for owner in self.modelling.free_factors(group):
            if owner in self.modelling.floating_by_bin:
                partner = self.histograms.channels[channel].partner
                yield _modifier(parameter_name(FLOATING_BINS, owner, partner), "shapefactor", None)
            else:
                yield _modifier(parameter_name(FLOATING, owner), "normfactor", None)
        if share := self.modelling.background_uncertainty:
            factors = {"hi": 1 + share, "lo": 1 / (1 + share)}
            yield _modifier(BACKGROUND_NORMALISATION, "normsys", factors)


def _modifier(name: str, kind: str, data: object) -> Document:
    return {"name": name, "type": kind, "data": data}


def _shape(name: str, up: np.ndarray, down: np.ndarray) -> Document:
    return _modifier(name, "histosys", {"hi_data": up.tolist(), "lo_data": down.tolist()})


def _systematics(templates: ChannelTemplates, number: int) -> Iterator[Document]:
    """Each systematic is a log-normal factor on one template's total, and a shape that keeps it."""
    nominal = templates.sums[number]
    for systematic, sides in templates.variations.items():
        name = parameter_name(SYSTEMATIC, systematic)
        varied = np.array([sides["up"][number], sides["down"][number]])
        factors = normalisation(np.array([nominal, nominal]), varied)
        factors = factors.clip(1 / MOST_FACTOR, MOST_FACTOR)
        shapes = varied / factors[:, None]
        if np.abs(factors - 1).max() > 1e-9:
            yield _modifier(name, "normsys", {"hi": float(factors[0]), "lo": float(factors[1])})
        # A weight that was varied in float32 leaves rounding of this size in the shape.
        if (np.abs(shapes - nominal) > _NEGLIGIBLE_CHANGE * np.abs(nominal)).any():
            yield _shape(name, *shapes)


def _statistical_errors(
    templates: ChannelTemplates, is_signal: np.ndarray, factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Divide the simulation's errors between a bin's shared Gaussian and templates' own Poissons.

    A Gaussian understates how far a yield of few simulated events may lie above its estimate. So
    a background whose error is a large part of its bin gets a Poisson constraint. That scales
    the template's yield, so a template that is empty, negative or smaller than its error hands
    its variance to the largest one. All is weighed at the floating groups' expected `factors`.
    """
    is_background = ~is_signal[:, None]
    yields = factors[:, None] * templates.sums * is_background
    variances = factors[:, None] ** 2 * templates.variances * is_background
    expected, nominal = yields.sum(axis=0), (templates.sums * is_background).sum(axis=0)

    # pyhf ignores a staterror where the nominal yields don't add up to a positive one.
    is_large = (variances > (_GAUSSIAN_ERROR * expected) ** 2) | (
        np.minimum(expected, nominal) <= 0
    )
    can_carry = yields >= np.sqrt(variances)
    separate = np.where(is_large & can_carry, variances, 0.0)
    handed_over = np.where(is_large & ~can_carry, variances, 0.0).sum(axis=0)
    separate[yields.argmax(axis=0), np.arange(len(expected))] += handed_over

    # A workspace states errors beside nominal yields. These give the relative errors found above.
    to_nominal = np.divide(nominal, expected, out=np.zeros_like(nominal), where=expected > 0)
    pooled = np.sqrt(np.where(is_large, 0.0, variances)) * to_nominal
    pooled[is_signal] = np.sqrt(templates.variances[is_signal])
    return pooled, np.sqrt(separate) / factors[:, None]


def _parameter_settings(channel: Document) -> Iterator[Document]:
    """pyhf ends every factor at 10, which a free one or a poorly known one must be able to pass."""
    for sample in channel["samples"]:
        for modifier in sample["modifiers"]:
            if modifier["type"] in ("normfactor", "shapefactor"):
                count = 1 if modifier["type"] == "normfactor" else len(sample["data"])
                bounds = [[0.0, np.inf]] * count
                yield {"name": modifier["name"], "bounds": bounds, "inits": [1.0] * count}
            elif modifier["type"] == "shapesys":
                pairs = zip(modifier["data"], sample["data"], strict=True)
                errors = [error / value if value > 0 else 0.0 for error, value in pairs]
                bounds = [[1e-10, float(np.ceil(10 + 100 * error**2))] for error in errors]
                yield {"name": modifier["name"], "bounds": bounds}


def strengths_of(workspace: Document) -> list[str]:
    """Return the names of the signal strengths, the parameter of interest first.

    Only a workspace that sigsift made with `signals = "joint"` has several.
    """
    measurement = workspace["measurements"][0]
    names = [measurement["config"]["poi"]]
    if measurement.get("name") == MEASUREMENT and names[0] != STRENGTH:
        stated = (settings["name"] for settings in measurement["config"]["parameters"])
        names += [name for name in stated if name.startswith(f"{STRENGTH}_")]
    return list(dict.fromkeys(names))


def with_bounds(
    workspace: Document, expected: Mapping[str, float], largest: Mapping[str, float]
) -> Document:
    """Return the workspace with each unbounded factor starting at its `expected` value.

    Its upper bound lies far above its `largest` fitted value. Of several strengths, only the
    parameter of interest is bounded at 0.
    """
    first, *others = strengths_of(workspace)

    def bounded(settings: Document) -> Document:
        name, count = settings["name"], len(settings.get("bounds", ()))
        if not count or settings["bounds"][0][1] != np.inf:
            return settings
        labels = [name] if name in expected else [f"{name}[{number}]" for number in range(count)]
        reach = (3 if name == first else 20) * max(abs(largest.get(label, 1)) for label in labels)
        bound = max(100.0, float(f"{reach:.2g}"))
        return settings | {
            "bounds": [[-bound if name in others else 0.0, bound]] * count,
            "inits": [expected.get(label, 1.0) or 1.0 for label in labels],
        }

    return _with_settings(workspace, bounded)


def without_bounds(workspace: Document) -> Document:
    """Return an exported workspace of sigsift's as it was before `with_bounds`."""

    def unbounded(settings: Document) -> Document:
        count = len(settings.get("inits", ()))
        free = {"bounds": [[0.0, np.inf]] * count, "inits": [1.0] * count}
        return settings | free if count else settings

    return _with_settings(workspace, unbounded)


def _with_settings(workspace: Document, change: Callable[[Document], Document]) -> Document:
    first, *others = workspace["measurements"]
    config = first["config"] | {"parameters": list(map(change, first["config"]["parameters"]))}
    return workspace | {"measurements": [first | {"config": config}, *others]}


def with_observations(workspace: Document, counts: Mapping[str, np.ndarray]) -> Document:
    """Return the workspace with other observations in the channels that `counts` names."""
    observations = [
        item | {"data": counts[item["name"]].tolist()} if item["name"] in counts else item
        for item in workspace["observations"]
    ]
    return workspace | {"observations": observations}


def only_channels(workspace: Document, names: Collection[str]) -> Document:
    """Return the workspace without its other channels, and without the settings that only those need."""
    kept = {
        key: [item for item in workspace[key] if item["name"] in names]
        for key in ("channels", "observations")
    }
    if len(kept["channels"]) == len(workspace["channels"]):
        return workspace
    samples = (sample for channel in kept["channels"] for sample in channel["samples"])
    used = {modifier["name"] for sample in samples for modifier in sample["modifiers"]}
    first, *others = workspace["measurements"]
    settings = [item for item in first["config"]["parameters"] if item["name"] in used]
    measurement = first | {"config": first["config"] | {"parameters": settings}}
    return workspace | kept | {"measurements": [measurement, *others]}


def without_uncertainties(workspace: Document) -> Document:
    """Return the workspace with no modifier but the signal strengths."""
    measurement = workspace["measurements"][0]
    strengths = strengths_of(workspace)

    def only_strength(items: list[Document]) -> list[Document]:
        return [item for item in items if item["name"] in strengths]

    def bare(channel: Document) -> Document:
        samples = channel["samples"]
        return channel | {
            "samples": [s | {"modifiers": only_strength(s["modifiers"])} for s in samples]
        }

    config = {"poi": strengths[0], "parameters": only_strength(measurement["config"]["parameters"])}
    return workspace | {
        "channels": list(map(bare, workspace["channels"])),
        "measurements": [measurement | {"config": config}],
    }
