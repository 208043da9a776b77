"""Score histograms of each region, nominal and varied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.histograms.histogram_set import Varied
from sigsift.histograms.score_sums import ScoreBins, varied_sums
from sigsift.histograms.weight_sets import combined
from sigsift.scoring.discriminants import Discriminant
from sigsift.scoring.tables import COLLISIONS, Reading, Scoring, Tables
from sigsift.stats.histograms import PLOT_EDGES, histograms
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance
from sigsift.storage.objects import State, storable
from sigsift.tasks.runners import Runner


def _without_covariances(state: State) -> State:
    """Version 1 had the covariance between bins, from events with candidates in several."""
    covariances = state.pop("covariances")
    return state | {"variances": np.diagonal(covariances, axis1=1, axis2=2).copy()}


@storable("Template", upgrades=[_without_covariances])
@dataclass(frozen=True)
class Template:
    """One region or channel. `sums`, `variances` and each variation have the shape (samples, bins)."""

    edges: np.ndarray
    sums: np.ndarray
    variances: np.ndarray
    is_signal: np.ndarray
    data: np.ndarray | None  # None where there are no collision data, or they are blind
    variations: dict[str, dict[str, np.ndarray]]  # by systematic and side


def fine_edges(events: Scored, cut: float | None) -> np.ndarray:
    """Edges fine enough to merge for a plot, a fit or the cut."""
    quantiles = np.quantile(events.scores[events.labels], np.arange(1, 100) / 100)
    return np.unique(np.concatenate([PLOT_EDGES, quantiles, [cut or 0.0]]).clip(0, 1))


class TemplateFiller:
    """Collects the score's histograms of each region, nominal and varied."""

    def __init__(self, edges: np.ndarray, names: Sequence[str], is_signal: np.ndarray) -> None:
        self._edges, self._names, self._is_signal = edges, names, is_signal
        self._sums: dict[Reading, np.ndarray] = {}
        self._variances: dict[str, np.ndarray] = {}

    def fill(self, reading: Reading, events: Scored) -> None:
        """Histogram the unvaried events of one reading, each counted once."""
        events = events.counted_once()
        is_data = reading.events == COLLISIONS
        samples = np.zeros_like(events.samples) if is_data else events.samples
        self._sums[reading], variances = histograms(
            events.scores, events.weights, samples, len(self._names), self._edges
        )
        if not is_data:
            self._variances[reading.region] = variances

    def fill_variations(
        self, scoring: Scoring, tables: Tables, discriminant: Discriminant, runner: Runner
    ) -> None:
        """Histogram every variation in the regions that have been filled."""
        bins = dict.fromkeys(self._variances, ScoreBins(discriminant, self._edges, best_only=True))
        filled = varied_sums(scoring, tables, bins, runner)
        self._sums |= {reading: sums.scores for reading, sums in filled.items()}

    def templates(self) -> dict[str, Template]:
        """Return the templates by region, in the order of their filling."""
        return {region: self._template(region) for region in self._variances}

    def shape_factors(self) -> dict[str, dict[str, dict[str, float]]]:
        """Return what gives a sample its nominal yield in the signal region, by systematic, side and sample."""
        factors: dict[str, dict[str, dict[str, float]]] = {}
        for reading in self._sums:
            if reading.variation and reading.shape_only and reading.region == SIGNAL_REGION:
                name, side = reading.variation
                by_sample = zip(self._names, self._factors(reading).tolist(), strict=True)
                factors.setdefault(name, {})[side] = {n: f for n, f in by_sample if not np.isnan(f)}
        return factors

    def warnings(self) -> list[str]:
        """Warn of each sample that a variation leaves no shape to rescale."""
        return [
            f"The variation {reading.variation[1]} of {reading.variation[0]!r} is shape_only, but "
            f"no positive factor gives {sample!r} its nominal yield in {reading.region!r}. "
            "That sample stays nominal there."
            for reading in self._sums
            if reading.variation
            for sample in compress(
                self._names, reading.varies(self._names) & np.isnan(self._factors(reading))
            )
        ]

    def _factors(self, reading: Reading) -> np.ndarray:
        nominal, varied = (self._sums[r].sum(1) for r in (Reading(region=reading.region), reading))
        return reading.factors(self._names, nominal, varied)

    def _template(self, region: str) -> Template:
        nominal, data = (
            self._sums[Reading(region=region)],
            self._sums.get(Reading(COLLISIONS, region)),
        )
        variations: dict[str, dict[str, np.ndarray]] = {}
        for reading, sums in self._sums.items():
            if reading.region == region and reading.variation:
                name, side = reading.variation
                column = self._factors(reading)[:, None]
                variations.setdefault(name, {})[side] = np.where(
                    np.isnan(column), nominal, column * sums
                )
        return Template(
            self._edges, nominal, self._variances[region], self._is_signal,
            None if data is None else data[0], variations,
        )  # fmt: skip


def systematics_table(
    template: Template, cut: float, significance: Significance, sets: Mapping[str, str]
) -> dict[str, dict[str, dict[str, float]]]:
    """Return the yields and the significance above the cut for each variation, and their relative change.

    The members of each of the `sets` are combined in that one bin, for each class.
    """

    def selected(sums: np.ndarray) -> np.ndarray:
        return np.bincount(template.is_signal, sums[:, template.edges[:-1] >= cut].sum(1), 2)

    def figures(yields: np.ndarray) -> np.ndarray:
        background, signal = yields
        return np.array([signal, background, significance(signal, background)])

    nominal = selected(template.sums)

    def sides_of(name: str) -> dict[str, np.ndarray]:
        varied = {side: selected(sums) for side, sums in template.variations[name].items()}
        if name not in sets:
            return varied
        members = [Varied.exact((yields - nominal)[:, None]) for yields in varied.values()]
        sides = combined(sets[name], members, np.eye(2))
        return {side: nominal + found.change[:, 0] for side, found in sides.items()}

    def row(sums: np.ndarray) -> dict[str, float]:
        keys = ("signal", "background", "ams", "signal_change", "background_change", "ams_change")
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.append(figures(sums), figures(sums) / figures(nominal) - 1)
        return dict(zip(keys, values.tolist(), strict=True))

    return {
        name: {side: row(sums) for side, sums in sides_of(name).items()}
        for name in template.variations
    }
