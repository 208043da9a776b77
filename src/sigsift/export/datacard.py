"""A pyhf workspace as ROOT histograms, and a datacard for CMS Combine that names them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import uproot

from sigsift.errors import InputError
from sigsift.histograms.workspace import SYSTEMATIC, Document
from sigsift.tables.branch_names import branch_labels

_DATA = "data_obs"
_RESERVED = (_DATA, "r")  # Combine's own names for the data and for the signal strength
_FLOOR = 1e-6  # of the nominal yield, for a variation that has none: Combine refuses those
_SIDES = {"Up": ("hi", "hi_data"), "Down": ("lo", "lo_data")}
_POISSON_EVENTS = 10  # below so many effective events, autoMCStats constrains a yield as a count


@dataclass(frozen=True)
class _Column:
    """One process in one channel. `modifiers` has each one's data, by type and then by name."""

    channel: str
    process: str
    is_signal: bool
    yields: np.ndarray
    variances: np.ndarray
    modifiers: dict[str, dict[str, Document]]

    def of_type(self, kind: str) -> dict[str, Document]:
        return self.modifiers.get(kind, {})

    def varied(self, name: str, side: str) -> np.ndarray:
        """Return the yields at one side of a nuisance, with its shape and its normalisation."""
        factor_key, shape_key = _SIDES[side]
        shape = self.of_type("histosys").get(name, {shape_key: self.yields})[shape_key]
        factor = self.of_type("normsys").get(name, {factor_key: 1.0})[factor_key]
        return factor * np.array(shape) if any(shape) else _FLOOR * self.yields


