"""The figures of a scan: each hypothesis's, and where the signal is excluded."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from sigsift.analysis.hypotheses import Hypothesis, Point, described, is_within
from sigsift.assessment.exclusion import ScanPoint, excluded_ranges

if TYPE_CHECKING:
    from sigsift.assessment.metrics import Metrics

Figures = dict[str, Any]

_TOLERATED_LOSS = 0.08  # of the AUC's lead over chance, without a point


def scan_of(
    hypotheses: Mapping[str, Hypothesis],
    yields: Mapping[str, float],
    fits: Mapping[str, Figures],
    efficiencies: Mapping[str, Mapping[str, float]],
) -> Figures:
    """Return what `Metrics.scan` holds. `efficiencies` are each fit's for its neighbours' signals."""
    rows: dict[str, Figures] = {}
    for name, hypothesis in hypotheses.items():
        significance = seen_in(fits[name]).get("significance") if fits else None
        rows[name] = {
            "parameters": hypothesis.parameters,
            "cross_section": hypothesis.cross_section,
            "yield": yields[name],
            "neighbours": dict(efficiencies.get(name, {})),
            "p_value": None if significance is None else math.erfc(significance / 2**0.5) / 2,
        }

    def ranges(line: Mapping[str, float], kind: str) -> list[list[float]] | None:
        points = [
            ScanPoint(
                name, value, _limit(fits[name], kind), rows[name]["yield"], rows[name]["neighbours"]
            )
            for name, value in line.items()
        ]
        return excluded_ranges(points)

    excluded = [
        {"at": fixed, "expected": ranges(line, "expected"), "observed": ranges(line, "observed")}
        for fixed, line in (lines_of(rows) if fits else ())
    ]
    return {"hypotheses": rows, "excluded": excluded, "global": None, "interpolation": None}


def with_classifier(
    scan: Figures,
    metrics: Mapping[str, "Metrics"],
    trained: Sequence[Point],
    interpolation: Figures,
) -> Figures:
    """Return a scan with what is known of each hypothesis's score."""
    rows = {}
    for name, row in scan["hypotheses"].items():
        point = tuple(row["parameters"].values())
        rows[name] = row | {
            "trained": point in trained,
            "within_trained": is_within(point, trained),
        }
        rows[name] |= {
            key: getattr(metrics[name], key) for key in ("auc", "cut", "ams", "sculpting")
        }
    return scan | {"hypotheses": rows, "interpolation": interpolation}


def seen_in(fit: Figures) -> Figures:
    """Return a fit's results on data, observed or injected, or nothing if it has none."""
    return fit["observed"] or fit.get("injected") or {}


def neighbours_of(hypotheses: Mapping[str, Hypothesis]) -> dict[str, list[str]]:
    """Return the hypotheses next to each one, along the first parameter."""
    found: dict[str, list[str]] = {}
    rows = {name: {"parameters": hypothesis.parameters} for name, hypothesis in hypotheses.items()}
    for _, line in lines_of(rows):
        for lower, upper in pairwise(line):
            found.setdefault(lower, []).append(upper)
            found.setdefault(upper, []).append(lower)
    return found


def lines_of(rows: Mapping[str, Figures]) -> list[tuple[dict[str, float], dict[str, float]]]:
    """Return, for each value of any second parameter: the hypotheses, by rising value of the first."""
    lines: dict[tuple[tuple[str, float], ...], dict[str, float]] = {}
    for name, row in sorted(
        rows.items(), key=lambda pair: list(pair[1]["parameters"].values())[::-1]
    ):
        (_, value), *fixed = row["parameters"].items()
        lines.setdefault(tuple(fixed), {})[name] = value
    return [(dict(fixed), line) for fixed, line in lines.items()]


def band_of(fit: Figures) -> list[float | None]:
    """Return the expected limits from −2σ to +2σ. Once unblinded, they are of the fitted background."""
    return (seen_in(fit) or fit)["limit_band"] or [None] * 5


def _limit(fit: Figures, kind: str) -> float | None:
    return band_of(fit)[2] if kind == "expected" else (fit["observed"] or {}).get("limit")


def scan_warnings(scan: Figures) -> Iterator[str]:
    """Warn of scores that lie between or beyond the trained points, and can't be trusted there."""
    for name, row in scan["hypotheses"].items():
        if not row["within_trained"]:
            yield f"{name} lies outside the trained range, so its score may suit it poorly."
    if not (check := scan["interpolation"]):
        yield (
            "The run can't check its scores between the trained values. That takes at least two "
            "folds, and a trained hypothesis that lies between others."
        )
    elif check["auc"] - check["auc_without"] > max(
        _TOLERATED_LOSS * (check["auc"] - 0.5), 2 * check["error"]
    ):
        yield (
            f"The model interpolates poorly: without {described(check['parameters'])} in training, "
            f"its AUC there falls from {check['auc']:.3f} to {check['auc_without']:.3f}. Train on "
            "more values before you trust a score between them."
        )


def headline_of_scan(scan: Figures) -> Iterator[str]:
    """Say what a scan excludes, and how large its largest excess is."""
    rows = scan["hypotheses"]
    for line, (_, values) in zip(scan["excluded"], lines_of(rows), strict=False):
        name, at = next(iter(next(iter(rows.values()))["parameters"])), described(line["at"])
        for kind in ("observed", "expected"):
            if (ranges := line[kind]) is not None:
                found = " and ".join(
                    f"from {low:.4g} to {high:.4g}" if low < high else f"at {low:.4g}"
                    for low, high in ranges
                )
                end = (
                    ", where the scan ends"
                    if ranges and ranges[-1][1] == max(values.values())
                    else ""
                )
                yield (
                    f"{kind.capitalize()} exclusion at 95% CL{f' for {at}' if at else ''}: "
                    f"{f'{name} {found}{end}' if ranges else 'none'}."
                )
    if (excess := scan.get("global")) and excess["local_significance"] > 0:
        how = "at least " if excess["is_bound"] else ""
        yield (
            f"The largest excess in the data is at {described(rows[excess['hypothesis']]['parameters'])}: "
            f"{excess['local_significance']:.2f} locally, and {how}{excess['significance']:.2f} globally."
        )


def classifier_of_scan(scan: Figures) -> Iterator[str]:
    """Say how well the score serves each hypothesis."""
    for name, row in scan["hypotheses"].items():
        cut = "" if row["cut"] is None else f", cut at {row['cut']:.6g}"
        unseen = "" if row["trained"] else ", not trained on"
        yield f"{name} ({described(row['parameters'])}{unseen}): AUC {row['auc']:.4f}{cut}."
    if check := scan["interpolation"]:
        yield (
            f"Interpolation, in training: at {described(check['parameters'])} the first member has an AUC of "
            f"{check['auc']:.4f}, and {check['auc_without']:.4f} if trained without that signal."
        )
