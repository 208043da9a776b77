"""The figures of a training or an evaluation, and how they read in words."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from sigsift.analysis.hypotheses import ONE_SIGNAL
from sigsift.analysis.samples import Sample
from sigsift.assessment.fit_sentences import fit_sentences
from sigsift.assessment.scan import classifier_of_scan, headline_of_scan
from sigsift.stats.bootstrap import ams_interval
from sigsift.stats.cuts import MIN_EFFECTIVE_EVENTS, passes
from sigsift.stats.scored import Scored
from sigsift.stats.significance import Significance

_SAID_SYSTEMATICS = 10
_VARIED = {"signal": "signal", "background": "background", "ams": "AMS"}
SIMULATED = "SIMULATED toy events: these figures say nothing about real data."


@dataclass(repr=False)
class Metrics:
    """The results of a run, as `metrics.json` and `--json` hold them.

    The manual's page on commands explains every field. These are the main ones.

    Attributes
    ----------
    fit : dict
        By hypothesis, the fit's results, such as `significance`, `limit` and `observed`.
    auc, log_loss : float
        How well the classifier separates events that it didn't train on.
    cut : float or None
        The threshold on the score: `score >= cut` is selected.
    ams, ams_interval
        The significance of counting the selected events, and its 95% interval.
    samples : dict
        By sample, its events and its yield, in all and above the cut.
    warnings : list of str
        What the reader of these results should know.
    """

    events: int
    measured_on: str
    simulated: bool
    auc: float
    log_loss: float
    ams: float | None = None
    ams_interval: list[float] | None = None
    cut: float | None = None
    selected_fraction: float | None = None
    signal: float | None = None
    background: float | None = None
    biased: bool = False
    background_uncertainty: float = 0.0
    ams_statistical: float | None = None
    ams_statistical_interval: list[float] | None = None
    ams_with_simulation_statistics: float | None = None
    negative_share: float = 0.0
    negative_share_selected: float | None = None
    samples: dict[str, dict[str, Any]] = field(default_factory=dict)
    sets: dict[str, dict[str, Any]] = field(default_factory=dict)
    systematics: dict[str, dict[str, Any]] = field(default_factory=dict)
    confusion: dict[str, dict[str, float]] = field(default_factory=dict)
    bag_growth: list[dict[str, Any]] = field(default_factory=list)
    importance: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    cross_selected: bool = False
    shape_factors: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    fit: dict[str, dict[str, Any]] = field(default_factory=dict)
    scan: dict[str, Any] = field(default_factory=dict)
    sculpting: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    robustness: dict[str, Any] = field(default_factory=dict)
    router_stability: dict[str, Any] = field(default_factory=dict)
    dropped_candidates: int = 0
    changed_since_blind: list[str] = field(default_factory=list)

    @property
    def cuts(self) -> dict[str, float | None]:
        """The cut of each hypothesis, by its name."""
        rows = self.fit or self.scan.get("hypotheses", {})
        return {name: row["cut"] for name, row in rows.items()} or {ONE_SIGNAL: self.cut}

    def use_stated_names(self, samples: Mapping[str, Sample]) -> None:
        """Speak of each sample as the user stated it, and not of its eras or other parts."""
        of_parts = thin_sample_warnings(self.samples)
        self.samples = by_stated_name(self.samples, samples)
        of_wholes = thin_sample_warnings(self.samples)
        kept = [text for text in self.warnings if text in of_wholes or text not in of_parts]
        self.warnings = [*(text for text in of_wholes if text not in of_parts), *kept]

    def drop_samples(self, names: Collection[str]) -> None:
        """Forget the signals of other hypotheses, which weren't among the events."""
        thin = thin_sample_warnings({n: self.samples.pop(n) for n in names if n in self.samples})
        self.warnings = [warning for warning in self.warnings if warning not in thin]
        for sides in self.shape_factors.values():
            for side, factors in sides.items():
                sides[side] = {
                    name: factor for name, factor in factors.items() if name not in names
                }

    def note_changes_since_blind(self, changes: list[str]) -> None:
        """Record how the model differs from the last one before unblinding, and warn first of that."""
        self.changed_since_blind = changes
        more = f"; and {len(changes) - 6} more" if len(changes) > 6 else ""
        if changes:
            said = f"This wasn't assessed blind before unblinding: {'; '.join(changes[:6])}{more}."
            self.warnings.insert(0, said)

    def as_dict(self) -> dict[str, Any]:
        """Plain values, with None for what is undefined."""
        return without_nan(asdict(self))

    def sentences(self) -> list[str]:
        """Return the result in words, the most important first."""
        lines = [SIMULATED] if self.simulated else []
        lines += headline_of_scan(self.scan) if self.scan else ()
        return [
            *lines,
            *fit_sentences(self.fit),
            *self.classifier_sentences(),
            *(() if self.fit else self._systematics()),
        ]

    def classifier_sentences(self) -> list[str]:
        """Return the results of the classifier and its single cut in words."""
        lines = list(classifier_of_scan(self.scan)) if self.scan else []
        if len(names := self.cuts) > 1:
            lines.append(
                f"The signals are separate hypotheses. The figures below are of {next(iter(names))}."
            )
        lines += [_robustness(self.robustness)] if self.robustness else []
        if self.cut is not None:
            bias = "; the raw peak, biased upward on these events" if self.biased else ""
            lines.append(
                f"AMS {_with_interval(self.ams_statistical, self.ams_statistical_interval)}, statistical only{bias}."
            )
            if self.background_uncertainty:
                lines.append(
                    f"With a background uncertainty of {100 * self.background_uncertainty:g}%: "
                    f"AMS {_with_interval(self.ams, self.ams_interval)}."
                )
            if self.ams_with_simulation_statistics is not None:
                also = "that and " if self.background_uncertainty else ""
                far = self.ams_with_simulation_statistics < (self.ams or 0) / 2
                advice = " More simulated background would close the gap." if far else ""
                lines.append(
                    f"If {also}the simulation's own statistics count as an uncertainty of the "
                    f"background, as in a fit: {self.ams_with_simulation_statistics:.2f}.{advice}"
                )
            lines.append(
                f"The cut is score >= {self.cut:.6g}. It selects {self.selected_fraction:.1%} of the rows."
            )
            how = (
                ". Other folds chose each fold's cut, so the samples' yields differ a little"
                if self.cross_selected
                else ""
            )
            lines.append(
                f"Expected yields: signal {self.signal:,.5g}, background {self.background:,.6g}{how}."
            )
        lines.append(
            f"AUC {self.auc:.4f} and log loss {self.log_loss:.4f}, on {self.events:,} {self.measured_on} events."
        )
        if self.dropped_candidates:
            lines.append(
                "Yields count each event once, as its best-scored candidate. That drops "
                f"{self.dropped_candidates:,} of the rows."
            )
        if shares := [f"{row[n]:.1%} of {n}" for n, row in self.confusion.items() if n in row]:
            lines.append(f"A group's own output is the largest for {', '.join(shares)}.")
        for text, (row, *_) in filter(lambda pair: pair[1], self.sculpting.items()):
            lines.append(
                f"Sculpting of {text}, where {100 * row['background_kept']:.2g}% of the background passes: χ² is "
                f"{row['chi2_per_dof']:.2f} a degree of freedom, and the Jensen-Shannon divergence "
                f"{row['jensen_shannon']:.2g} bits. Chance alone gives 1 and {row['floor']:.2g}."
            )
        if stability := self.router_stability:
            lines.append(
                f"The members have {min(stability['experts'])} to {max(stability['experts'])} "
                f"experts. Their clusters agree with an adjusted Rand index of "
                f"{stability['adjusted_rand']:.2f}, where 1 is equal and 0 is chance."
            )
        for name, values in self.sets.items():
            lines.append(
                f"The {name} set at that cut: AMS {_with_interval(values['ams'], values['ams_interval'])}."
            )
        return lines

    def _systematics(self) -> Iterator[str]:
        if len(self.systematics) > _SAID_SYSTEMATICS:
            yield f"The report says what each of the {len(self.systematics)} systematics does at the cut."
            return
        for name, sides in self.systematics.items():
            for side, row in sides.items():
                changes = (
                    f"{title} {_change(row[key + '_change'])}" for key, title in _VARIED.items()
                )
                kind = " (shape only)" if name in self.shape_factors else ""
                yield f"Systematic {name}, {side}{kind}: {', '.join(changes)}."

    def __repr__(self) -> str:
        return "\n".join(self.sentences())


