"""All guards of a training or an assessment, in the order in which their warnings are said."""

from collections.abc import Sequence

from sigsift.analysis.eras import shared_sum_warnings
from sigsift.analysis.hypotheses import parameter_warnings
from sigsift.analysis.plan import Plan
from sigsift.analysis.schema import Analysis
from sigsift.checks import collisions, expressions
from sigsift.checks.duplicates import check_duplicates, overlapping_samples
from sigsift.checks.faults import Finding, settled
from sigsift.checks.features import leak_warnings, outlier_warnings
from sigsift.checks.ids import crowding_warnings, id_warnings
from sigsift.checks.masks import check_no_masks, mask_likeness
from sigsift.checks.particles import particle_components, particle_faults
from sigsift.checks.regions import region_warnings
from sigsift.checks.varied_inputs import varied_warnings
from sigsift.events import Events
from sigsift.reading.classes import check_classes
from sigsift.reading.pieces import Watcher
from sigsift.reading.source import Source
from sigsift.reading.store import EventStore
from sigsift.reading.varied import Varied

WATCHERS: tuple[Watcher, ...] = (
    mask_likeness,
    particle_components,
    collisions.feature_extremes,
    *expressions.WATCHERS,
)
"""What the guards need of every row, which they count in the pass that fills the store."""

NO_YIELDS = (
    "The events have no weights, so they train with equal ones, and there is no significance "
    "and no cut. To get them, give --weight EXPR or --yields S B."
)
_AVERAGED_QUANTILES = (
    "The quantiles of `decorrelate` are those of out-of-fold scores, but with this split `predict` "
    "averages all members. Its cuts then keep other shares; use the split event-id."
)


def before_reading(source: Source, varied: Sequence[Varied], plan: Plan) -> list[str]:
    """Refuse what the tables' columns alone show to be wrong, and return the warnings."""
    analysis, keyed = source.analysis, plan.keyed
    for variation in varied:
        variation.check_blind(source)
    findings: list[Finding] = [] if analysis.is_weighted else [NO_YIELDS]
    findings += parameter_warnings(analysis.samples) if plan.has_classifier else ()
    findings += shared_sum_warnings(analysis.samples)
    findings += [_AVERAGED_QUANTILES] if analysis.decorrelate and not keyed else []
    findings += expressions.expression_warnings(source)
    collisions.check_data_have_features(source, keyed)
    return settled(findings, analysis.allow)


def of_values(store: EventStore) -> list[str]:
    """Refuse what the `WATCHERS` show to be wrong, and return the warnings."""
    if store.plan.has_classifier:
        collisions.check_data_vary(store)
    check_no_masks(store.counts[mask_likeness])
    findings: list[Finding] = [
        *particle_faults(store.counts[particle_components]),
        *expressions.value_warnings(store),
    ]
    return settled(findings, store.plan.analysis.allow)


def check_signal_region(store: EventStore, events: Events) -> None:
    """Refuse a signal region that holds an event twice, or that lacks a class."""
    check_duplicates(store.source, events)
    check_classes(events, store.source, needs_signal=store.plan.has_classifier)


def after_reading(
    store: EventStore, varied: Sequence[Varied], events: Events, trained: Events
) -> list[str]:
    """Refuse what the events show to be wrong, and return the warnings.

    `events` are the store's signal region, and `trained` the part of it that members learn from.
    """
    source, analysis = store.source, store.source.analysis
    of_variations = list(varied_warnings(store, varied, events, trained))
    findings = [
        *region_warnings(store),
        *collisions.blind_copies(store, events),
        *of_variations,
        *id_warnings(source, events),
        *overlapping_samples(source, events),
    ]
    if store.plan.keyed and not analysis.id:
        findings += crowding_warnings(trained)
    warnings = settled(findings, analysis.allow)
    if store.plan.has_classifier:
        warnings += leak_warnings(trained, analysis)
        warnings += outlier_warnings(events, analysis.features)
    stated = {name: analysis.stated_names.get(name, name) for name in events.yields}
    filled = {stated[name] for name, total in events.yields.items() if total}
    empty = (name for name in dict.fromkeys(stated.values()) if name not in filled)
    return warnings + [f"The sample {name!r} has no events." for name in empty]


def validation_warnings(validation: Analysis, run: Analysis) -> list[str]:
    """Return a warning if the validation events are selected otherwise than the run's."""
    if not validation.selects_otherwise(run):
        return []
    return [
        "The validation events have another selection than the run, and are still scaled "
        "to its yields. The result holds only if both select the same kind of event."
    ]
