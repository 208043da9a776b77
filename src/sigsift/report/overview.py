"""What `check` finds: the yields by region and sample, the cut flow, and the warnings."""

import html
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from sigsift.analysis.schema import Analysis
from sigsift.assessment.metrics import SIMULATED
from sigsift.errors import listed
from sigsift.events import Events
from sigsift.expressions.expression import Language
from sigsift.reading.classes import untrained
from sigsift.reading.dataset import Dataset
from sigsift.reading.store import EventStore
from sigsift.stats.candidates import shared_weights, variance


@dataclass(frozen=True)
class Yield:
    """One sample in one region: its rows, its yield with each event counted once, and its error."""

    events: int
    total: float
    error: float


@dataclass(frozen=True)
class Step:
    """Each sample's rows and yield after one more cut."""

    cut: str
    events: dict[str, int]
    yields: dict[str, float]


@dataclass(frozen=True, repr=False)
class Overview:
    """What `check` finds. Printing it shows all of this as tables.

    Attributes
    ----------
    regions
        By region and sample: its `events`, its `total` yield and that yield's `error`. The signal
        region has no entry for collision data.
    cut_flow
        A step for each condition of `select`, with the `cut`, and `events` and `yields` by sample.
    features
        The classifier's inputs.
    warnings
        What `train` or `fit` would warn of.
    """

    roles: dict[str, str]
    regions: dict[str, dict[str, Yield]]
    cut_flow: list[Step]
    features: list[str]
    untrained: list[str]
    simulated: bool
    warnings: list[str]
    patterns: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """For each pattern or set of weights: the systematics that it gave, with what each reads."""

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """Return the overview of a dataset whose plan asked for a cut flow."""
        store, analysis = dataset.store, dataset.source.analysis
        regions = {}
        for number, name in enumerate(store.plan.regions):
            regions[name] = dict(_yields(store.region(number)))
            if name in store.plan.regions_with_data:
                regions[name] |= _yields(store.region(number, collisions=True))
        roles: dict[str, str] = {name: sample.role for name, sample in analysis.samples.items()}
        return cls(
            roles=roles or {name: name for name in dataset.events.sample_names},
            regions=regions,
            cut_flow=_cut_flow(store, dataset.events.sample_names),
            features=analysis.features if store.plan.has_classifier else [],
            untrained=untrained(analysis),
            simulated=dataset.simulated,
            warnings=dataset.warnings,
            patterns=_patterns(analysis),
        )

    def with_histograms(
        self, roles: dict[str, str], channels: dict[str, dict[str, Yield]], warnings: list[str]
    ) -> Self:
        """Return the overview with channels that were filled elsewhere, and their samples' roles."""
        return replace(
            self,
            roles=self.roles | roles,
            regions=self.regions | channels,
            warnings=self.warnings + warnings,
        )

    def as_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        regions = {
            region: {
                name: {
                    "role": self.roles[name],
                    "events": sample.events,
                    "yield": sample.total,
                    "error": sample.error,
                }
                for name, sample in samples.items()
            }
            for region, samples in self.regions.items()
        }
        values = asdict(self) | {"regions": regions}
        return {key: value for key, value in values.items() if key != "roles"}

    def __repr__(self) -> str:
        lines = [SIMULATED] if self.simulated else []
        for region, samples in self.regions.items():
            rows = [[region, "role", "events", "yield", "error"]]
            for name, role in self.roles.items():
                if (found_yield := samples.get(name)) is None and role != "data":
                    continue
                cells = (
                    [
                        f"{found_yield.events:,}",
                        f"{found_yield.total:.6g}",
                        f"{found_yield.error:.3g}",
                    ]
                    if found_yield
                    else ["blind"]
                )
                rows.append([name, role, *cells])
            backgrounds = [found for n, found in samples.items() if self.roles[n] == "background"]
            if len(backgrounds) > 1:
                rows.append(["all backgrounds", "", "", f"{sum(b.total for b in backgrounds):.6g}"])
            lines += [*_aligned(rows), ""]
        if len(self.cut_flow) > 1:
            lines += [*_cut_flow_lines(self.cut_flow), ""]
        for stated, systematics in self.patterns.items():
            lines.append(
                f"{stated} gives {len(systematics)} systematic{'s' * (len(systematics) > 1)}:"
            )
            shown = list(systematics.items())
            if "{" not in stated and len(shown) > 2:  # a set's members differ only by their number
                shown = [shown[0], ("...", []), shown[-1]]
            lines += [f"  {name}: {listed(texts, 6)}".rstrip(": ") for name, texts in shown]
        if self.untrained:
            lines.append(f"Kept out of training: {', '.join(self.untrained)}.")
        return "\n".join(
            [*lines, f"Features: {len(self.features)}. Warnings: {len(self.warnings)}."]
        )

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(chr(10).join([repr(self), *self.warnings]))}</pre>"


def _patterns(analysis: Analysis) -> dict[str, dict[str, list[str]]]:
    found: dict[str, dict[str, list[str]]] = {}
    for name, systematic in analysis.systematics.items():
        if systematic.stated_as or systematic.members:
            sides = systematic.sides.values()
            texts = [
                t for s in sides for t in (s.tree, s.weight, s.factor, *s.columns.values()) if t
            ]
            if systematic.members:
                texts = [f"the {systematic.kind_of_set} of {len(systematic.members)} weights"]
            found.setdefault(systematic.stated_as or name, {})[name] = texts
    return found


def _cut_flow_lines(steps: list[Step]) -> list[str]:
    """Return the yields after each cut. The cuts stand last, since they may be long."""
    rows = [["", *steps[0].yields]]
    rows += [["", *(f"{total:.6g}" for total in step.yields.values())] for step in steps]
    cuts = ["cut flow, in yields", *(step.cut for step in steps)]
    return [f"{cells}  {cut}" for cells, cut in zip(_aligned(rows), cuts, strict=True)]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(len(row[n]) for row in rows if n < len(row)) for n in range(len(rows[0]))]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def _yields(events: Events) -> Iterator[tuple[str, Yield]]:
    groups = events.groups
    shared = shared_weights(events.weights, groups)
    for number, name in enumerate(events.sample_names):
        rows = events.samples == number
        error = np.sqrt(variance(shared[rows], None if groups is None else groups[rows]))
        yield name, Yield(int(rows.sum()), float(shared[rows].sum()), float(error))


def _cut_flow(store: EventStore, samples: tuple[str, ...]) -> list[Step]:
    """Return the steps before `select`, and after each of its conditions."""
    analysis, table = (
        store.source.analysis,
        store.source.inputs[store.simulation[0].origin.number].table,
    )
    conditions = (
        Language(table, analysis).bind(analysis.select).conditions() if analysis.select else []
    )
    cuts = ["before the selection", *(condition.text for condition in conditions)]
    rows, yields = (steps[1:].tolist() for steps in store.flow())
    return [
        Step(
            cut,
            dict(zip(samples, map(int, counts), strict=True)),
            dict(zip(samples, sums, strict=True)),
        )
        for cut, counts, sums in zip(cuts, rows, yields, strict=True)
    ]
