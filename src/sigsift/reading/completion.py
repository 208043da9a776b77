"""Fill in what a training's analysis leaves to its files."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from sigsift.analysis.limits import MAX_FEATURES
from sigsift.analysis.samples import CLASS_NAMES, SIGNAL_REGION
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError, listed, suggest
from sigsift.expressions.compiler import AbsentColumnError
from sigsift.expressions.expression import Language
from sigsift.expressions.particles import Particles
from sigsift.higgsml import layout as higgsml
from sigsift.reading.source import Source
from sigsift.reading.written_out import written_out

logger = logging.getLogger(__name__)


def completed(source: Source, has_classifier: bool = True) -> Source:
    """Fill in what a training's analysis leaves to its first file: above all, the features."""
    analysis, table = source.analysis, source.inputs[0].table
    _check_names(source)
    ignored = {table.need(name) for name in analysis.ignore}
    for text in analysis.features:
        if table.find(text) in ignored:
            raise InputError(f"{text!r} is both a feature and ignored. Remove it from one list.")
    if source.is_higgsml:
        analysis = higgsml.with_defaults(analysis, table)
        if not table.find(analysis.label or ""):
            raise InputError(
                f"{table.name} has no column {analysis.label!r}, so it can't be trained on. "
                "Use the training file; this one is for predict."
            )
    elif not analysis.samples and analysis.label is None:
        higgsml.refuse_near_miss(table)
        raise InputError(
            f"{table.name} isn't HiggsML data, so name the column with the class: --label COLUMN. "
            f"Its columns are {listed(table.columns, 20)}."
        )
    for name, sample in analysis.samples.items():
        weighted = analysis.weight or sample.weight or sample.cross_section or sample.scale != 1
        if analysis.is_weighted and not (weighted or analysis.yields or sample.role == "data"):
            raise InputError(
                f"The sample {name!r} has no weight, though others have, so its yield would be its "
                "number of events. Give it a `weight`, a `scale` or a `cross_section`. If each "
                "event does count as 1, write weight = 1."
            )
    if not has_classifier:
        return written_out(replace(source, analysis=analysis))
    particles = [text for slot in analysis.slots.values() for text in slot.features]
    needs_defaults = not (analysis.features or (particles and table.case_matters))
    listed_features = _default_features(source) if needs_defaults else analysis.features
    features = list(dict.fromkeys(listed_features + particles))
    if analysis.decorrelate:
        features = _without_variable(features, source)
    if not 0 < len(features) <= MAX_FEATURES:
        raise InputError(
            f"{table.name} gives {len(features):,} features, but the limit is 1 to "
            f"{MAX_FEATURES:,}. List the ones to use with --feature."
        )
    check_plots(analysis := analysis.changed(features=features))
    return written_out(replace(source, analysis=analysis))


def _check_names(source: Source) -> None:
    """Refuse a name that a column has too, and a definition that no input can compute."""
    analysis, tables = source.analysis, [item.table for item in source.inputs]
    for table in tables:
        stems = {column.partition(".")[0]: column for column in table.columns}
        for name in (*analysis.define, *analysis.collections):
            if column := table.find(name) or stems.get(name):
                raise InputError(
                    f"The name {name!r} clashes with the column {column!r} of {table.name}. "
                    "Give the definition or collection another."
                )
    for name in (*analysis.define, *analysis.collections):
        absent = []
        for table in tables:
            try:
                if isinstance(value := Language(table, analysis).names[name], Particles):
                    list(map(value.__getitem__, value.stated))
                break
            except AbsentColumnError as error:
                absent.append(error)
        else:
            raise InputError(f"{name!r} can't be computed: {absent[0]}")


