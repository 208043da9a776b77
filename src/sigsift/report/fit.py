"""Which figures a fit has, by the heading that they stand under."""

from collections.abc import Iterator

import numpy as np

from sigsift.assessment.fit_result import Entry, FitResult, FittedChannel
from sigsift.assessment.result_tables import pulls_of
from sigsift.assessment.scan import seen_in
from sigsift.histograms.workspace import NOISE, SYSTEMATIC, parameter_name
from sigsift.report import nuisances, strength
from sigsift.report.channels import channel_panels, summary_panels
from sigsift.report.fit_findings import FitFindings, file_stem
from sigsift.report.nuisances import PULLS_IN_A_FIGURE, RANKED, Changes
from sigsift.report.scan import scan_panels
from sigsift.report.style import Panel, titled

DRAWN_SYSTEMATICS = 20
_SIMULATION = "simulation statistics"


def fit_sections(findings: FitFindings) -> dict[str, Iterator[Panel]]:
    """Return the figures of the drawn hypotheses. Only the first has those of its systematics."""

    def of_each(*makers: object) -> Iterator[Panel]:
        for name in findings.drawn:
            ending, whose = findings.of_hypothesis(name)
            numbered = f"-of-{list(findings.entries).index(name) + 1}" if ending else ""
            for make in makers if name == findings.drawn[0] else makers[:1]:
                for panel in make(findings, findings.results[name], findings.entries[name]):  # type: ignore[operator]
                    number = panel.number and panel.number + numbered
                    yield Panel(panel.name + ending, whose + panel.caption, panel.figure, number)

    return {
        "The scan": scan_panels(findings),
        "The signal strength": of_each(_strength),
        "Channels and yields": of_each(_channels),
        "Nuisance parameters": of_each(_nuisances, _variations),
    }


def _channels(findings: FitFindings, fit: FitResult, entry: Entry) -> Iterator[Panel]:
    yield from summary_panels(findings, fit)
    yield from channel_panels(findings, fit)


def _strength(findings: FitFindings, fit: FitResult, entry: Entry) -> Iterator[Panel]:
    seen = seen_in(entry)
    details, fitted_to = (seen, fit.fitted_to) if seen else (entry, "Asimov data")
    kinds = {"Expected": entry, "Observed" if entry["observed"] else "Injected": seen}
    if profiles := {
        kind: result["profile"] for kind, result in kinds.items() if result.get("profile")
    }:
        caption = (
            "The profile likelihood of the signal strength. For the dashed curve, every constrained "
            "parameter is held at its fitted value."
        )
        yield Panel("profile", caption, strength.profile_figure(profiles))
    if breakdown := details.get("breakdown"):
        caption = f"The strength's uncertainty by category, in the fit to the {fitted_to}."
        yield Panel("breakdown", caption, strength.breakdown_figure(breakdown))
    if strengths := details.get("strengths"):
        titles = [titled(*findings.title(name)) for name in strengths]
        figure = strength.strengths_figure(dict(zip(titles, strengths.values(), strict=True)))
        yield Panel(
            "strengths", f"Each signal's strength, fitted together to the {fitted_to}.", figure
        )
        if details["contours"]:
            caption = f"The 68% and 95% confidence regions, in the fit to the {fitted_to}."
            yield Panel(
                "contours",
                caption,
                strength.contour_figure(titles, details, f"Fit to the {fitted_to}"),
            )
    if apart := details.get("channel_strengths"):
        interval = seen.get("mu_interval") or [1 - entry["mu_error"], 1 + entry["mu_error"]]
        combined = {"Combined": {"value": seen.get("mu", 1.0), "interval": interval}}
        caption = (
            f"A strength for each part, with all else shared, in the fit to the {fitted_to}. They agree "
            f"with a common one at p = {details['compatibility']:.2g}."
        )
        yield Panel("channel-strengths", caption, strength.strengths_figure(apart | combined))


def _is_statistical(name: str, impact: Entry) -> bool:
    return impact["prefit_up"] is not None and (name.endswith("]") or name.startswith(NOISE))


def _label(fit: FitResult, name: str) -> str:
    return titled(name, fit.parameters[name].label if name in fit.parameters else None)


