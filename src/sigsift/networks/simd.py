"""Register tiles for the sparse kernel, as Numba intrinsics.

Numba's vectoriser will not keep two dozen accumulators in registers across a loop whose
rows are looked up in a list, so the kernel spells its vectors out. A tile is a few
vectors of 16 floats in portable LLVM IR, which LLVM maps to AVX-512, AVX2, SSE or NEON.

A *group* is 16 blocks of 3 units, held as three vectors: the blocks' first, second and
third units. Its winners are two 16-bit masks, of the second and of the third units.

Offsets count elements of a contiguous array, and nothing here checks bounds.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from sigsift.networks.randomness import BLOCK_STRIDE, MIX_ROUNDS

LANES = 16
GROUP = 3 * LANES
MASKS = 2
TINY = 2.0**-100  # momenta below this become zero, before they turn subnormal and slow

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_MASK = ir.VectorType(ir.IntType(1), LANES)
_ZERO = ir.Constant(_FLOATS, [0.0] * LANES)


def has_avx512() -> bool:
    """Whether Numba compiles for a CPU with 32 registers of 16 floats."""
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


class Tile(types.Type):
    """The Numba type of `count` vectors that stay in registers."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(name=f"Tile({count})")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, ir.ArrayType(_FLOATS, tile.count))


class _Emitter:
    """Vector operations on top of an LLVM IR builder."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.ir = builder

    def address(self, data: Any, offset: Any, step: int, kind: ir.Type) -> Any:
        element = self.ir.gep(data, [self.ir.add(offset, offset.type(step))])
        return self.ir.bitcast(element, kind.as_pointer())

    def load(self, data: Any, offset: Any, vector: int) -> Any:
        return self.ir.load(self.address(data, offset, vector * LANES, _FLOATS), align=4)

    def store(self, data: Any, offset: Any, vector: int, value: Any) -> None:
        self.ir.store(value, self.address(data, offset, vector * LANES, value.type), align=4)

    def mask(self, data: Any, offset: Any, index: int) -> Any:
        bits = self.ir.load(self.address(data, offset, index, ir.IntType(LANES)))
        return self.ir.bitcast(bits, _MASK)

    def splat(self, scalar: Any) -> Any:
        empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
        first = self.ir.insert_element(empty, scalar, _INT(0))
        return self.ir.shuffle_vector(first, empty, _integers(0))

    def call(self, name: str, *vectors: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
        function = cgutils.get_or_insert_function(self.ir.module, kind, f"llvm.{name}.v16f32")
        return self.ir.call(function, vectors)

    def total(self, vector: Any) -> Any:
        for half in (8, 4, 2, 1):
            low, high = (
                self.ir.shuffle_vector(
                    vector, vector, ir.Constant(ir.VectorType(_INT, half), list(range(i, i + half)))
                )
                for i in (0, half)
            )
            vector = self.ir.fadd(low, high)
        return self.ir.extract_element(vector, _INT(0))

    def append(self, data: Any, end: Any, vector: Any, mask: Any) -> Any:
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

    def tile(self, vectors: Sequence[Any]) -> Any:
        return cgutils.pack_array(self.ir, vectors, _FLOATS)


def _integers(value: int) -> ir.Constant:
    return ir.Constant(_INTS, [value] * LANES)


def _lower(body: Callable[..., Any]) -> Callable[..., Any]:
    """Make code generation of `body`, which sees arrays as pointers and tiles and tuples as lists."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def unwrap(kind: Any, value: Any) -> Any:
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
def zeros(_: Any, count: Any) -> Any:
    """A tile of `count` zero vectors; `count` is a compile-time constant."""
    size = count.literal_value
    return Tile(size)(count), _lower(lambda emit, _: emit.tile([_ZERO] * size))


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """`count` vectors of `array`, from `offset` on."""
    size = count.literal_value

    def body(emit: _Emitter, data: Any, start: Any, _: Any) -> Any:
        return emit.tile([emit.load(data, start, i) for i in range(size)])

    return Tile(size)(array, types.intp, count), _lower(body)


@intrinsic
def store(_: Any, array: Any, offset: Any, tile: Any) -> Any:
    """Write a tile to `array`, from `offset` on."""

    def body(emit: _Emitter, data: Any, start: Any, vectors: Any) -> None:
        for i, vector in enumerate(vectors):
            emit.store(data, start, i, vector)

    return types.void(array, types.intp, tile), _lower(body)


