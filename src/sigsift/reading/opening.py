"""From the DATA that a user names to open tables."""

import logging
import os
from dataclasses import replace
from typing import Any

from sigsift.analysis.eras import ERA, EraOfTable
from sigsift.analysis.paths import FRAME, locate, split_suffix
from sigsift.analysis.schema import Analysis
from sigsift.analysis.toml_file import is_analysis_file, read_analysis
from sigsift.errors import InputError, check_choice, listed
from sigsift.higgsml import layout as higgsml
from sigsift.higgsml.download import fetch_higgsml
from sigsift.reading.frames import are_samples, samples_of
from sigsift.reading.input_friends import with_friends
from sigsift.reading.source import Input, Source
from sigsift.tables.arrow_tables import FrameTable
from sigsift.tables.empty import EmptyTable, NoTree
from sigsift.tables.formats import checked_format, open_table

logger = logging.getLogger(__name__)


def open_source(data: Any, analysis: Analysis, own_select: bool = False) -> Source:
    """Open a file, a glob, the word `higgsml`, a list of those, a data frame or several.

    Of an analysis.toml, this takes which events there are and how they are weighted and, with
    `own_select`, its selection. What the model was trained with stays as in `analysis`.
    """
    if is_analysis_file(data):
        other = read_analysis(data)[0]
        _warn_of_differences(str(data), other, analysis, own_select)
        for name in other.samples.keys() & analysis.samples.keys() if own_select else ():
            if (values := other.samples[name].parameters) not in (
                {},
                analysis.samples[name].parameters,
            ):
                raise InputError(
                    f"{data} gives {name!r} the parameters {values}, but the run has others. Rename that sample."
                )
        of_file = {
            key: getattr(other, key)
            for key in ("files", "friends", "samples", "luminosity", "eras")
        }
        of_file |= {
            key: getattr(other, key) or getattr(analysis, key) for key in ("label", "signal")
        }
        analysis = _with_names(str(data), other, analysis, own_select).changed(
            **of_file,
            weight=other.weight or (None if other.samples else analysis.weight),
            select=(other.select if own_select else None) or analysis.select,
        )
        analysis = analysis.allowing(other.allow)
        return Source(analysis, open_inputs(analysis))
    is_trained = bool(analysis.files or analysis.samples)
    if isinstance(data, str | os.PathLike | list | tuple):
        specs = [str(spec) for spec in (data if isinstance(data, list | tuple) else [data])]
        given = analysis.changed(files=specs, samples={})
        return Source(given, open_inputs(given, analysis if is_trained else None))
    if analysis.friends and not is_trained:
        raise InputError("Only files have friends. Add their columns to the data frame.")
    analysis = analysis.changed(files=[], friends=[])
    if not are_samples(data, analysis.samples):
        return Source(analysis.changed(samples={}), [Input(FrameTable(data))])
    samples = samples_of(data, None, analysis.samples)
    inputs = [Input(FrameTable(v, f"the data frame {k!r}"), str(k)) for k, v in data.items()]
    return Source(analysis.changed(samples=samples, label=None, signal=None), inputs)


def _with_names(name: str, given: Analysis, trained: Analysis, own_select: bool) -> Analysis:
    """The run's analysis with the file's definitions, except those that the model depends on."""
    texts = [*trained.model_inputs, None if own_select and given.select else trained.select]
    kept, merged = trained.behind(*texts), trained.overridden_by(given)
    stated = merged.behind(*texts)
    pairs = [
        (getattr(kept, key), getattr(stated, key)) for key in ("define", "collections", "objects")
    ]
    if differing := [repr(n) for old, new in pairs for n in old if old[n] != new.get(n)]:
        logger.warning(
            "%s defines %s otherwise than the run. The run's applies.", name, listed(differing)
        )
    return merged.overridden_by(kept)


def _warn_of_differences(name: str, given: Analysis, of_run: Analysis, own_select: bool) -> None:
    for key in ("select", "id", "missing", "decorrelate"):
        stated, trained = getattr(given, key), getattr(of_run, key)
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
    if new := [text for text in given.features if text not in of_run.model_inputs]:
        logger.warning(
            "%s has features that the run lacks, which go unused: %s.", name, listed(new)
        )


def open_inputs(analysis: Analysis, trained: Analysis | None = None) -> list[Input]:
    """Open every file of an analysis, in order. Given to a run, they take the `trained` friends."""
    specs: list[tuple[str, str | None]] = [(spec, None) for spec in analysis.files]
    specs += [(spec, name) for name, sample in analysis.samples.items() for spec in sample.files]
    if not specs:
        raise InputError("There are no files to read. Name one, or list samples.")
    inputs = [item for spec, sample in specs for item in _open(spec, sample)]
    _check_listed_once(inputs, analysis)
    source = Source(analysis, _with_empty_jobs(with_friends(inputs, analysis, trained)))
    for item in source.inputs:
        item.table.era = era_of(analysis, item.sample)
    return source.blinded_by(source).inputs


def era_of(analysis: Analysis, sample: str | None) -> EraOfTable | None:
    """Return the era of a sample's tables, if it has one."""
    era = analysis.samples[sample].era if sample else None
    return None if era is None else EraOfTable(era, tuple(analysis.eras))


def _check_listed_once(inputs: list[Input], analysis: Analysis) -> None:
    """Samples may share a file only if they take different things from it."""
    seen: dict[object, Input] = {}
    for item in inputs:
        sample, table = analysis.samples.get(item.sample or ""), item.table
        era = sample.era if sample and ERA in analysis.words_behind(sample.select) else None
        use = sample and (
            sample.select,
            sample.weight or analysis.weight,
            sample.role == "data",
            sample.inverted,
            era,
        )
        place = (table.path and table.address, table.tree, item.kaggle_set, use)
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


def _with_empty_jobs(inputs: list[Input]) -> list[Input]:
    """A file without rows stands with the columns of one that has some, of its sample if possible."""
    filled = {item.sample: item.table for item in reversed(inputs) if item.table.rows != 0}
    result = []
    for item in inputs:
        table, like = item.table, filled.get(item.sample) or next(iter(filled.values()), None)
        if isinstance(table, NoTree):
            if table.doubt and not getattr(filled.get(item.sample), "tree", None):
                raise table.doubt
            logger.warning(
                "%s has no tree of events, so it counts as a job that selected none. If that job "
                "failed, remove its file.", table.name,
            )  # fmt: skip
        if table.rows == 0 and (like or table.tree):
            item = replace(item, table=EmptyTable(table, like or table))
        result.append(item)
    return result


def _open(spec: str, sample: str | None) -> list[Input]:
    if spec == FRAME:
        raise InputError(f"The sample {sample!r} was a data frame. Give its events as `data`.")
    pattern, suffix = split_suffix(spec)
    paths = [fetch_higgsml()] if pattern == "higgsml" else locate(pattern)
    if all(checked_format(path) == "ROOT" for path in paths):
        from sigsift.tables.root_table import root_tables

        return [Input(table, sample) for path in paths for table in root_tables(path, suffix)]
    if all(checked_format(path) == "HDF5" for path in paths):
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