def _without_variable(features: list[str], source: Source) -> list[str]:
    """With it among its inputs, a model draws a peak too narrow to be undone."""
    analysis, table = source.analysis, source.inputs[0].table

    def meaning(text: str) -> str:
        definition = analysis.define.get(text.strip())
        return (
            meaning(definition.value) if definition else table.find(text) or "".join(text.split())
        )

    Language(table, analysis).bind(variable := analysis.decorrelate or "")
    dropped = [text for text in features if meaning(text) == meaning(variable)]
    for name, slot in analysis.slots.items():
        if {slot.pt, slot.eta, slot.phi} & set(dropped):
            raise InputError(
                f"decorrelate = {variable!r} can't be an input, but it is part of the momentum of "
                f"{name}. Keep that particle out of the model, or decorrelate from something else."
            )
    for text in dropped:
        logger.info("%r is not a feature (the score is decorrelated from it).", text)
    return [text for text in features if text not in dropped]


def check_plots(analysis: Analysis) -> None:
    """Refuse a name in `[plots]` that no figure has. The features must be complete."""
    drawn = [*analysis.model_inputs, *filter(None, [analysis.sculpt])]
    drawn += analysis.fit.variables if analysis.fit else []
    categories = (
        analysis.fit.categories if analysis.fit and analysis.fit.categories != "class" else {}
    )
    titled = [
        *drawn,
        *analysis.parameters,
        *analysis.slots,
        SIGNAL_REGION,
        *analysis.regions,
        *categories,
        *analysis.groups.values(),
    ]
    for key, known in (("log", drawn), ("titles", titled), ("units", [*titled, "cross_section"])):
        if unknown := [name for name in getattr(analysis.plots, key) if name not in known]:
            raise InputError(
                f"plots.{key} names {unknown[0]!r}, which no figure has. "
                + suggest(unknown[0], known)
            )


def _default_features(source: Source) -> list[str]:
    analysis, table = source.analysis, source.inputs[0].table
    if table.case_matters:
        kind = "ROOT" if table.tree else "Les Houches"
        raise InputError(
            f"{table.name} is a {kind} file, which holds generator truth too, so list the features: "
            "use --feature, or let `sigsift init` write an analysis.toml."
        )
    reasons = {table.need(name): "ignored" for name in analysis.ignore}
    for item in source.inputs:
        sample = analysis.samples[item.sample] if item.sample else None
        if sample and sample.derived and sample.derived.factor:
            used = Language(item.table, analysis).bind(sample.derived.factor).columns
            reasons |= dict.fromkeys(filter(None, map(table.find, used)), "in the weight")
        if (weight := (sample and sample.weight) or analysis.weight) and not (
            sample and sample.role == "data"
        ):
            used = Language(item.table, analysis).bind(weight).columns
            reasons |= dict.fromkeys(filter(None, map(table.find, used)), "in the weight")
    dividing = filter(None, map(table.find, _dividing_columns(source)))
    reasons |= dict.fromkeys(dividing, "tells the samples apart")
    reasons |= {table.need(name): "the id" for name in analysis.id_columns}
    if analysis.label:
        reasons[table.need(analysis.label)] = "the label"
    for column in table.columns:
        if column not in reasons and (table.is_index(column) or not table.is_numeric(column)):
            reasons[column] = "a row index" if table.is_index(column) else "not one number an event"
    for column, reason in reasons.items():
        logger.info("Column %r is not a feature (%s).", column, reason)
    return [column for column in table.columns if column not in reasons]


def _dividing_columns(source: Source) -> Iterator[str]:
    """Those that name a sample, or divide one file into signal and background."""
    analysis = source.analysis
    roles: dict[str, set[str]] = {}
    for item in (item for item in source.inputs if item.sample):
        roles.setdefault(item.table.name, set()).add(analysis.samples[item.sample or ""].role)
    for item in source.inputs:
        if item.sample and (select := analysis.samples[item.sample].select):
            expression = Language(item.table, analysis).bind(select)
            has_both = roles[item.table.name] >= set(CLASS_NAMES)
            has_both |= analysis.samples[item.sample].is_from_data
            yield from expression.columns if has_both else (u.name for u in expression.uses("text"))
