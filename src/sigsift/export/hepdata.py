"""A submission to HEPData: the result tables, each channel's histogram, and the workspaces."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

import yaml

from sigsift.assessment.fit_result import Entry, FitResult, FittedChannel
from sigsift.assessment.result_tables import Cell, Measured, ResultTable

_LONGEST_NAME = 64
_LIKE_A_RANGE = re.compile(r"[-+\d.eE\s]+-[-+\d.eE\s]+")


class DataTable(NamedTuple):
    """One of a submission's tables, with HEPData's independent and dependent variables."""

    name: str
    description: str
    independent: list[dict[str, Any]]
    dependent: list[dict[str, Any]]


def submission(
    tables: Sequence[DataTable], workspaces: Mapping[str, tuple[str, Any]], comment: str
) -> dict[str, str]:
    """Return the text of each file. `workspaces` has a description and a document by file name."""
    files = {name: json.dumps(document, indent=1) for name, (_, document) in workspaces.items()}
    resources = [
        {"location": name, "description": description, "type": "HistFactory"}
        for name, (description, _) in workspaces.items()
    ]
    documents: list[dict[str, Any]] = [{"comment": comment, "additional_resources": resources}]
    for number, table in enumerate(tables, 1):
        name = f"{number}-{table.name}"[:_LONGEST_NAME]
        variables = {
            "independent_variables": table.independent,
            "dependent_variables": table.dependent,
        }
        files[f"{name}.yaml"] = yaml.safe_dump(variables, sort_keys=False)
        documents.append(
            {
                "name": name,
                "description": table.description,
                "keywords": [],
                "data_file": f"{name}.yaml",
            }
        )
    return files | {"submission.yaml": yaml.safe_dump_all(documents, sort_keys=False)}


def of_result(table: ResultTable) -> DataTable:
    """Return a table whose independent variables are its axes, or else its first column."""
    columns = [
        _variable(title, [_value(row[number]) for row in table.rows])
        for number, title in enumerate(table.header)
    ]
    for item in columns[0]["values"]:  # HEPData would take "2016-2018" for a bin
        item["value"] = (
            f"({text})" if _LIKE_A_RANGE.fullmatch(text := str(item["value"])) else item["value"]
        )
    places = [table.header.index(axis) for axis in table.axes] or [0]
    dependent = [column for place, column in enumerate(columns) if place not in places]
    return DataTable(table.name, table.caption, [columns[place] for place in places], dependent)


def of_channel(
    stem: str, name: str, channel: FittedChannel, fit: FitResult, unit: str | None
) -> DataTable:
    """Return a channel's bins, with each process after the fit and any collision data."""
    prediction, template = channel.postfit or channel.prefit, channel.template
    bins = [{"low": low, "high": high} for low, high in pairwise(template.edges.tolist())]
    title = "Bin" if channel.variable is None else channel.variable or "Variable"
    independent = {"header": {"name": title} | ({"units": unit} if unit else {}), "values": bins}
    columns: dict[str, list[Cell]] = {
        process: sums.tolist() for process, sums in zip(fit.templates, prediction.sums, strict=True)
    }
    background = prediction.sums[~template.is_signal].sum(axis=0).tolist()
    columns["total background"] = list(map(Measured, background, prediction.error.tolist()))
    if template.data is not None:
        columns["collision data"] = template.data.tolist()
    when = f"after the fit to the {fit.fitted_to}" if channel.postfit else "before the fit"
    dependent = [_variable(key, list(map(_value, cells))) for key, cells in columns.items()]
    return DataTable(stem, f"Events in each bin of {name}, {when}.", [independent], dependent)


def of_correlations(stem: str, whose: str, matrix: Entry) -> Iterator[DataTable]:
    """Yield the whole correlation matrix, if the fit has one."""
    pairs = list(product(matrix, repeat=2))
    if len(matrix) > 1:
        titles = ("First parameter", "Second parameter")
        axes = [
            _variable(title, [{"value": pair[n]} for pair in pairs])
            for n, title in enumerate(titles)
        ]
        values = _variable("Correlation", [{"value": matrix[one][other]} for one, other in pairs])
        yield DataTable(stem, f"{whose}The correlations of the fitted parameters.", axes, [values])


def _variable(title: str, values: list[dict[str, Any]]) -> dict[str, Any]:
    return {"header": {"name": str(title)}, "values": values}


def _value(cell: Cell) -> dict[str, Any]:
    """HEPData spells a missing value as a hyphen, and refuses an error of 0."""
    if isinstance(cell, Measured):
        errors = {"errors": [{"symerror": cell.error, "label": "total"}]} if cell.error else {}
        return {"value": cell.value} | errors
    return {"value": "-" if cell is None else str(cell) if isinstance(cell, str) else cell}
