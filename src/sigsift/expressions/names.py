"""An analysis's definitions, objects and collections, bound to one table when first used."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from sigsift.analysis.physics import Collection, FourVector, Vocabulary
from sigsift.errors import InputError
from sigsift.expressions import operations as ops
from sigsift.expressions.formula import Formula, Use, apply
from sigsift.expressions.particles import Particles, is_clear_of
from sigsift.expressions.syntax import ExpressionError

Value: TypeAlias = Formula | Particles
Local: TypeAlias = Callable[[str, bool], Formula | None]  # a name, and whether it is known outside


class Names:
    """`bind` takes a text and the names that are local to it. Each value is computed once."""

    def __init__(self, vocabulary: Vocabulary, bind: Callable[[str, Local | None], Value]) -> None:
        self._vocabulary, self._bind = vocabulary, bind
        self._values: dict[str, Value] = {}
        self._open: list[str] = []  # the keys being bound, outermost first

    def __getitem__(self, name: str) -> Value:
        if name not in self._values:
            self._values[name] = self._value(name)
        return self._values[name]

    def _value(self, name: str) -> Value:
        words = self._vocabulary
        if name in words.define:
            return self._bound(f"define.{name}", words.define[name].value)
        if name in words.collections:
            with self._binding(key := f"collections.{name}"):
                return self._collection(key, words.collections[name])
        return self._stated(f"objects.{name}", words.objects[name])

    @contextmanager
    def _binding(self, key: str) -> Iterator[None]:
        if key in self._open:
            cycle = " needs ".join([*self._open[self._open.index(key) :], key])
            raise InputError(f"The definitions form a cycle: {cycle}. Break it.")
        self._open.append(key)
        try:
            yield
        except ExpressionError as error:
            raise InputError(f"{key} {error}.") from None
        finally:
            self._open.pop()

    def _bound(self, key: str, text: str, local: Local | None = None) -> Value:
        with self._binding(key):
            value, use = self._bind(text, local), Use("key", key, text)
        if isinstance(value, Formula):
            return value.using(use).once()
        return Particles(value.stated, lambda name: value[name].using(use))

    def _numbers(self, key: str, text: str, local: Local | None = None) -> Formula:
        if isinstance(value := self._bound(key, text, local), Particles):
            raise InputError(f"{key} must be numbers, but {text!r} is particles. Name a field.")
        return value

    def _stated(self, key: str, stated: FourVector) -> Particles:
        """As the file has them. Components see only the outer names, and fields also each other."""
        components, fields = stated.components, stated.fields
        leading = next(iter(components))

        def make(name: str) -> Formula:
            if name in components:
                formula = apply(
                    ops.UNARY["float"], self._numbers(f"{key}.{name}", components[name])
                )
            else:
                formula = self._numbers(
                    f"{key}.fields.{name}", fields[name], _local(particles, name)
                )
            if name == leading:
                return formula
            return apply(_aligner(f"{name} of {key}", leading), formula, particles[leading])

        particles = Particles([*components, *fields], make)
        return particles

    def _collection(self, key: str, stated: Collection) -> Particles:
        every = self._stated(key, stated)
        pt = every["pt"]

        def of_each(name: str, text: str) -> Formula:
            formula = self._numbers(f"{key}.{name}", text, _local(every))
            return apply(_aligner(f"{name} of {key}", "pt"), formula, pt)

        cuts = [apply(_defined(key, drops_padding=self._vocabulary.language > 2), pt)]
        if stated.select:
            cuts.append(apply(ops.truth, of_each("select", stated.select)))
        for name, distance in stated.away_from.items():
            if not isinstance(others := self[name], Particles):
                raise InputError(f"{key}.away_from names {name!r}, which isn't particles.")
            use = Use("key", f"{key}.away_from.{name}", str(distance))
            cuts.append(is_clear_of(every, others, distance).using(use))
        order = of_each("sort", stated.sort) if stated.sort else pt
        return every.mapped(_taken, apply(_chosen, order, *cuts))


def _local(particles: Particles, excluded: str | None = None) -> Local:
    """A stated field hides an outer name, except in its own value. A derived one doesn't."""

    def find(name: str, is_outer: bool) -> Formula | None:
        is_field = name in (particles.stated if is_outer else particles.names)
        return particles[name] if is_field and name != excluded else None

    return find


def _aligner(what: str, leading: str) -> ops.Function:
    def aligned(values: Any, like: Any) -> Any:
        """A constant, or one number for the event, holds for each of its particles."""
        if ops.is_jagged(values):
            counts = ops.reduced("num", values)
            if not ops.is_jagged(like) or (counts != ops.reduced("num", like)).any():
                raise ValueError(f"the {what} has another number of items than its {leading}")
            return values
        if ops.is_jagged(like):
            counts = ops.reduced("num", like)
            return ops.awkward().unflatten(np.full(len(counts), values).repeat(counts), counts)
        return np.full(like.shape, values)

    return aligned


def _defined(key: str, drops_padding: bool) -> ops.Function:
    def defined(pt: Any) -> Any:
        if pt.ndim != 2:
            raise ValueError(f"{key} needs a list for each event; a single particle is an object")
        return (pt == pt) & (pt != 0) if drops_padding else pt == pt

    return defined


def _chosen(order: Any, *cuts: Any) -> tuple[np.ndarray, np.ndarray]:
    """The places among all events' items of those that pass, largest first, and their counts."""
    ak, counts = ops.awkward(), ops.reduced("num", order)
    places = np.flatnonzero(reduce(np.logical_and, (ak.to_numpy(ak.flatten(cut)) for cut in cuts)))
    counts = np.bincount(np.arange(len(counts)).repeat(counts)[places], minlength=len(counts))
    ranks = ops.argsort(_taken(order, (places, counts)), ascending=False)
    starts = (np.cumsum(counts) - counts).repeat(counts)
    return places[starts + ak.to_numpy(ak.flatten(ranks))], counts


def _taken(values: Any, chosen: tuple[np.ndarray, np.ndarray]) -> Any:
    ak, (places, counts) = ops.awkward(), chosen
    return ak.unflatten(ak.to_numpy(ak.flatten(values))[places], counts)
