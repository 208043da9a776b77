"""The fit of a workspace that was made elsewhere, as it stands."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from sigsift.assessment.fit import Fitted
from sigsift.assessment.fit_result import (
    FitResult,
    FittedChannel,
    Prediction,
    fit_entry,
    fit_sentences,
)
from sigsift.assessment.metrics import without_nan
from sigsift.assessment.templates import Template
from sigsift.histograms.workspace import Document
from sigsift.inference.fitter import Fitter
from sigsift.inference.model import Model
from sigsift.inference.predictions import predictions
from sigsift.inference.results import Estimate, Observed
from sigsift.tasks import progress


@dataclass(repr=False)
class FitMetrics:
    """What `sigsift fit` found. Both fields are as in a run's metrics."""

    fit: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        """Return plain values, with None for what is undefined."""
        return asdict(self)

    def __repr__(self) -> str:
        return "\n".join(fit_sentences(self.fit))


def fit_workspace(workspace: Document, model: Model, fitter: Fitter) -> Fitted:
    """Return the results that its nominal values expect, and those on its observations."""
    with progress.portion(0, 0.5):
        expected = fitter.expected(model, model.nominal)
    with progress.portion(0.5, 1):
        observed, estimate = fitter.observed(model) or (None, None)

    strength = model.names[model.strength]
    samples = [sample for channel in workspace["channels"] for sample in channel["samples"]]
    templates = list(dict.fromkeys(sample["name"] for sample in samples))
    scaled = (
        s for s in samples if any(modifier["name"] == strength for modifier in s["modifiers"])
    )
    signals = list(dict.fromkeys(sample["name"] for sample in scaled))
    channels = _channels(model, estimate, templates, signals)
    entry = fit_entry(
        expected,
        observed,
        signals=signals,
        edges={name: channel.template.edges.tolist() for name, channel in channels.items()},
        notes=list(_notes(workspace, observed)),
    )
    return Fitted(
        FitResult(templates, channels, "data", workspace), without_nan(entry), fitter.findings
    )


def _channels(
    model: Model, estimate: Estimate | None, templates: list[str], signals: list[str]
) -> dict[str, FittedChannel]:
    """A workspace has no edges, so its bins are numbered."""
    prefit = predictions(model, None, templates)
    postfit = predictions(model, estimate, templates) if estimate else {}
    found = {}
    for name, bins in model.channels.items():
        sums, counts = prefit[name][0], model.observed.counts[bins]
        template = Template(
            edges=np.arange(len(counts) + 1.0),
            sums=sums,
            variances=np.zeros_like(sums),
            is_signal=np.array([template in signals for template in templates]),
            data=counts,
            variations={},
        )
        found[name] = FittedChannel(
            template=template,
            raw={},
            is_bounded=True,
            is_validation=False,
            prefit=Prediction(*prefit[name]),
            postfit=Prediction(*postfit[name]) if postfit else None,
        )
    return found


def _notes(workspace: Document, observed: Observed | None) -> Iterator[str]:
    """Say where the fit had to choose, or went beyond what the workspace states."""
    first, *others = workspace["measurements"]
    if others:
        yield f"Of the workspace's measurements, the fit takes the first, {first['name']!r}."
    name = first["config"]["poi"]
    stated: Document = next(
        (item for item in first["config"]["parameters"] if item["name"] == name), {}
    )
    if stated.get("fixed"):
        yield f"The workspace fixes the strength, {name}. The fit frees it."
    [[low, high]] = stated.get("bounds", [[0, 10]])
    if observed and not low <= observed.mu <= high:
        yield (
            f"The fitted strength lies outside the workspace's bounds on {name}, {low:g} to {high:g}. "
            "A tool that keeps those bounds stops at the nearer one."
        )
