"""Expressions that are valid, but seldom what their author means."""

from collections.abc import Iterator

from sigsift.expressions import functions, syntax
from sigsift.expressions.compiler import Compiler
from sigsift.expressions.syntax import Call, Chain, Choice, Index, Member, Name, Node, Prefix

_FILE = "the file"
_TESTS = (*syntax.COMPARISONS, "&&", "||", "and", "or", "!")
_REDUCING = (*functions.REDUCTIONS, *functions.COUNTS, ".empty")


def slips(text: str, compiler: Compiler, replaces_column: bool = False) -> Iterator[str]:
    """Warn of each part of an expression that seldom means what it seems to.

    With `replaces_column`, the value stands among the file's own lists.
    """
    root, orders_of = compiler.parse(text), _Orders(compiler)
    mixes = [orders_of(root) | {_FILE}] if replaces_column else []
    for node in syntax.walk(root):
        match node:
            case Call(name, (argument,)) if _is_count(name) and _is_test(argument):
                yield (
                    f"In {text!r}, {name.lstrip('.')} gives the length of the list, whichever "
                    "items pass. To count those that do, write sum(...)."
                )
            case Index(base, index):
                mixes.append(orders_of(base) | orders_of(index, is_index=True))
            case _:
                mixes.append(orders_of(node))
    if mixed := next((orders for orders in mixes if len(orders) > 1), None):
        yield (
            f"{text!r} pairs the items of {' and '.join(sorted(mixed))} by their place, but a collection "
            "has its own selection and order. Make the column one of the collection's `fields`."
        )


def _is_count(name: str) -> bool:
    return functions.plain_name(name) in functions.COUNTS and not name.endswith("$")


def _is_test(node: Node) -> bool:
    match syntax.bare(node):
        case Chain(_, (operator, *_)) | Prefix(operator) if operator in _TESTS:
            return True
        case Chain(operands, ("&" | "|", *_)):
            return all(map(_is_test, operands))
    return False


class _Orders:
    """Looks into each definition once, however often others use it."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._of_definitions: dict[tuple[str, bool], set[str]] = {}

    def __call__(self, node: Node, is_index: bool = False) -> set[str]:
        """Whose order a list's items are in, or those that an index counts: collections', the file's."""
        compiler, words, node = self._compiler, self._compiler.vocabulary, syntax.bare(node)
        match node:
            case Name(text) if compiler.is_column(node):
                return {_FILE} if compiler.table.depth(compiler.table.need(text)) else set()
            case Name(text) if (head := text.partition(".")[0]) in words.define:
                if (head, is_index) not in self._of_definitions:
                    definition = compiler.parse(words.define[head].value)
                    self._of_definitions[head, is_index] = self(definition, is_index)
                return self._of_definitions[head, is_index]
            case Name(text):
                return {text.partition(".")[0]} & words.collections.keys()
            case Call(name, arguments):
                plain = functions.plain_name(name)
                reduces = plain in _REDUCING and len(arguments) == 1
                is_place = is_index and plain in ("argmin", "argmax")
                if plain not in functions.FUNCTIONS or (reduces and not is_place):
                    return set()
            case _ if not isinstance(node, Chain | Prefix | Choice | Member):
                return set()
        return set[str]().union(*(self(part) for part in syntax.children(node)))
