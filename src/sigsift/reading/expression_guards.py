"""Names and expressions that run, but that may not mean what their author does."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError, listed, suggest
from sigsift.expressions.compiler import AbsentColumnError
from sigsift.expressions.expression import Expression, Language
from sigsift.expressions.formula import Scope
from sigsift.expressions.operations import truth
from sigsift.expressions.particles import Particles
from sigsift.expressions.root_differences import SecondOpinion, has_range_in_form
from sigsift.expressions.scores import stored_parts
from sigsift.expressions.slips import slips
from sigsift.reading.blocks import BlockReader
from sigsift.reading.guards import TRUTH, suspicion
from sigsift.reading.source import Input, Source
from sigsift.tables.base import Table

_SEEN, _OF_SAMPLE, _SELECTED = range(3)  # the rows in which an expression's value matters


def check_names(source: Source) -> None:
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


def expression_warnings(source: Source, may_refuse: bool = True) -> list[str]:
    """Of a complete source, whose blind rows are marked."""
    return [
        *_default_warnings(source, may_refuse),
        *_root_warnings(source),
        *dict.fromkeys(_slips(source)),
        *_truth_warnings(source),
        *_process_warnings(source),
    ]


def _texts(analysis: Analysis, item: Input) -> dict[str, tuple[int, bool]]:
    """Each expression that is computed of an input: on which rows it matters, and if it is a cut."""
    sample = analysis.samples[item.sample] if item.sample else None
    fitted = stored_parts(analysis.fit)
    values = [*analysis.features, analysis.sculpt, *fitted.variable, *fitted.categories]
    if not (sample and sample.role == "data"):
        values.append((sample and sample.weight) or analysis.weight)
        for systematic in analysis.systematics.values():
            if not (sample and systematic.samples) or item.sample in systematic.samples:
                for side in systematic.sides.values():
                    values += [side.weight, side.factor, *side.columns.values()]
    found = dict.fromkeys(values, (_SELECTED, False))
    found |= dict.fromkeys([analysis.select, *analysis.regions.values()], (_OF_SAMPLE, True))
    found[sample.select if sample else None] = _SEEN, True
    texts = {text: use for text, use in found.items() if text}
    for text, (rows, _) in sorted(texts.items(), key=lambda pair: pair[1]):
        for definition in analysis.behind(text).define.values():
            texts.setdefault(definition.value, (rows, False))
    return texts


def _bound(language: Language, texts: list[str]) -> Iterator[Expression]:
    """Those that are numbers here. Reading refuses the others, where it needs them."""
    for text in texts:
        try:
            yield language.bind(text)
        except InputError:
            continue


def _root_warnings(source: Source) -> list[str]:
    """One for each expression to which ROOT gives another value, in events that aren't blind."""
    analysis = source.analysis
    counts = defaultdict[str, Counter[str]](Counter)
    opinions, ranges = dict[str, SecondOpinion](), dict[str, None]()
    for item in (item for item in source.inputs if not source.is_collisions(item)):
        bare = analysis.changed(features=[], id=[])
        reader, texts = BlockReader(item, bare, labelled=True, keyed=False), _texts(analysis, item)
        expressions = list(_bound(reader.language, list(texts)))
        ranges |= dict.fromkeys(own.text for own in expressions if has_range_in_form(own))
        doubtful = {own.text: other for own in expressions if (other := SecondOpinion(own))}
        for opinion in doubtful.values():
            reader.reading(opinion.expression)
        for scope, *masks in reader.selections() if doubtful else ():
            for text, opinion in doubtful.items():
                rows, is_cut = texts[text]
                for name, differs in opinion.differences(scope, is_cut).items():
                    counts[text][name] += int(np.sum(differs & masks[rows]))
        opinions |= doubtful
    return [
        *(_difference(opinions[text], +found) for text, found in counts.items() if +found),
        *(
            f"As in ROOT, a < x < b is no range inside the $ form of {text!r}: it compares the "
            "result of one test. Write a < x && x < b."
            for text in ranges
        ),
    ]


