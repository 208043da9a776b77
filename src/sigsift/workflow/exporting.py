"""`export`: build the file, check it, and only then write it."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from sigsift.analysis.schema import SIGNAL_REGION
from sigsift.errors import InputError, SigsiftError, require
from sigsift.folds import keys_of, reduce_ids
from sigsift.inference import workspace
from sigsift.inference.metrics import SIMULATED, Metrics
from sigsift.runs import contents
from sigsift.runs.folder import RunFolder
from sigsift.storage.atomic import write_bytes, write_json
from sigsift.workflow.model import Bag

logger = logging.getLogger(__name__)

_TOLERANCE = 1e-4
_AGREEING = 0.999  # a near tie in an LWTA block or at a tree's split may flip in float32
_STRONGLY_CONSTRAINED = 0.5
_UNKNOWN_OVERLAP = (
    "This run is of format 1, which doesn't say whether its control regions overlap. If they do, "
    "the workspace counts those events twice."
)
_OWN_EVENTS = (
    "With one fold and systematics, the signal region's histograms are of training events, "
    "whose scores are too good. Train with at least 2 folds."
)


def export_onnx(folder: RunFolder, bag: Bag, output: Path) -> dict[str, Any]:
    """Write the bag as one graph, if ONNX Runtime gives the scores that `predict` gives."""
    require("onnx", "export")
    require("onnxruntime", "export")
    from sigsift.export import onnx_model

    analysis, metrics = folder.manifest().analysis, contents.metrics(folder)
    described = {
        "features": analysis.features,
        "cut": metrics.cut,
        "id": analysis.id,
        "select": analysis.select,
        "missing": analysis.missing,
        "simulated": metrics.simulated,
    }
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
    )

    features = bag.seen.probe
    event_ids = np.random.default_rng(0).integers(
        -(2**63), 2**63, (len(features), len(analysis.id))
    )
    expected = bag.columns(
        features, reduce_ids(list(event_ids.T)) if analysis.id else keys_of(features)
    )
    raw = features if analysis.missing is None else np.nan_to_num(features, nan=analysis.missing)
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


def export_pyhf(folder: RunFolder, output: Path, bins: int, uncertainties: bool) -> dict[str, Any]:
    """Write a workspace with a channel for each region, once pyhf has fitted it."""
    require("pyhf", "export")
    from sigsift.inference.expectations import expectations

    manifest, metrics, found = (
        folder.manifest(),
        contents.metrics(folder),
        contents.assessment(folder),
    )
    if (cut := found.cut) is None:
        raise InputError(
            "This run has no yields, so there is nothing to fit. Train it with --weight or --yields."
        )
    channels, edges, warnings = [], {}, []
    samples, share = list(metrics.samples), manifest.settings.background_uncertainty
    if found.channels is None and len(found.regions) > 2:
        warnings.append(_UNKNOWN_OVERLAP)
    for name, region in (found.channels or found.regions).items():
        counting = bins == 1 and name == SIGNAL_REGION
        starts = (
            [int(np.searchsorted(region.edges, cut))]
            if counting
            else workspace.bin_starts(found.approved.get(name, region), bins)
        )
        if region.sums[~region.is_signal, starts[0] :].sum() <= 0:
            if name == SIGNAL_REGION:
                raise InputError(
                    "No background is left above the cut, so one bin can't be fitted. Use more --bins."
                )
            warnings.append(f"The region {name!r} has no background of its own, and is left out.")
            continue
        edges[name] = [*region.edges[starts].tolist(), 1.0]
        channels.append(workspace.channel(name, region, samples, starts, uncertainties, share))
        lowest = np.add.reduceat(region.sums, starts, axis=1).min(1)
        warnings += [
            f"The sample {sample!r} has a negative yield in {name!r}, which a fit can't take, "
            "so it counts as 0 there, and the others of its class give up as much."
            for sample, value in zip(samples, lowest, strict=True)
            if value < 0
        ]
    if manifest.settings.folds == 1 and manifest.analysis.systematics:
        warnings.append(_OWN_EVENTS)

    document = workspace.workspace(channels)
    significance, constraints = expectations(document)
    warnings += [
        f"The fit constrains {name} to {left:.0%} of its prior. The significance then rests on that "
        "variation having exactly the shape declared; split it up, or use fewer bins."
        for name, left in constraints.items()
        if left < _STRONGLY_CONSTRAINED
    ]
    write_json(output, document)
    for warning in warnings:
        logger.warning("%s", warning)
    count = len(edges[SIGNAL_REGION]) - 1
    summary = (
        f"Wrote {output}, with {count} {'bins' if count > 1 else 'bin'} in the signal region. "
        f"Its expected significance is {significance:.3f}.{_single_cut(metrics, uncertainties)}"
    )
    return _result(
        metrics,
        output,
        summary,
        expected_significance=significance,
        constraints=constraints,
        edges=edges,
        warnings=warnings,
    )


def _single_cut(metrics: Metrics, uncertainties: bool) -> str:
    """The run's own figures that a fit's can be set against."""
    if metrics.ams_statistical is None:
        return ""
    text = f" The run's single cut gave {metrics.ams_statistical:.3f}, statistical only"
    if uncertainties and (wary := metrics.ams_with_simulation_statistics) is not None:
        also = " and the background uncertainty" if metrics.background_uncertainty else ""
        text += (
            f", and {wary:.3f} with the simulation's statistics{also}, which this fit counts too"
        )
    return text + "."


def _result(metrics: Metrics, output: Path, summary: str, **values: Any) -> dict[str, Any]:
    text = f"{SIMULATED}\n{summary}" if metrics.simulated else summary
    return {"output": str(output), "simulated": metrics.simulated, "summary": text, **values}
