"""Explicit SIMD for compiled code.

A `Block` is rows × vectors registers, of LANES floats each. Arithmetic on blocks broadcasts as NumPy's does,
over scalars too, so `tile += column * row` is a rank-1 update. A product that is added becomes an FMA.

A block's shape is part of its type. Kernels pass a filled block, named `blank`, to say what shape they want.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from .pointers import I32, I64, Ir, instruction, register_array_model
from .target import LANES

Block = Any
Grid = list[list[Ir]]  # This holds the LLVM values of a block's vectors, row by row.

VECTOR = ir.VectorType(ir.FloatType(), LANES)
ROUNDER = 1.5 * 2**23  # Adding this rounds a small float to an integer, which then lies in the low bits.


class BlockType(types.Type):  # type: ignore[misc]
    def __init__(self, rows: int, vectors: int) -> None:
        self.rows, self.vectors = rows, vectors
        super().__init__(f"Block{rows}x{vectors}")


register_array_model(BlockType, VECTOR, lambda block: block.rows * block.vectors)


def unpack(builder: Ir, value: Ir, block: BlockType) -> Grid:
    flat = cgutils.unpack_tuple(builder, value)
    return [flat[i * block.vectors : (i + 1) * block.vectors] for i in range(block.rows)]


def pack(builder: Ir, grid: Grid) -> Ir:
    return cgutils.pack_array(builder, [vector for row in grid for vector in row])


def _shuffle(builder: Ir, a: Ir, b: Ir, lanes: Any) -> Ir:
    return builder.shuffle_vector(a, b, ir.VectorType(I32, LANES)(list(lanes)))


def splat(builder: Ir, scalar: Ir) -> Ir:
    """Emits a vector that has the scalar in every lane."""
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, I32(0))
    return _shuffle(builder, vector, vector, [0] * LANES)


def _grid(context: Ir, builder: Ir, value: Ir, kind: Ir, shape: BlockType) -> Grid:
    """Broadcasts a block or a scalar to a shape, and returns its vectors."""
    if isinstance(kind, BlockType):
        grid = unpack(builder, value, kind)
    else:
        grid = [[splat(builder, context.cast(builder, value, kind, types.float32))]]
    return [row * (shape.vectors // len(row)) for row in grid] * (shape.rows // len(grid))


# Making blocks


@instruction
def full(typing: Ir, rows: Ir, vectors: Ir, value: Ir) -> Ir:
    """Returns a block of a constant shape, filled with a scalar."""
    shape = BlockType(rows.literal_value, vectors.literal_value)

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        return pack(builder, _grid(context, builder, args[2], value, shape))

    return shape(rows, vectors, value), emit


@instruction
def zeros_like(typing: Ir, block: Ir) -> Ir:
    return block(block), lambda context, builder, _, args: args[0].type(None)


@instruction
def width(typing: Ir, block: Ir) -> Ir:
    """Returns the number of floats in one row of a block."""
    return types.int64(block), lambda *_: I64(block.vectors * LANES)


@instruction
def rows_of(typing: Ir, block: Ir) -> Ir:
    """Returns a block's number of rows, as a constant that can give another block its shape."""
    return types.literal(block.rows)(block), lambda *_: I64(block.rows)


@instruction
def vectors_of(typing: Ir, block: Ir) -> Ir:
    """Returns the number of vectors in one row of a block, as a constant."""
    return types.literal(block.vectors)(block), lambda *_: I64(block.vectors)


