"""`export`: build the file, check it, and only then write it."""

import json
import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sigsift.analysis.hypotheses import Point
from sigsift.analysis.schema import Analysis
from sigsift.assessment.metrics import SIMULATED, Metrics
from sigsift.cleanup import scratch_folder
from sigsift.errors import InputError, SigsiftError, require
from sigsift.folds import keys_of, reduce_ids
from sigsift.runs import contents
from sigsift.runs.folder import RunFolder
from sigsift.scoring.bag import Bag
from sigsift.scoring.decorrelation import BackgroundQuantile
from sigsift.storage.atomic import replacing, write_bytes, write_json

if TYPE_CHECKING:
    from sigsift.export.deployed import Deployed
    from sigsift.workflow.workspaces import Workspace

logger = logging.getLogger(__name__)

_TOLERANCE = 1e-4
_AGREEING = 0.999  # a near tie in an LWTA block or at a tree's split may flip in float32


def export_onnx(folder: RunFolder, bag: Bag, output: Path) -> dict[str, Any]:
    """Write the bag as one graph, if ONNX Runtime gives the scores that `predict` gives."""
    require("onnx", "export")
    require("onnxruntime", "export")
    from sigsift.export import onnx_model

    analysis, metrics = folder.manifest().analysis, contents.metrics(folder)
    metadata = {key: json.dumps(value) for key, value in _described(analysis, metrics, bag).items()}
    model, (rows, ids, expected) = (
        onnx_model.build(_deployed(analysis, bag), metadata),
        _probe(analysis, bag),
    )
    found = onnx_model.columns(model, rows, ids)
    checked = _checked(
        found, expected, "in ONNX Runtime", output, "Upgrade onnxruntime, or use predict."
    )
    write_bytes(output, model)
    return _result(metrics.simulated, output, features=analysis.features, **checked)


def export_cpp(folder: RunFolder, bag: Bag, output: Path, name: str | None) -> dict[str, Any]:
    """Write the bag as one header. Where there is a compiler, it must give `predict`'s scores."""
    from sigsift.export import cpp_header

    cpp_header.check_name(name := cpp_header.DEFAULT_NAME if name is None else name)
    analysis, metrics = folder.manifest().analysis, contents.metrics(folder)
    model, inputs = _deployed(analysis, bag), _inputs(analysis, bag)
    header = cpp_header.build(model, name, inputs, _described(analysis, metrics, bag))
    checked: dict[str, Any] = {"agreeing": None, "largest_gap": None}
    checked["summary"] = (
        f"Wrote {output}. There is no C++ compiler here, so it wasn't checked against predict."
    )
    if compiler := cpp_header.compiler():
        rows, ids, expected = _probe(analysis, bag)
        with scratch_folder() as scratch:
            found = cpp_header.columns(
                compiler, header, name, len(expected), rows, ids[:, : model.id_columns], scratch
            )
        checked = _checked(
            found, expected, f"from {compiler[0]}", output, "Export ONNX, or use predict."
        )
    write_bytes(output, header.encode())
    return _result(metrics.simulated, output, features=analysis.features, inputs=inputs, **checked)


def _deployed(analysis: Analysis, bag: Bag) -> "Deployed":
    from sigsift.export.deployed import Deployed

    if bag.split.routes and not analysis.id:
        logger.warning(
            "This run has no id, so a hash of the features picks the member. A feature that differs in "
            "its last bit picks another: compute each in double and round once, or train with an id."
        )
    point = _fixed_point(analysis, bag)
    return Deployed(
        estimators=bag.estimators,
        split=bag.split,
        discriminant=bag.discriminant.at_one_point,
        features=len(analysis.features),
        has_variable=bool(analysis.decorrelate),
        parameters=0 if point else len(analysis.parameters),
        id_columns=len(analysis.id) * bag.split.routes,
        missing=analysis.missing,
        classes=len(bag.made.classes.shown),
        point=point,
    )


def _fixed_point(analysis: Analysis, bag: Bag) -> Point:
    """Return the values at which a scan is exported, or none if its parameters are inputs.

    A decorrelated or robust score is fitted for each hypothesis, and holds for no other value.
    """
    if all(chain.is_plain for chain in bag.made.discriminants.values()) or not analysis.parameters:
        return ()
    return analysis.hypotheses[bag.made.hypothesis].point


def _inputs(analysis: Analysis, bag: Bag) -> list[str]:
    """A parameter's name mustn't pass for a column's: both may be `mass`."""
    parameters = [] if _fixed_point(analysis, bag) else analysis.parameters
    return [*analysis.model_inputs, *(f"parameters.{name}" for name in parameters)]


