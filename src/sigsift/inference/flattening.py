"""Lay a workspace's channels out as the flat arrays that the compiled loops read."""

from collections.abc import Sequence

import numpy as np

from sigsift.errors import InputError
from sigsift.histograms.workspace import Document
from sigsift.inference.kernels.yields import Arrays
from sigsift.inference.parameters import (
    BIN_MODIFIERS,
    INTERPOLATED,
    ParameterSet,
    check_unique,
    modifiers_of,
)

# The value, slope and curvature of α¹ to α⁶, at α = +1 and at α = -1.
_POWERS = np.arange(1, 7)
_AT_ONE = np.array([np.ones(6), _POWERS, _POWERS * (_POWERS - 1)])
_AT_MINUS_ONE = _AT_ONE * (-1.0) ** (_POWERS - np.arange(3)[:, None])


def check_channels(channels: Sequence[Document]) -> None:
    """Refuse repeated names, lists of unequal length, and numbers that no fit can take."""
    check_unique("The workspace", "channel", channels)
    for channel in channels:
        check_unique(f"The channel {channel['name']!r}", "sample", channel["samples"])
        bins = len(channel["samples"][0]["data"])
        for sample in channel["samples"]:
            subject = f"the sample {sample['name']!r} in {channel['name']!r}"
            check_binned(f"The yields of {subject}", sample["data"], bins)
            for modifier in sample["modifiers"]:
                _check_modifier(modifier, subject, bins)


def check_binned(subject: str, values: Sequence[float], bins: int) -> None:
    """Refuse anything but one finite number for each bin."""
    if len(values) != bins:
        raise InputError(f"{subject} have {len(values)} values, but the channel has {bins} bins.")
    if not np.isfinite(sum(values)):
        raise InputError(f"{subject} must be finite.")


def _check_modifier(modifier: Document, sample: str, bins: int) -> None:
    kind, data = modifier["type"], modifier["data"]
    subject = f"The data of the {kind} {modifier['name']!r} on {sample}"
    if kind == "histosys":
        check_binned(subject, data["hi_data"], bins)
        check_binned(subject, data["lo_data"], bins)
    elif kind in ("staterror", "shapesys"):
        check_binned(subject, data, bins)
    elif kind == "normsys" and not (0 < data["hi"] < np.inf and 0 < data["lo"] < np.inf):
        raise InputError(
            f"{subject} must be positive factors, but are {data['hi']:g} and {data['lo']:g}."
        )


def flattened(channels: Sequence[Document], sets: Sequence[ParameterSet]) -> Arrays:
    """Return the arrays of these channels, whose bins and parameters keep the given order."""
    builder, first_bin = _Builder(sets), 0
    for channel in channels:
        for sample in channel["samples"]:
            builder.add_template(channel["name"], first_bin, sample)
        first_bin += len(channel["samples"][0]["data"])
    return builder.arrays(first_bin)


class _Builder:
    """Collects one template after another. `Arrays` says what each list holds."""

    def __init__(self, sets: Sequence[ParameterSet]) -> None:
        self.sets = {parameters.name: parameters for parameters in sets}
        starts = np.cumsum([0, *map(len, sets)]).tolist()
        self.first_parameters = dict(zip(self.sets, starts, strict=False))
        self.first_bins: list[int] = []
        self.cell_starts, self.modifier_starts, self.bin_factor_starts = [0], [0], [0]
        self.nominal: list[float] = []
        self.parameters: list[int] = []
        self.is_linear: list[bool] = []
        self.normalisations: list[tuple[float, float]] = []
        self.shift_starts: list[int] = []
        self.shapes: tuple[list[float], list[float], list[float]] = [], [], []  # nominal, up, down
        self.bin_factors: list[int] = []

    def add_template(self, channel: str, first_bin: int, sample: Document) -> None:
        by_parameter: dict[int, dict[str, Document]] = {}
        bin_factors = []
        for modifier in modifiers_of(sample):
            name, kind = modifier["name"], modifier["type"]
            parameter = self.first_parameters[name]
            if kind in BIN_MODIFIERS:
                bin_factors.append(parameter + self.sets[name].offsets.get(channel, 0))
            else:
                by_parameter.setdefault(parameter, {})[kind] = modifier["data"]
        for parameter, data_by_kind in sorted(by_parameter.items()):
            self._add_modifier(parameter, data_by_kind, sample["data"])
        self.first_bins.append(first_bin)
        self.nominal += sample["data"]
        self.bin_factors += sorted(bin_factors)
        self.cell_starts.append(len(self.nominal))
        self.modifier_starts.append(len(self.parameters))
        self.bin_factor_starts.append(len(self.bin_factors))

    def _add_modifier(
        self, parameter: int, data_by_kind: dict[str, Document], nominal: list[float]
    ) -> None:
        self.parameters.append(parameter)
        self.is_linear.append(data_by_kind.keys().isdisjoint(INTERPOLATED))
        factors = data_by_kind.get("normsys", {"hi": 1.0, "lo": 1.0})
        self.normalisations.append((factors["hi"], factors["lo"]))
        shape = data_by_kind.get("histosys")
        self.shift_starts.append(len(self.shapes[0]) if shape else -1)
        if shape:
            added = (nominal, shape["hi_data"], shape["lo_data"])
            for collected, yields in zip(self.shapes, added, strict=True):
                collected += yields

    def arrays(self, bins: int) -> Arrays:
        sets = self.sets.values()
        nominal, up, down = np.array(self.shapes, float)
        return Arrays(
            bins=bins,
            first_bins=np.array(self.first_bins, np.int64),
            cell_starts=np.array(self.cell_starts, np.int64),
            nominal=np.array(self.nominal, float),
            modifier_starts=np.array(self.modifier_starts, np.int64),
            parameters=np.array(self.parameters, np.int64),
            is_linear=np.array(self.is_linear, bool),
            coefficients=_code_4_coefficients(*np.reshape(self.normalisations, (-1, 2)).T),
            shift_starts=np.array(self.shift_starts, np.int64),
            odd_shifts=(up - down) / 2,
            even_shifts=(up + down) / 2 - nominal,
            bin_factor_starts=np.array(self.bin_factor_starts, np.int64),
            bin_factors=np.array(self.bin_factors, np.int64),
            precisions=np.concatenate([item.setting("sigmas", np.inf) ** -2 for item in sets]),
            auxiliary_rates=np.concatenate([item.setting("factors") for item in sets]),
            is_interpolated=np.concatenate(
                [np.full(len(item), item.kind in INTERPOLATED) for item in sets]
            ),
        )


def _code_4_coefficients(up: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Return ln(up), ln(down) and the polynomial that joins up^α to down^-α, a row for each pair.

    The polynomial is 1 at α = 0, and has the value, slope and curvature of each exponential at ±1.
    """
    rise, fall = np.log(up), np.log(down)
    wanted = [up - 1, up * rise, up * rise**2, down - 1, -down * fall, down * fall**2]
    polynomials = np.linalg.solve(np.vstack([_AT_ONE, _AT_MINUS_ONE]), np.array(wanted))
    return np.ascontiguousarray(np.vstack([rise, fall, polynomials]).T)
