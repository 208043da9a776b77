"""From the DATA that a user names to open tables and a complete analysis."""

import filecmp
import logging
import os
from dataclasses import dataclass, replace
from typing import Any, Self

from sigsift.analysis.limits import MAX_FEATURES
from sigsift.analysis.paths import expand, is_root, split_suffix
from sigsift.analysis.schema import Analysis, WeightSum
from sigsift.analysis.toml_file import is_analysis_file, read_analysis
from sigsift.errors import InputError, check_choice, listed
from sigsift.expressions.parsing import Expression
from sigsift.higgsml import layout as higgsml
from sigsift.higgsml.download import fetch_higgsml
from sigsift.reading.normalisation import scaled_sample
from sigsift.tables.arrow_tables import FrameTable
from sigsift.tables.base import Table
from sigsift.tables.formats import open_table

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    """One table, and the sample that it belongs to if the analysis has samples.

    Where simulation draws on collision data, rows that pass all cuts of any entry of `blind`
    are not to be seen.
    """

    table: Table
    sample: str | None = None
    kaggle_set: str | None = None
    blind: tuple[tuple[str | None, ...], ...] = ()


@dataclass(frozen=True)
class Source:
    """An analysis with its open tables."""

    analysis: Analysis
    inputs: list[Input]
    vetoes: tuple[str | None, ...] = ()  # earlier signal regions, which control regions leave out

    @property
    def name(self) -> str:
        """For messages."""
        return listed((item.table.name for item in self.inputs), 3)

    @property
    def is_higgsml(self) -> bool:
        """Whether the challenge's yields and regulariser apply."""
        return not self.analysis.samples and all(higgsml.is_higgsml(i.table) for i in self.inputs)

    def changed(self, **values: Any) -> Self:
        """The same tables under a changed analysis."""
        return replace(self, analysis=self.analysis.changed(**values))

    def scaled(self) -> Self:
        """With each cross-section turned into its sample's scale, which may read the files."""
        samples = {}
        for name, sample in self.analysis.samples.items():
            own = [item for item in self.inputs if item.sample == name]
            total = sample.sum_of_weights
            if isinstance(total, WeightSum) and total.events and any(i.blind for i in own):
                raise InputError(
                    f"The sample {name!r} draws on collision data, so a sum over all its events "
                    "would count blind ones. Give it a `scale`."
                )
            samples[name] = scaled_sample(name, sample, self.analysis, [i.table for i in own])
        return self.changed(samples=samples)

    def is_collisions(self, item: Input) -> bool:
        """Whether an input is of a sample of collision data."""
        return item.sample is not None and self.analysis.samples[item.sample].role == "data"

    def blinded_by(self, other: "Source") -> Self:
        """With the signal region of the collision data in `other` marked in the simulation."""
        collisions = list(filter(other.is_collisions, other.inputs))

        def marked(item: Input) -> Input:
            cuts = tuple(
                (other.analysis.select, other.analysis.samples[data.sample or ""].select)
                for data in collisions
                if _same_content(item.table, data.table)
            )
            return replace(item, blind=item.blind + cuts)

        return replace(
            self, inputs=[i if self.is_collisions(i) else marked(i) for i in self.inputs]
        )

    def of_set(self, name: str) -> Self:
        """Only the events of one Kaggle set."""
        return replace(self, inputs=[replace(item, kaggle_set=name) for item in self.inputs])


def _same_content(one: Table, other: Table) -> bool:
    """The same tree of one file, or of a copy of it."""
    trees = {(table.tree or "").partition(";")[0] for table in (one, other)}
    if len(trees) > 1 or one.rows != other.rows or not (one.path and other.path):
        return False
    return one.path.samefile(other.path) or filecmp.cmp(one.path, other.path, shallow=False)


def open_source(data: Any, analysis: Analysis, own_select: bool = False) -> Source:
    """Open a file, a glob, the word `higgsml`, a list of those, or a data frame.

    Of an analysis.toml, this takes which events there are and how they are weighted and, with
    `own_select`, its selection. What the model was trained with stays as in `analysis`.
    """
    if is_analysis_file(data):
        other = read_analysis(data)[0]
        _warn_of_differences(str(data), other, analysis, own_select)
        own = {key: getattr(other, key) for key in ("files", "samples", "luminosity")}
        own |= {key: getattr(other, key) or getattr(analysis, key) for key in ("label", "signal")}
        analysis = analysis.changed(
            **own,
            weight=other.weight or (None if other.samples else analysis.weight),
            select=(other.select if own_select else None) or analysis.select,
        )
        return Source(analysis, open_inputs(analysis))
    if isinstance(data, str | os.PathLike | list | tuple):
        specs = [str(spec) for spec in (data if isinstance(data, list | tuple) else [data])]
        analysis = analysis.changed(files=specs, samples={})
        return Source(analysis, open_inputs(analysis))
    return Source(analysis.changed(files=[], samples={}), [Input(FrameTable(data))])