def _nuisances(findings: FitFindings, fit: FitResult, entry: Entry) -> Iterator[Panel]:
    """The simulation's statistics stand in the ranking as one row, where the fit has a breakdown."""
    impacts, pulls = dict(entry["impacts"]), pulls_of(entry)
    what = f"pulls in the fit to the {fit.fitted_to}" if pulls else "expected constraints"
    declared = {
        name: impact for name, impact in impacts.items() if not _is_statistical(name, impact)
    }
    if len(impacts) > 1:
        if size := (entry.get("breakdown") or {}).get(_SIMULATION):
            row = {"up": size, "down": -size, "prefit_up": 0, "prefit_down": 0, "constraint": None}
            impacts = declared | {_SIMULATION: row}
        names = sorted(impacts, key=lambda n: -max(abs(impacts[n][s] or 0) for s in ("up", "down")))
        caption = (
            f"The {min(RANKED, len(names))} nuisances with the largest expected impacts on the signal "
            f"strength, and their {what}. A square is a free normalisation, whose nominal value is 1."
        )
        ranked = {name: impacts[name] for name in names[:RANKED]}
        figure = nuisances.ranking_figure(ranked, pulls, [_label(fit, name) for name in ranked])
        yield Panel("ranking", caption, figure, "ranking")

    names = sorted(declared, key=lambda name: _order(fit, name))
    for page, start in enumerate(range(0, len(names), PULLS_IN_A_FIGURE), 1):
        shown = {name: declared[name] for name in names[start : start + PULLS_IN_A_FIGURE]}
        figure = nuisances.pulls_figure(shown, pulls, [_label(fit, name) for name in shown])
        yield Panel(
            f"pulls-{page}", f"The systematics and free factors, with their {what}.", figure
        )
    if len(matrix := (seen_in(entry) or entry).get("correlations") or {}) > 1:
        telling = [name for name in matrix if name in declared or name not in entry["impacts"]]
        names = nuisances.most_correlated(matrix, telling if len(telling) > 1 else list(matrix))
        values = np.array([[matrix[one][other] for other in names] for one in names])
        caption = (
            f"The correlations, in percent, of the {len(names)} parameters that have the largest."
        )
        figure = nuisances.correlation_figure([_label(fit, name) for name in names], values)
        yield Panel("parameter-correlations", caption, figure)


def _order(fit: FitResult, name: str) -> tuple[str, int]:
    """Sort by category, and within one as the analysis lists them."""
    if name not in fit.parameters:
        return "", 0
    return fit.parameters[name].category, list(fit.parameters).index(name)


def _variations(findings: FitFindings, fit: FitResult, entry: Entry) -> Iterator[Panel]:
    """Yield the shapes of the systematics with the largest impacts."""
    channels = list(fit.channels.values())
    widths = {
        titled(*findings.title(n)): len(channel.template.edges) - 1
        for n, channel in fit.channels.items()
    }
    names = list(dict.fromkeys(name for channel in channels for name in channel.raw))
    ranks = {name: rank for rank, name in enumerate(entry["impacts"])}
    ranked = sorted(names, key=lambda name: ranks.get(parameter_name(SYSTEMATIC, name), len(ranks)))
    for name in ranked[:DRAWN_SYSTEMATICS] if sum(widths.values()) > 1 else ():
        changes = [_changes(channels, name, is_signal) for is_signal in (False, True)]
        caption = (
            f"The systematic {name} in each bin, as fitted (lines) and as simulated (points). "
            "The band is the nominal simulation's statistical error."
        )
        parameter = fit.parameters.get(parameter_name(SYSTEMATIC, name))
        figure = nuisances.variation_figure(
            titled(name, parameter.label if parameter else None), widths, changes
        )
        stated = findings.systematics
        number = f"systematic-{stated.index(name) + 1}" if name in stated else None
        yield Panel(file_stem("variation", name), caption, figure, number)


def _changes(channels: list[FittedChannel], systematic: str, is_signal: bool) -> Changes:
    """Return the relative changes of one class, over the bins of all channels in a row."""
    rows, templates = channels[0].template.is_signal == is_signal, [c.template for c in channels]
    nominal = np.hstack([template.sums[rows].sum(0) for template in templates])
    scale = np.divide(1, nominal, out=np.zeros_like(nominal), where=nominal > 0)

    def relative(by_channel: list[dict[str, dict[str, np.ndarray]]]) -> dict[str, np.ndarray]:
        found = [variations.get(systematic, {}) for variations in by_channel]
        sums = {
            side: np.hstack(
                [
                    sides.get(side, t.sums)[rows].sum(0)
                    for sides, t in zip(found, templates, strict=True)
                ]
            )
            for side in dict.fromkeys(side for sides in found for side in sides)
        }
        return {side: (varied - nominal) * scale for side, varied in sums.items()}

    fitted = relative([template.variations for template in templates])
    variances = np.hstack([template.variances[rows].sum(0) for template in templates])
    raw = relative([channel.raw for channel in channels])
    return Changes({"down": -fitted["up"]} | fitted, raw, np.sqrt(variances) * scale)
