"""`export`: build the file, check it, and only then write it."""

import json
import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sigsift.errors import InputError, SigsiftError, require
from sigsift.folds import keys_of, reduce_ids
from sigsift.inference.discriminants import Decorrelated
from sigsift.inference.metrics import SIMULATED, Metrics
from sigsift.runs import contents
from sigsift.runs.folder import RunFolder
from sigsift.storage.atomic import replacing, write_bytes, write_json
from sigsift.workflow.model import Bag

if TYPE_CHECKING:
    from sigsift.workflow.workspaces import Workspace

logger = logging.getLogger(__name__)

_TOLERANCE = 1e-4
_AGREEING = 0.999  # a near tie in an LWTA block or at a tree's split may flip in float32


def export_onnx(
    folder: RunFolder, bag: Bag, output: Path, hypothesis: str | None = None
) -> dict[str, Any]:
    """Write the bag as one graph, if ONNX Runtime gives the scores that `predict` gives."""
    require("onnx", "export")
    require("onnxruntime", "export")
    from sigsift.export import onnx_model

    analysis, metrics = folder.manifest().analysis, contents.metrics(folder)
    described: dict[str, Any] = {
        "features": analysis.features,
        "cut": metrics.cuts.get(hypothesis or "", metrics.cut),
        "id": analysis.id,
        "select": analysis.select,
        "missing": analysis.missing,
        "simulated": metrics.simulated,
    }
    if len(inputs := [*analysis.model_inputs, *analysis.parameters]) > len(analysis.features):
        described["inputs"] = inputs
    if scan := analysis.hypotheses:
        described["hypotheses"] = {
            name: {"parameters": scan[name].parameters, "cut": cut}
            for name, cut in metrics.cuts.items()
        }
        # Off the trained values too, where the two could differ.
        points = np.array([own.point for own in scan.values()])
        bag = bag.at(point := (0.6 * points[0] + 0.4 * points[-1]).astype(np.float32))
    if bag.classes.shown:
        described["classes"] = list(bag.classes.shown)
    metadata = {key: json.dumps(value) for key, value in described.items()}
    model = onnx_model.build(
        bag.estimators,
        bag.split,
        bag.discriminant,
        len(analysis.features),
        len(analysis.id),
        analysis.missing,
        metadata,
        with_outputs=bool(bag.classes.shown),
        has_variable=bool(analysis.decorrelate),
        parameters=len(analysis.parameters),
    )

    features = bag.seen.probe
    event_ids = np.random.default_rng(0).integers(
        -(2**63), 2**63, (len(features), len(analysis.id))
    )
    variable = None
    if isinstance(bag.discriminant, Decorrelated):
        values = bag.discriminant.values
        variable = np.resize(
            np.append((values[1:] + values[:-1]) / 2, np.nan), len(features)
        ).astype(np.float32)
    keys = reduce_ids(list(event_ids.T)) if analysis.id else keys_of(features)
    expected = bag.columns(features, keys, variable=variable)
    raw = features if variable is None else np.column_stack([features, variable])
    raw = raw if analysis.missing is None else np.nan_to_num(raw, nan=analysis.missing)
    raw = np.hstack([raw, np.tile(point, (len(raw), 1))]) if scan else raw
    gaps = np.nan_to_num(np.abs(onnx_model.columns(model, raw, event_ids) - expected), nan=1.0)
    gaps = gaps.max(axis=0)
    agreeing = float(np.mean(gaps <= _TOLERANCE))
    outcome = f"{agreeing:.2%} of {len(gaps):,} scores in ONNX Runtime are within {_TOLERANCE:g} of predict's"
    if agreeing < _AGREEING:
        raise SigsiftError(
            f"Only {outcome}, so {output} wasn't written. Upgrade onnxruntime, or use predict."
        )
    write_bytes(output, model)
    summary = f"Wrote {output}. {outcome}; the largest gap is {gaps.max():.2g}."
    return _result(
        metrics,
        output,
        summary,
        agreeing=agreeing,
        largest_gap=float(gaps.max()),
        features=analysis.features,
    )


def export_pyhf(metrics: Metrics, found: "Workspace", output: Path) -> dict[str, Any]:
    """Write a workspace that has been fitted."""
    write_json(output, found.document)
    return _of_workspace(metrics, found, output)


def histogram_paths(output: Path) -> tuple[Path, Path]:
    """The ROOT file and the datacard: `output` and its sibling, or else both in that folder."""
    if output.suffix.lower() not in (".root", ".txt"):
        if output.is_file():
            raise InputError(f"{output} is a file. Name a folder, or a file that ends in .root.")
        return output / "histograms.root", output / "datacard.txt"
    is_card = output.suffix.lower() == ".txt"
    histograms = output.with_suffix(".root") if is_card else output
    if re.search(r"[\s:$#]", histograms.name):
        raise InputError(f"A datacard can't name {histograms.name!r}. Avoid spaces and : $ #.")
    return histograms, output if is_card else output.with_suffix(".txt")


def export_histograms(metrics: Metrics, found: "Workspace", output: Path) -> dict[str, Any]:
    """Write a workspace's templates for CMS Combine."""
    import uproot

    from sigsift.export.datacard import Datacard

    card, (histograms, text) = Datacard(found.document, found.edges), histogram_paths(output)
    histograms.parent.mkdir(exist_ok=True)
    with replacing(text) as new_text, replacing(histograms) as new_histograms:
        with uproot.recreate(new_histograms.open("wb+")) as file:
            file.update(dict(card.histograms()))
        new_text.write_text(card.text(histograms.name))
    for name, label in card.renamed.items():
        logger.info("In the datacard, %r is %s.", name, label)
    result = _of_workspace(metrics, replace(found, warnings=found.warnings + card.warnings), output)
    return result | {"histograms": str(histograms), "datacard": str(text)}


def _of_workspace(metrics: Metrics, found: "Workspace", output: Path) -> dict[str, Any]:
    for warning in found.warnings:
        logger.warning("%s", warning)
    return _result(
        metrics,
        output,
        f"Wrote {output}, {found.description}",
        expected_significance=found.significance,
        constraints=found.constraints,
        edges=found.edges,
        warnings=found.warnings,
    )


def _result(metrics: Metrics, output: Path, summary: str, **values: Any) -> dict[str, Any]:
    text = f"{SIMULATED}\n{summary}" if metrics.simulated else summary
    return {"output": str(output), "simulated": metrics.simulated, "summary": text, **values}
