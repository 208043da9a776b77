"""A fit's results as tables, which the report shows and writes, and HEPData takes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from sigsift.assessment.fit_result import Entry, FitResult
from sigsift.assessment.scan import Figures, band_of, seen_in

_LEAST_CORRELATION = 0.2


class Measured(NamedTuple):
    """A number with its error."""

    value: float
    error: float | None


Cell = str | float | Measured | None


@dataclass(frozen=True)
class ResultTable:
    """`name` is the stem of its files. The first column says what each row is of.

    `axes` names any columns that the others are a function of, as limits are of a mass.
    """

    name: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    axes: tuple[str, ...] = ()


def results_table(fits: Mapping[str, Entry], scan: Figures) -> ResultTable:
    """Return a row for each hypothesis, with its significance and its limits."""
    kind = next((k for k in ("observed", "injected") if any(f.get(k) for f in fits.values())), "")
    rows = []
    for name, fit in fits.items():
        seen, of_scan = seen_in(fit), scan.get("hypotheses", {}).get(name, {})
        title = next(
            iter(fit.get("strengths") or [name])
        )  # of joint signals, these are the first's
        row = {"Hypothesis": title, **of_scan.get("parameters", {})}
        if kind:
            low, high = seen.get("mu_interval") or (None, None)
            row |= {"Strength": seen.get("mu"), "68% from": low, "68% to": high}
            row[f"{kind.capitalize()} significance"] = seen.get("significance")
            row[f"{kind.capitalize()} limit"] = seen.get("limit")
        row["Expected significance"] = fit["significance"]
        edges = [
            f"Expected limit{end}"
            for end in (" -2 sigma", " -1 sigma", "", " +1 sigma", " +2 sigma")
        ]
        row |= dict(zip(edges, band_of(fit), strict=True))
        if kind:
            row["Goodness of fit"] = seen.get("goodness")
        if size := of_scan.get("cross_section"):
            row["Cross-section"] = size
        rows.append(row | {"Method": (seen or fit)["method"]})
    header = list(dict.fromkeys(key for row in rows for key in row))
    fitted = " The expected limits are of the background as it is fitted to those data." * bool(
        kind
    )
    axes = tuple(next(iter(scan["hypotheses"].values()))["parameters"]) if scan else ()
    caption = f"Significances, and 95% CLs limits on the signal strength.{fitted}"
    return ResultTable(
        "results", caption, header, [[row.get(key) for key in header] for row in rows], axes
    )


def tables_of(fit: Entry, result: FitResult) -> Iterator[ResultTable]:
    """Yield the tables of one hypothesis. Where data were fitted, they are of that fit."""
    seen = seen_in(fit)
    details, fitted_to = (seen, result.fitted_to) if seen else (fit, "Asimov data")
    for key, what in (("strengths", "signal"), ("channel_strengths", "part of the fit")):
        if strengths := details.get(key):
            yield _strengths(
                key, f"The strength of each {what}, fitted to the {fitted_to}.", strengths
            )
    if details.get("breakdown"):
        yield _breakdown(fit, seen, fitted_to)
    if yields := details.get("yields"):
        yield _yields("prefit", "before the fit", yields, result)
        yield _yields("postfit", f"after the fit to the {fitted_to}", yields, result)
    if closure := fit.get("closure"):
        yield _closure(closure)
    if factors := _free_factors(fit, result):
        yield factors
    if fit["impacts"]:
        yield _nuisances(fit, result)
    if correlations := details.get("correlations"):
        yield _correlations(correlations, fitted_to)
    if shared := fit.get("shared"):
        rows: list[list[Cell]] = [[name, ", ".join(inputs)] for name, inputs in shared.items()]
        yield ResultTable(
            "shared", "The parameters that the inputs share.", ["Parameter", "Inputs"], rows
        )


def _strengths(name: str, caption: str, strengths: Entry) -> ResultTable:
    rows: list[list[Cell]] = [
        [key, strength["value"], *(strength["interval"] or (None, None)), strength["significance"]]
        for key, strength in strengths.items()
    ]
    header = ["Of", "Strength", "68% from", "68% to", "Significance"]
    return ResultTable(name.replace("_", "-"), caption, header, rows)


def _breakdown(fit: Entry, seen: Entry, fitted_to: str) -> ResultTable:
    columns = {"Expected": fit["breakdown"] or {}}
    columns |= {f"On the {fitted_to}": seen["breakdown"]} if seen else {}
    names = list(columns.values())[-1]
    rows: list[list[Cell]] = [
        [name, *(column.get(name) for column in columns.values())] for name in names
    ]
    caption = (
        "The strength's uncertainty by category: how much of it, in quadrature, goes away if that "
        "category is fixed. The categories are correlated, so they needn't add up to the total."
    )
    return ResultTable("breakdown", caption, ["Category", *columns], rows)


def _yields(stage: str, when: str, yields: Entry, result: FitResult) -> ResultTable:
    processes = list(dict.fromkeys(name for channel in yields.values() for name in channel))
    processes.sort(key=lambda name: name not in result.templates)  # so the sums come last
    counts = {name: channel.template.data for name, channel in result.channels.items()}
    has_data = any(data is not None for data in counts.values())
    rows = []
    for channel, found in yields.items():
        cells = (found.get(name) for name in processes)
        row: list[Cell] = [channel]
        row += [cell and Measured(cell[stage], cell[f"{stage}_error"]) for cell in cells]
        data = counts[channel]
        rows.append(row + [None if data is None else float(data.sum())] * has_data)
    caption = f"Yields {when}. The errors allow for the parameters' correlations."
    return ResultTable(
        f"yields-{stage}", caption, ["Channel", *processes, *["Data"] * has_data], rows
    )


def _closure(closure: Entry) -> ResultTable:
    rows: list[list[Cell]] = [
        [name, test["observed"], Measured(test["expected"], test["error"]), test["p_value"]]
        for name, test in closure.items()
    ]
    caption = (
        "Closure tests: the data of each validation region, and the background that the control regions "
        "predict. The p-value compares all of its bins, and not only their sum."
    )
    return ResultTable("closure", caption, ["Channel", "Data", "Background", "p-value"], rows)


def pulls_of(fit: Entry) -> Entry | None:
    """Return the pulls of the fit to data, or else to the control regions, or None without either."""
    return (seen_in(fit) or fit["control_fit"] or {}).get("pulls")


def _free_factors(fit: Entry, result: FitResult) -> ResultTable | None:
    rows: list[list[Cell]] = [
        [name, Measured(pull["value"], pull["error"])]
        for name, pull in (pulls_of(fit) or {}).items()
        if name in fit["impacts"] and fit["impacts"][name]["prefit_up"] is None and name[-1] != "]"
    ]
    caption = f"The backgrounds' free factors, in the fit to the {result.fitted_to}."
    return ResultTable("free-factors", caption, ["Parameter", "Value"], rows) if rows else None


def _nuisances(fit: Entry, result: FitResult) -> ResultTable:
    pulls, rows = pulls_of(fit), []
    for name, impact in fit["impacts"].items():
        pull = (pulls or {}).get(name)
        row: list[Cell] = [name, impact["constraint"], impact["up"], impact["down"]]
        rows.append(row + [pull and Measured(pull["value"], pull["error"])] * bool(pulls))
    header = [
        "Parameter",
        "Expected constraint",
        "Impact up",
        "Impact down",
        *["Pull"] * bool(pulls),
    ]
    of_pulls = f" The pulls are those in the fit to the {result.fitted_to}." * bool(pulls)
    caption = f"Every nuisance parameter, by its expected impact on the strength.{of_pulls}"
    return ResultTable("nuisances", caption, header, rows)


def _correlations(matrix: Entry, fitted_to: str) -> ResultTable:
    pairs = [(one, other, matrix[one][other]) for one, other in combinations(matrix, 2)]
    pairs.sort(key=lambda pair: -abs(pair[2]))
    rows: list[list[Cell]] = [[*pair] for pair in pairs if abs(pair[2]) >= _LEAST_CORRELATION]
    caption = (
        f"The correlations of at least {_LEAST_CORRELATION} in size, in the fit to the {fitted_to}."
    )
    return ResultTable("correlations", caption, ["Parameter", "With", "Correlation"], rows)