@instruction
def signs(typing: Ir, bits: Ir) -> Ir:
    """Returns a vector with +1 in lane i if bit i of the integer is set, and −1 if it is clear."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        is_set = builder.bitcast(
            builder.trunc(args[0], ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES)
        )
        return pack(builder, [[builder.select(is_set, VECTOR([1.0] * LANES), VECTOR([-1.0] * LANES))]])

    return BlockType(1, 1)(types.int64), emit


# Operations on each lane separately


def add(builder: Ir, a: Ir, b: Ir) -> Ir:
    return builder.fadd(a, b, flags=("contract",))


def subtract(builder: Ir, a: Ir, b: Ir) -> Ir:
    return builder.fsub(a, b, flags=("contract",))


def multiply(builder: Ir, a: Ir, b: Ir) -> Ir:
    return builder.fmul(a, b, flags=("contract",))


def _divide(builder: Ir, a: Ir, b: Ir) -> Ir:
    return builder.fdiv(a, b)


def _choose(comparison: str, builder: Ir, a: Ir, b: Ir, yes: Ir, no: Ir) -> Ir:
    return builder.select(builder.fcmp_ordered(comparison, a, b), yes, no)


def _extreme(comparison: str, builder: Ir, a: Ir, b: Ir) -> Ir:
    """Emits the larger or the smaller of a and b in each lane, or NaN where either is NaN."""
    return builder.select(builder.fcmp_unordered("uno", a, a), a, _choose(comparison, builder, a, b, a, b))


_larger, _smaller = partial(_extreme, ">"), partial(_extreme, "<")


def _common_shape(*operands: Ir) -> BlockType | None:
    """Returns the shape to which the operands broadcast, or None if they clash or none is a block."""
    blocks = [each for each in operands if isinstance(each, BlockType)]
    if not blocks:
        return None
    shape = BlockType(max(each.rows for each in blocks), max(each.vectors for each in blocks))
    fits = all(each.rows in (1, shape.rows) and each.vectors in (1, shape.vectors) for each in blocks)
    return shape if fits else None


def _lanewise(operation: Callable[..., Ir], context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
    operands = zip(args, signature.args, strict=True)
    grids = [_grid(context, builder, value, kind, signature.return_type) for value, kind in operands]
    rows = [zip(*each, strict=True) for each in zip(*grids, strict=True)]
    return pack(builder, [[operation(builder, *vectors) for vectors in row] for row in rows])


def _lanewise_instruction(operation: Callable[..., Ir], *operands: Ir) -> Ir:
    shape = _common_shape(*operands)
    return shape and (shape(*operands), partial(_lanewise, operation))


for _operators, _operation in (
    ((operator.add, operator.iadd), add),
    ((operator.sub, operator.isub), subtract),
    ((operator.mul, operator.imul), multiply),
    ((operator.truediv,), _divide),
):
    for _operator in _operators:
        extending.type_callable(_operator)(lambda context: lambda a, b: _common_shape(a, b))
        for _pair in ((BlockType, BlockType), (BlockType, types.Number), (types.Number, BlockType)):
            extending.lower_builtin(_operator, *_pair)(partial(_lanewise, _operation))


@instruction
def maximum(typing: Ir, a: Ir, b: Ir) -> Ir:
    return _lanewise_instruction(_larger, a, b)


@instruction
def minimum(typing: Ir, a: Ir, b: Ir) -> Ir:
    return _lanewise_instruction(_smaller, a, b)


@instruction
def where_greater(typing: Ir, a: Ir, b: Ir, yes: Ir, no: Ir) -> Ir:
    """Returns `yes` in the lanes where a > b, and `no` elsewhere, including where either is NaN."""
    return _lanewise_instruction(partial(_choose, ">"), a, b, yes, no)


@instruction
def where_equal(typing: Ir, a: Ir, b: Ir, yes: Ir, no: Ir) -> Ir:
    return _lanewise_instruction(partial(_choose, "=="), a, b, yes, no)


@instruction
def lane_numbers(typing: Ir, block: Ir) -> Ir:
    """Returns one row as wide as the block, which counts 0, 1, 2 and so on."""
    row = [VECTOR([float(v * LANES + lane) for lane in range(LANES)]) for v in range(block.vectors)]
    return BlockType(1, block.vectors)(block), lambda context, builder, _, args: pack(builder, [row])


@instruction
def two_to(typing: Ir, rounded: Ir) -> Ir:
    """Returns 2ⁿ, given n + ROUNDER for an integer n from −126 to 127."""

    def power(builder: Ir, value: Ir) -> Ir:
        integers = ir.VectorType(I32, LANES)
        exponent = builder.add(builder.bitcast(value, integers), integers([127] * LANES))
        return builder.bitcast(builder.shl(exponent, integers([23] * LANES)), VECTOR)

    return _lanewise_instruction(power, rounded)


# Operations that combine or move rows and lanes


def rearrangement(block: Ir, shape: BlockType, rearrange: Callable[[Ir, Grid], Grid]) -> Ir:
    """Returns the signature and the emitter of an instruction that makes one block from another."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        return pack(builder, rearrange(builder, unpack(builder, args[0], block)))

    return shape(block), emit


