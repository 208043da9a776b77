"""Names and expressions that run, but that may not mean what their author does."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sigsift.analysis.plan import sides_of
from sigsift.analysis.schema import Analysis
from sigsift.checks.faults import Fault, Finding
from sigsift.checks.features import TRUTH, suspicion
from sigsift.errors import InputError, listed, suggest
from sigsift.expressions.expression import Expression, Language
from sigsift.expressions.root_differences import SecondOpinion, has_range_in_form
from sigsift.expressions.scores import stored_parts
from sigsift.expressions.slips import slips
from sigsift.reading.blocks import Block, BlockReader
from sigsift.reading.normalisation import Counts
from sigsift.reading.pieces import Tally, Watcher
from sigsift.reading.source import Input, Source
from sigsift.reading.store import EventStore

_SEEN, _OF_SAMPLE, _SELECTED = range(3)  # the rows in which an expression's value matters


def expression_warnings(source: Source) -> list[Finding]:
    """Return what looks wrong in the expressions themselves. This reads no event."""
    kinds = {item.layout: item for item in source.inputs}
    bound = {
        layout: list(_bound(Language(item.table, source.analysis), _texts(source.analysis, item)))
        for layout, item in kinds.items()
    }
    expressions = [expression for of_kind in bound.values() for expression in of_kind]
    return [
        *_default_warnings(source, bound),
        *dict.fromkeys(_range_warnings(expressions)),
        *dict.fromkeys(_slips(source.analysis, expressions)),
        *_truth_warnings(source),
    ]


def value_warnings(store: EventStore) -> list[str]:
    """Return what the `WATCHERS` of a store have found in the events."""
    return [
        *_root_warnings(store.counts[_root_differences]),
        *_process_warnings(store.counts[_untaken_processes]),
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


def _bound(language: Language, texts: Iterable[str]) -> Iterator[Expression]:
    """Those that are numbers here. Reading refuses the others, where it needs them."""
    for text in texts:
        try:
            yield language.bind(text)
        except InputError:
            continue


class _Difference(NamedTuple):
    """An expression to which one of ROOT's readers gives another value, and what to write instead."""

    text: str
    advice: str
    reader: str


def _root_differences(readers: Sequence[BlockReader]) -> Tally | None:
    """Count the simulated rows in which ROOT gives an expression another value, but no blind one."""
    doubtful = []
    for number, reader in enumerate(readers):
        texts = {} if reader.is_collisions else _texts(reader.plan.analysis, reader.item)
        for expression in _bound(reader.binder.language, texts):
            if opinion := SecondOpinion(expression):
                reader.binder.reading(expression)
                doubtful.append((number, opinion, *texts[expression.text]))

    def tally(blocks: Sequence[Block]) -> Counts:
        counts = Counter[Hashable]()
        for number, opinion, rows, is_cut in doubtful:
            block = blocks[number]
            is_seen = block.is_in_set & ~block.is_blind
            mask = (is_seen, is_seen & block.is_in_sample, block.regions[:, 0])[rows]
            for name, differs in opinion.differences(block.scope.replacing({}), is_cut).items():
                text, advice = opinion.expression.text, _advice(opinion, name)
                counts[_Difference(text, advice, name)] += int(np.sum(differs & mask))
        return counts

    return tally if doubtful else None


def _advice(opinion: SecondOpinion, reader: str) -> str:
    text, advice = opinion.expression.text, f"To keep this value, write {opinion.spelling!r}"
    if reader == "TTreeFormula" and opinion.expression.compiler.vocabulary.language > 1:
        return f"{advice}, and for TTreeFormula's, {f'Sum$({text})'!r}"
    return advice


def _root_warnings(counts: Counter[Any]) -> Iterator[str]:
    by_text = defaultdict[str, list[_Difference]](list)
    for difference in +counts:
        by_text[difference.text].append(difference)
    for text, differences in by_text.items():
        where = " and ".join(
            f"in {counts[difference]:,} events with {difference.reader}"
            for difference in differences
        )
        advice = max((difference.advice for difference in differences), key=len)
        yield f"ROOT would give {text!r} another value, {where}. {advice}."


