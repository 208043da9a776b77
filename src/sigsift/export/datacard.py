"""A pyhf workspace as ROOT histograms, and a datacard for CMS Combine that names them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import uproot

from sigsift.inference.workspace import STRENGTH, Document
from sigsift.tables.branch_names import branch_labels

_DATA = "data_obs"
_FLOOR = 1e-6  # of the nominal yield, for a variation that has none: Combine refuses those
_SIDES = {"Up": "hi_data", "Down": "lo_data"}


@dataclass(frozen=True)
class _Column:
    """One process in one channel, under Combine's names."""

    channel: str
    process: str
    number: int  # 0 or less for a signal
    yields: np.ndarray
    modifiers: list[Document]

    def of_type(self, kind: str) -> dict[str, Document]:
        return {own["name"]: own["data"] for own in self.modifiers if own["type"] == kind}


class Datacard:
    """`edges` are by channel. Combine ignores a process without a yield, so it is left out."""

    def __init__(self, document: Document, edges: Mapping[str, Sequence[float]]) -> None:
        samples = [(c["name"], own) for c in document["channels"] for own in c["samples"]]
        present = [(channel, own) for channel, own in samples if any(own["data"])]
        self._channels = _labels(edges)
        self._nuisances = _labels(m["name"] for _, own in present for m in own["modifiers"])
        endings = [f"_{name}{side}" for name in self._nuisances.values() for side in _SIDES]
        processes = _labels((own["name"] for _, own in present), endings)
        signals = {own["name"] for _, own in present if _is_signal(own)}
        numbers = {name: -n for n, name in enumerate(p for p in processes if p in signals)}
        numbers |= {name: n for n, name in enumerate((p for p in processes if p not in signals), 1)}
        self._columns = [
            _Column(
                self._channels[channel], processes[own["name"]], numbers[own["name"]],
                np.array(own["data"]), own["modifiers"],
            )
            for channel, own in present
        ]  # fmt: skip
        self._edges = {self._channels[name]: np.array(own) for name, own in edges.items()}
        self._observed = {
            self._channels[own["name"]]: np.array(own["data"]) for own in document["observations"]
        }
        self.renamed = {
            name: label for name, label in (self._channels | processes).items() if name != label
        }
        self.warnings = [
            f"{own['name']!r} has no yield in {channel!r}, so the datacard leaves out its "
            "uncertainties there, which the workspace has."
            for channel, own in samples
            if not any(own["data"]) and not _is_signal(own)
        ]

    def histograms(self) -> Iterator[tuple[str, object]]:
        """Each one's path in the file, and what uproot writes as a TH1D."""
        for channel, counts in self._observed.items():
            yield f"{channel}/{_DATA}", _histogram(self._edges[channel], counts, counts)
        for column in self._columns:
            path, edges = f"{column.channel}/{column.process}", self._edges[column.channel]
            errors = sum(map(np.array, column.of_type("staterror").values()), 0 * column.yields)
            yield path, _histogram(edges, column.yields, errors**2)
            for name, both in column.of_type("histosys").items():
                for side, key in _SIDES.items():
                    varied = np.array(both[key]) if any(both[key]) else _FLOOR * column.yields
                    yield (
                        f"{path}_{self._nuisances[name]}{side}",
                        _histogram(edges, varied, 0 * varied),
                    )

    def text(self, histograms: str) -> str:
        """The card, for a file of that name beside it."""
        columns, rule = self._columns, ["-" * 40]
        effects = [*self._effects("normsys", "lnN"), *self._effects("histosys", "shape")]
        table = [
            ["bin", "", *(own.channel for own in columns)],
            ["process", "", *(own.process for own in columns)],
            ["process", "", *(str(own.number) for own in columns)],
            ["rate", "", *(f"{own.yields.sum():.10g}" for own in columns)],
            *effects,
        ]
        widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
        rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        lines = [
            f"imax {len(self._observed)}",
            f"jmax {len({own.process for own in columns}) - 1}",
            f"kmax {len(effects)}",
            *rule,
            f"shapes * * {histograms} $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC",
            *rule,
            " ".join(["bin", *self._observed]),
            " ".join(["observation", *(f"{own.sum():.10g}" for own in self._observed.values())]),
            *rule, *rows[:4], *rule, *rows[4:],
        ]  # fmt: skip
        lines += [
            f"{self._nuisances[name]} rateParam {own.channel} {own.process} 1 [0,10]"
            for own in columns
            for name in own.of_type("normfactor")
            if name != STRENGTH
        ]
        if any(own.of_type("staterror") for own in columns):
            lines.append("* autoMCStats 0")
        return "\n".join(lines) + "\n"

    def _effects(self, kind: str, pdf: str) -> Iterator[list[str]]:
        found = [column.of_type(kind) for column in self._columns]
        form = "1" if kind == "histosys" else "{lo:.10g}/{hi:.10g}"
        for name in dict.fromkeys(name for own in found for name in own):
            cells = (form.format(**own[name]) if name in own else "-" for own in found)
            yield [self._nuisances[name], pdf, *cells]


def _is_signal(sample: Document) -> bool:
    return any(modifier["name"] == STRENGTH for modifier in sample["modifiers"])


def _labels(names: Iterable[str], endings: Sequence[str] = ()) -> dict[str, str]:
    """Combine's parser takes a name that starts with a digit for a number."""
    led = {name: name for name in names}
    for name in [name for name in led if not name[0].isalpha() or name.casefold() == _DATA]:
        while led[name] == name or list(led.values()).count(led[name]) > 1:
            led[name] = f"x{led[name]}"
    labels = branch_labels(led.values(), endings)
    return {name: labels[own] for name, own in led.items()}


def _histogram(edges: np.ndarray, yields: np.ndarray, variances: np.ndarray) -> object:
    identify, centres = uproot.writing.identify, (edges[1:] + edges[:-1]) / 2
    return identify.to_TH1x(
        None, "", np.pad(yields.astype(float), 1), yields.sum(), yields.sum(), variances.sum(),
        yields @ centres, yields @ centres**2, np.pad(variances.astype(float), 1),
        identify.to_TAxis("xaxis", "", len(yields), edges[0], edges[-1], edges.astype(float)),
    )  # fmt: skip
