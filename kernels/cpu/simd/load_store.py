"""Instructions that move blocks between registers and memory.

`at` is a pointer or some `Rows`, and only the first `count` floats of each row are touched.
"""

from collections.abc import Callable
from functools import partial

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .blocks import VECTOR, BlockType, Grid, add, pack, splat, unpack
from .pointers import I32, I64, Ir, RowsType, call_llvm, instruction, pointers_in
from .target import LANES

ALL = 1 << 30  # Pass this as a `count` to touch every lane.


def _height(at: Ir) -> int:
    return at.count if isinstance(at, RowsType) else 1


def _addresses(builder: Ir, at: Ir, vectors: int) -> Grid:
    return [
        [builder.bitcast(builder.gep(row, [I64(v * LANES)]), VECTOR.as_pointer()) for v in range(vectors)]
        for row in pointers_in(builder, at)
    ]


def _masks(builder: Ir, count: Ir, vectors: int) -> list[Ir]:
    limit = splat(builder, builder.trunc(count, I32))
    lanes = [limit.type(list(range(v * LANES, (v + 1) * LANES))) for v in range(vectors)]
    return [builder.icmp_signed("<", each, limit) for each in lanes]


def _is_whole(builder: Ir, count: Ir, vectors: int) -> Ir:
    """Emits a branch on whether `count` covers the row, since masked moves are slow without AVX-512."""
    return builder.if_else(builder.icmp_signed(">=", count, I64(vectors * LANES)), likely=True)


@instruction
def load(typing: Ir, at: Ir, count: Ir, blank: Ir) -> Ir:
    """Loads a block as wide as `blank`. The lanes past `count` take their values from `blank`."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        addresses, fill = _addresses(builder, args[0], blank.vectors), unpack(builder, args[2], blank)[0]
        result = cgutils.alloca_once(builder, context.get_value_type(signature.return_type))
        with _is_whole(builder, args[1], blank.vectors) as (whole, ragged):
            with whole:
                grid = [[builder.load(address, align=4) for address in row] for row in addresses]
                builder.store(pack(builder, grid), result)
            with ragged:
                masks = _masks(builder, args[1], blank.vectors)
                masked = partial(call_llvm, builder, f"llvm.masked.load.v{LANES}f32.p0", VECTOR)
                grid = [
                    [masked(address, I32(4), masks[v], fill[v]) for v, address in enumerate(row)]
                    for row in addresses
                ]
                builder.store(pack(builder, grid), result)
        return builder.load(result)

    return BlockType(_height(at), blank.vectors)(at, types.int64, blank), emit


@instruction
def add_stored(typing: Ir, at: Ir, count: Ir, block: Ir) -> Ir:
    """Returns block + load(at, count, 0). It loads one vector at a time, so a large block does not spill."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        addresses, grid = _addresses(builder, args[0], block.vectors), unpack(builder, args[2], block)
        masks = _masks(builder, args[1], block.vectors)
        result = cgutils.alloca_once(builder, context.get_value_type(block))
        masked = partial(call_llvm, builder, f"llvm.masked.load.v{LANES}f32.p0", VECTOR)

        def total(read: Callable[[Ir, int], Ir]) -> None:
            rows = zip(grid, addresses * (block.rows // len(addresses)), strict=True)
            sums = [
                [add(builder, value, read(row[v], v)) for v, value in enumerate(values)]
                for values, row in rows
            ]
            builder.store(pack(builder, sums), result)

        with _is_whole(builder, args[1], block.vectors) as (whole, ragged):
            with whole:
                total(lambda address, _: builder.load(address, align=4))
            with ragged:
                total(lambda address, v: masked(address, I32(4), masks[v], VECTOR(None)))
        return builder.load(result)

    return block(at, types.int64, block), emit


@instruction
def store(typing: Ir, at: Ir, count: Ir, block: Ir) -> Ir:
    if _height(at) != block.rows:
        return None

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> None:
        rows = zip(unpack(builder, args[2], block), _addresses(builder, args[0], block.vectors), strict=True)
        moves = [(v, values[v], addresses[v]) for values, addresses in rows for v in range(block.vectors)]
        with _is_whole(builder, args[1], block.vectors) as (whole, ragged):
            with whole:
                for _, value, address in moves:
                    builder.store(value, address, align=4)
            with ragged:
                masks, name = _masks(builder, args[1], block.vectors), f"llvm.masked.store.v{LANES}f32.p0"
                for v, value, address in moves:
                    call_llvm(builder, name, ir.VoidType(), value, address, I32(4), masks[v])

    return types.void(at, types.int64, block), emit


@instruction
def stream(typing: Ir, at: Ir, block: Ir) -> Ir:
    """Stores a row past the caches, at an address that is a multiple of a vector's size.

    That saves reading the memory before it is overwritten. A task must call `end_streams` before it ends.
    """

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> None:
        (values,), (addresses,) = unpack(builder, args[1], block), _addresses(builder, args[0], block.vectors)
        for value, address in zip(values, addresses, strict=True):
            stored = builder.store(value, address, align=4 * LANES)
            stored.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))

    return types.void(at, block), emit


@instruction
def end_streams(typing: Ir) -> Ir:
    """Waits until other threads can see what this one has streamed."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> None:
        builder.fence("seq_cst")

    return types.void(), emit


@instruction
def store_columns(typing: Ir, at: Ir, step: Ir, block: Ir, accumulate: Ir) -> Ir:
    """Store a block whose vectors lie `step` apart in each row, or add it to what is there."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> None:
        rows = pointers_in(builder, args[0])
        for v, column in enumerate(zip(*unpack(builder, args[2], block), strict=True)):
            offset = builder.mul(args[1], I64(v))
            addresses = [builder.bitcast(builder.gep(row, [offset]), VECTOR.as_pointer()) for row in rows]
            with builder.if_else(args[3]) as (adding, replacing):
                for branch in adding, replacing:
                    with branch:
                        olds = [builder.load(address, align=4) for address in addresses]
                        for address, old, new in zip(addresses, olds, column, strict=True):
                            builder.store(
                                add(builder, old, new) if branch is adding else new, address, align=4
                            )

    return types.void(at, types.int64, block, types.boolean), emit


@instruction
def gather(typing: Ir, base: Ir, offsets: Ir) -> Ir:
    """Returns one vector whose lane i is base[offsets[i]]."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        vector = VECTOR(None)
        for lane in range(LANES):
            value = builder.load(builder.gep(args[0], [builder.load(builder.gep(args[1], [I64(lane)]))]))
            vector = builder.insert_element(vector, value, I32(lane))
        return pack(builder, [[vector]])

    return BlockType(1, 1)(base, offsets), emit


@instruction
def broadcast(typing: Ir, at: Ir) -> Ir:
    """Returns one vector for each row, filled with the float that the row points to."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        return pack(builder, [[splat(builder, builder.load(row))] for row in pointers_in(builder, args[0])])

    return BlockType(_height(at), 1)(at), emit
