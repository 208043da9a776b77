"""The tables of a run's classifier and its single cut."""

from collections.abc import Iterator
from typing import Any

from sigsift.assessment.inspection import FederationSummary
from sigsift.assessment.result_tables import Cell, Measured, ResultTable
from sigsift.report.findings import Findings


def tables_of(findings: Findings) -> Iterator[ResultTable]:
    """Yield the samples' yields, what the systematics do at the cut, and any experts."""
    yield _samples(findings)
    if findings.metrics.systematics:
        yield _systematics(findings)
    if federation := findings.inspection.federation:
        yield from _federation(federation, len(findings.metrics.confusion) > 2)


def blindness(findings: Findings) -> str:
    """Say what is seen of the collision data in the signal region."""
    if findings.settings.unblind:
        return "The signal region is unblinded."
    if findings.analysis.sideband:
        return "The signal region is blind but for its sideband: nothing here depends on its other collision data."
    return "The signal region is blind: nothing here depends on its collision data."


def _samples(findings: Findings) -> ResultTable:
    metrics, cut, analysis = findings.metrics, findings.assessment.cut, findings.analysis
    untrained = {
        analysis.stated_names[name] for name, sample in analysis.samples.items() if not sample.train
    }

    def cells(name: str, role: str, row: dict[str, Any]) -> list[Cell]:
        found: list[Cell] = [name, role, row["events"], row["yield"]]
        if cut is not None:
            found += [
                row["selected_events"],
                Measured(row["selected_yield"], row["selected_error"]),
            ]
        return found

    rows = []
    for name, row in metrics.samples.items():
        rows.append(cells(name, row["role"] + ", not trained on" * (name in untrained), row))
        rows += [
            cells(f"{name} in {era}", "", of_era) for era, of_era in row.get("eras", {}).items()
        ]
    caption = "The simulation in the signal region."
    if metrics.cross_selected:
        caption += (
            " The quoted AMS selects each fold by a cut chosen on the other folds, so that it isn't "
            "picked for being high. This table and the figures use one cut for all events"
        )
        if cut != metrics.cut:
            caption += (
                f": {cut:.5g} on their out-of-fold scores, which selects the same share as the frozen "
                "cut does on the whole bag's"
            )
        caption += "."
    above = ["Events above the cut", "Yield above the cut"] * (cut is not None)
    return ResultTable("samples", caption, ["Sample", "Role", "Events", "Yield", *above], rows)


def _systematics(findings: Findings) -> ResultTable:
    metrics, rows = findings.metrics, []
    for name, sides in metrics.systematics.items():
        for side, found in sides.items():
            row: list[Cell] = [
                f"{name}, {side}" + " (shape only)" * (name in metrics.shape_factors)
            ]
            for key in ("signal", "background", "ams"):
                change = found[f"{key}_change"]
                row += [found[key], change and 100 * change]
            rows.append(row)
    caption = (
        "Systematics at the frozen cut. Variations keep the nominal folds and are never rescaled"
    )
    if metrics.shape_factors:
        caption += ", but those of shape only: there each sample keeps its nominal yield in each region, before the cut"
    columns = [
        title for name in ("Signal", "Background", "AMS") for title in (name, f"{name} change, %")
    ]
    return ResultTable("systematics", f"{caption}.", ["Variation", *columns], rows)


def _federation(federation: FederationSummary, has_classes: bool) -> Iterator[ResultTable]:
    keys = ("events", "purity", "seconds", "auc")
    rows: list[list[Cell]] = [
        [str(number), *(getattr(expert, key) for key in keys)]
        for number, expert in enumerate(federation.experts)
    ]
    caption = (
        "The first member's experts. Purity is the largest class's share of the training weight. "
        f"The router took {federation.router_seconds:.1f} seconds."
    )
    header = ["Expert", "Training events", "Purity", "Seconds", "Held-out AUC"]
    yield ResultTable("experts", caption, header, rows)
    if federation.search:
        merit = "Validation log likelihood" if has_classes else "Validation AMS over that of no cut"
        rows = [[row["n_neighbors"], row["min_dist"], row["merit"]] for row in federation.search]
        yield ResultTable(
            "router", "The router's search.", ["n_neighbors", "min_dist", merit], rows
        )