def _robustness(found: dict[str, Any]) -> str:
    error, plain, held, plain_held = (
        "unknown" if (value := found[key]) is None else f"{value:.3g}"
        for key in ("mu_error", "plain_mu_error", "mu_error_held_out", "plain_mu_error_held_out")
    )
    outcome = (
        "The run uses it." if found["used"] else "That is no gain, so the run uses the plain score."
    )
    return (
        f"A score robust to {', '.join(found['systematics'])} gives the strength an error of {error}, "
        f"against {plain} for the plain score; with held-out bins, {held} against {plain_held}. {outcome}"
    )


def _change(value: float | None) -> str:
    return "undefined" if value is None else f"{value:+.1%}"


def _with_interval(value: float | None, interval: list[float] | None) -> str:
    if value is None:
        return "undefined, as no background is selected"
    return f"{value:.2f}" + (
        f" (95% interval {interval[0]:.2f} to {interval[1]:.2f})" if interval else ""
    )


def without_nan(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class FigureOfMerit:
    """How a run turns a selection into a significance."""

    significance: Significance
    resamples: int
    fixed_totals: bool

    def of(self, events: Scored, selected: np.ndarray, cross_selected: bool) -> dict[str, Any]:
        """Return the fields of `Metrics` that follow from a selection."""
        events, selected = events.counted_once(), selected[events.is_counted]
        s, b = events.yields(selected)
        values: dict[str, Any] = {"signal": s, "background": b}
        statistical = Significance(self.significance.regulariser)
        for name, formula in (("ams", self.significance), ("ams_statistical", statistical)):
            values[name] = float(formula(s, b))
            values[f"{name}_interval"] = ams_interval(
                events, selected, formula, self.resamples, self.fixed_totals, cross_selected
            )
        variance = events.variance(selected & ~events.labels)
        values["ams_with_simulation_statistics"] = float(self.significance(s, b, variance))
        return without_nan(
            values | {"background_uncertainty": self.significance.background_uncertainty}
        )


def measure(
    events: Scored,
    sample_names: tuple[str, ...],
    measured_on: str,
    simulated: bool,
    merit: FigureOfMerit,
    cut: float | None,
    crossed: np.ndarray | None = None,
) -> Metrics:
    """Return the metrics at a cut. A cross-selection, if given, takes its place in the significance."""
    samples = sample_table(events, sample_names, cut)
    metrics = Metrics(
        len(events.scores), measured_on, simulated, events.auc(), events.log_loss(),
        negative_share=negative_share(events.weights), samples=samples,
        warnings=thin_sample_warnings(samples), dropped_candidates=int(np.sum(~events.is_counted)),
    )  # fmt: skip
    if cut is None:
        return metrics
    passed = passes(events.scores, cut)
    return replace(
        metrics,
        cut=cut,
        selected_fraction=float(passed.mean()),
        negative_share_selected=negative_share(events.weights[passed]),
        cross_selected=crossed is not None,
        **merit.of(events, passed if crossed is None else crossed, crossed is not None),
    )


def negative_share(weights: np.ndarray) -> float:
    """Return the share of events whose weight is negative."""
    return float(np.mean(weights < 0)) if len(weights) else 0.0


def sample_table(
    events: Scored, names: tuple[str, ...], cut: float | None
) -> dict[str, dict[str, Any]]:
    """Return each sample's events and signed yield, in all and above the cut."""
    events, table = events.counted_once(), {}
    passed = None if cut is None else passes(events.scores, cut)
    for number, name in enumerate(names):
        is_of_sample = events.samples == number
        row: dict[str, Any] = {
            "role": "signal" if events.labels[is_of_sample].any() else "background"
        }
        row |= {
            "events": int(is_of_sample.sum()),
            "yield": float(events.weights[is_of_sample].sum()),
        }
        if passed is not None:
            kept = events.weights[is_of_sample & passed]
            row |= {"selected_events": len(kept), "selected_yield": float(kept.sum())}
            row["selected_error"] = float(np.sqrt(events.variance(is_of_sample & passed)))
        table[name] = row
    return table


def by_stated_name(
    table: dict[str, dict[str, Any]], samples: Mapping[str, Sample]
) -> dict[str, dict[str, Any]]:
    """Add up the rows of each sample that was written out as several. `eras` keeps each era's sum."""

    def added(rows: list[dict[str, Any]]) -> dict[str, Any]:
        total = {key: sum(row[key] for row in rows) for key in rows[0] if key != "role"}
        if "selected_error" in total:
            total["selected_error"] = math.hypot(*(row["selected_error"] for row in rows))
        return {"role": rows[0]["role"]} | total

    parts: dict[str, list[str]] = {}
    for name in table:
        parts.setdefault(samples[name].stated_name(name) if name in samples else name, []).append(
            name
        )
    result = {}
    for stated, names in parts.items():
        result[stated] = added([table[name] for name in names])
        eras = {name: samples[name].era for name in names if name in samples and samples[name].era}
        for era in dict.fromkeys(eras.values()):
            rows = [table[name] for name in eras if eras[name] == era]
            result[stated].setdefault("eras", {})[era] = added(rows)
    return result


def thin_sample_warnings(table: dict[str, dict[str, Any]]) -> list[str]:
    """Name each sample with few simulated events above the cut."""
    return [
        f"The sample {name!r} has few events above the cut: {row['selected_events']} of "
        f"{row['events']:,}. Its yield there is poorly known; simulate more."
        for name, row in table.items()
        if row.get("selected_events", MIN_EFFECTIVE_EVENTS) < MIN_EFFECTIVE_EVENTS
    ]
