"""The parameters that a workspace's modifiers bring, with pyhf's defaults and constraints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from sigsift.errors import InputError
from sigsift.histograms.workspace import Document

BIN_MODIFIERS = ("staterror", "shapesys", "shapefactor")
INTERPOLATED = ("normsys", "histosys")

# Each type's initial value and bounds. A measurement must state those of `lumi` itself.
_DEFAULTS = {
    "normfactor": (1.0, (0.0, 10.0)),
    "shapefactor": (1.0, (0.0, 10.0)),
    "normsys": (0.0, (-5.0, 5.0)),
    "histosys": (0.0, (-5.0, 5.0)),
    "staterror": (1.0, (1e-10, 10.0)),
    "shapesys": (1.0, (1e-10, 10.0)),
    "lumi": (np.nan, (np.nan, np.nan)),
}
_CONSTRAINT_KEYS = {
    "normfactor": (),
    "shapefactor": (),
    "normsys": ("auxdata",),
    "histosys": ("auxdata",),
    "staterror": ("auxdata", "sigmas"),
    "shapesys": ("auxdata", "factors"),
    "lumi": ("auxdata", "sigmas"),
}


@dataclass(frozen=True)
class Use:
    """One modifier, with the sample that it is on and that sample's channel."""

    channel: str
    sample: Document
    modifier: Document


@dataclass
class ParameterSet:
    """The one parameter of a modifier's name, or the one for each of its bins.

    `settings` has an array for each of pyhf's keys that applies: `inits`, `bounds`, `fixed`,
    `auxdata`, and the `sigmas` of a Gaussian constraint or the `factors` of a Poisson one.
    """

    name: str
    kind: str
    settings: dict[str, np.ndarray]
    offsets: dict[str, int] = field(default_factory=dict)  # of each channel's first bin in the set

    def __len__(self) -> int:
        return len(self.settings["inits"])

    @property
    def labels(self) -> list[str]:
        """The name of each parameter, as pyhf spells it."""
        if self.kind in BIN_MODIFIERS:
            return [f"{self.name}[{number}]" for number in range(len(self))]
        return [self.name]

    def setting(self, key: str, default: float = 0.0) -> np.ndarray:
        """Return each parameter's value of `key`, or `default` if the key doesn't apply."""
        return self.settings.get(key, np.full(len(self), default))


def parameter_sets(channels: Sequence[Document], stated: Sequence[Document]) -> list[ParameterSet]:
    """Return the parameters of these channels, those of single bins first.

    `stated` are the measurement's own settings, which replace the defaults. An `InputError`
    names whatever is inconsistent.
    """
    uses: dict[str, list[Use]] = {}
    for use in _uses(channels):
        uses.setdefault(use.modifier["name"], []).append(use)
    sets = {name: _with_defaults(name, uses[name]) for name in sorted(uses)}
    check_unique("The measurement", "parameter", stated)
    for settings in stated:
        if settings["name"] in sets:
            _apply(settings, sets[settings["name"]])
    for parameters in sets.values():
        _check_complete(parameters)
    return sorted(sets.values(), key=lambda parameters: parameters.kind not in BIN_MODIFIERS)


def modifiers_of(sample: Document) -> list[Document]:
    """Return a sample's modifiers. Of two with one name and type, the last holds, as in pyhf."""
    return list({(item["name"], item["type"]): item for item in sample["modifiers"]}.values())


def check_unique(owner: str, kind: str, items: Sequence[Document]) -> None:
    """Refuse two items of one name, of which a fit could only use one."""
    seen = set()
    for item in items:
        if item["name"] in seen:
            raise InputError(f"{owner} has the {kind} {item['name']!r} twice. Rename or drop one.")
        seen.add(item["name"])


def _uses(channels: Sequence[Document]) -> Iterator[Use]:
    for channel in channels:
        for sample in channel["samples"]:
            for modifier in modifiers_of(sample):
                yield Use(channel["name"], sample, modifier)