def _difference(opinion: SecondOpinion, counts: Counter[str]) -> str:
    text = opinion.expression.text
    where = " and ".join(f"in {count:,} events with {name}" for name, count in counts.items())
    advice = f"To keep this value, write {opinion.spelling!r}"
    if "TTreeFormula" in counts and opinion.expression.compiler.vocabulary.language > 1:
        advice += f", and for TTreeFormula's, {f'Sum$({text})'!r}"
    return f"ROOT would give {text!r} another value, {where}. {advice}."


def _slips(source: Source) -> Iterator[str]:
    analysis = source.analysis
    sides = (side for own in analysis.systematics.values() for side in own.sides.values())
    replacing = {text for side in sides for text in side.columns.values()}
    for item in source.inputs:
        for own in _bound(Language(item.table, analysis), list(_texts(analysis, item))):
            yield from slips(own.text, own.compiler, own.text in replacing)


def _default_warnings(source: Source, may_refuse: bool) -> list[str]:
    """Of columns that `alt` replaces in whole files. One that no file has is taken for a typo."""
    analysis, lacking = source.analysis, defaultdict[str, list[str]](list)
    in_features, tables = set[str](), [item.table for item in source.inputs]
    for item in source.inputs:
        for expression in _bound(Language(item.table, analysis), list(_texts(analysis, item))):
            for use in expression.uses("absent"):
                lacking[use.name].append(item.table.name)
                in_features.update([use.name] if expression.text in analysis.features else [])
    warnings = []
    for name, files in lacking.items():
        if not any(table.find(name) for table in tables):
            said = f"No file has the column {name!r}, so only its default is ever used."
            if may_refuse:
                raise InputError(f"{said} {suggest(name, tables[0].columns)}")
            warnings.append(said)
        elif name in in_features:
            warnings.append(
                f"A feature takes a default for {name!r} throughout {listed(dict.fromkeys(files), 3)}. "
                "The model may learn to tell those files by it."
            )
    return warnings


def _truth_warnings(source: Source) -> list[str]:
    """Of a `select` that collision data can't pass as the simulation does."""
    analysis, table = source.analysis, source.inputs[0].table
    words = sorted(filter(table.find, analysis.words_behind(analysis.select)))
    label = analysis.label and table.find(analysis.label)
    if found := [repr(w) for w in words if table.find(w) == label or suspicion(w) == TRUTH]:
        return [
            f"`select` reads {listed(found)}, which looks like generator truth, so predict may "
            "score no event of collision data. Put that condition in the samples' own `select`."
        ]
    return []


def _process_warnings(source: Source) -> list[str]:
    """Of rows whose process column names no sample, where that column divides a table."""
    analysis, warnings = source.analysis, []
    by_table = defaultdict[str, list[Input]](list)
    for item in source.inputs:
        by_table[item.table.name].append(item)
    for name, items in by_table.items():
        table, samples = items[0].table, [analysis.samples.get(i.sample or "") for i in items]
        selects = [sample.select for sample in samples if sample and sample.select]
        if len(items) < 2 or len(selects) < len(items):
            continue
        cuts = list(map(Language(table, analysis).bind, selects))
        tests = [cut.uses("text") for cut in cuts]
        for column in set.intersection(*({use.name for use in uses} for uses in tests)):
            named = {use.text for uses in tests for use in uses}
            if others := sorted(_untaken(table, column, cuts) - named):
                warnings.append(
                    f"{name} has rows whose {column!r} is {listed(map(repr, others))}, which no "
                    "sample names. Add a sample for each, unless they are to be left out."
                )
    return warnings


def _untaken(table: Table, column: str, cuts: list[Expression]) -> set[str]:
    """The texts in a column of which no row passes any of the cuts."""
    every, taken = set[str](), set[str]()
    wanted = {name: kind for cut in cuts for name, kind in cut.columns.items()}
    for chunk in table.filled_chunks(wanted):
        scope, texts = Scope(chunk.columns, chunk.size, chunk.start), chunk.columns[column]
        if wanted[column] != "text":
            texts = table.convert(texts, column, "text", chunk.start)
        every.update(map(str, np.unique(texts)))
        taken.update(str(text) for cut in cuts for text in np.unique(texts[truth(cut(scope))]))
    return every - taken