def _range_warnings(expressions: Iterable[Expression]) -> Iterator[str]:
    for expression in filter(has_range_in_form, expressions):
        yield (
            f"As in ROOT, a < x < b is no range inside the $ form of {expression.text!r}: it "
            "compares the result of one test. Write a < x && x < b."
        )


def _slips(analysis: Analysis, expressions: Iterable[Expression]) -> Iterator[str]:
    replacing = {text for side in sides_of(analysis) for text in side.variation.columns.values()}
    for expression in expressions:
        yield from slips(expression.text, expression.compiler, expression.text in replacing)


def _default_warnings(source: Source, bound: Mapping[Any, list[Expression]]) -> list[Finding]:
    """Of columns that `alt` replaces in whole files. One that no file has is taken for a typo."""
    analysis, lacking = source.analysis, defaultdict[str, list[str]](list)
    in_features, tables = set[str](), [item.table for item in source.inputs]
    for item in source.inputs:
        for expression in bound[item.layout]:
            for use in expression.uses("absent"):
                lacking[use.name].append(item.table.name)
                in_features.update([use.name] if expression.text in analysis.features else [])
    warnings: list[Finding] = []
    for name, files in lacking.items():
        if not any(table.find(name) for table in tables):
            said = f"No file has the column {name!r}, so only its default is ever used."
            warnings.append(Fault("absent_column", f"{said} {suggest(name, tables[0].columns)}"))
        elif name in in_features:
            warnings.append(
                f"A feature takes a default for {name!r} throughout {listed(dict.fromkeys(files), 3)}. "
                "The model may learn to tell those files by it."
            )
    return warnings


def _truth_warnings(source: Source) -> list[Finding]:
    """Of a `select` that collision data can't pass as the simulation does."""
    analysis, table = source.analysis, source.inputs[0].table
    words = sorted(filter(table.find, analysis.words_behind(analysis.select)))
    label = analysis.label and table.find(analysis.label)
    if found := [repr(w) for w in words if table.find(w) == label or suspicion(w) == TRUTH]:
        text = (
            f"`select` reads {listed(found)}, which looks like generator truth, so predict may "
            "score no event of collision data. Put that condition in the samples' own `select`."
        )
        return [Fault("truth_in_select", text)]
    return []


class _Process(NamedTuple):
    """A text in the column that divides a table among samples, and whether a sample takes its rows."""

    table: str
    column: str
    text: str
    is_taken: bool


def _untaken_processes(readers: Sequence[BlockReader]) -> Tally | None:
    """Note the texts of a process column that no sample's `select` names."""
    analysis, table = readers[0].plan.analysis, readers[0].item.table
    samples = [analysis.samples.get(reader.item.sample or "") for reader in readers]
    selects = [sample.select for sample in samples if sample and sample.select]
    if len(readers) < 2 or len(selects) < len(readers):
        return None
    tests = [readers[0].binder.language.bind(select).uses("text") for select in selects]
    columns = sorted(set.intersection(*({use.name for use in uses} for uses in tests)))
    named = {use.text for uses in tests for use in uses}

    def tally(blocks: Sequence[Block]) -> Counts:
        scope, found = blocks[0].scope, dict[Hashable, float]()
        is_taken = np.logical_or.reduce([block.is_in_sample for block in blocks])
        for column in columns:
            texts = scope.columns[column]
            if texts.dtype.kind != "U":
                texts = table.convert(texts, column, "text", scope.start)
            for state in (False, True):
                others = set(map(str, np.unique(texts[is_taken == state]))) - named
                found |= {_Process(table.name, column, text, state): 1 for text in others}
        return found

    return tally


def _process_warnings(processes: Counter[Any]) -> Iterator[str]:
    untaken = defaultdict[tuple[str, str], list[str]](list)
    for process in sorted(processes):
        if process._replace(is_taken=True) not in processes:
            untaken[process.table, process.column].append(repr(process.text))
    for (table, column), texts in untaken.items():
        yield (
            f"{table} has rows whose {column!r} is {listed(texts)}, which no sample names. Add a "
            "sample for each, unless they are to be left out."
        )


WATCHERS: tuple[Watcher, ...] = (_root_differences, _untaken_processes)