def _with_defaults(name: str, uses: list[Use]) -> ParameterSet:
    kinds = sorted({use.modifier["type"] for use in uses})
    if len(kinds) > 1 and set(kinds) != set(INTERPOLATED):
        raise InputError(
            f"The modifier {name!r} is both a {kinds[0]} and a {kinds[1]}. Only a normsys and a "
            "histosys can share a parameter, so rename one."
        )
    kind, offsets, count = kinds[0], dict[str, int](), 1
    constraint: dict[str, np.ndarray] = {}
    if kind == "staterror":
        offsets, constraint = _pooled_errors(uses)
        count = len(constraint["fixed"])
    elif kind in BIN_MODIFIERS:
        count = len(uses[0].sample["data"])
        if any(len(use.sample["data"]) != count for use in uses):
            raise InputError(f"The {kind} {name!r} is shared by channels with unequal bin counts.")
        if kind == "shapesys":
            constraint = _poisson_constraint(name, uses)
    elif kind in INTERPOLATED:
        constraint = {"auxdata": np.zeros(1), "sigmas": np.ones(1)}
    start, bounds = _DEFAULTS[kind]
    defaults = {
        "inits": np.full(count, start),
        "bounds": np.tile(bounds, (count, 1)),
        "fixed": np.zeros(count, bool),
    }
    return ParameterSet(name, kind, defaults | constraint, offsets)


def _pooled_errors(uses: list[Use]) -> tuple[dict[str, int], dict[str, np.ndarray]]:
    """A staterror has a parameter for each bin of each channel, which its samples share."""
    offsets, widths = {}, list[float]()
    for channel in sorted({use.channel for use in uses}):
        in_channel = [use for use in uses if use.channel == channel]
        yields = np.sum([use.sample["data"] for use in in_channel], axis=0)
        errors = np.linalg.norm([use.modifier["data"] for use in in_channel], axis=0)
        offsets[channel] = len(widths)
        widths += np.divide(errors, yields, out=np.zeros(len(yields)), where=yields > 0).tolist()
    is_fixed = np.array(widths) == 0
    sigmas = np.where(is_fixed, 1.0, widths)
    return offsets, {"fixed": is_fixed, "sigmas": sigmas, "auxdata": np.ones(len(widths))}


def _poisson_constraint(name: str, uses: list[Use]) -> dict[str, np.ndarray]:
    """A shapesys is constrained by the effective count of events, (yield / error)²."""
    if len(uses) > 1:
        raise InputError(f"The shapesys {name!r} is on several samples. Give each its own name.")
    yields, errors = np.array(uses[0].sample["data"]), np.array(uses[0].modifier["data"])
    is_valid = (yields > 0) & (errors > 0)
    counts = np.divide(yields, errors, out=np.ones(len(yields)), where=is_valid) ** 2
    return {"fixed": ~is_valid, "factors": counts, "auxdata": counts}


def _apply(stated: Document, parameters: ParameterSet) -> None:
    allowed = ("name", "inits", "bounds", "fixed", *_CONSTRAINT_KEYS[parameters.kind])
    subject = f"the {parameters.kind} {parameters.name!r}"
    for key, value in stated.items():
        if key not in allowed:
            raise InputError(f"The measurement gives `{key}` for {subject}, which has none.")
        if key == "fixed":
            parameters.settings[key] = np.full(len(parameters), value)
        elif key != "name":
            is_pair = key != "bounds" or all(len(pair) == 2 for pair in value)
            if len(value) != len(parameters) or not is_pair:
                each = "a pair" if key == "bounds" else "a value"
                raise InputError(
                    f"The measurement's `{key}` of {subject} must have {each} for each of its "
                    f"{len(parameters)} parameters."
                )
            parameters.settings[key] = np.array(value, float)


def _check_complete(parameters: ParameterSet) -> None:
    settings, subject = parameters.settings, f"the {parameters.kind} {parameters.name!r}"
    for key in ("inits", "bounds", *_CONSTRAINT_KEYS[parameters.kind]):
        if key not in settings or np.isnan(settings[key]).any():
            raise InputError(f"The measurement must give `{key}` for {subject}.")
    if (settings["bounds"][:, 0] > settings["bounds"][:, 1]).any():
        raise InputError(f"The lower bound of {subject} lies above its upper bound.")
    for key in ("sigmas", "factors"):
        if (parameters.setting(key, 1.0) <= 0).any():
            raise InputError(f"The `{key}` of {subject} must be positive.")
    if "factors" in settings and (settings["auxdata"] < 0).any():
        raise InputError(f"The `auxdata` of {subject} are counts, and can't be negative.")
