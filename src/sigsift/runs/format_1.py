"""The plain dictionaries of format 1, as today's values."""

from pathlib import Path
from typing import Any

import numpy as np

from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.assessment.agreement import Agreement, Spectrum, systematic_variance
from sigsift.assessment.inspection import ExpertSummary, FederationSummary, Inspection, Overtraining
from sigsift.assessment.single_cut import Assessment, Sculpting
from sigsift.assessment.templates import Template
from sigsift.checks.seen import Seen
from sigsift.events import Events
from sigsift.folds import keys_of
from sigsift.histograms.histogram_set import ChannelHistograms, HistogramSet, Processes, Varied
from sigsift.stats.fingerprints import fingerprints
from sigsift.stats.histograms import PLOT_EDGES, Shapes, merged
from sigsift.stats.scored import Scored

Stored = dict[str, Any]

_UNKNOWN_OVERLAP = (
    "This run is of format 1, which doesn't say whether its control regions overlap. If they do, "
    "the workspace counts those events twice."
)
_UNKNOWN_NOISE = (
    "This run is of format 1, which doesn't say how noisy its variations are, so the workspace "
    "takes them as exact. Export a run from `sigsift assess RUN -o NEW` instead."
)


def manifest(stored: Stored) -> Stored:
    """Return the contents of `run.json`."""
    old = stored["identity"]
    identity = {
        "settings": old.get("settings"),
        "events": old.get("events"),
        "validated": "validation events" in old,
        "most_loaded": old.get("an expert's load under SIGSIFT_MAX_MEMORY_GB"),
        "folds_by_event": False,
    }
    return stored | {"identity": identity, "analysis": stored["analysis"] | {"language": 1}}


def class_factors(events: Events, scores: Path) -> tuple[float, float] | None:
    """Return the factors that turn the weights of `events` into those in a run's `scores.parquet`.

    Format 1 didn't record them. The result is None if no two factors do that to the last bit.
    """
    import pyarrow.parquet as pq

    stored = pq.read_table(scores, columns=["weight"])[0].to_numpy()
    if len(stored) != len(events):
        return None
    factors = []
    for is_signal in (False, True):
        rows = (events.labels == is_signal) & (events.weights != 0)
        raw, normalised = events.weights[rows], stored[rows]
        # Each quotient is the factor or a neighbouring float, so there are few to try.
        quotients = np.unique(normalised / raw)[:5]
        nearby = [*quotients, *np.nextafter(quotients, 0), *np.nextafter(quotients, np.inf)]
        factors.append(next((float(f) for f in nearby if (raw * f == normalised).all()), None))
    background, signal = factors
    return None if background is None or signal is None else (background, signal)


def metrics(stored: Stored) -> Stored:
    """Return the contents of `metrics.json`."""
    return stored | {"cross_selected": stored["cut"] is not None and not stored["biased"]}


def seen(marks: np.ndarray, diagnostics: Stored, ids: np.ndarray | None) -> Seen:
    """It kept all fingerprints only where every member scores every event.

    `ids` are those of the training events, if they had any.
    """
    probe = diagnostics["probe"]
    if len(marks):
        return Seen.of(marks, np.arange(len(marks)), probe, np.arange(len(probe)))
    keys = keys_of(probe)
    if ids is not None:
        drawn = np.random.default_rng(0).choice(len(ids), min(100_000, len(ids)), False)
        keys = ids[drawn[: len(probe)]]
    return Seen.of(fingerprints(probe), keys, probe, keys)


def inspection(diagnostics: Stored, features: list[str]) -> Inspection:
    """Return the learn stage's part of `diagnostics.safetensors`."""
    federation = None
    if found := diagnostics.get("federation"):
        experts = [ExpertSummary(**expert) for expert in found["experts"]]
        federation = FederationSummary(**found | {"experts": experts})
    overtraining = [
        Overtraining(_shapes(check), check["ks"], check["p_value"]) if check else None
        for check in diagnostics["overtraining"]
    ]
    return Inspection(
        diagnostics["learning_curves"], overtraining, [], list(map(_shapes, diagnostics["inputs"])),
        diagnostics["correlations"], diagnostics["importance"], federation,
        {name: [name] for name in features}, {},
    )  # fmt: skip


def assessment(assessed: Stored, diagnostics: Stored) -> Assessment:
    """`assessed.safetensors`, with the rest of the diagnostics."""
    events = Scored(*(assessed[key] for key in ("labels", "scores", "weights", "samples")))
    regions = {name: _template(region) for name, region in diagnostics["regions"].items()}
    efficiencies = [check and check.get("efficiencies") for check in diagnostics["overtraining"]]
    sculpting = None
    if found := diagnostics.get("sculpting"):
        sculpting = Sculpting(found["name"], _shapes(found["before"]), _shapes(found["after"]))
    return Assessment(
        events, assessed["ids"], assessed["sample_names"], assessed["cut"], assessed["selected"],
        regions, efficiencies, sculpting,
        {
            name: _agreement(region)
            for name, region in diagnostics["regions"].items()
            if name != SIGNAL_REGION or region["data"] is not None
        },
    )  # fmt: skip


def _agreement(stored: Stored) -> Agreement:
    """It kept only the score, in bins that merge into even ones."""

    def even(values: np.ndarray) -> np.ndarray:
        return merged(values, stored["edges"], PLOT_EDGES)

    background, data = ~stored["is_signal"], stored["data"]
    shifts = {
        (name, side): even(sums - stored["sums"])[background].sum(0)
        for name, sides in stored["variations"].items()
        for side, sums in sides.items()
    }
    variance = even(stored["squares"])[background].sum(0) + systematic_variance(shifts)
    observed = None if data is None else even(data)
    return Agreement(Spectrum(PLOT_EDGES, even(stored["sums"]), variance, observed), [])


def _shapes(stored: Stored) -> Shapes:
    return Shapes(stored["edges"], stored["sums"], stored["squares"])


def _template(stored: Stored) -> Template:
    keys = ("edges", "sums", "squares", "is_signal", "data", "variations")
    return Template(*(stored[key] for key in keys))


def caveats(regions: dict[str, Template]) -> list[str]:
    """Return what a workspace of these regions can't know."""
    unknown = [_UNKNOWN_OVERLAP] if len(regions) > 2 else []
    return unknown + ([_UNKNOWN_NOISE] if regions[SIGNAL_REGION].variations else [])


def histograms(regions: dict[str, Template], processes: Processes) -> HistogramSet:
    """Return the fine histograms of the score, which are all that format 1 kept of its regions.

    They don't tell how noisy a variation is, so a fit takes each as it is.
    """
    channels = {}
    for name, region in regions.items():
        sizes = np.abs(region.sums).sum(axis=1)
        typical = np.divide(region.variances.sum(axis=1), sizes, out=0 * sizes, where=sizes > 0)
        variations = {
            (systematic, side): Varied.exact(sums - region.sums)
            for systematic, sides in region.variations.items()
            for side, sums in sides.items()
        }
        unseen = typical**2 * ~region.is_signal
        channels[name] = ChannelHistograms(
            region.sums, region.variances, region.variances, unseen, name, region.data, variations
        )
    return HistogramSet(processes, channels)