def _warn_of_differences(name: str, given: Analysis, own: Analysis, own_select: bool) -> None:
    for key in ("select", "id", "missing"):
        stated, trained = getattr(given, key), getattr(own, key)
        if stated in (None, [], trained):
            continue
        outcome = (
            "The file's selection applies. Unless you give --no-rescale, its events are still "
            "scaled to the run's yields."
            if key == "select" and own_select
            else "The run's applies."
        )
        logger.warning(
            "%s has %s = %r, but the run has %s. %s",
            name, key, stated, repr(trained) if trained not in (None, []) else "none", outcome,
        )  # fmt: skip
    if new := [text for text in given.features if text not in own.features]:
        logger.warning(
            "%s has features that the run lacks, which go unused: %s.", name, listed(new)
        )


def open_inputs(analysis: Analysis) -> list[Input]:
    """Open every file of an analysis, in order."""
    specs: list[tuple[str, str | None]] = [(spec, None) for spec in analysis.files]
    specs += [(spec, name) for name, sample in analysis.samples.items() for spec in sample.files]
    if not specs:
        raise InputError("There are no files to read. Name one, or list samples.")
    inputs = [item for spec, sample in specs for item in _open(spec, sample)]
    _check_listed_once(inputs, analysis)
    source = Source(analysis, inputs)
    return source.blinded_by(source).inputs


def _check_listed_once(inputs: list[Input], analysis: Analysis) -> None:
    """Samples may share a file only if they take different things from it."""
    seen: dict[object, Input] = {}
    for item in inputs:
        own, table = analysis.samples.get(item.sample or ""), item.table
        use = own and (own.select, own.weight or analysis.weight, own.role == "data")
        place = (os.path.realpath(table.path or ""), table.tree, item.kaggle_set, use)
        if (first := seen.setdefault(place, item)) is item:
            continue
        if first.sample == item.sample:
            raise InputError(
                f"{table.name} is listed 2 times, so its events would count as often. List it once."
            )
        raise InputError(
            f"{table.name} is in both the samples {first.sample!r} and {item.sample!r}, so its "
            "events would count twice. Narrow the globs, or give each sample its own `select`."
        )


def _open(spec: str, sample: str | None) -> list[Input]:
    pattern, suffix = split_suffix(spec)
    paths = [fetch_higgsml()] if pattern == "higgsml" else expand(pattern)
    if all(map(is_root, paths)):
        return [Input(open_table(path, suffix), sample) for path in paths]
    tables = [open_table(path) for path in paths]
    if suffix is not None:
        check_choice(f"The suffix of {pattern}", suffix, higgsml.SETS)
        for table in tables:
            if suffix != "all" and not table.find(higgsml.SET_COLUMN):
                raise InputError(
                    f"{table.name} has no column KaggleSet, so drop the suffix ':{suffix}'."
                )
    return [Input(table, sample, suffix) for table in tables]


def completed(source: Source) -> Source:
    """Fill in what a training's analysis leaves to its first file: above all, the features."""
    analysis, table = source.analysis, source.inputs[0].table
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
    for name, own in analysis.samples.items():
        weighted = analysis.weight or own.weight or own.cross_section or own.scale != 1
        if analysis.is_weighted and not (weighted or analysis.yields or own.role == "data"):
            logger.warning("The sample %r has no weight, so each of its events counts as 1.", name)
    objects = [text for o in analysis.objects.values() for text in (o.pt, o.eta, o.phi) if text]
    features = list(dict.fromkeys((analysis.features or _default_features(source)) + objects))
    if not 0 < len(features) <= MAX_FEATURES:
        raise InputError(
            f"{table.name} gives {len(features):,} features, but the limit is 1 to "
            f"{MAX_FEATURES:,}. List the ones to use with --feature."
        )
    return replace(source, analysis=analysis.changed(features=features))


def _default_features(source: Source) -> list[str]:
    analysis, table = source.analysis, source.inputs[0].table
    if table.case_matters:
        raise InputError(
            f"{table.name} is a ROOT file, which holds generator truth too, so list the features: "
            "use --feature, or let `sigsift init` write an analysis.toml."
        )
    reasons = {table.need(name): "ignored" for name in analysis.ignore}
    for item in source.inputs:
        own = analysis.samples[item.sample] if item.sample else None
        if (weight := (own and own.weight) or analysis.weight) and not (own and own.role == "data"):
            used = filter(None, map(table.find, Expression(weight, item.table).columns))
            reasons |= dict.fromkeys(used, "in the weight")
    reasons |= {table.need(name): "the id" for name in analysis.id_columns}
    if analysis.label:
        reasons[table.need(analysis.label)] = "the label"
    for column in table.columns:
        if column not in reasons and (table.is_index(column) or not table.is_numeric(column)):
            reasons[column] = "a row index" if table.is_index(column) else "not one number an event"
    for column, reason in reasons.items():
        logger.info("Column %r is not a feature (%s).", column, reason)
    return [column for column in table.columns if column not in reasons]
