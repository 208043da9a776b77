"""Sets of weights, such as a generator's scale choices or PDF members, as one variation each."""

import re
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing

import numpy as np

from sigsift.analysis.samples import Sample, WeightSum
from sigsift.analysis.schema import Analysis
from sigsift.analysis.systematics import Systematic, Variation
from sigsift.errors import InputError, listed
from sigsift.expressions import operations as ops
from sigsift.expressions.expression import Expression, Language
from sigsift.expressions.formula import Scope
from sigsift.reading.normalisation import check_is_no_skim, sum_of_weights
from sigsift.tables.base import Table
from sigsift.tables.formats import open_table

Tables = Mapping[str | None, Sequence[Table]]  # by sample; None stands for labelled files

# NanoAOD stores these sums as shares of genEventSumw.
_RELATIVE_SUM = re.compile(r"\bLHE(Scale|Pdf)Sumw\b|\bPSSumw\b")
_MOST_RENORMALISATION = 10


def with_members(
    name: str, stated: Systematic, tables: Tables, analysis: Analysis
) -> dict[str, Systematic]:
    """Return a set with its members listed. Each member of a `hessian` is a systematic NAME_N."""
    kind = stated.kind_of_set or ""
    factors = _factors(name, getattr(stated, kind), tables, analysis)
    if len(factors) < (2 if kind == "replicas" else 1):
        raise InputError(f"The {kind} of {name!r} has too few members: {len(factors)}.")
    scales = {}
    if stated.sum_of_weights:
        scales = {
            sample or "": _scales(name, stated.sum_of_weights, factors, sample, table, analysis)
            for sample, table in tables.items()
        }
    members = [
        Variation(
            factor=factor, scales={key: by_member[number] for key, by_member in scales.items()}
        )
        for number, factor in enumerate(factors)
    ]
    if kind != "hessian":
        return {name: stated.changed(members=members)}
    return {
        f"{name}_{number}": stated.changed(
            up=member,
            hessian=None,
            sum_of_weights=None,
            label=stated.label and f"{stated.label} {number}",
            stated_as=stated.stated_as or name,
        )
        for number, member in enumerate(members)
    }


def _factors(name: str, stated: str | list[str], tables: Tables, analysis: Analysis) -> list[str]:
    """Return an expression for each member."""
    if isinstance(stated, list):
        return stated
    counts = {}
    for its_tables in tables.values():
        table = next((table for table in its_tables if table.rows != 0), its_tables[0])
        if (count := _first_count(name, stated, table, analysis)) is not None:
            counts[table.name] = count
    if len(set(counts.values())) != 1:
        found = listed(f"{count} in {table}" for table, count in counts.items())
        raise InputError(
            f"The set {name!r} needs as many members in every sample, but {stated!r} has "
            f"{found or 'no events'}. Give each kind of sample a systematic of its own."
        )
    [count] = set(counts.values())
    factors = [f"({stated})[{number}]" for number in range(count)]
    # An event with another number of members then has an undefined weight, and is refused.
    return [f"where(len({stated}) == {count}, {first}, nan)" for first in factors[:1]] + factors[1:]


def _first_count(name: str, text: str, table: Table, analysis: Analysis) -> int | None:
    """Return the length of the list in a table's first event, or None if it has no event."""
    expression = Language(table, analysis).bind(text)
    with closing(_scopes(table, [expression])) as scopes:
        if (scope := next(scopes, None)) is None:
            return None
    values = expression.whole(scope)
    if not ops.is_jagged(values):
        raise InputError(
            f"The set {name!r} needs a list in each event, or a list of expressions, but {text!r} "
            "is one number."
        )
    return len(values[0])


def _scopes(table: Table, expressions: Sequence[Expression]) -> Generator[Scope, None, None]:
    wanted = {
        column: kind for expression in expressions for column, kind in expression.columns.items()
    }
    for chunk in table.filled_chunks(wanted or table.any_column()) if table.rows != 0 else ():
        if chunk.size:
            yield Scope(chunk.columns, chunk.size, chunk.start)


def _scales(
    name: str,
    source: WeightSum,
    factors: list[str],
    sample_name: str | None,
    tables: Sequence[Table],
    analysis: Analysis,
) -> list[float]:
    """Return for each member the factor that gives it one sample's nominal sum of weights."""
    if sample_name is None:
        raise InputError(f"The sum_of_weights of {name!r} needs a [samples.NAME] for each process.")
    sample = analysis.samples[sample_name]
    if source.events is not None:
        nominal, *varied = _sums_over_events(source, factors, sample, tables, analysis)
    elif sample.sum_of_weights is None:
        raise InputError(
            f"The sum_of_weights of {name!r} is set against that of {sample_name!r}, which has "
            'none. Give that sample a cross_section, or sum over "events".'
        )
    else:
        nominal = sum_of_weights(sample_name, sample, analysis, list(tables), {})
        varied = _stored_sums(name, source.branch or "", len(factors), tables)
    with np.errstate(divide="ignore", invalid="ignore"):
        scales = nominal / np.array(varied)
    if not (np.abs(np.log(scales.clip(1e-300))) < np.log(_MOST_RENORMALISATION)).all():
        raise InputError(
            f"The sums of weights of {name!r} for {sample_name!r} are {listed(f'{v:.4g}' for v in varied)}, "
            f"far from the nominal {nominal:.4g}. They must be whole sums, and no shares of it."
        )
    return scales.tolist()


def _sums_over_events(
    source: WeightSum,
    factors: list[str],
    sample: Sample,
    tables: Sequence[Table],
    analysis: Analysis,
) -> list[float]:
    """Return the nominal sum of weights before any selection, and then each member's."""
    like = sample.sum_of_weights
    if source.events is True and isinstance(like, WeightSum) and like.events is not None:
        source = like
    text = (sample.weight or analysis.weight or "1") if source.events is True else source.events
    sums = np.zeros(1 + len(factors))
    for table in tables:
        check_is_no_skim(table)
        language = Language(table, analysis)
        weight, *members = (language.bind(written) for written in (text or "1", "1", *factors))
        select = language.bind_selection(source.select or "1")
        for scope in _scopes(table, [weight, select, *members]):
            rows = ops.truth(select(scope))
            weights = weight(scope)[rows].astype(float)
            sums += [weights @ member(scope)[rows] for member in members]
    return sums.tolist()


def _stored_sums(name: str, branch: str, count: int, tables: Sequence[Table]) -> list[float]:
    tree, _, text = branch.partition(":")
    if _RELATIVE_SUM.search(text) and "genEventSumw" not in text:
        text = f"({text}) * genEventSumw"
    sums = np.zeros(count)
    for path in dict.fromkeys(table.path for table in tables if table.path):
        table = open_table(path, tree)
        expression = Language(table).bind(text)
        for scope in _scopes(table, [expression]):
            values = expression.whole(scope)
            if not ops.is_jagged(values) or (ops.reduced("num", values) != count).any():
                raise InputError(
                    f"{table.name}: {text!r} must list a sum for each of the {count} members of "
                    f"{name!r}. Slice it as you slice the weights."
                )
            sums += np.array(values.tolist()).sum(axis=0)
    return sums.tolist()