def _described(analysis: Analysis, metrics: Metrics, bag: Bag) -> dict[str, Any]:
    described: dict[str, Any] = {
        "features": analysis.features,
        "cut": metrics.cuts[bag.made.hypothesis],
        "id": analysis.id,
        "select": analysis.select,
        "missing": analysis.missing,
        "simulated": metrics.simulated,
    }
    if (inputs := _inputs(analysis, bag)) != analysis.features:
        described["inputs"] = inputs
    if scan := analysis.hypotheses:
        described["hypotheses"] = {
            name: {"parameters": scan[name].parameters, "cut": cut}
            for name, cut in metrics.cuts.items()
            if name == bag.made.hypothesis or not _fixed_point(analysis, bag)
        }
    classes = bag.made.classes.shown
    return described | ({"classes": list(classes)} if classes else {})


def _probe(analysis: Analysis, bag: Bag) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows and ids to check an export on, and what `predict` gives for them."""
    features, variable, point = bag.seen.probe, None, np.zeros(0, np.float32)
    ids = np.random.default_rng(0).integers(-(2**63), 2**63, (len(features), len(analysis.id)))
    if fixed := _fixed_point(analysis, bag):
        bag = bag.at(fixed, bag.made.hypothesis)
    elif points := analysis.points:
        point = np.average([points[0], points[-1]], axis=0, weights=[3, 2]).astype(np.float32)
        bag = bag.at(point.tolist())
    if isinstance(quantile := bag.discriminant.steps[-1], BackgroundQuantile):
        values = np.append(np.convolve(quantile.values, [0.4, 0.6]), np.nan)
        variable = np.resize(values, len(features)).astype(np.float32)
    keys = reduce_ids(list(ids.T)) if analysis.id else keys_of(features)
    rows = features if variable is None else np.column_stack([features, variable])
    rows = rows if analysis.missing is None else np.nan_to_num(rows, nan=analysis.missing)
    rows = np.hstack([rows, np.tile(point, (len(rows), 1))])
    return rows, ids, bag.columns(features, bag.split.deployed(keys), variable=variable)


def _checked(
    found: np.ndarray, expected: np.ndarray, where: str, output: Path, advice: str
) -> dict[str, Any]:
    gaps = np.nan_to_num(np.abs(found - expected), nan=1.0).max(axis=0)
    agreeing = float(np.mean(gaps <= _TOLERANCE))
    outcome = (
        f"{agreeing:.2%} of {len(gaps):,} scores {where} are within {_TOLERANCE:g} of predict's"
    )
    if agreeing < _AGREEING:
        raise SigsiftError(f"Only {outcome}, so {output} wasn't written. {advice}")
    summary = f"Wrote {output}. {outcome}; the largest gap is {gaps.max():.2g}."
    return {"summary": summary, "agreeing": agreeing, "largest_gap": float(gaps.max())}


def export_pyhf(found: "Workspace", output: Path, simulated: bool) -> dict[str, Any]:
    """Write a workspace that has been fitted."""
    write_json(output, found.document)
    return _of_workspace(found, output, simulated)


def histogram_paths(output: Path) -> tuple[Path, Path]:
    """Return the ROOT file and the datacard: `output` and its sibling, or else both in that folder."""
    if output.suffix.lower() not in (".root", ".txt"):
        if output.is_file():
            raise InputError(f"{output} is a file. Name a folder, or a file that ends in .root.")
        return output / "histograms.root", output / "datacard.txt"
    is_card = output.suffix.lower() == ".txt"
    histograms = output.with_suffix(".root") if is_card else output
    if re.search(r"[\s:$#]", histograms.name):
        raise InputError(f"A datacard can't name {histograms.name!r}. Avoid spaces and : $ #.")
    return histograms, output if is_card else output.with_suffix(".txt")


def export_histograms(found: "Workspace", output: Path, simulated: bool) -> dict[str, Any]:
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
    result = _of_workspace(
        replace(found, warnings=found.warnings + card.warnings), output, simulated
    )
    return result | {"histograms": str(histograms), "datacard": str(text)}


def _of_workspace(found: "Workspace", output: Path, simulated: bool) -> dict[str, Any]:
    for warning in found.warnings:
        logger.warning("%s", warning)
    return _result(
        simulated,
        output,
        f"Wrote {output}. {found.description}",
        expected_significance=found.significance,
        constraints=found.constraints,
        edges=found.edges,
        warnings=found.warnings,
    )


def _result(simulated: bool, output: Path, summary: str, **values: Any) -> dict[str, Any]:
    text = f"{SIMULATED}\n{summary}" if simulated else summary
    return {"output": str(output), "simulated": simulated, "summary": text, **values}
