"""From an expression's text to a tree.

Operators between two brackets stay a flat `Run`, because ROOT, C++ and NumPy disagree on which of
them binds first. Each reader splits a run by its own levels.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

from sigsift.analysis.limits import MAX_EXPRESSION_DEPTH

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
TOO_DEEP = f"is nested past the limit of {MAX_EXPRESSION_DEPTH} levels"
_BINARY = {*COMPARISONS, "||", "&&", "or", "and", "|", "&", "<<", ">>", "//", "**", *"+-*/%^"}
_PREFIXES = ("+", "-", "!", "~", "not")
_METHODS = ("size", "at", "empty")
_CASTS = {
    "int": r"(unsigned |long )*(int|long|short|unsigned)|U?(Int|Long|Long64|Short)_t|size_t",
    "float": "float|double|Float_t|Double_t",
    "bool": "bool|Bool_t",
}
_TYPE = "|".join(_CASTS.values())
_TOKEN = re.compile(
    rf"""\s*(?:
    (?P<cast>\(\s*(?:{_TYPE.replace(" ", "[ ]")})\s*\)(?=\s*[\w(`!@.])(?!\s*(?:and|or)\b)
        |static_cast<(?:{_TYPE.replace(" ", "[ ]")})>)
    |(?P<number>0[xX][\da-fA-F_]+|0[bBoO][\d_]+|(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)[fFuUlL]*
    |(?P<operator>&&|\|\||\*\*|//|<<|>>|[<>=!]=|(?:and|or|not)\b(?![.$])|[-+*/%^<>!~&|?:,.=()\[\]])
    |@?(?P<name>(?:\w+::)*[^\W\d][\w.]*\$?)
    |`(?P<quoted>[^`]*)`
    |(?P<text>"[^"]*"|'[^']*')
    )""",
    re.VERBOSE,
)


class ExpressionError(ValueError):
    """What is wrong with an expression, as the rest of a sentence about it."""


@dataclass(frozen=True)
class Number:
    value: int | float


@dataclass(frozen=True)
class Text:
    value: str


@dataclass(frozen=True)
class Name:
    text: str


@dataclass(frozen=True)
class Call:
    """`x.size()` has the name `.size`, and `x` as its first argument."""

    name: str
    arguments: tuple["Node", ...]
    keywords: tuple[tuple[str, "Run"], ...] = ()


@dataclass(frozen=True)
class Index:
    base: "Node"
    index: "Node"


@dataclass(frozen=True)
class Slice:
    base: "Node"
    start: "Node"
    stop: "Node"


@dataclass(frozen=True)
class Member:
    base: "Node"
    name: str


@dataclass(frozen=True)
class Choice:
    condition: "Node"
    yes: "Node"
    no: "Node"


@dataclass(frozen=True)
class Prefix:
    """A sign, a negation, or a cast: `int`, `float` or `bool`."""

    operator: str
    operand: "Run"


@dataclass(frozen=True)
class Chain:
    """Operators of one level, to be applied from the left."""

    operands: tuple["Run", ...]
    operators: tuple[str, ...]


class Level(NamedTuple):
    """Operators that bind equally, and how they group."""

    side: Literal["left", "right", "prefix"]
    operators: Sequence[str]


@dataclass(frozen=True)
class Term:
    """An operand with its prefixes. `starts` has the place of each, and then the operand's."""

    prefixes: tuple[str, ...]
    operand: "Node"
    starts: tuple[int, ...]
    end: int


@dataclass(frozen=True)
class Run:
    """Terms with an operator between each two."""

    terms: tuple[Term, ...]
    operators: tuple[str, ...]
    source: str

    @property
    def text(self) -> str:
        """As it was typed."""
        return self.source[self.terms[0].starts[0] : self.terms[-1].end]

    def split(self, levels: Sequence[Level]) -> "Node":
        """Split the run at the first of the `levels`, loosest first, that occurs.

        Brackets around it all go.
        """
        first = self.terms[0]
        for side, operators in levels:
            places = [n for n, operator in enumerate(self.operators) if operator in operators]
            if side == "prefix" and first.prefixes and first.prefixes[0] in operators:
                rest = replace(first, prefixes=first.prefixes[1:], starts=first.starts[1:])
                return Prefix(first.prefixes[0], replace(self, terms=(rest, *self.terms[1:])))
            if side != "prefix" and places:
                return self._chain(places if side == "left" else places[:1])
        if self.operators or first.prefixes:
            raise ExpressionError(f"has an operator that doesn't fit in {self.text!r}")
        return first.operand.split(levels) if isinstance(first.operand, Run) else first.operand

    def _chain(self, places: list[int]) -> Chain:
        bounds = zip([0, *(n + 1 for n in places)], [*places, len(self.operators)], strict=True)
        parts = (Run(self.terms[a : b + 1], self.operators[a:b], self.source) for a, b in bounds)
        return Chain(tuple(parts), tuple(self.operators[n] for n in places))

    def unbracketed(self) -> "Run":
        """Return what stands inside any brackets around it all."""
        first = self.terms[0]
        is_group = not (self.operators or first.prefixes) and isinstance(first.operand, Run)
        return first.operand.unbracketed() if is_group else self  # type: ignore[union-attr]


Node: TypeAlias = (
    Number | Text | Name | Call | Index | Slice | Member | Choice | Prefix | Chain | Run
)

CASTS = tuple(_CASTS)
LEVELS = (  # Python's
    Level("left", ("||", "or")), Level("left", ("&&", "and")), Level("prefix", ("not",)),
    Level("left", COMPARISONS), Level("left", ("|",)), Level("left", ("&",)),
    Level("left", ("<<", ">>")), Level("left", ("+", "-")), Level("left", ("*", "/", "//", "%")),
    Level("prefix", ("+", "-", "!", "~", *CASTS)), Level("right", ("**", "^")),
)  # fmt: skip


def parse(text: str) -> Run:
    """Raises a SyntaxError where the text is no expression."""
    parser = _Parser(text)
    run = parser.expression(0)
    parser.expect("")
    return run


def bare(node: Node) -> Node:
    """Return the node, or the loosest operation of a run."""
    return node.split(LEVELS) if isinstance(node, Run) else node


def children(node: Node) -> Sequence[Node]:
    """Return the operands of a `bare` node."""
    match node:
        case Call():
            return node.arguments
        case Chain():
            return node.operands
    return [value for value in vars(node).values() if isinstance(value, Node)]


def walk(node: Node) -> Iterator[Node]:
    """Yield every `bare` node, innermost first."""
    for child in children(node := bare(node)):
        yield from walk(child)
    yield node


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def _tokens(text: str) -> Iterator[_Token]:
    place, end = 0, len(text.rstrip())
    while place < end:
        if not (match := _TOKEN.match(text, place)):
            raise SyntaxError(text[place:])
        kind = match.lastgroup or ""
        yield _Token(kind, match[kind], match.end() - len(match[0].lstrip()), place := match.end())
    yield from [_Token("operator", "", end, end)] * 2


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._tokens, self._at = text, list(_tokens(text)), 0

    def _take(self) -> _Token:
        self._at += 1
        return self._tokens[self._at - 1]

    def _sees(self, *operators: str, ahead: int = 0) -> bool:
        token = self._tokens[self._at + ahead]
        return token.kind == "operator" and token.text in operators

    def _skip(self, operator: str) -> bool:
        return self._sees(operator) and bool(self._take())

    def expect(self, operator: str) -> None:
        if not self._skip(operator):
            raise SyntaxError(operator)

    def expression(self, depth: int) -> Run:
        terms, operators = [self._term(depth)], []
        while self._sees(*_BINARY):
            operators.append(self._take().text)
            terms.append(self._term(depth))
        run = Run(tuple(terms), tuple(operators), self._text)
        if not self._skip("?"):
            return run
        yes = self.expression(depth + 1)
        self.expect(":")
        no = self.expression(depth + 1)
        choice = Term((), Choice(run, yes, no), terms[0].starts[:1], no.terms[-1].end)
        return Run((choice,), (), self._text)

    def _term(self, depth: int) -> Term:
        prefixes, starts = [], [self._tokens[self._at].start]
        while self._sees(*_PREFIXES) or self._tokens[self._at].kind == "cast":
            token = self._take()
            prefixes.append(_cast(token.text) if token.kind == "cast" else token.text)
            starts.append(self._tokens[self._at].start)
        if (depth := depth + len(prefixes)) > MAX_EXPRESSION_DEPTH:
            raise ExpressionError(TOO_DEEP)
        operand = self._operand(depth + 1)
        while self._sees("[", "."):
            is_index = self._take().text == "["
            operand = (self._indexed if is_index else self._member)(operand, depth + 1)
        return Term(tuple(prefixes), operand, tuple(starts), self._tokens[self._at - 1].end)

    def _operand(self, depth: int) -> Node:
        if self._skip("("):
            inner = self.expression(depth)
            self.expect(")")
            return inner
        kind, text, _, _ = self._take()
        if kind == "number":
            return Number(_number(text))
        if kind == "text":
            return Text(text[1:-1])
        if kind not in ("name", "quoted"):
            raise SyntaxError(text)
        if not self._sees("("):
            return Name(text)
        stem, _, method = text.rpartition(".")
        if stem and method in _METHODS:
            return self._call(f".{method}", [Name(stem)], depth)
        return self._call(text, [], depth)

    def _member(self, base: Node, depth: int) -> Node:
        kind, text, _, _ = self._take()
        if kind != "name":
            raise SyntaxError(text)
        return self._call(f".{text}", [base], depth) if self._sees("(") else Member(base, text)

    def _call(self, name: str, arguments: list[Node], depth: int) -> Call:
        keywords = []
        self.expect("(")
        while not self._skip(")"):
            if self._sees("=", ahead=1):
                key, _ = self._take(), self._take()
                keywords.append((key.text, self.expression(depth)))
            else:
                arguments.append(self.expression(depth))
            if not self._sees(")"):
                self.expect(",")
        return Call(name, tuple(arguments), tuple(keywords))

    def _indexed(self, base: Node, depth: int) -> Node:
        if self._skip("]"):  # TTreeFormula's name for the whole list
            if self._sees("["):
                raise ExpressionError("has an index after []. Give both indices, as in x[0][1]")
            return base
        if self._sees(":") and self._sees(",", ahead=1):  # NumPy's axis of the events
            self._at += 2
        start = Number(0) if self._sees(":") else self.expression(depth)
        node: Node = Index(base, start)
        if self._skip(":"):
            node = Slice(base, start, Number(2**31) if self._sees("]") else self.expression(depth))
        self.expect("]")
        return node


def _cast(token: str) -> str:
    kind = token.removeprefix("static_cast").strip("()<> \t\n")
    return next(name for name, pattern in _CASTS.items() if re.fullmatch(pattern, kind))


def _number(text: str) -> int | float:
    try:
        is_whole = text[:2].lower() in ("0x", "0b", "0o") or text.replace("_", "").isdigit()
        value = int(text, 0) if is_whole else float(text)
    except ValueError:  # such as 010, which is 8 in C++ and 10 in TTreeFormula
        raise SyntaxError(text) from None
    if value >= 1e300:
        raise SyntaxError(text)
    return value if value < 2**63 else float(value)