@intrinsic(prefer_literal=True)
def prefetch(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Ask for `count` cache lines; an address past the array's end is harmless."""

    def body(emit: _Emitter, data: Any, start: Any, _: Any) -> None:
        byte = ir.IntType(8)
        kind = ir.FunctionType(ir.VoidType(), [byte.as_pointer(), _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(emit.ir.module, kind, "llvm.prefetch.p0")
        for i in range(count.literal_value):
            line = emit.address(data, start, i * LANES, byte)
            emit.ir.call(function, [line, _INT(0), _INT(2), _INT(1)])

    return types.void(array, types.intp, count), _lower(body)


@intrinsic
def add_scaled(_: Any, tile: Any, factor: Any, other: Any) -> Any:
    """`tile + factor * other`."""

    def body(emit: _Emitter, left: Any, scalar: Any, right: Any) -> Any:
        scale = emit.splat(scalar)
        return emit.tile(
            [emit.call("fmuladd", scale, b, a) for a, b in zip(left, right, strict=True)]
        )

    return tile(tile, types.float32, other), _lower(body)


@intrinsic
def multiply(_: Any, tile: Any, other: Any) -> Any:
    """`tile * other`, element by element."""

    def body(emit: _Emitter, left: Any, right: Any) -> Any:
        return emit.tile([emit.ir.fmul(a, b) for a, b in zip(left, right, strict=True)])

    return tile(tile, other), _lower(body)


@intrinsic
def sign(_: Any, tile: Any) -> Any:
    """-1, 0 or 1 for each element."""

    def body(emit: _Emitter, vectors: Any) -> Any:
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
def decay(_: Any, tile: Any, factor: Any) -> Any:
    """`factor * tile`, with zero for what is below `TINY`."""

    def body(emit: _Emitter, vectors: Any, scalar: Any) -> Any:
        scale, floor = emit.splat(scalar), emit.splat(_FLOAT(TINY))
        return emit.tile(
            [
                emit.ir.select(
                    emit.ir.fcmp_ordered("<", emit.call("fabs", v), floor),
                    _ZERO,
                    emit.ir.fmul(scale, v),
                )
                for v in vectors
            ]
        )

    return tile(tile, types.float32), _lower(body)


@intrinsic
def visit(
    _: Any, gradient: Any, weights: Any, value: Any, deltas: Any, masks: Any, group: Any
) -> Any:
    """One event's backward step through one row of weights, for a few groups.

    `deltas` holds one number for each block and `masks` its winner, both from `group` on.
    Returns `gradient + value * delta`, which needs `settle`, and the dot product of
    `weights` and `delta`. First units take every block's delta, which saves their mask.
    """

    def body(
        emit: _Emitter, sums: Any, row: Any, scalar: Any, data: Any, bits: Any, at: Any
    ) -> Any:
        scale, dot = emit.splat(scalar), _ZERO
        start, first_mask = emit.ir.mul(at, at.type(LANES)), emit.ir.mul(at, at.type(MASKS))
        for g in range(len(sums) // 3):
            delta, winner = emit.load(data, start, g), row[3 * g]
            sums[3 * g] = emit.call("fmuladd", scale, delta, sums[3 * g])
            for k in range(MASKS):
                won, i = emit.mask(bits, first_mask, MASKS * g + k), 3 * g + 1 + k
                sums[i] = emit.ir.select(won, emit.call("fmuladd", scale, delta, sums[i]), sums[i])
                winner = emit.ir.select(won, row[i], winner)
            dot = emit.call("fmuladd", winner, delta, dot)
        return emit.tile(sums), emit.total(dot)

    result = types.Tuple([gradient, types.float32])
    return result(gradient, weights, types.float32, deltas, masks, types.intp), _lower(body)


@intrinsic
def settle(_: Any, gradient: Any) -> Any:
    """Finish a gradient from `visit`: a first unit's share is what the other two left."""

    def body(emit: _Emitter, sums: Any) -> Any:
        for i in range(0, len(sums), 3):
            sums[i] = emit.ir.fsub(emit.ir.fsub(sums[i], sums[i + 1]), sums[i + 2])
        return emit.tile(sums)

    return gradient(gradient), _lower(body)


@intrinsic
def compete(
    _: Any, sums: Any, dropout: Any, blocks: Any, masks: Any, group: Any, lists: Any
) -> Any:
    """Find the winners of one group, draw its dropout, and list the winners that are kept.

    `dropout` is (key, threshold, scale), and `blocks` (the group's first, the layer's
    count). The masks of `group` are written. `lists` is (rows, values, end): the kept
    units and their scaled sums are appended at `end`, and the new end is returned.
    """

    def body(emit: _Emitter, z: Any, drop: Any, span: Any, bits: Any, at: Any, out: Any) -> Any:
        b, (key, threshold, scale), (rows, values, end) = emit.ir, drop, out
        second = b.fcmp_ordered(">", z[1], z[0])
        top = b.select(second, z[1], z[0])
        third = b.fcmp_ordered(">", z[2], top)
        for k, mask in enumerate((b.and_(second, b.not_(third)), third)):
            word = b.bitcast(mask, ir.IntType(LANES))
            b.store(word, emit.address(bits, b.mul(at, at.type(MASKS)), k, word.type))

        first, count = (emit.splat(b.trunc(value, _INT)) for value in span)
        block = b.add(first, ir.Constant(_INTS, list(range(LANES))))
        draw = b.add(emit.splat(key), b.mul(block, _integers(BLOCK_STRIDE)))
        for shift, factor in MIX_ROUNDS:
            draw = b.mul(b.xor(draw, b.lshr(draw, _integers(shift))), _integers(factor))
        kept = b.icmp_unsigned(">=", draw, emit.splat(threshold))
        kept = b.and_(kept, b.icmp_unsigned("<", block, count))
        unit = b.add(
            b.mul(block, _integers(3)), b.select(third, _integers(2), b.zext(second, _INTS))
        )
        emit.append(rows, end, unit, kept)
        return emit.append(values, end, b.fmul(b.select(third, z[2], top), emit.splat(scale)), kept)

    return types.intp(sums, dropout, blocks, masks, types.intp, lists), _lower(body)
