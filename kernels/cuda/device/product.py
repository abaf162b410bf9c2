"""The register-tiled, double-buffered matrix product behind GEMM, convolution and Winograd.

A block walks along k in slabs of `depth` terms. While it multiplies one slab out of shared memory, the next
is on its way from global memory into registers; so one barrier per slab is enough.
"""

from collections.abc import Callable
from typing import Any

from numba import cuda

from ..launch import Pointer
from ..operands import VECTOR, Output, Sizes
from ..tiles import Form, Tile
from .common import WARP, ZERO, split, writer
from .intrinsics import (
    access,
    block_x,
    block_y,
    block_z,
    device,
    fma,
    least,
    registers,
    shared,
    steps,
    store,
    thread_index,
    unrolled,
)
from .readers import Reader, readers

load4 = access(VECTOR).load
# The layout of a warp's threads, each of which owns 4 × 4 patches of the tile.
LANES_DOWN, LANES_ACROSS = 4, 8
PAD = 4  # padding after each row of a slab, which spreads a transposing store over the memory banks


def _slab_mover(reader: Reader, extent: int, tile: Tile, width: int) -> tuple[Any, Any]:
    """Returns two device functions that move a thread's share of a (depth, extent) slab.

    `fetch` loads it from global memory into registers, and `stash` stores it from there in shared memory.
    """
    load = access(width).load
    read, along_terms, threads, pitch = reader.read, reader.along_terms, tile.threads, extent + PAD
    count = extent * tile.depth // (threads * width)
    lanes = min(threads, (tile.depth if along_terms else extent) // width)  # threads side by side in memory
    assert count * threads * width == extent * tile.depth and lanes * width in (tile.depth, extent)
    apart, last_start = threads // lanes, 1 if along_terms else width

    @device
    def spot(i: int) -> tuple[int, int]:
        """Returns where this thread's vector i lies in the slab, as (row or column, term)."""
        fast, slow = thread_index() % lanes * width, thread_index() // lanes + i * apart
        return (slow, fast) if along_terms else (fast, slow)

    @device
    def fetch(
        staged: Pointer, operand: Any, batch: int, origin: int, size: int, first: int, stop: int
    ) -> None:
        for i in unrolled(count):
            outer, term = spot(i)
            # Past the edge, repeat the last row or column: those results are never written.
            outer = least(origin + outer, size - last_start)
            store(staged, i * width, read(operand, batch, outer, first + term, first + term < stop))

    @device
    def stash(slab: Pointer, staged: Pointer) -> None:
        outer, term = spot(0)
        corner = slab + (term * pitch + outer)  # one address, and constant offsets from it
        for i in unrolled(count):
            if along_terms:
                for lane in unrolled(width):
                    corner[lane * pitch + i * apart] = staged[i * width + lane]
            else:
                store(corner, i * apart * pitch, load(staged, i * width))

    return fetch, stash


def product(form: Form, tile: Tile, width: int) -> Callable[..., None]:
    """Returns the kernel for one form, tile and width. Its grid is (tiles, parts of the sum, batch)."""
    reader_a, reader_b = readers(form, width)
    fetch_a, stash_a = _slab_mover(reader_a, tile.m, tile, width)
    fetch_b, stash_b = _slab_mover(reader_b, tile.n, tile, width)
    tile_m, tile_n, depth, rows, columns = tile.m, tile.n, tile.depth, tile.rows, tile.columns
    pitch_a, pitch_b = tile_m + PAD, tile_n + PAD
    size_a, size_b = depth * pitch_a, depth * pitch_b
    slab_words, outputs = size_a + size_b, rows * columns
    shared_words, words_a, words_b = (
        2 * slab_words,
        tile_m * depth // tile.threads,
        tile_n * depth // tile.threads,
    )
    pair_a, pair_b = 2 * rows, 2 * columns
    warps_across = tile_n // (LANES_ACROSS * columns)

    @device
    def place(state: tuple[int, int, int, int, int, int], i: int) -> tuple[bool, int, int]:
        start, pitch, row, column, rows_left, columns_left = state
        r, c = i * width // columns, i * width % columns
        down, right = r // 4 * (4 * LANES_DOWN) + r % 4, c // 4 * (4 * LANES_ACROSS) + c % 4
        inside = (down < rows_left) & (right < columns_left)
        return inside, start + (row + down) * pitch + column + right, start + column + right

    write = writer(outputs // width, width, place, gated=form == "gated")

    @device
    def read_term(x: Pointer, y: Pointer, slab: Pointer, term: int, row: int, column: int) -> None:
        """Loads this thread's part of a column of a and a row of b into half number term % 2 of x and y."""
        for i in unrolled(rows // 4):
            store(x, term % 2 * rows + 4 * i, load4(slab + row, term * pitch_a + i * (4 * LANES_DOWN)))
        for j in unrolled(columns // 4):
            store(
                y,
                term % 2 * columns + 4 * j,
                load4(slab + column, size_a + term * pitch_b + j * (4 * LANES_ACROSS)),
            )

    @device
    def add_outer_product(c: Pointer, x: Pointer, y: Pointer) -> None:
        for i in unrolled(rows):
            for step in unrolled(columns):
                # Going back and forth lets successive FMAs take an operand from the reuse cache.
                j = step if i % 2 == 0 else columns - 1 - step
                c[i * columns + j] = fma(x[i], y[j], c[i * columns + j])

    def kernel(a: Any, b: Any, out: Output, sizes: Sizes) -> None:
        tile_row, tile_column = split(block_x(), sizes.tiles_across)
        top, left, batch = tile_row * tile_m, tile_column * tile_n, block_z()
        first = block_y() * sizes.chunk
        stop = least(first + sizes.chunk, sizes.k)
        # Neighbouring lanes share their vector of a or of b, which halves the cost of a 128-bit shared load.
        warp, lane = thread_index() // WARP, thread_index() % WARP
        row = warp // warps_across * (LANES_DOWN * rows) + 4 * (lane // 16 * 2 + lane % 2)
        column = warp % warps_across * (LANES_ACROSS * columns) + 4 * (lane // 2 % 8)

        slabs = shared(shared_words)  # two slabs, each holding a(depth, tile_m) and then b(depth, tile_n)
        next_a, next_b = registers(words_a), registers(words_b)
        x, y = registers(pair_a), registers(pair_b)  # (2, rows) and (2, columns): this term and the next
        c = registers(outputs)  # (rows, columns)
        for i in unrolled(outputs):
            c[i] = ZERO

        fetch_a(next_a, a, batch, top, sizes.m, first, stop)
        fetch_b(next_b, b, batch, left, sizes.n, first, stop)
        stash_a(slabs, next_a)
        stash_b(slabs + size_a, next_b)
        fetch_a(next_a, a, batch, top, sizes.m, first + depth, stop)
        fetch_b(next_b, b, batch, left, sizes.n, first + depth, stop)
        cuda.syncthreads()
        read_term(x, y, slabs, 0, row, column)
        current = 0 * row
        for ahead in steps(first + 2 * depth, stop + 2 * depth, depth):
            for term in unrolled(depth - 1):
                read_term(x, y, slabs + current, term + 1, row, column)
                add_outer_product(c, x + term % 2 * rows, y + term % 2 * columns)
            current = slab_words - current
            stash_a(slabs + current, next_a)
            stash_b(slabs + current + size_a, next_b)
            # Fetching after the barrier would let the assembler delay the loads until just before their use.
            fetch_a(next_a, a, batch, top, sizes.m, ahead, stop)
            fetch_b(next_b, b, batch, left, sizes.n, ahead, stop)
            cuda.syncthreads()
            read_term(x, y, slabs + current, 0, row, column)
            add_outer_product(c, x + rows, y + columns)

        start = batch * out.stride + block_y() * sizes.part_stride
        row, column = top + row, left + column
        write(out, c, (start, out.pitch, row, column, sizes.m - row, sizes.n - column))

    kernel.__annotations__.update(a=reader_a.operand, b=reader_b.operand)
    return kernel
