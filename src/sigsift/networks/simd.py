"""Register tiles for the sparse kernel, as Numba intrinsics.

Numba's vectoriser will not keep two dozen accumulators in registers across a loop whose
rows are looked up in a list, so the kernel spells its vectors out. A tile is a few
vectors of 16 floats in portable LLVM IR, which LLVM maps to AVX-512, AVX2, SSE or NEON.

A *group* is 16 blocks of 3 units, held as three vectors: the blocks' first, second and
third units. Its activations, or its deltas, are one *tagged* vector: the two lowest bits of
each float say which unit won the block, and a dropped block is exactly zero. A tag changes
a number by less than 4e-7 of itself, and spares a load of masks in the innermost loop.

Offsets count elements of a contiguous array, and nothing here checks bounds.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.registry import cpu_target
from numba.core.typing import Signature
from numba.extending import intrinsic, models, register_model

from sigsift.networks.randomness import BLOCK_STRIDE, MIX_ROUNDS

Lowered = Any  # an LLVM value or, for a tile or a tuple, a sequence of them
Intrinsic = tuple[Signature, Callable[..., ir.Value]]  # and the function that generates its code

LANES = 16
GROUP = 3 * LANES
_TINY = 2.0**-100  # stands for a live zero, which a tag would make subnormal and slow

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_MASK = ir.VectorType(ir.IntType(1), LANES)
_ZERO = ir.Constant(_FLOATS, [0.0] * LANES)


@cache
def has_avx512() -> bool:
    """Tell whether Numba compiles for a CPU with 32 registers of 16 floats.

    The host, Numba's settings and the features that imply or exclude others all have a say, so
    this asks LLVM which registers it would use.
    """
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, features)
    probe = "define <16 x float> @f(<16 x float> %x) { %y = fadd <16 x float> %x, %x ret <16 x float> %y }"
    return "zmm" in machine.emit_assembly(binding.parse_assembly(probe))


class Tile(types.Type):
    """The Numba type of `count` vectors that stay in registers."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(name=f"Tile({count})")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: object, tile: Tile) -> None:
        super().__init__(manager, tile, ir.ArrayType(_FLOATS, tile.count))