def _deinterleave(builder: Ir, vectors: list[Ir]) -> tuple[list[Ir], list[Ir]]:
    """Returns the even lanes and the odd lanes of each pair of vectors. An odd one out pairs with itself."""
    pairs = list(zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False))
    evens, odds = ([_shuffle(builder, a, b, range(i, 2 * LANES, 2)) for a, b in pairs] for i in (0, 1))
    return evens, odds


@instruction
def flip(typing: Ir, block: Ir) -> Ir:
    """Turns a block of rows × vectors into one of vectors × rows. Each vector keeps its lanes as they are."""
    shape = BlockType(block.vectors, block.rows)
    return rearrangement(block, shape, lambda _, grid: [list(row) for row in zip(*grid, strict=True)])


@instruction
def transpose(typing: Ir, block: Ir) -> Ir:
    """Transposes a square of floats, which is a block of LANES rows with one vector in each."""

    def rearrange(builder: Ir, grid: Grid) -> Grid:
        """Transposes each 4 × 4 square and then swaps squares, so that every shuffle is one instruction."""

        def mix(a: Ir, b: Ir, size: int, *picks: int) -> Ir:
            """In each group of `size` lanes, picks from a, and from b where a pick is `size` or more."""
            starts = range(0, LANES, size)
            return _shuffle(
                builder, a, b, (at + i % size + i // size * LANES for at in starts for i in picks)
            )

        vectors: list[Ir] = []
        for (a,), (b,), (c,), (d,) in zip(*[iter(grid)] * 4, strict=True):
            for picks in (0, 4, 1, 5), (2, 6, 3, 7):
                upper, lower = mix(a, b, 4, *picks), mix(c, d, 4, *picks)
                vectors += mix(upper, lower, 4, 0, 1, 4, 5), mix(upper, lower, 4, 2, 3, 6, 7)
        for half in (each for each in (4, 8) if each < LANES):
            for i in (i for i in range(LANES) if not i & half):
                a, b = vectors[i], vectors[i + half]
                for row, start in (i, 0), (i + half, half):
                    lanes = range(start, start + half)
                    vectors[row] = mix(a, b, 2 * half, *lanes, *(each + 2 * half for each in lanes))
        return [[vector] for vector in vectors]

    return rearrangement(block, BlockType(LANES, 1), rearrange)


@instruction
def first_lane(typing: Ir, block: Ir) -> Ir:
    """Returns the first float of a block as a scalar."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        return builder.extract_element(unpack(builder, args[0], block)[0][0], I32(0))

    return types.float32(block), emit


def _folds(operation: Callable[[Ir, Ir, Ir], Ir]) -> tuple[Callable[..., Block], Callable[..., Block]]:
    """Returns two instructions that reduce a block with an operation: over its rows, and over its lanes."""

    @instruction
    def of_rows(typing: Ir, block: Ir) -> Ir:
        """Combines all the rows of a block into one row."""

        def fold(builder: Ir, grid: Grid) -> Grid:
            return [[reduce(partial(operation, builder), column) for column in zip(*grid, strict=True)]]

        return rearrangement(block, BlockType(1, block.vectors), fold)

    @instruction
    def of_lanes(typing: Ir, block: Ir) -> Ir:
        """Returns one vector per row, whose lane v combines all the lanes of that row's vector v."""

        def fold(builder: Ir, grid: Grid) -> Grid:
            for _ in range(LANES.bit_length() - 1):
                grid = [list(map(partial(operation, builder), *_deinterleave(builder, row))) for row in grid]
            return grid

        return rearrangement(block, BlockType(block.rows, 1), fold)

    return of_rows, of_lanes


sum_of_rows, sum_of_lanes = _folds(add)
max_of_rows, max_of_lanes = _folds(_larger)
min_of_rows, min_of_lanes = _folds(_smaller)
