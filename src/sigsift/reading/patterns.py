"""Systematics that stand for every branch or tree whose name fits a pattern.

`{source}` in a systematic's name takes each value that the files' names give. A `*` in a replaced
column stands for the same text in its twin.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sigsift.analysis.schema import Analysis
from sigsift.analysis.systematics import PLACEHOLDER, SETS, Systematic, Variation
from sigsift.errors import InputError, listed
from sigsift.tables.base import Table

logger = logging.getLogger(__name__)

Values = tuple[tuple[str, str], ...]  # of each placeholder, in the order of the systematic's name

_WORD_WITH_PLACEHOLDER = re.compile(r"[\w.]*(?:\{\w+\}[\w.]*)+")


def is_pattern(name: str, systematic: Systematic) -> bool:
    """Tell whether a systematic has a placeholder of its name in its texts, or a `*` in a column."""
    sides = [side for side in (systematic.up, systematic.down) if side]
    texts = systematic.model_dump_json(include={"up", "down", *SETS})
    has_placeholder = any(f"{{{key}}}" in texts for key in PLACEHOLDER.findall(name))
    return has_placeholder or any("*" in column for side in sides for column in side.columns)


def matches_of(
    name: str, stated: Systematic, tables: Mapping[str | None, Sequence[Table]], analysis: Analysis
) -> dict[str, Systematic]:
    """Return a systematic for each match, which varies the samples whose `tables` have it.

    A match that has only one side is mirrored. One that replaces no column in use is left out.
    """
    if stated.kind_of_set:
        raise InputError(f"The set of weights {name!r} can't be a pattern. Name its branch.")
    matcher = _Matcher(tuple(dict.fromkeys(PLACEHOLDER.findall(name))), analysis)
    by_side = {side: matcher.matches(pattern, tables) for side, pattern in stated.sides.items()}
    for side in (side for side, matches in by_side.items() if not matches):
        example = next((of_sample[0].name for of_sample in tables.values()), "any sample")
        raise InputError(
            f"The pattern of the systematic {name!r} matches nothing in {example} or the other "
            f"files of its samples. Its {side} looks for {listed(_sought(stated.sides[side]))}."
        )
    found, unused = {}, []
    for values in sorted({values for matches in by_side.values() for values in matches}):
        matched = {side: matches[values] for side, matches in by_side.items() if values in matches}
        sides = {side: matcher.variation(match, values) for side, match in matched.items()}
        if not any(side.varies_events or side.histograms for side in sides.values()):
            unused.append(_filled(name, values))
            continue
        varied = _samples_of(_filled(name, values), matched)
        samples = [sample for sample in tables if sample and sample in varied]
        found[_filled(name, values)] = stated.changed(
            up=sides.get("up"),
            down=sides.get("down"),
            samples=stated.samples if len(samples) in (0, len(tables)) else samples,
            label=stated.label and _filled(stated.label, values),
            category=stated.category and _filled(stated.category, values),
            stated_as=name,
        )
    if not found:
        raise InputError(
            f"The pattern of the systematic {name!r} matches only columns that the analysis doesn't "
            "use. Use the nominal ones in its expressions, or remove the systematic."
        )
    if unused:
        logger.info("These matches of %r vary no column in use: %s.", name, listed(unused, 40))
    return found


@dataclass
class _Match:
    """What the files have of one side, at one value of each placeholder."""

    stated: Variation
    twins: dict[str, str]  # by the column that each replaces
    samples: set[str | None]


def _samples_of(systematic: str, matched: Mapping[str, _Match]) -> set[str | None]:
    """Return the samples that have a match. Refuse one that lacks a side which others have."""
    varied = set.union(*(match.samples for match in matched.values()))
    for side, match in matched.items():
        if lacking := sorted(map(str, varied - match.samples)):
            raise InputError(
                f"The files of {listed(lacking)} lack the {side} of {systematic!r}, but have its "
                "other side. Give those samples a systematic of their own, with that one side."
            )
    return varied


class _Matcher:
    """Finds the values that a systematic's placeholders take."""

    def __init__(self, placeholders: tuple[str, ...], analysis: Analysis) -> None:
        self._placeholders, self._missing = placeholders, analysis.missing
        self._words = {word.casefold() for word in analysis.words_behind(*analysis.nominal_texts)}

    def matches(
        self, side: Variation, tables: Mapping[str | None, Sequence[Table]]
    ) -> dict[Values, _Match]:
        """Return what each value of the placeholders finds in any of the tables."""
        found: dict[Values, _Match] = {}
        for sample, its_tables in tables.items():
            for table in {
                tuple(table.columns): table for table in its_tables if table.rows != 0
            }.values():
                for values, twins in self._in_table(side, table).items():
                    match = found.setdefault(values, _Match(side, {}, set()))
                    match.twins |= twins
                    match.samples.add(sample)
        return found

    def variation(self, match: _Match, values: Values) -> Variation:
        """Return the side with its placeholders filled in, and its twins of columns in use."""
        side = match.stated
        columns = {c: _filled(text, values) for c, text in side.columns.items() if "*" not in c}
        for column, twin in match.twins.items():
            if self._is_in_use(column):
                columns.setdefault(column, self._as_stored(twin))
        keys = ("weight", "factor", "tree", "histograms")
        texts = {
            key: text and _filled(text, values) for key in keys if (text := getattr(side, key))
        }
        return side.with_files(lambda spec: _filled(spec, values)).changed(columns=columns, **texts)

    def _is_in_use(self, column: str) -> bool:
        column = column.casefold()
        return column in self._words or self._words.issuperset(re.findall(r"\w+", column))

    def _as_stored(self, twin: str) -> str:
        """An undefined result of a shift would keep the nominal value, but a twin's must stay."""
        twin = twin if twin.isidentifier() else f"`{twin}`"
        missing = self._missing
        return twin if missing is None else f"where({twin} == {missing!r}, {missing!r}, {twin})"

    def _in_table(self, side: Variation, table: Table) -> dict[Values, dict[str, str]]:
        found: dict[Values, dict[str, str]] = {}
        for pattern, twin_pattern in side.columns.items():
            if "*" in pattern:
                for values, column, twin in self._twins(pattern, twin_pattern, table.columns):
                    found.setdefault(values, {})[column] = twin
        for word in _words_with_placeholders(side):
            for values in self._values(word, table.columns):
                found.setdefault(values, {})
        if side.tree and not side.files and table.tree and table.path:
            from sigsift.tables.root_files import opened, trees_in

            with opened(table.path) as file:
                trees = [tree for tree in trees_in(file) if tree != table.address[1]]
            for values in self._values(side.tree, trees):
                found.setdefault(values, {})
        return found

    def _values(self, pattern: str, names: Iterable[str]) -> Iterator[Values]:
        if all(f"{{{key}}}" in pattern for key in self._placeholders) and self._placeholders:
            expression = self._compiled(pattern)
            yield from (self._of(found) for name in names if (found := expression.fullmatch(name)))

    def _twins(
        self, pattern: str, twin_pattern: str, columns: Sequence[str]
    ) -> Iterator[tuple[Values, str, str]]:
        """Yield each twin with its column. Of several columns that fit, it is the longest's."""
        if pattern.count("*") != 1 or twin_pattern.count("*") != 1:
            raise InputError(
                f"The columns {pattern!r} = {twin_pattern!r} need one * on each side, which stands "
                "for the same text. For arithmetic, name each column."
            )
        start, _, end = pattern.partition("*")
        stems = {
            column[len(start) : len(column) - len(end)]: column
            for column in columns
            if column.startswith(start) and column.endswith(end)
        }
        if not stems or not all(f"{{{key}}}" in twin_pattern for key in self._placeholders):
            return
        any_stem = "|".join(map(re.escape, sorted(stems, key=len, reverse=True)))
        expression = self._compiled(twin_pattern, star=f"(?P<_stem>{any_stem})")
        for name in columns:
            if (found := expression.fullmatch(name)) and stems[found["_stem"]] != name:
                yield self._of(found), stems[found["_stem"]], name

    def _compiled(self, pattern: str, star: str = r"\*") -> re.Pattern[str]:
        expression = re.escape(pattern).replace(r"\*", star)
        for number, key in enumerate(self._placeholders):
            first, _, rest = expression.partition(escaped := re.escape(f"{{{key}}}"))
            expression = f"{first}(?P<_{number}>.+){rest.replace(escaped, f'(?P=_{number})')}"
        return re.compile(expression)

    def _of(self, found: re.Match[str]) -> Values:
        return tuple((key, found[f"_{number}"]) for number, key in enumerate(self._placeholders))


def _words_with_placeholders(side: Variation) -> list[str]:
    texts = [side.weight, side.factor, *(t for c, t in side.columns.items() if "*" not in c)]
    return [word for text in texts for word in _WORD_WITH_PLACEHOLDER.findall(text or "")]


def _sought(side: Variation) -> list[str]:
    twins = [f"{twin} beside {column}" for column, twin in side.columns.items() if "*" in column]
    trees = [f"the tree {side.tree}"] if side.tree else []
    return [*twins, *_words_with_placeholders(side), *trees] or ["a branch's name"]


def _filled(text: str, values: Values) -> str:
    for key, value in values:
        text = text.replace(f"{{{key}}}", value)
    return text