class _Emitter:
    """Vector operations on top of an LLVM IR builder."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.ir = builder

    def address(self, data: ir.Value, offset: ir.Value, step: int, kind: ir.Type) -> ir.Value:
        element = self.ir.gep(data, [self.ir.add(offset, offset.type(step))])
        return self.ir.bitcast(element, kind.as_pointer())

    def load(self, data: ir.Value, offset: ir.Value, vector: int) -> ir.Value:
        return self.ir.load(self.address(data, offset, vector * LANES, _FLOATS), align=4)

    def store(self, data: ir.Value, offset: ir.Value, vector: int, value: ir.Value) -> None:
        self.ir.store(value, self.address(data, offset, vector * LANES, value.type), align=4)

    def winners(self, tagged: ir.Value) -> list[ir.Value]:
        """Return where the second units won, and where the third did.

        A tag is 3 less the unit, since LLVM folds only a test for zero into a masked operation.
        """
        bits = self.ir.bitcast(tagged, _INTS)
        tags = (self.ir.and_(bits, _integers(bit)) for bit in (1, 2))
        return [self.ir.icmp_unsigned("==", tag, _integers(0)) for tag in tags]

    def units(self, tagged: ir.Value) -> ir.Value:
        return self.ir.and_(self.ir.not_(self.ir.bitcast(tagged, _INTS)), _integers(3))

    def tag(self, values: ir.Value, units: ir.Value, kept: ir.Value) -> ir.Value:
        bits = self.ir.xor(self.ir.or_(self.ir.bitcast(values, _INTS), _integers(3)), units)
        return self.ir.select(kept, self.ir.bitcast(bits, _FLOATS), _ZERO)

    def pick(self, group: Sequence[ir.Value], winners: Sequence[ir.Value]) -> ir.Value:
        return self.ir.select(winners[1], group[2], self.ir.select(winners[0], group[1], group[0]))

    def is_tiny(self, vector: ir.Value) -> ir.Value:
        return self.ir.fcmp_ordered("<", self.call("fabs", vector), self.splat(_FLOAT(2 * _TINY)))

    def blocks(self, group: ir.Value) -> ir.Value:
        first = self.splat(self.ir.trunc(self.ir.mul(group, group.type(LANES)), _INT))
        return self.ir.add(first, _lanes(range(LANES)))

    def splat(self, scalar: ir.Value) -> ir.Value:
        empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
        first = self.ir.insert_element(empty, scalar, _INT(0))
        return self.ir.shuffle_vector(first, empty, _integers(0))

    def call(self, name: str, *vectors: ir.Value) -> ir.Value:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
        function = cgutils.get_or_insert_function(self.ir.module, kind, f"llvm.{name}.v16f32")
        return self.ir.call(function, vectors)

    def fold(self, left: ir.Value, right: ir.Value) -> ir.Value:
        """Return the sums of neighbouring lanes of `left`, and then of `right`."""
        even, odd = (_lanes(range(first, 2 * LANES, 2)) for first in (0, 1))
        return self.ir.fadd(*(self.ir.shuffle_vector(left, right, lanes) for lanes in (even, odd)))

    def append(self, data: ir.Value, end: ir.Value, vector: ir.Value, mask: ir.Value) -> ir.Value:
        """Write the lanes of `mask` from `end` on, and give the new end. Up to 16 are overwritten."""
        if has_avx512():  # in a register, since compressing into memory is very slow on Zen 4
            name = f"llvm.x86.avx512.mask.compress.v16{vector.type.element.intrinsic_name}"
            kind = ir.FunctionType(vector.type, [vector.type, vector.type, _MASK])
            function = cgutils.get_or_insert_function(self.ir.module, kind, name)
            self.store(data, end, 0, self.ir.call(function, [vector, vector, mask]))
            count = self.ir.ctpop(self.ir.bitcast(mask, ir.IntType(LANES)))
            return self.ir.add(end, self.ir.zext(count, end.type))
        for lane in map(_INT, range(LANES)):
            self.store(data, end, 0, self.ir.extract_element(vector, lane))
            end = self.ir.add(end, self.ir.zext(self.ir.extract_element(mask, lane), end.type))
        return end

    def tile(self, vectors: Sequence[ir.Value]) -> ir.Value:
        return cgutils.pack_array(self.ir, vectors, _FLOATS)


def _lanes(values: Iterable[int]) -> ir.Constant:
    return ir.Constant(_INTS, list(values))


def _integers(value: int) -> ir.Constant:
    return _lanes([value] * LANES)


def _lower(body: Callable[..., Lowered]) -> Callable[..., ir.Value]:
    """Make code generation of `body`, which sees arrays as pointers and tiles and tuples as lists."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        def unwrap(kind: types.Type, value: ir.Value) -> Lowered:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if isinstance(kind, Tile):
                return cgutils.unpack_tuple(builder, value, kind.count)
            if isinstance(kind, types.BaseTuple):
                return list(map(unwrap, kind, cgutils.unpack_tuple(builder, value, len(kind))))
            return value

        result = body(_Emitter(builder), *map(unwrap, signature.args, values))
        if isinstance(result, tuple):
            return context.make_tuple(builder, signature.return_type, result)
        return context.get_dummy_value() if result is None else result

    return generate


@intrinsic(prefer_literal=True)
def full(_: object, count: types.IntegerLiteral, value: types.Type) -> Intrinsic:
    """Return a tile of `count` vectors of one value; `count` is a compile-time constant."""
    size = count.literal_value

    def body(emit: _Emitter, _: object, scalar: Lowered) -> Lowered:
        return emit.tile([emit.splat(scalar)] * size)

    return Tile(size)(count, types.float32), _lower(body)


@intrinsic(prefer_literal=True)
def load(
    _: object, array: types.Type, offset: types.Type, count: types.IntegerLiteral
) -> Intrinsic:
    """`count` vectors of `array`, from `offset` on."""
    size = count.literal_value

    def body(emit: _Emitter, data: Lowered, start: Lowered, _: object) -> Lowered:
        return emit.tile([emit.load(data, start, i) for i in range(size)])

    return Tile(size)(array, types.intp, count), _lower(body)