class Datacard:
    """`edges` are by channel. Combine ignores a process without a yield, so it is left out.

    Attributes
    ----------
    renamed : dict
        The card's name for each channel, process or nuisance whose own it can't keep.
    warnings : list of str
        Where Combine's model will differ from the workspace's.
    """

    def __init__(self, document: Document, edges: Mapping[str, Sequence[float]]) -> None:
        measurement = document["measurements"][0]["config"]
        self._strength = measurement["poi"]
        self._settings = {item["name"]: item for item in measurement["parameters"]}
        self.warnings: list[str] = []
        self._columns = [
            column for channel in document["channels"] for column in self._read(channel)
        ]
        self._edges = {name: np.array(values) for name, values in edges.items()}
        self._observed = {item["name"]: np.array(item["data"]) for item in document["observations"]}

        kinds = ("normsys", "histosys", "normfactor")
        used = dict.fromkeys(
            name for c in self._columns for kind in kinds for name in c.of_type(kind)
        )
        # Combine correlates nuisances by name, so a systematic has the very name that it was given.
        declared = {name: name.removeprefix(f"{SYSTEMATIC}_").replace("%2F", "/") for name in used}
        declared = {
            name: short if short and short not in used else name for name, short in declared.items()
        }
        nuisances = _labels(declared.values())
        self._nuisances = {name: nuisances[short] for name, short in declared.items()}
        endings = [f"_{label}{side}" for label in nuisances.values() for side in _SIDES]
        self._channels = _labels(edges)
        self._processes = _labels((column.process for column in self._columns), endings)
        labels = [*self._channels.items(), *self._processes.items(), *nuisances.items()]
        self.renamed = {name: label for name, label in labels if name != label}

    def _read(self, channel: Document) -> list[_Column]:
        """Return a channel's processes. The largest background takes an empty one's variance."""
        columns = [self._column(channel["name"], sample) for sample in channel["samples"]]
        present = [column for column in columns if column.yields.any()]
        backgrounds = [column for column in present if not column.is_signal]
        for column in columns:
            subject = f"In {column.channel!r}, {column.process!r}"
            if (column.yields < 0).any():
                self.warnings.append(
                    f"{subject} has a negative yield. The histogram keeps its sign, but "
                    "Combine may set such a bin to 0. Give it one `group` with the sample that it is "
                    "subtracted from."
                )
            elif not (column.yields.any() or column.is_signal):
                if backgrounds:
                    max(backgrounds, key=lambda other: other.yields.sum()).variances[:] += (
                        column.variances
                    )
                if column.of_type("histosys"):
                    self.warnings.append(
                        f"{subject} has no yield, so the datacard leaves out its "
                        "systematics there, which the workspace has."
                    )
        return present

    def _column(self, channel: str, sample: Document) -> _Column:
        modifiers: dict[str, dict[str, Document]] = {}
        yields = np.array(sample["data"], float)
        variances, is_signal = np.zeros_like(yields), False
        for modifier in sample["modifiers"]:
            name, kind, data = modifier["name"], modifier["type"], modifier["data"]
            if name == self._strength:
                is_signal = True
            elif self._is_switched_off(name, kind):
                continue
            elif kind in ("staterror", "shapesys"):
                variances += np.square(data)
            elif kind == "lumi":
                factor = 1 + self._settings[name]["sigmas"][0]
                modifiers.setdefault("normsys", {})[name] = {"hi": factor, "lo": 1 / factor}
            else:
                modifiers.setdefault(kind, {})[name] = data
        return _Column(channel, sample["name"], is_signal, yields, variances, modifiers)

    def _is_switched_off(self, name: str, kind: str) -> bool:
        """Tell whether a modifier is fixed where it does nothing. Refuse one that no card can hold."""
        settings, neutral = (
            self._settings.get(name, {}),
            0 if kind in ("normsys", "histosys") else 1,
        )
        is_fixed, is_neutral = (
            settings.get("fixed"),
            set(settings.get("inits", [neutral])) == {neutral},
        )
        if is_fixed and is_neutral:
            return True
        is_recentred = set(settings.get("auxdata", [neutral])) != {neutral}
        if is_recentred or "factors" in settings or (kind == "staterror" and "sigmas" in settings):
            raise InputError(
                f"A datacard can't hold the constraint that the measurement gives {name!r}. Export "
                "the workspace with --to pyhf."
            )
        if is_fixed or kind == "shapefactor" or (kind == "lumi" and not is_neutral):
            what = (
                f"the shapefactor {name!r}"
                if kind == "shapefactor"
                else f"{name!r} at its stated value"
            )
            raise InputError(f"A datacard can't hold {what}. Export the workspace with --to pyhf.")
        return False

    def histograms(self) -> Iterator[tuple[str, object]]:
        """Yield each histogram's path in the file, and what uproot writes as a TH1D."""
        for channel, label in self._channels.items():
            counts = self._observed[channel]
            yield f"{label}/{_DATA}", _histogram(self._edges[channel], counts, counts)
        shapes = self._shape_nuisances()
        for column in self._columns:
            path = f"{self._channels[column.channel]}/{self._processes[column.process]}"
            edges = self._edges[column.channel]
            yield path, _histogram(edges, column.yields, column.variances)
            for name in column.of_type("normsys") | column.of_type("histosys"):
                for side in _SIDES if name in shapes else ():
                    varied = column.varied(name, side)
                    yield (
                        f"{path}_{self._nuisances[name]}{side}",
                        _histogram(edges, varied, 0 * varied),
                    )

    def text(self, histograms: str) -> str:
        """Return the card, for a file of that name beside it."""
        columns, effects, rule = self._columns, list(self._effects()), "-" * 40
        signals = dict.fromkeys(column.process for column in columns if column.is_signal)
        backgrounds = dict.fromkeys(column.process for column in columns if not column.is_signal)
        numbers = {(name, True): -number for number, name in enumerate(signals)}
        numbers |= {(name, False): number for number, name in enumerate(backgrounds, 1)}
        table = [
            ["bin", "", *(self._channels[column.channel] for column in columns)],
            ["process", "", *(self._processes[column.process] for column in columns)],
            [
                "process",
                "",
                *(str(numbers[column.process, column.is_signal]) for column in columns),
            ],
            ["rate", "", *(f"{column.yields.sum():.10g}" for column in columns)],
            *effects,
        ]
        widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
        rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        lines = [
            f"imax {len(self._channels)}",
            f"jmax {len(self._processes) - 1}",
            f"kmax {len(effects)}",
            rule,
            f"shapes * * {histograms} $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC",
            rule,
            " ".join(["bin", *self._channels.values()]),
            " ".join(
                ["observation", *(f"{self._observed[name].sum():.10g}" for name in self._channels)]
            ),
            rule,
            *rows[:4],
            rule,
            *rows[4:],
            *self._free_factors(),
        ]
        if any(column.variances.any() for column in columns):
            lines.append(f"* autoMCStats {_POISSON_EVENTS}")
        return "\n".join(lines) + "\n"

    def _shape_nuisances(self) -> set[str]:
        return {name for column in self._columns for name in column.of_type("histosys")}

    def _effects(self) -> Iterator[list[str]]:
        """A nuisance that changes no shape is log-normal. Combine takes a shape's total as such too."""
        shapes = self._shape_nuisances()
        moved = [column.of_type("normsys") | column.of_type("histosys") for column in self._columns]
        for name in dict.fromkeys(name for names in moved for name in names):
            pdf, form = ("shape", "1") if name in shapes else ("lnN", "{lo:.10g}/{hi:.10g}")
            cells = (form.format(**data[name]) if name in data else "-" for data in moved)
            yield [self._nuisances[name], pdf, *cells]

    def _free_factors(self) -> Iterator[str]:
        for column in self._columns:
            channel, process = self._channels[column.channel], self._processes[column.process]
            for name in column.of_type("normfactor"):
                settings = self._settings.get(name, {})
                [start], [[low, high]] = (
                    settings.get("inits", [1]),
                    settings.get("bounds", [[0, 10]]),
                )
                yield f"{self._nuisances[name]} rateParam {channel} {process} {start:g} [{low:g},{high:g}]"


def _labels(names: Iterable[str], endings: Sequence[str] = ()) -> dict[str, str]:
    """Combine's parser takes a name that starts with a digit for a number."""
    led = {name: name for name in names}
    for name in [name for name in led if not name[:1].isalpha() or name.casefold() in _RESERVED]:
        while led[name] == name or list(led.values()).count(led[name]) > 1:
            led[name] = f"x{led[name]}"
    labels = branch_labels(led.values(), endings)
    return {name: labels[prefixed] for name, prefixed in led.items()}


def _histogram(edges: np.ndarray, yields: np.ndarray, variances: np.ndarray) -> object:
    identify, centres = uproot.writing.identify, (edges[1:] + edges[:-1]) / 2
    return identify.to_TH1x(
        None, "", np.pad(yields.astype(float), 1), yields.sum(), yields.sum(), variances.sum(),
        yields @ centres, yields @ centres**2, np.pad(variances.astype(float), 1),
        identify.to_TAxis("xaxis", "", len(yields), edges[0], edges[-1], edges.astype(float)),
    )  # fmt: skip