@intrinsic(prefer_literal=True)
def load_row(
    _: object, array: types.Type, offset: types.Type, count: types.IntegerLiteral
) -> Intrinsic:
    """`load` through one pointer. Left alone, LLVM would index each load, which splits an FMA in two."""
    size = count.literal_value

    def body(emit: _Emitter, data: Lowered, start: Lowered, _: object) -> Lowered:
        opaque = ir.FunctionType(data.type, [data.type])
        row = emit.ir.asm(opaque, "", "=r,0", [emit.ir.gep(data, [start])], side_effect=False)
        return emit.tile([emit.load(row, start.type(0), i) for i in range(size)])

    return Tile(size)(array, types.intp, count), _lower(body)


@intrinsic
def store(_: object, array: types.Type, offset: types.Type, tile: types.Type) -> Intrinsic:
    """Write a tile to `array`, from `offset` on."""

    def body(emit: _Emitter, data: Lowered, start: Lowered, vectors: Lowered) -> None:
        for i, vector in enumerate(vectors):
            emit.store(data, start, i, vector)

    return types.void(array, types.intp, tile), _lower(body)


@intrinsic(prefer_literal=True)
def prefetch(
    _: object, array: types.Type, offset: types.Type, count: types.IntegerLiteral
) -> Intrinsic:
    """Ask for `count` cache lines; an address past the array's end is harmless."""

    def body(emit: _Emitter, data: Lowered, start: Lowered, _: object) -> None:
        byte = ir.IntType(8)
        kind = ir.FunctionType(ir.VoidType(), [byte.as_pointer(), _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(emit.ir.module, kind, "llvm.prefetch.p0")
        for i in range(count.literal_value):
            line = emit.address(data, start, i * LANES, byte)
            emit.ir.call(function, [line, _INT(0), _INT(2), _INT(1)])

    return types.void(array, types.intp, count), _lower(body)


@intrinsic
def add_scaled(_: object, tile: types.Type, factor: types.Type, other: types.Type) -> Intrinsic:
    """`tile + factor * other`."""

    def body(emit: _Emitter, left: Lowered, scalar: Lowered, right: Lowered) -> Lowered:
        scale = emit.splat(scalar)
        return emit.tile(
            [emit.call("fmuladd", scale, b, a) for a, b in zip(left, right, strict=True)]
        )

    return tile(tile, types.float32, other), _lower(body)


@intrinsic
def multiply(_: object, tile: types.Type, other: types.Type) -> Intrinsic:
    """`tile * other`, element by element."""

    def body(emit: _Emitter, left: Lowered, right: Lowered) -> Lowered:
        return emit.tile([emit.ir.fmul(a, b) for a, b in zip(left, right, strict=True)])

    return tile(tile, other), _lower(body)


@intrinsic
def sign(_: object, tile: types.Type) -> Intrinsic:
    """-1, 0 or 1 for each element."""

    def body(emit: _Emitter, vectors: Lowered) -> Lowered:
        one = emit.splat(_FLOAT(1))
        return emit.tile(
            [
                emit.ir.select(
                    emit.ir.fcmp_ordered("==", v, _ZERO), _ZERO, emit.call("copysign", one, v)
                )
                for v in vectors
            ]
        )

    return tile(tile), _lower(body)


@intrinsic
def totals(_: object, tile: types.Type) -> Intrinsic:
    """Return one vector that holds the sum of each of 16, in a third of the work of summing them singly."""

    def body(emit: _Emitter, vectors: Lowered) -> Lowered:
        while len(vectors) > 1:
            vectors = list(map(emit.fold, vectors[::2], vectors[1::2]))
        return emit.tile(vectors)

    return Tile(1)(tile), _lower(body)


@intrinsic
def visit(
    _: object,
    gradient: types.Type,
    weights: types.Type,
    value: types.Type,
    tagged: types.Type,
    offset: types.Type,
) -> Intrinsic:
    """Take one event's step through one row of weights, with a vector of `tagged` for each group.

    Returns `gradient + value * tagged`, which needs `settle`, and one vector whose sum is the
    dot product of `weights` and `tagged`. First units take every block's share, which
    saves their mask.
    """

    def body(
        emit: _Emitter, sums: Lowered, row: Lowered, scalar: Lowered, data: Lowered, start: Lowered
    ) -> Lowered:
        scale, dot = emit.splat(scalar), _ZERO
        for first in range(0, len(sums), 3):
            delta = emit.load(data, start, first // 3)
            winners = emit.winners(delta)
            added = [emit.call("fmuladd", scale, delta, old) for old in sums[first : first + 3]]
            others = map(emit.ir.select, winners, added[1:], sums[first + 1 : first + 3])
            sums[first : first + 3] = [added[0], *others]
            dot = emit.call("fmuladd", emit.pick(row[first:], winners), delta, dot)
        return emit.tile(sums), emit.tile([dot])

    result = types.Tuple([gradient, Tile(1)])
    return result(gradient, weights, types.float32, tagged, types.intp), _lower(body)


@intrinsic
def settle(_: object, gradient: types.Type) -> Intrinsic:
    """Finish a gradient from `visit`: a first unit's share is what the other two left."""

    def body(emit: _Emitter, sums: Lowered) -> Lowered:
        for i in range(0, len(sums), 3):
            sums[i] = emit.ir.fsub(emit.ir.fsub(sums[i], sums[i + 1]), sums[i + 2])
        return emit.tile(sums)

    return gradient(gradient), _lower(body)


@intrinsic
def compete(
    _: object, sums: types.Type, dropout: types.Type, group: types.Type, blocks: types.Type
) -> Intrinsic:
    """Return one group's tagged activations, in a layer of `blocks`.

    `dropout` is (key, threshold, scale).
    """

    def body(emit: _Emitter, z: Lowered, drop: Lowered, number: Lowered, count: Lowered) -> Lowered:
        b, (key, threshold, scale), block = emit.ir, drop, emit.blocks(number)
        second = b.fcmp_ordered(">", z[1], z[0])
        top = b.select(second, z[1], z[0])
        third = b.fcmp_ordered(">", z[2], top)
        top = b.fmul(b.select(third, z[2], top), emit.splat(scale))
        top = b.select(emit.is_tiny(top), emit.splat(_FLOAT(_TINY)), top)

        draw = b.add(emit.splat(key), b.mul(block, _integers(BLOCK_STRIDE)))
        for shift, factor in MIX_ROUNDS:
            draw = b.mul(b.xor(draw, b.lshr(draw, _integers(shift))), _integers(factor))
        kept = b.and_(
            b.icmp_unsigned(">=", draw, emit.splat(threshold)),
            b.icmp_unsigned("<", block, emit.splat(b.trunc(count, _INT))),
        )
        units = b.select(third, _integers(2), b.zext(second, _INTS))
        return emit.tile([emit.tag(top, units, kept)])

    return Tile(1)(sums, dropout, types.intp, types.intp), _lower(body)


@intrinsic
def list_live(
    _: object,
    activations: types.Type,
    group: types.Type,
    owner: types.Type,
    pairs: types.Type,
    end: types.Type,
) -> Intrinsic:
    """Append a group's live units to `pairs` (rows, values, owners) at `end`; give the new end."""

    def body(
        emit: _Emitter, tile: Lowered, number: Lowered, event: Lowered, lists: Lowered, at: Lowered
    ) -> Lowered:
        b, (rows, values, owners) = emit.ir, lists
        live = b.fcmp_unordered("!=", tile[0], _ZERO)
        emit.store(owners, at, 0, emit.splat(event))
        emit.append(
            rows, at, b.add(b.mul(emit.blocks(number), _integers(3)), emit.units(tile[0])), live
        )
        return emit.append(values, at, b.select(emit.is_tiny(tile[0]), _ZERO, tile[0]), live)

    return types.intp(activations, types.intp, types.uint32, pairs, types.intp), _lower(body)


@intrinsic
def pick(_: object, group: types.Type, activations: types.Type) -> Intrinsic:
    """Return the winners' entries of a group."""

    def body(emit: _Emitter, vectors: Lowered, tagged: Lowered) -> Lowered:
        return emit.tile([emit.pick(vectors, emit.winners(tagged[0]))])

    return Tile(1)(group, activations), _lower(body)


@intrinsic
def tag_like(_: object, values: types.Type, activations: types.Type) -> Intrinsic:
    """Return one vector with the tags of `activations`, and zero where they are dropped."""

    def body(emit: _Emitter, lowered: Lowered, tagged: Lowered) -> Lowered:
        dead = emit.ir.or_(emit.ir.fcmp_ordered("==", tagged[0], _ZERO), emit.is_tiny(lowered[0]))
        return emit.tile([emit.tag(lowered[0], emit.units(tagged[0]), emit.ir.not_(dead))])

    return Tile(1)(values, activations), _lower(body)
